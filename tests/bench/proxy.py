"""The part `proxy`: what `infermeter proxy` adds to a stream, beside a direct connection and beside nginx.

The load has one core, on which it never sleeps. The relays have another, so both pay the same wake-up, and
neither waits for the load. The daemon shares that one, so its work counts against the proxy.

In a round each of the three paths has a turn, and the rounds go through every order. A ratio is the median of
those within each round, with its 95% interval. Everything is started afresh several times.
"""

import contextlib
import itertools
import math
import os
import re
import statistics
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from relays import on_core, start_nginx, start_proxy
from rig import BUILD, Daemon, cpu_ns, daemon, duration, row, status_mib, summary

MANY = 1000
GOAL_MIB = 64
STARTS = 4
ORDERS = list(itertools.permutations(("direct", "proxy", "nginx")))


class Case(NamedTuple):
    name: str
    streams: int
    chunks: int  # that are timed in a turn
    gap_ns: int  # between two batches
    batch: int = 1

    def command(self, chunks: int) -> str:
        return f"send {chunks} {self.gap_ns} {self.batch}"


ONE = Case("one stream of 1,000 chunks a second", 1, 200, 1_000_000)
SPREAD = Case(f"{MANY:,} streams of 20 chunks a second", MANY, 2 * MANY, 50_000)
# An engine's step gives all its requests a token at once. Then a chunk also waits for those before it.
BATCHED = Case("the same in batches of 50", MANY, 2 * MANY, 50 * 50_000, 50)


class Paths:
    """One load, and three ways from its clients to its server."""

    def __init__(self, d: Daemon, load_core: int, relay_core: int, arguments: Sequence[object]) -> None:
        self.daemon, self.scraper = d, d.scraper()
        self.load = d.run(*on_core(load_core), BUILD / "bench/stream_load", *arguments)
        port = int(self.load.wait())
        self.relays = {"proxy": start_proxy(d, relay_core, port), "nginx": start_nginx(d, relay_core, port)}
        self.ports = {"direct": port} | {name: relay.port for name, relay in self.relays.items()}
        self.proxied: Counter[str] = Counter()
        d.stack.callback(self.load.process.communicate)  # so that it ends first, and resets its connections

    def drain(self) -> None:
        """A reply waits for the rings to be drained."""
        self.scraper.scrape(b"/snapshot?section=daemon")

    @contextlib.contextmanager
    def requests(self, path: str) -> Iterator[None]:
        self.load.again(f"begin {self.ports[path]}")
        yield
        sent = self.load.figures("end")
        if path == "proxy":
            self.proxied.update({name: int(count) for name, count in sent.items()})
        self.drain()

    def turn(self, path: str, case: Case) -> dict[str, float]:
        pids = {"daemon": self.daemon.process.pid} | {name: relay.pid for name, relay in self.relays.items()}
        with self.requests(path):
            self.load.again(case.command(max(case.streams, 10)))  # to warm up
            self.drain()
            before = {name: cpu_ns(pid) for name, pid in pids.items()}
            figures = self.load.figures(case.command(case.chunks))
            self.drain()
            return figures | {name: (cpu_ns(pid) - before[name]) / case.chunks for name, pid in pids.items()}

    def total(self, series: str) -> float:
        """Over every model, in the last scrape."""
        name, _, label = series.partition(" ")
        text = self.scraper.buffer[: self.scraper.size].decode()
        return sum(map(float, re.findall(rf"^infermeter_{name}{{[^}}]*{label}[^}}]*}} (\S+)", text, re.MULTILINE)))

    def require_everything_recorded(self) -> None:
        """A reply states its tokens, so only the gaps show that each chunk was read."""
        requests, chunks = self.proxied["requests"], self.proxied["chunks"]
        wanted = {
            "requests_total": requests,
            'requests_total outcome="completed"': requests,
            "time_to_first_token_seconds_count": requests,
            "output_gap_seconds_count": chunks - requests,
            "generated_tokens_total": chunks,
        }
        self.scraper.scrape()
        for series, count in wanted.items():
            if (shown := self.total(series)) != count:
                sys.exit(
                    f"the daemon shows {series} at {shown:,.0f}, not {count:,}, so this run's figures mean nothing"
                )


@contextlib.contextmanager
def paths(*arguments: object) -> Iterator[Paths]:
    load_core, relay_core = sorted(os.sched_getaffinity(0))[:2]
    # The scraper's connection is idle for as long as a command takes.
    with daemon(prefix=on_core(relay_core), flags=("--request-timeout", "5m")) as d:
        started = Paths(d, load_core, relay_core, arguments)
        yield started
        started.require_everything_recorded()


def median_interval(values: Sequence[float]) -> tuple[float, float]:
    """At least 95%, by the sign test, which assumes nothing of their distribution."""
    count, ordered = len(values), sorted(values)
    tails = itertools.accumulate(math.comb(count, below) / 2**count for below in range(count))
    left_out = sum(tail <= 0.025 for tail in tails) - 1
    return ordered[left_out], ordered[-1 - left_out]


def beside_nginx(work: str, ours: Sequence[float], theirs: Sequence[float], has_goal: bool = False) -> None:
    ratios = [mine / other for mine, other in zip(ours, theirs, strict=True)]
    median = statistics.median(ratios)
    low, high = median_interval(ratios)
    ratio = f"{median:.2f}x (95%: {low:.2f} to {high:.2f})"
    goal, met = ("at most 1x", median <= 1) if has_goal else ("", None)
    row(work, summary(ours), f"nginx: {summary(theirs)}", ratio, goal, met)


def latency(case: Case) -> None:
    t: dict[tuple[str, str], list[float]] = defaultdict(list)
    for _ in range(STARTS):
        with paths(case.streams) as p:
            for path in itertools.chain(*ORDERS):
                for name, ns in p.turn(path, case).items():
                    t[path, name].append(ns)

    def added(path: str, figure: str) -> list[float]:
        """On a busy machine a direct turn can be the slower one, and a ratio needs more than nothing."""
        return [max(relayed - direct, 1) for relayed, direct in zip(t[path, figure], t["direct", figure], strict=True)]

    for figure in ("median", "p99"):
        work = f"Proxy, {case.name}: added to a direct {figure} of {duration(statistics.median(t['direct', figure]))}"
        beside_nginx(work, added("proxy", figure), added("nginx", figure), has_goal=True)
    beside_nginx(f"Proxy, {case.name}: CPU for a chunk", t["proxy", "proxy"], t["nginx", "nginx"])
    row(f"Proxy, {case.name}: daemon CPU for a chunk", summary(t["proxy", "daemon"]))
    # Less than the case asks for means that the machine could not bear it.
    ours, theirs = (f"{statistics.median(t[path, 'rate']):,.0f}" for path in ("proxy", "nginx"))
    row(f"Proxy, {case.name}: chunks sent in a second", ours, f"nginx: {theirs}")


def memory(what: str, command: str, *flags: str) -> None:
    """The peak of the whole resident set, shared memory and libraries included."""
    peaks = {}
    with paths(MANY, *flags) as p:
        for name, relay in p.relays.items():
            with p.requests(name):
                p.load.again(command)
                held = status_mib(relay.pid, "VmHWM")  # the kernel may miss a peak that is given back
            peaks[name] = max(held, status_mib(relay.pid, "VmHWM"))
    ours, theirs = peaks["proxy"], peaks["nginx"]
    figures = f"{ours:.1f} MiB", f"nginx's worker: {theirs:.1f} MiB", f"{ours / theirs:.2f}x"
    row(f"Proxy, {what}: peak memory", *figures, f"at most {GOAL_MIB} MiB", ours <= GOAL_MIB)


def proxy() -> None:
    if len(os.sched_getaffinity(0)) < 2:
        row("Proxy", "not run, as it needs two cores")
        return
    for case in (ONE, SPREAD, BATCHED):
        latency(case)
    memory(f"{MANY:,} live streams", SPREAD.command(50 * MANY))
    memory(f"{MANY:,} clients that have stopped reading", "stall", "small")
