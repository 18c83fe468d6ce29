"""What the six kinds of metric share: names, children, and prometheus_client's rules for both."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from . import _native, _series, validation
from ._registry import REGISTRY, Registry

if TYPE_CHECKING:
    from typing_extensions import Self


class Description(NamedTuple):
    """As much of prometheus_client's Metric as its registry reads."""

    name: str
    documentation: str
    type: str
    unit: str


class Metric(_native.Metric):
    """A metric with label names is a parent, which only makes children. Any other holds series."""

    _type: ClassVar[str]
    _suffixes: ClassVar[tuple[str, ...]] = ()
    _reserved_label: ClassVar[str | None] = None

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
    ) -> None:
        self._name = self._full_name(name, namespace, subsystem, unit)
        self._documentation = documentation
        self._unit = unit
        self._labelnames = tuple(labelnames)
        self._labelvalues = tuple(_labelvalues or ())
        self._children: dict[tuple[str, ...], Self] = {}
        self._held: list[_series.Series] = []
        validation.check_label_names(self._labelnames, self._reserved_label)
        if self._is_parent():
            self._accept_labels(self._labelnames)
        if registry and not self._labelvalues:
            registry.register(self)
        self._start()

    def __str__(self) -> str:
        return f"{self._type}:{self._name}"

    def __repr__(self) -> str:
        return f"infermeter.{type(self).__name__}({self._name})"

    def remove(self, *labelvalues: object) -> None:
        """Removes a child. Its series goes from the daemon once no live process holds it."""
        self._require_labelnames()
        if len(labelvalues) != len(self._labelnames):
            raise ValueError(f"Incorrect label count (expected {len(self._labelnames)}, got {labelvalues})")
        self._remove_children([tuple(map(str, labelvalues))])

    def remove_by_labels(self, labels: dict[str, str]) -> None:
        """Removes the children that have all these labels."""
        self._require_labelnames()
        if not isinstance(labels, dict):
            raise TypeError("labels must be a dict of {label_name: label_value}")
        if unknown := [name for name in labels if name not in self._labelnames]:
            raise ValueError(f"Unknown label names: {unknown}; expected {self._labelnames}")
        wanted = [(self._labelnames.index(name), str(value)) for name, value in labels.items()]
        if wanted:
            self._remove_children(key for key in list(self._children) if all(key[i] == v for i, v in wanted))

    def clear(self) -> None:
        """Removes every child."""
        self._remove_children(list(self._children))

    def describe(self) -> list[Description]:
        return [Description(self._name, self._documentation, self._type, self._unit)]

    def collect(self) -> list[Any]:
        """Nothing: the values are in the daemon. This lets a prometheus_client registry hold the metric."""
        return []

    def _hold_series(self) -> list[_series.Series]:
        raise NotImplementedError

    def _full_name(self, name: str, namespace: str, subsystem: str, unit: str) -> str:
        if not name:
            raise ValueError("Metric name should not be empty")
        full = "_".join(part for part in (namespace, subsystem, name) if part)
        if self._type == "counter":
            full = full.removesuffix("_total")
        if unit and not full.endswith(f"_{unit}"):
            full += f"_{unit}"
        if unit and self._type in ("info", "stateset"):
            raise ValueError(f"Metric name is of a type that cannot have a unit: {full}")
        validation.check_metric_name(full)
        return full

    def _claimed_names(self) -> set[str]:
        return {self._name + suffix for suffix in ("", *self._suffixes)}

    def _labels(self) -> list[tuple[str, str]]:
        return list(zip(self._labelnames, self._labelvalues, strict=False))

    def _is_parent(self) -> bool:
        return bool(self._labelnames) and not self._labelvalues

    def _start(self) -> None:
        if not self._held and not self._is_parent():
            self._held = self._hold_series()
            self._ref = self._held[0].ref
            self._observable = True
            self._removed = False

    def _stop(self) -> None:
        # The reference stays, so that the daemon counts what is recorded after this.
        self._removed = True
        _series.release(self._held)

    def _require_labelnames(self) -> None:
        if not self._labelnames:
            raise ValueError(f"No label names were set when constructing {self}")

    def _require_observable(self, method: str = "") -> None:
        if not self._observable:
            raise ValueError(f"{self._type} metric is missing label values")

    def _key(self, labelvalues: Sequence[object]) -> tuple[str, ...]:
        if len(labelvalues) != len(self._labelnames):
            raise ValueError(f"Incorrect label count: {self} has {self._labelnames}, got {len(labelvalues)} values")
        return tuple(map(str, labelvalues))

    def _child(self, labelvalues: Sequence[object], by_name: Mapping[str, object] | None) -> Self:
        """labels() comes here with whatever its cache cannot answer."""
        self._require_labelnames()
        if self._labelvalues:
            raise ValueError(
                f"{self} already has labels set ({dict(self._labels())}); can not chain calls to .labels()"
            )
        if by_name and labelvalues:
            raise ValueError("Can't pass both *args and **kwargs")
        if by_name and by_name.keys() != set(self._labelnames):
            raise ValueError(f"Incorrect label names: {self} has {self._labelnames}, got {tuple(by_name)}")
        key = self._key([by_name[name] for name in self._labelnames] if by_name else labelvalues)
        with _series.lock:
            child = self._children.get(key)
            if child is None:
                child = type(self).__new__(type(self))
                # One at a time: reading an instance's __dict__ would slow every method call on it.
                for attribute, value in vars(self).items():
                    setattr(child, attribute, value)
                child._labelvalues, child._children, child._held = key, {}, []
                child._start()
                self._children[key] = child
            return child

    def _remove_children(self, keys: Iterable[tuple[str, ...]]) -> None:
        with _series.lock:
            for key in keys:
                if (child := self._children.pop(key, None)) is not None:
                    child._stop()

    @staticmethod
    def _encode_exemplar(exemplar: Mapping[str, str]) -> list[bytes]:
        """For the extension, which reads the plain ones itself."""
        labels = list(exemplar.items()) if exemplar else []
        validation.check_exemplar(labels)
        # Unlike a series' label, a member of an Enum of str gives its value here, as in prometheus_client.
        texts = [str.__str__(text) if isinstance(text, str) else text for label in labels for text in label]
        return [_series.encode(text) for text in texts]
