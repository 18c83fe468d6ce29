from typing import NamedTuple

from prometheus_client.openmetrics import parser as openmetrics_parser
from prometheus_client.parser import text_string_to_metric_families


class Exemplar(NamedTuple):
    labels: dict
    value: float
    unix_ms: int


def read_exemplars(text):
    """(the sample's name, its labels, Exemplar) for each in an OpenMetrics body. The parser holds them to its rules."""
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
        for family in text_string_to_metric_families("\n".join(lines)):
            for sample in family.samples:
                key = (sample.name, frozenset(sample.labels.items()))
                assert key not in self.samples, f"{key} appears twice"
                self.samples[key] = sample.value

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
