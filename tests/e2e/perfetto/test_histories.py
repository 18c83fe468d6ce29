"""Traces and dumps have every span of a history, laid out as a viewer needs. check_perfetto.py asks the viewer."""

import json

import pytest

from e2e.daemon.test_recorder import MS, dumps, slices, trace
from e2e.perfetto.histories import SCRIPTS, History, as_spans, parts_that_cross, play_at_random, spans_that_cross


def spans_in(rows):
    return as_spans((row[0], row[2], round(row[3] * MS), round(row[4] * MS)) for row in rows)


@pytest.mark.parametrize("script", SCRIPTS)
def test_a_scripted_history(daemon, start_producer, script):
    history = History(start_producer)
    script(history)
    assert spans_in(trace(daemon, "?seconds=600")) == history.finish()


@pytest.mark.parametrize("seed", range(2))
def test_a_random_history_and_its_dump(start_daemon, start_producer, tmp_path, seed):
    daemon = start_daemon("--dump-dir", tmp_path, "--stall-after", "1h")
    history = History(start_producer)
    play_at_random(history, seed)
    assert spans_in(trace(daemon, "?seconds=600")) == history.finish()
    history.producers["a"].dump()
    daemon.wait_for_log("dump written")
    assert spans_in(slices(json.loads(dumps(tmp_path)[0].read_text()))) == history.finish()


def test_spans_that_cross_get_further_rows_of_their_track(daemon, start_producer):
    spans_that_cross(History(start_producer))
    rows = [row[1] for row in trace(daemon, "?seconds=600") if row[2] == "a lane"]
    assert rows == ["GPU lane a lane (row 3)", "GPU lane a lane (row 2)", "GPU lane a lane"]


def test_spans_that_nest_stay_on_one_row(daemon, start_producer):
    history = History(start_producer)
    for start in range(1, 400, 40):
        for layer in range(start, start + 40, 2):
            history.timer("a", "phase", "attention", layer, layer + 1)
            history.timer("a", "phase", "layer", layer, layer + 2)
        history.step("a", start, start + 40)
    assert {row[1] for row in trace(daemon, "?seconds=600")} == {f"thread {history.producers['a'].process.pid}"}


def test_only_a_part_that_crosses_another_leaves_its_request(daemon, start_producer):
    parts_that_cross(History(start_producer))
    begins = {}
    for event in json.loads(daemon.get("/trace?seconds=600"))["traceEvents"]:
        if event["ph"] == "b":
            begins.setdefault(event["id2"]["local"], []).append(event["name"])
    assert sorted(begins.values()) == [
        ["preempted"],
        ["request", "decode", "transfer", "preempted"],
        ["request", "queue", "prefill", "decode"],
    ]
