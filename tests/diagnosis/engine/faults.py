"""Injects one fault, and notes what the harness itself saw of it."""

import contextlib
import os
import signal
import subprocess
import time
from typing import NamedTuple

from .client import finish, send, wait_for_first_tokens
from .plan import Fault


class Injected(NamedTuple):
    fault: Fault
    victims: list
    twins: list
    intruders: list
    began_at: float
    ended_at: float


def stop_engine(server, fault):
    os.kill(server.pid, signal.SIGSTOP)
    try:
        time.sleep(fault.seconds)
    finally:
        os.kill(server.pid, signal.SIGCONT)


def hog_core(server, fault):
    # The timeout ends a hog whose harness was killed.
    command = ["taskset", "--cpu-list", str(server.core), "timeout", "10", "sh", "-c", "while :; do :; done"]
    with contextlib.ExitStack() as stack:
        hogs = [stack.enter_context(subprocess.Popen(command)) for _ in range(fault.hogs)]
        for hog in hogs:
            stack.callback(hog.terminate)
        time.sleep(fault.seconds)


def collect_garbage(server, fault):
    server.collect_garbage(fault.seconds)


DISTURBANCES = {"SIGSTOP": stop_engine, "CPU hog": hog_core, "collection": collect_garbage}


def hit_in_service(server, fault, twins):
    victims = send(server, fault.victims)
    wait_for_first_tokens(victims)
    time.sleep(fault.moment)
    began_at = time.monotonic()
    intruders = finish(send(server, fault.intruders))
    if fault.kind in DISTURBANCES:
        DISTURBANCES[fault.kind](server, fault)
    ended_at = time.monotonic()
    return Injected(fault, finish(victims), twins, intruders, began_at, ended_at)


def hit_in_queue(server, fault, twins):
    intruders = send(server, fault.intruders)
    if fault.short_of == "kv_blocks":
        # Only now does it hold its blocks, and leave the batch's tokens free.
        wait_for_first_tokens(intruders)
    began_at = time.monotonic()
    time.sleep(fault.moment)
    victims = send(server, fault.victims)
    ended_at = max(intruder.ended_at for intruder in finish(intruders))
    return Injected(fault, finish(victims), twins, intruders, began_at, ended_at)


def inject(server, fault):
    twins = finish(send(server, fault.twins))
    return (hit_in_queue if fault.kind == "full queue" else hit_in_service)(server, fault, twins)
