"""A daemon, its hosts and their ledger, on a /dev/shm of their own."""

import signal
import struct
from collections import Counter
from pathlib import Path

from harness import Daemon, segments

from .hosts import FOR_EVER, MAX_THREADS, MODELS, Hosts, Order, soon
from .ledger import Ledger

CHANNEL = "fault"
RESIDENTS = 4
PID_OFFSET = 32


def owner_of(path):
    """The pid in a signed segment, else None."""
    try:
        with path.open("rb") as file:
            header = file.read(PID_OFFSET + 4)
    except FileNotFoundError:
        return None
    return struct.unpack_from("<I", header, PID_OFFSET)[0] if header.startswith(b"IFMT") else None


class Stage:
    def __init__(self, folder, random, daemon_env=None):
        self.folder, self.random, self.daemon_env = folder, random, daemon_env
        self.hosts = Hosts(folder / "ledger", CHANNEL)
        self.ledger = Ledger(self.hosts)
        self.residents = []  # hosts that live from round to round
        self.damaged = set()  # segments that may outstay their hosts for a scan or two
        self.arrivals = True  # whether requests begin in this round
        self.figures = Counter()
        self.start_daemon()

    def start_daemon(self):
        # A damaged segment that is still there may be set aside again, by each daemon that meets it.
        self.damaged = {path for path in self.damaged if path.exists()}
        self.ledger.expect("set aside", 0, len(self.damaged))
        flags = ["--gpu", "off", "--state-dir", self.folder / "state"]
        self.daemon = Daemon(CHANNEL, self.folder / "daemon.log", *flags, env=self.daemon_env)

    def order(self, **fields):
        """Enough work to overflow the smaller rings, at full speed or in bursts."""
        chosen = {
            "seed": self.random.getrandbits(60),
            "threads": self.random.choice([1, 1, 2, MAX_THREADS]),
            "calls": self.random.randrange(1, 10_000),
            "pause_us": self.random.choice([0, 100, 1000]),
            "arrivals": self.arrivals,
        }
        return Order(**chosen | fields)

    def last_order(self):
        """Work that a SIGKILL cuts short."""
        return self.order(
            calls=FOR_EVER,
            pause_us=0,
            fuse_us=self.random.randrange(400),
            fuse_signal=signal.SIGKILL,
            fuse_before_open=self.random.random() < 0.2,
        )

    def start(self, order, language=None):
        language = language or self.random.choice(["C", "C", "Go"])
        return self.hosts.start(language, self.random.randrange(MODELS), self.random.choice([4, 16, 256, 1024]), order)

    def bury(self, host, status=-signal.SIGKILL):
        self.hosts.bury(host, status)
        self.ledger.close_account(host)
        self.figures["producers killed" if status else "producers that exited"] += 1
        self.figures[f"{host.language} producers"] += 1
        self.figures[f"{host.language} calls"] += host.total("done")["calls"]

    def dismiss(self, host):
        """Has an idle host exit, with or without closing."""
        host.give(self.order(leave=self.random.choice([1, 2])))
        self.bury(host, 0)

    def churn(self, count):
        """That many hosts are born and killed, side by side."""
        for host in [self.start(self.last_order()) for _ in range(count)]:
            self.bury(host)

    def take_resident(self, language=None):
        """If none is in that language, it starts one."""
        choices = [host for host in self.residents if language in (None, host.language)]
        if not choices:
            choices = [self.start(self.order(), language)]
            self.residents += choices
        host = self.random.choice(choices)
        self.residents.remove(host)
        host.wait_until_idle()
        return host

    def segment_of(self, host):
        (path,) = (path for path in segments(CHANNEL) if owner_of(path) == host.seat.pid)
        return path

    def check(self):
        return self.ledger.check(self.daemon)

    def begin_round(self):
        """In some rounds no request begins, so that every drop is a sample's and the samples add up exactly."""
        self.arrivals = self.random.random() < 0.6
        for host in self.residents:
            host.give(self.order())
        self.residents += [self.start(self.order()) for _ in range(RESIDENTS - len(self.residents))]

    def end_round(self):
        """Settles the ledger. The daemon must know exactly who lives, and have cleaned up after the rest."""
        for host in self.residents:
            host.wait_until_idle()
        while len(self.residents) > RESIDENTS:
            self.dismiss(self.take_resident())
        for host in [host for host in self.residents if not host.seat.recording]:
            self.residents.remove(host)
            self.dismiss(host)
            self.figures["producers that found no room"] += 1
        scrape = self.ledger.settle(self.daemon)
        living = {host.seat.pid for host in self.residents}
        seen = (scrape("infermeter_producers"), scrape("present") or 0)
        assert seen == (len(living),) * 2, f"lost: {len(living)} hosts live, but producers and their gauge show {seen}"
        left = [
            path for path in segments(CHANNEL) if path not in self.damaged and owner_of(path) not in {None, *living}
        ]
        assert not left, f"left behind: {left}"

    def finish(self):
        while self.residents:
            self.dismiss(self.take_resident())
        self.end_round()
        soon(lambda: not any(Path("/dev/shm").iterdir()), "left behind: /dev/shm is not empty at the end")
        self.daemon.stop()

    def clear(self):
        self.hosts.kill_all()
        self.daemon.kill()
