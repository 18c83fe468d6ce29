import socket

import pytest

from e2e.http.test_events import open_stream
from e2e.http.test_formats import protoc

__all__ = ["open_stream", "protoc"]


@pytest.fixture
def start_labelled(start_producer):
    """Starts a producer with that INFERMETER_LABELS."""
    return lambda labels, model="m": start_producer(model, env={"INFERMETER_LABELS": labels})


@pytest.fixture
def replicas(start_producer):
    """replicas(daemon, numbers): those replicas of the model m come and go, as programs/driver.c describes."""
    host, batch = start_producer(env={"INFERMETER_RING_KB": "4"}, opened=False), 64

    def run(daemon, numbers, phases=0, lanes=0):
        for first in numbers[::batch]:
            host.replicas(first, min(batch, numbers.stop - first), phases, lanes)
            daemon.catch_up()

    return run


@pytest.fixture
def read_slowly(cleanup):
    """Asks for a path, and reads its first bytes. Returns a function that gives the whole body."""

    def start(daemon, path):
        connection = daemon.connect()
        cleanup.callback(connection.close)
        connection.sock = socket.socket()
        connection.sock.settimeout(60)
        connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)
        connection.sock.connect(("127.0.0.1", daemon.port))
        connection.request("GET", path)
        response = connection.getresponse()
        first = response.read(100_000)
        return lambda: (first + response.read()).decode()

    return start


@pytest.fixture
def state_path(tmp_path, channel):
    (tmp_path / "state").mkdir()
    return tmp_path / "state" / f"{channel}.state"


@pytest.fixture
def start_saving(start_daemon, state_path):
    """Starts a daemon that keeps its totals in state_path."""
    return lambda *flags, **options: start_daemon("--state-dir", state_path.parent, *flags, **options)
