"""Gauge.set_function. The daemon cannot call into this process, so a thread sets those gauges."""

import contextlib
import os
import threading
import time
import weakref
from collections.abc import Callable

from . import _native, _series

PERIOD_SECONDS = 1.0

_sampled: weakref.WeakSet["Sampled"] = weakref.WeakSet()
_sampling_pid = 0


class Sampled:
    """A function that is sampled for as long as its gauge keeps this object."""

    def __init__(self, gauge: _native.Gauge, function: Callable[[], float]) -> None:
        self._gauge = weakref.ref(gauge)
        self._function = function
        self._has_failed = False
        self._is_paused = False
        with _series.lock:
            _sampled.add(self)
            start()

    def pause(self) -> bool:
        """Returns whether it was being sampled."""
        was_sampled = not self._is_paused
        self._is_paused = True
        return was_sampled

    def resume(self) -> None:
        self._is_paused = False

    def sample(self, *, report: bool) -> None:
        gauge = self._gauge()
        if gauge is None or gauge._removed or self._is_paused:
            return
        try:
            gauge.set(self._function())
        except Exception:
            gauge.set(float("nan"))
            if report and not self._has_failed:
                import logging

                self._has_failed = True
                logging.getLogger("infermeter").exception("The function of %s failed, so it reads NaN", gauge)


def start() -> None:
    """Gives this process its thread, if it has functions and none yet. Call it with the lock held."""
    global _sampling_pid
    if _sampled and _sampling_pid != os.getpid() and start_thread(_sample_forever, "infermeter-set_function"):
        _sampling_pid = os.getpid()


def start_thread(work: Callable[[], None], name: str) -> bool:
    """Fails while the interpreter shuts down, or at a limit on threads. A record must not raise for that."""
    with contextlib.suppress(RuntimeError):
        threading.Thread(target=work, name=name, daemon=True).start()
        return True
    return False


def _sample_all() -> None:
    with _series.lock:
        functions = list(_sampled)
    for function in functions:
        function.sample(report=True)


def _sample_forever() -> None:
    while True:
        time.sleep(PERIOD_SECONDS)
        _sample_all()
