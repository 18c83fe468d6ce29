"""Runs the package in an interpreter of its own, so that each test starts from a fresh import."""

import ast
import functools
import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

from harness import BUILD, SANITIZED, Scrape
from harness.common import environment

PROGRAMS = Path(__file__).parent / "programs"
# One binary serves every CPython from 3.10, so any that has prometheus_client can be put to these tests.
PYTHON = os.environ.get("INFERMETER_TEST_PYTHON", sys.executable)


@functools.cache
def sanitizer_settings():
    if not SANITIZED:
        return {}
    runtime = subprocess.check_output(["cc", "-print-file-name=libasan.so"], text=True).strip()
    # The interpreter itself leaks at exit. test_python_metrics.py looks for the extension's leaks.
    return {"LD_PRELOAD": runtime, "ASAN_OPTIONS": "detect_leaks=0", "PYTHONMALLOC": "malloc"}


class Interpreter:
    """python("code") runs statements there, and returns the last one's value if it is an expression."""

    def __init__(self, channel, env=None, prefix=(), executable=PYTHON, path=(BUILD / "python",)):
        settings = {"PYTHONPATH": ":".join(map(str, [*path, PROGRAMS])), **(env or {})}
        self.process = subprocess.Popen(
            [*prefix, executable, PROGRAMS / "obey.py"],
            env=environment(channel, settings),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def _send(self, code):
        self.process.stdin.write(json.dumps(textwrap.dedent(code)) + "\n")
        self.process.stdin.flush()
        reply = self.process.stdout.readline()
        assert reply, f"the interpreter ended with status {self.process.wait()}"
        return json.loads(reply)

    def __call__(self, code):
        reply = self._send(code)
        assert "value" in reply, reply["traceback"]
        return ast.literal_eval(reply["value"])

    def raises(self, code):
        """The exception, as "Type: message"."""
        reply = self._send(code)
        assert "raised" in reply, f"{code} raised nothing"
        return reply["raised"]

    def finish(self):
        """Lets it exit by itself, and returns its status."""
        self.process.stdin.close()
        self.process.stdout.close()
        return self.process.wait(timeout=120)

    def kill(self):
        self.process.kill()
        self.finish()


def figures(daemon, *names, **labels):
    scrape = daemon.scrape()
    return [scrape(f"infermeter_{name}", model_name="m", **labels) for name in names]


def comparable(text, prefix):
    """The samples as Prometheus would store them, less prometheus_client's _created series."""
    return {
        (name, tuple(sorted(label for label in labels if label[1]))): "NaN" if value != value else value
        for (name, labels), value in Scrape(text).samples.items()
        if name.startswith(prefix) and not name.endswith("_created")
    }


def metadata(text, prefix):
    """The HELP and TYPE lines."""
    lines = [line.split(" ", 3) for line in text.split("\n") if line.startswith("# ")]
    return sorted(words for words in lines if words[2].startswith(prefix) and not words[2].endswith("_created"))
