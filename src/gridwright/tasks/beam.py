"""Beam search over any task that offers candidates. The `beam` graph and the review of failures both use it."""

import asyncio
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol, runtime_checkable

from gridwright.tasks.protocol import Attempt, Compute, State, Task
from gridwright.tasks.records import Step

Plan = tuple[Any, ...]  # of proposals
_CANDIDATES_TRIED = 8


class Position(Protocol):
    """A state in a search. Searching from it does not change it."""

    @property
    def width(self) -> int:
        """How many lines of play a search keeps, which depends on what each costs."""

    async def branches(self, slots: int) -> Sequence["BeamNode"]:
        """The promising proposals, given that `slots` are left."""

    async def winning_part(self, plan: Plan, *, by_verdict: bool = False) -> Plan | None:
        """The plan up to its first success, if any. This may be an estimate, unless `by_verdict`."""


class BeamNode(NamedTuple):
    proposal: Any
    score: float  # of the position after it; higher is better
    solves: bool
    position: Position
    key: Hashable  # the same for branches that lead to the same state


@runtime_checkable
class LooksAhead(Protocol):
    """A state that has a faster search than replaying the case. Its positions must read no label."""

    def position(self, compute: Compute) -> Position: ...


class BeamPath(NamedTuple):
    plan: Plan
    score: float
    solves: bool


async def beam_search(start: Position, slots: int, width: int | None = None) -> BeamPath:
    """The first line found that reaches the goal within the slots or, failing that, the one that scores highest."""
    best, seen = BeamPath((), float("-inf"), False), set[Hashable]()
    beam: list[tuple[Plan, Position]] = [((), start)]
    for left in range(slots, 0, -1):
        expanded = await asyncio.gather(*(position.branches(left) for _, position in beam))
        children = [(plan, branch) for (plan, _), branches in zip(beam, expanded, strict=True) for branch in branches]
        beam = []
        for plan, branch in sorted(children, key=lambda child: (not child[1].solves, -child[1].score)):
            if branch.solves or branch.score > best.score:
                best = BeamPath((*plan, branch.proposal), branch.score, branch.solves)
            if branch.solves:
                return best
            if branch.key not in seen and len(beam) < (width or start.width):
                seen.add(branch.key)
                beam.append(((*plan, branch.proposal), branch.position))
    return best


async def plan_ahead(task: Task, case_id: str, state: State, steps: Sequence[Step], compute: Compute) -> Plan:
    """Searches on a graph's behalf from the state after these steps. It reads no label, and may find nothing."""
    slots = task.slots - len(steps)
    if isinstance(state, LooksAhead):
        line = await beam_search(state.position(compute), slots)
        return line.plan if line.solves else ()
    # Without the verdict, the line that scores highest is the best guess at the goal.
    start = Replayed(task, case_id, compute, submitted(task, steps), reads_verdicts=False)
    return (await beam_search(start, slots)).plan


def submitted(task: Task, steps: Sequence[Step]) -> Plan:
    """The proposals of these steps that reached the task."""
    reached = [step.proposal for step in steps if step.proposal is not None and not step.ruled_out]
    return tuple(map(task.proposal_type.model_validate, reached))


@dataclass(frozen=True)
class Replayed:
    """A position that works for any task: it begins the case anew and submits the same proposals again."""

    task: Task
    case_id: str
    compute: Compute
    played: Plan = ()
    # A verdict may rest on a label. A graph's search must not tell it, and goes by scores and previews alone.
    reads_verdicts: bool = True
    width: int = 8
    succeeded: bool = False  # an attempt takes no proposal after its success
    _copy: Callable[[], Attempt] | None = None  # gives an attempt that has played `played` already

    async def attempt(self) -> Attempt:
        if self._copy:
            return self._copy()
        # A task may offer a start that skips the work which only prompts need.
        begin = getattr(self.task, "begin_for_search", self.task.begin)
        attempt: Attempt = await begin(self.case_id, self.compute)
        for proposal in self.played:
            await attempt.submit(proposal)
        return attempt

    async def along(self, steps: Sequence[Step]) -> list["Replayed"]:
        """This position, and the one after each of these steps."""
        positions, attempt = [self], None
        for step in steps:
            attempt, plan = attempt or await self.attempt(), submitted(self.task, [step])
            for proposal in plan:
                await attempt.submit(proposal)
            positions.append(positions[-1]._after(plan, attempt))
        return positions

    def _after(self, plan: Plan, attempt: Attempt, *, succeeded: bool = False) -> "Replayed":
        """`attempt` has just played the plan. Without a copy of it, every look at a late slot replays all the rest."""
        copy = attempt.copy_for_search().copy_for_search if hasattr(attempt, "copy_for_search") else None
        return replace(self, played=(*self.played, *plan), succeeded=succeeded, _copy=copy)

    async def branches(self, slots: int) -> list[BeamNode]:
        if self.succeeded:
            return []
        state, branches = (await self.attempt()).state, []
        candidates = (await state.candidates())[:_CANDIDATES_TRIED]
        failing = [not self.reads_verdicts and (await state.check(each.proposal)).fails for each in candidates]
        for (proposal, score), fails in zip(candidates, failing, strict=True):
            attempt = await self.attempt()
            verdict = await attempt.submit(proposal)
            if verdict.applied or verdict.success or not self.reads_verdicts:
                # A task whose previews never fail has none, so one that passes counts only beside one that fails.
                solves = verdict.success if self.reads_verdicts else any(failing) and not fails
                after = self._after((proposal,), attempt, succeeded=verdict.success)
                # The same proposals in another order are taken for the same state if they score the same.
                moves = [each.model_dump_json() for each in after.played]
                key = tuple(moves if score is None else sorted(moves)), score
                branches.append(BeamNode(proposal, score or 0.0, solves, after, key))
        return branches

    async def winning_part(self, plan: Plan, *, by_verdict: bool = False) -> Plan | None:
        attempt = await self.attempt()
        for length, proposal in enumerate(plan, 1):
            if (await attempt.submit(proposal)).success:
                return plan[:length]
        return None
