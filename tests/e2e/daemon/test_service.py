"""Life under a service manager: notifications, the watchdog, activated sockets, and stopping."""

import json
import os
import resource
import signal
import socket
import subprocess
import sys
import time

import pytest

from harness import BUILD
from harness.common import environment

# Does what systemd does between fork and exec: descriptors from 3 up, and their count and our pid.
ACTIVATE = """
import fcntl, os, sys
fds = [fcntl.fcntl(int(fd), fcntl.F_DUPFD_CLOEXEC, 100) for fd in sys.argv[1].split(",")]
for number, fd in enumerate(fds, 3):
    os.dup2(fd, number)
os.execve(sys.argv[2], sys.argv[2:], {**os.environ, "LISTEN_FDS": str(len(fds)), "LISTEN_PID": str(os.getpid())})
"""


def activation(*sockets):
    fds = [each.fileno() for each in sockets]
    return {"prefix": [sys.executable, "-S", "-c", ACTIVATE, ",".join(map(str, fds))], "pass_fds": fds}


@pytest.fixture
def manager(channel):
    """The receiving end of sd_notify."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as receiver:
        receiver.bind(f"\0{channel}")
        receiver.settimeout(20)
        yield receiver


def notification(manager):
    return dict(line.split("=", 1) for line in manager.recv(4096).decode().split("\n"))


def test_the_manager_hears_ready_and_then_stopping(start_daemon, manager, channel):
    daemon = start_daemon("--linger", "5m", env={"NOTIFY_SOCKET": f"@{channel}"})
    assert notification(manager) == {"READY": "1", "STATUS": f"Serving channel {channel} on 127.0.0.1:{daemon.port}"}
    daemon.process.terminate()
    stopping = notification(manager)
    assert stopping["STOPPING"] == "1"
    assert int(stopping["EXTEND_TIMEOUT_USEC"]) > 300e6


def test_the_watchdog_is_pinged_while_running_and_while_lingering(start_daemon, manager, channel):
    daemon = start_daemon("--linger", "5m", env={"NOTIFY_SOCKET": f"@{channel}", "WATCHDOG_USEC": "100000"})
    assert "READY" in notification(manager)
    assert [notification(manager) for _ in range(3)] == [{"WATCHDOG": "1"}] * 3
    daemon.process.terminate()
    while "STOPPING" not in notification(manager):
        pass
    assert [notification(manager) for _ in range(3)] == [{"WATCHDOG": "1"}] * 3
    manager.close()  # or a full queue could hold the daemon up
    daemon.process.terminate()
    assert daemon.process.wait(timeout=20) == 0


def test_activated_sockets_are_served_and_outlast_the_daemon(start_daemon, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(socket.AF_UNIX) as unix:
        unix.bind(str(tmp_path / "s"))
        unix.listen()
        for _ in range(2):
            # The client that sets off the activation is there before the daemon.
            with socket.socket(socket.AF_UNIX) as early:
                early.connect(str(tmp_path / "s"))
                early.sendall(b"GET /healthz HTTP/1.0\r\n\r\n")
                daemon = start_daemon(**activation(tcp, unix))
                assert early.recv(4096).startswith(b"HTTP/1.1 200")
            assert daemon.port == tcp.getsockname()[1]
            assert daemon.get("/healthz") == "ok\n"
            daemon.stop()


def test_an_activated_socket_of_the_wrong_kind_stops_the_start(channel):
    with socket.socket(type=socket.SOCK_DGRAM) as datagram:
        options = activation(datagram)
        command = [*options.pop("prefix"), BUILD / "infermeterd"]
        done = subprocess.run(command, env=environment(channel), capture_output=True, text=True, check=False, **options)
    assert done.returncode == 1
    assert "descriptor 3 is not a listening stream socket" in done.stderr


def test_sockets_meant_for_another_process_are_left_alone(start_daemon):
    assert start_daemon(env={"LISTEN_FDS": "1", "LISTEN_PID": str(os.getpid())}).get("/healthz") == "ok\n"


def test_a_scrape_in_the_linger_and_the_final_snapshot_show_the_last_counts(start_daemon, start_producer, tmp_path):
    path = tmp_path / "out" / "final.json"
    path.parent.mkdir()
    daemon = start_daemon("--linger", "5m", "--final-snapshot", path)
    producer = start_producer()
    producer.add(producer.counter("last_total"), 9)
    producer.finish()
    daemon.process.terminate()
    daemon.wait_for_log("linger_seconds=300")
    assert daemon.scrape()("last_total") == 9
    assert list(path.parent.iterdir()) == []

    late = start_producer()
    late.add(late.counter("late_total"), 2)
    daemon.stop()  # the second signal
    values = {series["name"]: series["value"] for series in json.loads(path.read_text())["series"]}
    assert values == {"last_total": 9, "late_total": 2}
    assert list(path.parent.iterdir()) == [path]


def test_the_linger_ends_by_itself(start_daemon):
    daemon = start_daemon(env={"INFERMETER_LINGER": "300ms"})
    start = time.monotonic()
    daemon.process.terminate()
    assert daemon.process.wait(timeout=20) == 0
    assert time.monotonic() - start >= 0.29


def test_ctrl_c_does_not_linger(start_daemon):
    daemon = start_daemon("--linger", "1h")
    daemon.process.send_signal(signal.SIGINT)
    assert daemon.process.wait(timeout=20) == 0


def test_without_a_path_the_final_figures_are_logged(daemon, producer):
    producer.tokens(9)
    producer.finish()
    daemon.stop()
    (line,) = daemon.wait_for_log("final figures")
    assert " m.generated_tokens=9" in line


def test_a_final_snapshot_that_does_not_fit_leaves_the_old_one_and_logs_the_figures(start_daemon, producer, tmp_path):
    path = tmp_path / "out" / "final.json"
    path.parent.mkdir()
    path.write_text("old")
    daemon = start_daemon("--final-snapshot", path)
    producer.tokens(9)
    producer.many("counter", "c_total", 0, 500)
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (8192, 8192))
    daemon.process.terminate()
    assert daemon.process.wait(timeout=20) == 1
    assert f"--final-snapshot: cannot write {path}: File too large" in daemon.log()
    assert " m.generated_tokens=9" in daemon.log()
    assert [(each, each.read_text()) for each in path.parent.iterdir()] == [(path, "old")]


def test_the_final_snapshot_goes_through_a_link_and_keeps_the_mode(start_daemon, tmp_path):
    target, link = tmp_path / "target.json", tmp_path / "link.json"
    target.touch(0o600)
    link.symlink_to(target)
    start_daemon("--final-snapshot", link).stop()
    assert link.is_symlink()
    assert (json.loads(target.read_text())["schema_version"], target.stat().st_mode & 0o777) == (1, 0o600)
