"""Histories whose spans are known to the nanosecond, to hold a trace against.

A span is (model, name, start, end), in nanoseconds from the history's beginning. An open one ends at OPEN.
"""

import random
import time
from collections import Counter
from dataclasses import dataclass

OPEN = None
COMPLETED = 0
# Times are whole ticks, so that many are equal. In microseconds, no double holds a tick exactly.
TICK_NS = 1_000_003
TICKS = 400


@dataclass
class Request:
    slot: int
    model: str
    begin: int
    scheduled: int | None = None
    first: int | None = None
    last: int | None = None
    preempted: int | None = None


class History:
    """Makes calls, with times in ticks, and notes the spans that docs/recorder.md promises for them."""

    def __init__(self, start_producer, models=("a", "b")):
        self.producers = {model: start_producer(model) for model in models}
        self.spans = Counter()
        self._zero_ns = time.monotonic_ns() - 5 * TICKS * TICK_NS
        self._schedulers = set()
        self._open = {}
        self.timer(models[0], "phase", "beginning", 0, 0)

    def _ns(self, tick):
        return self._zero_ns + tick * TICK_NS

    def _note(self, model, name, start, end):
        self.spans[model, name, start * TICK_NS, OPEN if end is OPEN else end * TICK_NS] += 1

    def _call(self, request, name, *arguments, at):
        self.producers[request.model].call(name, request.slot, *arguments, self._ns(at))

    def timer(self, model, kind, name, start, end):
        """A phase, a lane or a pause."""
        producer = self.producers[model]
        producer.call(f"{kind}_span", producer.call(kind, name), self._ns(start), self._ns(end))
        self._note(model, name, start, end)

    def open_timer(self, model, kind, name, start):
        producer = self.producers[model]
        producer.call(f"{kind}_begin", producer.call(kind, name), self._ns(start))
        self._note(model, name, start, OPEN)

    def step(self, model, start, end):
        self.producers[model].step_begin(0, 1, self._ns(start))
        if end is not OPEN:
            self.producers[model].step_end(0, self._ns(end))
        self._note(model, "step", start, end)

    def begin(self, model, tick):
        slot = min(set(range(len(self._open) + 1)) - set(self._open))
        request = self._open[slot] = Request(slot, model, tick)
        self._call(request, "begin", 10, at=tick)
        return request

    def schedule(self, request, tick):
        self._call(request, "scheduled", at=tick)
        self._note(request.model, "queue", request.begin, tick)
        self._schedulers.add(request.model)
        request.scheduled = tick

    def output(self, request, tick):
        self._call(request, "output", 1, at=tick)
        if request.first is None:
            start = request.begin if request.scheduled is None else request.scheduled
            self._note(request.model, "prefill", start, tick)
            request.first = tick
        request.last = tick

    def preempt(self, request, tick):
        self._call(request, "preempted", at=tick)
        request.preempted = tick

    def resume(self, request, tick):
        self._call(request, "resumed", at=tick)
        self._note(request.model, "preempted", request.preempted, tick)
        request.preempted = None

    def _close(self, request, tick):
        self._note(request.model, "request", request.begin, tick)
        if request.first is not None:
            self._note(request.model, "decode", request.first, request.last)
        if request.preempted is not None and (request.last or 0) <= request.preempted:
            self._note(request.model, "preempted", request.preempted, tick)
        request.preempted = None

    def hand_over(self, request, model, sent, received):
        self._call(request, "send", at=sent)
        self._close(request, sent)
        self.producers[request.model].copy_request(request.slot, self.producers[model])
        request.model = model
        self._call(request, "receive", at=received)
        self._note(model, "transfer", sent, received)

    def end(self, request, tick):
        self._call(request, "end", COMPLETED, at=tick)
        self._close(request, tick)
        del self._open[request.slot]

    def finish(self):
        """Returns all the spans, with those of the requests that are still open."""
        for request in self._open.values():
            self._note(request.model, "request", request.begin, OPEN)
            if request.first is not None:
                self._note(request.model, "decode", request.first, OPEN)
            elif request.scheduled is not None:
                self._note(request.model, "prefill", request.scheduled, OPEN)
            elif request.model in self._schedulers:
                self._note(request.model, "queue", request.begin, OPEN)
            if request.preempted is not None:
                self._note(request.model, "preempted", request.preempted, OPEN)
        self._open = {}
        return self.spans


def as_spans(rows):
    """From (process, name, start, length) of each slice, in nanoseconds. Only what is open outlasts the history."""
    return Counter(
        (process.split()[0], name, start, OPEN if start + length > 4 * TICKS * TICK_NS else start + length)
        for process, name, start, length in rows
    )


def touching_parts(history):
    request = history.begin("a", 1)
    history.schedule(request, 2)
    history.output(request, 5)
    history.output(request, 9)
    history.end(request, 9)


def empty_parts(history):
    for end in (1, 2):
        request = history.begin("a", 1)
        history.schedule(request, 1)
        history.preempt(request, 1)
        history.resume(request, 1)
        history.output(request, end)
        history.end(request, end)


def parts_that_cross(history):
    """The first output comes before the engine says that the request has resumed."""
    request = history.begin("a", 1)
    history.schedule(request, 2)
    history.preempt(request, 3)
    history.output(request, 5)
    history.resume(request, 6)
    history.output(request, 8)
    history.hand_over(request, "b", 8, 10)
    history.output(request, 10)
    history.preempt(request, 10)
    history.end(request, 12)


def spans_that_cross(history):
    for start in (1, 3, 5):
        history.step("a", start, start + 5)
        for kind in ("phase", "lane", "pause"):
            history.timer("a", kind, f"a {kind}", start + 1, start + 7)


def spans_that_start_together(history):
    for end in (3, 1, 9, 1, 5, 9):
        history.timer("a", "phase", f"until {end}", 1, end)
    history.step("a", 1, 9)


def more_spans_at_once_than_a_viewer_nests(history):
    for number in range(600):
        history.timer("a", "phase", "crossing", 1 + number, 700 + number)
        history.timer("a", "lane", "nested", 700 - number, 700 + number)
        history.timer("b", "phase", "empty", 1, 1)


def all_that_can_be_open(history):
    requests = [history.begin("a", 1) for _ in range(4)]
    for request in requests[1:]:
        history.schedule(request, 2)
    history.preempt(requests[2], 3)
    history.output(requests[3], 3)
    history.preempt(requests[3], 3)
    history.timer("a", "pause", "gc", 2, 6)
    history.step("a", 4, OPEN)
    history.open_timer("a", "phase", "forward", 4)
    history.open_timer("a", "pause", "gc", 5)


SCRIPTS = [
    touching_parts,
    empty_parts,
    parts_that_cross,
    spans_that_cross,
    spans_that_start_together,
    more_spans_at_once_than_a_viewer_nests,
    all_that_can_be_open,
]


def play_request(history, choices, may_stay_open):
    models = list(history.producers)
    tick = choices.randrange(1, TICKS)
    request = history.begin(choices.choice(models), tick)
    for _ in range(choices.randrange(9)):
        tick += choices.choice([0, 0, 1, 7])
        kind = choices.randrange(8)
        if kind < 5 and request.scheduled is None and request.first is None and choices.random() < 0.8:
            history.schedule(request, tick)
        elif kind < 4:
            history.output(request, tick)
        elif kind < 7:
            (history.preempt if request.preempted is None else history.resume)(request, tick)
        else:
            sent, tick = tick, tick + choices.choice([0, 2])
            history.hand_over(request, choices.choice(models), sent, tick)
    if not may_stay_open:
        history.end(request, tick + choices.choice([0, 0, 3]))


def play_at_random(history, seed):
    """Spans of every kind, from two threads of each producer, in no order of time."""
    choices = random.Random(seed)
    for number in range(40):
        play_request(history, choices, may_stay_open=number % 10 == 0)
    for _ in range(300):
        model = choices.choice(list(history.producers))
        start = choices.randrange(1, TICKS // 4)
        end = start + choices.choice([0, 1, 1, 2, 5, 40])
        kind = choices.choice(["step", "phase", "phase", "lane", "pause"])
        history.producers[model].thread(choices.randrange(2))
        if kind == "step":
            history.step(model, start, end)
        else:
            history.timer(model, kind, f"{kind} {choices.randrange(2)}", start, end)
