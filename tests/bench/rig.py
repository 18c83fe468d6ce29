"""The processes that a benchmark runs, and the table that it prints."""

import contextlib
import json
import os
import re
import secrets
import socket
import statistics
import struct
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

BUILD = Path(sys.argv[1] if len(sys.argv) > 1 else "build")

# The last release's build folder, with these benchmarks' producers built against its headers.
RELEASE = Path(sys.argv[2] if len(sys.argv) > 2 else "build/releases/0.1.0/build")
RELEASE_NAME = RELEASE.parent.name


def cpu_ns(pid: int) -> int:
    return time.clock_gettime_ns(~pid << 3 | 2)  # as clock_getcpuclockid makes it


def status_mib(pid: int, key: str) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition(f"{key}:")[2].split()[0]) / 1024


class Worker:
    """A program that does its work once for each line of input, and answers with a line."""

    def __init__(self, process: "subprocess.Popen[str]") -> None:
        assert process.stdin and process.stdout
        self.process, self.input, self.output = process, process.stdin, process.stdout

    def wait(self) -> str:
        line: str = self.output.readline()
        return line or sys.exit(f"{self.process.args!r} ended early")

    def again(self, line: str = "") -> str:
        self.input.write(f"{line}\n")
        self.input.flush()
        return self.wait()

    def figures(self, line: str = "") -> dict[str, float]:
        """From a program that answers with names and numbers in turn."""
        words = self.again(line).split()
        return dict(zip(words[::2], map(float, words[1::2]), strict=True))


class Scraper:
    """One kept-alive connection that does as little as a client can, so that the daemon is what is timed."""

    buffer = bytearray(32 << 20)

    def __init__(self, port: int) -> None:
        self.socket = socket.create_connection(("127.0.0.1", port))
        self.size = 0

    def scrape(self, path: bytes = b"/metrics") -> float:
        """Nanoseconds from the request to the last byte."""
        room = memoryview(self.buffer)
        start = time.perf_counter_ns()
        self.socket.sendall(b"GET %s HTTP/1.1\r\nHost: bench\r\n\r\n" % path)
        size = self.socket.recv_into(room)
        body_at = self.buffer.index(b"\r\n\r\n") + 4
        length = re.search(rb"Content-Length: (\d+)", self.buffer[:body_at])
        while size < body_at + int(length[1]) if length else self.buffer[size - 5 : size] != b"0\r\n\r\n":
            size += self.socket.recv_into(room[size:]) or sys.exit("the daemon closed the connection")
        self.size = size
        return time.perf_counter_ns() - start

    def lines(self) -> int:
        self.scrape()
        return self.buffer.count(b"\n", 0, self.size)


class Daemon:
    def __init__(self, stack: contextlib.ExitStack, build: Path, prefix: Sequence[str], flags: Sequence[str]) -> None:
        self.stack, self.build, self.channel = stack, build, f"bench-{secrets.token_hex(4)}"
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith(("INFERMETER_", "OTEL_"))}
        self.environment["INFERMETER_CHANNEL"] = self.channel
        command = [*prefix, str(build / "infermeterd"), "--listen", "127.0.0.1:0", *flags]
        stack.callback(self.remove_segments)
        self.process = stack.enter_context(
            subprocess.Popen(command, env=self.environment, stderr=subprocess.PIPE, text=True)
        )
        stack.callback(self.process.terminate)
        assert self.process.stderr
        self.port = next(
            int(found[1]) for line in self.process.stderr if (found := re.search(r"listening.*\.1:(\d+)", line))
        )

    def remove_segments(self) -> None:
        for path in Path("/dev/shm").glob(f"infermeter.{self.channel}.*"):
            path.unlink()

    def require_no_losses(self) -> None:
        if reasons := self.losses()["by_reason"]:
            sys.exit(f"records were lost, so this run's times mean nothing: {reasons}")

    def losses(self) -> Any:
        return self.snapshot()["losses"]

    def get(self, path: str) -> Any:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://127.0.0.1:{self.port}{path}") as response:
            return json.load(response)

    def snapshot(self) -> Any:
        return self.get("/snapshot")

    def wait_until_drained(self) -> None:
        """For one producer with one thread. It looks at the ring's head and tail, as asking would cost the daemon."""
        (path,) = Path("/dev/shm").glob(f"infermeter.{self.channel}.*")
        with path.open("rb", buffering=0) as segment:
            (rings_offset,) = struct.unpack("I", os.pread(segment.fileno(), 4, 40))
            while len(set(struct.unpack("Q120xQ", os.pread(segment.fileno(), 136, rings_offset)))) > 1:
                time.sleep(0.0005)

    def run(self, *command: object) -> Worker:
        words = [str(word) for word in command]
        pipe = subprocess.PIPE
        return Worker(
            self.stack.enter_context(subprocess.Popen(words, env=self.environment, stdin=pipe, stdout=pipe, text=True))
        )

    def load(self, *arguments: object) -> Worker:
        worker = self.run(self.build / "bench/load", *arguments)
        worker.wait()
        return worker

    def scraper(self) -> Scraper:
        scraper = Scraper(self.port)
        self.stack.callback(scraper.socket.close)
        scraper.scrape()
        return scraper

    def cpu_ns(self) -> int:
        return cpu_ns(self.process.pid)

    def status_mib(self, key: str) -> float:
        return status_mib(self.process.pid, key)

    def peak_mib(self) -> float:
        return self.status_mib("VmHWM")


@contextlib.contextmanager
def daemon(
    build: Path = BUILD, drops_expected: bool = False, prefix: Sequence[str] = (), flags: Sequence[str] = ()
) -> Iterator[Daemon]:
    """A daemon at its default settings, but for the flags. Its producers come from the same build."""
    with contextlib.ExitStack() as stack:
        started = Daemon(stack, build, prefix, flags)
        yield started
        if not drops_expected:
            started.require_no_losses()


def duration(ns: float) -> str:
    scale, unit = next((s, u) for s, u in ((1e9, "s"), (1e6, "ms"), (1e3, "µs"), (0, "ns")) if ns >= s)
    value = ns / (scale or 1)
    return f"{value:.0f} {unit}" if value >= 100 else f"{value:#.3g} {unit}"


def summary(samples: Sequence[float]) -> str:
    """The median, and half the interquartile range as a share of it."""
    low, middle, high = statistics.quantiles(samples, n=4)
    return f"{duration(middle)} ±{(high - low) / 2 / middle:.0%}"


def row(work: str, ours: str, peer: str = "", ratio: str = "", goal: str = "", met: bool | None = None) -> None:
    verdict = "" if met is None else "yes" if met else "**missed**"
    print(f"| {work} | {ours} | {peer} | {ratio} | {goal} | {verdict} |", flush=True)


def faster(work: str, ours: Sequence[float], name: str, peer: Sequence[float], goal: float | None = None) -> None:
    times = statistics.median(peer) / statistics.median(ours)
    ratio = f"{times:.1f}x faster" if times >= 1 else f"{1 / times:.1f}x slower"
    wanted = "" if goal is None else "no slower" if goal == 1 else f"{goal:g}x faster"
    row(work, summary(ours), f"{name}: {summary(peer)}", ratio, wanted, None if goal is None else times >= goal)


def within(work: str, ours: Sequence[float], name: str, limit: Sequence[float], goal: float | None = None) -> None:
    times = statistics.median(ours) / statistics.median(limit)
    wanted = "" if goal is None else f"at most {goal:g}x"
    row(
        work,
        summary(ours),
        f"{name}: {summary(limit)}",
        f"{times:.2f}x",
        wanted,
        None if goal is None else times <= goal,
    )
