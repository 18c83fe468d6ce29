"""Sends vLLM's metrics through infermeter, under their own names.

Set INFERMETER_VLLM=1, or pass `stat_loggers=[infermeter.vllm.StatLogger]` to AsyncLLM. StatLogger is
vLLM's own PrometheusStatLogger over infermeter's metrics, so it follows each release's names and bounds.
"""

import functools
import logging
import sys
from typing import Any

from . import _engines, _environment
from ._plugins import server

StatLogger: type[Any]  # made on first use, so that this module imports without vLLM


def _hooks_for(stock: type) -> dict[str, Any]:
    """Speculation, connectors and FLOPs each have a class of their own, with hooks of its own."""
    hooks = {name: hook for name, hook in _engines.HOOKS.items() if hasattr(stock, name)}
    for name in dir(stock):
        part = getattr(stock, name) if name.endswith("_cls") and name not in hooks else None
        if isinstance(part, type) and (inner := _hooks_for(part)):
            hooks[name] = type(part.__name__, (part,), inner)
    return hooks


@functools.cache
def _stat_logger() -> type[Any]:
    stock: Any = _engines.require("vllm.v1.metrics.loggers", "vLLM").PrometheusStatLogger

    def initialize(self: object, vllm_config: Any, *args: Any, **kwargs: Any) -> None:
        if not server.group():  # with the hooks on, the server has its number already
            server.number(str(vllm_config.model_config.served_model_name))
        stock.__init__(self, vllm_config, *args, **kwargs)
        _engines.announce("vllm.infermeter")
        if members := sys.modules.get("infermeter._plugins.vllm.members"):
            members.note_forwarder(vllm_config)

    return type("StatLogger", (stock,), {**_hooks_for(stock), "__init__": initialize, "__module__": __name__})


class _TurnedOffError(AttributeError):
    pass


def _is_worth_logging(record: logging.LogRecord) -> bool:
    return not (record.exc_info and record.exc_info[0] is _TurnedOffError)


def __getattr__(name: str) -> type[Any]:
    if name == "StatLogger" or (name == "_entry_point" and _environment.is_on("INFERMETER_VLLM")):
        return _stat_logger()
    if name == "_entry_point":
        # Any plugin that loads, even one that does nothing, makes vLLM ignore --disable-log-stats.
        # One that fails to load is logged and passed over, and this failure is not worth a traceback.
        logging.getLogger("vllm.plugins").addFilter(_is_worth_logging)
        raise _TurnedOffError("infermeter's stat logger is off; INFERMETER_VLLM=1 turns it on")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
