"""A short run of the churn soak, with limits so low that it levels off at once."""

from fault.churn.churn import Churn


def test_2_000_producers_come_and_go(channel, tmp_path, start_daemon, start_producer):
    flags = ("--forget-after", "100ms", "--max-models", 40, "--max-family-series", 100, "--recorder-memory", "64K")
    Churn(channel, tmp_path, start_daemon, start_producer, flags).run(visitors=2000, batch=200)
