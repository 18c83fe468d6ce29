"""Three cases that can be worked out by hand, and the totals that must agree with /requests."""

from collections import Counter

import pytest

from e2e.explain.scripted import CANCELLED, ask, counted, find, in_ms, parts, verdict


def share_a_step_with_a_long_prompt(engine):
    engine.start("A")
    engine.decode("A", steps=20)
    engine.begin("B", prompt=7500)
    engine.step(prefill=["B"], decode=["A"], ms=310)
    engine.end("B")
    engine.finish("A", steps=29)


@pytest.mark.parametrize("which", ["engine", "new_engine"])
def test_a_long_prompt_shares_one_of_fifty_decode_steps(daemon, request, which):
    share_a_step_with_a_long_prompt(request.getfixturevalue(which))
    assert verdict(find(daemon, "A")) == ({"prefill": 20, "decode": 500, "other_prefill": 300}, "other_prefill", "B")


@pytest.mark.parametrize("steps_before", [0, 10])
def test_a_short_prompt_shares_its_step_with_a_long_one(daemon, new_engine, steps_before):
    for tokens in (100, 8000) * steps_before:
        new_engine.bare_step(tokens / 10, tokens=tokens, prefills=1)
    new_engine.begin("A", prompt=100)
    new_engine.begin("B", prompt=7900)
    new_engine.step(prefill=["A", "B"], ms=800)
    new_engine.end("A")
    new_engine.end("B")
    assert verdict(find(daemon, "A")) == ({"prefill": 10, "other_prefill": 790}, "other_prefill", "B")
    assert verdict(find(daemon, "B")) == ({"prefill": 790, "other_prefill": 10}, None, None)


def test_a_batch_of_256_makes_four_seconds_of_decoding_take_twenty(daemon, new_engine):
    new_engine.step(others=1, ms=8, times=40)
    new_engine.start("A")
    new_engine.decode("A", steps=500, others=255, ms=40)
    new_engine.end("A")
    expected = {"prefill": 20, "decode": 4000, "other_decode": 16000}
    assert verdict(find(daemon, "A")) == (expected, "other_decode", None)


def test_all_that_is_said_of_a_request(daemon, start_engine):
    engine = start_engine(env={"INFERMETER_LABELS": "replica=2"})
    share_a_step_with_a_long_prompt(engine)
    request = find(daemon, "A")
    begin = request.pop("begin_unix_seconds")
    assert find(daemon, "B")["begin_unix_seconds"] - begin == pytest.approx(0.22, abs=0.01)
    assert in_ms(request.pop("time_seconds")) == {"prefill": 20, "decode": 500, "other_prefill": 300}
    assert request == {
        "id": "A",
        "reference": "@1",
        "trace_id": None,
        "model_name": "m",
        "labels": {"replica": "2"},
        "outcome": "completed",
        "duration_seconds": 0.82,
        "time_to_scheduled_seconds": 0,
        "time_to_first_token_seconds": 0.02,
        "longest_gap_seconds": 0.31,
        "prompt_tokens": 500,
        "cached_tokens": 0,
        "output_tokens": 51,
        "preemptions": 0,
        "proxied": False,
        "tokens_estimated": False,
        "cause": "other_prefill",
        "culprit": "B",
        "culprit_request": {"reference": "@2", "prompt_tokens": 7500},
        "queue": None,
    }


def added_up(requests):
    seconds = Counter()
    for request in requests:
        seconds.update(request["time_seconds"])
    return in_ms(seconds)


def test_the_counter_the_snapshot_and_the_summary_agree_with_the_list(daemon, engine):
    share_a_step_with_a_long_prompt(engine)
    engine.start("paused")
    engine.pause("gc", 880)
    engine.finish("paused")
    for number in range(147):
        engine.serve(f"quick-{number}", steps=1, outcome=CANCELLED)
    engine.start("open")

    answer = ask(daemon, order="slowest", limit=1000, summary="true")
    requests = answer["requests"]
    total = added_up(requests)
    assert total == {"pause": 880, "prefill": 3280, "decode": 2070, "other_prefill": 300, "other_decode": 10}
    assert counted(daemon, model_name="m") == total
    assert (answer["summary"]["requests"], parts(answer["summary"])) == (150, total)

    recent = daemon.model()["requests"]["parts"]["last_60s"]
    assert (recent["all"]["count"], recent["all"]["duration_seconds"], parts(recent["all"])) == (150, 6.54, total)
    slowest = recent["slowest_1_percent"]
    assert [request["id"] for request in requests[:2]] == ["paused", "A"]
    assert (slowest["count"], slowest["duration_seconds"], parts(slowest)) == (2, 1.82, added_up(requests[:2]))


def test_the_slowest_1_percent_is_exact_when_they_all_came_first(daemon, start_engine):
    engine = start_engine(warm=False, env={"INFERMETER_RING_KB": "4096"})
    engine.finish_many(60, ms=1000)
    engine.finish_many(5940, ms=10)
    slowest = daemon.model()["requests"]["parts"]["last_60s"]["slowest_1_percent"]
    assert (slowest["count"], parts(slowest)) == (60, {"prefill": 60, "decode": 60 * 999})
