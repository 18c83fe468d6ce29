"""Runs the real daemon, client and kernel tracer on the first CUDA device, and writes a report.

It fails if a count or a time is wrong. Each check runs in a process of its own, within a time limit, whatever became
of the others. With --rehearse it runs on the stand-ins, to test these scripts, and then gives no figure.
"""

import argparse
import contextlib
import os
import secrets
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import checks_devices
import checks_kernels
import checks_pytorch
import checks_timing
import host
from rig import Failure, Rig, Skip

from harness import segments

# With their limits in seconds, which are about three times what they need. The quick ones come first.
LIMITS = {
    checks_timing.lane_times: 45,
    checks_kernels.kernel_counts: 45,
    checks_kernels.start_and_stop: 45,
    checks_kernels.several_windows: 45,
    checks_kernels.window_during_capture: 45,
    checks_kernels.injection: 45,
    checks_kernels.two_gpus: 45,
    checks_devices.health: 45,
    checks_devices.release: 45,
    checks_devices.energy: 60,
    checks_pytorch.pytorch_lanes: 90,
    checks_pytorch.pytorch_kernels: 90,
    checks_pytorch.profiler_inside_a_window: 90,
    checks_pytorch.window_after_a_profiler: 90,
    checks_timing.cost_inside_a_window: 60,
    checks_timing.throughput: 150,
    checks_kernels.soak_with_memory_nodes: 90,
    checks_kernels.soak: 180,
}
CHECKS = {check.__name__: check for check in LIMITS}
CONTAINER_DRIVER = "/usr/local/nvidia/lib64"
VERDICTS = {0: "ok", 77: "skip"}


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CHECKS, metavar="CHECK", help=f"of {', '.join(CHECKS)}")
    parser.add_argument("--report", type=Path, default=Path("gpu-report.txt"), help="default: %(default)s")
    parser.add_argument("--time-limit", type=float, metavar="SECONDS", help="for each check, in place of its own")
    parser.add_argument("--soak-kernels", type=int, default=26_000_000, metavar="N", help="kernels in the soak")
    parser.add_argument("--rehearse", action="store_true", help="use the stand-ins, and give no figures")
    # What the run tells the process of one check.
    for name, kind in (
        ("channel", str),
        ("daemon-log", Path),
        ("result", Path),
        ("uuid", str),
        ("gpu-count", int),
        ("has-torch", int),
    ):
        parser.add_argument(f"--{name}", type=kind, help=argparse.SUPPRESS)
    return parser.parse_args()


def be_check(options):
    """Anything else that it raises leaves a traceback in the report."""
    status = 0
    with contextlib.ExitStack() as stack:
        try:
            found = CHECKS[options.only[0]](Rig(stack, options))
            options.result.write_text("" if options.rehearse else found)
        except (Failure, Skip) as outcome:
            options.result.write_text(str(outcome))
            status = 77 if isinstance(outcome, Skip) else 1
    return status


def run_within(command, seconds, output):
    """Its status, or None if its time ran out. All that it started ends with it."""
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True)
    deadline = time.monotonic() + seconds
    try:
        # It is not reaped yet, so that its group's number cannot pass to another before the kill.
        while not (has_ended := os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)):
            if time.monotonic() > deadline:
                break
            time.sleep(0.02)
    finally:
        os.killpg(process.pid, signal.SIGKILL)
    # One that is stuck in the driver does not even die.
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(5)
    return process.returncode if has_ended else None


def run_check(name, options, facts):
    """Returns its verdict, its line and its logs."""
    seconds = options.time_limit or LIMITS[CHECKS[name]]
    channel = f"gpu-check-{secrets.token_hex(6)}"
    with tempfile.TemporaryDirectory() as folder:
        result, output, log = (Path(folder, name) for name in ("result", "output", "daemon's log"))
        own = ["--only", name, "--channel", channel, "--daemon-log", log, "--result", result]
        try:
            with output.open("w") as file:
                status = run_within([sys.executable, __file__, *sys.argv[1:], *facts, *own], seconds, file)
        finally:
            for segment in segments(channel):
                segment.unlink(missing_ok=True)
        texts = {
            path: path.read_text(errors="replace").strip() if path.exists() else "" for path in (result, output, log)
        }
    found = texts[result] or (texts[output].rpartition("\n")[2] if status else "")
    if status is None:
        found = f"it was stopped after {seconds:g} s"
    verdict = VERDICTS.get(status, "FAIL")
    logs = "".join(f"\n== {name}: {path.name}\n{texts[path]}\n" for path in (output, log) if texts[path])
    return verdict, f"{verdict:6}{name}{': ' if found else ''}{found}", logs


def lacks_gpu(cuda, options):
    """Why nothing can be checked, or None."""
    if cuda.get("is_stand_in") and not options.rehearse:
        return "only its stand-in"
    return cuda.get("error")


def main():
    options = parse_arguments()
    if options.result:
        return be_check(options)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    os.environ["LD_LIBRARY_PATH"] = ":".join(filter(None, [os.environ.get("LD_LIBRARY_PATH"), CONTAINER_DRIVER]))
    cuda = host.find_cuda(options.rehearse)
    if cause := lacks_gpu(cuda, options):
        sys.exit(f"gpu-check: there is no GPU here, so nothing was checked ({cause})")
    torch = host.find_torch(options.rehearse)
    facts = [f"--uuid={cuda['uuid']}", f"--gpu-count={cuda['count']}", f"--has-torch={torch.get('has_cuda', 0):d}"]
    heading = (
        "A rehearsal on the stand-ins. It shows nothing about any GPU."
        if options.rehearse
        else f"Checking {cuda['uuid']}"
    )
    versions = host.describe(cuda, torch, options.rehearse)
    results = []

    def write_report():
        """After each check, so that a run which is cut short leaves one."""
        lines, logs = ("\n".join(result[1] for result in results), "".join(result[2] for result in results))
        options.report.write_text(f"{heading}\n{time.strftime('%F %T %z')}\n{versions}\n\n{lines}\n{logs}")

    try:
        write_report()
    except OSError as error:
        sys.exit(f"gpu-check: cannot write the report, so give another --report: {error}")
    print(heading, flush=True)
    for name in options.only or CHECKS:
        results.append(run_check(name, options, facts))
        write_report()
        print(results[-1][1], flush=True)
    print(f"The report, with versions and logs, is {options.report}")
    return any(verdict == "FAIL" for verdict, *_ in results)


if __name__ == "__main__":
    sys.exit(main())
