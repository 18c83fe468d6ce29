import os
from pathlib import Path

from .segment import SegmentFile


class Shm:
    """A /dev/shm of the test's own. `prefix` runs a command where that is the one."""

    def __init__(self, pid):
        self.path = Path(f"/proc/{pid}/root/dev/shm")
        as_its_root = [] if os.geteuid() == 0 else ["--user", "--preserve-credentials"]
        self.prefix = ["nsenter", f"--target={pid}", "--mount", *as_its_root]

    def free(self):
        figures = os.statvfs(self.path)
        return figures.f_bavail * figures.f_frsize

    def fill_to(self, free):
        with (self.path / f"host-{free}").open("wb") as file:
            os.posix_fallocate(file.fileno(), 0, self.free() - free)

    def segments(self):
        return [SegmentFile(path) for path in self.path.glob("infermeter.*")]
