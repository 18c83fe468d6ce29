import os
import subprocess

import pytest

from e2e.package.machine import Machine
from harness import BUILD, REPOSITORY


@pytest.fixture(scope="session")
def make():
    """Runs make in the checkout, on what has been built already."""

    def run(*arguments, check=True):
        kept = {name: value for name, value in os.environ.items() if not name.startswith("MAKE")}
        command = ["make", "-C", REPOSITORY, f"BUILD={os.path.relpath(BUILD, REPOSITORY)}", *arguments]
        done = subprocess.run(command, env=kept, capture_output=True, text=True, umask=0o077)
        assert not check or done.returncode == 0, done.stderr
        return done

    return run


@pytest.fixture
def machine(as_root, unshare, tmp_path, cleanup):
    """It has the users `engine` and `stranger`, and nothing of ours."""
    if not os.path.exists("/lib/systemd/systemd"):
        pytest.skip("systemd is not installed")
    if os.path.exists("/etc/infermeter"):
        pytest.skip("infermeter is installed on this machine, so a copy of it would not be fresh")
    namespaces = unshare("--mount", "--pid", "--net", "--ipc", "--uts", "--cgroup", "--fork", "--kill-child")
    booted = Machine(tmp_path, namespaces, cleanup)
    booted.run("useradd --user-group engine && useradd --user-group stranger")
    return booted


@pytest.fixture
def host(machine, make):
    """A machine on which the daemon is installed but not started, and `engine` may write to it."""
    make("install", f"DESTDIR={machine.root}")
    machine.hide_checkout()
    machine.run("systemd-sysusers infermeter.conf && systemd-tmpfiles --create infermeter.conf")
    machine.run("usermod -aG infermeter engine")
    return machine
