"""Steps, phases, the scheduler, speculation and stalls."""

import math
import time

import pytest

from harness import segments, wait_until
from harness.segment import LEVEL, SegmentFile

MS = 10**6


def by_label(scrape, name, *keys):
    return {tuple(labels[key] for key in keys): value for labels, value in scrape.find(f"infermeter_{name}") if value}


def test_the_snapshot_says_where_a_steps_time_goes(daemon, producer):
    draft, verify, lane = producer.phase("draft"), producer.phase("verify"), producer.lane("decode")
    origin = time.monotonic_ns() - 1000 * MS
    for start in range(origin, origin + 100 * MS, 25 * MS):
        producer.step_begin(0, 128, start)
        producer.phase_span(draft, start, start + 2 * MS, times=3)
        producer.phase_span(verify, start + 6 * MS, start + 16 * MS)
        producer.lane_span(lane, start + 7 * MS, start + 15 * MS)
        producer.step_end(0, start + 20 * MS)
    model = daemon.model()
    for span in ("since_start", "last_60s"):
        steps, phase = model["steps"], model["phases"]["draft"][span]
        assert (steps["duration"][span]["count"], steps["duration"][span]["p99_seconds"]) == (4, 0.02)
        assert (steps["gap"][span]["count"], steps["gap"][span]["mean_seconds"]) == (3, 0.005)
        assert (phase["count"], phase["p50_seconds"], phase["max_seconds"]) == (12, 0.002, 0.002)
        assert (phase["seconds_per_step"], phase["firings_per_step"], phase["step_time_ratio"]) == (0.006, 3, 0.3)
        assert model["phases"]["verify"][span]["step_time_ratio"] == 0.5
        assert model["lanes"]["decode"][span]["p90_seconds"] == 0.008


def test_a_dropped_step_does_not_pass_for_a_gap(daemon, start_producer):
    producer, start = start_producer("m", env={"INFERMETER_RING_KB": "4"}), time.monotonic_ns() - 1000 * MS
    daemon.pause()
    for step in range(200):
        if step == 199:
            daemon.resume()
            daemon.scrape()
        producer.step_begin(0, 1, start + 3 * step * MS)
        producer.step_end(0, start + (3 * step + 2) * MS)
    gap = daemon.model()["steps"]["gap"]["since_start"]
    assert (gap["count"], gap["max_seconds"]) == (128, 0.001)


def test_an_unbalanced_or_backward_step_is_invalid(daemon, producer):
    now = time.monotonic_ns()
    producer.step_end(0, now)
    producer.step_begin(0, 1, now)
    producer.step_end(0, now - 1)
    producer.step_end(0, now)
    snapshot = daemon.snapshot()
    assert snapshot["losses"]["by_reason"] == {"records_invalid": {"out_of_order": 2, "already_ended": 1}}
    assert snapshot["models"][0]["steps"] is None


def test_scheduler_states_add_up_over_live_producers(daemon, start_producer):
    a, b = start_producer("m"), start_producer("m")
    a.publish(6, 2, 1, 3, 30, 100, 4, 8)
    b.publish(1, 5, 0, 0, 20, 100, 9, 0)
    state = daemon.model()["scheduler"]
    assert {key: value for key, value in state.items() if key != "batch_size" and "peak" not in key} == {
        "waiting": 7,
        "running": 7,
        "prefilling": 1,
        "swapped": 3,
        "kv_blocks_free": 50,
        "kv_blocks_capacity": 200,
        "kv_cache_usage_ratio": 0.75,
        "ssm_slots_used": 4,
        "ssm_slots_capacity": 8,
        "ticks": 2,
    }
    a.kill()
    scrape = daemon.scrape()
    assert (scrape("infermeter_requests_waiting"), scrape("infermeter_ssm_slots_used")) == (1, None)
    b.kill()
    scrape = daemon.scrape()
    assert [
        scrape(f"infermeter_{name}") for name in ("requests_waiting", "requests_waiting_peak", "kv_cache_usage_ratio")
    ] == [None] * 3
    assert scrape("infermeter_scheduler_ticks_total") == 2


def test_peaks_see_a_spike_between_two_scrapes(daemon, producer):
    producer.publish(0, 0, 0, 0, 100, 100)
    daemon.scrape()
    daemon.pause()
    producer.publish(40, 8, 0, 0, 5, 100)
    producer.publish(1, 2, 0, 0, 90, 100)
    daemon.resume()
    scrape = daemon.scrape()
    assert (scrape("infermeter_requests_waiting"), scrape("infermeter_requests_waiting_peak")) == (1, 40)
    assert (scrape("infermeter_kv_cache_usage_ratio"), scrape("infermeter_kv_cache_usage_ratio_peak")) == (0.1, 0.95)
    assert (scrape("infermeter_batch_size_count"), scrape("infermeter_batch_size_sum")) == (2, 10)


@pytest.mark.parametrize("state", [(9, 0, 0, 0, 101, 100), (9, 0, 0, 0, 0, 0, 3, 2), (-1,)])
def test_an_impossible_state_is_invalid_and_the_last_one_stands(daemon, producer, state):
    producer.publish(2)
    producer.publish(*state)
    scrape = daemon.scrape()
    assert (scrape("infermeter_requests_waiting_peak"), scrape("infermeter_kv_cache_usage_ratio")) == (2, None)
    assert scrape("infermeter_records_invalid_total", reason="bad_scheduler_state") == 1


def test_acceptance_counts_only_drafts_that_were_verified(daemon, producer):
    for drafted, accepted in [(4, 4), (4, 1), (2, 0), (2, 3), (0, 0), (4097, 1)]:
        producer.verify(drafted, accepted)
    scrape, model = daemon.scrape(), daemon.model()
    assert by_label(scrape, "spec_verify_steps_total", "drafted", "accepted") == {
        ("4", "4"): 1,
        ("4", "1"): 1,
        ("2", "0"): 1,
    }
    assert by_label(scrape, "spec_accepted_at_depth_total", "depth") == {("1",): 2, ("2",): 1, ("3",): 1, ("4",): 1}
    assert by_label(scrape, "records_invalid_total", "reason") == {("accepted_above_drafted",): 1, ("bad_value",): 2}
    speculation = model["speculation"]
    assert (
        speculation["since_start"]
        == speculation["last_60s"]
        == {
            "verifies": 3,
            "draft_tokens": 10,
            "accepted_tokens": 5,
            "acceptance_rate": 0.5,
            "mean_accepted_length_tokens": pytest.approx(2.667, abs=0.001),
        }
    )
    assert (model["acceptance_rate"], speculation["accepted_at_depth"]) == (0.5, [2, 1, 1, 1])
    assert [(row["drafted"], row["depth_probabilities"]) for row in speculation["by_width"]] == [
        (2, [0, 0]),
        (4, [1, 0.5, 0.5, 0.5]),
    ]


def test_confidence_counts_the_drafts_that_were_reached(daemon, producer):
    producer.confidence(2, 0, -0.02, -0.3, -9)
    producer.confidence(1, -math.inf)
    producer.confidence(2, math.nan, 0.5)
    scrape = daemon.scrape()
    assert by_label(scrape, "spec_draft_confidence_total", "logprob_max", "accepted") == {
        ("0", "true"): 1,
        ("-0.02", "true"): 1,
        ("-0.25", "false"): 1,
        ("-4", "true"): 1,
    }
    assert scrape("infermeter_records_invalid_total") == 2
    rates = [row["acceptance_rate"] for row in daemon.model()["speculation"]["by_confidence"]]
    assert rates == [1, None, None, None, 0, None, None, 1, None, 1]


def test_outcomes_by_mode_and_the_prefix_cache(daemon, producer):
    producer.add(producer.spec_outcome("ngram", "miss"), 1, times=2)
    producer.prefix_lookup(100, 25)
    producer.prefix_lookup(1, 2)
    model, scrape = daemon.model(), daemon.scrape()
    assert model["speculation"]["outcomes"] == [{"mode": "ngram", "outcome": "miss", "verifies": 2}]
    assert scrape("infermeter_spec_verify_outcomes_total", model_name="m", mode="ngram", outcome="miss") == 2
    assert model["prefix_cache"]["since_start"] == {"queried_tokens": 100, "hit_tokens": 25, "hit_ratio": 0.25}
    assert scrape("infermeter_records_invalid_total") == 1


def test_a_process_may_open_several_models(daemon, producer):
    producer.tokens(1)
    daemon.scrape()
    producer.open("draft")
    producer.tokens(2)
    assert {model["model_name"]: model["generated_tokens"] for model in daemon.snapshot()["models"]} == {
        "m": 1,
        "draft": 2,
    }


@pytest.mark.parametrize("cure", ["goes idle", "dies", "is turned off"])
def test_a_silent_engine_with_work_is_stalled(start_daemon, start_producer, channel, cure):
    daemon, producer = start_daemon("--stall-after", "300ms"), start_producer("stuck")
    segment = SegmentFile(*segments(channel))
    start_producer("idle").publish(0, 0)
    producer.publish(3, 1)
    wait_until(lambda: daemon.request("/readyz").status == 503)
    (reason,) = daemon.request("/readyz").body.decode().splitlines()
    assert reason.startswith(f'stalled: model "stuck" (pid {producer.process.pid}) has 3 waiting and 1 running')
    scrape = daemon.scrape()
    assert by_label(scrape, "producer_stalled", "model_name") == {("stuck",): 1}
    assert scrape("infermeter_producer_idle_seconds", model_name="stuck") >= 0.3
    assert daemon.get("/healthz") == "ok\n"
    daemon.wait_for_log("producer stalled")
    {
        "goes idle": lambda: producer.publish(0, 0),
        "dies": producer.kill,
        "is turned off": lambda: segment.put("I", LEVEL, 0),
    }[cure]()
    assert daemon.get("/readyz") == "ready\n"


def test_a_busy_engine_that_keeps_recording_is_ready(start_daemon, producer):
    daemon = start_daemon("--stall-after", "1s")
    producer.publish(3, 1)
    wait_until(lambda: daemon.request("/readyz").status == 503)
    producer.tokens(1)
    assert daemon.get("/readyz") == "ready\n"
