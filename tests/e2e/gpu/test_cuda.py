"""Levels `lanes` and `kernel`: the real header, CUPTI library and daemon, on the stand-in driver."""

import errno
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from harness import BUILD, REPOSITORY, promtool, wait_until
from harness.common import environment
from harness.cuda import (
    ALWAYS_TRACING,
    ATTENTION,
    BUSY,
    CUDA_DRIVER,
    CUPTI_LIBRARY,
    KERNELS,
    LAUNCHES,
    MS,
    SAMPLED,
    SECONDS,
    SPAN_SECONDS,
    SPANS,
    UP,
    losses,
    set_level,
)
from harness.nvml import DOUBLES, NvmlScript, scrape_when
from harness.tool import TOOL, tool_environment

CUDA_HOME = Path(os.environ.get("INFERMETER_TEST_CUDA_HOME", "/usr/local/cuda"))
REAL_CUPTI = Path(os.environ.get("INFERMETER_TEST_CUPTI", CUDA_HOME / "lib64/libcupti.so"))


def test_a_span_is_collected_only_once_the_gpu_has_finished_it(daemon, start):
    producer = start("lanes")
    prefill, decode = producer.lane("prefill"), producer.lane("decode")
    assert producer.lane("prefill") == prefill
    producer.begin(prefill, 1)
    producer.launch(1, ATTENTION, 8 * MS)
    producer.bracket(decode, 2, 2 * MS, times=3)
    producer.end(prefill)
    producer.collect()
    assert daemon.scrape()(SPANS) == 0
    producer.synchronize()
    producer.collect(times=2)
    scrape = daemon.scrape()
    assert [(scrape(SPANS, lane=lane), scrape(SPAN_SECONDS, lane=lane)) for lane in ("prefill", "decode")] == [
        (1, 0.008),
        (3, pytest.approx(0.006)),
    ]
    assert losses(scrape) == {}


def test_an_empty_pool_drops_and_counts_and_then_recovers(daemon, start):
    producer = start("lanes")
    lane = producer.lane("decode")
    producer.bracket(lane, 1, 1000, times=300)
    producer.synchronize()
    producer.bracket(lane, 1, 1000, times=2)
    producer.synchronize()
    producer.close_cuda()
    scrape = daemon.scrape()
    assert (scrape(SPANS), losses(scrape)) == (258, {"gpu_pool_empty": 44})


def test_a_capture_is_neither_bracketed_nor_spoiled(daemon, start):
    producer = start("lanes")
    lane, outer = producer.lane("decode"), producer.lane("outer")
    producer.bracket(lane, 2, MS)
    producer.synchronize()
    producer.begin(outer, 1)
    producer.capture()
    producer.collect()
    producer.bracket(lane, 1, 3 * MS)
    producer.begin(lane, 0)
    producer.end(lane)
    producer.end(outer)
    producer.finish_capture()
    producer.step(lane)
    producer.collect()
    scrape = daemon.scrape()
    assert (scrape(SPANS), scrape(SPAN_SECONDS), losses(scrape)) == (2, pytest.approx(0.004), {"gpu_capturing": 3})


def test_unbalanced_brackets_are_counted_logged_once_and_leak_no_pair(daemon, start):
    producer = start("lanes")
    lane = producer.lane("decode")
    producer.end(lane)
    producer.begin(lane, 1, times=300)
    producer.end(lane)
    producer.begin(77, 1)
    assert producer.lane("x" * 128) == 0
    producer.synchronize()
    producer.collect()
    scrape = daemon.scrape()
    assert (scrape(SPANS), losses(scrape)) == (1, {"unbalanced_bracket": 300, "bad_handle": 1})
    assert scrape("infermeter_series_rejected_total", reason="bad_argument") == 1
    assert len(daemon.wait_for_log("unbalanced_bracket")) == 1


@pytest.mark.parametrize("call", ["cuEventRecord", "cuStreamIsCapturing", "cuEventQuery", "cuCtxGetDevice"])
def test_a_refused_driver_call_drops_and_counts(daemon, start, call):
    producer = start("lanes", CUDA_DOUBLE_REFUSE=call)
    producer.bracket(producer.lane("decode"), 1, 1000, times=300)
    producer.synchronize()
    producer.collect()
    scrape = daemon.scrape()
    assert (scrape(SPANS), losses(scrape)) == (0, {"gpu_call_failed": 300})


def test_brackets_follow_the_level_even_when_it_changes_inside_one(daemon, start, channel):
    producer = start("basic")
    lane = producer.lane("decode")
    producer.bracket(lane, 1, MS)
    producer.begin(lane, 1)
    set_level(channel, "lanes")
    producer.end(lane)
    producer.bracket(lane, 1, 2 * MS)
    producer.synchronize()
    producer.collect()
    producer.begin(lane, 1)
    set_level(channel, "off")
    producer.end(lane)
    producer.synchronize()
    producer.collect()
    scrape = daemon.scrape()
    assert (scrape(SPANS), scrape(SPAN_SECONDS), losses(scrape), scrape(UP)) == (1, 0.002, {}, None)
    assert "libcupti" not in Path(f"/proc/{producer.process.pid}/maps").read_text()


@pytest.mark.unsanitized
@pytest.mark.parametrize("compiler", ["gcc -std=gnu11", "clang++ -std=c++11 -x c++"])
def test_the_header_needs_no_toolkit_and_survives_a_missing_driver(no_gpu, compiler, tmp_path, daemon, run_program):
    strict = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion", "-Wundef", "-Werror"]
    source, program = REPOSITORY / "tests/e2e/gpu/no_toolkit.c", tmp_path / "user"
    subprocess.run([*compiler.split(), *strict, f"-I{BUILD}/include", source, "-o", program, "-ldl"], check=True)
    assert "no CUDA driver" in run_program(program, env={"INFERMETER_LEVEL": "lanes"})
    scrape = daemon.scrape()
    assert (scrape("infermeter_generated_tokens_total"), losses(scrape)) == (3, {"gpu_call_failed": 3})
    # NVIDIA's stub has every symbol of the real driver, so getting further proves the names that we look up.
    if (stub := CUDA_HOME / "lib64/stubs/libcuda.so").exists():
        (tmp_path / "libcuda.so.1").symlink_to(stub)
        assert "no CUDA context" in run_program(program, env={"LD_LIBRARY_PATH": str(tmp_path)})


@pytest.mark.parametrize("mig_slice", ["0", "3"])
def test_energy_is_joined_by_uuid_and_not_by_index(start_daemon, start, tmp_path, mig_slice):
    nvml = NvmlScript(tmp_path)
    nvml.write({"count": 2, "1.slices": 7, "0.power": 0, "1.power": 300000, "0.utilization": 0})
    daemon = start_daemon("--gpu-interval", "100ms", env=nvml.environment)
    producer = start("basic", CUDA_DOUBLE_GPU="1", CUDA_DOUBLE_SLICE=mig_slice)
    scrape_when(daemon, lambda scrape: scrape("infermeter_model_energy_joules_total"))
    producer.begin_request()
    scrape_when(daemon, lambda scrape: scrape("infermeter_energy_joules_total", use="requests") > 100)
    producer.end_request()
    scrape = scrape_when(daemon, lambda scrape: scrape("infermeter_request_energy_joules_count"))
    assert scrape("infermeter_request_energy_joules_sum") > 100


@pytest.mark.parametrize("iterator", ["stand-in", pytest.param("real", marks=pytest.mark.unsanitized)])
def test_kernels_are_counted_by_lane_and_name_through_graph_replays(daemon, start_tracing, iterator):
    producer = start_tracing(**({"CUPTI_DOUBLE_ITERATOR": str(REAL_CUPTI)} if iterator == "real" else {}))
    decode, prefill = producer.lane("decode"), producer.lane("prefill")
    producer.capture_graph(MS)
    producer.step(decode, times=10)
    producer.bracket(prefill, 1, 20_000, times=1000)
    producer.launch(2, "plain_c", 5000)
    producer.synchronize()
    scrape = scrape_when(daemon, lambda scrape: scrape(LAUNCHES) == 1031)
    assert [scrape(LAUNCHES, lane="decode", kernel=kernel) for kernel in KERNELS] == [10, 10, 10]
    assert [scrape(name, lane="decode") for name in (SECONDS, BUSY)] == pytest.approx([0.03, 0.03])
    assert promtool("check", "metrics", text=scrape.text).returncode == 0
    gpu = daemon.model()["gpu"]
    assert gpu["tracing_up"] is True
    assert gpu["lane_busy_seconds"] == pytest.approx({"decode": 0.03, "prefill": 0.02, "(none)": 5e-6})
    assert [gpu["kernels"][0], gpu["kernels"][-1]] == [
        {"lane": "prefill", "kernel": "attention", "seconds": pytest.approx(0.02), "launches": 1000},
        {"lane": "(none)", "kernel": "plain_c", "seconds": 5e-6, "launches": 1},
    ]


def test_busy_time_is_a_union_and_a_launch_belongs_to_the_innermost_lane(daemon, start_tracing):
    producer = start_tracing()
    outer, inner = producer.lane("outer"), producer.lane("inner")
    producer.begin(outer, 1)
    producer.launch(1, ATTENTION, 3 * MS)
    producer.bracket(inner, 1, 2 * MS)
    producer.launch(1, ATTENTION, MS)
    producer.launch(2, ATTENTION, 4 * MS)
    producer.end(outer)
    producer.synchronize()
    producer.collect()
    scrape = scrape_when(daemon, lambda scrape: scrape(LAUNCHES) == 4)
    assert [scrape(name, lane="outer") for name in (SECONDS, SPAN_SECONDS, BUSY)] == pytest.approx([8e-3, 6e-3, 5e-3])
    assert scrape(BUSY, lane="inner") == 0.002


def test_bad_and_lost_records_are_counted_and_never_observed(daemon, start_tracing):
    producer = start_tracing()
    for fault in (1, 1, 2, 3, 3, 3, 3, 1000):
        producer.launch(1, ATTENTION, fault)
    producer.synchronize()
    producer.untrace()
    scrape = daemon.scrape()
    assert (scrape(LAUNCHES), scrape(SECONDS), losses(scrape)) == (1, 1e-6, {"bad_gpu_time": 3, "gpu_trace": 4})


def test_names_are_demangled_shortened_and_bounded(daemon, start_tracing):
    producer = start_tracing(INFERMETER_KERNEL_NAMES="5")
    for name in ("_ZN4vllm8rms_normIfLi8EEEvPT_PFviE", "f", "_Zbroken", "x" * 300 + "a", "x" * 300 + "b"):
        producer.launch(1, name, 1000)
    producer.synchronize()
    scrape_when(daemon, lambda scrape: scrape(LAUNCHES) == 5)
    for name in ("late_1", "late_2", "f"):
        producer.launch(1, name, 1000)
    producer.synchronize()
    scrape = scrape_when(daemon, lambda scrape: scrape(LAUNCHES) == 8)
    counts = {labels["kernel"]: count for labels, count in scrape.find(LAUNCHES)}
    assert [counts.pop(name) for name in ("vllm::rms_norm<float, 8>", "f", "_Zbroken", "(overflow)")] == [1, 2, 1, 2]
    assert [(len(name), name[186:191]) for name in counts] == [(199, "xx...")] * 2
    assert len(daemon.wait_for_log("INFERMETER_KERNEL_NAMES")) == 1


def test_three_start_and_stop_cycles_with_a_live_graph(daemon, start, channel, calls):
    producer = start("basic")
    lane = producer.lane("decode")
    producer.capture_graph(1000)
    for cycle in (1, 2, 3):
        set_level(channel, "kernel")
        scrape_when(daemon, lambda scrape: scrape(UP) == 1)
        producer.step(lane, times=10)
        set_level(channel, "lanes")
        assert scrape_when(daemon, lambda scrape: scrape(UP) is None)(LAUNCHES) == 30 * cycle
        assert calls()[-1][2] == "cuptiUnsubscribe"
        producer.step(lane, times=10)
    assert (producer.trace(), losses(daemon.scrape())) == (errno.EBUSY, {})


def test_windows_are_short_and_come_at_jittered_intervals(daemon, start_tracing, calls):
    producer = start_tracing(INFERMETER_KERNEL_WINDOW_MS="10", INFERMETER_KERNEL_PERIOD_MS="110")

    def times_of(call):
        return [at for _, at, name in calls() if name == call]

    wait_until(lambda: len(times_of("cuptiActivityDisable")) >= 14)
    producer.untrace()
    opens, closes = times_of("cuptiActivityEnable"), times_of("cuptiActivityDisable")
    rests = [later - close for close, later in zip(closes, opens[1:], strict=False)]
    traced = sum(close - opened for opened, close in zip(opens, closes, strict=True))
    assert 0.05 <= min(rests) < max(rests) - 0.02
    assert 0.01 * (len(opens) - 1) <= daemon.scrape()(SAMPLED) < traced + sum(rests) / 2


@pytest.mark.parametrize(
    ("settings", "cause", "last_call"),
    [
        ({"CUPTI_DOUBLE_REFUSE": "cuptiSubscribe:39"}, "another profiler holds CUPTI", ["cuptiSubscribe"]),
        ({"CUPTI_DOUBLE_REFUSE": "cuptiActivityEnable:999"}, "cuptiActivityEnable failed", ["cuptiUnsubscribe"]),
        ({"CUPTI_DOUBLE_REFUSE": "cuptiActivityFlushAll:999"}, "cuptiActivityFlushAll failed", ["cuptiUnsubscribe"]),
        ({"INFERMETER_CUPTI_LIBRARY": "/nowhere/libcupti.so"}, "/nowhere/libcupti.so", []),
    ],
)
def test_when_cupti_refuses_we_stand_back_say_so_once_and_lanes_still_flow(
    daemon, start, calls, settings, cause, last_call
):
    producer = start("kernel", **settings)
    scrape_when(daemon, lambda scrape: scrape(UP) == 0)
    producer.bracket(producer.lane("decode"), 1, 250 * MS)  # long enough for a retry, if there were one
    producer.synchronize()
    producer.collect()
    assert (daemon.scrape()(SPANS), daemon.model()["gpu"]["tracing_up"]) == (1, False)
    names = [name for _, _, name in calls()]
    assert (names[-1:], names.count("cuptiSubscribe")) == (last_call, len(last_call))
    assert len(daemon.wait_for_log(cause)) == 1


@pytest.mark.parametrize(("fault", "cause"), [("silent", "launches give no records"), ("fatal", "fatal error")])
def test_tracing_that_stops_working_says_so(daemon, start_tracing, fault, cause):
    producer = start_tracing(
        CUPTI_DOUBLE_FAULT=fault, INFERMETER_KERNEL_WINDOW_MS="500", INFERMETER_KERNEL_PERIOD_MS="500"
    )

    def launch_and_look(scrape):
        producer.launch(1, ATTENTION, 1000)
        return scrape(UP) == 0

    sampled_before = scrape_when(daemon, lambda scrape: scrape(SAMPLED))(SAMPLED)
    assert scrape_when(daemon, launch_and_look)(SAMPLED) < sampled_before + 2.5
    assert len(daemon.wait_for_log(cause)) == 1


def test_a_bad_setting_is_named_and_its_default_is_used(daemon, start_tracing):
    start_tracing(INFERMETER_KERNEL_NAMES="-1")
    assert "was ignored" in daemon.wait_for_log("INFERMETER_KERNEL_NAMES")[0]


def test_the_librarys_settings_as_people_save_them(toolkit, daemon, channel):
    values = {
        "MODEL": "theirs",
        "NVTX_LANES": "prefill,decode",
        "CUPTI_LIBRARY": next(DOUBLES.glob("libcupti.so*")),
        "KERNEL_WINDOW_MS": "1.5e+06",
        "KERNEL_PERIOD_MS": "1000",
    }
    settings = {
        **dict.fromkeys(["CUDA_INJECTION64_PATH", "NVTX_INJECTION64_PATH"], str(CUPTI_LIBRARY)),
        **{f"INFERMETER_{name}": f'\ufeff "{value}" \r' for name, value in values.items()},
        "LD_LIBRARY_PATH": str(DOUBLES),
        "INFERMETER_KERNEL_NAMES": "''\r",
        "INFERMETER_LEVEL": "kernel",
    }
    command = [CUDA_DRIVER.with_name("unmodified"), "2"]
    with subprocess.Popen(command, env=environment(channel, settings), stdin=subprocess.PIPE):
        scrape_when(daemon, lambda scrape: scrape(UP) == 1)
    scrape = daemon.scrape()
    assert [scrape(LAUNCHES, model_name="theirs", lane=lane) for lane in ("prefill", "decode")] == [6, 60]
    assert "was ignored" not in daemon.log()


def test_a_forked_child_makes_no_cuda_or_cupti_call_and_exits(daemon, start_tracing, calls):
    producer = start_tracing()
    lane = producer.lane("decode")
    producer.bracket(lane, 1, 1000)
    assert producer.fork(lane) == 0
    producer.synchronize()
    scrape_when(daemon, lambda scrape: scrape(LAUNCHES) == 1)
    assert {pid for pid, _, _ in calls()} == {producer.process.pid}


@pytest.mark.parametrize(
    ("listed", "expected"),
    [("", {"request": 66}), ("decode,layers,prefill", {"decode": 60, "layers": 4, "prefill": 2})],
)
def test_injected_into_an_unmodified_program_it_takes_lanes_from_nvtx(toolkit, daemon, channel, listed, expected):
    settings = {
        **dict.fromkeys(["CUDA_INJECTION64_PATH", "NVTX_INJECTION64_PATH"], str(CUPTI_LIBRARY)),
        **ALWAYS_TRACING,
        "LD_LIBRARY_PATH": str(DOUBLES),
        "INFERMETER_MODEL": "theirs",
        "INFERMETER_NVTX_LANES": listed,
    }
    command = [CUDA_DRIVER.with_name("unmodified"), "2"]
    with subprocess.Popen(command, env=environment(channel, settings), stdin=subprocess.PIPE) as program:
        scrape_when(daemon, lambda scrape: scrape("infermeter_producers") == 1)
        assert "libcupti" not in Path(f"/proc/{program.pid}/maps").read_text()
        set_level(channel, "kernel")
        scrape_when(daemon, lambda scrape: scrape(UP) == 1)
    scrape = daemon.scrape()
    assert program.returncode == 0
    assert {lane: scrape(LAUNCHES, model_name="theirs", lane=lane) for lane in expected} == expected
    assert (scrape(LAUNCHES), scrape("infermeter_producer_exits_total", how="closed")) == (66, 1)


@pytest.mark.unsanitized
def test_the_real_cupti_with_no_driver_is_reported_and_does_no_harm(toolkit, no_gpu, daemon, channel):
    script = f"import ctypes, sys; ctypes.CDLL('{CUPTI_LIBRARY}').InitializeInjection(); sys.stdin.read()"
    settings = environment(channel, {"INFERMETER_LEVEL": "kernel"})
    with subprocess.Popen([sys.executable, "-c", script], env=settings, stdin=subprocess.PIPE) as program:
        scrape_when(daemon, lambda scrape: scrape(UP) == 0)
        daemon.wait_for_log("cuptiSubscribe failed with CUPTI error")
    assert program.returncode == 0


def run_traced(tool, *command, **settings):
    settings = {"LD_LIBRARY_PATH": str(DOUBLES), **ALWAYS_TRACING, **settings}
    options = {"env": tool_environment(tool.channel, tool.folder, settings), "text": True}
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen([TOOL, "run", "--trace-kernels", *command], **pipes, **options)


def test_run_injects_the_tracer(toolkit, daemon, tool):
    settings = {"INFERMETER_MODEL": "theirs", "INFERMETER_NVTX_LANES": "prefill,decode"}
    with run_traced(tool, CUDA_DRIVER.with_name("unmodified"), "2", **settings) as run:
        scrape_when(daemon, lambda scrape: scrape(UP) == 1)
        run.communicate()
    assert (run.returncode, daemon.scrape()(LAUNCHES, model_name="theirs", lane="decode")) == (0, 60)


@pytest.mark.parametrize(
    ("settings", "seen", "complaint"),
    [
        ({"INFERMETER_LEVEL": "basic"}, f"{CUPTI_LIBRARY.resolve()},,basic", False),
        ({"CUDA_INJECTION64_PATH": "/nsight.so"}, "/nsight.so,,", True),
    ],
)
def test_run_keeps_the_users_level_and_the_users_own_tool(toolkit, daemon, tool, settings, seen, complaint):
    script = 'printf %s "$CUDA_INJECTION64_PATH,$NVTX_INJECTION64_PATH,$INFERMETER_LEVEL"'
    out, errors = run_traced(tool, "sh", "-c", script, **settings).communicate()
    assert (out, "names another tool" in errors) == (seen, complaint)


def test_with_no_tracer_installed_run_says_so_and_runs_the_command(daemon, tool, tmp_path):
    alone = shutil.copy(TOOL, tmp_path)
    command = [alone, "run", "--trace-kernels", "sh", "-c", "exit 7"]
    done = subprocess.run(
        command, env=tool_environment(tool.channel, tmp_path), capture_output=True, text=True, check=False
    )
    assert (done.returncode, "has no libinfermeter-cupti.so" in done.stderr) == (7, True)
