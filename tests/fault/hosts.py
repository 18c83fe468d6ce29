"""Starts and steers the producers of host.c and gohost/, and reads their accounts."""

import ctypes
import mmap
import os
import signal
import time

from harness import BUILD
from harness.common import environment

SEATS, MAILBOXES, MAX_THREADS, MODELS = 64, 8, 3, 3
TOTALS = (
    "events",
    "tokens",
    "drafts",
    "prompt tokens",
    "finished tokens",
    "cached tokens",
    "preemptions",
    "sent",
    "received",
)
OUTCOMES = ("completed", "length", "cancelled", "timeout", "error")
SAMPLES = (
    "observations",
    "verifies",
    "queue times",
    "first tokens",
    "output gaps",
    "durations",
    "preempted times",
    "transfers",
    "phases",
    "lanes",
    "steps",
)
QUANTITIES = ("nothing", "calls", "invalid", *TOTALS, "begins", "handoffs", "cut preemptions", *OUTCOMES, *SAMPLES)
PROGRAMS = {"C": BUILD / "tests/fault_host", "Go": BUILD / "tests/go_fault_host"}
FOR_EVER = 2**63
PR_SET_CHILD_SUBREAPER, PTRACE_SINGLESTEP, PTRACE_SEIZE = 36, 9, 0x4206
LIBC = ctypes.CDLL(None)


def words(*names):
    return [(name, ctypes.c_uint64) for name in names]


class Account(ctypes.Structure):
    _fields_ = [(column, ctypes.c_uint64 * len(QUANTITIES)) for column in ("begun", "done")]


class Order(ctypes.Structure):
    _fields_ = words(
        "seed",
        "threads",
        "calls",
        "pause_us",
        "arrivals",
        "fuse_us",
        "fuse_signal",
        "fuse_before_open",
        "heir",
        "leave",
    )


class Seat(ctypes.Structure):
    _fields_ = (
        ("order", Order),
        *words("model", "pid", "orders_done", "recording"),
        ("accounts", Account * MAX_THREADS),
    )


class Mailbox(ctypes.Structure):
    _fields_ = (*words("holder", "is_full"), ("request", ctypes.c_byte * 128))


class LedgerFile(ctypes.Structure):
    _fields_ = (("seats", Seat * SEATS), ("mailboxes", Mailbox * MAILBOXES))


def soon(condition, failure):
    """Like harness.wait_until, but quick enough to be used ten thousand times."""
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, failure
        time.sleep(0.001)


class Host:
    def __init__(self, number, seat, language):
        self.number, self.seat, self.orders = number, seat, 1
        self.language = language
        self.model = f"m{seat.model}"
        self.status = None

    def total(self, column):
        """What it has "begun" or "done" of each quantity, and of requests' "arrivals" and "exits" in all."""
        threads = [getattr(account, column)[:] for account in self.seat.accounts]
        totals = dict(zip(QUANTITIES, map(sum, zip(*threads, strict=True)), strict=True))
        exits = sum(totals[way] for way in (*OUTCOMES, "sent"))
        return totals | {"arrivals": totals["begins"] + totals["received"], "exits": exits}

    def open_requests(self):
        """It must be idle."""
        done = self.total("done")
        return done["arrivals"] - done["exits"]

    def signal(self, number):
        os.kill(self.seat.pid, number)

    def give(self, order):
        """It must be idle."""
        self.seat.order = order
        self.orders += 1
        self.signal(signal.SIGUSR1)

    def has_ended(self):
        if self.status is None:
            pid, status = os.waitpid(self.seat.pid, os.WNOHANG)
            self.status = os.waitstatus_to_exitcode(status) if pid else None
        return self.status is not None

    def wait_until_idle(self):
        soon(lambda: self.seat.orders_done == self.orders or self.has_ended(), "harmed: a host is held up")
        assert not self.has_ended(), f"harmed: a healthy host ended with status {self.status}"

    def wait_until_stopped(self):
        _, status = os.waitpid(self.seat.pid, os.WUNTRACED)
        assert os.WIFSTOPPED(status), f"harmed: a healthy host ended with wait status {status}"

    def trace(self, request):
        """Makes a ptrace request of a stopped host, and waits until it has stopped again. False if refused."""
        if LIBC.ptrace(request, self.seat.pid, None, None) != 0:
            return False
        self.wait_until_stopped()
        return True


class Hosts:
    """The hosts that have a seat. Seat 0 stays empty, since an heir of 0 means none."""

    def __init__(self, path, channel):
        assert LIBC.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
        self.path, self.channel, self.seated = path, channel, {}
        path.write_bytes(bytes(ctypes.sizeof(LedgerFile)))
        with path.open("r+b") as file:
            shared = LedgerFile.from_buffer(mmap.mmap(file.fileno(), 0))
        self.seats = shared.seats
        self.mailboxes = shared.mailboxes

    def __iter__(self):
        return iter(list(self.seated.values()))

    def _seat(self, model, order, language):
        number = min(set(range(1, SEATS)) - set(self.seated))
        self.seats[number] = Seat(order=order, model=model)
        self.seated[number] = Host(number, self.seats[number], language)
        return self.seated[number]

    def start(self, language, model, ring_kb, order):
        host, program = self._seat(model, order, language), PROGRAMS[language]
        settings = environment(self.channel, {"INFERMETER_RING_KB": str(ring_kb), "GORACE": "halt_on_error=1"})
        host.seat.pid = os.posix_spawn(program, [program, self.path, str(host.number)], settings)
        return host

    def fork(self, parent, parents_order, heirs_order):
        heir = self._seat(parent.seat.model, heirs_order, parent.language)
        parents_order.heir = heir.number
        parent.give(parents_order)
        soon(lambda: heir.seat.pid, "harmed: a host could not fork")
        return heir

    def bury(self, host, status):
        """Waits for its end, which must be the one that was planned, and frees its seat."""
        soon(host.has_ended, "harmed: a host is held up")
        del self.seated[host.number]
        for mailbox in self.mailboxes:
            if mailbox.holder == host.seat.pid:
                mailbox.is_full = 0
                mailbox.holder = 0
        assert host.status == status, f"harmed: a host ended with status {host.status}, not {status}"

    def kill_all(self):
        for host in self:
            if host.seat.pid and host.status is None:
                host.signal(signal.SIGKILL)
