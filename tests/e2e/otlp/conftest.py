import pytest

from e2e.explain.scripted import Engine
from e2e.otlp.receiver import Receiver


@pytest.fixture
def receiver(cleanup):
    return Receiver(cleanup).listen()


@pytest.fixture
def export(start_daemon, receiver):
    """Starts a daemon that exports to `receiver`, unless `to` is another. Keywords are variables, after OTEL_."""

    def start(*flags, to=receiver, env=None, **variables):
        variables = {f"OTEL_{name}": str(value) for name, value in variables.items()}
        endpoint = ("--otlp-endpoint", to.url) if to else ()
        return start_daemon(*endpoint, *flags, env={"no_proxy": "*", **variables, **(env or {})})

    return start


@pytest.fixture
def export_metrics(export):
    def start(*flags, **variables):
        return export(*flags, **{"TRACES_EXPORTER": "none", **variables})

    return start


@pytest.fixture
def export_traces(export):
    def start(*flags, **variables):
        return export(*flags, **{"METRICS_EXPORTER": "none", "BSP_SCHEDULE_DELAY": 10, **variables})

    return start


@pytest.fixture
def engine(producer):
    return Engine(producer)
