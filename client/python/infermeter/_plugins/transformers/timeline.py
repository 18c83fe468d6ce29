"""What a generation thread is in the middle of."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from time import monotonic_ns
from typing import TYPE_CHECKING, NamedTuple

from ..wrappers import Around
from .engines import Engine, plugin

if TYPE_CHECKING:
    from ..._native import Span, Step


class Batch(NamedTuple):
    """The arguments of Step.batch()."""

    prefill_tokens: int = 0
    prefill_requests: int = 0
    decode_requests: int = 0
    draft_tokens: int = 0
    context_tokens: int = 0
    prefill_context_tokens: int = 0


class Timeline:
    """At most one phase and one step are open. Entering a phase ends the one before."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.meter = engine.meter
        self.step: Step | None = None
        self._phase: Span | None = None
        self.lane = ExitStack()  # it ends with the phase

    def enter(self, phase: str) -> None:
        self.leave_phase()
        self._phase = self.meter.phase(phase).__enter__()

    def leave_phase(self) -> None:
        self.lane.close()
        if self._phase:
            self._phase.__exit__(None, None, None)
            self._phase = None
        self.engine.flush()

    def begin_step(self, length: int, at: int | None = None) -> None:
        self.step = self.meter.step(length).begin(at)

    def end_step(self, batch: Batch) -> int:
        """Returns the time of its end."""
        now = monotonic_ns()
        if self.step:
            self.step.batch(*batch)
            self.step.end(now)
            self.step = None
            self.meter.sample_cpu_wait()
            self.meter.collect_lanes()
        return now

    def rest(self) -> None:
        """A step that had no result is not recorded."""
        self.step = None
        self.leave_phase()


class _OfThread(threading.local):
    timeline: Timeline | None = None


of_thread = _OfThread()


@contextmanager
def following(timeline: Timeline | None) -> Iterator[None]:
    """Has this thread's hooks record into `timeline`, or nowhere."""
    outer = of_thread.timeline
    of_thread.timeline = timeline
    try:
        yield
    finally:
        of_thread.timeline = outer
        if timeline:
            timeline.rest()


@plugin.around("torch._dynamo.convert_frame:_compile", for_health=True)
def _pause_for_compiling(*_: object, **__: object) -> Around:
    """With --compile, the first step of each new shape takes minutes."""
    if timeline := of_thread.timeline:
        with timeline.meter.pause("compile"):
            yield
