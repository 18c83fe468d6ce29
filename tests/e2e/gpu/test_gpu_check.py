"""The scripts of `make gpu-check`, on the stand-ins. One check releases the GPUs, hence the test's own /dev/shm."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from harness import REPOSITORY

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


@pytest.mark.parametrize(
    ("setting", "status"), [({"CUPTI_DOUBLE_VERSION": "130001"}, 0), ({"CUPTI_DOUBLE_FAULT": "stale"}, 1)]
)
def test_wrong_ids_fail_unless_the_release_is_known_for_them(toolkit, check, setting, status):
    assert check("--rehearse", "--only", "several_windows", **setting)[0] == status


def test_its_kernels_assemble(tmp_path):
    assembler = shutil.which("ptxas", path=f"{os.environ.get('INFERMETER_TEST_CUDA_HOME', '/usr/local/cuda')}/bin")
    if not assembler:
        pytest.skip("there is no CUDA Toolkit with ptxas")
    command = [assembler, "-arch=sm_90", "-v", REPOSITORY / "tests/gpu/kernels.ptx", "-o", tmp_path / "out"]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stderr.count("entry function") == 3
