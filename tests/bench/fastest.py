"""The cheapest ways to record, beside the fastest peers and the last release."""

import os
import statistics
import sys
from collections import defaultdict
from pathlib import Path

from rig import BUILD, RELEASE, RELEASE_NAME, Daemon, Worker, daemon, faster, row, summary, within
from work import changed_scrapes, core_share

BURSTS, STEPS_IN_A_BURST = 40, 128


def with_daemon(host: list[float], drain: list[float]) -> list[float]:
    return [cost + statistics.median(host) for cost in drain]


def peers() -> None:
    program = BUILD / "bench/fastest"
    if not program.exists():
        row("Beside HdrHistogram_c and Quill", "not run: install micromamba, or set PEERS_PREFIX")
        return
    t: dict[str, list[float]] = defaultdict(list)
    # Where a process happens to lie in memory matters, so it is started afresh.
    for _ in range(8):
        with daemon() as d:
            worker = d.run(program, d.process.pid)
            worker.figures("calls")  # to warm up
            for groups in [*["calls"] * 8, "drain", "lengths"]:
                for name, ns in worker.figures(groups).items():
                    t[name].append(ns)
            phases = d.snapshot()["models"][0]["phases"]
            by_cycles, by_clock = (phases[name]["since_start"]["sum_seconds"] for name in ("by_cycles", "by_clock"))
            t["error"].append(abs(by_cycles / by_clock - 1))

    hdr = "HdrHistogram_c"
    faster("One observation, in the host", t["observe"], hdr, t["peer_observe"], 2)
    faster("The same, host and daemon together", with_daemon(t["observe"], t["daemon_observe"]), hdr, t["peer_observe"])
    within("A value in bulk, in the host", t["bulk"], "bare ring write", t["bare"], 1)
    faster("The same, host and daemon together", with_daemon(t["bulk"], t["daemon_bulk"]), hdr, t["peer_observe"], 2)
    if not all(t["uses_counter"]):
        row("A phase mark by the cycle counter", "not run: this kernel keeps time by another source")
        return
    faster("A phase mark by the cycle counter", t["mark"], "Quill", t["peer_mark"], 1)
    if t["counter"]:
        within("A phase mark by the cycle counter", t["mark"], "reading the counter", t["counter"])
    row("Daemon CPU for such a phase", summary(t["daemon_mark"]))
    worst = max(t["error"])
    row("Its lengths, against the clock's", f"within {worst:.4%}", goal="within 0.1%", met=worst <= 0.001)


def cost_of_a_step(d: Daemon, engine: Worker) -> tuple[float, float]:
    """The host's and the daemon's. The daemon polls by itself, and nothing else is asked of it."""
    before, times = d.cpu_ns(), []
    for _ in range(BURSTS):
        times.append(float(engine.again()))
        d.wait_until_drained()
    return statistics.median(times), (d.cpu_ns() - before) / (BURSTS * STEPS_IN_A_BURST)


def require_explained(d: Daemon) -> None:
    (model,) = d.snapshot()["models"]
    latest = d.get("/requests?order=latest&limit=100")["requests"]
    if not model["requests"]["duration"]["since_start"]["count"] or not all(
        request["id"] and request["time_seconds"].get("other", 0) < request["duration_seconds"] / 100
        for request in latest
    ):
        sys.exit("some requests were not explained, so this run's times mean nothing")


def steps() -> None:
    for tokens in (256, 1024):
        ways: dict[str, tuple[Path, list[str]]] = {
            "bulk": (BUILD, []),
            "singly": (BUILD, ["singly"]),
            "old": (RELEASE, []),
        }
        costs: dict[str, list[tuple[float, float]]] = defaultdict(list)
        for _ in range(5):
            for way, (build, flags) in ways.items():
                with daemon(build) as d:
                    engine = d.run(build / "bench/step_load", tokens, *flags)
                    for core, pid in zip(
                        sorted(os.sched_getaffinity(0)), (engine.process.pid, d.process.pid), strict=False
                    ):
                        os.sched_setaffinity(pid, {core})
                    costs[way] += [cost_of_a_step(d, engine) for _ in range(4)][1:]
                    if way != "old":
                        require_explained(d)
        bulk, singly, old = ([sum(pair) for pair in costs[way]] for way in ways)
        work = f"A step of 256 requests of {tokens:,} tokens in bulk, host and daemon together"
        faster(work, bulk, RELEASE_NAME, old, 4)
        host, old_host = ([pair[0] for pair in costs[way]] for way in ("bulk", "old"))
        faster("The host's part", host, RELEASE_NAME, old_host)
        faster("Both, with a call for each output", singly, RELEASE_NAME, old)


def flood() -> None:
    with daemon(drops_expected=True) as d:
        series, scraper = d.load("groups", 125), d.scraper()
        d.environment["INFERMETER_RING_KB"] = "8192"
        steady = d.run(BUILD / "bench/load", "steady_bulk", 20_000_000, 60)
        share = core_share(d, 60, lambda: changed_scrapes(series, scraper, 1))
        steady.wait()
        applied, dropped = (d.losses()[key] for key in ("records_applied", "records_dropped"))
    work = "20 million values a second in bulk for a minute, scraped every 50 ms, with a ring of 8 MiB"
    result = f"{dropped:,} of {applied + dropped:,} dropped; {share:.1%} of a core"
    row(work, result, goal="no drops", met=not dropped)


PARTS = {part.__name__: part for part in (peers, steps, flood)}


def fastest() -> None:
    for part in PARTS.values():
        part()
