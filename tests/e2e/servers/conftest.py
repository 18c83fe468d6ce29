"""For `make test-proxy`. The files are named check_*.py, which keeps them out of `make test`.

The servers last for the whole run. Each check has a proxy and a daemon of its own.
"""

import contextlib
import os
import shutil
from pathlib import Path

import pytest

from e2e.servers.programs import LlamaServer, Ollama, Proxy
from harness.tool import Tool


def find_program(variable):
    name = os.environ.get(f"INFERMETER_TEST_{variable}")
    if not name:
        pytest.skip("is run by `make test-proxy`")
    return shutil.which(name) or pytest.skip(f"needs {name}: put it on the PATH, or set {variable}")


@contextlib.contextmanager
def running(program):
    try:
        program.wait_until_ready()
        yield program
    finally:
        program.kill()


@pytest.fixture(scope="session")
def ollama(tmp_path_factory):
    program = find_program("OLLAMA")
    home = tmp_path_factory.mktemp("ollama")
    try:
        with running(Ollama(program, home)) as server:
            server.import_model(Path(os.environ["INFERMETER_TEST_SERVERS"], "model"))
            server.load()
            yield server
    finally:
        shutil.rmtree(home / ".ollama", ignore_errors=True)


@pytest.fixture(scope="session")
def llama_server(request, tmp_path_factory):
    """It needs Ollama too, which converts the model to GGUF."""
    program = find_program("LLAMA_SERVER")
    gguf = request.getfixturevalue("ollama").gguf()
    with running(LlamaServer(program, gguf, tmp_path_factory.mktemp("llama-server"))) as server:
        yield server


@pytest.fixture(params=["llama_server", "ollama"])
def server(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def daemon(start_daemon):
    return start_daemon("--stall-after", "3s")


@pytest.fixture
def proxy(server, daemon, channel, tmp_path):
    with running(Proxy(channel, server, tmp_path / "proxy.log")) as proxy:
        yield proxy
        proxy.stop()


@pytest.fixture
def explain(daemon, channel, tmp_path):
    """What `infermeter explain` says of a request, on one line."""
    return lambda request_id: " ".join(Tool(channel, tmp_path)("explain", request_id).split())


@pytest.fixture
def show(request, server):
    """Keeps a line of figures for the end of the run."""
    return lambda text: request.node.user_properties.append(("figures", f"{server.name}: {text}"))


def pytest_terminal_summary(terminalreporter):
    reports = terminalreporter.getreports("passed") + terminalreporter.getreports("failed")
    for report in reports:
        for name, text in report.user_properties:
            if name == "figures":
                terminalreporter.write_line(text)
