"""The workers of a tensor- or pipeline-parallel engine, as its ranks."""

from __future__ import annotations

from typing import Any

from ..._meter import Meter
from ..wrappers import Around
from .members import WORKER, plugin, rank_meter


class Rank:
    def __init__(self, meter: Meter) -> None:
        self.meter = meter
        self.round = 0
        self.is_awaited = False

    def arrive(self) -> None:
        if self.is_awaited:
            self.is_awaited = False
            self.meter.arrive(self.round)


# A process has one worker at a time.
_rank: Rank | None = None


@plugin.after(f"{WORKER}.initialize_from_config")
def join(_: Any, worker: Any, *__: Any, **___: Any) -> None:
    global _rank
    config = worker.vllm_config
    # A lone worker's steps are the engine core's.
    _rank = Rank(rank_meter(config, worker.global_rank)) if config.parallel_config.world_size > 1 else None


@plugin.around(f"{WORKER}.execute_model")
def execute_model(_: Any, scheduler_output: Any, *__: Any, **___: Any) -> Around:
    rank = _rank
    if not rank or not scheduler_output.total_num_scheduled_tokens:
        return
    rank.round += 1
    rank.is_awaited = True
    with rank.meter.step():
        yield
        rank.arrive()  # a replayed graph may need no forward context
    rank.meter.sample_cpu_wait()


@plugin.before("vllm.forward_context:create_forward_context")
def enter_model(*_: Any, **__: Any) -> None:
    """The rank's inputs are ready, and the model's collectives come next. No compiled code passes through here."""
    if _rank:
        _rank.arrive()
