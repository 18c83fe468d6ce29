"""For each line of input, times python_client.py's cases once. The answer is their nanoseconds, by name, as JSON."""

import json
import sys

from python_client import CASES, UNROLLED, timer

import infermeter


def main() -> None:
    timers = [(case, timer(case, infermeter)) for case in CASES]
    for _ in sys.stdin:
        taken = {case.work: loop.timeit(case.calls // UNROLLED) / case.calls * 1e9 for case, loop in timers}
        print(json.dumps(taken), flush=True)


if __name__ == "__main__":
    main()
