"""What has ended gives way at a limit and is forgotten with age, and no count is lost by either."""

import json
import re

import pytest

from e2e.daemon.test_recorder import dumps, slices, trace
from e2e.http.test_formats import OPENMETRICS, PROTOBUF
from harness import wait_until

MS = 10**6
TOKENS, PHASES = "infermeter_generated_tokens_total", "infermeter_phase_duration_seconds_count"


def by_label(scrape, name, label):
    """{label's value: sample}. The overflow series is under "overflow", if it holds anything."""
    found = {labels[label]: value for labels, value in scrape.find(name) if "overflow" not in labels}
    folded = scrape(name, overflow="true")
    return {**found, "overflow": folded} if folded else found


def harm(daemon):
    return daemon.scrape("infermeter_series_overflow_total")("infermeter_series_overflow_total")


def replicas_of(daemon):
    return {int(model["labels"]["replica"]) for model in daemon.snapshot()["models"] if "replica" in model["labels"]}


def lines_naming(daemon, setting):
    daemon.stop()
    return sum(setting in line for line in daemon.log().splitlines())


@pytest.mark.parametrize("limit", ["--max-series", "--max-family-series"])
def test_the_series_that_ended_longest_ago_gives_way_first(start_daemon, start_producer, limit):
    daemon, producers = start_daemon(limit, 3), {}

    def arrive(name):
        producers[name] = start_producer()
        producers[name].add(producers[name].counter("c", n=name), 1)
        return "".join(sorted(by_label(daemon.scrape(), "c", "n")))

    assert [arrive(name) for name in "abc"] == ["a", "ab", "abc"]
    for name in "bca":
        producers[name].kill()
        daemon.catch_up()
    assert [arrive(name) for name in "xyz"] == ["acx", "axy", "xyz"]
    assert (daemon.forgotten(), harm(daemon)) == ({"series limit": 3}, 0)
    assert lines_naming(daemon, limit) == 1


def test_the_model_that_ended_longest_ago_gives_way_first(start_daemon, start_producer):
    daemon, producers = start_daemon("--max-models", 3), {}

    def arrive(name):
        producers[name] = start_producer(name)
        producers[name].tokens(1)
        producers[name].spans(2, 2)
        scrape = daemon.scrape()
        models = "".join(sorted(by_label(scrape, TOKENS, "model_name")))
        assert set(re.findall(r'model_name="(\w)"', scrape.text)) == set(models)
        return models

    assert [arrive(name) for name in "abc"] == ["a", "ab", "abc"]
    for name in "bca":
        producers[name].kill()
        daemon.catch_up()
    assert [arrive(name) for name in "xyz"] == ["acx", "axy", "xyz"]
    assert (daemon.forgotten(), harm(daemon)) == ({"models limit": 3}, 0)
    assert lines_naming(daemon, "--max-models") == 1


# What to record, and the sample that it adds 1 to.
LIMITED_FAMILIES = {
    "counter": (lambda p: p.add(p.counter("x"), 1), "x"),
    "histogram": (lambda p: p.observe(p.histogram("x"), 1), "x_count"),
    "summary": (lambda p: p.observe(p.summary("x"), 1), "x_count"),
    "phase": (lambda p: p.spans(1, 0), PHASES),
    "lane": (lambda p: p.spans(0, 1), "infermeter_gpu_lane_duration_seconds_count"),
    "verify": (lambda p: p.verify(4, 2), "infermeter_spec_verify_steps_total"),
    "verify outcome": (lambda p: p.add(p.spec_outcome("a", "b"), 1), "infermeter_spec_verify_outcomes_total"),
    "vllm's name": (lambda p: p.tokens(1), "vllm:generation_tokens_total"),
}


@pytest.mark.parametrize("kind", LIMITED_FAMILIES)
def test_every_kind_of_series_gives_way(start_daemon, start_labelled, kind):
    record, sample = LIMITED_FAMILIES[kind]
    daemon = start_daemon("--max-family-series", 2, "--compat", "vllm" if sample.startswith("vllm:") else "none")
    for run in "abcd":
        producer = start_labelled(f"run={run}")
        record(producer)
        assert daemon.scrape()(sample, run=run) == 1
        producer.kill()
    assert (by_label(daemon.scrape(), sample, "run"), harm(daemon)) == ({"c": 1, "d": 1}, 0)


def test_ended_counters_give_way_to_a_gauge_and_no_live_gauge_is_evicted(start_daemon, start_producer):
    daemon, old, new = start_daemon("--max-series", 10), start_producer(), start_producer()
    old.many("counter", "c", 0, 10)
    old.kill()
    daemon.catch_up()
    new.many("gauge", "g", 0, 6)
    scrape = daemon.scrape()
    assert (len(scrape.find("g")), scrape("c"), scrape("c", overflow="true"), harm(daemon)) == (6, 10, 6, 0)


def test_ended_names_give_way(start_daemon, start_producer):
    daemon = start_daemon("--max-series", 10)
    for run in "abc":
        producer, names = start_producer(), [f"{run}{n}" for n in range(10)]
        for name in names:
            producer.add(producer.counter(name), 1)
        found = [(series["name"], series["labels"], series["value"]) for series in daemon.snapshot()["series"]]
        assert sorted(found) == [(name, {}, 1) for name in names]
        producer.kill()
    assert harm(daemon) == 0


def test_only_what_nobody_holds_gives_way(start_daemon, start_producer):
    daemon = start_daemon("--max-family-series", 2)
    gone, sharer, heir, late = (start_producer() for _ in range(4))
    gone.add(gone.counter("c", n="shared"), 1)
    gone.add(gone.counter("c", n="taken up"), 1)
    sharer.counter("c", n="shared")
    gone.kill()
    daemon.catch_up()
    heir.add(heir.counter("c", n="taken up"), 1)
    daemon.catch_up()
    late.add(late.counter("c", n="late"), 5)
    assert by_label(daemon.scrape(), "c", "n") == {"shared": 1, "taken up": 2, "overflow": 5}
    assert (daemon.forgotten(), harm(daemon)) == ({}, 1)


@pytest.mark.parametrize("known", [True, False], ids=["known", "not yet found"])
@pytest.mark.parametrize(("limit", "sample"), [("--max-models", TOKENS), ("--max-series", "c")])
def test_a_producer_killed_just_before_has_ended(start_daemon, start_labelled, limit, sample, known):
    def start(run):
        producer = start_labelled(f"run={run}")
        producer.tokens(1)
        producer.add(producer.counter("c"), 1)
        return producer

    daemon = start_daemon(limit, 1)
    if not known:
        daemon.pause()
    old = start("old")
    if known:
        daemon.catch_up()
        daemon.pause()
    old.kill()
    start("new")
    daemon.resume()
    assert (by_label(daemon.scrape(), sample, "run"), harm(daemon)) == ({"new": 1, "overflow": 1}, 0)


# A way to look, and whether it sees the counter c.
LOOKS = {
    "text": (("/metrics",), True),
    "OpenMetrics": (("/metrics", "GET", {"Accept": OPENMETRICS}), True),
    "protobuf": (("/metrics", "GET", {"Accept": PROTOBUF}), True),
    "its name": (("/metrics?name[]=c",), True),
    "another name": (("/metrics?name[]=infermeter_*",), False),
    "HEAD": (("/metrics", "HEAD"), False),
    "the snapshot": (("/snapshot",), False),
}


@pytest.mark.parametrize("look", LOOKS)
def test_only_what_no_scrape_has_seen_folds(start_daemon, start_producer, look):
    request, sees = LOOKS[look]
    daemon, old, new = start_daemon("--max-family-series", 1), start_producer(), start_producer()
    counter = old.counter("c", n="old")
    old.add(counter, 5)
    assert daemon.request(*request).status == 200
    old.add(counter, 3)
    old.kill()
    daemon.catch_up()
    new.add(new.counter("c", n="new"), 1)
    assert by_label(daemon.scrape(), "c", "n") == {"new": 1, "overflow": 3 if sees else 8}


def test_a_histograms_unseen_samples_fold_with_their_sum_and_buckets(start_daemon, start_producer):
    daemon, old, new = start_daemon("--max-family-series", 1), start_producer(), start_producer()
    histogram = old.histogram("h", [1, 10], n="old")
    for value in (0.5, 5):
        old.observe(histogram, value)
    daemon.scrape()
    for value in (5, 6, 50):
        old.observe(histogram, value)
    old.kill()
    daemon.catch_up()
    new.histogram("h", [1, 10], n="new")
    scrape = daemon.scrape()
    assert (scrape("h_count", overflow="true"), scrape("h_sum", overflow="true")) == (3, 61)
    assert [count for _, count in scrape.find("h_bucket", overflow="true")] == [0, 2, 3]


def test_a_models_unseen_counts_fold_into_the_overflow_model(start_daemon, start_producer):
    daemon, old = start_daemon("--max-models", 1), start_producer("old")

    def serve(outcome):
        now = old.now()
        old.finished(outcome, now - 5 * MS, now - 4 * MS, now - 3 * MS, now - MS, now, 7, 3)
        old.spans(2, 0)
        old.verify(4, 2)

    serve(0)
    daemon.scrape()
    serve(0)
    serve(1)
    old.begin(0, 10, old.now())
    old.kill()
    start_producer("new").tokens(1)
    scrape = daemon.scrape()
    assert by_label(scrape, TOKENS, "model_name") == {"new": 1, "overflow": 6}
    assert 'model_name="old"' not in scrape.text
    outcomes = {frozenset(labels.items()): count for labels, count in scrape.find("infermeter_requests_total") if count}
    assert outcomes == {
        frozenset({("overflow", "true"), ("outcome", outcome)}): 1 for outcome in ("completed", "length", "abandoned")
    }
    expected = {
        PHASES: 4,
        "infermeter_prompt_tokens_total": 24,
        "infermeter_time_to_first_token_seconds_count": 2,
        "infermeter_time_to_first_token_seconds_sum": pytest.approx(0.004),
        "infermeter_spec_accepted_tokens_total": 4,
        "infermeter_spec_verify_steps_total": 2,
    }
    assert {name: scrape(name, overflow="true") for name in expected} == expected
    assert (daemon.forgotten(), harm(daemon)) == ({"models limit": 1}, 0)


def test_phases_end_inside_a_live_model(start_daemon, start_producer):
    daemon, resident = start_daemon("--max-family-series", 3), start_producer("m")
    resident.mark(resident.phase("held"), resident.now())
    for name in "abcde":
        visitor = start_producer("m")
        visitor.mark(visitor.phase(name), visitor.now())
        visitor.kill()
        daemon.catch_up()
    assert by_label(daemon.scrape(), PHASES, "phase") == {"held": 1, "d": 1, "e": 1, "overflow": 3}
    assert set(daemon.snapshot("model=m")["models"][0]["phases"]) == {"held", "d", "e"}
    assert (daemon.forgotten(), harm(daemon)) == ({"series limit": 3}, 0)


def test_the_17th_start_with_640_phases_shows_them_all(daemon, start_labelled):
    for run in range(17):
        producer = start_labelled(f"run={run}")
        producer.spans(640, 0)
        if run < 16:
            producer.kill()
        daemon.catch_up()
    counts = re.findall(rf"\n{PHASES}{{(.*)}} (\d+)", daemon.get(f"/metrics?name[]={PHASES}"))
    assert [count for labels, count in counts if 'run="16"' in labels] == ["1"] * 640
    assert (sum(int(count) for _, count in counts), harm(daemon)) == (17 * 640, 0)


@pytest.mark.unsanitized
def test_after_2048_replicas_the_next_has_its_name_and_the_scrape_shrinks(
    start_daemon, start_labelled, replicas, tmp_path
):
    first = start_daemon("--state-dir", tmp_path)
    replicas(first, range(2048))
    start_labelled("replica=new").tokens(5)
    assert first.scrape(TOKENS)(TOKENS, replica="new") == 5
    assert (first.forgotten(), harm(first)) == ({"models limit": 1}, 0)
    first.stop()

    second = start_daemon("--state-dir", tmp_path, "--forget-after", "100ms")
    wait_until(lambda: second.forgotten().get("models age") == 2047 - 32)
    scrape = second.scrape()
    assert len(scrape.text) < 1 << 20
    assert (scrape(TOKENS, replica="new"), scrape("infermeter_requests_total", outcome="completed")) == (5, 2048)


def test_with_age_all_but_the_32_newest_ended_models_go(start_daemon, start_producer, replicas):
    daemon, quiet = start_daemon("--forget-after", "100ms"), start_producer("quiet")
    quiet.tokens(100)
    for number in range(40):
        replicas(daemon, range(number, number + 1), phases=2)
    wait_until(lambda: daemon.forgotten() == {"models age": 8})
    assert replicas_of(daemon) == set(range(8, 40))
    scrape = daemon.scrape(TOKENS, PHASES)
    assert (scrape(TOKENS, model_name="quiet"), scrape(TOKENS, overflow="true")) == (100, 8)
    assert (scrape(PHASES, model_name="m"), scrape(PHASES, overflow="true")) == (64, 16)

    replicas(daemon, range(40, 80))
    wait_until(lambda: daemon.forgotten() == {"models age": 48})
    assert by_label(daemon.scrape(TOKENS), TOKENS, "model_name")["overflow"] == 16  # the 32 had been seen
    assert (harm(daemon), lines_naming(daemon, "--forget-after")) == (0, 1)


def test_with_age_all_but_the_10000_newest_ended_series_go(start_daemon, start_producer):
    daemon, quiet = start_daemon("--forget-after", "100ms"), start_producer()
    quiet.add(quiet.counter("quiet"), 1)
    quiet.set(quiet.gauge("quiet_gauge"), 2)
    for name, count in (("seen", 200), ("unseen", 300), ("newest", 10_000)):
        producer = start_producer()
        producer.many("counter", name, 0, count)
        producer.kill()
        daemon.scrape("seen")
    wait_until(lambda: daemon.forgotten() == {"series age": 500})
    scrape = daemon.scrape()
    assert (by_label(scrape, "seen", "n"), by_label(scrape, "unseen", "n")) == ({}, {"overflow": 300})
    assert (len(scrape.find("newest")), scrape("quiet"), scrape("quiet_gauge")) == (10_000, 1, 2)
    assert (harm(daemon), lines_naming(daemon, "--forget-after")) == (0, 1)


def test_a_kept_model_keeps_its_phases_however_many_series_end(start_daemon, start_producer):
    daemon, engine = start_daemon("--forget-after", "100ms"), start_producer("m")
    engine.spans(5, 0)
    engine.kill()
    for name, count in (("older", 7), ("newer", 10_000)):
        daemon.catch_up()
        producer = start_producer()
        producer.many("counter", name, 0, count)
        producer.kill()
    wait_until(lambda: daemon.forgotten() == {"series age": 7})
    assert daemon.scrape(PHASES)(PHASES, model_name="m") == 5


def test_a_model_that_comes_back_goes_on_from_its_totals_and_no_longer_ages(start_daemon, start_labelled, replicas):
    daemon = start_daemon("--forget-after", "100ms")
    replicas(daemon, range(1))
    start_labelled("replica=0").tokens(4)
    replicas(daemon, range(1, 35))
    wait_until(lambda: daemon.forgotten() == {"models age": 2})
    assert daemon.scrape(TOKENS)(TOKENS, replica="0") == 5


@pytest.mark.parametrize(("limit", "gone"), [("--max-models", "models limit"), ("--max-family-series", "series limit")])
def test_the_trace_and_dumps_still_name_what_has_been_forgotten(start_daemon, start_producer, tmp_path, limit, gone):
    daemon = start_daemon(limit, 1, "--dump-dir", tmp_path)
    producer, expected = start_producer(opened=False), []
    for n in range(5):
        producer.close()
        producer.open(f"model-{n}")
        producer.mark(producer.phase(f"phase-{n}"), producer.now())
        producer.lane_span(producer.lane(f"lane-{n}"), producer.now(), producer.now())
        expected += [(f"model-{n} (pid {producer.process.pid})", f"{kind}-{n}") for kind in ("phase", "lane")]
        daemon.catch_up()
    assert [(row[0], row[2]) for row in trace(daemon, "?seconds=600")] == expected
    producer.dump()
    daemon.wait_for_log("dump written")
    (dump,) = dumps(tmp_path)
    assert [(row[0], row[2]) for row in slices(json.loads(dump.read_text()))] == expected
    assert daemon.forgotten()[gone] >= 4


def test_dumps_name_the_dead_whose_models_were_forgotten_first(start_daemon, start_producer, tmp_path):
    daemon, names = start_daemon("--max-models", 1, "--dump-dir", tmp_path), [f"model-{n}" for n in range(4)]
    for name in names:
        producer = start_producer(name)
        producer.begin(0, 1, producer.now())
        producer.kill()
        daemon.catch_up()
    forgotten = daemon.forgotten()
    daemon.stop()
    notes = [json.loads(path.read_text())["otherData"]["dump"] for path in dumps(tmp_path)]
    assert [incident["model_name"] for note in notes for incident in note["incidents"]] == names
    assert forgotten == {"models limit": 3}


def test_a_streams_history_follows_models_as_they_are_forgotten(start_daemon, start_producer, open_stream):
    daemon = start_daemon("--max-models", 1)
    stream = open_stream(daemon, "history=1&interval=100ms")
    queues = {"a": 1, "b": 2, "c": 3}

    def charted(stream):
        """The models with a queue in its next history. None may show another's."""
        models = stream.next("history")["models"]
        for model in models:
            assert set(model["waiting"]) <= {None, queues.get(model["model_name"])}
        return [model["model_name"] for model in models if any(model["waiting"])]

    for name, waiting in queues.items():
        producer = start_producer(name)
        producer.publish(waiting, 0)
        wait_until(lambda name=name: name in charted(stream))
        assert name in charted(open_stream(daemon, "history=1"))
        producer.kill()
    assert daemon.forgotten() == {"models limit": 2}


@pytest.fixture
def crowded(start_daemon, replicas):
    """A daemon with all the ended models that it may have. Its exports are more than a socket holds."""
    daemon = start_daemon("--max-models", 200)
    replicas(daemon, range(200), phases=40)
    return daemon


def test_a_slow_snapshot_stays_sound_while_its_models_are_forgotten(crowded, replicas, read_slowly):
    rest = read_slowly(crowded, "/snapshot")
    replicas(crowded, range(200, 400), phases=1)
    models = [model for model in json.loads(rest())["models"] if "replica" in model["labels"]]
    numbers = [int(model["labels"]["replica"]) for model in models]
    assert len(numbers) == len(set(numbers)) > 0
    for number, model in zip(numbers, models, strict=True):
        assert model["generated_tokens"] == 1
        assert set(model["phases"]) <= {f"p{n}" for n in range(40 if number < 200 else 1)}
    assert crowded.forgotten() == {"models limit": 200}


def test_a_slow_trace_stays_sound_while_its_models_are_forgotten(start_daemon, start_producer, read_slowly):
    daemon, producer = start_daemon("--max-models", 1), start_producer("old", env={"INFERMETER_RING_KB": "4096"})
    producer.mark(producer.phase("x" * 100), producer.now(), times=60_000)
    producer.close()
    rest = read_slowly(daemon, "/trace?seconds=600")
    producer.open("new")
    producer.phase("y" * 100)
    forgotten = daemon.forgotten()
    rows = slices(json.loads(rest()))
    assert (len(rows), {(row[0].split()[0], row[2]) for row in rows}) == (60_000, {("old", "x" * 100)})
    assert forgotten == {"models limit": 1}


def test_what_a_slow_scrape_does_not_get_folds(crowded, replicas, read_slowly):
    rest = read_slowly(crowded, "/metrics")
    replicas(crowded, range(200, 400), phases=1)
    slow = rest()
    keys = [line.rpartition(" ")[0] for line in slow.splitlines()]
    assert len(keys) == len(set(keys))
    assert slow.count(f"\n{PHASES}{{") * 19 == slow.count("\ninfermeter_phase_duration_seconds_bucket{")
    both = slow + crowded.get(f"/metrics?name[]={TOKENS}&name[]={PHASES}")
    for name, recorded in ((TOKENS, 400), (PHASES, 200 * 40 + 200)):
        latest = dict(re.findall(rf"\n{name}{{(.*)}} (\d+)", both))
        assert sum(map(int, latest.values())) == recorded, name
    assert crowded.forgotten() == {"models limit": 200}


def test_vllms_names_count_unseen_tokens_once(start_daemon, start_producer):
    daemon = start_daemon("--compat", "vllm", "--max-family-series", 2, "--max-models", 3)
    for name in "abcdef":
        producer = start_producer(name)
        producer.tokens(10)
        producer.kill()
        daemon.catch_up()
    scrape = daemon.scrape()
    assert scrape(TOKENS) == 60
    assert scrape("vllm:generation_tokens_total", overflow="true") == scrape(TOKENS, overflow="true") == 30
