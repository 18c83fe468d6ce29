"""The flight recorder: /trace, and dumps."""

import json
import re
import time
from collections import defaultdict

MS = 10**6
HOSTILE = '../../<b>"\x1b[2J\n'


def slices(trace):
    """(process, track, name, start ms, duration ms, args) of each event, oldest first.

    It also checks the events against the Trace Event Format.
    """
    events = trace["traceEvents"]
    names = {(e["name"], e["pid"], e["tid"]): e["args"]["name"] for e in events if e["ph"] == "M"}
    ends = defaultdict(list)
    for e in events:
        if e["ph"] == "e":
            ends[e["pid"], e["id2"]["local"], e["name"]].append(e["ts"])
    found = []
    for e in events:
        assert e["ph"] in "MXbei"
        if e["ph"] in "Xbi":
            assert e["ts"] >= 0
            duration = (
                ends[e["pid"], e["id2"]["local"], e["name"]].pop(0) - e["ts"] if e["ph"] == "b" else e.get("dur", 0)
            )
            where = names["process_name", e["pid"], e["pid"]], names["thread_name", e["pid"], e["tid"]]
            found.append((*where, e["name"], round(e["ts"] / 1000, 6), round(duration / 1000, 6), e.get("args", {})))
    assert not any(ends.values())
    return sorted(found, key=lambda row: (row[3], -row[4]))


def trace(daemon, query=""):
    return slices(json.loads(daemon.get(f"/trace{query}")))


def dumps(directory, ending=".trace.json"):
    return sorted(directory.glob(f"*{ending}"))


def test_each_thread_and_lane_has_a_track(daemon, producer):
    t = time.monotonic_ns() - 1000 * MS
    producer.begin(0, 40, t)
    producer.scheduled(0, t + 1 * MS)
    producer.step_begin(0, 128, t + 2 * MS)
    producer.phase_span(producer.phase(HOSTILE), t + 3 * MS, t + 5 * MS + 1)
    producer.lane_span(producer.lane("decode"), t + 4 * MS, t + 9 * MS)
    producer.step_end(0, t + 6 * MS)
    producer.output(0, 1, t + 6 * MS)
    producer.output(0, 2, t + 8 * MS)
    producer.end(0, 1, t + 10 * MS)
    producer.mark(producer.phase("invalid"), 0)
    producer.log(1, "preempted", "blocks", "i", 3)
    thread = f"thread {producer.process.pid}"
    *spans, logged = trace(daemon)
    assert {row[0] for row in spans} == {f"m (pid {producer.process.pid})"}
    assert [row[1:] for row in spans] == [
        ("requests", "request", 0, 10, {"request": 1, "outcome": "length", "prompt_tokens": 40, "output_tokens": 3}),
        ("requests", "queue", 0, 1, {"request": 1}),
        ("requests", "prefill", 1, 5, {"request": 1}),
        (thread, "step", 2, 4, {"sequence_length": 128}),
        (thread, HOSTILE, 3, 2.000001, {}),
        ("GPU lane decode", "decode", 4, 5, {}),
        ("requests", "decode", 6, 2, {"request": 1}),
    ]
    assert (logged[1], logged[2], logged[5]["level"], logged[5]["blocks"]) == (thread, "preempted", "warn", 3)


def test_seconds_picks_what_ended_lately(daemon, producer):
    assert trace(daemon) == []
    now = time.monotonic_ns()
    producer.phase_span(producer.phase("old"), now - 9000 * MS, now - 8000 * MS)
    producer.phase_span(producer.phase("new"), now - MS, now)
    assert [row[2] for row in trace(daemon, "?seconds=7")] == ["new"]
    assert [row[2] for row in trace(daemon, "?seconds=600")] == ["old", "new"]
    assert [daemon.request(f"/trace?seconds={bad}").status for bad in ("0", "-1", "soon")] == [400] * 3


def test_its_memory_is_bounded_and_keeps_the_newest(start_daemon, producer):
    daemon = start_daemon("--recorder-memory", "64K", "--log-rate", 10**6)
    producer.log(0, "first")
    producer.mark(producer.phase("early"), producer.now(), times=5000)
    producer.mark(producer.phase("late"), producer.now(), times=100)
    names = [row[2] for row in trace(daemon, "?seconds=600")]
    assert (names.count("first"), names.count("late"), names.count("early")) == (1, 100, 924)
    producer.log(0, "flood", times=1000)
    names = [row[2] for row in trace(daemon, "?seconds=600")]
    assert (names.count("first"), 30 < names.count("flood") < 100) == (0, True)


def test_a_producer_killed_in_a_step_leaves_a_dump_with_its_last_phases(start_daemon, start_producer, tmp_path):
    directory = tmp_path / "dumps"
    daemon, producer = start_daemon("--dump-dir", directory), start_producer(HOSTILE)
    producer.publish(2, 1)
    producer.begin(0, 1, producer.now())
    producer.step_begin(0, 1, t := producer.now())
    for name in ("draft", "verify"):
        t = producer.mark(producer.phase(name), t)
    producer.kill()
    daemon.wait_for_log("dump written")
    snapshot, dump = sorted(directory.iterdir())
    assert re.fullmatch(rf"infermeter-\d{{8}}T\d{{6}}\.\d{{3}}Z-died-{producer.process.pid}\.trace\.json", dump.name)
    content = json.loads(dump.read_text())
    assert [row[2] for row in slices(content)] == ["request", "step", "draft", "verify"]
    assert [row[5] for row in slices(content)[:2]] == [
        {"request": 1, "outcome": "abandoned", "prompt_tokens": 1},
        {"open": True},
    ]
    incident = {"reason": "died", "model_name": HOSTILE, "open_requests": 1, "waiting": 2, "running": 1}
    (noted,) = content["otherData"]["dump"]["incidents"]
    assert re.fullmatch(r"in a step for [\d.]+ s, after `verify`", noted.pop("activity")["text"])
    assert noted == {**incident, "pid": producer.process.pid, "group": None, "rank": None, "problem": None}
    assert json.loads(snapshot.read_text())["models"][0]["requests"]["outcomes"]["abandoned"] == 1


def test_a_stall_and_a_request_each_give_a_dump_and_a_close_does_not(start_daemon, producer, tmp_path):
    daemon = start_daemon("--dump-dir", tmp_path, "--stall-after", "100ms")
    producer.publish(1, 0)
    daemon.wait_for_log("dump written")
    producer.dump(times=1000)
    producer.close()
    daemon.stop()
    assert [path.name.split("-")[2] for path in dumps(tmp_path)] == ["stalled", "requested"]


def test_dumps_are_capped_in_number_and_size(start_daemon, producer, tmp_path):
    others = {tmp_path / "notes.trace.json", tmp_path / "infermeter-old.txt"}
    for old in [*others, *(tmp_path / f"infermeter-2020010{day}T000000.000Z-died-1.trace.json" for day in (1, 2, 3))]:
        old.touch()
    daemon = start_daemon("--dump-dir", tmp_path, "--max-dumps", 2, "--max-dump-size", "20K")
    producer.mark(producer.phase("early"), producer.now(), times=2000)
    producer.mark(producer.phase("last"), producer.now())
    producer.many("counter", "c", 0, 1000)
    producer.dump()
    daemon.wait_for_log("dump written")
    kept, newest = (path for path in dumps(tmp_path) if path not in others)
    assert ("20200103" in kept.name, all(path.exists() for path in others)) == (True, True)
    assert 19000 < newest.stat().st_size <= 20480
    assert slices(json.loads(newest.read_text()))[-1][2] == "last"
    assert not dumps(tmp_path, ".snapshot.json")
    daemon.wait_for_log("--max-dump-size")


def test_a_full_dump_directory_is_logged_and_harms_nothing(start_daemon, producer, tmp_path, unshare):
    (directory := tmp_path / "dumps").mkdir()
    tiny = [*unshare("--mount"), "sh", "-c", f'mount -t tmpfs -o size=4k tmpfs {directory} && exec "$@"', "sh"]
    daemon = start_daemon("--dump-dir", directory, prefix=tiny)
    producer.mark(producer.phase("p"), producer.now(), times=1000)
    producer.dump()
    assert "No space left" in daemon.wait_for_log("a dump could not be written")[0]
    assert list((tmp_path / f"/proc/{daemon.process.pid}/root{directory}").iterdir()) == []
    assert daemon.model()["phases"]["p"]["since_start"]["count"] == 1000


def test_names_of_the_ended_do_not_push_out_a_live_producers_spans(daemon, start_producer):
    live = start_producer("live")
    live.mark(live.phase("kept"), live.now())
    for _ in range(20):
        visitor = start_producer("visitor")
        visitor.spans(640, 0)
        visitor.kill()
        daemon.catch_up()
    assert "kept" in [row[2] for row in trace(daemon, "?seconds=600")]
