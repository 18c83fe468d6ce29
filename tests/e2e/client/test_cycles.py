"""Phases timed by the cycle counter, and by the clock where that cannot be trusted."""

import itertools
import json
import platform
import time
from functools import partial
from pathlib import Path

import pytest

from harness import BUILD, segments, wait_until
from harness.segment import SegmentFile

CLOCK_SOURCE = Path("/sys/devices/system/clocksource/clocksource0/current_clocksource")
IS_EMULATED = BUILD.name == "emulated"
COUNTER = "arch_sys_counter\n" if IS_EMULATED or platform.machine() == "aarch64" else "tsc\n"
IN_CYCLES = 1 << 63


@pytest.fixture
def pretend(unshare, tmp_path):
    """Gives a file with the name of the right clock source, and the words that show it to a daemon as the kernel's."""
    source = tmp_path / "source"
    source.write_text(COUNTER)
    return source, [*unshare("--mount"), "sh", "-c", f'mount --bind "$0" {CLOCK_SOURCE} && exec "$@"', source]


@pytest.fixture
def start_trusting(start_daemon, request):
    if not CLOCK_SOURCE.exists() or not (IS_EMULATED or CLOCK_SOURCE.read_text() == COUNTER):
        pytest.skip("this kernel does not keep time by the cycle counter")
    return partial(start_daemon, prefix=request.getfixturevalue("pretend")[1] if IS_EMULATED else ())


@pytest.fixture
def trusting(start_trusting):
    return start_trusting()


def time_a_phase(producer, name):
    """Returns the least and the most seconds that it can have taken, by the clock."""
    phase = producer.phase(name)
    before_start, start, after_start = producer.now(), producer.cycles_now(), producer.now()
    wait_until(lambda: producer.now() - after_start > 200_000_000)
    before_end, _, after_end = producer.now(), producer.cycles_mark(phase, start), producer.now()
    return (before_end - after_start) / 1e9, (after_end - before_start) / 1e9


def assert_length(daemon, name, least, most):
    scrape = daemon.scrape()
    assert scrape("infermeter_phase_duration_seconds_count", phase=name) == 1
    assert least * 0.999 <= scrape("infermeter_phase_duration_seconds_sum", phase=name) <= most * 1.001


def phases_in_trace(daemon):
    events = [event for event in json.loads(daemon.get("/trace"))["traceEvents"] if event["ph"] == "X"]
    return sorted((round(event["ts"] * 1000), round(event["dur"] * 1000), event["name"]) for event in events)


def test_the_counter_gives_the_clocks_length_and_place(trusting, producer):
    trusting.catch_up()
    assert producer.cycles_in_use()
    before = producer.now()
    least, most = time_a_phase(producer, "counted")
    producer.phase_span(producer.phase("around"), before, producer.now())
    assert_length(trusting, "counted", least, most)
    (outer_start, outer_length, outer), (start, length, inner) = phases_in_trace(trusting)
    assert (outer, inner) == ("around", "counted")
    assert start + length <= outer_start + outer_length


def test_it_reads_the_clock_until_a_daemon_comes_and_a_phase_may_span_that(producer, start_trusting):
    phase = producer.phase("p")
    before_start, start, after_start = producer.now(), producer.cycles_now(), producer.now()
    assert before_start <= start <= after_start
    assert not producer.cycles_in_use()
    daemon = start_trusting()
    daemon.catch_up()
    before_end, end, after_end = producer.now(), producer.cycles_mark(phase, start), producer.now()
    assert end >= IN_CYCLES
    assert_length(daemon, "p", (before_end - after_start) / 1e9, (after_end - before_start) / 1e9)


def test_a_new_daemon_converts_what_waited_for_it(producer, start_trusting):
    first = start_trusting()
    first.catch_up()
    first.kill()
    assert producer.cycles_in_use()
    least, most = time_a_phase(producer, "p")
    assert_length(start_trusting(), "p", least, most)


def test_a_producer_in_another_time_namespace(trusting, start_producer, unshare):
    producer = start_producer("m", prefix=unshare("--time", "--monotonic", "86400", "--fork", "--kill-child"))
    trusting.catch_up()
    assert producer.now() > time.monotonic_ns() + 86000 * 10**9
    assert_length(trusting, "p", *time_a_phase(producer, "p"))
    producer.cycles_mark(producer.phase("mixed"), producer.now())
    assert trusting.scrape()("infermeter_phase_duration_seconds_sum", phase="mixed") < 60


def test_phases_that_follow_each_other_meet_exactly_across_passes(trusting, producer):
    phase = producer.phase("p")
    trusting.catch_up()
    stamp = producer.cycles_now()
    for _ in range(30):
        stamp = producer.cycles_mark(phase, stamp)
        trusting.catch_up()
    spans = phases_in_trace(trusting)
    assert len(spans) == 30
    assert all(start + length == later[0] for (start, length, _), later in itertools.pairwise(spans))


def test_the_counter_is_given_up_when_the_kernel_gives_it_up(start_trusting, producer, pretend):
    source, prefix = pretend
    daemon = start_trusting(prefix=prefix)
    wait_until(producer.cycles_in_use)
    source.write_text("hpet\n")
    wait_until(lambda: not producer.cycles_in_use())
    assert_length(daemon, "p", *time_a_phase(producer, "p"))


def test_another_machines_counter_is_not_read(producer, channel):
    """As for a program that is emulated beside a native daemon."""
    segment = SegmentFile(*segments(channel))
    allowed = []
    for counter in (0, 1, 2, 3):
        segment.put("I", 72, counter)
        allowed.append(producer.cycles_in_use())
    assert allowed in ([0, 1, 0, 0], [0, 0, 1, 0])


def test_a_start_that_makes_no_sense_gives_no_sample(daemon, producer):
    phase = producer.phase("p")
    daemon.catch_up()
    producer.cycles_mark(phase, 0)
    producer.cycles_mark(phase, 2**64 - 1)
    producer.cycles_mark(phase, producer.cycles_now() + 10**13)
    scrape = daemon.scrape()
    assert (scrape.ledger(), scrape("infermeter_phase_duration_seconds_count")) == ((0, 0, 3), 0)
    assert scrape("infermeter_records_invalid_total", reason="zero_time") == 1


def test_level_off_reads_nothing(daemon, start_producer):
    producer = start_producer("m", env={"INFERMETER_LEVEL": "off"})
    daemon.catch_up()
    assert (producer.cycles_now(), producer.cycles_mark(producer.phase("p"), 5), producer.cycles_in_use()) == (0, 0, 0)
    assert daemon.scrape().ledger() == (0, 0, 0)
