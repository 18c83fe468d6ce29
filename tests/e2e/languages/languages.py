"""Each language's driver, and its toolchain."""

import os
import subprocess
from pathlib import Path

from e2e.python.interpreter import PYTHON, sanitizer_settings
from harness import BUILD, REPOSITORY, SANITIZED, Producer
from harness.common import environment

RUST_PROGRAMS = REPOSITORY / "build/cargo/release"
DRIVERS = {
    "C": BUILD / "tests/driver",
    "Python": Path(__file__).with_name("driver.py"),
    "Rust": RUST_PROGRAMS / "driver",
    "Go": BUILD / "tests/go_driver",
}
# These are not built for a sanitizer, or for another machine.
if SANITIZED:
    del DRIVERS["Rust"]
if BUILD.name == "emulated":
    del DRIVERS["Rust"], DRIVERS["Python"]


def built(*languages):
    return [language for language in languages if language in DRIVERS]


def start_driver(language, channel, cleanup, model="m", env=None, prefix=(), **options):
    env = {"GORACE": "halt_on_error=1", **(env or {})}
    if language == "Python":
        env |= {"PYTHONPATH": str(BUILD / "python"), **sanitizer_settings()}
        prefix = [*prefix, PYTHON]
    producer = Producer(channel, model, env, prefix, **{"program": DRIVERS[language], **options})
    cleanup.callback(producer.kill)
    return producer


def run_tool(folder, channel, command, **settings):
    """Runs a shell command with the toolchains that make uses, and no registry. Returns its output."""
    tools = {
        "PATH": f"{os.environ.get('TOOLCHAIN_PATH', '/usr/bin')}:{os.environ['PATH']}",
        "GOCACHE": str(REPOSITORY / "build/go-cache"),
        "GOFLAGS": "-buildvcs=false",
        "GOPROXY": "off",
        "CARGO_TARGET_DIR": str(RUST_PROGRAMS.parent),
    }
    env = environment(channel, tools | settings)
    for name in ("CFLAGS", "MAKEFLAGS"):
        env.pop(name, None)
    done = subprocess.run(["sh", "-ec", command], cwd=folder, env=env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
