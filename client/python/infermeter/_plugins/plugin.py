"""A plugin's hooks, and what happens when one is lost.

Each hook names a method of the engine, and is given that method's arguments:

    @plugin.before("package.module:Class.method")    def hook(self, ...)
    @plugin.after("package.module:Class.method")     def hook(result, self, ...), unless the method raised
    @plugin.around("package.module:Class.method")    def hook(self, ...), in which `result = yield` runs the method

Only `around` takes a coroutine function, and none takes a generator function. Where a method has moved between
releases of one module, add its other names: `"package.module:Class.method", "Class.older_method"`.
"""

from __future__ import annotations

import functools
import inspect
import logging
import os
import sys
from collections.abc import Callable, Mapping

from .._instruments import Gauge
from .._meter import Meter
from . import imports, wrappers
from .pauses import watch_collections
from .wrappers import Function

# The hooks that have been logged, so that a server's other processes do not say it again.
_LOGGED = "_INFERMETER_HOOKS_LOGGED"
_LONGEST_REASON = 200


class Hook:
    def __init__(self, plugin: Plugin, name: str, function: Function, for_health: bool) -> None:
        self.plugin = plugin
        self.name = name
        self.function = function
        self.for_health = for_health
        self.is_on = True

    def fail(self, error: Exception) -> None:
        # An exception's text can quote a prompt, so the metric has only its type and place.
        self.turn_off(f"it raised {type(error).__name__} in {self.function.__name__}", error)

    def turn_off(self, reason: str, error: Exception | None = None) -> None:
        if not self.is_on:
            return
        self.is_on = False
        try:
            self.plugin.report(self, reason, error)
        except Exception:  # with no way left to say so, the engine still comes first
            return


class Plugin:
    def __init__(self, name: str, title: str) -> None:
        """`name` is the engine's package, which has been imported."""
        self.name = name
        self.title = title
        self.logger = logging.getLogger(f"{name}.infermeter")
        self._lost_for_health: Hook | None = None
        self._meters: dict[tuple[str, str, int | None], Meter] = {}
        # A forked worker has roles of its own.
        os.register_at_fork(after_in_child=self._meters.clear)
        watch_collections(self._meters)

    def before(self, *targets: str, for_health: bool = False) -> Callable[[Function], Hook]:
        """Without a hook that is `for_health`, a working engine could seem stalled or starved."""
        return functools.partial(self._add, wrappers.before, targets, for_health)

    def after(self, *targets: str, for_health: bool = False) -> Callable[[Function], Hook]:
        return functools.partial(self._add, wrappers.after, targets, for_health)

    def around(self, *targets: str, for_health: bool = False) -> Callable[[Function], Hook]:
        return functools.partial(self._add, wrappers.around, targets, for_health)

    def front_end(self, model: str, group: str, labels: Mapping[str, str] | None = None) -> Meter:
        """This process's meter as a member of the group that is no rank."""
        if (model, group, None) not in self._meters:
            self._open(model, group, None, labels).join_front_end(group)
        return self._meters[model, group, None]

    def rank(self, model: str, group: str, rank: int, ranks: int, stage: int = 0) -> Meter:
        if (model, group, rank) not in self._meters:
            self._open(model, group, rank).join(group, rank, ranks, stage)
        return self._meters[model, group, rank]

    def close(self, meter: Meter) -> None:
        """For the meter of an engine that has gone, in a process that goes on."""
        for key in [key for key, known in list(self._meters.items()) if known is meter]:
            del self._meters[key]
        meter.close()

    def report(self, hook: Hook, reason: str, error: Exception | None) -> None:
        if hook.for_health and not self._lost_for_health:
            self._lost_for_health = hook
            for meter in list(self._meters.values()):
                self._skip_health(meter)
        version = str(getattr(sys.modules[self.name], "__version__", "unknown"))
        _hooks_off().labels(self.name, version, hook.name, reason[:_LONGEST_REASON]).set(1)
        logged = os.environ.get(_LOGGED, "").split()
        if hook.name not in logged:
            os.environ[_LOGGED] = " ".join([*logged, hook.name])
            message = "infermeter has turned off its hook on %s of %s %s, because %s. The engine runs on."
            self.logger.warning(message, hook.name, self.title, version, reason, exc_info=error)

    def _open(self, model: str, group: str, rank: int | None, labels: Mapping[str, str] | None = None) -> Meter:
        meter = Meter(model, labels)
        self._meters[model, group, rank] = meter
        self._skip_health(meter)
        return meter

    def _skip_health(self, meter: Meter) -> None:
        if self._lost_for_health:
            meter.skip_health(f"the {self.title} plugin has lost its hook on {self._lost_for_health.name}")

    def _add(self, wrap: Function, targets: tuple[str, ...], for_health: bool, function: Function) -> Hook:
        module, _, name = targets[0].partition(":")
        names = [name, *targets[1:]]
        hook = Hook(self, name, function, for_health)

        def await_module() -> None:
            if imports.exists(module):
                imports.when_imported(module, lambda: _attach(hook, wrap, module, names))
            else:
                hook.turn_off(f"there is no module {module}")

        imports.when_imported(module.partition(".")[0], await_module)
        return hook


@functools.cache
def _hooks_off() -> Gauge:
    return Gauge(
        "infermeter_plugin_hooks_off",
        "1 for each hook that an engine's plugin has turned off.",
        ["plugin", "version", "hook", "reason"],
        multiprocess_mode="max",
        registry=None,
    )


def _attach(hook: Hook, wrap: Function, module: str, names: list[str]) -> None:
    try:
        for name in names:
            *path, attribute = name.split(".")
            owner = functools.reduce(lambda outer, inner: getattr(outer, inner, None), path, sys.modules.get(module))
            found = inspect.getattr_static(owner, attribute, None)
            if found is not None:
                hook.name = name
                _replace(hook, wrap, owner, attribute, found)
                return
        hook.turn_off(f"{module} does not have it")
    except Exception as error:
        hook.fail(error)


def _replace(hook: Hook, wrap: Function, owner: object, attribute: str, found: object) -> None:
    method = found.__func__ if isinstance(found, (staticmethod, classmethod)) else found
    if inspect.iscoroutinefunction(method) and wrap is wrappers.around:
        wrap = wrappers.around_await
    elif (
        not inspect.isfunction(method)
        or inspect.iscoroutinefunction(method)
        or inspect.isgeneratorfunction(method)
        or inspect.isasyncgenfunction(method)
    ):
        hook.turn_off("it is no longer that kind of function")
        return
    wrapper = functools.wraps(method)(wrap(hook, method, hook.function))
    setattr(owner, attribute, type(found)(wrapper) if isinstance(found, (staticmethod, classmethod)) else wrapper)
