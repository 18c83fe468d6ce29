"""Records the garbage collector's pauses."""

from __future__ import annotations

import gc
from collections.abc import Mapping
from time import monotonic_ns

from .._meter import Meter

# Young generations are collected hundreds of times a second, mostly in microseconds.
_SHORTEST_NS = 1_000_000
_FULL = 2


def watch_collections(meters: Mapping[tuple[str, str, int | None], Meter]) -> None:
    """Each full collection, and any other that takes a millisecond, is a pause named gc.

    `meters` are the process's own, by model, group and rank. Only each model's first records, since a model sums its
    members' pauses.
    """
    began = 0

    def note(stage: str, details: dict[str, int]) -> None:
        nonlocal began
        now = monotonic_ns()
        if stage == "start":
            began = now
        elif began and (now - began >= _SHORTEST_NS or details["generation"] == _FULL):
            firsts = {model: meter for (model, _, _), meter in reversed(list(meters.items()))}
            for meter in firsts.values():
                meter.pause("gc").record(began, now)

    gc.callbacks.append(note)
