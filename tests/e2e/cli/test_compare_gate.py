"""What --fail-on-regression makes of real snapshots: it passes no worse run, and fails no equal one."""

import functools
import json
import time

import pytest

from e2e.cli.comparing import GATE, finish, labelled, leave_open, rows, serve, step, verdicts, worse
from e2e.cli.groups import wait_for_health
from e2e.compat.test_released_daemon import TREE, start_released  # noqa: F401
from e2e.explain.scripted import CANCELLED, COMPLETED, ERROR, MS, TIMEOUT, Engine
from harness import wait_until

NO_STALLS = ("--stall-after", "1h")
RELEASED = TREE / "build/infermeterd"


@pytest.fixture
def two_runs(start_daemon, start_producer):
    """Each function gets a daemon and a producer of its own. Returns their snapshots."""

    def run(*works, flags=(), start=None):
        saved = []
        for work in works:
            daemon = start() if start else start_daemon(*flags)
            producer = start_producer("m")
            work(producer)
            saved.append(daemon.get("/snapshot"))
            producer.kill()
            daemon.catch_up()
            daemon.stop()
        return saved

    return run


@pytest.fixture
def one_run(start_daemon, start_producer):
    """The same with one daemon and one producer."""

    def run(*works, flags=(), start=None):
        daemon = start() if start else start_daemon(*flags)
        producer = start_producer("m")
        saved = []
        for work in works:
            work(producer)
            saved.append(daemon.get("/snapshot"))
        return saved

    return run


@pytest.fixture(params=["two_runs", "one_run"])
def snapshots(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["today", "0.1.0"])
def start_version(request, start_daemon):
    if request.param == "today":
        return start_daemon
    request.getfixturevalue("start_released")  # which skips the test if that is not built
    return functools.partial(start_daemon, program=RELEASED)


def fail_most(outcome):
    def work(producer):
        serve(producer, 100)
        finish(producer, 400, ms=0.2, outcome=outcome)

    return work


def test_requests_that_fail_at_once_are_no_gain(compare, snapshots, start_version):
    good, bad = snapshots(lambda producer: serve(producer, 500), fail_most(ERROR), start=start_version)
    report = compare(good, bad, GATE, status=1)
    assert rows(report)["failed requests"] == ["0%", "80%", "+80.0 pt", "-", "-", "<0.001", "worse"]
    assert rows(report)["request duration"][3:] == ["-", "-", "<0.001", "cut short"]
    assert not verdicts(report, "faster")
    assert rows(compare(bad, good))["failed requests"] == ["80%", "0%", "-80.0 pt", "-", "-", "<0.001", "better"]


@pytest.mark.parametrize(("outcome", "row"), [(TIMEOUT, "failed requests"), (CANCELLED, "cancelled requests")])
def test_timeouts_and_clients_that_give_up(compare, two_runs, outcome, row):
    assert worse(compare(*two_runs(serve, fail_most(outcome)), GATE, status=1)) == {row}


def test_requests_that_die_with_their_server(compare, daemon, producer):
    serve(producer)
    before = daemon.get("/snapshot")
    serve(producer)
    leave_open(producer, 25)
    producer.kill()
    assert rows(compare(before, daemon.get("/snapshot"), GATE, status=1))["failed requests"][:2] == ["0%", "20%"]


def test_a_few_more_failures_are_chance(compare, two_runs):
    def failing(count):
        return lambda producer: (serve(producer, 500), finish(producer, count, outcome=ERROR))

    assert rows(compare(*two_runs(failing(3), failing(6)), GATE))["failed requests"][-1] == "not significant"


def test_requests_left_open(compare, snapshots, start_version):
    saved = snapshots(serve, lambda producer: (serve(producer), leave_open(producer, 40)), start=start_version)
    assert worse(compare(*saved, GATE, status=1)) == {"requests left open"}


def test_one_request_that_hangs(compare, snapshots):
    saved = snapshots(serve, lambda producer: (serve(producer), leave_open(producer, 1, 5)), flags=NO_STALLS)
    assert worse(compare(*saved, GATE, status=1)) == {"longest request, still open"}


def test_as_many_open_after_a_shorter_run_are_no_hang(compare, daemon, producer):
    serve(producer, 5000)
    leave_open(producer, 8)
    before = daemon.get("/snapshot")
    serve(producer, 100)
    assert "0 worse" in compare(before, daemon.get("/snapshot"), GATE)


def test_an_engine_that_has_stalled(compare, start_daemon, producer):
    daemon = start_daemon("--stall-after", "100ms")
    step(producer)
    before = daemon.get("/snapshot")
    step(producer)
    producer.publish(1, 0)
    wait_for_health(daemon, "stalled")
    assert worse(compare(before, daemon.get("/snapshot"), GATE, status=1)) == {"stalled engines"}


def test_a_worse_tail_with_an_equal_mean(compare, snapshots):
    def with_tail(producer):
        finish(producer, 970, ms=80)
        finish(producer, 30, ms=2240 / 3)

    report = compare(*snapshots(lambda producer: serve(producer, 1000), with_tail), GATE, status=1)
    assert rows(report)["request duration"][:3] == ["100 ms", "100 ms", "+0.0%"]
    before, after, *_, verdict = rows(report)["request duration p99"]
    assert (before, verdict) == ("110 ms", "slower")
    assert after == "747 ms" or 600 < int(after.removeprefix(">").removesuffix(" ms")) <= 747


def test_a_tail_that_a_long_first_run_would_dilute(compare, one_run):
    def with_tail(producer):
        finish(producer, 485, ms=80)
        finish(producer, 15, ms=2240 / 3)

    saved = one_run(lambda producer: serve(producer, 4000), with_tail)
    assert "request duration p99" in worse(compare(*saved, GATE, status=1))
    assert not worse(compare(*reversed(saved), GATE))


def test_objectives_missed(compare, snapshots):
    def spread(producer):
        finish(producer, 100, ms=70)
        finish(producer, 100, ms=130)

    saved = snapshots(lambda producer: serve(producer, 200), spread, flags=("--slo-ttft", "12ms"))
    report = compare(*saved, GATE, status=1)
    assert worse(report) == {"objective missed"}
    assert rows(report)["objective missed"][:2] == ["0%", "50%"]


def test_one_nan_output(compare, snapshots):
    saved = snapshots(serve, lambda producer: (serve(producer), producer.nan_outputs(1)))
    assert worse(compare(*saved, GATE, status=1)) == {"NaN outputs"}
    assert not worse(compare(*reversed(saved), GATE))


def verifying(drafted, accepted):
    return lambda producer: (step(producer), producer.verify(drafted, accepted, times=500))


def test_fewer_drafts_accepted(compare, snapshots):
    report = compare(*snapshots(verifying(4, 3), verifying(4, 2)), GATE, status=1)
    assert worse(report) == {"acceptance rate"}
    assert rows(report)["acceptance rate"][:3] == ["0.75", "0.5", "-33.3%"]


def test_longer_drafts_that_yield_more_are_not_worse(compare, two_runs):
    assert rows(compare(*two_runs(verifying(4, 3), verifying(8, 4)), GATE))["acceptance rate"][-1] == "lower"


def test_steps_twice_as_slow_across_a_restart_that_keeps_totals(compare, start_version, producer, tmp_path):
    saved = []
    for count, ms in ((2000, 10), (50, 20)):
        daemon = start_version("--state-dir", tmp_path)
        step(producer, count, ms)
        saved.append(daemon.get("/snapshot"))
        daemon.stop()
    report = compare(*saved, GATE, status=1)
    assert rows(report)["step"][:3] == ["10.0 ms", "20.0 ms", "+100.0%"]
    assert "kept its totals over a restart" in report
    assert rows(compare(*reversed(saved), GATE))["step"][:3] == ["20.0 ms", "10.0 ms", "-50.0%"]
    # A day later, the last 60 s no longer tell.
    late = json.loads(saved[1])
    late["time_unix_seconds"] += 86400
    assert rows(compare(saved[0], json.dumps(late)))["step"][2] == "+100.0%"


@pytest.mark.usefixtures("start_released")
def test_totals_kept_over_an_upgrade(compare, start_daemon, producer, tmp_path):
    daemon = start_daemon("--state-dir", tmp_path, program=RELEASED)
    step(producer, 2000, 10)
    before = daemon.get("/snapshot")
    daemon.stop()
    daemon = start_daemon("--state-dir", tmp_path)
    step(producer, 50, 20)
    assert rows(compare(before, daemon.get("/snapshot")))["step"][2] == "+100.0%"


def test_two_separate_runs_of_the_release_share_nothing(compare, two_runs, start_released):  # noqa: F811
    saved = two_runs(step, lambda producer: step(producer, 300, 12), start=start_released)
    assert rows(compare(*saved))["step"][:2] == ["10.0 ms", "12.0 ms"]


def test_a_restart_after_a_kill_shares_nothing(compare, start_daemon, producer, tmp_path):
    saved = []
    for work in (lambda: step(producer, 100, 10), lambda: (step(producer, 100, 10), step(producer, 100, 20))):
        daemon = start_daemon("--state-dir", tmp_path)
        work()
        saved.append(daemon.get("/snapshot"))
        daemon.kill()
    assert rows(compare(*saved))["step"][:2] == ["10.0 ms", "15.0 ms"]
    assert rows(compare(*reversed(saved)))["step"][:2] == ["15.0 ms", "10.0 ms"]


def test_a_model_that_was_forgotten_and_came_back(compare, start_daemon, start_producer):
    daemon = start_daemon("--max-models", 1)
    first = start_producer("m")
    step(first, 100, 10)
    before = daemon.get("/snapshot")
    first.kill()
    daemon.catch_up()
    other = start_producer("other")
    daemon.catch_up()
    other.kill()
    daemon.catch_up()
    second = start_producer("m")
    step(second, 100, 10)
    step(second, 100, 20)
    after = daemon.get("/snapshot?model=m")
    assert daemon.forgotten()["models limit"] == 2
    assert rows(compare(before, after))["step"][:2] == ["10.0 ms", "15.0 ms"]
    assert rows(compare(after, before))["step"][:2] == ["15.0 ms", "10.0 ms"]


@pytest.mark.parametrize("ms", [10, 20])
def test_an_idle_model_beside_a_busy_one_across_a_restart(compare, start_daemon, start_producer, tmp_path, ms):
    daemon, idle, busy = start_daemon("--state-dir", tmp_path), start_producer("idle"), start_producer("busy")
    step(idle)
    step(busy, 1000)
    before = daemon.get("/snapshot")
    daemon.stop()
    daemon = start_daemon("--state-dir", tmp_path)
    step(busy, 100, ms)
    table = rows(compare(before, daemon.get("/snapshot"), GATE, status=int(ms > 10)))
    assert (table["busy: step"][1], table["idle: step"][-1]) == (f"{ms}.0 ms", "no new samples")


@pytest.mark.parametrize("ms", [10, 20])
def test_runs_with_other_labels_on_one_daemon(compare, start_version, start_producer, ms):
    daemon = start_version()
    saved = []
    for version, took in (("v1", 10), ("v2", ms)):
        producer = start_producer("m", **labelled(f"version={version}"))
        step(producer, 100, took)
        producer.observe(producer.histogram("load_seconds"), took, times=50)
        producer.finish()
        saved.append(daemon.get("/snapshot"))
    report = compare(*saved, GATE, status=int(ms > 10))
    assert rows(report)["step"][:2] == ["10.0 ms", f"{ms}.0 ms"]
    assert 'The model is m{version="v1"} before, and m{version="v2"} after.' in report
    (series,) = (cells for name, cells in rows(report).items() if name.startswith("load_seconds"))
    assert series[:2] == ["10.0 s", f"{ms}.0 s"]
    assert rows(compare(*reversed(saved), GATE))["step"][:2] == [f"{ms}.0 ms", "10.0 ms"]


def test_an_older_and_slower_build_is_no_baseline(compare, start_version, start_producer):
    daemon = start_version()
    saved = []
    for version, ms in enumerate((40, 10, 15)):
        producer = start_producer("m", **labelled(f"version={version}"))
        step(producer, 100, ms)
        producer.finish()
        saved.append(daemon.get("/snapshot"))
    assert rows(compare(*saved[1:], GATE, status=1))["step"][:2] == ["10.0 ms", "15.0 ms"]


@pytest.mark.parametrize(("more_ms", "status"), [(60, 0), (600, 1)])
def test_the_waits_of_a_batch_are_one_sample(compare, two_runs, more_ms, status):
    def queueing(extra_ms):
        def work(producer):
            engine = Engine(producer)
            engine.step(others=32, times=2)
            for wave in range(20):
                end = producer.now()
                scheduled = end - 2000 * MS
                begin = scheduled - (extra_ms + wave * 40) * MS
                producer.finished(COMPLETED, begin, scheduled, scheduled + MS, end, end, 50, 10, times=32)

        return work

    report = compare(*two_runs(queueing(0), queueing(more_ms)), GATE, status=status)
    assert rows(report)["request queue"][:2] == ["380 ms", f"{380 + more_ms} ms"]


@pytest.fixture
def fleet(start_daemon, start_producer):
    """The snapshot of a fresh daemon. Each server is its model, its labels and what it does."""

    def run(*servers):
        daemon = start_daemon()
        producers = [start_producer(model, **labelled(labels)) for model, labels, _ in servers]
        for producer, (_, _, work) in zip(producers, servers, strict=True):
            work(producer)
        saved = daemon.get("/snapshot")
        for producer in producers:
            producer.kill()
        daemon.catch_up()
        daemon.stop()
        return saved

    return run


def stepping(ms):
    return lambda producer: step(producer, 100, ms)


def test_roles_are_paired_while_versions_and_pods_change(compare, fleet):
    before = fleet(
        ("m", "role=prefill,pod=a,v=1", stepping(50)),
        ("m", "role=decode,pod=b,v=1", stepping(9)),
        ("m", "role=decode,pod=c,v=1", stepping(11)),
        ("same", "", stepping(5)),
    )
    after = fleet(
        ("same", "", stepping(5)),
        ("m", "role=decode,pod=d,v=2", stepping(15)),
        ("m", "role=prefill,pod=e,v=2", stepping(25)),
    )
    table = rows(compare(before, after, GATE, status=1))
    assert {name: cells[:2] for name, cells in table.items() if name.endswith(": step")} == {
        'm{pod="d",role="decode",v="2"}: step': ["10.0 ms", "15.0 ms"],
        'm{pod="e",role="prefill",v="2"}: step': ["50.0 ms", "25.0 ms"],
        "same: step": ["5.00 ms", "5.00 ms"],
    }


def test_a_canary_is_compared_with_what_it_joins(compare, fleet):
    before = fleet(("m", "v=1", stepping(10)))
    after = fleet(("m", "v=1", stepping(10)), ("m", "v=2", stepping(20)))
    assert worse(compare(before, after, GATE, status=1)) == {'m{v="2"}: step'}


def test_a_model_that_is_missing_after(compare, fleet):
    both, one = fleet(("a", "", serve), ("b", "", serve)), fleet(("a", "", serve))
    assert 'too little was measured after for "b: ' in compare(both, one, GATE, status=2)
    assert "0 worse" in compare(both, one, GATE, "--allow-untested")
    assert "0 worse" in compare(one, both, GATE)


def test_a_model_that_died_before_it_served_again(compare, daemon, start_producer):
    kept, lost = start_producer("kept"), start_producer("lost")
    step(kept)
    step(lost)
    before = daemon.get("/snapshot")
    step(kept)
    lost.kill()
    assert '"lost: step"' in compare(before, daemon.get("/snapshot"), GATE, status=2)


def test_failures_in_a_model_that_is_new(compare, fleet):
    before = fleet(("a", "", serve))
    after = fleet(("a", "", serve), (None, "", lambda producer: finish(producer, 50, outcome=ERROR)))
    assert worse(compare(before, after, GATE, status=1)) == {"all models: failed requests"}


@pytest.mark.parametrize("durations", [(), (60, 240)])
def test_measurements_that_stop_or_are_too_few(compare, snapshots, durations):
    def both(producer):
        step(producer)
        serve(producer, 500)

    def barely(producer):
        step(producer)
        for ms in durations:
            finish(producer, 1, ms)

    assert "too little was measured after" in compare(*snapshots(both, barely), GATE, status=2)


def test_a_phase_is_known_by_when_it_began(compare, one_run):
    def firing(ms):
        return lambda producer: producer.phase_span(producer.phase("p"), 1, 1 + ms * MS, times=50)

    first, second = map(json.loads, one_run(firing(10), firing(20)))
    phase = second["models"][0]["phases"]["p"]
    # A snapshot's time is rounded, so it can precede what the snapshot holds.
    first["time_unix_seconds"] = phase["created_unix_seconds"] - 0.0004
    assert rows(compare(json.dumps(first), json.dumps(second)))["phase p"][1] == "20.0 ms"
    phase["created_unix_seconds"] += 0.001
    assert rows(compare(json.dumps(first), json.dumps(second)))["phase p"][1] == "15.0 ms"


def test_a_phase_of_the_start_need_not_come_again(compare, one_run):
    def start(producer):
        producer.phase_span(producer.phase("capture"), 1, 1 + MS, times=50)
        step(producer)

    assert rows(compare(*one_run(start, step), GATE))["phase capture"][-1] == "no new samples"


def test_dropped_samples(compare, daemon, producer):
    step(producer)
    before = daemon.get("/snapshot")
    step(producer)
    daemon.pause()
    producer.phase_span(producer.phase("flood"), 1, 2, times=300_000)
    daemon.resume()
    after = daemon.get("/snapshot")
    assert "of the records after were dropped, so a regression could" in compare(before, after, GATE, status=2)
    assert "were dropped" in compare(before, after, GATE, "--allow-untested")


def test_a_snapshot_against_itself_or_against_one_with_nothing_new(compare, one_run):
    def let_a_millisecond_pass(_):
        start = time.time()
        wait_until(lambda: time.time() > start + 0.002)

    first, second = one_run(serve, let_a_millisecond_pass)
    assert "hold the same run" in compare(first, json.dumps(json.loads(first)), GATE)
    for pair in ((first, second), (second, first)):
        assert "could not have been found" in compare(*pair, GATE, status=2)


def test_last_minutes_that_overlap(compare, one_run):
    saved = one_run(lambda producer: step(producer, 5000), lambda producer: step(producer, 50, 12))
    assert "their last 60 s overlap" in compare(*saved, GATE, "--span", "last_60s", status=2)


def test_drift_between_runs_is_no_regression(compare, two_runs):
    saved = two_runs(lambda producer: step(producer, 4000, 10), lambda producer: step(producer, 4000, 10.2))
    assert rows(compare(*saved, GATE))["step"][-1] == "not significant"
    assert worse(compare(*saved, GATE, "--drift", "0", status=1)) == {"step"}


def pace(producer, rate, seconds):
    """Records tokens at a steady rate, however late this process is woken."""
    start, sent = time.monotonic(), 0

    def is_done():
        nonlocal sent
        elapsed = time.monotonic() - start
        producer.tokens(round(elapsed * rate) - sent)
        sent = round(elapsed * rate)
        return elapsed > seconds

    wait_until(is_done)


@pytest.mark.unsanitized
def test_throughput_is_of_the_time_between_two_snapshots(compare, one_run):
    saved = one_run(lambda producer: pace(producer, 10_000, 2.5), lambda producer: pace(producer, 6900, 2.5))
    first, second = map(json.loads, saved)
    tokens = second["models"][0]["generated_tokens"] - first["models"][0]["generated_tokens"]
    rate = tokens / (second["time_unix_seconds"] - first["time_unix_seconds"])
    before, after, change, *_, verdict = rows(compare(*saved, GATE, status=1))["tokens/s"]
    assert (float(after.replace(",", "")), verdict) == (pytest.approx(rate, abs=1), "worse")
    assert float(change.rstrip("%")) == pytest.approx(-31, abs=6)
    assert rows(compare(*reversed(saved), GATE))["tokens/s"][:2] == [after, before]


def test_a_pause_between_two_equal_runs_is_no_loss_of_throughput(compare, one_run):
    first, second = map(json.loads, one_run(*[lambda producer: serve(producer, 2000)] * 2))
    first["daemon"]["uptime_seconds"] = 10
    first["models"][0]["tokens_per_second"] = 2000
    second["time_unix_seconds"] = first["time_unix_seconds"] + 40
    row = rows(compare(json.dumps(first), json.dumps(second), GATE))["tokens/s"]
    assert (row[:2], row[-1]) == (["2,000", "500"], "lower")
