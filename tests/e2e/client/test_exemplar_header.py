"""infermeter/exemplar.h, and what the daemon makes of its records."""

import math
import struct
import time

import pytest

from e2e.client.exemplars import exemplars, repairs, served
from harness import segments
from harness.segment import SegmentFile

EXEMPLAR = 30
SECRET = "resp_secret"


def test_a_counter_and_each_bucket_keep_their_latest(daemon, producer):
    counter, histogram = producer.counter("c_total"), producer.histogram("h", [1, 2])
    before = time.time()
    producer.add_with_exemplar(counter, 2, "id", "first")
    producer.add_with_exemplar(counter, 3, "trace_id", "a1", "note", 'q"\\\né')
    producer.add(counter, 1)
    for value in (0.5, 1, 7):
        producer.observe_with_exemplar(histogram, value, "id", value)
    producer.observe_with_exemplar(histogram, 1.5)
    after = time.time()
    assert exemplars(daemon) == {
        ("c_total",): ({"trace_id": "a1", "note": 'q"\\\né'}, 3),
        ("h_bucket", "1.0"): ({"id": "1"}, 1),
        ("h_bucket", "+Inf"): ({"id": "7"}, 7),
    }
    for _, _, exemplar in served(daemon):
        assert before - 0.002 <= exemplar.unix_ms / 1000 <= after
    scrape = daemon.scrape()
    assert (scrape("c_total"), scrape("h_count"), scrape.ledger(), repairs(daemon)) == (6, 4, (7, 0, 0), {})


def test_the_latest_wins_though_its_ring_is_drained_first(start_daemon, producer):
    counter = producer.counter("c_total")
    for thread, name in ((0, "first"), (1, "second"), (0, "third")):
        producer.thread(thread)
        producer.add_with_exemplar(counter, 1, "id", name)
    assert exemplars(start_daemon()) == {("c_total",): ({"id": "third"}, 1)}


def test_it_goes_to_its_bucket_among_the_bounds_that_another_producer_set(daemon, producer, start_producer):
    producer.histogram("h", [10])
    daemon.catch_up()
    other = start_producer("m")
    histogram = other.histogram("h", [1, 2, 3, 4, 5])
    for value in (4.5, 11):
        other.observe_with_exemplar(histogram, value, "id", "x")
    assert exemplars(daemon) == {("h_bucket", "10.0"): ({"id": "x"}, 4.5), ("h_bucket", "+Inf"): ({"id": "x"}, 11)}


def test_labels_are_repaired_up_to_128_characters(daemon, producer):
    cases = {
        "name": (["http.route", SECRET, "9", "x"], {"http_route": SECRET, "_9": "x"}),
        "utf8": (["id", SECRET.encode() + b"\xff"], {"id": SECRET + "\ufffd"}),
        "wide": (["a", "😀" * 127], {"a": "😀" * 127}),
        "empty": (["a", "", "le", "1"], {"le": "1"}),
        "all_empty": (["a", ""], {}),
    }
    for case, (given, _) in cases.items():
        producer.add_with_exemplar(producer.counter("c_total", case=case), 1, *given)
    assert exemplars(daemon) == {("c_total", case): (served, 1) for case, (_, served) in cases.items()}
    assert repairs(daemon) == {"name": 1, "utf8": 1}
    daemon.stop()
    daemon.wait_for_log("reason=name")
    assert "http" not in "".join(daemon.wait_for_log("reason=name"))
    assert SECRET not in daemon.log()


def test_bad_labels_cost_the_exemplar_alone_and_are_never_logged(start_daemon, producer):
    daemon = start_daemon("--log-level", "debug")
    counter = producer.counter("c_total")
    producer.add_with_exemplar(counter, 1, "id", "good")
    bad = [
        ["", SECRET],
        ["id", SECRET, "", "x"],
        [SECRET, None],
        ["__name__", SECRET],
        ["é☃", SECRET],
        [SECRET, "1", SECRET, "2"],
        ["a.b", SECRET, "a-b", SECRET],
        ["a", "é" * 128],
        ["9", "x" * 127],
        ["a", b"\xff" * 128],
        ["id", SECRET * 1000],
        [text for number in range(60) for text in (f"k{number}", "")],
    ]
    for labels in bad:
        producer.add_with_exemplar(counter, 1, *labels)
    assert exemplars(daemon) == {("c_total",): ({"id": "good"}, 1)}
    scrape = daemon.scrape()
    assert (scrape("c_total"), scrape.ledger()) == (len(bad) + 1, (len(bad) + 1, 0, 0))
    assert repairs(daemon) == {"bad_exemplar": len(bad)}
    daemon.stop()
    daemon.wait_for_log("bad_exemplar")
    assert SECRET not in daemon.log()


def test_a_sample_that_is_invalid_leaves_none(daemon, producer):
    counter, histogram = producer.counter("c_total"), producer.histogram("h")
    for value in (math.nan, math.inf, -math.inf):
        producer.add_with_exemplar(counter, value, "id", "x")
        producer.observe_with_exemplar(histogram, value, "id", "x")
    producer.add_with_exemplar(counter, -1, "id", "x")
    assert (exemplars(daemon), daemon.scrape().ledger(), repairs(daemon)) == ({}, (0, 0, 7), {"bad_exemplar": 7})


def test_only_a_live_counter_or_histogram_of_its_own_takes_one(start_daemon, producer):
    daemon = start_daemon("--max-family-series", 1)
    removed, kept = producer.counter("removed_total"), producer.counter("c_total", n="kept")
    daemon.catch_up()
    producer.remove(removed)
    folded, refused, unknown = producer.counter("c_total", n="folded"), producer.counter(""), 0xFFFF << 16
    for counter in (kept, removed, folded, refused, unknown, producer.gauge("g"), producer.phase("p")):
        producer.add_with_exemplar(counter, 1, "id", "x")
    producer.observe_with_exemplar(producer.summary("s"), 1, "id", "x")
    assert exemplars(daemon) == {("c_total", "kept"): ({"id": "x"}, 1)}
    scrape = daemon.scrape()
    assert (scrape("c_total", overflow="true"), scrape("s_count"), sum(scrape.ledger())) == (1, 1, 8)
    assert repairs(daemon) == {"exemplar_no_place": 7}


def test_they_take_only_the_first_quarter_of_a_ring_and_the_counts_stay_exact(start_daemon, start_producer):
    producer = start_producer("m", env={"INFERMETER_RING_KB": "16"})
    counter, histogram = producer.counter("c_total"), producer.histogram("h", [1])
    producer.observe_with_exemplar(histogram, 1, "id", "7" * 20, times=2000)
    producer.add_with_exemplar(counter, 1, "id", "7", times=500)
    daemon = start_daemon()
    scrape = daemon.scrape()
    # A sample takes 16 bytes and this exemplar 48, so 64 of each fill a quarter.
    samples = (16384 - 64 * 48) // 16
    assert (scrape("h_count"), scrape("c_total"), scrape.ledger()) == (samples, 500, (samples + 500, 2000 - samples, 0))
    assert repairs(daemon) == {"exemplar_no_room": 2500 - 64}
    producer.add_with_exemplar(counter, 2, "id", "later")
    assert exemplars(daemon) == {("h_bucket", "1.0"): ({"id": "7" * 20}, 1), ("c_total",): ({"id": "later"}, 2)}


@pytest.mark.parametrize(
    ("text", "seconds_ahead"),
    [
        (b"id\0no end", 0),
        (b"id\0x\0\0\0\0b\0y\0", 0),
        (b"no_pair\0", 0),
        (b"\0", 0),
        (b"id\0x\0", 3600),
        (b"id\0x\0", None),
    ],
)
def test_a_record_that_no_client_would_write_is_refused(start_daemon, producer, channel, text, seconds_ahead):
    counter = producer.counter("c_total")
    producer.add(counter, 1)
    segment = SegmentFile(*segments(channel))

    def append(text, unix_ns):
        body = struct.pack("<dQ", 1, unix_ns) + text + text[-1:] * (-len(text) % 8)
        words = struct.unpack(f"<{len(body) // 8}Q", body)
        segment.append_record(counter | (len(words) + 1) << 8 | EXEMPLAR, *words)

    append(b"id\0good\0", time.time_ns())
    append(text, 0 if seconds_ahead is None else time.time_ns() + seconds_ahead * 10**9)
    daemon = start_daemon()
    assert (exemplars(daemon), repairs(daemon)) == ({("c_total",): ({"id": "good"}, 1)}, {"bad_exemplar": 1})
    assert daemon.scrape().ledger() == (1, 0, 0)
