"""Runs the fuzzers from the kept inputs, and keeps what they find.

corpus/NAME.txt holds a target's inputs, one a line, escaped as in a URL. corpus/NAME-findings.txt
holds those that once found a fault, and corpus/NAME-seeds.txt those that were composed, each after a # line
that says what it is for. Only the first is rewritten.
"""

import argparse
import hashlib
import re
import string
import subprocess
import sys
import tempfile
from pathlib import Path
from urllib.parse import quote_from_bytes, unquote_to_bytes

KEPT = Path(__file__).parent / "corpus"
READABLE = string.punctuation.replace("%", "").replace("#", "") + " "
MAX_INPUT_BYTES = 4096


def unpack(target: str, folder: Path) -> list[Path]:
    """Writes each kept input to a file, which is named as libFuzzer would name it."""
    folder.mkdir(parents=True, exist_ok=True)
    lines = [line for path in sorted(KEPT.glob(f"{target}*.txt")) for line in path.read_text().splitlines()]
    inputs = [unquote_to_bytes(line) for line in lines if line and not line.startswith("#")]
    files = {folder / hashlib.sha1(data).hexdigest(): data for data in inputs}
    for path, data in files.items():
        path.write_bytes(data)
    return list(files)


def escape(path: Path) -> str:
    return re.sub(" $", "%20", quote_from_bytes(path.read_bytes(), READABLE))


def run_fuzzer(build: Path, target: str, *arguments: str | Path) -> tuple[bool, str]:
    """Returns whether it ended well, and its log."""
    log = build / f"{target}.log"
    flags = [f"-artifact_prefix={build}/{target}-", f"-max_len={MAX_INPUT_BYTES}", "-timeout=25"]
    with log.open("wb") as out:
        fuzzer = subprocess.Popen([build / f"fuzz_{target}", *flags, *arguments], stderr=out)
        status = fuzzer.wait()
    for segment in Path("/dev/shm").glob(f"infermeter.fuzz-{fuzzer.pid}.*"):  # left by a crash
        segment.unlink()
    return status == 0, log.read_text(errors="replace")


def fuzz(build: Path, target: str, seconds: int) -> bool:
    found = build / "corpus" / target
    unpack(target, found)
    passed, log = run_fuzzer(build, target, f"-max_total_time={seconds}", found)
    if passed:
        runs, edges = re.findall(r"#(\d+)\s+DONE\s+cov: (\d+)", log)[-1]
        print(f"{target}: {int(runs):,} inputs, {int(edges):,} edges, no finding")
        return True
    print(re.split(r"(?m)^#\d+\s.*\n", log)[-1])
    for path in re.findall(r"Test unit written to (\S+)", log):
        print(f"{target}: a finding. Once it is fixed, add this line to {KEPT}/{target}-findings.txt:")
        print(escape(Path(path)))
    return False


def keep(build: Path, target: str) -> bool:
    """Keeps an input only if it reaches a new edge. How often it takes one, which guides fuzzing, is left out."""
    found = build / "corpus" / target
    unpack(target, found)
    with tempfile.TemporaryDirectory() as fewest:
        passed, log = run_fuzzer(build, target, "-set_cover_merge=1", "-use_counters=0", fewest, found)
        lines = sorted(map(escape, Path(fewest).iterdir()))
    if passed:
        (KEPT / f"{target}.txt").write_text("".join(f"{line}\n" for line in lines))
    print(f"{target}: {len(lines)} inputs kept" if passed else log)
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description="Runs the fuzzers, or keeps what they have found.")
    parser.add_argument("targets", nargs="+")
    parser.add_argument("--build", type=Path, required=True)
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--keep", action="store_true")
    options = parser.parse_args()
    results = [
        keep(options.build, target) if options.keep else fuzz(options.build, target, options.seconds)
        for target in options.targets
    ]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
