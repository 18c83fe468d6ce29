"""Lanes and kernels from PyTorch, and what happens beside its profiler."""

import json
import os
import subprocess
import sys
from pathlib import Path

from rig import Skip, require

from harness import BUILD
from harness.common import environment
from harness.cuda import ALWAYS_TRACING, CUPTI_LIBRARY, LAUNCHES, SECONDS, SPAN_SECONDS, SPANS, UP, set_level


class Program:
    """with_pytorch.py, with the tracer injected."""

    def __init__(self, rig):
        if not rig.options.has_torch:
            raise Skip("this Python has no PyTorch for CUDA")
        path = [BUILD / "python", *rig.torch_path, os.environ.get("PYTHONPATH", "")]
        settings = {
            **rig.torch_libraries,
            **ALWAYS_TRACING,
            "PYTHONPATH": ":".join(map(str, path)),
            "CUDA_INJECTION64_PATH": str(CUPTI_LIBRARY),
            "INFERMETER_LEVEL": "lanes",
        }
        command = [sys.executable, Path(__file__).with_name("with_pytorch.py")]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self.process = subprocess.Popen(command, env=environment(rig.channel, settings), **pipes)
        rig.stack.callback(self.process.kill)
        require(self("start"), "the meter found no CUDA context")

    def __call__(self, name):
        print(name, file=self.process.stdin, flush=True)
        answer = next((line for line in self.process.stdout if line.startswith("answer ")), None)
        require(answer, f"the program ended during {name}")
        return json.loads(answer.removeprefix("answer "))

    def finish(self):
        self.process.communicate()
        require(self.process.returncode == 0, f"the program ended with status {self.process.returncode}")


def pytorch_lanes(rig):
    program, lines = Program(rig), []
    for lane, call in (("decode", "work"), ("side", "work_on_a_side_stream"), ("graph", "work_by_graph")):
        theirs, host = program(call)
        scrape = rig.daemon.scrape()
        count, ours = scrape(SPANS, lane=lane) or 0, scrape(SPAN_SECONDS, lane=lane) or 0
        lines.append(
            f"{lane}: {count:.0f} spans of 20, {ours * 1e3:.3f} ms; PyTorch's events {theirs * 1e3:.3f} ms; "
            f"the host took {host * 1e3:.3f} ms"
        )
        # A host that waited for the GPU would take longer than the GPU did.
        has_not_waited = host < theirs or rig.options.rehearse
        require(count == 20 and abs(ours - theirs) <= 0.02 * theirs and has_not_waited, lines[-1])
    program.finish()
    return "\n      ".join(lines)


def pytorch_kernels(rig):
    program = Program(rig)
    rig.change_level("kernel")
    program("work")
    program.finish()
    scrape = rig.daemon.scrape()
    found = f"counted {scrape.find(LAUNCHES)}"
    require(scrape(LAUNCHES, model_name="check", lane="decode") == 20, found)
    return found


def _outcome(rig, program, profiled):
    """Either tool may go without kernels. A crash or a false figure is what fails."""
    program("work")
    program.finish()
    scrape = rig.daemon.scrape()
    kernels, lanes = scrape(SECONDS, lane="decode") or 0, scrape(SPAN_SECONDS, lane="decode") or 0
    count, spans = scrape(LAUNCHES, lane="decode") or 0, scrape(SPANS, lane="decode") or 0
    found = (
        f"the profile has {profiled} kernels of 21; we counted {count:.0f} kernels of {kernels * 1e3:.1f} ms, "
        f"in {spans:.0f} lanes of {lanes * 1e3:.1f} ms; tracing stopped: {rig.stop_reason() or 'never'}"
    )
    require(spans and (not count or kernels / count <= 1.2 * lanes / spans), found)
    return found


def profiler_inside_a_window(rig):
    program = Program(rig)
    rig.change_level("kernel")
    program("work")
    rig.wait_for(lambda scrape: scrape(LAUNCHES))
    return _outcome(rig, program, program("profile"))


def window_after_a_profiler(rig):
    program = Program(rig)
    profiled = program("profile")
    set_level(rig.channel, "kernel")
    rig.wait_for(lambda scrape: scrape(UP) is not None)
    return _outcome(rig, program, profiled)
