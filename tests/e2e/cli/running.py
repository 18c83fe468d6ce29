"""`infermeter run` around real commands, and the processes that it leaves."""

import contextlib
import itertools
import json
import os
import re
import signal
import subprocess
import urllib.request
from pathlib import Path

from harness import BUILD, Producer, wait_until
from harness.tool import TOOL, tool_environment

MS = 1_000_000
COMPLETED, CANCELLED = 0, 2
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def read(path):
    """Empty if the process has gone."""
    try:
        return Path(path).read_text(errors="replace")
    except OSError:
        return ""


def state_of(pid):
    return read(f"/proc/{pid}/stat").rpartition(") ")[2][:1]


def has_ended(pid):
    return state_of(pid) in ("", "Z", "X")


def daemons_of(channel):
    """The pids of those that a run started on the channel, or on one that it moved to."""
    pids = [int(name) for name in os.listdir("/proc") if name.isdigit()]
    return [pid for pid in pids if f"\0--stop-when-unused\0--channel={channel}" in read(f"/proc/{pid}/cmdline")]


def snapshot(url):
    """None if nothing answers."""
    try:
        with OPENER.open(f"{url}snapshot", timeout=60) as response:
            return json.load(response)
    except OSError:
        return None


class Run(Producer):
    """One run, with its standard error in a file. Around the driver, it takes a Producer's calls."""

    def __init__(self, words, environment, errors_path, **popen):
        self.errors_path = errors_path
        with errors_path.open("w") as errors:
            streams = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors)
            self.process = subprocess.Popen(list(map(str, words)), env=environment, text=True, **{**streams, **popen})

    def errors(self):
        return self.errors_path.read_text()

    def urls(self):
        return re.findall(r"dashboard at (\S+)\n", self.errors())

    def url(self):
        return wait_until(self.urls)[0]

    def line(self):
        return self.process.stdout.readline().rstrip("\n")

    def wait(self):
        return self.process.wait(timeout=60)

    def serve(self, requests, outcome=COMPLETED, first_token_ms=50):
        """Each has 10 prompt tokens, and 2 output tokens that are 8 ms apart."""
        for _ in range(requests):
            first = self.now() - 8 * MS
            self.begin(0, 10, first - first_token_ms * MS)
            self.output(0, 1, first)
            self.output(0, 1, first + 8 * MS)
            self.end(0, outcome, first + 8 * MS)

    def errors_but_history(self):
        return re.sub(r"infermeter: (history in|to look back:) .*\n", "", self.errors())

    def summary(self):
        """Ends the command, and returns what was printed after the last address, less the tool's name."""
        self.process.stdin.close()
        assert self.wait() == 0, self.errors()
        lines = self.errors_but_history().splitlines()
        assert all(line.startswith("infermeter: ") for line in lines), lines
        text = "\n".join(" ".join(line.split()[1:]) for line in lines)
        return re.sub(r" in [\d.]+ m?s", "", re.split("dashboard .*\n", text)[-1]).splitlines()

    def close(self):
        self.process.kill()
        self.process.wait()
        for stream in filter(None, (self.process.stdin, self.process.stdout)):
            with contextlib.suppress(BrokenPipeError):
                stream.close()


class Runs:
    """Starts runs on the test's channel and a free port."""

    def __init__(self, channel, tmp_path):
        self.channel, self.folder = channel, tmp_path
        self.started = []
        self.numbers = itertools.count()

    def environment(self, extra=None):
        return tool_environment(self.channel, self.folder, {"INFERMETER_LISTEN": "127.0.0.1:0", **(extra or {})})

    def __call__(self, *command, env=None, prefix=(), program=TOOL, before=("--",), **popen):
        words = [*prefix, program, "run", *before, *command]
        errors = self.folder / f"run-{next(self.numbers)}.errors"
        self.started.append(Run(words, self.environment(env), errors, **{"cwd": self.folder, **popen}))
        return self.started[-1]

    def engine(self, model=None, driver=BUILD / "tests/driver", **options):
        """Once the command runs. With no model it has no segment, like a server that is still loading."""
        run = self(driver, **options)
        if model:
            run.open(model)
        else:
            run.now()
        return run

    def daemon(self):
        (pid,) = wait_until(lambda: len(pids := daemons_of(self.channel)) == 1 and pids)
        return pid

    def close(self):
        """However its runs end, no daemon may stay."""
        for run in self.started:
            run.close()
        try:
            wait_until(lambda: not daemons_of(self.channel))
        finally:
            for pid in daemons_of(self.channel):
                os.kill(pid, signal.SIGKILL)
            for path in Path("/dev/shm").glob(f"infermeter.{self.channel}-*"):
                path.unlink()
