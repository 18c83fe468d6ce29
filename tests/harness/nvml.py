"""Steers the stand-in NVML of a running daemon. doubles/nvml.c lists the keys."""

import ctypes
import time

from .common import DOUBLES, wait_until


def uuid(gpu, mig_slice=0):
    return f"{'MIG' if mig_slice else 'GPU'}-d0b1e000-0000-4000-8000-00000000{mig_slice:02x}{gpu:02x}"


def is_installed(library):
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True


def scrape_when(daemon, condition):
    """The first scrape that meets the condition. GPU series move ten times a second at most."""

    def look():
        scrape = daemon.scrape()
        return scrape if condition(scrape) else time.sleep(0.02)

    return wait_until(look)


class NvmlScript:
    def __init__(self, folder):
        self.path = folder / "nvml-script"
        self.calls = folder / "nvml-calls"
        self.environment = {
            "LD_LIBRARY_PATH": str(DOUBLES),
            "NVML_DOUBLE_SCRIPT": str(self.path),
            "NVML_DOUBLE_CALLS": str(self.calls),
        }

    def write(self, lines):
        """Replaces the script in one step."""
        draft = self.path.with_suffix(".draft")
        draft.write_text("".join(f"{key} {value}\n" for key, value in lines.items()))
        draft.replace(self.path)
