"""prometheus_client's six kinds of metric. Their hot methods come from the extension."""

import itertools
import math
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Literal

from . import _environment, _forks, _native, _series, _sums, validation
from ._metric import Metric
from ._registry import REGISTRY, Registry
from ._sampler import Sampled
from ._scopes import ExceptionCounter, Exceptions, InProgress, Timer

MultiprocessMode = Literal[
    "all", "liveall", "min", "livemin", "max", "livemax", "sum", "livesum", "mostrecent", "livemostrecent"
]

# The daemon sees a process die, so every mode is a live one.
_MERGES = {
    "all": _series.PER_PRODUCER,
    "min": _series.MIN,
    "max": _series.MAX,
    "sum": _series.SUM,
    "mostrecent": _series.LAST,
}


@_native.own_methods
class Counter(Metric, _native.Counter):
    """A total that only grows. Processes add to the same one."""

    _type = "counter"
    _suffixes = ("_total", "_created")

    def count_exceptions(self, exception: Exceptions = Exception) -> ExceptionCounter:
        """Counts the exceptions that leave a with block or a decorated function."""
        self._require_observable()
        return ExceptionCounter(self, exception)

    def reset(self) -> None:
        """Starts again from 0, unless another live process holds the same series."""
        self._require_observable()
        with _series.lock:
            if not self._removed:
                self._stop()
                self._start()

    def _hold_series(self) -> list[_series.Series]:
        return [_series.hold("counter", f"{self._name}_total", self._documentation, self._labels())]


@_native.own_methods
class Gauge(Metric, _native.Gauge):
    """A value that goes up and down. `multiprocess_mode` says how the values of live processes merge.

    Left out, it is "all" when PROMETHEUS_MULTIPROC_DIR is set. Otherwise there is one series with no
    pid label, which shows the latest write.
    """

    _type = "gauge"
    _sampled: Sampled | None = None

    def __init__(
        self,
        name: str,
        documentation: str,
        labelnames: Iterable[str] = (),
        namespace: str = "",
        subsystem: str = "",
        unit: str = "",
        registry: Registry | None = REGISTRY,
        _labelvalues: Sequence[str] | None = None,
        multiprocess_mode: MultiprocessMode | None = None,
    ) -> None:
        mode = None if multiprocess_mode is None else multiprocess_mode.removeprefix("live")
        if mode is not None and mode not in _MERGES:
            raise ValueError(f"Invalid multiprocess mode: {multiprocess_mode}")
        self._merge = _MERGES[mode or ("all" if _environment.is_multiprocess() else "mostrecent")]
        self._is_most_recent = mode == "mostrecent"
        super().__init__(name, documentation, labelnames, namespace, subsystem, unit, registry, _labelvalues)

    def set_to_current_time(self) -> None:
        self.set(time.time())

    def set_function(self, f: Callable[[], float]) -> None:
        """Sets the gauge to f() now, and then once a second from a background thread."""
        self._require_observable()
        self._sampled = Sampled(self, f)
        self._sampled.sample(report=False)  # what it reads may not exist yet

    def track_inprogress(self) -> InProgress:
        """Adds 1 for as long as a with block or a decorated function runs."""
        self._require_observable()
        return InProgress(self)

    def time(self) -> Timer:
        """Sets the gauge to the seconds that a with block or a decorated function takes."""
        return Timer(self, "set")

    def _hold_series(self) -> list[_series.Series]:
        self._adjustable = not self._is_most_recent
        series = _series.hold("gauge", self._name, self._documentation, self._labels(), mode=self._merge, preset=0.0)
        if _environment.is_multiprocess():
            _forks.restarting[series.ref] = self
        elif self._merge == _series.SUM:
            _sums.gauges[series.ref] = self
        return [series]

    def _require_observable(self, method: str = "") -> None:
        if self._is_most_recent and method in ("inc", "dec"):
            raise RuntimeError(f"{method} must not be used with the mostrecent mode")
        super()._require_observable()


class _Distribution(Metric):
    _bounds: Sequence[float] = ()

    def time(self) -> Timer:
        """Observes the seconds that a with block or a decorated function takes."""
        return Timer(self, "observe")

    def _hold_series(self) -> list[_series.Series]:
        return [_series.hold(self._type, self._name, self._documentation, self._labels(), bounds=self._bounds)]


@_native.own_methods
class Summary(_Distribution, _native.Summary):
    """A count and a sum of observations. The daemon's snapshot has their quantiles too."""

    _type = "summary"
    _suffixes = ("_sum", "_count", "_created")
    _reserved_label = "quantile"


@_native.own_methods
class Histogram(_Distribution, _native.Histogram):
    """Observations, counted in buckets with these inclusive upper bounds."""

    _type = "histogram"
    _suffixes = ("_bucket", "_sum", "_count", "_created")
    _reserved_label = "le"
    DEFAULT_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1.0, 2.5, 5.0, 7.5, 10.0, math.inf)

    def __init__(
        self,
        name: str,
        documentation: str,
        labelnames: Iterable[str] = (),
        namespace: str = "",
        subsystem: str = "",
        unit: str = "",
        registry: Registry | None = REGISTRY,
        _labelvalues: Sequence[str] | None = None,
        buckets: Iterable[float | str] = DEFAULT_BUCKETS,
    ) -> None:
        bounds = [float(bound) for bound in buckets]
        if any(map(math.isnan, bounds)):
            raise ValueError("Buckets must not contain NaN")
        if any(low >= high for low, high in itertools.pairwise(bounds)):
            raise ValueError("Buckets not in strictly increasing order")
        self._bounds = [bound for bound in bounds if bound != math.inf]
        if not self._bounds:
            raise ValueError("Must have at least two buckets")
        super().__init__(name, documentation, labelnames, namespace, subsystem, unit, registry, _labelvalues)

    @property
    def _upper_bounds(self) -> list[float]:
        """Private in prometheus_client, but the only way to read a histogram's bounds."""
        return [*self._bounds, math.inf]


class Info(Metric):
    """Facts, such as a version, as the labels of a gauge that is always 1."""

    _type = "info"
    _suffixes = ("_info",)
    _facts: Sequence[tuple[str, str]] = ()

    def info(self, val: Mapping[str, str]) -> None:
        """Replaces the facts."""
        self._require_observable()
        if any(name in self._labelnames for name in val):
            raise ValueError(f"Overlapping labels for Info metric, metric: {self._labelnames} child: {val}")
        if any(value is None for value in val.values()):
            raise ValueError("Label value cannot be None")
        with _series.lock:
            self._facts = list(val.items())
            if not self._removed:
                old, self._held = self._held, self._hold_series()
                _series.release(old)

    def _hold_series(self) -> list[_series.Series]:
        labels = [*self._labels(), *self._facts]
        return [_series.hold("gauge", f"{self._name}_info", self._documentation, labels, preset=1.0)]


class Enum(Metric):
    """One of a few states, as a gauge for each that is 1 or 0. It starts in the first."""

    _type = "stateset"

    def __init__(
        self,
        name: str,
        documentation: str,
        labelnames: Iterable[str] = (),
        namespace: str = "",
        subsystem: str = "",
        unit: str = "",
        registry: Registry | None = REGISTRY,
        _labelvalues: Sequence[str] | None = None,
        states: Iterable[str] | None = None,
    ) -> None:
        labelnames = tuple(labelnames)
        self._states = list(states or ())
        if name in labelnames or self._full_name(name, namespace, subsystem, unit) in labelnames:
            raise ValueError(f"Overlapping labels for Enum metric: {name}")
        if not self._states:
            raise ValueError(f"No states provided for Enum metric: {name}")
        if repeated := validation.find_repeated(self._states):
            raise ValueError(f"Duplicate states for Enum metric {name}: {repeated}")
        super().__init__(name, documentation, labelnames, namespace, subsystem, unit, registry, _labelvalues)

    def state(self, state: str) -> None:
        self._require_observable()
        if state not in self._states:
            raise ValueError(f"{state!r} is not among the states of {self}: {self._states}")
        with _series.lock:
            for known, series in zip(self._states, self._held, strict=False):
                _series.set_gauge(series, known == state)

    def _hold_series(self) -> list[_series.Series]:
        return [
            _series.hold("gauge", self._name, self._documentation, [*self._labels(), (self._name, state)], preset=not i)
            for i, state in enumerate(self._states)
        ]
