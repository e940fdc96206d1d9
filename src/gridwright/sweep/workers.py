"""Runs solver work in other processes, on this machine or a Dask cluster, with a cache that episodes share."""

import asyncio
import gc
import os
import signal
import threading
import time
from collections import OrderedDict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor
from contextlib import asynccontextmanager, contextmanager, suppress
from multiprocessing.util import Finalize
from typing import Any, TypeVar

import loky

from gridwright.cpu_clock import call_timed
from gridwright.sweep.cluster import Cluster, connect
from gridwright.sweep.gc_tuning import THRESHOLDS

T = TypeVar("T")
Item = TypeVar("Item")

CACHED_RESULTS = 2048
_IDLE_EXIT_S = 60
_SHARED_TRIES = 2
# Each worker has one core, so a library's own threads would only compete with the other workers.
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
# Python would otherwise let a `random.py` in the working folder run in each helper process.
_SAFE_PATH = {"PYTHONSAFEPATH": "1"}
# When we are killed, as MCP clients do to a server, loky's tracker removes our semaphores. That is its job, not news.
_QUIET_TRACKER = "ignore:resource_tracker:UserWarning"
# loky restarts a worker that has grown by 300 MB, and merely importing the solvers does that.
_ENVIRONMENT = _ONE_THREAD | _SAFE_PATH | {"LOKY_MAX_MEMORY_LEAK_SIZE": "2e9"}

# They last as long as the process, so that a second run finds its workers already started.
_POOLS: dict[str, Executor] = {}


class Workers:
    """The tasks' `Compute`, on this machine's cores or a Dask cluster. Make one for each event loop."""

    def __init__(self, cluster: Cluster | None = None) -> None:
        self._pool = cluster or LocalPool()
        self.count = self._pool.count
        self._results: OrderedDict[tuple[Any, ...], asyncio.Future[tuple[Any, float]]] = OrderedDict()

    async def __call__(self, function: Callable[..., T], /, *args: Any, cache: bool = True) -> T:
        result, _ = await self.timed(function, *args, cache=cache)
        return result

    async def timed(self, function: Callable[..., T], /, *args: Any, cache: bool = True) -> tuple[T, float]:
        """The result and its CPU seconds. A cached result reports the time that it first took."""
        if not cache:
            return await self._pool.run(function, args)
        key = (function, *args)
        if (result := self._results.get(key)) is None:
            result = self._results[key] = asyncio.ensure_future(self._pool.run(function, args))
            if len(self._results) > CACHED_RESULTS:
                self._results.popitem(last=False)
        else:
            self._results.move_to_end(key)
        try:
            # Shielded, because other episodes may be waiting for the same result.
            return await asyncio.shield(result)
        except Exception:
            self._results.pop(key, None)
            raise


@asynccontextmanager
async def open_workers(scheduler: str | None) -> AsyncIterator[Workers]:
    """Workers on the Dask cluster whose scheduler has this address, or else on this machine."""
    if scheduler is None:
        yield Workers()
    else:
        async with connect(scheduler) as cluster:
            yield Workers(cluster)


async def run_each(job: Callable[[Item], Awaitable[T]], items: Iterable[Item], at_once: int) -> list[T]:
    """The job's result for each item, in order, with only so many running at once. An error cancels the rest."""
    queue, results = enumerate(items), dict[int, T]()

    async def work() -> None:
        for place, item in queue:
            results[place] = await job(item)

    running = [asyncio.ensure_future(work()) for _ in range(at_once)]
    try:
        await asyncio.gather(*running)
    finally:
        for each in running:
            each.cancel()
    return [results[place] for place in sorted(results)]


class LocalPool:
    """One solver process for each core. A process that dies loses no other work."""

    def __init__(self) -> None:
        self.count: int = loky.cpu_count()
        self._alone = asyncio.Lock()

    async def run(self, function: Callable[..., T], args: tuple[Any, ...]) -> tuple[T, float]:
        """The result and its CPU seconds.

        A crash fails all the work in a pool. So work that fails twice is run alone, to see whether it is the cause.
        """
        for _ in range(_SHARED_TRIES):
            with suppress(BrokenExecutor):
                return await _run_in(self.count, "shared", function, args)
        async with self._alone:
            return await _run_in(1, "alone", function, args)


def retire_workers(*, kill: bool = False) -> None:
    """Later work goes to new processes. The old ones finish what they have, which can take seconds, unless killed."""
    while _POOLS:
        pool: Any = _POOLS.popitem()[1]
        pool.shutdown(wait=kill, kill_workers=kill)


async def _run_in(size: int, use: str, function: Callable[..., T], args: tuple[Any, ...]) -> tuple[T, float]:
    try:
        with _tracker_environment():
            pool = _POOLS[use] = _POOLS.get(use) or _new_pool(size)
            work = pool.submit(call_timed, function, args)
        return await asyncio.wrap_future(work)
    except BrokenExecutor:
        if _POOLS.get(use) is pool:
            del _POOLS[use]
        raise


def _new_pool(size: int) -> Executor:
    """A loky pool, because unlike the standard one it needs no `__main__` guard in a user's script."""
    pool: Executor = loky.ProcessPoolExecutor(
        size, timeout=_IDLE_EXIT_S, initializer=_start_worker, initargs=(os.getpid(),), env=_ENVIRONMENT
    )
    # Inside a multiprocessing child, exit would otherwise wait for the idle workers to time out.
    Finalize(None, pool.shutdown, exitpriority=20)
    return pool


@contextmanager
def _tracker_environment() -> Iterator[None]:
    """Sets variables for loky's resource tracker, which inherits this process's environment, not the workers'."""
    before = {name: os.environ[name] for name in (*_SAFE_PATH, "PYTHONWARNINGS") if name in os.environ}
    filters = ",".join(filter(None, [before.get("PYTHONWARNINGS"), _QUIET_TRACKER]))
    os.environ.update(changed := _SAFE_PATH | before | {"PYTHONWARNINGS": filters})
    try:
        yield
    finally:
        for name in changed.keys() - before.keys():
            os.environ.pop(name, None)
        os.environ.update(before)


def _start_worker(coordinator_pid: int) -> None:
    gc.set_threshold(*THRESHOLDS)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the coordinator's to handle
    os.dup2(2, 1)  # what a solver prints must not reach the results on standard output
    if os.getppid() == coordinator_pid:  # on Windows a launcher may stand between
        threading.Thread(target=_exit_with, args=(coordinator_pid,), daemon=True).start()


def _exit_with(coordinator_pid: int) -> None:
    """Ends this worker once its parent is gone, so that kill -9 leaves no workers behind."""
    while os.getppid() == coordinator_pid:
        time.sleep(0.5)
    os._exit(1)
