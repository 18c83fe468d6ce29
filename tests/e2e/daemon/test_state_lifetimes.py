"""What the state file keeps of who had ended and what had been seen, and what it must not bring back."""

import shutil
import time

import pytest

from e2e.daemon.state_file import counter_lines, read_lines, series_of, write_lines
from e2e.daemon.test_lifetimes import TOKENS, by_label, harm, replicas_of
from harness import REPOSITORY, segments, wait_until

MS = 10**6


def backdate(state_path, seconds_ago):
    """seconds_ago(labels) says how long ago each series that has ended did so."""
    lines, now = read_lines(state_path), time.time()
    for line in lines:
        for key in line.keys() & {"ended", "model_ended"}:
            line[key] = f"{now - seconds_ago(line['labels']):.3f}"
    write_lines(state_path, lines)


def serve_a_request(producer):
    now = producer.now()
    producer.finished(0, now - 5 * MS, now - 4 * MS, now - 3 * MS, now - MS, now, 7, 3)


def test_the_file_says_when_each_ended_and_a_restart_does_not_move_that(start_saving, start_labelled, state_path):
    def ends():
        return {
            (name, line["labels"]["run"]): [float(line[key]) for key in ("ended", "model_ended") if key in line]
            for name in ("c", TOKENS)
            for line in series_of(state_path, name)
        }

    daemon, gone, live = start_saving(), start_labelled("run=gone"), start_labelled("run=live")
    for producer in (gone, live):
        producer.add(producer.counter("c"), 1)
    before = time.time()
    gone.kill()
    daemon.catch_up()
    after = time.time()
    daemon.stop()
    first = ends()
    assert {key: len(times) for key, times in first.items()} == {
        ("c", "gone"): 1,
        (TOKENS, "gone"): 2,
        ("c", "live"): 0,
        (TOKENS, "live"): 0,
    }
    assert all(before - 1 <= moment <= after + 1 for times in first.values() for moment in times)

    backdate(state_path, lambda labels: 200)
    earlier = ends()
    daemon = start_saving()
    daemon.catch_up()
    daemon.stop()
    assert ends() == {key: pytest.approx(times, abs=1, rel=0) for key, times in earlier.items()}


def test_models_go_five_minutes_after_they_ended_whenever_the_daemon_started(start_saving, replicas, state_path):
    first = start_saving()
    replicas(first, range(50))
    first.stop()
    # The last ten ended over five minutes ago, and the others not quite.
    backdate(state_path, lambda labels: 310 if int(labels["replica"]) >= 40 else 100)
    second = start_saving()
    wait_until(lambda: second.forgotten() == {"models age": 10})
    assert replicas_of(second) == set(range(40))
    assert second.scrape(TOKENS)(TOKENS, overflow="true") == 10


def test_the_newest_ended_stay_however_old_they_are(start_saving, start_producer, replicas, state_path):
    first, producer = start_saving(), start_producer()
    replicas(first, range(35))
    producer.many("counter", "a", 0, 10_000)
    producer.many("counter", "b", 10_000, 5)
    producer.kill()
    first.catch_up()
    first.stop()
    lines = read_lines(state_path)
    for line in lines:
        labels = line.get("labels", {})
        # In the reverse of the order in which they came, years ago.
        if "replica" in labels:
            line["ended"] = line["model_ended"] = str(1_700_000_000 - int(labels["replica"]))
        if "n" in labels:
            line["ended"] = str(1_700_000_000 - int(labels["n"]))
    write_lines(state_path, lines)
    second = start_saving()
    wait_until(lambda: second.forgotten() == {"series age": 5, "models age": 3})
    assert replicas_of(second) == set(range(32))
    scrape = second.scrape("a", "b")
    assert (len(scrape.find("a")), by_label(scrape, "b", "n")) == (10_000, {"overflow": 5})


def test_at_a_limit_saved_models_give_way_in_the_order_that_they_ended(
    start_saving, start_producer, replicas, state_path
):
    first = start_saving("--max-models", 3)
    replicas(first, range(3))
    first.stop()
    backdate(state_path, lambda labels: {"0": 20, "1": 30, "2": 10}[labels["replica"]])
    second, left = start_saving("--max-models", 3), []
    for name in "xyz":
        start_producer(name)
        left.append(replicas_of(second))
    assert (left, harm(second)) == ([{0, 2}, {2}, set()], 0)


@pytest.fixture(params=["live at the save", "saved by 0.1.0"])
def spared_state(request, channel, start_saving, start_producer, state_path):
    """A state file with 40 models and 10,005 counters, of which nobody knows when they ended."""
    if request.param == "saved by 0.1.0":
        families = (counter_lines(TOKENS, 40, model=True), counter_lines("a", 10_000), counter_lines("b", 5))
        write_lines(state_path, [line for family in families for line in family])
        return
    daemon, host = start_saving(), start_producer(env={"INFERMETER_RING_KB": "4"}, opened=False)
    host.replicas(0, 40, 0, 0, "stay")
    host.many("counter", "a", 0, 10_000)
    host.many("counter", "b", 0, 5)
    daemon.catch_up()
    daemon.stop()
    assert host.finish() == 0
    for segment in segments(channel):
        segment.unlink()  # as a reboot does


def test_what_may_have_been_live_is_spared_from_ageing(spared_state, start_saving, replicas):
    daemon = start_saving("--forget-after", "100ms")
    replicas(daemon, range(100, 140))
    wait_until(lambda: daemon.forgotten().get("models age", 0) >= 8)
    assert replicas_of(daemon) >= set(range(40))
    assert set(daemon.forgotten()) == {"models age"}
    assert "overflow" not in daemon.get("/metrics?name[]=a&name[]=b")


def test_what_may_have_been_live_still_gives_way_at_a_limit(spared_state, start_saving, start_producer):
    daemon, producer = start_saving("--max-models", 40), start_producer("new")
    producer.tokens(7)
    producer.add(producer.counter("a", run="new"), 7)
    text = daemon.get(f"/metrics?name[]=a&name[]={TOKENS}")
    assert '\na{run="new"} 7\n' in text
    assert f'\n{TOKENS}{{model_name="new"}} 7\n' in text
    assert (daemon.forgotten(), harm(daemon)) == ({"models limit": 1, "series limit": 1}, 0)


def test_a_file_of_0_1_0_is_kept_under_another_name(start_saving, state_path):
    released, kept = REPOSITORY / "tests/e2e/compat/0.1.0/daemon.state", state_path.with_suffix(".state.0.1.0")
    shutil.copyfile(released, state_path)
    for _ in range(2):
        daemon = start_saving()
        assert daemon.scrape(TOKENS)(TOKENS) == 13
        assert (list(state_path.parent.iterdir()), kept.read_bytes()) == ([kept], released.read_bytes())
        daemon.stop()
    start_saving().kill()
    assert start_saving().scrape(TOKENS)(TOKENS) is None  # the copy is never loaded


def test_a_file_in_which_nothing_had_ended_is_not_taken_for_one_of_0_1_0(start_saving, producer, state_path):
    producer.tokens(1)
    start_saving().stop()
    start_saving()
    assert list(state_path.parent.iterdir()) == []


def test_the_file_remembers_what_had_been_seen(start_saving, start_labelled):
    def record(producer, amount):
        producer.tokens(amount)
        producer.add(producer.counter("c"), amount)
        producer.observe(producer.histogram("h", [4]), amount)

    flags = ("--max-models", 1, "--max-family-series", 1)
    first, old = start_saving(*flags), start_labelled("run=old")
    record(old, 5)
    first.scrape()
    record(old, 3)
    old.kill()
    first.catch_up()
    first.stop()
    second = start_saving(*flags)
    record(start_labelled("run=new"), 1)
    scrape = second.scrape()
    for name in (TOKENS, "c", "h_sum"):
        assert by_label(scrape, name, "run") == {"new": 1, "overflow": 3}, name
    assert [count for _, count in scrape.find("h_bucket", overflow="true")] == [1, 1]


def test_the_overflow_model_takes_no_saved_models_place(start_saving, start_producer):
    first, producers = start_saving("--max-models", 3), []
    for name in "abcd":
        producers.append(start_producer(name))
        producers[-1].tokens(1)
        first.catch_up()
    producers[-1].spans(1, 0)  # so that the overflow model is the first in the file
    for producer in reversed(producers):
        producer.kill()
    first.catch_up()
    first.stop()
    second = start_saving("--max-models", 3)
    assert by_label(second.scrape(), TOKENS, "model_name") == {"a": 1, "b": 1, "c": 1, "overflow": 1}
    assert (second.forgotten(), harm(second)) == ({}, 1)


def test_saved_models_that_find_no_place_fold_whole(start_saving, replicas):
    first = start_saving()
    replicas(first, range(5))
    first.scrape()
    first.stop()
    scrape = start_saving("--max-models", 2).scrape()
    for name in (TOKENS, "infermeter_requests_total", "infermeter_time_to_first_token_seconds_count"):
        assert (scrape(name), scrape(name, overflow="true")) == (5, 3), name


def test_vllms_names_do_not_come_back_without_the_flag(start_saving, producer):
    first = start_saving("--compat", "vllm")
    serve_a_request(producer)
    producer.observe(producer.summary("vllm:its_own"), 2)
    assert first.scrape()("vllm:time_to_first_token_seconds_count") == 1
    first.stop()
    producer.kill()
    scrape = start_saving().scrape()
    assert {name for name, _ in scrape.samples if name.startswith("vllm:")} == {
        "vllm:its_own_sum",
        "vllm:its_own_count",
    }
    assert scrape("infermeter_time_to_first_token_seconds_count") == 1


def test_the_count_within_an_objective_does_not_come_back_without_one(start_saving, producer):
    first = start_saving("--slo-ttft", "1s")
    serve_a_request(producer)
    assert first.scrape()("infermeter_requests_within_slo_total") == 1
    first.stop()
    second = start_saving()
    assert (second.scrape()("infermeter_requests_within_slo_total"), second.scrape()(TOKENS)) == (None, 3)
    assert second.model()["requests"]["within_slo"] is None


def test_under_a_lower_limit_saved_series_give_way_to_a_live_one(start_saving, start_producer):
    first, old, live = start_saving(), start_producer(), start_producer()
    old.many("counter", "old", 0, 5)
    old.kill()
    counter = live.counter("live")
    live.add(counter, 100)
    first.scrape()
    first.stop()
    second = start_saving("--max-series", 5)
    live.add(counter, 1)
    assert second.scrape().find("live") == [({}, 101)]


def test_vllms_saved_names_give_way_and_fold_nothing_that_was_seen(start_saving, start_producer):
    flags = ("--compat", "vllm", "--max-series", 10)
    first, old = start_saving(*flags), start_producer("old")
    old.tokens(10)
    old.kill()
    first.scrape()
    first.stop()
    second = start_saving(*flags)
    start_producer().many("counter", "c", 0, 10)
    scrape = second.scrape()
    assert scrape("vllm:generation_tokens_total", overflow="true") is None
    assert (len(scrape.find("c")), scrape(TOKENS, model_name="old")) == (10, 10)
