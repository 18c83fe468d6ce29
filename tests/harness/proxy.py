"""Runs the real `infermeter proxy` between two sockets that a test holds: the client's and the server's."""

import re
import select
import signal
import socket
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor

from . import replies
from .common import wait_for_lines, wait_until
from .tool import TOOL, tool_environment

TIMEOUT = 30


class Wire:
    """One end of a connection."""

    def __init__(self, connected):
        self.socket = connected
        connected.settimeout(TIMEOUT)
        if connected.family != socket.AF_UNIX:
            connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def read(self, size):
        data = bytearray()
        while len(data) < size and (piece := self.socket.recv(min(size - len(data), 1 << 20))):
            data += piece
        return bytes(data)

    def read_to_end(self):
        return self.read(1 << 40)

    def pass_to(self, other, data):
        """Returns once exactly these bytes have come out at the other end."""
        if len(data) < 32768:
            self.socket.sendall(data)
            assert other.read(len(data)) == data
            return
        with ThreadPoolExecutor(1) as sender:
            sent = sender.submit(self.socket.sendall, data)
            is_same = other.read(len(data)) == data
            assert is_same
            sent.result()

    def fill(self, data):
        """Sends `data` again and again until nothing more is taken, and returns what was."""
        sent = bytearray()
        waiter = select.poll()
        waiter.register(self.socket, select.POLLOUT)
        while waiter.poll(500):
            rest = data[len(sent) % len(data) :]
            sent += rest[: self.socket.send(rest)]
            assert len(sent) < 200 << 20, "nothing pushes back"
        return bytes(sent)

    def shut(self):
        self.socket.shutdown(socket.SHUT_WR)

    def close(self):
        self.socket.close()

    def reset(self):
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close()


class Upstream:
    """Where the server would listen. Until `listen`, its port is held and refuses connections."""

    def __init__(self, cleanup):
        self.cleanup = cleanup
        self.socket = cleanup.enter_context(socket.socket())
        self.socket.bind(("127.0.0.1", 0))
        self.socket.settimeout(TIMEOUT)
        self.address = f"127.0.0.1:{self.socket.getsockname()[1]}"

    def listen(self):
        self.socket.listen(1024)
        return self

    def accept(self):
        return Wire(self.cleanup.enter_context(self.socket.accept()[0]))


class Call:
    """Both ends of one connection through the proxy."""

    def __init__(self, client, server):
        self.client, self.server = client, server

    def ask(self, data):
        self.client.pass_to(self.server, data)
        return self

    def answer(self, data):
        self.server.pass_to(self.client, data)
        return self

    def stream(self, *pieces):
        """Each as a chunk, after answer(stream_head())."""
        for piece in pieces:
            self.answer(replies.chunk(piece))
        return self

    def close(self):
        self.client.close()
        self.server.close()


class Proxy:
    def __init__(self, channel, log_path, upstream, *flags, env=None, prefix=()):
        self.log_path, self.upstream = log_path, upstream
        command = [*prefix, TOOL, "proxy", "--from", "0", "--to", upstream.address, *map(str, flags)]
        with log_path.open("wb") as log:
            self.process = subprocess.Popen(command, env=tool_environment(channel, log_path.parent, env), stderr=log)
        self.address = wait_until(self._announced_address)

    def _announced_address(self):
        found = re.search(r"relaying (\S+) to .*\n", self.log())
        assert found or self.process.poll() is None, self.log()
        return found and found[1]

    def log(self):
        return self.log_path.read_text()

    def wait_for_log(self, text):
        return wait_for_lines(self.log_path, text)

    def connect(self):
        """The client's end alone."""
        host, _, port = self.address.rpartition(":")
        client = self.upstream.cleanup.enter_context(
            socket.socket(socket.AF_UNIX if host == "unix" else socket.AF_INET)
        )
        client.connect(port if host == "unix" else (host, int(port)))
        return Wire(client)

    def open(self):
        return Call(self.connect(), self.upstream.accept())

    def post(self, path="/v1/chat/completions", headers=None, **body):
        """A request that has reached the server."""
        return self.open().ask(replies.request(path, {"messages": [], "model": "m", **body}, headers=headers))

    def exchange(self, reply, path="/v1/chat/completions", headers=None, **body):
        """Returns once a request and its whole reply have been relayed and recorded."""
        call = self.post(path, headers, **body).answer(reply)
        self.catch_up()
        call.close()

    def catch_up(self):
        """The proxy records a piece a little after it has sent it on, and before it passes on any end."""
        call = self.open()
        call.client.shut()
        assert call.server.read_to_end() == b""
        call.close()

    def stop(self, number=signal.SIGINT):
        """Under a sanitizer, a leak makes this fail."""
        if self.process.returncode is None:
            self.process.send_signal(number)
            assert self.process.wait(timeout=TIMEOUT) == 0, self.log()
