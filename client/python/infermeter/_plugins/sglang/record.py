"""One request's record, from the front end's state of it and the notes about it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from time import monotonic_ns
from typing import Any

from ..._meter import Meter
from ..._native import Request
from ..endings import Ending, end, ending_of_status
from ..notes import Kind


def ending_of(reason: Mapping[str, Any] | None) -> Ending:
    """From a reply's finish_reason."""
    if reason and reason["type"] != "abort":
        return "length" if reason["type"] == "length" else "completed"
    if not reason or not reason.get("status_code"):
        return "cancelled"
    ending = ending_of_status(reason["status_code"])
    # Only the message tells SGLang's own timeouts from its other 503s.
    return "timeout" if ending == "error" and "timeout" in str(reason.get("message")) else ending


class Record:
    def __init__(self, meters: Sequence[Meter], began: int, request_id: str | None, traceparent: str | None) -> None:
        """With a meter for each of several replicas, the record opens once it is known which has the request."""
        self.has_ended = False
        self.request: Request | None = None
        self.counts_prompt = True
        self.tokens = 0
        self._meters = meters
        self._began = began
        self._names = (request_id, traceparent)
        self._scheduled_at = 0
        self._first_token_at = 0
        self._preemptions = 0
        # When it was set aside, and when it ran again or 0. These are kept until they can go in order with its outputs.
        self._waits: list[list[int]] = []
        if len(meters) == 1:
            self.open()

    def __del__(self) -> None:
        """If SGLang lets a request go where no hook sees it, it must not stay open."""
        self.end("cancelled")

    def open(self, replica: int = 0) -> Request:
        if not self.request:
            meter = self._meters[replica if 0 <= replica < len(self._meters) else 0]
            self.request = meter.request(0, self._began, *self._names)
            if self._scheduled_at:
                self.request.scheduled(self._scheduled_at)
        return self.request

    def rename(self, request_id: str) -> None:
        self._names = (request_id, self._names[1])
        if self.request:
            self.request.identify(request_id)

    def take_note(self, kind: int, value: int) -> None:
        if self.has_ended:
            return
        if kind == Kind.ROUTED:
            self.open(value)
        elif not self._began <= value <= monotonic_ns():  # it is about an earlier request with this id
            return
        elif kind == Kind.OUTPUT:
            self._first_token_at = value
        elif kind == Kind.PREEMPTED:
            self._waits.append([value, 0])
        elif self._waits:
            self._waits[-1][1] = self._waits[-1][1] or value
        elif not self._scheduled_at and not self.tokens:
            self._scheduled_at = value
            if self.request:
                self.request.scheduled(value)

    def prompt(self, tokens: int, cached: int) -> None:
        if self.counts_prompt:
            self.open().prompt(tokens, min(cached, tokens))

    def first_output(self, tokens: int, at: int, received: int) -> None:
        """If the first token was made before this output was received, it counts alone, and output() has the rest."""
        at = self._first_token_at or at
        self.tokens = 1 if at < received else tokens
        self.open().output(self.tokens, at)

    def output(self, tokens_so_far: int, at: int) -> None:
        if tokens_so_far > self.tokens:
            self.open().output(tokens_so_far - self.tokens, at)
            self.tokens = tokens_so_far

    def resumed_from(self, preemptions: int, now: int) -> None:
        """SGLang's count of its preemptions so far is the true one. One whose notes were lost has no length."""
        while self._preemptions < preemptions:
            preempted, resumed = self._waits.pop(0) if self._waits else (now, 0)
            self._preemptions += 1
            self.open().preempted(preempted)
            self.open().resumed(resumed or preempted)

    def end(self, ending: Ending, at: int | None = None) -> None:
        if self.has_ended:
            return
        self.has_ended = True
        request = self.open()
        for preempted, resumed in self._waits:
            request.preempted(preempted)
            if resumed or preempted != self._waits[-1][0]:
                request.resumed(resumed or preempted)
        end(request, ending, at)
