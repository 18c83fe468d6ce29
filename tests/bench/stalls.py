"""Part of `latency`: the longest wait for /healthz under work that could hold up the daemon's loop."""

import contextlib
import math
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from rig import BUILD, RELEASE, RELEASE_NAME, Daemon, daemon, duration, row
from work import curl, ended_models

GOAL_NS = 50e6
PATIENCE_SECONDS = 5
LEAST_SECONDS = 3
CURL_TIMED_OUT = 28


class Worst(NamedTuple):
    wait_ns: float
    private_mib: float


def healthz_wait(d: Daemon) -> float:
    """On a new connection, as a kubelet asks. Infinite if no answer comes."""
    start = time.perf_counter_ns()
    with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", d.port), PATIENCE_SECONDS) as probe:
        probe.sendall(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")
        if probe.recv(4096).startswith(b"HTTP/1.1 200"):
            return time.perf_counter_ns() - start
    return math.inf


def watch(d: Daemon, client: "subprocess.Popen[bytes] | None" = None) -> Worst:
    """Probes for a few seconds, and until the client has finished."""
    worst, end = Worst(0, 0), time.monotonic() + LEAST_SECONDS
    while time.monotonic() < end or (client and client.poll() is None):
        worst = Worst(max(worst.wait_ns, healthz_wait(d)), max(worst.private_mib, d.status_mib("RssAnon")))
        time.sleep(0.002)
    return worst


def watch_exports(d: Daemon) -> Worst:
    with curl(d, ["/snapshot", "/metrics"] * 2, "--fail", "--fail-early", "--max-time", "60") as exports:
        worst = watch(d, exports)
    if exports.returncode:
        sys.exit(f"an export failed with curl's status {exports.returncode}, so this run's times mean nothing")
    return worst


def load_unseen(d: Daemon, *arguments: object) -> None:
    """The daemon meets it all at once, as it would after a restart."""
    d.process.send_signal(signal.SIGSTOP)
    try:
        d.load(*arguments)
    finally:
        d.process.send_signal(signal.SIGCONT)


def show(wait_ns: float) -> str:
    return "no answer" if math.isinf(wait_ns) else duration(wait_ns)


def measure(
    name: str, case: Callable[[Daemon], Worst], prefix: Sequence[str] = (), flags: Sequence[str] = ()
) -> list[Worst]:
    results = []
    for build in (BUILD, RELEASE):
        with daemon(build, drops_expected=True, prefix=prefix, flags=flags) as d:
            results.append(case(d))
    ours, theirs = (result.wait_ns for result in results)
    goal = f"under {GOAL_NS / 1e6:g} ms"
    row(f"Worst /healthz: {name}", show(ours), f"{RELEASE_NAME}: {show(theirs)}", goal=goal, met=ours < GOAL_NS)
    return results


def models() -> None:
    def case(d: Daemon) -> Worst:
        ended_models(d, 2048)
        return watch_exports(d)

    measure("exports of 2,048 ended models, with 4 phases and 4 lanes each", case)


def phases() -> None:
    def case(d: Daemon) -> Worst:
        load_unseen(d, "phases", 10_000)
        return watch_exports(d)

    measure("exports of one model with 10,000 phases", case)


def entries() -> None:
    def case(d: Daemon) -> Worst:
        load_unseen(d, "entries", 1_000_000)
        return watch_exports(d)

    ours, theirs = measure("a segment of a million entries, with `--max-series 100`", case, flags=["--max-series=100"])
    row(
        "Private memory with that segment",
        f"{ours.private_mib:.1f} MiB",
        f"{RELEASE_NAME}: {theirs.private_mib:.1f} MiB",
    )


def streams() -> None:
    def case(d: Daemon) -> Worst:
        d.load("groups", 9000, 7)
        d.scraper()
        at_once = ["--parallel", "--parallel-immediate", "--parallel-max", "64", "--no-progress-meter"]
        with curl(d, ["/events?interval=100ms"] * 64, *at_once, "--fail", "--max-time", "10") as readers:
            worst = watch(d, readers)
        if readers.returncode != CURL_TIMED_OUT:
            sys.exit(f"the streams ended with curl's status {readers.returncode}, so this run's times mean nothing")
        return worst

    measure("64 streams at 100 ms, with 90,000 series", case)


def descriptors() -> None:
    def case(d: Daemon) -> Worst:
        d.environment["INFERMETER_RING_KB"] = "4"
        load_unseen(d, "crowd", 1023)
        return watch(d)

    measure("1,024 producers, and a hard limit of 1,024 descriptors", case, prefix=["prlimit", "--nofile=1024"])


PARTS = {part.__name__: part for part in (models, phases, entries, streams, descriptors)}
