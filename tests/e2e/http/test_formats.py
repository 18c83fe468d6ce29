"""The three exposition formats, judged by readers that share no code with the daemon."""

import ast
import contextlib
import gzip
import json
import math
import random
import shutil
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from prometheus_client.openmetrics.parser import text_string_to_metric_families as parse_openmetrics

from e2e.daemon.test_state import resealed
from harness import Scrape, wait_until

TEXT = "text/plain; version=0.0.4; charset=utf-8"
OPENMETRICS = "application/openmetrics-text; version=1.0.0; charset=utf-8; escaping=underscores"
PROTOBUF = "application/vnd.google.protobuf; proto=io.prometheus.client.MetricFamily; encoding=delimited"
NATIVE = "--enable-feature=native-histograms"
PROTO_FOLDER = Path("/usr/share/gocode/src/github.com/prometheus/client_model/io/prometheus/client")
AWKWARD = 'quote " backslash \\ newline \n tab \t é'


def fetch(daemon, content_type, query=""):
    response = daemon.request(f"/metrics{query}", headers={"Accept": content_type})
    assert (response.status, response.headers["Content-Type"]) == (200, content_type)
    return response.body


def openmetrics(daemon, query=""):
    return {family.name: family for family in parse_openmetrics(fetch(daemon, OPENMETRICS, query).decode())}


def samples(families):
    return {(s.name, frozenset(s.labels.items())): s.value for family in families.values() for s in family.samples}


def read_text_format(lines):
    """protoc's output as dicts in which every field is a list."""
    message = {}
    for line in lines:
        if line == "}":
            break
        name, _, value = line.partition(" ")
        if value == "{":
            value = read_text_format(lines)
        elif value.startswith('"'):
            value = ast.literal_eval(f"b{value}").decode()
        elif not value.isupper():
            value = float(value)
        message.setdefault(name.rstrip(":"), []).append(value)
    return message


@pytest.fixture
def protoc(tmp_path):
    """Decodes a body into its MetricFamily messages, by Prometheus's own definition."""
    if not shutil.which("protoc") or not PROTO_FOLDER.exists():
        pytest.skip("needs protoc and metrics.proto, which make deps installs")
    (tmp_path / "body.proto").write_text(
        'syntax = "proto2"; import "metrics.proto";'
        "message Body { repeated io.prometheus.client.MetricFamily family = 1; }"
    )

    def decode(body):
        # A tag before each length turns the run of messages into one repeated field.
        tagged, at = bytearray(), 0
        while at < len(body):
            digits = next(n for n in range(1, 11) if body[at + n - 1] < 0x80)
            end = at + digits + sum((body[at + n] & 0x7F) << 7 * n for n in range(digits))
            tagged += b"\x0a" + body[at:end]
            at = end
        command = ["protoc", f"-I{tmp_path}", f"-I{PROTO_FOLDER}", "--decode=Body", "body.proto"]
        text = subprocess.run(command, input=tagged, capture_output=True, check=True).stdout.decode()
        return read_text_format(line.strip() for line in text.splitlines()).get("family", [])

    return decode


def only_histogram(families):
    ((metric,),) = [family["metric"] for family in families]
    return metric["histogram"][0]


def native_buckets(histogram, sign):
    """{index: count}"""
    buckets, index, count, deltas = {}, 0, 0, iter(histogram.get(f"{sign}_delta", []))
    for span in histogram.get(f"{sign}_span", []):
        index += span["offset"][0]
        for _ in range(int(span["length"][0])):
            count += next(deltas)
            buckets[index] = count
            index += 1
    assert next(deltas, None) is None
    return buckets


def record_one_of_everything(producer):
    producer.add(producer.counter("t_jobs_total", help=AWKWARD, text=AWKWARD, broken=b"a\xffb"), 0.1)
    producer.add(producer.counter("t_bare", help=""), 2**53)
    producer.set(producer.gauge("t_vllm:running"), -1.5e-9)
    producer.set(producer.gauge("t_endless"), "inf")
    producer.histogram("t_empty")
    for name, bounds, values in [
        ("t_wait_seconds", [0.1, 1, 1e6], [0, 0.05, 1, 3]),
        ("t_logprob", [-1, 0], [-2.5, -0.25, 0]),
        ("t_drift", [1], [-4, 0.5]),
    ]:
        for shard in "ab":
            histogram = producer.histogram(name, bounds, shard=shard)
            for value in values:
                producer.observe(histogram, value if shard == "a" else abs(value))
    producer.observe(producer.summary("t_size"), 7)
    producer.observe(producer.summary("t_balance"), -7)


def test_a_strict_parser_finds_the_same_samples_in_openmetrics(start_daemon, start_producer):
    daemon, producer = start_daemon("--compat", "vllm"), start_producer("m")
    record_one_of_everything(producer)
    now = producer.now()
    producer.finished(0, now - 9000, now - 8000, now - 7000, now - 1000, now, 12, 3)
    producer.verify(4, 3)
    producer.publish(1, 2, 0, 0, 5, 10)
    families, text = openmetrics(daemon), daemon.scrape().samples
    found = samples(families)
    assert found.keys() == text.keys()
    assert all(found[key] == text[key] for key in text if key[0].startswith(("t_", "vllm:")))
    assert found["t_jobs_total", frozenset({("text", AWKWARD), ("broken", "a\ufffdb")})] == 0.1
    assert families["t_jobs"].documentation == AWKWARD
    types = {name: family.type for name, family in families.items() if name.startswith("t_")}
    assert {name: kind for name, kind in types.items() if kind != "unknown"} == {
        "t_jobs": "counter",
        "t_vllm:running": "gauge",
        "t_endless": "gauge",
        "t_empty": "histogram",
        "t_wait_seconds": "histogram",
        "t_size": "summary",
    }


@pytest.mark.parametrize("content_type", [TEXT, OPENMETRICS])
def test_names_and_bounds_are_spelt_alike_in_both_text_formats(start_daemon, producer, content_type):
    daemon = start_daemon(env={"LC_ALL": "de_DE.UTF-8"})
    record_one_of_everything(producer)
    text = fetch(daemon, content_type).decode()
    assert "# HELP t_vllm:running Help.\n# TYPE t_vllm:running gauge\nt_vllm:running -1.5e-09\n" in text
    assert "\nt_bare 9007199254740992\n" in text
    bounds = [labels["le"] for labels, _ in Scrape(text).find("t_wait_seconds_bucket", shard="a")]
    assert bounds == ["0.1", "1.0", "1e+06", "+Inf"]
    assert text.endswith("\n# EOF\n") == (content_type == OPENMETRICS)


def test_created_times_are_there_for_the_asking(daemon, producer, protoc):
    start = time.time() - 0.001
    record_one_of_everything(producer)
    assert not any(name.endswith("_created") for name, _ in samples(openmetrics(daemon)))
    found = samples(openmetrics(daemon, "?created=true&name[]=t_*"))
    created = {name: value for (name, _), value in found.items() if name.endswith("_created")}
    assert created.keys() == {"t_jobs_created", "t_empty_created", "t_wait_seconds_created", "t_size_created"}
    assert all(start <= value <= time.time() + 0.001 for value in created.values())
    assert b"_created" not in fetch(daemon, TEXT, "?created=true")

    # Older definitions lack these fields, and protoc then shows their numbers.
    (family,) = protoc(fetch(daemon, PROTOBUF, "?name[]=t_jobs"))
    counter = family["metric"][0]["counter"][0]
    (seconds,), (nanos,) = (counter.get("created_timestamp") or counter["3"])[0].values()
    assert seconds + nanos / 1e9 == pytest.approx(created["t_jobs_created"], abs=1e-5)


def test_protoc_finds_the_same_samples_in_the_protobuf(daemon, producer, protoc):
    record_one_of_everything(producer)
    found, families = {}, protoc(fetch(daemon, PROTOBUF))
    for family in families:
        (name,), (kind,) = family["name"], family["type"]
        for metric in family["metric"]:
            labels = frozenset((pair["name"][0], pair["value"][0]) for pair in metric.get("label", []))
            (value,) = metric[kind.lower()]
            for suffix, field in [("", "value"), ("_sum", "sample_sum"), ("_count", "sample_count")]:
                if field in value:
                    found[name + suffix, labels] = value[field][0]
            counts = {bucket["upper_bound"][0]: bucket["cumulative_count"][0] for bucket in value.get("bucket", [])}
            for bound, count in {**counts, math.inf: value["sample_count"][0]}.items() if counts else ():
                found[f"{name}_bucket", labels | {("le", bound)}] = count
    text = {
        (name, frozenset((key, float(value) if key == "le" else value) for key, value in labels)): sample
        for (name, labels), sample in daemon.scrape().samples.items()
    }
    assert found.keys() == text.keys()
    assert all(found[key] == text[key] for key in text if key[0].startswith("t_"))
    assert [family["help"] for family in families if family["name"] == ["t_jobs_total"]] == [[AWKWARD]]


@pytest.mark.parametrize(("limit", "schema"), [(160, 6), (6, 5), (5, 1), (1, -4)])
def test_native_buckets_widen_to_fit_their_limit(start_daemon, producer, protoc, limit, schema):
    daemon = start_daemon("--max-native-buckets", limit)
    values = [-4, -0.5, 0, 1e-3, 1, 1, 2.97, 3, 4]
    histogram = producer.histogram("h")
    for value in values:
        producer.observe(histogram, value)
    found = only_histogram(protoc(fetch(daemon, PROTOBUF, "?name[]=h")))
    assert (found["schema"], found["zero_count"], found["sample_count"]) == ([schema], [1], [len(values)])
    for side, sign in [("positive", 1), ("negative", -1)]:
        indexes = [math.ceil(math.log2(value * sign) * 2**schema) for value in values if value * sign > 0]
        assert native_buckets(found, side) == {index: indexes.count(index) for index in indexes}


def test_classic_buckets_go_alone_when_asked(daemon, producer, protoc):
    producer.observe(producer.histogram("h", [1]), 0.5)
    found = only_histogram(protoc(fetch(daemon, PROTOBUF, "?name[]=h&native=false")))
    assert found["bucket"] == [{"cumulative_count": [1], "upper_bound": [1]}]
    assert not found.keys() & {"schema", "zero_threshold", "positive_span"}


def start_with_classic_only_series(start_daemon, producer, directory, *flags):
    """Of six series of t_mixed, 0, 2, 3 and 5 have no fine buckets, as 0.1.0 saved some at its memory limit."""

    def drop_fine_buckets(lines):
        saved = [json.loads(line) for line in lines.splitlines()]
        for line in saved:
            if "fine" in line and line["labels"].get("n") in ("0", "2", "3", "5"):
                line["fine"] = []
        return "".join(json.dumps(line) + "\n" for line in saved).encode()

    first = start_daemon("--state-dir", directory)
    for n in range(6):
        producer.observe(producer.histogram("t_mixed", [1, 2], n=n), n / 2 + 0.25)
    first.catch_up()
    first.stop()
    (path,) = directory.glob("*.state")
    path.write_bytes(resealed(path.read_bytes(), drop_fine_buckets))
    return start_daemon("--state-dir", directory, *flags)


def test_native_and_classic_only_histograms_never_share_a_message(start_daemon, producer, protoc, tmp_path):
    daemon = start_with_classic_only_series(start_daemon, producer, tmp_path)

    def messages(query):
        return [
            [(metric["label"][0]["value"][0], "schema" in metric["histogram"][0]) for metric in family["metric"]]
            for family in protoc(fetch(daemon, PROTOBUF, query))
        ]

    runs = [[("0", False)], [("1", True)], [("2", False), ("3", False)], [("4", True)], [("5", False)]]
    assert messages("?name=t_mixed") == runs
    assert messages("?name=t_mixed&native=false") == [[(str(n), False) for n in range(6)]]


def test_a_large_scrape_is_whole_in_every_format(daemon, producer, protoc):
    producer.many("histogram", "big", 0, 1500)
    producer.observe(producer.histogram("big", n="0"), -2)
    producer.many("counter", "after_total", 0, 3)
    for content_type in (TEXT, OPENMETRICS, PROTOBUF):
        plain = fetch(daemon, content_type, "?name[]=big&name[]=after")
        headers = {"Accept": content_type, "Accept-Encoding": "gzip"}
        assert gzip.decompress(daemon.request("/metrics?name[]=big&name[]=after", headers=headers).body) == plain
        if content_type != PROTOBUF:
            counts = [
                plain.count(b"\n%s{" % name) for name in (b"big_bucket", b"big_sum", b"big_count", b"after_total")
            ]
            assert counts == [1500 * 12, 1500, 1500, 3]
    *big, after = protoc(plain)
    assert len(big) > 1
    assert [metric["label"][0]["value"][0] for part in big for metric in part["metric"]] == list(map(str, range(1500)))
    assert len(after["metric"]) == 3


@pytest.mark.parametrize(
    ("query", "names"),
    [
        ("name[]=t_bare", {"t_bare"}),
        ("name%5B%5D=t_jobs_total&name=t_vllm%3Arunning", {"t_jobs_total", "t_vllm:running"}),
        ("name[]=t_jobs", {"t_jobs_total"}),
        ("name[]=t_size_count&unknown=1", {"t_size_sum", "t_size_count"}),
        ("name[]=t_ba*", {"t_bare", "t_balance_sum", "t_balance_count"}),
        ("name[]=t_ba", set()),
    ],
)
def test_names_choose_whole_families(daemon, producer, query, names):
    record_one_of_everything(producer)
    assert {name for name, _ in Scrape(daemon.get(f"/metrics?{query}")).samples} == names
    assert {name for name, _ in samples(openmetrics(daemon, f"?{query}"))} == names


def test_the_snapshot_can_be_narrowed(daemon, start_producer):
    for model in ("org/a b", "other"):
        producer = start_producer(model)
        producer.counter(f"{model[:2]}_total")

    def snapshot(query):
        return json.loads(daemon.get(f"/snapshot?{query}"))

    assert list(snapshot("section[]=losses&section=GPU")) == ["schema_version", "time_unix_seconds", "gpu", "losses"]
    narrowed = snapshot("model[]=org%2Fa+b&name[]=ot*")
    assert narrowed.keys() == daemon.snapshot().keys()
    assert [each["model_name"] for each in narrowed["models"] + narrowed["producers"]] == ["org/a b"] * 2
    assert [series["name"] for series in narrowed["series"]] == ["ot_total"]
    assert snapshot("model=none&name=none")["models"] == snapshot("name=none")["series"] == []


def by_labels(results):
    """Query results by name and labels, less those that Prometheus adds."""
    return {
        (result["metric"].pop("__name__"), frozenset(result["metric"].items() - {("job", "infermeter")})): result
        for result in results
        if result["metric"].pop("instance")
    }


class FixedAccept(BaseHTTPRequestHandler):
    """Passes a scrape on with another Accept, since Prometheus 2 cannot be told to ask for plain text."""

    def do_GET(self):
        response = self.server.target.request(self.path, headers={"Accept": TEXT})
        self.send_response(response.status)
        self.send_header("Content-Type", response.headers["Content-Type"])
        self.end_headers()
        self.wfile.write(response.body)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def relay_as_text(daemon):
    with HTTPServer(("127.0.0.1", 0), FixedAccept) as relay:
        relay.target, relay.port = daemon, relay.server_port
        threading.Thread(target=relay.serve_forever, args=[0.05]).start()
        try:
            yield relay
        finally:
            relay.shutdown()


@pytest.fixture
def as_text(daemon, cleanup):
    return cleanup.enter_context(relay_as_text(daemon))


@pytest.mark.unsanitized
def test_prometheus_ingests_each_format_with_equal_values(daemon, producer, as_text, start_prometheus):
    record_one_of_everything(producer)
    producer.many("histogram", "big", 0, 1500)
    expected = {key: value for key, value in daemon.scrape().samples.items() if key[0].startswith("t_")}
    small = {"params": {"name[]": ["t_*"]}}
    readers = [
        start_prometheus([as_text], job=small),
        start_prometheus([daemon], job=small),
        start_prometheus([daemon], NATIVE, job={"params": {"name[]": ["t_*"], "native": ["false"]}}),
    ]
    native = start_prometheus([daemon], NATIVE, job={"scrape_interval": "2s"})

    for prometheus in readers:
        assert prometheus.value("up == 1") == 1
        found = by_labels(prometheus.query('{__name__=~"t_.*"}'))
        assert {key: float(result["value"][1]) for key, result in found.items()} == expected

    assert native.value("up == 1") == 1
    found = by_labels(native.query('{__name__=~"t_.*"}'))
    histograms = {key: result["histogram"][1] for key, result in found.items() if "histogram" in result}
    assert {name for name, _ in histograms} == {"t_empty", "t_wait_seconds", "t_logprob", "t_drift"}
    for (name, labels), histogram in histograms.items():
        for part in ("count", "sum"):
            assert float(histogram[part]) == expected[f"{name}_{part}", labels]
    assert native.value("sum(histogram_count(big))") == 1500


@pytest.mark.unsanitized
def test_three_daemons_give_the_fleets_p99_within_one_native_bucket(
    channel, start_daemon, start_producer, start_prometheus, protoc
):
    generator, daemons, values = random.Random(6), [], []
    for host, (median, spread, count) in enumerate([(0.02, 0.1, 1500), (0.05, 1.0, 900), (0.7, 0.5, 200)]):
        own = {"INFERMETER_CHANNEL": f"{channel}.{host}"}
        daemons.append(start_daemon(env=own))
        producer = start_producer(env=own)
        histogram = producer.histogram("latency_seconds")
        for _ in range(count):
            values.append(generator.lognormvariate(math.log(median), spread))
            producer.observe(histogram, values[-1])
    prometheus = start_prometheus(daemons, NATIVE)
    wait_until(lambda: prometheus.value("histogram_count(sum(latency_seconds))") == len(values), timeout=60)

    # Their schemas differ, and a sum has the coarsest.
    schemas = {only_histogram(protoc(fetch(each, PROTOBUF, "?name=latency_seconds")))["schema"][0] for each in daemons}
    assert (min(schemas), max(schemas)) == (4, 6)
    truth = sorted(values)[math.ceil(0.99 * len(values)) - 1]
    assert abs(math.log2(prometheus.value("histogram_quantile(0.99, sum(latency_seconds))") / truth)) <= 2**-4
