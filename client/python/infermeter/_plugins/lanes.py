"""An engine's GPUs and its lanes on them. This never starts CUDA, so an engine on CPUs is left as it is."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from .._gpu import Stream
from .._meter import Meter
from .steps import Batch

UNTIMED = nullcontext()


def cuda() -> Any:
    """torch.cuda, or None unless the engine has started it. AMD's GPUs go by that name too."""
    torch = sys.modules.get("torch")
    return torch.cuda if torch and torch.cuda.is_initialized() and not torch.version.hip else None


def lane_of(batch: Batch) -> str:
    _, prefill_requests, decode_requests, *_ = batch
    if prefill_requests and decode_requests:
        return "mixed"
    return "prefill" if prefill_requests else "decode"


class Lanes:
    def __init__(self, meter: Meter, devices: Iterable[int] | None = None) -> None:
        """Names the devices, by default the current one. Call it only once cuda() is there."""
        self.meter = meter
        self._cuda = cuda()
        self._devices = {self._cuda.current_device()} if devices is None else set(devices)
        for device in self._devices:
            meter.use_gpu(f"GPU-{self._cuda.get_device_properties(device).uuid}")

    @property
    def are_timed(self) -> bool:
        """One stream cannot time a model that is spread over several GPUs."""
        return self.meter._times_lanes and self._devices == {self._cuda.current_device()}

    def lane(self, name: str, stream: Stream | None = None) -> AbstractContextManager[object]:
        """On the current stream, unless one is given. What is captured into a graph does not run now."""
        if not self.are_timed or self._cuda.is_current_stream_capturing():
            return UNTIMED
        chosen: Stream = self._cuda.current_stream() if stream is None else stream
        return self.meter.lane(name, chosen)
