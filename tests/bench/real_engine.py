"""What `infermeter run`, with its history, costs `transformers serve`. Usage: real_engine.py SECONDS MODEL

Two processes of one server differ by more than the cost. So one server answers the same request in pairs: once as
`run` left it, and once with every hook taken out and the daemon stopped. The daemon shares the server's core, so
its work delays the server too.
"""

import contextlib
import json
import os
import secrets
import signal
import subprocess
import sys
import tempfile
import time
from http.client import HTTPConnection
from pathlib import Path

import psutil
from pairs import report

from e2e.engines import offline
from harness import BUILD, wait_until
from harness.common import free_ports

TOKENS = 8
PROMPT = "1, 2, 3, 4, 5, 6,"  # the model goes on with this for as long as it may


def ask(port, path, body=None):
    with contextlib.closing(HTTPConnection("127.0.0.1", port, timeout=300)) as connection:
        connection.request("POST" if body else "GET", path, body, {"Content-Type": "application/json"})
        return connection.getresponse().read()


class Server:
    def __init__(self, model, folder, log):
        self.model = model
        self.port, self.daemon_port = free_ports(2)
        settings = {
            "HF_HUB_DISABLE_UPDATE_CHECK": "1",
            "INFERMETER_CHANNEL": f"bench-{secrets.token_hex(6)}",
            "INFERMETER_LISTEN": f"127.0.0.1:{self.daemon_port}",
            "OMP_NUM_THREADS": "1",
            "XDG_STATE_HOME": folder,
        }
        serve = ["serve", model, "--device=cpu", "--dtype=float32", "--host=127.0.0.1", f"--port={self.port}"]
        *_, core = sorted(os.sched_getaffinity(0))
        run = ["taskset", "-c", str(core), BUILD / "infermeter", "run", "--"]
        self.process = subprocess.Popen(
            [*run, sys.executable, Path(__file__).with_name("switched_server.py"), *serve],
            env=os.environ | offline.SETTINGS | settings,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
        )
        os.sched_setaffinity(0, os.sched_getaffinity(0) - {core} or {core})
        self.daemon = None

    def is_up(self):
        if self.process.poll() is not None:
            sys.exit(f"The server ended with status {self.process.returncode}.")
        time.sleep(0.2)
        with contextlib.suppress(OSError):
            return ask(self.port, "/health")
        return False

    def wait_until_up(self):
        wait_until(self.is_up, timeout=400)
        (pid,) = [
            each.pid
            for each in psutil.net_connections()
            if each.status == "LISTEN" and each.laddr.port == self.daemon_port
        ]
        self.daemon = psutil.Process(pid)

    def switch(self, is_on):
        print("on" if is_on else "off", file=self.process.stdin, flush=True)
        next(line for line in self.process.stdout if line.startswith("switched"))
        self.daemon.send_signal(signal.SIGCONT if is_on else signal.SIGSTOP)

    def time_request(self, is_on):
        body = json.dumps({"model": self.model, "prompt": PROMPT, "max_tokens": TOKENS, "stream": True})
        self.switch(is_on)
        start_ns = time.monotonic_ns()
        ask(self.port, "/v1/completions", body)
        spent_ns = time.monotonic_ns() - start_ns
        time.sleep(0.005)  # the server has a little to do after its last byte
        return spent_ns

    def stored(self):
        """The requests and the tokens that its history has."""
        (model,) = json.loads(ask(self.daemon_port, "/history"))["models"]
        return model["requests"]["duration"]["count"], model["generated_tokens"]

    def stop(self):
        if self.daemon:
            self.daemon.send_signal(signal.SIGCONT)
        self.process.terminate()
        self.process.communicate()


def measure(server, seconds):
    server.wait_until_up()
    server.time_request(True)
    pairs = []
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        order = (True, False) if len(pairs) % 2 else (False, True)
        spent = {is_on: server.time_request(is_on) for is_on in order}
        pairs.append((spent[True], spent[False]))
    server.switch(True)
    requests = 1 + len(pairs)
    wait_until(lambda: server.stored() == (requests, requests * TOKENS))
    print(f"The history has the {requests} requests of {TOKENS} tokens that were measured, and no others.")
    return pairs


def main():
    # Not in the system's temporary folder, which may be in memory.
    with tempfile.TemporaryDirectory(dir=BUILD.resolve()) as folder, open(BUILD / "bench-engine.log", "w") as log:
        server = Server(sys.argv[2], folder, log)
        try:
            report(measure(server, float(sys.argv[1])), "a request", "ENGINE_SECONDS")
        finally:
            server.stop()


if __name__ == "__main__":
    main()
