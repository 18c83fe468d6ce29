"""What is exported of each series. A stop makes one last export, so most tests need no other."""

import collections
import itertools
import math
import random
import threading

import pytest

from e2e.daemon.state_file import read_lines, write_lines
from e2e.history.troubles import Troubles
from e2e.otlp.decoded import CUMULATIVE, DELTA, attributes, bucket_index
from e2e.otlp.receiver import STALL, Receiver, Reply
from harness import wait_until

EXPLICIT = {"EXPORTER_OTLP_METRICS_DEFAULT_HISTOGRAM_AGGREGATION": "explicit_bucket_histogram"}
DELTAS = {"EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE": "delta"}
OFTEN = {"METRIC_EXPORT_INTERVAL": 100}
TRACE, PARENT = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"

# These change between a scrape and the export after it.
MOVING = ("process_", "infermeter_scrape_", "infermeter_producer_idle", "infermeter_otlp_")


def as_samples(point):
    """The lines of /metrics that the point stands for, but for an exponential histogram's buckets."""
    name, labels = point.name, point.labels
    if name.startswith("gen_ai."):
        name = name.replace(".", "_") + "_seconds"
        labels = {key.replace(".", "_"): value for key, value in labels.items()}
    key = frozenset(labels.items())
    if point.kind in ("sum", "gauge"):
        return {(name, key): point.amount}
    samples = {(f"{name}_count", key): point.data.count, (f"{name}_sum", key): point.data.sum}
    if point.kind == "histogram":
        bounds = [*point.data.explicit_bounds, math.inf]
        for bound, count in zip(bounds, itertools.accumulate(point.data.bucket_counts), strict=True):
            samples[f"{name}_bucket", key | {("le", bound)}] = count
    return samples


def steady(samples):
    return {
        (name, frozenset((label, float(text) if label == "le" else text) for label, text in labels)): value
        for (name, labels), value in samples.items()
        if not name.startswith(MOVING)
    }


@pytest.mark.parametrize("variables", [{}, EXPLICIT, {**EXPLICIT, **DELTAS}], ids=["default", "explicit", "deltas"])
def test_every_series_has_the_value_that_a_scrape_gives(export_metrics, receiver, producer, engine, variables):
    daemon = export_metrics("--label", "rack=12", "--compat", "vllm", **variables)
    engine.warm_up()
    for number in range(5):
        engine.serve(f"r{number}", outcome=number)
    engine.tick(1, 2, 30)
    producer.add(producer.counter("jobs_total", kind='a "b"\n\\ é'), 2.5)
    producer.set(producer.gauge("depth"), -3)
    producer.observe(producer.summary("size_bytes"), 7)
    producer.observe(producer.histogram("wait_seconds", [1, 2]), 2)
    scraped = steady(daemon.scrape().samples)
    daemon.stop()

    points = receiver.accepted("metrics")
    exported = steady({key: value for point in points for key, value in as_samples(point).items()})
    if not variables:
        scraped = {key: value for key, value in scraped.items() if "_bucket" not in key[0] or "gen_ai" in key[0]}
    assert exported == pytest.approx(scraped, rel=1e-12)
    assert len(exported) > 200
    assert len({(point.name, frozenset(point.labels.items())) for point in points}) == len(points)


def test_a_metric_has_its_kind_unit_and_help(export_metrics, receiver, producer):
    daemon = export_metrics()
    producer.add(producer.counter("sent_bytes_total", "What was sent."), 1)
    producer.set(producer.gauge("draw_watts"), 1)
    producer.observe(producer.summary("size"), 1)
    producer.observe(producer.histogram("wait_seconds"), 1)
    daemon.stop()
    found = {}
    for name in ("sent_bytes_total", "draw_watts", "size", "wait_seconds"):
        (point,) = receiver.points(name)
        found[name] = (point.kind, point.temporality, point.metric.unit, attributes(point.metric.metadata))
    assert found == {
        "sent_bytes_total": ("sum", CUMULATIVE, "By", {"prometheus.type": "counter"}),
        "draw_watts": ("gauge", None, "W", {"prometheus.type": "gauge"}),
        "size": ("summary", None, "", {"prometheus.type": "summary"}),
        "wait_seconds": ("exponential_histogram", CUMULATIVE, "s", {"prometheus.type": "histogram"}),
    }
    assert receiver.points("sent_bytes_total")[0].metric.description == "What was sent."


def expect_buckets(point, samples):
    for sign, side in (("positive", 1), ("negative", -1)):
        indexes = [bucket_index(sample, point.data.scale) for sample in samples if sample * side > 0]
        assert point.buckets(sign) == collections.Counter(indexes)
    assert point.data.zero_count == samples.count(0)


def test_each_sample_is_in_its_exponential_bucket_at_the_finest_scale_that_fits(export_metrics, receiver, producer):
    chance = random.Random(18)
    cases = {
        "edges": ([0.5, 1, 2], 6),
        "wide": ([1e-6, 100], 2),
        "signs": ([-4, -1, 0, 0, 3], 6),
        "extreme": ([1e-30, 1e280], -3),
        "random": ([chance.lognormvariate(0, 2) for _ in range(500)], 3),
    }
    daemon = export_metrics()
    for case, (samples, _) in cases.items():
        histogram = producer.histogram("values", case=case)
        producer.call_all([("observe", histogram, sample) for sample in samples])
    daemon.stop()
    for case, (samples, scale) in cases.items():
        (point,) = receiver.points("values", case=case)
        assert (point.data.scale, point.data.min, point.data.max) == (scale, min(samples), max(samples))
        assert point.data.HasField("sum") == (case != "signs")
        expect_buckets(point, samples)
    assert receiver.points("values", case="edges")[0].buckets() == {-65: 1, -1: 1, 63: 1}


def test_a_series_that_lacks_fine_buckets_goes_with_its_classic_ones(
    export_metrics, receiver, producer, tmp_path, channel
):
    daemon = export_metrics("--state-dir", tmp_path, METRICS_EXPORTER="none")
    for case in ("before", "lacking", "after"):
        producer.observe(producer.histogram("values", [1, 2], case=case), 2)
    daemon.stop()
    lines = read_lines(path := tmp_path / f"{channel}.state")
    (lacking,) = [line for line in lines if line.get("labels", {}).get("case") == "lacking"]
    lacking["fine"] = []
    write_lines(path, lines)
    export_metrics("--state-dir", tmp_path).stop()
    kinds = {point.labels["case"]: (point.kind, point.amount) for point in receiver.points("values")}
    assert kinds == {
        "before": ("exponential_histogram", 1),
        "lacking": ("histogram", 1),
        "after": ("exponential_histogram", 1),
    }


def test_a_total_keeps_its_start_through_exports_and_a_restart(export_metrics, receiver, producer, tmp_path):
    jobs = producer.counter("jobs_total")
    for total in (1, 2):
        daemon = export_metrics("--state-dir", tmp_path, **OFTEN)
        producer.add(jobs, 1)
        receiver.wait_for_point("jobs_total", lambda point, total=total: point.amount == total)
        daemon.stop()
    points = receiver.points("jobs_total")
    assert len(points) >= 4
    assert len({point.data.start_time_unix_nano for point in points}) == 1


@pytest.mark.parametrize("flags", [(), ("--max-quantile-memory", "1")], ids=["fine", "coarsened"])
def test_each_delta_has_what_came_since_the_one_before(export_metrics, receiver, producer, flags):
    daemon = export_metrics(*flags, **DELTAS, **OFTEN)
    histogram, jobs = producer.histogram("values"), producer.counter("jobs_total")
    chance = random.Random(5)
    samples = []
    for _ in range(4):
        more = [chance.choice([-1, 0, 1, 1]) * chance.lognormvariate(0, 1) for _ in range(200)]
        samples += more
        producer.call_all([call for sample in more for call in (("observe", histogram, sample), ("add", jobs, 1))])
        wait_until(lambda samples=samples: receiver.total("values") == len(samples))
    assert bool(daemon.scrape()("infermeter_quantiles_coarsened_total")) == bool(flags)
    daemon.stop()

    points = receiver.points("values")
    taken = iter(samples)
    for point in points:
        assert point.temporality == DELTA and not point.data.HasField("max")
        expect_buckets(point, list(itertools.islice(taken, point.amount)))
    for earlier, later in itertools.pairwise(points):
        assert later.data.start_time_unix_nano == earlier.data.time_unix_nano
    assert receiver.total("jobs_total") == len(samples)


def test_deltas_count_nothing_twice_over_a_restart(export_metrics, receiver, producer, tmp_path):
    jobs, histogram = producer.counter("jobs_total"), producer.histogram("values")
    for _ in range(3):
        producer.add(jobs, 1)
        daemon = export_metrics("--state-dir", tmp_path, **DELTAS)
        producer.add(jobs, 10)
        producer.observe(histogram, 5)
        daemon.stop()
    assert [point.amount for point in receiver.points("jobs_total")] == [11, 11, 11]
    assert [(point.amount, point.data.sum) for point in receiver.points("values")] == [(1, 5)] * 3


def test_deltas_lose_nothing_while_the_receiver_is_down(export_metrics, producer, cleanup):
    receiver = Receiver(cleanup)
    daemon = export_metrics(to=receiver, METRIC_EXPORT_TIMEOUT=1, **DELTAS, **OFTEN)
    jobs = producer.counter("jobs_total")
    producer.add(jobs, 1)
    daemon.wait_for_log("an OTLP export has failed")
    producer.add(jobs, 10)
    receiver.listen()
    wait_until(lambda: receiver.total("jobs_total") == 11)
    assert daemon.scrape()("infermeter_otlp_points_lost_total") == 0


def test_the_last_delta_of_a_removed_series_is_sent(export_metrics, receiver, producer):
    daemon = export_metrics(**DELTAS, **OFTEN)
    jobs = producer.counter("jobs_total")
    producer.add(jobs, 1)
    wait_until(lambda: receiver.total("jobs_total") == 1)
    producer.call_all([("add", jobs, 10), ("remove", jobs)])
    daemon.stop()
    assert receiver.total("jobs_total") == 11


@pytest.mark.parametrize("variables", [{}, DELTAS], ids=["cumulative", "delta"])
def test_what_is_forgotten_at_a_limit_counts_once(export_metrics, receiver, start_producer, variables):
    daemon = export_metrics("--max-family-series", 1, **OFTEN, **variables)
    for user in "abc":
        producer = start_producer()
        jobs = producer.counter("jobs_total", user=user)
        producer.add(jobs, 1)
        receiver.wait_for_point("jobs_total", lambda point: point.amount == 1, user=user)
        producer.add(jobs, 10)
        producer.finish()
        daemon.catch_up()
    daemon.stop()
    latest = {frozenset(point.labels.items()): point.amount for point in receiver.points("jobs_total")}
    assert (receiver.total("jobs_total") if variables else sum(latest.values())) == 33


@pytest.mark.parametrize("last", [200, 404])
def test_only_totals_that_arrived_count_as_seen(export_metrics, receiver, start_producer, last):
    """The export before has the other answer, and the one after never gets any."""
    gate = threading.Event()
    receiver.script = [Reply(200 + 404 - last, after=gate), Reply(last)]
    receiver.reply = STALL
    daemon = export_metrics("--max-family-series", 1, EXPORTER_OTLP_TIMEOUT=0, METRIC_EXPORT_TIMEOUT=0, **OFTEN)
    receiver.wait_for_posts(1)
    for user in "ab":
        producer = start_producer()
        producer.add(producer.counter("jobs_total", user=user), 1)
        producer.observe(producer.histogram("values", user=user), 1)
        producer.finish()
        gate.set()
        receiver.wait_for_posts(3)
    scrape = daemon.scrape()
    folded = None if last == 200 else 1
    assert (scrape("jobs_total", overflow="true"), scrape("values_count", overflow="true")) == (folded, folded)
    daemon.kill()


def test_totals_that_are_on_their_way_are_not_folded_too(export_metrics, receiver, start_producer):
    receiver.reply = STALL
    old = start_producer()
    jobs = old.counter("jobs_total", user="a")
    old.add(jobs, 1)
    daemon = export_metrics("--max-family-series", 1, EXPORTER_OTLP_TIMEOUT=0, METRIC_EXPORT_TIMEOUT=0, **OFTEN)
    receiver.wait_for_posts(1)
    old.add(jobs, 10)
    old.finish()
    daemon.catch_up()
    start_producer().counter("jobs_total", user="b")
    assert daemon.scrape()("jobs_total", overflow="true") == 10
    daemon.kill()


def test_a_clock_that_is_set_back_moves_a_start_once(export_metrics, receiver, tmp_path):
    troubles = Troubles.at(tmp_path / "troubles")
    export_metrics(env=troubles.env, **OFTEN)
    first = wait_until(lambda: receiver.points("infermeter_records_total"))[0].data
    troubles.clock_seconds = -3600

    def starts():
        points = [point.data for point in receiver.points("infermeter_records_total")]
        return [point.start_time_unix_nano for point in points if point.time_unix_nano < first.time_unix_nano]

    wait_until(lambda: len(starts()) >= 3)
    assert len(set(starts())) == 1


def test_a_dead_producers_gauge_is_marked_as_gone_once(export_metrics, receiver, producer):
    daemon = export_metrics(**OFTEN)
    producer.set(producer.gauge("depth"), 3)
    receiver.wait_for_point("depth", lambda point: point.amount == 3)
    producer.kill()
    receiver.wait_for_point("depth", lambda point: point.is_gone)
    daemon.stop()
    *values, last = receiver.points("depth")
    assert last.is_gone and not any(point.is_gone for point in values)


def test_it_is_marked_again_if_that_export_was_given_up(export_metrics, receiver, producer):
    gate = threading.Event()
    receiver.script = [Reply(after=gate), Reply(503, headers={"Retry-After": 2})]
    producer.set(producer.gauge("depth"), 3)
    export_metrics(METRIC_EXPORT_TIMEOUT=1999, **OFTEN)
    receiver.wait_for_posts(1)
    producer.kill()
    gate.set()
    receiver.wait_for_point("depth", lambda point: point.is_gone)


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_a_large_store_goes_in_batches_with_each_series_once(export_metrics, receiver, producer, compression):
    daemon = export_metrics(EXPORTER_OTLP_COMPRESSION=compression)
    padding = "x" * 200
    producer.call_all([("counter", "jobs_total", "Help.", "n", n, "a", padding, "b", padding) for n in range(3000)])
    daemon.stop()
    assert sorted(int(point.labels["n"]) for point in receiver.points("jobs_total")) == list(range(3000))
    assert len(receiver.posts) == 2
    assert len(receiver.posts[0].body) < (1 << 16 if compression == "gzip" else 1 << 20)
    assert len({post.client_port for post in receiver.posts}) == 1


def exemplars_of(receiver, name):
    return [exemplar for point in receiver.points(name) for exemplar in point.exemplars()]


def test_an_exemplar_leads_to_its_requests_span_and_is_sent_once(export, receiver, engine):
    daemon = export(**OFTEN)
    engine.serve("A", traceparent=f"00-{TRACE}-{PARENT}-01")
    engine.serve("B", prompt=25000)
    wait_until(lambda: len(exemplars_of(receiver, "infermeter_time_to_first_token_seconds")) == 2)
    daemon.stop()
    a, b = (receiver.wait_for_request(name).span for name in "AB")
    for name in ("infermeter_time_to_first_token_seconds", "gen_ai.server.time_to_first_token"):
        assert exemplars_of(receiver, name) == [
            (0.02, TRACE, a.span_id.hex(), {"request_id": "A"}),
            (1.0, b.trace_id.hex(), b.span_id.hex(), {"request_id": "B"}),
        ]


@pytest.mark.parametrize(("chosen", "wanted"), [("", "ABC"), ("trace_based", "A"), ("always_off", "")])
def test_the_filter_chooses_exemplars(export_metrics, receiver, engine, chosen, wanted):
    daemon = export_metrics(METRICS_EXEMPLAR_FILTER=chosen)
    engine.serve("A", traceparent=f"00-{TRACE}-{PARENT}-01")
    engine.serve("B", prompt=25000)
    engine.serve("C", prompt=250000, traceparent=f"00-{TRACE}-{PARENT}-00")
    daemon.stop()
    exemplars = exemplars_of(receiver, "infermeter_request_duration_seconds")
    assert "".join(labels["request_id"] for *_, labels in exemplars) == wanted
