"""Whether kernels are counted exactly, in their lanes, and with no harm to the program."""

import collections
import subprocess
import time
from pathlib import Path

from rig import LAYERS, Skip, require

from harness import BUILD
from harness.common import environment
from harness.cuda import ALWAYS_TRACING, BUSY, CUDA_DRIVER, KERNELS, LAUNCHES, SAMPLED, UP

MIB = 1 << 20
# The tracer lets CUPTI have 8 buffers of 3 MiB. The rest is for CUPTI's own needs.
MOST_GPU_GROWTH = 128 * MIB
TURNS = 20


def launches(scrape):
    """Of every lane, so that a failure shows where the kernels went."""
    return {(labels["lane"], labels["kernel"]): round(count) for labels, count in scrape.find(LAUNCHES)}


def forgiven(rig, counted):
    """An old CUPTI loses the lane of a graph's kernels, as the docs say. Those of a lone kernel must still be right."""
    if "old CUPTI" not in rig.daemon.wait_for_log("kernel tracing has started")[0]:
        return counted
    merged = collections.Counter()
    for (lane, kernel), count in counted.items():
        merged["decode" if lane == "(unknown)" else lane, kernel] += count
    return merged


def graph_of(lane, replays):
    return {(lane, kernel): replays for kernel in KERNELS}


def kernel_counts(rig):
    producer = rig.start("lanes")
    rig.change_level("kernel")
    producer.capture_graph(100_000)
    producer.step(rig.lane, times=10)
    producer.untrace()
    scrape = rig.daemon.scrape()
    require(launches(scrape) == graph_of("decode", 10), f"counted {launches(scrape)}")
    busy = scrape(BUSY, lane="decode") or 0
    found = f"30 kernels of 0.1 ms in 10 replays; busy for {busy * 1e3:.3f} ms"
    require(0.0029 <= busy <= 0.0036, found)
    return found


def start_and_stop(rig):
    """The graph is made before tracing starts, as a running server's is."""
    producer = rig.start("lanes")
    producer.capture_graph(10_000)
    for cycle in (1, 2, 3):
        producer.step(rig.lane, times=10)
        rig.change_level("kernel")
        producer.step(rig.lane, times=10)
        rig.change_level("lanes")
        counted = launches(rig.daemon.scrape())
        require(forgiven(rig, counted) == graph_of("decode", 10 * cycle), f"after cycle {cycle}, counted {counted}")
    require(producer.finish() == 0, "the program crashed on its way out")
    return f"3 cycles with a live graph, of 30 kernels each; counted {counted}"


def _take_turns_for_a_window(rig, lone, window_ms):
    """Traced time alone proves nothing, since windows go by while a busy host keeps the program from launching."""
    before = scrape = rig.daemon.scrape()

    def gained(name):
        return (scrape(name) or 0) - (before(name) or 0)

    while gained(SAMPLED) < window_ms / 1000 or gained(LAUNCHES) < TURNS * (1 + len(KERNELS)):
        for _ in range(TURNS):
            rig.producer.bracket(lone, 1, 100_000)
            rig.producer.step(rig.lane)
        scrape = rig.daemon.scrape()
        require(scrape(UP), f"tracing stopped: {rig.stop_reason()}")


def several_windows(rig):
    """A graph and a lone kernel take turns in two lanes, so a wrong correlation id shows."""
    window_ms = 20 if rig.options.rehearse else 200
    settings = {"INFERMETER_KERNEL_WINDOW_MS": str(window_ms), "INFERMETER_KERNEL_PERIOD_MS": str(3 * window_ms)}
    producer = rig.start("lanes", settings)
    lone = producer.lane("lone")
    producer.capture_graph(100_000)
    rig.change_level("kernel")
    for _ in range(5):
        _take_turns_for_a_window(rig, lone, window_ms)
    producer.untrace()
    found = f"over 5 windows, counted {launches(rig.daemon.scrape())}"
    counted = forgiven(rig, launches(rig.daemon.scrape()))
    right = {*graph_of("decode", 0), ("lone", "attention")}
    unknown = sum(count for (lane, _), count in counted.items() if lane == "(unknown)")
    misplaced = [key for key in counted if key not in right and key[0] != "(unknown)"]
    # A launch that is under way as a window opens may have a record, and no lane.
    require(right <= set(counted) and not misplaced and unknown <= 0.01 * sum(counted.values()) + 15, found)
    return found


def window_during_capture(rig):
    producer = rig.start("lanes")
    for level in ("kernel", "lanes", "kernel"):
        producer.capture()
        producer.launch(1, KERNELS["attention"], 10_000)
        rig.change_level(level)
        producer.launch(1, KERNELS["sample"], 10_000)
        producer.finish_capture()
        producer.step(rig.lane, times=10)
    producer.untrace()
    counted = launches(rig.daemon.scrape())
    require(sum(counted.values()) == 40, f"counted {counted}, and not 40 in all")
    return f"tracing started twice and stopped once inside a capture; counted {counted}"


def injection(rig):
    settings = {**rig.libraries, **ALWAYS_TRACING, "INFERMETER_NVTX_LANES": "prefill,decode"}
    program = [CUDA_DRIVER.with_name("unmodified"), "2", CUDA_DRIVER.with_name("kernels.ptx")]
    command = [BUILD / "infermeter", "run", "--trace-kernels", *program]
    with subprocess.Popen(command, env=environment(rig.channel, settings), stdin=subprocess.PIPE) as run:
        rig.wait_for(lambda scrape: scrape(UP) is not None)
    counted = launches(rig.daemon.scrape())
    found = f"under infermeter run, it ended with status {run.returncode}; counted {counted}"
    require(run.returncode == 0 and counted == {**graph_of("prefill", 2), **graph_of("decode", 20)}, found)
    return found


def two_gpus(rig):
    if rig.options.gpu_count < 2:
        raise Skip("there is only one")
    producer = rig.start("lanes")
    producer.launch_on_two_gpus(1000)
    rig.change_level("kernel")
    producer.launch_on_two_gpus(20_000_000)
    producer.untrace()
    busy = [seconds for _, seconds in rig.daemon.scrape().find("infermeter_gpu_device_busy_seconds_total")]
    found = f"a kernel of 0.02 s on each at once; they were busy for {busy} s"
    require(len(busy) == 2 and all(0.0195 <= seconds <= 0.022 for seconds in busy), found)
    return found


def _soak(rig, wanted, seconds, memory_nodes):
    producer = rig.start("lanes")
    producer.capture_graph(500, LAYERS, memory_nodes)
    producer.step(rig.lane)
    free_bytes = producer.free_gpu_bytes()
    rig.change_level("kernel")
    launched, deadline = 0, time.monotonic() + seconds
    while launched < wanted and time.monotonic() < deadline:
        producer.step(rig.lane, times=100)
        launched += 100 * 3 * LAYERS
    growth = free_bytes - producer.free_gpu_bytes()
    peak_kib = int(Path(f"/proc/{producer.process.pid}/status").read_text().split("VmHWM:")[1].split()[0])
    producer.untrace()
    scrape = rig.daemon.scrape()
    rig.daemon.stop()  # so that its log is whole
    counted = scrape(LAUNCHES) or 0
    lost = scrape("infermeter_records_dropped_total", reason="gpu_trace") or 0
    bad = scrape("infermeter_records_invalid_total", reason="bad_gpu_time") or 0
    found = (
        f"{launched} kernels of {wanted}: {counted:.0f} counted, {lost:.0f} lost, {bad:.0f} bad; "
        f"{peak_kib >> 10} MiB resident; {growth / MIB:.0f} MiB more of the GPU's memory"
    )
    require(growth <= MOST_GPU_GROWTH, found)
    # That is what a CUPTI with the leak is meant to come to.
    if memory_nodes and "no times" in (rig.stop_reason() or ""):
        return f"{found}; tracing stopped: {rig.stop_reason()}"
    require(counted + lost + bad == launched and counted >= 0.99 * launched, found)
    if launched < wanted:
        raise Skip(f"its time ran out, with no fault so far: {found}")
    return found


def soak(rig):
    """Other tracers' timestamps have gone bad after about 25 million records from graphs."""
    return _soak(rig, rig.options.soak_kernels, 100, memory_nodes=0)


def soak_with_memory_nodes(rig):
    return _soak(rig, rig.options.soak_kernels // 4, 40, memory_nodes=2 * LAYERS)
