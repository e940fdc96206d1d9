"""A run's money. Each call sets aside the most that it could cost, so the cap holds with calls in flight."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import NamedTuple

from gridwright.episode.budget import RunSuspended


class Spend(NamedTuple):
    spent_usd: float = 0.0
    at_risk_usd: float = 0.0  # the most that calls could have cost whose bill we never saw


NOTHING_SPENT = Spend()


class Wallet:
    """`keep` stores the spend as it would stand if the process were killed now."""

    def __init__(
        self, cap_usd: float | None, spend: Spend = NOTHING_SPENT, keep: Callable[[Spend], None] = lambda _: None
    ) -> None:
        self.cap_usd, self._keep, self._kept = cap_usd, keep, spend
        self.spent_usd, self._at_risk_usd = spend
        self.unpriced_calls = 0
        self._reserved_usd: list[float] = []
        self._turn, self._released = asyncio.Lock(), asyncio.Event()

    @asynccontextmanager
    async def reserving(self, most_usd: float) -> AsyncIterator[None]:
        """Waits while calls in flight hold the money that is left. Call `pay` or `write_off` before leaving."""
        async with self._turn:
            while self.cap_usd is not None and most_usd and sum(self._spend) + most_usd > self.cap_usd:
                if not any(self._reserved_usd):
                    raise RunSuspended(self._why_empty(most_usd))
                self._released.clear()
                await self._released.wait()
            self._reserved_usd.append(most_usd)
        try:
            self._store()
            yield
        except asyncio.CancelledError:
            self.write_off(most_usd)
            raise
        finally:
            self._reserved_usd.remove(most_usd)
            self._released.set()
            self._store()

    def pay(self, cost_usd: float) -> None:
        self.spent_usd += cost_usd

    def write_off(self, most_usd: float) -> None:
        """For a call that the provider may bill, though we cannot tell for how much."""
        self._at_risk_usd += most_usd

    @property
    def _spend(self) -> Spend:
        return Spend(self.spent_usd, self._at_risk_usd + sum(self._reserved_usd))

    def _store(self) -> None:
        if (spend := self._spend) != self._kept:
            self._keep(spend)
            self._kept = spend

    def _why_empty(self, most_usd: float) -> str:
        unseen = f" Calls whose bill was never seen could have cost ${self._at_risk_usd:.4f} more."
        return (
            f"${self.spent_usd:.4f} of the ${self.cap_usd:g} allowed is spent, and the next call could cost up to"
            f" ${most_usd:.4f}.{unseen if self._at_risk_usd else ''} Raise --max-cost to go on."
        )
