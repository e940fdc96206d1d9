"""The one executor to which all solver work goes, with a cache that episodes share."""

import asyncio
import functools
import os
import signal
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor
from contextlib import contextmanager
from typing import Any, TypeVar

import loky

T = TypeVar("T")

CACHED_RESULTS = 2048
_IDLE_EXIT_S = 60
# Each worker has one core, so a library's own threads would only compete with the other workers.
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
# Python would otherwise let a `random.py` in the working folder run in each helper process.
_SAFE_PATH = {"PYTHONSAFEPATH": "1"}


class Workers:
    """Implements the tasks' `Compute` on a local process pool. Make one for each event loop."""

    def __init__(self) -> None:
        self.count: int = loky.cpu_count()
        self._results: OrderedDict[tuple[Any, ...], asyncio.Future[tuple[Any, float]]] = OrderedDict()

    async def __call__(self, function: Callable[..., T], /, *args: Any, cache: bool = True) -> T:
        result, _ = await self.timed(function, *args, cache=cache)
        return result

    async def timed(self, function: Callable[..., T], /, *args: Any, cache: bool = True) -> tuple[T, float]:
        """The result and its CPU seconds. A cached result reports what it first cost."""
        if not cache:
            return await self._submit(function, args)
        key = (function, *args)
        if key not in self._results:
            self._results[key] = self._submit(function, args)
            if len(self._results) > CACHED_RESULTS:
                self._results.popitem(last=False)
        self._results.move_to_end(key)
        try:
            # Shielded, because other episodes may be waiting for the same result.
            return await asyncio.shield(self._results[key])
        except Exception:
            self._results.pop(key, None)
            raise

    def _submit(self, function: Callable[..., T], args: tuple[Any, ...]) -> asyncio.Future[tuple[T, float]]:
        with _safe_path():
            try:
                return asyncio.wrap_future(_pool().submit(_call_timed, function, args))
            except BrokenExecutor:  # a worker died; the work that was in flight has failed already
                _pool.cache_clear()
                return asyncio.wrap_future(_pool().submit(_call_timed, function, args))


@functools.cache
def _pool() -> Executor:
    """One for the process, so that workers stay warm between calls. loky needs no `__main__` guard in scripts."""
    environment = _ONE_THREAD | _SAFE_PATH
    pool: Executor = loky.ProcessPoolExecutor(timeout=_IDLE_EXIT_S, initializer=_start_worker, env=environment)
    return pool


@contextmanager
def _safe_path() -> Iterator[None]:
    """For loky's resource trackers, which take our environment and not the workers'."""
    added = [name for name in _SAFE_PATH if name not in os.environ]
    os.environ.update({name: _SAFE_PATH[name] for name in added})
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the coordinator's to handle
    os.dup2(2, 1)  # what a solver prints must not reach the results on standard output


def _call_timed(function: Callable[..., T], args: tuple[Any, ...]) -> tuple[T, float]:
    started_s = time.thread_time()
    return function(*args), time.thread_time() - started_s
