"""Charges an episode for the CPU time that its tools use in this process, and for none of their waiting."""

import functools
import time
import types
from collections.abc import Awaitable, Callable, Generator, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from langchain_core.tools import BaseTool, StructuredTool

from gridwright.episode.budget import Meter

_METER: ContextVar[Meter] = ContextVar("meter")


@contextmanager
def charging_cpu(meter: Meter) -> Iterator[None]:
    token = _METER.set(meter)
    try:
        yield
    finally:
        _METER.reset(token)


def timed(tool: BaseTool) -> BaseTool:
    """A copy whose function is timed. LangChain runs it in a task or a thread of its own, out of a caller's sight."""
    if not isinstance(tool, StructuredTool):
        return tool
    if tool.coroutine:
        return tool.model_copy(update={"coroutine": _timed_coroutine(tool.coroutine)})
    return tool.model_copy(update={"func": tool.func and functools.wraps(tool.func)(_timed_function(tool.func))})


def _timed_function(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        started_s = time.thread_time()
        try:
            return function(*args, **kwargs)
        finally:
            _METER.get().clock_s += time.thread_time() - started_s

    return call


def _timed_coroutine(function: Callable[..., Awaitable[Any]]) -> Callable[..., Awaitable[Any]]:
    @functools.wraps(function)
    async def call(*args: Any, **kwargs: Any) -> Any:
        return await _stepped(function(*args, **kwargs).__await__())

    return call


@types.coroutine
def _stepped(steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
    """Times each stretch between two awaits. Other episodes run in the gaps."""
    advance: Callable[[Any], Any] = steps.send
    received: Any = None
    while True:
        try:
            awaited = _timed_function(advance)(received)
        except StopIteration as finished:
            return finished.value
        try:
            advance, received = steps.send, (yield awaited)
        except BaseException as error:
            advance, received = steps.throw, error
