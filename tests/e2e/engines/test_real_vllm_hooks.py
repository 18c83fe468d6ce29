"""The engine model, from a stock vLLM. Unless a test says otherwise, a worker invents the tokens."""

import collections
import json
import os
from pathlib import Path

import pytest

from harness import Scrape, wait_until

PROGRAMS = Path(__file__).parent / "programs"
TRACE_ID = "4bf92f3577b34da6a3ce929d0e0e4736"
START_SECONDS = 800


@pytest.fixture(params=["current", "older"])
def start_vllm(request, engines, start_engine, tmp_path):
    folders = [engines / "older", PROGRAMS] if request.param == "older" else [PROGRAMS]

    def start(**env):
        settings = {"INFERMETER_PLUGINS": "1", "RIG_ORDERS": str(tmp_path), "PYTHONPATH": ":".join(map(str, folders))}
        python = start_engine(**settings, **env)
        python("import os, signal; from tiny_model import *; from vllm_server import Server")
        return python

    return start


class Served:
    """One `vllm serve`, with the sum of what its replies say."""

    def __init__(self, daemon, python, arguments):
        self.daemon, self.python, self.expected = daemon, python, collections.Counter()
        python(f"server = Server({arguments})")
        wait_until(lambda: python("server.is_up()"), timeout=START_SECONDS)

    def post(self, path, body, **headers):
        return self.count(self.python(f"server.post({path!r}, {body!r}, **{headers!r})"), body)

    def post_all(self, path, bodies):
        return list(map(self.count, self.python(f"server.post_all({path!r}, {bodies!r})"), bodies))

    def count(self, reply, body):
        usage = reply["usage"]
        self.expected["prompt_tokens_total"] += usage["prompt_tokens"]
        self.expected["generated_tokens_total"] += usage.get("completion_tokens") or 0
        self.expected["requests_total"] += len(reply.get("data") or ()) or body.get("n", 1)
        return reply

    def own(self):
        return Scrape(self.python("server.get('/metrics')"))

    def check_counts(self):
        scrape = self.daemon.scrape()
        assert {name: scrape(f"infermeter_{name}") for name in self.expected} == self.expected
        check_sound(self.daemon)

    def check_against_own(self, *pairs):
        def agree():
            ours, own = self.daemon.scrape(), self.own()
            return all(ours(f"infermeter_{name}") == own(f"vllm:{alias}") > 0 for name, alias in pairs)

        wait_until(agree)

    def check_time_to_first_token(self):
        ours, own = self.daemon.scrape(), self.own()
        ours, own = (
            [scrape(f"{prefix}time_to_first_token_seconds_{part}") for part in ("count", "sum")]
            for scrape, prefix in ((ours, "infermeter_"), (own, "vllm:"))
        )
        print(f"times to first token, as count and sum: {ours}, and its own {own}")
        assert ours[0] == own[0]
        assert ours[1] == pytest.approx(own[1], rel=0.02)

    def signal(self, pid, name):
        self.python(f"os.kill({pid}, signal.{name})")

    def readiness(self):
        response = self.daemon.request("/readyz")
        return response.status, response.body.decode()

    def wait_for_stall(self):
        wait_until(lambda: self.readiness()[0] == 503)
        return self.readiness()[1]

    def wait_for_rest(self):
        wait_until(lambda: not self.daemon.model()["requests"]["open"] and engine_of(self.daemon)["health"] == "idle")


def engine_of(daemon):
    (engine,) = daemon.snapshot()["engines"]
    return engine


def check_sound(daemon):
    scrape = daemon.scrape()
    assert scrape.find("infermeter_plugin_hooks_off") == []
    assert scrape.ledger()[1:] == (0, 0), daemon.snapshot()["losses"]


def completion(prompt, **more):
    return {"prompt": prompt, "max_tokens": 20, **more}


def chat(text, **more):
    return {"messages": [{"role": "user", "content": text}], "max_tokens": 20, **more}


def traced(daemon):
    """The ids and trace ids that /trace shows."""
    details = [event.get("args", {}) for event in json.loads(daemon.get("/trace?seconds=600"))["traceEvents"]]
    return {detail["id"]: detail.get("trace_id") for detail in details if "id" in detail}


def check_replies(served, stop, text="w1 w2 w3"):
    """Every kind of reply counts as its usage says, under the id that it has."""
    named = served.post("/v1/completions", completion(text), traceparent=f"00-{TRACE_ID}-00f067aa0ba902b7-01")
    stopped = served.post("/v1/completions", completion(text, stop=stop, temperature=0))
    assert (stopped["choices"][0]["finish_reason"], stopped["choices"][0]["stop_reason"]) == ("stop", stop)
    replies = [named, stopped]
    for stream in (False, True):
        replies.append(served.post("/v1/chat/completions", chat(text, n=2, stream=stream, temperature=1)))
        replies.append(served.post("/v1/completions", completion(text, stop=stop, stream=stream, temperature=0)))
    served.check_counts()
    assert traced(served.daemon) == {reply["id"]: TRACE_ID if reply is named else None for reply in replies}


def check_an_abort_and_a_refusal(served):
    before = served.daemon.model()["generated_tokens"]
    served.python(f"leaving = server.send('/v1/completions', {completion([10], max_tokens=200, ignore_eos=True)})")
    wait_until(lambda: served.daemon.model()["generated_tokens"] > before)
    served.python("leaving.close()")
    wait_until(lambda: served.daemon.model()["requests"]["outcomes"]["cancelled"] == 1)
    assert served.python(f"server.send('/v1/completions', {completion([10] * 9000)}).getresponse().status") == 400
    requests = served.daemon.model()["requests"]
    assert (requests["open"], requests["refused"], requests["outcomes"]["error"]) == (0, 1, 1)
    served.check_against_own(("generated_tokens_total", "generation_tokens_total"))
    # The API server takes this one, and then cannot send it to the engine core.
    assert "error" in served.python(f"server.post('/v1/completions', {completion([10], top_k=10**30)})")
    requests = served.daemon.model()["requests"]
    assert (requests["open"], requests["outcomes"]["error"]) == (0, 2)


def core_of(served):
    """The member that is neither the API server nor a rank."""
    engine = engine_of(served.daemon)
    (pid,) = set(engine["pids"]) - {rank["pid"] for rank in engine["ranks"]} - {served.python("server.process.pid")}
    return pid


def check_a_frozen_core(served):
    core, long = core_of(served), completion([10], max_tokens=200, ignore_eos=True)
    served.wait_for_rest()
    served.signal(core, "SIGSTOP")
    assert served.readiness()[0] == 200
    tokens = served.daemon.model()["generated_tokens"]
    served.python(f"waiting = server.send('/v1/completions', {long})")
    served.wait_for_stall()
    served.signal(core, "SIGCONT")
    wait_until(lambda: served.daemon.model()["generated_tokens"] > tokens)
    served.signal(core, "SIGSTOP")  # now it is busy
    wait_until(lambda: served.readiness()[0] == 200)
    assert "1 running" in served.wait_for_stall()
    served.signal(core, "SIGCONT")
    assert served.python("waiting.getresponse().status") == 200
    served.wait_for_rest()


def test_two_ranks_with_async_scheduling_and_too_few_blocks(start_daemon, start_vllm, tmp_path):
    daemon = start_daemon("--stall-after", "3s")
    settings = {"tensor_parallel_size": 2, "distributed_executor_backend": "mp", "async_scheduling": True}
    sizes = {"num_gpu_blocks_override": 21, "block_size": 16, "max_model_len": 256, "max_num_batched_tokens": 48}
    more = {"max_num_seqs": 8, "enable_prompt_tokens_details": True}
    served = Served(daemon, start_vllm(VLLM_SERVER_DEV_MODE="1"), f"engine_arguments(**{settings | sizes | more})")
    engine, scheduler = engine_of(daemon), daemon.model()["scheduler"]
    assert (engine["group"], engine["health"], engine["group_size"], len(engine["pids"])) == ("vllm-8000", "idle", 2, 4)
    assert (scheduler["kv_blocks_free"], scheduler["kv_blocks_capacity"]) == (20, 20)

    check_replies(served, "w105")
    assert daemon.model()["requests"]["outcomes"]["completed"] == 3
    cached = [served.post("/v1/completions", completion([7] * 100))["usage"]["prompt_tokens_details"] for _ in range(2)]
    assert daemon.model()["requests"]["cached_prompt_tokens"] == cached[1]["cached_tokens"] == 96
    # With no preemption so far, each token of a prompt was either cached or read once.
    model = daemon.model()
    prompts = model["prefix_cache"]["since_start"]
    assert model["steps"]["prefill"]["since_start"]["sum_tokens"] == prompts["queried_tokens"] - prompts["hit_tokens"]
    # Later, older releases count a lookup again each time that a request finds no room.
    served.check_against_own(
        ("prefix_cache_queried_tokens_total", "prefix_cache_queries_total"),
        ("prefix_cache_hit_tokens_total", "prefix_cache_hits_total"),
    )

    served.post_all("/v1/completions", [completion([20 + n] * 40, max_tokens=100) for n in range(8)])
    served.check_counts()
    served.check_time_to_first_token()
    served.check_against_own(("preemptions_total", "num_preemptions_total"))
    served.wait_for_rest()
    model, ranks = daemon.model(), engine_of(daemon)["ranks"]
    steps = model["steps"]["duration"]["since_start"]["count"]
    assert [rank["step"]["since_start"]["count"] for rank in ranks] == [steps, steps]
    assert model["phases"]["output"]["since_start"]["count"] == model["cpu_wait"]["since_start"]["count"] / 3 == steps
    assert set(model["phases"]) == {"schedule", "forward", "output"}
    assert model["requests"]["preempted"]["since_start"]["count"] == model["requests"]["preemptions"]
    assert model["requests"]["queue"]["since_start"]["count"] == served.expected["requests_total"]
    check_an_abort_and_a_refusal(served)
    check_a_frozen_core(served)

    long = completion([10], max_tokens=200)
    (tmp_path / "slow-1").touch()
    served.python(f"server.post('/v1/completions', {long})")
    assert [rank["straggler"] for rank in engine_of(daemon)["ranks"]] == [False, True]

    # After a request, the core sends the ranks an empty batch. That is no round, so a rank frozen before it answers
    # cannot be blamed. The core steps between these two calls, so the second follows that batch.
    for _ in range(2):
        served.python("server.post('/collective_rpc', {'method': 'check_health'})")
    wait_until(lambda: daemon.model()["pauses"]["collective_rpc"]["since_start"]["count"] == 2)
    served.signal(ranks[0]["pid"], "SIGSTOP")
    served.python(f"waiting = server.send('/v1/completions', {long})")
    assert "rank 0" in served.wait_for_stall()
    phases = {producer["pid"]: producer["activity"]["phase"] for producer in daemon.snapshot()["producers"]}
    assert phases[core_of(served)] == "forward"
    served.signal(ranks[0]["pid"], "SIGCONT")

    served.python("server.post('/pause?mode=keep&clear_cache=false', {})")
    assert engine_of(daemon)["health"] == "paused"
    served.python("server.post('/resume', {})")
    assert served.python("waiting.getresponse().status") == 200
    served.wait_for_rest()
    check_sound(daemon)


def test_speculation_and_an_engine_core_that_dies(daemon, start_vllm):
    served = Served(daemon, start_vllm(), "engine_arguments(**SPECULATING)")
    check_replies(served, "w106")
    served.post_all("/v1/completions", [completion([20 + n] * 40, max_tokens=50) for n in range(8)])
    served.check_counts()
    served.check_against_own(
        ("spec_verifies_total", "spec_decode_num_drafts_total"),
        ("spec_draft_tokens_total", "spec_decode_num_draft_tokens_total"),
        ("spec_accepted_tokens_total", "spec_decode_num_accepted_tokens_total"),
    )
    core = core_of(served)
    served.python(f"doomed = server.send('/v1/completions', {completion([10], max_tokens=5000)})")
    wait_until(lambda: daemon.model()["requests"]["open"])
    served.signal(core, "SIGKILL")
    assert served.python("doomed.getresponse().status") == 500
    assert daemon.model()["requests"]["outcomes"]["error"] == 1


def test_embeddings(daemon, start_vllm):
    served = Served(daemon, start_vllm(), "engine_arguments(runner='pooling', convert='embed')")
    replies = [served.post("/v1/embeddings", {"input": texts}) for texts in (["w1 w2 w3", "w4"], "w5 " * 60)]
    served.expected.pop("generated_tokens_total")
    served.check_counts()
    model = daemon.model()
    assert (model["prompt_tokens"], model["requests"]["outcomes"]["completed"]) == (64, 3)
    assert not model["generated_tokens"]
    assert set(traced(daemon)) == {reply["id"] for reply in replies}


def test_data_parallel_replicas_behind_two_api_servers(start_daemon, start_vllm):
    daemon = start_daemon("--stall-after", "3s")
    served = Served(daemon, start_vllm(), "engine_arguments(data_parallel_size=2, api_server_count=2)")
    for replica in "0101":
        served.post("/v1/completions", completion([10] * 5), **{"X-data-parallel-rank": replica})
    served.check_counts()
    assert daemon.model()["labels"] == {}
    engines = {engine["group"]: engine for engine in daemon.snapshot()["engines"]}
    assert set(engines) == {"vllm-8000", "vllm-8000-dp1"}

    titles = {pid: served.python(f"open('/proc/{pid}/cmdline').read()") for pid in engines["vllm-8000-dp1"]["pids"]}
    (core,) = [pid for pid, title in titles.items() if "EngineCore" in title]
    served.signal(core, "SIGSTOP")
    served.python(f"waiting = server.send('/v1/completions', {completion([10])}, **{{'X-data-parallel-rank': '1'}})")
    assert "vllm-8000-dp1" in served.wait_for_stall()
    assert daemon.request("/readyz?group=vllm-8000").status == 200


@pytest.mark.parametrize("has_subprocess", ["1", "0"])
def test_the_offline_llm_with_no_statistics(daemon, start_vllm, has_subprocess):
    python = start_vllm(VLLM_ENABLE_V1_MULTIPROCESSING=has_subprocess)
    counts = python("""
        import gc, vllm_rig
        from vllm import LLM, SamplingParams
        llm = LLM(**engine_arguments(num_gpu_blocks_override=21, block_size=16, max_model_len=256))
        prompts = [{"prompt_token_ids": [20 + n] * 40} for n in range(6)]
        results = llm.generate(prompts, SamplingParams(max_tokens=60))
        results += llm.generate("w1 w2", SamplingParams(max_tokens=60, n=2, stop="w110"))
        gc.collect()
        [len(choice.token_ids) for result in results for choice in result.outputs]
    """)
    assert counts == [60] * 6 + [11] * 2
    wait_until(lambda: engine_of(daemon)["health"] == "idle")
    model = daemon.model()
    requests = model["requests"]
    assert (model["model_name"], model["prompt_tokens"], model["generated_tokens"]) == ("tiny", 242, 382)
    assert (requests["outcomes"]["length"], requests["outcomes"]["completed"], requests["open"]) == (6, 2, 0)
    assert requests["queue"]["since_start"]["count"] == 8
    assert requests["preempted"]["since_start"]["count"] == requests["preemptions"] > 0
    assert model["pauses"]["gc"]["since_start"]["count"] > 0

    # A second engine from the same configuration outlives the first.
    python("""
        engine = llm.llm_engine
        second = type(engine).from_vllm_config(engine.vllm_config)
        del llm, engine
        gc.collect()
        second.add_request("later", "w1", SamplingParams(max_tokens=5))
        while second.has_unfinished_requests():
            second.step()
    """)
    assert daemon.model()["generated_tokens"] == 387
    check_sound(daemon)


def test_without_its_hook_on_results_the_engine_serves_on_and_is_not_judged(start_daemon, start_engine, tmp_path):
    daemon = start_daemon("--stall-after", "100ms")
    python = start_engine(INFERMETER_PLUGINS="1", VLLM_ENABLE_V1_MULTIPROCESSING="0")
    python("""
        import tiny_model, vllm, vllm_rig
        from infermeter._plugins.vllm import batch
        batch.measure = None
        llm = vllm.LLM(**tiny_model.engine_arguments())
        llm.generate("w1 w2", vllm.SamplingParams(max_tokens=9))
        llm.llm_engine.add_request("never stepped", "w1", vllm.SamplingParams())
    """)
    ((labels, _),) = daemon.scrape().find("infermeter_plugin_hooks_off")
    assert (labels["hook"], labels["version"]) == ("Scheduler.schedule", python("vllm.__version__"))
    assert (daemon.model()["generated_tokens"], engine_of(daemon)["health"]) == (9, "not_judged")


def test_a_real_model_on_a_cpu_build(start_daemon, start_engine, engines):
    if not os.environ.get("VLLM_CPU"):
        pytest.skip("vLLM's makers publish no CPU build on PyPI: set VLLM_CPU to a virtual environment that has one")
    daemon = start_daemon("--stall-after", "10s")
    python = start_engine(Path(os.environ["VLLM_CPU"]), INFERMETER_PLUGINS="1", VLLM_CPU_KVCACHE_SPACE="1")
    python("import os, signal; from vllm_server import Server")
    settings = {"served_model_name": "tiny", "enforce_eager": True, "dtype": "float32", "max_model_len": 512}
    served = Served(
        daemon, python, f"{settings | {'model': str(engines / 'model')}}, 8000, 'vllm.entrypoints.cli.main'"
    )
    check_replies(served, "seven", "one, two, three, four,")
    served.check_time_to_first_token()
    check_an_abort_and_a_refusal(served)
    check_a_frozen_core(served)
