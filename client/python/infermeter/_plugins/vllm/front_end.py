"""Requests, where their clients see them: in the API server, or in the process that holds an offline LLM.

Only this side knows of stop strings, and that an engine core which froze while idle has work.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterable
from time import monotonic_ns
from typing import Any, Literal

from ..._meter import Meter
from ..._native import Request, from_monotonic, from_unix
from ..wrappers import Around
from . import routes
from .members import engine_group, front_end_meter, plugin

_PROCESSOR = "vllm.v1.engine.output_processor:OutputProcessor"

Outcome = Literal["completed", "length", "cancelled", "error"]
_OUTCOMES: dict[str, Outcome] = {"LENGTH": "length", "ABORT": "cancelled", "ERROR": "error"}


class Sequence:
    """One choice of one prompt, which vLLM runs as a request of its own."""

    __slots__ = ("began", "counts_prompt", "is_preempted", "request", "state")

    def __init__(self, request: Request, state: Any, began: int) -> None:
        self.request = request
        self.state = state
        self.began = began
        self.counts_prompt = not state.request_index  # a reply counts it once, however many choices it has
        self.is_preempted = False

    def apply(self, events: Iterable[Any], now: int) -> None:
        """The engine core's events come with the next output."""
        for event in events:
            at = from_monotonic(event.timestamp)
            is_on_this_clock = self.began <= at <= now  # it may be on another host
            if event.type.name == "PREEMPTED" and not self.is_preempted:
                self.is_preempted = True
                self.request.preempted(at if is_on_this_clock else now)
            elif event.type.name == "SCHEDULED" and self.is_preempted:
                self.is_preempted = False
                self.request.resumed(at if is_on_this_clock else now)
            elif event.type.name == "SCHEDULED" and is_on_this_clock:
                self.request.scheduled(at)
        if self.counts_prompt:
            self.request.prompt(self.state.prompt_len, min(self.state.num_cached_tokens, self.state.prompt_len))


class FrontEnd:
    def __init__(self, engine: Any, group: str) -> None:
        self.config = engine.vllm_config
        self.group = group
        self.states: dict[str, Any] = engine.output_processor.request_states
        self.open: dict[str, Sequence] = {}
        self.finished: list[tuple[str, Any]] = []
        self.meters: dict[int | None, Meter] = {}
        # Such a client chooses a replica for each request, after the request has been added.
        self.balances = hasattr(engine.engine_core, "reqs_in_flight")

    def meter(self, replica: int | None = None) -> Meter:
        if replica not in self.meters:
            self.meters[replica] = front_end_meter(self.config, self.group, replica)
        return self.meters[replica]

    def begin(self, request: Any, replica: int | None = None) -> None:
        state = self.states.get(request.request_id)
        if not take_outputs.is_on:  # nothing would end them
            self.open.clear()
            return
        if state is None or request.request_id in self.open:
            return
        name = state.external_req_id
        traceparent = (request.trace_headers or {}).get("traceparent")
        if exchange := routes.exchange.get():
            exchange.is_recorded = True
            name = exchange.id_in_reply(name)
            traceparent = exchange.traceparent
        began = from_unix(request.arrival_time)
        prompt_tokens = 0 if state.request_index else state.prompt_len
        recorded = self.meter(replica).request(prompt_tokens, began, name, traceparent)
        self.open[request.request_id] = Sequence(recorded, state, began)

    def end(self, request_id: str, outcome: Outcome, at: int | None = None) -> None:
        if sequence := self.open.pop(request_id, None):
            sequence.request.end(outcome, at)

    def end_finished(self, outputs: Iterable[Any], now: int) -> None:
        for request_id, reason in self.finished:
            self.end(request_id, _outcome(reason), now)
        self.finished.clear()
        if len(self.open) <= len(self.states):
            return
        # These left by a way of their own, as does one that a paused engine turns away.
        last = {output.request_id: output for output in outputs}
        for request_id in self.open.keys() - self.states.keys():
            self.end(request_id, _outcome(last[request_id].finish_reason) if request_id in last else "cancelled", now)


def _outcome(reason: Any) -> Outcome:
    """A stop string ends a request that the engine core has given no reason for."""
    return "completed" if reason is None else _OUTCOMES.get(reason.name, "completed")


def _front_end_of(part: Any) -> FrontEnd | None:
    return getattr(part, "_infermeter", None)


def _close(meters: dict[int | None, Meter]) -> None:
    for meter in meters.values():
        plugin.close(meter)


def start(engine: Any, vllm_config: Any, *_: Any, **__: Any) -> Around:
    group = engine_group(vllm_config)
    yield
    front_end = FrontEnd(engine, group)
    routes.record_refusals(front_end.meter())
    for part in (engine, engine.output_processor, engine.engine_core):
        part._infermeter = front_end
    # A program may make one engine after another.
    weakref.finalize(front_end, _close, front_end.meters).atexit = False


plugin.around("vllm.v1.engine.async_llm:AsyncLLM.__init__", for_health=True)(start)
plugin.around("vllm.v1.engine.llm_engine:LLMEngine.__init__", for_health=True)(start)


@plugin.after(f"{_PROCESSOR}.add_request")
def add_request(_: None, processor: Any, request: Any, *__: Any, **___: Any) -> None:
    front_end = _front_end_of(processor)
    if not front_end:
        return
    if request.request_id not in front_end.states:  # the end of a stream of inputs
        front_end.end(request.request_id, "completed")
    elif not (front_end.balances and choose_replica.is_on):
        front_end.begin(request)


@plugin.after("vllm.v1.engine.core_client:DPLBAsyncMPClient.get_core_engine_for_request", for_health=True)
def choose_replica(identity: bytes, client: Any, request: Any) -> None:
    if front_end := _front_end_of(client):
        front_end.begin(request, int.from_bytes(identity, "little"))


def send_request(sender: Any, request: Any, *_: Any, **__: Any) -> Around:
    """vLLM never ends one that it could not send, as with a number that is too large for its messages."""
    front_end = _front_end_of(sender)
    try:
        yield
    except BaseException as error:
        if front_end:
            front_end.end(request.request_id, "error" if isinstance(error, Exception) else "cancelled")
        raise


for _sender in ("async_llm:AsyncLLM._add_request", "core_client:SyncMPClient.add_request"):
    plugin.around(f"vllm.v1.engine.{_sender}", for_health=True)(send_request)


@plugin.around(f"{_PROCESSOR}.process_outputs", for_health=True)
def take_outputs(processor: Any, engine_core_outputs: list[Any], *_: Any, **__: Any) -> Around:
    front_end = _front_end_of(processor)
    if not front_end:
        return
    now = monotonic_ns()
    yield  # which cuts any tokens that follow a stop string
    sequences = front_end.open
    for output in engine_core_outputs:
        try:
            sequence = sequences[output.request_id]
        except KeyError:  # it was aborted
            continue
        if output.events:
            sequence.apply(output.events, now)
        sequence.request.output(len(output.new_token_ids), now)
    front_end.end_finished(engine_core_outputs, now)


@plugin.before(f"{_PROCESSOR}._update_stats_from_finished")
def note_finish(processor: Any, req_state: Any, finish_reason: Any, *_: Any, **__: Any) -> None:
    """vLLM calls this with statistics on or off, and with the reason that the reply gives."""
    front_end = _front_end_of(processor)
    if front_end and take_outputs.is_on:
        front_end.finished.append((req_state.request_id, finish_reason))


@plugin.after(f"{_PROCESSOR}.abort_requests", for_health=True)
def abort_requests(request_ids: list[str], processor: Any, *_: Any, **__: Any) -> None:
    if front_end := _front_end_of(processor):
        for request_id in request_ids:
            front_end.end(request_id, "cancelled")


@plugin.before(f"{_PROCESSOR}.propagate_error")
def fail_requests(processor: Any, *_: Any, **__: Any) -> None:
    if front_end := _front_end_of(processor):
        for request_id in list(front_end.open):
            front_end.end(request_id, "error")
