"""Steps that become slower for the same batch, for a moment or for good."""

import time

import pytest

from e2e.explain.scripted import find, parts, verdict

USUAL = {"forward": 80, "sample": 20}
SLOWER = {"forward": 80, "sample": 50}


@pytest.fixture
def engine(daemon, start_engine):
    """Its steps have taken 100 ms for 40 s."""
    engine = start_engine(seconds_ago=150, warm=False)
    daemon.catch_up()
    run(engine, 40, USUAL)
    return engine


def run(engine, seconds, phases, others=1):
    ms = sum(phases.values())
    engine.step(others=others, ms=ms, phases=phases, times=seconds * 1000 // ms)


def shown(daemon):
    (engine,) = daemon.snapshot("section=engines")["engines"]
    scrape = daemon.scrape()
    metrics = scrape("infermeter_engine_slowdown_ratio"), scrape("infermeter_slowdowns_total")
    return engine["slowdown"], engine["past_slowdowns"], metrics


def unix_seconds(engine):
    return pytest.approx(time.time() - (engine.producer.now() - engine.time) / 1e9, abs=1.5)


def test_a_slowdown_has_its_start_its_size_its_phase_and_its_end(daemon, engine):
    assert shown(daemon) == (None, [], (1, 0))
    since = unix_seconds(engine)
    run(engine, 25, SLOWER)
    ratio = pytest.approx(1.3, abs=0.02)
    slowdown = dict(since_unix_seconds=since, until_unix_seconds=None, ratio=ratio, phase="sample", accepted=False)
    assert shown(daemon) == (slowdown, [], (ratio, 1))
    until = unix_seconds(engine)
    run(engine, 15, USUAL)
    assert shown(daemon) == (None, [slowdown | {"until_unix_seconds": until}], (1, 1))
    daemon.wait_for_log("a slowdown is over")
    daemon.wait_for_log("steps have slowed down")


def test_more_load_is_no_slowdown(daemon, engine):
    run(engine, 60, {"forward": 200, "sample": 50}, others=32)
    assert shown(daemon) == (None, [], (1, 0))


def test_a_burst_is_no_slowdown(daemon, engine):
    run(engine, 8, {"forward": 400, "sample": 20})
    run(engine, 30, USUAL)
    assert shown(daemon) == (None, [], (1, 0))


@pytest.mark.parametrize(("phases", "lost_ms"), [(SLOWER, 150), ({"forward": 80, "sample": 10}, 0)])
def test_in_a_slowdown_a_request_loses_what_its_steps_took_beyond_the_usual(daemon, engine, phases, lost_ms):
    run(engine, 25, SLOWER)
    engine.start("A")
    engine.decode("A", steps=5, ms=sum(phases.values()), phases=phases)
    engine.end("A")
    assert shown(daemon)[0]
    assert parts(find(daemon, "A")).get("slow_step", 0) == pytest.approx(lost_ms, rel=0.1)


def test_on_a_noisy_machine_a_phase_that_stays_swollen_is_slow_though_each_step_is_within_the_scatter(daemon, engine):
    for scale in (0.6, 1, 1.9, 0.9, 1.4, 0.7) * 50:
        engine.step(others=1, ms=100 * scale, phases={name: round(ms * scale) for name, ms in USUAL.items()})
    for name, phases in (("even", {"forward": 160, "sample": 40}), ("swollen", {"forward": 80, "sample": 120})):
        engine.start(name)
        engine.decode(name, steps=4, ms=200, phases=phases)
        engine.end(name)
        run(engine, 2, USUAL)
    assert [verdict(find(daemon, name))[1:] for name in ("even", "swollen")] == [(None, None), ("slow_step", "sample")]
