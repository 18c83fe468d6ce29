"""Counters, gauges and histograms, from one producer and merged across several."""

import math

import pytest

from harness import segments


def series(daemon, name):
    (found,) = [entry for entry in daemon.snapshot()["series"] if entry["name"] == name]
    return found


def test_registered_counters_and_histograms_show_at_once_but_gauges_wait_to_be_set(daemon, producer):
    producer.counter("jobs_total", kind="a")
    producer.histogram("wait_seconds")
    gauge = producer.gauge("depth")
    scrape = daemon.scrape()
    assert scrape.find("jobs_total") == [({"kind": "a"}, 0)]
    assert (scrape("wait_seconds_count"), scrape("wait_seconds_bucket", le="0.005"), scrape("depth")) == (0, 0, None)
    assert series(daemon, "wait_seconds")["since_start"]["p50"] is None
    producer.set(gauge, 0)
    assert daemon.scrape()("depth") == 0


def test_the_same_arguments_give_the_same_series(daemon, producer):
    first = producer.counter("c", a="1", b="2")
    assert producer.counter("c", a="1", b="2") == first
    for counter in (first, producer.counter("c", b="2", a="1"), producer.counter("c", a="1", b="2", empty="")):
        producer.add(counter, 1.5)
    producer.add(producer.counter("c", other="x"), 1)
    assert daemon.scrape().find("c") == [({"a": "1", "b": "2"}, 4.5), ({"other": "x"}, 1)]


def test_counters_and_histograms_add_across_producers(daemon, start_producer):
    for _ in range(4):
        producer = start_producer()
        producer.add(producer.counter("c_total"), 25)
        producer.observe(producer.histogram("h"), 2)
    scrape = daemon.scrape()
    assert (scrape("c_total"), scrape("h_count"), scrape("h_sum")) == (100, 4, 8)


@pytest.mark.parametrize(("mode", "both", "alone"), [("last", 10, 3), ("sum", 13, 3), ("min", 3, 3), ("max", 10, 3)])
def test_gauges_merge_by_mode_and_forget_the_dead(daemon, start_producer, mode, both, alone):
    a, b, silent = start_producer(), start_producer(), start_producer()
    silent.gauge("g", mode)
    b.set(b.gauge("g", mode), 3)
    a.set(a.gauge("g", mode), 10)
    assert daemon.scrape()("g") == both
    a.kill()
    assert daemon.scrape()("g") == alone
    b.kill()
    assert daemon.scrape()("g") is None


def test_the_newest_write_wins_whatever_the_drain_order(daemon, start_producer):
    producers = [start_producer() for _ in range(4)]
    for value, index in enumerate([2, 0, 3, 1, 0]):
        producers[index].set(producers[index].gauge("g"), value)
    assert daemon.scrape()("g") == 4
    for producer in producers:
        producer.set(producer.gauge("g"), 0.5)
    assert daemon.scrape()("g") == 0.5


def test_a_per_producer_gauge_keeps_two_handles_of_one_process_apart(daemon, producer):
    producer.set(producer.gauge("g", "per_producer"), 1)
    daemon.scrape()
    producer.open("second")
    producer.set(producer.gauge("g", "per_producer"), 2)
    pid = producer.pid()
    assert daemon.scrape().find("g") == [({"pid": f"{pid}"}, 1), ({"pid": f"{pid}-2"}, 2)]


def test_a_gauge_can_be_adjusted(daemon, producer):
    gauge = producer.gauge("g", "sum")
    producer.adjust(gauge, 2, times=3)
    producer.adjust(gauge, -0.5)
    assert daemon.scrape()("g") == 5.5


def test_bounds_are_inclusive_and_may_be_zero_or_below(daemon, producer):
    histogram = producer.histogram("h", [-1, 0, 0.1, 1, math.inf])
    for value in (-2, -1, -0.5, 0, 0.1, 0.1000001, 1, 7):
        producer.observe(histogram, value)
    producer.observe_weighted(histogram, 0.5, 10)
    producer.observe_weighted(histogram, 1000, 0)
    buckets = {labels["le"]: count for labels, count in daemon.scrape().find("h_bucket")}
    assert buckets == {"-1.0": 2, "0.0": 4, "0.1": 5, "1.0": 17, "+Inf": 18}
    figures = series(daemon, "h")["since_start"]
    assert (figures["count"], figures["sum"], figures["max"]) == (18, pytest.approx(9.7000001), 7)


@pytest.mark.parametrize("value", [3e-9, 0.012, 900, 36000])
def test_quantiles_need_no_configuration(daemon, producer, value):
    histogram = producer.histogram("h")
    producer.observe(histogram, value / 10)
    producer.observe(histogram, value, times=1000)
    producer.observe(histogram, value * 10)
    for span in ("since_start", "last_60s"):
        assert series(daemon, "h")[span]["p99"] == pytest.approx(value, rel=0.01)


def test_a_summary_is_a_count_and_a_sum_with_quantiles_in_the_snapshot(daemon, producer):
    producer.observe(producer.summary("s"), 4, times=3)
    scrape = daemon.scrape()
    assert "# TYPE s summary\ns_sum 12\ns_count 3\n" in scrape.text
    assert series(daemon, "s")["since_start"]["p50"] == 4


def test_labels_come_from_the_series_then_the_producer_then_the_daemon(start_daemon, start_producer):
    daemon = start_daemon("--label", "zone=a", "--label=rank=daemon,own=daemon")
    producer = start_producer("m", env={"INFERMETER_LABELS": "rank=3, own=producer"})
    producer.add(producer.counter("c", own="series"), 1)
    producer.tokens(2)
    scrape = daemon.scrape()
    assert scrape.find("c") == [({"own": "series", "rank": "3", "zone": "a"}, 1)]
    expected = {"model_name": "m", "own": "producer", "rank": "3", "zone": "a"}
    assert scrape.find("infermeter_generated_tokens_total") == [(expected, 2)]
    assert scrape("infermeter_producers", zone="a") == 1


def test_series_keep_their_order(daemon, producer):
    counters = [producer.counter("c", n=n) for n in "badc"]
    producer.add(counters[2], 1)
    producer.counter("c", n="0")
    assert [labels["n"] for labels, _ in daemon.scrape().find("c")] == list("badc0")


def test_a_removed_series_goes_and_starts_afresh(daemon, producer):
    counter = producer.counter("c")
    producer.add(counter, 5)
    assert daemon.scrape()("c") == 5
    producer.remove(counter)
    assert daemon.scrape()("c") is None
    for amount in (7, 1):  # both lives pass between two looks by the daemon
        daemon.pause()
        producer.remove(counter)
        counter = producer.counter("c")
        producer.add(counter, amount)
    daemon.resume()
    assert daemon.scrape()("c") == 1


def test_a_removed_series_stays_while_another_producer_holds_it(daemon, start_producer):
    keeper, remover = start_producer(), start_producer()
    keeper.add(keeper.counter("c"), 1)
    daemon.scrape()
    daemon.pause()
    counter = remover.counter("c")
    remover.add(counter, 2)
    remover.remove(counter)
    daemon.resume()
    assert daemon.scrape()("c") == 3
    keeper.kill()
    assert daemon.scrape()("c") is None


def test_a_removed_gauge_cannot_be_set(daemon, producer):
    gauge = producer.gauge("g")
    producer.set(gauge, 1)
    assert daemon.scrape()("g") == 1
    producer.remove(gauge)
    producer.set(gauge, 2)
    scrape = daemon.scrape()
    assert (scrape("g"), scrape("infermeter_records_invalid_total", reason="bad_handle")) == (None, 1)


def test_adding_and_removing_leaves_memory_flat(daemon, producer, channel):
    producer.many("counter", "c", 0, 1000, "remove")
    before, (segment,) = daemon.scrape()("infermeter_series"), segments(channel)
    blocks = segment.stat().st_blocks
    producer.many("counter", "c", 1000, 100_000, "remove")
    scrape = daemon.scrape()
    assert (scrape("infermeter_series"), segment.stat().st_blocks) == (before, blocks)
    assert sum(scrape.ledger()) == 101_000
    assert scrape("infermeter_records_invalid_total") == 0
