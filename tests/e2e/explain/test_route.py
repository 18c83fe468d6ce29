"""GET /requests and /trace?id=."""

import json
import re
import time
from urllib.parse import quote

import pytest

from e2e.explain.scripted import CANCELLED, ERROR, MS, TIMEOUT, ask, find, ids, parts, verdict

TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"
CAUSES = "queue, preempted, transfer, pause, cpu_wait, straggler, other_prefill, other_decode, slow_step, between_steps"


@pytest.fixture
def history(daemon, engine, start_engine):
    """Five that have ended, in this order, and one that is open."""
    engine.serve("chat-plain", traceparent=f"00-{TRACE}-00f067aa0ba902b7-01")
    engine.wait(5000)
    engine.start("chat-paused", traceparent=f"00-{TRACE}-00f067aa0ba902b8-01")
    engine.pause("gc", 880)
    engine.finish("chat-paused", outcome=ERROR)
    engine.wait(5000)
    engine.begin("queued")
    engine.wait(400)
    engine.end("queued", TIMEOUT)
    engine.serve("long-prompt", prompt=2000, steps=1, outcome=CANCELLED)
    engine.begin("chat-open")
    start_engine("other", seconds_ago=10).serve("elsewhere", prompt=250, steps=5)


def test_orders_and_limits(daemon, history):
    latest = ["elsewhere", "long-prompt", "queued", "chat-paused", "chat-plain"]
    assert ids(daemon) == ids(daemon, order="latest") == ids(daemon, limit=20000) == latest
    assert ids(daemon, order="slowest") == ["chat-paused", "queued", "chat-plain", "long-prompt", "elsewhere"]
    assert ids(daemon, order="slowest_first_token", limit=2) == ["queued", "long-prompt"]
    answer = ask(daemon, limit=0)
    assert (answer["matched"], answer["requests"], answer["summary"]) == (5, [], None)


def test_filters(daemon, history):
    reference = find(daemon, "queued")["reference"]
    for parameters, expected in [
        ({"id": "chat"}, []),
        ({"id": "chat-open"}, ["chat-open"]),
        ({"id": "chat-open", "outcome": "completed"}, []),
        ({"id": TRACE.upper()}, ["chat-paused", "chat-plain"]),
        ({"id": reference}, ["queued"]),
        ({"id": f"{reference}x"}, []),
        ({"id": "queued", "model": "other"}, []),
        ({"search": "CHAT-"}, ["chat-paused", "chat-plain"]),
        ({"search": "chat-", "outcome": "open"}, ["chat-open"]),
        ({"search": TRACE[8:20]}, ["chat-paused", "chat-plain"]),
        ({"model": "other"}, ["elsewhere"]),
        ({"model": "other", "outcome": "open"}, []),
        ({"model": ["m", "other"], "outcome": "completed"}, ["elsewhere", "chat-plain"]),
        ({"cause": "pause"}, ["chat-paused"]),
        ({"cause": ["pause", "queue"]}, ["queued", "chat-paused"]),
        ({"cause": "none"}, ["elsewhere", "long-prompt", "chat-plain"]),
        ({"cause": "queue", "outcome": "open"}, ["chat-open"]),
        ({"cause": "pause", "outcome": "open"}, []),
        ({"outcome": ["error", "timeout", "open"]}, ["chat-open", "queued", "chat-paused"]),
    ]:
        answer = ask(daemon, **parameters)
        assert [request["id"] for request in answer["requests"]] == expected, parameters
        assert answer["matched"] == len(expected), parameters


def test_from_and_to_take_what_was_alive_between_them(daemon, history):
    begin = find(daemon, "chat-paused")["begin_unix_seconds"]
    assert ids(daemon, from_=begin + 0.4, to=begin + 0.6) == ["chat-paused"]
    assert ids(daemon, to=begin - 0.5) == ["chat-plain"]
    assert ids(daemon, from_=begin + 1.5, model="m") == ["long-prompt", "queued"]
    assert ids(daemon, from_=time.time() - 1, outcome="open") == ["chat-open"]
    assert ids(daemon, to=begin, outcome="open") == []


def test_a_bad_parameter_gets_400_and_what_is_accepted(daemon):
    a_time = "a Unix time in seconds, such as 1798190100.5"
    for key, values, accepted in [
        ("limit", ["-1", "20001", "1.5", "ten", "9" * 30], "a whole number from 0 to 20000"),
        ("order", ["fastest", "Latest"], "latest, slowest or slowest_first_token"),
        ("cause", ["prefill", "other", "pause,queue"], f"{CAUSES} or none"),
        ("outcome", ["failed"], "completed, length, cancelled, timeout, error, abandoned, sent or open"),
        ("from", ["yesterday", "nan", "inf", "-1", "5s", "1798190100500"], a_time),
        ("to", ["2026-12-31"], a_time),
    ]:
        for value in values:
            response = daemon.request(f"/requests?cause=queue&{key}={value}")
            assert (response.status, response.body.decode()) == (400, f'{key} takes {accepted}, not "{value}"\n')
    for query, message in [("from=20&to=10", "to takes a time that is not before from"), ("summary=maybe", "true")]:
        response = daemon.request(f"/requests?{query}")
        assert (response.status, message in response.body.decode()) == (400, True)


def test_a_bad_value_is_shown_as_plain_text(daemon):
    response = daemon.request("/requests?order=" + quote(b"<b>\x1b[2J\n\xff"))
    assert (response.status, response.getheader("Content-Type").split(";")[0]) == (400, "text/plain")
    assert response.body.decode().removesuffix("\n").isprintable()


def test_an_unknown_id_says_how_far_back_the_daemon_remembers(daemon, history):
    answer = ask(daemon, id="absent")
    remembered = answer["remembered"]
    assert (answer["matched"], answer["requests"], remembered["requests"]) == (0, [], 5)
    words = r"The daemon remembers every request since it started, \d+ s ago\."
    assert re.fullmatch(words, remembered["text"])
    first_end = find(daemon, "chat-plain")["begin_unix_seconds"] + 0.12
    assert remembered["oldest_unix_seconds"] == pytest.approx(first_end, abs=0.01)
    response = daemon.request("/trace?id=absent")
    assert (response.status, bool(re.search(words, response.body.decode()))) == (404, True)


def test_odd_ids_stay_text_and_are_found(daemon, engine):
    texts = ['"\\', "</script><img src=x>", "\x1b[2J\r\n\t\x7f", "%s%n %41 100%", "a&limit=0#b+c=d", "解码", "@999"]
    shown = {text: text for text in texts} | {b"bad\xff\xc3": "bad\ufffd\ufffd", "x" * 127 + "é": "x" * 127 + "…"}
    for name, text in shown.items():
        engine.start("victim")
        engine.start(name, prompt=2000)
        engine.end(name)
        engine.end("victim")
        assert find(daemon, name)["id"] == find(daemon, text)["id"] == text
        assert ids(daemon, search=name) == [text]
        assert ask(daemon, id="victim")["requests"][0]["culprit"] == text
        assert text in [event.get("args", {}).get("id") for event in trace_of(daemon, name)]
    (cause,) = ask(daemon, summary="true")["summary"]["causes"]
    assert {culprit["culprit"] for culprit in cause["culprits"]} < set(shown.values())
    assert "victim" not in daemon.get("/metrics")


def test_an_id_that_gives_access_to_a_response_is_shown_only_as_its_hash(daemon, engine):
    engine.serve("resp_secret")
    assert find(daemon, "resp_secret")["id"].startswith("sha256:")
    assert "secret" not in daemon.get("/requests") + daemon.get("/trace?id=resp_secret")
    assert ids(daemon, search="resp_s") == []


def test_open_requests_are_explained_so_far(daemon, engine):
    engine.start("stuck")
    engine.decode("stuck", steps=10)
    engine.begin("waiting")
    engine.producer.step_begin(0, 1, engine.time)
    least = (engine.producer.now() - engine.time) / MS
    waiting, stuck = ask(daemon, outcome="open")["requests"]
    most = (engine.producer.now() - engine.time) / MS
    so_far = pytest.approx((least + most) / 2, abs=(most - least) / 2)
    assert verdict(waiting) == ({"queue": so_far}, "queue", None)
    assert verdict(stuck) == ({"prefill": 20, "decode": 100, "other": so_far}, None, None)
    assert (stuck["outcome"], stuck["output_tokens"], stuck["time_to_first_token_seconds"]) == ("open", None, 0.02)
    answer = ask(daemon, outcome="open", order="slowest", limit=1)
    assert (answer["matched"], [request["id"] for request in answer["requests"]]) == (2, ["stuck"])
    assert ids(daemon, outcome="open", order="slowest_first_token") == ["waiting", "stuck"]


def test_the_requests_of_a_producer_that_dies_are_abandoned(daemon, engine):
    engine.start("running")
    engine.decode("running", steps=10)
    engine.begin("waiting")
    daemon.catch_up()
    engine.producer.kill()
    waiting, running = find(daemon, "waiting"), find(daemon, "running")
    assert (sorted(ids(daemon, outcome="abandoned")), ids(daemon, outcome="open")) == (["running", "waiting"], [])
    lost = pytest.approx(waiting["duration_seconds"] * 1000, abs=0.001)
    assert parts(waiting) == {"queue": lost}
    assert verdict(running) == ({"prefill": 20, "decode": 100, "other": lost}, None, None)


def test_a_foreign_host_is_shown_no_requests(daemon, history):
    for path in ("/requests", "/requests?limit=bad", "/trace?id=queued"):
        response = daemon.request(path, headers={"Host": "example.test"})
        assert (response.status, b"--allow-host" in response.body) == (403, True)
    assert daemon.request("/requests", headers={"Host": "localhost"}).status == 200


def trace_of(daemon, name, more=""):
    return json.loads(daemon.get(f"/trace?id={quote(name, safe='')}{more}"))["traceEvents"]


def test_a_trace_has_a_requests_surroundings_and_a_brief_one_only_its_own(daemon, engine):
    engine.serve("long before")
    engine.wait(1000)
    engine.start("A")
    engine.start("B")
    engine.pause("gc", 50)
    engine.decode("A", "B", steps=3, phases={"forward": 8})
    engine.end("A")
    engine.end("B")
    engine.wait(1000)
    engine.serve("long after")

    def contents(events):
        names = sorted(event["args"]["id"] for event in events if "id" in event.get("args", {}))
        return names, sorted(event["name"] for event in events if event["ph"] == "X")

    assert contents(trace_of(daemon, "A")) == (["A", "B"], [*["forward"] * 3, "gc", *["step"] * 5])
    assert contents(trace_of(daemon, "A", "&brief=true")) == (["A"], ["gc", *["step"] * 5])
    assert daemon.request("/trace?id=A&brief=maybe").status == 400
