"""A model's own process, as from release 5.25. It records its loop, and sends notes on requests to their API server."""

from __future__ import annotations

import signal
import sys
from time import monotonic_ns
from typing import Any, NamedTuple

from ..._meter import Meter
from ..notes import Kind, Outbox, address
from ..wrappers import Around
from . import batching, engines, sequential
from .calls import Progress
from .engines import Card, Engine, plugin
from .front_end import MANAGER, UTILS, count_prompt_tokens

__all__ = ["batching", "sequential"]  # for their hooks


class Remote(Progress):
    """A request that an API server records."""

    def __init__(self, outbox: Outbox, request: int, prompt_tokens: int = 0) -> None:
        super().__init__(prompt_tokens)
        self._outbox = outbox
        self._request = request
        self._is_running = False

    def schedule(self, at: int | None = None) -> None:
        if not self._is_running:
            self._outbox.add(self._request, Kind.SCHEDULED)
        self._is_running = True
        self.is_scheduled = True

    def count_prompt(self, cached: int = 0) -> None:
        self._outbox.add(self._request, Kind.PROMPT, cached)

    def preempt(self, at: int | None = None) -> None:
        if self._is_running:
            self._outbox.add(self._request, Kind.PREEMPTED)
        self._is_running = False

    def reach(self, output_tokens: int, at: int | None = None) -> None:
        if output_tokens > self.output_tokens:
            self._outbox.add(self._request, Kind.OUTPUT, output_tokens - self.output_tokens)
            self.output_tokens = output_tokens

    def finish(self) -> None:
        self._outbox.add(self._request, Kind.FINISHED)
        # At once, so that its result cannot overtake its notes.
        self._outbox.flush()


class Turn(NamedTuple):
    """A place in the queue of the thread that runs one request at a time."""

    request: int
    call: Remote | None


class Worker(Engine):
    def __init__(self, card: Card, model_id: str) -> None:
        super().__init__(card.open())
        self._secret = card.secret
        self._model_id = model_id
        self._outboxes: dict[int, Outbox] = {}
        self._runner: Any = None
        self._turns: list[Turn] = []

    def follow(self, request: int, prompt_tokens: int = 0) -> Remote:
        api_server = sys.modules[UTILS].api_server_of(request)
        if api_server not in self._outboxes:
            self._outboxes[api_server] = Outbox(address(self._secret, self._model_id, api_server))
        return Remote(self._outboxes[api_server], request, prompt_tokens)

    def enqueue(self, runner: Any, turn: Turn) -> None:
        self._runner = runner
        self._turns = [*(each for each in self._turns if each.request in runner.unfinished_request_ids), turn]

    def take_call(self, arguments: dict[str, Any]) -> Progress | None:
        """generate() is not told its request, but that is the oldest which has not finished."""
        if _enqueue.is_on and _enqueue_function.is_on:
            for turn in self._turns:
                if turn.request in self._runner.unfinished_request_ids:
                    return turn.call
        # Its API server will count its tokens from the reply, so the loop must not.
        return Progress()

    def count_waiting(self) -> int:
        return self._runner.queue.qsize() if self._runner else 0

    def flush(self) -> None:
        for outbox in list(self._outboxes.values()):
            outbox.flush()


def _worker(runner: Any) -> Worker | None:
    engine = engines.by_model.get(runner.model)
    return engine if isinstance(engine, Worker) else None


def _close_when_stopped(meter: Meter) -> None:
    """The server unloads a model with SIGTERM, which the daemon would take for a crash. The signal still ends it."""

    def close(*_: object) -> None:
        try:
            plugin.close(meter)
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            signal.raise_signal(signal.SIGTERM)

    if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        signal.signal(signal.SIGTERM, close)


@plugin.around(f"{MANAGER}:ModelLoader.load_model_and_processor", for_health=True)
def _load(_loader: object, model_id: str, *_: object, **__: object) -> Around:
    began = monotonic_ns()
    model, _processor = yield
    card = engines.find_card(model_id)
    if not card:  # then it could not join its API server
        return
    worker = Worker(card, model_id)
    engines.by_model[model] = worker
    worker.meter.pause("load_weights").record(began)
    # Until an engine has said that it is idle, no request is work.
    worker.meter.publish()
    _close_when_stopped(worker.meter)


@plugin.before(f"{UTILS}:GenerateRunner.generate", for_health=True)
def _enqueue(runner: Any, request_id: int, *_: object, **__: object) -> None:
    if worker := _worker(runner):
        worker.enqueue(runner, Turn(request_id, worker.follow(request_id)))


@plugin.before(f"{UTILS}:GenerateRunner.submit", for_health=True)
def _enqueue_function(runner: Any, request_id: int, *_: object, **__: object) -> None:
    """Such as a transcription, whose tokens belong to no request."""
    if worker := _worker(runner):
        worker.enqueue(runner, Turn(request_id, None))


@plugin.before(f"{UTILS}:CBGenerateRunner.generate", for_health=True)
def _add_to_batches(runner: Any, request_id: int, inputs: Any, *_: object, **__: object) -> None:
    worker = _worker(runner)
    if not worker:
        return
    # A request can end in many places. So those that have are swept out, once they are the majority.
    if len(worker.calls) > 2 * len(runner.active_requests):
        worker.calls = {key: call for key, call in worker.calls.items() if int(str(key)) in runner.active_requests}
    worker.calls[str(request_id)] = worker.follow(request_id, count_prompt_tokens(inputs))
