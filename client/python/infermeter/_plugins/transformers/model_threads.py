"""A server that runs its models on threads of its own, as releases up to 5.24 do."""

from __future__ import annotations

from collections.abc import Callable
from time import monotonic_ns
from typing import Any

from ..wrappers import Around
from . import batching, calls, engines, front_end, sequential
from .engines import plugin
from .front_end import MANAGER, UTILS, Exchange


@plugin.around(f"{MANAGER}:ModelManager.load_model_and_processor", for_health=True)
def _load(manager: Any, model_id_and_revision: str, *_: object, gguf_file: str | None = None, **__: object) -> Around:
    """Every request comes here, and most find their model loaded."""
    began = monotonic_ns()
    model, _processor = yield
    engine = engines.by_model.get(model)
    if not engine:
        requested = f"{model_id_and_revision}:{gguf_file}" if gguf_file else model_id_and_revision
        engine = engines.add(requested, manager.force_model is not None)
        engines.by_model[model] = engine
        engine.meter.pause("load_weights").record(began)
        # A router wants the gauges before it sends a first request.
        engine.meter.publish()
    if exchange := front_end.current.get():
        exchange.call.engine = engine


def _follow_submissions(manager: str, is_timed: Callable[[], bool], key: Callable[[object, str], object]) -> None:
    def submit(
        model: object, _processor: object, inputs: Any, config: Any, request_id: str, **_: object
    ) -> Exchange | None:
        exchange = front_end.current.get()
        engine = engines.by_model.get(model)
        if not exchange or not engine:
            return None
        exchange.call.submit(front_end.count_prompt_tokens(inputs), config.max_new_tokens)
        exchange.call.enlist(engine, key(config, request_id))
        if is_timed():
            exchange.call.begin(engine, request_id)
        return exchange

    @plugin.around(f"{UTILS}:{manager}.generate_streaming", for_health=True)
    def stream(_manager: object, *arguments: Any, **keywords: Any) -> Around:
        if exchange := submit(*arguments, **keywords):
            with exchange.noting_failure():
                _queue, exchange.streamer = yield

    @plugin.around(f"{UTILS}:{manager}.generate_non_streaming", for_health=True)
    def await_reply(_manager: object, *arguments: Any, **keywords: Any) -> Around:
        if exchange := submit(*arguments, **keywords):
            with exchange.noting_failure():
                _text, _prompt_tokens, output = yield
            exchange.usage = len(output)

    calls.hooks += [stream, await_reply]


calls.hooks.append(_load)
_follow_submissions("GenerateManager", sequential.sees_tokens, key=lambda config, _: id(config))
_follow_submissions("CBGenerateManager", batching.sees_tokens, key=lambda _, request_id: request_id)
