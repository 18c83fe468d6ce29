"""Holds the shape of the code: which way calls and includes go, and what the tool links.

Run it at the top of the tree: structure.py TOOL COMPILER [FLAG]...
"""

import graphlib
import itertools
import os
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

# What each folder may include besides itself, directly or through other headers. Those of daemon/ go
# by their own names, and "daemon" is the files that lie directly in it.
MAY_INCLUDE = {
    "shm_protocol": "",
    "client": "shm_protocol",
    "base": "",
    "catalog": "base",
    "event": "base catalog",
    "reader": "base catalog event shm_protocol",
    "store": "base catalog",
    "explain": "base catalog event store",
    "engine": "base catalog event store explain",
    "recorder": "base catalog event store explain engine",
    "gpu": "base catalog event store explain engine",
    "state": "base catalog event store explain engine",
    "ingest": "base catalog event store explain engine recorder gpu state reader",
    "web": "",
    "format": "base catalog event store explain engine recorder gpu",
    "history": "base catalog event store explain engine recorder gpu format",
    "service": "base catalog event store explain engine recorder gpu state reader ingest web format history",
    "http": "base catalog event store explain engine recorder gpu state reader ingest web format history service",
    "otlp": "base catalog event store explain engine recorder gpu state reader ingest web format history service",
    "proxy": "base catalog event client shm_protocol",
    "cli": "base catalog event reader proxy shm_protocol",
    "daemon": "anything",
}

# Also these headers, and what they include, but only from a .c file, so that they spread no further.
MAY_INCLUDE_PRIVATELY = {"base": "shm_protocol/atomics.h shm_protocol/locks.h"}

# Formats only read, and these are the write APIs.
MAY_NEVER_INCLUDE = {"format": "daemon/store/store.h daemon/engine/models.h daemon/explain/intake.h"}

NOT_IN_THE_TOOL = Path("daemon/store")

LANGUAGES = {".c": "c", ".h": "c", ".cc": "c++", ".cu": "c++"}


def run(*command: str | Path) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(command, capture_output=True, text=True, env={**os.environ, "LC_ALL": "C"}, check=False)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
    return done


def in_tree(name: str) -> Path | None:
    """The path from the top of the tree, or None for a file outside it."""
    path = Path(name).resolve()
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else None


def folder_of(path: Path) -> str:
    return path.parts[1] if path.parts[0] == "daemon" and len(path.parts) > 2 else path.parts[0]


def include_chains(source: Path, compiler: list[str]) -> list[list[Path]]:
    """For each file of the tree that the source comes to include, the way there from the source."""
    # -H prints each header after a dot for each level. -MG passes over those of an absent toolkit.
    listing = run(*compiler, "-Iclient", "-w", "-M", "-MG", "-H", "-x", LANGUAGES[source.suffix], source).stderr
    chains = []
    stack: list[Path | None] = [source]
    for dots, name in re.findall(r"^(\.+) (.*)", listing, re.M):
        stack[len(dots) :] = [in_tree(name)]
        if stack[-1]:
            chains.append([path for path in stack if path])
    return chains


def is_allowed(chain: list[Path]) -> bool:
    source, header = chain[0], chain[-1]
    folder = folder_of(source)
    if str(header) in MAY_NEVER_INCLUDE.get(folder, "").split():
        return False
    if source.suffix == ".c" and str(chain[1]) in MAY_INCLUDE_PRIVATELY.get(folder, "").split():
        return True
    return MAY_INCLUDE[folder] == "anything" or folder_of(header) in (folder, *MAY_INCLUDE[folder].split())


def wrong_includes(chains: list[list[Path]]) -> Iterator[str]:
    """Names only the first wrong step of a chain."""
    for chain in chains:
        if not is_allowed(chain) and all(is_allowed(chain[:length]) for length in range(2, len(chain))):
            yield f"{folder_of(chain[0])} may not include {chain[-1]}: {' -> '.join(map(str, chain))}"


class Symbol(NamedTuple):
    name: str
    file: Path


class Unit(NamedTuple):
    """One compiled source. A use is the file whose text makes it, and a symbol or the name of an outside one."""

    source: Path
    exports: list[str]
    uses: list[tuple[Path, Symbol | str]]


def compile_unit(source: Path, compiler: list[str]) -> Unit:
    """With nothing inlined and a section for each symbol, the relocations say exactly what uses what."""
    with tempfile.NamedTemporaryFile(suffix=".o") as compiled:
        run(
            *compiler,
            "-Iclient",
            "-O0",
            "-g",
            "-ffunction-sections",
            "-fdata-sections",
            "-c",
            source,
            "-o",
            compiled.name,
        )
        table = run("nm", "--defined-only", "--line-numbers", "--format=sysv", compiled.name).stdout
        relocations = run("objdump", "--reloc", compiled.name).stdout

    unit = Unit(source, [], [])
    defined: dict[str, Symbol] = {}  # by name, and by section
    for name, kind, section, place in re.findall(r"^(\S+?) *\|\w+\| *(\w) *\|.*\|(\S+)(?:\t(.*):\d+)?$", table, re.M):
        if kind.isupper():
            unit.exports.append(name)
        if place and (file := in_tree(place)):
            defined[name] = defined[section] = Symbol(name, file)
    for section, lines in re.findall(
        r"^RELOCATION RECORDS FOR \[(\.(?:text|data).*)\]:\n((?:.+\n)*)", relocations, re.M
    ):
        user = defined[section].file if section in defined else source
        unit.uses.extend((user, defined.get(name, name)) for name in re.findall(r" R_\w+ +([\w.]+)", lines))
    return unit


def circles(units: list[Unit]) -> Iterator[str]:
    """A header and its .c file are one file here. Taking a function's address, or using a table, counts as a call."""
    exported = {name: Symbol(name, unit.source) for unit in units for name in unit.exports}
    calls: dict[Path, dict[Path, str]] = defaultdict(dict)
    for user, used in (use for unit in units for use in unit.uses):
        symbol = exported.get(used) if isinstance(used, str) else used
        if symbol and symbol.file.with_suffix("") != user.with_suffix(""):
            calls[user.with_suffix("")][symbol.file.with_suffix("")] = f"{user} uses {symbol.name} of {symbol.file}"
    while True:
        try:
            graphlib.TopologicalSorter(calls).prepare()
            return
        except graphlib.CycleError as error:
            files = error.args[1][::-1]
            steps = [calls[caller].pop(called) for caller, called in itertools.pairwise(files)]
            yield "\n    ".join(["a circle of calls:", *steps])


def wrongly_linked(tool: str, units: list[Unit]) -> Iterator[str]:
    linked = set(run("nm", "--defined-only", "--format=just-symbols", tool).stdout.split())
    if "main" not in linked:
        yield f"{tool} is stripped, so what it links cannot be checked"
    for unit in units:
        if unit.source.is_relative_to(NOT_IN_THE_TOOL) and (names := linked.intersection(unit.exports)):
            yield f"{tool} links {unit.source}: it has {', '.join(sorted(names))}"


def problems(tool: str, compiler: list[str]) -> Iterator[str]:
    paths = [path for top in ("shm_protocol", "client", "daemon") for path in sorted(Path(top).rglob("*"))]
    files = [path for path in paths if path.is_file() and "build" not in path.parts]
    for folder in sorted({folder_of(file) for file in files} - set(MAY_INCLUDE)):
        yield f"daemon/{folder} has no row in the table of {sys.argv[0]}"
    sources = [file for file in files if file.suffix in LANGUAGES and folder_of(file) in MAY_INCLUDE]
    compiled = [file for file in files if file.suffix == ".c" and file.parts[0] == "daemon"]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for chains in pool.map(lambda source: include_chains(source, compiler), sources):
            yield from wrong_includes(chains)
        units = list(pool.map(lambda source: compile_unit(source, compiler), compiled))
    yield from circles(units)
    yield from wrongly_linked(tool, units)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    sys.exit("\n".join(problems(sys.argv[1], sys.argv[2:])) or None)
