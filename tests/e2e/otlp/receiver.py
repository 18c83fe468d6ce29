"""An OTLP receiver on loopback that answers as a test tells it to."""

import contextlib
import functools
import gzip
import socket
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from e2e.otlp.decoded import read_metrics, read_traces
from harness import wait_until

PROTOBUF = "application/x-protobuf"


@dataclass
class Reply:
    status: int = 200
    body: bytes = b"\x0a\x00"  # as the Collector's: partial_success is there, and empty
    headers: dict = field(default_factory=lambda: {"Content-Type": PROTOBUF})
    after: threading.Event | None = None  # it is held back until this is set


STALL, HANG_UP, ENDLESS = object(), object(), object()


@dataclass
class Post:
    path: str
    headers: object
    body: bytes
    client_port: int
    time: float
    reply: object

    @property
    def signal(self):
        return "traces" if "traces" in self.path else "metrics"

    @property
    def was_accepted(self):
        return isinstance(self.reply, Reply) and self.reply.status == 200

    @functools.cached_property
    def decoded(self):
        body = gzip.decompress(self.body) if self.headers["Content-Encoding"] == "gzip" else self.body
        return (read_traces if self.signal == "traces" else read_metrics)(body)

    @property
    def resource(self):
        return self.decoded[0]

    @property
    def items(self):
        return self.decoded[1]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        receiver = self.server.receiver
        length = int(self.headers["Content-Length"])
        body = self.rfile.read(length)
        if len(body) < length:
            self.close_connection = True
            return
        with receiver.lock:
            reply = receiver.script.pop(0) if receiver.script else receiver.reply
            receiver.posts.append(Post(self.path, self.headers, body, self.client_address[1], time.monotonic(), reply))
        with contextlib.suppress(OSError):
            self.answer(reply)

    def answer(self, reply):
        self.close_connection = not isinstance(reply, Reply)
        if reply is STALL:
            self.rfile.read()
        elif reply is ENDLESS:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            for _ in range(1024):
                self.wfile.write(bytes(1 << 20))
                self.server.receiver.endless_mib += 1
        elif reply is not HANG_UP:
            if reply.after:
                reply.after.wait(120)
            self.send_response(reply.status)
            for name, value in {**reply.headers, "Content-Length": len(reply.body)}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(reply.body)

    def log_message(self, *_):
        pass


class Receiver:
    """It answers from `script`, in order, and then with `reply`. Until it listens, its port refuses connections."""

    def __init__(self, cleanup, tls=None, on=None):
        self.cleanup = cleanup
        self.posts = []
        self.script = []
        self.reply = Reply()
        self.endless_mib = 0
        self.lock = threading.Lock()
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler, bind_and_activate=False)
        self.server.receiver = self
        self.server.socket.close()
        self.server.socket = on or socket.socket()
        self.server.socket.bind(("127.0.0.1", 0))
        if tls:
            self.server.socket = tls.wrap_socket(self.server.socket, server_side=True)
        self.port = self.server.socket.getsockname()[1]
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        cleanup.callback(self.server.socket.close)

    def listen(self):
        self.server.server_activate()
        threading.Thread(target=self.server.serve_forever, args=(0.02,), daemon=True).start()
        self.cleanup.callback(self.server.shutdown)
        return self

    def wait_for_posts(self, count):
        wait_until(lambda: len(self.posts) >= count)
        return self.posts[:count]

    def accepted(self, signal):
        return [item for post in self.posts[:] if post.signal == signal and post.was_accepted for item in post.items]

    def points(self, name, /, **labels):
        """Those of every export so far, in order."""
        wanted = labels.items()
        return [point for point in self.accepted("metrics") if point.name == name and wanted <= point.labels.items()]

    def total(self, name, /, **labels):
        """The sum of deltas."""
        return sum(point.amount for point in self.points(name, **labels))

    def wait_for_point(self, name, condition=lambda _: True, /, **labels):
        return wait_until(lambda: [point for point in self.points(name, **labels) if condition(point)])[-1]

    def requests(self):
        return self.accepted("traces")

    def kept(self):
        """Why each request was kept, by its id."""
        return {request.id: request.attributes["infermeter.sampling_reason"] for request in self.requests()}

    def wait_for_request(self, name):
        (request,) = wait_until(lambda: [request for request in self.requests() if request.id == name])
        return request
