"""The board: what tools and graphs can see of a running episode."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, cast

from gridwright.tasks.protocol import Candidate, Check, State
from gridwright.tasks.records import Step
from gridwright.tasks.referee import Referee

StateT = TypeVar("StateT", bound=State)


@dataclass(eq=False, repr=False)
class Board(Generic[StateT]):
    """What a tool set can see of a running episode. Nothing here submits a proposal or shows the reference answer."""

    _referee: Referee

    @property
    def state(self) -> StateT:
        """The task's state now. Read it inside a tool, as it moves on with each applied step."""
        return cast(StateT, self._referee.attempt.state)

    @property
    def steps(self) -> Sequence[Step]:
        """The proposals so far, with their verdicts."""
        return [step.model_copy(deep=True) for step in self._referee.steps]

    @property
    def slots_left(self) -> int:
        """How many more proposals may be submitted."""
        return self._referee.slots_left

    def rule_out(self, proposal: Any, reason: str) -> None:
        """Makes a proposal invalid until the state changes, and tells the roles why."""
        self._referee.rule_out(proposal, reason)

    def why_ruled_out(self, proposal: Any) -> str | None:
        """The reason that a proposal is ruled out in this state, or None if it is not."""
        return self._referee.why_ruled_out(proposal)

    async def check(self, proposal: Any) -> Check:
        """Checks a proposal without submitting it. This costs no slot and uses no reference answer."""
        if reason := self.why_ruled_out(proposal):
            return Check(valid=False, reason=reason)
        return await self.state.check(proposal)

    async def candidates(self, *, scored: bool = True) -> list[Candidate]:
        """The legal proposals that are not ruled out, best first if scored."""
        return [each for each in await self.state.candidates(scored=scored) if not self.why_ruled_out(each.proposal)]
