"""A short run of the history's kill test. history_kills.py audits it; this asserts that the run was a real one."""

import random

import pytest

from fault.history_kills import MOST_LOST_SECONDS, Run
from fault.launch import SEED


@pytest.mark.unsanitized
def test_a_kill_loses_only_the_latest_and_a_stop_nothing(cleanup, channel, tmp_path):
    run = Run(cleanup, channel, tmp_path / "run", random.Random(SEED), ("1M",))
    run.kill_at_its_start()
    run.stop_cleanly()
    run.kill_at_any_time()
    run.kill_after(MOST_LOST_SECONDS + 0.5)
    for _ in range(2):
        run.kill_at_its_start()
        run.kill_as_it_writes()
    run.kill_after(MOST_LOST_SECONDS + 0.5)
    run.stop_cleanly()
    figures = run.finish()
    assert figures["kills"] == 8
    assert figures["daemons that evicted"]
    assert figures["requests"] > figures["requests missing from the rows"] > 0
