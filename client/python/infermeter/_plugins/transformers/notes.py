"""Carries what a model's process knows of a request to the API server that records it.

The server's own messages have no times, and without a stream they say nothing until the end. Adding to them could
break the server, so notes have a socket of their own. Neither side ever waits on it.
"""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import enum
import hashlib
import os
import socket
import struct
import threading
from collections.abc import Callable
from time import monotonic_ns

# The server's number for a request, a kind, a count of tokens, and a time.
_NOTE = struct.Struct("=QBQQ")
_LONGEST_PACKET = 1024 * _NOTE.size
_MOST_UNSENT = 64 * _LONGEST_PACKET
# A peer's pid, user and group.
_CREDENTIALS = struct.Struct("iII")


class Kind(enum.IntEnum):
    SCHEDULED = 1
    PROMPT = 2  # its count is of cached tokens
    PREEMPTED = 3
    OUTPUT = 4
    FINISHED = 5


def address(secret: str, model_id: str, api_server: int) -> str:
    """Each spelling of a model has a process, and numbers for its requests, of its own."""
    digest = hashlib.sha256(ascii((secret, model_id, api_server)).encode()).hexdigest()
    return f"\0infermeter.transformers.{digest[:32]}"


def _open() -> socket.socket:
    # A socket for datagrams may hold as few as ten.
    return socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET | socket.SOCK_NONBLOCK)


class Outbox:
    def __init__(self, to: str) -> None:
        self._socket = _open()
        self._unsent = bytearray()
        # A transcription runs beside the batching loop, and flushes too.
        self._sending = threading.Lock()
        # With nobody there, requests have the same counts and fewer times.
        with contextlib.suppress(OSError):
            self._socket.connect(to)

    def add(self, request: int, kind: Kind, count: int = 0) -> None:
        if len(self._unsent) < _MOST_UNSENT:
            self._unsent += _NOTE.pack(request, kind, count, monotonic_ns())

    def flush(self) -> None:
        """What a busy server has no room for goes with the next call."""
        try:
            with self._sending:
                while self._unsent:
                    sent = self._socket.send(self._unsent[:_LONGEST_PACKET], socket.MSG_NOSIGNAL)
                    del self._unsent[:sent]
        except BlockingIOError:
            return
        except OSError:
            self._unsent.clear()


class Inbox:
    """For the running event loop. It outlasts a model's process, and hears from the next."""

    def __init__(self, at: str, take: Callable[[int, int, int, int], None], fail: Callable[[Exception], None]) -> None:
        self._take = take
        self._fail = fail
        self._loop = asyncio.get_running_loop()
        self._senders: list[socket.socket] = []
        self._listener = _open()
        self._listener.bind(at)
        self._listener.listen()
        self._watch(self._listener)

    def read(self) -> None:
        """Takes all that has come."""
        try:
            self._accept()
            for sender in list(self._senders):
                self._read_from(sender)
        except Exception as error:
            # Or the loop would come back at once, for ever.
            for each in [self._listener, *self._senders]:
                self._loop.remove_reader(each)
            self._fail(error)

    def _watch(self, readable: socket.socket) -> None:
        # The loop keeps the context of this call, which would be some request's.
        contextvars.Context().run(self._loop.add_reader, readable, self.read)

    def _accept(self) -> None:
        try:
            sender, _ = self._listener.accept()
        except BlockingIOError:
            return
        _, user, _ = _CREDENTIALS.unpack(sender.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size))
        if user != os.geteuid():
            sender.close()
            return
        sender.setblocking(False)
        self._senders.append(sender)
        self._watch(sender)

    def _read_from(self, sender: socket.socket) -> None:
        try:
            while packet := sender.recv(_LONGEST_PACKET):
                for note in _NOTE.iter_unpack(packet):
                    self._take(*note)
        except BlockingIOError:
            return
        self._loop.remove_reader(sender)
        self._senders.remove(sender)
        sender.close()
