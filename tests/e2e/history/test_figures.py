"""/history: a span's figures, its incidents and its charts."""

import math
import random
import subprocess
import time

import pytest

from e2e.explain.scripted import ERROR, MS, Engine
from e2e.history.stored import ended, names, select, serve, span
from harness import BUILD, segments, wait_until
from harness.common import environment
from harness.segment import FIRST_RING, SegmentFile


def since_start(value):
    """A part of the snapshot, as /history shapes it."""
    if not isinstance(value, dict):
        return value
    inner = {key: since_start(member) for key, member in value.items() if key not in ("since_start", "last_60s")}
    return inner | value.get("since_start", {})


def leaves(value, path=""):
    if not isinstance(value, dict):
        return {path: value}
    return {key: leaf for name, member in value.items() for key, leaf in leaves(member, f"{path}.{name}").items()}


def test_a_whole_run_has_the_snapshots_figures_under_the_snapshots_keys(start, channel):
    daemon = start("--slo-ttft", "30ms")
    with subprocess.Popen(
        [BUILD / "examples/simulated_engine"], env=environment(channel), stdout=subprocess.DEVNULL
    ) as e:
        wait_until(lambda: ended(daemon) >= 3)
        e.terminate()
    live = leaves(since_start(daemon.model()))
    (stored,) = map(leaves, span(daemon)["models"])
    timed = ("_per_second", ".running", ".waiting", "_peak", "usage_ratio")
    shared = [key for key in stored if isinstance(live.get(key), int | float) and live[key] and not key.endswith(timed)]
    assert len(shared) > 150
    assert {key: stored[key] for key in shared} == pytest.approx({key: live[key] for key in shared}, rel=2e-5)
    seconds = {f".requests.parts.time_seconds.{labels['part']}": value for labels, value in parts_counter(daemon)}
    assert {key: stored[key] for key in seconds} == pytest.approx(seconds)


def parts_counter(daemon):
    return [sample for sample in daemon.scrape().find("infermeter_request_time_seconds_total") if sample[1]]


def p99(samples):
    return sorted(samples)[math.ceil(len(samples) * 0.99) - 1]


def test_any_span_has_true_quantiles_over_every_period_and_a_restart(start, restart, troubles, producer, file):
    chance = random.Random(6)
    daemon = start(env=troubles.env)
    batches = []
    for number, jump in enumerate([0, 13, 13, 70, 700, 4000, 90000, 13]):
        troubles.clock_seconds += jump
        if number == 5:
            daemon = restart(daemon, env=troubles.env)
        span(daemon)
        began = time.time() + troubles.clock_seconds
        samples = [round(chance.lognormvariate(number / 2, 0.8), 3) + 0.01 for _ in range(150)]
        serve(daemon, producer, [{"name": "r", "ms": ms + 1, "first_ms": ms} for ms in samples])
        batches.append((began, span(daemon)["time_unix_seconds"], samples))
    assert select(file, "SELECT DISTINCT period FROM slices") == [(p,) for p in (1, 10, 60, 600, 3600, 86400)]
    for first in range(len(batches)):
        for last in range(first, len(batches)):
            samples = [ms / 1000 for batch in batches[first : last + 1] for ms in batch[2]]
            (model,) = span(daemon, from_=batches[first][0] - 1, to=batches[last][1] + 1)["models"]
            figures = model["requests"]["time_to_first_token"]
            assert (figures["count"], figures["max_seconds"]) == (len(samples), pytest.approx(max(samples)))
            assert figures["p99_seconds"] == pytest.approx(p99(samples), rel=0.0055)


def test_a_clock_that_steps_back_loses_nothing(start, restart, troubles, producer):
    daemon = start(env=troubles.env)
    for number, offset in enumerate([0, -3600, 0, -400 * 86400, -2]):
        troubles.clock_seconds = offset
        serve(daemon, producer, names(f"{number}-", 20))
        assert ended(daemon) == 20 * (number + 1)
    daemon = restart(daemon)
    assert ended(daemon) == 100
    hour_ago = time.time() - 3600
    assert ended(daemon, from_=hour_ago - 60, to=hour_ago + 60) == 20
    assert daemon.request("/history?points=1000").status == 200


def test_saved_totals_and_forgotten_models_count_once(start, restart, start_producer):
    daemon = start("--max-models", 1)
    for model in "abca":
        producer = start_producer(model)
        serve(daemon, producer, names(model, 5))
        producer.kill()
        daemon.catch_up()
    daemon = restart(daemon)
    serve(daemon, start_producer("a"), ["one more"])
    counts = {m["model_name"]: m["requests"]["duration"]["count"] for m in span(daemon)["models"]}
    assert counts == {"a": 11, "b": 5, "c": 5}
    assert ended(daemon) == 21


def test_a_backlog_counts_but_makes_no_rate(start, restart, daemon, producer):
    serve(daemon, producer, ["a"])
    daemon.stop()
    producer.tokens(1000, times=1000)
    daemon = start()
    (model,) = wait_until(lambda: [m for m in span(daemon)["models"] if m["generated_tokens"] > 1])
    assert model["generated_tokens"] == 1000001
    assert model["tokens_per_second"] < 1000


def test_asking_often_adds_no_samples_to_the_schedulers_means(daemon, producer, file):
    producer.publish(7, 1, 0, 0, 5, 10)
    wait_until(lambda: span(daemon) and select(file, "SELECT count(*) FROM slices WHERE period = 1")[0][0] > 25)
    (model,) = span(daemon)["models"]
    ((samples,),) = select(
        file, "SELECT sum(count) FROM figures JOIN series ON id = series WHERE period = 1 AND name LIKE '%waiting'"
    )
    assert (model["scheduler"]["waiting"], samples <= model["live_seconds"] + 2) == (7, True)


def test_inside_leaves_out_the_slices_at_its_ends(daemon, producer):
    serve(daemon, producer, ["a"])
    whole = span(daemon)
    middle = (whole["from_unix_seconds"] + whole["to_unix_seconds"]) / 2
    around, inside = (span(daemon, from_=middle, to=middle + 0.001, whole_slices=flag) for flag in ("false", "true"))
    assert around["from_unix_seconds"] <= middle + 0.001 and around["to_unix_seconds"] >= middle
    assert (inside["models"], inside["from_unix_seconds"]) == ([], None)


def test_steps_are_kept_by_batch_and_overlapping_ones_count_once(daemon, producer):
    engine = Engine(producer)
    engine.step(others=8, times=3, ms=10)
    engine.step(others=10, ms=14)
    engine.wait(100)
    engine.overlapping_steps([(30, 0, 64), (30, 0, 64), (30, 0, 64)])
    classes = span(daemon)["models"][0]["steps"]["by_batch"]
    assert {c["batch"]: (c["count"], c["decode_requests"], round(c["mean_seconds"], 4)) for c in classes} == {
        "decode=8": (4, 8.5, 0.011),
        "decode=64": (3, 64, 0.0313),
    }


def test_buckets_and_charts(start, troubles, producer):
    daemon = start(env=troubles.env)
    serve(daemon, producer, [{"name": "a", "first_ms": 10}, {"name": "b", "first_ms": 10, "outcome": ERROR}])
    span(daemon)
    troubles.clock_seconds = 3600
    serve(daemon, producer, [{"name": "c", "first_ms": 80}])
    answer = span(daemon, points=10, buckets="true")
    assert answer["models"][0]["requests"]["time_to_first_token"]["buckets"] == [
        [pytest.approx(0.01, rel=0.0055), 2],
        [pytest.approx(0.08, rel=0.0055), 1],
    ]
    charts = answer["charts"]
    times = charts["time_unix_seconds"]
    assert (charts["step_seconds"], times) == (600, list(range(times[0], times[-1] + 1, 600)))
    medians = charts["models"][0]["time_to_first_token_p50_seconds"]
    assert len(medians) == len(times) >= 7
    assert [median for median in medians if median] == [0.01, 0.08]
    assert charts["models"][0]["tokens_per_second"][3] is None
    assert max(rate or 0 for rate in charts["models"][0]["failed_per_second"]) > 0


def kinds(daemon, **parameters):
    return [incident["kind"] for incident in span(daemon, **parameters)["incidents"]]


def test_incidents_tell_an_engines_life_and_a_restart_is_no_deploy(start, restart, start_producer):
    daemon = start("--stall-after", "200ms")
    producer = start_producer("m", env={"INFERMETER_LABELS": "version=v2"})
    serve(daemon, producer, ["a"])
    producer.publish(1, 0, 0, 0, 5, 10)
    wait_until(lambda: "stalled" in kinds(daemon))
    producer.publish(0, 0, 0, 0, 5, 10)
    wait_until(lambda: "recovered" in kinds(daemon))
    daemon = restart(daemon)
    producer.begin(0, 10, producer.now() - MS)
    daemon.catch_up()
    producer.kill()
    incidents = span(daemon)["incidents"]
    life = ["daemon_started", "started", "stalled", "recovered", "daemon_stopped", "daemon_started", "died"]
    assert [incident["kind"] for incident in incidents] == life
    pid = producer.process.pid
    assert incidents[2]["text"].startswith(f'The model "m" (pid {pid}) has 1 waiting and 0 running')
    assert incidents[-1] | {"time_unix_seconds": 0} == {
        "time_unix_seconds": 0,
        "kind": "died",
        "model_name": "m",
        "labels": {"version": "v2"},
        "group": None,
        "gpu_uuid": None,
        "pid": pid,
        "pid_label": str(pid),
        "text": f"Process {pid} died, with 1 request open.",
    }
    assert kinds(daemon, model="other") == [kind for kind in life if kind.startswith("daemon")]
    assert kinds(daemon, from_=incidents[-1]["time_unix_seconds"]) == ["died"]


def test_an_engine_whose_first_ring_is_unused_starts_only_once(start, restart, producer, channel):
    """A Go program's rings belong to processors, any of which may stay idle."""
    producer.tokens(0)
    SegmentFile(*segments(channel)).put("Q", FIRST_RING, 0)
    producer.thread(1)
    producer.publish(0, 0)
    daemon = start()
    daemon.catch_up()
    daemon = restart(daemon)
    daemon.catch_up()
    assert kinds(daemon).count("started") == 1


def test_a_group_starts_and_stops_once_and_plain_metrics_never(daemon, start_producer):
    ranks = [start_producer("m") for _ in range(3)]
    for number, rank in enumerate(ranks):
        rank.join("g", number, 3)
        Engine(rank).bare_step(10)
    plain = start_producer()
    plain.add(plain.counter("c_total"), 1)
    daemon.catch_up()
    for producer in (*ranks, plain):
        producer.close()
    answer = span(daemon)
    assert [(i["kind"], i["group"]) for i in answer["incidents"][1:]] == [("started", "g"), ("stopped", "g")]
    assert [model["model_name"] for model in answer["models"]] == ["m"]


def test_a_slowdown_is_an_incident_from_when_it_began(daemon, producer):
    engine = Engine(producer, seconds_ago=100)
    for ms, seconds in ((10, 50), (20, 30)):
        for _ in range(seconds // 5):
            engine.step(others=1, ms=ms, times=5000 // ms)
            daemon.catch_up()
    (slowdown,) = [incident for incident in span(daemon)["incidents"] if incident["kind"] == "slowdown"]
    assert slowdown["text"].startswith("Steps began to take ")
    since = daemon.snapshot()["engines"][0]["slowdown"]["since_unix_seconds"]
    assert slowdown["time_unix_seconds"] == pytest.approx(since, abs=0.01, rel=0)
