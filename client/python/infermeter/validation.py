"""prometheus_client's rules for names. Its legacy rules allow only what old versions of Prometheus read."""

import collections
import re
from collections.abc import Sequence

from . import _environment

__all__ = ["disable_legacy_validation", "enable_legacy_validation", "get_legacy_validation"]

_MAX_EXEMPLAR_CHARACTERS = 128

_is_legacy: bool | None = None


def get_legacy_validation() -> bool:
    """What the last of the two calls below chose, or else PROMETHEUS_LEGACY_NAME_VALIDATION."""
    return _environment.is_on("PROMETHEUS_LEGACY_NAME_VALIDATION") if _is_legacy is None else _is_legacy


def enable_legacy_validation() -> None:
    global _is_legacy
    _is_legacy = True


def disable_legacy_validation() -> None:
    global _is_legacy
    _is_legacy = False


# The messages below are prometheus_client's, since programs and their tests match on them.


def check_metric_name(name: str) -> None:
    if not name:
        raise ValueError("metric name cannot be empty")
    if get_legacy_validation() and not re.fullmatch(r"[a-zA-Z_:][a-zA-Z0-9_:]*", name):
        raise ValueError(f"invalid metric name {name}")
    name.encode()  # a lone surrogate raises a kind of ValueError


def _check_label_name(name: str, reserved: str | None = None) -> None:
    if not name:
        raise ValueError("label name cannot be empty")
    if get_legacy_validation() and not re.fullmatch(r"[a-zA-Z_][a-zA-Z0-9_]*", name):
        raise ValueError(f"Invalid label metric name: {name}")
    name.encode()
    if name.startswith("__") or name == reserved:
        raise ValueError(f"Reserved label metric name: {name}")


def find_repeated(names: Sequence[str]) -> list[str]:
    return sorted(name for name, count in collections.Counter(names).items() if count > 1)


def check_label_names(names: Sequence[str], reserved: str | None) -> None:
    for name in names:
        _check_label_name(name, reserved)
    if repeated := find_repeated(names):
        raise ValueError(f"Duplicate label names: {repeated}")


def check_exemplar(labels: Sequence[tuple[str, str]]) -> None:
    characters = 0
    for name, value in labels:
        _check_label_name(name)
        characters += len(name) + len(value)
    if characters > _MAX_EXEMPLAR_CHARACTERS:
        raise ValueError(
            f"Exemplar labels have {characters} UTF-8 characters, exceeding the limit of {_MAX_EXEMPLAR_CHARACTERS}"
        )
