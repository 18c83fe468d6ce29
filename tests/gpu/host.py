"""What this machine has, for the report. Each question is asked in a process of its own, as any may hang."""

import ctypes
import json
import os
import platform
import subprocess
import sys
import uuid

from rig import library_path

from harness.common import BUILD, DOUBLES
from harness.cuda import STAND_IN_TORCH

PATIENCE_SECONDS = 60
# Only these, since a report is for sharing.
VARIABLES = ("CUDA_HOME", "CUDA_VISIBLE_DEVICES", "INFERMETER_CUPTI_LIBRARY", "LD_LIBRARY_PATH")


def _cuda():
    cuda = ctypes.CDLL("libcuda.so.1")
    raw, count, version = ctypes.create_string_buffer(16), ctypes.c_int(), ctypes.c_int()
    if status := cuda.cuInit(0) or cuda.cuDeviceGetUuid_v2(raw, 0) or cuda.cuDeviceGetCount(ctypes.byref(count)):
        sys.exit(f"CUDA error {status}")
    cuda.cuDriverGetVersion(ctypes.byref(version))
    is_stand_in = hasattr(cuda, "cuda_double_observe")
    return {
        "uuid": f"GPU-{uuid.UUID(bytes=raw.raw)}",
        "count": count.value,
        "version": version.value,
        "is_stand_in": is_stand_in,
    }


def _torch():
    import torch

    return {"version": torch.__version__, "has_cuda": torch.cuda.is_available()}


def _output(*command, env=None):
    """Whether it went well, and what it printed or else why not."""
    try:
        done = subprocess.run(
            command,
            env={**os.environ, **(env or {})},
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return False, str(error)
    complaint = (done.stderr or done.stdout).strip().rpartition("\n")[2]
    return done.returncode == 0, complaint if done.returncode else done.stdout.strip()


def _ask(question, env):
    went_well, text = _output(sys.executable, __file__, question, env=env)
    return json.loads(text.rpartition("\n")[2]) if went_well else {"error": text}


def find_cuda(rehearse):
    return _ask("cuda", {"LD_LIBRARY_PATH": str(DOUBLES) if rehearse else library_path()})


def find_torch(rehearse):
    stand_ins = {"LD_LIBRARY_PATH": str(DOUBLES), "PYTHONPATH": f"{STAND_IN_TORCH}:{os.environ['PYTHONPATH']}"}
    return _ask("torch", stand_ins if rehearse else {})


def describe(cuda, torch, rehearse):
    """The version of CUPTI is in the log of each check that traces."""
    lines = [
        _output(BUILD / "infermeterd", "--version")[1],
        f"{platform.platform()}, Python {platform.python_version()}, {os.cpu_count()} CPUs",
        f"CUDA: {json.dumps(cuda)}",
        f"PyTorch: {json.dumps(torch)}",
        *(f"{name}={value}" for name, value in sorted(os.environ.items()) if name in VARIABLES),
    ]
    if not rehearse:
        fields = "name,uuid,driver_version,vbios_version,mig.mode.current,power.limit,memory.used"
        lines.append(_output("nvidia-smi", f"--query-gpu={fields}", "--format=csv")[1])
    return "\n".join(lines)


if __name__ == "__main__":
    print(json.dumps({"cuda": _cuda, "torch": _torch}[sys.argv[1]]()))
