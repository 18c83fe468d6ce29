"""Replays what the fuzzers found. Each target aborts on an output that is not sound."""

import subprocess
from pathlib import Path

import pytest

from fuzz.corpus import unpack
from harness import BUILD, segments
from harness.common import environment

TARGETS = sorted(path.name.removesuffix("_target.c") for path in Path(__file__).parent.glob("*_target.c"))


@pytest.mark.parametrize("target", TARGETS)
def test_every_kept_input_is_handled(target, tmp_path, channel):
    inputs = unpack(target, tmp_path)
    assert inputs
    command = [BUILD / f"tests/replay_{target}", *inputs]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=environment(channel), text=True, errors="replace", **pipes) as replay:
        started, errors = replay.communicate()
    for path in segments(f"fuzz-{replay.pid}"):  # left by a crash
        path.unlink()
    assert (replay.returncode, errors) == (0, ""), f"{started.splitlines()[-1:]}\n{errors}"
    assert len(started.splitlines()) == len(inputs)
