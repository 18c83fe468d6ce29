"""`make gpu-check`: runs the real daemon, header and CUPTI library on the first CUDA device.

It fails if a count or a time is wrong. The goals for cost are printed beside what was measured.
With --rehearse it runs on the stand-ins, to test this script, and then prints no figure.
"""

import argparse
import contextlib
import ctypes
import secrets
import statistics
import sys
import tempfile
import time
from pathlib import Path

from harness import Daemon, segments
from harness.cuda import ALWAYS_TRACING, CudaProducer, set_level
from harness.nvml import DOUBLES, scrape_when

LAUNCHES = "infermeter_gpu_kernel_launches_total"
SPANS = "infermeter_gpu_lane_duration_seconds"
UP = "infermeter_gpu_tracing_up"
METER = "infermeter_gpu_energy_joules_total"

# A decode step of a small model: 300 kernels of 15 microseconds.
LAYERS, KERNEL_NS = 100, 15_000
# The run at level kernel has the default settings and lasts for one of their periods.
DEFAULT_PERIOD_SECONDS = 30
SOAK_SECONDS = 100


class Failure(Exception):
    pass


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise Failure(complaint)


def find_gpu() -> str:
    """The UUID of CUDA's device 0."""
    raw = ctypes.create_string_buffer(16)
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        sys.exit(f"gpu-check: there is no GPU here, so nothing was checked ({error})")
    if hasattr(cuda, "cuda_double_observe"):
        sys.exit("gpu-check: there is no GPU here, only its stand-in, so nothing was checked")
    if status := cuda.cuInit(0) or cuda.cuDeviceGetUuid(raw, 0):
        sys.exit(f"gpu-check: there is no GPU here, so nothing was checked (CUDA error {status})")
    digits = raw.raw.hex()
    return "-".join(["GPU", digits[:8], digits[8:12], digits[12:16], digits[16:20], digits[20:]])


class Check:
    """Each check has a daemon and a producer of its own, and returns what it measured."""

    def __init__(self, stack: contextlib.ExitStack, options: argparse.Namespace, uuid: str | None) -> None:
        self.stack, self.options, self.uuid = stack, options, uuid
        self.channel = f"gpu-check-{secrets.token_hex(6)}"
        self.libraries = {"LD_LIBRARY_PATH": str(DOUBLES)} if options.rehearse else {}
        self.pace = 0.01 if options.rehearse else 1.0
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        stack.callback(lambda: [path.unlink(missing_ok=True) for path in segments(self.channel)])
        self.daemon = Daemon(self.channel, folder / "log", "--gpu", "auto", env=self.libraries)
        stack.callback(self.daemon.stop)

    def start(self, level: str, settings: dict[str, str] = ALWAYS_TRACING) -> None:
        self.producer = CudaProducer(self.channel, "check", {**self.libraries, **settings, "INFERMETER_LEVEL": level})
        self.stack.callback(self.producer.kill)
        self.lane = self.producer.lane("decode")

    def change_level(self, level: str) -> None:
        set_level(self.channel, level)
        scrape = scrape_when(self.daemon, lambda scrape: (scrape(UP) is not None) == (level == "kernel"))
        require(scrape(UP) != 0, "CUPTI tracing does not work")

    def run_for(self, seconds: float) -> float:
        """Steps per second."""
        return float(self.producer.run_for(self.lane, round(seconds * self.pace * 1000))) / 1000

    def lane_times(self) -> str:
        self.start("lanes")
        self.producer.bracket(self.producer.lane("warm_up"), 1, 1000)
        self.producer.synchronize()
        # Everything is queued behind this kernel, so that the host's pace plays no part.
        self.producer.bracket(self.producer.lane("warm_up"), 1, int(500e6 * self.pace))
        self.producer.mark(0)
        self.producer.bracket(self.lane, 1, 2_000_000, times=50)
        self.producer.mark(1)
        self.producer.synchronize()
        self.producer.collect()
        scrape, theirs = self.daemon.scrape(), self.producer.between_marks() / 1e9
        count, ours = scrape(f"{SPANS}_count", lane="decode"), scrape(f"{SPANS}_sum", lane="decode")
        found = f"{count:.0f} spans of 50, {ours * 1e3:.3f} ms; independent events {theirs * 1e3:.3f} ms"
        require(count == 50 and abs(ours - theirs) <= 0.01 * theirs, found)
        return found

    def kernel_counts(self) -> str:
        self.start("lanes")
        self.change_level("kernel")
        self.producer.capture_graph(100_000)
        self.producer.step(self.lane, times=10)
        self.producer.untrace()
        scrape = self.daemon.scrape()
        counts = {labels["kernel"]: count for labels, count in scrape.find(LAUNCHES, lane="decode")}
        require(counts == {"attention": 10, "feed_forward": 10, "sample": 10}, f"counted {scrape.find(LAUNCHES)}")
        busy = scrape("infermeter_gpu_lane_busy_seconds_total", lane="decode")
        found = f"30 kernels of 0.1 ms in 10 replays; busy for {busy * 1e3:.3f} ms"
        require(0.0029 <= busy <= 0.0036, found)
        return found

    def start_and_stop(self) -> str:
        """The graph is made before tracing starts, as a running server's is."""
        self.start("lanes")
        self.producer.capture_graph(10_000)
        for cycle in (1, 2, 3):
            self.producer.step(self.lane, times=10)
            self.change_level("kernel")
            self.producer.step(self.lane, times=10)
            self.change_level("lanes")
            counted = self.daemon.scrape()(LAUNCHES, lane="decode")
            require(counted == 30 * cycle, f"{counted} kernels after cycle {cycle}, not {30 * cycle}")
        require(self.producer.finish() == 0, "the program crashed on its way out")
        return "3 cycles with a live graph, 30 kernels in each"

    def device_joules(self) -> float:
        """The device's counter, read here and not by the daemon."""
        nvml, device, millijoules = ctypes.CDLL("libnvidia-ml.so.1"), ctypes.c_void_p(), ctypes.c_ulonglong()
        status = (
            nvml.nvmlInit_v2()
            or nvml.nvmlDeviceGetHandleByUUID(str(self.uuid).encode(), ctypes.byref(device))
            or nvml.nvmlDeviceGetTotalEnergyConsumption(device, ctypes.byref(millijoules))
        )
        require(not status, f"the device's energy counter cannot be read (NVML status {status})")
        return millijoules.value / 1000

    def read_meters(self) -> tuple[float, float]:
        """The daemon's meter just after it has moved, and the device's."""
        own = {"gpu_uuid": self.uuid} if self.uuid else {}
        before = self.daemon.scrape()(METER, **own)
        ours = scrape_when(self.daemon, lambda scrape: scrape(METER, **own) != before)(METER, **own)
        # The stand-in's counter belongs to the daemon's process, so a rehearsal has no second opinion.
        return ours, self.device_joules() if self.uuid else ours

    def energy(self) -> str:
        self.start("basic")
        self.producer.capture_graph(KERNEL_NS, LAYERS)
        first = self.read_meters()
        self.producer.begin_request()
        self.run_for(15)
        self.producer.end_request()
        ours, theirs = (after - before for before, after in zip(first, self.read_meters(), strict=True))
        scrape = scrape_when(self.daemon, lambda scrape: scrape("infermeter_request_energy_joules_count"))
        request, shares = scrape("infermeter_request_energy_joules_sum"), scrape("infermeter_energy_joules_total")
        found = f"{ours:.1f} J, of which the request had {request:.1f} J; the device's counter {theirs:.1f} J"
        require(abs(ours - theirs) <= 0.02 * theirs and 0 < request <= ours * 1.02, found)
        require(abs(shares - scrape(METER)) <= 0.001 * shares, f"the shares add up to {shares} J of {scrape(METER)} J")
        return found

    def throughput(self) -> str:
        self.start("off", {})
        self.producer.capture_graph(KERNEL_NS, LAYERS)
        self.run_for(3)
        # Off and lanes take turns, as the difference between them is smaller than a GPU's drift.
        turns: dict[str, list[float]] = {"off": [], "lanes": []}
        for level in ("off", "lanes", "lanes", "off") * 2:
            set_level(self.channel, level)
            turns[level].append(self.run_for(2.5))
        rates = {level: statistics.mean(found) for level, found in turns.items()}
        set_level(self.channel, "kernel")
        rates["kernel"] = self.run_for(DEFAULT_PERIOD_SECONDS)
        scrape = scrape_when(self.daemon, lambda scrape: scrape("infermeter_gpu_sampled_seconds_total"))
        self.change_level("off")
        rates["off again"] = self.run_for(10)
        sampled, goals = scrape("infermeter_gpu_sampled_seconds_total"), {"lanes": 0.005, "kernel": 0.02}
        lines = [f"{3 * LAYERS} kernels a step; {sampled:.2f} s of {DEFAULT_PERIOD_SECONDS} s traced at level kernel"]
        for level, rate in rates.items():
            cost = 1 - rate / rates["off"]
            verdict = (
                f"  goal {goals[level]:.1%}: {'met' if cost <= goals[level] else 'MISSED'}" if level in goals else ""
            )
            lines.append(f"      {level:10}{rate:9.2f} steps/s  cost {cost:6.2%}{verdict}")
        return "\n".join(lines)

    def soak(self) -> str:
        """Other tracers' timestamps have gone bad after about 25 million records from graphs."""
        self.start("lanes")
        self.change_level("kernel")
        self.producer.capture_graph(500, LAYERS)
        wanted, launched, deadline = self.options.soak_kernels, 0, time.monotonic() + SOAK_SECONDS
        while launched < wanted and time.monotonic() < deadline:
            self.producer.step(self.lane, times=100)
            launched += 100 * 3 * LAYERS
        peak_kib = int(Path(f"/proc/{self.producer.process.pid}/status").read_text().split("VmHWM:")[1].split()[0])
        self.producer.untrace()
        scrape = self.daemon.scrape()
        counted, lost = scrape(LAUNCHES) or 0, scrape("infermeter_records_dropped_total", reason="gpu_trace")
        bad = scrape("infermeter_records_invalid_total", reason="bad_gpu_time")
        found = (
            f"{launched} kernels: {counted:.0f} counted, {lost:.0f} lost, {bad:.0f} bad; {peak_kib >> 10} MiB resident"
        )
        require(counted + lost + bad == launched and counted >= 0.99 * launched, found)
        require(launched >= wanted or not self.options.rehearse, "it ran out of time")
        return found + ("" if launched >= wanted else f"; the time ran out before {wanted}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rehearse", action="store_true", help="use the stand-ins, and print no figures")
    parser.add_argument("--soak-kernels", type=int, default=26_000_000, metavar="N", help="kernels in the soak")
    options = parser.parse_args()
    uuid = None if options.rehearse else find_gpu()
    print(f"Checking {uuid}" if uuid else "A rehearsal on the stand-ins. It shows nothing about any GPU.", flush=True)
    failures = 0
    for check in (
        Check.lane_times,
        Check.kernel_counts,
        Check.start_and_stop,
        Check.energy,
        Check.throughput,
        Check.soak,
    ):
        name = check.__name__.replace("_", " ")
        with contextlib.ExitStack() as stack:
            run = Check(stack, options, uuid)
            try:
                found = check(run)
                print(f"ok    {name}" + ("" if options.rehearse else f": {found}"), flush=True)
            except (Failure, AssertionError) as failure:
                failures += 1
                print(f"FAIL  {name}: {failure}\n{run.daemon.log()}", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
