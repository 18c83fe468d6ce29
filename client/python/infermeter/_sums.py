"""Hands a process's part of each summed gauge to the child that replaces it, as in daemonising.

A child starts such a gauge from 0, or the parent's part would count twice. It takes that part over only
when the parent has ended, and only if it is the parent's last child, so that no sibling takes it too.
"""

from __future__ import annotations

import contextlib
import itertools
import math
import mmap
import os
import threading
import time
import weakref
from typing import TYPE_CHECKING, NamedTuple

from . import _native, _sampler, _series

if TYPE_CHECKING:
    from ._instruments import Gauge

# A parent that lives longer went on with its own work, and the values from the fork are out of date.
HANDOVER_SECONDS = 10.0
_POLL_SECONDS = 0.02
_NUMBER_BYTES = 8


class _Fork(NamedTuple):
    parent: int
    number: bytes
    latest_number: mmap.mmap  # the parent shares it with all its children
    deadline: float


class _Part(NamedTuple):
    ref: int
    value: float
    sets: int


class _Forking(threading.local):
    fork: _Fork | None = None


gauges: weakref.WeakValueDictionary[int, Gauge] = weakref.WeakValueDictionary()

_forking = _Forking()
_numbers = itertools.count(1)
_latest_number: mmap.mmap | None = None
_ancestors: list[tuple[_Fork, list[_Part]]] = []  # the parent is last


def before_fork() -> None:
    global _latest_number
    _forking.fork = None
    if _latest_number is None and not gauges:
        return
    if _latest_number is None:
        _latest_number = mmap.mmap(-1, _NUMBER_BYTES)
    number = next(_numbers).to_bytes(_NUMBER_BYTES, "little")
    _latest_number[:] = number
    _forking.fork = _Fork(os.getpid(), number, _latest_number, time.monotonic() + HANDOVER_SECONDS)


def in_child(values: dict[int, float]) -> None:
    """Notes what the parent had in each gauge, by reference."""
    global _latest_number
    _latest_number = None
    parts = []
    for ref, value in values.items():
        gauge = gauges.get(ref)
        if gauge is None:
            continue
        was_sampled = gauge._sampled is not None and gauge._sampled.pause()
        if value or was_sampled:
            parts.append(_Part(ref, value, gauge._sets))
    # From a new pid namespace the parent cannot be seen, and would pass for ended.
    if _forking.fork is None or os.getppid() == 0:
        _ancestors.clear()
    elif parts or _ancestors:
        _ancestors.append((_forking.fork, parts))


def take_over() -> None:
    """For a child's first record. A parent that is replaced may not have ended quite yet."""
    if _take_from_ended():
        _sampler.start_thread(_await_ends, "infermeter-handover")


def _await_ends() -> None:
    while _take_from_ended():
        time.sleep(_POLL_SECONDS)


def _take_from_ended() -> bool:
    """Returns whether there is more to wait for."""
    with _series.lock:
        while _ancestors:
            fork, parts = _ancestors[-1]
            has_ended = _has_ended(fork.parent)  # first: after that, the number cannot change
            is_last_child = fork.latest_number[:] == fork.number
            if is_last_child and has_ended:
                _ancestors.pop()
                _take(parts)
            elif is_last_child and time.monotonic() < fork.deadline:
                return True
            else:
                _ancestors.clear()
        return False


def _take(parts: list[_Part]) -> None:
    for part in parts:
        gauge = gauges.get(part.ref)
        # A value that was set since the fork has replaced the parent's.
        if gauge is None or gauge._removed or gauge._ref != part.ref or gauge._sets != part.sets:
            continue
        if math.isfinite(part.value):
            gauge.inc(part.value)
        else:
            _native.set_gauge(part.ref, part.value)
        if gauge._sampled is not None:
            gauge._sampled.resume()


def _has_ended(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return True
    except PermissionError:
        pass  # the child has changed its user
    # One that nobody has waited for still has its pid.
    with contextlib.suppress(OSError), open(f"/proc/{pid}/stat", "rb") as stat:
        return stat.read().rpartition(b") ")[2].startswith(b"Z")
    return False
