import ctypes
import mmap
import os

import pytest

from harness import BUILD


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


@pytest.fixture
def file(state, channel):
    return state / f"{channel}.history"


@pytest.fixture
def start(start_daemon, state):
    def start_with_history(*flags, size="64M", **options):
        return start_daemon("--state-dir", state, "--history-size", size, *flags, **options)

    return start_with_history


@pytest.fixture
def daemon(start):
    return start()


@pytest.fixture
def restart(start):
    def stop_and_start(daemon, *flags, **options):
        daemon.stop()
        return start(*flags, **options)

    return stop_and_start


class Troubles(ctypes.Structure):
    """As in troubles.c."""

    _fields_ = [(name, ctypes.c_int64) for name in ("clock_seconds", "hangs", "write_error", "hung_count")]


@pytest.fixture
def troubles(tmp_path):
    """Start a daemon with env=troubles.env, and then set the fields."""
    path = tmp_path / "troubles"
    path.write_bytes(bytes(ctypes.sizeof(Troubles)))
    with path.open("r+b") as opened:
        shared = Troubles.from_buffer(mmap.mmap(opened.fileno(), 0))
    shared.env = {
        "LD_PRELOAD": str(BUILD / "tests/troubles.so"),
        "TROUBLES": str(path),
        "ASAN_OPTIONS": f"{os.environ.get('ASAN_OPTIONS', '')}:verify_asan_link_order=0",
    }
    return shared
