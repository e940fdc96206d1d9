"""The run's spending cap, each provider's rate limiter, the pacing of episodes, and the clock that measures latency."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from gridwright.store.queue import Spend
from gridwright.tasks.endings import RunSuspended

MAX_IN_FLIGHT = 1000  # the clients' connection pools hold this many, and a wait there would pass for latency
_THROTTLE_FACTOR = 0.7
_LEAST_GROWTH = 0.1  # for each answer, so that the limit is back soon after a long outage
_EPISODES_IN_STEP = 16  # with fewer, each call takes more CPU time
_LOOP_PASSES_TO_A_REQUEST = 16  # about what an episode needs to run a tool and send its next request
_TICK_S = 0.05
_SHORTEST_STALL_S = 0.1


class SpendCap:
    """A run's cost limit. Each call first reserves its worst-case cost, so concurrent calls cannot pass the limit.

    `spend` is two sums in USD: what was spent, and what is at risk, which is the most that calls with no known bill
    could have cost. `save` is given both whenever they change, with calls in flight counted as at risk.
    """

    def __init__(
        self, cap_usd: float | None, spend: Spend = (0.0, 0.0), save: Callable[[Spend], None] = lambda _: None
    ) -> None:
        self.cap_usd, self._save, self._saved = cap_usd, save, spend
        self.spent_usd, self._at_risk_usd = spend
        self.unpriced_calls = 0
        self._reserved_usd: list[float] = []
        self._queue, self._released = asyncio.Lock(), asyncio.Event()

    @asynccontextmanager
    async def reserving(self, most_usd: float) -> AsyncIterator[None]:
        """Reserve money for a call, waiting while other calls hold it. Call `pay` or `write_off` before leaving."""
        async with self._queue:
            while self.cap_usd is not None and most_usd and sum(self._spend) + most_usd > self.cap_usd:
                if not any(self._reserved_usd):
                    raise RunSuspended(self._exhausted_message(most_usd))
                self._released.clear()
                await self._released.wait()
            self._reserved_usd.append(most_usd)
        try:
            self._save_if_changed()
            yield
        except asyncio.CancelledError:
            self.write_off(most_usd)
            raise
        finally:
            self._reserved_usd.remove(most_usd)
            self._released.set()
            self._save_if_changed()

    def pay(self, cost_usd: float) -> None:
        self.spent_usd += cost_usd

    def write_off(self, most_usd: float) -> None:
        """Count money as at risk, for a call that may be billed an unknown amount."""
        self._at_risk_usd += most_usd

    @property
    def _spend(self) -> Spend:
        return self.spent_usd, self._at_risk_usd + sum(self._reserved_usd)

    def _save_if_changed(self) -> None:
        if (spend := self._spend) != self._saved:
            self._save(spend)
            self._saved = spend

    def _exhausted_message(self, most_usd: float) -> str:
        unseen = f" Calls whose bill was never seen could have cost ${self._at_risk_usd:.4f} more."
        return (
            f"${self.spent_usd:.4f} of the ${self.cap_usd:g} allowed is spent, and the next call could cost up to"
            f" ${most_usd:.4f}.{unseen if self._at_risk_usd else ''} Raise --max-cost to go on."
        )


class RateLimiter:
    """Limits the concurrent calls to a provider. The limit falls when it throttles, and rises with each answer."""

    def __init__(self) -> None:
        self.limit = float(MAX_IN_FLIGHT)
        self.in_flight = 0
        self.has_replied = False  # with anything, even an error
        self.answered_at_s = self._lowered_at_s = self._opens_at_s = float("-inf")
        self.closed_because: str | None = None
        self._closed, self._room = asyncio.Event(), asyncio.Event()
        self._queue = asyncio.Lock()  # first come, first served

    @asynccontextmanager
    async def admit(self) -> AsyncIterator[None]:
        """Wait until a call may start. A closed limiter lets every call in, so check `closed_because` inside."""
        async with self._queue:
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
        """Sleep, but wake early if the limiter is closed."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._closed.wait(), seconds)

    def answered(self) -> None:
        self.has_replied, self.answered_at_s = True, time.monotonic()
        self.limit = min(self.limit + max(1 / self.limit, _LEAST_GROWTH), MAX_IN_FLIGHT)

    def throttled(self, sent_at_s: float) -> None:
        """Lower the limit, unless it was already lowered after this call was sent. Call it inside `admit`."""
        if sent_at_s >= self._lowered_at_s:
            self.limit = max(min(self.limit, self.in_flight) * _THROTTLE_FACTOR, 1.0)
            self._lowered_at_s = time.monotonic()

    def pause(self, seconds: float) -> None:
        self._opens_at_s = max(self._opens_at_s, time.monotonic() + seconds)

    def close(self, reason: str) -> None:
        self.closed_because = self.closed_because or reason
        self._closed.set()
        self._room.set()


class Turnstile:
    """Lets episodes go on a few at a time, first come, first served.

    The event loop would otherwise advance hundreds in step, so that none sends its next request until all are ready
    to. Their replies would then come back together, and the provider and this process would take turns to be idle.
    """

    def __init__(self) -> None:
        self._places = asyncio.Semaphore(_EPISODES_IN_STEP)

    async def wait(self) -> None:
        await self._places.acquire()
        self._free_place_after(_LOOP_PASSES_TO_A_REQUEST)

    def _free_place_after(self, n_passes: int) -> None:
        """Counts passes of the loop and waits for no event, so that a slow tool or graph holds up nobody else."""
        if n_passes:
            asyncio.get_running_loop().call_soon(self._free_place_after, n_passes - 1)
        else:
            self._places.release()


class StallFreeClock:
    """A clock that leaves out event loop stalls, so that a busy machine does not look like a slow provider."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._stalled_s, self._due_s = 0.0, time.monotonic()
        self._tick()

    def now_s(self) -> float:
        return time.monotonic() - self._stalled_s - self._overdue_s()

    def _overdue_s(self) -> float:
        late_s = time.monotonic() - self._due_s
        return late_s if late_s >= _SHORTEST_STALL_S else 0.0

    def _tick(self) -> None:
        self._stalled_s += self._overdue_s()
        self._due_s = time.monotonic() + _TICK_S
        self._loop.call_later(_TICK_S, self._tick)
