"""Engines' times, as the meter takes them."""

import time


def from_wall_clock(seconds: float) -> int:
    """A recent reading of time.time(). If the clock has been set back since, it counts as now."""
    return time.monotonic_ns() - max(time.time_ns() - int(seconds * 1e9), 0)


def from_monotonic(seconds: float) -> int:
    """A reading of time.monotonic() or time.perf_counter(), which on Linux are one clock."""
    return int(seconds * 1e9)
