"""Turning the history on, and files that are not as they should be."""

import secrets
import sqlite3
import stat
import subprocess

import pytest

from e2e.explain.scripted import ask, ids
from e2e.history.stored import counted, ended, names, problem, select, serve, span
from harness import BUILD, Daemon, wait_until
from harness.common import environment
from harness.manual import snippets


def test_it_is_off_unless_asked_for(start_daemon, state, producer):
    daemon = start_daemon("--state-dir", state)
    serve(daemon, producer, ["a"])
    response = daemon.request("/history")
    assert (response.status, b"--history-size 1G" in response.body) == (404, True)
    assert daemon.snapshot()["daemon"]["history"] is None
    assert list(state.iterdir()) == []


@pytest.mark.parametrize(
    ("flags", "error"),
    [
        (["--history-size", "1G"], "give --state-dir or --history-dir"),
        (["--history-size", "100K", "--history-dir", "x"], "a size of 1M or more"),
        (["--history-size", "lots", "--history-dir", "x"], "a size of 1M or more"),
    ],
)
def test_bad_settings_name_the_cause(channel, flags, error):
    done = subprocess.run([BUILD / "infermeterd", *flags], env=environment(channel), capture_output=True, text=True)
    assert (done.returncode, error in done.stderr) == (2, True)


def test_its_files_and_directories_are_private(start_daemon, tmp_path, channel):
    directory = tmp_path / "a b%20?/#c"
    span(start_daemon("--history-dir", directory, "--history-size", "8M", umask=0))
    modes = {path.name.removeprefix(channel): stat.S_IMODE(path.stat().st_mode) for path in directory.iterdir()}
    assert modes == dict.fromkeys([".history", ".history-wal", ".history-shm", ".history.lock"], 0o600)
    assert stat.S_IMODE(directory.parent.stat().st_mode) == 0o700


@pytest.mark.parametrize(
    "query", ["from=yesterday", "from=1798190100388", "from=5&to=4", "points=1001", "whole_slices=x"]
)
def test_a_bad_parameter_says_what_it_takes(daemon, query):
    response = daemon.request(f"/history?{query}")
    assert (response.status, b" takes " in response.body) == (400, True)


def test_it_is_guarded_as_requests_are(start, restart, tmp_path):
    daemon = start()
    assert daemon.request("/history", headers={"Host": "evil.example"}).status == 403
    (tmp_path / "token").write_text("secret")
    daemon = restart(daemon, "--token-file", tmp_path / "token")
    assert daemon.request("/history").status == 401
    assert daemon.request("/history", headers={"Authorization": "Bearer secret"}).status == 200


@pytest.fixture
def stored(start, producer, file):
    """A history with 300 requests, and no daemon."""
    daemon = start()
    serve(daemon, producer, names("old-", 300))
    daemon.stop()
    return file


@pytest.mark.parametrize("statement", snippets("sql"))
def test_the_manuals_queries_work_while_the_daemon_runs(start, troubles, producer, file, statement):
    daemon = start(env=troubles.env)
    for troubles.clock_seconds in (0, 100):
        serve(daemon, producer, ["a"])
        span(daemon)
    assert "|m|" in subprocess.check_output(["sqlite3", file, statement.partition("\n")[2]], text=True)


def spoil_table(path, table):
    ((page,),) = select(path, "SELECT rootpage FROM sqlite_master WHERE name = ?", table)
    with path.open("r+b") as opened:
        opened.seek((page - 1) * 4096)
        opened.write(b"\xff" * 4096)


def replace_with_anothers(path):
    path.unlink()
    select(path, "CREATE TABLE recipes (name)")


DAMAGE = {
    "text": lambda path: path.write_text("not a database\n" * 100),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:20000]),
    "requests": lambda path: spoil_table(path, "requests"),
    "figures": lambda path: spoil_table(path, "figures"),
    "table dropped": lambda path: select(path, "DROP TABLE slices"),
    "column dropped": lambda path: select(path, "ALTER TABLE incidents DROP COLUMN gpu_uuid"),
    "another program's": replace_with_anothers,
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_file_is_set_aside_and_a_new_one_begins(start, restart, stored, producer, damage):
    damage(stored)
    damaged = stored.read_bytes()
    daemon = start()
    serve(daemon, producer, ["new"])
    wait_until(lambda: counted(daemon, "faults") == {"damaged": 1})
    (aside,) = stored.parent.glob("*.damaged-*[0-9]")
    assert aside.read_bytes() == damaged
    daemon.wait_for_log(str(aside))
    assert ids(restart(daemon)) == ["new"]


def test_damage_that_only_a_query_meets_is_set_aside_too(start, restart, producer, file):
    daemon = start(size="2M")
    serve(daemon, producer, names("old-", 300))
    producer.close()
    daemon.stop()
    spoil_table(file, "request_keys")
    daemon = start(size="2M")
    answer = ask(daemon, id="old-1")
    assert (answer["complete"], "malformed" in answer["remembered"]["text"]) == (False, True)
    wait_until(lambda: counted(daemon, "faults") == {"damaged": 1})
    wait_until(lambda: ask(daemon, id="old-1")["complete"])


def test_rows_that_a_person_has_spoilt_harm_nothing_else(start, stored):
    for change in [
        "UPDATE figures SET buckets = x'ffffffffffffffffffffffff80' WHERE buckets NOT NULL",
        "UPDATE models SET labels = 'no JSON', name = CAST(x'ff' AS TEXT)",
        "UPDATE requests SET outcome = 'x', cause = 'y', model = 99, id = x'ff00' WHERE number = 1",
        "UPDATE requests SET queue_short_of = 'z' WHERE number = 1",
    ]:
        select(stored, change)
    daemon = start()
    figures = span(daemon, points=10, buckets="true")["models"][0]["requests"]["duration"]
    assert (figures["count"], figures["p99_seconds"]) == (300, None)
    assert len(ask(daemon, limit=1000, summary="true")["requests"]) == 300
    select(stored, "UPDATE slices SET start_unix_ms = 0, end_unix_ms = 9223372036854775807")
    assert span(daemon, points=1, to=5)["models"] == []


@pytest.mark.parametrize("where", ["header", "log"])
def test_a_newer_file_is_left_untouched(start, stored, producer, where):
    newer = sqlite3.connect(stored)
    newer.execute("PRAGMA user_version = 2")
    log = stored.with_name(f"{stored.name}-wal")
    files = {path: path.read_bytes() for path in (stored, log)}
    newer.close()
    if where == "header":
        files = {stored: stored.read_bytes()}
    for path, content in files.items():
        path.write_bytes(content)

    daemon = start()
    serve(daemon, producer, ["new"])
    response = daemon.request("/history")
    assert (response.status, response.body.decode().strip()) == (503, problem(daemon))
    assert problem(daemon).endswith("it is from a newer daemon: its version is 2, and this daemon reads 1.")
    assert (ids(daemon), ask(daemon)["complete"]) == (["new"], False)
    daemon.stop()
    assert {path: path.read_bytes() for path in (stored, log) if path.exists()} == files


def test_a_file_that_is_removed_begins_again(daemon, restart, producer, file):
    serve(daemon, producer, ["a"])
    span(daemon)
    file.unlink()
    serve(daemon, producer, ["b"])
    assert ended(daemon) == 1
    assert counted(daemon, "faults") == {}
    assert ids(restart(daemon)) == ["b"]


@pytest.mark.unsanitized
def test_an_idle_daemon_notices_that_its_file_is_removed(daemon, file):
    span(daemon)
    file.unlink()
    wait_until(lambda: daemon.request("/history").status == 200)


def test_a_daemon_on_another_host_waits_for_the_file(start, unshare, producer):
    """A /dev/shm of its own lets it have the same channel."""
    elsewhere = [*unshare("--mount"), "sh", "-c", 'mount -t tmpfs tmpfs /dev/shm && exec "$@"', "sh"]
    other = start(prefix=elsewhere)
    daemon = start()
    serve(daemon, producer, ["a"])
    assert problem(daemon) == "The history is not being written: another daemon is writing it."
    other.stop()
    wait_until(lambda: not problem(daemon))
    assert ended(daemon) == 1


def test_two_channels_share_a_directory(daemon, producer, state, tmp_path, cleanup):
    flags = ["--state-dir", state, "--history-size", "8M"]
    neighbour = Daemon(f"test-{secrets.token_hex(6)}", tmp_path / "neighbour.log", *flags)
    cleanup.callback(neighbour.stop)
    serve(daemon, producer, ["a"])
    assert (ended(daemon), ended(neighbour)) == (1, 0)
