"""What a history costs in CPU and in writes. The daemons run side by side, so that they share the machine's noise."""

import contextlib
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from rig import BUILD, Daemon, daemon, row

SECONDS = 165
DAY = 86400
REQUESTS_PER_SECOND, STEPS_PER_SECOND = 10, 50
GOAL = 0.005


class Reading(NamedTuple):
    seconds: float
    cpu_ns: int
    written_bytes: int


def read(d: Daemon) -> Reading:
    """Both figures are of all its threads."""
    written = Path(f"/proc/{d.process.pid}/io").read_text().partition("\nwrite_bytes:")[2].split()[0]
    return Reading(time.monotonic(), d.cpu_ns(), int(written))


def core_share(readings: list[Reading]) -> float:
    return (readings[-1].cpu_ns - readings[0].cpu_ns) / 1e9 / (readings[-1].seconds - readings[0].seconds)


def megabytes_a_day(first: Reading, last: Reading) -> float:
    return (last.written_bytes - first.written_bytes) / (last.seconds - first.seconds) * DAY / 1e6


def changes(values: list[int]) -> list[int]:
    return [i for i in range(1, len(values)) if values[i] != values[i - 1]]


def require_stored(d: Daemon, seconds: float) -> None:
    """Less the second or two in which the engine's batch fills."""
    (model,) = d.get("/history")["models"]
    rates = model["requests"]["duration"]["count"] / seconds, model["steps"]["duration"]["count"] / seconds
    if rates[0] < 0.97 * REQUESTS_PER_SECOND or rates[1] < 0.97 * STEPS_PER_SECOND:
        sys.exit(f"the history has only {rates} requests and steps a second, so this run's figures mean nothing")


def history() -> None:
    with contextlib.ExitStack() as stack:
        # Not in the system's temporary folder, which may be in memory.
        folder = stack.enter_context(tempfile.TemporaryDirectory(dir=BUILD / "bench"))
        flags = ("--history-size", "1G", "--history-dir", folder)
        off, on, idle = (stack.enter_context(daemon(flags=given)) for given in ((), flags, flags))
        for d, mode in ((off, "busy"), (on, "busy"), (idle, "idle")):
            d.run(BUILD / "bench/paced_engine", mode).wait()
        readings: dict[Daemon, list[Reading]] = {off: [], on: [], idle: []}
        file_bytes = []
        for _ in range(SECONDS):
            # Half way between two writes.
            time.sleep(1 - (time.time() + 0.5) % 1)
            file_bytes.append(Path(folder, f"{on.channel}.history").stat().st_size)
            for d, taken in readings.items():
                taken.append(read(d))
        require_stored(on, SECONDS)

    # Only a checkpoint makes the file grow. The log is all but empty at the start, as it is after one.
    checkpoints = changes(file_bytes)
    idle_writes = changes([reading.written_bytes for reading in readings[idle]])
    if not checkpoints or len(idle_writes) < 2:
        sys.exit("there was no checkpoint, or this file system does not count writes")
    without, with_history = (core_share(readings[d][: checkpoints[-1] + 1]) for d in (off, on))
    added = with_history - without
    load = f"{REQUESTS_PER_SECOND} requests and {STEPS_PER_SECOND} steps a second"
    peer = f"the daemon: {with_history:.3%} with, {without:.3%} without"
    row(f"CPU that a history adds, at {load}", f"{added:.3%} of a core", peer, goal="under 0.5%", met=added < GOAL)
    idle_share = core_share(readings[idle][5:])
    work = "Idle, with one engine and a history"
    row(work, f"{idle_share:.3%} of a core", goal="under 0.2%", met=idle_share < 0.002)
    busy_megabytes = megabytes_a_day(readings[on][0], readings[on][checkpoints[-1]])
    row(f"Its writes, over {checkpoints[-1]} s of whole checkpoints", f"{busy_megabytes:,.0f} MB a day")
    idle_megabytes = megabytes_a_day(readings[idle][idle_writes[0]], readings[idle][idle_writes[-1]])
    row("Its writes with an idle engine, between checkpoints", f"{idle_megabytes:,.0f} MB a day")
