"""One producer cannot spoil the scrape: shared bytes, names and labels are all untrusted."""

import errno
import math
import os
import random
import subprocess
import time

import pytest

from harness import BUILD, promtool, segments, wait_until
from harness import segment as layout
from harness.segment import SegmentFile


@pytest.fixture
def bystander(start_producer):
    """A good producer whose value must be served whatever else happens."""
    producer = start_producer("good")
    producer.add(producer.counter("good_total"), 5)
    return producer


@pytest.fixture
def victim(bystander, start_producer, channel):
    """The segment of a second producer, which has recorded once and is then left alone."""
    before = set(segments(channel))
    producer = start_producer("bad")
    producer.add(producer.counter("bad_total"), 1)
    (path,) = set(segments(channel)) - before
    segment = SegmentFile(path)
    segment.producer = producer
    return segment


def rejections(daemon):
    scrape = daemon.scrape()
    assert scrape("good_total") == 5
    return {labels["reason"]: count for labels, count in scrape.find("infermeter_segments_rejected_total") if count}


def test_files_that_are_not_segments_are_counted_and_cleared_away(daemon, bystander, channel):
    (good,) = segments(channel)
    for name, content in {"empty": b"", "zeros": bytes(9000), "random": random.Random(1).randbytes(9000)}.items():
        good.with_suffix(f".{name}").write_bytes(content)
    wait_until(lambda: segments(channel) == [good])
    counted = rejections(daemon)
    assert counted["bad_magic"] == 1
    assert counted["empty"] == 2


def test_old_junk_goes_at_once_so_that_short_lived_daemons_clear_it_too(start_daemon, bystander, channel):
    (good,) = segments(channel)
    (junk := good.with_suffix(".junk")).write_bytes(b"not a segment")
    wait_until(lambda: time.time() - junk.stat().st_ctime > 1)
    assert (rejections(start_daemon()), segments(channel)) == ({"bad_magic": 1}, [good])


def test_links_odd_files_and_world_writable_segments_are_never_read_or_touched(start_daemon, victim, tmp_path):
    target = tmp_path / "precious"
    target.write_text("precious")
    victim.path.with_suffix(".link").symlink_to(target)
    victim.path.with_suffix(".directory").mkdir()
    os.mkfifo(victim.path.with_suffix(".fifo"))
    victim.path.chmod(0o666)
    daemon = start_daemon()
    assert (rejections(daemon), daemon.scrape()("bad_total")) == ({"untrusted": 4}, None)
    assert target.read_text() == "precious"
    victim.path.chmod(0o600)
    assert daemon.scrape()("bad_total") == 1


def test_an_unknown_major_version_is_skipped_and_kept(start_daemon, victim):
    victim.put("H", 4, 7)
    victim.producer.kill()
    daemon = start_daemon()
    assert rejections(daemon) == rejections(daemon) == {"version": 1}
    daemon.stop()
    (line,) = daemon.wait_for_log("reason=version")
    assert "is version 7.3 and the daemon reads 1.x" in line
    assert victim.path.exists()


def test_a_later_minor_version_is_read_and_what_is_new_in_it_is_skipped(start_daemon, victim):
    victim.put("H", 6, 9)
    victim.append_record(99 | 3 << 8, 1, 2)
    victim.append_record(5 | 2 << 8 | 6 << 16, 0xDEAD)  # six tokens, and a word that we do not know
    victim.append_record(12 | 2 << 8, 0)  # the end of a request, but too short
    victim.put("Q", layout.TALLY + 8 * 39, 2)
    scrape = start_daemon().scrape()
    assert (scrape("bad_total"), scrape("infermeter_generated_tokens_total", model_name="bad")) == (1, 6)
    assert scrape("infermeter_records_dropped_total", reason="unknown_kind") == 3
    assert scrape("infermeter_records_invalid_total", reason="malformed") == 1


DAMAGE = {
    "a head that claims 2 GB": lambda s: s.put("Q", layout.FIRST_RING, 2 << 30),
    "a head behind the tail": lambda s: s.put("Q", layout.FIRST_RING, 0),
    "a head between words": lambda s: s.put("Q", layout.FIRST_RING, 20),
    "a record of no length": lambda s: s.append_record(1),
    "a record that runs past the head": lambda s: s.append_record(1 | 200 << 8),
    "too many rings": lambda s: s.put("I", layout.RING_COUNT, 1 << 30),
    "a dictionary past its end": lambda s: s.put("I", layout.DICTIONARY_END, 1 << 31),
    "a dictionary of zeros": lambda s: s.put("I", layout.DICTIONARY_END, 32 << 20),
    "a tally that falls": lambda s: s.put("q", layout.TALLY + 8 * 8, -5),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_segment_is_set_aside_alone_and_removed_when_its_producer_ends(daemon, victim, damage):
    assert daemon.scrape()("bad_total") == 1
    daemon.pause()
    DAMAGE[damage](victim)
    daemon.resume()
    assert (rejections(daemon), daemon.scrape()("bad_total"), victim.path.exists()) == ({"corrupt": 1}, 1, True)
    victim.producer.kill()
    wait_until(lambda: not victim.path.exists())


def test_truncating_a_mapped_segment_does_not_kill_the_daemon(daemon, victim):
    assert daemon.scrape()("bad_total") == 1
    os.truncate(victim.path, 0)
    assert (rejections(daemon), daemon.scrape()("bad_total")) == ({"truncated": 1}, 1)


def test_random_damage_never_spoils_the_scrape(daemon, bystander, start_producer, channel):
    rng = random.Random(2)
    for _ in range(25):
        daemon.pause()
        before = set(segments(channel))
        producer = start_producer("bad")
        producer.many("histogram", "bad_h", 0, 3)
        producer.many("gauge", "bad_g", 0, 3)
        producer.finished(0, *[producer.now()] * 5, 3, 3)
        producer.log(0, "event", "key", "s", "value")
        producer.kill()
        segment = SegmentFile(*(set(segments(channel)) - before))
        for _ in range(6):
            start, size = rng.choice([(8, 300), (layout.FIRST_ENTRY, 900), (layout.RING_DATA, 260)])
            segment.put("B", start + rng.randrange(size), rng.randrange(256))
        daemon.resume()
        assert daemon.scrape()("good_total") == 5
        assert daemon.snapshot()["schema_version"] == 1
    assert promtool("check", "metrics", text=daemon.get("/metrics")).returncode in (0, 3)  # 3 is lint alone


CLASHES = [
    (("histogram", "x"), ("gauge", "x_count")),
    (("histogram", "x"), ("counter", "x")),
    (("summary", "x"), ("counter", "x_sum")),
    (("counter", "x_total"), ("gauge", "x")),
    (("counter", "x_total"), ("counter", "x")),
    (("counter", "x"), ("gauge", "x_created")),
    (("gauge", "x", "sum"), ("gauge", "x", "max")),
]


@pytest.mark.parametrize("order", [1, -1])
def test_of_two_names_that_clash_the_first_wins(daemon, producer, order):
    losers = []
    for index, pair in enumerate(CLASHES):
        for value, (kind, name, *rest) in enumerate(pair[::order], start=1):
            series = getattr(producer, kind)(f"n{index}{name}", *rest)
            producer.call({"counter": "add", "gauge": "set"}.get(kind, "observe"), series, value)
        losers.append(f"{kind} n{index}{name}")
    assert daemon.scrape()("infermeter_series_conflicts_total") == len(CLASHES)
    served = daemon.snapshot()["series"]
    assert [entry.get("value") or entry["since_start"]["sum"] for entry in served] == [1] * len(CLASHES)
    for loser in losers:
        daemon.wait_for_log(f'subject="{loser}"')


def test_the_daemons_own_names_cannot_be_taken(daemon, producer):
    producer.add(producer.counter("infermeter_records_total"), 1000)
    producer.add(producer.counter("infermeter_phase_duration_seconds_count"), 1)
    scrape = daemon.scrape()
    assert (scrape("infermeter_series_conflicts_total"), scrape.ledger()) == (2, (0, 0, 2))


def test_bad_definitions_are_refused_by_reason(daemon, producer):
    producer.counter("")
    producer.counter("c", __name__="x")
    producer.counter("c", **{"": "x"})
    producer.counter("c", **{"a-b": "1", "a.b": "2"})
    producer.histogram("h", le="1")
    producer.summary("s", "quantile", "1")
    producer.gauge("g", "per_producer", pid="1")
    for bounds in ([2, 1], [1, 1], [math.nan], [-math.inf, 0]):
        producer.histogram("h", bounds)
    producer.call("gauge", "g", 9)
    producer.set(producer.gauge("fine", le="1"), 1)
    scrape = daemon.scrape()
    refused = {labels["reason"]: count for labels, count in scrape.find("infermeter_series_rejected_total") if count}
    assert (refused, scrape("fine", le="1")) == ({"bad_name": 1, "bad_label": 6, "bad_bounds": 4, "bad_type": 1}, 1)


def test_a_series_may_reach_each_limit_but_not_pass_it(daemon, producer):
    def labels(count):
        return {f"l{n}": "v" for n in range(count)}

    assert producer.counter("a", **labels(64))
    assert producer.counter("b", k="v" * 4095)
    assert producer.histogram("c", range(256))
    wide = {f"l{n:02}": "v" * 61 for n in range(64)}
    assert producer.call("counter", "n" * 1024, "h" * 4096, *[part for pair in wide.items() for part in pair])
    assert producer.error() == 0
    assert not producer.counter("d", **labels(65))
    assert not producer.counter("e", k="v" * 4096)
    assert not producer.histogram("f", range(257))
    assert (producer.counter("n" * 1025), producer.error()) == (0, errno.E2BIG)
    assert (producer.counter("g", k=None), producer.error()) == (0, errno.EINVAL)
    assert daemon.scrape()("infermeter_series_rejected_total", reason="bad_argument") == 5
    assert len(daemon.snapshot()["series"]) == 4


def test_names_are_made_legal_and_keep_their_colons(daemon, producer):
    producer.add(producer.counter("9 lives.é-x", **{"a:b": "v"}), 1)
    producer.set(producer.gauge("vllm:num_requests_running"), 2)
    scrape = daemon.scrape()
    assert scrape.find("_9_lives___x") == [({"a_b": "v"}, 1)]
    name = "vllm:num_requests_running"
    assert f"# HELP {name} Help.\n# TYPE {name} gauge\n{name} 2\n" in scrape.text
    assert scrape("infermeter_input_repaired_total", reason="name") == 1


def test_any_text_stays_text(daemon, start_producer):
    odd = 'q"b\\n\nt\t}{,=é😀'
    producer = start_producer(odd)
    producer.add(producer.counter("c", help="two\nlines \\", odd=odd, broken=b"a\xffb\xe2\x82"), 1)
    producer.mark(producer.phase(odd), producer.now())
    producer.set(producer.gauge("nan"), math.nan)
    producer.set(producer.gauge("infinite"), -math.inf)
    scrape, snapshot = daemon.scrape(), daemon.snapshot()
    labels = {"odd": odd, "broken": "a\ufffdb\ufffd\ufffd"}
    assert scrape.find("c") == [(labels, 1)]
    assert "# HELP c two\\nlines \\\\\n" in scrape.text
    assert scrape("infermeter_phase_duration_seconds_count", model_name=odd, phase=odd) == 1
    assert (math.isnan(scrape("nan")), scrape("infinite")) == (True, -math.inf)
    assert (snapshot["models"][0]["model_name"], list(snapshot["models"][0]["phases"])) == (odd, [odd])
    assert [(entry["labels"], entry["value"]) for entry in snapshot["series"]] == [(labels, 1), ({}, None), ({}, None)]


def test_the_good_part_of_bad_producer_labels_is_kept(daemon, start_producer):
    producer = start_producer(env={"INFERMETER_LABELS": "a=1,le=2,nonsense,b = 'x=y',,a=3"})
    producer.counter("c")
    scrape = daemon.scrape()
    assert scrape.find("c") == [({"a": "1", "b": "x=y"}, 0)]
    assert scrape("infermeter_input_repaired_total", reason="labels_setting") == 1


@pytest.mark.unsanitized
def test_users_share_through_a_group_and_only_so(as_root, start_daemon, start_producer, channel):
    def become(uid, program):
        """The checkout may be closed to other users, so the program is run through a descriptor."""
        fd = os.open(BUILD / program, os.O_RDONLY)
        return dict(
            program=f"/proc/self/fd/{fd}", pass_fds=[fd], user=uid, group=uid, extra_groups=[61000], umask=0o077
        )

    daemon = start_daemon(**become(61001, "infermeterd"))
    stranger = start_producer(**become(61002, "tests/driver"))
    stranger.add(stranger.counter("stranger"), 1)
    (private,) = segments(channel)
    member = start_producer(env={"INFERMETER_GROUP": "61000"}, **become(61002, "tests/driver"))
    member.add(member.counter("member"), 2)
    (shared,) = set(segments(channel)) - {private}
    assert (private.stat().st_mode & 0o777, shared.stat().st_mode & 0o777) == (0o600, 0o660)
    scrape = daemon.scrape()
    assert (scrape("member"), scrape("stranger"), scrape("infermeter_segments_rejected_total")) == (2, None, 1)
    assert "uid 61002, gid 61002, mode 0600" in daemon.wait_for_log(private.name)[0]

    member.kill()
    wait_until(lambda: shared.stat().st_blocks == 0)
    start_producer(**become(61002, "tests/driver"))
    assert (shared.exists(), daemon.scrape()("member")) == (False, 2)


def test_a_second_daemon_or_a_busy_port_gets_one_clear_line(daemon, channel, producer):
    producer.tokens(1)
    for flags, words in [
        (["--channel", channel, "--listen", "127.0.0.1:0"], f'already serving channel "{channel}"'),
        (["--channel", f"{channel}-2", "--listen", f"127.0.0.1:{daemon.port}"], "Address already in use"),
        (["--chanel", channel], 'unknown flag "--chanel"'),
    ]:
        second = subprocess.run([BUILD / "infermeterd", *flags], capture_output=True, text=True, check=False)
        (line,) = second.stderr.splitlines()
        assert (second.returncode > 0, words in line) == (True, True), line
    assert daemon.model()["generated_tokens"] == 1
