"""One seeded script of calls gives the same answers from every language."""

import json
import time

import pytest

from e2e.languages.languages import built
from e2e.languages.script import EngineScript, Script, pack_script, play
from harness import BUILD, segments
from harness.exposition import read_exemplars

# These tell of the process, or of when the daemon was asked. Python's own series have a segment of their own.
NOT_OF_THE_SCRIPT = ("process_", "infermeter_producer", "infermeter_series", "infermeter_oldest_open_request_seconds")
NOT_OF_A_REQUEST = ("pid", "reference", "begin_unix_seconds")
OPENMETRICS = {"Accept": "application/openmetrics-text"}


def answers(daemon):
    scrape = daemon.scrape()
    samples = {key: value for key, value in scrape.samples.items() if not key[0].startswith(NOT_OF_THE_SCRIPT)}
    exemplars = read_exemplars(daemon.request("/metrics", headers=OPENMETRICS).body.decode())
    requests = json.loads(daemon.get("/requests?limit=10000"))["requests"]
    return {
        **samples,
        **{line: "" for line in scrape.text.split("\n") if line.startswith("#") and " s_" in line},
        **{(name, str(labels), "exemplar"): found[:2] for name, labels, found in exemplars if name.startswith("s_")},
        **{request["id"]: {**request, **dict.fromkeys(NOT_OF_A_REQUEST)} for request in requests if request["id"]},
    }


@pytest.fixture
def run(start, start_daemon, channel):
    """Plays a script in one language, and only then starts a daemon, which so meets all of it in one pass."""

    def run(language, calls, **options):
        producer = start(language, **options)
        play(calls, producer, has_nuls=language != "C")
        daemon = start_daemon()
        found = answers(daemon)
        daemon.stop()
        producer.kill()
        for path in segments(channel):
            path.unlink()
        return found

    return run


def differences(ours, theirs):
    """Rings are drained one after another, so a sum's last digits depend on which threads made it."""

    def agree(one, other):
        return one == (pytest.approx(other, rel=1e-12, nan_ok=True) if isinstance(other, float) else other)

    pairs = {key: (ours.get(key), theirs.get(key)) for key in {*ours, *theirs}}
    return [f"{key}: {one} and {other}" for key, (one, other) in pairs.items() if not agree(one, other)]


def total(found, name):
    return sum(value for key, value in found.items() if key[0] == name and len(key) == 2)


def a_while_ago():
    return time.monotonic_ns() - 5 * 10**9


@pytest.mark.parametrize("seed", [1, 2])
def test_c_python_rust_and_go(run, seed):
    calls = Script(seed, a_while_ago()).write(1500)
    in_c = run("C", calls)
    assert min(total(in_c, name) for name in ("s_jobs_total", "s_size_count", "infermeter_requests_total")) > 50
    assert total(in_c, "infermeter_records_invalid_total") == 0
    assert any("before\ufffdafter" in str(key) for key in in_c)
    for language in built("Python", "Rust", "Go"):
        assert differences(in_c, run(language, calls)) == [], language


@pytest.mark.parametrize("ring_kb", [1024, 4])
@pytest.mark.parametrize("seed", [3, 4])
def test_mistakes_and_a_full_ring_are_counted_alike(run, seed, ring_kb):
    calls = Script(seed, a_while_ago(), mistakes=True).write(1500, threads=1)
    env = {"INFERMETER_RING_KB": str(ring_kb), "GOMAXPROCS": "1"}
    in_c = run("C", calls, env=env)
    assert total(in_c, "infermeter_records_invalid_total") > 20
    no_room = in_c["infermeter_records_dropped_total", frozenset({("reason", "ring_full")})]
    assert (no_room > 500) == (ring_kb == 4)
    for language in built("Rust", "Go"):
        assert differences(in_c, run(language, calls, env=env)) == [], language


@pytest.mark.unsanitized
@pytest.mark.parametrize("mistakes", [False, True])
def test_the_whole_engine_model_in_rust(run, mistakes):
    calls = EngineScript(5, a_while_ago(), mistakes).write(1000)
    in_c = run("C", calls)
    assert total(in_c, "infermeter_step_duration_seconds_count") > 50
    assert differences(in_c, run("Rust", calls)) == []


@pytest.mark.parametrize("instance", ["", "blue"])
def test_the_packs_in_go(run, instance):
    calls, env = pack_script(6, a_while_ago()), {"CONTROLLER_INSTANCE": instance}
    in_c = run("C", calls, model=None, env=env, program=BUILD / "tests/pack_driver")
    assert min(total(in_c, name) for name in ("kvcache_index_lookup_hits_total", "wva_desired_ratio")) > 0
    assert differences(in_c, run("Go", calls, model=None, env=env)) == []
