import itertools
import subprocess

import pytest

from harness import BUILD, wait_until
from harness.common import environment

STALL_AFTER = "400ms"


@pytest.fixture
def daemon(start_daemon, tmp_path):
    return start_daemon("--stall-after", STALL_AFTER, "--dump-dir", tmp_path / "dumps")


@pytest.fixture
def outlast(start_producer):
    """outlast(daemon) returns once --stall-after has passed, as a witness that stalls shows. `meanwhile` is
    called all the while. Gives the answer of /readyz for the model m."""
    numbers = itertools.count()

    def wait(daemon, meanwhile=lambda: None):
        daemon.catch_up()
        witness = start_producer(name := f"witness-{next(numbers)}")
        witness.publish(0, 1)

        def has_stalled():
            meanwhile()
            return daemon.request(f"/readyz?model={name}").status == 503

        wait_until(has_stalled)
        witness.close()
        response = daemon.request("/readyz?model=m")
        return response.status, response.body.decode()

    return wait


@pytest.fixture
def start_group(start_producer):
    """Ranks of the model m, which make the calls that a test sends them."""

    def start(size, name="g", stages=1):
        ranks = [start_producer("m") for _ in range(size)]
        for number, rank in enumerate(ranks):
            rank.join(name, number, size, number * stages // size)
        return ranks

    return start


@pytest.fixture
def start_ranks(channel, cleanup):
    """Starts programs/ranks.c. It has `pids`, and its output's next line says that it is done."""

    def start(*arguments):
        command = [BUILD / "tests/ranks", *map(str, arguments)]
        host = subprocess.Popen(command, env=environment(channel), stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        cleanup.enter_context(host)
        host.pids = dict(map(int, host.stdout.readline().split()) for _ in range(4))
        return host

    return start
