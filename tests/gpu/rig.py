"""What each check has: a daemon of its own, and a CUDA program to order about."""

import os
import re
import sysconfig

from harness import Daemon, Scrape
from harness.cuda import ALWAYS_TRACING, STAND_IN_TORCH, UP, CudaProducer, set_level
from harness.nvml import DOUBLES, scrape_when

# A decode step of a small model: 300 kernels of 15 microseconds.
LAYERS, KERNEL_NS = 100, 15_000


class Failure(Exception):
    pass


class Skip(Exception):
    pass


def require(condition, complaint):
    if not condition:
        raise Failure(complaint)


class PlainScrape(Scrape):
    """Enough of a parser for the daemon's own text, on a host that has no prometheus_client."""

    @staticmethod
    def parse(lines):
        for line in filter(None, lines):
            series, _, value = line.rpartition(" ")
            labels = dict(re.findall(r'(\w+)="((?:[^"\\]|\\.)*)"', series))
            yield series.partition("{")[0], labels, float(value)


class PlainDaemon(Daemon):
    def scrape(self):
        return PlainScrape(self.get("/metrics"))


def library_path():
    """The caller's, and then wherever the toolkit and PyTorch keep CUPTI."""
    toolkit, packages = os.environ.get("CUDA_HOME", "/usr/local/cuda"), sysconfig.get_path("purelib")
    folders = [
        os.environ.get("LD_LIBRARY_PATH"),
        f"{toolkit}/lib64",
        f"{toolkit}/extras/CUPTI/lib64",
        f"{packages}/nvidia/cu13/lib",
        f"{packages}/nvidia/cuda_cupti/lib",
    ]
    return ":".join(filter(None, folders))


class Rig:
    def __init__(self, stack, options):
        self.stack, self.options, self.channel = stack, options, options.channel
        self.pace = 0.01 if options.rehearse else 1.0
        self.libraries = {"LD_LIBRARY_PATH": str(DOUBLES) if options.rehearse else library_path()}
        if chosen := os.environ.get("INFERMETER_CUPTI_LIBRARY"):
            self.libraries["INFERMETER_CUPTI_LIBRARY"] = chosen
        # The real PyTorch must find its own libraries, and not the toolkit's.
        self.torch_libraries = self.libraries if options.rehearse else {}
        self.torch_path = [STAND_IN_TORCH] if options.rehearse else []
        self.daemon = PlainDaemon(self.channel, options.daemon_log, "--gpu", "auto", env=self.libraries)
        stack.callback(self.daemon.stop)

    def start(self, level, settings=ALWAYS_TRACING):
        self.producer = CudaProducer(self.channel, "check", {**self.libraries, **settings, "INFERMETER_LEVEL": level})
        self.stack.callback(self.producer.kill)
        self.lane = self.producer.lane("decode")
        return self.producer

    def wait_for(self, condition):
        return scrape_when(self.daemon, condition)

    def change_level(self, level):
        set_level(self.channel, level)
        scrape = self.wait_for(lambda scrape: (scrape(UP) is not None) == (level == "kernel"))
        require(scrape(UP) != 0, "CUPTI tracing does not work")

    def run_for(self, seconds):
        """Steps in a second."""
        return self.producer.run_for(self.lane, round(seconds * self.pace * 1000)) / 1000

    def stop_reason(self):
        """Why the tracer has stopped, or None."""
        found = re.search(r'tracing is not working.*detail="(.*?)"', self.daemon.log())
        return found and found[1]
