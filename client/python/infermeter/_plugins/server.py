"""What the processes of one server agree on: the name of their group, and a label that sets them apart from
another server of the same model. Both reach its subprocesses through the environment."""

from __future__ import annotations

import fcntl
import hashlib
import itertools
import os
import random
import re
import struct
import sys
import time

from .. import _environment

_GROUP = "_INFERMETER_SERVER_GROUP"
# The injected kernel tracer reads this, and then waits to be given a meter.
_HAS_METERS = "_INFERMETER_SERVER_HAS_METERS"
_LABEL = "server_number"
_MOST_TRIES = 4096

_engines_started = itertools.count(1)
_is_numbered = False


def start(engine: str, model: str | None = None) -> str:
    """Call this where an engine starts, before it starts a subprocess or records. Returns its group's name.

    A server of several models names none here, and gives each meter the labels of claim_labels().
    """
    if model is not None:
        number(model)
    port = re.search(r"\0--port[=\0](\d+)\0", "\0".join([*sys.argv, ""]))
    name = f"{engine}-{port[1]}" if port else f"{engine}-pid-{os.getpid()}"
    count = next(_engines_started)
    os.environ[_GROUP] = name if count == 1 else f"{name}-{count}"
    os.environ[_HAS_METERS] = "1"
    return os.environ[_GROUP]


def group() -> str | None:
    """What the latest start() returned, in this process or in one that started it."""
    return os.environ.get(_GROUP)


def number(model: str) -> None:
    """Unless this is the only live server of its model and labels, adds the lowest free number to its labels."""
    global _is_numbered
    if _is_numbered:
        return
    _is_numbered = True
    for name, value in claim_labels(model).items():
        _environment.add_label(name, value)


def claim_labels(model: str) -> dict[str, str]:
    """The same for one model of several, whose number must not reach the others. Each call takes a number."""
    _environment.label_replica()
    if _environment.has_label(_LABEL):
        return {}
    channel = _environment.setting("INFERMETER_CHANNEL") or "default"
    try:
        free = _claim((channel, model, sorted("".join(pair.split()) for pair in _environment.labels())))
    except OSError:  # with no /dev/shm, or no such locks, nothing is recorded either
        return {}
    return {_LABEL: str(free)} if free > 1 else {}


def _claim(identity: object) -> int:
    """A number is a read lock on one byte of /dev/shm itself, which leaves no file and ends with its holder."""
    folder = os.open("/dev/shm", os.O_RDONLY)  # kept open for good
    candidate = 1
    for _ in range(_MOST_TRIES):
        byte = int.from_bytes(hashlib.sha256(ascii((identity, candidate)).encode()).digest()[:7], "little")
        if _is_held(folder, byte):
            candidate += 1
            continue
        _lock(folder, fcntl.F_OFD_SETLK, fcntl.F_RDLCK, byte)
        if not _is_held(folder, byte):
            break
        # Another server took it at the same moment. The engine's seeded generator is left alone.
        _lock(folder, fcntl.F_OFD_SETLK, fcntl.F_UNLCK, byte)
        time.sleep(random.SystemRandom().uniform(0, 0.005))
    return candidate


def _is_held(folder: int, byte: int) -> bool:
    return _lock(folder, fcntl.F_OFD_GETLK, fcntl.F_WRLCK, byte) != fcntl.F_UNLCK


def _lock(folder: int, command: int, kind: int, byte: int) -> int:
    layout = struct.Struct("hhqqi4x")
    return int(layout.unpack(fcntl.fcntl(folder, command, layout.pack(kind, os.SEEK_SET, byte, 1, 0)))[0])
