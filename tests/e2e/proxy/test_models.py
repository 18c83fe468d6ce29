"""A model gets its series only once the server has accepted it, and there are only so many."""

import json

import pytest

from e2e.proxy.figures import above_zero, ended, model_names, only_ended, open_requests
from harness import segments, wait_until
from harness.replies import DONE, chat, completion, event, stream_head, streamed, timings, usage, whole

PIECE = event({"content": "a", "stop": False})


def llama_end(tokens, model="served.gguf"):
    return event({"content": "", "stop": True, "model": model, "timings": timings(3, tokens)})


def requests_by_model(daemon):
    return above_zero(daemon.scrape(), "requests_total", "model_name")


@pytest.mark.parametrize(
    "reply",
    [
        whole({"error": "model 'typo' not found", "model": "typo"}, 404),
        whole({"error": "cannot load it"}, 500),
        streamed([event({"error": {"message": "no such model"}, "model": "typo"}), DONE]),
    ],
    ids=["404", "500", "in a stream"],
)
def test_a_name_that_the_server_refused_makes_no_series(daemon, proxy, reply):
    call = proxy.post(model="typo")
    wait_until(lambda: open_requests(daemon))
    assert model_names(daemon) == set()
    call.answer(reply)
    assert (only_ended(daemon)["outcome"], requests_by_model(daemon)) == ("error", {None: 1})
    assert "typo" not in daemon.get("/metrics") + daemon.get("/snapshot") + daemon.log() + proxy.log()


def test_a_web_page_accepts_no_name(daemon, proxy):
    proxy.exchange(whole(b"<html>Welcome</html>"), model="typo")
    assert requests_by_model(daemon) == {None: 1}


def test_a_known_models_requests_are_its_own_from_the_start_and_when_they_fail(daemon, proxy):
    proxy.exchange(whole(completion("served.gguf")), model="gpt-4")
    call = proxy.post(model="gpt-4")
    assert [each["model_name"] for each in wait_until(lambda: open_requests(daemon))] == ["served.gguf"]
    call.answer(whole({"error": "too long"}, 400))
    proxy.catch_up()
    assert requests_by_model(daemon) == {"served.gguf": 2}


def test_a_request_that_waited_for_its_models_name_counts_once(daemon, proxy):
    call = proxy.post("/completion").answer(stream_head()).stream(PIECE, PIECE, PIECE)
    wait_until(lambda: open_requests(daemon))
    call.stream(llama_end(4)).answer(b"0\r\n\r\n")
    proxy.catch_up()
    scrape = daemon.scrape()
    for name, value in [("generated_tokens_total", 4), ("output_gap_seconds_count", 2), ("requests_total", 1)]:
        assert above_zero(scrape, name, "model_name") == {"served.gguf": value}
    assert [each["model_name"] for each in ended(daemon)] == ["served.gguf"]
    assert [model["model_name"] for model in daemon.snapshot()["models"]] == ["served.gguf"]
    assert (open_requests(daemon), scrape("infermeter_requests_sent_total")) == ([], None)


def test_a_very_long_stream_does_not_wait_for_ever(daemon, proxy):
    proxy.exchange(streamed([PIECE * 3000, PIECE, llama_end(3001)]), "/completion", model="asked")
    proxy.exchange(streamed([PIECE, llama_end(1)]), "/completion", model="asked")
    assert sum(requests_by_model(daemon).values()) == 2
    assert requests_by_model(daemon)["served.gguf"] >= 1
    assert daemon.scrape()("infermeter_output_gap_seconds_count") == 3000


def test_when_the_server_changes_its_model_the_requests_follow(daemon, proxy):
    for served in ("old", "new", "new"):
        proxy.exchange(streamed([chat("a", "stop", model=served), DONE]), model="default")
    assert requests_by_model(daemon) == {"old": 1, "new": 2}


def test_a_reply_that_names_no_model_accepts_the_requests(daemon, proxy):
    proxy.exchange(whole({"embedding": [1]}), "/api/embeddings", model="asked")
    assert requests_by_model(daemon) == {"asked": 1}


def test_names_stay_text(daemon, proxy):
    name = 'é🦙 "quoted" \\ <b>\nline'
    proxy.exchange(whole(completion(name, request_id=name)))
    proxy.exchange(whole(json.dumps(completion(name), ensure_ascii=False).encode()))
    proxy.exchange(whole(completion("x" * 257)), model="y" * 10_000)
    assert requests_by_model(daemon) == {name: 2, None: 1}
    assert ended(daemon)[0]["id"] == name


def test_models_beyond_the_limit_are_counted_with_no_name(daemon, start_proxy, channel):
    proxy = start_proxy("--max-named-models", 3)
    for number in [*range(20), 1, 19]:
        proxy.exchange(whole(completion(f"m{number}", usage=usage(2, 1))), model=f"m{number}")
    proxy.exchange(whole({"usage": usage(2, 1)}), model="m19")
    assert requests_by_model(daemon) == {"m0": 1, "m1": 2, "m2": 1, None: 19}
    scrape = daemon.scrape()
    assert (scrape("infermeter_proxy_over_model_limit_total"), scrape("infermeter_generated_tokens_total")) == (19, 23)
    assert len(segments(channel)) == 4
    assert len(proxy.wait_for_log("--max-named-models (3)")) == 1


def test_two_proxies_of_one_model_are_told_apart_by_labels(daemon, start_proxy):
    for server in ("a", "b", "b"):
        start_proxy(env={"INFERMETER_LABELS": f"server={server}"}).exchange(whole(completion()))
    assert above_zero(daemon.scrape(), "requests_total", "server") == {"a": 1, "b": 2}
