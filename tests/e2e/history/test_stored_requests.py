"""/requests gives the same answers from the history as it did from memory."""

import random
import time

import pytest

from e2e.explain.scripted import CANCELLED, COMPLETED, ERROR, TIMEOUT, Engine, ask, find, ids, parts
from e2e.history.stored import names, select, serve, serve_nameless, span

TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"


def without_begin(requests):
    return [{**request, "begin_unix_seconds": None} for request in requests]


def test_a_request_is_the_same_after_a_restart_and_its_models_end(daemon, restart, start_producer):
    engine = Engine(start_producer("m", env={"INFERMETER_LABELS": "version=v1"}))
    engine.warm_up()
    engine.start("A", traceparent=f"00-{TRACE}-00f067aa0ba902b7-01")
    engine.begin("B", prompt=7500)
    engine.wait(30)
    engine.step(prefill=["B"], decode=["A"])
    engine.finish("A", steps=3)
    engine.end("B", TIMEOUT)
    engine.begin("C")
    engine.producer.kill()
    before = ask(daemon, stored="false", order="slowest", summary="true")
    assert find(daemon, "C")["outcome"] == "abandoned"
    assert find(daemon, "A")["culprit"] == "B"

    daemon = restart(daemon, "--forget-after", "0s")
    after = ask(daemon, order="slowest", summary="true")
    assert without_begin(after["requests"]) == without_begin(before["requests"])
    for stored, remembered in zip(after["requests"], before["requests"], strict=True):
        assert stored["begin_unix_seconds"] == pytest.approx(remembered["begin_unix_seconds"], abs=1e-4, rel=0)
    assert (after["summary"], after["matched"], after["complete"]) == (before["summary"], 3, True)
    assert ids(daemon, id=TRACE.upper()) == ["A"]
    assert ids(daemon, id=find(daemon, "A")["culprit_request"]["reference"]) == ["B"]
    assert ask(daemon, stored="false")["matched"] == 0


def test_references_go_on_from_those_that_are_stored(daemon, restart, producer):
    serve(daemon, producer, ["a", "b"])
    daemon = restart(daemon)
    serve(daemon, producer, ["c"])
    assert [ids(daemon, id=f"@{number}") for number in (1, 2, 3)] == [["a"], ["b"], ["c"]]


def matches(request, query):
    end = request["begin_unix_seconds"] + request["duration_seconds"]
    return (
        request["model_name"] == query.get("model", request["model_name"])
        and request["outcome"] == query.get("outcome", request["outcome"])
        and query.get("search", "").lower() in request["id"]
        and end >= query.get("from_", 0)
        and request["begin_unix_seconds"] <= query.get("to", 1e11)
    )


def test_seeded_searches_agree_with_a_plain_filter(start, restart, start_producer):
    """Blocks have 256 requests at this size, so some are counted unread, some read, and some also in memory."""
    chance = random.Random(17)
    daemon = start(size="8M")
    producers = [start_producer(model) for model in ("a", "b")]
    everything = {}
    pauses = []
    for round_ in range(6):
        if round_ == 4:
            daemon = restart(daemon, size="8M")
        pauses.append(time.time())
        for number, producer in enumerate(producers):
            requests = [
                {"name": name, "ms": chance.uniform(2, 30), "first_ms": chance.uniform(0.1, 2), "outcome": outcome}
                for name in names(f"r{round_}{number}-", 200)
                for outcome in chance.choices([COMPLETED, CANCELLED, ERROR], [8, 1, 1])
            ]
            serve(daemon, producer, requests)
        everything |= {request["id"]: request for request in ask(daemon, stored="false", limit=20000)["requests"]}
    assert len(everything) == 2400

    keys = {
        "latest": lambda r: r["begin_unix_seconds"] + r["duration_seconds"],
        "slowest": lambda r: r["duration_seconds"],
        "slowest_first_token": lambda r: r["time_to_first_token_seconds"],
    }
    choices = {"model": "ab", "outcome": ["error", "completed"], "search": ["-1", "R3"], "summary": ["true"]}
    for _ in range(60):
        query = {name: chance.choice(values) for name, values in choices.items() if chance.random() < 0.25}
        times = sorted(chance.sample(pauses, 2))
        query |= {name: moment for name, moment in zip(["from_", "to"], times, strict=True) if chance.random() < 0.4}
        order, limit = chance.choice(list(keys)), chance.choice([0, 1, 20, 3000])
        answer = ask(daemon, order=order, limit=limit, **query)
        # Times are shown to 10 microseconds, so a request that near an end of the span may be on either side.
        surely, maybe = (
            [r for r in everything.values() if matches(r, {**query, **ends})]
            for slack in (2e-5, -2e-5)
            for ends in [{"from_": query.get("from_", 0) + slack, "to": query.get("to", 1e10) - slack}]
        )
        assert len(surely) <= answer["matched"] <= len(maybe), query
        assert len({request["id"] for request in answer["requests"]}) == min(limit, answer["matched"])
        if len(surely) == len(maybe):
            expected = sorted(map(keys[order], surely), reverse=True)[:limit]
            assert list(map(keys[order], answer["requests"])) == pytest.approx(expected, abs=2e-5, rel=0), query
    for name in chance.sample(sorted(everything), 20):
        assert ids(daemon, id=name) == ids(daemon, id=everything[name]["reference"]) == [name]


def test_what_has_left_memory_is_found_and_counted_once(daemon, producer):
    serve(daemon, producer, [{"name": "first", "ms": 1, "first_ms": 0.5}])
    serve_nameless(daemon, producer, 15000)
    assert ask(daemon, id="first", stored="false")["matched"] == 0
    assert ids(daemon, id="first") == ["first"]
    assert ask(daemon)["matched"] == ask(daemon, summary="true")["summary"]["requests"] == 15001
    assert ask(daemon)["remembered"]["requests"] == 15001


def test_a_request_that_changed_process_is_stored_once_and_whole(daemon, restart, start_producer, file):
    prefill, decode = Engine(start_producer("p")), Engine(start_producer("d"))
    prefill.start("A")
    prefill.send("A", decode, ms=40)
    prefill.start("gone to another host")
    prefill.tell("send", "gone to another host")
    span(daemon)
    assert select(file, "SELECT outcome FROM requests") == [("sent",), ("sent",)]
    leg = ask(daemon, id="A", outcome="sent")["requests"][0]["reference"]
    assert [request["outcome"] for request in ask(daemon, id="A")["requests"]] == ["open"]
    decode.finish("A")
    whole = find(daemon, "A")
    assert parts(whole)["transfer"] == 40

    daemon = restart(daemon)
    assert without_begin([find(daemon, "A"), find(daemon, leg)]) == without_begin([whole, whole])
    assert ids(daemon, outcome="sent") == ["gone to another host"]
    assert select(file, "SELECT count(*) FROM requests") == [(2,)]


def test_a_culprit_that_is_known_only_later_is_stored(daemon, restart, producer, file):
    engine = Engine(producer)
    engine.warm_up()
    engine.start("A")
    engine.begin("long", prompt=8000)
    engine.tell("scheduled", "long")
    engine.bare_step(170, tokens=4000, prefills=1, decodes=1)
    engine.tell("output", "A", 1)
    engine.end("A")
    span(daemon)
    assert select(file, "SELECT cause, culprit FROM requests") == [("other_prefill", None)]
    engine.bare_step(160, tokens=4000, prefills=1)
    engine.tell("output", "long", 1)
    assert find(restart(daemon), "A")["culprit"] == "long"


def test_a_clean_stop_stores_a_request_that_waits_for_its_step(daemon, restart, producer):
    engine = Engine(producer)
    engine.start("A")
    producer.step_begin(0, 1, engine.time)
    engine.wait(5)
    engine.end("A")
    assert ids(restart(daemon)) == ["A"]


def test_a_request_that_is_open_over_clean_restarts_keeps_its_ids(daemon, restart, producer):
    engine = Engine(producer)
    for name in "ABCD":
        engine.start(name, traceparent=f"00-{TRACE[:-1]}{name.lower()}-00f067aa0ba902b7-01")
    before = {name: find(daemon, name) for name in "ABCD"}
    daemon = restart(restart(daemon))
    engine.serve("new")
    for name in "ABCD":
        engine.end(name)
    daemon = restart(daemon)
    for name, request in before.items():
        assert [find(daemon, name)[key] for key in ("trace_id", "reference", "outcome")] == [
            request["trace_id"],
            request["reference"],
            "completed",
        ]
    assert ids(daemon, id=find(daemon, "new")["reference"]) == ["new"]


HOSTILE = ["'; DROP TABLE requests; --", '" OR 1=1 --', "%", "_", "\\", "<b>\n", "日本語", "?1", "x" * 128]


def test_ids_names_and_parameters_stay_text(daemon, restart, start_producer):
    for text in HOSTILE:
        serve(daemon, start_producer(text), [text])
    daemon = restart(daemon)
    for text in HOSTILE:
        assert ids(daemon, id=text) == ids(daemon, model=text) == [text]
        assert [model["model_name"] for model in span(daemon, model=text)["models"]] == [text]
    assert ids(daemon, search="%") == ["%"]
    assert ids(daemon, id="' OR ''='") == ids(daemon, model="' OR ''='") == []


def test_an_id_that_can_fetch_a_reply_never_reaches_the_disk(daemon, restart, producer, state):
    serve(daemon, producer, ["resp_secret123"])
    assert ids(restart(daemon), id="resp_secret123")[0].startswith("sha256:")
    assert not any(b"secret123" in path.read_bytes() for path in state.iterdir())
