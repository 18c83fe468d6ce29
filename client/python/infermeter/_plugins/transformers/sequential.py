"""The server's default mode, in which a thread runs generate() for one request after another.

Only the shapes of tensors are read, which the host knows without waiting for the device.
"""

from __future__ import annotations

from typing import Any

from ..lanes import Lanes
from ..wrappers import Around
from . import engines, gpus
from .calls import Progress
from .engines import Engine, plugin
from .timeline import Batch, Timeline, following, of_thread

_MIXIN = "transformers.generation.utils:GenerationMixin"
_DRAFTERS = ("PromptLookupCandidateGenerator", "AssistedCandidateGenerator", "MTPCandidateGenerator")


class Run(Timeline):
    """One call of generate()."""

    def __init__(self, engine: Engine, call: Progress | None, prompt_tokens: int) -> None:
        super().__init__(engine)
        self.call = call
        self.prompt_tokens = prompt_tokens
        self.has_started = False
        self.lanes: Lanes | None = None
        self.output_tokens = 0
        # Of the step that is under way: the sequences that it has led to, and the drafts that it checked.
        self.shape: tuple[int, int] | None = None
        self.drafted = 0

    def publish(self) -> None:
        self.meter.publish(waiting=self.engine.count_waiting(), running=1, prefilling=not self.output_tokens)

    def start_step(self) -> None:
        self.begin_step(self.prompt_tokens + self.output_tokens)
        self.enter("forward")
        if self.lanes:
            self.lane.enter_context(self.lanes.lane("decode" if self.output_tokens else "prefill"))

    def take_result(self, sequences: int, length: int) -> None:
        context = self.prompt_tokens + self.output_tokens
        # Only drafts make a step yield more than one. An encoder's prompt is no part of the length.
        tokens = max(length - context, 1) if self.prompt_tokens else 1
        if self.output_tokens:
            batch = Batch(decode_requests=1, draft_tokens=self.drafted, context_tokens=context)
        else:
            batch = Batch(self.prompt_tokens, prefill_requests=1, draft_tokens=self.drafted)
        self.output_tokens += tokens
        if self.drafted:
            self.meter.spec_verify(self.drafted, tokens - 1)
        if not self.call:
            self.meter.tokens(tokens)
        elif sequences == 1:  # among beams, the reply's tokens are not chosen until the end
            self.call.reach(self.output_tokens)
        self.leave_phase()
        self.end_step(batch)
        self.shape = None
        self.drafted = 0


def sees_tokens() -> bool:
    return _generate.is_on and _note_sequences.is_on and _take_result.is_on


def _run() -> Run | None:
    run = of_thread.timeline
    return run if isinstance(run, Run) else None


@plugin.around(f"{_MIXIN}.generate", for_health=True)
def _generate(model: object, /, *_: object, **arguments: Any) -> Around:
    if of_thread.timeline:  # a drafter's, inside the request's own
        with following(None):
            yield
        return
    engine = engines.by_model.get(model)
    if not engine:
        return
    call = engine.take_call(arguments)
    # A client can put anything among these arguments.
    shape = getattr(arguments.get("input_ids"), "shape", [0])
    run = Run(engine, call, shape[-1])
    try:
        with following(run):
            if call:
                call.schedule()
            run.publish()
            if _start.is_on:
                run.enter("schedule")
            yield
    except Exception as error:
        # Before its first step, generate() checks the settings that the client sent.
        is_mistake = isinstance(error, ValueError) and _start.is_on and not run.has_started
        if call:
            call.failure = "refused" if is_mistake else "error"
        raise
    finally:
        # Not even the waiting: one that never came here would leave the engine with work for ever.
        engine.meter.publish()


@plugin.after(f"{_MIXIN}._get_stopping_criteria")
def _start(_criteria: object, model: object, *_: object, **__: object) -> None:
    """This is the last thing that generate() prepares. With stop strings, it can take seconds."""
    if run := _run():
        run.has_started = True
        run.lanes = gpus.by_model.get(model)
        if run.call:
            run.call.count_prompt()
        run.leave_phase()
        if sees_tokens():
            run.start_step()


@plugin.before("transformers.generation.stopping_criteria:StoppingCriteriaList.__call__", for_health=True)
def _note_sequences(_criteria: object, input_ids: Any, *_: object, **__: object) -> None:
    run = _run()
    if run and sees_tokens():
        sequences, length = input_ids.shape
        run.shape = (sequences, length)
        run.enter("output")


@plugin.after(f"{_MIXIN}._has_unfinished_sequences", for_health=True)
def _take_result(goes_on: bool, *_: object, **__: object) -> None:
    """To answer this, generate() has waited for the device."""
    run = _run()
    if run and run.shape:
        run.take_result(*run.shape)
        if goes_on:
            run.publish()
            run.start_step()
        elif run.call:
            run.call.finish()


def _note_drafts(_drafter: object, _input_ids: object, scores: Any, *_: object, **__: object) -> None:
    """There are scores for each draft, and for the token after them."""
    if run := _run():
        run.drafted = scores.shape[1] - 1


for _drafter in _DRAFTERS:
    plugin.before(f"transformers.generation.candidate_generator:{_drafter}.update_candidate_strategy")(_note_drafts)
