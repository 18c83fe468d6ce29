"""Reading an engine's health from the daemon."""

import json

from harness import wait_until

COMPLETED, LENGTH, CANCELLED, TIMEOUT, ERROR = range(5)
MS = 10**6
READY = (200, "ready\n")


def engines(daemon):
    return daemon.snapshot("section=engines&model=m")["engines"]


def engine(daemon):
    (only,) = engines(daemon)
    return only


def wait_for_stall(daemon, meanwhile=lambda: None):
    """The line that /readyz gives for the model m."""

    def line():
        meanwhile()
        response = daemon.request("/readyz?model=m")
        return response.status == 503 and response.body.decode()

    return wait_until(line)


def incidents(directory):
    traces = sorted(directory.glob("*.trace.json"))
    return [incident for path in traces for incident in json.loads(path.read_text())["otherData"]["dump"]["incidents"]]


def take_step(producer, *batch):
    producer.step_begin(0, 1, producer.now())
    if batch:
        producer.batch(0, *batch)
    producer.step_end(0, producer.now())
