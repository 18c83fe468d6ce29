"""Only a stream that has produced output and then goes silent, with no byte on any other, is a stall."""

import time

import pytest

from harness import wait_until
from harness.replies import DONE, chat, chunk, completion, request, stream_head, usage, whole

STALL_SECONDS = 0.4


@pytest.fixture
def daemon(start_daemon):
    return start_daemon("--stall-after", f"{STALL_SECONDS}s", "--unready-when", "starved")


def status(daemon, query=""):
    return daemon.request(f"/readyz{query}").status


def stays_ready(daemon, meanwhile=lambda: None):
    """For three times as long as a stall takes. A look that follows a slow `meanwhile` proves nothing."""
    deadline = time.monotonic() + 3 * STALL_SECONDS
    while time.monotonic() < deadline:
        began = time.monotonic()
        meanwhile()
        assert status(daemon) == 200 or time.monotonic() - began > STALL_SECONDS
        time.sleep(0.02)


def streaming(proxy, model="m"):
    return proxy.post(model=model).answer(stream_head()).stream(chat("a", model=model))


def test_a_stream_that_goes_silent_fails_readiness_until_it_goes_on(daemon, proxy):
    call = streaming(proxy)
    wait_until(lambda: status(daemon) == 503)
    assert "has 1 open request, and its streams have been silent for" in daemon.request("/readyz").body.decode()
    assert daemon.scrape()("infermeter_engine_stalled", model_name="m") == 1
    call.stream(chat("b", "stop"), DONE)
    proxy.catch_up()
    stays_ready(daemon)


def test_a_wait_for_the_first_output_shows_only_as_its_age(daemon, proxy):
    proxy.post(model="loading")
    proxy.post().answer(stream_head()).stream(chat(delta={"role": "assistant"}))
    stays_ready(daemon)
    ages = {each["model_name"]: each["requests"]["oldest_open_seconds"] for each in daemon.snapshot()["models"]}
    assert ages.keys() == {None, "m"}
    assert min(ages.values()) > 2 * STALL_SECONDS
    assert {engine["health"] for engine in daemon.snapshot()["engines"]} == {"working"}


@pytest.mark.parametrize("piece", [chat("a", model="other"), b": ping\n\n"], ids=["output", "comment"])
def test_a_byte_on_any_stream_of_any_model_is_life(daemon, proxy, piece):
    streaming(proxy)
    other = streaming(proxy, "other")

    def go_on():
        other.stream(piece)
        proxy.catch_up()

    stays_ready(daemon, go_on)
    wait_until(lambda: status(daemon, "?model=m") == 503)


def test_health_checks_refusals_and_new_requests_are_not_life(daemon, proxy):
    streaming(proxy)
    other = proxy.open()

    def has_stalled():
        other.ask(request("/health", method="GET")).answer(whole({"status": "ok"}))
        proxy.exchange(whole({"error": "busy"}, 503))
        return status(daemon) == 503

    wait_until(has_stalled)
    proxy.post()
    proxy.catch_up()
    assert status(daemon) == 503


def test_a_client_that_stops_reading_is_not_the_servers_stall(daemon, proxy):
    call = streaming(proxy)
    sent = call.server.fill(chunk(chat("a" * 20_000)))
    stays_ready(daemon)
    call.client.read(len(sent))
    wait_until(lambda: status(daemon) == 503)


def test_a_stream_that_has_finished_or_been_left_owes_nothing(daemon, proxy):
    streaming(proxy).stream(chat(None, "stop"))
    left = streaming(proxy)
    left.client.close()
    assert left.server.read_to_end() == b""
    proxy.catch_up()
    stays_ready(daemon)


def test_a_stream_whose_model_has_no_name_yet_is_watched_too(daemon, proxy):
    proxy.post("/completion").answer(stream_head()).stream(b'data: {"content":"a","stop":false}\n\n')
    wait_until(lambda: status(daemon) == 503)


def test_the_daemons_restart_clears_no_stall_and_loses_no_count(daemon, start_daemon, proxy):
    call = streaming(proxy)
    wait_until(lambda: status(daemon) == 503)
    daemon.stop()
    daemon = start_daemon("--stall-after", f"{STALL_SECONDS}s")
    assert status(daemon) == 503
    call.stream(chat("b", "stop", usage=usage(3, 2)), DONE)
    proxy.exchange(whole(completion(usage=usage(4, 1))))
    scrape = daemon.scrape()
    assert (status(daemon), scrape("infermeter_requests_total"), scrape("infermeter_prompt_tokens_total")) == (
        200,
        2,
        7,
    )
