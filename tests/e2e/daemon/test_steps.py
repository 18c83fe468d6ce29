"""Steps' batches and gaps, CPU wait, wide verifies, and rates across a restart."""

import os
import subprocess
import time

import pytest

from e2e.daemon.test_recorder import trace
from harness import segments

MS = 10**6


def test_a_batch_is_sampled_and_shown_on_its_step(daemon, producer):
    t = time.monotonic_ns() - 1000 * MS
    producer.batch(0, 1, 1)
    producer.step_begin(0, 9, t)
    producer.batch(0, -1, 1)
    producer.batch(0, 512, 1, 30, 4, 41000, 1024)
    producer.step_end(0, t + MS)
    producer.batch(0, 1, 1)
    steps = daemon.model()["steps"]
    loads = [("prefill", "tokens"), ("decode", "requests"), ("context", "tokens")]
    assert [steps[key]["since_start"][f"sum_{unit}"] for key, unit in loads] == [512, 30, 41000]
    assert [row[5] for row in trace(daemon)] == [{"sequence_length": 9, "prefill_tokens": 512, "decode_requests": 30}]
    invalid = {"bad_value": 1, "out_of_order": 1, "already_ended": 1}
    assert daemon.snapshot()["losses"]["by_reason"] == {"records_invalid": invalid}


@pytest.mark.parametrize("how", ["moving", "side_by_side"])
def test_gaps_follow_the_scheduler_and_not_the_thread(daemon, start_host, how):
    start_host(how, program="turns")
    gap = daemon.model()["steps"]["gap"]["since_start"]
    assert (gap["count"], gap["max_seconds"], gap["sum_seconds"]) == (296, 0.00008, pytest.approx(296 * 0.00008))


def test_wide_verifies_count_in_full(daemon, producer):
    producer.verify(128, 120, times=10)
    producer.verify(32, 8, times=10)
    speculation = daemon.model()["speculation"]
    assert speculation["since_start"]["acceptance_rate"] == 0.8
    assert speculation["accepted_at_depth"] == [20] * 8 + [10] * 56
    assert [row["drafted"] for row in speculation["by_width"]] == [32]
    producer.verify(4096, 4096)
    assert daemon.scrape().ledger() == (21, 0, 0)


def waited_seconds(pid):
    with open(f"/proc/{pid}/schedstat") as file:
        return int(file.read().split()[1]) / 1e9


def test_cpu_wait_is_what_the_kernel_says(daemon, producer, cleanup):
    if not os.path.exists("/proc/self/schedstat"):
        pytest.skip("this kernel has no /proc/PID/schedstat")
    pid, core = producer.process.pid, {min(os.sched_getaffinity(0))}
    hog = cleanup.enter_context(subprocess.Popen(["sh", "-c", "while :; do :; done"]))
    cleanup.callback(hog.kill)
    os.sched_setaffinity(hog.pid, core)
    os.sched_setaffinity(pid, core)
    outer = waited_seconds(pid)
    producer.sample_cpu_wait()
    inner = waited_seconds(pid)
    while waited_seconds(pid) - inner < 0.01:
        producer.now(times=200_000)
    inner = waited_seconds(pid) - inner
    producer.sample_cpu_wait()
    outer = waited_seconds(pid) - outer
    found = daemon.model()["cpu_wait"]["since_start"]
    assert (found["count"], inner - 1e-9 <= found["sum_seconds"] <= outer + 1e-9) == (2, True)


@pytest.mark.unsanitized
def test_with_no_proc_cpu_wait_is_absent_and_counted(daemon, start_producer, unshare):
    producer = start_producer("m", prefix=[*unshare("--mount"), "sh", "-c", 'mount -t tmpfs tmpfs /proc && exec "$0"'])
    producer.sample_cpu_wait()
    assert daemon.model()["cpu_wait"] is None
    assert daemon.scrape()("infermeter_records_dropped_total", reason="no_schedstat") == 1


@pytest.mark.parametrize("found_first", ["old", "new"])
def test_a_replica_that_starts_in_an_outage_makes_no_false_rate(start_daemon, start_producer, channel, found_first):
    first, old = start_daemon(), start_producer("m")
    old.tokens(1)
    first.catch_up()
    first.stop()
    (old_path,) = segments(channel)
    new = start_producer("m")
    (new_path,) = set(segments(channel)) - {old_path}
    for producer in (old, new):
        producer.tokens(5000)
    hidden = new_path if found_first == "old" else old_path
    hidden.rename(aside := hidden.with_name(f"aside-{channel}"))
    daemon = start_daemon()
    daemon.catch_up()
    before = time.monotonic()
    aside.rename(hidden)
    assert (daemon.model()["generated_tokens"], daemon.model()["tokens_per_second"]) == (10_000, 0)
    since = time.monotonic()
    new.tokens(100)
    shortest = time.monotonic() - since
    rate = daemon.model()["tokens_per_second"]
    assert 100 / (time.monotonic() - before + daemon.snapshot()["daemon"]["uptime_seconds"]) < rate < 100 / shortest
