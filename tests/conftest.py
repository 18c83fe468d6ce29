"""Fixtures that start real processes on a channel of the test's own, and clean up after them."""

import contextlib
import itertools
import os
import secrets
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, Daemon, Producer, Prometheus, segments
from harness.common import environment
from harness.proxy import Proxy, Upstream
from harness.small_shm import Shm


def pytest_addoption(parser):
    parser.addoption(
        "--one-case", action="store_true", help="run one case of each test that AddressSanitizer runs whole"
    )


def one_case_each(items):
    chosen = {}
    for item in items:
        test = item.nodeid if item.get_closest_marker("unsanitized") else (item.path, item.originalname)
        chosen.setdefault(test, item)
    return list(chosen.values())


def pytest_collection_modifyitems(config, items):
    if config.getoption("--one-case"):
        chosen = one_case_each(items)
        config.hook.pytest_deselected(items=list(set(items) - set(chosen)))
        items[:] = chosen
    items.sort(key=lambda item: not item.get_closest_marker("long"))


@pytest.fixture(autouse=True)
def state_home():
    """Where `run` and `proxy` keep their history, in place of the real home. It is not made until they need it.

    It is in memory, so that a disk that is nearly full does not change what they print. Its parent is ours, because
    in a user namespace they run as root, which makes nothing in another user's folder.
    """
    parent = Path(f"/dev/shm/test-state-{secrets.token_hex(6)}")
    parent.mkdir()
    path = parent / "state"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(path))
        yield path
    shutil.rmtree(parent)


@pytest.fixture
def channel():
    name = f"test-{secrets.token_hex(6)}"
    yield name
    for path in segments(name):
        path.rmdir() if path.is_dir() and not path.is_symlink() else path.unlink(missing_ok=True)


@pytest.fixture
def cleanup(channel):
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def start_daemon(channel, tmp_path, cleanup):
    numbers = itertools.count()

    def start(*flags, **options):
        daemon = Daemon(channel, tmp_path / f"daemon-{next(numbers)}.log", *flags, **options)
        cleanup.callback(daemon.stop)
        return daemon

    return start


@pytest.fixture
def daemon(start_daemon):
    return start_daemon()


@pytest.fixture
def start_producer(channel, cleanup):
    def start(model=None, **options):
        producer = Producer(channel, model, **options)
        cleanup.callback(producer.kill)
        return producer

    return start


@pytest.fixture
def producer(start_producer):
    return start_producer("m")


@pytest.fixture
def upstream(cleanup):
    return Upstream(cleanup).listen()


@pytest.fixture
def start_proxy(channel, tmp_path, cleanup, upstream):
    """In front of `upstream`, unless `to` is another. It starts no daemon unless it is asked to."""
    numbers = itertools.count()

    def start(*flags, to=upstream, starts_daemon=False, **options):
        flags = flags if starts_daemon else ("--no-daemon", *flags)
        proxy = Proxy(channel, tmp_path / f"proxy-{next(numbers)}.log", to, *flags, **options)
        cleanup.callback(proxy.stop)
        return proxy

    return start


@pytest.fixture
def start_prometheus(tmp_path, cleanup):
    numbers = itertools.count()

    def start(daemons, *flags, **options):
        prometheus = Prometheus(tmp_path / f"prometheus-{next(numbers)}", daemons, *flags, **options)
        cleanup.callback(prometheus.stop)
        return prometheus

    return start


@pytest.fixture
def run_program(channel):
    """Runs a program from the build folder to its end, which must be a clean one, and returns its output."""

    def run(name, *arguments, env=None, prefix=()):
        command = [*prefix, BUILD / name, *map(str, arguments)]
        done = subprocess.run(command, env=environment(channel, env), capture_output=True, text=True, check=False)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    return run


@pytest.fixture
def start_host(channel, cleanup):
    """Starts a scenario of programs/hosts.c, which lives until the test ends, and waits until it has recorded."""

    def start(*arguments, env=None, wait=True, program="hosts"):
        command = [BUILD / "tests" / program, *map(str, arguments)]
        host = subprocess.Popen(command, env=environment(channel, env), stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        cleanup.enter_context(host)
        assert not wait or host.stdout.readline() == b"ready\n"
        return host

    return start


@pytest.fixture
def as_root():
    if os.geteuid() != 0:
        pytest.skip("needs root, to act as other users")


@pytest.fixture
def unshare():
    """Gives the words that run a command in new namespaces, or skips the test."""

    def words(*flags):
        command = ["unshare", *([] if os.geteuid() == 0 else ["--map-root-user"]), *flags]
        probe = subprocess.run([*command, "true"], capture_output=True, text=True, check=False)
        if probe.returncode:
            pytest.skip(f"cannot make namespaces here: {probe.stderr.strip()}")
        return command

    return words


@pytest.fixture
def shm(unshare, cleanup):
    script = "mount -t tmpfs -o size=64m tmpfs /dev/shm && echo mounted && exec cat"
    command = [*unshare("--mount"), "sh", "-c", script]
    holder = cleanup.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
    assert holder.stdout.readline() == b"mounted\n"
    return Shm(holder.pid)
