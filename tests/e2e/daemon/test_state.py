"""--state-dir: totals outlive a clean restart, and only that."""

import subprocess
import time
import zlib

import pytest

from harness import BUILD

MS = 10**6


@pytest.fixture
def state_file(tmp_path, channel):
    return tmp_path / "state" / f"{channel}.state"


@pytest.fixture
def start(start_daemon, state_file):
    return lambda *flags: start_daemon("--state-dir", state_file.parent, *flags)


def record_some_of_everything(producer):
    now = time.monotonic_ns() - 1000 * MS
    producer.add(producer.counter("c_total", odd='"\n\\é'), 0.1)
    for value in (-3, 0, 0.25, 1e9):
        producer.observe(producer.histogram("h", [0, 1]), value)
    producer.observe(producer.summary("s"), 2)
    producer.set(producer.gauge("g"), 4)
    producer.phase_span(producer.phase("p"), now, now + MS)
    producer.step_begin(0, 1, now)
    producer.step_end(0, now + 2 * MS)
    producer.finished(1, now, now + MS, now + 2 * MS, now + 5 * MS, now + 6 * MS, 7, 3)
    producer.verify(4, 2)
    producer.confidence(1, -0.3, -1)
    producer.add(producer.spec_outcome("mode", "hit"), 1)
    producer.prefix_lookup(8, 2)
    producer.add(producer.counter("c_total"), -1)


def totals(scrape):
    """Every sample but the daemon's gauges and those that its own work moves."""
    changing = ("process_", "infermeter_scrape_", "infermeter_series", "infermeter_producer_idle")
    return {key: value for key, value in scrape.samples.items() if not key[0].startswith(changing)}


def without_windows(value):
    if not isinstance(value, dict):
        return value
    recent = ("last_60s", "tokens_per_second", "prompt_tokens_per_second", "goodput_per_second", "acceptance_rate")
    return {key: without_windows(inner) for key, inner in value.items() if key not in recent}


def test_a_clean_restart_changes_no_total_and_adds_what_was_written_meanwhile(start, start_producer, state_file):
    flags = ("--compat", "vllm", "--slo-ttft", "1s", "--label", "zone=a")
    first, producer = start(*flags), start_producer("m", env={"INFERMETER_LABELS": "rank=0"})
    record_some_of_everything(producer)
    before, model_before = first.scrape(), first.model()
    first.stop()
    assert state_file.exists()

    second = start(*flags)
    assert not state_file.exists()
    assert totals(second.scrape()) == totals(before)
    assert without_windows(second.model()) == without_windows(model_before)
    assert second.model()["phases"]["p"]["last_60s"]["count"] == 0
    second.stop()

    record_some_of_everything(producer)
    producer.kill()
    third = start(*flags)
    after = third.scrape()
    for name in ("c_total", "h_count", "h_sum", "s_sum", "vllm:generation_tokens_total", "infermeter_requests_total"):
        assert after(name) == 2 * before(name), name
    assert after.ledger() == tuple(2 * count for count in before.ledger())
    assert third.model()["speculation"]["by_width"][0]["verifies_by_accepted"] == [0, 0, 2, 0, 0]
    third.stop()
    assert start(*flags).model()["generated_tokens"] == 6  # with no producer left to name the model


def test_after_a_kill_no_older_totals_come_back(start, producer):
    counter = producer.counter("c")
    seen = []
    for end in ("stop", "kill", "stop", "stop"):
        daemon = start()
        producer.add(counter, 10)
        seen.append(daemon.scrape()("c"))
        getattr(daemon, end)()
    assert seen == [10, 20, 10, 20]


def test_changing_the_daemons_labels_does_not_split_a_series(start, producer):
    producer.tokens(3)
    first = start("--label", "zone=a")
    first.scrape()
    first.stop()
    found = start("--label", "zone=b").scrape().find("infermeter_generated_tokens_total")
    assert found == [({"model_name": "m", "zone": "b"}, 3)]


def test_a_saved_metric_gives_way_to_a_new_definition(start, start_producer):
    old = start_producer()
    old.observe(old.histogram("x", [1]), 1)
    old.kill()
    first = start()
    first.scrape()
    first.stop()
    second, new = start(), start_producer()
    new.observe(new.histogram("x", [5]), 2)
    scrape = second.scrape()
    assert (scrape("x_bucket", le="5.0"), scrape("x_sum"), scrape("infermeter_series_conflicts_total")) == (1, 2, 0)
    second.wait_for_log("saved totals are dropped")


def test_a_lower_limit_folds_saved_series_without_losing_counts(start, producer):
    producer.many("counter", "c", 0, 100)
    producer.kill()
    first = start()
    first.scrape()
    first.stop()
    scrape = start("--max-series", 10).scrape()
    assert (scrape("c"), scrape("c", overflow="true")) == (100, 90)


def resealed(content, edit):
    lines = edit(content.partition(b"\n")[2])
    return b"infermeter-state 1 %08x\n" % zlib.crc32(lines) + lines


DAMAGE = {
    "empty": lambda content: b"",
    "cut short": lambda content: content[: len(content) // 2],
    "one byte changed": lambda content: content.replace(b'"value":"5"', b'"value":"6"'),
    "a bad line under a good checksum": lambda content: resealed(content, lambda lines: lines + b'{"labels":{}}\n'),
    "a name that would spoil a scrape": lambda content: resealed(
        content, lambda lines: lines.replace(b'"c"', b'"c d"')
    ),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_set_aside_and_adds_nothing(start, producer, state_file, damage):
    first = start()
    producer.add(producer.counter("c"), 5)
    first.scrape()
    first.stop()
    state_file.write_bytes(damaged := DAMAGE[damage](state_file.read_bytes()))
    second = start()
    assert (second.scrape()("c"), second.scrape().ledger()) == (0, (0, 0, 0))
    (aside,) = state_file.parent.iterdir()
    assert aside.read_bytes() == damaged
    assert aside.name in second.wait_for_log("the state file is damaged")[0]


def test_a_file_from_a_newer_version_is_left_untouched(start, state_file):
    state_file.parent.mkdir()
    state_file.write_bytes(content := b"infermeter-state 2 whatever comes next\n\x00\x01")
    daemon = start()
    assert "file_version=2 daemon_reads=1" in daemon.wait_for_log("newer daemon")[0]
    daemon.stop()
    assert [path.read_bytes() for path in state_file.parent.iterdir()] == [content]


@pytest.mark.parametrize("flag", ["--state-dir", "--dump-dir"])
def test_a_directory_that_cannot_be_used_stops_the_start(channel, tmp_path, flag):
    (tmp_path / "file").touch()
    command = [BUILD / "infermeterd", "--channel", channel, "--listen", "127.0.0.1:0", flag, tmp_path / "file"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert done.stderr.startswith(f"infermeterd: {flag}: cannot ")
    assert done.stderr.endswith(": Not a directory\n")


def test_a_removal_is_not_applied_again_after_a_restart(start, producer):
    first = start()
    producer.remove(producer.counter("c"))
    producer.add(producer.counter("c"), 5)
    assert first.scrape()("c") == 5
    first.stop()
    assert start().scrape()("c") == 5


def test_a_producer_that_was_refused_does_not_take_the_name_at_a_restart(start, start_producer):
    first, owner = start(), start_producer()
    owner.observe(owner.histogram("x", [1]), 1)
    first.scrape()
    for _ in range(4):
        start_producer().histogram("x", [5])
    first.stop()
    assert start().scrape()("x_bucket", le="1.0") == 1


def test_a_saved_metric_is_dropped_only_for_a_definition_that_is_accepted(start, start_producer):
    old, changed = start_producer(), start_producer()
    old.add(old.counter("x"), 1)
    old.kill()
    removed = changed.counter("y")
    first = start()
    first.scrape()
    first.stop()
    changed.gauge("x_count")
    changed.histogram("x")
    changed.remove(removed)
    changed.set(changed.gauge("y"), 2)
    scrape = start().scrape()
    assert (scrape("x"), scrape("y"), scrape("infermeter_series_conflicts_total")) == (1, 2, 1)


def test_a_start_that_fails_drains_nothing(channel, tmp_path, producer, start_daemon):
    producer.tokens(3)
    producer.kill()
    flags = ["--listen", "127.0.0.1:0", "--dump-dir", tmp_path, "--final-snapshot", tmp_path / "missing/final.json"]
    assert subprocess.run([BUILD / "infermeterd", "--channel", channel, *flags], check=False).returncode == 1
    assert start_daemon().model()["generated_tokens"] == 3
