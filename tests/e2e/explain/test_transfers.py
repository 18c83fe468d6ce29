"""Requests that are sent from one producer to another."""

import itertools

import pytest

from e2e.explain.scripted import Engine, ask, counted, find, ids, one_drain, parts, verdict

OWN = {"prefill": 20, "decode": 100}


@pytest.fixture
def prefiller(start_engine):
    return start_engine("prefiller")


@pytest.fixture
def decoder(start_engine):
    return start_engine("decoder")


def test_legs_are_joined_and_each_counts_in_its_own_model(daemon, prefiller, decoder):
    prefiller.wait(1000)
    prefiller.start("A")
    prefiller.send("A", decoder, ms=80)
    decoder.finish("A")
    (request,) = ask(daemon)["requests"]
    assert verdict(request) == ({"transfer": 80, **OWN}, "transfer", None)
    assert (request["id"], request["model_name"], request["outcome"]) == ("A", "decoder", "completed")
    assert (request["time_to_first_token_seconds"], request["longest_gap_seconds"]) == (0.02, 0.09)
    assert counted(daemon, model_name="prefiller") == {"prefill": 20}
    assert counted(daemon, model_name="decoder") == {"transfer": 80, "decode": 100}


def test_a_transfer_before_it_is_scheduled_is_queue(daemon, start_engine, engine):
    router = start_engine("router", warm=False)
    router.time = engine.time
    router.begin("A")
    router.wait(5)
    router.send("A", engine, ms=80)
    engine.wait(15)
    engine.step(prefill=["A"])
    engine.finish("A")
    assert verdict(find(daemon, "A")) == ({"queue": 100, **OWN}, "queue", None)


@pytest.mark.parametrize("estimate", [0, 450])
def test_legs_are_joined_when_only_the_receiver_knows_the_size_of_the_prompt(daemon, start_engine, engine, estimate):
    router = start_engine("router", warm=False)
    router.time = engine.time
    router.begin("A", prompt=estimate)
    router.wait(5)
    router.send("A", engine, ms=95)
    engine.learn_prompt("A", 500)
    engine.step(prefill=["A"])
    engine.finish("A")
    (request,) = ask(daemon)["requests"]
    assert (request["id"], request["prompt_tokens"], parts(request)) == ("A", 500, {"queue": 100, **OWN})


def test_requests_that_began_and_were_sent_together_keep_their_own_names(daemon, prefiller, decoder):
    prompts = {"a": 250, "b": 1250, "c": 500}
    prefiller.wait(1000)
    with one_drain(daemon):
        for name, tokens in prompts.items():
            prefiller.begin(name, prompt=tokens)
        prefiller.step(prefill=prompts)
        for name in prompts:
            prefiller.send(name, decoder, ms=10)
        for name in "bca":
            decoder.end(name)
    assert {request["id"]: request["prompt_tokens"] for request in ask(daemon)["requests"]} == prompts


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_three_legs_are_joined_whichever_is_settled_first(daemon, start_producer, order):
    engines = [Engine(start_producer(f"leg-{number}")) for number in range(3)]
    first, second, third = engines

    def hold_back(engine):
        """A request waits for the step in which it ended."""
        engine.producer.step_begin(1, 0, engine.time - 1)

    first.start("A")
    first.pause("gc", 300)
    hold_back(first)
    first.send("A", second, ms=30)
    second.decode("A", steps=4)
    second.tell("preempted", "A")
    second.wait(7)
    hold_back(second)
    second.send("A", third, ms=50)
    third.decode("A", steps=6)
    third.pause("swap", 100)
    hold_back(third)
    third.end("A")
    for number in order:
        daemon.catch_up()
        engines[number].producer.step_end(1, engines[number].time)
    (request,) = ask(daemon)["requests"]
    assert verdict(request) == ({"pause": 400, "transfer": 80, "preempted": 7, **OWN}, "pause", "gc")
    assert (request["id"], request["preemptions"]) == ("A", 1)


def test_a_request_that_is_taken_back(daemon, engine):
    engine.start("A")
    engine.send("A", engine, ms=80)
    engine.finish("A")
    assert verdict(find(daemon, "A")) == ({"transfer": 80, **OWN}, "transfer", None)


def test_a_leg_that_nothing_here_has_received_is_listed_as_sent(daemon, engine):
    engine.start("A")
    engine.tell("send", "A")
    assert ids(daemon, outcome="sent") == ["A"]
    assert verdict(find(daemon, "A")) == ({"prefill": 20}, None, None)


@pytest.mark.parametrize("is_named_again", [False, True])
def test_a_request_whose_later_leg_is_open_is_found_once(daemon, prefiller, decoder, is_named_again):
    prefiller.wait(1000)
    prefiller.start("A")
    prefiller.send("A", decoder, ms=80)
    if is_named_again:
        decoder.producer.identify(decoder.slots["A"], "A", None)
    decoder.decode("A", steps=10)
    request = find(daemon, "A")
    assert request["outcome"] == "open"
    assert parts(request).items() >= {"transfer": 80, **OWN}.items()
    assert ask(daemon, outcome=["open", "sent"])["matched"] == 1


def test_a_culprit_that_was_sent_on_is_found_by_its_reference(daemon, prefiller, decoder):
    prefiller.wait(1000)
    prefiller.begin("A")
    prefiller.begin("B", prompt=1500)
    prefiller.step(prefill=["A", "B"])
    for name in "AB":
        prefiller.send(name, decoder, ms=1)
    decoder.end("B")
    decoder.finish("A")
    request = find(daemon, "A")
    assert verdict(request) == ({"other_prefill": 60, "transfer": 1, **OWN}, "other_prefill", "B")
    assert find(daemon, request["culprit_request"]["reference"])["id"] == "B"


def test_a_leg_from_another_host_has_only_its_own_time_explained(daemon, prefiller, decoder):
    prefiller.start("A")
    prefiller.decode("A", steps=3)
    prefiller.send_to_another_host("A", decoder)
    decoder.finish("A")
    (request,) = ask(daemon, model="decoder")["requests"]
    assert (parts(request), request["time_to_first_token_seconds"]) == ({"other": 30, "decode": 100}, None)
    assert (counted(daemon, model_name="decoder"), find(daemon, "A")["outcome"]) == ({"decode": 100}, "sent")
