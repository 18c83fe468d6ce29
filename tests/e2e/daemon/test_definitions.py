"""Producers that define one name differently, and labels that clash."""

import pytest

from e2e.http.test_formats import NATIVE, PROTOBUF, fetch, openmetrics, samples
from harness import promtool, wait_until

FIVE, SEVEN = [1, 2, 3, 4, 5], [0.5, 1.5, 2.5, 3.5, 4.5, 5.5, 6.5]
GAUGE_MODES = ("last", "sum", "max")
CONFLICTS, REPAIRED = "infermeter_series_conflicts_total", "infermeter_input_repaired_total"


def buckets(scrape, **labels):
    return {float(found["le"]): count for found, count in scrape.find("h_bucket", **labels) if found["le"] != "+Inf"}


def expected_buckets(bounds, values):
    return {bound: sum(value <= bound for value in values) for bound in bounds}


@pytest.fixture
def two_servers(start_producer):
    """Each has 40 samples of 2.25 in the histogram h, under its own label and with its own bounds."""
    servers = []
    for name, bounds in (("five", FIVE), ("seven", SEVEN)):
        servers.append(server := start_producer(name))
        server.observe(server.histogram("h", bounds, model_name=name), 2.25, times=40)
    return servers


def test_each_series_of_a_family_has_its_own_bounds(daemon, two_servers):
    scrape = daemon.scrape()
    assert {labels["model_name"]: count for labels, count in scrape.find("h_count")} == {"five": 40, "seven": 40}
    assert buckets(scrape, model_name="five") == expected_buckets(FIVE, [2.25] * 40)
    assert buckets(scrape, model_name="seven") == expected_buckets(SEVEN, [2.25] * 40)
    assert (scrape(CONFLICTS), scrape(REPAIRED), scrape.text.count("# TYPE h ")) == (0, 0, 1)


def test_every_format_has_mixed_bounds(daemon, two_servers, protoc):
    text = daemon.scrape("h")
    assert samples(openmetrics(daemon, "?name[]=h")) == text.samples
    assert promtool("check", "metrics", text=text.text).returncode == 0
    metrics = [metric for family in protoc(fetch(daemon, PROTOBUF, "?name[]=h")) for metric in family["metric"]]
    metrics.sort(key=lambda metric: metric["label"][0]["value"])
    assert [
        {bucket["upper_bound"][0]: bucket["cumulative_count"][0] for bucket in metric["histogram"][0]["bucket"]}
        for metric in metrics
    ] == [expected_buckets(bounds, [2.25] * 40) for bounds in (FIVE, SEVEN)]
    figures = [series["since_start"] for series in daemon.snapshot()["series"]]
    assert [(each["count"], each["p99"]) for each in figures] == [(40, 2.25)] * 2


def test_openmetrics_stays_valid_when_only_a_later_series_has_a_negative_bound(daemon, producer):
    producer.observe(producer.histogram("h", [1], n="a"), 1)
    producer.observe(producer.histogram("h", [-1, 1], n="b"), 1)
    text = daemon.scrape("h")
    assert (samples(openmetrics(daemon, "?name[]=h")), text("h_count")) == (text.samples, 2)


def test_mixed_bounds_outlive_a_restart(start_daemon, two_servers, tmp_path):
    first = start_daemon("--state-dir", tmp_path)
    before = first.scrape("h")
    first.stop()
    for server in two_servers:
        server.kill()
    assert before("h_count") == 80
    assert start_daemon("--state-dir", tmp_path).scrape("h").samples == before.samples


@pytest.fixture
def folded_bounds(start_daemon, start_producer):
    """A daemon whose overflow series has taken the unseen samples of series with three sets of bounds."""
    daemon = start_daemon("--max-family-series", 1)
    for n, bounds in enumerate((FIVE, SEVEN, [100], [7])):
        producer = start_producer()
        histogram = producer.histogram("h", bounds, n=n)
        producer.observe(histogram, 0.25)
        daemon.scrape()
        producer.observe(histogram, 2.25, times=10)
        producer.observe(histogram, 1000)
        if n < 3:
            producer.kill()
    return daemon


def test_series_of_different_bounds_fold_into_one_sound_histogram(folded_bounds):
    scrape = folded_bounds.scrape("h")
    assert (scrape("h_count", overflow="true"), scrape("h_sum", overflow="true")) == (33, 3 * 1022.5)
    # A sample may be put too high, as its value is no longer known, but never too low.
    folded = buckets(scrape, overflow="true")
    truth = expected_buckets(folded, [2.25] * 30 + [1000] * 3)
    assert all(folded[bound] <= truth[bound] for bound in folded)
    assert samples(openmetrics(folded_bounds, "?name[]=h")) == scrape.samples


@pytest.mark.unsanitized
def test_prometheus_takes_a_folded_histogram_beside_a_native_one(folded_bounds, start_prometheus):
    prometheus = start_prometheus([folded_bounds], NATIVE, job={"scrape_interval": "1s"})
    assert prometheus.value("up") == 1
    assert prometheus.value('histogram_count(h{n="3"}) or on() vector(0)') == 12
    assert prometheus.value('histogram_count(h{overflow="true"}) or h_count{overflow="true"}') == 33


def test_a_series_keeps_the_first_bounds_while_anybody_holds_it(daemon, start_producer):
    first, second = start_producer(), start_producer()
    first.observe(first.histogram("h", FIVE), 1)
    daemon.catch_up()
    histogram = second.histogram("h", SEVEN)
    second.observe(histogram, 2.25)
    scrape = daemon.scrape()
    assert buckets(scrape) == expected_buckets(FIVE, [1, 2.25])
    assert (scrape(REPAIRED, reason="bounds"), scrape(CONFLICTS), scrape.ledger()) == (1, 0, (2, 0, 0))
    first.kill()
    daemon.catch_up()
    second.observe(histogram, 4.25)
    assert buckets(daemon.scrape()) == expected_buckets(FIVE, [1, 2.25, 4.25])


@pytest.mark.parametrize("noticed", [True, False], ids=["noticed", "killed just before"])
def test_new_bounds_replace_an_ended_series_and_no_other(daemon, start_producer, noticed):
    old, new = start_producer(), start_producer()
    for name in ("replaced", "same", "left"):
        old.observe(old.histogram("h", FIVE, n=name), 1)
    daemon.scrape()
    if not noticed:
        daemon.pause()
    old.kill()
    if noticed:
        daemon.catch_up()
    new.observe(new.histogram("h", SEVEN, n="replaced"), 2)
    new.observe(new.histogram("h", FIVE, n="same"), 2)
    daemon.resume()
    scrape = daemon.scrape()
    assert buckets(scrape, n="replaced") == expected_buckets(SEVEN, [2])
    assert buckets(scrape, n="same") == expected_buckets(FIVE, [1, 2])
    assert buckets(scrape, n="left") == expected_buckets(FIVE, [1])
    assert (scrape(REPAIRED), scrape(CONFLICTS), daemon.forgotten()) == (0, 0, {"series replaced": 1})


def register(producer, kind, name):
    """Returns the series, and a function that records 7 in it."""
    if kind in GAUGE_MODES:
        series, record = producer.gauge(name, kind), producer.set
    else:
        series, record = getattr(producer, kind)(name), producer.add if kind == "counter" else producer.observe
    return series, lambda: record(series, 7)


def served(daemon):
    """The type and the name of each of the producers' series, with its value or sum."""
    return [
        (series["type"], series["name"], series["value"] if "value" in series else series["since_start"]["sum"])
        for series in daemon.snapshot()["series"]
    ]


def holding(kind, name, value):
    return [("gauge" if kind in GAUGE_MODES else kind, name, value)]


RIVALS = [
    (("sum", "x"), ("max", "x")),
    (("counter", "x"), ("last", "x")),
    (("last", "x"), ("counter", "x")),
    (("summary", "x"), ("histogram", "x")),
    (("histogram", "x"), ("last", "x_count")),
    (("counter", "x_total"), ("counter", "x")),
]


def rivals_id(rival):
    return " ".join(rival)


@pytest.mark.parametrize("end", ["kill", "close", "remove"])
@pytest.mark.parametrize(("held", "wanted"), RIVALS, ids=rivals_id)
def test_a_refused_series_is_tried_again_when_its_rival_lets_go(daemon, start_producer, held, wanted, end):
    holder, waiter, passer = start_producer(), start_producer(), start_producer()
    series, record_held = register(holder, *held)
    record_held()
    daemon.catch_up()
    _, record = register(waiter, *wanted)
    daemon.catch_up()
    passer.remove(passer.counter("other"))
    passer.kill()
    assert served(daemon) == holding(*held, 7)

    getattr(holder, end)(*[series] if end == "remove" else [])
    wait_until(lambda: served(daemon) == ([] if wanted[0] in GAUGE_MODES else holding(*wanted, 0)))
    record()
    assert served(daemon) == holding(*wanted, 7)
    assert daemon.scrape()(CONFLICTS) == 1


def test_a_refused_gauge_appears_without_being_set_again_once_all_its_rivals_have_ended(daemon, start_producer):
    old = [start_producer(), start_producer()]
    for producer in old:
        producer.set(producer.gauge("g", "sum"), 1)
    daemon.catch_up()
    new = start_producer()
    new.set(new.gauge("g", "max"), 7)
    assert daemon.scrape()("g") == 2
    old[0].kill()
    assert daemon.scrape()("g") == 1
    old[1].kill()
    wait_until(lambda: daemon.scrape()("g") == 7)
    assert daemon.scrape()(CONFLICTS) == 1


@pytest.mark.parametrize(("held", "wanted"), RIVALS, ids=rivals_id)
def test_a_rival_killed_just_before_is_no_conflict(daemon, start_producer, held, wanted):
    old = start_producer()
    register(old, *held)[1]()
    daemon.catch_up()
    daemon.pause()
    old.kill()
    register(start_producer(), *wanted)[1]()
    daemon.resume()
    assert served(daemon) == holding(*wanted, 7)
    scrape = daemon.scrape()
    assert (scrape(CONFLICTS), scrape.ledger()[1:]) == (0, (0, 0))
    # A gauge goes with its producer, so there is none to replace.
    assert daemon.forgotten() == ({} if held[0] in GAUGE_MODES else {"series replaced": 1})


def test_producers_labelled_by_phase_keep_their_phases_apart(start_daemon, start_labelled, tmp_path):
    def check(daemon):
        models = {model["labels"]["phase"]: len(model["phases"]) for model in daemon.snapshot()["models"]}
        assert models == {"prefill": 100, "decode": 100}
        scrape = daemon.scrape()
        for side in models:
            found = scrape.find("infermeter_phase_duration_seconds_count", producer_phase=side)
            assert {labels["phase"]: count for labels, count in found} == {f"p{n}": 1 for n in range(100)}
            assert ({"model_name": "m", "phase": side}, 3) in scrape.find("infermeter_generated_tokens_total")
        assert scrape(REPAIRED, reason="label_clash") > 0

    first, producers = (
        start_daemon("--state-dir", tmp_path),
        [start_labelled(f"phase={s}") for s in ("prefill", "decode")],
    )
    for producer in producers:
        producer.spans(100, 0)
        producer.tokens(3)
    check(first)
    first.stop()
    second = start_daemon("--state-dir", tmp_path)
    check(second)
    for producer in producers:
        producer.kill()
    second.stop()
    check(start_daemon("--state-dir", tmp_path))


def complete_a_request(producer):
    now = producer.now()
    producer.finished(0, now - 4, now - 3, now - 2, now - 1, now, 1, 1)


# What to record, the sample that it adds 1 to, and that sample's own value for the label.
CLASHES = {
    "lane": (lambda p: p.spans(0, 1), "infermeter_gpu_lane_duration_seconds_count", "l0"),
    "outcome": (complete_a_request, "infermeter_requests_total", "completed"),
    "finished_reason": (complete_a_request, "vllm:request_success_total", "stop"),
    "drafted": (lambda p: p.verify(4, 2), "infermeter_spec_verify_steps_total", "4"),
    "depth": (lambda p: p.verify(4, 2), "infermeter_spec_accepted_at_depth_total", "2"),
    "mode": (lambda p: p.add(p.spec_outcome("tree", "hit"), 1), "infermeter_spec_verify_outcomes_total", "tree"),
    "model_name": (lambda p: p.tokens(1), "infermeter_generated_tokens_total", "m"),
}


@pytest.mark.parametrize("label", CLASHES)
def test_a_producers_label_that_clashes_is_renamed(start_daemon, start_labelled, label):
    record, sample, own = CLASHES[label]
    daemon = start_daemon("--compat", "vllm")
    for value in "ab":
        record(start_labelled(f"{label}={value}"))
    scrape = daemon.scrape()
    assert [scrape(sample, **{label: own, f"producer_{label}": value}) for value in "ab"] == [1, 1]
    assert scrape(REPAIRED, reason="label_clash") > 0
    shown = "producer_model_name" if label == "model_name" else label
    models = [(model["model_name"], model["labels"]) for model in daemon.snapshot()["models"]]
    assert sorted(models, key=str) == [("m", {shown: "a"}), ("m", {shown: "b"})]


@pytest.mark.parametrize(("kind", "call"), [("counter", "add"), ("gauge", "set")])
def test_an_own_label_overrides_a_producers_unless_two_would_merge(start_daemon, start_labelled, tmp_path, kind, call):
    def arrive(shard, amount):
        producer = start_labelled(f"shard={shard}")
        producer.call(call, getattr(producer, kind)("x", shard="own"), amount)
        return producer

    def served():
        return {labels.get("producer_shard"): value for labels, value in daemon.scrape().find("x", shard="own")}

    daemon, first = start_daemon("--state-dir", tmp_path), arrive("a", 1)
    assert (served(), daemon.scrape()(REPAIRED)) == ({None: 1}, 0)
    arrive("b", 2)
    assert (served(), daemon.scrape()(REPAIRED, reason="label_clash")) == ({None: 1, "b": 2}, 1)
    if kind == "counter":
        first.kill()
        daemon.stop()
        daemon = start_daemon("--state-dir", tmp_path)
        arrive("c", 4)
        arrive("a", 8)
        assert served() == {None: 9, "b": 2, "c": 4}


def test_a_label_with_the_same_value_is_no_clash(daemon, start_labelled):
    producer = start_labelled("shard=a")
    producer.add(producer.counter("c", shard="a"), 1)
    scrape = daemon.scrape()
    assert (scrape.find("c"), scrape(REPAIRED)) == ([({"shard": "a"}, 1)], 0)


def test_producers_stay_apart_when_the_new_name_is_taken_too(daemon, start_labelled):
    for labels in ("phase=a,producer_phase=x", "phase=b,producer_phase=x", "phase=a,producer_phase=y"):
        start_labelled(labels).spans(1, 0)
    assert [count for _, count in daemon.scrape().find("infermeter_phase_duration_seconds_count")] == [1, 1, 1]


def test_an_empty_label_is_the_same_as_none(start_daemon, start_labelled):
    daemon = start_daemon("--label", "zone=x")
    start_labelled("zone=").tokens(1)
    start_labelled("").tokens(10)
    assert daemon.scrape().find("infermeter_generated_tokens_total") == [({"model_name": "m", "zone": "x"}, 11)]
    assert daemon.model()["generated_tokens"] == 11


def test_a_producers_engine_label_stays_apart_from_vllms(start_daemon, start_labelled):
    daemon = start_daemon("--compat", "vllm")
    start_labelled("engine=0").tokens(3)
    start_labelled("").tokens(5)
    found = daemon.scrape().find("vllm:generation_tokens_total")
    assert sorted(count for _, count in found) == [3, 5]
