"""What a host may count on in C holds in Rust and Go. Each test has C in it, to show what that is."""

import errno
import itertools
import json
import os
import resource
import time

import pytest

from e2e.languages.languages import DRIVERS, built
from harness import segments, wait_until
from harness.segment import LEVEL, RING_BYTES, SegmentFile

every_language = pytest.mark.parametrize("language", built("C", "Rust", "Go"))
MIB, MS = 1 << 20, 10**6
CLOCK_WORD = 9


def record_each_kind(producer):
    producer.add(producer.counter("jobs_total"), 2)
    producer.set(producer.gauge("depth"), 3)
    producer.observe(producer.histogram("wait"), 4)
    producer.begin(0, 5, 1)
    producer.end(0, 0, 2)


def each_kind(daemon):
    return [daemon.scrape()(name) for name in ("jobs_total", "depth", "wait_count", "infermeter_requests_total")]


@every_language
def test_it_can_ask_whether_there_is_a_daemon_and_loses_nothing_to_a_late_one(language, start, start_daemon):
    producer = start(language)
    record_each_kind(producer)
    assert (producer.error(), producer.has_daemon()) == (0, 0)
    daemon = start_daemon()
    assert producer.has_daemon()
    assert each_kind(daemon) == [2, 3, 1, 1]
    daemon.stop()
    assert not producer.has_daemon()


@every_language
@pytest.mark.parametrize(
    ("free", "error", "shown"),
    [
        (20 * MIB, 0, [2, 3, 1, 1]),
        (8 * MIB, errno.ENOSPC, [2, 3, 0, 1]),
        (2 * MIB, errno.ENOSPC, [None] * 4),
        (0, errno.ENOSPC, [None] * 4),
    ],
    ids=["small rings", "no ring", "no segment", "full"],
)
def test_with_little_room_it_runs_on_and_leaves_the_host_its_share(
    language, free, error, shown, shm, start, start_daemon
):
    shm.fill_to(free)
    producer = start(language, prefix=shm.prefix, env={"GOMAXPROCS": "64"})
    record_each_kind(producer)
    assert producer.error() == error
    assert shm.free() >= (16 * MIB if free > 16 * MIB else min(free, 4 * MIB))
    assert each_kind(start_daemon(prefix=shm.prefix)) == shown
    assert len(shm.segments()) == (free > 4 * MIB)


@every_language
def test_series_stop_at_the_hosts_share_and_come_when_there_is_room_again(language, shm, start, start_daemon):
    producer = start(language, prefix=shm.prefix)
    shm.fill_to(0)
    for number in range(20):
        producer.add(producer.counter("wide_total", n=f"{number:04000}"), 1)
    assert producer.error() == errno.ENOSPC
    (shm.path / "host-0").unlink()
    daemon = start_daemon(prefix=shm.prefix)
    wait_until(
        lambda: producer.add(producer.counter("wide_total", n=f"{19:04000}"), 100) or daemon.scrape()("wide_total") > 14
    )
    assert daemon.scrape()("wide_total") == 14 + 100


@every_language
def test_a_limit_on_file_size_is_an_error_and_no_signal(language, start, channel):
    producer = start(language, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (MIB, MIB)))
    record_each_kind(producer)
    assert (producer.error(), segments(channel)) == (errno.EFBIG, [])


@every_language
@pytest.mark.parametrize(
    ("settings", "error", "level", "ring_bytes"),
    [
        ({"LEVEL": '\ufeff "Lanes"\r', "RING_KB": "'100'"}, 0, 2, 128 << 10),
        ({"LEVEL": "off", "RING_KB": "0"}, 0, 0, 4 << 10),
        ({"LEVEL": " ", "RING_KB": ""}, 0, 1, MIB),
        ({"LEVEL": "loud"}, errno.EINVAL, 1, MIB),
        ({"RING_KB": "262145"}, errno.EINVAL, 1, MIB),
        ({"GROUP": "staff"}, errno.EINVAL, 1, MIB),
    ],
)
def test_settings_are_read_alike(language, settings, error, level, ring_bytes, start, channel):
    env = {f"INFERMETER_{name}": value for name, value in {"CHANNEL": f" '{channel}'\n", **settings}.items()}
    producer = start(language, env=env)
    file = SegmentFile(*segments(channel))
    assert (producer.error(), file.get("I", LEVEL), file.get("I", RING_BYTES)) == (error, level, ring_bytes)


@every_language
@pytest.mark.parametrize("suffix", ["/x", " x", "x" * 64])
def test_a_bad_channel_turns_it_off(language, suffix, start, channel):
    producer = start(language, env={"INFERMETER_CHANNEL": channel + suffix})
    record_each_kind(producer)
    assert (producer.error(), producer.has_daemon(), segments(f"{channel}*")) == (errno.EINVAL, 0, [])


@every_language
def test_its_file_is_shared_with_the_group_alone(language, start, channel):
    start(language, env={"INFERMETER_GROUP": str(os.getegid())})
    (path,) = segments(channel)
    assert (path.stat().st_mode & 0o777, path.stat().st_gid) == (0o660, os.getegid())


@every_language
def test_labels_come_from_the_environment_and_the_open(language, start, daemon):
    producer = start(language, opened=False, env={"INFERMETER_LABELS": "zone=a,role=old"})
    producer.open_labelled("m", "role", "new")
    producer.tokens(1)
    found = daemon.scrape().find("infermeter_generated_tokens_total")
    assert found == [({"model_name": "m", "role": "new", "zone": "a"}, 1)]


@every_language
def test_a_crash_loop_with_no_daemon_leaves_the_newest_segments_and_a_count(language, start, start_daemon, channel):
    for number in range(12):
        producer = start(language, env={"INFERMETER_RING_KB": "4"})
        producer.tokens(1 << number)
        producer.kill()
        newest = max(segments(channel), key=lambda path: path.stat().st_mtime_ns)
        os.utime(newest, (number + 1, number + 1))  # the kernel's own stamps may tie
    scrape = start_daemon().scrape()
    assert scrape("infermeter_segments_discarded_total") == 3
    assert scrape("infermeter_generated_tokens_total") == (1 << 12) - (1 << 3)


@every_language
@pytest.mark.parametrize("closes", [True, False])
def test_its_end_abandons_its_requests_and_frees_its_segment(language, closes, start, daemon, channel):
    producer = start(language)
    gauge = producer.gauge("depth")
    producer.begin(0, 5, time.monotonic_ns())
    if closes:
        producer.close()
        producer.set(gauge, 1)
        producer.end(0, 0, time.monotonic_ns())
        record_each_kind(producer)
    else:
        producer.kill()
    scrape = daemon.scrape()
    assert [(labels["outcome"], n) for labels, n in scrape.find("infermeter_requests_total") if n] == [("abandoned", 1)]
    assert (scrape("infermeter_producers"), scrape("jobs_total"), segments(channel)) == (0, None, [])


@every_language
def test_a_change_of_level_loses_no_outcome_and_makes_no_mistake(language, start, daemon, channel):
    producer, times = start(language), itertools.count(time.monotonic_ns() - 1000 * MS, MS)
    file = SegmentFile(*segments(channel))
    for slot in (0, 1):
        producer.begin(slot, 1, next(times))
        producer.output(slot, 1, next(times))
    file.put("I", LEVEL, 0)
    producer.end(0, 0, 0)
    producer.preempted(1, 0)
    producer.begin(2, 10, 0)
    file.put("I", LEVEL, 1)
    producer.resumed(1, next(times))
    for slot in (1, 2):
        producer.output(slot, 100, next(times))
        producer.end(slot, 0, next(times))
    scrape = daemon.scrape()
    names = ("requests_total", "generated_tokens_total", "prompt_tokens_total")
    assert [scrape(f"infermeter_{name}") for name in names] == [2, 202, 2]
    assert scrape("infermeter_records_invalid_total", reason="resume") in (0, None)


@every_language
def test_removed_series_give_their_room_back(language, start, daemon, channel):
    producer = start(language)

    def churn(numbers):
        for number in numbers:
            producer.remove(producer.gauge("passing", n=f"{number:0100}"))
            producer.remove(producer.counter("passing_total", n=f"{number:0100}"))
        return segments(channel)[0].stat().st_blocks

    assert churn(range(600)) == churn(range(600, 1200))
    stale = producer.gauge("passing", n=f"{0:0100}")
    producer.remove(stale)
    churn(range(300))
    producer.set(producer.gauge("passing", n=f"{1:0100}"), 5)
    producer.set(stale, 9)
    assert [value for _, value in daemon.scrape().find("passing")] == [5]


@pytest.mark.parametrize("first", DRIVERS)
@pytest.mark.parametrize("same_clock", [True, False])
def test_a_request_passes_through_every_language(first, same_clock, start, daemon):
    order = [first, *(language for language in DRIVERS if language != first)]
    producers, times = [start(language) for language in order], itertools.count(time.monotonic_ns() - 1000 * MS, MS)
    producers[0].begin(0, 40, next(times))
    producers[0].scheduled(0, next(times))
    for sender, receiver in itertools.pairwise(producers):
        sender.prompt(0, 40, 8)
        sender.output(0, 2, next(times))
        sender.send(0, next(times))
        sender.copy_request(0, receiver)
        if not same_clock:
            receiver.request_word(0, CLOCK_WORD, receiver.request_word(0, CLOCK_WORD) ^ 1 << 40)
        receiver.receive(0, next(times))
    producers[-1].identify(0, "traveller", None)
    producers[-1].output(0, 1, next(times))
    producers[-1].end(0, 0, next(times))

    scrape, legs = daemon.scrape(), len(order) - 1
    names = ("requests", "prompt_tokens", "cached_prompt_tokens", "generated_tokens", "requests_received")
    assert [scrape(f"infermeter_{name}_total") for name in names] == [1, 40, 8, 2 * legs + 1, legs]
    assert (scrape("infermeter_request_transfer_seconds_count") or 0) == legs * same_clock
    assert scrape.ledger()[1:] == (0, 0)
    (request,) = json.loads(daemon.get("/requests?id=traveller"))["requests"]
    assert request["time_seconds"].get("transfer", 0) == pytest.approx(legs * same_clock / 1000)
