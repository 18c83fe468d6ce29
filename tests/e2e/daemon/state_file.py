"""Reads and writes the state file that daemon/state/format.h specifies."""

import json
import zlib


def first_line(rest):
    return b"infermeter-state 1 %08x" % zlib.crc32(rest)


def read_lines(path):
    """Of a file that must be whole."""
    first, _, rest = path.read_bytes().partition(b"\n")
    assert first == first_line(rest)
    return [json.loads(line) for line in rest.splitlines()]


def write_lines(path, lines):
    rest = "".join(json.dumps(line) + "\n" for line in lines).encode()
    path.write_bytes(first_line(rest) + b"\n" + rest)


def series_of(path, name):
    found, family = [], None
    for line in read_lines(path):
        if "family" in line:
            family = line["family"]
        elif family == name:
            found.append(line)
    return found


def counter_lines(name, count, model=False):
    """A family as 0.1.0 wrote it, with 1 in the series of each replica."""
    yield {"family": name, "type": "counter", "builtin": model, "help": "Help.", "bounds": []}
    for replica in range(count):
        labels = {**({"model_name": "m"} if model else {}), "replica": str(replica)}
        yield {"labels": labels, **({"model": labels} if model else {}), "created": "1700000000", "value": "1"}
