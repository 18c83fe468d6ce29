"""SGLang's own server and offline engine on the CPU, with a real model or a small one of random weights."""

import itertools
import json

import pytest

from harness import Scrape, wait_until

TRACE_ID = "4bf92f3577b34da6a3ce929d0e0e4736"
STALL_AFTER = 3
# SGLang's ranks each want a NUMA node, unless they are told their cores. With no NCCL to load, they use Gloo.
TWO_RANKS = {"SGLANG_CPU_OMP_THREADS_BIND": "0|0", "SGLANG_NCCL_SO_PATH": "/dev/null"}


@pytest.fixture
def daemon(start_daemon):
    return start_daemon("--stall-after", f"{STALL_AFTER}s")


@pytest.fixture
def serve(start_engine):
    """An interpreter in which `server` is up."""

    def start(arguments, **env):
        python = start_engine(**{"INFERMETER_PLUGINS": "1", "OMP_NUM_THREADS": "1", **env})
        python(f"from sglang_server import *; server = Server({arguments})")
        wait_until(lambda: python("server.is_up()"), timeout=600)
        return python

    return start


def total(daemon, name, **labels):
    return daemon.scrape()(f"infermeter_{name}", **labels) or 0


def tokens(daemon):
    return [total(daemon, f"{kind}_tokens_total") for kind in ("prompt", "cached_prompt", "generated")]


def outcomes(daemon):
    found = daemon.scrape().find("infermeter_requests_total")
    return {labels["outcome"]: count for labels, count in found if count}


def wait_for_outcomes(daemon, **counts):
    wait_until(lambda: sum(outcomes(daemon).values()) >= sum(counts.values()), timeout=120)
    assert outcomes(daemon) == counts


def events(daemon):
    return json.loads(daemon.get("/trace?seconds=900"))["traceEvents"]


def requests(daemon):
    """The trace's facts about each request that has an id."""
    return {event["args"]["id"]: event["args"] for event in events(daemon) if "id" in event.get("args", {})}


def engines(daemon):
    return {engine["group"]: engine for engine in daemon.snapshot()["engines"]}


def health(daemon, group="sglang-8000"):
    return engines(daemon)[group]["health"]


def stays_ready(daemon):
    """Watches /readyz for twice as long as a stall takes to show."""
    until = daemon.snapshot()["daemon"]["uptime_seconds"] + 2 * STALL_AFTER
    wait_until(lambda: daemon.get("/readyz") and daemon.snapshot()["daemon"]["uptime_seconds"] > until)


def wait_for_status(daemon, status, path="/readyz"):
    wait_until(lambda: daemon.request(path).status == status, timeout=60)


def assert_nothing_lost(daemon):
    scrape = daemon.scrape()
    assert scrape.find("infermeter_plugin_hooks_off") == []
    assert scrape.ledger()[1:] == (0, 0), scrape.find("infermeter_records_invalid_total")


def steps_of(daemon):
    return [event for event in events(daemon) if event["name"] == "step" and "open" not in event["args"]]


def assert_steps_are_whole(daemon):
    """None is empty, and none overlaps the next on its rank."""
    steps = steps_of(daemon)
    assert steps
    assert all(step["args"]["prefill_tokens"] or step["args"]["decode_requests"] for step in steps)
    steps.sort(key=lambda step: (step["pid"], step["ts"]))
    for step, following in itertools.pairwise(steps):
        assert step["pid"] != following["pid"] or step["ts"] + step["dur"] <= following["ts"] + 0.01


def usage_of(replies):
    usages = [reply["usage"] for reply in replies]
    return [
        sum(usage["prompt_tokens"] for usage in usages),
        sum((usage.get("prompt_tokens_details") or {}).get("cached_tokens", 0) for usage in usages),
        sum(usage["completion_tokens"] for usage in usages),
    ]


def meta_usage_of(metas):
    return [sum(meta.get(f"{kind}_tokens", 0) for meta in metas) for kind in ("prompt", "cached", "completion")]


def test_a_real_model_s_counts_equal_its_replies_and_its_own_metrics_stay(daemon, serve):
    python = serve("real_model(), enable_metrics=True, enable_cache_report=True, chunked_prefill_size=64")
    python("server.get('/health_generate')")
    assert outcomes(daemon) == {}, "neither the warm-up nor a probe is a request"

    python("""
        chat = {"model": "m", "messages": [{"role": "user", "content": "Name a colour."}], "temperature": 0}
        count = {"model": "m", "prompt": "1, 2, 3, 4,", "temperature": 0, "max_tokens": 20}
        stream = {"stream": True, "stream_options": {"include_usage": True}}
    """)
    traced = {"traceparent": f"00-{TRACE_ID}-00f067aa0ba902b7-01"}
    replies = [
        python(f"server.post('/v1/chat/completions', {traced}, **chat, max_tokens=3)"),
        python("server.post('/v1/chat/completions', **chat, **stream, max_tokens=3)"),
        python("server.post('/v1/completions', **count, stop=['7'])"),
        python("server.post('/v1/completions', **count, **stream, stop=['7'])"),
        python("server.post('/v1/completions', model='m', prompt='many words ' * 100, max_tokens=1)"),
        python("server.post('/v1/completions', model='m', prompt=['One', 'Two'], max_tokens=55, ignore_eos=True)"),
        python("server.post('/v1/chat/completions', **chat, max_tokens=2, n=2)"),
    ]
    wait_for_outcomes(daemon, completed=2, length=7)
    assert tokens(daemon) == usage_of(replies)
    assert usage_of(replies)[1] > 0
    known = requests(daemon)
    assert {reply["id"] for reply in replies} <= known.keys()
    assert known[replies[0]["id"]]["trace_id"] == TRACE_ID
    assert total(daemon, "request_queue_seconds_count") == 9

    assert Scrape(python("server.get('/metrics')"))("sglang:prompt_tokens_total") > 0
    assert "sglang:" not in daemon.get("/metrics")

    # SGLang's own figures count its warm-ups, so these are compared on further requests.
    def first_token_seconds():
        own = Scrape(python("server.get('/metrics')"))
        return own("sglang:time_to_first_token_seconds_sum"), total(daemon, "time_to_first_token_seconds_sum")

    for count, is_streamed in enumerate((True, False), start=1):
        before = first_token_seconds()
        python(f"[server.generate(4, f'Story {{n}}', stream={is_streamed}) for n in range(5)]")
        wait_for_outcomes(daemon, completed=2, length=7 + 5 * count)
        own, ours = (after - earlier for after, earlier in zip(first_token_seconds(), before, strict=True))
        print(f"streamed={is_streamed}: first tokens took {own:.4f} s by SGLang, and {ours:.4f} s here")
        assert ours == pytest.approx(own, rel=0.02)

    before = tokens(daemon)
    assert python("server.status_of('/v1/completions', model='m', prompt='word ' * 9000)") == 400
    assert python("server.status_of('/v1/completions', model='m', prompt='word ' * 3000, n=2)") == 400
    assert python("server.status_of('/v1/chat/completions', model='m')") == 400
    assert python("server.status_of('/generate', text='Hi', sampling_params={'regex': '('})") == 400
    wait_for_outcomes(daemon, completed=2, length=17, error=5)
    assert (total(daemon, "requests_refused_total"), tokens(daemon)) == (5, before)

    assert max(step["args"]["prefill_tokens"] for step in steps_of(daemon)) == 64
    looked_up, hit = (total(daemon, f"prefix_cache_{kind}_tokens_total") for kind in ("queried", "hit"))
    assert total(daemon, "prefill_tokens_total") == looked_up - hit + 1, "the probe's token was not looked up"
    for phase in ("schedule", "forward", "wait", "output"):
        assert total(daemon, "phase_duration_seconds_count", phase=phase) >= total(
            daemon, "step_duration_seconds_count"
        )
    assert total(daemon, "cpu_wait_seconds_count") > 0
    assert total(daemon, "pause_duration_seconds_count", pause="gc") > 0
    assert total(daemon, "kv_blocks_capacity") == total(daemon, "kv_blocks_free") == 2048
    assert_steps_are_whole(daemon)
    assert_nothing_lost(daemon)


def test_aborts_pauses_and_freezes_without_sglang_s_metrics(daemon, serve):
    python = serve("small_model(), program='sglang_impaired', max_running_requests=1, admin_api_key=ADMIN_KEY")
    wait_until(lambda: health(daemon) == "idle")
    steps, records = total(daemon, "step_duration_seconds_count"), total(daemon, "records_total")
    stays_ready(daemon)
    assert total(daemon, "step_duration_seconds_count") == steps
    assert total(daemon, "records_total") - records < 200, "an idle loop spins, and must not flood the ring"

    # With no metrics of its own, SGLang's front end first hears of this request after 50 tokens.
    metas = [python("server.generate(120)")]
    wait_for_outcomes(daemon, length=1)
    assert total(daemon, "request_prefill_seconds_sum") < total(daemon, "request_decode_seconds_sum") / 5

    python("running = background.submit(server.generate, 1900, rid='running')")
    wait_until(lambda: total(daemon, "generated_tokens_total") > 120)
    python("server.post('/pause_generation', mode='in_place')")
    wait_until(lambda: health(daemon) == "paused")
    stays_ready(daemon)
    python("server.post('/continue_generation')")
    wait_until(lambda: health(daemon) == "working")

    python("queued = background.submit(server.generate, 5, rid='queued')")
    wait_until(lambda: total(daemon, "requests_waiting") == total(daemon, "requests_running") == 1)
    python("(scheduler,) = server.schedulers(); scheduler.suspend()")
    wait_for_status(daemon, 503)
    python("server.post('/abort_request', rid='queued'); server.post('/abort_request', rid='running')")
    python("scheduler.resume()")
    metas += python("[queued.result(), running.result()]")
    wait_for_outcomes(daemon, length=1, cancelled=2)
    assert tokens(daemon) == meta_usage_of(metas)
    wait_for_status(daemon, 200)

    python("server.hang_up('left')")
    wait_for_outcomes(daemon, length=1, cancelled=3)
    assert requests(daemon)["left"]["outcome"] == "cancelled"

    wait_until(lambda: health(daemon) == "idle")
    python("scheduler.suspend()")
    stays_ready(daemon)
    python("choices = background.submit(server.post, '/v1/completions', model='m', prompt='Hi', max_tokens=2, n=2)")
    wait_for_status(daemon, 503)
    python("scheduler.resume(); choices.result()")
    wait_for_status(daemon, 200)

    python("server.post('/release_memory_occupation', tags=['kv_cache'])")
    wait_until(lambda: engines(daemon)["sglang-8000"]["activity"]["pause"] == "sleep")
    python("held = background.submit(server.generate, 2)")
    stays_ready(daemon)
    python("server.post('/resume_memory_occupation'); held.result()")
    wait_until(lambda: health(daemon) == "idle")
    assert total(daemon, "pause_duration_seconds_count", pause="move_memory") == 2
    assert_steps_are_whole(daemon)
    assert_nothing_lost(daemon)


@pytest.mark.parametrize(
    ("arguments", "env", "stages"),
    [
        ("tp_size=2, max_total_tokens=256, schedule_conservativeness=0.01", {}, [0, 0]),
        # Short of memory, a pipeline aborts a request that is alone in its micro-batch.
        ("pp_size=2", {"SGLANG_TEST_RETRACT": "1", "SGLANG_TEST_RETRACT_INTERVAL": "23"}, [0, 1]),
    ],
    ids=["tensor", "pipeline"],
)
def test_two_ranks_count_each_request_and_preemption_once(daemon, serve, arguments, env, stages):
    python = serve(f"small_model(), {arguments}", **TWO_RANKS, **env)
    python("ask = lambda n: server.post('/generate', text=f'Story {n}', stream=n % 2 == 0, sampling_params=long)")
    python("long = {'max_new_tokens': 100, 'min_new_tokens': 100}")
    metas = [reply["meta_info"] for reply in python("list(background.map(ask, range(6)))")]
    wait_for_outcomes(daemon, length=6)
    assert tokens(daemon) == meta_usage_of(metas)
    preemptions = sum(meta["num_retractions"] for meta in metas)
    assert total(daemon, "preemptions_total") == total(daemon, "request_preempted_seconds_count") == preemptions > 0
    assert daemon.scrape()("infermeter_request_preempted_seconds_bucket", le="0.001") == 0, "each has its length"
    known = requests(daemon)
    assert [known[meta["id"]].get("preemptions", 0) for meta in metas] == [meta["num_retractions"] for meta in metas]

    wait_until(lambda: health(daemon) == "idle")
    (engine,) = engines(daemon).values()
    assert [(rank["rank"], rank["stage"]) for rank in engine["ranks"]] == list(enumerate(stages))
    steps = total(daemon, "step_duration_seconds_count")
    for rank in engine["ranks"]:
        assert total(daemon, "rank_step_duration_seconds_count", rank=str(rank["rank"])) == rank["round"] == steps
    assert_steps_are_whole(daemon)
    assert_nothing_lost(daemon)


def test_each_tokenizer_worker_gets_the_times_of_its_own_requests(daemon, serve):
    python = serve("small_model(), tokenizer_worker_num=2, skip_server_warmup=True, sleep_on_idle=True")
    metas = python("list(background.map(server.generate, [3] * 12))")
    wait_for_outcomes(daemon, length=12)
    assert tokens(daemon) == meta_usage_of(metas)
    assert total(daemon, "request_queue_seconds_count") == 12
    assert engines(daemon).keys() == {"sglang-8000"}
    assert_nothing_lost(daemon)


def test_a_frozen_replica_fails_alone(daemon, serve):
    python = serve("small_model(), dp_size=2, sleep_on_idle=True", **TWO_RANKS)
    metas = python("[server.generate(5) for _ in range(4)]")
    wait_for_outcomes(daemon, length=4)
    assert tokens(daemon) == meta_usage_of(metas)
    assert total(daemon, "request_queue_seconds_count") == 4
    assert engines(daemon).keys() == {"sglang-8000", "sglang-8000-dp1"}

    wait_until(lambda: health(daemon, "sglang-8000-dp1") == "idle")
    python("frozen = server.schedulers()[1]; frozen.suspend()")
    python("stuck = background.submit(server.generate, 5, routed_dp_rank=1)")
    wait_for_status(daemon, 503, "/readyz?group=sglang-8000-dp1")
    assert daemon.request("/readyz?group=sglang-8000").status == 200
    python("frozen.resume(); stuck.result()")
    wait_for_status(daemon, 200)
    assert_nothing_lost(daemon)


def test_two_servers_of_one_model_show_as_two_and_count_embeddings(daemon, serve):
    arguments = "small_model(), is_embedding=True, enable_metrics=True, sleep_on_idle=True"
    python = serve(arguments, INFERMETER_PLUGINS="0", INFERMETER_SGLANG="1")
    python(f"second = Server({arguments}, port=8001)")
    wait_until(lambda: python("second.is_up()"), timeout=600)
    first = python("server.post('/v1/embeddings', model='m', input=['One thing', 'And one more'])")
    second = python("second.post('/v1/embeddings', model='m', input='A third, which is longer than both of those')")
    wait_until(lambda: total(daemon, "requests_total", outcome="completed") == 3)

    scrape = daemon.scrape()
    counted = {labels.get("server_number"): count for labels, count in scrape.find("infermeter_prompt_tokens_total")}
    assert counted == {None: first["usage"]["prompt_tokens"], "2": second["usage"]["prompt_tokens"]}
    assert not scrape("infermeter_generated_tokens_total")
    assert {labels.get("server_number") for labels, _ in scrape.find("sglang:prompt_tokens_total")} == {None, "2"}
    assert engines(daemon).keys() == {"sglang-8000", "sglang-8001"}
    assert_nothing_lost(daemon)


def test_verifies_equal_the_replies(daemon, serve):
    speculation = "speculative_algorithm='NGRAM', speculative_num_draft_tokens=4"
    arguments = f"small_model(), program='sglang_speculating', skip_server_warmup=True, {speculation}"
    python = serve(arguments, TRITON_INTERPRET="1")
    metas = python("list(background.map(lambda n: server.generate(60 + n, stream=n % 2 == 0), range(4)))")
    wait_for_outcomes(daemon, length=4)
    assert tokens(daemon) == meta_usage_of(metas)
    verifies = sum(meta["spec_verify_ct"] for meta in metas)
    wait_until(lambda: total(daemon, "spec_verifies_total") == verifies)
    assert total(daemon, "spec_draft_tokens_total") == 3 * verifies
    assert total(daemon, "spec_accepted_tokens_total") == sum(meta["spec_num_correct_drafts"] for meta in metas) > 0
    assert_nothing_lost(daemon)


def test_a_late_rank_is_named(daemon, serve):
    python = serve("small_model(), program='sglang_impaired', tp_size=2", LATE_SECONDS="0.1", **TWO_RANKS)
    python("server.generate(70)")
    assert [rank["straggler"] for rank in engines(daemon)["sglang-8000"]["ranks"]] == [False, True]

    python("running = background.submit(server.generate, 1000)")
    wait_until(lambda: health(daemon) == "working")
    python("server.schedulers()[1].suspend()")
    wait_for_status(daemon, 503)


def test_lost_hooks_leave_nothing_open_and_the_rest_go_on(daemon, serve):
    lost = "front_end.take_outputs steps.take_result state.beat"
    python = serve("small_model(), program='sglang_impaired', skip_server_warmup=True", LOST_HOOKS=lost)
    metas = python("[server.generate(3) for _ in range(2)]")
    assert [meta["completion_tokens"] for meta in metas] == [3, 3]
    wait_until(lambda: total(daemon, "requests_running") == 0)
    engine = engines(daemon)["sglang-8000"]
    assert (engine["health"], engine["activity"]["in_step"], engine["activity"]["phase"]) == ("not_judged", False, None)
    assert (outcomes(daemon), requests(daemon)) == ({}, {})
    assert total(daemon, "prefix_cache_hit_tokens_total") == meta_usage_of(metas)[1] > 0
    assert total(daemon, "plugin_hooks_off", plugin="sglang", version="1.0.1") == 3
    assert python("server.log().count('infermeter has turned off')") == 3


def test_the_offline_engine_is_hooked_by_the_entry_point(daemon, start_engine):
    python = start_engine(OMP_NUM_THREADS="1")
    python("import os; os.environ['INFERMETER_PLUGINS'] = '1'")  # too late for this process's infermeter.pth
    python("import sglang; from sglang_server import *; engine = sglang.Engine(**ON_CPU, **small_model())")
    replies = python("""
        sampling = {"max_new_tokens": 5, "ignore_eos": True}
        engine.generate(["One", "Two words"], sampling) + engine.generate("Three more words", {**sampling, "n": 3})
    """)
    metas = [reply["meta_info"] for reply in replies]
    wait_for_outcomes(daemon, length=5)
    assert tokens(daemon) == [*meta_usage_of(metas[:3])[:2], 25]
    assert requests(daemon).keys() == {meta["id"] for meta in metas}
    assert total(daemon, "request_queue_seconds_count") == 5
    assert_steps_are_whole(daemon)
    assert_nothing_lost(daemon)
    python("engine.shutdown()")


def test_stat_loggers_alone_number_a_second_server(daemon, start_engine):
    first = start_engine()
    first("from infermeter._plugins import server; server.number('m')")
    second = start_engine(OMP_NUM_THREADS="1")
    second("""
        import infermeter.sglang, sglang
        from sglang_server import *
        settings = {"enable_metrics": True, "stat_loggers": infermeter.sglang.stat_loggers(), "served_model_name": "m"}
        engine = sglang.Engine(**ON_CPU, **small_model(), **settings)
        engine.generate("One", {"max_new_tokens": 5, "ignore_eos": True})
    """)
    wait_until(lambda: daemon.scrape()("sglang:generation_tokens_total", server_number="2") == 5)
    assert daemon.scrape()("sglang:max_total_num_tokens", server_number="2") == 2048
    assert outcomes(daemon) == {}
    second("engine.shutdown()")
