"""Every example says how it is used, and refuses what it does not understand before it records anything."""

import re
import subprocess

import pytest

from harness import BUILD, REPOSITORY, segments
from harness.common import environment

FOLDER = REPOSITORY / "client/examples"

BAD_ARGUMENTS = {
    "autoscaler_loop": [["loads.txt"]],
    "cuda_lanes": [["soon"], ["-1"], ["1", "2"]],
    "demo.sh": [[], ["nowhere"], [BUILD, "soon"], [BUILD, "1", "2"]],
    "kvcache_router": [["prompts.txt"]],
    "sampler_benchmark": [["xml"], ["json", "0"], ["json", "64k"], ["json", "-1"], ["json", "1.5"], ["json", "1", "2"]],
    "simulated_engine": [
        *(["soon"], [""], ["-1"], ["nan"], ["1x"], ["1", "--help"], ["1", "m", "n"]),
        *(["--ranks", count] for count in ("0", "65", "1.5", "two")),
        *(["--slow-rank", "0"], ["--ranks", "2", "--slow-rank", "2"], ["--ranks", "2", "--disaggregate"]),
        ["--incidents", "--disaggregate"],
    ],
    "tensor_training": [["fast"], ["0"], ["inf"], ["1", "2"]],
}


@pytest.fixture
def run(channel):
    def run(name, *arguments, env=None):
        program = FOLDER / name if name.endswith(".sh") else BUILD / "examples" / name
        if name == "cuda_lanes" and not program.exists():
            pytest.skip("built without nvcc")
        variables = environment(channel, {"INFERMETER_LISTEN": "127.0.0.1:0", **(env or {})})
        options = dict(env=variables, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60)
        return subprocess.run([program, *arguments], **options)

    return run


def test_no_example_is_left_out():
    names = {path.stem for path in FOLDER.glob("*.c")} | {path.name for path in FOLDER.glob("*.sh")}
    assert names | {"cuda_lanes", "simulated_engine"} == set(BAD_ARGUMENTS)


@pytest.mark.parametrize("name", BAD_ARGUMENTS)
def test_help_and_bad_arguments(run, channel, name):
    done = run(name, "--help")
    assert (done.returncode, done.stdout.split()[:2], done.stderr) == (0, ["Usage:", name], "")
    for arguments in [["--bogus"], *BAD_ARGUMENTS[name]]:
        done = run(name, *arguments)
        assert (done.returncode, done.stdout, name in done.stderr) == (2, "", True), arguments
    assert segments(channel) == []


def test_the_demo_reads_its_address_as_the_daemon_does(run):
    done = run("demo.sh", BUILD, "1", env={"INFERMETER_LISTEN": '\ufeff"127.0.0.2:0"\r'})
    assert (done.returncode, "The dashboard is at http://127.0.0.2:" in done.stdout) == (0, True)
    done = run("demo.sh", BUILD, "1", env={"INFERMETER_LISTEN": "nonsense"})
    assert (done.returncode, "INFERMETER_LISTEN takes" in done.stderr) == (2, True)


@pytest.mark.unsanitized
def test_the_demo_shows_a_request_that_an_incident_hit_and_how_to_ask_about_it(channel, cleanup):
    variables = environment(channel, {"INFERMETER_LISTEN": "127.0.0.1:0", "COLUMNS": ""})
    demo = subprocess.Popen([FOLDER / "demo.sh", BUILD, "60"], env=variables, stdout=subprocess.PIPE, text=True)
    cleanup.enter_context(demo)
    cleanup.callback(demo.terminate)

    def next_line(pattern):
        return next(found for line in demo.stdout if (found := re.search(pattern, line)))

    url = next_line(r"dashboard is at (\S+)/")[1]
    next_line(r"^Incident: a full garbage collection stops the engine for about 0\.9 s\.")
    command = next_line(r"^\$ (.*)")[1].split()
    assert command[:-1] == [str(BUILD / "infermeter"), "explain", "--url", url]
    assert next(demo.stdout).startswith(f"Request {command[-1]} ")
    assert "The main pause was `gc`." in next(demo.stdout)
