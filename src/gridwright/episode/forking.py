"""The start of a stored episode, and how a forked episode gets through it without paying."""

import random
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from gridwright.episode.episode import Episode
from gridwright.episode.parts import Submission
from gridwright.llm.meter import Meter, judging
from gridwright.store import conventions as keys
from gridwright.store.records import Entry, Span
from gridwright.store.tracing import Tracing
from gridwright.tasks.endings import EpisodeSuspended
from gridwright.tasks.records import Outcome, Step, Tokens, Turn

GIVEN = "given"  # the role on a step that the user proposed


@dataclass(frozen=True)
class Prefix:
    """What an episode did up to one of its verdicts."""

    steps: Sequence[Step]
    turns: Sequence[Turn]
    spans: Sequence[Span]  # all that had started by then

    @classmethod
    def of(cls, outcome: Outcome, spans: Sequence[Span], n_steps: int) -> Self:
        end_ns = max((span.end_ns for span in spans if verdict_slot(span) == n_steps), default=0)
        # A verdict may start within the clock's resolution of the last one's end.
        started = [span for span in spans if span.start_ns < end_ns or 0 < (verdict_slot(span) or 0) <= n_steps]
        return cls(outcome.steps[:n_steps], [turn for turn in outcome.turns if turn.slot <= n_steps], started)

    @property
    def model_calls(self) -> list[Span]:
        return [span for span in self.spans if keys.LATENCY_S in span.attributes and _is(span, "chat")]

    def charge(self, meter: Meter) -> None:
        """Counts its model calls on a meter."""
        for used in (span.attributes for span in self.model_calls):
            read, write = used.get(keys.CACHE_READ_TOKENS, 0), used.get(keys.CACHE_WRITE_TOKENS, 0)
            fresh, output = used.get(keys.INPUT_TOKENS, 0) - read - write, used.get(keys.OUTPUT_TOKENS, 0)
            tokens = Tokens(input=fresh, cache_read=read, cache_write=write, output=output)
            meter.charge(tokens, used.get(keys.COST_USD), used[keys.LATENCY_S])


def verdict_slot(span: Span) -> int | None:
    return span.attributes.get(keys.SLOT) if _is(span, "verdict") else None


def _is(span: Span, operation: str) -> bool:
    return span.attributes.get(keys.OPERATION) == operation


class NoStoredReply(EpisodeSuspended):
    """A graph that was replaying an episode made a request that the episode never made."""


@dataclass(frozen=True)
class ReplayGraph:
    """Starts a fork by having the graph play the prefix again, from stored replies, so that it remembers it."""

    entries: Mapping[str, Entry]  # by journal key
    n_steps: int
    repeat: int  # of the stored episode
    may_pay: bool = True  # False when only testing whether the graph repeats the prefix

    async def __call__(self, episode: Episode) -> None:
        def refuse_too_early() -> None:
            if not self.may_pay or len(episode._referee.steps) < self.n_steps:
                problem = f"Before slot {self.n_steps + 1}, the graph made a request that the stored episode did not."
                episode._calls.note(refusal := NoStoredReply(problem))
                raise refusal

        episode.repeat = self.repeat  # which also seeds its random numbers
        episode._calls.journal.inherit(self.entries, refuse_too_early)


@dataclass(frozen=True)
class ReplaySteps:
    """Starts a fork by having the referee play the prefix and any given proposal. The graph goes on from there."""

    prefix: Prefix
    proposal: Any = None

    async def __call__(self, episode: Episode) -> None:
        with judging():
            await episode._referee.replay(self.prefix.steps)
        episode._turns.extend(turn.model_copy(deep=True) for turn in self.prefix.turns)
        self.prefix.charge(episode._calls.meter)
        _trace_again(self.prefix.spans, episode._calls.traces)
        episode.rng = random.Random(f"{episode.rng.random()} fork {len(self.prefix.steps)}")
        if self.proposal is not None:
            await episode.submit(Submission([self.proposal], GIVEN))


def _trace_again(spans: Sequence[Span], traces: Tracing) -> None:
    """Repeats stored spans under the current one, which takes the place of their root."""
    children = defaultdict[str | None, list[Span]](list)
    for span in spans:
        children[span.parent_id].append(span)

    def repeat_children(parent: Span) -> None:
        for span in children[parent.span_id]:
            operation, _, subject = span.name.partition(" ")
            replayed = {keys.REPLAYED: True} if _is(span, "chat") else {}
            with traces.span(operation, subject, span.attributes | replayed) as again:
                for event in span.events:
                    again.add_event(event["name"], event["attributes"])
                repeat_children(span)

    for root in children[None]:
        repeat_children(root)
