"""Each rank's GPU, and its time on it."""

from __future__ import annotations

import functools
from typing import Any

from .. import lanes
from ..wrappers import Around
from .members import SCHEDULER, Rank, plugin


@functools.cache
def _lanes_of(rank: Rank) -> lanes.Lanes:
    return lanes.Lanes(rank.meter)


def _lane_of(mode: Any) -> str:
    if mode.is_decode() or mode.is_target_verify():
        return "decode"
    return "mixed" if mode.is_mixed() else "prefill"


@plugin.around("sglang.srt.model_executor.model_runner:ModelRunner.forward")
def time_model(runner: Any, forward_batch: Any, *_: Any, **__: Any) -> Around:
    """This runs on the stream that the model does. A drafter mostly replays its graphs without coming here."""
    if not Rank.current or not lanes.cuda():
        return
    own = _lanes_of(Rank.current)
    if own.are_timed and not runner.is_draft_worker and not forward_batch.forward_mode.is_idle():
        with own.lane(_lane_of(forward_batch.forward_mode)):
            yield


@plugin.after(f"{SCHEDULER}.process_batch_result")
def collect(*_: Any, **__: Any) -> None:
    if Rank.current:
        Rank.current.meter.collect_lanes()
