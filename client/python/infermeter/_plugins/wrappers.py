"""The functions that stand in for an engine's methods. Whatever a hook does, the method runs once, with its own
arguments, and its caller gets its own result or exception."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Generator
from inspect import Parameter
from typing import Any, Protocol

Function = Callable[..., Any]
Around = Generator[None, Any, None]


class Guard(Protocol):
    is_on: bool

    def fail(self, error: Exception) -> None: ...


def before(guard: Guard, method: Function, hook: Function) -> Function:
    def call(*args: Any, **kwargs: Any) -> Any:
        if guard.is_on:
            try:
                hook(*args, **kwargs)
            except Exception as error:
                guard.fail(error)
        return method(*args, **kwargs)

    return call


def after(guard: Guard, method: Function, hook: Function) -> Function:
    def call(*args: Any, **kwargs: Any) -> Any:
        result = method(*args, **kwargs)
        if guard.is_on:
            try:
                hook(result, *args, **kwargs)
            except Exception as error:
                guard.fail(error)
        return result

    return call


def _enter(guard: Guard, hook: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Around | None:
    """Runs the hook to its yield. Returns None if it has nothing more to do."""
    if not guard.is_on:
        return None
    try:
        rest: Around = hook(*args, **kwargs)
        return None if next(rest, True) else rest
    except Exception as error:
        guard.fail(error)
        return None


def _leave(guard: Guard, rest: Around, result: object) -> None:
    try:
        rest.send(result)
    except StopIteration:
        pass
    except Exception as error:
        guard.fail(error)


def _leave_by(guard: Guard, rest: Around, raised: BaseException) -> None:
    traceback = raised.__traceback__
    try:
        rest.throw(raised)
    except StopIteration:
        pass
    except BaseException as error:
        # A generator turns a StopIteration that passes through it into a RuntimeError.
        if raised not in (error, error.__cause__):
            if not isinstance(error, Exception):
                raise
            guard.fail(error)
    raised.__traceback__ = traceback


def around(guard: Guard, method: Function, hook: Function) -> Function:
    def call(*args: Any, **kwargs: Any) -> Any:
        rest = _enter(guard, hook, args, kwargs)
        if rest is None:
            return method(*args, **kwargs)
        try:
            result = method(*args, **kwargs)
        except BaseException as raised:
            _leave_by(guard, rest, raised)
            raise
        _leave(guard, rest, result)
        return result

    return call


def around_await(guard: Guard, method: Function, hook: Function) -> Function:
    async def call(*args: Any, **kwargs: Any) -> Any:
        rest = _enter(guard, hook, args, kwargs)
        if rest is None:
            return await method(*args, **kwargs)
        try:
            result = await method(*args, **kwargs)
        except BaseException as raised:
            _leave_by(guard, rest, raised)
            raise
        _leave(guard, rest, result)
        return result

    return _with_parameters_of(method, call)


def _with_parameters_of(method: Function, call: Function) -> Function:
    """A coroutine function refuses wrong arguments when it is called, not when it is awaited, and callers rely on
    that: uvicorn tells an application from a factory so. Only a function with the same parameters does the same."""
    parameters = inspect.signature(method, follow_wrapped=False).parameters.values()
    bare = [Parameter(parameter.name, parameter.kind) for parameter in parameters]
    passed = [f"{each}={each}" if each.kind is Parameter.KEYWORD_ONLY else str(each) for each in bare]
    names: dict[str, Any] = {"_infermeter_call": call}
    exec(f"async def call{inspect.Signature(bare)}: return await _infermeter_call({', '.join(passed)})", names)
    alike: Function = names["call"]
    alike.__defaults__ = method.__defaults__
    alike.__kwdefaults__ = method.__kwdefaults__
    return alike
