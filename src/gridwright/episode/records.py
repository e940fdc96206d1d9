"""What is stored of an episode. Reading these needs no solver and no model."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from gridwright.episode.tokens import Tokens
from gridwright.files import digest

Status = Literal[
    "SUCCESS", "BUDGET_EXHAUSTED", "TIMEOUT", "LIMIT_REACHED", "LLM_FAILURE", "TOOL_FAILURE", "HARNESS_ERROR"
]
UNSCORED: tuple[Status, ...] = ("TOOL_FAILURE", "HARNESS_ERROR")  # shown, and tried again on resume
SCHEMA_VERSION = "1"

FaultKind = Literal["text_only", "truncated", "bad_answer", "unknown_tool", "bad_arguments", "tool_limit"]


class Step(BaseModel):
    """One slot of the budget."""

    model_config = ConfigDict(frozen=True)

    slot: int
    role: str | None
    proposal: dict[str, Any] | None  # None if the output was malformed
    outcome: str
    applied: bool = False
    ruled_out: bool = False  # refused as a repeat of what failed on this state, without asking the task
    detail: str = ""
    measures: dict[str, Any] = {}


class Fault(BaseModel):
    """A slip of protocol by a model, which was answered."""

    kind: FaultKind
    detail: str


class ToolUse(BaseModel):
    name: str
    arguments: dict[str, Any]
    ok: bool


class Turn(BaseModel):
    """One conversation with one role, from its prompt to its answer."""

    role: str
    slot: int
    tools_held: list[str] = []
    n_model_calls: int = 0
    tool_uses: list[ToolUse] = []
    faults: list[Fault] = []
    answer: dict[str, Any] | None = None
    proposals: list[dict[str, Any]] = []


class Arm(BaseModel):
    """One way of tackling the cases. Results are pooled within an arm, and never across arms."""

    model_config = ConfigDict(frozen=True)

    task: str
    data: str
    options: dict[str, Any]
    graph: str
    model: str | None
    tools: str | None
    prompt: str | None
    no_llm: bool
    settings: dict[str, Any]  # whatever else can change a result: seed, limits, model settings
    stamps: dict[str, str]

    @property
    def key(self) -> str:
        """A hash of the resolved inputs. What tables call the model is not one of them."""
        return digest(self.model_dump(exclude={"model"}))


class Outcome(BaseModel):
    """How an episode went."""

    status: Status
    success: bool
    ending: str = ""  # why it ended, when not by its verdicts
    steps: list[Step]
    turns: list[Turn]
    n_model_calls: int
    n_tool_calls: int
    n_faults: int
    tokens: Tokens
    cost_usd: float | None  # None if a model's price is unknown
    clock_s: float  # provider latency and solver CPU time
    failure_modes: list[dict[str, Any]] = []
    result: dict[str, Any]  # the task's own fields


class Span(BaseModel):
    span_id: str
    parent_id: str | None
    trace_id: str
    name: str
    kind: str
    start_ns: int
    end_ns: int
    error: str | None
    attributes: dict[str, Any]
    events: list[dict[str, Any]]
