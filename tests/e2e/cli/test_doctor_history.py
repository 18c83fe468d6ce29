"""What doctor and top say of the history. Each fault is made for real."""

import contextlib
import fcntl
import re
import sqlite3
import subprocess

import pytest

from e2e.cli.running import COMPLETED
from e2e.cli.test_doctor import with_losses
from e2e.history.stored import problem as problem_of
from harness import wait_until


@pytest.fixture
def folder(state_home):
    state_home.mkdir()
    return state_home


@pytest.fixture
def start_keeping(start_daemon, folder, producer):
    return lambda **options: start_daemon("--history-dir", folder, "--history-size", "64M", **options)


@pytest.fixture
def findings(tool):
    """The mark, text and fixes of each finding about the history."""

    def run(*flags, status=0):
        found = re.findall(r"(\w+) +history +(.*)\n((?: +fix: .*\n)*)", tool("doctor", *flags, status=status))
        return [(mark, text, re.findall(r"fix: (.*?)(?:  #.*)?\n", fixes)) for mark, text, fixes in found]

    return run


def test_off_is_well_and_says_how_to_turn_it_on(findings, daemon, producer):
    advice = "It is off. To keep one, start the daemon with --history-size 1G --history-dir DIR."
    assert findings() == [("ok", advice, [])]


def test_on_is_one_line(findings, start_keeping, folder, channel):
    start_keeping()
    ((mark, text, fixes),) = findings()
    assert (mark, fixes) == ("ok", [])
    assert re.fullmatch(rf"It is on, and takes .*B of 64 MiB in {folder}/{channel}\.history\.", text)


def test_a_fault_is_a_problem_only_while_it_lasts(tool, findings, start_keeping, folder, channel):
    with open(folder / f"{channel}.history.lock", "w") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)
        daemon = start_keeping()
        problem = wait_until(lambda: problem_of(daemon))
        fix = f"infermeterd --channel {channel} --history-dir DIR"
        assert findings(status=1) == [("PROBLEM", problem, [fix])]
        assert problem in " ".join(tool("top", "--once").split())
    wait_until(lambda: not problem_of(daemon))
    (on, _, _), (mark, text, fixes) = findings()
    assert (on, mark, text.split(":")[0], fixes) == ("ok", "note", "Earlier, 1 fault (in_use)", [fix])
    frame = tool("top", "--once")
    assert re.search(r"history_faults +1 in_use", frame), frame
    assert "another daemon" not in frame.lower()


def test_a_full_disk(findings, start_keeping, folder, unshare):
    fill = f'mount -t tmpfs -o size=1m none {folder} && fallocate -l 1000k {folder}/full && exec "$@"'
    daemon = start_keeping(prefix=[*unshare("--mount"), "sh", "-c", fill, "sh"])
    wait_until(lambda: problem_of(daemon))
    ((_, text, fixes),) = findings(status=1)
    assert ("a tenth" in text, fixes[0]) == (True, f"df -h {folder}")


def test_a_transaction_that_was_left_open(findings, start_keeping, folder, channel, producer):
    daemon = start_keeping()
    daemon.get("/history")
    with contextlib.closing(sqlite3.connect(folder / f"{channel}.history", timeout=20)) as other:
        other.execute("BEGIN IMMEDIATE")
        producer.begin(0, 1, producer.now())
        producer.end(0, COMPLETED, producer.now())
        wait_until(lambda: "transaction" in (problem_of(daemon) or ""))
        assert findings(status=1)[0][2] == [f"sudo fuser -v {folder}/{channel}.history"]


def test_a_file_that_cannot_be_used(findings, start_keeping, folder, channel):
    (folder / f"{channel}.history").mkdir()
    daemon = start_keeping()
    wait_until(lambda: problem_of(daemon))
    ((_, text, fixes),) = findings(status=1)
    assert ("Is a directory" in text, fixes[0]) == (True, f"namei -l {folder}/{channel}.history")


def test_a_newer_daemons_file(findings, start_keeping, folder, channel):
    first = start_keeping()
    first.get("/history")
    first.stop()
    with contextlib.closing(sqlite3.connect(folder / f"{channel}.history")) as newer:
        newer.execute("PRAGMA user_version = 1000")
    daemon = start_keeping()
    wait_until(lambda: problem_of(daemon))
    ((_, _, fixes),) = findings(status=1)
    assert fixes[0] == "sudo apt-get install --only-upgrade infermeter"


def test_a_damaged_file_is_a_note_that_finds_what_was_set_aside(findings, start_keeping, folder, channel):
    (folder / f"{channel}.history").write_text("not a database")
    start_keeping().get("/history")
    _, (mark, text, (fix,)) = findings()
    assert (mark, text.split(":")[0]) == ("note", "Earlier, 1 fault (damaged)")
    assert f"{channel}.history.damaged-" in subprocess.check_output(fix, shell=True, text=True)


def test_what_a_slow_disk_cost_is_a_note(tool, findings, start_keeping):
    lost = {"history_lost": {"requests": 1200, "figures": 1, "incidents": 2}}
    with with_losses(start_keeping(), lost, history_lost=1203) as url:
        _, (mark, text, fixes) = findings("--url", url)
        assert "history_lost" in tool("top", "--url", url)
    assert text == "It lacks 1,200 requests, 1 slice of figures, 2 incidents, since its disk was too slow."
    assert (mark, len(fixes)) == ("note", 1)
