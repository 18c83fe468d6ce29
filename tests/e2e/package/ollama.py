"""Plays Ollama and its client, one on each side of a proxy, so that a test can hold a stream open."""

import json
import socket

MODEL = "tiny:1b"
TOKENS = 7


def chunk(**fields):
    line = json.dumps({"model": MODEL, **fields}).encode() + b"\n"
    return b"%x\r\n%s\r\n" % (len(line), line)


BODY = json.dumps({"model": MODEL, "prompt": "Hello"}).encode()
REQUEST = b"POST /api/generate HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s" % (len(BODY), BODY)
REPLY_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: application/x-ndjson\r\nTransfer-Encoding: chunked\r\n\r\n"
REPLY_START = REPLY_HEAD + chunk(response="Hi", done=False)
REPLY_END = chunk(response="", done=True, done_reason="stop", prompt_eval_count=3, eval_count=TOKENS) + b"0\r\n\r\n"


def pass_through(data, sender, receiver):
    sender.sendall(data)
    received = b""
    while len(received) < len(data) and (more := receiver.recv(len(data))):
        received += more
    assert received == data


class Ollama:
    """Listens at `address`. `new_socket` makes the sockets of both sides."""

    def __init__(self, address, cleanup, new_socket=socket.socket):
        self.cleanup = cleanup
        self.new_socket = new_socket
        self.listener = self._keep(new_socket())
        self.listener.bind(address)
        self.listener.listen()

    def _keep(self, made):
        made.settimeout(20)
        return self.cleanup.enter_context(made)

    def begin(self, proxy_address):
        """Starts a reply through the proxy. Returns the function that ends it."""
        client = self._keep(self.new_socket())
        client.connect(proxy_address)
        client.sendall(REQUEST[:1])
        server = self._keep(self.listener.accept()[0])
        assert server.recv(1) == REQUEST[:1]
        pass_through(REQUEST[1:], client, server)
        pass_through(REPLY_START, server, client)
        return lambda: pass_through(REPLY_END, server, client)

    def answer(self, proxy_address):
        self.begin(proxy_address)()
