"""Measures the CPU time of solver work, less what a worker does only once.

Imports, compiling and loading fall on whichever episode happens to come first, so no episode is charged for them.
"""

import builtins
import functools
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import resolve_name
from typing import Any, TypeVar

T = TypeVar("T")


class _Pauses(threading.local):
    depth = 0
    since_s = 0.0
    total_s = 0.0

    def begin(self) -> None:
        if not self.depth:
            self.since_s = _cpu_s()
        self.depth += 1

    def end(self) -> None:
        self.depth -= 1
        if not self.depth:
            self.total_s += _cpu_s() - self.since_s


_PAUSES = _Pauses()


@contextmanager
def off_the_clock() -> Iterator[None]:
    """For set-up whose result a worker keeps."""
    _PAUSES.begin()
    try:
        yield
    finally:
        _PAUSES.end()


def call_timed(function: Callable[..., T], args: tuple[Any, ...]) -> tuple[T, float]:
    """The result and its CPU seconds. Call it only in a worker, as it hooks the process's imports."""
    _pause_for_imports()
    _pause_for_numba_if_loaded()
    started_s = _cpu_s() - _PAUSES.total_s
    result = function(*args)
    return result, max(_cpu_s() - _PAUSES.total_s - started_s, 0.0)


def _cpu_s() -> float:
    """This thread's, and that of the child processes that have been waited for."""
    times = os.times()
    return time.thread_time() + times.children_user + times.children_system


@functools.cache
def _pause_for_imports() -> None:
    plain_import = builtins.__import__

    def paused_import(name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        # SciPy makes relative imports inside its hottest functions, where reading the clock would be felt.
        package = level and globals.get("__package__")
        if _PAUSES.depth or (resolve_name("." * level + name, package) if package else name) in sys.modules:
            return plain_import(name, globals, locals, fromlist, level)
        with off_the_clock():
            module = plain_import(name, globals, locals, fromlist, level)
            _pause_for_numba_if_loaded()
            return module

    builtins.__import__ = paused_import


def _pause_for_numba_if_loaded() -> None:
    if events := sys.modules.get("numba.core.event"):
        _pause_for_numba(events)


@functools.cache
def _pause_for_numba(events: Any) -> None:
    """numba holds its compiler lock both to compile and to load from its cache."""
    methods = {"on_start": lambda *_: _PAUSES.begin(), "on_end": lambda *_: _PAUSES.end()}
    events.register("numba:compiler_lock", type("Pause", (events.Listener,), methods)())
