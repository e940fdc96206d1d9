"""A run's money. Each call sets aside the most that it could cost, so the cap holds with calls in flight."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from gridwright.episode.budget import RunSuspended


class Wallet:
    def __init__(self, cap_usd: float | None = None, spent_usd: float = 0.0) -> None:
        self.cap_usd, self.spent_usd = cap_usd, spent_usd
        self.unpriced_calls = 0
        self._reserved_usd: list[float] = []
        self._turn, self._released = asyncio.Lock(), asyncio.Event()

    @asynccontextmanager
    async def reserving(self, most_usd: float) -> AsyncIterator[None]:
        """Waits while calls in flight hold the money that is left. Call `pay` before leaving."""
        async with self._turn:
            while self.cap_usd is not None and most_usd and self._committed_usd + most_usd > self.cap_usd:
                if not any(self._reserved_usd):
                    raise RunSuspended(
                        f"${self.spent_usd:.4f} of the ${self.cap_usd:g} allowed is spent, and the next call could"
                        f" cost up to ${most_usd:.4f}. Raise --max-cost to go on."
                    )
                self._released.clear()
                await self._released.wait()
            self._reserved_usd.append(most_usd)
        try:
            yield
        finally:
            self._reserved_usd.remove(most_usd)
            self._released.set()

    def pay(self, cost_usd: float | None) -> None:
        self.spent_usd += cost_usd or 0.0
        self.unpriced_calls += cost_usd is None

    @property
    def _committed_usd(self) -> float:
        return self.spent_usd + sum(self._reserved_usd)
