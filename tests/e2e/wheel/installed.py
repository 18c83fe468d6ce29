"""What the wheel's tests share: running a command, and seeing which libraries a program loads."""

import os
import re
import subprocess
from pathlib import Path

from harness import REPOSITORY

COMMANDS = ("infermeter", "infermeterd")
INSTALLERS = REPOSITORY / "build/tools/installers-venv/bin"
GLIBC = re.compile(r"ld-linux.*|lib(c|m|resolv)\.so\.\d")

RECORD = """
import infermeter

infermeter.Counter("answers", "").inc(3)
with infermeter.Meter("tiny-model").request(prompt_tokens=40) as request:
    request.output(tokens=7)
"""


def run(*command, env=None, status=0):
    """Standard output, and then standard error. `env` adds to the environment."""
    done = subprocess.run(
        list(map(str, command)),
        env={**os.environ, **{name: str(value) for name, value in (env or {}).items()}},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        check=False,
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def assert_recorded(daemon):
    """That the daemon has exactly what RECORD records."""
    assert daemon.scrape()("answers_total") == 3
    model = daemon.model()
    assert (model["model_name"], model["generated_tokens"]) == ("tiny-model", 7)


def library_folders(pid):
    """Where a running program's libraries came from, other than glibc's."""
    mapped = re.findall(r" r-xp .*? (/.*\.so\b.*)", Path(f"/proc/{pid}/maps").read_text())
    return {path.parent for path in map(Path, mapped) if not GLIBC.fullmatch(path.name)}


def files_under(folder):
    return {path for path in folder.rglob("*") if not path.is_dir()}
