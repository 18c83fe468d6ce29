"""Three versions of Prometheus each ingest every format that they have, with equal values and with exemplars."""

import itertools
import random

import pytest

from e2e.daemon.test_quantile_memory import WIDE, coarsened
from e2e.explain.scripted import MS
from e2e.http.test_exemplars import STORAGE, request_calls, served
from e2e.http.test_formats import NATIVE, record_one_of_everything, relay_as_text, start_with_classic_only_series
from harness import TOOLS, Scrape, wait_until

SUITES = {"2.42": "bookworm", "2.53": "trixie", "3": "sid"}
FORMATS = ["text", "openmetrics", "protobuf", "native", "native-and-classic"]
CASES = [case for case in itertools.product(SUITES, FORMATS) if case != ("2.42", "native-and-classic")]
BUSY_SCRAPES = 4

# These move though nothing is recorded.
RESTLESS = ("process_", "infermeter_scrape", "infermeter_producer_idle", "infermeter_quantiles_coarsened")
EVERYTHING = '{job="infermeter",__name__!~"up|scrape_.*"}'


def find_program(version):
    folder = TOOLS.parent / f"prometheus-{SUITES[version]}"
    if not (folder / "prometheus").exists():
        missing = folder / "missing"
        pytest.skip(missing.read_text() if missing.exists() else "make test-readers installs it")
    return folder / "prometheus"


@pytest.fixture
def start_reader(start_prometheus, cleanup):
    def start(daemon, version, form):
        def protocol(name):
            return {} if version == "2.42" else {"scrape_protocols": [name]}

        keep_classic = "always_scrape_classic_histograms" if version == "3" else "scrape_classic_histograms"
        flags, job = {
            "text": ([], protocol("PrometheusText0.0.4")),
            "openmetrics": ([], protocol("OpenMetricsText1.0.0")),
            # 2.42 asks for protobuf only with native histograms on.
            "protobuf": ([NATIVE] if version == "2.42" else [], {"params": {"native": ["false"]}}),
            "native": ([NATIVE], {}),
            "native-and-classic": ([NATIVE], {keep_classic: True}),
        }[form]
        if form not in ("text", "openmetrics"):
            job |= protocol("PrometheusProto")
        target = cleanup.enter_context(relay_as_text(daemon)) if (version, form) == ("2.42", "text") else daemon
        job["scrape_interval"] = "2s"
        prometheus = start_prometheus([target], STORAGE, *flags, job=job, program=find_program(version))
        wait_until(lambda: prometheus.query("up"), timeout=60)
        assert prometheus.value("up") == 1, prometheus.get("/api/v1/targets")
        assert f'"version":"{version}.' in prometheus.get("/api/v1/status/buildinfo")
        return prometheus

    return start


def key_of(name, labels):
    """Versions spell a bound differently."""
    own = labels.keys() - {"__name__", "job", "instance"}
    return name, frozenset((label, float(labels[label]) if label == "le" else labels[label]) for label in own)


def without_bound(labels):
    return frozenset(pair for pair in labels if pair[0] != "le")


def scrapes(prometheus):
    return prometheus.value("count_over_time(up[10m])")


def keep_busy(producer, prometheus):
    """Requests end many at one instant, and up to 5 s before others that were recorded sooner."""
    generator, numbers = random.Random(3), itertools.count()
    counter, histogram = producer.counter("own_total"), producer.histogram("own_seconds", [0.1, 0.5])
    enough = scrapes(prometheus) + BUSY_SCRAPES

    def serve_some():
        calls, now = [], producer.now()
        for number in itertools.islice(numbers, 20):
            end = now - generator.choice([0, 0, generator.randrange(5000 * MS)])
            name = generator.choice([f"chatcmpl-{number}", f"é-{number}".ljust(78, "x"), f"{number}".ljust(118, "y")])
            traceparent = generator.choice([None, f"00-{number + 1:032x}-00f067aa0ba902b7-01"])
            times = {part: 10 ** generator.uniform(0, 3.5) for part in ("queue_ms", "prefill_ms", "decode_ms")}
            calls += request_calls(name, end, traceparent, tokens=generator.choice([1, 2, 50]), **times)
            calls.append(("add_with_exemplar", counter, 0.5, "job_number", number))
            calls.append(("observe_with_exemplar", histogram, generator.random(), "job_number", number))
        producer.call_all(calls)
        return scrapes(prometheus) >= enough

    wait_until(serve_some, timeout=90)
    producer.call_all(request_calls("slowest", producer.now(), decode_ms=11_000, tokens=2))
    enough = scrapes(prometheus) + 2
    wait_until(lambda: scrapes(prometheus) >= enough, timeout=60)


def check_values(daemon, prometheus, form):
    """Returns the series that were kept as native histograms."""
    results = prometheus.query(EVERYTHING)
    floats, natives = (
        {key_of(each["metric"]["__name__"], each["metric"]): each[kind][1] for each in results if kind in each}
        for kind in ("value", "histogram")
    )
    ours = {key_of(name, dict(labels)): value for (name, labels), value in daemon.scrape().samples.items()}
    assert bool(natives) == form.startswith("native")
    for (name, labels), histogram in natives.items():
        if name.startswith(RESTLESS):
            continue
        count = ours[f"{name}_count", labels]
        assert (float(histogram["count"]), float(histogram["sum"])) == (count, ours[f"{name}_sum", labels])
        assert sum(float(bucket[3]) for bucket in histogram.get("buckets", [])) == count

    def is_replaced(name, labels):
        return form == "native" and (name.rpartition("_")[0], without_bound(labels)) in natives

    expected = {key: value for key, value in ours.items() if not is_replaced(*key)}
    assert floats.keys() == expected.keys()
    steady = [key for key in expected if not key[0].startswith(RESTLESS)]
    assert {key: float(floats[key]) for key in steady} == {key: expected[key] for key in steady}
    return natives.keys()


def check_exemplars(daemon, prometheus, version, form, natives):
    stored = {}
    for labels, exemplar in prometheus.exemplars(EVERYTHING):
        stored.setdefault(key_of(labels["__name__"], labels), []).append(exemplar)
    if form == "text":
        assert stored == {}
        return
    ours, seen_natives = served(daemon), set()
    assert len(ours) > 100
    assert {"own_total", "own_seconds_bucket"} <= {name for name, _, _ in ours}
    assert any(labels.get("le") == "+Inf" for _, labels, _ in ours)
    for name, labels, exemplar in ours:
        key = key_of(name, labels)
        native_key = (name.removesuffix("_bucket"), without_bound(key[1]))
        keys = [] if form == "native" and native_key in natives else [key]
        # Of a native histogram, 2.42 reads only the lowest bucket's.
        if native_key in natives and (version != "2.42" or native_key not in seen_natives):
            keys.append(native_key)
        seen_natives.add(native_key)
        # Its reading of a time in text may lose a millisecond.
        alike = [exemplar, *([exemplar._replace(unix_ms=exemplar.unix_ms - 1)] if form == "openmetrics" else [])]
        for key in keys:
            assert any(each in alike for each in stored[key]), (key, exemplar)
    assert max(map(len, stored.values())) > 1


def check_nothing_was_refused(prometheus):
    assert (prometheus.warnings(), prometheus.value("min_over_time(up[10m])")) == ([], 1)
    own = Scrape(prometheus.get("/metrics"))
    for what in ("exemplar_out_of_order", "sample_out_of_order", "sample_duplicate_timestamp"):
        assert own(f"prometheus_target_scrapes_{what}_total") == 0


def check_all(daemon, producer, prometheus, version, form):
    keep_busy(producer, prometheus)
    natives = check_values(daemon, prometheus, form)
    check_exemplars(daemon, prometheus, version, form, natives)
    check_nothing_was_refused(prometheus)
    return natives


@pytest.mark.parametrize(("version", "form"), CASES)
def test_a_busy_engine(start_daemon, producer, start_reader, version, form):
    daemon = start_daemon("--compat", "vllm")
    record_one_of_everything(producer)
    check_all(daemon, producer, start_reader(daemon, version, form), version, form)


@pytest.mark.parametrize(("version", "form"), CASES)
def test_at_the_quantile_memory_limit_with_classic_only_series(
    start_daemon, producer, start_reader, tmp_path, version, form
):
    flags = ("--compat", "vllm", "--max-quantile-memory", "64K")
    daemon = start_with_classic_only_series(start_daemon, producer, tmp_path, *flags)
    for first in range(0, 100, 20):
        producer.ladders("wide", first, 20, *WIDE)
        daemon.catch_up()
    natives = check_all(daemon, producer, start_reader(daemon, version, form), version, form)
    assert coarsened(daemon) > 0
    if natives:
        assert {dict(labels)["n"] for name, labels in natives if name == "t_mixed"} == {"1", "4"}
