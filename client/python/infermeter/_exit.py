"""Whether the program is ending by an exception, so that the daemon should take it for dead."""

import sys

from . import _native


def _raised_to_the_top() -> bool:
    traceback = getattr(sys, "last_traceback", None)
    if traceback is None or hasattr(sys, "ps1"):  # a prompt outlives its exceptions
        return False
    # Consoles, test runners and extensions also set last_traceback, for exceptions that they have caught.
    frame = traceback.tb_frame
    return frame.f_back is None and frame.f_code.co_name in ("<module>", "_run_module_as_main")


def _is_worker() -> bool:
    """multiprocessing catches a worker's exception, and leaves no sign of it but the status 1."""
    process = sys.modules.get("multiprocessing.process")
    return process is not None and process.parent_process() is not None


def judge() -> None:
    _native.judge_exit(_raised_to_the_top(), _is_worker())
