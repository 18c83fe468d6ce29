"""A Ray Serve deployment that records through a metric made at import, one made later, and a subprocess."""

import subprocess
import sys

from ray import serve

import infermeter

IMPORTED = infermeter.Counter("app_imported", "Made before the replica has its context.")


class App:
    def __init__(self):
        self.calls = infermeter.Counter("app_calls", "Made in the constructor.", ["route"])
        self.meter = infermeter.Meter("tiny")

    def __call__(self):
        IMPORTED.inc()
        self.calls.labels("/").inc()
        self.meter.tokens(1)
        return serve.get_replica_context().replica_id.unique_id

    def start_subprocess(self):
        subprocess.run(
            [sys.executable, "-c", "import infermeter; infermeter.Counter('app_child', '').inc()"], check=True
        )
        return serve.get_replica_context().replica_id.unique_id
