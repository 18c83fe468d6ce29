"""The PyTorch program of checks_pytorch.py. It does what each line of its input names, and answers in JSON."""

import json
import sys
import time

import torch

import infermeter

CYCLES = 4_000_000  # about 2 ms
meter = infermeter.Meter("check")


def start():
    torch.cuda.set_device(0)
    torch.cuda._sleep(CYCLES)
    torch.cuda.synchronize()
    return meter.use_gpu()


def work(lane="decode", launch=lambda: torch.cuda._sleep(CYCLES)):
    """20 launches in as many lanes. Gives their seconds by PyTorch's own events, and the host's for making them."""
    began, ended = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    with meter.lane("warm_up", stream=torch.cuda.current_stream):
        torch.cuda._sleep(20 * CYCLES)  # the rest queues behind this
    began.record()
    host_began = time.perf_counter()
    for _ in range(20):
        with meter.lane(lane, stream=torch.cuda.current_stream):
            launch()
    host_seconds = time.perf_counter() - host_began
    ended.record()
    torch.cuda.synchronize()
    meter.collect_lanes()
    return began.elapsed_time(ended) / 1000, host_seconds


def work_on_a_side_stream():
    with torch.cuda.stream(torch.cuda.Stream()):
        return work("side")


def work_by_graph():
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        torch.cuda._sleep(CYCLES)
    return work("graph", graph.replay)


def profile():
    """Gives how many of the 21 kernels the profile has."""
    kinds = torch.profiler.ProfilerActivity
    with torch.profiler.profile(activities=[kinds.CPU, kinds.CUDA]) as profiler:
        work()
    return sum("spin_kernel" in event.name for event in profiler.events())


for line in sys.stdin:
    print("answer", json.dumps(globals()[line.strip()]()), flush=True)
