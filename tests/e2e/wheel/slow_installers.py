"""Run by `make test-wheels`: the one wheel with each installer, and under each CPython."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from e2e.package.ollama import MODEL, Ollama
from e2e.wheel.installed import COMMANDS, INSTALLERS, RECORD, assert_recorded, files_under, library_folders, run
from harness import wait_until
from harness.common import environment

# The Python that the tests' own environment was made from. Only outside one does pip allow --user.
PYTHON = Path(sys.base_prefix) / "bin" / f"python3.{sys.version_info.minor}"
PIP_INSTALL = ["install", "--no-index", "--no-cache-dir"]


def pip(python, *arguments, env=None):
    run(INSTALLERS / "pip", "--python", python, *arguments, env=env)


def uv(folder, *arguments, env=None):
    run(INSTALLERS / "uv", "--no-config", "--offline", "--cache-dir", folder / "cache", *arguments, env=env)


def make_venv(folder, python=PYTHON):
    run(python, "-m", "venv", "--without-pip", folder)
    return folder / "bin/python"


def pip_in_a_venv(wheel, folder):
    pip(make_venv(folder), *PIP_INSTALL, wheel)


def pip_user(wheel, folder):
    pip(PYTHON, *PIP_INSTALL, "--user", "--break-system-packages", "-I", wheel, env={"PYTHONUSERBASE": folder})


def pip_target(wheel, folder):
    pip(PYTHON, *PIP_INSTALL, "--target", folder, wheel)


def uv_in_a_venv(wheel, folder):
    uv(folder, "pip", "install", "--python", make_venv(folder), wheel)


def uv_with_symbolic_links(wheel, folder):
    uv(folder, "pip", "install", "--link-mode=symlink", "--python", make_venv(folder), wheel)


def uv_tool(wheel, folder):
    places = {"UV_TOOL_DIR": folder / "tools", "UV_TOOL_BIN_DIR": folder / "bin"}
    uv(folder, "tool", "install", "--python", PYTHON, wheel, env=places)


def pipx(wheel, folder):
    places = {"HOME": folder, "PIPX_HOME": folder / "pipx", "PIPX_BIN_DIR": folder / "bin"}
    run(INSTALLERS / "pipx", "install", wheel, env=places)


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "a folder with spaces"


@pytest.mark.parametrize(
    "install", [pip_in_a_venv, pip_user, pip_target, uv_in_a_venv, uv_with_symbolic_links, uv_tool, pipx]
)
def test_both_commands_run_on_the_wheels_libraries(install, wheel, folder, start_daemon):
    install(wheel, folder)
    for name in COMMANDS:
        assert (folder / "bin" / name).read_bytes().startswith(b"\x7fELF")
    daemon = start_daemon(program=folder / "bin/infermeterd")
    (libraries,) = library_folders(daemon.process.pid)
    assert libraries.is_relative_to(folder)
    trace = run(folder / "bin/infermeter", env={"LD_TRACE_LOADED_OBJECTS": 1})
    assert f"libcurl.so.4 => {folder}/" in trace
    assert f"libhttp_parser.so.2.9 => {folder}/" in trace
    assert "infermeter" in run(folder / "bin/infermeter", "top", "--once", "--url", daemon.url)


def test_run_injects_the_wheels_own_tracer(wheel, folder, channel):
    pip_in_a_venv(wheel, folder)
    script = (
        "import ctypes, os; path = os.environ['CUDA_INJECTION64_PATH']; ctypes.CDLL(path).imcupti_adopt; print(path)"
    )
    command = [folder / "bin/infermeter", "run", "--no-history", "--trace-kernels", folder / "bin/python", "-c", script]
    settings = {"INFERMETER_CHANNEL": channel, "INFERMETER_LISTEN": "127.0.0.1:0"}
    assert f"{folder.resolve()}/libexec/infermeter/libinfermeter-cupti.so" in run(*command, env=settings)


def test_an_engines_library_path_does_not_replace_them(wheel, folder, tmp_path):
    pip_in_a_venv(wheel, folder)
    for library in (folder / "libexec/infermeter").iterdir():
        (tmp_path / library.name).write_text("not a library")
    for name in COMMANDS:
        assert run(folder / "bin" / name, "--version", env={"LD_LIBRARY_PATH": tmp_path}).startswith(name)


def test_run_passes_signals_and_the_environment_on_unchanged(wheel, folder, channel):
    """The C locale is the one in which a launcher in Python would set LC_CTYPE."""
    pipx(wheel, folder)
    settings = [f"HOME={folder}", f"INFERMETER_CHANNEL={channel}", "INFERMETER_LISTEN=127.0.0.1:0", "LANG=C"]
    start = ["env", "-i", "--default-signal", "--ignore-signal=USR1", "--block-signal=USR2", *settings]

    def inherited(*launcher):
        command = [*start, *launcher, "/bin/cat", "/proc/self/status", "/proc/self/environ"]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
        status, _, variables = done.stdout.rpartition("\n")
        return re.findall(r"^Sig(?:Blk|Ign):.*", status, re.M), set(variables.split("\0"))

    signals, variables = inherited()
    assert len(signals) == 2
    assert inherited(folder / "bin/infermeter", "run", "--") == (signals, {*variables, "INFERMETER_PLUGINS=1"})


def test_the_proxy_starts_the_wheels_daemon_and_records_a_request(wheel, folder, tmp_path, channel, cleanup):
    pip_in_a_venv(wheel, folder)
    ollama = Ollama(("127.0.0.1", 0), cleanup)
    command = [
        folder / "bin/infermeter",
        "proxy",
        "--from",
        "127.0.0.1:0",
        "--to",
        str(ollama.listener.getsockname()[1]),
    ]
    settings = environment(channel, {"INFERMETER_LISTEN": "127.0.0.1:0", "PATH": os.defpath})
    log = tmp_path / "log"
    with log.open("wb") as stderr:
        proxy = cleanup.enter_context(subprocess.Popen(command, env=settings, stderr=stderr))
    cleanup.callback(proxy.terminate)
    port = wait_until(lambda: re.search(r"relaying 127.0.0.1:(\d+) to", log.read_text()))[1]
    assert library_folders(proxy.pid) == {folder / "libexec/infermeter"}
    ollama.answer(("127.0.0.1", int(port)))
    wait_until(lambda: MODEL in run(folder / "bin/infermeter", "top", "--once", "--channel", channel))
    proxy.terminate()
    assert proxy.wait(timeout=20) == 0


def test_uninstalling_leaves_nothing(wheel, folder):
    python = make_venv(folder)
    before = files_under(folder)
    pip(python, *PIP_INSTALL, wheel)
    run(python, "-c", "import infermeter", env={"INFERMETER_PLUGINS": 1})
    pip(python, "uninstall", "--yes", "infermeter")
    assert files_under(folder) == before
    assert list(folder.rglob("*infermeter*")) == []


def find_python(version):
    """pyenv puts a name on PATH for every version that it has, but most of them only fail."""
    name = f"python{version}"
    for path in [shutil.which(name), *Path.home().glob(f".pyenv/versions/{version}.*[0-9]/bin/{name}")]:
        if path and subprocess.run([path, "-c", ""], capture_output=True, check=False).returncode == 0:
            return path
    pytest.skip(f"{name} is neither on PATH nor among pyenv's versions")


@pytest.mark.parametrize("version", [f"3.{minor}" for minor in range(10, 16)])
def test_each_cpython_records_and_reads_the_start_file(version, wheel, folder, channel, start_daemon):
    python = make_venv(folder, find_python(version))
    pip(python, *PIP_INSTALL, wheel)
    daemon = start_daemon(program=folder / "bin/infermeterd")
    run(python, "-I", "-c", RECORD, env={"INFERMETER_CHANNEL": channel})
    assert_recorded(daemon)

    started = [python, "-I", "-c", "import sys; print('infermeter._plugins' in sys.modules)"]
    assert run(*started) == "False\n"
    assert run(*started, env={"INFERMETER_PLUGINS": 1}) == "True\n"
