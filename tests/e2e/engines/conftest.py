import os
import tempfile
from pathlib import Path

import pytest

from e2e.engines import offline
from e2e.python.interpreter import Interpreter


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
        cleanup.callback(python.kill)
        return python

    return start
