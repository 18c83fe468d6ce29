"""Clients that leave, requests that wait or are refused, and a server that hangs."""

import signal

import pytest

from e2e.servers import asks, records, wire
from e2e.servers.marks import only_llama_server, only_ollama, streamed_and_not
from e2e.servers.programs import MODEL, SLOTS
from harness import wait_until

# Far more than a server can generate while a check runs.
ENDLESS = 8000
AN_OUTPUT = b" two"


@pytest.fixture
def start_endless(server, proxy, cleanup):
    """Returns once the server is at work on it."""

    def start(stream=True):
        call = wire.Call(proxy.port, server.counting(ENDLESS, stream))
        cleanup.callback(call.leave)
        if stream:
            call.read_until(AN_OUTPUT)
        wait_until(server.is_computing)
        return call

    wait_until(lambda: not server.is_computing())
    return start


@streamed_and_not
def test_a_client_that_leaves_cancels_its_request(server, daemon, start_endless, stream):
    call = start_endless(stream)
    assert server.is_computing()
    call.leave()
    wait_until(lambda: not server.is_computing(), timeout=5)
    row = records.row_of(daemon, call.trace_id)
    assert records.outcomes(daemon) == {"cancelled": 1}
    assert row["tokens_estimated"]
    assert row["output_tokens"] > 0 if stream else row["output_tokens"] is None


def test_a_request_that_waited_blames_the_queue(server, proxy, daemon, start_endless, explain):
    ahead = [start_endless() for _ in range(SLOTS)]
    call = wire.Call(proxy.port, server.counting(2, stream=True))
    # The wait is measured in the server's own work, so that it outlasts this request's on any machine.
    busy_seconds = server.cpu_seconds()
    wait_until(lambda: server.cpu_seconds() > busy_seconds + 1)
    for other in ahead:
        other.leave()
    call.read_all()
    row = records.row_of(daemon, call.trace_id)
    assert row["cause"] == "queue"
    assert "in the queue" in explain(call.trace_id)


@only_ollama
def test_a_cold_start_blames_the_load(server, proxy, daemon, explain, show):
    server.unload()
    call = wire.call(proxy.port, server.counting(2, stream=True))
    stated_seconds = call.events()[-1]["load_duration"] / 1e9
    row = records.row_of(daemon, call.trace_id)
    show(f"a cold start loaded for {stated_seconds:.3f} s of {row['duration_seconds']:.3f} s")
    assert (row["cause"], row["culprit"]) == ("pause", "load")
    assert row["time_seconds"]["pause"] == pytest.approx(stated_seconds)
    assert daemon.scrape()("infermeter_request_load_seconds_sum") == pytest.approx(stated_seconds)
    assert "waiting for the model to load" in explain(call.trace_id)


def ask_for_another_model(proxy):
    ask = asks.chat(asks.QUESTIONS[0])
    ask.body["model"] = "no-such-model"
    return wire.call(proxy.port, ask)


@only_ollama
def test_a_refused_model_makes_no_series(proxy, daemon):
    call = ask_for_another_model(proxy)
    assert call.status == 404
    row = records.row_of(daemon, call.trace_id)
    assert (row["outcome"], row["model_name"]) == ("error", None)
    assert daemon.scrape()("infermeter_requests_refused_total") == 1
    assert "no-such-model" not in daemon.get("/metrics") + daemon.get("/snapshot")


@only_llama_server
def test_a_model_that_is_answered_by_another_makes_no_series(proxy, daemon):
    call = ask_for_another_model(proxy)
    assert call.status == 200
    assert records.row_of(daemon, call.trace_id)["model_name"] == MODEL
    assert "no-such-model" not in daemon.get("/metrics") + daemon.get("/snapshot")


@only_llama_server
def test_a_prompt_that_is_too_long_is_refused(proxy, daemon):
    call = wire.call(proxy.port, asks.chat("word " * 10000, stream=True))
    assert call.status == 400
    assert records.row_of(daemon, call.trace_id)["outcome"] == "error"
    assert daemon.scrape()("infermeter_requests_refused_total") == 1


@only_ollama
def test_a_foreign_host_header_is_still_forbidden(server, proxy, daemon):
    ask = server.counting(1, stream=False)
    assert wire.call(proxy.port, ask, host="localhost").status == 200
    call = wire.call(proxy.port, ask, host="elsewhere.example")
    assert call.status == 403
    assert records.row_of(daemon, call.trace_id)["outcome"] == "error"


def test_a_server_that_stops_in_mid_stream_is_not_ready(server, proxy, daemon, start_endless):
    # llama-server's /completion names its model only at its end, so the proxy learns it from an earlier one.
    wire.call(proxy.port, server.counting(1, stream=True))
    start_endless()
    assert daemon.request("/readyz").status == 200
    server.signal(signal.SIGSTOP)
    try:
        wait_until(lambda: daemon.request("/readyz").status == 503)
        assert daemon.scrape()("infermeter_engine_stalled", model_name=MODEL) == 1
    finally:
        server.signal(signal.SIGCONT)
    wait_until(lambda: daemon.request("/readyz").status == 200)
    # It is the stream's going on that has cleared the stall, and not its end.
    assert records.outcomes(daemon) == {"length": 1}
