"""Why records do not arrive."""

import os

from . import _native, _series

_NO_SEGMENT, _OFF = -1, 0

# Both are in the order of the extension's description.
_DROPS = (
    "a ring overflowed: see INFERMETER_RING_KB",
    "another thread or a signal handler was writing to the ring",
    "/dev/shm had no room for a ring",
)
_VERDICTS = (
    "a conflict: the name, or one that it implies, is held as another type or gauge mode",
    "lack of room: see --max-series",
    "a bad name, label or bound",
)


def _describe_drops(count: int, cause: str) -> str:
    records = "1 record was" if count == 1 else f"{count:,} records were"
    return f"{records} dropped because {cause}"


def _describe_verdict(count: int, name: bytes, cause: str) -> str:
    example = f", such as {name.decode(errors='replace')!r}," if name else ""
    return f"the daemon refuses {count:,} series{example} for {cause}"


def explain(
    error: int,
    error_text: str | None,
    level: int,
    channel: str,
    served: bool,
    drops: tuple[int, ...],
    verdicts: tuple[tuple[int, bytes], ...],
) -> str | None:
    reasons = [f"{error_text} ({os.strerror(error)})"] if error_text else []
    if level == _NO_SEGMENT:
        return reasons[0] if reasons else "the meter is closed"
    if level == _OFF:
        reasons.append("the level is off: see INFERMETER_LEVEL and `infermeter level`")
    if not served:
        reasons.append(f"no infermeterd is serving the channel '{channel}' in this /dev/shm")
    for (count, name), cause in zip(verdicts, _VERDICTS, strict=True):
        if count and served:
            reasons.append(_describe_verdict(count, name, cause))
    for count, cause in zip(drops, _DROPS, strict=True):
        if count:
            reasons.append(_describe_drops(count, cause))
    return "; ".join(reasons) or None


def diagnose() -> str | None:
    """Says what keeps this process's metrics from reaching a daemon, or returns None if nothing does."""
    _series.open_handle()
    return explain(*_native.describe_shared())
