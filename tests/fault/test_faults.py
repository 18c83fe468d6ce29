"""A short run of the fault test. run.py asserts the ledger; this asserts that the run was a real one."""

import pytest

from fault import faults
from fault.launch import figures_of


def test_every_call_is_accounted_for_through_every_fault(unshare, tmp_path):
    figures = figures_of(unshare, tmp_path, "--seconds", 5)
    assert all(figures[fault.__name__] for fault in faults.RESTARTS + faults.OTHERS)
    assert figures["producers killed"] >= 100
    assert figures["calls cut short by a kill"] > 0
    assert figures["requests"] > figures["requests abandoned"] > 0
    assert min(figures["spans"], figures["preemptions"], figures["handoffs"]) > 0
    assert min(figures["Go producers"], figures["C producers"]) >= 20 and figures["Go calls"] > 10_000
    if "instructions stepped" not in figures:
        pytest.skip("the other faults passed, but ptrace is refused here, so no host was single-stepped")
