"""The one executor to which all solver work goes, with a cache that episodes share."""

import asyncio
from collections import OrderedDict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any, Protocol, TypeVar

from gridwright.sweep.cluster import connect
from gridwright.sweep.local_pool import LocalPool

T = TypeVar("T")

CACHED_RESULTS = 2048


class Pool(Protocol):
    count: int

    async def run(self, function: Callable[..., T], args: tuple[Any, ...]) -> tuple[T, float]:
        """The result and its CPU seconds."""


class Workers:
    """Implements the tasks' `Compute`, on this machine's cores unless given a pool. Make one for each event loop."""

    def __init__(self, pool: Pool | None = None) -> None:
        self._pool = pool or LocalPool()
        self.count = self._pool.count
        self._results: OrderedDict[tuple[Any, ...], asyncio.Future[tuple[Any, float]]] = OrderedDict()

    async def __call__(self, function: Callable[..., T], /, *args: Any, cache: bool = True) -> T:
        result, _ = await self.timed(function, *args, cache=cache)
        return result

    async def timed(self, function: Callable[..., T], /, *args: Any, cache: bool = True) -> tuple[T, float]:
        """The result and its CPU seconds. A cached result reports what it first cost."""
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
