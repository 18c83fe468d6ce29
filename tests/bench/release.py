"""The part `release`: each figure of our own, beside the last release's.

The machine's speed drifts, so the two versions take turns, and a row's ratio is the median of the
ratios within each pair of turns. Where a process happens to lie in memory matters too, so both are
started afresh several times.
"""

import json
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import work
from rig import BUILD, RELEASE, RELEASE_NAME, Daemon, daemon, duration, row

GOAL = 1.1

# Takes one turn, and returns the cost of each row.
Turn = Callable[[], dict[str, float]]

CALLS = {
    "observe": "One observation",
    "off": "A call at level off",
    "two_threads": "Two threads on one series",
    "add": "A counter increment",
    "mark": "A phase mark",
    "step": "Each call of a 256-request step",
    "set_sum": "Setting a sum, min or max gauge",
    "set_last": "Setting a last-written gauge",
    "daemon_observe": "Daemon CPU for an observation",
    "daemon_add": "Daemon CPU for an increment",
    "daemon_mark": "Daemon CPU for a phase",
    "daemon_step": "Daemon CPU for a step's call",
    "tail_p999": "p99.9 of a call, timer included",
    "tail_first": "A thread's first call, timer included",
}


def mib(value: float) -> str:
    return f"{value:.1f} MiB"


def of_a_core(share: float) -> str:
    return f"{share:.3%} of a core"


def versus(name: str, ours: Sequence[float], theirs: Sequence[float], show: Callable[[float], str]) -> None:
    ratios = [new / old for new, old in zip(ours, theirs, strict=True)]
    median = statistics.median(ratios)
    ratio = f"{median:.2f}x"
    if len(ratios) > 1:
        low, _, high = statistics.quantiles(ratios, n=4, method="inclusive")
        ratio += f" ({low:.2f} to {high:.2f})"
    released = f"{RELEASE_NAME}: {show(statistics.median(theirs))}"
    row(name, show(statistics.median(ours)), released, ratio, f"at most {GOAL}x", median <= GOAL)


def compare(
    prepare: Callable[[Daemon], Turn],
    starts: int,
    pairs: int,
    show: Callable[[float], str] = duration,
    drops_expected: bool = False,
) -> None:
    costs: dict[str, dict[Path, list[float]]] = defaultdict(lambda: defaultdict(list))
    for start in range(starts):
        builds = (BUILD, RELEASE) if start % 2 else (RELEASE, BUILD)
        with daemon(builds[0], drops_expected) as first, daemon(builds[1], drops_expected) as second:
            turns = [(d.build, prepare(d)) for d in (first, second)]
            for _ in range(pairs):
                for build, turn in turns:
                    for name, cost in turn().items():
                        costs[name][build].append(cost)
                turns.reverse()
    for name, by_build in costs.items():
        versus(name, by_build[BUILD], by_build[RELEASE], show)


def group_of_calls(group: str, d: Daemon) -> Turn:
    program = d.run(d.build / "bench/calls", d.process.pid)
    program.figures("calls")  # to warm up

    def turn() -> dict[str, float]:
        figures = program.figures(group)
        return {title: figures[name] for name, title in CALLS.items() if name in figures}

    return turn


def calls() -> None:
    compare(partial(group_of_calls, "calls"), starts=24, pairs=8)
    compare(partial(group_of_calls, "tails"), starts=8, pairs=4)


def drain() -> None:
    compare(partial(group_of_calls, "drain"), starts=12, pairs=2)


def recorder() -> None:
    def cost(d: Daemon) -> dict[str, float]:
        repeats = subprocess.check_output([d.build / "bench/recorder_cost"]).split()
        return {"The flight recorder's part in a span": statistics.median(map(float, repeats))}

    compare(lambda d: partial(cost, d), starts=1, pairs=20)


def python() -> None:
    def prepare(d: Daemon) -> Turn:
        d.environment["PYTHONPATH"] = f"{d.build}/python:{Path(__file__).parents[1]}"
        program, scraper = d.run(sys.executable, Path(__file__).with_name("python_calls.py")), d.scraper()

        def turn() -> dict[str, float]:
            scraper.scrape()  # which empties the ring
            return {f"Python: {name}": ns for name, ns in json.loads(program.again()).items()}

        return turn

    compare(prepare, starts=4, pairs=20)


def scrapes() -> None:
    def prepare(name: str, children: int, d: Daemon) -> Turn:
        load = d.load("groups", work.GROUPS_IN_10000_LINES)
        d.load("children", children)
        scraper = d.scraper()
        return lambda: {name: statistics.median(work.changed_scrapes(load, scraper, 10))}

    compare(partial(prepare, "A scrape of 10,000 changed lines over HTTP", 1), starts=4, pairs=30)
    compare(partial(prepare, "The same after 2,000 producers came and went", 2000), starts=2, pairs=50)


def upkeep() -> None:
    def scraped(d: Daemon) -> Turn:
        scrape = partial(work.changed_scrapes, d.load("groups", 125), d.scraper(), 1)
        return lambda: {"Scrapes of 2,800 changed lines every 50 ms": work.core_share(d, 0.5, scrape)}

    def idle(d: Daemon) -> Turn:
        for _ in range(8):
            d.load("groups", 10)
        time.sleep(2.5)  # until the daemon polls at its slowest
        return lambda: {"Idle, with 8 idle producers": work.core_share(d, 2)}

    compare(scraped, starts=2, pairs=8, show=of_a_core)
    compare(idle, starts=1, pairs=7, show=of_a_core)


def sustained() -> None:
    def prepare(d: Daemon) -> Turn:
        scrape = partial(work.changed_scrapes, d.load("groups", 125), d.scraper(), 1)

        def turn() -> dict[str, float]:
            steady = d.run(d.build / "bench/load", "steady", 2_000_000, 1)
            share = work.core_share(d, 1, scrape)
            steady.wait()
            steady.input.close()
            return {"2 million records a second, scraped every 50 ms": share}

        return turn

    compare(prepare, starts=2, pairs=5, show=of_a_core, drops_expected=True)


def waits() -> None:
    def stopped(d: Daemon) -> Turn:
        worst = partial(work.worst_scrape_with_the_producer_stopped, d.load("groups", 125), d.scraper())
        return lambda: {"Worst scrape with the producer stopped": worst()}

    def exporting(d: Daemon) -> Turn:
        d.load("groups", 7150)
        worst = partial(work.worst_healthz_during_exports, d, d.scraper())
        return lambda: {"Worst /healthz during exports of 50,000 series": worst()}

    compare(stopped, starts=6, pairs=40)  # a maximum scatters widely
    compare(exporting, starts=1, pairs=5)


def bursts() -> None:
    ours, theirs = work.largest_burst(BUILD), work.largest_burst(RELEASE)
    figures = f"{ours:,} observations", f"{RELEASE_NAME}: {theirs:,}"
    row("Largest burst held after an idle spell", *figures, goal="no smaller", met=ours >= theirs)


def memory() -> None:
    def one_engine(d: Daemon) -> Turn:
        return lambda: {"Peak memory with one engine": work.peak_mib_with_one_engine(d)}

    compare(one_engine, starts=1, pairs=1, show=mib)
    with daemon(BUILD, drops_expected=True) as new, daemon(RELEASE, drops_expected=True) as old:
        ours, theirs = work.peak_mib_with_100000_series(new, old)
    versus("Peak memory with 100,000 series, a tenth of them histograms", [ours], [theirs], mib)


def growth() -> None:
    peaks: dict[tuple[str, Path], float] = {}

    def prepare(what: str, d: Daemon) -> Turn:
        one_round = work.GROWTH[what](d, 10)

        def turn() -> dict[str, float]:
            cpu = work.cpu_for(d, one_round)
            peaks[what, d.build] = d.peak_mib()
            return {f"Ten times {what}: CPU for a round": cpu}

        return turn

    for what in work.GROWTH:
        compare(partial(prepare, what), starts=2, pairs=30)
        versus(f"Ten times {what}: memory", [peaks[what, BUILD]], [peaks[what, RELEASE]], mib)


PARTS = {
    part.__name__: part
    for part in (calls, drain, recorder, python, scrapes, upkeep, sustained, waits, bursts, memory, growth)
}


def release() -> None:
    for part in PARTS.values():
        part()
