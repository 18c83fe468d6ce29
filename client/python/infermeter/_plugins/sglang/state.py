"""The scheduler's state, and the pauses in which it rightly does no work."""

from __future__ import annotations

import functools
from time import monotonic_ns
from typing import Any

from ..._meter import Meter
from ..wrappers import Around
from .members import SCHEDULER, leader, plugin

# An idle loop publishes this often. That shows it alive while the front end is slow over a request, as with a download.
_HEARTBEAT_NS = 250_000_000

# Messages that can hold up the loop for minutes, by a word in the name of their class.
_PAUSES = {
    "Weight": "weights",
    "MemoryOccupation": "move_memory",
    "LoRA": "lora",
    "Checkpoint": "checkpoint",
    "HiCache": "cache_storage",
    "Profile": "profile",
    "Rpc": "rpc",
}


class _Published:
    at = 0
    had_batch = False
    pause: str | None = None


def _publish(meter: Meter, scheduler: Any) -> None:
    _Published.at = monotonic_ns()
    waiting = len(scheduler.waiting_queue) + len(scheduler.grammar_manager.grammar_queue)
    prefilling = len(scheduler.prefill_launched_reqs) + len(scheduler.chunked_reqs)
    running = len(scheduler.running_reqs) + prefilling
    pools = scheduler.pool_stats_observer.get_pool_stats()
    page_tokens = scheduler.page_size
    pages = pools.full_capacity // page_tokens
    # What only the prefix cache holds is free for the taking.
    free_pages = min(max(pages - pools.full_num_used // page_tokens, 0), pages)
    slots = pools.mamba_capacity or 0
    used_slots = min(max(pools.mamba_num_used or 0, 0), slots)
    meter.publish(waiting, running, prefilling, 0, free_pages, pages, used_slots, slots, page_tokens)


@plugin.after(f"{SCHEDULER}.get_next_batch_to_run", for_health=True)
def publish_plan(plan: Any, scheduler: Any, *_: Any, **__: Any) -> None:
    """Publishes before each step, and once the last has its result."""
    rank = leader()
    if not rank:
        return
    has_batch = plan.batch_to_run is not None and bool(plan.batch_to_run.reqs)
    if has_batch or (_Published.had_batch and not scheduler.inflight_steps):
        _Published.had_batch = has_batch
        _publish(rank.meter, scheduler)


@plugin.before(f"{SCHEDULER}.ingest_requests", for_health=True)
def beat(scheduler: Any, *_: Any, **__: Any) -> None:
    """A paused loop plans nothing, but still comes here."""
    rank = leader()
    if not rank:
        return
    pause = None
    try:
        if monotonic_ns() - _Published.at >= _HEARTBEAT_NS and not _is_stepping(scheduler):
            _publish(rank.meter, scheduler)
        if scheduler.weight_updater.offload_tags:
            pause = "sleep"
        elif scheduler.pause_state.paused:
            pause = "paused"
    finally:
        if pause != _Published.pause:
            _change_pause(rank.meter, pause)


def _is_stepping(scheduler: Any) -> bool:
    """Then the plan is about to publish, and a second tick would count its batch twice."""
    return _Published.had_batch and publish_plan.is_on and not scheduler.pause_state.paused


def _change_pause(meter: Meter, pause: str | None) -> None:
    if _Published.pause:
        meter.pause(_Published.pause).end()
    if pause:
        meter.pause(pause).begin()
    _Published.pause = pause


@functools.cache
def _pause_for(message_class: str) -> str | None:
    return next((name for word, name in _PAUSES.items() if word in message_class), None)


@plugin.around(f"{SCHEDULER}._process_input_request", for_health=True)
def hold_up_loop(scheduler: Any, message: Any, *_: Any, **__: Any) -> Around:
    rank = leader()
    pause = _pause_for(type(message).__name__)
    if rank and pause:
        with rank.meter.pause(pause):
            yield
