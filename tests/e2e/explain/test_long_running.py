"""The hundredth day: more requests and steps than are kept, and producers, models and daemons that come and go."""

import pytest

from e2e.explain.scripted import COMPLETED, ERROR, MS, ask, counted, find, ids, parts, verdict
from harness import wait_until

OWN = {"prefill": 20, "decode": 100}
LARGE_RING = {"INFERMETER_RING_KB": "16384"}


def test_the_latest_10000_are_kept_and_the_slowest_and_the_failed_outlast_them(daemon, start_engine):
    engine = start_engine(warm=False, env=LARGE_RING)
    for name, first_ms, ms, outcome in [
        ("slow", 1, 900, COMPLETED),
        ("slow-to-start", 5, 6, COMPLETED),
        ("failed", 1, 2, ERROR),
        ("plain", 1, 2, COMPLETED),
    ]:
        engine.begin(name)
        engine.wait(first_ms)
        engine.tell("output", name, 1)
        engine.wait(ms - first_ms)
        engine.end(name, outcome)
    engine.finish_many(9996, ms=10, first_ms=2)
    answer = ask(daemon, limit=20000)
    assert (len(answer["requests"]), answer["requests"][-4]["id"]) == (10000, "plain")
    assert "since it started" in answer["remembered"]["text"]

    engine.finish_many(10000, ms=10, first_ms=2)
    answer = ask(daemon, search="l")
    assert [request["id"] for request in answer["requests"]] == ["failed", "slow-to-start", "slow"]
    assert answer["remembered"]["requests"] == 10000 + 2000 + 1
    assert "every request of the last" in answer["remembered"]["text"]
    assert "and the slowest and the failed of the last" in answer["remembered"]["text"]
    assert sum(counted(daemon).values()) == 19996 * 10 + 910


@pytest.mark.parametrize("is_backlog", [False, True])
def test_a_request_that_outlasts_the_steps_that_are_kept(daemon, start_engine, is_backlog):
    engine = start_engine(env=LARGE_RING)
    daemon.catch_up()
    if is_backlog:
        daemon.pause()
    engine.start("A")
    engine.decode("A", ms=5010, phases={"sample": 5000})
    engine.tell("preempted", "A")
    engine.step(others=1, times=10)
    engine.tell("resumed", "A")
    for _ in range(3):
        engine.producer.call_all([call for _ in range(3000) for call in engine.step_calls(1)])
        if not is_backlog:
            daemon.catch_up()
    engine.tell("output", "A", 9000)
    engine.end("A")
    daemon.resume()
    expected = {"prefill": 20, "slow_step": 5000, "preempted": 100, "decode": 9010}
    assert verdict(find(daemon, "A")) == (expected, "slow_step", "sample")


def test_producers_come_and_go_and_their_requests_stay(daemon, start_engine):
    for number in range(12):
        engine = start_engine()
        engine.start(f"r{number}")
        engine.pause(f"pause-{number}", 100)
        engine.finish(f"r{number}")
        if number % 2:
            daemon.catch_up()
        if number % 3:
            engine.producer.close()
        engine.producer.kill()
    for number in range(12):
        assert verdict(find(daemon, f"r{number}")) == ({"pause": 100, **OWN}, "pause", f"pause-{number}")
    assert counted(daemon) == {"pause": 1200, "prefill": 240, "decode": 1200}


def test_engines_do_not_share_their_delays(daemon, start_engine):
    engines = {"paused": start_engine("a"), "replica": start_engine("a"), "other": start_engine("b")}
    now = max(engine.time for engine in engines.values()) + 1000 * MS
    for name, engine in engines.items():
        engine.time = now
        engine.start(name)
        if name == "paused":
            engine.pause("gc", 300)
        else:
            engine.wait(300)
        engine.finish(name)
    causes = {request["id"]: (request["model_name"], request["cause"]) for request in ask(daemon)["requests"]}
    assert causes == {"paused": ("a", "pause"), "replica": ("a", "between_steps"), "other": ("b", "between_steps")}
    assert counted(daemon, model_name="a") == {"pause": 300, "between_steps": 300, "prefill": 40, "decode": 200}
    assert counted(daemon, model_name="b") == {"between_steps": 300, **OWN}


def test_requests_outlast_their_model(start_daemon, start_engine, start_producer):
    daemon = start_daemon("--forget-after", "100ms")
    engine = start_engine("old", env={"INFERMETER_LABELS": "zone=a"})
    engine.start("A")
    engine.serve("B", prompt=2000, steps=0)
    engine.finish("A")
    engine.producer.close()
    assert counted(daemon, model_name="old")
    start_producer("m").replicas(0, 40, 0, 0)
    wait_until(lambda: not counted(daemon, model_name="old"))
    request = find(daemon, "A")
    assert verdict(request) == ({"other_prefill": 80, **OWN}, "other_prefill", "B")
    assert (request["model_name"], request["labels"]) == ("old", {"zone": "a"})
    start_engine("old", seconds_ago=10, env={"INFERMETER_LABELS": "zone=a"}).serve("new")
    assert (ids(daemon, model="old"), counted(daemon, model_name="old")) == (["new", "A", "B"], OWN)


def restart_in_the_middle_of_a_request(start_daemon, engine):
    first = start_daemon()
    engine.start("A")
    engine.pause("gc", 300)
    engine.decode("A", steps=5)
    first.catch_up()
    first.stop()


@pytest.mark.parametrize(
    ("then", "expected"),
    [
        ("steps", {"other": 370, "decode": 50}),
        ("async steps", {"other": 366, "decode": 54}),
        ("no steps", {"other": 370}),
    ],
)
def test_what_an_earlier_daemon_drained_is_other(start_daemon, start_engine, then, expected):
    engine = start_engine()
    restart_in_the_middle_of_a_request(start_daemon, engine)
    if then == "steps":
        engine.decode("A", steps=5)
    elif then == "async steps":
        engine.overlapping_steps([(10, 0, 1)] * 5)
    engine.end("A")
    (request,) = ask(start_daemon())["requests"]
    assert verdict(request) == (expected, None, None)


def test_a_request_that_was_open_at_a_restart_is_not_said_to_be_in_the_queue(start_daemon, start_engine):
    engine = start_engine()
    restart_in_the_middle_of_a_request(start_daemon, engine)
    daemon = start_daemon()
    engine.decode("A", steps=5)
    (request,) = ask(daemon, outcome="open")["requests"]
    assert (set(parts(request)), request["cause"]) == ({"other"}, None)
    engine.time = engine.producer.now()
    engine.begin("later")
    assert find(daemon, "later")["cause"] == "queue"


def test_the_counter_goes_on_after_a_restart(start_daemon, start_engine, tmp_path):
    first, engine = start_daemon("--state-dir", tmp_path), start_engine()
    engine.serve("before")
    assert counted(first) == OWN
    first.stop()
    second = start_daemon("--state-dir", tmp_path)
    engine.serve("after")
    assert (ids(second), counted(second)) == (["after"], {"prefill": 40, "decode": 200})
