"""The host comes first: the client never blocks it, prints, or brings it down."""

import errno
import os

import pytest

from harness import segments
from harness.segment import RING_BYTES, SegmentFile

# A sanitizer makes system calls, installs handlers and reads the clock on its own account.
plain = pytest.mark.unsanitized


@plain
def test_recording_makes_no_system_call_allocates_nothing_and_leaves_errno_alone(run_program, start_daemon):
    run_program("tests/confined", "silent")
    scrape = start_daemon().scrape()
    assert scrape("events") == 20000
    for total in ("preemptions", "requests_sent", "requests_received", "requests_refused", "nan_outputs"):
        assert scrape(f"infermeter_{total}_total") == 20000, total
    assert scrape("infermeter_records_dropped_total", reason="ring_full") > 0


@plain
def test_the_first_record_survives_a_sandbox_that_was_set_up_after_the_open(daemon, run_program):
    run_program("tests/confined", "sandboxed")
    assert daemon.scrape()("events") == 1


@plain
def test_opening_leaves_no_thread_handler_or_descriptor(run_program):
    run_program("tests/confined", "untouched")


@plain
def test_level_off_reads_no_clock_and_records_nothing_but_still_registers(run_program, daemon):
    assert int(run_program("tests/confined", "clocks", env={"INFERMETER_LEVEL": "OFF"})) == 0
    scrape = daemon.scrape()
    assert (scrape("events"), scrape.ledger()) == (0, (0, 0, 0))
    assert int(run_program("tests/confined", "clocks")) > 0


@plain
def test_a_null_handle_and_one_of_another_abi_do_nothing(run_program, daemon):
    run_program("tests/confined", "foreign")
    assert daemon.scrape().ledger() == (0, 0, 0)


@plain
def test_a_closed_handle_does_nothing(run_program, daemon):
    run_program("tests/confined", "closed")
    scrape = daemon.scrape()
    assert scrape.ledger() == (3, 0, 0)  # the calls before the close
    assert scrape("infermeter_requests_total") == scrape("infermeter_requests_total", outcome="abandoned") == 1


def own_shm(unshare, size):
    return [*unshare("--mount"), "sh", "-c", f'mount -t tmpfs -o size={size} tmpfs /dev/shm && exec "$@"', "sh"]


@plain
@pytest.mark.parametrize("host", ["crowded", "crowded_old_kernel"])
def test_no_room_in_shm_is_an_error_and_never_a_signal(run_program, unshare, host):
    too_small = run_program("tests/confined", host, prefix=own_shm(unshare, "64k"))
    assert too_small.split() == [str(errno.ENOSPC), str(errno.ENOSPC), "0"]
    filled_later = run_program("tests/confined", host, prefix=own_shm(unshare, "8m"))
    assert filled_later.split() == ["0", str(errno.ENOSPC), "1"]


@plain
def test_a_file_size_limit_is_an_error_and_not_a_signal(run_program, channel):
    run_program("tests/confined", "small_files")
    assert segments(channel) == []


@plain
@pytest.mark.parametrize(("host", "cause"), [("no_wipe_on_fork", "MADV_WIPEONFORK"), ("no_ofd_locks", "F_OFD_SETLK")])
def test_what_a_sandbox_lacks_is_named(run_program, channel, host, cause):
    assert cause in run_program("tests/confined", host)
    assert segments(channel) == []


def test_a_thousand_series_and_one_thread_take_under_2_mib(producer, channel, start_daemon):
    producer.many("histogram", "a_name_of_a_usual_length_seconds", 0, 1000)
    producer.observe(producer.histogram("h"), 1, times=32768)
    (segment,) = segments(channel)
    assert segment.stat().st_blocks * 512 <= 2 << 20
    assert start_daemon().scrape().ledger() == (33768, 0, 0)


def test_a_bad_channel_turns_the_handle_off_and_says_why(start_producer):
    producer = start_producer("m", env={"INFERMETER_CHANNEL": "../etc"})
    producer.add(producer.counter("c"), 1)
    assert (producer.error(), producer.now(), producer.finish()) == (errno.EINVAL, 0, 0)


@pytest.mark.parametrize(
    "setting",
    [
        "INFERMETER_LEVEL=loud",
        "INFERMETER_RING_KB=1M",
        "INFERMETER_GROUP=staff",
        "INFERMETER_LEVEL=\"off'",
        "INFERMETER_RING_KB=" + "9" * 40,
    ],
)
def test_a_bad_setting_is_reported_and_its_default_used(daemon, start_producer, setting):
    producer = start_producer("m", env=dict([setting.split("=")]))
    producer.tokens(1)
    scrape = daemon.scrape()
    assert (producer.error(), scrape("infermeter_generated_tokens_total")) == (errno.EINVAL, 1)
    assert scrape("infermeter_input_repaired_total", reason="setting") == 1


@pytest.mark.parametrize("written", ['"{}"', "'{}'", "{}\r", " {} ", "\ufeff{}", '\ufeff\t"{}" \r\n'])
def test_one_file_of_settings_means_the_same_to_both_sides(start_daemon, start_producer, channel, written):
    def settings(**values):
        return {f"INFERMETER_{name}": written.format(value) for name, value in values.items()}

    daemon = start_daemon(env=settings(CHANNEL=channel))
    producer = start_producer(
        "m", env=settings(CHANNEL=channel, LEVEL="lanes", RING_KB=8, GROUP=os.getegid(), LABELS="rank=3")
    )
    producer.tokens(1)
    (segment,) = segments(channel)
    assert (producer.error(), producer.level(), daemon.scrape()("infermeter_generated_tokens_total", rank="3")) == (
        0,
        2,
        1,
    )
    assert (SegmentFile(segment).get("I", RING_BYTES), segment.stat().st_mode & 0o777) == (8192, 0o660)


@pytest.mark.parametrize("nothing", ["", " ", '""', "\r"])
def test_an_empty_setting_is_unset(start_producer, nothing):
    producer = start_producer("m", env={f"INFERMETER_{name}": nothing for name in ("LEVEL", "RING_KB", "GROUP")})
    assert (producer.error(), producer.level()) == (0, 1)


def test_a_crash_loop_with_no_daemon_keeps_a_few_segments_and_reports_the_rest(start_producer, start_daemon, channel):
    survivor = start_producer()
    survivor.add(survivor.counter("survivor"), 1)
    for _ in range(30):
        producer = start_producer()
        producer.add(producer.counter("c"), 1)
        producer.kill()
    assert len(segments(channel)) == 10
    scrape = start_daemon().scrape()
    assert (scrape("survivor"), scrape("c"), scrape("infermeter_segments_discarded_total")) == (1, 9, 21)


def test_nothing_is_discarded_while_a_daemon_holds_the_channel(daemon, start_producer):
    daemon.pause()
    for _ in range(20):
        producer = start_producer()
        producer.add(producer.counter("c"), 1)
        producer.kill()
    daemon.resume()
    assert daemon.scrape()("c") == 20
