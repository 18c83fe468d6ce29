"""Methods, encodings and keep-alive, and the limits against slow, large and vanishing clients."""

import gzip
import json
import os
import re
import resource
import select
import socket
import struct
import time
from pathlib import Path

import pytest

from harness import Scrape, wait_until

GET_METRICS = b"GET /metrics HTTP/1.1\r\nHost: test\r\n\r\n"


@pytest.fixture
def connect(cleanup):
    """Opens a raw connection that reads little ahead, and sends `data` on it."""

    def open_connection(daemon, data=b""):
        client = cleanup.enter_context(socket.socket())
        client.settimeout(30)
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        client.connect(("127.0.0.1", daemon.port))
        client.sendall(data)
        return client

    return open_connection


def is_closed(client, wait=0):
    """Whether the daemon has hung up on a client that it owes no answer."""
    try:
        return bool(select.select([client], [], [], wait)[0]) and client.recv(1) == b""
    except ConnectionResetError:
        return True


def rejected(daemon, reason):
    return Scrape(daemon.get("/metrics?name=infermeter_http_*"))("infermeter_http_rejected_total", reason=reason)


def descriptors(daemon):
    return len(os.listdir(f"/proc/{daemon.process.pid}/fd"))


def record_more_than_sockets_hold(producer):
    """A scrape of about 20 MB, from a small segment."""
    return [producer.histogram("wide", range(250), n=number, padding="x" * 2000) for number in range(40)]


def test_the_content_type_follows_accept_over_all_its_lines(daemon, connect):
    request = (
        b"HEAD /metrics HTTP/1.0\r\nAccept: text/plain;q=0.2\r\naccept: application/openmetrics-text;q=0.3\r\n\r\n"
    )
    assert b"Content-Type: application/openmetrics-text; version=1.0.0" in connect(daemon, request).recv(4096)
    for headers in ({}, {"Accept": "application/json"}, {"Accept": ""}):
        response = daemon.request("/metrics", headers=headers)
        assert (response.status, response.headers["Content-Type"]) == (200, "text/plain; version=0.0.4; charset=utf-8")


def test_gzip_inflates_once_and_only_goes_to_those_who_ask(daemon):
    for path, read in [("/metrics", Scrape), ("/snapshot", json.loads), ("/metrics?name=nothing", Scrape)]:
        response = daemon.request(path, headers={"Accept-Encoding": "br, gzip"})
        assert response.headers.get_all("Content-Encoding") == ["gzip"]
        assert "Accept-Encoding" in response.headers["Vary"]
        read(gzip.decompress(response.body).decode())
        response = daemon.request(path, headers={"Accept-Encoding": "gzip;q=0"})
        assert "Content-Encoding" not in response.headers
        read(response.body.decode())


def test_only_metrics_and_the_snapshot_are_timed_as_scrapes(daemon):
    def scrapes():
        return Scrape(daemon.request("/metrics").body.decode())("infermeter_scrape_duration_seconds_count")

    before = scrapes()
    for path in ("/snapshot", "/requests", "/trace"):
        assert daemon.request(path).status == 200
    assert scrapes() == before + 2


def test_head_has_no_body_and_the_connection_stays_usable(daemon, connect):
    head = b"HEAD /metrics?name=infermeter_producers HTTP/1.1\r\nHost: test\r\n\r\n"
    client = connect(daemon, head + head.replace(b"HEAD", b"GET").replace(b"1.1", b"1.0"))
    first, second, body = client.makefile("rb").read().split(b"\r\n\r\n")
    assert (first[:15], second[:15]) == (b"HTTP/1.1 200 OK", b"HTTP/1.1 200 OK")
    assert b"Content-Length: %d" % len(body) in first.split(b"\r\n")


def test_head_of_a_stream_leaves_the_connection_usable(daemon, connect):
    client = connect(daemon, b"HEAD /events HTTP/1.1\r\nHost: test\r\n\r\nGET /healthz HTTP/1.0\r\n\r\n")
    first, second, body = client.makefile("rb").read().split(b"\r\n\r\n")
    assert (b"text/event-stream" in first, second[:15], body) == (True, b"HTTP/1.1 200 OK", b"ok\n")


def test_head_of_a_huge_scrape_sends_no_stray_chunk(daemon, producer, connect):
    record_more_than_sockets_hold(producer)
    headers, body = connect(daemon, GET_METRICS.replace(b"GET", b"HEAD")).makefile("rb").read().split(b"\r\n\r\n")
    assert (headers[:15], b"Connection: close" in headers, body) == (b"HTTP/1.1 200 OK", True, b"")


def test_one_connection_serves_many_requests_each_with_its_own_query(daemon, cleanup):
    connection, ports = daemon.connect(), set()
    cleanup.callback(connection.close)
    for path, status, text in [
        ("/metrics?name=infermeter_producers", 200, "infermeter_producers 0"),
        ("/nothing", 404, "try /metrics"),
        ("/metrics", 200, "infermeter_build_info"),
        ("/metrics?created=maybe", 400, 'created takes true or false, not "maybe"'),
        (
            "/snapshot?section=%1b",
            400,
            'section takes daemon|models|engines|gpu|series|producers|losses, not "\\u001b"',
        ),
        ("/trace?seconds=-1", 400, "seconds takes a duration above 0"),
        ("/healthz?seconds=-1&verbose", 200, "ok"),
    ]:
        connection.request("GET", path, body=b"ignored")
        ports.add(connection.sock.getsockname())
        response = connection.getresponse()
        assert response.status == status
        assert text in response.read().decode()
    assert len(ports) == 1


def test_only_get_and_head_are_allowed(daemon):
    response = daemon.request("/metrics", "DELETE")
    assert (response.status, response.headers["Allow"]) == (405, "GET, HEAD")


@pytest.mark.parametrize(("flags", "limit"), [((), 16384), (("--max-header-size", "64K"), 65536)])
def test_headers_past_the_limit_get_431(start_daemon, connect, flags, limit):
    daemon = start_daemon(*flags)

    def status(size):
        start = b"GET /healthz HTTP/1.1\r\nHost: test\r\nCookie: a=b\r\nPadding: "
        return int(connect(daemon, start.ljust(size - 4, b"x") + b"\r\n\r\n").recv(12)[9:])

    assert [status(size) for size in (limit, limit + 1, 2 * limit + 1000)] == [200, 431, 431]
    assert connect(daemon, b"GET / HTTP/1.1\r\n" + b"a:b\r\n" * 5000 + b"\r\n").recv(12) == b"HTTP/1.1 431"
    assert connect(daemon, b"GET /?".ljust(2 * limit + 1000, b"x")).recv(12) == b"HTTP/1.1 414"
    wait_until(lambda: rejected(daemon, "header_size") == 3)
    assert len(daemon.wait_for_log("--max-header-size")) == 1


@pytest.mark.parametrize(
    ("flags", "seconds", "start"),
    [
        pytest.param((), 10, b"GET / HTTP/1.1\r\nSlow: ", marks=pytest.mark.unsanitized),
        (("--request-timeout", "1s"), 1, b"GET /"),
        (("--request-timeout", "1s"), 1, b"GET / HTTP/1.1\r\nHost: test\r\nContent-Length: 9999\r\n\r\n"),
    ],
)
def test_a_trickle_does_not_put_off_the_deadline(start_daemon, connect, flags, seconds, start):
    daemon = start_daemon(*flags)
    began = time.monotonic()
    client = connect(daemon, start)
    while not is_closed(client, wait=0.2):
        assert time.monotonic() - began < seconds + 8
        client.sendall(b"x")
    assert time.monotonic() - began >= seconds - 0.01
    assert rejected(daemon, "request_timeout") == 1


def test_each_request_has_its_own_deadline_and_an_answer_has_none(start_daemon, producer, connect):
    daemon = start_daemon("--request-timeout", "1s")
    record_more_than_sockets_hold(producer)
    reader = connect(daemon, b"GET /metrics HTTP/1.0\r\n\r\n")
    kept = connect(daemon, b"GET /healthz HTTP/1.1\r\nHost: test\r\n\r\n")
    assert kept.makefile("rb").read().endswith(b"ok\n")  # closed once idle, which is no fault of its own
    reader.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 20)
    assert reader.makefile("rb").read().count(b"\nwide_count{") == 40
    assert rejected(daemon, "request_timeout") == 0


def test_idle_clients_past_the_cap_give_way(start_daemon, connect):
    daemon = start_daemon("--request-timeout", "5m")
    baseline = descriptors(daemon)
    idle = [connect(daemon) for _ in range(300)]
    assert rejected(daemon, "max_connections") == 45
    assert [is_closed(client) for client in idle] == [True] * 45 + [False] * 255
    assert len(daemon.wait_for_log("--max-connections")) == 1
    for client in idle:
        client.close()
    wait_until(lambda: descriptors(daemon) <= baseline)


@pytest.mark.parametrize(("timeout", "overdue"), [("5m", False), ("1s", True)])
def test_answers_in_progress_keep_their_place_until_overdue(start_daemon, producer, connect, timeout, overdue):
    daemon = start_daemon("--max-connections", 2, "--request-timeout", timeout)
    record_more_than_sockets_hold(producer)
    for _ in range(2):
        assert connect(daemon, GET_METRICS).recv(12) == b"HTTP/1.1 200"
    if overdue:
        time.sleep(1.1)
        assert daemon.get("/healthz") == "ok\n"
    else:
        assert is_closed(connect(daemon), wait=20)


def test_a_family_may_go_while_it_is_being_sent(daemon, producer, connect):
    histograms = record_more_than_sockets_hold(producer)
    producer.observe(histograms[0], -1)  # OpenMetrics then walks the family three times
    producer.counter("after_total")
    client = connect(daemon, b"GET /metrics HTTP/1.0\r\nAccept: application/openmetrics-text\r\n\r\n")
    assert client.recv(12) == b"HTTP/1.1 200"
    for histogram in histograms:
        producer.remove(histogram)
    wait_until(lambda: daemon.get("/metrics?name=wide") == "")
    client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 20)
    body = client.makefile("rb").read()
    assert 0 < body.count(b"\nwide_bucket") < 40 * 251
    assert body.endswith(b"\nafter_total 0\n# EOF\n")


def test_clients_that_leave_in_mid_response_leave_nothing_behind(daemon, producer, connect):
    record_more_than_sockets_hold(producer)
    daemon.catch_up()
    baseline = descriptors(daemon)
    accepts = [b"text/plain", b"application/openmetrics-text\r\nAccept-Encoding: gzip", b"application/openmetrics-text"]
    producer.observe(producer.histogram("wide", range(250)), -1)  # so that some leave within a split family
    for number in range(100):
        client = connect(daemon, GET_METRICS[:-2] + b"Accept: %s\r\n\r\n" % accepts[number % 3])
        assert client.recv(12) == b"HTTP/1.1 200"
        client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", number % 2, 0))
        client.close()
    assert daemon.get("/metrics").count("\nwide_count") == 41
    wait_until(lambda: descriptors(daemon) <= baseline)


@pytest.mark.unsanitized
def test_stalled_readers_cost_little_memory_and_hold_up_nobody(daemon, producer, connect):
    def peak_kib():
        return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{daemon.process.pid}/status").read_text())[1])

    record_more_than_sockets_hold(producer)
    counter = producer.counter("c_total")
    daemon.catch_up()
    before = peak_kib()
    for _ in range(10):
        assert connect(daemon, GET_METRICS).recv(12) == b"HTTP/1.1 200"
    producer.add(counter, 1, times=1000)
    assert daemon.get("/metrics?name=c_total").endswith("c_total 1000\n")
    assert peak_kib() - before < 30_000  # of the 200 MB that they asked for


def test_a_search_that_finds_little_may_take_many_turns(daemon, producer):
    for number in range(1500):
        producer.counter(f"c{number}_total")
    query = "&".join(f"name=c{number}x*" for number in range(1000)) + "&name=c1499"
    assert Scrape(daemon.get(f"/metrics?{query}")).samples == {("c1499_total", frozenset()): 0}
    assert [series["name"] for series in json.loads(daemon.get(f"/snapshot?{query}"))["series"]] == ["c1499_total"]


@pytest.mark.unsanitized
def test_out_of_descriptors_it_waits_without_spinning(start_daemon, connect):
    daemon = start_daemon()
    daemon.catch_up()
    limits = resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    began = time.monotonic()
    client = connect(daemon, GET_METRICS)
    daemon.wait_for_log("no_descriptors")
    assert select.select([client], [], [], 0.5)[0] == []
    resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE, limits)
    assert client.recv(12) == b"HTTP/1.1 200"
    assert 1 <= rejected(daemon, "no_descriptors") <= (time.monotonic() - began) * 20
