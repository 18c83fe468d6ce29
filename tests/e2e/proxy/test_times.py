"""What a server states of its times becomes a request's parts. What it does not stays unknown."""

import time

import pytest

from e2e.proxy.figures import above_zero, only_ended, open_requests
from harness import wait_until
from harness.replies import (
    DONE,
    LINES,
    chat,
    completion,
    line,
    ollama,
    ollama_done,
    stream_head,
    streamed,
    timings,
    usage,
    whole,
)


def work(proxy, seconds):
    """The server takes at least this long, as the proxy sees it."""
    proxy.catch_up()
    time.sleep(seconds)


def sample(daemon, name):
    """The one sample of a histogram, or None."""
    scrape = daemon.scrape()
    count = scrape(f"infermeter_{name}_seconds_count") or 0
    assert count <= 1
    return scrape(f"infermeter_{name}_seconds_sum") if count else None


def test_the_first_token_is_timed_between_what_the_server_and_the_client_saw(daemon, proxy):
    before_asking = time.monotonic()
    call = proxy.post().answer(stream_head()).stream(chat(delta={"role": "assistant", "content": ""}))
    after_asking = time.monotonic()
    work(proxy, 0.05)
    before_output = time.monotonic()
    call.stream(chat("a"))
    after_output = time.monotonic()
    work(proxy, 0.03)
    call.stream(chat("b", "stop"), DONE)

    found = only_ended(daemon)
    assert before_output - after_asking <= found["time_to_first_token_seconds"] <= after_output - before_asking
    assert sample(daemon, "time_to_first_token") == pytest.approx(found["time_to_first_token_seconds"])
    assert found["longest_gap_seconds"] == pytest.approx(sample(daemon, "output_gap"), abs=1e-6)
    assert found["time_seconds"]["decode"] == pytest.approx(sample(daemon, "output_gap"), abs=1e-6)
    assert found["time_seconds"]["other"] >= 0.05
    assert (sample(daemon, "request_queue"), sample(daemon, "request_prefill"), found["cause"]) == (None, None, None)


def test_ollamas_load_is_a_pause_and_its_queue_is_the_rest_of_its_total(daemon, proxy):
    call = proxy.post("/api/chat")
    work(proxy, 0.3)
    call.answer(stream_head(LINES)).stream(line(ollama("a")))
    work(proxy, 0.04)
    call.stream(line(ollama_done(9, 5, load_ms=250, prefill_ms=20, decode_ms=40, total_duration=320_000_000)))

    found = only_ended(daemon)
    parts = found["time_seconds"]
    assert [parts[part] for part in ("pause", "queue", "prefill", "decode")] == pytest.approx([0.25, 0.01, 0.02, 0.04])
    assert sum(parts.values()) == pytest.approx(found["duration_seconds"])
    names = ["request_load", "request_queue", "request_prefill", "request_decode", "time_per_output_token"]
    assert [sample(daemon, name) for name in names] == pytest.approx([0.25, 0.01, 0.02, 0.04, 0.01])
    if found["duration_seconds"] < 2.5:  # or a busy machine has made the load less than a tenth
        assert (found["cause"], found["culprit"]) == ("pause", "load")


def test_llama_servers_queue_is_what_its_prefill_leaves_of_the_wait(daemon, proxy):
    call = proxy.post()
    work(proxy, 0.2)
    call.answer(stream_head()).stream(chat("a"))
    work(proxy, 0.02)
    call.stream(chat(None, "stop", timings=timings(9, 3, prefill_ms=30, decode_ms=20)), DONE)

    found = only_ended(daemon)
    assert found["time_seconds"]["queue"] == pytest.approx(found["time_to_first_token_seconds"] - 0.03, abs=1e-6)
    assert found["time_to_scheduled_seconds"] == pytest.approx(found["time_seconds"]["queue"], abs=1e-6)
    assert (found["time_seconds"]["prefill"], found["cause"]) == (0.03, "queue")


def test_output_that_was_held_back_is_decode_and_not_queue(daemon, proxy):
    call = proxy.post()
    work(proxy, 0.2)
    call.answer(streamed([chat("all", "stop", timings=timings(9, 11, prefill_ms=30, decode_ms=150)), DONE]))
    found = only_ended(daemon)
    assert found["time_seconds"]["queue"] == pytest.approx(found["duration_seconds"] - 0.18, abs=1e-6)
    assert found["time_to_first_token_seconds"] >= 0.2
    assert sample(daemon, "time_per_output_token") == pytest.approx(0.015)


def test_tokens_that_came_at_once_with_no_timings_have_no_speed(daemon, proxy):
    proxy.exchange(streamed([chat("all", "stop", usage=usage(9, 11)), DONE]))
    assert (sample(daemon, "time_per_output_token"), sample(daemon, "request_decode")) == (None, None)


def test_a_reply_that_is_not_streamed_has_no_first_token(daemon, proxy):
    proxy.exchange(whole(completion(usage=usage(9, 5))))
    found = only_ended(daemon)
    assert found["time_to_first_token_seconds"] is None
    assert found["time_seconds"]["other"] == found["duration_seconds"]
    assert {sample(daemon, name) for name in ("time_to_first_token", "time_per_output_token", "request_decode")} == {
        None
    }


def test_unless_the_server_states_its_times(daemon, proxy):
    call = proxy.post()
    work(proxy, 0.1)
    call.answer(whole(completion(timings=timings(9, 5, prefill_ms=20, decode_ms=60))))
    found = only_ended(daemon)
    assert sample(daemon, "time_to_first_token") == pytest.approx(found["duration_seconds"] - 0.06, abs=1e-6)
    assert (sample(daemon, "request_decode"), sample(daemon, "output_gap")) == (0.06, None)


@pytest.mark.parametrize(("rest_ms", "queue"), [(7, 0), (40, 0.04)])
def test_what_ollama_leaves_out_of_its_decode_is_no_queue(daemon, proxy, rest_ms, queue):
    call = proxy.post("/api/chat", stream=False)
    work(proxy, 0.15)
    call.answer(whole(ollama_done(9, 5, prefill_ms=10, decode_ms=100, total_duration=(110 + rest_ms) * 10**6)))
    found = only_ended(daemon)
    assert found["time_seconds"]["queue"] == pytest.approx(queue)
    after_first_token = found["duration_seconds"] - found["time_to_first_token_seconds"]
    assert after_first_token == pytest.approx(0.1 + rest_ms / 1000 - queue, abs=1e-6)


@pytest.mark.parametrize("stated", [1e6, 1e300, -5, "soon"])
def test_times_that_cannot_be_true_never_outgrow_the_request(daemon, proxy, stated):
    proxy.exchange(streamed([chat("a"), chat("b", "stop", timings=timings(9, 2, 0, stated, stated)), DONE]))
    found = only_ended(daemon)
    assert sum(found["time_seconds"].values()) == pytest.approx(found["duration_seconds"])
    assert (found["output_tokens"], daemon.scrape().ledger()[1:]) == (2, (0, 0))


def test_an_open_request_is_not_said_to_be_in_a_queue(daemon, proxy):
    proxy.post()
    (found,) = wait_until(lambda: open_requests(daemon))
    assert (found["cause"], found["time_seconds"]["queue"], found["prompt_tokens"]) == (None, 0, None)


def test_an_objective_judges_only_what_was_measured(start_daemon, proxy):
    daemon = start_daemon("--slo-ttft", "1m", "--slo-tpot", "10ms", "--compat", "vllm")
    proxy.exchange(whole(completion(usage=usage(9, 5))))
    proxy.exchange(streamed([chat("all", "stop", usage=usage(9, 11)), DONE]))
    proxy.exchange(whole({"error": "no such model"}, 404))
    for decode_ms in (10, 30):
        call = proxy.post()
        work(proxy, 0.04)
        call.answer(whole(completion(timings=timings(9, 3, prefill_ms=1, decode_ms=decode_ms))))
    proxy.catch_up()
    verdicts = above_zero(daemon.scrape(), "requests_by_objective_total", "verdict")
    assert verdicts == {"not_judged": 3, "met": 1, "missed": 1}


@pytest.mark.parametrize(
    ("path", "body", "verdict"),
    [
        ("/v1/completions", {"stream": True}, "missed"),
        ("/api/chat", {}, "missed"),
        ("/api/chat", {"stream": False}, "not_judged"),
    ],
)
def test_a_stream_that_was_given_up_before_its_first_token_has_missed(start_daemon, proxy, path, body, verdict):
    daemon = start_daemon("--slo-ttft", "10ms")
    call = proxy.post(path, **body)
    work(proxy, 0.02)
    call.client.reset()
    assert only_ended(daemon)["outcome"] == "cancelled"
    assert above_zero(daemon.scrape(), "requests_by_objective_total", "verdict") == {verdict: 1}


def test_choices_side_by_side_do_not_make_a_token_seem_faster(daemon, proxy):
    call = proxy.post(n=4).answer(stream_head()).stream(b"".join(chat("a", index=index) for index in range(4)))
    work(proxy, 0.02)
    call.stream(b"".join(chat("b", "stop", index) for index in range(4)), DONE)
    assert only_ended(daemon)["time_seconds"]["decode"] >= 0.02
    assert sample(daemon, "time_per_output_token") == pytest.approx(sample(daemon, "request_decode"))


def test_a_long_streams_tokens_count_as_it_goes_and_are_put_right(daemon, proxy):
    call = proxy.post().answer(stream_head()).stream(*[chat("a")] * 6)
    wait_until(lambda: daemon.scrape()("infermeter_generated_tokens_total") == 6)
    call.stream(chat(None, "stop", usage=usage(1, 4)), DONE)
    proxy.exchange(whole(completion(usage=usage(1, 10))))
    assert daemon.scrape()("infermeter_generated_tokens_total") == 14
