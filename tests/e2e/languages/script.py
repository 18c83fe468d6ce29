"""Seeded scripts of calls, for any language's driver to play."""

import math
from dataclasses import dataclass
from random import Random

TEXTS = ["a", "b", "naïve ☃", 'say "hi"\\', "two\nlines", "before\0after", "x" * 200]
TRACEPARENT = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"
FAMILIES = [
    ("counter", "s_jobs_total", "Help."),
    ("counter", "s_bytes_total", "Other help."),
    *(("gauge", f"s_gauge_{mode}", mode) for mode in range(4)),
    ("histogram", "s_wait_seconds", "0.125 1 8"),
    ("summary", "s_size"),
]
BAD_NUMBERS = [-1.5, math.nan, math.inf]
BAD_COUNTS = [0, -1, 2**31]


@dataclass(frozen=True)
class Result:
    """What the call at that place in the script returned."""

    place: int


class Script:
    """The calls that every language has. With `mistakes`, some make no sense, in ways that Python would raise for."""

    def __init__(self, seed, start_ns, mistakes=False):
        self.random, self.now, self.mistakes = Random(seed), start_ns, mistakes
        self.calls = []
        self.live, self.removed = {}, []
        self.requests = {}
        self.moves = [self.use_series] * 4 + [self.advance_request] * 6 + [self.change_series, self.count_tokens]
        self.moves.append(self.output_all)

    def write(self, moves, threads=4):
        for _ in range(moves):
            self.now += self.random.randrange(1000, 3_000_000)
            self.random.choice(self.moves)()
            if self.random.random() < 0.02:
                self.call("thread", self.random.randrange(threads))
        return self.calls

    def call(self, *words):
        self.calls.append(words)
        return Result(len(self.calls) - 1)

    def slips(self):
        return self.mistakes and self.random.random() < 0.05

    def number(self):
        """Sums of these are exact in any order."""
        return self.random.choice(BAD_NUMBERS) if self.slips() else self.random.randrange(1000) / 64

    def count(self, most=8):
        return self.random.choice(BAD_COUNTS) if self.slips() else self.random.randint(1, most)

    def time(self):
        return self.random.choice([0, self.now - 10**9]) if self.slips() else self.now

    def change_series(self):
        family, labels = self.random.choice(FAMILIES), (self.random.choice(TEXTS), self.random.choice(["", "v"]))
        if self.slips():
            self.call(*family, "key", "x" * 5000)
        elif (family, labels) not in self.live:
            series = self.live[family, labels] = self.call(*family, "key", labels[0], "other", labels[1])
            if family[0] == "gauge":
                self.call("set", series, 1)  # until then it is absent in C and Rust, and 0 in Python and Go
        elif self.random.random() < 0.3:
            self.removed.append(((family, labels), self.live.pop((family, labels))))
            self.call("remove", self.removed[-1][1])

    def use_series(self):
        choices = self.removed if self.slips() else list(self.live.items())
        if not choices:
            return
        (family, _), series = self.random.choice(choices)
        exemplar = ("", "no name") if self.slips() else ("trace_id", f"{self.random.getrandbits(64):x}")
        more_values = [self.number() for _ in range(self.random.choice([0, 3, 3, 3, 40, 300]))]
        observations = [("observe",), ("observe_all", *more_values), ("observe_weighted", self.random.randint(1, 5))]
        ways = {
            "counter": [("add",), ("add",), ("add_with_exemplar", *exemplar)],
            "gauge": [("set",), ("adjust",)],
            "histogram": [*observations, ("observe_with_exemplar", *exemplar)],
            "summary": observations,
        }
        name, *rest = self.random.choice(ways[family[0]])
        self.call(name, series, self.number(), *rest)

    def count_tokens(self):
        self.call("tokens", self.count())

    def verify(self):
        """Go has none."""
        return 0, 0

    def output_all(self):
        slots = [None if self.slips() else slot for slot, stage in self.requests.items() if stage == "running"]
        rows = [(slot, self.count(2), *self.verify()) for slot in slots]
        self.call("output_all", self.time(), *(word for row in rows for word in row))

    def advance_request(self):
        slot = self.random.randrange(12)
        stage = self.requests.get(slot)
        move = self.random.choice(["go on"] * 8 + ["end", "end", "refuse", "send", "prompt", "preempt"])
        if stage and self.slips():
            self.call(self.random.choice(["scheduled", "preempted", "resumed"]), slot, self.time())
        elif not stage:
            self.call("begin", slot, self.count(500), self.time())
            self.identify(slot)
            self.requests[slot] = "queued"
        elif move in ("end", "refuse"):
            self.call(move, slot, *[self.random.randrange(5)] * (move == "end"), self.time())
            del self.requests[slot]
        elif move == "send":
            self.call("send", slot, self.now)
            self.now += 5000
            self.call("receive", slot, self.now)
            self.requests[slot] = "queued" if stage == "queued" else "running"
        elif move == "prompt":
            self.call("prompt", slot, 100 + self.count(500), self.count(100))
        elif stage != "running":
            self.call("scheduled" if stage == "queued" else "resumed", slot, self.time())
            self.requests[slot] = "running"
        elif move == "preempt":
            self.call("preempted", slot, self.time())
            self.requests[slot] = "preempted"
        else:
            self.call("output", slot, self.count(), self.time())

    def identify(self, slot):
        name = f"{len(self.calls)}-{self.random.choice(TEXTS)}"
        self.call("identify", slot, name, self.random.choice([None, TRACEPARENT]))


class EngineScript(Script):
    """Also the rest of the engine model."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.phases = [self.call("phase", name) for name in ("forward", "odd\0name")]
        self.lane, self.pause = self.call("lane", "decode"), self.call("pause", "gc")
        self.outcome = self.call("spec_outcome", "ngram", "all_accepted")
        self.call("join", "server", 0, 1, 0)
        self.moves += [self.step, self.step, self.speculate, self.stop, self.finish]

    def verify(self):
        return self.count() + 3, self.random.randrange(4)

    def later(self):
        self.now += self.random.randrange(1000, 500_000)
        return self.now

    def step(self):
        count = self.count
        self.call("step_begin", 0, count(), self.now)
        self.call("batch", 0, count(500), count(2), count(30), count(), abs(count(9000)), abs(count(900)))
        began = self.now
        self.call("phase_begin", self.phases[0], began)
        self.call("phase_span", self.phases[1], self.time(), self.later())
        self.call("lane_span", self.lane, self.time(), self.later())
        self.call("phase_span", self.phases[0], began, self.now)
        self.call("arrive", len(self.calls), self.now)
        self.call("step_end", 0, self.later())
        self.call("publish", count(), count(), count(), count(), count(), 9, count(3), 4, 16)

    def speculate(self):
        drafted, accepted = self.verify()
        self.call("verify", drafted, accepted)
        self.call("confidence", accepted, *(-self.random.randrange(64) / 16 for _ in range(drafted % 16)))
        self.call("add", self.outcome, 1)

    def stop(self):
        self.call("pause_span", self.pause, self.time(), self.later())
        self.call("pause_begin", self.pause, self.later())
        self.call("pause_end", self.pause, self.later())

    def finish(self):
        self.call("prefix_lookup", 8 + self.count(), self.count())
        self.call("nan_outputs", self.count())
        times = [self.later() for _ in range(5)]
        self.call("finished", self.random.randrange(5), *times, self.count(500), self.count())


def pack_script(seed, start_ns):
    random = Random(seed)

    def count():
        return random.choice([-1, 0, *range(1, 20)])

    def span():
        return start_ns, start_ns + random.randrange(-(10**8), 10**9)

    moves = [
        lambda: ("kvcache_admit", count()),
        lambda: ("kvcache_evict", count()),
        lambda: ("kvcache_lookup", 2 * count(), count(), count() // 4, *span()),
        lambda: ("tokenizer_render", random.choice("ab"), *span()),
        lambda: ("tokenizer_tokenize", random.choice("ab"), count(), *span()),
        lambda: ("variant_set", random.choice("abc"), count(), count()),
        lambda: ("autoscaler_optimize", random.randrange(-1, 4), count(), *span()),
        lambda: ("autoscaler_scale", random.choice("ab"), random.choice(["up", "down"]), "saturation"),
    ]
    # The variant d is never set, so it has no gauges.
    return [*(random.choice(moves)() for _ in range(400)), ("variant_remove", "c"), ("variant_set", "d", -1, 1)]


def play(calls, producer, has_nuls=True):
    """C cannot pass a NUL, so it is given what the others make of one."""
    results = []
    for name, *words in calls:
        words = [results[word.place] if isinstance(word, Result) else word for word in words]
        if not has_nuls:
            words = [word.replace("\0", "\ufffd") if isinstance(word, str) else word for word in words]
        results.append(producer.call(name, *words))
