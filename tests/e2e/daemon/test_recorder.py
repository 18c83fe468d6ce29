"""The flight recorder: /trace, and dumps."""

import json
import re
import time
from collections import Counter, defaultdict

import pytest

MS = 10**6
HOSTILE = '../../<b>"\x1b[2J\n'


def nanoseconds(microseconds):
    return round(microseconds * 1000)


def pair_edges(events):
    """Each begin, with its length. As in a viewer, edges of one time count in the order of the file."""
    stacks = defaultdict(list)
    for edge in sorted((e for e in events if e["ph"] in "be"), key=lambda e: e["ts"]):
        stack = stacks[edge["pid"], edge["id2"]["local"]]
        if edge["ph"] == "b":
            stack.append(edge)
            continue
        begin = stack.pop()
        assert begin["name"] == edge["name"]
        yield {**begin, "dur": edge["ts"] - begin["ts"]}
    assert not any(stacks.values())


def check_nesting(spans):
    """A viewer drops a span that crosses another on its row, or that lies very deep."""
    stacks = defaultdict(list)
    for span in sorted(spans, key=lambda e: (e["ts"], -e["dur"])):
        ends = stacks[span["pid"], span["tid"]]
        start = nanoseconds(span["ts"])
        end = start + nanoseconds(span["dur"])
        while ends and ends[-1] <= start and ends[-1] < end:
            ends.pop()
        assert not ends or end <= ends[-1], span
        ends.append(end)
        assert len(ends) < 100


def slices(trace):
    """(process, track, name, start ms, duration ms, args) of each of the producers' events, oldest first.

    It also checks the events against the Trace Event Format.
    """
    events = trace["traceEvents"]
    assert all(e["ph"] == "M" or (e["ph"] in "Xbei" and e["ts"] >= 0) for e in events)
    check_nesting(e for e in events if e["ph"] == "X")
    names = {(e["name"], e["pid"], e["tid"]): e["args"]["name"] for e in events if e["ph"] == "M"}
    found = []
    for e in [*pair_edges(events), *(e for e in events if e["ph"] in "Xi" and e["cat"] != "cut")]:
        where = names["process_name", e["pid"], e["pid"]], names["thread_name", e["pid"], e["tid"]]
        when = round(e["ts"] / 1000, 6), round(e.get("dur", 0) / 1000, 6)
        found.append((*where, e["name"], *when, e.get("args", {})))
    return sorted(found, key=lambda row: (row[3], -row[4], row[2] != "request"))


def cuts(trace):
    """The limit that has cut each kind. Each must also show as an event."""
    stated = trace["otherData"]["cuts"]
    shown = [e["name"].split() for e in trace["traceEvents"] if e.get("cat") == "cut"]
    assert [words[-1] for words in shown] == [cut["limit"] for cut in stated]
    return {cut["of"]: cut["limit"] for cut in stated}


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
    # It has 1,024 places, in blocks of 16.
    assert (names.count("first"), names.count("late"), names.count("early")) == (1, 100, 924 - -5100 % 16)
    producer.log(0, "flood", times=1000)
    names = [row[2] for row in trace(daemon, "?seconds=600")]
    assert (names.count("first"), 30 < names.count("flood") < 100) == (0, True)
    assert cuts(json.loads(daemon.get("/trace?seconds=600"))) == dict.fromkeys(["phases", "logs"], "--recorder-memory")


def test_a_request_and_a_step_outlast_a_flood_of_phases_and_the_cut_is_stated(daemon, start_producer):
    producer = start_producer(opened=False, env={"INFERMETER_RING_KB": "4096"})
    producer.open_labelled("m", "zone", "a")
    t = producer.now() - 100 * MS
    producer.finished(0, t, t + MS, t + 3 * MS, t + 6 * MS, t + 6 * MS, 10, 2)
    producer.step_begin(0, 1, t + MS)
    producer.step_end(0, t + 2 * MS)
    producer.phase_span(producer.phase("flood"), t - 40_000 * MS, t - 40_000 * MS, times=70_000)
    assert cuts(json.loads(daemon.get("/trace?seconds=39"))) == {}
    found = json.loads(daemon.get("/trace?seconds=600"))
    assert cuts(found) == {"phases": "--recorder-memory"}
    assert [event["name"] for event in found["traceEvents"]].count("flood") == 65_536 - 2 * 256 - -70_000 % 256
    assert [row[2:5] for row in trace(daemon, "?seconds=39")] == [
        ("request", 0, 6),
        ("queue", 0, 1),
        ("prefill", 1, 2),
        ("step", 1, 1),
        ("decode", 3, 3),
    ]
    assert {row[0] for row in trace(daemon, "?seconds=39")} == {f'm{{zone="a"}} (pid {producer.process.pid})'}


def test_what_is_overwritten_before_a_slow_reader_gets_it_is_a_cut(daemon, start_producer, read_slowly):
    producer = start_producer("m", env={"INFERMETER_RING_KB": "4096"})
    t = producer.now()
    producer.phase_span(producer.phase("\x01" * 100), t - MS, t, times=60_000)
    rest = read_slowly(daemon, "/trace?seconds=600")
    producer.mark(producer.phase("later"), t, times=70_000)
    daemon.catch_up()
    found = json.loads(rest())
    assert cuts(found) == {"phases": "--recorder-memory"}
    assert (0 < len(slices(found)) < 60_000, "later" in {row[2] for row in slices(found)}) == (True, False)


def test_each_kind_has_its_share_and_a_cut_says_until_when(start_daemon, producer):
    daemon = start_daemon("--recorder-memory", "4K")
    phase, t = producer.phase("p"), producer.now() - 1000 * MS
    for end in range(t + MS, t + 101 * MS, MS):
        producer.call_all(
            [
                ("begin", 0, 1, end - MS),
                ("step_begin", 0, 1, end - MS),
                ("phase_span", phase, end - MS, end),
                ("step_end", 0, end),
                ("end", 0, 0, end),
            ]
        )
    found = json.loads(daemon.get("/trace?seconds=600"))
    assert Counter(row[2] for row in slices(found)) == {"step": 16, "p": 32, "request": 16}
    zero = found["otherData"]["zero_unix_seconds"]
    assert [event["dur"] for event in found["traceEvents"] if event.get("cat") == "cut"] == [16_000, 0, 16_000]
    assert [(cut["of"], cut["until_unix_seconds"]) for cut in found["otherData"]["cuts"]] == [
        (kind, pytest.approx(zero + later, abs=0.5))
        for kind, later in (("steps", 0.016), ("phases", 0), ("requests", 0.016))
    ]


def test_a_request_has_the_parts_that_ended_before_the_time_asked_for(daemon, producer):
    t = producer.now() - 40_000 * MS
    producer.finished(0, t, t + MS, t + 3 * MS, t + 6 * MS, t + 40_000 * MS, 10, 2)
    assert [row[2] for row in trace(daemon, "?seconds=39")] == ["request", "queue", "prefill", "decode"]


def test_a_request_shows_its_latest_preemptions_and_counts_the_rest(daemon, producer):
    t = producer.now() - 1000 * MS
    producer.begin(0, 1, t)
    producer.scheduled(0, t)
    producer.call_all([(call, 0, t + n * MS) for n in range(520) for call in ("preempted", "resumed")])
    producer.end(0, 0, t + 520 * MS)
    request, queue, *preemptions = trace(daemon, "?seconds=600")
    assert (request[5]["preemptions"], request[5]["parts_left_out"], queue[2]) == (520, 20, "queue")
    assert [row[3] for row in preemptions] == list(range(20, 520))


def test_an_ended_producer_keeps_its_name_while_its_request_is_kept(start_daemon, start_producer):
    daemon, producer = start_daemon("--recorder-memory", "64K"), start_producer("early")
    producer.begin(0, 1, producer.now())
    producer.end(0, 0, producer.now())
    producer.close()
    for visit in range(12):
        daemon.catch_up()
        producer.open("visitor")
        for name in range(10):
            producer.mark(producer.phase(f"p{visit}-{name}"), producer.now(), times=100)
        producer.close()
    assert [row[0].split()[0] for row in trace(daemon, "?seconds=600") if row[2] == "request"] == ["early"]


def test_spans_whose_names_are_forgotten_are_a_cut(start_daemon, producer):
    daemon = start_daemon("--recorder-memory", "64K")
    for number in range(200):
        producer.mark(producer.phase(f"p{number}"), producer.now())
    producer.close()
    daemon.catch_up()
    found = json.loads(daemon.get("/trace?seconds=600"))
    assert (0 < len(slices(found)) < 200, cuts(found)) == (True, {"phases": "--recorder-memory"})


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
    assert cuts(json.loads(newest.read_text())) == {"phases": "--max-dump-size"}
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
