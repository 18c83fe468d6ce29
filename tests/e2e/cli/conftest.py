import contextlib
import os

import pytest

from e2e.cli.running import Runs
from harness import BUILD
from harness.tool import Tool


@pytest.fixture
def tool(channel, tmp_path):
    return Tool(channel, tmp_path)


@pytest.fixture
def runs(channel, tmp_path):
    """Name it first among a test's fixtures: the producers that keep a daemon must end before it does."""
    with contextlib.closing(Runs(channel, tmp_path)) as starter:
        yield starter


@pytest.fixture
def become(as_root, cleanup):
    """Options that run a program as another user. The checkout may be closed to them, hence the descriptor."""

    def options(uid, program, groups=()):
        fd = os.open(BUILD / program, os.O_RDONLY)
        cleanup.callback(os.close, fd)
        return dict(program=f"/proc/self/fd/{fd}", pass_fds=[fd], user=uid, group=uid, extra_groups=list(groups))

    return options


@pytest.fixture
def compare(tool, tmp_path):
    def run(before, after, *flags, **options):
        for name, content in (("a.json", before), ("b.json", after)):
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tool("compare", "a.json", "b.json", *flags, **options)

    return run
