"""Each part of a request's time, and who is blamed for it."""

import pytest

from e2e.explain.scripted import CANCELLED, MS, TIMEOUT, Engine, ask, find, one_drain, parts, verdict

OWN = {"prefill": 20, "decode": 100}


def wait_behind_another(engine, ticks):
    """A waits for 400 ms, while another request decodes, and then takes 120 ms."""
    engine.start("ahead")
    engine.begin("A")
    for _ in range(40):
        if ticks:
            engine.tick(*ticks)
        engine.decode("ahead")
    engine.end("ahead")
    engine.step(prefill=["A"])
    engine.finish("A")


@pytest.mark.parametrize(
    ("most_running", "ticks", "short_of"),
    [
        (1, (1, 1, 10), "kv_blocks"),
        (1, (1, 1, 11), "batch_room"),
        (8, (1, 1, 90), "neither"),
        (1, (0, 1, 0), "neither"),
        (0, None, None),
    ],
)
def test_queue_says_what_the_engine_was_short_of(daemon, engine, most_running, ticks, short_of):
    if most_running:
        engine.tick(0, most_running, 90)
    wait_behind_another(engine, ticks)
    request = find(daemon, "A")
    assert verdict(request) == ({"queue": 400, **OWN}, "queue", None)
    assert (request["queue"], request["time_to_scheduled_seconds"]) == ({"short_of": short_of, "behind": None}, 0.4)


def test_prefills_that_are_cut_to_one_size_show_a_budget_of_tokens(daemon, engine):
    engine.tick(0, 8, 90)
    engine.step(others=1)
    engine.begin("A")
    for _ in range(10):
        engine.tick(1, 1, 90)
        engine.bare_step(80, tokens=2000, prefills=1)
    engine.step(prefill=["A"])
    engine.finish("A")
    request = find(daemon, "A")
    assert parts(request) == {"queue": 800, **OWN}
    assert request["queue"] == {"short_of": "batch_room", "behind": "other_prefill"}


def test_a_pause_in_the_queue_is_queue(daemon, engine):
    engine.begin("A")
    engine.pause("gc", 300)
    engine.step(prefill=["A"])
    engine.finish("A")
    request = find(daemon, "A")
    assert (verdict(request), request["queue"]["behind"]) == (({"queue": 300, **OWN}, "queue", None), "pause")


def test_one_that_timed_out_before_it_was_scheduled_only_queued(daemon, engine):
    engine.begin("A")
    engine.step(others=1, times=30)
    engine.end("A", TIMEOUT)
    request = find(daemon, "A")
    assert verdict(request) == ({"queue": 300}, "queue", None)
    unknown = ("time_to_scheduled_seconds", "time_to_first_token_seconds", "longest_gap_seconds")
    assert [request[key] for key in unknown] == [None] * 3


def test_one_that_was_never_said_to_be_scheduled_has_only_its_last_step(daemon, engine):
    engine.begin("A")
    engine.step(others=1, times=30)
    engine.bare_step(20, tokens=500, prefills=1)
    engine.tell("output", "A", 1)
    engine.finish("A")
    assert verdict(find(daemon, "A")) == ({"other": 300, **OWN}, None, None)


def test_preempted_time_and_the_prompt_that_is_computed_again(daemon, engine):
    engine.start("A")
    for _ in range(2):
        engine.decode("A", steps=4)
        engine.tell("preempted", "A")
        engine.step(others=1, times=10)
        engine.pause("gc", 50)
        engine.tell("resumed", "A")
        engine.bare_step(20, tokens=500, prefills=1)
        engine.tell("output", "A", 1)
    engine.finish("A", steps=2)
    request = find(daemon, "A")
    assert verdict(request) == ({"preempted": 300, "prefill": 60, "decode": 100}, "preempted", None)
    assert (request["preemptions"], request["longest_gap_seconds"]) == (2, 0.17)


def test_one_that_ends_while_preempted(daemon, engine):
    engine.start("A")
    engine.tell("preempted", "A")
    engine.step(others=1, times=10)
    engine.end("A", CANCELLED)
    assert verdict(find(daemon, "A")) == ({"prefill": 20, "preempted": 100}, "preempted", None)


def test_a_preemption_whose_end_nobody_gave_is_not_guessed_at(daemon, engine):
    engine.start("A")
    engine.tell("preempted", "A")
    engine.step(others=1, times=10)
    engine.finish("A")
    assert verdict(find(daemon, "A")) == ({"prefill": 20, "other": 200}, None, None)


def test_the_pause_that_took_most_is_named(daemon, engine):
    engine.start("A")
    engine.pause("gc", 100)
    engine.decode("A", steps=5)
    engine.pause("load_weights", 500)
    engine.decode("A", steps=5)
    engine.pause("gc", 100)
    engine.end("A")
    assert verdict(find(daemon, "A")) == ({"pause": 700, **OWN}, "pause", "load_weights")


@pytest.mark.parametrize("drained_between", [False, True])
def test_pauses_that_overlap_in_a_step_count_once_and_the_step_is_not_slow(daemon, engine, drained_between):
    engine.start("A")
    start = engine.time
    engine.decode("A", ms=310)
    if drained_between:
        daemon.catch_up()
    engine.producer.pause_span(engine.producer.pause("gc"), start + 5 * MS, start + 105 * MS)
    engine.producer.pause_span(engine.producer.pause("swap"), start + 55 * MS, start + 305 * MS)
    engine.finish("A", steps=9)
    assert verdict(find(daemon, "A")) == ({"pause": 300, **OWN}, "pause", "swap")


def test_a_request_that_ends_in_a_pause_that_is_still_open(daemon, engine):
    engine.start("A")
    engine.producer.pause_begin(engine.producer.pause("sleep"), engine.time)
    engine.wait(500)
    engine.end("A", TIMEOUT)
    assert verdict(find(daemon, "A")) == ({"prefill": 20, "pause": 500}, "pause", "sleep")


def test_a_pause_that_opens_after_the_daemon_has_looked_leaves_the_others_as_they_are(daemon, new_engine):
    engine = new_engine
    with one_drain(daemon):
        # Times that are a little ahead stand for calls that are made during a pass.
        engine.time = engine.producer.now() + 500 * MS
        engine.begin("A")
        engine.tell("scheduled", "A")
        engine.wait(20)
        engine.pause("gc", 200)
        engine.tell("output", "A", 1)
        engine.end("A")
        engine.producer.pause_begin(engine.producer.pause("sleep"), engine.time + MS)
    assert verdict(find(daemon, "A")) == ({"prefill": 20, "pause": 200}, "pause", "gc")


@pytest.mark.parametrize(("gap_ms", "step_ms"), [(0, 210), (200, 10), (50, 160)])
def test_cpu_wait_is_taken_from_the_step_or_the_gap_that_it_made_longer(daemon, engine, gap_ms, step_ms):
    engine.start("A")
    engine.producer.cpu_wait(0, engine.time)
    engine.wait(gap_ms)
    engine.decode("A", ms=step_ms)
    engine.producer.cpu_wait(200 * MS, engine.time)
    engine.finish("A", steps=9)
    assert verdict(find(daemon, "A")) == ({"cpu_wait": 200, **OWN}, "cpu_wait", None)


def test_the_cpu_wait_of_a_thread_that_takes_no_steps_does_not_count(daemon, engine):
    engine.start("A")
    engine.wait(200)
    engine.decode("A", steps=10)
    engine.producer.call_all([("thread", 1), ("cpu_wait", 200 * MS, engine.time), ("thread", 0)])
    engine.end("A")
    assert verdict(find(daemon, "A")) == ({"between_steps": 200, **OWN}, "between_steps", None)


def test_a_late_rank_is_named(daemon, start_producer):
    engine = Engine(start_producer("m"))
    engine.producer.join_scheduler("tp")
    ranks = [start_producer("m") for _ in range(4)]
    for number, rank in enumerate(ranks):
        rank.join("tp", number, 4, 0)
    daemon.catch_up()
    with one_drain(daemon):
        engine.warm_up()
        engine.start("A")
        for turn in range(10):
            late_ms = 30 if turn >= 4 else 0
            for number, rank in enumerate(ranks):
                rank.arrive(turn, engine.time + (5 + late_ms * (number == 2)) * MS)
            engine.decode("A", ms=10 + late_ms)
        engine.end("A")
    assert verdict(find(daemon, "A")) == ({"straggler": 180, **OWN}, "straggler", "rank 2")


@pytest.mark.parametrize(("forward", "sample", "phase"), [(308, 2, "forward"), (8, 302, "sample"), (8, 2, None)])
def test_a_slow_step_names_the_phase_that_grew(daemon, new_engine, forward, sample, phase):
    usual = {"forward": 8, "sample": 2}
    new_engine.step(others=1, times=40, phases=usual)
    new_engine.start("A")
    new_engine.decode("A", ms=310, phases={"forward": forward, "sample": sample})
    new_engine.decode("A", steps=9, phases=usual)
    new_engine.end("A")
    assert verdict(find(daemon, "A")) == ({"slow_step": 300, **OWN}, "slow_step", phase)


def test_steps_within_the_scatter_are_own_work(daemon, engine):
    engine.start("A")
    for ms in (9, 11) * 5:
        engine.decode("A", ms=ms)
    engine.end("A")
    assert verdict(find(daemon, "A")) == (OWN, None, None)


def test_time_between_steps_and_after_the_last(daemon, engine):
    engine.start("A")
    for _ in range(10):
        engine.decode("A")
        engine.wait(7)
    engine.end("A")
    assert verdict(find(daemon, "A")) == ({"between_steps": 70, **OWN}, "between_steps", None)


@pytest.mark.parametrize(("ms", "cause", "culprit"), [(10, "pause", "gc"), (9.999, None, None)])
def test_a_cause_has_at_least_a_tenth_of_the_time(daemon, engine, ms, cause, culprit):
    engine.start("A")
    engine.pause("gc", ms)
    engine.finish("A", steps=7)
    assert verdict(find(daemon, "A")) == ({"prefill": 20, "decode": 70, "pause": ms}, cause, culprit)


def test_delays_do_not_add_up_to_a_cause(daemon, engine):
    engine.start("A")
    engine.pause("gc", 12)
    engine.wait(11)
    engine.finish("A")
    assert verdict(find(daemon, "A")) == ({"pause": 12, "between_steps": 11, **OWN}, None, None)


def test_a_cached_prompt_has_only_its_other_tokens_share(daemon, engine):
    engine.begin("A", prompt=8000)
    engine.learn_prompt("A", 8000, cached=7500)
    engine.begin("B", prompt=1500)
    engine.step(prefill=["A", "B"])
    engine.end("B")
    engine.finish("A")
    request = find(daemon, "A")
    assert verdict(request) == ({"other_prefill": 60, **OWN}, "other_prefill", "B")
    assert (request["prompt_tokens"], request["cached_tokens"]) == (8000, 7500)
    assert verdict(find(daemon, "B")) == ({"prefill": 60, "other_prefill": 20}, "other_prefill", "A")


def test_the_summary_ranks_causes_and_their_culprits(daemon, engine):
    for name, pause, ms in [("a", "gc", 200), ("b", "swap", 450), ("c", "gc", 300), ("slight", "gc", 5)]:
        engine.start(name)
        engine.pause(pause, ms)
        engine.finish(name)
    wait_behind_another(engine, (1, 1, 0))
    pause, queue = ask(daemon, summary="true", limit=0)["summary"]["causes"]
    assert (pause["cause"], pause["seconds"], pause["requests"], pause["example"]["id"]) == ("pause", 0.955, 3, "b")
    assert pause["culprits"] == [
        {"culprit": "gc", "requests": 2, "seconds": 0.5},
        {"culprit": "swap", "requests": 1, "seconds": 0.45},
    ]
    assert (queue["cause"], queue["short_of"]) == ("queue", {"kv_blocks": 0.4, "batch_room": 0, "neither": 0})
