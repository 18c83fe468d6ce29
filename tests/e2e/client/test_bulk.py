"""Calls in bulk give the figures of their single calls, and are counted as those are."""

import json
import math
import time
from random import Random

import pytest

from harness import segments
from harness.segment import SegmentFile

MS = 10**6
NOT_OF_THE_CALLS = ("process_", "infermeter_producer", "infermeter_oldest_open", "infermeter_scrape")
OBSERVE_ALL, OUTPUTS, VERIFIES = 27, 28, 29


def singly(calls):
    for name, *words in calls:
        if name == "observe_all":
            yield from (("observe", words[0], value) for value in words[1:])
        elif name == "output_all":
            for slot, tokens, drafted, accepted in zip(*[iter(words[1:])] * 4, strict=True):
                if tokens:
                    yield ("tokens", tokens) if slot is None else ("output", slot, tokens, words[0])
                if drafted or accepted:
                    yield "verify", drafted, accepted
        else:
            yield name, *words


def script(seed, start_ns, histogram):
    """Steps of up to 300 requests, which sit some out, with a few mistakes. The values' sums are exact."""
    random = Random(seed)

    def rarely(usual, *odd):
        return random.choice(odd) if random.random() < 0.02 else usual

    calls = [("begin", slot, 10, start_ns) for slot in range(300)]
    for step in range(1, 25):
        most_tokens = random.choice([1, 1, 4, 40])
        rows = [
            (
                rarely(slot, None, 0, 999),
                rarely(random.randint(1, most_tokens), 0, -1, 40_000),
                *rarely((4, random.randrange(5)) if step % 3 else (0, 0), (0, 1), (2, 3), (5000, 1), (4096, 100)),
            )
            for slot in range(random.choice([0, 1, 300, 300]))
            if random.random() < 0.9
        ]
        time_ns = {7: 0, 13: start_ns, 19: 2**62}.get(step, start_ns + step * step * MS)
        calls.append(("output_all", time_ns, *(word for row in rows for word in row)))
        odd_values = [0, -2, 4096, math.nan, math.inf] if step % 2 else [1]
        values = [rarely(random.randrange(1, 640) / 64, *odd_values) for _ in range(random.choice([0, 1, 255, 900]))]
        calls.append(("observe_all", histogram, *values))
        calls.append(("end", step, 0, start_ns + (step * step + 1) * MS))
    return calls + [("end", slot, 0, start_ns + 900 * MS) for slot in range(25, 300)]


@pytest.mark.parametrize("seed", [1, 2])
def test_they_give_what_their_single_calls_give(start_producer, start_daemon, channel, seed):
    start_ns = time.monotonic_ns() - 1000 * MS

    def figures(arrange):
        producer = start_producer("m")
        producer.call_all(list(arrange(script(seed, start_ns, producer.histogram("h")))))
        daemon = start_daemon("--compat", "vllm")
        scrape, snapshot = daemon.scrape(), daemon.snapshot()
        requests = json.loads(daemon.get("/requests?limit=1000"))["requests"]
        daemon.stop()
        producer.kill()
        for path in segments(channel):
            path.unlink()
        samples = {key: value for key, value in scrape.samples.items() if not key[0].startswith(NOT_OF_THE_CALLS)}
        of_requests = sorted((each["output_tokens"], each["longest_gap_seconds"] or 0) for each in requests)
        (histogram,) = snapshot["series"]
        return scrape, samples, of_requests, histogram["since_start"]

    scrape, samples, *rest = figures(iter)
    _, single_samples, *single_rest = figures(singly)
    assert samples == pytest.approx(single_samples, rel=1e-12)
    assert rest == single_rest
    assert min(scrape(name) for name in ("h_count", "vllm:inter_token_latency_seconds_count")) > 1000
    assert len([count for _, count in scrape.find("infermeter_records_invalid_total") if count]) >= 5


def test_a_step_of_like_outputs_is_one_small_record(producer, channel, start_daemon):
    now = producer.now()
    producer.call_all([("begin", slot, 1, now) for slot in range(256)])
    rows = [word for slot in range(256) for word in (slot, 1, 0, 0)]
    producer.output_all(now, *rows)
    segment = SegmentFile(*segments(channel))
    before = segment.head()
    producer.output_all(now + 1, *rows)
    assert segment.head() - before == 32
    assert start_daemon().scrape()("infermeter_output_gap_seconds_count") == 256


def test_a_full_ring_counts_each_call_and_loses_no_total(start_producer, start_daemon):
    producer = start_producer("m", env={"INFERMETER_RING_KB": "4"})
    histogram, now = producer.histogram("h"), producer.now()
    producer.call_all([call for slot in range(10) for call in (("begin", slot, 1, now), ("output", slot, 1, now))])
    producer.observe_all(histogram, *[1] * 1000)
    producer.output_all(now, *(word for slot in range(10) for word in (slot, 2 + slot % 2, 3, slot % 2)), times=100)
    scrape = start_daemon().scrape()
    applied, dropped, invalid = scrape.ledger()
    assert (applied + dropped, invalid) == (20 + 1000 + 2000, 0)
    assert 0 < scrape("h_count") < 1000
    assert 0 < scrape("infermeter_output_gap_seconds_count") < 1000
    totals = ("generated_tokens", "spec_verifies", "spec_draft_tokens", "spec_accepted_tokens")
    assert [scrape(f"infermeter_{name}_total") for name in totals] == [10 + 2500, 1000, 3000, 500]


def test_no_gap_spans_an_output_that_was_made_at_level_off(daemon, producer, channel):
    now = producer.now()
    producer.begin(0, 1, now - 9 * MS)
    producer.output_all(now - 8 * MS, 0, 1, 0, 0)
    segment = SegmentFile(*segments(channel))
    segment.set_level(0)
    producer.output_all(now - 7 * MS, 0, 1, 0, 0)
    segment.set_level(1)
    producer.output_all(now - 2 * MS, 0, 1, 0, 0)
    producer.output_all(now - MS, 0, 1, 0, 0)
    scrape = daemon.scrape()
    assert (scrape("infermeter_output_gap_seconds_count"), scrape("infermeter_output_gap_seconds_sum")) == (1, 0.001)


def test_values_for_what_is_no_histogram_are_each_counted(daemon, producer):
    producer.observe_all(producer.counter("c"), 1, 2, 3)
    producer.observe_all(0, 1, 2, 3)  # a refused series, whose calls do nothing
    assert daemon.scrape().ledger() == (0, 0, 3)


@pytest.mark.parametrize(
    ("kind", "words"),
    [
        (OBSERVE_ALL, []),
        (OUTPUTS, [1]),
        (OUTPUTS, [1, 1]),
        (OUTPUTS, [1, 1, 1]),
        (OUTPUTS, [1, 1, 2**16 | 2**16 << 32]),
        (VERIFIES, [4]),
        (VERIFIES, [4, 2**31 << 32]),
    ],
)
def test_a_record_of_a_shape_that_no_client_writes_is_one_malformed_call(producer, channel, start_daemon, kind, words):
    producer.tokens(1)
    SegmentFile(*segments(channel)).append_record(kind | (1 + len(words)) << 8, *words)
    producer.tokens(1)
    scrape = start_daemon().scrape()
    assert (scrape.ledger(), scrape("infermeter_records_invalid_total", reason="malformed")) == ((2, 0, 1), 1)
    assert scrape("infermeter_generated_tokens_total") == 2
