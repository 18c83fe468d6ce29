"""Registries. The daemon serves every metric, so all that is left to them is catching a name used twice."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, Protocol

from . import _series

if TYPE_CHECKING:
    from ._metric import Metric

_TARGET_INFO = "target_info"


class Registry(Protocol):
    """This module's registry, or prometheus_client's."""

    def register(self, collector: Any, /) -> None: ...


class DuplicateTimeseries(ValueError):
    def __init__(self, duplicates: set[str]) -> None:
        super().__init__(f"Duplicated timeseries in CollectorRegistry: {duplicates}")
        self.duplicates = duplicates


class CollectorRegistry:
    """The two switches concern custom collectors, and are accepted only so that a program need not change."""

    def __init__(
        self,
        auto_describe: bool = False,
        target_info: Mapping[str, str] | None = None,
        support_collectors_without_names: bool = False,
    ) -> None:
        self._owners: dict[str, Metric] = {}
        self._target_info: Mapping[str, str] | None = None
        self._target_series: list[_series.Series] = []
        self.set_target_info(target_info)

    def register(self, collector: Metric) -> None:
        if not hasattr(collector, "_claimed_names"):
            raise TypeError("infermeter cannot call a custom collector: set a Gauge, or use Gauge.set_function")
        with _series.lock:
            if taken := set(filter(self._is_taken, collector._claimed_names())):
                raise DuplicateTimeseries(taken)
            self._owners.update(dict.fromkeys(collector._claimed_names(), collector))
            collector._start()

    def unregister(self, collector: Metric) -> None:
        """Frees the metric's name and removes its series."""
        with _series.lock:
            if self._owners.get(collector._name) is not collector:
                raise KeyError(collector)
            for name in collector._claimed_names():
                del self._owners[name]
            collector.clear()
            collector._stop()

    def collect(self) -> Iterator[Any]:
        """Nothing: the values are in the daemon. This lets prometheus_client's exporters take the registry."""
        return iter(())

    def set_target_info(self, labels: Mapping[str, str] | None) -> None:
        """Has the daemon serve these labels as the series target_info. Without any, it goes."""
        with _series.lock:
            if labels and _TARGET_INFO in self._owners:
                raise ValueError("CollectorRegistry already contains a target_info metric")
            old = self._target_series
            self._target_series = []
            if labels:
                series = _series.hold("gauge", _TARGET_INFO, "Target metadata", labels.items(), preset=1.0)
                self._target_series.append(series)
            self._target_info = labels
            _series.release(old)

    def get_target_info(self) -> Mapping[str, str] | None:
        return self._target_info

    def _is_taken(self, name: str) -> bool:
        return name in self._owners or (name == _TARGET_INFO and bool(self._target_series))


REGISTRY = CollectorRegistry()
