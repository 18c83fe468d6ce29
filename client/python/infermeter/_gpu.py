"""Lanes that the GPU times, with a pair of CUDA events on a stream. Nothing here waits for the GPU."""

from __future__ import annotations

import atexit
import os
from collections.abc import Callable
from threading import get_ident
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, TypeAlias

from . import _native
from ._decorators import Function, wrap

if TYPE_CHECKING:
    from typing_extensions import Self

# One for each thread that is inside a lane at the same moment. Each has 512 events.
_MOST_TIMERS = 32


class _TorchStream(Protocol):
    @property
    def cuda_stream(self) -> int: ...


class _StandardStream(Protocol):
    def __cuda_stream__(self) -> tuple[int, int]: ...


_Fixed: TypeAlias = _TorchStream | _StandardStream | int
Stream: TypeAlias = _Fixed | Callable[[], _Fixed]
_Bracket: TypeAlias = tuple[_native.GpuTimer, int]


def _address(stream: Any) -> int:
    address = getattr(stream, "cuda_stream", stream)
    if type(address) is not int and hasattr(stream, "__cuda_stream__"):
        address = stream.__cuda_stream__()[1]
    if type(address) is not int or address < 0:
        raise TypeError(f"a stream must be a CUDA stream, its address, or a function that returns one, not {stream!r}")
    return address


class Timers:
    """A meter's timers, by CUDA context. A thread has one for as long as it is inside a lane, so threads that come
    and go need no more of them."""

    # Those that have any. A meter's handle is never freed either.
    in_use: ClassVar[set[Timers]] = set()
    # CUDA does not work in the child of a process that has used it.
    is_forked = False

    def __init__(self) -> None:
        self._by_context: dict[int, list[_native.GpuTimer]] = {}
        self._open: list[_Bracket] = []  # of all threads, oldest first

    def begin(self, meter: _native.Meter, name: bytes, stream: int) -> _Bracket | None:
        # PyTorch makes a context only at a thread's first real work, so this is tried again each time.
        context = 0 if Timers.is_forked else _native.cuda_context()
        timers = self._by_context.setdefault(context, [])
        for timer in timers:
            if (lane := timer.begin(name, stream)) is not None:
                self._open.append((timer, lane))
                return timer, lane
        if context and len(timers) < _MOST_TIMERS:
            timers.append(meter._open_gpu_timer())
            Timers.in_use.add(self)
            return self.begin(meter, name, stream)
        meter._count_untimed()
        return None

    def end(self, timer: _native.GpuTimer, lane: int) -> None:
        timer.end(lane)
        self._open.remove((timer, lane))
        # Only this thread's timers answer, and the kernel tracer takes the lane of the last.
        for other, _ in self._open.copy():
            other.resume()

    def _all(self) -> list[_native.GpuTimer]:
        return [timer for timers in list(self._by_context.values()) for timer in timers]

    def collect(self) -> None:
        for timer in self._all():
            timer.collect()

    def close(self) -> None:
        for timer in self._all():
            timer.close()
        self._by_context.clear()
        Timers.in_use.discard(self)


class GpuLane:
    """Times what a with block, or each call of a function that it decorates, puts on a stream."""

    def __init__(self, meter: _native.Meter, timers: Timers, name: bytes, stream: Stream) -> None:
        self._meter = meter
        self._timers = timers
        self._name = name
        self._stream = stream if callable(stream) else _address(stream)
        # It may be kept, and entered by several threads or again before it is left.
        self._open: dict[int, list[_Bracket | None]] = {}

    def __enter__(self) -> Self:
        bracket = None
        if self._meter._times_lanes:
            stream = self._stream if isinstance(self._stream, int) else _address(self._stream())
            bracket = self._timers.begin(self._meter, self._name, stream)
        self._open.setdefault(get_ident(), []).append(bracket)
        return self

    def __exit__(self, *exception: object) -> None:
        # A generator may be resumed on another thread.
        thread = get_ident() if get_ident() in self._open else next(iter(self._open), None)
        if thread is None:
            return
        bracket = self._open[thread].pop()
        if not self._open[thread]:
            del self._open[thread]
        if bracket:
            self._timers.end(*bracket)

    def __call__(self, function: Function) -> Function:
        return wrap(function, lambda: GpuLane(self._meter, self._timers, self._name, self._stream))


@atexit.register
def _collect_all() -> None:
    for timers in list(Timers.in_use):
        timers.collect()


def _in_child() -> None:
    Timers.is_forked = Timers.is_forked or bool(Timers.in_use)


os.register_at_fork(after_in_child=_in_child)
