"""Exemplars, as prometheus_client's strict parser of OpenMetrics finds them."""

from prometheus_client.openmetrics.parser import text_string_to_metric_families

OPENMETRICS = "application/openmetrics-text; version=1.0.0"


def openmetrics(daemon):
    response = daemon.request("/metrics", headers={"Accept": OPENMETRICS})
    assert response.status == 200, response.body
    return response.body.decode()


def samples_with_exemplars(text):
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples if sample.exemplar]


def exemplars(daemon):
    """{(name, its labels' values...): (the exemplar's labels, its value)}"""
    return {
        (sample.name, *sample.labels.values()): (sample.exemplar.labels, sample.exemplar.value)
        for sample in samples_with_exemplars(openmetrics(daemon))
    }


def repairs(daemon):
    """What has been repaired or ignored, by its reason."""
    found = daemon.scrape().find("infermeter_input_repaired_total")
    return {labels["reason"]: count for labels, count in found if count}
