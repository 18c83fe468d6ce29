"""Today's client, read by the daemon of release 0.1.0."""

import subprocess

import pytest

from e2e.compat.releases import HERE, leave_segment
from e2e.compat.test_compat import expect_all_that_was_served
from harness import BUILD, REPOSITORY

TREE = REPOSITORY / "build/releases/0.1.0"


@pytest.fixture
def start_released(start_daemon):
    if not (TREE / "ready").exists():
        lookup = subprocess.run(["git", "cat-file", "-e", "ca83e61"], cwd=REPOSITORY, capture_output=True, check=False)
        assert lookup.returncode, f"run `make {TREE.relative_to(REPOSITORY)}/ready` first"
        pytest.skip("this checkout lacks commit ca83e61, from which release 0.1.0 is built")
    return lambda: start_daemon(program=TREE / "build/infermeterd")


def test_it_serves_all_that_it_did(start_released, tmp_path, channel):
    release = HERE / "0.1.0"
    segment = leave_segment(release / "program.c", BUILD / "include", tmp_path, channel)
    expect_all_that_was_served(release, segment, start_released)


def test_it_reads_rings_that_pass_from_thread_to_thread(start_released, start_host):
    daemon = start_released()
    start_host("threads", 20, 8, 5)
    scrape = daemon.scrape()
    assert scrape("infermeter_build_info", version="0.1.0") == 1
    assert (scrape("events"), scrape("samples_count"), scrape.ledger()) == (800, 800, (1600, 0, 0))


def test_it_reads_gauges_that_are_pinned_and_use_room_again(start_released, producer):
    daemon = start_released()
    for number in range(600):
        gauge = producer.gauge("g", n=number)
        producer.set(gauge, number)
        if number < 599:
            producer.remove(gauge)
    scrape = daemon.scrape()
    assert (scrape.find("g"), scrape.ledger()) == ([({"n": "599"}, 599)], (0, 0, 0))


def test_it_skips_an_exemplar_and_counts_its_sample(start_released, producer):
    daemon = start_released()
    counter, histogram = producer.counter("c_total"), producer.histogram("h")
    producer.add_with_exemplar(counter, 2, "id", "7")
    producer.observe_with_exemplar(histogram, 3, "id", "7")
    producer.add_with_exemplar(counter, 2, "", "refused by the client")
    scrape = daemon.scrape()
    assert (scrape("c_total"), scrape("h_sum"), scrape.ledger()) == (4, 3, (3, 2, 0))
    assert scrape("infermeter_records_dropped_total", reason="unknown_kind") == 2
