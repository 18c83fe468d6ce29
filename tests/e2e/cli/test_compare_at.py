"""infermeter compare --at, on a real daemon's history."""

import errno
import json
import math
import time

import pytest

from e2e.cli.comparing import GATE, cut, finish, labelled, leave_open, next_second, rows, serve, step, verdicts, worse
from e2e.cli.groups import wait_for_health
from e2e.explain.scripted import CANCELLED, COMPLETED, ERROR, MS, Engine
from e2e.history.troubles import Troubles
from harness import wait_until

DECODE = "decode step at equal batches"
PREFILL = "prefill step at equal batches"
LIGHT = (2, 2, 2, 4, 4, 8)
HEAVY = (4, 8, 8, 16, 16)


@pytest.fixture
def daemon(start_daemon, tmp_path):
    return start_daemon("--history-dir", tmp_path, "--history-size", "16M", "--stall-after", "1h")


@pytest.fixture
def deploy(daemon, start_producer, tool):
    """Runs one function on an old server and the other on a new one. Returns what compares the two."""

    def run(before, after, names=("m", "m"), labels=("v=1", "v=2")):
        old = start_producer(names[0], **labelled(labels[0]))
        before(old)
        old.finish()
        at = cut(daemon)
        after(start_producer(names[1], **labelled(labels[1])))
        return lambda *flags, **options: tool("compare", "--at", at, *flags, **options)

    return run


def traffic(batches, decode=1, prefill=1, gap_ms=0, queue_ms=0, failing=0):
    """Waves of requests. A step takes 4 ms and 1 ms for each request in it, times the factor for its kind."""

    def work(producer):
        engine = vars(producer).setdefault("engine", Engine(producer, seconds_ago=30))
        for size in batches * 3:
            names = [f"r{number}" for number in range(size)]
            for name in names:
                engine.begin(name, prompt=100)
            engine.wait(queue_ms)
            engine.step(prefill=names, ms=(4 + 4 * size) * prefill)
            for _ in range(8):
                engine.wait(gap_ms)
                engine.decode(*names, ms=(4 + size) * decode)
            for name in names:
                engine.end(name)
        if failing:
            finish(producer, failing, ms=1, outcome=ERROR)

    return work


def test_a_slower_build(deploy):
    compare = deploy(traffic(LIGHT), traffic(LIGHT, decode=1.25))
    report = compare(GATE, status=1, env={"TZ": "JST-9"})
    assert report.startswith("Before: 20") and " JST (" in report.splitlines()[1]
    assert (rows(report)[DECODE][2:4], rows(report)[PREFILL][2]) == (["+25.0%", "0.800x"], "+0.0%")
    assert {DECODE, "inter-token latency", "inter-token latency p99"} <= worse(report)
    assert 'The model is m{v="1"} before, and m{v="2"} after.' in report
    assert "| decode step at equal batches |" in compare("--format", "markdown")


def test_the_latest_deploy(daemon, start_producer, tool):
    assert "holds no start of an engine" in tool("compare", "--at", "deploy", status=2)
    old = start_producer("m")
    traffic(LIGHT)(old)
    old.finish()
    cut(daemon)
    new = start_producer("m")
    cut(daemon)
    traffic(LIGHT, decode=2)(new)
    report = tool("compare", "--at", "deploy", GATE, status=1)
    assert report.startswith("The latest engine to start was m, at 20")
    assert rows(report)[DECODE][2] == "+100.0%"


def test_an_equal_build_passes_whatever_its_model_is_called(deploy):
    report = deploy(traffic(LIGHT), traffic(LIGHT, decode=1.015), names=("fp16", "fp8"))(GATE)
    assert "0 worse, 0 better" in report


def test_more_load_is_not_taken_for_a_slower_build(deploy):
    report = deploy(traffic(LIGHT), traffic(HEAVY))(GATE)
    assert rows(report)[DECODE][2] == "+0.0%"
    assert {"step", "request duration", "time to first token"} <= verdicts(report, "more load")
    assert "Steps at equal batches are no slower" in report


@pytest.mark.parametrize(
    ("fault", "row"),
    [
        ({"decode": 1.1}, DECODE),
        ({"decode": 0.7, "prefill": 1.3}, PREFILL),
        ({"failing": 40}, "failed requests"),
        ({"gap_ms": 5}, "inter-token latency"),
    ],
    ids=str,
)
def test_more_load_hides_nothing(deploy, fault, row):
    assert row in worse(deploy(traffic(LIGHT), traffic(HEAVY, **fault))(GATE, status=1))


def test_more_load_does_not_excuse_a_prefix_cache_that_stopped_working(deploy):
    def cached(batches, hit):
        return lambda producer: (traffic(batches)(producer), producer.prefix_lookup(100, hit))

    assert "but prefix hits fell from 80% to 0" in deploy(cached(LIGHT, 80), cached(HEAVY, 0))(GATE, status=1)


def test_more_load_cannot_be_allowed_for_without_batches(deploy):
    def longer_prompts(producer):
        end = producer.now()
        begin = end - 200 * MS
        producer.finished(COMPLETED, begin, begin, begin + 110 * MS, end, end, 5000, 10, times=100)

    report = deploy(serve, longer_prompts)(GATE, status=2)
    assert rows(report)["time to first token"][-1] == "load or build"
    assert "prompt tokens went from 50 to 5,000" in report and "the engine reports no batches" in report


def test_a_queue_that_the_load_does_not_account_for(deploy):
    report = deploy(traffic(LIGHT), traffic((*(4, 8) * 6, 16), queue_ms=300))(GATE, status=2)
    assert "the queue grew though the engine seems to have had room" in report


def test_a_slower_build_under_less_load(deploy):
    report = deploy(traffic(HEAVY), traffic(LIGHT, decode=1.15))(GATE, status=1)
    assert worse(report) == {DECODE}
    assert rows(report)["request duration"][-1] == "less load"


@pytest.mark.parametrize("sizes", [(2, 32), (32, 2)])
def test_batches_with_nothing_in_common_cannot_pass(deploy, sizes):
    compare = deploy(*(traffic((size,) * 2) for size in sizes))
    report = compare(GATE, status=2)
    assert not worse(report) and 'measured after for "steps at equal batches"' in report
    assert "0 worse" in compare(GATE, "--allow-untested")


def test_a_worse_tail_with_an_equal_mean(deploy):
    def with_tail(producer):
        finish(producer, 970, ms=80)
        finish(producer, 30, ms=2240 / 3)

    table = rows(deploy(lambda producer: serve(producer, 1000), with_tail)(GATE, status=1))
    assert table["request duration"][-1] == "not significant"
    before, after, _, _, interval, _, verdict = table["request duration p99"]
    assert [int(cell.removesuffix(" ms")) for cell in (before, after)] == pytest.approx([110, 747], rel=0.01)
    low, high = map(float, interval.split(" to "))
    assert low < 110 / 747 < high < 0.2 and verdict == "slower"


def test_a_large_rise_that_chance_could_explain_is_pointed_out(deploy):
    def uneven(factor):
        return lambda producer: (finish(producer, 9, 10 * factor), finish(producer, 1, 1000 * factor))

    assert "more than doubled, but varies too much to tell" in deploy(uneven(1), uneven(3))()


@pytest.mark.parametrize("new_starts", ["before", "after"])
def test_old_and_new_overlap(daemon, start_producer, tool, new_starts):
    old = start_producer("m", **labelled("v=1"))
    traffic(LIGHT)(old)
    at = cut(daemon)
    new = start_producer("m", **labelled("v=2"))
    if new_starts == "before":
        traffic(LIGHT, decode=1.5)(new)
        at = cut(daemon)
    serve(old, 2)
    old.finish()
    cut(daemon)
    traffic(LIGHT, decode=1.5)(new)
    report = tool("compare", "--at", at, GATE, status=1)
    assert rows(report)[DECODE][2] == "+50.0%"
    assert 'The model is m{v="1"} before, and m{v="2"} after.' in report


def test_an_old_server_that_lingers_need_not_be_tested(daemon, start_producer, tool):
    old = start_producer("m", **labelled("v=1"))
    traffic(LIGHT)(old)
    at = cut(daemon)
    finish(old, 1)
    traffic(LIGHT)(start_producer("m", **labelled("v=2")))
    assert rows(tool("compare", "--at", at, GATE))[f'm{{v="2"}}: {DECODE}'][2] == "+0.0%"


def test_an_old_server_that_cancels_its_requests_as_it_stops(daemon, start_producer, tool):
    old = start_producer("m", **labelled("v=1"))
    serve(old)
    at = cut(daemon)
    finish(old, 30, outcome=CANCELLED)
    old.finish()
    cut(daemon)
    serve(start_producer("m", **labelled("v=2")))
    assert "0 worse" in tool("compare", "--at", at, GATE)


def test_a_new_server_that_dies_and_an_old_one_that_is_killed(daemon, start_producer, tool):
    def serve_and_die(producer):
        step(producer)
        producer.step_begin(0, 1, producer.now())
        daemon.catch_up()
        producer.kill()

    old = start_producer("m")
    step(old)
    at = cut(daemon)
    serve_and_die(old)
    assert "0 worse" in tool("compare", "--at", at, GATE)
    serve_and_die(start_producer("m"))
    assert worse(tool("compare", "--at", at, GATE, status=1)) == {"stalls and deaths"}


def test_requests_that_the_old_server_took_with_it_count(daemon, start_producer, tool):
    old = start_producer("m", **labelled("v=1"))
    serve(old)
    leave_open(old, 30)
    at = cut(daemon)
    old.kill()
    cut(daemon)
    serve(start_producer("m", **labelled("v=2")))
    assert worse(tool("compare", "--at", at, GATE, status=1)) == {"all models: failed requests"}


def test_a_request_that_hangs_and_an_engine_that_stalls(start_daemon, producer, tool, tmp_path):
    daemon = start_daemon("--history-dir", tmp_path, "--history-size", "16M", "--stall-after", "200ms")
    serve(producer)
    at = cut(daemon)
    serve(producer)
    leave_open(producer, 1)
    producer.publish(1, 0)
    wait_for_health(daemon, "stalled")
    wait_until(lambda: daemon.model()["requests"]["oldest_open_seconds"] > 1)
    assert worse(tool("compare", "--at", at, GATE, status=1)) == {"stalls and deaths", "longest request, still open"}


def test_a_side_or_a_model_with_no_data_fails(daemon, start_producer, tool):
    kept, lost = start_producer("kept"), start_producer("lost")
    start = math.floor(time.time()) - 5
    serve(kept)
    serve(lost)
    at = cut(daemon)
    assert "no work in the span after" in tool("compare", "--at", at, status=2)
    serve(kept)
    assert "no work in the span before" in tool("compare", "--at", start, status=2)
    assert "It goes back to 20" in tool("compare", "--at", "2h ago", "--window", "5m", status=2)
    assert 'measured after for "lost: ' in tool("compare", "--at", at, GATE, status=2)
    assert "no work of model lost in the span after" in tool("compare", "--at", at, "--model", "lost", status=2)
    assert "0 worse" in tool("compare", "--at", at, "--model", "kept", "--url", daemon.url, GATE)
    assert "is in the future" in tool("compare", "--at", at + 3600, status=2)
    assert "the accepted forms are" in tool("compare", "--at", "3", status=2)


def test_failures_that_the_history_could_not_store_do_not_pass(start_daemon, producer, tool, tmp_path):
    troubles = Troubles.at(tmp_path / "troubles")
    daemon = start_daemon("--history-dir", tmp_path, "--history-size", "16M", env=troubles.env)
    serve(producer)
    at = cut(daemon)
    serve(producer)
    assert "0 worse" in tool("compare", "--at", at, GATE)
    troubles.write_error = errno.ENOSPC
    finish(producer, 40, outcome=ERROR)
    report = tool("compare", "--at", at, GATE, status=2)
    assert "The history is not being written" in report
    assert "span after was cut short" in report and "history may lack some of these spans" in report
    troubles.write_error = 0
    wait_until(lambda: json.loads(daemon.get("/history"))["complete"])
    assert "failed requests" in worse(tool("compare", "--at", at, GATE, status=1))


def test_with_no_daemon_or_no_history(start_daemon, tool):
    assert "does not answer" in tool("compare", "--at", "1m ago", status=2)
    start_daemon()
    assert "keeps no history. To keep one, start infermeterd with" in tool("compare", "--at", "1m ago", status=2)


@pytest.mark.unsanitized
def test_a_machine_whose_speed_wanders_is_allowed_for(daemon, start_producer, tool):
    """Both models end 12% slower than they were on average. Only for the steady one is that news."""
    engines = {name: Engine(start_producer(name)) for name in ("steady", "wandering")}
    for ms in (8, 12, 9, 12, 8, 11, 10):
        next_second()
        cut(daemon)
        engines["steady"].step(others=4, ms=10, times=50)
        engines["wandering"].step(others=4, ms=ms, times=50)
        at = cut(daemon)
    for engine in engines.values():
        engine.step(others=4, ms=11.2, times=50)
    report = tool("compare", "--at", at, GATE, status=1)
    assert rows(report)[f"wandering: {DECODE}"][2] == rows(report)[f"steady: {DECODE}"][2] == "+12.0%"
    assert {name.partition(":")[0] for name in worse(report)} == {"steady"}
