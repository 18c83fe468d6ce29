"""Records the garbage collector's pauses."""

import gc
import os
from time import monotonic_ns

from .._meter import Meter

# Young generations are collected hundreds of times a second, mostly in microseconds.
_SHORTEST_NS = 1_000_000
_FULL = 2


def watch_collections(meter: Meter) -> None:
    """Each full collection, and any other that takes a millisecond, is a pause named gc."""
    pause = meter.pause("gc")
    began = 0

    def note(stage: str, details: dict[str, int]) -> None:
        nonlocal began
        now = monotonic_ns()
        if stage == "start":
            began = now
        elif began and (now - began >= _SHORTEST_NS or details["generation"] == _FULL):
            pause.record(began, now)

    def stop() -> None:
        if note in gc.callbacks:
            gc.callbacks.remove(note)

    gc.callbacks.append(note)
    # A forked child that recorded would join its parent's group.
    os.register_at_fork(after_in_child=stop)
