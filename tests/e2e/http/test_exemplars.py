"""Requests leave exemplars on the buckets of their latencies."""

import math
import time

import pytest

from e2e.explain.scripted import MS, Engine, find, one_drain
from e2e.http.test_formats import NATIVE, OPENMETRICS, PROTOBUF, TEXT, fetch, openmetrics, protoc, samples
from e2e.proxy.figures import only_ended
from harness import wait_until
from harness.exposition import Exemplar, read_exemplars
from harness.replies import DONE, chat, stream_head, timings

__all__ = ["protoc"]

TRACE_ID = "4bf92f3577b34da6a3ce929d0e0e4736"
TRACEPARENT = f"00-{TRACE_ID}-00f067aa0ba902b7-01"
STORAGE = "--enable-feature=exemplar-storage"

QUEUE, PREFILL, FIRST_TOKEN, DECODE, PER_TOKEN, WHOLE = (
    f"infermeter_{name}_seconds"
    for name in (
        "request_queue",
        "request_prefill",
        "time_to_first_token",
        "request_decode",
        "time_per_output_token",
        "request_duration",
    )
)


def served(daemon):
    return read_exemplars(fetch(daemon, OPENMETRICS).decode())


def values(daemon, **labels):
    """Each histogram's one exemplar, which must be its one sample."""
    found = [
        (name.removesuffix("_bucket"), exemplar.value)
        for name, has, exemplar in served(daemon)
        if labels.items() <= has.items()
    ]
    scrape = daemon.scrape()
    for name, value in found:
        assert (scrape(f"{name}_count", **labels), scrape(f"{name}_sum", **labels)) == (1, value)
    assert len(dict(found)) == len(found)
    return dict(found)


def of_durations(daemon):
    return [exemplar for name, _, exemplar in served(daemon) if name == f"{WHOLE}_bucket"]


def request_calls(name, end, traceparent=None, queue_ms=30, prefill_ms=70, decode_ms=50, tokens=5):
    """It ends 10 ms after its last output."""
    first = end - round((decode_ms + 10) * MS)
    scheduled = first - round(prefill_ms * MS)
    return [
        ("begin", 0, 40, scheduled - round(queue_ms * MS)),
        ("identify", 0, name, traceparent),
        ("scheduled", 0, scheduled),
        ("output", 0, 1, first),
        *([("output", 0, tokens - 1, end - 10 * MS)] if tokens > 1 else []),
        ("end", 0, 0, end),
    ]


def serve(producer, name, traceparent=None, ago_ms=0, **request):
    producer.call_all(request_calls(name, producer.now() - ago_ms * MS, traceparent, **request))


@pytest.fixture
def start_engine(start_producer):
    return lambda model: Engine(start_producer(model), seconds_ago=5)


def test_each_latency_and_its_mirror_leads_to_the_request(start_daemon, producer):
    daemon = start_daemon("--compat", "vllm")
    before = time.time()
    serve(producer, "chatcmpl-1", TRACEPARENT, ago_ms=2000)
    daemon.catch_up()
    after = time.time()
    assert values(daemon) == {
        QUEUE: 0.03,
        PREFILL: 0.07,
        FIRST_TOKEN: 0.1,
        DECODE: 0.05,
        PER_TOKEN: 0.0125,
        WHOLE: 0.16,
        "vllm:request_queue_time_seconds": 0.03,
        "vllm:request_prefill_time_seconds": 0.07,
        "vllm:time_to_first_token_seconds": 0.1,
        "vllm:request_decode_time_seconds": 0.05,
        "vllm:request_time_per_output_token_seconds": 0.0125,
        "vllm:request_inference_time_seconds": 0.12,
        "vllm:e2e_request_latency_seconds": 0.16,
    }
    scrape = daemon.scrape()
    for name, labels, exemplar in served(daemon):
        assert exemplar.labels == {"request_id": "chatcmpl-1", "trace_id": TRACE_ID}
        assert before - 3 < exemplar.unix_ms / 1000 < after - 1.5
        assert float(labels["le"]) == min(float(has["le"]) for has, count in scrape.find(name) if count)


def test_a_single_token_has_a_time_per_token_only_as_vllm_counts(start_daemon, producer):
    daemon = start_daemon("--compat", "vllm")
    serve(producer, "A", tokens=1)
    found = values(daemon)
    assert (PER_TOKEN in found, found["vllm:request_time_per_output_token_seconds"]) == (False, 0)


def test_a_mirror_that_did_not_take_the_sample_has_no_exemplar(start_daemon, start_producer, start_engine):
    daemon, holder, engine = start_daemon("--compat", "vllm"), start_producer(), start_engine("m")
    holder.gauge("vllm:time_to_first_token_seconds")
    daemon.catch_up()
    engine.start("A")
    daemon.catch_up()
    holder.kill()
    wait_until(lambda: daemon.scrape()("vllm:time_to_first_token_seconds_count") == 0)
    engine.finish("A")
    found = values(daemon)
    assert "vllm:request_prefill_time_seconds" in found
    assert "vllm:time_to_first_token_seconds" not in found


def test_a_request_with_no_ids_leaves_none_and_replaces_none(daemon, producer):
    serve(producer, None)
    assert served(daemon) == []
    serve(producer, "A")
    serve(producer, None)
    assert [exemplar.labels for exemplar in of_durations(daemon)] == [{"request_id": "A"}]


def test_ids_go_whole_or_not_at_all(daemon, producer):
    trace, awkward = {"trace_id": TRACE_ID}, 'q" b\\ n\n t\t } # {é'
    cases = [
        (awkward, None, {"request_id": awkward}),
        (b"a\xffb", None, {"request_id": "a\ufffdb"}),
        (None, TRACEPARENT, trace),
        ("x" * 78, TRACEPARENT, {"request_id": "x" * 78, **trace}),
        ("x" * 79, TRACEPARENT, trace),
        ("é" * 64, TRACEPARENT, {"request_id": "é" * 64, **trace}),
        ("é" * 65, None, {"request_id": "é" * 64 + "…"}),
        (b"\xff" * 118, None, {"request_id": "\ufffd" * 118}),
        ("x" * 118, None, {"request_id": "x" * 118}),
    ]
    for name, traceparent, labels in cases:
        serve(producer, name, traceparent)
        assert [exemplar.labels for exemplar in of_durations(daemon)] == [labels]
    for name in ("y" * 119, "y" * 200):
        serve(producer, name)
        assert [exemplar.labels for exemplar in of_durations(daemon)] == [{"request_id": "x" * 118}]


def test_an_id_that_can_fetch_a_reply_is_shown_as_its_hash(daemon, producer):
    serve(producer, "resp_secret")
    (exemplar,) = of_durations(daemon)
    assert exemplar.labels["request_id"].startswith("sha256:")
    assert find(daemon, exemplar.labels["request_id"]) == find(daemon, "resp_secret")


@pytest.mark.parametrize("first_to_attach", ["prefiller", "decoder"])
def test_each_leg_leaves_its_own_samples_in_its_own_model(daemon, start_engine, first_to_attach):
    engines = {first_to_attach: start_engine(first_to_attach)}
    daemon.catch_up()
    prefiller, decoder = (engines.get(name) or start_engine(name) for name in ("prefiller", "decoder"))
    daemon.catch_up()
    with one_drain(daemon):
        prefiller.start("A")
        prefiller.send("A", decoder, ms=80)
        decoder.producer.identify(decoder.slots["A"], "A", None)
        decoder.finish("A")
    assert values(daemon, model_name="prefiller") == {QUEUE: 0, PREFILL: 0.02, FIRST_TOKEN: 0.02}
    assert values(daemon, model_name="decoder") == {DECODE: 0.18, PER_TOKEN: 0.018, WHOLE: 0.2}
    assert all(exemplar.labels == {"request_id": "A"} for _, _, exemplar in served(daemon))


def test_a_leg_from_another_host_has_no_duration_to_show(daemon, start_engine):
    prefiller, decoder = start_engine("prefiller"), start_engine("decoder")
    prefiller.start("A")
    prefiller.send_to_another_host("A", decoder)
    decoder.producer.identify(decoder.slots["A"], "A", None)
    decoder.finish("A")
    assert values(daemon, model_name="decoder").keys() == {DECODE, PER_TOKEN}


def test_an_abandoned_request_leaves_what_it_had_reached(daemon, start_engine):
    engine = start_engine("m")
    engine.start("A")
    engine.decode("A", steps=3)
    assert served(daemon) == []
    engine.producer.kill()
    assert values(daemon) == {QUEUE: 0, PREFILL: 0.02, FIRST_TOKEN: 0.02}


def test_samples_that_went_to_the_overflow_model_are_not_claimed_by_the_own(start_daemon, start_engine):
    daemon, holder = start_daemon("--max-models", 1), start_engine("holder")
    daemon.catch_up()
    engine = start_engine("m")
    engine.start("A")
    assert daemon.scrape()(f"{FIRST_TOKEN}_count", overflow="true") == 1
    holder.producer.kill()
    wait_until(lambda: daemon.scrape()("infermeter_generated_tokens_total", model_name="m") is not None)
    engine.finish("A")
    assert values(daemon, model_name="m").keys() == {DECODE, PER_TOKEN, WHOLE}


def test_a_proxy_leaves_the_times_that_its_server_stated(daemon, start_proxy):
    proxy = start_proxy()
    call = proxy.post(headers={"traceparent": TRACEPARENT})
    proxy.catch_up()
    time.sleep(0.005)  # the stated times must fit within the request
    call.answer(stream_head()).stream(chat("a"))
    call.stream(chat(None, "stop", timings=timings(9, 3, prefill_ms=1, decode_ms=2)), DONE)
    only_ended(daemon)
    found = wait_until(lambda: values(daemon))
    assert found.keys() == {QUEUE, PREFILL, FIRST_TOKEN, DECODE, PER_TOKEN, WHOLE}
    assert (found[PREFILL], found[DECODE], found[PER_TOKEN]) == (0.001, 0.002, 0.001)
    assert of_durations(daemon)[0].labels == {"request_id": "chatcmpl-1", "trace_id": TRACE_ID}


@pytest.mark.parametrize("content_type", [OPENMETRICS, PROTOBUF])
def test_a_new_exemplar_is_later_than_all_that_the_series_has_served(daemon, producer, content_type):
    now = producer.now()
    producer.call_all(request_calls("A", now))
    fetch(daemon, content_type)
    producer.call_all(request_calls("B", now - 3000 * MS, decode_ms=900))
    first, second = of_durations(daemon)
    assert (second.labels, second.unix_ms - first.unix_ms) == ({"request_id": "B"}, 2)
    assert of_durations(daemon) == [first, second]


def read(exemplar):
    (timestamp,) = exemplar["timestamp"]
    labels = {pair["name"][0]: pair["value"][0] for pair in exemplar["label"]}
    unix_ms = timestamp["seconds"][0] * 1000 + timestamp.get("nanos", [0])[0] / MS
    return Exemplar(labels, exemplar["value"][0], unix_ms)


def protobuf_exemplars(families):
    return [
        (f"{family['name'][0]}_bucket", bucket["upper_bound"][0], bucket["cumulative_count"][0], read(exemplar))
        for family in families
        for metric in family["metric"]
        for histogram in metric.get("histogram", [])
        for bucket in histogram["bucket"]
        for exemplar in bucket.get("exemplar", [])
    ]


@pytest.mark.parametrize("query", ["", "?native=false"])
def test_protobuf_has_the_same_exemplars_and_a_bucket_for_infinity_if_needed(daemon, producer, protoc, query):
    serve(producer, "quick", TRACEPARENT)
    serve(producer, "slow", decode_ms=11_000, tokens=2)
    scrape = daemon.scrape()
    expected = [(name, float(has["le"]), scrape(name, **has), exemplar) for name, has, exemplar in served(daemon)]
    assert (f"{PER_TOKEN}_bucket", math.inf, 2) in [each[:3] for each in expected]
    assert protobuf_exemplars(protoc(fetch(daemon, PROTOBUF, query))) == expected


def test_a_counter_that_openmetrics_has_no_type_for_has_its_exemplar_in_protobuf_alone(daemon, producer, protoc):
    for name in ("c_total", "c_bare"):
        producer.add_with_exemplar(producer.counter(name), 2.5, "of", name)
    ((name, _, exemplar),) = served(daemon)
    assert (name, exemplar.labels, exemplar.value) == ("c_total", {"of": "c_total"}, 2.5)
    families = protoc(fetch(daemon, PROTOBUF, "?name=c_*"))
    typed, bare = (read(family["metric"][0]["counter"][0]["exemplar"][0]) for family in families)
    assert (typed, bare.labels) == (exemplar, {"of": "c_bare"})


def test_exemplars_change_no_sample_and_are_not_in_plain_text(daemon, producer):
    serve(producer, "chatcmpl-1")
    assert b"chatcmpl-1" in fetch(daemon, OPENMETRICS, "?created=true")
    assert b"chatcmpl-1" not in fetch(daemon, TEXT)
    assert samples(openmetrics(daemon, f"?name={WHOLE}")) == daemon.scrape(WHOLE).samples
    assert f"{WHOLE}_created" in dict(samples(openmetrics(daemon, "?created=true")).keys())


@pytest.mark.parametrize("content_type", [OPENMETRICS, PROTOBUF])
def test_whoever_may_not_see_ids_gets_none(daemon, producer, content_type):
    serve(producer, "chatcmpl-1")
    response = daemon.request("/metrics", headers={"Accept": content_type, "Host": "stranger.example"})
    assert (response.status, WHOLE.encode() in response.body, b"chatcmpl-1" in response.body) == (200, True, False)
    assert b"chatcmpl-1" in fetch(daemon, content_type)


@pytest.mark.unsanitized
def test_prometheus_keeps_exemplars_that_come_out_of_order(daemon, producer, start_prometheus):
    job = {"params": {"name[]": [WHOLE]}}
    readers = [start_prometheus([daemon], STORAGE, *flags, job=job) for flags in ([], [NATIVE])]

    def stored_ids(prometheus):
        return [exemplar.labels["request_id"] for _, exemplar in prometheus.exemplars(f'{{__name__=~"{WHOLE}.*"}}')]

    now = producer.now()
    names = ["A", "B", "C"]
    for name, end in zip(names, [now, now, now - 1000 * MS], strict=True):
        producer.call_all(request_calls(name, end, TRACEPARENT))
        for prometheus in readers:
            wait_until(lambda: name in stored_ids(prometheus), timeout=60)  # noqa: B023
    assert [stored_ids(prometheus) for prometheus in readers] == [names, names]
    assert [line for prometheus in readers for line in prometheus.warnings() if "exemplar" in line] == []
