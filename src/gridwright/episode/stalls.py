"""A clock that stands still while the event loop does, so that a busy machine does not pass for a slow provider."""

import asyncio
import time

_TICK_S = 0.05
_SHORTEST_STALL_S = 0.1


class StallFreeClock:
    """Make it inside the running loop."""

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
