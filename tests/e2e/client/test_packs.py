"""The three instrument packs, their examples, and their figures in the --beat line."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, promtool, wait_until
from harness.common import environment

T = 1_000_000  # any time but 0 will do
US, MS = 1_000, 1_000_000
SUCCESS, ERROR, PARTIAL = range(3)
DEFAULT_BOUNDS = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10]
VARIANT = {"variant_name": "a", "namespace": "ns", "accelerator_type": "H100"}


@pytest.fixture
def start_packs(start_producer):
    return lambda **env: start_producer(program=BUILD / "tests/pack_driver", env={"CONTROLLER_INSTANCE": "", **env})


@pytest.fixture
def packs(start_packs):
    return start_packs()


def values(scrape, prefix, *names, **labels):
    return tuple(scrape(prefix + name, **labels) for name in names)


def count_and_sum(scrape, name, **labels):
    return values(scrape, name, "_count", "_sum", **labels)


def bounds(scrape, name, **labels):
    return sorted({float(found["le"]) for found, _ in scrape.find(f"{name}_bucket", **labels)})[:-1]


def events(daemon, prefix):
    """The JSON log's events, without the fields that the daemon adds."""
    lines = map(json.loads, daemon.log().split("\n")[:-1])
    own = [{key: value for key, value in line.items() if key not in ("time", "pid", "thread")} for line in lines]
    return [event for event in own if event["msg"].startswith(prefix)]


def record_kvcache(packs):
    packs.kvcache_admit(12)
    packs.kvcache_evict(5)
    packs.kvcache_lookup(10, 8, 6, T, T + 250 * MS)
    packs.kvcache_lookup(6, 1, 1, T, T + 500 * MS)
    packs.tokenizer_render("llama", T, T + 2 * MS)
    packs.tokenizer_tokenize("llama", 300, T, T + 20 * MS)
    packs.tokenizer_tokenize("qwen", 7, T, T + MS)


def record_autoscaler(packs):
    packs.variant_set("a", 2, 3)
    packs.variant_set("b", 4, 1)
    packs.variant_register("never-set")
    packs.autoscaler_scale("a", "up", "load", times=2)
    packs.autoscaler_scale("b", "down", "cost")
    packs.autoscaler_optimize(SUCCESS, 4, T, T + 250 * MS)
    packs.autoscaler_optimize(PARTIAL, 1, T, T + 750 * MS)


def record_tensor(packs):
    packs.op_run("add", T, T + 2 * US, 2, 30, 400)
    packs.op_choose("add", "scalar")
    packs.tensor_matmul(100, 200, 50, T, T + MS)
    packs.tensor_dot(4096, T, T + 3 * US)
    packs.tensor_backward(17, T, T + 5 * MS)
    packs.tensor_quantize(4096, 1024)
    packs.op_error("add", "shapes_differ")
    packs.tensor_memory("weights", 1 << 40)


def record_all(packs):
    for record in (record_kvcache, record_autoscaler, record_tensor):
        record(packs)


def test_the_kvcache_pack(daemon, packs):
    record_kvcache(packs)
    scrape = daemon.scrape()
    assert values(scrape, "kvcache_index_", "admissions_total", "evictions_total") == (12, 5)
    assert values(scrape, "kvcache_index_lookup_", "requests_total", "keys_total", "hits_total") == (2, 16, 9)
    assert scrape.find("kvcache_index_max_pod_hit_count_total") == [({}, 7)]
    assert count_and_sum(scrape, "kvcache_index_lookup_latency_seconds") == (2, 0.75)
    assert bounds(scrape, "kvcache_index_lookup_latency_seconds") == DEFAULT_BOUNDS
    for stage, seconds in (("render_chat_template", 0.002), ("tokenization", 0.02)):
        name = f"kvcache_tokenization_{stage}_latency_seconds"
        assert count_and_sum(scrape, name, tokenizer="llama") == (1, seconds)
        assert bounds(scrape, name, tokenizer="llama") == DEFAULT_BOUNDS
    tokens = scrape.find("kvcache_tokenization_tokenized_tokens_total")
    assert tokens == [({"tokenizer": "llama"}, 300), ({"tokenizer": "qwen"}, 7)]


def test_the_autoscaler_pack(daemon, packs):
    record_autoscaler(packs)
    scrape = daemon.scrape()
    assert scrape.find("wva_desired_replicas") == [(VARIANT, 3), ({**VARIANT, "variant_name": "b"}, 1)]
    assert values(scrape, "wva_", "current_replicas", "desired_ratio", variant_name="a") == (2, 1.5)
    assert scrape.find("wva_replica_scaling_total", direction="up") == [
        ({"variant_name": "a", "namespace": "ns", "direction": "up", "reason": "load"}, 2)
    ]
    name = "wva_optimization_duration_seconds"
    by_status = [count_and_sum(scrape, name, status=status) for status in ("success", "error", "partial")]
    assert by_status == [(1, 0.25), (0, 0), (1, 0.75)]
    assert bounds(scrape, name, status="error") == [0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10]
    assert scrape.find("wva_models_processed_total") == [({}, 5)]


def test_replicas_are_the_last_written_and_go_with_their_variant(daemon, start_packs):
    old, new = start_packs(), start_packs()
    old.variant_set("a", 9, 9)
    for current, desired, ratio in ((0, 3, 3), (0, 0, 0), (4, 0, 0)):
        new.variant_set("a", current, desired)
        gauges = values(daemon.scrape(), "wva_", "current_replicas", "desired_replicas", "desired_ratio")
        assert gauges == (current, desired, ratio)
    old.variant_remove("a")
    new.variant_remove("a")
    assert "wva_" not in daemon.scrape().text


def test_controller_instance_labels_exactly_four_metrics(daemon, start_packs):
    record_autoscaler(start_packs(CONTROLLER_INSTANCE="blue"))
    labelled = {name for name, labels in daemon.scrape().samples if ("controller_instance", "blue") in labels}
    assert labelled == {
        "wva_current_replicas",
        "wva_desired_replicas",
        "wva_desired_ratio",
        "wva_replica_scaling_total",
    }


def test_the_tensor_pack(daemon, packs):
    record_tensor(packs)
    scrape, name = daemon.scrape(), "infermeter_tensor_{}".format
    for op, seconds, errors in (("add", 2e-6, 1), ("matmul", 1e-3, 0), ("dot", 3e-6, 0)):
        assert values(scrape, name(""), "operations_total", "errors_total", op=op) == (1, errors)
        assert count_and_sum(scrape, name("operation_duration_seconds"), op=op) == (1, seconds)
    assert scrape.find(name("backend_choices_total")) == [({"backend": "scalar"}, 1), ({"backend": "avx2"}, 2)]
    assert values(scrape, name("matmul_"), "flops_total", "seconds_total") == (2e6, 1e-3)
    assert count_and_sum(scrape, name("matmul_duration_seconds")) == (1, 1e-3)
    assert count_and_sum(scrape, name("dot_elements")) == (1, 4096)
    assert count_and_sum(scrape, name("backward_duration_seconds")) == (1, 5e-3)
    assert count_and_sum(scrape, name("backward_nodes")) == (1, 17)
    assert scrape.find(name("quantizations_total")) == [({"format": "q4"}, 1)]
    assert count_and_sum(scrape, name("compression_ratio"), format="q4") == (1, 4)
    assert scrape.find(name("memory_bytes")) == [({"pool": "weights"}, 1 << 40)]
    for kind, ends in (("operation", (1e-6, 0.01)), ("matmul", (1e-5, 0.1)), ("backward", (1e-4, 0.1))):
        edges = bounds(scrape, name(f"{kind}_duration_seconds"))
        assert (edges[0], edges[-1]) == ends


def test_resident_memory_is_the_kernels_figure(daemon, packs):
    packs.tensor_resident(times=2)
    pages = int(Path(f"/proc/{packs.process.pid}/statm").read_text().split()[1])
    resident = daemon.scrape()("infermeter_tensor_memory_bytes", pool="resident")
    assert resident == pytest.approx(pages * os.sysconf("SC_PAGESIZE"), rel=0.25)


def test_tensor_events_are_logged_with_their_details(start_daemon, packs):
    daemon = start_daemon("--log-level", "debug", "--log-format", "json")
    daemon.scrape()
    record_tensor(packs)
    packs.op_run("scalar", 0, T)
    packs.op_run("odd", T, T, *[-(1 << 63)] * 17)
    daemon.wait_for_log('"odd"')
    expected = [
        ("operation", {"op": "add", "shape": "2x30x400", "seconds": 2e-6}),
        ("backend", {"op": "add", "backend": "scalar"}),
        ("matmul", {"backend": "avx2", "m": 100, "n": 200, "k": 50, "seconds": 1e-3, "gflops_per_second": 2}),
        ("dot", {"backend": "avx2", "elements": 4096, "seconds": 3e-6}),
        ("backward", {"nodes": 17, "seconds": 5e-3}),
        ("quantization", {"format": "q4", "bytes_before": 4096, "bytes_after": 1024, "compression_ratio": 4}),
        ("error", {"op": "add", "reason": "shapes_differ", "level": "error"}),
        ("memory", {"pool": "weights", "bytes": 1 << 40}),
        ("operation", {"op": "scalar"}),
        ("operation", {"op": "odd", "shape": "x".join([str(-(1 << 63))] * 16), "rank": 17, "seconds": 0}),
    ]
    assert events(daemon, "tensor") == [{"level": "debug", "msg": f"tensor {msg}", **rest} for msg, rest in expected]


def test_only_errors_are_logged_by_default(start_daemon, packs):
    daemon = start_daemon("--log-format", "json")
    record_tensor(packs)
    daemon.wait_for_log("shapes_differ")
    assert [event["msg"] for event in events(daemon, "tensor")] == ["tensor error"]


def test_events_that_make_no_sense_are_counted_and_change_nothing(daemon, packs):
    def pack_samples():
        prefixes = ("kvcache_", "wva_", "infermeter_tensor_")
        return {key: value for key, value in daemon.scrape().samples.items() if key[0].startswith(prefixes)}

    record_all(packs)
    before = pack_samples()
    calls = [
        ("kvcache_admit", -1),
        ("kvcache_evict", -1),
        ("kvcache_lookup", 3, 4, 1, T, T),
        ("kvcache_lookup", 3, 1, 2, T, T),
        ("kvcache_lookup", -1, 0, 0, T, T),
        ("tokenizer_tokenize", "llama", -1, T, T),
        ("variant_set", "a", -1, 1),
        ("variant_set", "a", 1, -1),
        ("autoscaler_optimize", 3, 1, T, T),
        ("autoscaler_optimize", -1, 1, T, T),
        ("autoscaler_optimize", SUCCESS, -1, T, T),
        ("tensor_matmul", -2, -2, 2, T, T),
        ("tensor_dot", -1, T, T),
        ("tensor_backward", -1, T, T),
        ("tensor_quantize", 8, 0),
        ("tensor_quantize", 0, 8),
        ("tensor_memory", "weights", -1),
    ]
    for call in calls:
        packs.call(*call)
    assert pack_samples() == before
    assert daemon.scrape()("infermeter_records_invalid_total", reason="bad_value") == len(calls)


def test_bad_times_give_no_sample_but_the_event_counts(daemon, packs):
    for start, end in ((0, T), (T, 0), (T + 1, T)):
        packs.kvcache_lookup(1, 1, 1, start, end)
        packs.tensor_matmul(2, 2, 2, start, end)
    scrape = daemon.scrape()
    assert values(scrape, "kvcache_index_lookup_", "requests_total", "latency_seconds_count") == (3, 0)
    assert values(scrape, "infermeter_tensor_", "operations_total", "matmul_flops_total") == (3, 0)
    invalid = [scrape("infermeter_records_invalid_total", reason=reason) for reason in ("bad_value", "out_of_order")]
    assert invalid == [4, 2]


def test_a_name_too_long_to_keep_is_refused_and_not_cut(daemon, packs):
    packs.op_run("x" * 63, T, T)
    packs.op_run("y" * 64, T, T)
    scrape = daemon.scrape()
    assert scrape.find("infermeter_tensor_operations_total") == [({"op": "x" * 63}, 1)]
    assert scrape("infermeter_series_rejected_total") == 3


def test_a_full_ring_loses_no_count_and_keeps_gflops_true(start_daemon, start_packs):
    packs = start_packs(INFERMETER_RING_KB="16")
    packs.tensor_matmul(10, 10, 10, T, T + 250 * MS, times=1000)
    scrape = start_daemon().scrape()
    totals = values(scrape, "infermeter_tensor_", "operations_total", "matmul_flops_total", "matmul_seconds_total")
    assert totals == (1000, 2e6, 250)
    assert scrape("infermeter_tensor_matmul_duration_seconds_count") < 1000


def test_level_off_records_nothing(daemon, start_packs):
    packs = start_packs(INFERMETER_LEVEL="off")
    record_all(packs)
    packs.kvcache_admit(-1)
    packs.tensor_resident()
    scrape = daemon.scrape()
    assert scrape.ledger() == (0, 0, 0)
    assert values(scrape, "", "kvcache_index_admissions_total", "wva_desired_replicas") == (0, None)


def test_promtool_is_content(daemon, packs):
    record_all(packs)
    done = promtool("check", "metrics", text=daemon.scrape().text)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")


def pack_figures(daemon):
    """Those of the latest beat."""
    beat = wait_until(lambda: events(daemon, "beat"))[-1]
    return {key: value for key, value in beat.items() if "." in key}


def test_the_beat_carries_the_packs_in_use(start_daemon, packs):
    daemon = start_daemon("--beat", "50ms", "--log-format", "json")
    assert pack_figures(daemon) == {}
    record_kvcache(packs)
    kvcache = {
        "kvcache.admissions": 12,
        "kvcache.evictions": 5,
        "kvcache.lookups": 2,
        "kvcache.keys": 16,
        "kvcache.hits": 9,
        "kvcache.max_pod_hits": 7,
        "kvcache.latency_count": 2,
        "kvcache.latency_sum_seconds": 0.75,
        "kvcache.latency_mean_seconds": 0.375,
    }
    wait_until(lambda: pack_figures(daemon) == kvcache)

    record_autoscaler(packs)
    record_tensor(packs)
    packs.tensor_resident()
    everything = {
        **kvcache,
        "wva.current_replicas": 6,
        "wva.desired_replicas": 4,
        "wva.scalings": 3,
        "wva.models_processed": 5,
        "wva.optimization_mean_seconds": 0.5,
        "tensor.operations": 3,
        "tensor.matmul_flops": 2e6,
        "tensor.matmul_seconds": 0.001,
        "tensor.errors": 1,
        "tensor.memory_bytes": 1 << 40,
        "tensor.resident_bytes": daemon.scrape()("infermeter_tensor_memory_bytes", pool="resident"),
    }
    wait_until(lambda: pack_figures(daemon) == everything)


@pytest.fixture
def feed_example(channel):
    def feed(name, *lines):
        text = "".join(f"{line}\n" for line in lines)
        program = BUILD / "examples" / name
        return subprocess.check_output([program], input=text, env=environment(channel), text=True).splitlines()

    return feed


def test_the_router_example_sends_a_shared_prefix_to_one_pod(daemon, feed_example):
    shared = "You are a helpful assistant. Be brief. Go: "
    pods = feed_example("kvcache_router", shared + "one", "Something else altogether", shared + "two")
    assert pods == ["pod-0", "pod-1", "pod-0"]
    scrape = daemon.scrape()
    assert values(scrape, "kvcache_index_lookup_", "requests_total", "keys_total", "hits_total") == (3, 8, 3)
    assert scrape("kvcache_index_admissions_total") == 5


def test_the_autoscaler_example(daemon, feed_example):
    decisions = feed_example("autoscaler_loop", 25, 500, "junk", 10)
    assert decisions == ["0 -> 3 replicas", "3 -> 8 replicas", "not a load", "8 -> 1 replicas"]
    scrape = daemon.scrape()
    assert [scrape("wva_replica_scaling_total", direction=direction) for direction in ("up", "down")] == [2, 1]
    assert [count for _, count in scrape.find("wva_optimization_duration_seconds_count")] == [2, 1, 1]


def test_the_tensor_example_converges_or_says_why_not(daemon, run_program):
    assert float(run_program("examples/tensor_training").split()[-1]) < 1e-6
    totals = values(daemon.scrape(), "infermeter_tensor_", "operations_total", "matmul_flops_total", "errors_total")
    assert totals == (300, 100 * 2 * 256 * 32, 0)
    run_program("examples/tensor_training", 100)
    assert daemon.scrape()("infermeter_tensor_errors_total", op="dot") == 1
    daemon.wait_for_log("the loss is not finite")


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    "compiler", ["gcc -xc -std=c11", "clang -xc -std=c11", "g++ -xc++ -std=c++11", "clang++ -xc++ -std=c++11"]
)
@pytest.mark.parametrize("pack", ["kvcache", "autoscaler", "tensor"])
def test_each_pack_compiles_alone_without_a_warning(compiler, pack):
    flags = ["-D_DEFAULT_SOURCE", "-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-fsyntax-only", f"-I{BUILD}/include"]
    source = f"#include <infermeter/{pack}.h>\n"
    done = subprocess.run([*compiler.split(), *flags, "-"], input=source, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")
