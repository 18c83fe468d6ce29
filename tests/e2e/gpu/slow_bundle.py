"""Run by `make test-gpu-bundle`: an ordinary user rehearses the bundle, with only Python and only loopback."""

import os
import re
import shutil
import subprocess

from e2e.gpu.test_gpu_check import CHECK_COUNT
from harness import BUILD, REPOSITORY

ROOT = REPOSITORY / os.environ.get("INFERMETER_TEST_ROOTS", "build/roots") / "debian"
APART = 'ip link set lo up && mount -t tmpfs -o size=64m tmpfs /dev/shm && exec "$@"'


def test_the_bundle_needs_nothing_of_this_machine(as_root, unshare, tmp_path):
    home = tmp_path / "home"
    shutil.copytree(BUILD / "carry", home / "any name")
    inside = [
        *unshare("--net", "--mount"),
        "sh",
        "-c",
        APART,
        "sh",
        REPOSITORY / "tests/e2e/wheel/in-root.sh",
        ROOT,
        home,
    ]
    assert list(ROOT.glob("usr/bin/gcc*")) + list(ROOT.glob("usr/lib/*/libuv*")) == []

    def run(*flags):
        return subprocess.run([*inside, "any name/run", *flags], capture_output=True, text=True, check=False)

    assert "there is no GPU here" in run().stderr
    done = run("--rehearse", "--soak-kernels", "1000000")
    report = (home / "gpu-report.txt").read_text()
    assert (done.returncode, len(re.findall("^ok ", report, re.M))) == (0, CHECK_COUNT), done.stderr + report
