"""`make bench-python`: the package beside prometheus_client, in one process, with a daemon draining.

Each figure is the calling thread's CPU time, the interpreter's own work for the call included, as the
median of interleaved repeats. A repeat in which the daemon counted a dropped or invalid record is not used.
"""

import importlib.metadata
import importlib.util
import logging
import os
import secrets
import statistics
import sys
import tempfile
import time
import timeit
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace

import prometheus_client
from prometheus_client import values

import infermeter
from e2e.engines import offline
from harness import Daemon, segments

REPEATS = 21
UNROLLED = 10
BATCH = 256
FIVE = {"model_name": "llama-3-8b", "engine_type": "unified", "tp_rank": 0, "pp_rank": 0, "moe_ep_rank": 0}
# What prometheus_client picks at import, by whether PROMETHEUS_MULTIPROC_DIR is set.
MODES = {"multiprocess": values.MultiProcessValue(), "single-process": values.MutexValue}


@dataclass
class Case:
    work: str
    statement: str
    prepare: object  # takes a library, and returns the statement's variables
    calls: int  # few enough to fit the default ring
    goal: int | None = None  # against multiprocess mode
    seconds: dict = field(default_factory=dict)


def histogram(library):
    # Latencies spread over the default buckets, since prometheus_client searches them from the first.
    latencies = [0.002, 0.008, 0.012, 0.02, 0.03, 0.04, 0.06, 0.09, 0.2, 0.7]
    return {"h": library.Histogram("bench_seconds", "", registry=None), "values": latencies}


def traced_histogram(library):
    return {**histogram(library), "trace": {"trace_id": "0af7651916cd43dd8448eb211c80319c"}}


def counter(library):
    return {"c": library.Counter("bench", "", registry=None), "values": [1] * UNROLLED}


def gauge(library, children):
    g = library.Gauge("bench_load", "", FIVE, registry=None, multiprocess_mode="mostrecent")
    return {"g": g, "values": [{**FIVE, "tp_rank": i % children} for i in range(UNROLLED)]}


def vllm_logger(library):
    import vllm_on_cpu  # noqa: F401 - lets a release for CUDA be configured on the CPU
    from vllm.config import DeviceConfig, VllmConfig
    from vllm.v1.metrics import loggers, stats

    from infermeter.vllm import StatLogger

    config = VllmConfig(device_config=DeviceConfig("cpu"))
    # The logger reads these three, and a real ModelConfig takes longer to build than this benchmark has.
    config.model_config = SimpleNamespace(served_model_name="m", max_model_len=32768, is_diffusion=False)
    logger = (StatLogger if library is infermeter else loggers.PrometheusStatLogger)(config, [0])
    step = stats.IterationStats()
    step.num_generation_tokens = BATCH
    step.inter_token_latencies_iter = [0.01 + i / 10_000 for i in range(BATCH)]
    return {"logger": logger, "scheduler": stats.SchedulerStats(num_running_reqs=BATCH), "values": [step] * UNROLLED}


CASES = (
    Case("`observe()`", "h.observe({})", histogram, 20_000, goal=30),
    Case("`labels(**five).set()`", "g.labels(**{}).set(0.5)", lambda lib: gauge(lib, 1), 10_000, goal=10),
    Case("the same, over 10 children", "g.labels(**{}).set(0.5)", lambda lib: gauge(lib, 10), 10_000, goal=10),
    Case("`inc()`", "c.inc({})", counter, 20_000),
)
# Apart from those, which are also timed on 0.1.0. These calls fit the quarter of a ring that exemplars may take.
EXEMPLAR = Case("`observe()` with an exemplar", "h.observe({}, trace)", traced_histogram, 2_500)


def timer(case, library):
    variables = case.prepare(library)
    names = [f"v{i}" for i in range(UNROLLED)]
    setup = [f"{name} = given[{name!r}]" for name in variables] + [f"{', '.join(names)} = values"]
    body = "\n".join(case.statement.format(name) for name in names)
    return timeit.Timer(body, "\n".join(setup), timer=time.thread_time, globals={"given": variables})


def take_turns(timers, rounds, calls, daemon):
    """The seconds for a call, by timer and repeat. `rounds` runs of a statement make `calls` calls."""
    seconds = {name: [] for name in timers}
    for repeat in range(3 * REPEATS):
        losses = daemon.scrape().ledger()[1:]
        taken = {name: t.timeit(rounds) / calls for name, t in timers.items()}
        if repeat and daemon.scrape().ledger()[1:] == losses:  # the first one warms up
            for name, each in taken.items():
                seconds[name].append(each)
        if len(seconds["infermeter"]) == REPEATS:
            return seconds
    sys.exit("too many repeats lost records")


def measure(case, daemon):
    timers = {"infermeter": timer(case, infermeter)}
    for mode, value_class in MODES.items():
        values.ValueClass = value_class
        timers[mode] = timer(case, prometheus_client)
        timers[mode].timeit(1)  # a child takes the mode that holds when it is made
    case.seconds = take_turns(timers, case.calls // UNROLLED, case.calls, daemon)


def figure(seconds):
    """The median, and the first and third quartiles."""
    low, median, high = statistics.quantiles(seconds, n=4)
    scale, unit = (1e9, "ns") if median < 1e-5 else (1e6, "µs")
    return f"{median * scale:,.1f} {unit} ({low * scale:,.1f} to {high * scale:,.1f})"


def rows(case):
    ours = case.seconds["infermeter"]
    for mode in MODES:
        ratio = statistics.median(case.seconds[mode]) / statistics.median(ours)
        goal = case.goal if mode == "multiprocess" else None
        verdict = f"{goal}x | {'yes' if ratio >= goal else 'no'}" if goal else "none | -"
        yield f"| {case.work} | {figure(ours)} | {mode}: {figure(case.seconds[mode])} | {ratio:.1f}x | {verdict} |"


def main(folder, daemon):
    cases = [*CASES, EXEMPLAR]
    peers = f"prometheus_client {importlib.metadata.version('prometheus_client')}"
    if importlib.util.find_spec("vllm"):
        work = f"vLLM {importlib.metadata.version('vllm')} `record()`, batch {BATCH}"
        cases.append(Case(work, "logger.record(scheduler, {})", vllm_logger, 100))
    os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
    for case in cases:
        measure(case, daemon)
    print(f"\nPython {sys.version.split()[0]} beside {peers}: median of {REPEATS} (quartiles), for each call.\n")
    print("| Work | infermeter | Peer | Ratio | Goal | Met |\n|---|---|---|---|---|---|")
    print("\n".join(row for case in cases for row in rows(case)))
    if not importlib.util.find_spec("vllm"):
        print("\nvLLM's record() was not measured: `make test-engines` installs vLLM.")


def run_on_own_channel(benchmark):
    channel = f"bench-{secrets.token_hex(6)}"
    os.environ.update(offline.SETTINGS, INFERMETER_CHANNEL=channel)
    logging.disable()  # vLLM and torch report each GPU library that they lack
    with tempfile.TemporaryDirectory() as folder:
        daemon = Daemon(channel, Path(folder) / "daemon.log")
        try:
            benchmark(folder, daemon)
        finally:
            daemon.stop()
            for segment in segments(channel):
                segment.unlink()


if __name__ == "__main__":
    run_on_own_channel(main)
