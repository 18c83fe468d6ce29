"""Follows each HTTP request from its arrival, through the choice of a model, to the end of its reply."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from ..wrappers import Around
from . import calls, engines
from .calls import Call, Ending
from .engines import plugin

UTILS = "transformers.cli.serving.utils"
MANAGER = "transformers.cli.serving.model_manager"
# Each route, and what its replies put before the request's id.
ROUTES = {"/v1/chat/completions": "", "/v1/completions": "", "/v1/responses": "resp_"}
# What reading a body with a missing field or a bad value raises. The server answers these with 500.
_MISTAKES = (AttributeError, LookupError, TypeError, ValueError)


class Exchange:
    """What the event loop knows of a request and its reply."""

    def __init__(self, scope: dict[str, Any], receive: object) -> None:
        self.call = Call(engines.forced, ROUTES[scope["path"]], dict(scope["headers"]).get(b"traceparent"))
        self.streamer: Any = None
        self.usage = 0
        self.has_ended = False
        self._scope = scope
        # Uvicorn's own record. Listening for the disconnection would take that message from the server.
        self._connection = getattr(receive, "__self__", None)

    @property
    def request_id(self) -> str | None:
        found: str | None = self._scope.get("state", {}).get("request_id")
        return found

    @contextmanager
    def noting_failure(self) -> Iterator[None]:
        """The server turns some exceptions into a 503, and then they do not come as far as end()."""
        try:
            yield
        except Exception:
            self.call.failure = self.call.failure or "error"
            raise

    def end(self, error: BaseException | None) -> None:
        self.has_ended = True
        if self.call.is_submitted or calls.are_followed():
            usage = self.streamer.total_tokens if self.streamer else self.usage
            self.call.end(self._ending(error), self.request_id, usage)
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


current: ContextVar[Exchange | None] = ContextVar("infermeter.exchange", default=None)


def count_prompt_tokens(inputs: Any) -> int:
    """They are a list for continuous batching, and else a tensor."""
    prompt = inputs["input_ids"]
    return len(prompt) if isinstance(prompt, list) else int(prompt.shape[-1])


@plugin.around("fastapi.applications:FastAPI.__call__", for_health=True)
def _serve(_app: object, scope: dict[str, Any], receive: object, *_: object, **__: object) -> Around:
    if scope.get("method") != "POST" or scope["path"] not in ROUTES:
        return
    exchange = Exchange(scope, receive)
    outer = current.get()
    current.set(exchange)
    try:
        yield
    except BaseException as error:
        exchange.end(error)
        raise
    else:
        exchange.end(None)
    finally:
        current.set(outer)


@plugin.before(f"{UTILS}:BaseHandler._validate_request")
def _note_model(_handler: object, body: dict[str, Any]) -> None:
    """So that a request which fails before it has a model counts for the one that it named, if that is real."""
    exchange = current.get()
    requested = body.get("model")
    if exchange and not exchange.call.engine and isinstance(requested, str):
        exchange.call.engine = engines.find(requested)


calls.hooks.append(_serve)
