"""Daemons that follow one another on one history while an engine works, and the audit of what each stored."""

import contextlib
import json
import signal
import subprocess
import time
from bisect import bisect_left
from collections import Counter, namedtuple
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from fault.history_files import Contents, copy_history, read_copy
from harness import BUILD, Daemon
from harness.common import environment

MOST_LOST_SECONDS = 2
ROOMY = ("1G",)
# It is full within seconds, and each change to a smaller size has the next daemon start by evicting.
CRAMPED = ("1M", "1M", "1M", "2M")

Step = namedtuple("Step", "begun ended ending_ns ended_ns")


@dataclass
class Life:
    was_killed: bool
    signalled_ns: int  # just before
    gone_ns: int
    contents: Future


def is_writing(pid):
    for path in Path(f"/proc/{pid}/task").glob("*/stat"):
        with contextlib.suppress(OSError):
            name, _, rest = path.read_text().partition("(")[2].rpartition(")")
            if name == "history":
                return rest.split()[0] != "S"
    return False


class Run:
    def __init__(self, stack, channel, folder, chance, sizes):
        self.stack, self.channel, self.folder, self.chance, self.sizes = stack, channel, folder, chance, sizes
        self.lives, self.figures = [], Counter()
        folder.mkdir()
        # Copies are read while the next daemon runs, so that no request waits long for one.
        self.reader = stack.enter_context(ThreadPoolExecutor(1))
        command = [BUILD / "tests/numbered_engine", folder / "ledger"]
        # A ring that a slow start cannot fill.
        settings = environment(channel, {"INFERMETER_RING_KB": "16384"})
        self.engine = stack.enter_context(subprocess.Popen(command, env=settings, stdin=subprocess.PIPE))

    def flags(self):
        return "--state-dir", self.folder / "state", "--history-size", self.chance.choice(self.sizes)

    def log_path(self):
        return self.folder / f"daemon-{len(self.lives)}.log"

    def note_end(self, was_killed, signalled_ns):
        gone_ns, copy = time.monotonic_ns(), self.folder / f"copy-{len(self.lives)}"
        copy_history(self.folder / "state", copy)
        self.lives.append(Life(was_killed, signalled_ns, gone_ns, self.reader.submit(read_copy, copy)))

    def kill_after(self, seconds):
        command = [BUILD / "infermeterd", "--listen", "127.0.0.1:0", *self.flags()]
        with self.log_path().open("wb") as log:
            process = subprocess.Popen(command, env=environment(self.channel), stderr=log)
        try:
            time.sleep(seconds)
            self.figures["kills while the writer was at work"] += is_writing(process.pid)
            signalled_ns = time.monotonic_ns()
        finally:
            process.kill()
        assert process.wait() == -signal.SIGKILL, self.log_path().read_text()
        self.figures["kills"] += 1
        self.figures["kills before it listened"] += "listening" not in self.log_path().read_text()
        self.note_end(True, signalled_ns)

    def kill_at_its_start(self):
        self.kill_after(0.002 * 50 ** self.chance.random())

    def kill_at_any_time(self):
        # Some live for longer than what they may lose, or one that stored nothing would pass.
        self.kill_after(self.chance.uniform(0.1, MOST_LOST_SECONDS + 1))

    def kill_as_it_writes(self):
        """It evicts and then writes just after each whole second."""
        self.kill_after(0.2 + -(time.time() + 0.2) % 1 + self.chance.uniform(0.001, 0.015))

    def start(self):
        daemon = Daemon(self.channel, self.log_path(), *self.flags())
        self.stack.callback(daemon.stop)
        return daemon

    def stop(self, daemon):
        signalled_ns = time.monotonic_ns()
        daemon.stop()
        self.figures["clean stops"] += 1
        self.note_end(False, signalled_ns)

    def stop_cleanly(self):
        daemon = self.start()
        time.sleep(self.chance.uniform(0, 1.2))
        self.stop(daemon)

    def finish(self):
        """Ends the engine under one more daemon, whose answers must agree with the file. Returns the run's figures."""
        daemon = self.start()
        self.engine.stdin.close()
        assert self.engine.wait() == 0
        assert daemon.snapshot()["losses"]["by_reason"] == {}
        (model,) = json.loads(daemon.get("/history"))["models"]
        matched = json.loads(daemon.get("/requests?limit=1"))["matched"]
        self.stop(daemon)
        contents = self.lives[-1].contents.result()
        assert model["requests"]["duration"]["count"] == contents.counts["requests.duration"]
        assert matched == len(contents.rows) or contents.evicted_through
        steps = [Step(*map(int, line.split())) for line in (self.folder / "ledger").read_text().splitlines()]
        return {**self.figures, **Audit(steps, self.lives).figures()}


def newly_counted(before, after):
    """The requests that the figures have gained. A daemon takes them in order, so they must be a run of numbers."""
    name = "requests.prompt_size"
    count, last = after.counts[name] - before.counts[name], int(after.highest[name] or 0)
    numbers = range(last - count + 1, last + 1)
    assert count >= 0, "figures that were stored have gone"
    assert sum(numbers) == after.sums[name] - before.sums[name], "the figures have a gap, or count a request twice"
    assert not numbers or numbers[0] > before.highest[name], "the figures count a request twice"
    assert after.counts["requests.duration"] == after.counts[name]
    return set(numbers)


class Audit:
    def __init__(self, steps, lives):
        self.steps, self.lives = steps, lives
        self.contents = [life.contents.result() for life in lives]

    def step_that_ended(self, number):
        return self.steps[bisect_left(self.steps, number, key=lambda step: step.ended)]

    def steps_begun(self, life):
        return min(bisect_left(self.steps, life.gone_ns, key=lambda step: step.ending_ns) + 1, len(self.steps))

    def check_outcomes(self, life, before, after):
        """They are tallied apart from the records and taken later, so a kill can leave some for the next daemon."""
        outcomes = after.sums["requests.outcomes"] - before.sums["requests.outcomes"]
        due_ns = life.signalled_ns - life.was_killed * MOST_LOST_SECONDS * 10**9
        assert outcomes >= sum(self.step_that_ended(n).ended_ns < due_ns for n in newly_counted(before, after))
        owed = max(0, before.counts["requests.duration"] - before.sums["requests.outcomes"])
        since = self.steps[self.steps_begun(life) - 1].ended - before.highest["requests.prompt_size"]
        assert outcomes <= since + owed, "an outcome was counted twice"

    def check_bounds(self, life, contents):
        """Nothing may count more than the steps that had begun by then."""
        count = self.steps_begun(life)
        step = self.steps[count - 1]
        assert contents.counts["steps.duration"] <= count
        assert contents.counts["steps.by_batch"] <= count
        assert contents.counts["requests.queue"] <= step.begun
        assert contents.counts["requests.time_to_first_token"] <= step.ended
        assert contents.sums["requests.outcomes"] <= step.ended
        assert contents.sums["generated_tokens"] <= step.ended
        assert contents.sums["requests.parts.count"] <= step.ended
        assert contents.sums["prompt_tokens"] <= sum(range(step.begun + 1))
        assert max(contents.rows, default=0) <= step.ended

    def seconds_lost(self, number, suspects):
        """From a missing request's end to the first kill that can have taken it."""
        step = self.step_that_ended(number)
        kills = [life for life in suspects if life.was_killed and life.gone_ns > step.ending_ns]
        assert kills, f"request {number} is missing, and no kill explains it"
        seconds = (kills[0].signalled_ns - step.ended_ns) / 1e9
        assert seconds <= MOST_LOST_SECONDS, f"request {number} ended {seconds:.2f} s before a kill, and is missing"
        return seconds

    def losses(self, gains, may_evict):
        """Takes the requests that each daemon added. Returns how long before a kill each missing one ended."""
        losses, last, last_storer = [], 0, 0
        for index, (life, gained) in enumerate(zip(self.lives, gains, strict=True)):
            if gained:
                assert min(gained) > last, f"request {min(gained)} was stored by two daemons"
                evicted_through = self.contents[index].evicted_through if may_evict else 0
                missing = set(range(max(last, evicted_through) + 1, max(gained))) - gained
                losses += [self.seconds_lost(number, self.lives[last_storer:index]) for number in missing]
                last, last_storer = max(gained), index
            if not life.was_killed and last < self.steps[-1].ended:
                assert self.step_that_ended(last + 1).ended_ns > life.signalled_ns, "a clean stop lost requests"
        assert last == self.steps[-1].ended
        return losses

    def figures(self):
        pairs = list(zip([Contents(), *self.contents], self.contents, strict=False))
        for life, (before, after) in zip(self.lives, pairs, strict=True):
            self.check_bounds(life, after)
            self.check_outcomes(life, before, after)
            assert max(before.rows - after.rows, default=0) <= after.evicted_through, "stored requests have gone"
        # An id goes to the daemon that sees the request begin, which passes it on unless it is killed.
        begun = 0
        for earlier, (before, after) in zip(self.lives, pairs[1:], strict=False):
            if earlier.was_killed:
                begun = self.steps[self.steps_begun(earlier) - 1].begun
            assert max(after.nameless - before.nameless, default=0) <= begun, "a request has lost its id"
        from_rows = self.losses([after.rows - before.rows for before, after in pairs], may_evict=True)
        from_figures = self.losses([newly_counted(before, after) for before, after in pairs], may_evict=False)
        return {
            "requests": self.steps[-1].ended,
            "requests missing from the rows": len(from_rows),
            "requests missing from the figures": len(from_figures),
            "requests stored without their ids": len(set().union(*(contents.nameless for contents in self.contents))),
            "daemons that evicted": sum(after.evicted_through > before.evicted_through for before, after in pairs),
            "worst loss of rows, in seconds": max(from_rows, default=0),
            "worst loss of figures, in seconds": max(from_figures, default=0),
        }
