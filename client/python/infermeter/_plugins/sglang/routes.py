"""What only the HTTP server knows: the caller's trace context, its own warm-up, and requests that are turned away
before the tokenizer manager has them."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from time import monotonic_ns
from typing import Any

from ..._meter import Meter
from ..endings import ending_of_status
from ..wrappers import Around
from .members import plugin
from .record import Record

_RUNS_MODEL = re.compile(r".*/(generate|encode|classify|completions|embeddings|responses|messages|score|rerank)")
_RECORDED = "infermeter.recorded"
# Nothing else marks the request that the server sends itself as it starts.
_WARM_UP_TEXT = "The capital city of France is"
_WARM_UP_TOKENS = [10, 11, 12]

_meters: Sequence[Meter] = ()
_can_count: Callable[[], bool] = bool
_is_warming_up = False


def serve(meters: Sequence[Meter], can_count: Callable[[], bool]) -> None:
    global _meters, _can_count
    _meters = meters
    _can_count = can_count


def traceparent_of(http_request: Any) -> str | None:
    header: str | None = getattr(http_request, "headers", {}).get("traceparent")
    return header


def mark_recorded(http_request: Any) -> None:
    getattr(http_request, "scope", {})[_RECORDED] = True


def is_warm_up(request: Any) -> bool:
    return _is_warming_up and (request.text == _WARM_UP_TEXT or request.input_ids == _WARM_UP_TOKENS)


@plugin.around("sglang.srt.entrypoints.http_server:_wait_and_warmup", for_health=True)
def warm_up(*_: Any, **__: Any) -> Around:
    """The first forward pass may compile kernels for minutes."""
    global _is_warming_up
    pauses = [meter.pause("warm_up") for meter in _meters]
    _is_warming_up = True
    try:
        for pause in pauses:
            pause.begin()
        yield
    finally:
        _is_warming_up = False
        for pause in pauses:
            pause.end()


@plugin.around("starlette.responses:Response.__call__")
def turn_away(response: Any, scope: dict[str, Any], *_: Any, **__: Any) -> Around:
    is_unrecorded_failure = response.status_code >= 400 and _RECORDED not in scope
    if (
        is_unrecorded_failure
        and scope.get("method") == "POST"
        and _RUNS_MODEL.fullmatch(scope["path"])
        and _can_count()
    ):
        scope[_RECORDED] = True
        traceparent = dict(scope["headers"]).get(b"traceparent", b"").decode("latin-1")
        Record(_meters, monotonic_ns(), None, traceparent or None).end(ending_of_status(response.status_code))
    yield
