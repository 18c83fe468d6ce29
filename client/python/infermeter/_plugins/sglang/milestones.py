"""What happens to a request after it has left the front end: its replica, its prefills and its preemptions."""

from __future__ import annotations

from time import monotonic_ns
from typing import Any
from weakref import WeakSet

from ..._native import from_monotonic
from ..notes import Kind, Outbox, address, number_of
from .members import SCHEDULER, Rank, leader, plugin

_CONTROLLER = "sglang.srt.managers.data_parallel_controller"
_PROBE_PREFIX = "HEALTH_CHECK"

# By the socket on which each front end gets SGLang's outputs.
_outboxes: dict[str, Outbox] = {}
_admitted: WeakSet[Any] = WeakSet()
_awaiting_first_token: WeakSet[Any] = WeakSet()
_controller: Any = None


def _note(first_front_end: str, request: Any, kind: Kind, count: int = 0, at: int | None = None) -> None:
    front_end = request.http_worker_ipc or first_front_end
    if front_end not in _outboxes:
        _outboxes[front_end] = Outbox(address(front_end))
    _outboxes[front_end].add(number_of(request.rid), kind, count, at)


def _flush() -> None:
    for outbox in _outboxes.values():
        outbox.flush()


@plugin.before(f"{SCHEDULER}.run_batch")
def run_prefills(scheduler: Any, batch: Any, *_: Any, **__: Any) -> None:
    rank = leader()
    if not rank:
        return
    if not batch.forward_mode.is_decode():
        now = monotonic_ns()
        for request in batch.reqs[: batch.num_prefill_rows()]:
            _note(rank.front_end_socket, request, Kind.SCHEDULED, at=now)
            if request not in _admitted and not request.rid.startswith(_PROBE_PREFIX):
                _admit(rank, request, has_prefix_cache=not scheduler.tree_cache.disable)
    _flush()


def _admit(rank: Rank, request: Any, has_prefix_cache: bool) -> None:
    _admitted.add(request)
    if not request.stream:
        _awaiting_first_token.add(request)
    if has_prefix_cache:
        prompt_tokens = len(request.origin_input_ids)
        rank.meter.prefix_lookup(prompt_tokens, min(request.cached_tokens, prompt_tokens))


@plugin.before("sglang.srt.managers.scheduler_components.output_streamer:SchedulerOutputStreamer.stream_output")
def send_first_tokens(*_: Any, **__: Any) -> None:
    """Unless a reply is streamed, its first token leaves with the next 49. The note must go ahead of them."""
    if not _awaiting_first_token or not (rank := leader()):
        return
    for request in list(_awaiting_first_token):
        if made := request.time_stats.prefill_finished_time:
            _note(rank.front_end_socket, request, Kind.OUTPUT, at=from_monotonic(made))
        if made or request.finished():
            _awaiting_first_token.remove(request)
    _flush()


@plugin.after("sglang.srt.managers.req:Req.reset_for_retract")
def preempt_request(_: None, request: Any, *__: Any, **___: Any) -> None:
    if rank := leader():
        _note(rank.front_end_socket, request, Kind.PREEMPTED)
        _flush()


@plugin.before(f"{_CONTROLLER}:DataParallelController.event_loop", for_health=True)
def start_controller(controller: Any) -> None:
    global _controller
    _controller = controller


@plugin.before(f"{_CONTROLLER}:sock_send", for_health=True)
def route_request(socket: Any, message: Any, *_: Any, **__: Any) -> None:
    if _controller and type(message).__name__.startswith("Tokenized") and socket in _controller.workers:
        _note(_controller.port_args.tokenizer_ipc_name, message, Kind.ROUTED, _controller.workers.index(socket))
        _flush()
