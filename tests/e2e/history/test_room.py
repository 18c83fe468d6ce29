"""At --history-size, ordinary requests go first."""

import random

import pytest

from e2e.explain.scripted import COMPLETED, ERROR, MS, ask, ids
from e2e.history.stored import counted, ended, names, problem, select, serve, serve_nameless, span
from harness import wait_until

MIB = 1 << 20


def taken(state):
    return sum(path.stat().st_size for path in state.glob("*.history*"))


def fill(daemon, producer, state, rounds):
    """Returns the most that the files took."""
    most = 0
    for number in range(rounds):
        notable = [
            {"name": f"failed-{number}", "outcome": ERROR},
            {"name": f"slow-{number}", "ms": 3000},
            {"name": f"late-{number}", "first_ms": 90},
        ]
        serve(daemon, producer, [f"ordinary-{number}", *notable])
        serve_nameless(daemon, producer, 1000)
        span(daemon, to=1)
        most = max(most, taken(state))
    return most


@pytest.mark.parametrize("clock_seconds", [0, -400 * 86400], ids=["", "clock set back"])
def test_the_slow_the_failed_and_the_figures_outlast_the_rest(start, restart, troubles, producer, state, clock_seconds):
    daemon = start(size="1M", env=troubles.env)
    serve_nameless(daemon, producer, 1000)
    span(daemon)
    troubles.clock_seconds = clock_seconds
    assert fill(daemon, producer, state, 12) <= MIB
    daemon = restart(daemon, size="1M")
    for kind in ("failed", "slow", "late"):
        assert len(ids(daemon, search=kind)) == 12
        assert ids(daemon, id=f"{kind}-0") == [f"{kind}-0"]
    assert ids(daemon, id="ordinary-0") == []
    assert ids(daemon, id="ordinary-11") == ["ordinary-11"]
    assert ended(daemon) == 1000 + 12 * 1004
    assert counted(daemon, "lost") == counted(daemon, "faults") == {}
    if not clock_seconds:
        remembered = ask(daemon)["remembered"]
        assert remembered["oldest_unix_seconds"] < remembered["all_since_unix_seconds"]
        assert "and the slowest and the failed of the last" in remembered["text"]


def test_a_flood_of_failures_leaves_room_for_the_latest_requests(start, restart, producer, state):
    daemon = start(size="1M")
    serve_nameless(daemon, producer, 12000, ERROR)
    serve(daemon, producer, ["ordinary"])
    serve_nameless(daemon, producer, 200, ERROR)
    assert ids(restart(daemon, size="1M"), outcome="completed") == ["ordinary"]
    assert taken(state) <= MIB


def test_a_smaller_size_shrinks_the_file(start, restart, producer, state, file):
    daemon = start(size="16M")
    fill(daemon, producer, state, 25)
    daemon.stop()
    assert taken(state) > 1.5 * MIB
    daemon = start(size="1M")
    wait_until(lambda: taken(state) <= MIB)
    assert len(ids(daemon, outcome="error")) == 25
    assert select(file, "PRAGMA integrity_check") == [("ok",)]


def test_a_far_smaller_size_after_a_kill_still_keeps_the_failed_and_the_figures(start, producer, state):
    """At 1G, these are too few to have made a block."""
    daemon = start(size="1G")
    serve(daemon, producer, [{"name": "failed", "outcome": ERROR}, *names("chatcmpl-" + "x" * 100, 7000)])
    wait_until(lambda: ended(daemon) == 7001)
    daemon.kill()
    daemon = start(size="1M")
    wait_until(lambda: taken(state) <= MIB)
    assert (ids(daemon, outcome="error"), ended(daemon), problem(daemon)) == (["failed"], 7001, None)


@pytest.mark.unsanitized
def test_few_are_taken_for_slow_though_each_model_has_few_in_a_block(start, start_producer, file):
    chance = random.Random(1)
    daemon = start(size="1M")
    producers = [start_producer(f"m{number}") for number in range(8)]
    for _ in range(170):
        for producer in producers:
            end = producer.now()
            begins = [end - chance.randrange(100 * MS, 200 * MS) for _ in range(8)]
            firsts = [begin + chance.randrange(10 * MS, 20 * MS) for begin in begins]
            times = zip(begins, firsts, strict=True)
            producer.call_all([("finished", COMPLETED, b, b, first, end, end, 10, 2) for b, first in times])
        daemon.catch_up()
    daemon.stop()
    ((kept, last),) = select(file, "SELECT sum(count), max(last) FROM request_blocks WHERE thinned")
    assert 0.005 < kept / last < 0.04
