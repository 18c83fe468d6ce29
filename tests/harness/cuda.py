"""Runs tests/gpu/cuda_driver, on a real driver or on the stand-ins."""

import subprocess

from .common import BUILD, REPOSITORY, environment
from .producer import Producer

CUDA_DRIVER = BUILD / "tests/gpu/cuda_driver"
CUPTI_LIBRARY = BUILD / "libinfermeter-cupti.so"
STAND_IN_TORCH = REPOSITORY / "tests/harness/doubles/python"
KERNELS = {"attention": "_Z9attentiony", "feed_forward": "_Z12feed_forwardy", "sample": "_Z6sampley"}
MS = 1_000_000
SPANS, SPAN_SECONDS = "infermeter_gpu_lane_duration_seconds_count", "infermeter_gpu_lane_duration_seconds_sum"
LAUNCHES, SECONDS = "infermeter_gpu_kernel_launches_total", "infermeter_gpu_kernel_seconds_total"
BUSY, SAMPLED = "infermeter_gpu_lane_busy_seconds_total", "infermeter_gpu_sampled_seconds_total"
UP = "infermeter_gpu_tracing_up"
DROPPED, INVALID = "infermeter_records_dropped_total", "infermeter_records_invalid_total"
ATTENTION = KERNELS["attention"]

# A window as long as the period never closes, so every kernel is counted.
ALWAYS_TRACING = {"INFERMETER_KERNEL_WINDOW_MS": "1000", "INFERMETER_KERNEL_PERIOD_MS": "1000"}


def set_level(channel, level):
    subprocess.run([BUILD / "infermeter", "level", level], env=environment(channel), capture_output=True, check=True)


def losses(scrape):
    return {labels["reason"]: count for name in (DROPPED, INVALID) for labels, count in scrape.find(name) if count}


class CudaProducer(Producer):
    """It runs in the folder of kernels.ptx, with CUDA started and the CUPTI library waiting for its level."""

    def __init__(self, channel, model, env):
        super().__init__(channel, model, env, program=CUDA_DRIVER, cwd=CUDA_DRIVER.parent)
        self.start("kernels.ptx")
        self.trace()

    def capture_graph(self, kernel_ns, layers=1, memory_nodes=0):
        """Makes the graph that step() replays: each of the three kernels, `layers` times."""
        self.capture()
        for kernel in KERNELS.values():
            self.launch(1, kernel, kernel_ns, times=layers)
        self.memory_node(times=memory_nodes)
        self.finish_capture()
