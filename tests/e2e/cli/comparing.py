"""Runs of a server to compare, and reading what infermeter compare makes of them."""

import json
import math
import re
import time

from e2e.explain.scripted import COMPLETED, MS
from harness import wait_until

GATE = "--fail-on-regression"


def rows(report):
    """Each row's cells, by its name."""
    (table,) = (part for part in report.split("\n\n") if part.startswith("name  "))
    return {cells[0]: cells[1:] for line in table.splitlines() if (cells := re.split("  +", line))}


def verdicts(report, *wanted):
    """The names of the rows that have one of these verdicts."""
    return {name for name, cells in rows(report).items() if cells[-1] in wanted}


def worse(report):
    return verdicts(report, "worse", "slower")


def labelled(labels, **env):
    return {"env": {"INFERMETER_LABELS": labels, **env}}


def cut(daemon):
    """A query ends a slice of history. Returns that time, which has all that was recorded so far before it."""
    end = json.loads(daemon.get("/history"))["to_unix_seconds"]
    wait_until(lambda: time.time() > end)
    return end


def next_second():
    """Waits until it is over by more than the millisecond in which history keeps times, and returns it."""
    second = math.floor(time.time()) + 1
    wait_until(lambda: time.time() > second + 0.005)
    return second


def finish(producer, count, ms=100, outcome=COMPLETED):
    """Requests of 10 tokens that have just ended, with their first token after a tenth of their time."""
    end = producer.now()
    begin = end - round(ms * MS)
    producer.finished(outcome, begin, begin, begin + round(ms * MS / 10), end, end, 50, 10, times=count)


def serve(producer, count=100, ms=100):
    for factor in (0.9, 1.1):
        finish(producer, count // 2, ms * factor)


def step(producer, count=100, ms=10):
    """Half of them are a tenth shorter, and half a tenth longer."""
    now = producer.now()
    calls = [("step_begin", 0, 1, now - round(ms * MS * factor)) for factor in (0.9, 1.1)]
    producer.call_all([call for begin in calls * (count // 2) for call in (begin, ("step_end", 0, now))])


def leave_open(producer, count, seconds_ago=0):
    begin = producer.now() - seconds_ago * 1000 * MS
    producer.call_all([("begin", slot, 50, begin) for slot in range(count)])
