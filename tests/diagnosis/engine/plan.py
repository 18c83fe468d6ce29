"""All that the seed decides: the requests, and the faults' order, sizes and moments."""

import random
from typing import NamedTuple

KINDS = ("long prompt", "SIGSTOP", "CPU hog", "collection", "full queue")

BATCH_TOKENS = 128
BLOCK_TOKENS = 16
CACHE_TOKENS = 768
# The scheduler admits nobody while more of its cache than this is in use.
FULL_CACHE_TOKENS = int(0.85 * CACHE_TOKENS)

WARM_UP_GROUPS = 20

# A prompt counts up, as in " 1041, 1042,", and the model goes on with that for as long as it may.
TOKENS_PER_NUMBER = 6


class Ask(NamedTuple):
    prompt: str
    prompt_tokens: int
    output_tokens: int
    delay: float = 0  # seconds after the one before it


class Fault(NamedTuple):
    kind: str
    victims: list
    twins: list  # of the victims' sizes, to be sent with no fault
    afterwards: list  # healthy
    moment: float  # seconds after the victims are in service, or after the queue has closed
    seconds: float = 0
    hogs: int = 0
    intruders: tuple = ()  # the requests that are the fault
    short_of: str | None = None


class Planner:
    def __init__(self, seed):
        self.random = random.Random(seed)
        # No two prompts begin alike, so the prefix cache shortens none.
        self.first_numbers = self.random.sample(range(1000, 9000), 8000)

    def ask(self, prompt_tokens, output_tokens, delay=0):
        """The prompt is cut to whole numbers."""
        first, count = self.first_numbers.pop(), prompt_tokens // TOKENS_PER_NUMBER
        prompt = "".join(f" {number}," for number in range(first, first + count))
        return Ask(prompt, count * TOKENS_PER_NUMBER, output_tokens, delay)

    def healthy_group(self):
        between = self.random.randint
        return [self.ask(between(18, 90), between(3, 14), self.random.uniform(0, 0.3)) for _ in range(between(1, 4))]

    def particulars(self, kind, repeat):
        between, uniform = self.random.randint, self.random.uniform
        if kind == "long prompt":
            return {"intruders": [self.ask(between(510, 570), 1)]}
        if kind == "CPU hog":
            return {"seconds": uniform(2.2, 3), "hogs": between(4, 6)}
        if kind != "full queue":
            return {"seconds": uniform(1.8, 2.6)}
        if repeat % 2:
            # Each batch's tokens go to the prompts that came first, while the cache still has room.
            return {"short_of": "batch_room", "intruders": [self.ask(between(170, 190), 1) for _ in range(3)]}
        prompt_tokens = between(FULL_CACHE_TOKENS + BLOCK_TOKENS, FULL_CACHE_TOKENS + 3 * BLOCK_TOKENS)
        return {"short_of": "kv_blocks", "intruders": [self.ask(prompt_tokens, between(18, 26))]}

    def fault(self, kind, repeat):
        between = self.random.randint
        # A victim in service must outlast the chunks of a long prompt. One in the queue need not.
        outputs = (3, 5) if kind == "full queue" else (7, 8)
        sizes = [(between(18, 29), between(*outputs)) for _ in range(between(1, 2))]
        victims, twins = ([self.ask(*size) for size in sizes] for _ in range(2))
        moment = self.random.uniform(0.02, 0.12)
        return Fault(kind, victims, twins, self.healthy_group(), moment, **self.particulars(kind, repeat))


def plan(seed, repeats):
    """The groups of requests that warm the engine up, and the faults."""
    planner = Planner(seed)
    warm_up = [planner.healthy_group() for _ in range(WARM_UP_GROUPS)]
    faults = [planner.fault(kind, repeat) for kind in KINDS for repeat in range(repeats)]
    planner.random.shuffle(faults)
    return warm_up, faults
