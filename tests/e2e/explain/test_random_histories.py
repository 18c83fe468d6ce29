"""Whatever happens, and in whatever order it is drained, a request's parts add up to its duration."""

import itertools
import random
from collections import Counter

import pytest

from e2e.explain.histories import FORWARD, GC, STEP_CALLS, SWAP, History
from e2e.explain.scripted import MS, ask, counted, one_drain

THREADS, REQUESTS = 4, 150
MICROSECOND = 1e-6
ALL_BUT_RANKS_AND_TRANSFERS = {
    *("queue", "preempted", "pause", "cpu_wait", "prefill", "decode"),
    *("other_prefill", "other_decode", "slow_step", "between_steps"),
}


def make_history(seed, producer):
    return History(random.Random(seed), producer.now() - 50_000 * MS, REQUESTS)


def cut_at_random(rng, calls, count):
    cuts = [0, *sorted(rng.sample(range(len(calls)), count - 1)), len(calls)]
    return [calls[start:end] for start, end in itertools.pairwise(cuts)]


def play(daemon, producer, pieces, thread_of):
    """Each piece is one drain. Each thread has a ring, and those are drained one after another."""
    names = {GC: producer.pause("gc"), SWAP: producer.pause("swap"), FORWARD: producer.phase("forward")}
    for thread in range(THREADS):
        producer.call_all([("thread", thread), ("tokens", 0)])
    daemon.catch_up()
    for piece in pieces:
        calls = []
        for call in piece:
            calls += [("thread", thread_of(call)), [names.get(word, word) for word in call]]
        with one_drain(daemon):
            producer.call_all(calls)


def scatter_requests(rng):
    """Steps stay on one thread, as a scheduler's do."""
    step_thread = rng.randrange(THREADS)
    return lambda call: step_thread if call[0] in STEP_CALLS else rng.randrange(THREADS)


def explained(daemon, model, **parameters):
    """Its requests, each of which has been checked to add up."""
    requests = ask(daemon, model=model, limit=20000, **parameters)["requests"]
    for request in requests:
        seconds = request["time_seconds"]
        assert min(seconds.values()) >= 0, request
        assert sum(seconds.values()) == pytest.approx(request["duration_seconds"], abs=MICROSECOND), request
        delays = {part: seconds[part] for part in seconds.keys() - {"prefill", "decode", "other"}}
        has_cause = max(delays.values()) >= request["duration_seconds"] / 10
        assert request["cause"] == (max(delays, key=delays.get) if has_cause else None), request
    return requests


def known_seconds(history, request):
    known = {
        "queue": request.queue_ns(),
        "preempted": sum(end - start for start, end in request.preempted_intervals()),
        "pause": history.paused_ns(request),
    }
    return {part: ns / 1e9 for part, ns in known.items()}


@pytest.mark.parametrize("seed", range(3))
def test_with_no_drops_all_the_time_is_accounted_for(daemon, producer, seed):
    rng = random.Random(seed)
    history = make_history(seed, producer)
    play(daemon, producer, cut_at_random(rng, history.calls, 30), scatter_requests(rng))
    found = {int(request["id"]): request for request in explained(daemon, "m")}
    assert (len(found), daemon.scrape().ledger()[1:]) == (REQUESTS, (0, 0))
    total = Counter()
    for request in history.requests:
        seconds = found[request.slot]["time_seconds"]
        total.update(seconds)
        assert sum(seconds.values()) == pytest.approx((request.end - request.begin) / 1e9, abs=MICROSECOND)
        expected = {"other": 0, **known_seconds(history, request)}
        assert {part: seconds.get(part, 0) for part in expected} == pytest.approx(expected, abs=MICROSECOND), request
    assert set(total) == ALL_BUT_RANKS_AND_TRANSFERS
    assert counted(daemon) == pytest.approx({part: seconds * 1000 for part, seconds in total.items()}, abs=0.001)


@pytest.mark.parametrize("seed", range(3, 6))
def test_the_order_of_the_rings_changes_nothing(daemon, start_producer, seed):
    rng = random.Random(seed)
    answers = []
    for model, thread_of in [("in-order", lambda call: 0), ("a", scatter_requests(rng)), ("b", scatter_requests(rng))]:
        producer = start_producer(model)
        history = make_history(seed, producer)
        play(daemon, producer, cut_at_random(random.Random(seed), history.calls, 8), thread_of)
        keys = ("time_seconds", "cause", "culprit", "queue", "preemptions", "longest_gap_seconds")
        answers.append({request["id"]: [request[key] for key in keys] for request in explained(daemon, model)})
    assert len(answers[0]) == REQUESTS
    assert answers[1] == answers[0]
    assert answers[2] == answers[0]


@pytest.mark.parametrize("seed", range(6, 9))
def test_with_full_rings_what_is_lost_is_other(daemon, start_producer, seed):
    rng = random.Random(seed)
    producer = start_producer("m", env={"INFERMETER_RING_KB": "4"})
    history = make_history(seed, producer)
    *pieces, last = cut_at_random(rng, history.calls, 40)
    play(daemon, producer, pieces, scatter_requests(rng))
    open_count = len(explained(daemon, "m", outcome="open"))
    play(daemon, producer, [last], lambda call: rng.randrange(THREADS))
    requests = explained(daemon, "m")
    assert daemon.scrape()("infermeter_records_dropped_total", reason="ring_full") > 100
    assert (open_count > 0, len(requests) > REQUESTS / 2) == (True, True)
    assert any("other" in request["time_seconds"] for request in requests)
    for found in filter(lambda request: request["id"], requests):
        request, seconds = history.requests[int(found["id"])], found["time_seconds"]
        assert sum(seconds.values()) == pytest.approx((request.end - request.begin) / 1e9, abs=MICROSECOND)
        for part, most in known_seconds(history, request).items():
            assert seconds.get(part, 0) <= most + MICROSECOND, (part, found)
