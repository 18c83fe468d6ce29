"""Follows each HTTP request from its arrival, through the choice of a model, to the end of its reply."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from time import monotonic_ns
from typing import Any

from ..wrappers import Around
from . import batching, calls, engines, sequential
from .calls import Call, Ending
from .engines import plugin

_UTILS = "transformers.cli.serving.utils"
# Each route, and what its replies put before the request's id.
_ROUTES = {"/v1/chat/completions": "", "/v1/completions": "", "/v1/responses": "resp_"}
# What reading a body with a missing field or a bad value raises. The server answers these with 500.
_MISTAKES = (AttributeError, LookupError, TypeError, ValueError)


class Exchange:
    """What the event loop knows of a request and its reply."""

    def __init__(self, scope: dict[str, Any], receive: object) -> None:
        self.call = Call(engines.forced, _ROUTES[scope["path"]], dict(scope["headers"]).get(b"traceparent"))
        self.streamer: Any = None
        self.usage = 0
        self._scope = scope
        # Uvicorn's own record. Listening for the disconnection would take that message from the server.
        self._connection = getattr(receive, "__self__", None)

    @contextmanager
    def noting_failure(self) -> Iterator[None]:
        """The server turns some exceptions into a 503, and then they do not come as far as end()."""
        try:
            yield
        except Exception:
            self.call.failure = self.call.failure or "error"
            raise

    def end(self, error: BaseException | None) -> None:
        if self.call.is_submitted or calls.are_followed():
            usage = self.streamer.total_tokens if self.streamer else self.usage
            self.call.end(self._ending(error), self._scope.get("state", {}).get("request_id"), usage)
        self.streamer = None  # it holds the model, and an idle connection may hold this

    def _ending(self, error: BaseException | None) -> Ending:
        call = self.call
        # A client may hang up at a stream's last chunk.
        has_all = self.streamer and call.is_generated
        has_left = getattr(self._connection, "disconnected", False) and not has_all
        if has_left or (error and not isinstance(error, Exception)):
            return "cancelled"
        if call.failure:
            return call.failure
        if call.is_submitted:
            return "error" if error else "completed"
        is_mistake = not error or isinstance(error, _MISTAKES) or type(error).__name__ == "TemplateError"
        return "refused" if is_mistake else "error"


_exchange: ContextVar[Exchange | None] = ContextVar("infermeter.exchange", default=None)


@plugin.around("fastapi.applications:FastAPI.__call__", for_health=True)
def _serve(_app: object, scope: dict[str, Any], receive: object, *_: object, **__: object) -> Around:
    if scope.get("method") != "POST" or scope["path"] not in _ROUTES:
        return
    exchange = Exchange(scope, receive)
    outer = _exchange.get()
    _exchange.set(exchange)
    try:
        yield
    except BaseException as error:
        exchange.end(error)
        raise
    else:
        exchange.end(None)
    finally:
        _exchange.set(outer)


@plugin.before(f"{_UTILS}:BaseHandler._validate_request")
def _note_model(_handler: object, body: dict[str, Any]) -> None:
    """So that a request which fails before it has a model counts for the one that it named, if that is real."""
    exchange = _exchange.get()
    requested = body.get("model")
    if exchange and not exchange.call.engine and isinstance(requested, str):
        exchange.call.engine = engines.find(requested)


@plugin.around("transformers.cli.serving.model_manager:ModelManager.load_model_and_processor", for_health=True)
def _load(manager: Any, model_id_and_revision: str, *_: object, gguf_file: str | None = None, **__: object) -> Around:
    """Every request comes here, and most find their model loaded."""
    began = monotonic_ns()
    model, _processor = yield
    engine = engines.by_model.get(model)
    if not engine:
        requested = f"{model_id_and_revision}:{gguf_file}" if gguf_file else model_id_and_revision
        engine = engines.add(model, requested, manager.force_model is not None)
        engine.meter.pause("load_weights").record(began)
    if exchange := _exchange.get():
        exchange.call.engine = engine


def _follow_submissions(manager: str, is_timed: Callable[[], bool], key: Callable[[object, str], object]) -> None:
    def submit(
        model: object, _processor: object, inputs: Any, config: Any, request_id: str, **_: object
    ) -> Exchange | None:
        exchange = _exchange.get()
        engine = engines.by_model.get(model)
        if not exchange or not engine:
            return None
        prompt = inputs["input_ids"]
        prompt_tokens = len(prompt) if isinstance(prompt, list) else prompt.shape[-1]
        exchange.call.submit(engine, key(config, request_id), prompt_tokens, config.max_new_tokens)
        if is_timed():
            exchange.call.begin(engine, request_id)
        return exchange

    @plugin.around(f"{_UTILS}:{manager}.generate_streaming", for_health=True)
    def stream(_manager: object, *arguments: Any, **keywords: Any) -> Around:
        if exchange := submit(*arguments, **keywords):
            with exchange.noting_failure():
                _queue, exchange.streamer = yield

    @plugin.around(f"{_UTILS}:{manager}.generate_non_streaming", for_health=True)
    def await_reply(_manager: object, *arguments: Any, **keywords: Any) -> Around:
        if exchange := submit(*arguments, **keywords):
            with exchange.noting_failure():
                _text, _prompt_tokens, output = yield
            exchange.usage = len(output)

    calls.hooks += [stream, await_reply]


calls.hooks += [_serve, _load]
# generate() is not told the request's id, but each request has settings of its own.
_follow_submissions("GenerateManager", sequential.sees_tokens, key=lambda config, _: id(config))
_follow_submissions("CBGenerateManager", batching.sees_tokens, key=lambda _, request_id: request_id)
