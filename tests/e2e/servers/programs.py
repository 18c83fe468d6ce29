"""Runs the real servers and the proxy, each on a free loopback port."""

import contextlib
import os
import re
import signal
import subprocess
import time
from collections import Counter
from pathlib import Path

from e2e.servers import wire
from harness import wait_until
from harness.common import environment
from harness.exposition import Scrape
from harness.tool import TOOL

HERE = Path(__file__).parent
MODEL = "smol"
SLOTS = 2
# The model goes on with this for as long as it may.
COUNTING = "one two three four five, " * 4 + "one"


def without_server_settings():
    return {name: value for name, value in os.environ.items() if not name.startswith(("OLLAMA_", "LLAMA_"))}


class Program:
    """In a process group of its own, which then also holds the runners that Ollama starts."""

    def __init__(self, command, env, log_path):
        self.log_path = log_path
        with log_path.open("wb") as log:
            self.process = subprocess.Popen(
                list(map(str, command)), env=env, stdout=log, stderr=log, start_new_session=True
            )

    def find_port(self, words):
        def announced():
            assert self.process.poll() is None, self.log()
            return re.search(rf"{words}127\.0\.0\.1:(\d+)\s", self.log())

        self.port = int(wait_until(announced, timeout=120)[1])

    def log(self):
        return self.log_path.read_text(errors="replace")

    def signal(self, number):
        os.killpg(self.process.pid, number)

    def kill(self):
        with contextlib.suppress(ProcessLookupError):
            self.signal(signal.SIGKILL)
        self.process.wait()


class Proxy(Program):
    def __init__(self, channel, server, log_path):
        command = [TOOL, "proxy", "--no-daemon", "--from", "127.0.0.1:0", "--to", server.port]
        super().__init__(command, environment(channel), log_path)

    def wait_until_ready(self):
        self.find_port("relaying ")
        self.url = f"http://127.0.0.1:{self.port}"

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        assert self.process.wait(timeout=30) == 0, self.log()


class Server(Program):
    def cpu_seconds(self):
        ticks = 0
        for path in Path("/proc").glob("[0-9]*/stat"):
            with contextlib.suppress(OSError):
                fields = path.read_text().rpartition(")")[2].split()
                if int(fields[2]) == self.process.pid:
                    ticks += int(fields[11]) + int(fields[12])
        return ticks / os.sysconf("SC_CLK_TCK")

    def is_computing(self):
        """Watches for half a second, of which even a crowded machine gives it a twentieth."""
        before = self.cpu_seconds()
        time.sleep(0.5)
        return self.cpu_seconds() - before > 0.025


class LlamaServer(Server):
    name = "llama-server"

    def __init__(self, program, gguf, folder):
        command = [program, "--model", gguf, "--alias", MODEL, "--host", "127.0.0.1", "--port", 0, "--metrics"]
        command += ["--parallel", SLOTS, "--ctx-size", 8192 * SLOTS, "--threads", 1, "--temp", 0]
        command += ["--embeddings", "--pooling", "mean", "--chat-template-file", HERE / "llama.jinja"]
        command += ["--spec-type", "ngram-simple", "--spec-ngram-simple-size-n", 3, "--spec-ngram-simple-size-m", 4]
        super().__init__(command, {**without_server_settings(), "HOME": str(folder)}, folder / "llama-server.log")

    def wait_until_ready(self):
        self.find_port("server is listening on http://")

    def counts(self):
        """Its own totals, from /metrics and from the log."""
        scrape = Scrape(wire.get(self.port, "/metrics").decode())
        log = self.log()
        drafts = re.findall(r"(\d+) accepted / +(\d+) generated", log)
        return Counter(
            computed=int(scrape("llamacpp:prompt_tokens_total")),
            generated=int(scrape("llamacpp:tokens_predicted_total")),
            accepted=sum(int(accepted) for accepted, _ in drafts),
            drafted=sum(int(drafted) for _, drafted in drafts),
        )

    @staticmethod
    def counting(tokens, stream):
        return wire.Ask("/completion", model=MODEL, prompt=COUNTING, n_predict=tokens, ignore_eos=True, stream=stream)


class Ollama(Server):
    name = "ollama"

    def __init__(self, program, folder):
        self.program = program
        self.folder = folder
        self.environment = {
            **without_server_settings(),
            "HOME": str(folder),
            "OLLAMA_HOST": "127.0.0.1:0",
            "OLLAMA_NO_CLOUD": "1",
            "OLLAMA_NUM_PARALLEL": str(SLOTS),
            "OLLAMA_KEEP_ALIVE": "1h",
        }
        super().__init__([program, "serve"], self.environment, folder / "ollama.log")

    def wait_until_ready(self):
        self.find_port("Listening on ")
        wire.get(self.port, "/api/version")

    def run(self, *arguments):
        env = {**self.environment, "OLLAMA_HOST": f"127.0.0.1:{self.port}"}
        done = subprocess.run([self.program, *arguments], env=env, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def import_model(self, safetensors_folder):
        modelfile = self.folder / "Modelfile"
        modelfile.write_text(f"FROM {safetensors_folder}\n" + (HERE / "ollama.modelfile").read_text())
        self.run("create", MODEL, "--quantize", "q8_0", "--file", modelfile)

    def gguf(self):
        return re.search(r"^FROM (.*)", self.run("show", "--modelfile", MODEL), re.MULTILINE)[1]

    def load(self):
        assert wire.call(self.port, self.counting(1, stream=False)).status == 200

    def unload(self):
        self.run("stop", MODEL)
        wait_until(lambda: MODEL not in self.run("ps"))

    def logged_requests(self):
        """How many of each path and status its request log has."""
        lines = re.findall(r'^\[GIN\].*?\| (\d+) \|.*POST +"(.*)"', self.log(), re.MULTILINE)
        return Counter((path, int(status)) for status, path in lines)

    @staticmethod
    def counting(tokens, stream):
        options = {"num_predict": tokens, "repeat_penalty": 1}
        return wire.Ask("/api/generate", model=MODEL, prompt=COUNTING, raw=True, options=options, stream=stream)
