"""A disk that hangs, fills or turns read-only costs the history, and nothing else."""

import concurrent.futures
import contextlib
import errno
import json
import os
import sqlite3
import subprocess
from pathlib import Path

import pytest

from e2e.explain.scripted import ERROR, ask, ids
from e2e.history.stored import counted, ended, problem, select, serve, serve_nameless, span
from harness import wait_until

MIB = 1 << 20
MORE_THAN_THE_QUEUE = 150000


def scraped(daemon):
    return sum(count for _, count in daemon.scrape().find("infermeter_requests_total"))


class SmallDisk:
    """Commands after `prefix` see it where it is mounted. Others reach it at `path`."""

    def __init__(self, holder, mount_point):
        as_its_root = [] if os.geteuid() == 0 else ["--user", "--preserve-credentials"]
        self.prefix = ["nsenter", f"--target={holder}", "--mount", *as_its_root]
        self.path = Path(f"/proc/{holder}/root{mount_point}")

    def fill(self):
        with contextlib.suppress(OSError), (self.path / "filler").open("wb", buffering=0) as filler:
            while filler.write(bytes(MIB)):
                pass
        assert self.free() == 0

    def empty(self):
        (self.path / "filler").unlink()

    def free(self):
        disk = os.statvfs(self.path)
        return disk.f_bavail / disk.f_blocks


@pytest.fixture
def small_disk(state, unshare, cleanup):
    """A real file system of 16 MiB at `state`."""
    state.mkdir()
    script = f"mount -t tmpfs -o size=16m tmpfs {state} && echo ready && exec cat"
    holder = subprocess.Popen([*unshare("--mount"), "sh", "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    cleanup.enter_context(holder)
    assert holder.stdout.readline() == b"ready\n"

    return SmallDisk(holder.pid, state)


def test_a_full_disk_delays_the_history_and_the_totals_are_still_saved(start, small_disk, producer):
    daemon = start(prefix=small_disk.prefix)
    serve(daemon, producer, ["before"])
    span(daemon)
    small_disk.fill()
    serve(daemon, producer, ["meanwhile"])
    answer = span(daemon)
    assert (
        answer["problem"] == problem(daemon) == "The history is not being written: under a tenth of its disk is free."
    )
    assert (answer["complete"], ended(daemon), scraped(daemon)) == (False, 1, 2)
    small_disk.empty()
    wait_until(lambda: ended(daemon) == 2)
    assert (problem(daemon), counted(daemon, "faults"), counted(daemon, "lost")) == (None, {"disk_full": 1}, {})

    small_disk.fill()
    serve(daemon, producer, ["lost"])
    daemon.stop()
    daemon.wait_for_log("requests were left out of the history")
    daemon = start(prefix=small_disk.prefix)
    assert scraped(daemon) == 3
    assert ids(daemon) == ["meanwhile", "before"]


@pytest.mark.unsanitized
def test_it_leaves_the_last_tenth_and_a_quarter_of_the_rest(start, small_disk, producer):
    daemon = start(size="1G", prefix=small_disk.prefix)
    for _ in range(45):
        serve_nameless(daemon, producer, 4500)
        span(daemon, to=1)
        assert small_disk.free() > 0.28
    serve(daemon, producer, ["latest"])
    daemon.stop()
    assert small_disk.free() < 0.5
    assert ids(start(size="1G", prefix=small_disk.prefix), id="latest") == ["latest"]


def test_only_a_lower_size_gives_up_requests_on_a_full_disk(start, small_disk, producer):
    daemon = start(size="8M", prefix=small_disk.prefix)
    serve_nameless(daemon, producer, 30000)
    daemon.stop()
    (small_disk.path / "filler").write_bytes(bytes(int((small_disk.free() - 0.08) * 16 * MIB)))
    daemon = start(size="8M", prefix=small_disk.prefix)
    assert ("a tenth" in problem(daemon), ask(daemon)["matched"]) == (True, 30000)
    daemon.stop()
    daemon = start(size="1M", prefix=small_disk.prefix)
    wait_until(lambda: small_disk.free() > 0.15 and not problem(daemon))
    assert ended(daemon) == 30000


def test_a_history_on_a_read_only_disk_can_be_read_and_resumes(start_daemon, small_disk, state, producer):
    def start():
        return start_daemon("--history-dir", state, "--history-size", "8M", prefix=small_disk.prefix)

    def remount(how):
        subprocess.run([*small_disk.prefix, "mount", "-o", f"remount,bind,{how}", state], check=True)

    daemon = start()
    serve(daemon, producer, ["before"])
    daemon.stop()
    remount("ro")
    daemon = start()
    serve(daemon, producer, ["meanwhile"])
    assert problem(daemon) == "The history is not being written: its file cannot be used: Read-only file system."
    assert ids(daemon) == ["meanwhile", "before"]
    remount("rw")
    wait_until(lambda: ended(daemon) == 2)
    daemon.stop()
    requests = ask(start())["requests"]
    assert [request["id"] for request in requests] == ["meanwhile", "before"]
    assert requests[0]["reference"] != requests[1]["reference"]


def test_writes_that_fail_are_made_again_once(start, troubles, producer, file):
    daemon = start(env=troubles.env)
    serve(daemon, producer, ["before"])
    span(daemon)
    troubles.write_error = errno.EROFS
    serve(daemon, producer, ["meanwhile"])
    wait_until(lambda: problem(daemon))
    assert scraped(daemon) == 2
    troubles.write_error = 0
    wait_until(lambda: not problem(daemon))
    assert ended(daemon) == 2
    assert select(file, "SELECT id FROM requests") == [("before",), ("meanwhile",)]
    assert counted(daemon, "faults") == {"disk_error": 1}
    daemon.wait_for_log("the history is being written again")


@pytest.mark.unsanitized
def test_a_disk_that_hangs_loses_ordinary_requests_and_counts_them(start, troubles, producer, file):
    daemon = start(env=troubles.env, size="1G")
    span(daemon)
    troubles.hangs = 1
    serve_nameless(daemon, producer, MORE_THAN_THE_QUEUE)
    serve(daemon, producer, [{"name": "failed", "outcome": ERROR}])
    assert scraped(daemon) == MORE_THAN_THE_QUEUE + 1
    assert wait_until(lambda: problem(daemon)) == "The history is behind: its disk is slow."
    assert daemon.private_kib() < 100 << 10
    troubles.hangs = 0
    wait_until(lambda: "requests_lost" in [incident["kind"] for incident in span(daemon)["incidents"]])
    wait_until(lambda: ended(daemon) == MORE_THAN_THE_QUEUE + 1)
    lost = counted(daemon, "lost")
    assert list(lost) == ["requests"]
    assert select(file, "SELECT count(*) FROM requests") == [(MORE_THAN_THE_QUEUE + 1 - lost["requests"],)]
    assert select(file, "SELECT id FROM requests WHERE outcome = 'error'") == [("failed",)]
    answer = span(daemon)
    assert answer["kept"]["all_requests_since_unix_seconds"] == answer["incidents"][-1]["time_unix_seconds"]


def test_queries_that_wait_for_the_disk_are_bounded_and_hold_up_nothing(start, troubles, producer):
    daemon = start(env=troubles.env)
    serve(daemon, producer, ["a"])
    span(daemon)
    troubles.hangs = 1
    with concurrent.futures.ThreadPoolExecutor(17) as pool:
        asked = [pool.submit(daemon.request, "/history") for _ in range(17)]
        refused = next(concurrent.futures.as_completed(asked)).result()
        assert (refused.status, refused.body) == (503, b"Too many queries wait for the history: try again.\n")
        assert scraped(daemon) == 1
        assert ids(daemon, stored="false") == ["a"]
        answer = ask(daemon)
        assert (answer["matched"], answer["complete"]) == (1, False)
        assert sum(future.done() for future in asked) == 1
        troubles.hangs = 0
    assert sorted(future.result().status for future in asked) == [200] * 16 + [503]


@pytest.mark.unsanitized
def test_a_disk_that_never_answers_delays_neither_a_reply_nor_the_totals_for_ever(start, troubles, producer, state):
    daemon = start(env=troubles.env)
    span(daemon)
    troubles.hangs = 1
    serve(daemon, producer, ["a"])
    with concurrent.futures.ThreadPoolExecutor() as pool:
        asked = pool.submit(daemon.request, "/requests")
        wait_until(lambda: troubles.hung_count == 2)
        daemon.process.terminate()
        wait_until(lambda: list(state.glob("*.state")))
        assert daemon.process.poll() is None
    answer = json.loads(asked.result().body)
    assert (answer["matched"], answer["complete"]) == (1, False)
    assert answer["remembered"]["text"].endswith("The history's disk does not answer.")
    assert daemon.process.wait(timeout=30) == 0
    assert scraped(start()) == 1


def test_a_reader_that_never_finishes_cannot_make_it_pass_its_size(start, producer, file, state):
    daemon = start(size="1M")
    span(daemon)
    with contextlib.closing(sqlite3.connect(file)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT count(*) FROM requests")
        serve_nameless(daemon, producer, 6000)
        assert "another program has left a transaction open" in wait_until(lambda: problem(daemon))
        # Opening the file here would drop this process's locks on it.
        assert sum(path.stat().st_size for path in state.iterdir()) <= MIB
    wait_until(lambda: ended(daemon) == 6000)
