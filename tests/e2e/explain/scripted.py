"""An engine whose recent past a test writes with the real client, and what the daemon makes of it."""

import contextlib
import itertools
import json
from urllib.parse import urlencode

from harness import wait_until

MS = 10**6
COMPLETED, LENGTH, CANCELLED, TIMEOUT, ERROR = range(5)
KV_BLOCKS = 100
TOKENS_PER_MS = 25
DECODE_MS = 10
SLOTS = 1024
CLOCK_WORD, CLOCK_BIT = 9, 1 << 40  # in a request's bytes, part of the id of the clock that it was sent on


def ask(daemon, **parameters):
    """The answer of /requests. A list repeats its parameter, and from_ stands for from."""
    query = urlencode({name.rstrip("_"): value for name, value in parameters.items()}, doseq=True)
    return json.loads(daemon.get(f"/requests?{query}"))


def ids(daemon, **parameters):
    return [request["id"] for request in ask(daemon, **parameters)["requests"]]


def find(daemon, name):
    (request,) = ask(daemon, id=name)["requests"]
    return request


def in_ms(seconds_by_part):
    """To the microsecond, and without the parts that have none."""
    rounded = {part: round(seconds * 1000, 3) for part, seconds in seconds_by_part.items()}
    return {part: ms for part, ms in rounded.items() if ms}


def parts(request):
    return in_ms(request["time_seconds"])


def verdict(request):
    return parts(request), request["cause"], request["culprit"]


def counted(daemon, **labels):
    """The counter's milliseconds by part, of one model."""
    samples = daemon.scrape().find("infermeter_request_time_seconds_total", **labels)
    return in_ms({labels["part"]: seconds for labels, seconds in samples})


@contextlib.contextmanager
def one_drain(daemon):
    """What is recorded within it waits in the rings, and is then read in one pass."""
    daemon.pause()
    try:
        yield
    finally:
        daemon.resume()
    daemon.catch_up()


class Engine:
    """A step usually takes 1 ms for each 25 prompt tokens, and 10 ms more if it decodes.

    Requests go by their names. Calls are made at `time`, which only steps and waits move on.
    """

    def __init__(self, producer, seconds_ago=50):
        self.producer = producer
        # A machine that has just booted has too little past.
        wait_until(lambda: producer.now() > seconds_ago * 1000 * MS, timeout=seconds_ago + 10)
        self.time = producer.now() - seconds_ago * 1000 * MS
        self.slots = {}
        self.prompts = {}
        self.numbers = itertools.count()

    def wait(self, ms):
        self.time += round(ms * MS)

    def place(self, name, prompt):
        self.slots[name] = next(self.numbers) % SLOTS
        self.prompts[name] = prompt
        return self.slots[name]

    def begin(self, name, prompt=500, traceparent=None):
        slot = self.place(name, prompt)
        self.producer.call_all([("begin", slot, prompt, self.time), ("identify", slot, name, traceparent)])

    def tell(self, call, name, *arguments):
        self.producer.call(call, self.slots[name], *arguments, self.time)

    def end(self, name, outcome=COMPLETED):
        self.tell("end", name, outcome)

    def learn_prompt(self, name, tokens, cached=0):
        self.prompts[name] = tokens - cached
        self.producer.prompt(self.slots[name], tokens, cached)

    def step_calls(self, ms, tokens=0, prefills=0, decodes=0, phases=None):
        start = self.time
        calls = [("step_begin", 0, prefills + decodes, start), ("batch", 0, tokens, prefills, decodes, 0, 0, 0)]
        for phase, phase_ms in (phases or {}).items():
            calls.append(("phase_span", self.producer.phase(phase), start, start + phase_ms * MS))
            start += phase_ms * MS
        self.wait(ms)
        return [*calls, ("step_end", 0, self.time)]

    def bare_step(self, ms, **batch):
        """A step, with no word of the requests in it."""
        self.producer.call_all(self.step_calls(ms, **batch))

    def step(self, prefill=(), decode=(), ms=None, others=0, phases=None, times=1):
        """`others` more requests decode in it, of which nothing else is recorded."""
        tokens = sum(self.prompts[name] for name in prefill)
        decodes = len(decode) + others
        ms = ms or tokens / TOKENS_PER_MS + bool(decodes) * DECODE_MS
        calls = [("scheduled", self.slots[name], self.time) for name in prefill]
        for _ in range(times):
            calls += self.step_calls(ms, tokens, len(prefill), decodes, phases)
            calls += [("output", self.slots[name], 1, self.time) for name in (*prefill, *decode)]
        self.producer.call_all(calls)

    def overlapping_steps(self, steps, batch_at="result"):
        """Each is (ms, prompt tokens, decodes), and is submitted 4 ms before the result of the one before."""
        calls = []
        for number, (ms, tokens, decodes) in enumerate(steps):
            slot = number % 2
            batch = ("batch", slot, tokens, int(tokens > 0), decodes, 0, 0, 0)
            submitted = self.time - 4 * MS
            calls.append((submitted, ("step_begin", slot, 1, submitted)))
            self.wait(ms)
            calls.append((self.time if batch_at == "result" else submitted, batch))
            calls.append((self.time, ("step_end", slot, self.time)))
        self.producer.call_all([call for _, call in sorted(calls, key=lambda timed: timed[0])])

    def start(self, name, **request):
        """Its prompt has a step to itself, which takes 20 ms unless it says otherwise."""
        self.begin(name, **request)
        self.step(prefill=[name])

    def decode(self, *names, steps=1, **step):
        self.step(decode=names, times=steps, **step)

    def finish(self, name, steps=10, outcome=COMPLETED):
        self.decode(name, steps=steps)
        self.end(name, outcome)

    def serve(self, name, steps=10, outcome=COMPLETED, **request):
        self.start(name, **request)
        self.finish(name, steps, outcome)

    def finish_many(self, count, ms, first_ms=1):
        """They run side by side, with no names and no steps."""
        begin, first = self.time, self.time + first_ms * MS
        self.wait(ms)
        self.producer.finished(COMPLETED, begin, begin, first, self.time, self.time, 10, 2, times=count)

    def warm_up(self):
        """Steps with no requests, from which the daemon learns the usual costs."""
        for tokens in (250, 500, 1000, 2000) * 5:
            self.bare_step(tokens / TOKENS_PER_MS, tokens=tokens, prefills=1)
        self.step(others=1, times=40)

    def pause(self, name, ms):
        start = self.time
        self.wait(ms)
        self.producer.pause_span(self.producer.pause(name), start, self.time)

    def tick(self, waiting, running, free_blocks):
        self.producer.publish(waiting, running, 0, 0, free_blocks, KV_BLOCKS)

    def send(self, name, other, ms):
        """It reaches the other engine after `ms`. Its name does not travel."""
        self.tell("send", name)
        self.producer.copy_request(self.slots[name], other.producer, other.place(name, self.prompts[name]))
        other.time = self.time + ms * MS
        other.tell("receive", name)

    def send_to_another_host(self, name, other):
        """The other engine receives it at its own time, as if from another clock."""
        self.tell("send", name)
        slot = other.place(name, self.prompts[name])
        self.producer.copy_request(self.slots[name], other.producer, slot)
        other.producer.request_word(slot, CLOCK_WORD, other.producer.request_word(slot, CLOCK_WORD) ^ CLOCK_BIT)
        other.tell("receive", name)
