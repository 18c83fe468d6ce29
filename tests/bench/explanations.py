"""What it costs the daemon to explain every request. The figures are all its CPU, and not the explanation's alone."""

import statistics
import sys
from collections import defaultdict

from rig import BUILD, Daemon, Scraper, Worker, daemon, duration, row, summary
from work import cpu_for, curl

STEPS = 2000  # in a round, whose records must fit a ring
BATCHES = (1, 32, 1024)
GOAL_NS = 1000
OPEN_REQUESTS = 100_000


def start_engine(d: Daemon, batch: int, waiting: int = 0) -> Worker:
    engine = d.run(BUILD / "bench/engine_load", batch, waiting)
    engine.wait()
    return engine


def cpu_for_each_step(d: Daemon, engine: Worker, scraper: Scraper, steps: int, ending: int) -> float:
    """A reply waits for the rings to be drained."""
    return cpu_for(d, lambda: (engine.again(f"{steps} {ending}"), scraper.scrape(b"/snapshot?section=daemon"))) / STEPS


def cpu() -> None:
    for batch in BATCHES:
        t: dict[str, list[float]] = defaultdict(list)
        with daemon() as d:
            engine, scraper = start_engine(d, batch), d.scraper()
            for _ in range(50):
                idle, bare, full = (cpu_for_each_step(d, engine, scraper, *r) for r in ((0, 0), (STEPS, 0), (STEPS, 1)))
                t["step"].append(bare - idle)
                t["request"].append(full - bare)
        for what, costs in t.items():
            costs = costs[10:]  # by then the daemon forgets a request for each that it keeps
            met = statistics.median(costs) <= GOAL_NS
            row(f"Daemon CPU for a {what}, in a batch of {batch:,}", summary(costs), goal="at most 1 µs", met=met)


def many_open() -> None:
    """They stay open while ten times as many come and go."""
    with daemon() as d:
        d.environment["INFERMETER_RING_KB"] = "16384"
        engine, scraper = start_engine(d, 256, OPEN_REQUESTS - 256), d.scraper()
        sizes = []
        for _ in range(2):
            for _ in range(125):
                cpu_for_each_step(d, engine, scraper, STEPS, 2)
            sizes.append(d.status_mib("RssAnon"))
        if (shown := d.snapshot()["models"][0]["requests"]["open"]) != OPEN_REQUESTS:
            sys.exit(f"the daemon shows {shown} open requests, so this run's figures mean nothing")
        waits = []
        with curl(d, ["/requests?outcome=open&order=slowest&summary=true", "/requests?limit=20000"] * 3) as queries:
            while queries.poll() is None:
                waits.append(scraper.scrape(b"/healthz"))
    half, whole = sizes
    work = f"Private memory with {OPEN_REQUESTS:,} open requests, after a million others"
    peer, ratio = f"after half as many: {half:.1f} MiB", f"{whole / half:.2f}x"
    row(work, f"{whole:.1f} MiB", peer, ratio, "at most 1.05x", whole <= 1.05 * half)
    row("Worst /healthz during queries of them", duration(max(waits)), goal="under 100 ms", met=max(waits) < 1e8)


def explanations() -> None:
    cpu()
    many_open()
