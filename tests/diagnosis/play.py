"""Plays one run, in virtual time that ends about now, to a real daemon on a channel of its own."""

import contextlib
import json
import math
import secrets
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from harness import BUILD, Daemon, segments
from harness.common import environment

from .ledger import Ledger

# The daemon catches up after every so many virtual seconds, so that no ring fills.
STRIDE = 2
RING_KB = 4096

# A fault can carry the engine this many seconds past the time that it was to run to.
OVERRUN = 15


class Sighting(NamedTuple):
    """A slowdown as the snapshot had it at a time. Both times are seconds since the run's start."""

    at: float
    since: float
    ratio: float
    phase: str | None


class Answers(NamedTuple):
    requests: dict  # by their place among the arrivals
    sightings: list  # of a slowdown that had not ended
    slowdown_count: int


class Engine:
    def __init__(self, stack, folder, role, start, settings):
        self.ledger = folder / role
        command = [BUILD / "tests/diagnosis_replay", role, str(start * 10**9), folder / "script"]
        command += [self.ledger, folder / "handoffs"]
        pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.process = stack.enter_context(subprocess.Popen(command, env=settings, **pipes))
        self.seconds = float(self.process.stdout.readline())

    def run_to(self, seconds):
        print(seconds, file=self.process.stdin, flush=True)
        self.seconds = float(self.process.stdout.readline())

    def finish(self):
        self.process.stdin.close()
        assert self.process.wait() == 0


@contextlib.contextmanager
def stage(run):
    """A folder with the run's script, and a channel. Both are gone afterwards."""
    channel = f"test-{secrets.token_hex(6)}"
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        stack.callback(lambda: [path.unlink(missing_ok=True) for path in segments(channel)])
        (Path(folder) / "script").write_text(run.script())
        yield stack, Path(folder), channel


def start_engines(stack, folder, run, start, settings):
    roles = ("prefill", "decode") if run.setup.shape.is_disaggregated else ("whole",)
    return [Engine(stack, folder, role, start, settings) for role in roles]


def stops(run):
    """A slowdown is looked for every second."""
    stride = 1 if run.purpose == "slowdown" else STRIDE
    return range(stride, math.ceil(run.length) + stride, stride)


def finish(engines):
    for engine in engines:
        engine.finish()
    return Ledger([engine.ledger for engine in engines])


def play_alone(run):
    """Only for its ledger."""
    with stage(run) as (stack, folder, channel):
        engines = start_engines(stack, folder, run, 1, environment(channel, {"INFERMETER_LEVEL": "off"}))
        for seconds in stops(run):
            for engine in engines:
                engine.run_to(seconds)
        return finish(engines)


def start_in_the_past(length):
    """Whole minutes after the clock's first second, so that the daemon's slices of time always fall alike."""
    return 1 + 60 * max(0, int(time.monotonic() - length - OVERRUN - 1) // 60)


def read_requests(daemon):
    found = json.loads(daemon.get("/requests?limit=20000"))["requests"]
    return {int(request["id"][1:]): request for request in found if request["outcome"] != "sent"}


def count_slowdowns(daemon):
    """It also makes sure that the daemon saw all that there was."""
    losses = ("infermeter_records_dropped_total", "infermeter_records_invalid_total", "infermeter_input_repaired_total")
    scrape = daemon.scrape("infermeter_slowdowns_total", *losses)
    assert not any(scrape(name) for name in losses), daemon.log()
    return int(scrape("infermeter_slowdowns_total"))


def play(run):
    """The ledger, and the daemon's answers."""
    with stage(run) as (stack, folder, channel):
        # By the real clock, the engine's last sign of life is minutes old.
        daemon = Daemon(channel, folder / "log", "--stall-after", "1h")
        stack.callback(daemon.stop)
        start = start_in_the_past(run.length)
        start_unix = time.time() - time.monotonic() + start
        engines = start_engines(stack, folder, run, start, environment(channel, {"INFERMETER_RING_KB": str(RING_KB)}))
        daemon.catch_up()
        sightings = []
        for seconds in stops(run):
            # Only on a machine that has just booted is there too little past.
            time.sleep(max(0, start + seconds + OVERRUN - time.monotonic()))
            for engine in engines:
                engine.run_to(seconds)
            if run.purpose != "slowdown":
                daemon.catch_up()
                continue
            (found,) = daemon.snapshot("section=engines")["engines"]
            if slowdown := found["slowdown"]:
                since = slowdown["since_unix_seconds"] - start_unix
                sightings.append(Sighting(engines[0].seconds, since, slowdown["ratio"], slowdown["phase"]))
        slowdown_count = count_slowdowns(daemon)
        ledger = finish(engines)
        return ledger, Answers(read_requests(daemon), sightings, slowdown_count)
