"""The inference API."""

import re

import pytest

from e2e.python.interpreter import figures
from harness.manual import snippets
from harness.nvml import NvmlScript, scrape_when, uuid


def test_a_request_with_given_times_yields_exact_latencies(daemon, python):
    python("""
        m = Meter('m'); ms = 10**6; t = m.now() - 500 * ms
        with m.request(prompt_tokens=40, at=t) as request:
            request.scheduled(t + 20 * ms)
            for after, tokens in ((100, 1), (130, 3), (150, 1)):
                request.output(tokens, at=t + after * ms)
            request.end('length', t + 250 * ms)
    """)
    sums = ["request_queue", "time_to_first_token", "time_per_output_token", "request_duration"]
    assert figures(daemon, *(f"{name}_seconds_sum" for name in sums)) == [0.02, 0.1, 0.0125, 0.25]
    assert figures(daemon, "inter_token_latency_seconds_count", "prompt_tokens_total") == [4, 40]
    assert figures(daemon, "requests_total", outcome="length") == [1]
    python("m.request_finished(7, 3, t, first_output=t + 400 * ms, last_output=t + 450 * ms, outcome='timeout')")
    assert figures(daemon, "time_to_first_token_seconds_sum", "generated_tokens_total") == [0.5, 8]
    assert figures(daemon, "requests_total", outcome="timeout") == [1]
    assert daemon.scrape().ledger()[1:] == (0, 0)


def test_the_exception_that_leaves_a_request_is_its_outcome(daemon, python):
    passed_on = python("""
        import asyncio
        m, passed_on = Meter('m'), 0
        for error in (None, KeyError, TimeoutError, asyncio.TimeoutError, asyncio.CancelledError, GeneratorExit,
                      KeyboardInterrupt):
            try:
                with m.request():
                    if error: raise error
            except BaseException as caught:
                passed_on += type(caught) is error
        left_open = m.request()
        passed_on
    """)
    python.kill()
    outcomes = {labels["outcome"]: value for labels, value in daemon.scrape().find("infermeter_requests_total")}
    assert outcomes == {"completed": 1, "length": 0, "error": 1, "timeout": 2, "cancelled": 3, "abandoned": 1}
    assert passed_on == 6


def test_phases_steps_and_lanes_time_blocks_and_functions(daemon, python):
    python("""
        import asyncio, time
        m = Meter('m')

        @m.phase('sample')
        async def sample():
            await asyncio.sleep(0.01)

        for length in (5, 6):
            with m.step(sequence_length=length), m.lane('decode'):
                asyncio.run(sample())
        end = m.now()
        assert m.lane('prefill').record(end - 250_000_000, end) == end and m.enabled
    """)
    assert figures(daemon, "step_duration_seconds_count", "step_gap_seconds_count") == [2, 1]
    assert figures(daemon, "gpu_lane_duration_seconds_count", lane="decode") == [2]
    assert figures(daemon, "gpu_lane_duration_seconds_sum", lane="prefill") == [0.25]
    assert figures(daemon, "phase_duration_seconds_sum", phase="sample")[0] >= 0.019


def test_one_kept_phase_may_nest_and_be_shared_by_threads(daemon, python):
    # The first to enter is the first to leave, so a plain stack would swap the two threads' starts.
    longest = python("""
        import threading, time
        m = Meter('m'); phase = m.phase('p')
        entered, left = threading.Event(), threading.Event()
        def other():
            with phase:
                entered.set(); left.wait(); time.sleep(0.05)
        thread, begin = threading.Thread(target=other), m.now()
        with phase:
            time.sleep(0.05); thread.start(); entered.wait()
        left.set(); thread.join()
        whole = m.now() - begin
        with phase, phase, phase: pass
        whole / 1e9
    """)
    assert figures(daemon, "phase_duration_seconds_count") == [5]
    assert 0.05 <= daemon.model()["phases"]["p"]["since_start"]["max_seconds"] <= longest - 0.05


def test_speculation_the_prefix_cache_and_the_scheduler(daemon, python):
    python("""
        m = Meter('m')
        for drafted, accepted in ((4, 4), (4, 1), (2, 0)):
            m.spec_verify(drafted, accepted=accepted)
            m.spec_outcome('ngram', 'partial')
        m.spec_confidence([-0.001, -3, -5], accepted=1)
        m.tokens(8); m.prefix_lookup(100, hit=64)
        m.publish(waiting=6, running=2, kv_blocks_free=25, kv_blocks_total=100)
    """)
    totals = ["spec_draft_tokens", "spec_accepted_tokens", "generated_tokens", "prefix_cache_hit_tokens"]
    assert figures(daemon, *(f"{name}_total" for name in totals)) == [10, 5, 8, 64]
    assert figures(daemon, "spec_verify_outcomes_total", mode="ngram", outcome="partial") == [3]
    assert [figures(daemon, "spec_draft_confidence_total", accepted=a) for a in ("true", "false")] == [[1], [1]]
    assert figures(daemon, "requests_waiting", "requests_running", "kv_cache_usage_ratio") == [6, 2, 0.75]
    python("m.close(); m.tokens(1)")
    assert python("m.enabled, m.now(), m.diagnose()") == (False, 0, "the meter is closed")
    assert figures(daemon, "generated_tokens_total", "requests_waiting") == [8, None]


def test_a_verify_may_have_4096_drafts(daemon, python):
    python("set_strict(True); m = Meter('m'); m.spec_verify(4096, 4000); m.spec_confidence([-1] * 4096, 4000)")
    assert figures(daemon, "spec_draft_tokens_total", "spec_draft_confidence_total") == [4096, 4001]
    assert "1 to 4,096 drafts" in python.raises("m.spec_verify(4097, 0)")


def test_bad_values_are_counted_or_raise_in_strict_mode(daemon, python):
    bad = [
        "m.tokens(-1)",
        "m.tokens(2**32 + 1)",
        "m.tokens(10**30)",
        "m.spec_verify(2, 3)",
        "m.spec_verify(4097, 0)",
        "m.spec_confidence([-1] * 4097, 0)",
        "m.spec_confidence([float('nan')], 0)",
        "m.prefix_lookup(1, 2)",
        "m.publish(kv_blocks_free=2, kv_blocks_total=1)",
        "m.publish(kv_blocks_total=-1)",
        "m.phase('p').record(m.now(), m.now() - 10**9)",
        "m.request().end('finished')",
        "ended.output()",
        "ended.end()",
        "ended.identify('a')",
        "ended.refuse()",
        "ended.send()",
        "sent.send()",
        "sent.prompt(1)",
        "m.request().take_back()",
        "m.request().prompt(1, 2)",
        "m.request().resumed()",
        "preempted.preempted()",
        "with m.receive(bytes(96), id='a'): pass",
        "m.step().batch()",
        "m.step().end()",
        "m.step().begin().end(m.now() - 10**9)",
        "m.step().begin().batch(context_tokens=-1)",
        "m.pause('p').begin(); m.pause('p').end(m.now() - 10**9)",
        "m.nan_outputs(-1)",
        "m.arrive(0)",
        "m.arrive(-1)",
    ]
    python("m = Meter('m'); ended = m.request(); ended.end()")
    python("sent = m.request(); sent.send(); preempted = m.request(); preempted.preempted()")
    for count, code in enumerate(bad, 1):
        python(code)
        assert daemon.scrape().ledger()[2] == count, code
    assert figures(daemon, "generated_tokens_total") == [0]
    python("set_strict(True)")
    assert [python.raises(code).split(":")[0] for code in bad] == ["ValueError"] * len(bad)


def test_wrong_arguments_are_type_errors(python):
    python("m = Meter('m')")
    assert python.raises("m.publish(wating=1)") == "TypeError: publish() got an unexpected keyword argument 'wating'"
    assert python.raises("m.spec_verify(4)") == "TypeError: spec_verify() is missing the argument 'accepted'"
    for code in (
        "m.tokens(1.5)",
        "m.tokens(1, 2)",
        "m.phase(None)",
        "m.request(at=1.5)",
        "m.request().end(0)",
        "Span()",
        "Step()",
        "m.receive('text')",
        "m.join(None, 0, 1)",
        "Meter('m', labels='a=b')",
    ):
        assert python.raises(code).startswith("TypeError"), code


def test_requests_share_the_energy_of_the_gpu_that_is_named(start_daemon, python, tmp_path):
    nvml = NvmlScript(tmp_path)
    nvml.write({"count": 2, "0.energy": "!3", "1.energy": "!3", "0.power": 10000, "1.power": 300000})
    daemon = start_daemon("--gpu-interval", "100ms", env=nvml.environment)
    scrape_when(daemon, lambda scrape: scrape("infermeter_gpu_energy_joules_total"))
    python(f"m = Meter('m'); m.use_gpu('{uuid(1)}'); r = m.request(); r.scheduled()")
    scrape = scrape_when(daemon, lambda scrape: (scrape("infermeter_energy_joules_total", use="requests") or 0) > 100)
    assert scrape("infermeter_gpu_energy_joules_total", gpu_uuid=uuid(0)) < 100


@pytest.mark.parametrize(
    "source", [s for s in snippets("python") if not re.search("import (sglang|ctypes|torch)", s.values[0])]
)
def test_a_snippet_in_the_manual_records_something(daemon, python, source):
    python(source)
    applied, dropped, invalid = daemon.scrape().ledger()
    assert (applied > 0, dropped, invalid) == (True, 0, 0)
