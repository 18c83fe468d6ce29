"""Each worker's GPU, and its time on it."""

from __future__ import annotations

from typing import Any

from .. import lanes
from ..wrappers import Around
from . import batch
from .members import WORKER, plugin, worker_meter

# A process has one worker at a time.
_lanes: lanes.Lanes | None = None


@plugin.after(f"{WORKER}.initialize_from_config")
def name_gpu(_: Any, worker: Any, *__: Any, **___: Any) -> None:
    global _lanes
    _lanes = lanes.Lanes(worker_meter(worker.vllm_config, worker.global_rank)) if lanes.cuda() else None


@plugin.around(f"{WORKER}.execute_model")
def time_model(_: Any, scheduled: Any, *__: Any, **___: Any) -> Around:
    if not _lanes or not _lanes.are_timed:
        return
    if not scheduled.total_num_scheduled_tokens:  # the last requests have ended, and no lane may follow for long
        _lanes.meter.collect_lanes()
        return
    with _lanes.lane(lanes.lane_of(batch.measure(scheduled))):
        yield


@plugin.around("vllm.v1.worker.gpu_worker:Worker.sample_tokens")
def time_sampling(*_: Any, **__: Any) -> Around:
    """The drafter runs in here too."""
    if _lanes and _lanes.are_timed:
        with _lanes.lane("sample"):
            yield
