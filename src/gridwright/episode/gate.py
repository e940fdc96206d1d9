"""How many calls one provider is sent at once, and when it is sent none."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

MAX_IN_FLIGHT = 1000  # the clients' connection pools hold this many, and a wait there would pass for latency
_CUT = 0.7
_LEAST_GROWTH = 0.1  # for each answer, so that the limit is back soon after a long outage


class Gate:
    """The limit falls when the provider throttles, and creeps up again with each answer."""

    def __init__(self) -> None:
        self.limit = float(MAX_IN_FLIGHT)
        self.in_flight = 0
        self.has_replied = False  # with anything, even an error
        self.answered_at_s = self._cut_at_s = self._opens_at_s = float("-inf")
        self.closed_because: str | None = None
        self._closed, self._room = asyncio.Event(), asyncio.Event()
        self._turn = asyncio.Lock()  # first come, first served

    @asynccontextmanager
    async def passing(self) -> AsyncIterator[None]:
        """Waits for a place. Once the gate is closed nobody waits, so check `closed_because` inside."""
        async with self._turn:
            while not self.closed_because:
                if (pause_s := self._opens_at_s - time.monotonic()) > 0:
                    await self.sleep(pause_s)
                elif self.in_flight >= int(self.limit):
                    self._room.clear()
                    await self._room.wait()
                else:
                    break
            self.in_flight += 1
        try:
            yield
        finally:
            self.in_flight -= 1
            self._room.set()

    async def sleep(self, seconds: float) -> None:
        """Ends early if the gate is closed."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._closed.wait(), seconds)

    def answered(self) -> None:
        self.has_replied, self.answered_at_s = True, time.monotonic()
        self.limit = min(self.limit + max(1 / self.limit, _LEAST_GROWTH), MAX_IN_FLIGHT)

    def throttled(self, sent_at_s: float) -> None:
        """Call it while still passing. Calls that were sent before the last cut tell nothing new."""
        if sent_at_s >= self._cut_at_s:
            self.limit, self._cut_at_s = max(min(self.limit, self.in_flight) * _CUT, 1.0), time.monotonic()

    def pause(self, seconds: float) -> None:
        self._opens_at_s = max(self._opens_at_s, time.monotonic() + seconds)

    def close(self, reason: str) -> None:
        self.closed_because = self.closed_because or reason
        self._closed.set()
        self._room.set()
