"""Each ended request is met, missed or not judged."""

import time

import pytest

from e2e.health.states import CANCELLED, COMPLETED, ERROR, MS, TIMEOUT
from harness import segments
from harness.segment import FIRST_RING, SegmentFile

BOTH = ("--slo-ttft", "500ms", "--slo-tpot", "10ms")


def finish(producer, outcome, first_ms, last_ms, end_ms, tokens, times=1):
    t = time.monotonic_ns() - 5000 * MS
    first, last = (t + first_ms * MS, t + last_ms * MS) if tokens else (0, 0)
    producer.finished(outcome, t, 0, first, last, t + end_ms * MS, 1, tokens, times=times)


def verdicts(daemon):
    """Those that are not 0. They must add up to the requests that have ended."""
    scrape = daemon.scrape()
    found = {labels["verdict"]: count for labels, count in scrape.find("infermeter_requests_by_objective_total")}
    assert sum(found.values()) == scrape("infermeter_requests_total")
    return {verdict: count for verdict, count in found.items() if count}


def ratios(daemon):
    requests = daemon.model()["requests"]
    return requests["objective"]["since_start"]["met_ratio"], requests["within_slo_ratio"]


@pytest.mark.parametrize(
    ("flags", "request_", "verdict"),
    [
        (BOTH, (COMPLETED, 500, 540, 900, 5), "met"),
        (BOTH, (COMPLETED, 501, 510, 900, 5), "missed"),
        (BOTH, (COMPLETED, 100, 141, 900, 5), "missed"),
        (BOTH, (TIMEOUT, 1, 2, 3, 2), "missed"),
        (BOTH, (ERROR, 1, 2, 3, 2), "missed"),
        (BOTH, (CANCELLED, 1, 2, 900, 2), "not_judged"),
        (BOTH, (CANCELLED, 0, 0, 499, 0), "not_judged"),
        (BOTH, (CANCELLED, 0, 0, 501, 0), "missed"),
        (BOTH, (CANCELLED, 100, 200, 300, 2), "missed"),
        (BOTH, (COMPLETED, 0, 0, 5, 0), "met"),
        (BOTH, (COMPLETED, 0, 0, 501, 0), "missed"),
        (BOTH[2:], (COMPLETED, 0, 0, 5, 0), "not_judged"),
        (BOTH, (COMPLETED, 9, 8, 7, 2), "not_judged"),
    ],
)
def test_verdict(start_daemon, producer, flags, request_, verdict):
    finish(producer, *request_)
    assert verdicts(start_daemon(*flags)) == {verdict: 1}


def test_nine_timeouts_in_ten_leave_a_tenth_and_refusals_change_nothing(start_daemon, producer):
    daemon = start_daemon(*BOTH)
    finish(producer, COMPLETED, 1, 2, 3, 2, times=10)
    finish(producer, TIMEOUT, 0, 0, 3, 0, times=90)
    assert ratios(daemon) == (0.1, 0.1)
    producer.begin(0, 1, producer.now())
    producer.refuse(0, producer.now(), times=2)
    requests = daemon.model()["requests"]
    assert (requests["refused"], requests["outcomes"]["error"]) == (1, 1)
    assert requests["objective"]["last_60s"] == {"met": 10, "missed": 90, "not_judged": 1, "met_ratio": 0.1}
    producer.begin(0, 1, producer.now())
    producer.kill()
    assert verdicts(daemon) == {"met": 10, "missed": 91, "not_judged": 1}


def test_embeddings_meet_it(start_daemon, producer):
    finish(producer, COMPLETED, 0, 0, 5, 0, times=100)
    daemon = start_daemon("--slo-ttft", "500ms")
    assert (ratios(daemon), daemon.scrape()("infermeter_requests_within_slo_total")) == ((1, 1), 100)


def test_a_ring_that_overflows_costs_no_request_its_objective(start_daemon, start_producer):
    daemon, producer = start_daemon(*BOTH), start_producer("m", env={"INFERMETER_RING_KB": "4"})
    daemon.catch_up()
    daemon.pause()
    finish(producer, COMPLETED, 1, 2, 3, 2, times=200)
    daemon.resume()
    assert (verdicts(daemon), ratios(daemon)) == ({"met": 30, "not_judged": 170}, (1, 1))
    assert daemon.scrape()("infermeter_requests_unmeasured_total") == 170


def test_an_end_that_is_counted_in_the_first_pass_awaits_its_record(start_daemon, start_producer, channel):
    daemon = start_daemon(*BOTH)
    daemon.pause()
    finish(start_producer("m"), COMPLETED, 1, 2, 3, 2)
    segment = SegmentFile(segments(channel)[0])
    head = segment.head()
    segment.put("Q", FIRST_RING, 0)
    found_at = time.monotonic()
    daemon.resume()
    assert daemon.scrape()("infermeter_requests_total") == 1
    segment.put("Q", FIRST_RING, head)
    found = verdicts(daemon)
    if time.monotonic() - found_at >= 1:
        pytest.skip("the machine was so slow that the daemon may have given up on the record")
    assert found == {"met": 1}


def test_an_objective_that_is_added_at_a_restart_counts_from_then(start_daemon, producer, tmp_path):
    first = start_daemon("--state-dir", tmp_path)
    finish(producer, COMPLETED, 1, 2, 3, 2, times=100)
    assert first.model()["requests"]["objective"] is None
    first.stop()
    for met in (10, 20):
        daemon = start_daemon("--state-dir", tmp_path, *BOTH)
        finish(producer, COMPLETED, 1, 2, 3, 2, times=10)
        assert (ratios(daemon), daemon.model()["requests"]["objective"]["since_start"]["met"]) == ((1, 1), met)
        daemon.stop()
