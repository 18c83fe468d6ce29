"""Traces and dumps in the real Perfetto: no error, and every slice with its true start and length."""

import json
import subprocess
from collections import Counter

import pytest

from e2e.daemon.test_recorder import MS, dumps, slices
from e2e.perfetto.histories import SCRIPTS, TICK_NS, History, as_spans, play_at_random, touching_parts
from e2e.perfetto.viewer import SITE, Viewer
from harness import BUILD, wait_until
from harness.browser import Browser, find_chromium
from harness.common import environment


@pytest.fixture(scope="module")
def viewer(tmp_path_factory):
    program, reason = find_chromium()
    if not program:
        pytest.skip(reason)
    if not SITE.exists():
        pytest.skip("Perfetto is not installed: `make test-perfetto` does that")
    browser = Browser(program, tmp_path_factory.mktemp("chromium") / "profile")
    viewer = Viewer(browser)
    yield viewer
    browser.close()
    viewer.close()


def load(viewer, text):
    """Returns the producers' slices, after checking that Perfetto has just what the file has."""
    viewer.load(text)
    assert viewer.errors() == {}
    found = [row for row in viewer.slices() if row[0] != "infermeterd"]
    written = [(row[0], row[2], round(row[3] * MS), round(row[4] * MS)) for row in slices(json.loads(text))]
    assert Counter(found) == Counter(written)
    return found


def cuts(viewer):
    return sorted(row[1] for row in viewer.slices() if row[0] == "infermeterd")


def first_dump(daemon, directory):
    daemon.wait_for_log("dump written")
    return dumps(directory)[0].read_text()


def test_perfetto_reports_the_faults_that_these_checks_look_for(viewer):
    part = {"pid": 1, "tid": 1, "cat": "request", "id2": {"local": "1"}}
    edges = [("prefill", "b", 2), ("prefill", "e", 5), ("queue", "b", 1), ("queue", "e", 2)]
    events = [{**part, "name": name, "ph": kind, "ts": time} for name, kind, time in edges]
    events += [{"pid": 1, "tid": 1, "name": "lane", "ph": "X", "ts": start, "dur": 5} for start in (1, 3)]
    viewer.load(json.dumps({"traceEvents": events}))
    assert viewer.errors() == {"misplaced_end_event": 1, "slice_drop_overlapping_complete_event": 1}


@pytest.mark.parametrize("script", SCRIPTS)
def test_a_scripted_history(viewer, daemon, start_producer, script):
    history = History(start_producer)
    script(history)
    assert as_spans(load(viewer, daemon.get("/trace?seconds=600"))) == history.finish()
    assert cuts(viewer) == []


def test_parts_lie_in_their_request_and_it_has_its_facts(viewer, daemon, start_producer):
    touching_parts(History(start_producer))
    load(viewer, daemon.get("/trace?seconds=600"))
    parts = viewer.select(
        "part.name, part.dur, whole.name, extract_arg(whole.arg_set_id, 'args.outcome')",
        "slice part join slice whole on whole.id = part.parent_id order by part.ts",
    )
    lengths = {"queue": 1, "prefill": 3, "decode": 4}
    assert parts == [(name, ticks * TICK_NS, "request", "completed") for name, ticks in lengths.items()]


@pytest.mark.parametrize("seed", range(6))
def test_a_random_history_and_the_dump_of_a_death(viewer, start_daemon, start_producer, tmp_path, seed):
    daemon = start_daemon("--dump-dir", tmp_path, "--stall-after", "1h")
    history = History(start_producer)
    play_at_random(history, seed)
    history.begin("a", 1)
    assert as_spans(load(viewer, daemon.get("/trace?seconds=600"))) == history.finish()
    history.producers["a"].kill()
    assert as_spans(load(viewer, first_dump(daemon, tmp_path))) == history.finish()


def test_a_request_outlasts_a_flood_and_each_cut_shows(viewer, start_daemon, start_producer, tmp_path):
    daemon = start_daemon("--dump-dir", tmp_path, "--max-dump-size", "100K")
    producer = start_producer(opened=False, env={"INFERMETER_RING_KB": "4096"})
    producer.open_labelled("m", "zone", "a")
    start = producer.now() - 100 * MS
    producer.finished(0, start, start + MS, start + 3 * MS, start + 6 * MS, start + 6 * MS, 10, 2)
    producer.mark(producer.phase("flood"), producer.now(), times=70_000)
    found = load(viewer, daemon.get("/trace?seconds=600"))
    assert {row[0] for row in found} == {f'm{{zone="a"}} (pid {producer.process.pid})'}
    lengths = {name: length / MS for _, name, _, length in found if name != "flood"}
    assert lengths == {"request": 6, "queue": 1, "prefill": 2, "decode": 3}
    assert cuts(viewer) == ["phases and lanes cut by --recorder-memory"]
    producer.dump()
    assert len(load(viewer, first_dump(daemon, tmp_path))) > 500
    assert cuts(viewer) == ["phases and lanes cut by --max-dump-size", "requests cut by --max-dump-size"]


@pytest.fixture
def start_engine(channel, cleanup):
    """Returns once the daemon has seen it serve some requests."""

    def start(daemon, flags):
        engine = subprocess.Popen([BUILD / "examples/simulated_engine", *flags.split(), "0"], env=environment(channel))
        cleanup.callback(engine.wait)
        cleanup.callback(engine.terminate)
        wait_until(lambda: len(json.loads(daemon.get("/requests?limit=30"))["requests"]) == 30, timeout=120)
        return engine

    return start


@pytest.mark.parametrize("flags", ["--chunked", "--ranks 2", "--disaggregate"])
def test_the_simulated_engine_and_one_of_its_requests(viewer, daemon, start_engine, flags):
    start_engine(daemon, flags)
    found = load(viewer, daemon.get("/trace?seconds=600"))
    assert {"step", "request", "queue", "prefill", "decode"} <= {row[1] for row in found}
    assert ("transfer" in {row[1] for row in found}) == (flags == "--disaggregate")

    request = json.loads(daemon.get("/requests?outcome=completed&limit=1"))["requests"][0]
    for more in ("", "&brief=true"):
        load(viewer, daemon.get(f"/trace?id={request['id']}{more}"))
        lengths = viewer.select("dur", f"slice where extract_arg(arg_set_id, 'args.id') = '{request['id']}'")
        assert max(lengths)[0] / 1e9 == pytest.approx(request["duration_seconds"], rel=1e-4, abs=1e-6)


def test_the_dump_of_a_simulated_engine_that_is_killed(viewer, start_daemon, start_engine, tmp_path):
    daemon = start_daemon("--dump-dir", tmp_path, "--stall-after", "1h")
    engine = start_engine(daemon, "")
    wait_until(lambda: daemon.model()["requests"]["open"] > 3, timeout=120)
    engine.kill()
    load(viewer, first_dump(daemon, tmp_path))
    outcomes = viewer.select("extract_arg(arg_set_id, 'args.outcome')", "slice where name = 'request'")
    assert {("completed",), ("abandoned",)} <= set(outcomes)
