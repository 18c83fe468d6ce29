"""Runs `vllm serve` over the rig, and talks to it. The port is free: the test has its own network."""

import json
import subprocess
import sys
from urllib.request import ProxyHandler, Request, build_opener

from tiny_model import engine_arguments

PORT = 8000


def start():
    arguments = engine_arguments()
    command = [sys.executable, "-m", "vllm_rig", "serve", arguments.pop("model"), "--host=127.0.0.1"]
    for name, value in {**arguments, "port": PORT}.items():
        flag = name.replace("_", "-")
        if isinstance(value, bool):
            command.append(f"--{flag}" if value else f"--no-{flag}")
        else:
            command.append(f"--{flag}={value if isinstance(value, str) else json.dumps(value)}")
    return subprocess.Popen(command, stdin=subprocess.DEVNULL)


def get(path, body=None):
    request = Request(f"http://127.0.0.1:{PORT}{path}", body, {"Content-Type": "application/json"})
    with build_opener(ProxyHandler({})).open(request, timeout=120) as response:
        return response.read().decode()


def is_up(server):
    assert server.poll() is None, f"vllm serve ended with status {server.returncode}"
    try:
        get("/health")
    except OSError:
        return False
    return True


def complete(prompt_tokens, output_tokens):
    body = {"model": "tiny", "prompt": [10] * prompt_tokens, "max_tokens": output_tokens, "ignore_eos": True}
    get("/v1/completions", json.dumps(body).encode())
