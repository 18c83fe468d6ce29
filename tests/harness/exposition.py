"""Reads /metrics. prometheus_client is imported only when it is used, since the GPU check runs without it."""

from typing import NamedTuple


class Exemplar(NamedTuple):
    labels: dict
    value: float
    unix_ms: int


def read_exemplars(text):
    """(the sample's name, its labels, Exemplar) for each in an OpenMetrics body. The parser holds them to its rules."""
    from prometheus_client.openmetrics import parser as openmetrics_parser

    return [
        (sample.name, sample.labels, Exemplar(found.labels, found.value, round(float(found.timestamp) * 1000)))
        for family in openmetrics_parser.text_string_to_metric_families(text)
        for sample in family.samples
        if (found := sample.exemplar)
    ]


class Scrape:
    """A /metrics body, read by prometheus_client's parser.

    scrape("name", label="x") is the sum of the samples that have at least those labels, or None.
    """

    def __init__(self, text):
        self.text = text
        self.samples = {}
        # The parser adds _total to a counter that lacks it, so it is not shown the types.
        lines = [line for line in text.split("\n") if not line.startswith("#")]
        for name, labels, value in self.parse(lines):
            key = (name, frozenset(labels.items()))
            assert key not in self.samples, f"{key} appears twice"
            self.samples[key] = value

    @staticmethod
    def parse(lines):
        from prometheus_client.parser import text_string_to_metric_families

        return [sample[:3] for family in text_string_to_metric_families("\n".join(lines)) for sample in family.samples]

    def find(self, name, /, **labels):
        """(labels, value) of each sample that matches."""
        wanted = set(labels.items())
        return [(dict(has), value) for (known, has), value in self.samples.items() if known == name and wanted <= has]

    def __call__(self, name, /, **labels):
        found = self.find(name, **labels)
        return sum(value for _, value in found) if found else None

    def ledger(self):
        """Records applied, dropped and invalid."""
        return tuple(self(f"infermeter_records{kind}_total") for kind in ("", "_dropped", "_invalid"))
