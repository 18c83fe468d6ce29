"""--max-quantile-memory: histograms are packed, ended ones go, and only then do live ones get coarser."""

import math
from collections import Counter

import pytest

from e2e.http.test_formats import PROTOBUF, fetch, native_buckets
from harness import wait_until

PROMISED_ERROR = 0.0055
COARSENED, DROPPED = "infermeter_quantiles_coarsened_total", "infermeter_quantile_samples_dropped_total"

# The first value, the factor from each to the next, and how many: what the driver's `ladders` takes.
WIDE = (1.1e-6, 1.03, 1000)
DENSE = (0.0011, 1.011, 600)
TWO_VALUES = (1e-5, 1e5, 2)


def rungs(low, factor, count):
    return [low * factor**n for n in range(count)]


def check_quantiles(figures, values):
    """They are as exact as promised, or as exact as they say."""
    error = figures.get("quantile_error_ratio", PROMISED_ERROR)
    assert (figures["count"], error >= PROMISED_ERROR) == (len(values), True)
    for percent in (50, 90, 99):
        truth = sorted(values)[math.ceil(percent * len(values) / 100) - 1]
        assert figures[f"p{percent}"] == pytest.approx(truth, rel=error * 1.001 + 1e-5, abs=0)


def coarsened(daemon):
    scrape = daemon.scrape(COARSENED, DROPPED)
    assert scrape(DROPPED) == 0
    return scrape(COARSENED)


def coarse_series(daemon):
    return [series for series in daemon.snapshot()["series"] if "quantile_error_ratio" in series["since_start"]]


def test_packing_comes_before_any_loss_of_exactness(start_daemon, producer):
    daemon = start_daemon("--max-quantile-memory", "1M")
    for first in range(0, 1000, 50):
        producer.ladders("h", first, 50, *TWO_VALUES)
        daemon.catch_up()
    for series in daemon.snapshot()["series"]:
        check_quantiles(series["since_start"], rungs(*TWO_VALUES))
    assert (coarse_series(daemon), coarsened(daemon), daemon.forgotten()) == ([], 0, {})


def test_ended_histograms_go_before_a_live_one_gets_coarser(start_daemon, start_producer):
    daemon, resident, visitor = start_daemon("--max-quantile-memory", "128K"), start_producer(), start_producer()
    resident.ladders("stays", 0, 1, *DENSE)
    for n in range(300):
        visitor.ladders("goes", n, 1, *DENSE)
        visitor.close()
        visitor.open(None)
        daemon.catch_up()
    resident.ladders("late", 0, 1, *DENSE)
    for name in ("stays", "late"):
        (series,) = daemon.snapshot(f"name={name}")["series"]
        assert "quantile_error_ratio" not in series["since_start"]
        check_quantiles(series["since_start"], rungs(*DENSE))
    scrape = daemon.scrape()
    kept = sorted(int(labels["n"]) for labels, _ in scrape.find("goes_count") if "n" in labels)
    assert kept == list(range(300 - len(kept), 300))
    assert daemon.forgotten()["series limit"] >= 300 - len(kept) > 0
    assert (scrape("goes_count"), scrape("infermeter_series_overflow_total"), coarsened(daemon)) == (300 * 600, 0, 0)
    daemon.wait_for_log("--max-quantile-memory")


@pytest.fixture
def squeezed(start_daemon, producer, tmp_path):
    """A daemon with 100 live histograms, which do not fit however they are packed."""
    daemon = start_daemon("--max-quantile-memory", "64K", "--max-native-buckets", 2000, "--state-dir", tmp_path)
    for first in range(0, 100, 20):
        producer.ladders("h", first, 20, *WIDE)
        daemon.catch_up()
    return daemon


def test_coarser_quantiles_have_every_sample_and_say_how_exact_they_are(squeezed):
    found = squeezed.snapshot()["series"]
    assert len(found) == 100
    for series in found:
        check_quantiles(series["since_start"], rungs(*WIDE))
        check_quantiles(series["last_60s"], rungs(*WIDE))
    assert (len(coarse_series(squeezed)) > 0, coarsened(squeezed) > 0, squeezed.forgotten()) == (True, True, {})
    assert squeezed.scrape("h")("h_bucket", le="1.0") == 100 * sum(value <= 1 for value in rungs(*WIDE))
    squeezed.stop()
    assert len(squeezed.wait_for_log("--max-quantile-memory")) == 1


def test_a_coarser_native_histogram_has_a_lower_schema_and_true_buckets(squeezed, protoc):
    coarse = {series["labels"]["n"] for series in coarse_series(squeezed)}
    metrics = [metric for family in protoc(fetch(squeezed, PROTOBUF, "?name[]=h")) for metric in family["metric"]]
    assert (len(metrics), len(coarse) > 0) == (100, True)
    for metric in metrics:
        (histogram,) = metric["histogram"]
        (schema,) = histogram["schema"]
        assert schema < 6 or metric["label"][0]["value"][0] not in coarse
        indexes = Counter(math.ceil(math.log2(value) * 2**schema) for value in rungs(*WIDE))
        assert {index: count for index, count in native_buckets(histogram, "positive").items() if count} == indexes


def test_a_restart_with_more_memory_does_not_pass_coarse_quantiles_off_as_exact(
    squeezed, start_daemon, producer, tmp_path
):
    coarse = {series["labels"]["n"] for series in coarse_series(squeezed)}
    squeezed.stop()
    daemon = start_daemon("--state-dir", tmp_path)
    assert {series["labels"]["n"] for series in coarse_series(daemon)} >= coarse != set()
    producer.ladders("h", 0, 100, *DENSE)
    for series in daemon.snapshot()["series"]:
        check_quantiles(series["since_start"], rungs(*WIDE) + rungs(*DENSE))


@pytest.mark.parametrize("limit", ["1", "4K"])
def test_no_limit_is_so_low_that_a_quantile_is_absent(start_daemon, producer, limit):
    daemon = start_daemon("--max-quantile-memory", limit)
    cases = {
        "far": [1e-30, 3, 1e30],
        "negative": [-900, -70, -5, 0, 2],
        "zero": [0, 0, 0, 7],
        "wide": rungs(2, 1.7, 50),
    }
    for name, values in cases.items():
        for value in values:
            producer.observe(producer.histogram(name), value)
    producer.spans(1, 0)
    found = {series["name"]: series["since_start"] for series in daemon.snapshot()["series"]}
    for name, values in cases.items():
        check_quantiles(found[name], values)
    assert daemon.model()["phases"]["p0"]["since_start"]["p99_seconds"] == 0.001
    assert daemon.scrape()(DROPPED) == 0


@pytest.mark.unsanitized
def test_20000_ended_histograms_take_little_memory_and_nobodys_quantiles(start_daemon, start_producer, tmp_path):
    def check(daemon, name):
        start_producer(name).spans(1, 0)
        (model,) = daemon.snapshot(f"section=models&model={name}")["models"]
        figures = model["phases"]["p0"]["since_start"]
        assert (figures["p99_seconds"], "quantile_error_ratio" in figures) == (0.001, False)
        wait_until(lambda: daemon.private_kib() < 48 << 10)
        assert daemon.forgotten() == {}

    first, old = start_daemon("--state-dir", tmp_path), start_producer()
    for name in "ab":
        old.ladders(name, 0, 10_000, *TWO_VALUES)
        first.catch_up()
    old.kill()
    check(first, "new")
    first.stop()
    check(start_daemon("--state-dir", tmp_path), "newer")


def test_what_ended_unseen_costs_a_live_histogram_no_exactness(start_daemon, start_producer):
    daemon, resident, visitor = start_daemon("--max-quantile-memory", "64K"), start_producer(), start_producer()
    resident.ladders("stays", 0, 1, *DENSE)
    for n in range(200):
        visitor.ladders(f"goes_{n}", 0, 1, *DENSE)
        visitor.close()
        visitor.open(None)
        daemon.catch_up()
    (series,) = daemon.snapshot("name=stays")["series"]
    assert "quantile_error_ratio" not in series["since_start"]
    scrape = daemon.scrape()
    assert [scrape(f"goes_{n}_count") for n in range(200)] == [600] * 200
