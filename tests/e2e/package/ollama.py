"""Plays Ollama and its client, one on each side of a proxy, so that a test can hold a stream open."""

import socket

from harness import replies
from harness.proxy import TIMEOUT, Wire

MODEL = "tiny:1b"
TOKENS = 7

REQUEST = replies.request("/api/chat", {"model": MODEL})
REPLY_START = replies.stream_head(replies.LINES) + replies.chunk(replies.line(replies.ollama("Hi", MODEL)))
REPLY_END = replies.chunk(replies.line(replies.ollama_done(3, TOKENS, model=MODEL))) + replies.LAST_CHUNK


class Ollama:
    """Listens at `address`. `new_socket` makes the sockets of both sides."""

    def __init__(self, address, cleanup, new_socket=socket.socket):
        self.cleanup = cleanup
        self.new_socket = new_socket
        self.listener = cleanup.enter_context(new_socket())
        self.listener.settimeout(TIMEOUT)
        self.listener.bind(address)
        self.listener.listen()

    def begin(self, proxy_address):
        """Starts a reply through the proxy. Returns the function that ends it."""
        client = Wire(self.cleanup.enter_context(self.new_socket()))
        client.socket.connect(proxy_address)
        server = Wire(self.cleanup.enter_context(self.listener.accept()[0]))
        client.pass_to(server, REQUEST)
        server.pass_to(client, REPLY_START)
        return lambda: server.pass_to(client, REPLY_END)

    def answer(self, proxy_address):
        self.begin(proxy_address)()
