"""`transformers serve` under `infermeter run`, on a core, a channel and loopback ports of its own."""

import contextlib
import http.client
import os
import re
import secrets
import signal
import subprocess
import time
from pathlib import Path

from e2e.engines import offline
from harness import BUILD, Daemon, segments, wait_until
from harness.common import environment, free_ports

from .plan import BATCH_TOKENS, BLOCK_TOKENS, CACHE_TOKENS

FLAGS = [
    "--device=cpu",
    "--dtype=float32",
    "--host=127.0.0.1",
    "--continuous-batching",
    f"--cb-block-size={BLOCK_TOKENS}",
    f"--cb-num-blocks={CACHE_TOKENS // BLOCK_TOKENS}",
    f"--cb-max-batch-tokens={BATCH_TOKENS}",
]


class Sidecar(Daemon):
    """The daemon that `infermeter run` has started, and will stop."""

    def __init__(self, port):
        self.port = port


class Server:
    def __init__(self, engines, core, channel, folder):
        self.core = core
        (self.port,) = free_ports(1)
        self.log = folder / "server.log"
        self.replies = folder / "replies"
        settings = {
            **offline.SETTINGS,
            "HF_HUB_DISABLE_UPDATE_CHECK": "1",
            "OMP_NUM_THREADS": "1",
            "INFERMETER_LISTEN": "127.0.0.1:0",
            "INFERMETER_LOG_FILE": str(folder / "daemon.log"),
            "HOME": str(folder),
            "XDG_STATE_HOME": str(folder / "state"),
            # No folder of the tests may hide one of the engine's modules.
            "PYTHONPATH": "",
            "PYTHONSAFEPATH": "1",
        }
        command = [BUILD / "infermeter", "run", "--", "taskset", "--cpu-list", str(core), engines / "bin/python"]
        command += [Path(__file__).with_name("launcher.py"), self.replies]
        command += ["serve", engines / "model", *FLAGS, f"--port={self.port}"]
        with self.log.open("w") as log:
            # If the harness is killed, the kernel hangs up on a group that has a stopped member, and continues it.
            self.process = subprocess.Popen(
                command,
                env=environment(channel, settings),
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                bufsize=0,
                preexec_fn=os.setpgrp,
            )

    def is_up(self):
        assert self.process.poll() is None, self.log.read_text()
        with contextlib.closing(self.connect()) as connection:
            try:
                connection.request("GET", "/health")
                return connection.getresponse().status == 200
            except ConnectionError:
                return False

    def wait_until_up(self):
        wait_until(lambda: self.is_up() or time.sleep(0.2), timeout=400)
        self.pid = int(self.replies.read_text())
        self.daemon = Sidecar(int(re.search(r"dashboard at .*127\.0\.0\.1:(\d+)", self.log.read_text())[1]))

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)

    def collect_garbage(self, seconds):
        size = self.replies.stat().st_size
        self.process.stdin.write(f"{seconds}\n".encode())
        wait_until(lambda: self.replies.stat().st_size > size, timeout=120)

    def stop(self):
        if self.process.poll() is not None:
            return
        os.killpg(self.process.pid, signal.SIGCONT)
        self.process.terminate()
        try:
            self.process.wait(timeout=30)
        except subprocess.TimeoutExpired:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()


@contextlib.contextmanager
def serving(engines, core, folder):
    channel = f"test-{secrets.token_hex(6)}"
    with contextlib.ExitStack() as stack:
        stack.callback(lambda: [path.unlink(missing_ok=True) for path in segments(channel)])
        server = Server(engines, core, channel, folder)
        stack.callback(server.stop)
        server.wait_until_up()
        yield server
