"""How much slower work is with measuring on, from (on, off) pairs of times whose order alternates."""

import math
import statistics
import sys

GOAL_PERCENT = 0.5
LEAST_PAIRS = 40


def median_and_margin(values: list[float]) -> tuple[float, float]:
    """The margin is half of the median's 95% interval, from ranks alone: noise may have any shape."""
    ordered = sorted(values)
    rank = math.floor(len(ordered) / 2 - 0.98 * math.sqrt(len(ordered))) - 1
    return statistics.median(ordered), (ordered[-1 - rank] - ordered[rank]) / 2


def slowdown(pairs: list[tuple[int, int]]) -> list[float]:
    """In percent: low, best and high estimates. The two orders are averaged, so that going first cancels out."""
    logs = [math.log(on / off) for on, off in pairs]
    medians, margins = zip(median_and_margin(logs[::2]), median_and_margin(logs[1::2]), strict=True)
    return [100 * math.expm1((sum(medians) + sign * math.hypot(*margins)) / 2) for sign in (-1, 0, 1)]


def report(pairs: list[tuple[int, int]], work: str, duration_setting: str) -> None:
    """The times are in nanoseconds."""
    if len(pairs) < LEAST_PAIRS:
        sys.exit(f"No result: only {len(pairs)} pairs. Raise {duration_setting}.")
    for name, times in zip(("on", "off"), zip(*pairs, strict=True), strict=True):
        lower, median, upper = (ns / 1e6 for ns in statistics.quantiles(times))
        print(f"{name:<10} {median:.3f} ms {work} (quartiles {lower:.3f} to {upper:.3f})")
    low, best, high = slowdown(pairs)
    verdict = (
        "met" if high < GOAL_PERCENT else "MISSED" if low >= GOAL_PERCENT else f"UNRESOLVED, raise {duration_setting}"
    )
    print(f"slower by  {best:+.2f}% (95% interval {low:+.2f}% to {high:+.2f}%, {len(pairs)} pairs)")
    print(f"goal       under {GOAL_PERCENT}%: {verdict}")
