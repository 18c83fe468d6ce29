"""The models that the server has loaded. Each is an engine, with a generation thread of its own."""

from __future__ import annotations

import os
import threading
import weakref
from typing import TYPE_CHECKING, Any

from ..._meter import Meter
from .. import server
from ..pauses import watch_collections
from ..plugin import Plugin

if TYPE_CHECKING:
    from .calls import Call

plugin = Plugin("transformers", "transformers")

# Weak, so that a model that the server unloads is freed.
by_model: weakref.WeakKeyDictionary[Any, Engine] = weakref.WeakKeyDictionary()
# The one model of a server that was started with one.
forced: Engine | None = None

_by_identity: dict[str, Engine] = {}
_group = ""
_opening = threading.Lock()


class Engine:
    def __init__(self, meter: Meter) -> None:
        self.meter = meter
        # Those that were handed to generation, by whatever its thread knows them by.
        self.calls: dict[object, Call] = {}


def find(requested: str) -> Engine | None:
    """The engine of a name that a client sent, if that model has ever been loaded."""
    return _by_identity.get(_identity(_name(requested)))


def add(model: object, requested: str, is_forced: bool) -> Engine:
    """Call this only for a model that did load, so that no client can make up a name."""
    global forced
    name = _name(requested)
    identity = _identity(name)
    with _opening:
        if identity not in _by_identity:
            _by_identity[identity] = Engine(_open(name))
    engine = _by_identity[identity]
    by_model[model] = engine
    if is_forced:
        forced = engine
    return engine


def _name(requested: str) -> str:
    """`repository[@revision][:file.gguf]`, less what changes nothing. A folder loads under any revision."""
    versioned, colon, file = requested.partition(":") if requested.endswith(".gguf") else (requested, "", "")
    repository, _, revision = versioned.partition("@")
    if os.path.isdir(repository):
        versioned = os.path.normpath(repository)
    elif revision == "main":
        versioned = repository
    return versioned + colon + file


def _identity(name: str) -> str:
    """One for all spellings of a model."""
    return os.path.realpath(name) if os.path.isdir(name) else name.lower()


def _open(name: str) -> Meter:
    # server.number() serves one model in a process. Here each needs a number, which must not reach the next.
    global _group
    labels = os.environ.get("INFERMETER_LABELS", "")
    server._is_numbered = False
    server.number(name)
    _group = _group or server.start("transformers", name)
    meter = plugin.front_end(name, _group)
    os.environ["INFERMETER_LABELS"] = labels
    if _by_identity:  # a collection holds up every model, and the plugin tells only its first meter
        watch_collections([meter])
    return meter
