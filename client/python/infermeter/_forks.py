"""Carries gauges over a fork, so that a child goes on from its parent's values.

In prometheus_client's multiprocess mode a child starts each Gauge from 0, and so it does here.
"""

from __future__ import annotations

import os
import threading
import weakref
from typing import TYPE_CHECKING

from . import _native, _sampler, _series, _sums

if TYPE_CHECKING:
    from ._instruments import Gauge

_OLDEST_STAMP = 1

# The gauges that were made in multiprocess mode, by reference.
restarting: weakref.WeakValueDictionary[int, Gauge] = weakref.WeakValueDictionary()


class _Gauges(threading.local):
    """Read for the fork that this thread is making, as the child cannot see its parent's segment."""

    read: list[tuple[int, int, float, int]] | None = None


_gauges = _Gauges()
_inherited: list[tuple[int, int, float, int]] = []


def _before_fork() -> None:
    # A process that has recorded nothing since its own fork passes on what it inherited.
    _gauges.read = None if _series.awaits_first_record() else _native.read_gauges()
    _sums.before_fork()


def _in_parent() -> None:
    _gauges.read = None


def _in_child() -> None:
    _series.restart_in_child(_join_gauges)
    read = _gauges.read or []
    _gauges.read = None
    for ref, mode, value, stamp in read:
        gauge = restarting.get(ref)
        if gauge is not None:
            gauge._sampled = None
        _inherited.append((ref, mode, value, stamp) if gauge is None else (ref, mode, 0.0, _OLDEST_STAMP))
    _sums.in_child({ref: value for ref, mode, value, _ in read if mode == _series.SUM})


def _join_gauges() -> None:
    while _inherited:
        ref, mode, value, stamp = _inherited.pop()
        # The parent's stamp comes too, so that an inherited value never passes for a later write.
        _native.preset_gauge(ref, 0.0 if mode == _series.SUM else value, stamp)
    _sums.take_over()
    _sampler.start()


def watch() -> None:
    os.register_at_fork(before=_before_fork, after_in_parent=_in_parent, after_in_child=_in_child)
