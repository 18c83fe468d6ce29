"""Feeds the engine model from stock engines, by hooks on their own methods."""

import functools
import importlib

from .. import _environment
from . import imports

# For each plugin: the module whose import shows that its engine is in use, and a setting that turns it on alone.
_PLUGINS = {
    "vllm": ("vllm", "INFERMETER_VLLM"),
    "sglang": ("sglang", "INFERMETER_SGLANG"),
    "transformers": ("transformers.cli.serving", None),
}


def start() -> None:
    """Has each plugin that is turned on load with its engine. infermeter.pth and the entry points call this."""
    for name, (anchor, setting) in _PLUGINS.items():
        if _environment.is_on("INFERMETER_PLUGINS") or (setting and _environment.is_on(setting)):
            imports.when_imported(anchor, functools.partial(_load, name))


def _load(name: str) -> None:
    """Importing a plugin sets its hooks, so that happens once."""
    try:
        importlib.import_module(f"{__name__}.{name}")
    except Exception:
        import logging

        logging.getLogger("infermeter").exception("infermeter's %s plugin did not load. The engine runs on.", name)
