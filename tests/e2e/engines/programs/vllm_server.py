"""Runs `vllm serve`, and talks to it. The ports are free: the test has its own network."""

import http.client
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

POOL = ThreadPoolExecutor(32)


class Server:
    def __init__(self, arguments, port=8000, module="vllm_rig"):
        self.port = port
        arguments = {**arguments, "host": "127.0.0.1", "port": port}
        command = [sys.executable, "-m", module, "serve", arguments.pop("model")]
        for name, value in arguments.items():
            flag = name.replace("_", "-")
            if isinstance(value, bool):
                command.append(f"--{flag}" if value else f"--no-{flag}")
            else:
                command.append(f"--{flag}={value if isinstance(value, str) else json.dumps(value)}")
        self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL)

    def send(self, path, body=None, **headers):
        """Returns the connection, with the reply still to be read."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=300)
        text = None if body is None else json.dumps({"model": "tiny", **body})
        connection.request(
            "GET" if body is None else "POST", path, text, {"Content-Type": "application/json", **headers}
        )
        return connection

    def get(self, path):
        return self.send(path).getresponse().read().decode()

    def post(self, path, body, **headers):
        """The reply's JSON. Of a stream, that is the last event's, which has the usage."""
        if body.get("stream"):
            body = {**body, "stream_options": {"include_usage": True}}
        text = self.send(path, body, **headers).getresponse().read().decode()
        return json.loads(text.split("data: ")[-2] if body.get("stream") else text or "{}")

    def post_all(self, path, bodies):
        return list(POOL.map(lambda body: self.post(path, body), bodies))

    def is_up(self):
        assert self.process.poll() is None, f"vllm serve ended with status {self.process.returncode}"
        try:
            self.get("/health")
        except OSError:
            return False
        return True
