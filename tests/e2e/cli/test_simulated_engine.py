"""Each mode of the simulated engine against a real daemon: the ledgers, the ranks, and how it ends."""

import json
import os
import re
import select
import signal
import subprocess

import pytest

from harness import BUILD, wait_until
from harness.common import environment

MODES = {
    "alone": ([], 0),
    "chunked": (["--chunked"], 0),
    "ranks": (["--ranks", 3], 2),
    "disaggregated": (["--disaggregate"], 1),
}


class Engine:
    """A run in a process group of its own, as a shell starts it."""

    def __init__(self, channel, cleanup, arguments, children):
        command = [BUILD / "examples/simulated_engine", *map(str, arguments)]
        options = dict(env=environment(channel), stdout=subprocess.PIPE, text=True, start_new_session=True)
        self.process = cleanup.enter_context(subprocess.Popen(command, **options))
        cleanup.callback(self.process.kill)
        assert "simulated" in self.process.stdout.readline()
        self.children = [int(re.search(r"process (\d+)", self.process.stdout.readline())[1]) for _ in range(children)]

    def interrupt(self):
        os.killpg(self.process.pid, signal.SIGINT)

    def finish(self):
        """The requests that it began, by its own count."""
        assert self.process.wait(timeout=30) == 0
        assert [pid for pid in self.children if os.path.exists(f"/proc/{pid}")] == []
        return int(re.fullmatch(r"Requests begun: (\d+)\n", self.process.stdout.read())[1])


@pytest.fixture
def start_engine(channel, cleanup):
    def start(mode, *arguments):
        flags, children = MODES[mode]
        return Engine(channel, cleanup, [*flags, *arguments], children)

    return start


def wait_for(daemon, name, **labels):
    wait_until(lambda: daemon.scrape(f"infermeter_{name.removesuffix('_count')}")(f"infermeter_{name}", **labels), 120)


def check_ledgers(daemon, begun, died=0):
    scrape = daemon.scrape()
    assert scrape("infermeter_records_invalid_total") == 0
    assert scrape("infermeter_records_dropped_total") == scrape(
        "infermeter_records_dropped_total", reason="no_schedstat"
    )
    assert scrape("infermeter_input_repaired_total") == scrape("infermeter_joins_refused_total") == 0
    assert (scrape("infermeter_producers"), scrape("infermeter_producer_exits_total", how="died")) == (0, died)
    assert scrape("infermeter_requests_total") == scrape("infermeter_request_duration_seconds_count") == begun
    assert scrape("infermeter_requests_total", outcome="abandoned") == 0
    assert scrape("infermeter_requests_sent_total") == scrape("infermeter_requests_received_total")
    assert scrape("infermeter_prompt_tokens_total") == scrape("infermeter_request_prompt_tokens_sum")
    assert scrape("infermeter_generated_tokens_total") == scrape("infermeter_finished_output_tokens_total")
    assert scrape("infermeter_step_duration_seconds_count") == scrape("infermeter_step_prefill_tokens_count")
    return scrape


def request_names(daemon):
    spans = [event.get("args", {}) for event in json.loads(daemon.get("/trace"))["traceEvents"]]
    return [(span.get("id"), span.get("trace_id")) for span in spans if "outcome" in span]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("ending", ["time", "ctrl-c", pytest.param("sigterm", marks=pytest.mark.unsanitized)])
def test_every_request_has_a_name_and_one_outcome_however_it_ends(daemon, start_engine, mode, ending):
    engine = start_engine(mode, 1.5 if ending == "time" else 0, "m")
    if ending != "time":
        wait_for(daemon, "requests_total", outcome="completed")
        engine.interrupt() if ending == "ctrl-c" else engine.process.terminate()
    begun = engine.finish()
    scrape = check_ledgers(daemon, begun)
    assert scrape("infermeter_requests_total", outcome="error") == scrape("infermeter_requests_refused_total")
    assert scrape("infermeter_pause_duration_seconds_count", pause="load_weights", model_name="m") > 0
    ids, traces = map(set, zip(*request_names(daemon), strict=True))
    assert len(ids - {None}) == len(traces - {None}) == begun


@pytest.mark.unsanitized
def test_at_its_busiest_it_preempts_and_resumes(daemon, start_engine):
    engine = start_engine("alone")
    wait_for(daemon, "request_preempted_seconds_count")
    wait_for(daemon, "pause_duration_seconds_count", pause="gc")
    engine.interrupt()
    scrape = check_ledgers(daemon, engine.finish())
    assert scrape("infermeter_preemptions_total") == scrape("infermeter_request_preempted_seconds_count")
    assert scrape("infermeter_requests_refused_total") > 0
    assert scrape("infermeter_cached_prompt_tokens_total") == scrape("infermeter_prefix_cache_hit_tokens_total") > 0
    assert scrape("infermeter_nan_outputs_total") == 0


def test_chunks_of_prompts_share_steps_with_decodes(daemon, start_engine):
    engine = start_engine("chunked")

    def batches():
        events = json.loads(daemon.get("/trace"))["traceEvents"]
        steps = [event["args"] for event in events if event.get("cat") == "step"]
        return [(step["prefill_tokens"], step["decode_requests"]) for step in steps if "open" not in step]

    wait_until(lambda: any(tokens == 512 and decodes for tokens, decodes in batches()), 120)
    engine.interrupt()
    check_ledgers(daemon, engine.finish())
    assert max(tokens for tokens, _ in batches()) == 512


def test_each_run_is_one_engine_and_its_slow_rank_is_named(daemon, start_engine):
    engines = [start_engine("ranks", "--slow-rank", rank) for rank in (0, 2)]

    def stragglers():
        found = daemon.snapshot()["engines"]
        return sorted((rank["rank"], rank["pid"]) for engine in found for rank in engine["ranks"] if rank["straggler"])

    wait_until(lambda: stragglers() == [(0, engines[0].process.pid), (2, engines[1].children[1])], 120)
    for found in daemon.snapshot()["engines"]:
        assert [rank["requests_begun"] > 0 for rank in found["ranks"]] == [True, False, False]
    for engine in engines:
        engine.interrupt()
    check_ledgers(daemon, sum(engine.finish() for engine in engines))


@pytest.mark.parametrize("harm", [signal.SIGSTOP, signal.SIGKILL], ids=["stopped", "killed"])
def test_the_others_wait_for_a_lost_rank_until_ctrl_c(start_daemon, start_engine, harm):
    daemon = start_daemon("--stall-after", "1s")
    engine = start_engine("ranks")
    wait_for(daemon, "rank_rounds_total")
    os.kill(engine.children[1], harm)

    def states():
        (found,) = daemon.snapshot()["engines"]
        return ["blamed" if rank["blamed"] else rank["activity"]["phase"] for rank in found["ranks"]]

    wait_until(lambda: states() == ["all_reduce", "all_reduce", "blamed"])
    readiness = daemon.request("/readyz")
    assert (readiness.status, b"rank 2" in readiness.body) == (503, True)
    engine.interrupt()
    check_ledgers(daemon, engine.finish(), died=harm == signal.SIGKILL)


def test_one_process_prefills_and_the_other_decodes(daemon, start_engine):
    engine = start_engine("disaggregated")
    wait_for(daemon, "requests_total", outcome="completed", role="decode")
    engine.process.terminate()
    scrape = check_ledgers(daemon, engine.finish())
    sent = scrape("infermeter_requests_sent_total", role="prefill")
    assert sent == scrape("infermeter_request_transfer_seconds_count", role="decode") > 0
    assert sent == scrape("infermeter_requests_total", role="decode")
    assert scrape("infermeter_time_to_first_token_seconds_count", role="decode") == 0
    assert scrape("infermeter_step_decode_requests_sum", role="prefill") == 0


def test_a_request_that_cannot_be_sent_is_taken_back_and_fails(daemon, start_engine):
    engine = start_engine("disaggregated")
    wait_for(daemon, "requests_received_total", role="decode")
    os.kill(engine.children[0], signal.SIGTERM)
    wait_for(daemon, "requests_received_total", role="prefill")
    engine.interrupt()
    scrape = check_ledgers(daemon, engine.finish())
    assert scrape("infermeter_requests_total", outcome="error") > scrape("infermeter_requests_refused_total")


@pytest.mark.parametrize("mode", ["ranks", "disaggregated"])
def test_children_die_with_their_parent_even_when_stopped(daemon, start_engine, cleanup, mode):
    engine = start_engine(mode)
    wait_until(lambda: daemon.scrape()("infermeter_producers") == 1 + len(engine.children))
    endings = [os.pidfd_open(pid) for pid in engine.children]
    for ending in endings:
        cleanup.callback(os.close, ending)
    os.kill(engine.children[0], signal.SIGSTOP)
    engine.process.kill()
    wait_until(lambda: select.select(endings, [], [], 0)[0] == endings)
