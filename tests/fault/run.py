"""The fault test itself. launch.py runs it on a /dev/shm of its own, and it prints its figures as JSON."""

import argparse
import json
import re
import time
from collections import defaultdict
from pathlib import Path
from random import Random

from harness import BUILD

from . import faults
from .launch import TMPFS_NAME
from .stage import Stage

# In a soak, one daemon serves all but the start, or a restart would hide a leak.
SOAK_SHARE_WITH_RESTARTS = 0.25
WITH_HEAP_GAUGE = {"LD_PRELOAD": str(BUILD / "tests/heap_gauge.so")}


def require_own_shm():
    mounts = [line.split() for line in Path("/proc/self/mounts").read_text().splitlines()]
    sources = [mount[0] for mount in mounts if mount[1] == "/dev/shm"]
    assert sources[-1:] == [TMPFS_NAME], "this test fills /dev/shm, so it runs only on one of its own"


def note_resources(stage, usage):
    """Private memory, and the descriptors and mapped segments that no live host explains."""
    process, living = Path(f"/proc/{stage.daemon.process.pid}"), len(stage.residents)
    usage["private_kib"].append(stage.daemon.private_kib())
    usage["descriptors"].append(len(list((process / "fd").iterdir())) - living)
    usage["mappings"].append((process / "maps").read_text().count("/dev/shm/") - living)


def play(stage, fault):
    stage.begin_round()
    fault(stage)
    stage.check()
    stage.churn(8)
    stage.end_round()
    stage.figures[fault.__name__] += 1


def run(stage, options):
    """Deals the faults like cards, so that even the shortest run has each of them."""
    start, usage = time.monotonic(), defaultdict(list)
    while (elapsed := time.monotonic() - start) < options.seconds or stage.figures["producers killed"] < options.kills:
        steady = options.soak and elapsed > options.seconds * SOAK_SHARE_WITH_RESTARTS
        deck = faults.OTHERS + ([] if steady else faults.RESTARTS)
        for fault in stage.random.sample(deck, len(deck)):
            play(stage, fault)
            if steady:
                note_resources(stage, usage)
    usage["heap_kib"] = [int(kib) for kib in re.findall(r"heap in use: (\d+) KiB", stage.daemon.log())]
    stage.finish()
    return {"seconds": round(time.monotonic() - start), **stage.figures, **stage.ledger.figures, "usage": usage}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--seconds", type=float, required=True, help="run at least this long")
    parser.add_argument("--kills", type=int, default=1, help="and until this many producers have been killed")
    parser.add_argument("--soak", action="store_true", help="end with one long-lived daemon, and watch its resources")
    options = parser.parse_args()
    require_own_shm()
    stage = Stage(options.folder, Random(options.seed), WITH_HEAP_GAUGE if options.soak else None)
    try:
        print(json.dumps(run(stage, options)))
    finally:
        stage.clear()


if __name__ == "__main__":
    main()
