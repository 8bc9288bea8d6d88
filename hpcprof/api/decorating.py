"""Applies a context manager to the whole of each call of a function."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])


def within(context: Callable[[], AbstractContextManager[object]], function: Function) -> Function:
    """A coroutine or generator works after the call returns, so each has its own wrapper."""

    def call(*args: object, **kwargs: object) -> Any:
        with context():
            return function(*args, **kwargs)

    def generate(*args: object, **kwargs: object) -> Any:
        with context():
            return (yield from function(*args, **kwargs))

    async def await_(*args: object, **kwargs: object) -> Any:
        with context():
            return await function(*args, **kwargs)

    if inspect.isasyncgenfunction(function):
        raise TypeError("an async generator cannot be decorated; use `with` inside it")
    wrapper: Callable[..., Any] = call
    if inspect.isgeneratorfunction(function):
        wrapper = generate
    elif inspect.iscoroutinefunction(function):
        wrapper = await_
    return cast(Function, functools.wraps(function)(wrapper))
