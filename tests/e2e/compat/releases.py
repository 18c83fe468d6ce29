"""What is kept of each release, in a folder named for it. Run as a program, it keeps this one.

program.c        the program that recorded the rest
headers.tar.gz   the client's headers
segment.tar.gz   the segment that the program left
daemon.state     the state file of a daemon that had drained it
metrics.txt      that daemon's /metrics, and the same again in live.txt from while the producer lived
snapshot.json    its /snapshot from while the producer lived
help.txt         its --help
metrics.md       its --list-metrics
tool/COMMAND.txt the --help of each of the tool's commands, from 0.2.0 on
"""

import fcntl
import secrets
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import BUILD, Daemon, segments
from harness.common import TOOL_COMMANDS, environment

HERE = Path(__file__).parent
RELEASES = sorted(HERE.glob("[0-9]*"))


def unpack_headers(release, directory):
    """Returns the folder to include from."""
    subprocess.run(["tar", "-xzf", release / "headers.tar.gz", "-C", directory, "--no-same-owner"], check=True)
    return directory / "include"


def leave_segment(source, include, directory, channel):
    """Builds and runs the program, and returns the segment that it leaves."""
    subprocess.run(
        ["gcc", "-Wall", "-Wextra", "-Werror", f"-I{include}", source, "-o", directory / "program"], check=True
    )
    subprocess.run([directory / "program"], env=environment(channel), check=True)
    (segment,) = segments(channel)
    return segment


def hold(segment):
    """Takes a dead producer's lock, which makes it live until the file is closed."""
    file = segment.open("r+b")
    fcntl.lockf(file, fcntl.LOCK_EX, 1)
    return file


def pack(archive, directory, name):
    command = ["tar", "--sparse", "--sort=name", "--mtime=@0", "--owner=0", "--group=0", "--numeric-owner", "-czf"]
    subprocess.run([*command, archive, "-C", directory, name], check=True)


def keep(release, scratch):
    channel = f"kept-{secrets.token_hex(4)}"
    release.mkdir(exist_ok=True)
    shutil.copy(HERE / "program.c", release)
    pack(release / "headers.tar.gz", BUILD, "include")
    segment = leave_segment(HERE / "program.c", BUILD / "include", scratch, channel)
    subprocess.run(["cp", "--sparse=always", segment, scratch / "segment"], check=True)
    pack(release / "segment.tar.gz", scratch, "segment")
    with hold(segment):
        daemon = Daemon(channel, scratch / "log", "--state-dir", scratch)
        (release / "live.txt").write_text(daemon.get("/metrics"))
        (release / "snapshot.json").write_text(daemon.get("/snapshot"))
    (release / "metrics.txt").write_text(daemon.get("/metrics"))
    daemon.stop()
    shutil.copyfile(scratch / f"{channel}.state", release / "daemon.state")
    for flag, name in (("--help", "help.txt"), ("--list-metrics", "metrics.md")):
        (release / name).write_bytes(subprocess.check_output([BUILD / "infermeterd", flag]))
    (release / "tool").mkdir(exist_ok=True)
    for command in TOOL_COMMANDS:
        text = subprocess.check_output([BUILD / "infermeter", command, "--help"])
        (release / "tool" / f"{command}.txt").write_bytes(text)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        keep(HERE / sys.argv[1], Path(folder))
