"""The engine core: steps, phases, the scheduler's state and pauses.

The hooks are on the scheduler, which every kind of loop drives alike: schedule() submits a batch, and
update_from_output() takes its result. Several batches may be in flight between the two.
"""

from __future__ import annotations

import sys
from time import monotonic
from typing import Any

from ..._native import Span
from ..steps import Steps
from ..wrappers import Around
from . import batch
from .members import plugin, scheduler_meter

_SCHEDULER = "vllm.v1.core.sched.scheduler:Scheduler"
# Calls that hold up the loop for as long as they take, such as an update of the weights.
_UTILITIES = ("collective_rpc", "add_lora", "profile")


class Core:
    def __init__(self, scheduler: Any) -> None:
        config = scheduler.vllm_config
        self.meter = scheduler_meter(config)
        self.has_prefix_cache = config.cache_config.enable_prefix_caching
        self.events = sys.modules["vllm.v1.engine"].EngineCoreEventType
        # Without statistics, vLLM does not tell the API server when a request is scheduled or preempted.
        self.sends_events = scheduler.collect_stats if hasattr(scheduler, "collect_stats") else scheduler.log_stats
        self.steps = Steps(self.meter)
        # The wait for the model. One that is let go while open records nothing.
        self.forward: Span | None = None
        self.forward_follows_result = False

    def publish(self, scheduler: Any, prefilling: int = 0) -> None:
        running, waiting = scheduler.get_request_counts()
        waiting -= scheduler.num_waiting_for_streaming_input  # those wait for their clients
        pool = scheduler.kv_cache_manager.block_pool
        blocks = max(pool.num_gpu_blocks - 1, 0)  # one is never used
        free = min(pool.get_num_free_blocks(), blocks)
        self.meter.publish(waiting, running, prefilling, 0, free, blocks, 0, 0, scheduler.block_size)

    def begin_forward(self, follows_result: bool) -> None:
        if self.steps.in_flight:
            self.forward = self.meter.phase("forward").__enter__()
            self.forward_follows_result = follows_result

    def end_forward(self) -> None:
        if self.forward:
            self.forward.__exit__()
            self.forward = None


def _core_of(scheduler: Any) -> Core | None:
    return getattr(scheduler, "_infermeter", None)


@plugin.after(f"{_SCHEDULER}.__init__", for_health=True)
def start(_: None, scheduler: Any, *__: Any, **___: Any) -> None:
    core = scheduler._infermeter = Core(scheduler)
    stock = sys.modules["vllm.v1.core.sched.scheduler"].Scheduler
    if any(getattr(type(scheduler), name) is not getattr(stock, name) for name in ("schedule", "update_from_output")):
        core.meter.skip_health(f"its scheduler, {type(scheduler).__name__}, may step without the vLLM plugin's hooks")
    core.publish(scheduler)


@plugin.around(f"{_SCHEDULER}.schedule", for_health=True)
def submit_batch(scheduler: Any, *_: Any, **__: Any) -> Around:
    core = _core_of(scheduler)
    if not core:
        return
    if core.forward_follows_result:  # the loop came straight back, and was not waiting
        core.forward = None
    core.end_forward()
    began = core.meter.now()
    with core.meter.phase("schedule"):
        scheduled = yield

    prefilling = 0
    if not take_result.is_on:
        core.steps.forget()
    elif scheduled.total_num_scheduled_tokens:
        work = batch.measure(scheduled)
        prefilling = work[1]  # its prefill_requests
        core.steps.submit(id(scheduled), work, began)
    core.publish(scheduler, prefilling)
    core.begin_forward(follows_result=False)


@plugin.around(f"{_SCHEDULER}.update_from_output", for_health=True)
def take_result(scheduler: Any, scheduled: Any, result: Any, *_: Any, **__: Any) -> Around:
    core = _core_of(scheduler)
    if not core or not scheduled.total_num_scheduled_tokens:
        return
    core.end_forward()
    with core.meter.phase("output"):
        yield

    core.steps.finish(id(scheduled))
    core.meter.sample_cpu_wait()
    if not scheduler.running or not submit_batch.is_on:
        core.publish(scheduler)
    core.begin_forward(follows_result=True)


@plugin.before(f"{_SCHEDULER}.update_from_output")
def judge_result(scheduler: Any, scheduled: Any, result: Any, *_: Any, **__: Any) -> None:
    core = _core_of(scheduler)
    if core and scheduled.scheduled_spec_decode_tokens:
        batch.record_verifies(core.meter, scheduler, scheduled, result)
    if core and result.num_nans_in_logits:
        core.meter.nan_outputs(sum(map(bool, result.num_nans_in_logits.values())))


@plugin.after(f"{_SCHEDULER}.schedule")
def admit_requests(scheduled: Any, scheduler: Any, *_: Any, **__: Any) -> None:
    core = _core_of(scheduler)
    if not core:
        return
    for new in scheduled.scheduled_new_reqs:
        request = scheduler.requests[new.req_id]
        # It is new again after a preemption, and with each chunk of a streamed input.
        if core.has_prefix_cache and not hasattr(request, "_infermeter_was_admitted"):
            request._infermeter_was_admitted = True
            core.meter.prefix_lookup(request.num_prompt_tokens, min(new.num_computed_tokens, request.num_prompt_tokens))
        if not core.sends_events:
            request.record_event(core.events.SCHEDULED, monotonic())
    # Some releases list the requests that resume apart from the new ones.
    if not core.sends_events:
        for request_id in getattr(scheduled.scheduled_cached_reqs, "resumed_req_ids", ()):
            scheduler.requests[request_id].record_event(core.events.SCHEDULED, monotonic())


@plugin.after(f"{_SCHEDULER}._preempt_request")
def preempt_request(_: None, scheduler: Any, request: Any, *__: Any, **___: Any) -> None:
    core = _core_of(scheduler)
    if core and not core.sends_events:
        request.record_event(core.events.PREEMPTED, monotonic())


@plugin.after(f"{_SCHEDULER}.finish_requests", for_health=True)
def abort_requests(_: Any, scheduler: Any, *__: Any, **___: Any) -> None:
    """No step need follow the last request's abort."""
    core = _core_of(scheduler)
    if core and not scheduler.running:
        core.publish(scheduler)


@plugin.after(f"{_SCHEDULER}.set_pause_state", for_health=True)
def pause_scheduler(_: None, scheduler: Any, pause_state: Any) -> None:
    core = _core_of(scheduler)
    if not core:
        return
    core.meter.pause("paused").end()
    if pause_state.name != "UNPAUSED":
        core.meter.pause("paused").begin()


def _declare_pause(name: str) -> None:
    @plugin.around(f"vllm.v1.engine.core:EngineCore.{name}", for_health=True)
    def hold_up_loop(engine: Any, *_: Any, **__: Any) -> Around:
        core = _core_of(getattr(engine, "scheduler", None))
        if core:
            with core.meter.pause(name):
                yield


for _name in _UTILITIES:
    _declare_pause(_name)
