"""/events: the snapshot and the history as server-sent events."""

import http.client
import itertools
import json
import os
import socket
import time

import pytest

from harness import SANITIZED, wait_until

SECOND = 10**9


class Stream:
    def __init__(self, daemon, query="", receive_buffer=None):
        self.connection = daemon.connect()
        self.connection.sock = socket.socket()
        self.connection.sock.settimeout(60)
        if receive_buffer:
            self.connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_buffer)
        self.connection.sock.connect(("127.0.0.1", daemon.port))
        self.connection.request("GET", f"/events?{query}")
        self.response = self.connection.getresponse()

    def block(self):
        """The lines up to the next empty one."""
        lines = []
        while (line := self.response.readline()) != b"\n":
            assert line, "the stream has ended"
            lines.append(line.decode().removesuffix("\n"))
        return lines

    def event(self):
        """The next event's type and data."""
        while (lines := self.block()) == [":"]:
            continue
        fields = dict(line.split(": ", 1) for line in lines)
        assert len(fields) == len(lines)
        return fields.get("event", "message"), json.loads(fields["data"])

    def next(self, wanted="message", condition=lambda data: True):
        while True:
            kind, data = self.event()
            if kind == wanted and condition(data):
                return data

    def close(self):
        self.response.close()
        self.connection.close()


@pytest.fixture
def open_stream(cleanup):
    def start(daemon, query="", **options):
        stream = Stream(daemon, query, **options)
        cleanup.callback(stream.close)
        return stream

    return start


def history(daemon):
    stream = Stream(daemon, "history=1&interval=100ms")
    try:
        return stream.next("history")
    finally:
        stream.close()


def resident_kib(daemon):
    with open(f"/proc/{daemon.process.pid}/statm") as statm:
        return int(statm.read().split()[1]) * os.sysconf("SC_PAGE_SIZE") // 1024


def test_each_event_is_a_fresh_snapshot_on_one_line(daemon, start_producer, open_stream):
    name = 'two  spaces\n  "a line"\r\n\ndata: {}'
    producer = start_producer(name)
    producer.tokens(7)
    stream = open_stream(daemon, "interval=0.1")
    assert stream.response.getheader("Content-Type") == "text/event-stream"
    kind, first = stream.event()
    assert (kind, first.keys()) == ("message", daemon.snapshot().keys())
    assert (first["models"][0]["model_name"], first["models"][0]["generated_tokens"]) == (name, 7)
    producer.tokens(5)
    later = stream.next(condition=lambda snapshot: snapshot["models"][0]["generated_tokens"] != 7)
    assert later["models"][0]["generated_tokens"] == 12


def test_updates_come_no_faster_than_the_interval(daemon, open_stream):
    started = time.monotonic()
    stream = open_stream(daemon, "interval=250ms")
    for _ in range(4):
        stream.next()
    assert time.monotonic() - started >= 0.75


def test_a_bad_argument_is_refused_by_name(daemon):
    for interval in ("0", "-1", "99ms", "61m", "fast", "1e9", "nan", "5%20parsecs", "9" * 400):
        response = daemon.request(f"/events?interval={interval}")
        assert response.status == 400
        assert response.body.startswith(b'interval takes a duration from 100ms to 1h, not "')
    response = daemon.request("/events?history=%1b[2J")
    assert (response.status, response.body) == (400, b'history takes true or false, not "\\u001b[2J"\n')


def test_a_stream_is_narrowed_as_a_snapshot_is(daemon, start_producer, open_stream):
    for name in ("kept", "left"):
        producer = start_producer(name)
        producer.counter(f"{name}_total")
    wait_until(lambda: len(history(daemon)["models"]) == 2)
    stream = open_stream(daemon, "interval=100ms&history=1&model=kept&name=left*&section=models&section=series")
    assert [model["model_name"] for model in stream.next("history")["models"]] == ["kept"]
    for snapshot in (stream.next(), stream.next()):
        assert list(snapshot) == ["schema_version", "time_unix_seconds", "models", "series"]
        assert [model["model_name"] for model in snapshot["models"]] == ["kept"]
        assert [series["name"] for series in snapshot["series"]] == ["left_total"]
    assert daemon.request("/events?model=kept&section=nothing").status == 400


def test_head_leaves_the_connection_usable(daemon):
    connection = daemon.connect()
    for method, path, body in (("HEAD", "/events", b""), ("GET", "/healthz", b"ok\n")):
        connection.request(method, path)
        response = connection.getresponse()
        assert (response.status, response.read(), response.will_close) == (200, body, False)
    connection.close()


def test_open_streams_do_not_hold_up_a_stop(daemon, producer, open_stream):
    producer.many("counter", "c_total", 0, 3000)
    waiting, stuck = open_stream(daemon, "interval=1h"), open_stream(daemon, receive_buffer=4096)
    waiting.next()
    daemon.stop()
    assert waiting.response.read().strip(b":\n") == b""
    with pytest.raises((http.client.IncompleteRead, ConnectionError)):
        stuck.response.read()


@pytest.mark.unsanitized
def test_neither_a_quiet_stream_nor_a_slow_reader_counts_as_idle(daemon, producer, open_stream):
    producer.many("counter", "c_total", 0, 3000)
    quiet, slow = open_stream(daemon, "interval=1h"), open_stream(daemon, "interval=100ms", receive_buffer=4096)
    quiet.next()
    assert [quiet.block() for _ in range(3)] == [[":"]] * 3  # 15 s, where an idle connection gets 10
    assert [len(slow.next()["series"]) for _ in range(3)] == [3000] * 3


def test_a_slow_reader_skips_updates_and_costs_no_memory(daemon, producer, open_stream):
    producer.many("counter", "c_total", 0, 1000)
    slow = [open_stream(daemon, "interval=100ms", receive_buffer=4096) for _ in range(8)]
    prompt = open_stream(daemon, "interval=100ms")
    for _ in range(3):
        prompt.next()
    before = resident_kib(daemon)
    for _ in range(15):
        prompt.next()
    assert SANITIZED or resident_kib(daemon) - before < 512  # what they missed comes to over 8 MiB
    producer.tokens(9)
    # At most the update that was under way, and one in the kernel's buffers, are older than that.
    assert [slow[0].next()["models"][0]["generated_tokens"] for _ in range(3)][-1] == 9


@pytest.mark.unsanitized
def test_a_huge_snapshot_comes_piece_by_piece_while_draining_goes_on(daemon, start_producer, open_stream):
    producer = start_producer("m", env={"INFERMETER_RING_KB": "64"})
    for family in range(4):
        producer.many("counter", f"c{family}_total", 0, 10000)
    histogram = producer.histogram("h")
    daemon.catch_up()
    before = resident_kib(daemon)
    stream = open_stream(daemon, receive_buffer=4096)
    start = stream.response.read(100_000)
    for _ in range(20):  # several rings' worth
        producer.observe(histogram, 1, times=1000)
        daemon.catch_up()
    assert resident_kib(daemon) - before < 1024
    event = start + stream.response.readline()
    snapshot = json.loads(event.removeprefix(b"data: "))
    assert (len(event) > 3_000_000, len(snapshot["series"])) == (True, 40001)
    assert snapshot["series"][-1]["since_start"]["count"] == 20000


def test_streams_are_limited_and_leave_room_for_a_scrape(daemon, open_stream):
    streams = [open_stream(daemon, "interval=500ms") for _ in range(64)]
    assert {stream.response.status for stream in streams} == {200}
    refused = daemon.request("/events")
    assert (refused.status, refused.body) == (503, b"too many event streams are open; close one\n")
    assert daemon.request("/metrics").status == 200
    for stream in streams:
        stream.close()
    wait_until(lambda: open_stream(daemon).response.status == 200)


def test_history_has_what_happened_before_anyone_looked(daemon, start_producer, open_stream):
    producer = start_producer("m", env={"INFERMETER_LABELS": "zone=a"})
    producer.tokens(1_000_000)  # counted before the first sample, so at no known rate
    producer.publish(6, 2, 0, 0, 25, 100)
    wait_until(lambda: history(daemon)["models"])
    start = producer.now() - SECOND
    producer.begin(0, 10, start)
    producer.output(0, 500, start + SECOND // 4)
    wait_until(lambda: history(daemon)["models"][0]["time_to_first_token_p99_seconds"][-1])

    kind, past = open_stream(daemon, "history=1").event()
    (model,), times = past["models"], past["time_unix_seconds"]
    assert (kind, model.pop("model_name"), model.pop("labels")) == ("history", "m", {"zone": "a"})
    assert {len(column) for column in model.values()} == {len(times)}
    assert abs(times[-1] - time.time()) < 30
    latest = {key: column[-1] for key, column in model.items()}
    assert (latest["waiting"], latest["running"], latest["kv_cache_usage_ratio"]) == (6, 2, 0.75)
    assert (latest["time_to_first_token_p99_seconds"], latest["step_duration_p50_seconds"]) == (0.25, None)
    spans = [b - a for a, b in itertools.pairwise(times)]
    tokens = sum((rate or 0) * span for rate, span in zip(model["tokens_per_second"][1:], spans, strict=True))
    assert tokens == pytest.approx(500, rel=0.01)


def test_a_stream_gets_each_sample_once(daemon, open_stream):
    stream = open_stream(daemon, "history=1&interval=100ms")
    sent = [moment for _ in range(3) for moment in stream.next("history")["time_unix_seconds"]]
    assert sent == pytest.approx(history(daemon)["time_unix_seconds"][: len(sent)], abs=0.05, rel=0)


def test_history_is_bounded_and_a_live_model_takes_a_dead_ones_place(daemon, start_producer):
    def charted():
        return {model["model_name"] for model in history(daemon)["models"]}

    first, rest = start_producer("first"), start_producer("m0")
    for number in range(1, 63):
        rest.open(f"m{number}")
    wait_until(lambda: len(charted()) == 64)
    start_producer("late")
    daemon.wait_for_log("too many live models to chart them all")
    assert "late" not in charted()
    first.kill()
    wait_until(lambda: "late" in charted())
    assert charted() == {"late"} | {f"m{number}" for number in range(63)}
