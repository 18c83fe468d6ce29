"""Context managers that are decorators too."""

from __future__ import annotations

import sys
from time import perf_counter
from typing import TYPE_CHECKING

from ._decorators import Function, wrap

if TYPE_CHECKING:
    from typing_extensions import Self

    from . import _native

Exceptions = type[BaseException] | tuple[type[BaseException], ...]


def outcome_of(exception: type[BaseException]) -> str:
    """How a request ended, given what left its with block."""
    # Before Python 3.11, these two have timeouts of their own.
    modules = sys.modules.get("asyncio"), sys.modules.get("concurrent.futures")
    if issubclass(exception, (TimeoutError, *(module.TimeoutError for module in modules if module))):
        return "timeout"
    # What is no Exception is a request to stop: CancelledError, GeneratorExit, KeyboardInterrupt.
    return "error" if issubclass(exception, Exception) else "cancelled"


class Timer:
    """Hands the seconds that a block took to a method of a metric, and keeps them in `duration`."""

    def __init__(self, metric: _native.Metric, method: str) -> None:
        self._metric = metric
        self._method = method
        self.duration: float | None = None

    def labels(self, /, *labelvalues: object, **labelkwargs: object) -> None:
        """Picks the child to record in, for labels that are known only inside the block."""
        self._metric = self._metric.labels(*labelvalues, **labelkwargs)

    def __enter__(self) -> Self:
        self._start = perf_counter()
        return self

    def __exit__(self, *exception: object) -> None:
        self.duration = perf_counter() - self._start
        getattr(self._metric, self._method)(self.duration)

    def __call__(self, function: Function) -> Function:
        return wrap(function, lambda: Timer(self._metric, self._method))


class InProgress:
    def __init__(self, gauge: _native.Gauge) -> None:
        self._gauge = gauge

    def __enter__(self) -> None:
        self._gauge.inc()

    def __exit__(self, *exception: object) -> None:
        self._gauge.dec()

    def __call__(self, function: Function) -> Function:
        return wrap(function, lambda: self)


class ExceptionCounter:
    def __init__(self, counter: _native.Counter, counted: Exceptions) -> None:
        self._counter = counter
        self._counted = counted

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, exception: BaseException | None, traceback: object) -> None:
        if isinstance(exception, self._counted):
            self._counter.inc()

    def __call__(self, function: Function) -> Function:
        return wrap(function, lambda: self)
