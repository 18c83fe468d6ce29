"""What only the HTTP layer knows: the caller's trace context, the id in the reply, and requests that are turned
away before the engine has them. The hooks are on the web framework, whose methods do not move as vLLM's do."""

from __future__ import annotations

import re
from contextvars import ContextVar
from time import monotonic_ns
from typing import Any

from ..._meter import Meter
from ..endings import end, ending_of_status
from ..wrappers import Around
from .members import plugin

# On these routes, vLLM adds each prompt's index to the id of the reply.
_NUMBERING = re.compile(r".*/(v1/completions|embeddings|embed|pooling|classify|score|rerank)")
_GENERATING = re.compile(r".*/(completions|responses|messages|generate|transcriptions|translations|invocations)")


class Exchange:
    """One POST to a route that runs the model."""

    def __init__(self, scope: dict[str, Any]) -> None:
        self.began = monotonic_ns()
        self.traceparent: bytes | None = dict(scope["headers"]).get(b"traceparent")
        self.numbers_prompts = bool(_NUMBERING.fullmatch(scope["path"]))
        self.is_recorded = False

    def id_in_reply(self, engine_id: str) -> str:
        return re.sub(r"-\d+$", "", engine_id) if self.numbers_prompts else engine_id


exchange: ContextVar[Exchange | None] = ContextVar("infermeter.exchange", default=None)
_meter: Meter | None = None


def record_refusals(meter: Meter) -> None:
    global _meter
    _meter = meter


@plugin.around("fastapi.applications:FastAPI.__call__")
def serve_request(_: Any, scope: dict[str, Any], *__: Any, **___: Any) -> Around:
    path = scope.get("path", "")
    if scope.get("method") != "POST" or not (_NUMBERING.fullmatch(path) or _GENERATING.fullmatch(path)):
        return
    outer = exchange.get()
    exchange.set(Exchange(scope))
    try:
        yield
    finally:
        exchange.set(outer)


@plugin.around("starlette.responses:Response.__call__")
def send_reply(response: Any, *_: Any, **__: Any) -> Around:
    current = exchange.get()
    status = response.status_code
    if _meter and current and not current.is_recorded and status >= 400:
        current.is_recorded = True
        end(_meter.request(0, current.began, None, current.traceparent), ending_of_status(status))
    yield
