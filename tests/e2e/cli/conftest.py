import os

import pytest

from harness import BUILD
from harness.tool import Tool


@pytest.fixture
def tool(channel, tmp_path):
    return Tool(channel, tmp_path)


@pytest.fixture
def become(as_root, cleanup):
    """Options that run a program as another user. The checkout may be closed to them, hence the descriptor."""

    def options(uid, program, groups=()):
        fd = os.open(BUILD / program, os.O_RDONLY)
        cleanup.callback(os.close, fd)
        return dict(program=f"/proc/self/fd/{fd}", pass_fds=[fd], user=uid, group=uid, extra_groups=list(groups))

    return options
