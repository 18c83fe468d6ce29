"""What is kept of each version of the history's schema, in a folder named history-N. Run as a program, it keeps
today's, unless that has a folder.

history.gz      a full history, with thinned blocks and slices of every period
answers.json.gz what its daemon answered, by path
"""

import gzip
import json
import secrets
import subprocess
import tempfile
from pathlib import Path

from e2e.explain.scripted import ERROR
from e2e.history.stored import select, serve, serve_nameless, span
from e2e.history.troubles import Troubles
from harness import BUILD, Daemon, Producer
from harness.common import environment

HERE = Path(__file__).parent
HISTORIES = sorted(HERE.glob("history-[0-9]*"))
PATHS = [
    "/history?buckets=true&points=20",
    "/requests?order=slowest&limit=300&summary=true",
    "/requests?id=failed-0",
    "/requests?id=@2",
    "/requests?model=simulated-8b&order=slowest&limit=1000",
]


def fill(daemon, channel, troubles):
    producer = Producer(channel, "m", env={"INFERMETER_LABELS": "version=v1"})
    for number, jump in enumerate([90000, 4000, 700, 70, 13, 13]):
        serve(daemon, producer, [{"name": f"failed-{number}", "outcome": ERROR}, {"name": f"slow-{number}", "ms": 900}])
        serve_nameless(daemon, producer, 1500)
        span(daemon)
        troubles.clock_seconds += jump
    producer.kill()
    subprocess.run([BUILD / "examples/simulated_engine", "5"], env=environment(channel), check=True)


def keep(scratch):
    channel = f"kept-{secrets.token_hex(4)}"
    flags = ["--history-dir", scratch, "--history-size", "1M"]
    troubles = Troubles.at(scratch / "troubles")
    troubles.clock_seconds = -2 * 86400
    daemon = Daemon(channel, scratch / "log", *flags, env=troubles.env)
    fill(daemon, channel, troubles)
    daemon.stop()
    file = scratch / f"{channel}.history"
    ((version,),) = select(file, "PRAGMA user_version")
    stored = file.read_bytes()
    daemon = Daemon(channel, scratch / "log", *flags, "--history-size", "64M")
    answers = {path: json.loads(daemon.get(path)) for path in PATHS}
    daemon.stop()
    folder = HERE / f"history-{version}"
    if not folder.exists():
        folder.mkdir()
        (folder / "history.gz").write_bytes(gzip.compress(stored, mtime=0))
        (folder / "answers.json.gz").write_bytes(gzip.compress(json.dumps(answers).encode(), mtime=0))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        keep(Path(directory))
