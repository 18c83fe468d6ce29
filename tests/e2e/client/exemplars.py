"""What the daemon has made of producers' exemplars."""

from e2e.http.test_formats import OPENMETRICS, fetch
from harness.exposition import read_exemplars


def served(daemon):
    return read_exemplars(fetch(daemon, OPENMETRICS).decode())


def exemplars(daemon):
    """{(name, its labels' values...): (the exemplar's labels, its value)}"""
    return {(name, *labels.values()): (found.labels, found.value) for name, labels, found in served(daemon)}


def repairs(daemon):
    """What has been repaired or ignored, by its reason."""
    found = daemon.scrape().find("infermeter_input_repaired_total")
    return {labels["reason"]: count for labels, count in found if count}
