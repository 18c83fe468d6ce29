"""A profile by the stand-in for the newer Kineto."""

import contextlib
import ctypes
from types import SimpleNamespace

ProfilerActivity = SimpleNamespace(CPU=0, CUDA=1)
_SETS_CLOCK_AND_TAKES_BUFFERS = 6


@contextlib.contextmanager
def profile(activities):
    assert ProfilerActivity.CUDA in activities
    kineto = ctypes.CDLL("libkineto.so")
    events = []
    kineto.kineto_start(_SETS_CLOCK_AND_TAKES_BUFFERS)
    yield SimpleNamespace(events=lambda: events)
    events += [SimpleNamespace(name="spin_kernel")] * kineto.kineto_stop()
