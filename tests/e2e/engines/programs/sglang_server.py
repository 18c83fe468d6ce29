"""Runs SGLang's server on the CPU, and talks to it. The ports are free: the test has its own network."""

import json
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import psutil

REAL_MODEL = Path(sys.prefix) / "model"
ON_CPU = {"device": "cpu", "attention_backend": "torch_native", "dtype": "float32", "max_total_tokens": 2048}
ADMIN_KEY = "test"  # it pauses and sleeps only with one

background = ThreadPoolExecutor(16)


def small_model():
    """The real tokenizer, with two small layers of random weights that split between two ranks."""
    folder = Path(tempfile.mkdtemp(prefix="model"))
    for path in REAL_MODEL.glob("*.json"):
        shutil.copyfile(path, folder / path.name)
    config = json.loads((folder / "config.json").read_text())
    sizes = {"hidden_size": 128, "intermediate_size": 128, "num_hidden_layers": 2}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 2, "head_dim": 64}
    (folder / "config.json").write_text(json.dumps({**config, **sizes, **heads, "tie_word_embeddings": False}))
    return {"model_path": str(folder), "load_format": "dummy"}


def real_model():
    return {"model_path": str(REAL_MODEL)}


class Server:
    def __init__(self, model, port=8000, program=None, **settings):
        self.port = port
        start = ["-m", program] if program else ["-c", "from sglang.cli.main import main; main()", "serve"]
        command = [sys.executable, *start, "--host", "127.0.0.1", "--served-model-name", "m"]
        for name, value in {**ON_CPU, **model, "port": port, **settings}.items():
            command += [f"--{name.replace('_', '-')}", *([] if value is True else [str(value)])]
        self.log_path = Path.home() / f"sglang-{port}.log"  # in the test's own folder
        with self.log_path.open("wb") as log:
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def log(self):
        return self.log_path.read_text()

    def is_up(self):
        assert self.process.poll() is None, self.log()[-4000:]
        return "ready to roll" in self.log()

    def schedulers(self):
        """In the order of their ranks."""
        children = psutil.Process(self.process.pid).children(recursive=True)
        found = [child for child in children if "sglang::scheduler" in "".join(child.cmdline()[:1])]
        return sorted(found, key=lambda child: child.cmdline()[0])

    def open(self, path, body=None, headers=None):
        data = None if body is None else json.dumps(body).encode()
        headers = {"Content-Type": "application/json", "Authorization": f"Bearer {ADMIN_KEY}", **(headers or {})}
        request = Request(f"http://127.0.0.1:{self.port}{path}", data, headers)
        try:
            return build_opener(ProxyHandler({})).open(request, timeout=600)
        except HTTPError as refusal:
            return refusal

    def get(self, path):
        with self.open(path) as response:
            assert response.status == 200
            return response.read().decode()

    def status_of(self, path, **body):
        with self.open(path, body) as response:
            response.read()
            return response.status

    def post(self, path, headers=None, **body):
        """The reply, or the last event of a stream."""
        with self.open(path, body, headers) as response:
            text = response.read().decode()
            assert response.status == 200, text
        if body.get("stream"):
            text = [line for line in text.split("\n") if line.startswith("data: {")][-1].removeprefix("data: ")
        return json.loads(text or "null")

    def generate(self, tokens, prompt="Once upon a time", **body):
        """The reply's meta_info."""
        sampling = {"max_new_tokens": tokens, "ignore_eos": True, "temperature": 0}
        return self.post("/generate", text=prompt, sampling_params=sampling, **body)["meta_info"]

    def hang_up(self, request_id):
        """Leaves a long stream after its first event."""
        sampling = {"max_new_tokens": 1500, "ignore_eos": True}
        with self.open(
            "/generate", {"text": "Hi", "sampling_params": sampling, "stream": True, "rid": request_id}
        ) as r:
            r.readline()
