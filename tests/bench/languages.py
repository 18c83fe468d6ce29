"""The crate and the Go module, beside C and each language's own Prometheus client."""

import os
import statistics
from collections import defaultdict
from pathlib import Path
from random import Random

from rig import BUILD, Daemon, Worker, daemon, faster, row, summary

ROUNDS = 100
CALLS = {
    "observe": "an observation",
    "add": "a counter increment",
    "set_sum": "setting a sum gauge",
    "set_last": "setting a last-written gauge",
    "mark": "a phase mark",
    "step": "each call of a 256-request step",
    "labels": "an increment by two labels",
}
PEERS = {"set_sum": "peer_set", "set_last": "peer_set"}
Times = dict[str, list[float]]


def pin(pid: int, cores: set[int]) -> None:
    for thread in Path(f"/proc/{pid}/task").iterdir():
        os.sched_setaffinity(int(thread.name), cores)


def take_turns(d: Daemon, program: Worker, cases: list[str], in_c: Worker | None = None) -> Times:
    """In a new order each round. The daemon empties the rings after each burst, outside the timing."""
    times: Times = defaultdict(list)
    scraper, random = d.scraper(), Random(1)
    for _ in range(ROUNDS):
        for name, ns in (in_c.figures("calls") if in_c else {}).items():
            times[f"c_{name}"].append(ns)
        for case in random.sample(cases, len(cases)):
            times[case].append(float(program.again(case)))
            scraper.scrape(b"/readyz")
    return times


def rust() -> None:
    ours = [name for name in CALLS if name != "labels"]
    with daemon() as d:
        in_c = d.run(BUILD / "bench/calls", d.process.pid)  # which keeps the daemon to the second core
        program = d.run(BUILD / "bench/rust_calls")
        pin(program.process.pid, {min(os.sched_getaffinity(0))})
        t = take_turns(d, program, [*ours, "peer_observe", "peer_add", "peer_add_int", "peer_set"], in_c)
    for name in ours:
        more = statistics.median(rust - c for rust, c in zip(t[name], t[f"c_{name}"], strict=True))
        difference = f"{abs(more):.1f} ns {'more' if more >= 0 else 'less'}"
        row(
            f"Rust: {CALLS[name]}",
            summary(t[name]),
            f"C: {summary(t[f'c_{name}'])}",
            difference,
            "2 ns more",
            more <= 2,
        )
    for name in ours[:4]:
        faster(f"Rust: {CALLS[name]}", t[name], "prometheus crate", t[PEERS.get(name, f"peer_{name}")], 1)
    faster(f"Rust: {CALLS['add']}", t["add"], "its IntCounter", t["peer_add_int"], 1)


def go() -> None:
    ours = ["observe", "add", "set_sum", "set_last", "labels"]
    cases = [*ours, "peer_observe", "peer_add", "peer_set", "peer_labels"]
    first, second = sorted(os.sched_getaffinity(0))[:2]
    with daemon() as d:
        pin(d.process.pid, {second})
        program = d.run("env", "GOMAXPROCS=2", BUILD / "bench/go_calls")
        t = take_turns(d, program, [f"two {case}" for case in cases] + ["two shared_add", "two shared_observe"])
        pin(program.process.pid, {first})
        t |= take_turns(d, program, [f"one {case}" for case in cases])
        allocations = 0.0
        for case in (*ours, "request"):
            allocations += float(program.again(f"allocations {case}"))
            d.scraper()
    for way, words in (("one", "Go"), ("two", "Go, on two goroutines")):
        for name in ours:
            peer = t[f"{way} {PEERS.get(name, f'peer_{name}')}"]
            faster(f"{words}: {CALLS[name]}", t[f"{way} {name}"], "client_golang", peer, 1)
    for name in ours[:2]:
        faster(f"Go, on a shared ring: {CALLS[name]}", t[f"two shared_{name}"], "client_golang", t[f"one peer_{name}"])
    row("Go: allocations in each of those, and in a request", f"{allocations:g}", goal="none", met=not allocations)


def languages() -> None:
    rust()
    go()
