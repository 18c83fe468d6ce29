"""Level `kernel` beside another profiler, and on releases of CUPTI with known faults."""

from pathlib import Path

import pytest

from harness import wait_until
from harness.cuda import ATTENTION, BUSY, LAUNCHES, MS, SAMPLED, SECONDS, SPANS, UP, losses, set_level
from harness.nvml import scrape_when, uuid

# The habits of doubles/kineto.h.
SUBSCRIBES, SETS_CLOCK, TAKES_BUFFERS = 1, 2, 4
OLDER_PYTORCH, NEWER_PYTORCH = SUBSCRIBES | SETS_CLOCK | TAKES_BUFFERS, SETS_CLOCK | TAKES_BUFFERS
STOPPED = "kernel tracing is not working"


def run_kernels(producer, count, ns=1000):
    producer.launch(1, ATTENTION, ns, times=count)
    producer.synchronize()


def wait_for_flushes(calls, count):
    before = len(calls())
    wait_until(lambda: len(calls()) >= before + count)


def wait_for_stop(daemon, cause):
    scrape = scrape_when(daemon, lambda scrape: scrape(UP) == 0)
    (line,) = daemon.wait_for_log(STOPPED)
    assert cause in line
    return scrape


def test_another_profilers_buffer_is_left_alone(daemon, start, channel):
    producer = start("lanes")
    producer.profile(TAKES_BUFFERS)
    run_kernels(producer, 5)
    set_level(channel, "kernel")
    assert wait_for_stop(daemon, "the buffers of another profiler")(LAUNCHES) is None
    producer.bracket(producer.lane("decode"), 1, MS)
    producer.synchronize()
    producer.collect()
    assert daemon.scrape()(SPANS) == 1


@pytest.mark.parametrize(
    ("habits", "cause"), [(OLDER_PYTORCH, "another profiler holds CUPTI"), (NEWER_PYTORCH, "a clock of its own")]
)
def test_a_profile_that_is_under_way_is_not_disturbed(daemon, start, channel, habits, cause):
    producer = start("lanes")
    producer.profile(habits)
    run_kernels(producer, 5)
    set_level(channel, "kernel")
    wait_for_stop(daemon, cause)
    run_kernels(producer, 7)
    assert (producer.profile(), daemon.scrape()(SECONDS)) == (12, None)


def test_the_clock_that_a_profile_left_behind_gives_no_figures(daemon, start, channel):
    producer = start("lanes")
    producer.profile(NEWER_PYTORCH)
    producer.profile()
    set_level(channel, "kernel")
    wait_for_stop(daemon, "until the process ends")
    run_kernels(producer, 5)
    producer.untrace()
    scrape = daemon.scrape()
    assert (scrape(SECONDS), scrape(SAMPLED)) == (None, None)


def test_we_yield_to_a_profile_that_starts_inside_a_window(daemon, start_tracing):
    producer = start_tracing()
    run_kernels(producer, 3, MS)
    scrape_when(daemon, lambda scrape: scrape(LAUNCHES) == 3)
    producer.profile(NEWER_PYTORCH)
    run_kernels(producer, 5, MS)
    wait_for_stop(daemon, "another profiler has started")
    run_kernels(producer, 7, MS)
    assert (producer.profile(), daemon.scrape()(SECONDS)) == (12, pytest.approx(0.003))


def test_an_older_pytorch_goes_without_kernels_until_we_let_go(daemon, start_tracing, channel):
    producer = start_tracing()
    profiled = []
    for level, up in (("kernel", 1), ("lanes", None)):
        set_level(channel, level)
        scrape_when(daemon, lambda scrape, up=up: scrape(UP) == up)
        producer.profile(OLDER_PYTORCH)
        run_kernels(producer, 5)
        profiled.append(producer.profile())
    assert (profiled, daemon.scrape()(LAUNCHES)) == ([0, 5], 5)


def test_tracing_is_not_left_on_for_a_tool_that_only_set_the_clock(daemon, start_tracing, calls):
    producer = start_tracing()
    producer.profile(SETS_CLOCK)
    run_kernels(producer, 1, MS)
    assert wait_for_stop(daemon, "a clock of its own")(SECONDS) is None

    def is_disabled():
        run_kernels(producer, 500)
        return calls()[-1][2] == "cuptiActivityDisable"

    wait_until(is_disabled)


def test_records_without_times_stop_the_tracing_and_the_sampled_time(daemon, start_tracing, calls):
    producer = start_tracing()
    run_kernels(producer, 40, ns=1)
    scrape = wait_for_stop(daemon, "gives kernels no times")
    assert (scrape(LAUNCHES), losses(scrape), calls()[-1][2]) == (None, {"bad_gpu_time": 40}, "cuptiUnsubscribe")


def test_time_is_not_sampled_until_a_record_vouches_for_it(daemon, start_tracing, calls):
    producer = start_tracing()
    producer.launch(1, ATTENTION, 1000)
    wait_for_flushes(calls, 2)
    held_at = daemon.scrape()(SAMPLED) or 0
    wait_for_flushes(calls, 3)
    assert (daemon.scrape()(SAMPLED) or 0) == held_at
    producer.synchronize()
    scrape_when(daemon, lambda scrape: (scrape(SAMPLED) or 0) > held_at + 0.2)


def test_one_good_record_does_not_vouch_for_the_time_of_many_lost_ones(daemon, start_tracing, calls):
    producer = start_tracing()

    def lose_records_for(flushes):
        until = len(calls()) + flushes
        wait_until(lambda: run_kernels(producer, 100, ns=3) or len(calls()) >= until)

    lose_records_for(2)
    held_at = daemon.scrape()(SAMPLED) or 0
    lose_records_for(20)
    run_kernels(producer, 1)
    producer.untrace()
    scrape = daemon.scrape()
    assert (scrape(LAUNCHES), scrape(SAMPLED) - held_at < 1) == (1, True)


def test_capturing_a_graph_and_then_idling_does_not_stop_the_tracing(daemon, start_tracing, calls):
    producer = start_tracing(INFERMETER_KERNEL_WINDOW_MS="100", INFERMETER_KERNEL_PERIOD_MS="100")
    producer.capture()
    for _ in range(4):  # windows with a launch and no record
        producer.launch(1, ATTENTION, 1000)
        wait_for_flushes(calls, 3)
    producer.finish_capture()
    # Silent windows are taken for a fault after 5 s.
    until = calls()[-1][1] + 5
    wait_until(lambda: calls()[-1][1] > until or STOPPED in daemon.log())
    assert daemon.scrape()(UP) == 1
    run_kernels(producer, 1)
    scrape_when(daemon, lambda scrape: scrape(LAUNCHES) == 1)


# A step that is under way when the tracer leaves may take one more.
@pytest.mark.parametrize(("version", "leaked_buffers", "up"), [("130101", (8, 9), 0), ("130300", (0,), 1)])
def test_the_leak_of_a_graph_with_memory_nodes_is_capped(daemon, start_tracing, version, leaked_buffers, up):
    producer = start_tracing(CUPTI_DOUBLE_VERSION=version)
    producer.capture_graph(100, memory_nodes=500)
    free_bytes = producer.free_gpu_bytes()
    producer.step(producer.lane("decode"), times=2500)
    scrape_when(daemon, lambda scrape: scrape(LAUNCHES) == 7500 if up else scrape(UP) == 0)
    assert (free_bytes - producer.free_gpu_bytes()) / 3_200_000 in leaked_buffers


@pytest.mark.parametrize(("version", "second_lane"), [("130001", "(unknown)"), ("130101", "second")])
def test_a_stale_correlation_id_never_puts_a_kernel_in_the_wrong_lane(daemon, start, channel, version, second_lane):
    producer = start("lanes", CUPTI_DOUBLE_VERSION=version)
    producer.capture_graph(1000)
    for lane in ("first", "second"):
        set_level(channel, "kernel")
        scrape_when(daemon, lambda scrape: scrape(UP) == 1)
        producer.step(producer.lane(lane))
        set_level(channel, "lanes")
        scrape = scrape_when(daemon, lambda scrape: scrape(UP) is None)
    assert [scrape(LAUNCHES, lane=lane) for lane in ("first", second_lane)] == [3, 3]
    assert len(daemon.wait_for_log("kernel tracing has started")) == 1


@pytest.mark.parametrize(("version", "warning"), [("28", "deadlock"), ("130001", "lose the lanes"), ("130300", None)])
def test_the_version_is_logged_with_its_known_fault(daemon, start_tracing, version, warning):
    start_tracing(CUPTI_DOUBLE_VERSION=version)
    (line,) = daemon.wait_for_log("kernel tracing has started")
    assert version in line
    assert warning in line if warning else "old CUPTI" not in line


def test_two_gpus_are_busy_each_for_itself(daemon, start_tracing):
    producer = start_tracing()
    producer.launch_on_two_gpus(4 * MS)
    scrape = scrape_when(daemon, lambda scrape: scrape(LAUNCHES) == 2)
    each = [scrape("infermeter_gpu_device_busy_seconds_total", gpu_uuid=uuid(gpu), lane="(none)") for gpu in (0, 1)]
    assert (each, scrape(BUSY)) == ([0.004, 0.004], 0.008)


@pytest.mark.parametrize(("driver", "major"), [("12080", 12), ("13000", 13), ("14000", 13)])
def test_cupti_is_chosen_by_the_drivers_version(start_tracing, driver, major):
    producer = start_tracing(CUDA_DOUBLE_VERSION=driver)
    mapped = Path(f"/proc/{producer.process.pid}/maps").read_text().split()
    assert {Path(word).name for word in mapped if "libcupti" in word} == {f"libcupti.so.{major}"}


def test_a_driver_that_is_too_old_is_named(daemon, start):
    start("kernel", CUDA_DOUBLE_VERSION="11080")
    wait_for_stop(daemon, "older than CUDA 12")
