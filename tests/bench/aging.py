"""Where the daemon's memory levels off with one busy engine: once it holds all the ended requests that it will."""

import contextlib
import re
import tempfile
import time
from collections import Counter
from pathlib import Path

from history import require_stored
from rig import BUILD, Daemon, daemon, row

# It keeps the latest 10,000 requests and up to 3,000 older ones, and the engine ends 10 a second.
SECONDS = 1800
EVERY_SECONDS = 5
GOAL_MIB = 24


def resident_kib(d: Daemon) -> Counter[str]:
    status = Path(f"/proc/{d.process.pid}/status").read_text()
    return Counter({kind: int(size) for kind, size in re.findall(r"Rss(\w+):\s+(\d+)", status)})


def aging() -> None:
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(dir=BUILD / "bench"))
        flags = ("--history-size", "1G", "--history-dir", folder)
        off, on = (stack.enter_context(daemon(flags=given)) for given in ((), flags))
        # Each kind has its own peak, since the kernel may take back libraries' pages while the heap still grows.
        peaks: dict[Daemon, Counter[str]] = {off: Counter(), on: Counter()}
        for d in peaks:
            d.run(BUILD / "bench/paced_engine", "busy").wait()
        for _ in range(SECONDS // EVERY_SECONDS):
            time.sleep(EVERY_SECONDS)
            for d in peaks:
                peaks[d] |= resident_kib(d)
        require_stored(on, SECONDS)

    for d, work in ((off, "Peak memory after half an hour of one busy engine"), (on, "The same with a history")):
        mib = peaks[d].total() / 1024
        figure = f"{mib:.1f} MiB, of which {peaks[d]['Anon'] / 1024:.1f} are private"
        row(work, figure, goal=f"under {GOAL_MIB} MiB", met=mib < GOAL_MIB)
