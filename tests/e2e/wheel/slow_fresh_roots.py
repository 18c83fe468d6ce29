"""Run by `make test-wheels`: an ordinary user installs the wheel on a system that has only Python."""

import json
import os
import pty
import re
import select
import shutil
import subprocess

import pytest

from e2e.otlp.receiver import Receiver
from e2e.wheel.installed import RECORD, assert_recorded, library_folders, run
from e2e.wheel.root import Root
from harness import REPOSITORY, wait_until
from harness.common import environment

ROOTS = REPOSITORY / os.environ.get("INFERMETER_TEST_ROOTS", "build/roots")


@pytest.fixture(params=["debian", "old-glibc"])
def root(request, as_root, unshare, wheel, tmp_path, channel):
    """With the wheel installed in ~/venv."""
    unshare("--mount")
    if not (ROOTS / request.param).is_dir():
        pytest.skip(f"`make wheel-roots` made no root {request.param}; old-glibc needs micromamba")
    made = Root(ROOTS / request.param, tmp_path / "home", channel)
    made.run("python3", "-m", "venv", "venv")
    shutil.copyfile(wheel, made.home / wheel.name)
    made.run("pip", "install", "--no-index", wheel.name)
    return made


def test_a_user_starts_the_daemon_records_and_looks(root, start_daemon):
    daemon = start_daemon(prefix=root.prefix(), program="infermeterd")
    assert os.stat(f"/proc/{daemon.process.pid}").st_uid == 1000
    assert library_folders(daemon.process.pid) == {root.path.resolve() / "home/user/venv/libexec/infermeter"}
    root.run("python", "-c", RECORD)
    assert_recorded(daemon)
    assert "Chart.js v" in daemon.get("/")
    assert "tiny-model" in root.run("infermeter", "top", "--once")
    assert "All is well" in root.run("infermeter", "doctor")


def test_the_daemon_exports_with_the_wheels_own_libcurl(root, start_daemon, cleanup):
    receiver = Receiver(cleanup).listen()
    daemon = start_daemon("--otlp-endpoint", receiver.url, prefix=root.prefix(), program="infermeterd")
    assert library_folders(daemon.process.pid) == {root.path.resolve() / "home/user/venv/libexec/infermeter"}
    root.run("python", "-c", RECORD)
    daemon.stop()
    assert receiver.total("infermeter_generated_tokens_total") == 7


def test_run_starts_the_wheels_daemon_sums_up_and_leaves_a_history(root, start_daemon):
    said = root.run("infermeter", "run", "--", "python", "-c", RECORD)
    assert "tiny-model" in said
    flags = re.search(r"to look back: infermeterd (--history-dir ~/.local/state/infermeter .*)", said)[1]
    daemon = start_daemon(*flags.replace("~", "/home/user").split(), prefix=root.prefix(), program="infermeterd")
    assert [model["generated_tokens"] for model in json.loads(daemon.get("/history"))["models"]] == [7]


@pytest.mark.parametrize("root", ["old-glibc"], indirect=True)
def test_the_old_glibc_is_the_one_that_the_tag_names(root):
    assert root.run("python", "-c", "import os; print(os.confstr('CS_GNU_LIBC_VERSION'))") == "glibc 2.34\n"


@pytest.mark.parametrize(
    "authorities",
    ["ssl/certs/ca-certificates.crt", "pki/ca-trust/extracted/pem/tls-ca-bundle.pem", "ssl/ca-bundle.pem"],
)
def test_https_uses_the_hosts_names_and_authorities(authorities, root, start_daemon, tmp_path):
    """The places are Debian's, Red Hat's and SUSE's."""
    certificate = root.home / "certificate"
    key = root.home / "key"
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=t -addext subjectAltName=DNS:metrics.test"
    run(*request.split(), "-out", certificate, "-keyout", key)
    os.chown(key, 1000, 1000)
    etc = tmp_path / "etc"
    for name in ("ssl", "pki"):
        (etc / name).mkdir(parents=True)
        root.bind(etc / name, f"/etc/{name}")
    (etc / "hosts").write_text("127.0.0.1 metrics.test\n")
    root.bind(etc / "hosts", "/etc/hosts")

    daemon = start_daemon("--tls-cert", "certificate", "--tls-key", "key", prefix=root.prefix(), program="infermeterd")
    root.run("python", "-c", RECORD)
    doctor = ["infermeter", "doctor", "--url", f"https://metrics.test:{daemon.port}"]
    assert "not trusted" in root.run(*doctor, status=1)
    (etc / authorities).parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(certificate, etc / authorities)
    assert "All is well" in root.run(*doctor)


def test_top_draws_with_the_hosts_terminfo(root, start_daemon, channel, cleanup):
    daemon = start_daemon(prefix=root.prefix(), program="infermeterd")
    root.run("python", "-c", RECORD)
    ours, theirs = pty.openpty()
    cleanup.callback(os.close, ours)
    cleanup.callback(os.close, theirs)
    command = [*root.prefix(), "infermeter", "top", "--url", daemon.url]
    top = subprocess.Popen(command, env=environment(channel, {"TERM": "xterm-256color"}), stdin=theirs, stdout=theirs)
    cleanup.enter_context(top)
    cleanup.callback(top.kill)
    drawn = bytearray()

    def shows_the_model():
        if select.select([ours], [], [], 0)[0]:
            drawn.extend(os.read(ours, 1 << 16))
        return b"tiny-model" in drawn

    wait_until(shows_the_model)
    alternate_screen = b"\x1b[?1049h"
    assert alternate_screen in drawn
    os.write(ours, b"q")
    assert top.wait(timeout=20) == 0
