"""Fails unless auditwheel and abi3audit agree with the tags in a wheel's name."""

import argparse
import json
import re
import subprocess
import sys
from pathlib import Path


def glibc_version(platform: str) -> tuple[int, int] | None:
    found = re.match(r"manylinux_(\d+)_(\d+)_", platform)
    return (int(found[1]), int(found[2])) if found else None


def check_platform(wheel: Path) -> None:
    # With no folders to search, a library that the wheel lacks cannot be made up for by this machine's.
    show = [sys.executable, "-m", "auditwheel", "show", "--ldpaths=", str(wheel)]
    report = json.loads(subprocess.check_output([*show, "--json"]))
    claimed = wheel.stem.split("-")[-1]
    promised = glibc_version(claimed)
    needed = glibc_version(report["overall_tag"])
    if not promised or not needed or needed > promised:
        subprocess.run(show, check=False)
        sys.exit(f"{wheel.name} claims {claimed}, but auditwheel finds it to be {report['overall_tag']}")


def check_stable_abi(wheel: Path) -> None:
    if "-abi3-" not in wheel.name:
        sys.exit(f"{wheel.name} is for one Python alone: build it with a CPython that is not free-threaded")
    if subprocess.run([sys.executable, "-m", "abi3audit", "--strict", wheel], check=False).returncode:
        sys.exit(f"{wheel.name} does not keep to the stable ABI that it claims")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path)
    wheel = parser.parse_args().wheel
    check_platform(wheel)
    check_stable_abi(wheel)


if __name__ == "__main__":
    main()
