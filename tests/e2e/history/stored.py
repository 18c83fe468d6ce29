"""Filling a history through the real client, and reading it as a user would."""

import contextlib
import json
import sqlite3
from urllib.parse import urlencode

from e2e.explain.scripted import COMPLETED, MS

CALLS_PER_DRAIN = 1500  # they fit in a ring


def span(daemon, **parameters):
    """The answer of /history. A list repeats its parameter, and from_ stands for from."""
    query = urlencode({name.rstrip("_"): value for name, value in parameters.items()}, doseq=True)
    return json.loads(daemon.get(f"/history?{query}"))


def ended(daemon, **parameters):
    """How many requests its figures count, over all models."""
    models = span(daemon, **parameters)["models"]
    return sum(sum(model["requests"]["outcomes"].values()) for model in models if model["requests"])


def problem(daemon):
    return daemon.snapshot("section=daemon")["daemon"]["history"]["problem"]


def counted(daemon, what):
    """By reason, those of infermeter_history_WHAT_total that are not 0."""
    name = f"infermeter_history_{what}_total"
    return {labels["reason"]: count for labels, count in daemon.scrape(name).find(name) if count}


def request_calls(name, end, ms=100, first_ms=10, outcome=COMPLETED, traceparent=None):
    begin = end - round(ms * MS)
    return [
        ("begin", 0, 10, begin),
        ("identify", 0, name, traceparent),
        ("output", 0, 1, begin + round(first_ms * MS)),
        ("end", 0, outcome, end),
    ]


def serve(daemon, producer, requests):
    """Each is a name, or the arguments of request_calls by name. They end now, a microsecond apart."""
    requests = [{"name": request} if isinstance(request, str) else request for request in requests]
    for first in range(0, len(requests), CALLS_PER_DRAIN // 4):
        some = requests[first : first + CALLS_PER_DRAIN // 4]
        start = producer.now() - len(some) * 1000
        producer.call_all([c for i, r in enumerate(some) for c in request_calls(end=start + i * 1000, **r)])
        daemon.catch_up()


def serve_nameless(daemon, producer, count, outcome=COMPLETED):
    for first in range(0, count, CALLS_PER_DRAIN):
        end = producer.now()
        begin = end - 100 * MS
        times = min(CALLS_PER_DRAIN, count - first)
        producer.finished(outcome, begin, begin, begin + 10 * MS, end, end, 10, 2, times=times)
        daemon.catch_up()


def select(path, statement, *values):
    with contextlib.closing(sqlite3.connect(path, timeout=10)) as database, database:
        return database.execute(statement, values).fetchall()


def names(prefix, count):
    return [f"{prefix}{number}" for number in range(count)]
