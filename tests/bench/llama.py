"""What instrumenting costs llama.cpp's decoding. Usage: bench.py SECONDS MODEL [DRAFT_MODEL]"""

import math
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import BUILD, Daemon
from harness.common import environment

GOAL_PERCENT = 0.5
LEAST_PAIRS = 40


def measure(arguments):
    """(on, off) nanoseconds for each step, from a run that the daemon saw whole."""
    channel = f"bench-llama-{os.getpid()}"
    with tempfile.TemporaryDirectory() as folder:
        daemon = Daemon(channel, Path(folder) / "log")
        try:
            output = subprocess.check_output([BUILD / "tests/step_pairs", *arguments], env=environment(channel))
            scrape = daemon.scrape()
        finally:
            daemon.stop()
    *pairs, tokens = [tuple(map(int, line.split())) for line in output.splitlines()]
    records, dropped, invalid = scrape.ledger()
    counted = scrape("infermeter_generated_tokens_total")
    if dropped or invalid or tokens != (counted, counted):
        sys.exit(f"No result: {dropped} dropped, {invalid} invalid, {counted} tokens counted of {tokens}.")
    print(f"{counted:.0f} tokens each way; the daemon drained {records:.0f} records, and none was dropped")
    return pairs


def median_and_margin(values):
    """The margin is half of the median's 95% interval, from ranks alone: noise may have any shape."""
    ordered = sorted(values)
    rank = math.floor(len(ordered) / 2 - 0.98 * math.sqrt(len(ordered))) - 1
    return statistics.median(ordered), (ordered[-1 - rank] - ordered[rank]) / 2


def slowdown(pairs):
    """In percent: low, best and high estimates. The two orders are averaged, so that going first cancels out."""
    logs = [math.log(on / off) for on, off in pairs]
    medians, margins = zip(median_and_margin(logs[::2]), median_and_margin(logs[1::2]), strict=True)
    return [100 * math.expm1((sum(medians) + sign * math.hypot(*margins)) / 2) for sign in (-1, 0, 1)]


def main():
    pairs = measure(sys.argv[1:])
    if len(pairs) < LEAST_PAIRS:
        sys.exit(f"No result: only {len(pairs)} pairs. Raise LLAMA_SECONDS, or take a smaller model.")
    for name, times in zip(("instrumented", "level off"), zip(*pairs, strict=True), strict=True):
        lower, median, upper = (ns / 1e6 for ns in statistics.quantiles(times))
        print(f"{name:<13} {median:.3f} ms a step (quartiles {lower:.3f} to {upper:.3f})")
    low, best, high = slowdown(pairs)
    verdict = "met" if high < GOAL_PERCENT else "MISSED" if low >= GOAL_PERCENT else "UNRESOLVED, raise LLAMA_SECONDS"
    print(f"slower by     {best:+.2f}% (95% interval {low:+.2f}% to {high:+.2f}%, {len(pairs)} pairs)")
    print(f"goal          under {GOAL_PERCENT}%: {verdict}")


if __name__ == "__main__":
    main()
