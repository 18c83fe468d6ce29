"""The faults. Each strikes while the stage's residents are recording."""

import contextlib
import errno
import os
import resource
import signal
import socket
import struct
from pathlib import Path

from harness import segment
from harness.segment import SegmentFile

from .hosts import FOR_EVER, PTRACE_SEIZE, PTRACE_SINGLESTEP

# With no daemon, clients discard dead segments past 8. The ledger is to lose none that way.
DEAD_SEGMENTS_SPARED = 8

# Enough instructions for some tens of calls, since a short run steps each language only twice and must meet every
# way of writing a record.
STEPS = {"C": range(1500, 2000), "Go": range(3000, 4000)}


def kill_hosts(stage):
    stage.churn(8)
    veteran = stage.take_resident()
    veteran.give(stage.last_order())
    stage.bury(veteran)


def stop_a_host(stage):
    """Frozen in the middle of a call, it must hold nobody up. Then it goes on, or is killed."""
    host = stage.take_resident()
    host.give(stage.order(calls=50_000, pause_us=0, fuse_us=stage.random.randrange(200), fuse_signal=signal.SIGSTOP))
    host.wait_until_stopped()
    stage.check()
    stage.churn(4)
    if stage.random.random() < 0.5:
        host.signal(signal.SIGCONT)
        stage.residents.append(host)
    else:
        host.signal(signal.SIGKILL)
        stage.bury(host)


def step_a_host(stage, language="C"):
    """The daemon drains after each of its instructions. An interrupt all but never lands between two stores."""
    host = stage.take_resident(language)
    host.give(stage.order(threads=1, calls=FOR_EVER, pause_us=0, fuse_us=50, fuse_signal=signal.SIGSTOP))
    host.wait_until_stopped()
    if host.trace(PTRACE_SEIZE):
        with contextlib.closing(stage.daemon.connect()) as connection:
            for _ in range(stage.random.choice(STEPS[language])):
                assert host.trace(PTRACE_SINGLESTEP)
                connection.request("GET", "/readyz")
                connection.getresponse().read()
                stage.figures["instructions stepped"] += 1
    stage.check()
    host.signal(signal.SIGKILL)
    stage.bury(host)


def step_a_go_host(stage):
    step_a_host(stage, "Go")


def fork_a_host(stage):
    """One child is killed before its parent, and another outlives it."""
    parent = stage.take_resident("C")
    stage.bury(stage.hosts.fork(parent, stage.order(), stage.last_order()))
    parent.wait_until_idle()
    stage.residents.append(stage.hosts.fork(parent, stage.last_order(), stage.order()))
    stage.bury(parent)


def pause_the_daemon(stage):
    stage.daemon.pause()
    stage.churn(8)
    for host in stage.residents:
        host.wait_until_idle()
    stage.daemon.resume()


def churn_while_unserved(stage):
    """Damaged segments that the last daemon had yet to remove count among the dead."""
    lingering = sum(path.exists() for path in stage.damaged)
    stage.churn(max(0, DEAD_SEGMENTS_SPARED - lingering))


def restart_the_daemon(stage):
    stage.daemon.stop()
    stage.ledger.daemon_stopped()
    churn_while_unserved(stage)
    stage.start_daemon()


def kill_the_daemon(stage):
    """Half of the time it has shown all that there is, so that one record read again would be too many."""
    if stage.random.random() < 0.5:
        for host in stage.residents:
            host.wait_until_idle()
    stage.check()
    stage.daemon.kill()
    stage.ledger.daemon_killed()
    churn_while_unserved(stage)
    stage.start_daemon()


def fill_shm(stage):
    """Leaves room for nothing, for part of a segment, for one with no ring, or for small rings.

    Hosts then open, fork and start threads.
    """
    parent, ballast = stage.take_resident("C"), Path("/dev/shm/ballast")
    with ballast.open("wb", buffering=0) as file:
        for step in (1 << 20, 4096):
            try:
                while True:
                    os.posix_fallocate(file.fileno(), os.fstat(file.fileno()).st_size, step)
            except OSError as error:
                assert error.errno == errno.ENOSPC
        shm = os.statvfs(ballast)
        # A client takes nothing from the last sixteenth, and no ring from the last quarter.
        share = stage.random.choice([0, 1 / 16, 1 / 8, 1 / 4])
        spare = int(shm.f_blocks * shm.f_frsize * share) + stage.random.choice([0, stage.random.randrange(400_000)])
        file.truncate(max(0, ballast.stat().st_size - spare))
    heir = stage.hosts.fork(parent, stage.order(threads=3), stage.order())
    stage.residents += [parent, heir, stage.start(stage.order(), "C"), stage.start(stage.order(), "Go")]
    stage.churn(4)
    for host in stage.residents:
        host.wait_until_idle()
    stage.check()
    ballast.unlink()


def exhaust_descriptors(stage):
    pid = stage.daemon.process.pid
    limits = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    with socket.create_connection(("127.0.0.1", stage.daemon.port)):
        stage.residents.append(stage.start(stage.order()))
        stage.churn(8)
        stage.daemon.wait_for_log("short of descriptors")
    resource.prlimit(pid, resource.RLIMIT_NOFILE, limits)


RING_DAMAGE = [
    lambda file: file.put("Q", segment.FIRST_RING, 1 << 50),
    lambda file: file.put("Q", segment.FIRST_RING, file.get("Q", segment.FIRST_RING) + 3),
]
DAMAGE = [
    lambda file: file.put("I", segment.RING_COUNT, 1000),
    lambda file: file.put("I", segment.DICTIONARY_END, 0),
    lambda file: file.put("I", segment.DICTIONARY_END, file.get("I", segment.DICTIONARY_END) + 64),
    lambda file: file.put("Q", segment.TALLY + 8 * 25, 1 << 63),
    lambda file: os.truncate(file.path, 4096),
    lambda file: os.truncate(file.path, 0),
]


def damage_a_segment(stage):
    """The victim is idle and drained, so the ledger stays exact: only that segment may be set aside."""
    victim = stage.take_resident()
    stage.check()
    path = stage.segment_of(victim)
    stage.damaged.add(path)
    file = SegmentFile(path)
    stage.random.choice(DAMAGE + RING_DAMAGE if file.get("I", segment.RING_COUNT) else DAMAGE)(file)
    stage.ledger.segment_damaged(victim)
    stage.churn(4)
    stage.check()
    victim.signal(signal.SIGKILL)
    stage.bury(victim)


def drop_http_clients(stage):
    """They hang up or reset: before the end of the request, before the reply, or part of the way through it."""
    with contextlib.ExitStack() as clients:
        for _ in range(8):
            client = clients.enter_context(socket.create_connection(("127.0.0.1", stage.daemon.port), timeout=60))
            route = stage.random.choice(["/metrics", "/snapshot", "/events", "/trace"])
            request = f"GET {route} HTTP/1.1\r\nHost: localhost\r\nAccept-Encoding: gzip\r\n\r\n".encode()
            whole = stage.random.random() < 0.7
            client.sendall(request if whole else request[: stage.random.randrange(len(request))])
            if stage.random.random() < 0.5:
                client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            if whole and stage.random.random() < 0.5:
                assert client.recv(12, socket.MSG_WAITALL) == b"HTTP/1.1 200"
        stage.churn(4)


RESTARTS = [restart_the_daemon, kill_the_daemon]
OTHERS = [
    kill_hosts,
    stop_a_host,
    step_a_host,
    step_a_go_host,
    fork_a_host,
    pause_the_daemon,
    fill_shm,
    exhaust_descriptors,
    damage_a_segment,
    drop_http_clients,
]
