"""Work for a daemon, which is measured both beside the peers and beside the last release."""

import signal
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from rig import Daemon, Scraper, Worker, daemon

GROUPS_IN_10000_LINES = 500


def changed_scrapes(load: Worker, scraper: Scraper, count: int) -> list[float]:
    times = []
    for _ in range(count):
        load.again()
        times.append(scraper.scrape())
    return times


def core_share(d: Daemon, seconds: float, every_50_ms: Callable[[], object] = lambda: None) -> float:
    start, cpu = time.monotonic(), d.cpu_ns()
    for tick in range(1, int(seconds * 20) + 1):
        every_50_ms()
        time.sleep(max(0.0, start + tick / 20 - time.monotonic()))
    return (d.cpu_ns() - cpu) / 1e9 / (time.monotonic() - start)


def worst_scrape_with_the_producer_stopped(load: Worker, scraper: Scraper) -> float:
    load.process.send_signal(signal.SIGSTOP)
    worst = max(scraper.scrape() for _ in range(200))
    load.process.send_signal(signal.SIGCONT)
    return worst


def curl(d: Daemon, paths: list[str], *flags: str) -> "subprocess.Popen[bytes]":
    urls = [f"http://127.0.0.1:{d.port}{path}" for path in paths]
    return subprocess.Popen(["curl", "--silent", "--noproxy", "*", *flags, *urls], stdout=subprocess.DEVNULL)


def worst_healthz_during_exports(d: Daemon, prober: Scraper) -> float:
    times = []
    with curl(d, ["/metrics", "/snapshot"] * 5) as exports:
        while exports.poll() is None:
            times.append(prober.scrape(b"/healthz"))
    return max(times)


def largest_burst(build: Path) -> int:
    """In observations, after an idle spell."""
    largest = 0
    for size in (65536, 66560, 131072):
        with daemon(build, drops_expected=True) as d:
            load = d.load("burst", size)
            before = d.losses()["records_dropped"]
            for _ in range(3):
                time.sleep(2.5)
                load.again()
            if d.losses()["records_dropped"] > before:
                break
            largest = size
    return largest


def peak_mib_with_one_engine(d: Daemon) -> float:
    d.run(d.build / "examples/simulated_engine", 3)
    core_share(d, 3, d.scraper().scrape)
    d.losses()
    # Three seconds of an engine do not fill the flight recorder, so all its 4 MiB are added.
    return d.peak_mib() + 4


def peak_mib_with_100000_series(*daemons: Daemon) -> list[float]:
    rigs = [(d.load("groups", 10_000, 7), d.scraper()) for d in daemons]
    start = time.monotonic()
    while time.monotonic() - start < 62:  # until every slice of every window is in use
        for load, scraper in rigs:
            changed_scrapes(load, scraper, 1)
        time.sleep(0.1)
    for d in daemons:
        d.losses()
    return [d.peak_mib() for d in daemons]


def cpu_for(d: Daemon, work: Callable[[], object]) -> float:
    before = d.cpu_ns()
    work()
    return d.cpu_ns() - before


def ended_models(d: Daemon, count: int) -> None:
    """Each has 4 phases and 4 lanes."""
    d.load("models", count)
    shown = [model for model in d.snapshot()["models"] if len(model["phases"]) == 4]
    if len(shown) != count:
        sys.exit(f"the daemon shows {len(shown)} of {count} models, so this run's times mean nothing")


def more_series(d: Daemon, scale: int) -> Callable[[], object]:
    load, scraper = d.load("groups", 500 * scale), d.scraper()
    return lambda: changed_scrapes(load, scraper, 1)


def more_producers(d: Daemon, scale: int) -> Callable[[], object]:
    loads, scraper = [d.load("groups", 10) for _ in range(20 * scale)], d.scraper()
    return lambda: ([load.again() for load in loads], scraper.scrape())


def more_threads(d: Daemon, scale: int) -> Callable[[], object]:
    load, scraper = d.load("threads", 4 * scale, 20000), d.scraper()
    return lambda: changed_scrapes(load, scraper, 1)


def more_scrapers(d: Daemon, scale: int) -> Callable[[], object]:
    d.load("groups", 125)
    clients = [d.scraper() for _ in range(scale)]
    return lambda: [client.scrape() for client in clients]


# Each prepares a daemon at a multiple of its size, and returns a round of work.
GROWTH = {
    "3,500 series": more_series,
    "20 producers": more_producers,
    "4 threads": more_threads,
    "1 scraper": more_scrapers,
}
