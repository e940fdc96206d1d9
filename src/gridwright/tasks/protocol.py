"""What the engine needs from a task. The `load` function in the task's declaration returns a `Task`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypeVar, runtime_checkable

from pydantic import BaseModel

from gridwright.tasks.records import Hindsight, Step, Turn

T = TypeVar("T")

INVALID_ACTION = "INVALID_ACTION"
MALFORMED_OUTPUT = "MALFORMED_OUTPUT"
FLAGGED = "flagged"  # the tag that says why a case is faulty, and so leaves it out of the success rate


class Compute(Protocol):
    """Runs a package function on plain data in a worker.

    With `cache`, the arguments must be hashable and the result is shared between episodes.
    """

    async def __call__(self, function: Callable[..., T], /, *args: Any, cache: bool = True) -> T: ...


class Case(NamedTuple):
    """One problem of a task, as the task lists it.

    Attributes:
        id: Its name, which is unique within the task.
        digest: A hash that changes whenever its content does.
        tags: Facts for reports, such as its difficulty. Agents never see them.
    """

    id: str
    digest: str
    tags: Mapping[str, str]


@dataclass(frozen=True)
class Verdict:
    """What the solver decided about one proposal. Agents see `outcome`, `detail` and `measures`.

    Attributes:
        outcome: A short name for the result, such as `WRONG`.
        success: Whether the case is now solved, which ends the episode.
        applied: Whether the proposal changed the state.
        detail: An explanation for the agent.
        measures: Numbers that describe the result, by name.
    """

    outcome: str
    success: bool = False
    applied: bool = False
    detail: str = ""
    measures: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Check:
    """The result of checking a proposal in advance. A check spends no slot and reads no label.

    Attributes:
        valid: Whether the proposal is legal.
        reason: What is wrong with it, if anything.
        fails: Whether it is legal, but a preview shows that it does not solve.
        report: What the preview showed.
    """

    valid: bool
    reason: str = ""
    fails: bool = False
    report: Mapping[str, Any] = field(default_factory=dict)


class Candidate(NamedTuple):
    """A legal proposal that a task offers to a search.

    Attributes:
        proposal: An instance of the task's proposal class.
        score: How good things stand after it, on one scale for the whole case. Higher is better. None if it was not
            scored.
    """

    proposal: Any
    score: float | None


class State(Protocol):
    """The public side of an episode. It is all that roles, templates and tools are given.

    A state may also have `parse(text)`, which then reads plain-text replies in place of the task's.
    """

    @property
    def compute(self) -> Compute:
        """The episode's workers, on its clock, for tools that serve any task."""

    async def check(self, proposal: Any) -> Check:
        """Check a proposal without submitting it or reading the label."""

    async def candidates(self, *, scored: bool = True) -> Sequence[Candidate]:
        """The legal proposals, best first if scored. Called only if the task `offers_candidates`."""


class Attempt(Protocol):
    """The task's own record of one episode."""

    @property
    def state(self) -> State:
        """The state now, built without the label."""

    async def submit(self, proposal: Any) -> Verdict:
        """Judge a proposal, and apply it if the task allows that."""

    async def conclude(self) -> Mapping[str, Any]:
        """The task's own fields of the stored episode."""


@runtime_checkable
class LooksBack(Protocol):
    """An attempt that rates its own steps afterwards. Others are rated from verdicts and candidates' scores."""

    async def look_back(self, steps: Sequence[Step], turns: Sequence[Turn], compute: Compute) -> Hindsight:
        """Called once the episode is over. This `compute` is off the episode's clock."""


@runtime_checkable
class HasReplySchema(Protocol):
    """A task that has a JSON form of its own for plain-text replies, which the model setting `json_schema` sends."""

    def reply_schema(self, *, exact: bool) -> dict[str, Any] | None:
        """The schema of a reply that `parse` reads, taking null as absent. None leaves it to the proposal type.

        With `exact` the server compiles a grammar, so the schema may be large and have unions and open tables.
        """


class Task(Protocol):
    """What a task in a package must provide. For a task in one file, use `SimpleTask` instead.

    Attributes:
        name: The task's name, which must be that of its entry point.
        slots: How many proposals an episode may make.
        proposal_type: A pydantic class. It must be flat and have no unions, so that every provider accepts it.
        answer_fields: More pydantic fields for the answer of each role that proposes.
        offers_candidates: Whether its states can list their legal proposals.
        data_name: The corpus's name.
        cases: Its cases.
        options: Its options, with the defaults filled in.
        stamps: Versions or hashes for `data`, `solver` and `actions`. Results are pooled only if these agree.
        notices: What the user should be told about the data.
    """

    name: str
    slots: int
    proposal_type: type[BaseModel]
    answer_fields: Mapping[str, Any]
    offers_candidates: bool
    data_name: str
    cases: Sequence[Case]
    options: Mapping[str, Any]
    stamps: Mapping[str, str]
    notices: Sequence[str]

    def parse(self, text: str) -> Sequence[Any]:
        """The proposals in a plain-text reply. Raises ValueError, saying what is wrong, if there is none."""

    async def begin(self, case_id: str, compute: Compute) -> Attempt:
        """Start a new attempt at a case. `await compute(function, *args)` runs a function in a solver process."""

    def reference(self, case_id: str) -> Sequence[Any]:
        """A submission that succeeds. Only the oracle calls this, and the review once an episode is over."""
