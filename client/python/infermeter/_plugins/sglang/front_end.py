"""The tokenizer manager: requests, as their clients see them.

A record hangs on SGLang's own state of its request, and so never outlives it.
"""

from __future__ import annotations

import sys
import weakref
from contextvars import ContextVar
from time import monotonic_ns
from typing import Any

from ..._native import from_monotonic
from ..endings import Ending, ending_of_status
from ..notes import Inbox, Kind, address, number_of
from ..wrappers import Around
from . import routes
from .members import front_end_meters, plugin
from .record import Record, ending_of

_MANAGER = "sglang.srt.managers.tokenizer_manager:TokenizerManager"

# With n > 1, SGLang sends copies of a request under new ids. This is the latest copy's new id, and its old one.
_renamed: ContextVar[tuple[Any, Any]] = ContextVar("infermeter.renamed", default=(None, None))


class FrontEnd:
    def __init__(self, socket_name: str) -> None:
        self.meters = front_end_meters()
        self._socket_name = socket_name
        self._inbox: Inbox | None = None
        self._by_number: weakref.WeakValueDictionary[int, Record] = weakref.WeakValueDictionary()

    def listen(self) -> None:
        """Call this on the event loop, before a request leaves."""
        if not self._inbox:
            self._inbox = Inbox(address(self._socket_name), self._take_note, begin_requests.fail)

    def close(self) -> None:
        if self._inbox:
            self._inbox.close()

    def read_notes(self) -> None:
        if self._inbox:
            self._inbox.read()

    def _take_note(self, request: int, kind: int, count: int, at: int) -> None:
        if record := self._by_number.get(request):
            record.take_note(kind, count if kind == Kind.ROUTED else at)

    def follow(self, state: Any, record: Record) -> None:
        state._infermeter = record
        self._by_number[number_of(state.obj.rid)] = record


class Choices:
    """The records of one prompt with n > 1. They are open while its first copy fills the prefix cache."""

    def __init__(self, records: list[Record]) -> None:
        self.unsent = records
        self.is_prefix_sent = False
        for record in records[1:]:
            record.counts_prompt = False

    def next_copy(self) -> Record | None:
        if self.is_prefix_sent:
            return self.unsent.pop(0) if self.unsent else None
        self.is_prefix_sent = True
        return None


def _front_end_of(manager: Any) -> FrontEnd | None:
    return getattr(manager, "_infermeter", None)


def _record_of(state: Any) -> Record | None:
    return getattr(state, "_infermeter", None)


def _can_count() -> bool:
    """No counts are better than wrong ones."""
    return all(hook.is_on for hook in (begin_requests, copy_request, take_outputs, abort_request, fail_requests))


@plugin.after(f"{_MANAGER}.__init__", for_health=True)
def start(_: None, manager: Any, server_args: Any, port_args: Any, *__: Any, **___: Any) -> None:
    front_end = manager._infermeter = FrontEnd(port_args.tokenizer_ipc_name)
    weakref.finalize(manager, front_end.close).atexit = False
    routes.serve(front_end.meters, _can_count)


@plugin.around("sglang.srt.managers.io_struct:GenerateReqInput.regenerate_rid", for_health=True)
def copy_request(request: Any) -> Around:
    old_id = request.rid
    new_id = yield
    _renamed.set((new_id, old_id))


@plugin.after(f"{_MANAGER}._init_req_state", for_health=True)
def begin_requests(_: None, manager: Any, obj: Any, request: Any = None, *__: Any, **___: Any) -> None:
    front_end = _front_end_of(manager)
    if not front_end or not _can_count():
        return
    front_end.listen()
    new_id, old_id = _renamed.get()
    if obj.rid is new_id:
        _follow_copy(front_end, manager.rid_to_state.get(old_id), manager.rid_to_state[new_id])
        return

    routes.mark_recorded(request)
    traceparent = routes.traceparent_of(request) or (obj.external_trace_header or {}).get("traceparent")
    choices = getattr(obj, "parallel_sample_num", 1)
    request_ids = obj.rid if isinstance(obj.rid, list) else [obj.rid]
    if choices > 1:
        request_ids = request_ids[: obj.batch_size]
    for request_id in request_ids:
        state = manager.rid_to_state[request_id]
        if not obj.log_metrics or routes.is_warm_up(state.obj):
            continue
        began = from_monotonic(state.time_stats.created_time)
        records = [Record(front_end.meters, began, request_id, traceparent) for _ in range(choices)]
        if choices > 1:
            state._infermeter_choices = Choices(records)
        else:
            front_end.follow(state, records[0])


def _follow_copy(front_end: FrontEnd, original: Any, state: Any) -> None:
    choices: Choices | None = getattr(original, "_infermeter_choices", None)
    if choices and (record := choices.next_copy()):
        record.rename(state.obj.rid)
        front_end.follow(state, record)


@plugin.around(f"{_MANAGER}._handle_batch_output", for_health=True)
def take_outputs(manager: Any, outputs: Any, *_: Any, **__: Any) -> Around:
    front_end = _front_end_of(manager)
    if not front_end:
        return
    states = list(map(manager.rid_to_state.get, outputs.rids))
    now = monotonic_ns()
    yield

    totals = getattr(outputs, "completion_tokens", None) or [0] * len(states)
    # A row has these at its first output, its first after a preemption, and its last.
    news = outputs.request_stats or [None] * len(states)
    if outputs.request_stats:
        front_end.read_notes()
    requests = []
    new_tokens = []
    try:
        for row, state in enumerate(states):
            record = getattr(state, "_infermeter", None)
            if record is None or record.has_ended:
                continue
            if news[row] is None and record.tokens:
                if totals[row] > record.tokens:
                    requests.append(record.request)
                    new_tokens.append(totals[row] - record.tokens)
                    record.tokens = totals[row]
            elif state.request_stats:
                replicas = getattr(outputs, "dp_ranks", None)
                record.open((replicas and replicas[row]) or 0)
                _take_milestone(record, state, totals[row], outputs.finished_reasons[row], now)
    finally:
        front_end.meters[0].output_all(requests, new_tokens, now)


def _take_milestone(record: Record, state: Any, tokens: int, finish_reason: Any, now: int) -> None:
    ending = ending_of(finish_reason) if finish_reason else None
    if ending == "refused":  # its reply has no usage
        record.end(ending)
        return
    stats = state.request_stats
    record.prompt(stats.prompt_tokens, stats.cached_tokens)
    if tokens and not record.tokens:
        first_token_at = from_monotonic(state.time_stats.first_token_time)
        record.first_output(tokens, first_token_at, now)
        now = max(now, first_token_at)
    record.resumed_from(stats.retraction_count, now)
    record.output(tokens, now)
    if ending:
        # SGLang ends an embedding for its length, which is 0.
        record.end("completed" if ending == "length" and not tokens else ending)


@plugin.before(f"{_MANAGER}._handle_abort_req", for_health=True)
def abort_request(manager: Any, abort: Any, *_: Any, **__: Any) -> None:
    """A request that is not running ends by this message, and not by an output."""
    front_end = _front_end_of(manager)
    record = _record_of(manager.rid_to_state.get(abort.rid))
    if front_end and record:
        front_end.read_notes()
        record.end(ending_of(abort.finished_reason))


@plugin.before(f"{_MANAGER}._release_req_states_on_failure", for_health=True)
def fail_requests(manager: Any, states: dict[str, Any], *_: Any, **__: Any) -> None:
    """SGLang calls this as it handles the exception. It aborts those that a scheduler has, and they end later."""
    was_aborted = any(state.abort_sent for state in states.values())
    ending = "cancelled" if was_aborted else _ending_of_error(sys.exc_info()[1])
    for state in states.values():
        choices: Choices | None = getattr(state, "_infermeter_choices", None)
        for unsent in choices.unsent if choices else ():
            unsent.end(ending)
        record = _record_of(state)
        if record and not state.dispatched and not state.finished:
            record.end(ending)


def _ending_of_error(error: BaseException | None) -> Ending:
    if not isinstance(error, Exception):
        return "cancelled"
    # SGLang answers a ValueError with 400.
    return ending_of_status(getattr(error, "status_code", None) or (400 if isinstance(error, ValueError) else 500))
