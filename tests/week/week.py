"""A replayed history, and the real daemon that has opened it."""

import contextlib
import json
import os
import shutil
import subprocess
import time
from urllib.parse import urlencode

from harness import BUILD, Daemon
from week.ledger import Ledger

HOUR, DAY = 3600, 86400

SEED = int(os.environ.get("WEEK_SEED", "1"))
DAYS = int(os.environ.get("WEEK_DAYS", "7"))
MIB = int(os.environ.get("WEEK_MIB", "1024"))
RATE = int(os.environ.get("WEEK_RATE", "10"))
SLICE_SECONDS = int(os.environ.get("WEEK_SLICE_SECONDS", "1"))
KEEP = bool(os.environ.get("WEEK_KEEP"))  # leaves the replay for the next run, which then skips it

SETTINGS = [str(setting) for setting in (SEED, DAYS, MIB, RATE, SLICE_SECONDS)]
# Not in pytest's own folder, which may be in memory.
FOLDER = BUILD / "week" / "-".join(SETTINGS)
HISTORY = FOLDER / "history"
CHANNEL = "week"


def history_bytes():
    total = 0
    for path in HISTORY.glob("*"):
        with contextlib.suppress(FileNotFoundError):
            total += path.stat().st_size
    return total


def replay():
    """It notes the files' size after each transaction, and this looks at them in between."""
    shutil.rmtree(FOLDER, ignore_errors=True)
    (FOLDER / "ledger").mkdir(parents=True)
    command = [BUILD / "tests/week_replay", HISTORY, CHANNEL, FOLDER / "ledger", *SETTINGS]
    start, most_bytes = time.monotonic(), 0
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        while process.poll() is None:
            most_bytes = max(most_bytes, history_bytes())
            time.sleep(0.05)
        assert process.returncode == 0
        facts = json.load(process.stdout)
    print(f"\nReplayed {DAYS} days in {time.monotonic() - start:.0f} s")
    facts["most_bytes"] = max(facts["most_bytes"], most_bytes)
    (FOLDER / "facts.json").write_text(json.dumps(facts))


class Week:
    def __init__(self, stack):
        if not KEEP:
            stack.callback(shutil.rmtree, FOLDER, ignore_errors=True)
        if not (KEEP and (FOLDER / "facts.json").exists()):
            replay()
        self.facts = json.loads((FOLDER / "facts.json").read_text())
        self.ledger = Ledger(FOLDER / "ledger", self.facts)
        self.end = self.ledger.end
        self.start = max(self.ledger.start, self.end - 7 * DAY)

        # The file is named after the channel, which must be this run's own.
        channel = f"week-{os.getpid()}"
        (stored,) = HISTORY.glob("*.history")
        for path in list(HISTORY.iterdir()):
            path.rename(path.with_name(path.name.replace(stored.stem, channel, 1)))
        self.path = HISTORY / f"{channel}.history"
        self.daemon = Daemon(channel, FOLDER / "daemon.log", "--history-size", f"{MIB}M", "--history-dir", HISTORY)
        stack.callback(self.daemon.stop)

    def ask(self, route, start=None, end=None, **parameters):
        query = {name: value for name, value in {"from": start, "to": end, **parameters}.items() if value is not None}
        return json.loads(self.daemon.get(f"{route}?{urlencode(query, doseq=True)}"))

    def whole(self, route, start=None, end=None, **parameters):
        reply = self.ask(route, start, end, **parameters)
        assert reply["complete"], (route, start, end, parameters)
        return reply

    def spans(self, start, length):
        """From then to the end, in pieces."""
        return [(piece, min(piece + length, self.end)) for piece in range(start, self.end, length)]

    def cpu_ns(self):
        return time.clock_gettime_ns(~self.daemon.process.pid << 3 | 2)  # as clock_getcpuclockid makes it

    def drop_from_page_cache(self):
        for path in (self.path, self.path.with_name(f"{self.path.name}-wal")):
            with path.open("rb") as file:
                os.fsync(file.fileno())
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
