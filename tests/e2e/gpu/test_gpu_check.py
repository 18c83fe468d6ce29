"""The scripts of `make gpu-check`, on the stand-ins. One check releases the GPUs, hence the test's own /dev/shm."""

import argparse
import contextlib
import os
import re
import shutil
import subprocess
import sys

import pytest

from harness import REPOSITORY
from harness.cuda import SAMPLED

pytestmark = pytest.mark.unsanitized
CHECK_COUNT = 18


@pytest.fixture
def check(shm, tmp_path):
    def check(*flags, **settings):
        command = [*shm.prefix, sys.executable, REPOSITORY / "tests/gpu/gpu_check.py", "--report", check.report, *flags]
        settings = {**os.environ, "PYTHONPATH": str(REPOSITORY / "tests"), **settings}
        done = subprocess.run(command, env=settings, capture_output=True, text=True, check=False)
        assert shm.segments() == []
        return done.returncode, re.findall(r"^(ok|skip|FAIL) +(\w+)(?:: (.*))?$", done.stdout, re.M), done.stderr

    check.report = tmp_path / "report"
    return check


def test_with_no_gpu_it_fails_and_says_why(no_gpu, check):
    status, results, errors = check()
    assert (status, results, "no GPU" in errors) == (1, [], True)


def test_a_rehearsal_passes_every_check_and_gives_no_figure(toolkit, check):
    status, results, errors = check("--rehearse", "--soak-kernels", "60000")
    report = check.report.read_text()
    assert (status, [(verdict, found) for verdict, _, found in results], errors) == (
        0,
        [("ok", "")] * CHECK_COUNT,
        "",
    ), report
    for text in ("A rehearsal", "infermeterd 0.", "PyTorch: ", "ok    soak", "== soak: daemon's log", "cupti_version="):
        assert text in report


def test_each_check_reports_whatever_became_of_the_others(toolkit, check, tmp_path):
    (script := tmp_path / "nvml").write_text("init hang\n")
    flags = ["--rehearse", "--time-limit", "6", "--only", "health", "kernel_counts", "lane_times"]
    status, results, _ = check(*flags, NVML_DOUBLE_SCRIPT=str(script), INFERMETER_CUPTI_LIBRARY="/no/libcupti.so")
    assert (status, results) == (
        1,
        [
            ("FAIL", "health", "it was stopped after 6 s"),
            ("FAIL", "kernel_counts", "CUPTI tracing does not work"),
            ("ok", "lane_times", ""),
        ],
    )
    assert "/no/libcupti.so: cannot open" in check.report.read_text()


def test_wrong_ids_pass_in_a_release_that_is_known_for_them(toolkit, check):
    status, results, _ = check("--rehearse", "--only", "several_windows", CUPTI_DOUBLE_VERSION="130001")
    assert (status, results) == (0, [("ok", "several_windows", "")]), check.report.read_text()


def test_wrong_ids_fail_in_any_other_release(toolkit, check):
    status, [(verdict, _, found)], _ = check("--rehearse", "--only", "several_windows", CUPTI_DOUBLE_FAULT="stale")
    assert (status, verdict, "('lone', 'sample')" in found) == (1, "FAIL", True), check.report.read_text()


def test_windows_that_went_by_before_any_launch_do_not_count(toolkit, channel, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY / "tests/gpu")
    from checks_kernels import several_windows
    from rig import Rig

    class LateRig(Rig):
        def change_level(self, level):
            super().change_level(level)
            self.wait_for(lambda scrape: (scrape(SAMPLED) or 0) > 0.2)

    options = argparse.Namespace(channel=channel, rehearse=True, daemon_log=tmp_path / "log")
    with contextlib.ExitStack() as stack:
        assert "('lone', 'attention')" in several_windows(LateRig(stack, options))


def test_its_kernels_assemble(tmp_path):
    assembler = shutil.which("ptxas", path=f"{os.environ.get('INFERMETER_TEST_CUDA_HOME', '/usr/local/cuda')}/bin")
    if not assembler:
        pytest.skip("there is no CUDA Toolkit with ptxas")
    command = [assembler, "-arch=sm_90", "-v", REPOSITORY / "tests/gpu/kernels.ptx", "-o", tmp_path / "out"]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stderr.count("entry function") == 3
