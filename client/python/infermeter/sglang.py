"""Sends SGLang's metrics through infermeter, under their own names.

From the command line, set INFERMETER_SGLANG=1 and pass --enable-metrics. From Python, pass
`enable_metrics=True, stat_loggers=infermeter.sglang.stat_loggers()` to the Engine.
"""

import functools
import math
from collections.abc import Mapping
from types import ModuleType, SimpleNamespace
from typing import Any, NamedTuple, SupportsInt

from . import _engines, _environment, _plugins
from ._instruments import Histogram
from ._plugins import server
from ._plugins.plugin import Plugin

# Made on first use, so that this module imports without SGLang.
SchedulerMetricsCollector: type[Any]
TokenizerMetricsCollector: type[Any]
StorageMetricsCollector: type[Any]
RadixCacheMetricsCollector: type[Any]
ExpertDispatchCollector: type[Any]

_ROLES = {
    "scheduler": "SchedulerMetricsCollector",
    "tokenizer": "TokenizerMetricsCollector",
    "storage": "StorageMetricsCollector",
    "radix_cache": "RadixCacheMetricsCollector",
    "expert_dispatch": "ExpertDispatchCollector",
}


def stat_loggers() -> dict[str, type[Any]]:
    """The value for ServerArgs.stat_loggers: a collector class for each of the five roles."""
    _environment.label_replica()  # before SGLang starts the processes that inherit it
    collectors = {role: _collector(name) for role, name in _ROLES.items()}
    _number_server_at_launch()
    return collectors


@functools.cache
def _number_server_at_launch() -> None:
    """The model is not known until then."""

    @Plugin("sglang", "SGLang").after("sglang.srt.server_args:ServerArgs.check_server_args")
    def number_server(_: None, server_args: Any) -> None:
        server.number(str(server_args.served_model_name or server_args.model_path))


def _stock() -> ModuleType:
    return _engines.require("sglang.srt.observability.metrics_collector", "SGLang")


class _Bucket(NamedTuple):
    histogram: Histogram
    bound: float

    def inc(self, amount: SupportsInt) -> None:
        self.histogram.observe_weighted(self.bound, int(amount))


class _RankHistogram(Histogram):
    """SGLang fills the experts' histogram through prometheus_client's private attributes, whatever its class.

    It adds n to the bucket of a rank and n * rank to the sum. Observing the rank n times does both.
    """

    _sum = SimpleNamespace(inc=lambda amount: None)

    @functools.cached_property
    def _buckets(self) -> list[_Bucket]:
        return [_Bucket(self, bound) for bound in (*self._bounds, math.inf)]


def _overrides(stock: Any) -> dict[str, Any]:
    hooks = dict(_engines.HOOKS)
    if stock.__name__ == _ROLES["expert_dispatch"]:
        hooks["_histogram_cls"] = _engines.hook(_RankHistogram)
    stock_initialize = stock.__init__
    stock_observe = getattr(stock, "observe_inter_token_latency", None)

    # The entry point puts these on the stock classes, so they may meet a subclass with other hooks, such as Ray's.
    ours = hooks["_histogram_cls"].__func__

    @functools.wraps(stock_initialize)
    def initialize(self: Any, *args: Any, **kwargs: Any) -> None:
        stock_initialize(self, *args, **kwargs)
        if self._histogram_cls is ours:
            _engines.announce("sglang.infermeter")

    # SGLang's spelling of "interval" is kept, for callers that pass it by name.
    def observe_inter_token_latency(
        self: Any, labels: Mapping[str, str], internval: float, num_new_tokens: int
    ) -> None:
        """One weighted record, where SGLang would call observe() once for each token."""
        if self._histogram_cls is not ours and stock_observe:
            stock_observe(self, labels, internval, num_new_tokens)
        elif num_new_tokens > 0:
            histogram = self.histogram_inter_token_latency.labels(**labels)
            histogram.observe_weighted(internval / num_new_tokens, num_new_tokens)

    weighted = {"observe_inter_token_latency": observe_inter_token_latency} if stock_observe else {}
    return {**hooks, **weighted, "__init__": initialize}


@functools.cache
def _collector(name: str) -> type[Any]:
    stock = getattr(_stock(), name)
    # SGLang pickles these classes for its subprocesses, which find them again through __getattr__.
    return type(name, (stock,), {**_overrides(stock), "__module__": __name__})


def _entry_point() -> None:
    """SGLang calls this early in each of its processes.

    stat_loggers has no flag, so this fills the hooks of the stock classes themselves. That reaches the
    encoder's collector too, which has no role, and a subclass with hooks of its own still wins.
    """
    _plugins.start()  # for an install whose infermeter.pth does not run
    if not _environment.is_on("INFERMETER_SGLANG"):
        return
    _environment.label_replica()
    module = _stock()
    for name in (*_ROLES.values(), "EncoderMetricsCollector"):
        if stock := getattr(module, name, None):
            for attribute, value in _overrides(stock).items():
                setattr(stock, attribute, value)


def __getattr__(name: str) -> type[Any]:
    if name in _ROLES.values():
        return _collector(name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
