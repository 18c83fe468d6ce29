"""Any order, any death: either side may start first, restart or be killed, and the totals stay right."""

import os
import signal
import subprocess
import time

import pytest

from harness import BUILD, segments, wait_until
from harness.common import environment


def test_the_producer_may_start_and_end_before_the_daemon(start_daemon, producer, channel):
    producer.add(producer.counter("c"), 5)
    producer.finish()
    scrape = start_daemon().scrape()
    assert (scrape("c"), scrape("infermeter_producer_exits_total", how="died"), segments(channel)) == (5, 1, [])


@pytest.mark.parametrize("end", ["kill", "stop"])
def test_a_restarted_daemon_finds_names_and_gauges_and_counts_nothing_twice(start_daemon, start_producer, end):
    producer = start_producer("m", env={"INFERMETER_RING_KB": "4"})
    counter, now = producer.counter("c"), time.monotonic_ns()
    producer.set(producer.gauge("g"), 9)
    producer.finished(0, now, now, now, now, now, 1, 1)
    producer.begin(0, 1, now)
    producer.add(counter, 1, times=1000)
    first = start_daemon()
    assert (first.scrape()("c"), first.scrape()("infermeter_requests_total")) == (1000, 1)
    getattr(first, end)()
    producer.add(counter, 1, times=700)
    second = start_daemon()
    assert (second.scrape()("c"), second.scrape()("g"), second.scrape().ledger()) == (700, 9, (700, 0, 0))
    producer.kill()
    requests = second.scrape().find("infermeter_requests_total")
    assert {labels["outcome"]: count for labels, count in requests if count} == {"abandoned": 1}


def test_a_backlog_of_unknown_age_makes_no_spike_in_the_rates(start_daemon, producer):
    producer.tokens(1)
    first = start_daemon()
    assert first.model()["tokens_per_second"] > 0
    first.stop()
    producer.tokens(1000)
    model = start_daemon().model()
    assert (model["generated_tokens"], model["tokens_per_second"]) == (1000, 0)


def test_a_dead_producer_is_drained_and_reaped_with_no_scrape(daemon, producer, channel):
    producer.add(producer.counter("c"), 3)
    producer.kill()
    wait_until(lambda: not segments(channel))
    assert daemon.scrape()("c") == 3


def test_closing_frees_the_segment_while_the_host_lives_on(daemon, producer, channel):
    counter = producer.counter("c")
    producer.add(counter, 3)
    producer.set(producer.gauge("g"), 1)
    producer.close()
    producer.add(counter, 100)
    scrape = daemon.scrape()
    assert (scrape("c"), scrape("g"), scrape("infermeter_producer_exits_total", how="closed")) == (3, None, 1)
    with open(f"/proc/{producer.process.pid}/maps") as maps:
        assert (segments(channel), channel in maps.read()) == ([], False)


def test_a_handle_may_be_closed_under_threads_that_record(daemon, start_host):
    start_host("close_under_threads", 50, env={"INFERMETER_RING_KB": "16"})
    scrape = daemon.scrape()
    assert (scrape("events"), scrape("infermeter_producers"), scrape("gauge")) == (50, 1, None)
    assert scrape("infermeter_segments_rejected_total") == 0


@pytest.mark.parametrize(
    ("position", "records", "applied"),
    [(0, 100, 100), (0, 300, 256), (4096 - 1608, 100, 100), (2**64 - 808, 100, 100)],
    ids=["plain", "full ring", "at the wrap", "past the integer limit"],
)
def test_a_kill_in_the_middle_of_a_record_leaves_the_records_before(start_daemon, channel, position, records, applied):
    command = [BUILD / "tests/hosts", "die_mid_record", str(position), str(records)]
    host = subprocess.run(command, env=environment(channel, {"INFERMETER_RING_KB": "4"}), check=False)
    scrape = start_daemon().scrape()
    assert host.returncode == -signal.SIGKILL
    assert (scrape("samples_count"), scrape("samples_sum")) == (applied, applied)
    assert scrape.ledger() == (applied, records - applied, 0)


@pytest.mark.parametrize("how", ["fork", "raw"])
def test_a_child_keeps_the_handles_and_inherits_no_counts_gauges_or_requests(daemon, start_host, how):
    start_host("forks", 20, how)
    scrape = daemon.scrape()
    assert (scrape("events"), scrape("samples_count"), scrape("gauge")) == (30, 30, 7)
    assert (scrape("infermeter_requests_total"), scrape("infermeter_requests_total", outcome="completed")) == (1, 1)
    assert (scrape("infermeter_producers"), scrape.ledger()[1:]) == (1, (0, 0))


@pytest.mark.unsanitized
def test_two_thousand_short_lives_add_up_and_leave_nothing(daemon, start_host, channel):
    host = start_host("forks", 2000, "fork", wait=False, env={"INFERMETER_RING_KB": "4"})
    seen = [0]

    def all_counted():
        seen.append(daemon.scrape()("events") or 0)
        return seen[-1] == 2010

    wait_until(all_counted, timeout=120)
    host.stdin.close()
    assert (host.wait(), seen) == (0, sorted(seen))
    wait_until(lambda: not segments(channel))
    assert daemon.scrape()("infermeter_segments_rejected_total") == 0


def test_a_fork_during_another_threads_registration_does_not_hang(daemon, run_program):
    run_program("tests/hosts", "forks_while_registering", 40, env={"INFERMETER_RING_KB": "4"})
    scrape = daemon.scrape()
    assert (scrape("events"), scrape("infermeter_segments_rejected_total")) == (40, 0)


def test_a_host_may_daemonise_and_close_every_descriptor(daemon, start_host):
    start_host("daemonise").wait()
    scrape = daemon.scrape()
    assert (scrape("events"), scrape("gauge"), scrape("infermeter_producers")) == (9, None, 1)


def test_a_library_that_recorded_may_be_unloaded(daemon, run_program):
    run_program("tests/hosts", "unload", BUILD / "tests/plugin.so")
    assert daemon.scrape()("events") == 33


def test_an_attached_segment_may_be_unlinked_or_renamed(daemon, start_producer, channel):
    for move in (os.unlink, lambda path: path.rename(f"{path}x")):
        producer = start_producer()
        counter = producer.counter("c")
        producer.add(counter, 1)
        daemon.scrape()
        move(*segments(channel))
        producer.add(counter, 1)
        assert daemon.scrape()("infermeter_producers") == 1
        producer.add(counter, 1)
        producer.kill()
    assert daemon.scrape()("c") == 6


def test_a_producer_may_live_in_other_pid_and_time_namespaces(daemon, start_producer, unshare, channel):
    here = start_producer("m")
    prefix = unshare("--pid", "--time", "--monotonic", "100000", "--fork", "--kill-child")
    away = start_producer("m", prefix=prefix)
    assert away.pid() == 1
    assert away.now() > here.now() + 99000 * 10**9
    away.mark(away.phase("p"), away.now())
    away.set(away.gauge("g"), 1)
    here.set(here.gauge("g"), 2)
    scrape = daemon.scrape()
    assert (scrape("infermeter_phase_duration_seconds_count"), scrape("g"), scrape("infermeter_producers")) == (1, 2, 2)
    away.kill()
    wait_until(lambda: len(segments(channel)) == 1)


@pytest.mark.long
@pytest.mark.unsanitized
def test_a_minute_of_silence_empties_the_window_and_nothing_else(daemon, producer):
    counter, histogram = producer.counter("c"), producer.histogram("h")
    producer.add(counter, 7)
    producer.observe(histogram, 1)
    producer.tokens(100)
    producer.publish(50, 1)
    producer.publish(0, 0)
    assert daemon.model()["scheduler"]["waiting_peak"] == 50
    started = time.monotonic()
    producer.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: time.sleep(0.5) or daemon.model()["tokens_per_second"] == 0, timeout=90)
    assert time.monotonic() - started > 50
    snapshot = daemon.snapshot()
    assert (len(snapshot["producers"]), snapshot["models"][0]["scheduler"]["waiting_peak"]) == (1, 0)
    assert [snapshot["series"][1][span]["max"] for span in ("since_start", "last_60s")] == [1, None]
    producer.process.send_signal(signal.SIGCONT)
    producer.add(counter, 1)
    assert daemon.scrape()("c") == 8
