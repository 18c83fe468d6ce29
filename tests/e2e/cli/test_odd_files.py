"""Whatever file or size the tool is given, it ends, with an answer or a reason."""

import json
import os
import subprocess

import pytest

from e2e.cli.test_compare import BEFORE, results

PATIENCE = dict(timeout=120)


@pytest.fixture(autouse=True)
def good_file(tmp_path):
    (tmp_path / "good").write_text(BEFORE)


@pytest.mark.parametrize("words", ["compare good pipe", "top --token-file pipe", "doctor --ca-file pipe"])
def test_a_pipe_that_nobody_opens(tool, tmp_path, words):
    os.mkfifo(tmp_path / "pipe")
    assert "pipe: it is a pipe that no program writes to" in tool(*words.split(), status=2, **PATIENCE)


def test_a_pipe_is_waited_for_while_it_has_a_writer(tool, cleanup):
    """This writer is slower than the tool's wait for one to come."""
    writer = cleanup.enter_context(
        subprocess.Popen(["sh", "-c", 'sleep 4; printf %s "$0"', BEFORE], stdout=subprocess.PIPE)
    )
    fd = writer.stdout.fileno()
    assert "of 3 tested" in tool("compare", "good", f"/dev/fd/{fd}", pass_fds=[fd], **PATIENCE)


def test_a_terminal_that_nobody_types_at(tool, cleanup):
    keyboard, terminal = os.openpty()
    for fd in (keyboard, terminal):
        cleanup.callback(os.close, fd)
    assert "it is a device with nothing to read" in tool("compare", "good", os.ttyname(terminal), status=2, **PATIENCE)


def test_files_with_no_end_or_no_bytes(tool, tmp_path):
    with open(tmp_path / "sparse", "wb") as file:
        file.truncate(1 << 40)
    assert "sparse: File too large" in tool("compare", "good", "sparse", status=2, **PATIENCE)
    assert "/dev/zero: File too large" in tool("top", "--ca-file", "/dev/zero", status=2, **PATIENCE)
    assert "/dev/null: it is empty" in tool("top", "--ca-file", "/dev/null", status=2, **PATIENCE)


def test_one_huge_name_does_not_widen_every_row(tool, tmp_path):
    name = "x" * 1_000_000
    (tmp_path / "wide").write_text(results((name, 5, 1, 0.1), *((f"b{n}", 5, 1, 0.1) for n in range(5000))))
    report = tool("compare", "wide", "wide", **PATIENCE)
    assert name in report and len(report) < 3_000_000


def test_a_huge_model_name_is_not_repeated_without_end(tool, tmp_path):
    timer = {"since_start": {"count": 2, "mean_seconds": 1, "stddev_seconds": 0.1}}
    model = {"model_name": "x" * 1_000_000, "phases": {f"p{n}": timer for n in range(20000)}}
    (tmp_path / "big").write_text(json.dumps({"schema_version": 1, "models": [model, {"model_name": "m"}]}))
    assert "64 MiB of their names" in tool("compare", "big", "big", status=2, **PATIENCE)


def test_values_in_the_daemons_forms(tool, daemon, producer):
    env = {"INFERMETER_URL": f'\ufeff"{daemon.url}"\r', "INFERMETER_TIMEOUT": " '1h0m0s' "}
    assert "drains 1 producer" in tool("doctor", env=env)
    assert "Producers" in tool("top", "--timeout", "100y", "--interval", "1m30s")
    assert "with pid 2000000000 " in tool("level", "--pid", "2e+09", status=1)
    assert "99% confidence" in tool("compare", "good", "good", "--confidence", "9.9e+01%")
