"""Carries what a loop's process knows of a request to the front end that records it.

An engine's own messages may have no times, and without a stream may say nothing until the end. Adding to them could
break the engine, so notes have a socket of their own. Neither side ever waits on it.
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

# A number for a request, a kind, a count, and a time.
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
    ROUTED = 6  # its count is the replica's number


def number_of(text: str) -> int:
    """For a request whose id is text."""
    return int.from_bytes(hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest(), "little")


def address(*identity: object) -> str:
    """Of the inbox that both sides know by these words."""
    return f"\0infermeter.notes.{hashlib.sha256(ascii(identity).encode()).hexdigest()[:32]}"


def _open() -> socket.socket:
    # A socket for datagrams may hold as few as ten.
    return socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET | socket.SOCK_NONBLOCK)


class Outbox:
    def __init__(self, to: str) -> None:
        self._socket = _open()
        self._unsent = bytearray()
        # Several threads may flush.
        self._sending = threading.Lock()
        # With nobody there, requests have the same counts and fewer times.
        with contextlib.suppress(OSError):
            self._socket.connect(to)

    def add(self, request: int, kind: Kind, count: int = 0, at: int | None = None) -> None:
        if len(self._unsent) < _MOST_UNSENT:
            self._unsent += _NOTE.pack(request, kind, count, at or monotonic_ns())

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
    """For the running event loop. It outlasts a sender's process, and hears from the next."""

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
            while self._accept():
                pass
            for sender in list(self._senders):
                self._read_from(sender)
        except Exception as error:
            self.close()  # or the loop would come back at once, for ever
            self._fail(error)

    def close(self) -> None:
        for each in [self._listener, *self._senders]:
            if each.fileno() >= 0 and not self._loop.is_closed():
                self._loop.remove_reader(each)
            each.close()
        self._senders.clear()

    def _watch(self, readable: socket.socket) -> None:
        # The loop keeps the context of this call, which would be some request's.
        contextvars.Context().run(self._loop.add_reader, readable, self.read)

    def _accept(self) -> bool:
        """Returns whether anybody was waiting."""
        try:
            sender, _ = self._listener.accept()
        except BlockingIOError:
            return False
        _, user, _ = _CREDENTIALS.unpack(sender.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size))
        if user != os.geteuid():
            sender.close()
            return True
        sender.setblocking(False)
        self._senders.append(sender)
        self._watch(sender)
        return True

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
