"""No signal, kill or failure while the daemon starts or stops costs saved totals, or leaves files behind."""

import itertools
import os
import re
import shutil
import signal
import subprocess

import pytest

from e2e.daemon.state_file import counter_lines, series_of, write_lines
from harness import BUILD, wait_until
from harness.common import environment
from harness.daemon import private_kib

SKIP_STATUS = 77


@pytest.fixture
def command(state_path):
    return [BUILD / "infermeterd", "--listen", "127.0.0.1:0", "--gpu", "off", "--state-dir", state_path.parent]


@pytest.fixture
def saved(start_saving, start_producer, state_path):
    """The bytes of a state file in which the counter c is 5."""
    daemon, producer = start_saving(), start_producer()
    producer.add(producer.counter("c"), 5)
    producer.kill()
    daemon.catch_up()
    daemon.stop()
    return state_path.read_bytes()


def is_saved(state_path):
    return state_path.exists() and [line["value"] for line in series_of(state_path, "c")] == ["5"]


@pytest.fixture
def signalled_runs(channel, command, saved, state_path):
    """Starts and stops the daemon once for each system call in that, with the signal sent there. Gives its statuses."""

    def runs(number):
        for moment in itertools.count(1):
            state_path.write_bytes(saved)
            traced = [BUILD / "tests/signal_at", str(moment), str(number.value), *command]
            done = subprocess.run(traced, env=environment(channel), capture_output=True, timeout=30, check=False)
            if done.returncode == SKIP_STATUS:
                pytest.skip("ptrace is refused here")
            came, status = map(int, done.stdout.split())
            if not came:
                return
            yield os.waitstatus_to_exitcode(status)

    return runs


@pytest.mark.unsanitized
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP], ids=lambda number: number.name)
def test_a_signal_at_any_moment_loses_no_saved_total(signalled_runs, state_path, number):
    statuses = set()
    for moment, status in enumerate(signalled_runs(number), 1):
        assert is_saved(state_path), f"at system call {moment}"
        assert list(state_path.parent.iterdir()) == [state_path]
        statuses.add(status)
    assert statuses == {-number, 0}  # the first, before it has begun


@pytest.mark.unsanitized
def test_a_kill_at_any_moment_leaves_a_whole_file_or_none_and_nothing_that_stays(
    signalled_runs, start_saving, state_path
):
    kept, leftovers = [], set()
    for _ in signalled_runs(signal.SIGKILL):
        kept.append(state_path.exists())
        assert is_saved(state_path) == kept[-1]
        if others := set(state_path.parent.iterdir()) - {state_path}:
            leftovers |= others
            start_saving().stop()
            assert list(state_path.parent.iterdir()) == [state_path]
    assert (kept[0], all(kept), kept[-1]) == (True, False, True)
    assert leftovers == {state_path.with_suffix(".state.partial")}


@pytest.mark.unsanitized
def test_the_file_stays_until_all_of_it_is_loaded(channel, command, state_path, cleanup):
    write_lines(state_path, [line for name in "abcdef" for line in counter_lines(name, 10_000)])
    daemon = cleanup.enter_context(subprocess.Popen(command, env=environment(channel), stderr=subprocess.PIPE))
    cleanup.callback(daemon.kill)
    wait_until(lambda: not state_path.exists())
    when_it_went = private_kib(daemon.pid)
    assert any(b"listening" in line for line in daemon.stderr)
    assert when_it_went > 0.9 * private_kib(daemon.pid)


def test_what_interrupted_saves_left_is_removed_and_nothing_else(start_saving, saved, state_path, tmp_path):
    (dumps := tmp_path / "dumps").mkdir()
    half, dump = saved[: len(saved) // 2], "infermeter-20200101T000000.000Z-died-1"
    leftovers = {
        state_path.with_suffix(".state.partial"): half,
        state_path.with_suffix(".state.aB3xYz"): half,
        state_path.with_suffix(".state.Qq07Zk"): b"",
        tmp_path / "final.json.partial": b"{",
        dumps / f"{dump}.trace.json.partial": b"{",
        dumps / f"{dump}.snapshot.json.partial": b"{",
    }
    others = {
        state_path.with_suffix(".state.backup"): saved,
        state_path.with_suffix(".state.Friday"): saved,
        state_path.with_suffix(".state.damaged-1700000000.000000"): half,
        state_path.with_name("other.state.partial"): half,
        state_path.with_name("other.state.aB3xYz"): half,
        dumps / "notes.partial": b"{",
    }
    for path, content in {**leftovers, **others}.items():
        path.write_bytes(content)
    daemon = start_saving("--dump-dir", dumps, "--final-snapshot", tmp_path / "final.json")
    assert daemon.scrape()("c") == 5
    wait_until(lambda: not any(path.exists() for path in leftovers))
    assert {path: path.read_bytes() for path in others} == others


@pytest.mark.unsanitized
def test_each_saved_file_is_synced_then_renamed_and_then_its_directory_is_synced(start_saving, producer, tmp_path):
    if not shutil.which("strace") or subprocess.run(["strace", "true"], capture_output=True, check=False).returncode:
        pytest.skip("needs strace, and the right to use it")
    (tmp_path / "final").mkdir()
    log = tmp_path / "calls"
    strace = ["strace", "-D", "-f", "-y", "-o", log, "-e", "trace=/^(rename|fsync|fdatasync)"]
    flags = ("--dump-dir", tmp_path / "dumps", "--final-snapshot", tmp_path / "final/snapshot.json")
    daemon = start_saving(*flags, prefix=strace)
    producer.dump()
    daemon.wait_for_log("dump written")
    daemon.stop()
    wait_until(lambda: re.search(rf"^{daemon.process.pid} +\+\+\+ exited", log.read_text(), re.M))

    calls = re.findall(r'sync\(\d+<(.*?)>|rename.*?"(.*?)".*?"(.*?)"', log.read_text())
    written = [path for name in ("state", "final", "dumps") for path in (tmp_path / name).iterdir()]
    assert len(written) == 4
    for path in written:
        (at,) = (i for i, (_, _, to) in enumerate(calls) if os.path.basename(to) == path.name)
        assert os.path.basename(calls[at][1]) == f"{path.name}.partial"
        assert f"{path}.partial" in [synced for synced, _, _ in calls[:at]]
        assert str(path.parent) in [synced for synced, _, _ in calls[at:]]


@pytest.fixture
def failed_start(channel, command, saved, state_path):
    """The one line with which a start fails. It must leave the totals saved."""

    def start(*flags, prefix=()):
        words = [*prefix, *command, "--log-level", "error", *flags]
        done = subprocess.run(words, env=environment(channel), capture_output=True, text=True, timeout=30, check=False)
        if done.returncode == SKIP_STATUS:
            pytest.skip("seccomp filters are refused here")
        assert (done.returncode, len(done.stderr.splitlines()), is_saved(state_path)) == (1, 1, True), done.stderr
        return done.stderr

    return start


@pytest.mark.unsanitized
def test_a_recorder_larger_than_memory_is_an_error_that_names_the_flag(failed_start):
    # The limit is for hosts that promise any amount of memory.
    assert "--recorder-memory" in failed_start("--recorder-memory", "4000G", prefix=["prlimit", f"--data={8 << 30}"])


def test_a_kernel_without_ofd_locks_is_named_as_the_cause(failed_start):
    line = failed_start(prefix=[BUILD / "tests/without_ofd_locks"])
    assert ("open file description locks" in line, "gVisor" in line, "another" in line) == (True, True, False), line
