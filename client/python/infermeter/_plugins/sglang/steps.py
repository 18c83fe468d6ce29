"""Each rank's loop: steps, phases, arrivals and verifies.

Every kind of loop submits a batch by run_batch(), and takes its result by process_batch_result(). Under the overlap
scheduler, and in a pipeline, several are in flight between the two.
"""

from __future__ import annotations

import functools
from typing import Any

from ..._native import Span
from ..steps import Batch, Steps
from ..wrappers import Around
from .members import SCHEDULER, Rank, plugin, settings

_PROCESSOR = "sglang.srt.managers.scheduler_components.batch_result_processor:SchedulerBatchResultProcessor"


class Loop:
    def __init__(self, rank: Rank) -> None:
        self.meter = rank.meter
        self.schedule = rank.meter.phase("schedule")
        self.forward = rank.meter.phase("forward")
        self.wait = rank.meter.phase("wait")
        self.output = rank.meter.phase("output")
        self.phase: Span | None = None
        self.steps = Steps(rank.meter)
        self.is_busy = False
        self.has_peers = rank.size > 1
        self.round = 0

    def switch_phase(self, phase: Span | None) -> None:
        if self.phase:
            self.phase.__exit__()
        self.phase = phase and phase.__enter__()


_loop_of = functools.cache(Loop)


def _loop() -> Loop | None:
    return _loop_of(Rank.current) if Rank.current else None


def _measure(batch: Any) -> Batch:
    """It reads only what the host has already."""
    if not batch.forward_mode.is_decode():
        prefills = batch.num_prefill_rows()
        decodes = len(batch.reqs) - prefills
        context = sum(batch.prefix_lens[prefills:]) + decodes
        return sum(batch.extend_lens[:prefills]), prefills, decodes, 0, context, sum(batch.prefix_lens[:prefills])
    decodes = len(batch.reqs)
    if batch.spec_algorithm.is_none() and batch.seq_lens_cpu is not None:
        return 0, 0, decodes, 0, sum(batch.seq_lens_cpu.tolist()), 0
    # With speculation, the latest lengths may be on the device alone.
    drafts = max((settings("spec").speculative_num_draft_tokens or 0) - 1, 0)
    return 0, 0, decodes, decodes * drafts, sum(request.seqlen for request in batch.reqs), 0


@plugin.around(f"{SCHEDULER}.get_next_batch_to_run")
def plan_batch(*_: Any, **__: Any) -> Around:
    """An idle loop spins through here, and must record nothing."""
    loop = _loop()
    if not loop:
        return
    if loop.is_busy:
        with loop.schedule:
            plan = yield
        loop.is_busy = plan.batch_to_run is not None
        return
    began = loop.meter.now()
    plan = yield
    if plan.batch_to_run is not None:
        loop.is_busy = True
        loop.schedule.record(began)
        # What it waited while idle is no part of the coming step.
        loop.meter.sample_cpu_wait()


@plugin.around(f"{SCHEDULER}.run_batch", for_health=True)
def submit_batch(scheduler: Any, batch: Any, *_: Any, **__: Any) -> Around:
    loop = _loop()
    if not loop:
        return
    if not take_result.is_on:
        loop.steps.forget()
    elif batch.reqs and not batch.forward_mode.is_prebuilt():
        loop.steps.submit(scheduler.forward_ct + 1, _measure(batch))
    with loop.forward:
        yield


@plugin.around(f"{SCHEDULER}.process_batch_result", for_health=True)
def take_result(scheduler: Any, batch: Any, result: Any, *_: Any, **__: Any) -> Around:
    loop = _loop()
    if not loop:
        return
    try:
        waits = end_wait.is_on and scheduler.is_generation and result.copy_done is not None
        loop.switch_phase(loop.wait if waits else loop.output)
        yield
        loop.switch_phase(None)
        loop.steps.finish(batch.forward_iter)
    except Exception:
        loop.switch_phase(None)
        loop.steps.forget()
        raise
    loop.meter.sample_cpu_wait()


@plugin.before(f"{_PROCESSOR}.snapshot_auxiliary_output_starts")
def end_wait(*_: Any, **__: Any) -> None:
    """SGLang waits for the device as it takes a result, and this is what it does next."""
    loop = _loop()
    if loop and loop.phase is loop.wait:
        loop.switch_phase(loop.output)


@plugin.before(f"{SCHEDULER}.ingest_requests", for_health=True)
def arrive(scheduler: Any, *_: Any, **__: Any) -> None:
    """After each step, the ranks first wait for one another here, as the leader shares new requests."""
    loop = _loop()
    if loop and loop.has_peers and scheduler.forward_ct > loop.round:
        loop.round = scheduler.forward_ct
        loop.meter.arrive(loop.round)


@plugin.around(f"{_PROCESSOR}.process_batch_result_decode")
def count_verifies(processor: Any, batch: Any, result: Any, *_: Any, **__: Any) -> Around:
    rank = Rank.current
    if not rank or not rank.is_leader or batch.spec_algorithm.is_none():
        return
    # A request that ended while this batch was in flight has a row, but no verify.
    verifies_before = [request.spec_verify_ct for request in batch.reqs]
    yield
    width = result.speculative_num_draft_tokens or settings("spec").speculative_num_draft_tokens
    drafted = width - result.num_non_draft_tokens_per_req
    rows = zip(batch.reqs, verifies_before, result.num_correct_drafts_per_req_cpu or (), strict=False)
    if drafted > 0:
        accepted = [count for request, verifies, count in rows if request.spec_verify_ct > verifies]
        rank.meter.spec_verify_all([max(drafted, count) for count in accepted], accepted)
