import os
import tempfile
from pathlib import Path

import pytest

from e2e.cli.running import read
from e2e.engines import offline
from e2e.python.interpreter import Interpreter


def shared_inodes(pid):
    """Of the files in /dev/shm that a process and its descendants have mapped."""
    process = Path(f"/proc/{pid}")
    own = {int(line.split()[4]) for line in read(process / "maps").splitlines() if " /dev/shm/" in line}
    children = [child for task in process.glob("task/*/children") for child in read(task).split()]
    return own.union(*map(shared_inodes, children))


def kill_and_tidy(python):
    """An engine that is killed leaves its queues and semaphores behind."""
    inodes = shared_inodes(python.process.pid) if python.process.poll() is None else set()
    python.kill()
    for entry in os.scandir("/dev/shm"):
        if entry.inode() in inodes and not entry.name.startswith("infermeter."):
            Path(entry.path).unlink(missing_ok=True)


@pytest.fixture(scope="session", autouse=True)
def engines():
    if "INFERMETER_TEST_ENGINES" not in os.environ:
        pytest.skip("needs vLLM, SGLang and Ray: run `make test-engines`")
    return Path(os.environ["INFERMETER_TEST_ENGINES"])


@pytest.fixture
def start_engine(engines, channel, cleanup, unshare, tmp_path):
    """An interpreter with the engines and the installed package.

    It has a network of its own with only loopback, and whatever it starts ends with it.
    """
    isolated = unshare("--net", "--pid", "--fork", "--kill-child", "--mount-proc")

    scratch = cleanup.enter_context(tempfile.TemporaryDirectory())  # short enough for the paths of sockets
    # Without this file, Ray asks the metadata services which cloud it is in, even with usage reports off.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")

    def start(venv=engines, **env):
        python = Interpreter(
            channel,
            {**offline.SETTINGS, "HOME": str(tmp_path), "TMPDIR": scratch, **env},
            prefix=[*isolated, "sh", "-c", 'ip link set lo up && "$@"', "sh"],
            executable=venv / "bin/python",
            path=[Path(__file__).parent / "programs"],
        )
        cleanup.callback(kill_and_tidy, python)
        return python

    return start
