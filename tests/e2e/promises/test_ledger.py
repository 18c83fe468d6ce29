"""Every observation is accounted for: applied + dropped + invalid = attempted."""

import math
import time

import pytest

TINY_RING = {"INFERMETER_RING_KB": "16"}


def test_a_full_ring_drops_samples_and_counts_each(daemon, start_producer):
    producer = start_producer("m", env=TINY_RING)
    histogram = producer.histogram("h")
    daemon.pause()
    producer.observe(histogram, 1, times=5000)
    daemon.resume()
    scrape = daemon.scrape()
    assert (scrape("h_count"), scrape("infermeter_records_dropped_total", reason="ring_full")) == (1024, 3976)
    assert scrape.ledger() == (1024, 3976, 0)
    assert "INFERMETER_RING_KB" in daemon.wait_for_log("ring_full")[0]
    assert daemon.snapshot()["losses"]["by_reason"] == {"records_dropped": {"ring_full": 3976}}


def test_a_full_ring_loses_no_increment_gauge_or_total(start_daemon, start_producer):
    producer = start_producer("m", env=TINY_RING)
    counter, gauge, now = producer.counter("c"), producer.gauge("g"), time.monotonic_ns()
    producer.set(gauge, 24)
    producer.publish(0, 24)
    producer.add(counter, 0.5, times=5000)
    producer.add(counter, -1)
    producer.tokens(3, times=5000)
    producer.tokens(-1)
    producer.verify(4, 3, times=100)
    producer.verify(1, 2)
    producer.prefix_lookup(10, 4, times=100)
    producer.finished(1, now, now, now, now, now, 7, 2, times=100)
    producer.set(gauge, 0)
    producer.publish(0, 0)

    scrape = start_daemon().scrape()
    expected = {
        "generated_tokens_total": 15200,
        "prompt_tokens_total": 700,
        "finished_output_tokens_total": 200,
        "requests_total": 100,
        "spec_verifies_total": 100,
        "spec_draft_tokens_total": 400,
        "spec_accepted_tokens_total": 300,
        "prefix_cache_queried_tokens_total": 1000,
        "prefix_cache_hit_tokens_total": 400,
        "scheduler_ticks_total": 2,
        "requests_running": 0,
    }
    assert {name: scrape(f"infermeter_{name}") for name in expected} == expected
    assert (scrape("c"), scrape("g")) == (2500, 0)
    assert sum(scrape.ledger()) == 5001 + 5001 + 101 + 100 + 4 * 100 + 2


@pytest.mark.parametrize("amount", [-1, math.nan, math.inf])
def test_a_bad_increment_is_invalid_and_harms_nothing(daemon, producer, amount):
    counter = producer.counter("c")
    producer.add(counter, 5)
    producer.add(counter, amount, times=3)
    scrape = daemon.scrape()
    assert (scrape("c"), scrape.ledger()) == (5, (1, 0, 3))
    daemon.stop()
    (logged,) = daemon.wait_for_log("bad_value")
    assert "subject=c " in logged


@pytest.mark.parametrize("value", [math.nan, -math.inf, 1.7e308])
def test_a_bad_observation_cannot_ruin_the_sum(daemon, producer, value):
    histogram = producer.histogram("h")
    for observed in (1, value, 2):
        producer.observe(histogram, observed)
    scrape = daemon.scrape()
    assert (scrape("h_count"), scrape("h_sum"), scrape("h_bucket", le="+Inf"), scrape.ledger()) == (2, 3, 2, (2, 0, 1))


def test_a_series_of_another_handle_or_type_is_invalid(daemon, producer):
    foreign, foreign_gauge = producer.counter("first"), producer.gauge("far", n="x" * 3000)
    producer.open("second")
    own = producer.counter("second")
    producer.add(foreign, 1)
    producer.set(foreign_gauge, 1)
    producer.observe(own, 1)
    producer.add(0, 1)
    scrape = daemon.scrape()
    assert (scrape("first"), scrape("second"), scrape("far")) == (0, 0, None)
    assert (scrape("infermeter_records_invalid_total", reason="bad_handle"), sum(scrape.ledger())) == (3, 3)


def test_threads_each_get_a_ring_and_later_threads_inherit_them(daemon, start_host):
    start_host("threads", 200, 8, 5)
    scrape, (producer,) = daemon.scrape(), daemon.snapshot()["producers"]
    assert (scrape("events"), scrape("samples_count"), scrape.ledger()) == (8000, 8000, (16000, 0, 0))
    assert 8 <= producer["rings"] <= 32


def test_threads_beyond_the_table_share_a_ring(daemon, start_host):
    start_host("threads", 1, 300, 200, env={"INFERMETER_RING_KB": "4"})
    scrape, (producer,) = daemon.scrape(), daemon.snapshot()["producers"]
    assert (scrape("events"), sum(scrape.ledger()), producer["rings"]) == (60000, 120000, 128)
    assert scrape("samples_count") + scrape("infermeter_records_dropped_total") == 60000


def test_a_signal_handler_may_record(daemon, run_program):
    attempts = int(run_program("tests/hosts", "signals", 3000, env={"INFERMETER_RING_KB": "16384"}))
    scrape = daemon.scrape()
    assert (scrape("events"), scrape("samples_count") + scrape("infermeter_records_dropped_total")) == (attempts,) * 2
    assert scrape("infermeter_records_dropped_total", reason="ring_busy") > 0
    assert sum(scrape.ledger()) == 2 * attempts
