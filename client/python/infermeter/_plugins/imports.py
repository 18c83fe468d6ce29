"""Acts on a module once the program has imported it. Importing it ourselves would change the engine's start."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_waiting: dict[str, list[Callable[[], None]]] = {}


class _Loader:
    """Stands in a module's spec until the module runs, and is gone by then."""

    def __init__(self, spec: ModuleSpec) -> None:
        self._spec = spec
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)
        for action in _waiting.pop(self._spec.name, ()):
            action()


class _Finder:
    def __init__(self) -> None:
        # Other tools' finders also ask all the rest, this one included.
        self._finding: set[str] = set()

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in _waiting or name in self._finding:
            return None
        self._finding.add(name)
        try:
            finders = [finder for finder in sys.meta_path if hasattr(finder, "find_spec")]
            spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        finally:
            self._finding.discard(name)
        if spec and hasattr(spec.loader, "exec_module"):
            spec.loader = _Loader(spec)  # type: ignore[assignment]
        return spec


_FINDER = _Finder()


def when_imported(name: str, action: Callable[[], None]) -> None:
    """Acts at once if the module is there already. `action` must not raise."""
    if name in sys.modules:
        action()
        return
    _waiting.setdefault(name, []).append(action)
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)


def exists(name: str) -> bool:
    """Whether an imported package has this module. It imports nothing."""
    package, *parts = name.split(".")
    paths = [os.path.join(folder, *parts) for folder in getattr(sys.modules.get(package), "__path__", ())]
    return name in sys.modules or any(os.path.isdir(path) or os.path.isfile(f"{path}.py") for path in paths)
