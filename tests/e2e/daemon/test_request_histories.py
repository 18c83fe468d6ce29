"""Random histories of requests, against the definitions written down as plainly as possible."""

import math
import random
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field

import pytest

from harness import Producer

OUTCOMES = ["completed", "length", "cancelled", "timeout", "error"]
REQUESTS, PRODUCERS, AT_ONCE = 400, 3, 6
MS = 10**6


@dataclass
class Request:
    """What was said of it, and when."""

    slot: int
    holder: Producer
    begin: int
    prompts: list[tuple[int, int]]  # tokens, and those of them that were cached
    scheduled: int | None = None
    outputs: list[tuple[int, int]] = field(default_factory=list)  # tokens and time
    preemptions: list[list] = field(default_factory=list)  # start, end and the call that ended it
    transfers: list[list] = field(default_factory=list)  # sent, received and the way that it went
    receiver: Producer | None = None  # while it is on its way
    fate: str = "open"  # or an outcome, "refused", "abandoned" or "lost on its way"
    end: int | None = None

    @property
    def tokens(self):
        return sum(count for count, _ in self.outputs)

    @property
    def is_preempted(self):
        return bool(self.preemptions) and not self.preemptions[-1][2]


class Play:
    """Makes random calls that the headers allow, and kills producers among them."""

    def __init__(self, rng, start_producer):
        self.rng = rng
        self.start_producer = start_producer
        self.living = [start_producer("m") for _ in range(PRODUCERS)]
        self.requests = []
        self.now = time.monotonic_ns() - 10_000 * MS

    def run(self):
        """Stops with some requests open."""
        while len(self.requests) < REQUESTS:
            self.now += 1 + int(self.rng.lognormvariate(math.log(MS / 2), 1)) % (20 * MS)
            unfinished = [request for request in self.requests if request.fate == "open"]
            if len(unfinished) < AT_ONCE:
                self.begin()
            elif self.rng.random() < 0.01:
                self.kill(unfinished)
            else:
                self.advance(self.rng.choice(unfinished))
        return self.requests

    def begin(self):
        prompt = self.rng.choice([0, self.rng.randrange(5000)])
        request = Request(len(self.requests), self.rng.choice(self.living), self.now, [(prompt, 0)])
        request.holder.begin(request.slot, prompt, self.now)
        self.requests.append(request)

    def kill(self, unfinished):
        victim = self.living.pop(self.rng.randrange(PRODUCERS))
        victim.kill()
        self.living.append(self.start_producer("m"))
        for request in unfinished:
            if request.holder is victim and not request.receiver:
                request.fate = "abandoned"

    def advance(self, request):
        if request.receiver:
            self.receive(request)
            return
        weights = {self.prompt: 1, self.send: 2, self.end: 2, self.preempt: 2, self.output: 7, self.schedule: 1}
        if request.is_preempted:
            weights |= {self.preempt: 0, self.output: 1, self.resume: 5}
        if not request.scheduled:
            weights[self.schedule] = 0 if request.outputs else 20
        (call,) = self.rng.choices(list(weights), list(weights.values()))
        if request.is_preempted and call in (self.resume, self.send, self.end, self.output):
            request.preemptions[-1][1:] = self.now, call.__name__
        call(request)

    def prompt(self, request):
        tokens = self.rng.randrange(5000)
        request.prompts.append((tokens, self.rng.randint(0, tokens)))
        request.holder.prompt(request.slot, *request.prompts[-1])

    def schedule(self, request):
        request.scheduled = request.scheduled or self.now
        request.holder.scheduled(request.slot, self.now)

    def output(self, request):
        request.outputs.append((self.rng.choice([1, 1, 2, 5]), self.now))
        request.holder.output(request.slot, *request.outputs[-1])

    def preempt(self, request):
        request.preemptions.append([self.now, None, None])
        request.holder.preempted(request.slot, self.now)

    def resume(self, request):
        request.holder.resumed(request.slot, self.now)

    def send(self, request):
        request.transfers.append([self.now, None, "on its way"])
        request.receiver = self.rng.choice([other for other in self.living if other is not request.holder])
        request.holder.send(request.slot, self.now)
        request.holder.copy_request(request.slot, request.receiver)

    def receive(self, request):
        """Whichever of the two has its bytes, and still lives, may go on with it."""
        sender_lives = request.holder in self.living
        if request.receiver in self.living and (not sender_lives or self.rng.random() < 0.8):
            request.holder = request.receiver
            way = "handed over" if sender_lives else "from a dead sender"
        elif sender_lives:
            way = "taken back" if request.receiver in self.living else "taken back from a dead receiver"
        else:
            request.fate = "lost on its way"
            return
        request.transfers[-1][1:] = self.now, way
        request.receiver = None
        request.holder.receive(request.slot, self.now)

    def end(self, request):
        request.fate = self.rng.choice([*OUTCOMES, "completed", "cancelled", "refused"])
        request.end = self.now
        if request.fate == "refused":
            request.holder.refuse(request.slot, self.now)
        else:
            request.holder.end(request.slot, OUTCOMES.index(request.fate), self.now)


def reference_durations(request):
    """Each histogram's samples, in nanoseconds. One is taken at the milestone that completes it."""
    times = [when for _, when in request.outputs]
    if request.scheduled:
        yield "queue", request.scheduled - request.begin
    if request.scheduled and times:
        yield "prefill", times[0] - request.scheduled
    if times:
        yield "time_to_first_token", times[0] - request.begin
    for before, (count, when) in zip(times, request.outputs[1:], strict=False):
        yield "output_gap", when - before
        yield from [("inter_token_latency", (when - before) / count)] * count
    # An output shows that it has run again, but not since when.
    yield from [("preempted", end - start) for start, end, call in request.preemptions if end and call != "output"]
    yield from [("transfer", received - sent) for sent, received, _ in request.transfers if received]
    if request.end:
        yield "duration", request.end - request.begin
    if request.end and times:
        yield "decode", times[-1] - times[0]
    if request.end and request.tokens > 1:
        yield "time_per_output_token", (times[-1] - times[0]) / (request.tokens - 1)


def reference_samples(requests):
    samples = defaultdict(list)
    for request in requests:
        for key, nanoseconds in reference_durations(request):
            samples[key].append(nanoseconds / 1e9)
        if request.end:
            samples["prompt_size"].append(request.prompts[-1][0])
            samples["output_size"].append(request.tokens)
    return samples


def reference_totals(request):
    return {
        "prompt_tokens": max(tokens for tokens, _ in request.prompts),
        "cached_prompt_tokens": max(cached for _, cached in request.prompts),
        "generated_tokens": request.tokens,
        "finished_output_tokens": request.tokens if request.end else 0,
        "preemptions": len(request.preemptions),
        "requests_sent": len(request.transfers),
        "requests_received": sum(bool(received) for _, received, _ in request.transfers),
        "requests_refused": request.fate == "refused",
    }


def reference_verdict(request, ttft, tpot):
    if request.fate in ("timeout", "error", "abandoned"):
        return "missed"
    if request.fate == "refused":
        return "not_judged"
    durations = dict(reference_durations(request))
    if ttft and durations.get("time_to_first_token", durations["duration"]) > ttft:
        return "missed"
    if tpot and durations.get("time_per_output_token", 0) > tpot:
        return "missed"
    return "not_judged" if request.fate == "cancelled" or not (ttft or request.outputs) else "met"


@pytest.mark.parametrize(("seed", "ttft", "tpot"), [(1, 12 * MS, 4 * MS), (2, 12 * MS, None), (3, None, 4 * MS)])
def test_random_histories_match_a_reference_model(start_daemon, start_producer, seed, ttft, tpot):
    objectives = {"--slo-ttft": ttft, "--slo-tpot": tpot}
    daemon = start_daemon(*(f"{flag}={limit // MS}ms" for flag, limit in objectives.items() if limit))
    requests = Play(random.Random(seed), start_producer).run()
    # So that a change to the weights cannot hollow the test out.
    assert {call for r in requests for *_, call in r.preemptions} >= {"resume", "send", "end", "output"}
    ways = {way for r in requests for *_, way in r.transfers}
    assert ways >= {"handed over", "from a dead sender", "taken back", "taken back from a dead receiver"}
    assert any(r.fate == "abandoned" and r.transfers for r in requests)

    scrape = daemon.scrape()
    assert scrape.ledger()[1:] == (0, 0)
    totals = [reference_totals(request) for request in requests]
    for name in totals[0]:
        assert scrape(f"infermeter_{name}_total") == sum(total[name] for total in totals), name

    shown = daemon.model()["requests"]
    ended = [request for request in requests if request.end or request.fate == "abandoned"]
    assert shown["outcomes"] == Counter("error" if r.fate == "refused" else r.fate for r in ended)
    assert shown["open"] == sum(r.fate == "open" and not r.receiver for r in requests)

    verdicts = Counter(reference_verdict(request, ttft, tpot) for request in ended)
    counted = scrape.find("infermeter_requests_by_objective_total")
    assert {labels["verdict"]: count for labels, count in counted} == verdicts
    assert shown["within_slo"] == verdicts["met"]
    assert shown["within_slo_ratio"] == pytest.approx(verdicts["met"] / len(ended), abs=1e-6)

    expected = reference_samples(requests)
    others = {"outcomes", "objective", "parts"}
    assert set(expected) == {key for key, value in shown.items() if isinstance(value, dict)} - others
    for key, values in expected.items():
        figures = {name.split("_")[0]: value for name, value in shown[key]["since_start"].items()}
        values.sort()
        assert (figures["count"], figures["sum"]) == (len(values), pytest.approx(sum(values), rel=1e-12)), key
        assert figures["max"] == pytest.approx(values[-1], rel=1e-12)
        for percent in (50, 90, 99):
            exact = values[-(-percent * len(values) // 100) - 1]
            assert figures[f"p{percent}"] == pytest.approx(exact, rel=0.01), (key, percent)
