"""Wraps a function of any kind in one of the same kind, which runs it in a scope."""

import functools
import sys
import types
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from contextlib import AbstractContextManager, suppress
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])
Scope = Callable[[], AbstractContextManager[Any]]


def wrap(function: Function, scope: Scope) -> Function:
    """Gives each call a scope of its own. For a coroutine or a generator, that covers the whole run."""
    import inspect  # slow to import, and needed only here

    if inspect.isasyncgenfunction(function):
        wrapper = _wrap_async_generator(function, scope)
    elif inspect.iscoroutinefunction(function):
        wrapper = _wrap_coroutine(function, scope)
    elif inspect.isgeneratorfunction(function):
        wrapper = _wrap_generator(function, scope)
        if hasattr(function, "__code__") and function.__code__.co_flags & inspect.CO_ITERABLE_COROUTINE:
            wrapper = types.coroutine(wrapper)
    else:
        wrapper = _wrap_plain(function, scope)
    functools.update_wrapper(wrapper, function)
    # getfullargspec() does not follow __wrapped__. Some builtins have no signature, and from
    # Python 3.14 reading one evaluates annotations, whose names may not exist yet.
    with suppress(Exception):
        vars(wrapper)["__signature__"] = inspect.signature(function)
    return cast(Function, wrapper)


def _wrap_plain(function: Callable[..., Any], scope: Scope) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        with scope():
            return function(*args, **kwargs)

    return call


def _wrap_coroutine(function: Callable[..., Any], scope: Scope) -> Callable[..., Any]:
    async def call(*args: Any, **kwargs: Any) -> Any:
        with scope():
            return await function(*args, **kwargs)

    return call


def _wrap_generator(function: Callable[..., Any], scope: Scope) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        with scope():
            return (yield from function(*args, **kwargs))

    return call


def _start_unseen(generator: AsyncGenerator[Any, Any]) -> Awaitable[Any]:
    """Hides it from the event loop, which would close it and its wrapper at once, in two tasks."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda _: None)
    try:
        return generator.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)


def _wrap_async_generator(function: Callable[..., Any], scope: Scope) -> Callable[..., Any]:
    # What `yield from` would do, if an async generator could use it.
    async def call(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        with scope():
            generator = function(*args, **kwargs)
            step = _start_unseen(generator)
            while True:
                try:
                    item = await step
                except StopAsyncIteration:
                    return
                try:
                    sent = yield item
                except GeneratorExit:
                    await generator.aclose()
                    raise
                except BaseException as error:
                    step = generator.athrow(error)
                else:
                    step = generator.asend(sent)

    return call
