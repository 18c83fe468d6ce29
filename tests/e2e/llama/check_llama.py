"""The llama.cpp example against a real daemon, for `make test-llama`. The name keeps it out of `make test`."""

import json
import os
import shutil
import signal
import subprocess

import pytest

from harness import BUILD, promtool, wait_until
from harness.common import environment

MODEL = os.environ["MODEL"]
DRAFT = os.environ["DRAFT"] or MODEL
ENGINE = BUILD / "examples/llama_engine"
OUTCOMES = ("completed", "length", "cancelled", "error")
COUNTING = "one two three four five, " * 3
PROMPTS = ["The capital of France is", "The capital of Italy is", COUNTING]
MODES = {"plain": [], "draft_model": ["--draft", DRAFT], "prompt_lookup": ["--lookup"]}


@pytest.fixture
def start_engine(channel, cleanup):
    def start(*arguments, env=None):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        engine = subprocess.Popen([ENGINE, *map(str, arguments)], env=environment(channel, env), **pipes)
        cleanup.callback(engine.kill)
        return engine

    return start


def finish(engine, status=0):
    """Its text and its own totals."""
    text, errors = engine.communicate()
    assert engine.returncode == status, errors
    return text, json.loads(errors.splitlines()[-1])


def daemon_totals(scrape):
    names = {
        "steps": "step_duration_seconds_count",
        "prompt_tokens": "prompt_tokens_total",
        "cached_tokens": "cached_prompt_tokens_total",
        "prefill_tokens": "prefill_tokens_total",
        "refused": "requests_refused_total",
        "nan_outputs": "nan_outputs_total",
        "generated_tokens": "generated_tokens_total",
        "verifies": "spec_verify_steps_total",
        "draft_tokens": "spec_draft_tokens_total",
        "accepted_tokens": "spec_accepted_tokens_total",
    }
    assert scrape.ledger()[1:] == (0, 0)
    assert scrape("infermeter_requests_total", outcome="abandoned") == 0
    return {
        **{outcome: scrape("infermeter_requests_total", outcome=outcome) for outcome in OUTCOMES},
        **{key: scrape(f"infermeter_{name}") or 0 for key, name in names.items()},
    }


@pytest.mark.parametrize("mode", MODES)
def test_the_daemon_and_prometheus_count_what_the_engine_did(daemon, start_engine, start_prometheus, mode):
    _, totals = finish(start_engine(*MODES[mode], "--max-tokens", 24, MODEL, *PROMPTS))
    scrape = daemon.scrape()
    assert daemon_totals(scrape) == totals
    assert totals["generated_tokens"] == totals["steps"] + totals["accepted_tokens"]
    assert totals["completed"] + totals["length"] == scrape("infermeter_time_to_first_token_seconds_count") == 3
    assert totals["cached_tokens"] == scrape("infermeter_prefix_cache_hit_tokens_total") > 0
    assert totals["prefill_tokens"] == totals["prompt_tokens"] - totals["cached_tokens"]
    assert scrape("infermeter_step_decode_requests_sum") == totals["steps"] - 3
    assert scrape("infermeter_cpu_wait_seconds_count") == totals["steps"]
    assert scrape("infermeter_pause_duration_seconds_count", pause="load_weights") == 1
    assert scrape("infermeter_nan_outputs_total") == 0
    assert (totals["accepted_tokens"] > 0) == (mode != "plain")

    def phase(name):
        return scrape("infermeter_phase_duration_seconds_count", phase=name) or 0

    assert (phase("prefill"), phase("verify")) == (3, totals["verifies"])
    assert phase("prefill") + phase("verify") + phase("decode") == phase("sample") == totals["steps"]
    assert scrape("infermeter_inter_token_latency_seconds_count") == totals["generated_tokens"] - 3
    assert scrape("infermeter_batch_size_count") == totals["steps"]
    assert (scrape("infermeter_spec_verify_outcomes_total", mode=mode) or 0) == totals["verifies"]
    if mode == "draft_model":
        assert scrape("infermeter_spec_draft_confidence_total", accepted="true") == totals["accepted_tokens"]
    assert daemon.model()["generated_tokens"] == totals["generated_tokens"]
    daemon.wait_for_log("model loaded")

    assert promtool("check", "metrics", text=scrape.text).returncode == 0
    prometheus = start_prometheus([daemon])
    assert prometheus.value("infermeter_generated_tokens_total") == totals["generated_tokens"]
    assert prometheus.value("sum(infermeter_spec_accepted_tokens_total) or vector(0)") == totals["accepted_tokens"]


def test_speculation_does_not_change_the_text(start_engine):
    modes = [*MODES.values(), ["--lookup", "--draft", DRAFT, "--max-drafts", 8]]
    texts = [finish(start_engine(*flags, "--max-tokens", 24, MODEL, *PROMPTS))[0] for flags in modes]
    assert texts[0].strip()
    assert texts == [texts[0]] * len(modes)


def test_a_live_engine_shows_its_queue_and_a_signal_cancels_it(daemon, start_engine):
    engine = start_engine("--max-tokens", 2000, MODEL, COUNTING, COUNTING, COUNTING)
    scrape = wait_until(lambda: (found := daemon.scrape())("infermeter_generated_tokens_total") and found, timeout=60)
    assert (scrape("infermeter_requests_running"), scrape("infermeter_requests_waiting")) == (1, 2)
    assert 0 < scrape("infermeter_kv_cache_usage_ratio") < 1
    wait_until(lambda: daemon.snapshot()["engines"][0]["activity"]["phase"] == "decode")
    engine.send_signal(signal.SIGINT)
    _, totals = finish(engine)
    assert totals["cancelled"] == 3
    assert daemon_totals(daemon.scrape()) == totals


def test_a_prompt_that_is_too_long_fails_alone_and_output_stops_at_the_contexts_end(daemon, start_engine):
    _, totals = finish(start_engine("--lookup", "--context", 32, MODEL, COUNTING * 3, COUNTING), status=1)
    assert (totals["error"], totals["refused"], totals["length"]) == (1, 1, 1)
    assert daemon_totals(daemon.scrape()) == totals
    daemon.wait_for_log("the prompt fills the context")


def test_requests_have_ids_and_the_callers_trace(daemon, start_engine):
    trace_id = "4bf92f3577b34da6a3ce929d0e0e4736"
    engine = start_engine("--max-tokens", 2, MODEL, "A", "B", env={"TRACEPARENT": f"00-{trace_id}-00f067aa0ba902b7-01"})
    finish(engine)
    spans = [event.get("args", {}) for event in json.loads(daemon.get("/trace"))["traceEvents"]]
    names = {(span["id"], span["trace_id"]) for span in spans if "id" in span}
    assert names == {(f"llama-{engine.pid}-{number}", trace_id) for number in (1, 2)}


def test_damaged_weights_show_as_nan_outputs(daemon, start_engine, cleanup, tmp_path):
    damaged = shutil.copy(MODEL, tmp_path)
    cleanup.callback(os.unlink, damaged)
    with open(damaged, "r+b") as file:
        # The file ends with weights, and all ones is a NaN in a float of any width.
        tail = file.seek(0, os.SEEK_END) // 100
        file.seek(-tail, os.SEEK_END)
        file.write(b"\xff" * tail)
    _, totals = finish(start_engine("--max-tokens", 4, damaged, PROMPTS[0]))
    assert totals["nan_outputs"] == totals["generated_tokens"] > 0
    assert daemon_totals(daemon.scrape()) == totals


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.gguf", "Hi"], "missing.gguf: No such file or directory"),
        ([__file__, "Hi"], "llama.cpp cannot load it"),
        (["--max-drafts", 65, MODEL, "Hi"], '--max-drafts takes a number from 1 to 64, not "65"'),
        ([MODEL], "needs a model and a prompt"),
    ],
)
def test_bad_input_is_named(start_engine, arguments, message):
    engine = start_engine(*arguments)
    assert message in engine.communicate()[1].decode().splitlines()[-1]
    assert engine.returncode == 1
