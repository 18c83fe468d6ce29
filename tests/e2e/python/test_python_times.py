"""Times as float seconds."""

import pytest

from e2e.python.interpreter import figures

CLOCKS = {"monotonic": "from_monotonic", "perf_counter": "from_monotonic", "time": "from_unix"}


@pytest.fixture
def python(python):
    python("import time; m = Meter('m')")
    return python


@pytest.mark.parametrize(("clock", "convert"), CLOCKS.items())
def test_each_clock_lands_on_the_meters_own(daemon, python, clock, convert):
    before, converted, after = python(f"m.now(), {convert}(time.{clock}()), m.now()")
    assert before - 10**6 < converted < after + 10**6
    python(f"""
        t = time.{clock}() - 1
        request = m.request(at={convert}(t))
        request.output(1, {convert}(t + 0.25))
        request.end(at={convert}(t + 0.5))
    """)
    sums = figures(daemon, "time_to_first_token_seconds_sum", "request_duration_seconds_sum")
    assert sums == pytest.approx([0.25, 0.5], abs=1e-4)
    assert daemon.scrape().ledger()[1:] == (0, 0)


def test_one_unix_time_always_converts_alike(python):
    # The first reading may have been interrupted, and a second then corrects it.
    assert python("t = time.time(); [from_unix(t) for _ in range(100)]; len({from_unix(t) for _ in range(10**5)})") == 1


def test_zero_stays_a_milestone_that_was_not_reached(daemon, python):
    python("m.request_finished(1, 0, from_unix(time.time()), from_unix(0.0), from_monotonic(0.0), outcome='error')")
    assert figures(daemon, "requests_total", outcome="error") == [1]
    assert figures(daemon, "request_queue_seconds_count", "time_to_first_token_seconds_count") == [0, 0]
    assert daemon.scrape().ledger()[1:] == (0, 0)


@pytest.mark.parametrize(
    ("code", "kind", "advice"),
    [
        ("from_monotonic(time.time())", "ValueError", "use from_unix()"),
        ("from_unix(time.monotonic())", "ValueError", "use from_monotonic()"),
        ("from_unix(time.time() * 1000)", "ValueError", "not a time in seconds"),
        ("from_monotonic(float('nan'))", "ValueError", "not a time in seconds"),
        ("from_monotonic(-1)", "ValueError", "not a time in seconds"),
        ("from_unix('now')", "TypeError", "str"),
        ("m.request(at=time.monotonic())", "TypeError", "infermeter.from_monotonic()"),
        ("m.request().output(1, time.time())", "TypeError", "infermeter.from_unix()"),
    ],
)
def test_a_time_that_could_be_misread_always_raises(python, code, kind, advice):
    said = python.raises(code)
    assert said.startswith(kind)
    assert advice in said
