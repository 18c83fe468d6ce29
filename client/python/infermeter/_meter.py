"""The inference API."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from . import _diagnosis, _environment, _gpu, _native, _series

if TYPE_CHECKING:
    from typing_extensions import Self


@_native.own_methods
class Meter(_native.Meter):
    """Records what an engine does for one model, whose name becomes the label model_name.

    Make one for each model and keep it: each has a segment in /dev/shm until it is closed.
    `labels` go on all that it records, and win over those of INFERMETER_LABELS.
    """

    def __init__(self, model: str | None = None, labels: Mapping[str, object] | None = None) -> None:
        _environment.label_replica()
        if labels is not None and not isinstance(labels, Mapping):
            raise TypeError(f"labels must be a mapping, not {type(labels).__name__}")
        texts = [_series.encode(text) for label in (labels or {}).items() for text in label]
        self._open(_series.encode(model or ""), texts)
        self._gpu_timers = _gpu.Timers()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Stops recording for good."""
        self._gpu_timers.close()
        self._close()

    def collect_lanes(self) -> None:
        """Records the lanes that the GPU has finished. Entering a lane does this too."""
        self._gpu_timers.collect()

    def diagnose(self) -> str | None:
        """Says what keeps this meter's records from reaching a daemon, or returns None if nothing does."""
        return _diagnosis.explain(*self._describe())

    def _gpu_lane(self, name: object, stream: _gpu.Stream) -> _gpu.GpuLane:
        if not isinstance(name, str):
            raise TypeError(f"a name must be a str, not {type(name).__name__}")
        return _gpu.GpuLane(self, self._gpu_timers, _series.encode(name), stream)

    @staticmethod
    def _encode(*names: object) -> tuple[bytes, ...]:
        return tuple(map(_series.encode, names))
