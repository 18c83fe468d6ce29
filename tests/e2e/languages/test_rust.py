"""What only the crate has. rust/src/bin/scenes.rs plays each scene."""

import json
import re
import subprocess

import pytest

from e2e.languages.languages import RUST_PROGRAMS, run_tool
from harness import BUILD, REPOSITORY, wait_until
from harness.common import DOUBLES, environment

pytestmark = pytest.mark.unsanitized
SCENES = RUST_PROGRAMS / "scenes"
CRATE = REPOSITORY / "client/rust"


@pytest.fixture
def start_scene(channel, cleanup):
    def start(name):
        pipe = subprocess.PIPE
        scene = cleanup.enter_context(
            subprocess.Popen([SCENES, name], env=environment(channel), stdin=pipe, stdout=pipe)
        )
        assert scene.stdout.readline() == b"ready\n"
        return scene

    return start


def counts(scrape, name, label):
    return {labels[label]: count for labels, count in scrape.find(f"infermeter_{name}") if count}


@pytest.mark.long
def test_its_unit_tests_and_the_examples_in_its_documentation_pass(channel, daemon):
    results = re.findall(r"test result: ok. (\d+) passed", run_tool(CRATE, channel, "cargo test --release --offline"))
    assert len(results) == 2 and min(map(int, results)) >= 2
    assert daemon.scrape().ledger()[2] == 0


def test_it_has_the_clients_version_and_the_sizes_of_its_structs(run_program):
    version = re.search(r'INFERMETER_VERSION "(.*)"', (BUILD / "include/infermeter.h").read_text())[1]
    assert f'\nversion = "{version}"\n' in (CRATE / "Cargo.toml").read_text()
    # The headers assert the same of theirs, which never change.
    assert run_program(SCENES, "sizes") == "64 4 64 8 96 8 4 4 4 4 4 4 96 32\n"


def test_requests_that_move_between_threads_are_exact(daemon, run_program):
    run_program(SCENES, "relay")
    scrape = daemon.scrape()
    assert counts(scrape, "requests_total", "outcome") == {"completed": 1600, "cancelled": 400}
    assert scrape("infermeter_generated_tokens_total") == 1600 * 8 + 400 * 4
    assert scrape("infermeter_prompt_tokens_total") == 20_000
    assert scrape("infermeter_time_to_first_token_seconds_count") == 2000
    assert scrape("infermeter_output_gap_seconds_count") == 1600 * 3 + 400
    assert scrape.ledger()[1:] == (0, 0)
    requests = json.loads(daemon.get("/requests?limit=10000"))["requests"]
    found = {request["id"]: (request["outcome"], request["output_tokens"]) for request in requests}
    assert found == {f"r{n}": ("completed", 8) if n % 5 else ("cancelled", 4) for n in range(2000)}


def test_guards_end_in_a_panic_and_show_while_they_are_open(start_daemon, start_scene):
    daemon = start_daemon("--stall-after", "1s")
    scene = start_scene("guards")
    scrape = daemon.scrape()
    assert counts(scrape, "requests_total", "outcome") == {"cancelled": 1}
    assert counts(scrape, "phase_duration_seconds_count", "phase") == {"unwound": 1}
    assert scrape("infermeter_step_duration_seconds_count") == scrape("infermeter_pause_duration_seconds_count") == 1
    assert b"forward" in wait_until(lambda: (reply := daemon.request("/readyz")).status == 503 and reply.body)
    scene.communicate()
    scrape = daemon.scrape()
    assert counts(scrape, "phase_duration_seconds_count", "phase") == {"unwound": 1, "forward": 1, "sample": 1}
    assert (scrape("infermeter_step_duration_seconds_count"), scrape.ledger()[1:]) == (2, (0, 0))


def test_logs_and_odd_text_arrive_whole_or_say_that_they_were_cut(start_daemon, start_scene, tmp_path):
    daemon = start_daemon("--log-format", "json", "--dump-dir", tmp_path / "dumps")
    start_scene("odds")
    daemon.wait_for_log("keyless")
    events = {event["msg"]: event for event in map(json.loads, daemon.log().split("\n")[:-1])}
    fields = {"text": 'a\ufffdb "quoted"\n', "small": -3, "size": 7, "half": 0.5, "yes": "true", "level": "warn"}
    assert fields.items() < events["all\ufffdkinds"].items()
    assert events["all\ufffdkinds"]["huge"] == pytest.approx(2**64)
    assert events["long"]["first"].startswith("é" * 900) and events["long"]["truncated"]
    assert events["keyless"]["kept"] == "whole" and "truncated" not in events["keyless"]
    assert "unheard" not in events
    snapshot, scrape = daemon.get("/snapshot"), daemon.scrape()
    assert "no\ufffdhook" in json.dumps(json.loads(snapshot), ensure_ascii=False)
    assert '"server"' in snapshot and '"before"' not in snapshot
    assert (scrape("events_total"), scrape("infermeter_input_repaired_total", reason="bad_exemplar")) == (2, 2)
    assert scrape("infermeter_requests_total") in (0, None)
    wait_until(lambda: list(tmp_path.glob("dumps/*")))


def test_recording_allocates_nothing(run_program):
    assert run_program(SCENES, "allocations") == "0\n"


def test_it_may_open_and_close_while_other_threads_record_and_change_the_environment(daemon, run_program):
    run_program(SCENES, "turmoil", env={"INFERMETER_RING_KB": "4"})
    assert daemon.scrape()("infermeter_segments_rejected_total") == 0


def test_lanes_are_timed_on_a_stream(daemon, run_program):
    if not (DOUBLES / "libcuda.so.1").exists():
        pytest.skip("built without a CUDA Toolkit")
    run_program(SCENES, "cuda_lanes", env={"LD_LIBRARY_PATH": str(DOUBLES), "INFERMETER_LEVEL": "lanes"})
    scrape = daemon.scrape()
    assert counts(scrape, "gpu_lane_duration_seconds_count", "lane") == {"decode": 5, "attention": 5}
    assert scrape.ledger()[1:] == (0, 0)
