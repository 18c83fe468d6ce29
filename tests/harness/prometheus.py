import json
import re
import subprocess
import urllib.error
import urllib.parse
import urllib.request

from .common import TOOLS, wait_until
from .exposition import Exemplar


def tool(name):
    if not (TOOLS / name).exists():
        import pytest  # only here, as the benchmarks use the harness in environments without it

        pytest.skip(f"{name} is not installed")
    return TOOLS / name


def promtool(*arguments, text=None):
    return subprocess.run([tool("promtool"), *arguments], input=text, text=True, capture_output=True, check=False)


class Prometheus:
    """A real Prometheus that scrapes daemons five times a second. `job` adds to the scrape config."""

    def __init__(self, directory, daemons, *flags, labels=None, job=None, config=None, program=None):
        targets = [{"targets": [f"127.0.0.1:{daemon.port}" for daemon in daemons], "labels": labels or {}}]
        settings = {
            "global": {"scrape_interval": "200ms", "evaluation_interval": "1s"},
            "scrape_configs": [{"job_name": "infermeter", "static_configs": targets, **(job or {})}],
            **(config or {}),
        }
        directory.mkdir()
        (directory / "prometheus.yml").write_text(json.dumps(settings))
        command = [
            program or tool("prometheus"),
            f"--config.file={directory}/prometheus.yml",
            f"--storage.tsdb.path={directory}/data",
            "--web.listen-address=127.0.0.1:0",
            *flags,
        ]
        self.log_path = directory / "log"
        with self.log_path.open("wb") as log:
            self.process = subprocess.Popen(command, stderr=log)

    def get(self, path, **parameters):
        """The body, or None while the server is starting."""
        address = wait_until(lambda: re.search(r'Listening on".* address=(\S+)\s', self.log_path.read_text()))[1]
        url = f"http://{address}{path}?" + urllib.parse.urlencode(parameters)
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=30) as response:
                return response.read().decode()
        except urllib.error.HTTPError as error:
            assert error.code == 503, error.read()
            return None

    def query(self, expression):
        """The result of an instant query; empty while the server is starting."""
        body = self.get("/api/v1/query", query=expression)
        return json.loads(body)["data"]["result"] if body else []

    def exemplars(self, selector):
        """(the series' labels, Exemplar) for each that it has stored."""
        body = self.get("/api/v1/query_exemplars", query=selector)
        return [
            (series["seriesLabels"], Exemplar(each["labels"], float(each["value"]), round(each["timestamp"] * 1000)))
            for series in (json.loads(body)["data"] if body else [])
            for each in series["exemplars"]
        ]

    def warnings(self):
        return re.findall(r"^.* level=(?:warn|error) .*$", self.log_path.read_text(), re.MULTILINE | re.IGNORECASE)

    def value(self, expression):
        """The value of a query's only result, once it has one."""
        (result,) = wait_until(lambda: self.query(expression), timeout=60)
        return float(result["value"][1])

    def stop(self):
        self.process.kill()
        self.process.wait()
