"""The steps of a loop that may have several batches in flight."""

from __future__ import annotations

from .._meter import Meter
from .._native import Step

# The arguments of Step.batch(), in order.
Batch = tuple[int, int, int, int, int, int]


class Steps:
    """A step runs from the later of its submission and the previous result, to its own result. So none overlap."""

    def __init__(self, meter: Meter) -> None:
        self.in_flight: dict[int, Batch] = {}
        self._meter = meter
        self._step: Step | None = None

    def submit(self, key: int, batch: Batch, at: int | None = None) -> None:
        """`key` tells the batch from the others in flight."""
        if key in self.in_flight:  # the engine has thrown away what it had in flight
            self.forget()
        self.in_flight[key] = batch
        if not self._step:
            self._begin(at)

    def finish(self, key: int) -> None:
        if key not in self.in_flight:
            return
        now = self._meter.now()
        # If an earlier batch never had a result, the open step is that one's, and is let go.
        if self._step and next(iter(self.in_flight)) == key:
            self._step.end(now)
        self._step = None
        while key in self.in_flight:
            del self.in_flight[next(iter(self.in_flight))]
        if self.in_flight:
            self._begin(now)

    def forget(self) -> None:
        """A step that is let go while open records nothing."""
        self.in_flight.clear()
        self._step = None

    def _begin(self, at: int | None) -> None:
        self._step = self._meter.step().begin(at)
        self._step.batch(*next(iter(self.in_flight.values())))
