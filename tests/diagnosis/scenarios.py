"""Seeded runs: an engine, its traffic and its faults. replay/script.h says what the numbers of a fault mean."""

import itertools
import math
from dataclasses import dataclass, field
from random import Random
from typing import NamedTuple

SCATTERS = ("noisy", "tight")
PHASES = ("schedule", "prefill", "draft", "verify", "sample")  # as in enum work
NO_PHASE = len(PHASES)
NO_FAULT = -1

# Seconds.
HEALTHY_LENGTH = 150
WARM_UP = 30
AFTER_SLOWDOWN = 60

FAULTS_IN_A_RUN = 12
SLOWDOWN = 0.2


class Shape(NamedTuple):
    max_batch: int
    kv_blocks: int
    chunk_tokens: int  # if it mixes
    ranks: int = 0
    is_disaggregated: bool = False


SHAPES = {
    "small": Shape(32, 4096, 1024),
    "large": Shape(256, 16384, 2048),
    "ranks": Shape(48, 4096, 2048, ranks=4),
    "disaggregated": Shape(64, 8192, 2048, is_disaggregated=True),
}


class Setup(NamedTuple):
    scatter: str
    prefill: str  # "apart", in steps of its own, or "mixed" with the decodes
    shape_name: str

    @property
    def shape(self):
        return SHAPES[self.shape_name]


SETUPS = [Setup(*choice) for choice in itertools.product(SCATTERS, ("apart", "mixed"), SHAPES)]


class Arrival(NamedTuple):
    at: float
    prompt_tokens: int
    cached_tokens: int
    wanted_tokens: int
    fault: int = NO_FAULT


@dataclass
class Fault:
    effect: str
    length: float = 0
    size: float = 0
    where: int = NO_PHASE
    culprit: str | None = None
    requests: list = field(default_factory=list)  # Arrivals, timed from the fault's start
    kind: str = ""
    at: float = 0


@dataclass
class Run:
    name: str
    purpose: str  # faults, healthy, slowdown or calibration
    setup: Setup
    load: str
    seed: int
    length: float
    faults: list
    arrivals: list

    def script(self):
        shape = self.setup.shape
        chunk_tokens = shape.chunk_tokens if self.setup.prefill == "mixed" else 0
        is_noisy = int(self.setup.scatter == "noisy")
        lines = [(self.seed, is_noisy, shape.ranks, shape.max_batch, shape.kv_blocks, chunk_tokens)]
        lines += [("fault", f.effect, f.at, f.length, f.size, f.where, pause_name(f)) for f in self.faults]
        lines += [("request", *arrival) for arrival in self.arrivals]
        return "".join(" ".join(map(str, line)) + "\n" for line in lines)


def pause_name(fault):
    return fault.culprit if fault.effect == "pause" else "-"


def spread(random, low, high):
    """As often between 1 and 2 as between 2 and 4."""
    return math.exp(random.uniform(math.log(low), math.log(high)))


# Traffic

LOADS = ("steady", "swelling", "bursts", "doubling", "longer prompts")


def ordinary_request(random, at, prompt_median, output_mean):
    prompt = min(16 + int(random.lognormvariate(math.log(prompt_median), 0.9)), 8000)
    cached = int(prompt * random.random()) if random.random() < 0.6 else 0
    return Arrival(at, prompt, cached, 8 + int(min(random.expovariate(1 / output_mean), 1000)))


def traffic(random, setup, load, length):
    """Random arrivals at a rate that follows `load`. The lasting changes come in the middle of the run."""
    rate = random.uniform(3, 8)
    period = random.uniform(30, 120)
    prompt_median = random.uniform(200, 500)
    output_mean = random.uniform(70, 220)
    change = length * random.uniform(0.4, 0.6)
    arrivals = []
    at = 0.5
    while at < length:
        median = prompt_median * (3 if load == "longer prompts" and at > change else 1)
        arrivals.append(ordinary_request(random, at, median, output_mean))
        swell = 1 + 0.8 * math.sin(2 * math.pi * at / period) if load == "swelling" else 1
        at += random.expovariate(rate * swell * (2 if load == "doubling" and at > change else 1))
    at = random.uniform(10, 40)
    while load == "bursts" and at < length - 1:
        for _ in range(int(spread(random, 20, max(80, setup.shape.max_batch)))):
            arrivals.append(ordinary_request(random, at + random.random(), prompt_median, output_mean))
        at += random.uniform(20, 50)
    return arrivals


# Faults. Each takes a source of chance and the engine's shape.


def flood(random, count, prompt_tokens, wanted_tokens):
    """Requests whose prompts are nearly all cached, so that they take room and cost little to prefill."""
    requests = [
        Arrival(random.uniform(0, 0.1), prompt_tokens, prompt_tokens - 16, int(wanted_tokens * random.uniform(1, 1.3)))
        for _ in range(count)
    ]
    return Fault("requests", requests=requests)


def kv_hogs(random, shape):
    count = random.randint(8, 24)
    tokens = shape.kv_blocks * 16 * random.uniform(1.05, 1.3) / count
    return flood(random, count, int(tokens), spread(random, 120, 500))


def full_batch(random, shape):
    return flood(random, int(shape.max_batch * random.uniform(1.05, 1.5)), 32, spread(random, 150, 600))


def large_batch(random, shape):
    return flood(random, int(shape.max_batch * random.uniform(0.55, 0.85)), 32, spread(random, 80, 250))


def lost_blocks(random, shape):
    return Fault("lend", length=spread(random, 1.5, 6), size=random.randint(0, 100))


def slow_link(random, shape):
    return Fault("transfer", length=spread(random, 1, 5), size=spread(random, 0.3, 4))


def hiccup(random):
    return spread(random, 0.4, 4)


def pause_between_steps(random, shape):
    return Fault("pause", size=hiccup(random), culprit=random.choice(("gc", "load_adapter", "checkpoint")))


def pause_in_a_step(random, shape):
    return Fault("pause", size=hiccup(random), where=random.randrange(NO_PHASE), culprit="gc")


def cpu_hog(random, shape):
    return Fault("cpu_wait", length=spread(random, 1, 5), size=spread(random, 1.2, 8))


def late_once(random, shape):
    rank = random.randrange(shape.ranks)
    return Fault("straggler", size=hiccup(random), where=rank, culprit=f"rank {rank}")


def late_for_a_while(random, shape):
    rank = random.randrange(shape.ranks)
    return Fault("straggler", spread(random, 1, 5), spread(random, 1.3, 8), rank, f"rank {rank}")


def long_prompt(random, shape):
    return Fault("requests", requests=[Arrival(0, int(spread(random, 14_000, 48_000)), 0, 20)])


def slow_once(random, shape):
    phase = random.choice(PHASES)
    return Fault("slow_step", size=hiccup(random), where=PHASES.index(phase), culprit=phase)


def slow_for_a_while(random, shape):
    """Too few steps have a prefill to make a run of them."""
    phase = random.choice([phase for phase in PHASES if phase != "prefill"])
    return Fault("slow_step", spread(random, 1, 5), spread(random, 1.2, 8), PHASES.index(phase), phase)


def blocked_once(random, shape):
    return Fault("gap", size=hiccup(random))


def blocked_for_a_while(random, shape):
    return Fault("gap", length=spread(random, 1, 5), size=spread(random, 0.03, 0.2))


ONE_PROCESS = ("small", "large", "ranks")

# Each kind, and the shapes of engine that can have it.
KINDS = {
    "queue: KV blocks": (kv_hogs, ("small", "ranks")),
    "queue: batch room": (full_batch, ("small", "ranks")),
    "preempted": (lost_blocks, ONE_PROCESS),
    "transfer": (slow_link, ("disaggregated",)),
    "pause: between steps": (pause_between_steps, ONE_PROCESS),
    "pause: in a step": (pause_in_a_step, ONE_PROCESS),
    "cpu_wait": (cpu_hog, ONE_PROCESS),
    "straggler: one round": (late_once, ("ranks",)),
    "straggler: a run": (late_for_a_while, ("ranks",)),
    "other_prefill": (long_prompt, ONE_PROCESS),
    "other_decode": (large_batch, ("large",)),
    "slow_step: one step": (slow_once, ONE_PROCESS),
    "slow_step: a run": (slow_for_a_while, ONE_PROCESS),
    "between_steps: once": (blocked_once, ONE_PROCESS),
    "between_steps: a run": (blocked_for_a_while, ONE_PROCESS),
}


# Runs


def make_run(random, name, purpose, setup, load, length, faults=()):
    arrivals = traffic(random, setup, load, length)
    for number, fault in enumerate(faults):
        arrivals += [request._replace(at=fault.at + request.at, fault=number) for request in fault.requests]
    return Run(name, purpose, setup, load, random.getrandbits(31), length, list(faults), sorted(arrivals))


def fault_run(random, name, setup, kinds):
    faults = []
    at = WARM_UP
    for kind in kinds:
        fault = KINDS[kind][0](random, setup.shape)
        fault.kind = kind
        fault.at = at
        faults.append(fault)
        at += random.uniform(15, 25)
    return make_run(random, name, "faults", setup, random.choice(("steady", "swelling")), at, faults)


def fault_runs(random, each):
    """`each` faults of every kind, for each scatter and each way to prefill."""
    dealt = {setup: [] for setup in SETUPS}
    for scatter, prefill in dict.fromkeys(setup[:2] for setup in SETUPS):
        for kind, (_, shapes) in KINDS.items():
            for _ in range(each):
                dealt[Setup(scatter, prefill, random.choice(shapes))].append(kind)
    numbers = itertools.count()
    for setup, kinds in dealt.items():
        random.shuffle(kinds)
        for start in range(0, len(kinds), FAULTS_IN_A_RUN):
            yield fault_run(random, f"faults-{next(numbers)}", setup, kinds[start : start + FAULTS_IN_A_RUN])


def healthy_runs(random, count):
    """The two lists have lengths with no common factor, so every pair comes up."""
    for number, setup, load in zip(range(count), itertools.cycle(SETUPS), itertools.cycle(LOADS)):
        yield make_run(random, f"healthy-{number}", "healthy", setup, load, HEALTHY_LENGTH)


def slowdown_runs(random, count):
    setups = [setup for setup in SETUPS if not setup.shape.is_disaggregated]
    for number, setup, load in zip(range(count), itertools.cycle(setups), itertools.cycle(LOADS)):
        phase = random.choice((None, "schedule", "draft", "verify", "sample"))
        at = random.uniform(60, 120)
        where = PHASES.index(phase) if phase else NO_PHASE
        fault = Fault("slow_step", 2 * AFTER_SLOWDOWN, SLOWDOWN, where, phase, at=at)
        yield make_run(random, f"slowdown-{number}", "slowdown", setup, load, at + AFTER_SLOWDOWN, [fault])


def scored_runs(seed, faults_each, healthy, slowdowns):
    return [
        *fault_runs(Random(f"{seed} faults"), faults_each),
        *healthy_runs(Random(f"{seed} healthy"), healthy),
        *slowdown_runs(Random(f"{seed} slowdowns"), slowdowns),
    ]


def calibration_runs(seed, setup):
    """Healthy steps under every kind of load, for the baseline to be fitted to."""
    random = Random(f"{seed} {setup}")
    return [make_run(random, "calibration", "calibration", setup, load, HEALTHY_LENGTH) for load in 2 * LOADS]
