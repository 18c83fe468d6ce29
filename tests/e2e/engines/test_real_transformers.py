"""The stock `transformers serve` with a real model, in both of its modes and in two releases.

A start is slow, so a test checks much.
"""

import hashlib
import itertools
import json
import statistics
import time
from pathlib import Path

import pytest

from e2e.daemon.test_named_requests import TRACE_ID, TRACEPARENT
from e2e.daemon.test_recorder import trace
from harness import wait_until

# The cache holds 256 tokens.
BATCHING = ["--continuous-batching", "--cb-block-size=16", "--cb-num-blocks=16", "--cb-max-batch-tokens=64"]
# The model goes on with this for as long as it may.
COUNTING = "1, 2, 3, 4, 5, 6,"
REPEATING = "red green blue " * 6 + "red"


class Server:
    """server.ask(...) calls that method of programs/transformers_server.py, inside the test's network."""

    def __init__(self, python, log, port, flags, program, env):
        self.python = python
        self.log = log
        self.name = f"server_{port}"
        python(f"from transformers_server import Server; {self.name} = Server{str(log), port, flags, program, env}")
        wait_until(lambda: self.is_up() or time.sleep(0.2), timeout=400)

    def __getattr__(self, method):
        return lambda *arguments, **keywords: self.python(f"{self.name}.{method}(*{arguments!r}, **{keywords!r})")

    def signal(self, pid, name):
        self.python(f"import os, signal; os.kill({pid}, signal.{name})")


@pytest.fixture
def model(engines):
    return str(engines / "model")


@pytest.fixture(params=[False, True], ids=["current", "newer"])
def has_processes(request):
    """The newer release runs each model in a process of its own."""
    return request.param


@pytest.fixture
def serve(start_engine, engines, has_processes, tmp_path):
    python = start_engine(INFERMETER_PLUGINS="1", OMP_NUM_THREADS="1", HF_HUB_DISABLE_UPDATE_CHECK="1")
    logs = []

    programs = Path(__file__).parent / "programs"
    path = f"{engines / 'newer'}:{programs}" if has_processes else str(programs)

    def start(*flags, program="stock", **env):
        logs.append(tmp_path / f"server-{len(logs)}.log")
        return Server(python, logs[-1], 7999 + len(logs), flags, program, {"PYTHONPATH": path, **env})

    yield start
    for log in logs:
        print(log.read_text()[-4000:])


def settled(daemon):
    """The model, once its engine has nothing left to do."""

    def look():
        snapshot = daemon.snapshot()
        (found,) = snapshot["models"]
        (engine,) = snapshot["engines"]
        is_busy = found["requests"]["open"] or engine["has_work"] or engine["activity"]["phase"]
        return not is_busy and not engine["activity"]["in_step"] and found

    return wait_until(look, timeout=120)


def totals(daemon):
    found = settled(daemon)
    return found["prompt_tokens"], found["generated_tokens"]


def usage(replies):
    return sum(reply["prompt"] for reply in replies), sum(reply["output"] for reply in replies)


def outcomes(daemon):
    requests = settled(daemon)["requests"]
    return {name: count for name, count in {**requests["outcomes"], "refused": requests["refused"]}.items() if count}


def spans(daemon, name):
    """The start, length and arguments of each."""
    return [row[3:] for row in trace(daemon, "?seconds=900") if row[2] == name]


def wait_for_a_token(daemon, before):
    wait_until(lambda: daemon.model()["generated_tokens"] > before, timeout=120)


def check_requests(daemon, replies):
    recorded = {arguments.get("id"): arguments for *_, arguments in spans(daemon, "request")}
    for reply in replies:
        hashed = f"sha256:{hashlib.sha256(reply['id'].encode()).hexdigest()[:32]}"
        request = recorded[hashed if reply["id"].startswith("resp_") else reply["id"]]
        assert (request["prompt_tokens"], request["output_tokens"]) == (reply["prompt"], reply["output"])
        if "finish" in reply:
            assert request["outcome"] == {"stop": "completed", "length": "length"}[reply["finish"]]


def check_steps_are_in_turn(daemon):
    steps = spans(daemon, "step")
    assert all(start + length <= after[0] + 0.002 for (start, length, _), after in itertools.pairwise(steps))
    assert all(batch["prefill_tokens"] or batch["decode_requests"] for *_, batch in steps)


def check_nothing_was_lost(daemon):
    scrape = daemon.scrape()
    assert scrape.find("infermeter_plugin_hooks_off") == []
    assert scrape.ledger()[1:] == (0, 0)


def check_routes(daemon, server, model):
    assert (daemon.model()["model_name"], daemon.snapshot()["engines"][0]["health"]) == (model, "idle")
    assert [daemon.scrape()(f"infermeter_requests_{state}") for state in ("waiting", "running")] == [0, 0]
    replies = [
        server.ask(route, COUNTING, 4, {"traceparent": TRACEPARENT}, stream=stream)
        for route in ("chat", "text", "responses")
        for stream in (False, True)
    ]
    replies.append(server.ask("chat", "What is 2 + 2? Answer with one word.", 40, {"x-request-id": "mine"}))
    replies.append(server.ask("text", COUNTING, 3, n=2))
    replies.append(server.ask("text", COUNTING, 12, stop=["8"], stream=True))
    assert (replies[6]["id"], replies[6]["finish"]) == ("mine", "stop")
    assert totals(daemon) == usage(replies)
    check_requests(daemon, replies)
    assert [request.get("trace_id") for *_, request in spans(daemon, "request")] == [TRACE_ID] * 6 + [None] * 3
    assert COUNTING not in daemon.get("/trace?seconds=900")

    # Alone, a request takes a step for each token.
    found = settled(daemon)
    prompts, tokens = usage(replies)
    steps = {name: figures["since_start"] for name, figures in found["steps"].items()}
    assert steps["duration"]["count"] == tokens
    assert steps["prefill"]["sum_tokens"] == prompts - found["requests"]["cached_prompt_tokens"]
    assert steps["decode"]["sum_requests"] == tokens - len(replies)
    contexts = [reply["prompt"] + done for reply in replies for done in range(1, reply["output"])]
    assert steps["context"]["sum_tokens"] == sum(contexts)
    assert set(found["phases"]) == {"schedule", "forward", "output"}
    assert found["phases"]["forward"]["since_start"]["count"] == tokens
    assert found["pauses"]["load_weights"]["since_start"]["count"] == 1
    assert found["cpu_wait"]["since_start"]["count"] > 0
    return replies


def check_mistakes(daemon, server, has_processes):
    before = totals(daemon)
    replies = [
        server.ask("chat", "Hello", 2, model="made-up"),
        server.ask("chat", "Hello", 2, colour="red"),
        server.ask("text", ["not", "a", "string"], 2),
        server.post("/v1/responses", "{not JSON"),
        server.post("/v1/chat/completions", {}),
        server.ask("text", "Hello", "many"),
    ]
    assert [reply["status"] for reply in replies] == [400, 422, 400, 422, 500, 400 if has_processes else 500]
    wait_until(lambda: outcomes(daemon).get("refused") == len(replies))
    assert (totals(daemon), outcomes(daemon)["error"]) == (before, len(replies))


def check_clients_that_leave(daemon, server, has_processes):
    before = totals(daemon)[1]
    server.begin(COUNTING, 200, stream=True)
    wait_for_a_token(daemon, before)
    server.hang_up()
    assert outcomes(daemon)["cancelled"] == 1
    assert totals(daemon)[1] < before + 200

    # With no stream, only the newer server notices. The other makes every token.
    before = totals(daemon)[1]
    server.begin(COUNTING, 200 if has_processes else 20)
    wait_for_a_token(daemon, before)
    server.hang_up()
    assert outcomes(daemon)["cancelled"] == 2
    made = totals(daemon)[1] - before
    assert made < 200 if has_processes else made == 20
    assert settled(daemon)["requests"]["finished_output_tokens"] == before + made


def check_time_to_first_token(daemon, server):
    """The server has no figure of its own. The client's also has the connection and the delivery in it."""
    errors = []
    for number in range(5):
        before = settled(daemon)["requests"]["time_to_first_token"]["since_start"]["sum_seconds"]
        theirs = server.ask("text", f"{number}" + " and so on" * 70, 2, stream=True)["first_text_seconds"]
        ours = settled(daemon)["requests"]["time_to_first_token"]["since_start"]["sum_seconds"] - before
        errors.append(abs(ours / theirs - 1))
        print(f"time to first token: {ours:.4f} s here and {theirs:.4f} s at the client")
    assert statistics.median(errors) < 0.02


def check_decisions(daemon, server):
    prompts, tokens = totals(daemon)
    question = {"type": "noul", "instructions": "Is this about the weather?"}
    reply = server.post("/v1/systemone", {"state": "It rains.", "questions": {"weather": question}})
    assert totals(daemon) == (prompts + reply["prompt"], tokens)


def check_idle_is_silent(daemon):
    def ticks():
        found = settled(daemon)
        return found["scheduler"]["ticks"], found["phases"]["schedule"]["since_start"]["count"]

    before = ticks()
    until = daemon.snapshot()["daemon"]["uptime_seconds"] + 1  # ten turns of the loop
    wait_until(lambda: daemon.snapshot()["daemon"]["uptime_seconds"] > until)
    assert ticks() == before


def check_preemptions(daemon, server):
    """Four requests start in two blocks each, and each grows to five. The cache has 16."""
    prompts, tokens = totals(daemon)
    replies = server.ask_together([f"{name}: {COUNTING} 7, 8, 9," for name in "abcd"], 48)
    assert totals(daemon) == (prompts + usage(replies)[0], tokens + 4 * 48)
    check_requests(daemon, replies)
    found = settled(daemon)
    assert found["requests"]["preemptions"] == found["requests"]["preempted"]["since_start"]["count"] > 0
    assert found["steps"]["decode"]["since_start"]["max_requests"] > 1
    scheduler = found["scheduler"]
    assert (scheduler["kv_blocks_free"], scheduler["kv_blocks_capacity"]) == (16, 16)
    assert scheduler["kv_cache_usage_ratio_peak"] > 0.5


def test_continuous_batching_feeds_the_engine_model(daemon, serve, model, has_processes):
    server = serve(model, *BATCHING)
    replies = check_routes(daemon, server, model)
    found = settled(daemon)
    lookups = found["prefix_cache"]["since_start"]
    assert lookups["queried_tokens"] == usage(replies)[0]
    assert found["pauses"]["allocate_cache"]["since_start"]["count"] == 1
    assert lookups["hit_tokens"] == found["requests"]["cached_prompt_tokens"]
    # A prompt that comes again has all its full blocks cached.
    first, second = (request for *_, request in spans(daemon, "request")[:2])
    assert (first.get("cached_tokens", 0), second["cached_tokens"]) == (0, (second["prompt_tokens"] - 1) // 16 * 16)

    check_preemptions(daemon, server)
    check_mistakes(daemon, server, has_processes)
    check_clients_that_leave(daemon, server, has_processes)
    check_time_to_first_token(daemon, server)
    check_idle_is_silent(daemon)
    check_steps_are_in_turn(daemon)
    check_nothing_was_lost(daemon)


def test_the_default_mode_feeds_the_engine_model(daemon, serve, model, has_processes):
    server = serve(model, program="embedded")
    replies = check_routes(daemon, server, model)
    assert replies[-1]["finish"] == "stop"

    def ask_with(tokens, prompt=COUNTING, **settings):
        return server.ask("text", prompt, tokens, generation_config=json.dumps(settings))

    before = settled(daemon)["steps"]["duration"]["since_start"]["count"]
    replies.append(ask_with(20, REPEATING, prompt_lookup_num_tokens=3))
    found = settled(daemon)
    speculation = found["speculation"]["since_start"]
    assert 0 < speculation["accepted_tokens"] <= speculation["draft_tokens"] <= 3 * speculation["verifies"]
    assert found["steps"]["duration"]["since_start"]["count"] - before + speculation["accepted_tokens"] == 20

    # These drafts come from a generate() inside the request's own.
    replies.append(ask_with(4, assistant_early_exit=2, num_assistant_tokens=2))
    assert settled(daemon)["speculation"]["since_start"]["verifies"] > speculation["verifies"]

    replies.append(ask_with(4, num_beams=2))
    replies.append(ask_with(4, num_return_sequences=2, do_sample=True))
    replies += server.ask_together([COUNTING] * 3, 6)
    assert totals(daemon) == usage(replies)
    check_requests(daemon, replies)
    assert settled(daemon)["scheduler"]["waiting_peak"] > 0

    # The server's own usage is wrong for a stream with drafts.
    settings = json.dumps({"prompt_lookup_num_tokens": 3})
    streamed = server.ask("text", REPEATING, 20, stream=True, generation_config=settings)
    assert streamed["output"] < totals(daemon)[1] - usage(replies)[1] == 20

    check_mistakes(daemon, server, has_processes)
    assert "error" in server.ask("text", COUNTING, 0, stream=True)
    assert outcomes(daemon)["refused"] == 7
    check_clients_that_leave(daemon, server, has_processes)
    check_time_to_first_token(daemon, server)
    if has_processes:
        check_decisions(daemon, server)
        # This release hands a client's settings to generate() as they are.
        assert [ask_with(2, model=1)["status"], ask_with(2, input_ids=[1])["status"]] == [400, 500]
    check_steps_are_in_turn(daemon)
    check_nothing_was_lost(daemon)


@pytest.mark.parametrize("has_processes", [True], ids=["newer"])
def test_several_api_servers_are_one_engine(daemon, serve, model):
    server = serve(model, *BATCHING, "--api-server-count=2")
    wait_until(lambda: server.log.read_text().count("Application startup complete") == 2, timeout=120)
    (engine,) = daemon.snapshot()["engines"]
    # They share a socket, so while one is stopped the other must answer.
    _model, *api_servers = server.list_processes()
    assert (len(engine["pids"]), len(api_servers)) == (3, 2)
    replies = []
    for pid in api_servers:
        server.signal(pid, "SIGSTOP")
        replies += server.ask_together([COUNTING] * 2, 3)
        server.signal(pid, "SIGCONT")
    assert totals(daemon) == usage(replies)
    assert settled(daemon)["requests"]["time_to_first_token"]["since_start"]["count"] == 4
    check_requests(daemon, replies)
    check_nothing_was_lost(daemon)


def test_importing_the_library_does_not_load_the_plugin(start_engine):
    python = start_engine(INFERMETER_PLUGINS="1")
    python("import sys; from transformers import AutoTokenizer, GenerationMixin")
    assert not python("'infermeter._plugins.transformers' in sys.modules")
    assert python("import transformers.cli.serving; 'infermeter._plugins.transformers' in sys.modules")
