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
    id: str
    digest: str  # changes whenever the case's content does
    tags: Mapping[str, str]  # such as grid and difficulty: for reports, never for agents


@dataclass(frozen=True)
class Verdict:
    """What the solver decided about one proposal. Agents see `outcome`, `detail` and `measures`."""

    outcome: str
    success: bool = False
    applied: bool = False  # the state changed
    detail: str = ""
    measures: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Check:
    """The result of checking a proposal in advance. A check spends no slot and reads no label."""

    valid: bool
    reason: str = ""
    fails: bool = False  # valid, but a preview shows that it does not solve
    report: Mapping[str, Any] = field(default_factory=dict)


class Candidate(NamedTuple):
    proposal: Any
    score: float | None  # how good things stand after it, on one scale for the whole case; higher is better


class State(Protocol):
    """The public side of an episode. It is all that roles, templates and tools are given.

    A state may also have `parse(text)`, which then reads plain-text replies in place of the task's.
    """

    @property
    def compute(self) -> Compute:
        """The episode's workers, on its clock, for tools that serve any task."""

    async def check(self, proposal: Any) -> Check: ...

    async def candidates(self, *, scored: bool = True) -> Sequence[Candidate]:
        """The legal proposals, best first if scored. Called only if the task `offers_candidates`."""


class Attempt(Protocol):
    """The task's own record of one episode."""

    @property
    def state(self) -> State: ...

    async def submit(self, proposal: Any) -> Verdict: ...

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
    name: str
    slots: int
    proposal_type: type[BaseModel]  # flat, with no unions, so that every provider takes it as a tool
    answer_fields: Mapping[str, Any]  # more pydantic fields for each role that proposes
    offers_candidates: bool
    data_name: str
    cases: Sequence[Case]
    options: Mapping[str, Any]  # with the defaults filled in
    stamps: Mapping[str, str]  # data, solver and actions
    notices: Sequence[str]  # what the user should be told about the data

    def parse(self, text: str) -> Sequence[Any]:
        """The proposals in a plain-text reply. Raises ValueError, saying what is wrong, if there is none."""

    async def begin(self, case_id: str, compute: Compute) -> Attempt: ...

    def reference(self, case_id: str) -> Sequence[Any]:
        """A submission that succeeds. Only the oracle calls this, and the review once an episode is over."""
