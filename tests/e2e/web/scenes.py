"""An engine whose past is played to the daemon, for the pages that explain requests."""

from urllib.parse import parse_qs, urlencode

MS = 10**6
COMPLETED, TIMEOUT, ERROR = 0, 3, 4


def address(browser):
    return {name: value for name, (value,) in parse_qs(browser.evaluate("location.hash")[1:]).items()}


class Engine:
    """Its clock starts in the past and moves only as it is told to. Lengths are in milliseconds."""

    def __init__(self, daemon, producer, seconds_ago=20):
        self.daemon, self.producer = daemon, producer
        self.now = producer.now() - seconds_ago * 1000 * MS
        self.forward = producer.phase("forward")

    def wait(self, ms):
        self.now += round(ms * MS)

    def begin(self, slot, id, prompt_tokens=12, traceparent=None, queued_ms=0):
        self.producer.begin(slot, prompt_tokens, self.now)
        if id or traceparent:
            self.producer.identify(slot, id, traceparent)
        self.wait(queued_ms)
        self.producer.scheduled(slot, self.now)

    def step(self, ms, outputs=(), prefill_tokens=0):
        """Each slot in `outputs` gets a token. With `prefill_tokens`, the last of them gets its first."""
        start = self.now
        self.wait(ms)
        prefills = int(prefill_tokens > 0)
        self.producer.step_begin(0, 1, start)
        self.producer.batch(0, prefill_tokens, prefills, max(len(outputs) - prefills, 0), 0, 0, 0)
        self.producer.phase_span(self.forward, start, self.now)
        self.producer.step_end(0, self.now)
        for slot in outputs:
            self.producer.output(slot, 1, self.now)

    def decode(self, slot, steps, ms=10):
        for _ in range(steps):
            self.step(ms, [slot])

    def pause(self, name, ms):
        start = self.now
        self.wait(ms)
        self.producer.pause_span(self.producer.pause(name), start, self.now)

    def end(self, slot, outcome=COMPLETED):
        self.producer.end(slot, outcome, self.now)

    def serve(self, id, steps=5, outcome=COMPLETED, **how):
        """One request alone, which takes 20 ms and then 10 ms for each step."""
        self.begin(0, id, **how)
        self.step(20, [0], prefill_tokens=12)
        self.decode(0, steps)
        self.end(0, outcome)

    def hold_up(self, victim, culprit):
        """The victim takes 820 ms, of which the culprit's prompt is 300."""
        self.begin(0, victim)
        self.step(20, [0], prefill_tokens=12)
        self.decode(0, 30)
        self.begin(1, culprit, 7900)
        self.step(310, [0, 1], prefill_tokens=7900)
        self.end(1)
        self.decode(0, 19)
        self.end(0)

    def page_of(self, id):
        return f"{self.daemon.url}/#{urlencode({'request': id})}"
