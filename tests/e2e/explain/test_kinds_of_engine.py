"""Engines that record less, schedule ahead, or lose records. What the records do not say is `other`."""

import json
import time

import pytest

from e2e.explain.scripted import CANCELLED, MS, Engine, counted, find, one_drain, parts, verdict
from harness import wait_until
from harness.cuda import set_level

OWN = {"prefill": 20, "decode": 100}
GAP_WORD = 7  # of a request's bytes: its upper half is the longest gap
SMALL_RING = {"INFERMETER_RING_KB": "4"}


def test_with_no_steps_there_are_queue_prefill_decode_and_pauses(daemon, new_engine):
    engine = new_engine
    engine.begin("A")
    engine.tick(1, 4, 2)
    engine.wait(400)
    engine.tell("scheduled", "A")
    engine.wait(20)
    engine.tell("output", "A", 1)
    engine.pause("gc", 30)
    engine.wait(100)
    engine.tell("output", "A", 10)
    engine.wait(3)
    engine.end("A")
    request = find(daemon, "A")
    assert verdict(request) == ({"queue": 400, "pause": 30, "other": 3, **OWN}, "queue", None)
    assert request["queue"]["short_of"] == "kv_blocks"


@pytest.mark.parametrize(
    ("scheduled_ms", "expected"), [(400, {"queue": 400, **OWN}), (None, {"other": 420, "decode": 100})]
)
def test_a_request_that_is_recorded_in_one_call(daemon, new_engine, scheduled_ms, expected):
    times = [new_engine.time + ms * MS if ms is not None else 0 for ms in (0, scheduled_ms, 420, 520, 520)]
    new_engine.producer.finished(0, *times, 500, 11)
    request = find(daemon, "@1")
    assert (parts(request), request["id"], request["longest_gap_seconds"]) == (expected, None, None)


def test_steps_with_no_batches_are_own_work(daemon, new_engine):
    engine = new_engine
    engine.begin("A")
    engine.tell("scheduled", "A")
    for gap_ms, ms in [(0, 20), (30, 10), (0, 90)]:
        engine.wait(gap_ms)
        engine.producer.step_begin(0, 1, engine.time)
        engine.wait(ms)
        engine.producer.step_end(0, engine.time)
        engine.tell("output", "A", 1)
    engine.end("A")
    assert verdict(find(daemon, "A")) == ({"between_steps": 30, **OWN}, "between_steps", None)


def test_requests_in_a_front_end_go_by_the_steps_of_its_scheduler(daemon, start_producer):
    front_end, scheduler = Engine(start_producer("m")), Engine(start_producer("m"))
    front_end.producer.join_front_end("group")
    scheduler.producer.join_scheduler("group")
    daemon.catch_up()
    with one_drain(daemon):
        scheduler.warm_up()
        front_end.time = scheduler.time
        front_end.begin("A")
        front_end.tell("scheduled", "A")
        scheduler.bare_step(20, tokens=500, prefills=1)
        front_end.time = scheduler.time
        front_end.tell("output", "A", 1)
        scheduler.pause("gc", 200)
        scheduler.step(others=1, times=10)
        front_end.time = scheduler.time
        front_end.end("A")
    assert verdict(find(daemon, "A")) == ({"pause": 200, **OWN}, "pause", "gc")


@pytest.mark.parametrize("batch_at", ["result", "submission"])
def test_under_async_scheduling_a_step_starts_at_the_result_before(daemon, engine, batch_at):
    engine.start("A")
    engine.begin("B", prompt=7500)
    start = engine.time
    engine.producer.scheduled(engine.slots["B"], start + 196 * MS)
    engine.overlapping_steps([(10, 0, 1)] * 20 + [(310, 7500, 1)] + [(10, 0, 1)] * 29, batch_at)
    engine.producer.output(engine.slots["B"], 1, start + 510 * MS)
    engine.tell("output", "A", 50)
    engine.end("A")
    assert verdict(find(daemon, "A")) == ({"prefill": 20, "decode": 500, "other_prefill": 300}, "other_prefill", "B")


def test_each_of_overlapping_steps_keeps_the_batch_that_was_given_at_its_submission(daemon, new_engine):
    new_engine.overlapping_steps([(10, 0, decodes) for decodes in (1, 2, 3)], "submission")
    steps = [event for event in json.loads(daemon.get("/trace?seconds=3600"))["traceEvents"] if event["name"] == "step"]
    assert sorted(step["args"]["decode_requests"] for step in steps) == [1, 2, 3]


def test_a_request_that_ends_in_a_step_waits_for_that_step(daemon, engine):
    engine.start("A")
    begin, batch, end = engine.step_calls(80, tokens=2000, prefills=1)
    engine.producer.call_all([begin, batch, ("end", engine.slots["A"], CANCELLED, engine.time - 20 * MS)])
    assert (parts(find(daemon, "A")), counted(daemon)) == ({"prefill": 20, "other": 60}, {})
    engine.producer.call(*end)
    assert parts(find(daemon, "A")) == counted(daemon) == {"prefill": 20, "other_prefill": 60}


def test_it_does_not_wait_for_ever_for_a_step_that_hangs(daemon, engine):
    engine.start("A")
    engine.producer.step_begin(0, 1, engine.time)
    engine.wait(60)
    ended = time.monotonic()
    engine.end("A", CANCELLED)
    assert wait_until(lambda: counted(daemon), timeout=60) == {"prefill": 20, "other": 60}
    assert time.monotonic() - ended >= 10


def test_a_scheduler_that_moves_from_thread_to_thread(daemon, engine):
    with one_drain(daemon):
        engine.start("A")
        for number in range(10):
            engine.producer.thread(number % 4)
            engine.wait(7)
            engine.decode("A", ms=310 if number == 5 else 10)
        engine.end("A")
    assert verdict(find(daemon, "A")) == ({"slow_step": 300, "between_steps": 70, **OWN}, "slow_step", None)


def fill_ring(producer):
    """With the daemon paused, what this thread records next is dropped."""
    producer.tokens(0, times=1000)


@pytest.mark.parametrize("is_async", [False, True])
def test_dropped_steps_and_pauses_are_other(daemon, start_engine, is_async):
    engine = start_engine(warm=False, env=SMALL_RING)
    engine.start("A")
    engine.decode("A", steps=5)
    daemon.catch_up()
    with one_drain(daemon):
        fill_ring(engine.producer)
        engine.pause("gc", 200)
        engine.decode("A", steps=10)
    if is_async:
        engine.overlapping_steps([(10, 0, 1)] * 5)
    else:
        engine.decode("A", steps=5)
    engine.end("A")
    # The first step that follows starts at its submission, since the result before it is lost.
    expected = {"prefill": 20, "decode": 104, "other": 296} if is_async else {"other": 300, **OWN}
    assert verdict(find(daemon, "A")) == (expected, None, None)


def test_a_dropped_pause_does_not_pass_for_time_between_steps(daemon, start_engine):
    engine = start_engine(warm=False, env=SMALL_RING)
    engine.start("A")
    daemon.catch_up()
    with one_drain(daemon):
        fill_ring(engine.producer)
        engine.pause("gc", 200)
    engine.finish("A")
    assert verdict(find(daemon, "A")) == ({"other": 200, **OWN}, None, None)


def test_drops_from_before_the_daemon_started_count_too(start_daemon, start_engine):
    engine = start_engine(warm=False, env=SMALL_RING)
    engine.start("A")
    fill_ring(engine.producer)
    engine.decode("A", steps=10)
    engine.producer.thread(1)
    engine.end("A")
    assert verdict(find(start_daemon(), "A")) == ({"prefill": 20, "other": 100}, None, None)


def test_a_dropped_preemption_does_not_pass_for_decoding(daemon, start_engine):
    engine = start_engine(warm=False, env=SMALL_RING)
    engine.start("A")
    with one_drain(daemon):
        engine.producer.thread(1)
        fill_ring(engine.producer)
        engine.tell("preempted", "A")
        engine.producer.thread(0)
        engine.step(others=1, times=10)
        engine.producer.thread(1)
        engine.tell("resumed", "A")
        engine.producer.thread(0)
    engine.finish("A")
    request = find(daemon, "A")
    assert (verdict(request), request["preemptions"]) == (({"other": 220}, None, None), 1)


def test_an_open_request_whose_records_were_dropped_is_not_said_to_be_in_the_queue(daemon, start_engine):
    engine = start_engine(warm=False, env=SMALL_RING)
    engine.serve("earlier", steps=1)
    engine.begin("A")
    daemon.catch_up()
    with one_drain(daemon):
        fill_ring(engine.producer)
        engine.step(prefill=["A"])
    engine.decode("A", steps=10)
    request = find(daemon, "A")
    assert (set(parts(request)), request["cause"]) == ({"other"}, None)
    engine.time = engine.producer.now()
    engine.begin("later")
    assert find(daemon, "later")["cause"] == "queue"


def test_a_preemption_at_level_off_is_counted_and_is_not_taken_for_service(daemon, engine, channel):
    engine.start("A")
    set_level(channel, "off")
    engine.tell("preempted", "A")
    set_level(channel, "basic")
    engine.step(others=1, times=20)
    engine.tell("resumed", "A")
    engine.finish("A")
    request = find(daemon, "A")
    assert (request["preemptions"], parts(request)) == (1, {"other": 320})


@pytest.mark.parametrize(("gap_us", "shown"), [(9_999, None), (10_000, 0.01), (100_000, 0.1), (100_001, None)])
def test_a_longest_gap_that_the_outputs_cannot_have_had_is_not_shown(daemon, engine, gap_us, shown):
    engine.start("A")
    engine.decode("A", steps=10)
    slot = engine.slots["A"]
    engine.producer.request_word(slot, GAP_WORD, gap_us << 32 | engine.producer.request_word(slot, GAP_WORD) % 2**32)
    engine.end("A")
    assert find(daemon, "A")["longest_gap_seconds"] == shown
