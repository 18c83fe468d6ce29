"""observe_all, output_all and spec_verify_all."""

import pytest

from e2e.python.interpreter import figures


@pytest.fixture
def python(python):
    python("import sys; from array import array; h = Histogram('h', ''); m = Meter('m'); t = m.now() - 10**9")
    return python


@pytest.mark.parametrize(
    "values",
    [
        "list(range(600))",
        "(float(n) for n in range(600))",
        "array('d', range(600))",
        "array('f', range(600))",
        "memoryview(array('d', [n / 2 for n in range(1200)]))[::2]",
    ],
)
def test_values_may_be_any_numbers(daemon, python, values):
    python(f"h.observe_all({values}); Summary('s', '', ['k']).labels('v').observe_all({values}); h.observe_all([])")
    scrape = daemon.scrape()
    assert [scrape(name) for name in ("h_count", "h_sum", "s_count", "s_sum")] == [600, 179700] * 2


def test_what_comes_before_a_wrong_value_is_recorded(daemon, python):
    assert python.raises("h.observe_all([1, 2, 'three', 4])").startswith("TypeError")
    assert python.raises("h.observe_all(1 / n for n in (1, 0))").startswith("ZeroDivisionError")
    assert python.raises("h.observe_all(7)").startswith("TypeError")
    assert python.raises("h.observe_all(memoryview(bytes(32)).cast('d', (2, 2)))")
    assert python.raises("Histogram('p', '', ['k']).observe_all([1])").startswith("ValueError")
    python("h.observe_all([1, float('nan')]); set_strict(True)")
    for kind in ("list", "lambda values: array('d', values)"):
        assert "finite" in python.raises(f"h.observe_all(({kind})([1, float('inf'), 1]))")
    assert daemon.scrape().ledger() == (6, 0, 1)


def test_a_steps_outputs_and_verifies(daemon, python):
    python("requests = [m.request(1, t) for _ in range(300)]")
    before = python("[sys.getrefcount(each) for each in requests]")
    python("""
        m.output_all(requests, at=t)
        m.output_all(requests, 2, t + 10**6)
        m.output_all(iter(requests), [0, 3] * 150, at=t + 3 * 10**6)
        m.spec_verify_all(4, [0, 3] * 150)
        m.spec_verify_all([2, 0, 8], (1, 0, 8))
    """)
    assert python("[sys.getrefcount(each) for each in requests]") == before
    names = ["generated_tokens_total", "output_gap_seconds_count", "output_gap_seconds_sum"]
    assert figures(daemon, *names) == [1350, 450, pytest.approx(0.6)]
    names = ["spec_verifies_total", "spec_draft_tokens_total", "spec_accepted_tokens_total"]
    assert figures(daemon, *names) == [302, 1210, 459]


def test_each_request_counts_in_its_own_meter(daemon, python):
    python("other = Meter('other'); requests = [m.request(), other.request(), m.request()]")
    python("m.output_all(requests, [1, 10, 100]); m.output_all(requests, [1, 10, 100])")
    scrape = daemon.scrape()
    assert [scrape("infermeter_generated_tokens_total", model_name=name) for name in ("m", "other")] == [202, 20]
    assert scrape("infermeter_output_gap_seconds_count", model_name="other") == 1


def test_a_closed_meter_still_times_the_requests_of_another(daemon, python):
    python("closed = Meter('closed'); closed.close(); request = m.request()")
    python("""
        class Two:
            def __index__(self):
                return 2
        for _ in range(3):
            closed.output_all([request], Two())
    """)
    assert figures(daemon, "generated_tokens_total", "output_gap_seconds_count") == [6, 2]


@pytest.mark.parametrize(
    ("call", "error", "tokens"),
    [
        ("m.output_all([request], [1, 2])", "ValueError: tokens has 2 counts, and needs 1", None),
        ("m.spec_verify_all([], [1])", "ValueError: drafted has 0 counts, and needs 1", None),
        ("m.output_all([request, None])", "TypeError: expected a Request, not NoneType", 1),
        ("m.output_all([request] * 2, [5, 1.5])", "TypeError", 5),
        ("set_strict(True); request.end(); m.output_all([request])", "ValueError: The request has ended.", None),
        ("set_strict(True); m.spec_verify_all(2, [3])", "ValueError: A verify checks", None),
    ],
)
def test_mistakes_raise(daemon, python, call, error, tokens):
    python("request = m.request()")
    assert python.raises(call).startswith(error)
    assert (daemon.scrape()("infermeter_generated_tokens_total") or None) == tokens
