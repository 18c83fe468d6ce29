"""The life of a series in this process's segment."""

import threading
import weakref
from array import array
from collections.abc import Callable, Iterable, Sequence

from . import _environment, _native

# The values of infermeter_gauge_mode.
LAST, SUM, MIN, MAX, PER_PRODUCER = range(5)

# Guards every slow path. It is reentrant, since a signal handler or a finaliser may record.
lock = threading.RLock()


class Series:
    """Metrics with the same name and labels share one. Dropping it leaves the series in the daemon."""

    __slots__ = ("__weakref__", "ref")

    def __init__(self, ref: int) -> None:
        self.ref = ref


_held: weakref.WeakValueDictionary[int, Series] = weakref.WeakValueDictionary()
_opened = False
_deferred: Callable[[], None] | None = None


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
        _do_deferred()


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
    """`preset` is what a gauge shows until it is set."""
    texts = [encode(text) for label in labels for text in label]
    with lock:
        open_handle()
        ref = _native.register(kind, encode(name), encode(documentation), texts, mode, array("d", bounds).tobytes())
        if preset is not None:
            _native.preset_gauge(ref, preset)
        return _held.setdefault(ref, Series(ref))


def release(held: list[Series]) -> None:
    """Empties the list, and removes each series that nothing else in this process holds."""
    with lock:
        while held:
            ref = held.pop().ref
            if ref not in _held:
                _native.remove(ref)


def set_gauge(series: Series, value: float) -> None:
    with lock:
        _do_deferred()
        _native.set_gauge(series.ref, value)


def restart_in_child(work: Callable[[], None]) -> None:
    """The work waits for the child's first record, so that a child that never records makes no segment."""
    global _deferred, lock
    lock = threading.RLock()  # the thread that held it may not exist here
    _deferred = work
    _native.call_before_next_record(_do_deferred)


def awaits_first_record() -> bool:
    return _deferred is not None


def _do_deferred() -> None:
    global _deferred
    with lock:
        work = _deferred
        _deferred = None
        if work:
            try:
                work()
            finally:
                _native.call_before_next_record(None)
