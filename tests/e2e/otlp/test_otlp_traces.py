"""Which requests become spans, and what those say."""

import random
import threading

import pytest

from e2e.explain.scripted import CANCELLED, ERROR, LENGTH, MS, TIMEOUT, Engine, find, one_drain
from e2e.otlp.receiver import Reply
from harness import wait_until

TRACE, PARENT = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
SAMPLED, UNSAMPLED = (f"00-{TRACE}-{PARENT}-{flags}" for flags in ("01", "00"))
NO_SHARE = ("--otlp-trace-ratio", 0)


def test_a_request_is_a_span_under_its_callers_with_its_stages(export_traces, receiver, engine):
    daemon = export_traces("--label", "rack=12")
    engine.warm_up()
    engine.begin("chatcmpl-é\n", traceparent=SAMPLED)
    engine.learn_prompt("chatcmpl-é\n", 600, cached=100)
    engine.wait(30)
    engine.step(prefill=["chatcmpl-é\n"])
    engine.finish("chatcmpl-é\n", outcome=LENGTH)
    request = receiver.wait_for_request("chatcmpl-é\n")

    span = request.span
    assert (span.name, span.trace_id.hex(), span.parent_span_id.hex()) == ("chat m", TRACE, PARENT)
    assert (span.flags, span.status.code) == (0x301, 0)
    assert span.start_time_unix_nano / 1e9 == pytest.approx(find(daemon, TRACE)["begin_unix_seconds"], abs=0.002)
    assert span.end_time_unix_nano - span.start_time_unix_nano == 150 * MS
    assert request.stages() == [("queue", 0, 30), ("prefill", 30, 50), ("decode", 50, 150)]
    expected = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "self_hosted",
        "gen_ai.request.model": "m",
        "gen_ai.response.id": "chatcmpl-é\n",
        "gen_ai.response.finish_reasons": ["length"],
        "gen_ai.usage.input_tokens": 600,
        "gen_ai.usage.cache_read.input_tokens": 100,
        "gen_ai.usage.output_tokens": 11,
        "infermeter.outcome": "length",
        "infermeter.time_to_first_token_seconds": 0.05,
        "infermeter.longest_gap_seconds": 0.01,
        "infermeter.preemptions": 0,
        "infermeter.time_seconds.queue": 0.03,
        "infermeter.time_seconds.prefill": 0.02,
        "infermeter.time_seconds.decode": 0.1,
        "infermeter.cause": "queue",
        "infermeter.sampling_reason": "caller",
        "model_name": "m",
        "rack": "12",
    }
    assert {
        key: round(value, 6) if isinstance(value, float) else value for key, value in request.attributes.items()
    } == expected


def test_a_request_with_no_caller_starts_a_trace_by_which_it_can_be_found(export_traces, receiver, engine):
    daemon = export_traces()
    engine.serve("A")
    engine.serve("B", traceparent="00-malformed")
    a, b = (receiver.wait_for_request(name).span for name in "AB")
    assert (a.parent_span_id, b.parent_span_id, a.flags) == (b"", b"", 0x101)
    assert [find(daemon, span.trace_id.hex())["id"] for span in (a, b)] == ["A", "B"]


def test_a_span_names_no_other_request(export_traces, receiver, engine):
    daemon = export_traces(*NO_SHARE)
    engine.warm_up()
    engine.start("victim", traceparent=SAMPLED)
    engine.begin("another-tenants", prompt=7500, traceparent=f"00-{'c' * 32}-{PARENT}-00")
    engine.step(prefill=["another-tenants"], decode=["victim"])
    engine.finish("victim")
    request = receiver.wait_for_request("victim")
    assert find(daemon, "victim")["culprit"] == "another-tenants"
    assert request.attributes["infermeter.cause"] == "other_prefill"
    assert "infermeter.culprit" not in request.attributes and 7500 not in request.attributes.values()
    assert not any(text in post.body for post in receiver.posts for text in (b"another", b"c" * 32, b"\xcc" * 16))


def test_a_pause_is_named_and_a_stored_replys_id_is_not(export_traces, receiver, engine):
    daemon = export_traces()
    engine.start("resp_secret")
    engine.pause("gc", 400)
    engine.finish("resp_secret")
    request = receiver.wait_for_request(find(daemon, "resp_secret")["id"])
    assert (request.attributes["infermeter.cause"], request.attributes["infermeter.culprit"]) == ("pause", "gc")
    assert b"secret" not in receiver.posts[0].body


def test_preemptions_are_stages_too(export_traces, receiver, engine):
    export_traces()
    engine.start("A")
    engine.tell("preempted", "A")
    engine.wait(200)
    engine.tell("resumed", "A")
    engine.decode("A")
    engine.tell("preempted", "A")
    engine.wait(70)
    engine.end("A", CANCELLED)
    request = receiver.wait_for_request("A")
    assert request.stages() == [
        ("prefill", 0, 20),
        ("decode", 20, 300),
        ("preempted", 20, 220),
        ("preempted", 230, 300),
    ]
    assert (request.attributes["error.type"], request.span.status.code) == ("cancelled", 0)


def test_a_request_that_moves_between_processes_has_one_span(export_traces, receiver, engine, start_producer):
    daemon = export_traces()
    decoder = Engine(start_producer("decoder"))
    engine.start("A", traceparent=SAMPLED)
    engine.send("A", decoder, ms=80)
    daemon.catch_up()
    decoder.finish("A")
    decoder.start("B")
    decoder.send("B", engine, ms=1)
    daemon.stop()
    (request,) = receiver.requests()
    assert (request.id, request.span.name, request.span.parent_span_id.hex()) == ("A", "chat decoder", PARENT)
    assert request.stages() == [("prefill", 0, 20), ("decode", 20, 200), ("transfer", 20, 100)]


@pytest.mark.parametrize("first", ["prefiller", "decoder"])
def test_it_has_its_callers_trace_whichever_leg_is_explained_first(export_traces, receiver, start_producer, first):
    daemon = export_traces(*NO_SHARE)
    engines = {}
    for name in dict.fromkeys([first, "prefiller", "decoder"]):
        engines[name] = Engine(start_producer(name))
        daemon.catch_up()
    with one_drain(daemon):
        engines["prefiller"].start("A", traceparent=SAMPLED)
        engines["prefiller"].send("A", engines["decoder"], ms=1)
        engines["decoder"].finish("A")
    span = receiver.wait_for_request("A").span
    assert (span.trace_id.hex(), span.parent_span_id.hex(), find(daemon, "A")["trace_id"]) == (TRACE, PARENT, TRACE)


def test_a_request_that_leaves_the_host_has_a_span_for_each_leg(export_traces, receiver, engine, start_producer):
    daemon = export_traces()
    remote = Engine(start_producer("remote"))
    engine.start("A", traceparent=SAMPLED)
    engine.send_to_another_host("A", remote)
    remote.producer.identify(remote.slots["A"], "A", SAMPLED)
    remote.finish("A")
    daemon.stop()
    legs = {request.span.name: request.attributes["infermeter.outcome"] for request in receiver.requests()}
    assert legs == {"chat m": "sent", "chat remote": "completed"}


@pytest.mark.long
@pytest.mark.unsanitized
def test_a_leg_that_nobody_receives_is_sent_without_a_stop(export_traces, receiver, engine):
    export_traces()
    engine.start("A")
    engine.tell("send", "A")
    assert wait_until(receiver.kept, timeout=40) == {"A": "ratio"}


def test_failures_are_kept_whatever_their_callers_say(export_traces, receiver, engine):
    daemon = export_traces(*NO_SHARE)
    engine.serve("error", outcome=ERROR, traceparent=UNSAMPLED)
    engine.begin("timeout")
    engine.wait(40)
    engine.end("timeout", TIMEOUT)
    engine.serve("cancelled", outcome=CANCELLED)
    engine.start("abandoned")
    daemon.catch_up()
    engine.producer.kill()
    daemon.stop()
    assert receiver.kept() == dict.fromkeys(["error", "timeout", "abandoned"], "failed")
    for request in receiver.requests():
        assert (request.span.status.code, request.attributes["error.type"]) == (2, request.id)
    assert receiver.wait_for_request("timeout").stages() == [("queue", 0, 40)]


def test_each_kind_of_slow_request_is_kept(export_traces, receiver, engine):
    daemon = export_traces(*NO_SHARE, "--slo-ttft", "500ms")
    engine.warm_up()
    engine.serve("missed its objective", prompt=15000)
    engine.start("held up")
    engine.pause("gc", 100)
    engine.finish("held up")
    for number in range(250):
        engine.serve(f"usual {number}", steps=3)
    engine.serve("unusually long", steps=20)
    engine.serve("late first token", prompt=600, steps=1)
    engine.serve("usual", steps=3)
    daemon.stop()
    assert receiver.kept() == dict.fromkeys(
        ["missed its objective", "held up", "unusually long", "late first token"], "slow"
    )


@pytest.mark.parametrize(
    ("flags", "sampler", "wanted"),
    [
        ((), "", {"sampled": "caller", "alone": "ratio"}),
        ((), "always_on", {"sampled": "caller", "alone": "ratio", "unsampled": "ratio"}),
        ((), "parentbased_always_off", {"sampled": "caller"}),
        ((), "always_off", {}),
        (NO_SHARE, "always_on", {"sampled": "caller"}),
        (("--otlp-trace-ratio", "100%"), "always_off", {"sampled": "caller", "alone": "ratio", "unsampled": "ratio"}),
    ],
)
def test_the_sampler_or_the_share_decides_about_the_rest(export_traces, receiver, engine, flags, sampler, wanted):
    daemon = export_traces(*flags, TRACES_SAMPLER=sampler)
    for name, traceparent in {"sampled": SAMPLED, "unsampled": UNSAMPLED, "alone": None}.items():
        engine.serve(name, traceparent=traceparent)
    daemon.stop()
    assert receiver.kept() == wanted


def test_a_share_goes_by_the_traces_id_or_else_by_chance(export_traces, receiver, engine):
    daemon = export_traces(TRACES_SAMPLER="traceidratio", TRACES_SAMPLER_ARG=0.25)
    chance = random.Random(3)
    traces = [f"{chance.getrandbits(128):032x}" for _ in range(100)]
    for trace in traces:
        engine.serve(trace, steps=0, traceparent=f"00-{trace}-{PARENT}-00")
    engine.finish_many(2000, ms=2)
    daemon.stop()
    kept = [request.id for request in receiver.requests()]
    assert list(filter(None, kept)) == [trace for trace in traces if int(trace[-14:], 16) >= 0.75 * 2**56]
    assert 370 < kept.count(None) < 630  # over six deviations either way


def test_a_burst_goes_whole_in_batches_and_does_not_wait_for_the_delay(export_traces, receiver, engine):
    daemon = export_traces(BSP_SCHEDULE_DELAY=3_600_000, BSP_MAX_EXPORT_BATCH_SIZE=300)
    with one_drain(daemon):
        engine.finish_many(1000, ms=5)
    wait_until(lambda: daemon.scrape()("infermeter_otlp_exported_total", signal="traces") == 3000)
    assert [len(post.items) for post in receiver.posts] == [100] * 10


def test_at_a_full_queue_failures_push_out_the_rest(export_traces, receiver, engine):
    receiver.script = [Reply(after=(gate := threading.Event()))]
    daemon = export_traces(BSP_MAX_QUEUE_SIZE=30, EXPORTER_OTLP_TIMEOUT=0, BSP_EXPORT_TIMEOUT=0)
    engine.serve("first")
    receiver.wait_for_posts(1)
    with one_drain(daemon):
        engine.finish_many(10, ms=5)
        for number in range(11):
            engine.serve(f"failed {number}", outcome=ERROR)
        engine.finish_many(2, ms=5)
    assert daemon.scrape()("infermeter_otlp_spans_lost_total", reason="queue_full") == 3 * (10 + 1 + 2)
    gate.set()
    daemon.stop()
    assert [request.id for request in receiver.requests()] == ["first", *(f"failed {number}" for number in range(10))]
