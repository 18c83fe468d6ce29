"""Whose prompt is blamed for other_prefill."""

import pytest

from e2e.explain.scripted import CANCELLED, find, one_drain, verdict


def delayed_by(ms, culprit):
    return {"prefill": 20, "decode": 100, "other_prefill": ms}, "other_prefill", culprit


def run_prompt(engine, name, tokens):
    engine.start(name, prompt=tokens)
    engine.end(name)


def test_the_largest_prompt_in_its_time_is_blamed(daemon, engine):
    run_prompt(engine, "before", 9000)
    engine.start("A")
    for name, tokens in [("small", 500), ("large", 2000), ("middling", 1000)]:
        run_prompt(engine, name, tokens)
    engine.finish("A")
    run_prompt(engine, "after", 9000)
    assert verdict(find(daemon, "A")) == delayed_by(140, "large")


@pytest.mark.parametrize(("small_ones", "culprit"), [(17, "B"), (19, None)])
def test_a_culprit_has_a_tenth_of_the_other_prompts_tokens(daemon, engine, small_ones, culprit):
    engine.start("A")
    run_prompt(engine, "B", 500)
    for number in range(small_ones):
        run_prompt(engine, f"small-{number}", 250)
    engine.finish("A")
    assert verdict(find(daemon, "A")) == delayed_by(20 + 10 * small_ones, culprit)


def test_a_chunked_prompt_that_outlasts_its_victim_is_blamed_once_it_is_done(daemon, engine):
    engine.start("A")
    engine.decode("A", steps=10)
    engine.begin("B", prompt=8000)
    engine.tell("scheduled", "B")
    for chunk in range(4):
        engine.bare_step(80, tokens=2000, prefills=1)
        if chunk == 1:
            engine.end("A")
        daemon.catch_up()
    engine.tell("output", "B", 1)
    assert verdict(find(daemon, "A")) == delayed_by(160, "B")


def test_a_culprit_with_no_name_has_a_reference_and_may_be_named_later(daemon, engine):
    engine.start("A")
    engine.start(None, prompt=2000)
    engine.finish("A")
    request = find(daemon, "A")
    assert verdict(request) == delayed_by(80, None)
    assert find(daemon, request["culprit_request"]["reference"])["prompt_tokens"] == 2000
    engine.producer.identify(engine.slots[None], "B", None)
    assert find(daemon, "A")["culprit"] == "B"


@pytest.mark.parametrize("has_ended", [False, True])
def test_a_prompt_is_blamed_when_its_begin_is_drained_after_its_first_output(daemon, engine, has_ended):
    with one_drain(daemon):
        engine.start("A")
        engine.producer.thread(1)
        engine.begin("B", prompt=2000)
        engine.producer.thread(0)
        engine.step(prefill=["B"])
        if has_ended:
            engine.end("B")
        engine.finish("A")
    assert verdict(find(daemon, "A")) == delayed_by(80, "B")


def test_cached_tokens_that_are_drained_after_the_first_output_are_not_blamed(daemon, engine):
    with one_drain(daemon):
        engine.start("A")
        engine.begin("cached", prompt=9000)
        engine.producer.thread(1)
        engine.learn_prompt("cached", 9000, cached=8500)
        engine.producer.thread(0)
        engine.step(prefill=["cached"])
        run_prompt(engine, "B", 2000)
        engine.finish("A")
    assert verdict(find(daemon, "A")) == delayed_by(100, "B")


@pytest.mark.parametrize(("computed", "culprit"), [(250, "B"), (2000, "cancelled")])
def test_a_cancelled_prompt_is_blamed_only_for_what_was_computed(daemon, engine, computed, culprit):
    engine.start("A")
    engine.begin("cancelled", prompt=30000)
    engine.tell("scheduled", "cancelled")
    engine.bare_step(computed / 25, tokens=computed, prefills=1)
    engine.end("cancelled", CANCELLED)
    run_prompt(engine, "B", 1000)
    engine.finish("A")
    assert verdict(find(daemon, "A")) == delayed_by(40 + computed / 25, culprit)


def test_a_long_prompt_of_its_own_before_a_preemption_does_not_hide_the_culprit(daemon, engine):
    engine.start("A", prompt=4000)
    engine.tell("preempted", "A")
    engine.step(others=1)
    engine.tell("resumed", "A")
    engine.decode("A", steps=5)
    run_prompt(engine, "B", 2000)
    engine.finish("A", steps=5)
    expected = {"prefill": 160, "preempted": 10, "decode": 100, "other_prefill": 80}
    assert verdict(find(daemon, "A")) == (expected, "other_prefill", "B")
