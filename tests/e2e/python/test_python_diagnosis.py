"""What diagnose() says of records and series that are lost."""

import pytest

from harness import wait_until


@pytest.mark.parametrize(
    ("record", "losing", "other"),
    [("h.observe(1)", "diagnose()", "m.diagnose()"), ("lane.record(t, t)", "m.diagnose()", "diagnose()")],
)
def test_an_overflow_is_reported_with_the_daemons_own_count(daemon, python, record, losing, other):
    python("h, m = Histogram('h', ''), Meter('m'); lane, t = m.lane('l'), m.now()")
    daemon.pause()
    python(f"for _ in range(300_000): {record}")
    daemon.resume()
    dropped = int(daemon.scrape()("infermeter_records_dropped_total", reason="ring_full"))
    assert python(losing) == f"{dropped:,} records were dropped because a ring overflowed: see INFERMETER_RING_KB"
    assert python(other) is None


def test_increments_that_overflow_are_no_loss(daemon, python):
    python("c = Counter('c', '')")
    daemon.pause()
    python("for _ in range(300_000): c.inc()")
    daemon.resume()
    assert (daemon.scrape()("c_total"), python("diagnose()")) == (300_000, None)


def test_a_conflict_is_reported_until_it_is_over(daemon, start_python):
    first, second = start_python(), start_python()
    first("g = Gauge('load', '')")
    daemon.scrape()
    second("h = Histogram('load', '', ['k']); h.labels(1); h.labels(2); h.labels(3); None")
    daemon.scrape()
    assert second("diagnose()").startswith("the daemon refuses 3 series, such as 'load', for a conflict")
    assert first("diagnose()") is None
    second("h.remove(1)")
    daemon.scrape()
    assert second("diagnose()").startswith("the daemon refuses 2 series")
    first.kill()
    wait_until(lambda: daemon.scrape().find("load_count"))
    assert second("diagnose()") is None


def test_a_verdict_is_only_the_serving_daemons(start_daemon, python):
    daemon = start_daemon()
    python("kept = Gauge('g', ''), Gauge('g', '', registry=None, multiprocess_mode='max')")
    daemon.scrape()
    said = python("diagnose()")
    assert "refuses 1 series" in said
    daemon.stop()
    assert "refuses" not in python("diagnose()")
    start_daemon().scrape()
    assert python("diagnose()") == said


def test_a_malformed_series_is_reported(daemon, python):
    python("h = Histogram('h', '', buckets=[float('-inf'), 1])")
    daemon.scrape()
    assert python("diagnose()") == "the daemon refuses 1 series, such as 'h', for a bad name, label or bound"


def test_names_beyond_the_limit_are_reported(start_daemon, python):
    daemon = start_daemon("--max-series", "100")
    python("for i in range(2000): Counter(f'c{i}', '').inc()")
    daemon.scrape()
    assert "for lack of room: see --max-series" in python("diagnose()")
