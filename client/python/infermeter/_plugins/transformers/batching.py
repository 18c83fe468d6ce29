"""The loop of --continuous-batching: it schedules a batch, submits it, and takes a result.

With asynchronous batching, that result is of the batch before. Only the scheduler's lists and numbers are read.
"""

from __future__ import annotations

from collections import deque
from time import monotonic_ns
from typing import Any, NamedTuple

from ..lanes import lane_of
from ..wrappers import Around
from . import calls, engines, gpus
from .calls import Progress
from .engines import Engine, plugin
from .timeline import Batch, Timeline, following, of_thread

_PACKAGE = "transformers.generation.continuous_batching"
_API = f"{_PACKAGE}.continuous_api"
_TENSORS = f"{_PACKAGE}.input_outputs:ContinuousBatchingIOs"


class Submitted(NamedTuple):
    batch: Batch
    longest: int


class Loop(Timeline):
    def __init__(self, engine: Engine) -> None:
        super().__init__(engine)
        # None stands for a batch that was in flight when the loop went idle. Its result is read much later.
        self.in_flight: deque[Submitted | None] = deque(maxlen=2)
        self.turn_began_ns: int | None = None
        self.shares_prefixes = False
        self.blocks: dict[str, int] = {}
        self.prefilling = 0
        self.published_requests: int | None = None

    def submit(self, requests: list[Any]) -> None:
        prefills = []
        decodes = []
        for request in requests:
            state = request.state
            context = state.position_offset - request.query_length
            # After a preemption, the tokens that are computed again are part of the prompt here.
            if context < len(state.initial_tokens):
                prefills.append((request.query_length, context))
            else:
                decodes.append(state.position_offset)
            if call := self.engine.calls.get(state.request_id):
                self._schedule(call, context)
        batch = Batch(
            prefill_tokens=sum(tokens for tokens, _ in prefills),
            prefill_requests=len(prefills),
            decode_requests=len(decodes),
            context_tokens=sum(decodes),
            prefill_context_tokens=sum(context for _, context in prefills),
        )
        longest = max(request.state.position_offset for request in requests)
        self.in_flight.append(Submitted(batch, longest))
        self.prefilling = len(prefills)
        if not self.step:
            self.begin_step(longest, self.turn_began_ns)
        self.turn_began_ns = None

    def _schedule(self, call: Progress, cached: int) -> None:
        # The scheduler may look up a waiting request at every turn. Only the look that it acts on counts.
        is_first = not call.is_scheduled
        call.schedule()
        if is_first:
            call.count_prompt(cached)
        if is_first and self.shares_prefixes:
            self.meter.prefix_lookup(call.prompt_tokens, min(cached, call.prompt_tokens))

    def take_result(self) -> None:
        done = self.in_flight.popleft() if self.in_flight else None
        if not done:
            return
        now = self.end_step(done.batch)
        if self.in_flight and self.in_flight[0]:
            self.begin_step(self.in_flight[0].longest, now)

    def publish(self, waiting: int, running: int) -> None:
        # An idle loop turns ten times a second.
        if waiting or running or self.published_requests != 0:
            self.meter.publish(waiting, running, self.prefilling, **self.blocks)
        self.published_requests = waiting + running

    def rest(self) -> None:
        super().rest()
        self.turn_began_ns = None
        self.in_flight = deque([None] * len(self.in_flight), maxlen=2)


def sees_tokens() -> bool:
    return _run_loop.is_on and _count_token.is_on


def _loop() -> Loop | None:
    loop = of_thread.timeline
    return loop if isinstance(loop, Loop) else None


def _call(request_id: str) -> Progress | None:
    loop = _loop()
    return loop.engine.calls.get(request_id) if loop else None


@plugin.around(f"{_API}:ContinuousBatchingManager._run_generation_loop", for_health=True)
def _run_loop(manager: Any, *_: object, **__: object) -> Around:
    engine = engines.by_model.get(manager.model)
    if not engine:
        return
    loop = Loop(engine)
    try:
        with following(loop):
            yield
    finally:
        engine.meter.publish()
    # Nothing starts a forced model's loop again. Left with the work that it died on, it shows as stalled.
    if engine is engines.forced and manager.background_thread_status.fatal_error:
        engine.meter.publish(waiting=loop.published_requests or 1)


@plugin.around(
    f"{_API}:ContinuousBatchingManager._get_batch_processor",
    "ContinuousBatchingManager._create_batch_processor",
    for_health=True,
)
def _allocate_cache(manager: Any, *_: object, **__: object) -> Around:
    engine = engines.by_model.get(manager.model)
    if engine and not manager.batch_processor:
        with engine.meter.pause("allocate_cache"):
            yield


# Set before _schedule, so that it runs inside it.
@plugin.after(f"{_API}:ContinuousBatchProcessor.prepare_next_batch")
def _measure_cache(_has_batch: bool, processor: Any, *_: object, **__: object) -> None:
    """A block that is only kept for a later prefix counts as free, as it does in vLLM."""
    loop = _loop()
    if not loop:
        return
    loop.blocks = {}  # which is what stays if this fails
    cache = processor.cache
    allocators = cache.cache_allocators.values()
    kept = sum(len(allocator.ledger.cached_blocks) * allocator.bytes_per_block for allocator in allocators)
    block_bytes = sum(allocator.bytes_per_block for allocator in allocators)
    loop.blocks = {
        "kv_blocks_free": int(cache.compute_free_capacity(relative=False) + kept) // block_bytes,
        "kv_blocks_total": cache.num_sectors * cache.bytes_per_sector // block_bytes,
        "kv_block_tokens": max(allocator.tokens_per_page for allocator in allocators),
    }


@plugin.around(f"{_API}:ContinuousBatchProcessor.prepare_next_batch", for_health=True)
def _schedule(processor: Any, *_: object, **__: object) -> Around:
    loop = _loop()
    if not loop:
        return
    scheduler = processor.scheduler
    loop.turn_began_ns = monotonic_ns()
    loop.shares_prefixes = processor.cache.use_prefix_sharing
    loop.prefilling = 0
    if scheduler.has_pending_requests() or not processor.input_queue.empty():
        loop.enter("schedule")
    has_batch = yield
    if not (has_batch and _submit.is_on and _take_result.is_on):
        loop.rest()
    loop.publish(len(scheduler.waiting_requests), len(scheduler.active_requests))


@plugin.after(f"{_TENSORS}.prepare_batch_tensors", for_health=True)
def _submit(_result: None, tensors: Any, *_: object, **__: object) -> None:
    if loop := _loop():
        loop.submit(tensors.requests_in_batch)
        loop.enter("forward")
        if not _take_result.is_on:
            loop.rest()


@plugin.around(f"{_PACKAGE}.model_runner:ModelRunner.compute_batch")
def _time_batch(runner: Any, model: Any, *_: object, **__: object) -> Around:
    loop = _loop()
    lanes = gpus.by_model.get(model)
    if lanes and loop and loop.in_flight and loop.in_flight[-1]:
        with lanes.lane(lane_of(loop.in_flight[-1].batch), runner.inputs_and_outputs.compute_stream):
            yield


@plugin.after(f"{_TENSORS}.prepare_batch_update")
def _read_result(*_: object, **__: object) -> None:
    """The loop has waited for the device by now."""
    loop = _loop()
    if loop and _take_result.is_on:
        loop.enter("output")


@plugin.after(f"{_API}:ContinuousBatchProcessor.update_batch", for_health=True)
def _take_result(*_: object, **__: object) -> None:
    loop = _loop()
    if not loop:
        return
    loop.leave_phase()
    loop.take_result()
    if not _schedule.is_on:  # then nothing else would say that the loop is idle
        loop.rest()
        loop.prefilling = 0
        loop.publish(0, 0)


@plugin.after(f"{_PACKAGE}.requests:RequestState.update_and_check_completion", for_health=True)
def _count_token(is_finished: bool, state: Any, *_: object, **__: object) -> None:
    if call := _call(state.request_id):
        # A preemption moves the tokens so far into the prompt.
        call.reach(len(state.initial_tokens) + len(state.generated_tokens) - call.prompt_tokens)
        if is_finished:
            call.finish()
    elif (loop := _loop()) and not calls.are_followed():
        loop.meter.tokens(1)


@plugin.after(f"{_PACKAGE}.scheduler:Scheduler.add_waiting_request")
def _preempt(_result: None, _scheduler: object, state: Any) -> None:
    """A request that has run comes back here when its cache is taken."""
    if call := _call(state.request_id):
        call.preempt()


@plugin.before(f"{_API}:OutputRouter.deliver")
def _note_failure(_router: object, output: Any) -> None:
    """A stream that fails still has the status 200."""
    call = _call(output.request_id)
    if call and output.error is not None:
        call.failure = "error"
