"""Prints the benchmark table. Usage: run.py BUILD RELEASE_BUILD [PART]..."""

import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

import fastest
import release
import stalls
from aging import aging
from explanations import explanations
from history import history
from languages import languages
from otlp import otlp
from proxy import proxy
from rig import BUILD, daemon, duration, faster, row, summary, within
from work import (
    GROUPS_IN_10000_LINES,
    GROWTH,
    changed_scrapes,
    core_share,
    cpu_for,
    ended_models,
    largest_burst,
    peak_mib_with_100000_series,
    peak_mib_with_one_engine,
    worst_healthz_during_exports,
    worst_scrape_with_the_producer_stopped,
)


def calls() -> None:
    t: dict[str, list[float]] = defaultdict(list)
    with daemon() as d:
        program = d.run(BUILD / "bench/calls", d.process.pid)
        for groups in [*["calls peers"] * 8, "drain"] * 8 + ["tails peer_tails"]:
            for name, ns in program.figures(groups).items():
                t[name].append(ns)
    recorder = subprocess.run([BUILD / "bench/recorder_cost"], capture_output=True, text=True, check=True)

    faster("One observation", t["observe"], "prometheus-cpp", t["peer_observe"], 5)
    within("One observation", t["observe"], "bare ring write", t["bare"], 2)
    faster("One observation", t["observe"], "atomic histogram", t["atomic"])
    if t["otel_observe"]:
        faster("One observation", t["observe"], "OpenTelemetry C++", t["otel_observe"])
    else:
        row("One observation", summary(t["observe"]), "OpenTelemetry C++: not run, as OTEL_PREFIX is not set")
    within("A call at level off", t["off"], "bare ring write", t["bare"], 1)
    faster("Two threads on one series", t["two_threads"], "prometheus-cpp", t["peer_two_threads"], 10)
    faster("A counter increment", t["add"], "prometheus-cpp", t["peer_add"], 1)
    within("A phase mark", t["mark"], "clock read", t["clock"], 1.25)
    within("Each call of a 256-request step", t["step"], "bare ring write", t["bare"], 5)
    faster("Setting a sum, min or max gauge", t["set_sum"], "prometheus-cpp", t["peer_set"])
    faster("Setting a last-written gauge", t["set_last"], "prometheus-cpp", t["peer_set"])
    both = [cost + statistics.median(t["observe"]) for cost in t["daemon_observe"]]
    faster("Host and daemon CPU for an observation", both, "prometheus-cpp", t["peer_observe"], 1)
    for name, what in [
        ("observe", "an observation"),
        ("add", "an increment"),
        ("mark", "a phase"),
        ("step", "a step's call"),
    ]:
        row(f"Daemon CPU for {what}", summary(t[f"daemon_{name}"]))
    row("The flight recorder's part in a span", summary([float(line) for line in recorder.stdout.split()]))
    for name, what in [
        ("p999", "p99.9 of a call"),
        ("worst", "Worst of a million calls"),
        ("first", "A thread's first call"),
    ]:
        ours, peer, empty = (duration(t[f"{who}_{name}"][0]) for who in ("tail", "peer_tail", "empty_tail"))
        row(f"{what}, timer included", ours, f"prometheus-cpp: {peer}; no call: {empty}")


def scrapes() -> None:
    t: dict[str, list[float]] = defaultdict(list)
    with daemon() as fresh, daemon() as worn:
        rigs = {name: (d.load("groups", GROUPS_IN_10000_LINES), d) for name, d in (("fresh", fresh), ("worn", worn))}
        fresh.load("children", 1)
        worn.load("children", 2000)
        cpp = fresh.run(BUILD / "bench/peer_render", GROUPS_IN_10000_LINES)
        python = fresh.run(sys.executable, Path(__file__).with_name("peer_python.py"), GROUPS_IN_10000_LINES)
        python.again()
        scrapers = {name: d.scraper() for name, (_, d) in rigs.items()}
        for repeat in range(20):
            t["python"].append(float(python.again()))
            for _ in range(5):
                render, copy = cpp.again().split()
                t["cpp"].append(float(render))
                t["copy"].append(float(copy))
            for name in sorted(rigs, reverse=repeat % 2 == 1) * 5:
                t[name] += changed_scrapes(rigs[name][0], scrapers[name], 10)
        work = f"A scrape of {scrapers['fresh'].lines():,} changed lines over HTTP"
    faster(work, t["fresh"], "prometheus-cpp, render only", t["cpp"], 10)
    faster(work, t["fresh"], "prometheus_client, 8 processes", t["python"], 100)
    within(work, t["fresh"], "plain copy", t["copy"])
    within("The same after 2,000 producers came and went", t["worn"], "before", t["fresh"], 1.1)


def upkeep() -> None:
    with daemon() as d:
        load, scraper = d.load("groups", 125), d.scraper()
        share = statistics.median(core_share(d, 3, lambda: changed_scrapes(load, scraper, 1)) for _ in range(5))
        work = f"Scrapes of {scraper.lines():,} changed lines every 50 ms"
        row(work, f"{share:.2%} of a core", goal="under 1%", met=share < 0.01)
    with daemon() as d:
        for _ in range(8):
            d.load("groups", 10)
        time.sleep(3)
        share = statistics.median(core_share(d, 4) for _ in range(3))
        row("Idle, with 8 idle producers", f"{share:.3%} of a core", goal="under 0.2%", met=share < 0.002)


def latency() -> None:
    with daemon() as d:
        worst = worst_scrape_with_the_producer_stopped(d.load("groups", 125), d.scraper())
        row("Worst scrape with the producer stopped", duration(worst), goal="under 100 ms", met=worst < 1e8)
    with daemon() as d:
        d.load("groups", 7150)
        worst = worst_healthz_during_exports(d, d.scraper())
        row("Worst /healthz during exports of 50,000 series", duration(worst), goal="under 100 ms", met=worst < 1e8)
    for case in stalls.PARTS.values():
        case()


def sustained() -> None:
    with daemon(drops_expected=True) as d:
        series, scraper = d.load("groups", 125), d.scraper()
        steady = d.run(BUILD / "bench/load", "steady", 2_000_000, 60)
        share = core_share(d, 60, lambda: changed_scrapes(series, scraper, 1))
        steady.wait()
        applied, dropped = (d.losses()[key] for key in ("records_applied", "records_dropped"))
        result = f"{dropped:,} of {applied + dropped:,} dropped; {share:.1%} of a core"
        row("2 million records a second for a minute, scraped every 50 ms", result, goal="no drops", met=not dropped)


def bursts() -> None:
    row("Largest burst held after an idle spell", f"{largest_burst(BUILD):,} observations")


def memory() -> None:
    with daemon() as d:
        peak = peak_mib_with_one_engine(d)
        row("Peak memory with one engine", f"{peak:.1f} MiB", goal="under 16 MiB", met=peak < 16)
    with daemon(drops_expected=True) as d:
        (peak,) = peak_mib_with_100000_series(d)
        work = "Peak memory with 100,000 series, a tenth of them histograms"
        row(work, f"{peak:.0f} MiB", goal="under 256 MiB", met=peak < 256)


def growth() -> None:
    """The daemon's CPU for one round of work, and its memory, at one size and at ten times that."""
    for what, prepare in GROWTH.items():
        cpu: dict[int, list[float]] = defaultdict(list)
        with daemon() as small, daemon() as large:
            rounds = {1: (small, prepare(small, 1)), 10: (large, prepare(large, 10))}
            for _ in range(25):
                for scale, (d, work) in rounds.items():
                    cpu[scale].append(cpu_for(d, work))
            at_1, at_10 = small.peak_mib(), large.peak_mib()
        within(f"Ten times {what}: CPU for a round", cpu[10], "at 1x", cpu[1], 10)
        row(
            f"Ten times {what}: memory",
            f"{at_10:.1f} MiB",
            f"at 1x: {at_1:.1f} MiB",
            f"{at_10 / at_1:.2f}x",
            "at most 10x",
            at_10 <= 10 * at_1,
        )


def scaling() -> None:
    cpu: dict[int, list[float]] = defaultdict(list)
    with daemon() as small, daemon() as large:
        rounds = {}
        for models, d in ((205, small), (2048, large)):
            ended_models(d, models)
            rounds[models] = (d, partial(d.scraper().scrape, b"/snapshot"))
        for _ in range(11):
            for models, (d, work) in rounds.items():
                cpu[models].append(cpu_for(d, work))
    within("CPU for /snapshot with 2,048 ended models", cpu[2048], "with 205", cpu[205], 12)


def main() -> None:
    whole = (
        calls,
        fastest.fastest,
        languages,
        scrapes,
        upkeep,
        latency,
        sustained,
        bursts,
        memory,
        growth,
        scaling,
        explanations,
        history,
        otlp,
        proxy,
        release.release,
    )
    parts: dict[str, Callable[[], None]] = {part.__name__: part for part in whole}
    chosen = sys.argv[3:] or list(parts)
    parts["aging"] = aging  # too long to run unasked
    parts |= {f"fastest:{name}": part for name, part in fastest.PARTS.items()}
    parts |= {f"latency:{name}": part for name, part in stalls.PARTS.items()}
    parts |= {f"release:{name}": part for name, part in release.PARTS.items()}
    if unknown := set(chosen) - set(parts):
        sys.exit(f"no part is named {', '.join(unknown)}; there are {', '.join(parts)}")
    print("| Work | infermeter | Peer | Ratio | Goal | Met |\n|---|---|---|---|---|---|")
    for name in chosen:
        parts[name]()


if __name__ == "__main__":
    main()
