"""Requests: the arithmetic, and what happens when the milestones make no sense."""

import time

import pytest

from harness import segments
from harness.segment import LEVEL, SegmentFile

COMPLETED, LENGTH, CANCELLED, TIMEOUT, ERROR = range(5)
MS = 10**6
# Each histogram's name in the snapshot, and in /metrics.
HISTOGRAMS = {
    "time_to_first_token": "time_to_first_token_seconds",
    "output_gap": "output_gap_seconds",
    "inter_token_latency": "inter_token_latency_seconds",
    "time_per_output_token": "time_per_output_token_seconds",
    "queue": "request_queue_seconds",
    "prefill": "request_prefill_seconds",
    "decode": "request_decode_seconds",
    "duration": "request_duration_seconds",
    "prompt_size": "request_prompt_tokens",
    "output_size": "request_output_tokens",
}


@pytest.fixture
def t():
    """Nanoseconds for a time given in milliseconds, counted from five seconds ago."""
    origin = time.monotonic_ns() - 5000 * MS
    return lambda ms: origin + round(ms * MS)


def sampled(daemon):
    """(count, sum) of each request histogram that has samples."""
    scrape = daemon.scrape()
    totals = {
        key: (scrape(f"infermeter_{name}_count"), scrape(f"infermeter_{name}_sum")) for key, name in HISTOGRAMS.items()
    }
    return {key: (count, round(total, 9)) for key, (count, total) in totals.items() if count}


def invalid(daemon):
    return daemon.snapshot()["losses"]["by_reason"].get("records_invalid", {})


def outcomes(daemon):
    return {outcome: count for outcome, count in daemon.model()["requests"]["outcomes"].items() if count}


def test_an_output_of_several_tokens_is_one_gap_but_several_latencies(daemon, producer, t):
    daemon.pause()  # the writer takes the times, so a late daemon changes nothing
    producer.begin(0, 40, t(0))
    producer.scheduled(0, t(30))
    producer.output(0, 1, t(100))
    producer.output(0, 3, t(130))
    producer.scheduled(0, t(140))  # after a preemption
    producer.output(0, 1, t(150))
    producer.end(0, COMPLETED, t(160))
    daemon.resume()
    assert sampled(daemon) == {
        "time_to_first_token": (1, 0.1),
        "output_gap": (2, 0.05),
        "inter_token_latency": (4, 0.05),
        "time_per_output_token": (1, 0.0125),
        "queue": (1, 0.03),
        "prefill": (1, 0.07),
        "decode": (1, 0.05),
        "duration": (1, 0.16),
        "prompt_size": (1, 40),
        "output_size": (1, 5),
    }
    model = daemon.model()
    assert (model["generated_tokens"], model["prompt_tokens"], model["requests"]["finished_output_tokens"]) == (
        5,
        40,
        5,
    )
    assert daemon.scrape()("infermeter_time_to_first_token_seconds_bucket", le="0.1") == 1
    assert (outcomes(daemon), invalid(daemon), model["requests"]["within_slo"]) == ({"completed": 1}, {}, None)


def test_a_milestone_never_reached_gives_no_sample(daemon, producer, t):
    producer.begin(0, 40, t(0))
    producer.end(0, CANCELLED, t(20))
    assert sampled(daemon) == {"duration": (1, 0.02), "prompt_size": (1, 40), "output_size": (1, 0)}
    assert outcomes(daemon) == {"cancelled": 1}
    producer.begin(1, 40, t(0))
    producer.output(1, 0, t(5))  # no tokens, so no output
    producer.output(1, 1, t(10))
    assert sampled(daemon)["time_to_first_token"] == (1, 0.01)
    producer.end(1, LENGTH, t(10))
    assert not {"time_per_output_token", "queue", "prefill", "output_gap"} & set(sampled(daemon))


def test_the_one_call_form_gives_all_that_its_timings_allow(daemon, producer, t):
    producer.finished(LENGTH, t(0), t(30), t(100), t(150), t(160), 40, 5)
    assert sampled(daemon) == {
        "time_to_first_token": (1, 0.1),
        "time_per_output_token": (1, 0.0125),
        "queue": (1, 0.03),
        "prefill": (1, 0.07),
        "decode": (1, 0.05),
        "duration": (1, 0.16),
        "prompt_size": (1, 40),
        "output_size": (1, 5),
    }
    assert (outcomes(daemon), daemon.model()["generated_tokens"]) == ({"length": 1}, 5)


def test_requests_open_at_a_death_are_abandoned(daemon, producer, t):
    for request in range(3):
        producer.begin(request, 1, t(0))
    producer.end(1, TIMEOUT, t(1))
    assert daemon.model()["requests"]["open"] == 2
    producer.kill()
    assert (outcomes(daemon), daemon.model()["requests"]["open"]) == ({"timeout": 1, "abandoned": 2}, 0)


def test_goodput_counts_finished_requests_that_met_both_objectives(start_daemon, producer, t):
    daemon = start_daemon("--slo-ttft", "100ms", "--slo-tpot", "10ms")
    for outcome, first, last, tokens in [
        (COMPLETED, 100, 140, 5),  # both objectives, just
        (LENGTH, 50, 50, 1),
        (COMPLETED, 100.001, 110, 5),
        (COMPLETED, 50, 90.001, 5),
        (CANCELLED, 50, 60, 5),
    ]:
        producer.finished(outcome, t(0), 0, t(first), t(last), t(200), 1, tokens)
    assert daemon.scrape()("infermeter_requests_within_slo_total") == 2
    assert daemon.model()["requests"]["within_slo_ratio"] == 0.4


def test_a_second_end_and_calls_after_the_end_count_as_invalid(daemon, producer, t):
    producer.begin(0, 1, t(0))
    producer.end(0, COMPLETED, t(1))
    before = sampled(daemon)
    producer.end(0, ERROR, t(2))
    producer.output(0, 5, t(3))
    producer.output(7, 5, t(3))  # never begun
    assert (outcomes(daemon), sampled(daemon), daemon.model()["generated_tokens"]) == ({"completed": 1}, before, 0)
    assert invalid(daemon) == {"already_ended": 2, "out_of_order": 1}


def test_an_end_that_comes_after_a_send_does_not_spoil_the_receive(daemon, producer, t):
    producer.begin(0, 1, t(0))
    producer.send(0, t(1))
    producer.end(0, TIMEOUT, t(2))
    producer.receive(0, t(3))
    producer.end(0, COMPLETED, t(4))
    assert (outcomes(daemon), invalid(daemon)) == ({"completed": 1}, {"foreign_request": 1})


@pytest.mark.parametrize(("when", "reason"), [(None, "zero_time"), (3600_000, "future_time"), (5, "out_of_order")])
def test_a_bad_time_gives_no_sample_but_loses_no_total(daemon, producer, t, when, reason):
    bad = 0 if when is None else t(when)
    producer.begin(0, 1, t(10))
    producer.scheduled(0, bad)
    producer.begin(1, 1, t(10))
    producer.output(1, 2, bad)
    producer.begin(2, 1, t(10))
    producer.end(2, COMPLETED, bad)
    assert (sampled(daemon), invalid(daemon)) == ({}, {reason: 3})
    assert (outcomes(daemon), daemon.model()["generated_tokens"]) == ({"completed": 1}, 2)


def test_scheduling_after_an_output_and_an_unknown_outcome_are_invalid(daemon, producer, t):
    producer.begin(0, 1, t(0))
    producer.output(0, 1, t(10))
    producer.scheduled(0, t(20))
    producer.end(0, 99, t(30))
    assert (list(sampled(daemon)), outcomes(daemon)) == (["time_to_first_token"], {"error": 1})
    assert invalid(daemon) == {"out_of_order": 1, "bad_value": 1}


def test_a_change_of_level_under_a_request_invents_nothing(daemon, producer, channel, t):
    segment = SegmentFile(*segments(channel))
    producer.begin(0, 1, t(0))
    producer.begin(1, 1, t(0))
    segment.put("I", LEVEL, 0)
    producer.end(0, COMPLETED, 0)
    producer.output(1, 1, 0)
    producer.begin(2, 1, 0)
    segment.put("I", LEVEL, 1)
    for request in (1, 2):
        producer.output(request, 1, t(50))
        producer.end(request, COMPLETED, t(60))
    producer.kill()
    assert (outcomes(daemon), sampled(daemon), daemon.model()["generated_tokens"]) == ({"completed": 2}, {}, 2)


def test_open_requests_show_after_the_daemon_was_killed(start_daemon, producer):
    first = start_daemon()
    producer.begin(0, 7, producer.now())
    first.catch_up()
    first.kill()
    assert start_daemon().model()["requests"]["open"] == 1
