"""Reads a model server's /metrics by the rules of llm-d's router, with its default names."""

import gzip
import re
import time

PERIOD_SECONDS = 0.05
GAUGES = {
    "waiting": "vllm:num_requests_waiting",
    "running": "vllm:num_requests_running",
    "kv_usage": "vllm:kv_cache_usage_perc",
}

NAME = r"[a-zA-Z_:][a-zA-Z0-9_:]*"
LABEL = r'([a-zA-Z_][a-zA-Z0-9_]*)="((?:[^"\\]|\\["\\n])*)"'
TYPE = re.compile(rf"# TYPE ({NAME}) (counter|gauge|histogram|summary|untyped)")
SAMPLE = re.compile(rf"(?P<name>{NAME})(?:\{{(?P<labels>(?:{LABEL},?)*)\}})? (?P<value>\S+)")


def parse(text):
    """The labels and value of each gauge's series, in order. One bad line loses the whole scrape."""
    types = {}
    gauges = {}
    assert text.endswith("\n")
    for line in text.split("\n")[:-1]:
        if typed := TYPE.fullmatch(line):
            assert typed[1] not in types, line
            types[typed[1]] = typed[2]
        elif not line.startswith("# HELP "):
            sample = SAMPLE.fullmatch(line)
            assert sample, line
            series = dict(re.findall(LABEL, sample["labels"] or "")), float(sample["value"])
            if types.get(sample["name"]) == "gauge":
                gauges.setdefault(sample["name"], []).append(series)
    return gauges


def extract(gauges):
    """If there is anything in this, the router takes the pod's figures for fresh."""
    found = {key: gauges[name][0][1] for key, name in GAUGES.items() if name in gauges}
    for labels, _ in gauges.get("vllm:cache_config_info", [])[:1]:
        found["cache"] = int(labels["block_size"]), int(labels["num_gpu_blocks"])
    if adapters := gauges.get("vllm:lora_requests_info"):
        labels, _ = max(adapters, key=lambda series: series[1])
        found["adapters"] = labels["running_lora_adapters"]
    return found


class Router:
    """It has one connection, and sends no token and no Accept. Go's client asks for gzip by itself."""

    def __init__(self, connection, path):
        self.connection = connection
        self.path = path
        self.connection.connect()
        self.connection.auto_open = False

    def poll(self):
        time.sleep(-time.monotonic() % PERIOD_SECONDS)
        self.connection.request("GET", self.path, headers={"Accept-Encoding": "gzip"})
        response = self.connection.getresponse()
        body = response.read()
        assert response.status == 200, body
        return extract(parse(gzip.decompress(body).decode()))
