"""Metrics for inference servers, written to shared memory for infermeterd to serve.

Counter, Gauge, Histogram, Summary, Info and Enum stand in for prometheus_client's. Meter records
phases, steps, requests, speculation and the scheduler's state. Importing this opens nothing.
"""

import atexit

from . import _environment, _exit, _forks
from ._diagnosis import diagnose
from ._gpu import GpuLane
from ._instruments import Counter, Enum, Gauge, Histogram, Info, Summary
from ._meter import Meter
from ._native import VERSION as __version__
from ._native import Pause, Request, Span, Step, from_monotonic, from_unix, set_strict
from ._registry import REGISTRY, CollectorRegistry, DuplicateTimeseries

__all__ = [
    "REGISTRY",
    "CollectorRegistry",
    "Counter",
    "DuplicateTimeseries",
    "Enum",
    "Gauge",
    "GpuLane",
    "Histogram",
    "Info",
    "Meter",
    "Pause",
    "Request",
    "Span",
    "Step",
    "Summary",
    "__version__",
    "diagnose",
    "from_monotonic",
    "from_unix",
    "set_strict",
]

set_strict(_environment.is_on("INFERMETER_STRICT"))
atexit.register(_exit.judge)
_forks.watch()
