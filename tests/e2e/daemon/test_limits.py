"""Just below each limit everything works, and past it the refusal is counted and names the setting."""

import errno

import pytest

from harness import Scrape, segments, wait_until
from harness.segment import DICTIONARY_EDITS, DICTIONARY_END, FIRST_ENTRY, FIRST_RING, SegmentFile


@pytest.mark.parametrize(("kind", "sample"), [("counter", "x"), ("histogram", "x_count")])
def test_a_family_past_its_limit_folds_into_an_overflow_series(start_daemon, producer, kind, sample):
    daemon = start_daemon("--max-family-series", 1000)
    producer.many(kind, "x", 0, 1000)
    assert daemon.scrape()("infermeter_series_overflow_total") == 0
    producer.many(kind, "x", 1000, 19000)
    producer.add(producer.counter("other"), 1)
    scrape = daemon.scrape()
    assert (len(scrape.find(sample)), scrape(sample, overflow="true"), scrape("other")) == (1001, 19000, 1)
    assert scrape("infermeter_series_overflow_total") == 19000
    daemon.stop()
    assert len(daemon.wait_for_log("--max-family-series")) == 1


def test_a_gauge_family_evicts_what_was_set_longest_ago(start_daemon, producer):
    daemon = start_daemon("--max-family-series", 3)
    gauges = {name: producer.gauge("g", n=name) for name in "abcd"}

    def shown_after_setting(names):
        for name in names:
            producer.set(gauges[name], 1)
        return "".join(sorted(labels["n"] for labels, _ in daemon.scrape().find("g")))

    assert shown_after_setting("cba") == "abc"
    assert shown_after_setting("d") == "abd"
    assert shown_after_setting("bc") == "bcd"
    assert daemon.scrape()("infermeter_series_overflow_total") == 2


def test_past_the_total_limit_totals_stay_right_and_engines_are_unharmed(start_daemon, start_producer):
    daemon, producer = start_daemon("--max-series", 100), start_producer()
    producer.many("counter", "a", 0, 100)
    assert daemon.scrape()("infermeter_series_overflow_total") == 0
    producer.many("counter", "b", 0, 50)
    producer.set(producer.gauge("g"), 1)
    engine = start_producer("m")
    engine.tokens(3)
    engine.mark(engine.phase("p"), engine.now())
    scrape = daemon.scrape()
    assert (scrape.find("b"), scrape("g")) == ([({"overflow": "true"}, 50)], None)
    assert (daemon.model()["generated_tokens"], daemon.model()["phases"]["p"]["since_start"]["count"]) == (3, 1)
    daemon.wait_for_log("--max-series")


def test_names_cannot_grow_without_bound(start_daemon, producer):
    daemon = start_daemon("--max-series", 10)
    for n in range(200):
        producer.add(producer.counter(f"c{n}"), 1)
    scrape = daemon.scrape()
    assert len(daemon.snapshot()["series"]) == 10
    assert (scrape("infermeter_series_overflow_total"), scrape.ledger()) == (190, (10, 0, 190))


def test_mistyped_model_names_fold_into_an_overflow_model(start_daemon, producer):
    daemon = start_daemon("--max-models", 3)
    for n in range(10):
        producer.open(f"model-{n}")
        producer.tokens(1)
        scrape = daemon.scrape()
    assert (len(scrape.find("infermeter_generated_tokens_total")), scrape("infermeter_generated_tokens_total")) == (
        4,
        10,
    )
    assert scrape("infermeter_generated_tokens_total", overflow="true") == 8
    daemon.wait_for_log("--max-models")


def test_producers_past_the_limit_wait_their_turn(start_daemon, start_producer):
    daemon, producers = start_daemon("--max-producers", 2), []
    for _ in range(4):
        producers.append(start_producer())
        producers[-1].add(producers[-1].counter("c"), 1)
        scrape = daemon.scrape()
    assert (scrape("c"), scrape("infermeter_producers"), scrape("infermeter_producers_waiting")) == (2, 2, 2)
    daemon.wait_for_log("--max-producers")
    producers[3].kill()
    wait_until(lambda: daemon.scrape()("c") == 3)
    producers[0].kill()
    wait_until(lambda: daemon.scrape()("c") == 4)
    assert daemon.scrape()("infermeter_producers_waiting") == 0


def test_with_little_quantile_memory_counts_stay_exact_and_no_sample_is_left_out(start_daemon, producer):
    daemon = start_daemon("--max-quantile-memory", "64K")
    narrow, wide = producer.histogram("narrow"), producer.histogram("wide")
    producer.observe(narrow, 1)
    producer.observe(wide, 1e-30)
    producer.observe(wide, 1e30)
    narrow_figures, wide_figures = (entry["since_start"] for entry in daemon.snapshot()["series"])
    assert (narrow_figures["p50"], wide_figures["p50"], wide_figures["count"], wide_figures["max"]) == (
        1,
        1e-30,
        2,
        1e30,
    )
    assert daemon.scrape()("infermeter_quantile_samples_dropped_total") == 0


def capped_at(mib):
    """Runs the daemon with that much memory of its own, and a minute of CPU, at most."""
    return ["prlimit", f"--data={mib << 20}", "--cpu=60"]


def own_metrics(daemon):
    return Scrape(daemon.get("/metrics?name[]=infermeter_*"))


@pytest.mark.unsanitized
def test_the_default_series_limits_can_be_reached_within_256_mib(start_daemon, start_producer):
    daemon, producer = start_daemon(prefix=capped_at(256)), start_producer(env={"INFERMETER_RING_KB": "4096"})
    for family in range(10):
        producer.many("counter" if family else "histogram", f"f{family}", 0, 10_000)
    assert own_metrics(daemon)("infermeter_series_overflow_total") == 0
    producer.many("counter", "f1", 10_000, 1)
    producer.many("counter", "one_more", 0, 100_000)
    scrape = own_metrics(daemon)
    assert (scrape("infermeter_series_overflow_total"), scrape.ledger()) == (100_001, (200_001, 0, 0))
    assert 'one_more{overflow="true"} 100000\n' in daemon.get("/metrics")
    daemon.wait_for_log("--max-family-series")
    daemon.wait_for_log("--max-series")


@pytest.mark.unsanitized
def test_the_default_limit_of_producers_can_be_reached(start_daemon, start_producer):
    daemon, host = start_daemon(prefix=capped_at(128)), start_producer(env={"INFERMETER_RING_KB": "4"})
    host.open(None, times=1023)
    scrape = own_metrics(daemon)
    assert (scrape("infermeter_producers"), scrape("infermeter_producers_waiting")) == (1024, 0)
    host.open(None)
    assert own_metrics(daemon)("infermeter_producers_waiting") == 1
    host.kill()
    wait_until(lambda: own_metrics(daemon)("infermeter_producer_exits_total") == 1025)


@pytest.mark.unsanitized
def test_a_full_dictionary_is_refused_and_costs_the_daemon_a_bounded_amount(start_daemon, start_producer):
    daemon, producer = (
        start_daemon(prefix=capped_at(256)),
        start_producer(env={"INFERMETER_LABELS": "pad=" + "x" * 2000}),
    )
    producer.many("gauge", "g" * 200, 0, 210_000)
    assert producer.error() == errno.ENOSPC
    scrape = own_metrics(daemon)
    assert scrape("infermeter_series_rejected_total", reason="no_room") > 0
    assert scrape("infermeter_series") < 10_200


@pytest.mark.unsanitized
def test_a_producer_that_keeps_rewriting_its_dictionary_starves_nobody(start_daemon, start_producer, channel):
    hostile = start_producer()
    hostile.many("histogram", "h", 0, 5000)
    segment, daemon = SegmentFile(*segments(channel)), start_daemon(prefix=capped_at(96))
    hostile_tags = range(FIRST_ENTRY + 64 + 16, segment.get("I", DICTIONARY_END), 128)
    bystander = start_producer(env={"INFERMETER_RING_KB": "4"})
    (ring,) = (SegmentFile(path) for path in segments(channel) if path != segment.path)
    histogram = bystander.histogram("good")
    for edit in range(1, 31):
        for at in hostile_tags:
            segment.put("I", at, (segment.get("I", at) + 256) % 2**32)
        segment.put("I", DICTIONARY_EDITS, edit)
        bystander.observe(histogram, 1, times=256)
        wait_until(lambda: ring.get("Q", FIRST_RING) == ring.get("Q", FIRST_RING + 128))  # drained, with no scrape
    assert Scrape(daemon.get("/metrics?name[]=good"))("good_count") == 30 * 256
    assert own_metrics(daemon)("infermeter_segments_rejected_total") == 0
