"""Tells the front end what only other processes know of a request: where it went, and when it ran.

SGLang's own messages have no times of preemptions, and no times at all without --enable-metrics. Adding to them
could break a front end that has lost a hook, so notes go by a datagram socket of their own. Nothing waits on it.
"""

from __future__ import annotations

import contextlib
import enum
import hashlib
import socket
import struct
from collections.abc import Iterator

# The hash of a request's id, a kind, and a time in nanoseconds or a replica's number.
_NOTE = struct.Struct("=QBq")
_LONGEST_DATAGRAM = 2048 * _NOTE.size


class Kind(enum.IntEnum):
    ROUTED = 1
    RUNNING = 2
    FIRST_TOKEN = 3
    PREEMPTED = 4


def key_of(text: str) -> int:
    """Any user can bind an abstract address, and an id can fetch a stored reply. So ids travel as hashes."""
    return int.from_bytes(hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest(), "little")


def _address(front_end_socket: str) -> str:
    """It is named after the socket on which that front end gets SGLang's outputs."""
    return f"\0infermeter.sglang.{key_of(front_end_socket):016x}"


def _open() -> socket.socket:
    return socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)


class Outbox:
    def __init__(self) -> None:
        self._socket = _open()
        self._unsent: dict[str, bytearray] = {}

    def add(self, front_end_socket: str, request_id: str, kind: Kind, value: int) -> None:
        unsent = self._unsent.setdefault(front_end_socket, bytearray())
        if len(unsent) < _LONGEST_DATAGRAM:
            unsent += _NOTE.pack(key_of(request_id), kind, value)

    def send(self) -> None:
        """What a busy front end has no room for goes with the next call."""
        for front_end_socket, unsent in list(self._unsent.items()):
            try:
                self._socket.sendto(unsent, _address(front_end_socket))
            except BlockingIOError:
                continue
            except OSError:  # it has gone, or is on another host, where these times would mean nothing
                pass
            del self._unsent[front_end_socket]


class Inbox:
    def __init__(self, front_end_socket: str) -> None:
        self.socket = _open()
        # Without notes, requests have fewer times and the same counts.
        with contextlib.suppress(OSError):
            self.socket.bind(_address(front_end_socket))

    def read(self) -> Iterator[tuple[int, int, int]]:
        while True:
            try:
                datagram = self.socket.recv(_LONGEST_DATAGRAM)
            except OSError:
                return
            if len(datagram) % _NOTE.size == 0:
                yield from _NOTE.iter_unpack(datagram)
