"""An episode's record, `Outcome`, and its parts. Reading them needs no solver and no model."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, computed_field

Status = Literal[
    "SUCCESS",
    "BUDGET_EXHAUSTED",
    "TIMEOUT",
    "LIMIT_REACHED",
    "LLM_FAILURE",
    "TOOL_FAILURE",
    "HARNESS_ERROR",
    "UNFINISHED",  # only from `rescore`: the new verdict leaves slots that were never played
]
UNSCORED: tuple[Status, ...] = ("TOOL_FAILURE", "HARNESS_ERROR", "UNFINISHED")  # shown, and tried again on resume

FaultKind = Literal[
    "text_only", "truncated", "malformed_call", "bad_answer", "unknown_tool", "bad_arguments", "tool_limit"
]


class Step(BaseModel):
    """One spent slot: a proposal and its verdict.

    Attributes:
        slot: Its number, from 1.
        role: The role that submitted it, if any.
        proposal: The proposal, or None if none could be read.
        outcome: The verdict's name, such as `INVALID_ACTION`.
        applied: Whether it changed the state.
        ruled_out: Whether it was refused without asking the task, because it had already failed on this state.
        detail: The verdict's explanation.
        measures: The numbers that the verdict reported.
    """

    model_config = ConfigDict(frozen=True)

    slot: int
    role: str | None
    proposal: dict[str, Any] | None
    outcome: str
    applied: bool = False
    ruled_out: bool = False
    detail: str = ""
    measures: dict[str, Any] = {}


class Fault(BaseModel):
    """A model's slip in the conversation, such as a malformed tool call. The model was told of it."""

    kind: FaultKind
    detail: str


class Shown(BaseModel):
    """What a tool told a role about one proposal, in the state at that turn."""

    proposal: dict[str, Any]
    gain: float | None = None
    solves: bool = False
    refuted: bool = False  # shown to be illegal, or to do no good


class ToolUse(BaseModel):
    name: str
    arguments: dict[str, Any]
    ok: bool
    shown: list[Shown] = []


class Turn(BaseModel):
    """One conversation with one role, from its prompt to its answer.

    Attributes:
        role: The role's name.
        slot: The slot that it was working on.
        tools_held: The names of the tools that it could call.
        n_model_calls: The number of model calls.
        tool_uses: Each tool call's `name` and `arguments`, and whether it was `ok`.
        faults: Each slip's `kind` and `detail`.
        answer: The role's answer.
        proposals: The proposals in that answer.
    """

    role: str
    slot: int
    tools_held: list[str] = []
    n_model_calls: int = 0
    tool_uses: list[ToolUse] = []
    faults: list[Fault] = []
    answer: dict[str, Any] | None = None
    proposals: list[dict[str, Any]] = []


def turns_for(step: Step, turns: Sequence[Turn]) -> list[int]:
    """Indices of the turns that proposed what a step submitted: at its slot, and after any REVISE decision."""
    backers: list[int] = []
    for index, turn in enumerate(turns):
        if turn.slot == step.slot and (turn.answer or {}).get("decision") == "REVISE":
            backers = []
        if turn.slot == step.slot and turn.proposals[:1] == [step.proposal]:
            backers.append(index)
    return backers


def turns_behind(step: Step, turns: Sequence[Turn]) -> list[int]:
    """Indices of the turns to blame for a step: those that proposed it, preferring the submitting role's own.

    A step that no turn proposed at its slot, such as a later move of a plan, is blamed on that role's latest turn.
    """
    backers = turns_for(step, turns)
    own = [index for index, turn in enumerate(turns) if turn.role == step.role and turn.slot <= step.slot]
    return [index for index in backers if index in own] or backers or own[-1:]


class Move(BaseModel):
    """A proposal, with how much the solver says it would gain from the state before a step."""

    proposal: dict[str, Any] | None  # None for a malformed step, or for a best answer that is not to be shown
    gain: float = 0.0
    solves: bool = False
    legal: bool = True
    facts: dict[str, Any] = {}  # for the task's own rules


class Offer(Move):
    """A move that a role proposed, whether or not it was submitted."""

    role: str
    turn: int  # its index among the episode's turns


class Regret(BaseModel):
    """Compares the move chosen at one step with the best that was available."""

    slot: int
    measure: str  # what gains are measured in, such as loadability
    noise: float = 0.0  # a smaller difference in gain means nothing
    chosen: Move
    best: Move
    offers: list[Offer] = []
    best_shown: Move | None = None  # the best that a tool showed the role that chose

    @computed_field  # type: ignore[prop-decorator]
    @property
    def regret(self) -> float:
        return 0.0 if self.chosen.solves else max(self.best.gain - self.chosen.gain, 0.0)


class Finding(BaseModel):
    """One failure mode that was found in an episode.

    Attributes:
        mode: The failure mode's name.
        role: The role to blame. None if nobody is to blame, or if several roles are.
        slot: Where it happened, counted from 1.
        evidence: What shows it, in words.
        primary: Whether it is the failure's primary cause.
        turns: The turns to blame, as positions in the episode's `turns`. A vote has several.
        plan: For a primary cause, the proposals that win if they are played from this slot on.
    """

    mode: str
    role: str | None
    slot: int
    evidence: str
    primary: bool = False
    turns: list[int] = []
    plan: list[dict[str, Any]] = []


class Search(BaseModel):
    """For a failed episode, the last slot from which some plan is known to succeed, and that plan."""

    slot: int | None = None  # None if no plan was found, even from the start
    plan: list[dict[str, Any]] = []


class Diagram(BaseModel):
    """A network laid out for drawing."""

    buses: list[int]
    x: list[float]
    y: list[float]
    branches: list[tuple[int, int]]
    gen_buses: list[int]


class Scene(BaseModel):
    """The grid at one moment."""

    vm_pu: list[float | None]  # in the order of the diagram's buses
    caption: str
    loadability: float
    weak_buses: list[int] = []
    moved_buses: list[int] = []  # where the device that was just moved sits


class Pictures(BaseModel):
    diagram: Diagram
    scenes: list[Scene]  # the start, then one after each step


class Hindsight(NamedTuple):
    """What a task works out about an episode once it is over."""

    regret: Sequence[Regret] = ()  # one for each step, or none at all
    pictures: Pictures | None = None


class Tokens(BaseModel):
    """Token counts. The buckets do not overlap, so each token is priced once."""

    input: int = 0
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0  # reasoning too

    @property
    def all_input(self) -> int:
        return self.input + self.cache_read + self.cache_write

    @property
    def total(self) -> int:
        return self.all_input + self.output

    def __add__(self, other: "Tokens") -> "Tokens":
        return Tokens(**{bucket: count + getattr(other, bucket) for bucket, count in vars(self).items()})


class Outcome(BaseModel):
    """The record of one finished episode. The review fills in the fields from `slots` on.

    Attributes:
        status: How it ended, such as `SUCCESS` or `TIMEOUT`.
        success: Whether a verdict accepted a proposal.
        ending: Why it ended, if not by its verdicts.
        steps: Each proposal and its verdict.
        turns: Each conversation with a role.
        n_model_calls: The number of model calls.
        n_tool_calls: The number of tool calls.
        n_faults: The number of slips, such as malformed tool calls.
        tokens: The counts `input`, `cache_read`, `cache_write` and `output`.
        cost_usd: Its cost, or None if a price is unknown.
        clock_s: The time spent waiting for replies, plus the CPU time of tools and solvers.
        result: The task's own fields.
        slots: How many slots it had.
        regret: For each step, the move that was chosen beside the best.
        failure_modes: The findings.
        primary_cause: For a scored failure, a failure mode or `unexplained`.
        search: For a failure in a task with candidates, the last `slot` with a known winning `plan`.
        review_error: The traceback, if the review crashed.
        pictures: Drawings of the grid. They are stored apart, as only the viewer reads them.
    """

    status: Status
    success: bool
    ending: str = ""
    steps: list[Step]
    turns: list[Turn]
    n_model_calls: int
    n_tool_calls: int
    n_faults: int
    tokens: Tokens
    cost_usd: float | None
    clock_s: float
    result: dict[str, Any]

    # The review fills in the rest.
    slots: int = 0
    regret: list[Regret] = []
    failure_modes: list[Finding] = []
    primary_cause: str | None = None
    search: Search | None = None
    review_error: str = ""
    pictures: Pictures | None = Field(None, exclude=True)
