"""An engine whose recent past a test writes, step by step, with the real client."""

from e2e.cli.running import COMPLETED, MS
from harness import wait_until

TOKENS_PER_MS = 25  # of prefill
DECODE_MS = 10
KV_BLOCKS = 100


class Engine:
    """A step takes 1 ms for each 25 prompt tokens, and 10 ms more if it decodes. Requests are known by their slots."""

    def __init__(self, daemon, producer, seconds_ago=20):
        self.daemon, self.producer = daemon, producer
        # A machine that has just booted has too little past.
        wait_until(lambda: producer.now() > seconds_ago * 1000 * MS, timeout=seconds_ago + 10)
        self.skip_to(seconds_ago)
        self.forward = producer.phase("forward")
        self.prompts = {}
        daemon.catch_up()

    def skip_to(self, seconds_ago):
        self.time = self.producer.now() - seconds_ago * 1000 * MS

    def begin(self, slot, name, prompt=500, traceparent=None):
        self.prompts[slot] = prompt
        self.producer.begin(slot, prompt, self.time)
        if name is not None or traceparent:
            self.producer.identify(slot, name, traceparent)

    def step(self, prefill=(), decode=(), slower=1):
        tokens = sum(self.prompts[slot] for slot in prefill)
        start = self.time
        self.time += round((tokens / TOKENS_PER_MS + bool(decode) * DECODE_MS) * slower * MS)
        for slot in prefill:
            self.producer.scheduled(slot, start)
        self.producer.step_begin(0, len(prefill) + len(decode), start)
        self.producer.batch(0, tokens, len(prefill), len(decode), 0, 0, 0)
        self.producer.phase_span(self.forward, start, self.time)
        self.producer.step_end(0, self.time)
        for slot in (*prefill, *decode):
            self.producer.output(slot, 1, self.time)

    def decode(self, *slots, steps=1, slower=1):
        for _ in range(steps):
            self.step(decode=slots, slower=slower)

    def end(self, slot, outcome=COMPLETED):
        self.producer.end(slot, outcome, self.time)

    def pause(self, name, ms):
        self.producer.pause_span(self.producer.pause(name), self.time, self.time + ms * MS)
        self.time += ms * MS

    def serve(self, name, steps=10, slower=1, outcome=COMPLETED, **request):
        """A request that has the engine to itself."""
        self.begin(0, name, **request)
        self.step(prefill=[0], slower=slower)
        self.decode(0, steps=steps, slower=slower)
        self.end(0, outcome)

    def warm_up(self):
        """So that the daemon knows what steps usually cost."""
        for number in range(10):
            self.serve(f"warm-{number}", prompt=250 * (number + 1))
        self.daemon.catch_up()

    def keep_busy(self, name, seconds, slower=1):
        """With one request after another, from NAME-0 on. Each usually takes a second."""
        for number in range(round(seconds / slower)):
            self.serve(f"{name}-{number}", steps=98, slower=slower)
            self.daemon.catch_up()

    def long_prompt(self, victim, culprit):
        """The victim takes 820 ms, of which the culprit's 7,500 tokens have 300."""
        self.begin(0, victim)
        self.step(prefill=[0])
        self.decode(0, steps=20)
        self.begin(1, culprit, prompt=7500)
        self.step(prefill=[1], decode=[0])
        self.end(1)
        self.decode(0, steps=29)
        self.end(0)

    def paused(self, victim, name="gc", ms=880):
        """The victim's own work takes 120 ms."""
        self.begin(0, victim)
        self.step(prefill=[0])
        self.pause(name, ms)
        self.decode(0, steps=10)
        self.end(0)

    def queued(self, victim, free_blocks):
        """The victim waits for 400 ms, until the only running request has ended, and then takes 100 ms."""
        self.begin(1, "ahead")
        self.step(prefill=[1])
        self.begin(0, victim)
        for _ in range(40):
            self.producer.publish(1, 1, 0, 0, free_blocks, KV_BLOCKS)
            self.decode(1)
        self.end(1)
        self.step(prefill=[0])
        self.decode(0, steps=8)
        self.end(0)
        self.producer.publish(0, 0, 0, 0, KV_BLOCKS, KV_BLOCKS)
