"""`transformers serve` when it hangs, fails, loads slowly or loses a hook. programs/transformers_rig.py does that."""

from unittest.mock import ANY

import pytest

from e2e.engines import test_real_transformers as stock
from e2e.engines.test_real_transformers import BATCHING, COUNTING, outcomes, settled, totals, usage
from harness import wait_until

has_processes = stock.has_processes
model = stock.model
serve = stock.serve

PATIENCE = 4
both_modes = pytest.mark.parametrize("flags", [[], BATCHING], ids=["default", "batching"])


@pytest.fixture
def daemon(start_daemon, tmp_path):
    return start_daemon("--stall-after", f"{PATIENCE}s", "--dump-dir", tmp_path / "dumps")


def wait_for_stall(daemon):
    wait_until(lambda: daemon.request("/readyz").status == 503, timeout=60)
    return daemon.request("/readyz").body.decode()


def check_stays_ready(daemon):
    def has_outlasted_patience():
        assert daemon.request("/readyz").status == 200
        return daemon.snapshot()["daemon"]["uptime_seconds"] > until

    until = daemon.snapshot()["daemon"]["uptime_seconds"] + PATIENCE + 1
    wait_until(has_outlasted_patience)


def wait_until_held(server):
    wait_until(lambda: server.rig("is_held.is_set()"), timeout=120)


def check_recovers(daemon, server, tokens):
    server.rig("released.set()")
    assert server.finish() == tokens
    settled(daemon)
    assert daemon.request("/readyz").status == 200


def check_losing_each_hook(daemon, server):
    for name in server.rig("list(hooks())"):
        for role in ("model", "server"):
            server.rig(f"lose({name!r})", role)
        before = totals(daemon)[1]
        replies = [server.ask("text", COUNTING, 2, stream=stream) for stream in (False, True)]
        assert usage(replies)[1] == 4, name
        stock.wait_for_a_token(daemon, before + 3)
        assert (totals(daemon)[1], daemon.model()["scheduler"]["running"]) == (before + 4, 0), name
    assert server.rig("leftovers()[0]", "server") == 0
    assert daemon.snapshot()["engines"][0]["health"] == "not_judged"
    # With no hook on its tokens, a request has no time for them.
    assert daemon.snapshot()["losses"]["by_reason"] == {"records_invalid": {"zero_time": ANY}}
    # The test has turned it off in each process.
    logged = server.log.read_text().count("turned off its hook on GenerationMixin.generate of transformers 5.")
    assert logged == len(daemon.snapshot()["engines"][0]["pids"])


def put_in_hub_cache(model, home):
    """Returns the name under which it seems to have been downloaded."""
    repository = home / ".cache/huggingface/hub/models--Someone--Other"
    commit = "0" * 40
    (repository / "refs").mkdir(parents=True)
    (repository / "refs/main").write_text(commit)
    (repository / "snapshots").mkdir()
    (repository / "snapshots" / commit).symlink_to(model)
    return "Someone/Other"


@both_modes
def test_only_a_frozen_engine_with_work_is_unready(daemon, serve, model, flags, has_processes):
    server = serve(model, *flags, program="rigged")
    pid = server.rig("os.getpid()")
    if has_processes:
        # It is stopped before it has had a request.
        server.signal(pid, "SIGSTOP")
        check_stays_ready(daemon)
        server.begin(COUNTING, 2)
        wait_for_stall(daemon)
        server.signal(pid, "SIGCONT")
        assert server.finish() == 2
    server.ask("text", COUNTING, 2)

    server.rig("hold('forward')")
    server.begin(COUNTING, 2)
    assert "in `forward`" in wait_for_stall(daemon)
    check_recovers(daemon, server, 2)

    server.rig("hold_in_compiler()")
    server.begin(COUNTING, 2)
    wait_until_held(server)
    check_stays_ready(daemon)
    assert daemon.snapshot()["engines"][0]["activity"]["pause"] == "compile"
    check_recovers(daemon, server, 2)

    before = totals(daemon)[1]
    server.begin(COUNTING, 20)
    stock.wait_for_a_token(daemon, before)
    server.signal(pid, "SIGSTOP")
    assert "1 running" in wait_for_stall(daemon)
    server.signal(pid, "SIGCONT")
    assert server.finish() == 20

    # The thread freezes with nothing to do.
    settled(daemon)
    server.rig("hold_while_idle()")
    wait_until_held(server)
    check_stays_ready(daemon)
    server.begin(COUNTING, 2)
    wait_for_stall(daemon)
    check_recovers(daemon, server, 2)

    server.rig("gc.collect()")
    assert daemon.model()["pauses"]["gc"]["since_start"]["count"] > 0
    stock.check_nothing_was_lost(daemon)
    check_losing_each_hook(daemon, server)


def test_asynchronous_batches_take_turns_and_a_dead_loop_is_seen(daemon, serve, model, has_processes):
    server = serve(model, *BATCHING, program="rigged", RIG_AT_START="batch_asynchronously()")
    replies = [server.ask("text", COUNTING, 4, stream=True)]
    assert server.rig("instances(ContinuousBatchingManager)[0].batch_processor.use_async_batching")
    stock.check_idle_is_silent(daemon)
    replies.append(server.ask("text", COUNTING, 4))
    assert totals(daemon) == usage(replies)
    # Each leaves a batch in flight, which is no step: it would span the idle time.
    steps = [batch["decode_requests"] for *_, batch in stock.spans(daemon, "step")]
    assert steps == [0, 1, 1, 1] * 2
    stock.check_preemptions(daemon, server)
    stock.check_steps_are_in_turn(daemon)

    server.rig("fail_forward()")
    assert "out of memory" in server.ask("text", COUNTING, 4, stream=True)["error"]
    if has_processes:  # this server stops itself
        assert server.wait() == 1
    else:
        wait_for_stall(daemon)
        assert server.ask("text", COUNTING, 4)["status"] == 503
    errors = 1 if has_processes else 2
    wait_until(lambda: daemon.scrape()("infermeter_requests_total", outcome="error") == errors)
    assert daemon.scrape()("infermeter_requests_refused_total") == 0
    stock.check_nothing_was_lost(daemon)


@pytest.mark.parametrize(
    ("has_processes", "flags"),
    [(False, []), (False, BATCHING), (True, [])],
    ids=["current-default", "current-batching", "newer-default"],
)
def test_models_on_demand_are_real_ones_and_loading_is_healthy(daemon, serve, model, flags, has_processes, tmp_path):
    server = serve(*flags, program="rigged")
    assert server.ask("text", COUNTING, 2, model="made/up")["status"] == 500
    assert daemon.snapshot()["models"] == []

    replies = [server.ask("text", COUNTING, 2, model=model)]
    assert server.ask("text", COUNTING, 2, model=model, colour="red")["status"] == 422
    server.post("/reset", {})
    wait_until(lambda: len(daemon.snapshot()["engines"][0]["pids"]) == 1)
    server.rig("""before_next_load("hold('load')")""", "server")
    server.begin(COUNTING, 2, model=f"{model}/.@made-up")
    wait_until_held(server)
    check_stays_ready(daemon)
    check_recovers(daemon, server, 2)
    assert (daemon.model()["model_name"], totals(daemon)) == (model, usage(replies * 2))
    assert outcomes(daemon) == {"length": 2, "error": 1, "refused": 1}
    assert daemon.model()["pauses"]["load_weights"]["since_start"]["count"] == 2

    other = put_in_hub_cache(model, tmp_path)
    server.rig("before_next_load('None')", "server")
    server.post("/reset", {})
    server.ask("text", COUNTING, 3, model=other)
    # The newer server has no model in its own process, and its timer for unloading holds the last request's context.
    wait_until(lambda: server.rig("leftovers()", "server") == ((1, 0) if has_processes else (0, 1)))

    # A second server, of the first one's second model.
    serve(other, *flags).ask("text", COUNTING, 1)
    snapshot = daemon.snapshot()
    found = {(each["model_name"], str(each["labels"])): each["generated_tokens"] for each in snapshot["models"]}
    assert found == {(model, "{}"): 4, (other, "{}"): 3, (other, "{'server_number': '2'}"): 1}
    assert all("gc" in each["pauses"] for each in snapshot["models"] if not each["labels"])
    groups = sorted(engine["group"] for engine in snapshot["engines"])
    assert groups == ["transformers-8000", "transformers-8000", "transformers-8001"]
    if has_processes:
        # A model that is unloaded in the middle of a request has not crashed.
        server.begin(COUNTING, 200, model=other)
        wait_until(lambda: any(engine["activity"]["in_step"] for engine in daemon.snapshot()["engines"]))
        server.post("/reset", {})
        wait_until(lambda: daemon.scrape()("infermeter_producer_exits_total", how="closed") == 3)
    check_stays_ready(daemon)
    assert list(tmp_path.glob("dumps/*")) == []
    stock.check_nothing_was_lost(daemon)
