"""Records the garbage collector's pauses."""

import gc
from collections.abc import Iterable
from time import monotonic_ns

from .._meter import Meter

# Young generations are collected hundreds of times a second, mostly in microseconds.
_SHORTEST_NS = 1_000_000
_FULL = 2


def watch_collections(meters: Iterable[Meter]) -> None:
    """Each full collection, and any other that takes a millisecond, is a pause named gc.

    `meters` is a live view of the process's own. Only the first records, since a model sums its members' pauses.
    """
    began = 0

    def note(stage: str, details: dict[str, int]) -> None:
        nonlocal began
        now = monotonic_ns()
        if stage == "start":
            began = now
        elif began and (now - began >= _SHORTEST_NS or details["generation"] == _FULL):
            for meter in list(meters)[:1]:
                meter.pause("gc").record(began, now)

    gc.callbacks.append(note)
