"""A throwaway copy of this machine, with a real systemd as its process 1. See boot.sh."""

import ctypes
import json
import shlex
import shutil
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import BUILD, REPOSITORY, Producer, Scrape, wait_until

PATH = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


class Machine:
    def __init__(self, scratch, namespaces, cleanup):
        self.cleanup = cleanup
        command = [*namespaces, Path(__file__).with_name("boot.sh"), scratch, BUILD / "tests/cgroup_shim.so"]
        self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
        cleanup.callback(self.halt)
        self.pid = wait_until(self._booted, timeout=60)
        self.root = Path(f"/proc/{self.pid}/root")
        self.enter = ["nsenter", "--all", f"--target={self.pid}"]
        wait_until(lambda: self.run("systemctl is-system-running", check=False) == "running", timeout=60)
        self.copy_in(BUILD / "tests/driver", "/opt/driver")

    def _booted(self):
        if self.process.poll() is not None:
            pytest.skip(f"cannot boot a copy of this machine: {self.process.stderr.read().strip()}")
        child = subprocess.run(["pgrep", "-P", str(self.process.pid)], capture_output=True, text=True).stdout.strip()
        return child and Path(f"/proc/{child}/comm").read_text() == "systemd\n" and child

    def halt(self):
        self.process.kill()  # unshare passes this on to process 1, which takes every other along
        self.process.communicate()

    def run(self, script, check=True):
        """The output of a shell script, run as root."""
        done = subprocess.run(
            [*self.enter, "env", "-i", PATH, "HOME=/root", "sh", "-ec", script],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert not check or done.returncode == 0, f"{script}\n{done.stdout}\n{self.journal()}"
        return done.stdout.strip()

    def path(self, path):
        return self.root / str(path).lstrip("/")

    def write(self, path, text):
        self.path(path).parent.mkdir(parents=True, exist_ok=True)
        self.path(path).write_bytes(text.encode())

    def copy_in(self, source, path):
        self.path(path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, self.path(path))

    def socket(self):
        """A TCP socket on its network. A thread goes there to make it, so that the caller stays where it is."""

        def make():
            with open(f"/proc/{self.pid}/ns/net") as network:
                assert ctypes.CDLL(None).setns(network.fileno(), 0) == 0
            return socket.socket()

        with ThreadPoolExecutor() as thread:
            return thread.submit(make).result()

    def hide_checkout(self):
        self.run(f"[ ! -d {shlex.quote(str(REPOSITORY))} ] || mount -t tmpfs tmpfs {shlex.quote(str(REPOSITORY))}")

    def show(self, name, unit="infermeterd.service"):
        return self.run(f"systemctl show --value --property={name} {unit}")

    def journal(self):
        return self.run("journalctl --output=cat | grep -v cgroup", check=False)

    def wait_for_journal(self, text):
        """The lines that hold `text`, once there are any."""
        return wait_until(lambda: [line for line in self.journal().split("\n") if text in line])

    def get(self, route, port=9478, flags=""):
        return self.run(f"curl --silent --show-error --fail {flags} http://127.0.0.1:{port}{route}")

    def scrape(self, **options):
        return Scrape(self.get("/metrics", **options) + "\n")

    def tokens_by_model(self, **options):
        models = json.loads(self.get("/snapshot", **options))["models"]
        return {model["model_name"]: model["generated_tokens"] for model in models}

    def segments(self):
        return sorted(self.path("/dev/shm").glob("infermeter.*"))

    def start_producer(self, user, model="m", channel="default", inside=(), env=()):
        """A producer of that user, with its groups and the strictest umask. `inside` wraps it."""
        become = ["setpriv", f"--reuid={user}", f"--regid={user}", "--init-groups"]
        prefix = [*self.enter, *inside, *become]
        producer = Producer(channel, model, env=dict(env), prefix=prefix, program="/opt/driver", umask=0o077)
        self.cleanup.callback(producer.finish)
        return producer
