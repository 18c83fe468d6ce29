"""What a real Prometheus, and those who read through it, make of the daemon."""

import os
import subprocess
import time

import pytest

from harness import BUILD, REPOSITORY, promtool, segments, wait_until

MS = 10**6


def serve_request(producer, outcome=0, tokens=(1, 3, 1)):
    start = time.monotonic_ns() - 1000 * MS
    producer.begin(0, 40, start)
    producer.scheduled(0, start + 30 * MS)
    for count, at_ms in zip(tokens, (100, 130, 150), strict=False):
        producer.output(0, count, start + at_ms * MS)
    producer.end(0, outcome, start + 160 * MS)


def test_promtool_finds_nothing_to_object_to(start_daemon, run_program, producer):
    daemon = start_daemon("--slo-ttft", "1s")
    run_program("examples/simulated_engine", 0.5)
    serve_request(producer)
    producer.publish(1, 1, 1, 1, 1, 2, 1, 2)
    producer.confidence(1, -1)
    producer.verify(1, 1)
    checked = promtool("check", "metrics", text=daemon.get("/metrics"))
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, "")


def test_the_metric_reference_is_up_to_date(run_program):
    assert run_program("infermeterd", "--list-metrics") == (REPOSITORY / "docs/metrics.md").read_text(), "run make docs"


@pytest.mark.unsanitized
def test_numbers_do_not_follow_a_german_locale(start_daemon, producer, tmp_path):
    if subprocess.run(["localedef", "-i", "de_DE", "-f", "ISO-8859-1", tmp_path / "de"], check=False).returncode:
        pytest.skip("needs the package locales")
    daemon = start_daemon(env={"LOCPATH": str(tmp_path), "LC_ALL": "de"})
    producer.observe(producer.histogram("h", [0.1, 1]), 0.5)
    for accept in ("text/plain", "application/openmetrics-text"):
        body = daemon.request("/metrics", headers={"Accept": accept}).body.decode()
        assert 'h_bucket{le="0.1"} 0\nh_bucket{le="1.0"} 1\nh_bucket{le="+Inf"} 1\nh_sum 0.5\n' in body


def test_compat_vllm_has_vllms_names_and_meanings(start_daemon, producer):
    daemon = start_daemon("--compat", "vllm")
    serve_request(producer)
    serve_request(producer, outcome=3, tokens=[1])
    producer.publish(6, 2, 0, 0, 25, 100, 0, 0, 16)
    producer.prefix_lookup(40, 10)
    for drafted, accepted in [(4, 4), (4, 1), (2, 0)]:
        producer.verify(drafted, accepted)
    daemon.scrape()
    scrape = daemon.scrape()
    expected = {
        "num_requests_waiting": 6,
        "num_requests_running": 2,
        "kv_cache_usage_perc": 0.75,
        "prompt_tokens_total": 80,
        "generation_tokens_total": 6,
        "prefix_cache_queries_total": 40,
        "prefix_cache_hits_total": 10,
        "spec_decode_num_drafts_total": 3,
        "spec_decode_num_draft_tokens_total": 10,
        "spec_decode_num_accepted_tokens_total": 5,
        "time_to_first_token_seconds_sum": 0.2,
        "inter_token_latency_seconds_count": 2,  # one for each output, not for each token
        "request_time_per_output_token_seconds_count": 2,  # a single token counts as 0
        "request_time_per_output_token_seconds_sum": 0.0125,
        "request_queue_time_seconds_sum": 0.06,
        "request_prefill_time_seconds_sum": 0.14,
        "request_decode_time_seconds_sum": 0.05,
        "request_inference_time_seconds_sum": 0.19,
        "e2e_request_latency_seconds_sum": 0.32,
        "request_generation_tokens_sum": 6,
    }
    assert {name: scrape(f"vllm:{name}", model_name="m", engine="0") for name in expected} == pytest.approx(expected)
    assert [scrape("vllm:request_success_total", finished_reason=why) for why in ("stop", "length", "abort")] == [
        1,
        0,
        1,
    ]
    assert [count for _, count in scrape.find("vllm:spec_decode_num_accepted_tokens_per_pos_total")] == [2, 1, 1, 1]
    assert scrape("vllm:cache_config_info", block_size="16", num_gpu_blocks="100") == 1
    assert "# TYPE vllm:num_requests_waiting gauge\n" in scrape.text
    assert daemon.snapshot()["series"] == []

    producer.kill()
    scrape = daemon.scrape()
    assert [
        scrape(f"vllm:{name}") for name in ("num_requests_waiting", "cache_config_info", "prompt_tokens_total")
    ] == [None, None, 80]


def test_without_compat_no_vllm_name_is_served(daemon, producer):
    serve_request(producer)
    assert "vllm:" not in daemon.get("/metrics")


@pytest.mark.unsanitized
def test_prometheus_scrapes_it_and_answers_queries(start_daemon, producer, start_prometheus):
    daemon, odd = start_daemon("--compat", "vllm"), 'q"b\\n\nt\t'
    histogram = producer.histogram("work_seconds", [1, 2, 4], odd=odd, broken=b"\xff")
    for value, times in [(0.5, 50), (1.5, 30), (3, 20)]:
        producer.observe(histogram, value, times=times)
    producer.publish(9, 2, 0, 0, 10, 100, 0, 0, 16)
    producer.prefix_lookup(0, 0)
    prometheus = start_prometheus([daemon], labels={"namespace": "llm", "pod": "pod-1"})

    assert prometheus.value("up == 1") == 1
    assert prometheus.value("histogram_quantile(0.9, work_seconds_bucket)") == pytest.approx(3)
    assert prometheus.value("histogram_quantile(0.65, work_seconds_bucket)") == pytest.approx(1.5)
    labels = prometheus.query("work_seconds_count")[0]["metric"]
    assert (labels["odd"], labels["broken"]) == (odd, "\ufffd")

    # The kinds of query that llm-d's autoscaler makes.
    ours = '{namespace="llm",model_name="m"}'
    daemon.pause()  # so that no scrape falls within a request
    for _ in range(3):
        serve_request(producer)
    producer.prefix_lookup(40, 10)
    producer.publish(1, 2, 0, 0, 80, 100, 0, 0, 16)
    daemon.resume()
    wait_until(lambda: prometheus.query(f"vllm:num_requests_waiting{ours} == 1"))

    def mean(name):
        return prometheus.value(f"max by (pod) (rate(vllm:{name}_sum{ours}[5m]) / rate(vllm:{name}_count{ours}[5m]))")

    assert prometheus.value(f"max by (pod) (max_over_time(vllm:kv_cache_usage_perc{ours}[1m]))") == 0.9
    assert prometheus.value(f"max by (pod) (max_over_time(vllm:num_requests_waiting{ours}[1m]))") == 9
    assert prometheus.value(f"sum(increase(vllm:request_success_total{ours}[10m]))") >= 3
    assert (mean("request_prompt_tokens"), mean("request_generation_tokens")) == pytest.approx((40, 5))
    assert (mean("time_to_first_token_seconds"), mean("time_per_output_token_seconds")) == pytest.approx((0.1, 0.025))
    hits, queries = (f"rate(vllm:prefix_cache_{what}_total{ours}[5m])" for what in ("hits", "queries"))
    assert prometheus.value(f"max by (pod) ({hits} / {queries})") == pytest.approx(0.25)
    (config,) = prometheus.query(f"max by (pod, num_gpu_blocks, block_size) (vllm:cache_config_info{ours})")
    assert config["metric"] == {"pod": "pod-1", "num_gpu_blocks": "100", "block_size": "16"}


@pytest.mark.unsanitized
def test_the_demo_prints_live_figures_and_cleans_up(tmp_path):
    command = [REPOSITORY / "client/examples/demo.sh", BUILD, "2"]
    variables = {**os.environ, "INFERMETER_LISTEN": "127.0.0.1:0", "TMPDIR": str(tmp_path)}
    demo = subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=True)
    wait_until(lambda: list(tmp_path.glob("*/demo-*.history")))
    output = demo.communicate()[0]
    assert (demo.returncode, segments(f"demo-{demo.pid}"), list(tmp_path.iterdir())) == (0, [], [])
    assert "This engine is simulated" in output
    assert "curl -s http://127.0.0.1:" in output
    assert int(output.splitlines()[-1].split()[0]) > 0
