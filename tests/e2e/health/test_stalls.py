"""A sick engine never looks well, and a well one never sick."""

import re

import pytest

from e2e.health.states import COMPLETED, MS, READY, TIMEOUT, engine, incidents, take_step, wait_for_stall
from harness import segments, wait_until
from harness.segment import LEVEL, SegmentFile

MINOR_VERSION = 6


def arrive_and_time_out(producer):
    producer.begin(5, 1, producer.now())
    producer.end(5, TIMEOUT, producer.now())
    producer.add(producer.counter("http_requests"), 1)
    producer.log(0, "timeout")


def test_a_loop_that_hangs_while_traffic_arrives_is_stalled(daemon, producer, tmp_path):
    producer.publish(0, 8)
    producer.step_begin(0, 1, producer.now())
    producer.phase_begin(producer.phase("outer"), producer.now() - 32_000 * MS)
    producer.phase_begin(producer.phase("forward"), producer.now() - 31_000 * MS)
    line = wait_for_stall(daemon, lambda: arrive_and_time_out(producer))
    assert re.fullmatch(
        rf'stalled: model "m" \(pid {producer.process.pid}\) has 0 waiting and 8 running, '
        r"and its loop has been silent for [\d.]+ s: it is in `forward` for 3\d s\n",
        line,
    )
    found = engine(daemon)
    assert (found["health"], found["ready"], found["activity"]["phase"]) == ("stalled", False, "forward")
    assert found["silent_seconds"] >= 0.4
    scrape = daemon.scrape()
    assert (scrape("infermeter_engine_stalled"), scrape("infermeter_engine_starved")) == (1, 0)
    (incident,) = wait_until(lambda: incidents(tmp_path / "dumps"))
    assert (incident["reason"], incident["activity"]["phase"]) == ("stalled", "forward")


def test_with_nothing_open_a_stall_names_the_last_phase(daemon, producer):
    producer.publish(1, 0)
    producer.phase_begin(producer.phase("tokenize"), t := producer.now())
    t = producer.phase_end(producer.phase("tokenize"), t)
    producer.phase_begin(producer.phase('sched"ule\n'), t)
    producer.mark(producer.phase('sched"ule\n'), t)
    producer.lane_span(producer.lane("decode"), t, producer.now())
    assert wait_for_stall(daemon).endswith('s: it is after `sched\\"ule\\n`\n')


SIGNS = {
    "step": take_step,
    "tick": lambda p: p.publish(0, 1),
    "phase": lambda p: p.mark(p.phase("p"), p.now()),
    "lane": lambda p: p.lane_span(p.lane("l"), p.now(), p.now()),
    "token": lambda p: p.tokens(1),
    "verify": lambda p: p.verify(2, 1),
    "long pause": lambda p: p.pause_span(p.pause("gc"), p.now() - 100 * MS, p.now()),
}


@pytest.mark.parametrize("sign", SIGNS)
def test_any_sign_of_the_loop_ends_a_stall(start_daemon, producer, sign):
    daemon = start_daemon("--stall-after", "1s")
    producer.publish(0, 1)
    wait_for_stall(daemon)
    SIGNS[sign](producer)
    assert daemon.get("/readyz") == "ready\n"  # and not starved, for its loop has only just run again


@pytest.mark.parametrize(("setting", "status"), [("stalled", 200), ("starved", 503)])
def test_a_loop_that_runs_and_makes_nothing_is_starved(start_daemon, producer, setting, status):
    daemon = start_daemon("--stall-after", "1s", "--unready-when", setting)

    def spin():
        producer.publish(3, 1, 1)
        take_step(producer, 0, 0, 1)
        return engine(daemon)["health"] == "starved"

    wait_until(spin)
    response = daemon.request("/readyz")
    assert (response.status, daemon.scrape()("infermeter_engine_starved")) == (status, 1)
    assert re.search(r'^starved: model "m" .* has run with no token', response.body.decode(), re.M)
    producer.tokens(1)
    assert (daemon.get("/readyz"), engine(daemon)["health"]) == ("ready\n", "working")
    daemon.wait_for_log("engine no longer starved")


@pytest.mark.parametrize("has_batches", [True, False])
def test_a_long_chunked_prefill_is_healthy(start_daemon, producer, outlast, has_batches):
    daemon = start_daemon("--stall-after", "1s", "--unready-when", "starved")

    def chunk():
        take_step(producer, *((512, 1) if has_batches else ()))
        producer.publish(0, 1, 1)

    producer.begin(0, 100_000, producer.now())
    chunk()
    assert outlast(daemon, chunk) == READY


def test_an_idle_engine_with_a_leaked_request_is_healthy_until_another_comes(daemon, producer, outlast):
    producer.begin(0, 1, producer.now())
    take_step(producer)
    producer.publish(0, 0)
    assert (outlast(daemon), engine(daemon)["health"]) == (READY, "idle")
    producer.begin(1, 1, producer.now())
    assert "has 2 open requests" in wait_for_stall(daemon)


def test_an_engine_that_never_publishes_has_work_while_requests_are_open(daemon, producer, outlast):
    producer.begin(0, 1, producer.now())
    take_step(producer)
    assert "has 1 open request," in wait_for_stall(daemon)
    # One that comes and goes shows the first to have been leaked.
    producer.begin(1, 1, producer.now())
    take_step(producer)
    producer.end(1, COMPLETED, producer.now())
    assert outlast(daemon) == READY
    take_step(producer)
    wait_for_stall(daemon)


def test_the_first_request_after_a_long_idle_has_all_its_time(start_daemon, producer, outlast):
    daemon = start_daemon("--stall-after", "1500ms")
    producer.publish(0, 0)
    assert outlast(daemon) == READY
    producer.begin(0, 1, producer.now() - 3_000 * MS)
    producer.begin(1, 1, producer.now())
    found = engine(daemon)
    assert (found["health"], found["silent_seconds"] < 1) == ("working", True)


def test_a_full_ring_is_a_sign_of_life(daemon, start_producer, outlast):
    producer = start_producer("m", env={"INFERMETER_RING_KB": "4"})
    histogram = producer.histogram("h")
    producer.publish(0, 1)
    assert outlast(daemon, lambda: producer.observe(histogram, 1, times=100_000)) == READY


def test_a_model_that_is_loading_is_healthy(daemon, start_producer, outlast):
    front_end, rank = start_producer("m"), start_producer("m")
    front_end.join_front_end("g")
    rank.join("g", 0, 2, 0)
    front_end.begin(0, 1, front_end.now())
    rank.phase_begin(rank.phase("load"), rank.now())
    assert outlast(daemon) == READY


def test_a_declared_pause_is_healthy_and_its_time_does_not_count(start_daemon, producer, outlast):
    daemon, pause = start_daemon("--stall-after", "1500ms"), producer.pause("sleep")
    producer.pause_begin(pause, producer.now())
    producer.publish(4, 1)
    assert outlast(daemon) == READY
    found = engine(daemon)
    assert (found["health"], found["activity"]["pause"]) == ("paused", "sleep")
    producer.pause_end(pause, producer.now(), times=2)
    assert engine(daemon)["health"] == "working"
    assert daemon.snapshot("model=m")["models"][0]["pauses"]["sleep"]["since_start"]["count"] == 1
    assert daemon.scrape()("infermeter_pause_duration_seconds_sum", pause="sleep") >= 1.5


def test_short_pauses_do_not_hide_a_hung_loop(start_daemon, producer):
    daemon, gc = start_daemon("--stall-after", "2s"), producer.pause("gc")
    producer.publish(0, 8)

    def collect():
        producer.pause_span(gc, t := producer.now(), t + 1)
        producer.pause_begin(gc, producer.now())

    assert "8 running" in wait_for_stall(daemon, collect)


def test_a_stall_that_ends_between_two_daemons_is_no_starvation(start_daemon, producer):
    first = start_daemon("--stall-after", "1s")
    producer.publish(0, 1)
    wait_for_stall(first)
    first.stop()
    producer.publish(0, 1)
    assert engine(start_daemon("--stall-after", "1s"))["health"] == "working"


def test_an_engine_that_lacks_a_hook_is_not_judged(daemon, producer, outlast):
    producer.skip_health("no step hook")
    producer.publish(0, 1)
    assert outlast(daemon) == READY
    assert (engine(daemon)["health"], engine(daemon)["not_judged_reason"]) == ("not_judged", "no step hook")


def test_what_ended_at_level_off_is_neither_open_nor_work(daemon, start_daemon, producer, channel, outlast):
    segment, phase, pause, t = (
        SegmentFile(*segments(channel)),
        producer.phase("p"),
        producer.pause("gc"),
        producer.now(),
    )
    producer.publish(0, 1)
    producer.step_begin(0, 1, t)
    producer.phase_begin(phase, t)
    producer.pause_begin(pause, t)
    segment.put("I", LEVEL, 0)
    producer.phase_end(phase, t)
    producer.pause_end(pause, 0)
    producer.step_end(0, 0)
    producer.publish(0, 0)
    daemon.catch_up()
    segment.put("I", LEVEL, 1)
    assert (outlast(daemon), engine(daemon)["activity"]["text"]) == (READY, None)
    daemon.stop()
    assert outlast(start_daemon("--stall-after", "400ms")) == READY


def test_an_end_that_was_dropped_does_not_make_a_leak_into_work(daemon, start_producer, outlast):
    producer = start_producer("m", env={"INFERMETER_RING_KB": "4"})
    producer.begin(0, 1, producer.now())
    producer.publish(0, 0)
    producer.begin(1, 1, producer.now())
    daemon.catch_up()
    daemon.pause()
    producer.nan_outputs(0, times=512)
    producer.end(1, TIMEOUT, producer.now())
    daemon.resume()
    wait_until(lambda: engine(daemon)["health"] == "idle")
    assert outlast(daemon) == READY


def test_a_stall_outlasts_the_requests_that_a_restart_knew_of(start_daemon, producer):
    daemon = start_daemon("--stall-after", "400ms")
    producer.publish(0, 0)
    for slot in range(4):
        producer.begin(slot, 1, producer.now())
    wait_for_stall(daemon)
    for slot in (0, 3, 1):
        daemon.stop()
        daemon = start_daemon("--stall-after", "400ms")
        producer.end(slot, TIMEOUT, producer.now())
        assert engine(daemon)["health"] == "stalled"


@pytest.mark.parametrize("end", ["stop", "kill"])
@pytest.mark.parametrize("work", ["state", "request"])
def test_a_restart_clears_no_stall(start_daemon, producer, end, work):
    first = start_daemon("--stall-after", "1s")
    producer.publish(0, 8 if work == "state" else 0)
    producer.mark(producer.phase("schedule"), producer.now())
    producer.begin(0, 1, producer.now())
    wait_for_stall(first)
    first.catch_up()
    getattr(first, end)()
    arrive_and_time_out(producer)
    second = start_daemon("--stall-after", "1s")
    found = engine(second)
    assert (found["health"], found["activity"]["text"]) == ("stalled", "after `schedule`")
    assert second.model()["requests"]["oldest_open_seconds"] >= 1


def test_what_a_daemon_noted_does_not_outlast_a_recovery(start_daemon, producer):
    first = start_daemon("--stall-after", "1s")
    producer.publish(0, 1)
    wait_for_stall(first)
    first.stop()
    producer.tokens(1)
    assert engine(start_daemon("--stall-after", "1s"))["health"] == "working"


def test_one_server_need_not_fail_its_neighbours(daemon, start_group, start_producer):
    (stuck,), _ = start_group(1, "a"), start_group(1, "b")
    start_producer("other").publish(0, 0)
    stuck.publish(0, 1)
    wait_for_stall(daemon)
    queries = {"": 503, "group=a": 503, "group=b": 200, "model=other": 200, "model=m&group=b": 200, "model=new": 200}
    assert {query: daemon.request(f"/readyz?{query}").status for query in queries} == queries


def test_only_a_death_at_work_gives_a_dump(daemon, start_producer, start_group, tmp_path):
    for _ in range(11):
        idle = start_producer("m")
        take_step(idle)
        idle.publish(0, 0)
        idle.kill()
    in_phase = start_producer("m")
    in_phase.phase_begin(in_phase.phase("forward"), in_phase.now())
    in_phase.kill()
    daemon.catch_up()
    scheduler, worker = start_group(2)
    scheduler.pause_begin(scheduler.pause("sleep"), scheduler.now())
    scheduler.publish(0, 1)
    daemon.catch_up()
    worker.kill()
    daemon.catch_up()
    daemon.stop()
    found = [(each["pid"], each["rank"], each["activity"]["phase"]) for each in incidents(tmp_path / "dumps")]
    assert found == [(in_phase.process.pid, None, "forward"), (worker.process.pid, 1, None)]


class TestAClientOfProtocol10:
    """Its segment says 1.0, and it can say nothing of open steps, pauses or prefills."""

    @pytest.fixture
    def old(self, producer, channel):
        SegmentFile(*segments(channel)).put("H", MINOR_VERSION, 0)
        return producer

    def test_its_open_requests_are_no_work(self, old, daemon, outlast):
        old.begin(0, 1, old.now())
        take_step(old)
        assert outlast(daemon) == READY

    @pytest.mark.parametrize("call", ["counter", "arrival"])
    def test_its_other_calls_are_signs_of_life(self, old, start_daemon, outlast, call):
        calls = {"counter": lambda: old.add(old.counter("c"), 1), "arrival": lambda: old.begin(0, 1, old.now())}
        old.publish(0, 1)
        assert outlast(start_daemon("--stall-after", "1s"), calls[call]) == READY

    def test_but_not_once_requests_time_out(self, old, daemon):
        def time_out():
            old.begin(0, 1, old.now())
            old.end(0, TIMEOUT, old.now())

        old.publish(0, 8)
        assert "8 running" in wait_for_stall(daemon, time_out)
