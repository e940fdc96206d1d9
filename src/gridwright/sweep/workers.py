"""Runs solver work in other processes, on this machine or a Dask cluster, with a cache that episodes share.

A worker's first job costs seconds of imports. So none starts until there is work that no cache can answer, and a short
run starts only as many as it has episodes.
"""

import asyncio
import gc
import os
import signal
import sys
from collections import OrderedDict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import asynccontextmanager, contextmanager, suppress
from multiprocessing.util import Finalize
from typing import Any, TypeVar

import loky

from gridwright.child_processes import end_with_parent
from gridwright.cpu_clock import call_timed
from gridwright.disk_cache import CacheEntry
from gridwright.sweep.cluster import Cluster, connect
from gridwright.sweep.gc_tuning import THRESHOLDS

T = TypeVar("T")
Item = TypeVar("Item")
Job = tuple[Callable[..., Any], tuple[Any, ...]]  # a function and its arguments

CACHED_RESULTS = 2048
_IDLE_EXIT_S = 60
_SHARED_TRIES = 2
_WORTH_ALL_CORES_S = 2.0  # of solver work, which is about what it costs to start a worker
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
        self._read_from_disk: Job | None = None
        self._is_needed = False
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
            result = self._results[key] = asyncio.ensure_future(self._recall_or_run(function, args))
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

    def expect(self, n_episodes: int) -> None:
        """Until the work proves long, starts no more workers than there are episodes to run, or else one."""
        if isinstance(self._pool, LocalPool):
            self._pool.size = max(min(n_episodes, self.count), 1)

    def warm_up(self) -> None:
        """Says that episodes will run. A job that the disk cache answers then also starts the workers' imports."""
        self._is_needed = True
        if isinstance(self._pool, LocalPool) and self._read_from_disk:
            self._pool.start_with(*self._read_from_disk)

    async def _recall_or_run(self, function: Callable[..., T], args: tuple[Any, ...]) -> tuple[T, float]:
        # A cluster's workers have other files than ours, so what they work out is not kept.
        entry = CacheEntry.of_call(function, args) if isinstance(self._pool, LocalPool) else None
        result: tuple[T, float] | None = entry.read() if entry else None
        if result:
            self._read_from_disk = function, args
            if self._is_needed:
                self.warm_up()
            return result
        result = await self._pool.run(function, args)
        if entry:
            entry.write(result)
        return result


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
    """Up to one solver process for each core. A process that dies loses no other work."""

    def __init__(self) -> None:
        self.count: int = loky.cpu_count()
        self.size = self.count  # how many processes to start
        self._worked_s = 0.0
        self._alone = asyncio.Lock()

    def start_with(self, function: Callable[..., Any], args: tuple[Any, ...]) -> None:
        """If no process has started, starts each on this job. Nothing waits for the results."""
        for _ in range(0 if "shared" in _POOLS else self.size):
            with suppress(BrokenExecutor):  # real work will start another pool
                self._submit("shared", function, args)

    async def run(self, function: Callable[..., T], args: tuple[Any, ...]) -> tuple[T, float]:
        """The result and its CPU seconds.

        A crash fails all the work in a pool. So work that fails twice is run alone, to see whether it is the cause.
        """
        for _ in range(_SHARED_TRIES):
            with suppress(BrokenExecutor):
                return await self._run_in("shared", function, args)
        async with self._alone:
            return await self._run_in("alone", function, args)

    async def _run_in(self, use: str, function: Callable[..., T], args: tuple[Any, ...]) -> tuple[T, float]:
        pool = self._pool(use)
        try:
            result, cpu_s = await asyncio.wrap_future(self._submit(use, function, args))
        except BrokenExecutor:
            if _POOLS.get(use) is pool:
                del _POOLS[use]
            raise
        self._worked_s += cpu_s
        return result, cpu_s

    def _submit(self, use: str, function: Callable[..., T], args: tuple[Any, ...]) -> Future[tuple[T, float]]:
        pool: Any = self._pool(use)
        if use == "shared":  # loky starts the missing processes when work is submitted
            wanted = self.count if self._worked_s > _WORTH_ALL_CORES_S else self.size
            pool._max_workers = max(pool._max_workers, wanted)
        with _tracker_environment():
            work: Future[tuple[T, float]] = pool.submit(_work, function, args)
        return work

    def _pool(self, use: str) -> Executor:
        if use not in _POOLS:
            with _tracker_environment():
                _POOLS[use] = _new_pool(self.count)
        return _POOLS[use]


def retire_workers(*, kill: bool = False) -> None:
    """Later work goes to new processes. The old ones finish what they have, which can take seconds, unless killed."""
    while _POOLS:
        pool: Any = _POOLS.popitem()[1]
        pool.shutdown(wait=kill, kill_workers=kill)


def _new_pool(most: int) -> Executor:
    """A pool of one process that can grow. It is loky's, which needs no `__main__` guard in a user's script."""
    pool: Executor = loky.ProcessPoolExecutor(
        most, timeout=_IDLE_EXIT_S, initializer=_start_worker, initargs=(os.getpid(),), env=_ENVIRONMENT
    )
    pool._max_workers = 1  # type: ignore[attr-defined]  # loky's own way to resize waits for all work to end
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
    end_with_parent(coordinator_pid)


def _work(function: Callable[..., T], args: tuple[Any, ...]) -> tuple[T, float]:
    n_modules = len(sys.modules)
    result = call_timed(function, args)
    if len(sys.modules) > n_modules:
        gc.freeze()  # a library's objects live for good, and scanning them would slow each collection and the exit
    return result
