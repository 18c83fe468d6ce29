"""Hosts that do nothing wrong, but nothing usual either."""

import math
import re
import subprocess
from pathlib import Path

import pytest

from harness import BUILD
from harness.common import environment

# A sanitizer needs a large stack, does not follow fibers, and holds on to freed memory.
plain = pytest.mark.unsanitized


@plain
def test_registering_fits_the_smallest_stack(daemon, run_program):
    run_program("tests/awkward", "small_stack")
    assert daemon.scrape()("events") == 2


@plain
def test_a_fiber_may_move_between_threads(daemon, run_program):
    run_program("tests/awkward", "moving_fiber")
    assert daemon.scrape()("events") == 3


def test_a_child_does_not_repeat_its_parents_removal(daemon, channel):
    command = [BUILD / "tests/awkward", "workers_after_a_removal"]
    with subprocess.Popen(command, env=environment(channel), stdin=subprocess.PIPE, stdout=subprocess.PIPE) as host:
        for expected in (None, 1):
            assert host.stdout.readline() == b"ready\n"
            assert daemon.scrape()("events") == expected
            host.stdin.write(b"\n")
            host.stdin.flush()
    assert (host.returncode, daemon.scrape()("events")) == (0, 2)


def test_spilled_amounts_may_add_up_to_infinity(start_daemon, start_producer):
    producer = start_producer("m", env={"INFERMETER_RING_KB": "4"})
    huge, other = producer.counter("huge"), producer.counter("other")
    producer.add(other, 1, times=1000)
    producer.add(huge, 1e308, times=2)
    scrape = start_daemon().scrape()
    assert (scrape("huge"), scrape("other"), scrape("infermeter_segments_rejected_total")) == (math.inf, 1000, 0)


@plain
def test_a_crash_loop_with_many_threads_leaves_room_in_shm(run_program, unshare):
    script = """
        mount -t tmpfs -o size=64m tmpfs /dev/shm
        for life in 1 2 3 4 5 6 7 8 9 10; do "$0" threads 1 20 1 </dev/null >/dev/null; df --output=pcent /dev/shm; done
    """
    used = re.findall(r"(\d+)%", run_program("tests/hosts", prefix=[*unshare("--mount"), "sh", "-ec", script]))
    assert len(used) == 10
    assert max(map(int, used)) <= 80


@plain
def test_evicted_gauges_give_their_memory_back(start_daemon, start_producer):
    def peak_bytes():
        return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{daemon.process.pid}/status").read_text())[1])

    daemon = start_daemon("--max-family-series", 10)
    before = peak_bytes()
    start_producer("m", env={"INFERMETER_LABELS": "long=" + "x" * 2000}).many("gauge", "g", 0, 20000)
    assert len(daemon.scrape().find("g")) == 10
    assert peak_bytes() - before < 20000 * 1000  # each series holds its labels twice
