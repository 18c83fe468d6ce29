"""The daemon's logs, and the events that producers send into them."""

import json
import math
import os
import re
import signal
import time
from datetime import datetime

import pytest

from e2e.history.troubles import Troubles
from harness import wait_until

DEBUG, INFO, WARN, ERROR = -1, 0, 1, 2


def events(path, message):
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [event for event in map(json.loads, lines) if event["msg"] == message]


def test_an_event_becomes_a_line_of_keys_and_values(daemon, producer):
    producer.log(
        WARN, "preempted", "blocks", "i", -3, "share", "d", 0.25, "why", "s", "kv cache full", "id", "s", "a-1"
    )
    (line,) = daemon.wait_for_log("preempted")
    pid = producer.process.pid
    fields = (
        f'level=warn msg=preempted model_name=m pid={pid} thread={pid} blocks=-3 share=0.25 why="kv cache full" id=a-1'
    )
    assert re.fullmatch(r"time=\d{4}-\d\d-\d\dT[\d:.]{12}Z " + fields, line)


def test_an_event_keeps_the_time_when_it_happened(start_daemon, producer):
    before = time.time()
    producer.log(INFO, "early", "ratio", "d", math.nan)
    after = time.time()
    daemon = start_daemon("--log-format", "JSON")
    (event,) = wait_until(lambda: events(daemon.log_path, "early"))
    logged = datetime.strptime(event["time"], "%Y-%m-%dT%H:%M:%S.%f%z").timestamp()
    assert (before - 0.002 <= logged <= after + 0.002, event["ratio"]) == (True, None)


def test_a_field_cannot_forge_a_line_or_a_key(start_daemon, producer, tmp_path):
    daemon = start_daemon("--log-file", tmp_path / "file.log")
    forged = 'x"\nlevel=error msg=forged\r\x1b[2J\x7f\x85\u2028\u202e\\'
    producer.log(INFO, forged, forged, "s", forged, "level", "s", "error", "bytes", "s", b"\xff")
    (event,) = wait_until(lambda: events(tmp_path / "file.log", forged))
    assert (event[forged], event["level"], event["_level"], event["bytes"]) == (forged, "info", "error", "\ufffd")
    (line,) = daemon.wait_for_log("forged")
    assert line.isascii()
    assert line.isprintable()
    assert re.sub(r'"(\\.|[^"\\])*"', "", line).split().count("level=error") == 0


def test_a_long_event_is_cut_and_says_so(start_daemon, producer):
    daemon = start_daemon("--log-format", "json")
    producer.log(INFO, "long", "text", "s", "é" * 3000, "lost", "i", 1)
    (event,) = wait_until(lambda: events(daemon.log_path, "long"))
    assert (event["truncated"], event["text"][:1000], "lost" in event) == ("true", "é" * 1000, False)


def test_each_target_has_its_level_and_producers_learn_the_lowest(start_daemon, producer, tmp_path):
    assert not producer.log(DEBUG, "too early")
    path = tmp_path / "file.log"
    daemon = start_daemon("--log-file", path, "--log-file-level", "debug")
    daemon.scrape()
    assert producer.log(DEBUG, "detail")
    producer.log_once("once", times=5)
    producer.log(ERROR, "last")
    wait_until(lambda: events(path, "last"))
    daemon.wait_for_log("last")
    assert (len(events(path, "detail")), len(events(path, "once")), "msg=detail" in daemon.log()) == (1, 1, False)


def test_sighup_reopens_the_log_file(start_daemon, producer, tmp_path):
    path, rotated = tmp_path / "file.log", tmp_path / "file.log.1"
    daemon = start_daemon("--log-file", path)
    wait_until(lambda: events(path, "listening"))
    path.rename(rotated)
    daemon.process.send_signal(signal.SIGHUP)
    wait_until(path.exists)
    producer.log(INFO, "afterwards")
    wait_until(lambda: events(path, "afterwards"))
    assert not events(rotated, "afterwards")


def test_a_flood_is_limited_and_counted_and_leaves_the_ring_to_metrics(start_daemon, producer):
    histogram = producer.histogram("h")
    producer.log(INFO, "flood", "padding", "s", "x" * 100, times=50000)
    producer.observe(histogram, 1, times=50000)
    daemon = start_daemon("--log-rate", 5)
    scrape = daemon.scrape()
    assert (scrape("h_count"), sum(scrape.ledger()), scrape("infermeter_records_total")) == (50000, 100000, 50010)
    assert scrape("infermeter_records_dropped_total", reason="log_rate") > 0
    assert scrape("infermeter_records_dropped_total", reason="log_no_room") > 0
    daemon.stop()
    assert len(daemon.wait_for_log("msg=flood")) == 10


@pytest.mark.parametrize("target", ["stuck pipe", "full disk"])
def test_a_bad_log_target_stalls_nothing(start_daemon, producer, tmp_path, cleanup, target):
    path = "/dev/full"
    if target == "stuck pipe":
        os.mkfifo(path := tmp_path / "pipe")
        cleanup.callback(os.close, os.open(path, os.O_RDONLY | os.O_NONBLOCK))
    daemon = start_daemon("--log-file", path, "--log-rate", 10**6)
    for rounds in range(1, 41):
        producer.log(INFO, "filler", "padding", "s", "x" * 1900, times=50)
        producer.tokens(1)
        assert daemon.model()["generated_tokens"] == rounds
    assert daemon.scrape()("infermeter_log_lines_lost_total") > 0


@pytest.mark.parametrize("clock_seconds", [-3600, 3600])
def test_a_stop_waits_briefly_for_the_log_however_the_clock_is_set(
    start_daemon, producer, tmp_path, cleanup, clock_seconds
):
    os.mkfifo(stuck := tmp_path / "pipe")
    cleanup.callback(os.close, os.open(stuck, os.O_RDONLY | os.O_NONBLOCK))
    troubles = Troubles.at(tmp_path / "troubles")
    daemon = start_daemon("--log-file", stuck, "--log-rate", 10**6, env=troubles.env)
    producer.log(INFO, "filler", "padding", "s", "x" * 1900, times=50)
    daemon.catch_up()
    troubles.clock_seconds = clock_seconds
    began = time.monotonic()
    daemon.stop()
    assert time.monotonic() - began >= 1
    assert "final figures" in daemon.log()


def test_the_journal_gets_a_priority_and_no_time(start_daemon, producer):
    name_the_stream = 'JOURNAL_STREAM=$(stat -L -c %d:%i /proc/$$/fd/2) exec "$@"'
    daemon = start_daemon(prefix=["sh", "-c", name_the_stream, "sh"])
    producer.log(WARN, "careful")
    assert daemon.wait_for_log("careful")[0].startswith("<4>level=warn msg=careful ")


def test_the_beat_is_one_line_with_every_model(start_daemon, start_producer):
    for name, waiting in (("a", 1), ("b c", 2)):
        producer = start_producer(name)
        producer.tokens(10)
        producer.verify(4, 1)
        producer.publish(waiting)
    daemon = start_daemon("--beat", "50ms", "--log-format", "json")
    beat = wait_until(lambda: events(daemon.log_path, "beat")[1:])[0]
    assert (beat["producers"], beat["a.waiting"], beat["b c.waiting"], beat["a.acceptance_rate"]) == (2, 1, 2, 0.25)
    assert beat["a.tokens_per_second"] > 0
    assert "a.ttft_p99_seconds" not in beat
