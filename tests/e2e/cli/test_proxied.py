"""What top, explain, doctor and the routes say of requests that went through the proxy."""

import json
import re

import pytest

from e2e.cli.proxied import Traffic
from e2e.explain.scripted import ids
from harness import wait_until
from harness.proxy import Upstream
from harness.replies import completion, request, whole


@pytest.fixture
def traffic(daemon, start_proxy):
    return Traffic(start_proxy())


def words(text):
    return " ".join(text.split())


def test_the_unknown_model_comes_last_and_counts_its_own_requests(daemon, traffic, start_producer, tool):
    traffic.refused("refused")
    traffic.stated("served")
    traffic.post("waiting", model="new")
    traffic.silent("streaming")
    start_producer("later")
    assert [model["model_name"] for model in daemon.snapshot()["models"]] == ["m", "later", None]
    assert ids(daemon, unnamed="true") == ["refused"]
    assert ids(daemon, unnamed="true", outcome="open") == ["waiting"]
    assert ids(daemon, unnamed="false") == ["served", "refused"]
    frame = words(tool("top", "--once"))
    assert frame.startswith("infermeter m 1/3")
    assert "(unknown model) 3/3 The proxy cannot name these requests' model: the server refused them" in frame
    assert re.search(r"\(unknown model\) The proxy cannot name .* reached\. 1 request took", words(tool("explain")))
    assert "A proxy keeps no error's text" in tool("explain", "refused")


def test_estimates_are_marked_and_unknown_counts_are_not_0(daemon, traffic, tool):
    traffic.uncounted("uncounted")
    traffic.compressed("compressed")
    assert re.search(r"tokens/s ~[\d.,]+ generated \(60 s\)", words(tool("top", "--once")))
    story = tool("explain", "uncounted")
    assert "The first of about 26 output tokens" in story and "prompt" not in story
    assert "went: the server stated no timings, and a proxy cannot see inside." in story
    assert "The proxy found no count of its tokens." in tool("explain", "compressed")

    traffic.stated("counted")
    assert "estimated 26 of 31 tokens (84%)" in words(tool("top", "--once"))
    assert "with a prompt of 12 tokens. The first of its 5 output tokens" in tool("explain", "counted")
    facts = [
        event["args"] for event in json.loads(daemon.get("/trace"))["traceEvents"] if "id" in event.get("args", {})
    ]
    assert {args["id"]: {key: args[key] for key in args if key.endswith("_tokens")} for args in facts} == {
        "uncounted": {"output_tokens": 26},
        "compressed": {},
        "counted": {"prompt_tokens": 12, "output_tokens": 5},
    }


def test_only_a_long_load_gets_the_advice_to_keep_the_model_loaded(traffic, tool):
    traffic.stated("warm", load_ms=80)
    for text in tool("explain", "warm"), tool("explain"):
        assert "waiting for the model to load" in text and "even for a model that is loaded" in text
        assert "OLLAMA_KEEP_ALIVE" not in text
    traffic.stated("cold", load_ms=500)
    for text in tool("explain", "cold"), tool("explain"):
        assert "OLLAMA_KEEP_ALIVE" in text and "pause" not in text
    assert re.search(r"model load [\d.]+ ms \d+ ms \d+ ms 500 ms", words(tool("top", "--once")))


def test_a_queue_drafts_and_an_open_request_are_told_in_a_proxys_terms(traffic, tool):
    traffic.stated("queued", queue_ms=100)
    traffic.drafted("drafted")
    traffic.post("waiting")
    traffic.proxy.catch_up()
    assert "(OLLAMA_NUM_PARALLEL, or llama-server's --parallel)" in tool("explain", "queued")
    assert "a server states its timings only at the end" in tool("explain", "waiting")
    frame = tool("top", "--once", env={"COLUMNS": "80"})
    assert re.search(r"requests 1 open oldest open .* Drafts accepted \S+ since start \S+ 75% of 8", words(frame))


def test_doctor_finds_no_problem_in_a_healthy_proxy(traffic, tool):
    assert re.search(r"note +proxy +The proxy has seen no inference request yet", tool("doctor"))
    traffic.refused("refused")
    traffic.stated("served")
    assert not re.search(r"^\S+ +proxy ", tool("doctor"), re.M)
    traffic.uncounted("uncounted")
    assert re.search(r"note +proxy +84% of the tokens of m are estimates.*include_usage", tool("doctor"))


def test_doctor_reports_what_a_proxy_turned_away_or_could_not_measure(daemon, start_proxy, cleanup, tool):
    proxy = start_proxy("--max-named-models", 1)
    proxy.open().ask(b"\x16\x03\x01\x00\x05hello")
    proxy.catch_up()
    assert "1 connection passed through unmeasured (tls): TLS must end before the proxy" in tool("doctor", status=1)

    for model in "first", "second":
        proxy.exchange(whole(completion(model)), model=model)
    client = start_proxy(to=Upstream(cleanup)).connect()
    client.socket.sendall(request("/api/chat", {"model": "m"}))
    assert client.read(12) == b"HTTP/1.1 502"
    wait_until(lambda: "infermeter_proxy_unreachable_total" in daemon.get("/snapshot"))
    report = tool("doctor", status=1)
    assert "The proxy is at --max-named-models, and has recorded 1 request with no model name." in report
    assert "1 client was turned away" in report and "3 problems found" in report


def test_a_stalled_stream_is_put_down_to_the_server(start_daemon, start_proxy, tool):
    daemon = start_daemon("--stall-after", "200ms")
    Traffic(start_proxy()).silent("stalled")
    wait_until(lambda: [engine for engine in daemon.snapshot()["engines"] if engine["health"] == "stalled"])
    report = tool("doctor", status=1)
    assert "its streams have been silent" in report and "gdb -p SERVER_PID" in report
    story = tool("explain", "stalled")
    assert "its streams have been silent" in story and "No one thing held it up" not in story
