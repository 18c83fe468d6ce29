"""`make soak-churn`. Models are forgotten both by age and at their limit; series have the default limits."""

import pytest

from fault.churn.churn import Churn


@pytest.mark.timeout(0)
def test_100_000_producers_come_and_go(channel, tmp_path, start_daemon, start_producer):
    flags = ("--forget-after", "1s", "--max-models", 256, "--recorder-memory", "256K")
    Churn(channel, tmp_path, start_daemon, start_producer, flags).run(visitors=100_000, batch=500)
