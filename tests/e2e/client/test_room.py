"""The client leaves /dev/shm to the host, and uses the rings of ended threads again."""

import errno
import subprocess

import pytest

from harness import BUILD
from harness.common import environment
from harness.segment import FIRST_RING, RING_BYTES, RING_COUNT

# A sanitizer needs larger stacks, and far more memory for this many threads and processes.
pytestmark = pytest.mark.unsanitized
MIB = 1 << 20
RING_STRIDE, THREAD_ID = 44, 20


@pytest.fixture
def start_crowd(shm, channel, cleanup):
    """Starts a scenario of programs/crowd.c, and returns the numbers that it prints before it is ready."""

    def start(*arguments):
        command = [*shm.prefix, BUILD / "tests/crowd", *map(str, arguments)]
        host = subprocess.Popen(command, env=environment(channel), stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        cleanup.enter_context(host)
        return [int(line) for line in iter(host.stdout.readline, b"ready\n")]

    return start


@pytest.mark.parametrize("kind", ["workers", "handles"])
@pytest.mark.parametrize(("count", "least_free"), [(64, 13 * MIB), (200, 4 * MIB)])
def test_every_producer_is_counted_and_the_host_keeps_its_share(
    shm, start_crowd, start_daemon, kind, count, least_free
):
    start_crowd(kind, count)
    scrape = start_daemon(prefix=shm.prefix).scrape()
    assert (scrape("events"), scrape("alive"), scrape("infermeter_generated_tokens_total")) == (count, count, 3 * count)
    assert scrape("samples_count") + scrape("infermeter_records_dropped_total") == count
    assert shm.free() >= least_free


def test_rings_shrink_with_the_room_and_stop_at_a_quarter(shm, start_producer):
    sizes = []
    for free in (40 * MIB, 28 * MIB, 17 * MIB + MIB // 2):
        shm.fill_to(free)
        producer = start_producer("m", prefix=shm.prefix)
        (segment,) = shm.segments()
        sizes.append((producer.error(), segment.get("I", RING_BYTES) >> 10))
        segment.path.unlink()
    assert sizes == [(0, 1024), (0, 512), (0, 64)]


def test_threads_leave_a_quarter_free_and_share_the_last_ring(shm, start_crowd, start_daemon):
    start_crowd("waves", 1, 100, "libc")
    scrape = start_daemon(prefix=shm.prefix).scrape()
    assert 16 * MIB <= shm.free() < 18 * MIB
    assert scrape("infermeter_step_duration_seconds_count") + scrape("infermeter_records_dropped_total") == 40001
    assert not scrape("infermeter_records_dropped_total", reason="no_ring")


def test_with_no_ring_totals_and_gauges_still_arrive(shm, start_producer, start_daemon):
    shm.fill_to(16 * MIB)
    producer = start_producer("m", prefix=shm.prefix)
    producer.add(producer.counter("c"), 2, times=5)
    producer.set(producer.gauge("g"), 7)
    producer.tokens(3)
    producer.observe(producer.histogram("h"), 1, times=4)
    scrape = start_daemon(prefix=shm.prefix).scrape()
    assert (scrape("c"), scrape("g"), scrape("infermeter_generated_tokens_total")) == (10, 7, 3)
    assert (scrape("infermeter_records_dropped_total", reason="no_ring"), scrape.ledger()) == (4, (6, 4, 0))
    assert (producer.error(), shm.free()) == (errno.ENOSPC, 16 * MIB - 65536)
    assert not scrape("infermeter_input_repaired_total")


def test_nothing_takes_the_last_sixteenth(shm, start_producer):
    shm.fill_to(4 * MIB + 2 * 65536)
    growing = start_producer("m", prefix=shm.prefix)
    growing.many("counter", "c", 0, 5000)
    assert (growing.counter("one_more", n="x" * 100), shm.free()) == (0, 4 * MIB)
    late = start_producer("m", prefix=shm.prefix)
    assert (late.error(), late.now(), shm.free(), len(shm.segments())) == (errno.ENOSPC, 0, 4 * MIB, 1)


# 32 threads fit, 100 use up the room, and 300 the table of threads too.
@pytest.mark.parametrize("ended", [32, 100, 300])
@pytest.mark.parametrize("stacks", ["libc", "same", "other", "unmapped"])
def test_threads_that_follow_ended_ones_each_get_a_ring(shm, start_crowd, start_daemon, ended, stacks):
    thread_ids = start_crowd("waves", ended, 8, stacks)
    (segment,) = shm.segments()
    rings = [FIRST_RING + i * segment.get("I", RING_STRIDE) for i in range(segment.get("I", RING_COUNT))]
    assert len(thread_ids) == 8
    assert set(thread_ids) <= {segment.get("I", ring + THREAD_ID) for ring in rings}
    scrape = start_daemon(prefix=shm.prefix).scrape()
    dropped = scrape("infermeter_records_dropped_total")
    assert scrape("infermeter_step_gap_seconds_count") == 8 * 399
    assert scrape("infermeter_step_duration_seconds_count") + dropped == ended + 8 * 400
    assert dropped == 0 or ended > 32  # only where the first wave met on the shared ring


def test_a_thread_at_an_ended_ones_address_keeps_the_ring(start_crowd):
    assert start_crowd("successor") == []


def test_a_new_thread_gets_a_ring_however_many_were_turned_away(start_crowd):
    assert start_crowd("after_a_full_table") == []


def test_slots_of_ended_threads_do_not_pile_up(start_crowd):
    (slots_in_use,) = start_crowd("visitors")
    assert 16 < slots_in_use < 24


def test_a_thread_that_was_turned_away_shares_its_places_with_three_others(start_crowd):
    assert start_crowd("turned_away") == []
