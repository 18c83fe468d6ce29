"""Reads what replay/ledger.c wrote: the truth about a run. Nothing here comes from the daemon."""

from collections import Counter, defaultdict
from typing import NamedTuple

SHORTAGES = ("neither", "batch_room", "kv_blocks")  # as in enum shortage


class Step(NamedTuple):
    """Times are in microseconds."""

    end: int
    length: int
    usual: int
    tokens: int
    prefill_tokens: int
    fault: int
    fault_length: int


class Ledger:
    """Requests go by their place among the run's arrivals, and their times are in seconds."""

    def __init__(self, paths):
        self.steps = []  # a list for each process
        self.ended = {}
        self.took = defaultdict(lambda: defaultdict(Counter))  # by request, fault and part
        self.waited = defaultdict(lambda: [0.0] * (1 + len(SHORTAGES)))
        for path in paths:
            self.steps.append([])
            for line in path.read_text().splitlines():
                self._read(*line.split())

    def _read(self, what, *words):
        if what == "step":
            self.steps[-1].append(Step._make(map(int, words)))
        elif what == "ended":
            self.ended[int(words[0])] = int(words[1]) / 1e6
        elif what == "took":
            self.took[int(words[0])][int(words[1])][words[2]] += int(words[3]) / 1e6
        else:
            for place, word in enumerate(words[1:]):
                self.waited[int(words[0])][place] += int(word) / 1e6

    def all_steps(self):
        return [step for steps in self.steps for step in steps]

    def cause(self, request, fault):
        """The part in which the fault took most. A wait that it added to is one part with the rest of that wait."""
        parts = dict(self.took[request][fault])
        preempted, *queued = self.waited[request]
        for part, whole in (("preempted", preempted), ("queue", sum(queued))):
            if part in parts:
                parts[part] = whole
        return max(parts, key=parts.get)

    def short_of(self, request):
        """What the scheduler lacked for most of the request's time in the queue."""
        return max(zip(self.waited[request][1:], SHORTAGES, strict=True))[1]
