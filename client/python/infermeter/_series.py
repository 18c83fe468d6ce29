"""The life of a series in this process's segment."""

import os
import threading
import weakref
from array import array
from collections.abc import Iterable, Sequence

from . import _environment, _native

# The values of infermeter_gauge_mode.
LAST, SUM, MIN, MAX, PER_PRODUCER = range(5)

# Guards every slow path. It is reentrant, since a signal handler or a finaliser may record.
lock = threading.RLock()


class Series:
    """Metrics with the same name and labels share one. Dropping it leaves the series in the daemon."""

    __slots__ = ("__weakref__", "preset", "ref")

    def __init__(self, ref: int, preset: float | None) -> None:
        self.ref = ref
        self.preset = preset  # what a gauge shows until it is set, here and in forked children


_held: weakref.WeakValueDictionary[int, Series] = weakref.WeakValueDictionary()
_opened = False
_forked = False


def encode(text: object) -> bytes:
    """Never fails on text. C strings cannot hold a NUL, and the daemon repairs lone surrogates."""
    return str(text).replace("\0", "\ufffd").encode("utf-8", "surrogatepass")


def open_handle() -> None:
    global _opened
    with lock:
        if not _opened:
            _environment.label_replica()
            _native.open_shared()
            _opened = True


def hold(
    kind: str,
    name: str,
    documentation: str,
    labels: Iterable[tuple[object, object]],
    *,
    mode: int = LAST,
    preset: float | None = None,
    bounds: Sequence[float] = (),
) -> Series:
    texts = [encode(text) for label in labels for text in label]
    with lock:
        open_handle()
        _preset_inherited_gauges()
        ref = _native.register(kind, encode(name), encode(documentation), texts, mode, array("d", bounds).tobytes())
        if preset is not None:
            _native.preset_gauge(ref, preset)
        return _held.setdefault(ref, Series(ref, preset))


def release(held: list[Series]) -> None:
    """Empties the list, and removes each series that nothing else in this process holds."""
    with lock:
        while held:
            ref = held.pop().ref
            if ref not in _held:
                _native.remove(ref)


def set_gauge(series: Series, value: float) -> None:
    with lock:
        _preset_inherited_gauges()
        series.preset = value
        _native.set_gauge(series.ref, value)


def _preset_inherited_gauges() -> None:
    global _forked
    with lock:
        if _forked:
            _forked = False
            for series in list(_held.values()):
                if series.preset is not None:
                    _native.preset_gauge(series.ref, series.preset)


def _after_fork() -> None:
    """The rest waits for the child's first record, so that a child that never records costs nothing."""
    global _forked, lock
    lock = threading.RLock()  # the thread that held it may not exist here
    _forked = True
    _native.call_before_next_record(_preset_inherited_gauges)


os.register_at_fork(after_in_child=_after_fork)
