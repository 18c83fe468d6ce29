"""What the stable ABI must not change about the extension's types."""

import pytest

MADE_BY_A_METER = ["m.phase('p')", "m.step()", "m.pause('p')", "m.request()"]


@pytest.fixture
def python(python):
    python("import gc, pickle, sys; m = Meter('m'); c = Counter('c', '', ['k'])")
    return python


def test_the_binary_is_for_the_stable_abi(python):
    assert python("infermeter._native.__file__").endswith("/_native.abi3.so")


def test_types_cannot_be_changed_called_or_pickled(python):
    for made in MADE_BY_A_METER:
        assert "immutable type" in python.raises(f"type({made}).end = None")
        assert "cannot create" in python.raises(f"type({made})()")
    for made in [*MADE_BY_A_METER, "m", "c"]:
        for protocol in (0, 2, 5):
            assert python.raises(f"pickle.dumps({made}, {protocol})").startswith("TypeError: cannot pickle")


def test_instances_give_back_their_references(python):
    before, after = python("""
        def use():
            for i in range(1000):
                with m.phase('p'), m.step(), m.pause('p'), m.request() as request:
                    request.output(1, m.now())
                c.labels(i).inc(); c.remove(i)
            Meter('other').close()
            gc.collect()
            return [sys.getrefcount(kind) for kind in (Span, Step, Pause, Request, Meter, Counter, None)]
        use(); use(), use()
    """)
    # None also comes and goes with the interpreter's caches. A leak would be of 1,000 or more.
    assert (after[:-1], after[-1]) == (pytest.approx(before[:-1], abs=20), pytest.approx(before[-1], abs=200))


def test_outputs_with_two_ints_are_checked_like_any_other(daemon, python):
    bad = ["r.output(-1, t)", "r.output(2**31, t)", "r.output(2**64, t)", "ended.output(1, t)"]
    python("r, ended = m.request(), m.request(); ended.end(); t = m.now(); r.output(2, t); r.output(True, t)")
    python("; ".join(bad))
    scrape = daemon.scrape()
    assert (scrape("infermeter_generated_tokens_total"), scrape.ledger()[2]) == (3, len(bad))
    python("set_strict(True)")
    for code in [*bad, "r.output(1, -1)", "r.output(1, 2**64)"]:
        assert python.raises(code).startswith("ValueError"), code
