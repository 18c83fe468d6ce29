"""A lean HTTP client. While a reply comes it only notes the time of each read, and it parses them afterwards."""

import contextlib
import http.client
import json
import secrets
import socket
import time
from concurrent.futures import ThreadPoolExecutor

TIMEOUT_SECONDS = 180


class Ask:
    def __init__(self, path, **body):
        self.path = path
        self.body = body
        self.is_stream = body.get("stream", False)


class Call:
    """One request on a connection of its own. Its `trace_id` finds it in /requests, whatever the route."""

    def __init__(self, port, ask, host=None):
        self.ask = ask
        self.trace_id = secrets.token_hex(16)
        self.reads = []
        body = json.dumps(ask.body)
        lines = [
            f"POST {ask.path} HTTP/1.1",
            f"Host: {host or f'127.0.0.1:{port}'}",
            f"traceparent: 00-{self.trace_id}-{secrets.token_hex(8)}-01",
            "Connection: close",
            "Content-Type: application/json",
            f"Content-Length: {len(body)}",
        ]
        request = "\r\n".join([*lines, "", body]).encode()
        self.socket = socket.create_connection(("127.0.0.1", port), TIMEOUT_SECONDS)
        self.sent_at = time.monotonic()
        self.socket.sendall(request)

    def read(self):
        data = self.socket.recv(1 << 16)
        self.reads.append((time.monotonic() - self.sent_at, data))
        return data

    def read_until(self, text):
        while text not in self.received():
            assert self.read(), self.received()

    def read_all(self):
        with self.socket:
            while self.read():
                pass
        return self

    def leave(self):
        self.socket.close()

    def received(self):
        return b"".join(data for _, data in self.reads)

    @property
    def status(self):
        return int(self.received().split()[1])

    def body_pieces(self):
        """Each chunk of the body, with the offset of its end among the received bytes."""
        received = self.received()
        at = received.index(b"\r\n\r\n") + 4
        if b"transfer-encoding: chunked" not in received[:at].lower():
            yield received[at:], len(received)
            return
        while True:
            start = received.index(b"\r\n", at) + 2
            size = int(received[at:start], 16)
            if not size:
                return
            yield received[start : start + size], start + size
            at = start + size + 2

    def seconds_until(self, offset):
        for seconds, data in self.reads:
            offset -= len(data)
            if offset <= 0:
                return seconds
        raise AssertionError("the offset is beyond the reply")

    def timed_events(self):
        """Each JSON value of the reply, with the seconds from the send to the read that completed it."""
        rest = b""
        for piece, end in self.body_pieces():
            *lines, rest = (rest + piece).split(b"\n")
            for line in lines:
                text = line.removeprefix(b"data: ")
                if text.startswith(b"{"):
                    yield self.seconds_until(end), json.loads(text)
        if rest:
            yield self.reads[-1][0], json.loads(rest)

    def events(self):
        return [event for _, event in self.timed_events()]


def call(port, ask, **options):
    return Call(port, ask, **options).read_all()


def call_at_once(port, asks, clients):
    with ThreadPoolExecutor(clients) as pool:
        return list(pool.map(lambda ask: call(port, ask), asks))


def get(port, path):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=TIMEOUT_SECONDS)) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        assert response.status == 200, response.read()
        return response.read()
