"""Runs `transformers serve`, and talks to it. Its port is free: the test has its own network."""

import http.client
import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Client
from pathlib import Path

import psutil

ROUTES = {"chat": "/v1/chat/completions", "text": "/v1/completions", "responses": "/v1/responses"}
PROGRAMS = {
    "stock": [Path(sys.prefix, "bin/transformers")],
    "rigged": [sys.executable, "-m", "transformers_rig"],
    # A model's process does not import this one's main module.
    "embedded": [sys.executable, "-c", "from transformers.cli.transformers import main; main()"],
}


class Server:
    def __init__(self, log, port, flags, program, env):
        fixed = ["--device=cpu", "--dtype=float32", "--host=127.0.0.1", f"--port={port}"]
        command = [*PROGRAMS[program], "serve", *flags, *fixed]
        self.port = port
        self.streams = []
        with open(log, "w") as output:
            self.process = subprocess.Popen(command, stdout=output, stderr=output, env=os.environ | env)

    def is_up(self):
        assert self.process.poll() is None, f"transformers serve ended with status {self.process.returncode}"
        try:
            status = self.send("/health", None).getresponse().status
        except OSError:
            return False
        assert status == 200
        return True

    def wait(self):
        return self.process.wait(timeout=60)

    def rig(self, expression, role="model"):
        """Has transformers_rig evaluate it, in the process of the model or the server. None if that is not up."""
        try:
            with Client(f"\0rig-{self.port}-{role}") as connection:
                connection.send(expression)
                return connection.recv()
        except (ConnectionError, EOFError):
            return None

    def list_processes(self):
        """Those that multiprocessing has spawned for it, oldest first."""
        children = psutil.Process(self.process.pid).children()
        return sorted(child.pid for child in children if "--multiprocessing-fork" in child.cmdline())

    def send(self, path, body, headers=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=300)
        text = json.dumps(body) if isinstance(body, dict) else body
        method = "GET" if body is None else "POST"
        connection.request(method, path, text, {"Content-Type": "application/json", **(headers or {})})
        return connection

    def post(self, path, body, headers=None):
        """The reply's status, id, usage and reason for finishing, and when its first text came."""
        began = time.monotonic()
        response = self.send(path, body, headers).getresponse()
        reply = {"status": response.status}
        for line in response:
            if b"{" not in line:
                continue
            part = json.loads(line.removeprefix(b"data: "))
            part = part.get("response", part)
            choice = (part.get("choices") or [{}])[0]
            usage = part.get("usage") or {}
            found = {
                "id": part.get("id"),
                "error": part.get("error"),
                "finish": choice.get("finish_reason"),
                "prompt": usage.get("prompt_tokens", usage.get("input_tokens")),
                "output": usage.get("completion_tokens", usage.get("output_tokens")),
                "first_text_seconds": time.monotonic() - began if choice.get("text") else None,
            }
            reply = {name: value for name, value in found.items() if value is not None} | reply
        return reply

    def ask(self, route, prompt, tokens, headers=None, **fields):
        return self.post(ROUTES[route], _body(route, prompt, tokens, fields), headers)

    def ask_together(self, prompts, tokens):
        def ask(number):
            return self.ask("text", prompts[number], tokens, stream=number % 2 == 0)

        with ThreadPoolExecutor(len(prompts)) as pool:
            return list(pool.map(ask, range(len(prompts))))

    def begin(self, prompt, tokens, **fields):
        """Sends a request, and leaves it to finish() or hang_up()."""
        self.streams.append(self.send(ROUTES["text"], _body("text", prompt, tokens, fields)))

    def finish(self):
        return json.load(self.streams.pop().getresponse())["usage"]["completion_tokens"]

    def hang_up(self):
        self.streams.pop().close()


def _body(route, prompt, tokens, fields):
    given = {
        "chat": {"messages": [{"role": "user", "content": prompt}], "max_tokens": tokens},
        "text": {"prompt": prompt, "max_tokens": tokens},
        "responses": {"input": prompt, "max_output_tokens": tokens},
    }
    if fields.get("stream") and route != "responses":
        fields["stream_options"] = {"include_usage": True}
    return {**given[route], "stream": False, **fields}
