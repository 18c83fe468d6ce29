"""How a request ended, by the HTTP status of its reply."""

from typing import Literal

from .._native import Request

Ending = Literal["completed", "length", "cancelled", "timeout", "error", "refused"]

_BY_STATUS: dict[int, Ending] = {408: "timeout", 429: "error", 499: "cancelled", 504: "timeout"}


def ending_of_status(status: int) -> Ending:
    """For a status of 400 or more."""
    return _BY_STATUS.get(status, "refused" if 400 <= status < 500 else "error")


def end(request: Request, ending: Ending, at: int | None = None) -> None:
    if ending == "refused":
        request.refuse(at)
    else:
        request.end(ending, at)
