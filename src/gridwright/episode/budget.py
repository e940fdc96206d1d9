"""An episode's limits other than its slots, and the meter that runs against them."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

from pydantic import Field

from gridwright.episode.records import Status
from gridwright.episode.tokens import Tokens
from gridwright.files import Settings
from gridwright.tasks.protocol import Compute

T = TypeVar("T")


class Limits(Settings):
    time_s: float = Field(1200.0, gt=0)  # provider latency and solver CPU time
    tool_calls: int = Field(8, ge=0)  # in one turn, after which the role must answer


class EpisodeEnded(Exception):
    """Ends an episode at once, with a status."""

    def __init__(self, status: Status, reason: str) -> None:
        super().__init__(reason)
        self.status = status


class TimedCompute(Protocol):
    def __call__(self, function: Callable[..., T], /, *args: Any, cache: bool = True) -> Awaitable[tuple[T, float]]:
        """Like `Compute`, with the CPU seconds beside the result."""


@dataclass
class Meter:
    limits: Limits
    clock_s: float = 0.0
    tokens: Tokens = field(default_factory=Tokens)
    cost_usd: float | None = 0.0
    truncations: int = 0

    def charge(self, tokens: Tokens, cost_usd: float | None, latency_s: float) -> None:
        self.tokens += tokens
        self.cost_usd = None if cost_usd is None or self.cost_usd is None else self.cost_usd + cost_usd
        self.clock_s += latency_s

    def charging(self, timed_compute: TimedCompute) -> Compute:
        """A `Compute` whose CPU time goes on this clock."""

        async def compute(function: Callable[..., T], /, *args: Any, cache: bool = True) -> T:
            result, cpu_s = await timed_compute(function, *args, cache=cache)
            self.clock_s += cpu_s
            return result

        return compute

    def check(self) -> None:
        """Called before anything that costs."""
        if self.clock_s >= self.limits.time_s:
            raise EpisodeEnded("TIMEOUT", f"the time limit of {self.limits.time_s:g} s was reached")
