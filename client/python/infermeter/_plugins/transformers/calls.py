"""One HTTP request, as the event loop and a generation loop both record it."""

from __future__ import annotations

import threading
from time import monotonic_ns
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from ..._native import Request
    from ..plugin import Hook
    from .engines import Engine

Ending = Literal["completed", "cancelled", "error", "refused"]

_NO_TIME = 0

# The hooks without which a request does not become a submitted Call.
hooks: list[Hook] = []


def are_followed() -> bool:
    return all(hook.is_on for hook in hooks)


class Progress:
    """What a generation loop can tell of a request. `at` is for news that comes late, from another process."""

    def __init__(self, prompt_tokens: int = 0) -> None:
        self.prompt_tokens = prompt_tokens
        self.output_tokens = 0
        self.is_scheduled = False
        self.failure: Ending | None = None

    def schedule(self, at: int | None = None) -> None:
        """It has left the queue, for the first time or after a preemption."""

    def count_prompt(self, cached: int = 0) -> None:
        """Not before the model works on it, so that a refused prompt is no throughput."""

    def preempt(self, at: int | None = None) -> None:
        """It is in the queue, which is a preemption if it has run."""

    def reach(self, output_tokens: int, at: int | None = None) -> None:
        """Takes the total so far, so that no token counts twice."""

    def finish(self) -> None:
        """Its last token has been made."""


class Call(Progress):
    """Its record begins only when it is submitted, and is dated back to its arrival. Until then its model may be
    unknown, and what holds it up, such as a download, is no work of the engine's."""

    def __init__(self, engine: Engine | None, id_prefix: str, traceparent: bytes | None) -> None:
        super().__init__()
        self.engine = engine
        self.is_submitted = False
        self.is_generated = False
        self._arrived_ns = monotonic_ns()
        self._id_prefix = id_prefix
        self._traceparent = traceparent
        self._key: object = None
        self._limit: float | None = None
        self._is_preempted = False
        self._is_prompt_counted = False
        self._request: Request | None = None
        # When a client leaves, its request ends on the event loop while the generation thread still works on it.
        self._lock = threading.Lock()

    def submit(self, prompt_tokens: int, limit: float | None) -> None:
        self.is_submitted = True
        self.prompt_tokens = prompt_tokens
        self._limit = limit

    def enlist(self, engine: Engine, key: object) -> None:
        """From now on, what the loop says under this key is about this request."""
        self.engine = engine
        self._key = key
        engine.calls[key] = self

    def begin(self, engine: Engine, request_id: str | None) -> Request:
        shown = None if request_id is None else self._id_prefix + request_id
        self._request = engine.meter.request(at=self._arrived_ns, id=shown, traceparent=self._traceparent)
        return self._request

    def schedule(self, at: int | None = None) -> None:
        with self._lock:
            if self._request and self._is_preempted:
                self._request.resumed(at)
            elif self._request and not self.is_scheduled and not self.output_tokens:
                self._request.scheduled(at)
            self._is_preempted = False
            self.is_scheduled = True

    def count_prompt(self, cached: int = 0) -> None:
        with self._lock:
            if self._request and not self._is_prompt_counted:
                self._request.prompt(self.prompt_tokens, min(cached, self.prompt_tokens))
            self._is_prompt_counted = True

    def preempt(self, at: int | None = None) -> None:
        with self._lock:
            if self._request and self.is_scheduled and not self._is_preempted:
                self._request.preempted(at)
                self._is_preempted = True

    def reach(self, output_tokens: int, at: int | None = None) -> None:
        with self._lock:
            if self._request and output_tokens > self.output_tokens:
                self._request.output(output_tokens - self.output_tokens, at)
                self.output_tokens = output_tokens

    def finish(self) -> None:
        self.is_generated = True

    def end(self, ending: Ending, request_id: str | None, usage: int) -> None:
        """`usage` is the server's own count of its output tokens, which covers any that no hook saw."""
        if not self.engine:
            return
        if self.engine.calls.get(self._key) is self:
            self.engine.calls.pop(self._key, None)
        if usage and not self._request:
            self._record_untimed(self.engine, ending, usage)
            return
        request = self._request or self.begin(self.engine, request_id)
        if usage:
            self.count_prompt()
        # If the loop's process has lost a hook, the tokens have no time. The present would be a false one.
        was_unseen = ending == "completed" and not self.output_tokens and not self.is_generated
        self.reach(usage, _NO_TIME if was_unseen else None)
        with self._lock:
            self._request = None
        if ending == "refused":
            request.refuse()
        else:
            request.end(self._outcome(ending, self.output_tokens))

    def _record_untimed(self, engine: Engine, ending: Ending, usage: int) -> None:
        """With no hook on its tokens, a time to first token would be false."""
        outcome = self._outcome(ending, usage)
        engine.meter.request_finished(self.prompt_tokens, usage, self._arrived_ns, outcome=outcome)

    def _outcome(self, ending: Ending, output_tokens: int) -> Literal["completed", "length", "cancelled", "error"]:
        if ending == "completed" and self._limit is not None and output_tokens >= self._limit:
            return "length"
        return "error" if ending == "refused" else ending
