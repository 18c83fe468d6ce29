"""What export over OTLP costs the daemon. The receiver takes everything, and reads nothing."""

import contextlib
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from explanations import STEPS, start_engine
from rig import Daemon, Scraper, daemon, duration, row, within
from work import cpu_for

ROUNDS, SPANS_PER_REQUEST = 30, 4
GROUPS_IN_50000_SERIES = 7150
INTERVAL_SECONDS, INTERVALS = 1, 10


class Accepter(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")


@contextlib.contextmanager
def exporter(*flags: str, **variables: object) -> Iterator[Daemon]:
    with ThreadingHTTPServer(("127.0.0.1", 0), Accepter) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        prefix = ["env", *(f"OTEL_{name}={value}" for name, value in variables.items())]
        with daemon(prefix=prefix, flags=("--otlp-endpoint", f"http://127.0.0.1:{server.server_port}", *flags)) as d:
            yield d
        server.shutdown()


def exported(scraper: Scraper, signal: str) -> int:
    scraper.scrape(b"/metrics?name[]=infermeter_otlp_exported_total")
    return int(scraper.buffer[: scraper.size].partition(f'"{signal}"}} '.encode())[2].split()[0])


def requests() -> None:
    t: dict[str, list[float]] = defaultdict(list)
    with (
        daemon() as off,
        exporter("--otlp-trace-ratio", "0", BSP_SCHEDULE_DELAY=0) as notable,
        exporter(BSP_SCHEDULE_DELAY=0) as every,
    ):
        rigs = {name: (d, start_engine(d, 32)) for name, d in (("off", off), ("notable", notable), ("every", every))}
        for _ in range(ROUNDS):
            began = {name: d.cpu_ns() for name, (d, _) in rigs.items()}
            for _, engine in rigs.values():
                engine.again(f"{STEPS} 1")
                time.sleep(0.1)
            # Long enough for the daemon to explain and export them, with no scrape to add to the figure.
            time.sleep(0.6)
            for name, (d, _) in rigs.items():
                t[name].append((d.cpu_ns() - began[name]) / STEPS)
        if exported(every.scraper(), "traces") < 0.75 * (ROUNDS - 1) * STEPS * SPANS_PER_REQUEST:
            sys.exit("not every request was exported, so this run's figures mean nothing")
    work = "Daemon CPU for a request and its step"
    within(f"{work}, tracing the slow and the failed", t["notable"][10:], "with no export", t["off"][10:])
    within(f"{work}, tracing every request", t["every"][10:], "with no export", t["off"][10:])


def series() -> None:
    for temporality in ("cumulative", "delta"):
        variables = {"EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE": temporality}
        with exporter(METRIC_EXPORT_INTERVAL=1000 * INTERVAL_SECONDS, **variables) as d, daemon() as plain:
            for each in (d, plain):
                each.load("groups", GROUPS_IN_50000_SERIES)
            time.sleep(2 * INTERVAL_SECONDS)
            exports = [cpu_for(d, lambda: time.sleep(INTERVAL_SECONDS)) for _ in range(INTERVALS)]
            prober, scraper = d.scraper(), plain.scraper()
            scrapes = [cpu_for(plain, scraper.scrape) for _ in range(INTERVALS)]
            waits = []
            until = time.monotonic() + 3 * INTERVAL_SECONDS
            while time.monotonic() < until:
                waits.append(prober.scrape(b"/healthz"))
            if exported(prober, "metrics") < 50_000 * INTERVALS:
                sys.exit("the series were not exported, so this run's figures mean nothing")
            added_mib = d.peak_mib() - plain.peak_mib()
        within(f"CPU for a {temporality} export of 50,000 series", exports, "a scrape as text", scrapes)
        row("The peak memory that it adds", f"{added_mib:.1f} MiB")
        row("Worst /healthz during them", duration(max(waits)), goal="under 100 ms", met=max(waits) < 1e8)


def otlp() -> None:
    requests()
    series()
