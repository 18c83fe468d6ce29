"""The models that the server has loaded. Each is an engine, with a generation thread or a process of its own."""

from __future__ import annotations

import functools
import hashlib
import json
import os
import threading
import weakref
from typing import TYPE_CHECKING, Any, NamedTuple

from ..._meter import Meter
from .. import server
from ..plugin import Plugin

if TYPE_CHECKING:
    from .calls import Progress

plugin = Plugin("transformers", "transformers")

# Weak, so that a model that the server unloads is freed.
by_model: weakref.WeakKeyDictionary[Any, Engine] = weakref.WeakKeyDictionary()
# The one model of a server that was started with one.
forced: Engine | None = None

_by_identity: dict[str, Engine] = {}
_opening = threading.RLock()


class Card(NamedTuple):
    """What all processes of a server must agree on for one model. They inherit it in the environment."""

    name: str
    group: str
    labels: dict[str, str]
    # Keeps other servers, and other users, from the addresses of its sockets.
    secret: str

    def open(self) -> Meter:
        return plugin.front_end(self.name, self.group, self.labels)


class Engine:
    def __init__(self, meter: Meter) -> None:
        self.meter = meter
        # Those that were handed to generation, by whatever its thread knows them by.
        self.calls: dict[object, Progress] = {}

    def take_call(self, arguments: dict[str, Any]) -> Progress | None:
        """The one for which generate() has these arguments. It is not told an id, but each has its own settings."""
        return self.calls.pop(id(arguments.get("generation_config")), None)

    def count_waiting(self) -> int:
        """For generate(), behind the one that it runs."""
        return len(self.calls)

    def flush(self) -> None:
        """Hands on what the loop has learnt of its requests, where another process records them."""


def find(requested: str) -> Engine | None:
    """The engine of a name that a client sent, if that model has ever been loaded."""
    return _by_identity.get(_identity(_name(requested)))


def add(requested: str, is_forced: bool = False) -> Engine:
    """Call this only for a model that did load, so that no client can make up a name."""
    global forced
    identity = _identity(_name(requested))
    with _opening:
        if identity not in _by_identity:
            _by_identity[identity] = Engine(issue_card(requested).open())
    if is_forced:
        forced = _by_identity[identity]
    return _by_identity[identity]


def find_card(requested: str) -> Card | None:
    text = os.environ.get(_variable(requested))
    return Card(*json.loads(text)) if text else None


def issue_card(requested: str) -> Card:
    """A model keeps its first. Nothing is recorded for it until the card is opened."""
    with _opening:
        card = find_card(requested)
        if not card:
            name = _name(requested)
            card = Card(name, _group(), server.claim_labels(name), os.urandom(16).hex())
            os.environ[_variable(requested)] = json.dumps(card)
        return card


@functools.cache
def _group() -> str:
    return server.start("transformers")


def _variable(requested: str) -> str:
    digest = hashlib.sha256(ascii(_identity(_name(requested))).encode()).hexdigest()
    return f"_INFERMETER_MODEL_{digest[:32]}"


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
