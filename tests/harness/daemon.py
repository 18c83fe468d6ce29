import http.client
import json
import re
import signal
import subprocess

from .common import BUILD, environment, wait_for_lines, wait_until
from .exposition import Scrape


class Daemon:
    """A real infermeterd on the test's channel and a free loopback port."""

    def __init__(self, channel, log_path, *flags, env=None, prefix=(), program=BUILD / "infermeterd", **popen):
        self.log_path = log_path
        command = [*prefix, program, "--listen", "127.0.0.1:0", *map(str, flags)]
        with log_path.open("wb") as log:
            self.process = subprocess.Popen(command, env=environment(channel, env), stderr=log, **popen)
        self.port = int(wait_until(self._announced_port))
        self.url = f"http://127.0.0.1:{self.port}"

    def _announced_port(self):
        found = re.search(r"listening.*127\.0\.0\.1:(\d+)", self.log())
        assert found or self.process.poll() is None, self.log()
        return found and found[1]

    def log(self):
        return self.log_path.read_text()

    def wait_for_log(self, text):
        return wait_for_lines(self.log_path, text)

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)

    def request(self, path, method="GET", headers=None):
        """The response, with its bytes in `body`."""
        connection = self.connect()
        try:
            connection.request(method, path, headers=headers or {})
            response = connection.getresponse()
            response.body = response.read()
            return response
        finally:
            connection.close()

    def get(self, path):
        response = self.request(path)
        assert response.status == 200, response.body
        return response.body.decode()

    def scrape(self, *names):
        """Of those metrics alone, if any are named."""
        query = "&".join(f"name[]={name}" for name in names)
        return Scrape(self.get(f"/metrics?{query}" if names else "/metrics"))

    def catch_up(self):
        """Returns once it has read all that was recorded and knows who has ended. No count is seen by this."""
        self.get("/snapshot?section=daemon")

    def forgotten(self):
        """What it has forgotten so far, such as {"series age": 2, "models limit": 1}."""
        scrape = self.scrape("infermeter_series_forgotten_total", "infermeter_models_forgotten_total")
        return {
            f"{what} {labels['reason']}": count
            for what in ("series", "models")
            for labels, count in scrape.find(f"infermeter_{what}_forgotten_total")
            if count
        }

    def private_kib(self):
        return private_kib(self.process.pid)

    def snapshot(self, query=""):
        def refuse(constant):
            raise AssertionError(f"{constant} is not JSON")

        return json.loads(self.get(f"/snapshot?{query}" if query else "/snapshot"), parse_constant=refuse)

    def model(self):
        """The snapshot's only model."""
        (model,) = self.snapshot()["models"]
        return model

    def pause(self):
        self.process.send_signal(signal.SIGSTOP)
        wait_until(lambda: is_stopped(self.process.pid))

    def resume(self):
        self.process.send_signal(signal.SIGCONT)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        """Stops it as a service manager would. Under a sanitizer, a leak makes this fail."""
        if self.process.returncode is None:
            self.resume()
            self.process.terminate()
            assert self.process.wait(timeout=30) == 0, self.log()


def private_kib(pid):
    with open(f"/proc/{pid}/status") as status:
        return int(re.search(r"RssAnon:\s+(\d+)", status.read())[1])


def is_stopped(pid):
    with open(f"/proc/{pid}/stat") as stat:
        return stat.read().rpartition(")")[2].split()[0] == "T"
