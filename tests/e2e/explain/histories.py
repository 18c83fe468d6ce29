"""Random histories of a batching engine, as calls, with what each request is known to have waited for."""

from dataclasses import dataclass, field

from e2e.explain.scripted import CANCELLED, COMPLETED, MS

GC, SWAP, FORWARD = "<gc>", "<swap>", "<forward>"  # stand for what the producer registers
TOKEN_BUDGET, MOST_RUNNING = 2048, 6
STEP_CALLS = {"step_begin", "batch", "phase_span", "step_end", "cpu_wait", "publish"}


@dataclass
class Request:
    slot: int
    begin: int
    prompt_left: int
    outputs_left: int
    scheduled: int | None = None
    end: int | None = None
    preemptions: list[list[int]] = field(default_factory=list)

    @property
    def is_preempted(self):
        return bool(self.preemptions) and len(self.preemptions[-1]) == 1

    def queue_ns(self):
        return (self.scheduled or self.end) - self.begin

    def preempted_intervals(self):
        return [(start, rest[0] if rest else self.end) for start, *rest in self.preemptions]

    def served_intervals(self):
        edges = [self.scheduled or self.end, *(edge for pair in self.preempted_intervals() for edge in pair), self.end]
        return list(zip(edges[::2], edges[1::2], strict=True))


class History:
    """Times are in nanoseconds. A request's id is its slot."""

    def __init__(self, rng, start, request_count):
        self.rng, self.now = rng, start
        self.requests, self.open, self.pauses, self.calls = [], [], [], []
        while len(self.requests) < request_count or self.open:
            if len(self.requests) < request_count and self.chance(0.3):
                self.arrive()
            self.disturb()
            self.schedule()
            self.step()

    def chance(self, probability):
        return self.rng.random() < probability

    def length(self, most_ms):
        return self.rng.randrange(1000, most_ms * MS)

    def arrive(self):
        prompt = self.rng.choice([1, 40, 300, 900, 5000])
        cached = self.rng.choice([0, 0, prompt // 2])
        request = Request(len(self.requests), self.now - self.length(5), prompt - cached, self.rng.randrange(1, 25))
        self.requests.append(request)
        self.open.append(request)
        self.calls += [
            ("begin", request.slot, prompt, request.begin),
            ("identify", request.slot, request.slot, None),
            ("prompt", request.slot, prompt, cached),
        ]

    def pause(self):
        start = self.now - self.length(2) * self.chance(0.3)
        self.now += self.length(60)
        self.pauses.append((start, self.now))
        self.calls.append(("pause_span", self.rng.choice([GC, SWAP]), start, self.now))

    def disturb(self):
        if self.chance(0.03):
            self.pause()
        if self.open and self.chance(0.02):
            self.end(self.rng.choice(self.open), CANCELLED)
        if self.running() and self.chance(0.06):
            request = self.rng.choice(self.running())
            request.preemptions.append([self.now])
            self.calls.append(("preempted", request.slot, self.now))
        if self.chance(0.4):
            self.now += self.length(3)

    def running(self):
        return [request for request in self.open if request.scheduled and not request.is_preempted]

    def schedule(self):
        for request in self.open:
            if len(self.running()) >= MOST_RUNNING or self.chance(0.5):
                continue
            if not request.scheduled:
                request.scheduled = self.now
                self.calls.append(("scheduled", request.slot, self.now))
            elif request.is_preempted:
                request.preemptions[-1].append(self.now)
                request.prompt_left += self.rng.choice([0, 200])
                self.calls.append(("resumed", request.slot, self.now))
        running = len(self.running())
        self.calls.append(("publish", len(self.open) - running, running, 0, 0, self.rng.randrange(100), 100))

    def step(self):
        running = self.running()
        decodes = sum(not request.prompt_left for request in running)
        tokens = prefills = 0
        for request in running:
            chunk = min(request.prompt_left, TOKEN_BUDGET - tokens)
            request.prompt_left -= chunk
            tokens += chunk
            prefills += chunk > 0
        start = self.now
        submitted = start - self.length(3) * self.chance(0.3)
        self.calls.append(("step_begin", 0, len(running), submitted))
        if self.chance(0.02):
            self.pause()
        waited = self.length(40) * self.chance(0.03)
        usual_ms = 3 + tokens / 50 + decodes / 2
        self.now += waited + round(usual_ms * MS * self.rng.lognormvariate(0, 0.1) * (8 if self.chance(0.02) else 1))
        self.calls += [
            ("batch", 0, tokens, prefills, decodes, 0, 0, 0),
            ("phase_span", FORWARD, start, self.now),
            ("step_end", 0, self.now),
            ("cpu_wait", waited, self.now),
        ]
        for request in running:
            if not request.prompt_left:
                self.output(request)

    def output(self, request):
        self.calls.append(("output", request.slot, 1, self.now))
        request.outputs_left -= 1
        if not request.outputs_left:
            self.end(request, COMPLETED)

    def end(self, request, outcome):
        request.end = self.now
        self.open.remove(request)
        self.calls.append(("end", request.slot, outcome, self.now))

    def paused_ns(self, request):
        """While it was in service. Pauses that overlap count once."""
        total = covered = 0
        for start, end in sorted(self.pauses):
            start, covered = max(start, covered), max(end, covered)
            total += sum(max(min(end, to) - max(start, since), 0) for since, to in request.served_intervals())
        return total
