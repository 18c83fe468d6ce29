"""Setting a daemon's wall clock and failing its disk, through troubles.c."""

import ctypes
import mmap
import os

from harness import BUILD


class Troubles(ctypes.Structure):
    """Start a daemon with env=troubles.env, and set the fields at any time."""

    _fields_ = [(name, ctypes.c_int64) for name in ("clock_seconds", "hangs", "write_error", "hung_count")]

    @classmethod
    def at(cls, path):
        path.write_bytes(bytes(ctypes.sizeof(cls)))
        with path.open("r+b") as opened:
            shared = cls.from_buffer(mmap.mmap(opened.fileno(), 0))
        shared.env = {
            "LD_PRELOAD": str(BUILD / "tests/troubles.so"),
            "TROUBLES": str(path),
            "ASAN_OPTIONS": f"{os.environ.get('ASAN_OPTIONS', '')}:verify_asan_link_order=0",
        }
        return shared
