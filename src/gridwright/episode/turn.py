"""The rules of one turn, whoever runs the loop: tool calls and their limit, the typed answer, and slips."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, Protocol

from langchain_core.messages import AIMessage
from langchain_core.tools import ToolException
from opentelemetry.trace import Span
from pydantic import BaseModel, ValidationError

from gridwright.episode.answer_schema import AnswerSchema
from gridwright.episode.parts import Proposing, Role, Submission
from gridwright.files import describe, to_json
from gridwright.llm.binding import BoundModel
from gridwright.llm.model import EpisodeCalls
from gridwright.llm.replies import finish_reason, stop_of
from gridwright.llm.tool_calls import Call, calls_as_written, is_plain_object, unquoted
from gridwright.llm.wire import refusing
from gridwright.store import conventions as keys
from gridwright.tasks.endings import EpisodeEnded
from gridwright.tasks.records import Fault, FaultKind, Shown, ToolUse, Turn
from gridwright.toolsets.toolbox import Toolbox

MAX_TRUNCATIONS = 2  # the first is answered; a model that cannot fit its reply twice has failed


class Prompts(Protocol):
    def brief(self, case_id: str, state: Any) -> str:
        """The part of the prompt that never changes during an episode."""

    def messages(self, role: str, variables: Mapping[str, Any]) -> tuple[str, str]:
        """A role's system and user text."""

    def notice(self, name: str, **variables: Any) -> str:
        """The message that tells a model of a mistake, such as a malformed tool call."""


@dataclass(frozen=True)
class BoundRole:
    """A role together with the model and the answer type that it has in one arm."""

    name: str
    role: Role
    answer_type: type[BaseModel] | None
    model: BoundModel
    schema: AnswerSchema | None = None  # what its plain-text replies are held to


class Slip(Exception):
    """A model broke the protocol. It is told so, and the turn goes on."""

    def __init__(self, kind: FaultKind, detail: str) -> None:
        self.fault = Fault(kind=kind, detail=detail.encode(errors="replace").decode())  # it may quote the reply


@dataclass(eq=False)
class OpenTurn:
    """A turn that is under way. Its methods keep its record, `turn`."""

    bound: BoundRole
    calls: EpisodeCalls
    prompts: Prompts
    turn: Turn
    toolbox: Toolbox | None = None
    _calls_used: int = field(default=0, init=False)

    @property
    def calls_left(self) -> int:
        return (self.calls.meter.limits.tool_calls if self.toolbox else 0) - self._calls_used

    async def hold(self, toolbox: Toolbox) -> None:
        """Gives the turn the arm's tools."""
        await toolbox.open()
        self.toolbox, self.turn.tools_held = toolbox, toolbox.names

    def span(self) -> AbstractContextManager[Span]:
        role, provider = self.bound.name, self.bound.model.model.provider
        attributes = {keys.AGENT: role, keys.PROVIDER: provider, keys.SLOT: self.turn.slot}
        return self.calls.traces.span("invoke_agent", role, attributes)

    async def use_tool(self, call: Call, *, is_offered: bool = True) -> str:
        """Runs a tool and returns its result. Raises Slip if the call is refused."""
        name, arguments = str(call["name"]), call["args"]
        use = ToolUse(name=name, arguments=arguments if isinstance(arguments, dict) else {}, ok=False)
        self.turn.tool_uses.append(use)
        self._calls_used += 1
        with self.calls.traces.span("execute_tool", name, call_attributes(call)) as span:
            try:
                result = await self._checked_run(name, arguments, is_offered, use.shown)
            except Slip as slip:
                span.set_attributes({keys.ERROR_TYPE: slip.fault.kind, keys.TOOL_RESULT: slip.fault.detail})
                refused = slip
            else:
                span.set_attribute(keys.TOOL_RESULT, result)
                use.ok = True
                return result
        raise refused

    async def _checked_run(self, name: str, arguments: Any, is_offered: bool, shown: list[Shown]) -> str:
        if self.toolbox and self.calls_left < 0:
            raise Slip("tool_limit", f"all {self.calls.meter.limits.tool_calls} tool calls of this turn are used")
        if not (is_offered and self.toolbox and name in self.toolbox.names):
            raise Slip("unknown_tool", f"there is no tool named {name!r}")
        if not isinstance(arguments, dict):
            raise Slip("bad_arguments", "the arguments are not a JSON object")
        try:
            with refusing(None):  # a tool may call a model of its own
                return await self.toolbox.run(name, self._unquoted(name, arguments), shown)
        except ToolException as error:
            raise Slip("bad_arguments", str(error)) from error

    def answer_from_call(self, answer_type: type[BaseModel], arguments: Any) -> Submission:
        if not is_plain_object(arguments):
            raise Slip("bad_answer", "the arguments are not a JSON object")
        try:
            answer = answer_type.model_validate(self._unquoted(self.bound.role.answer_tool, arguments))
        except Exception as error:
            raise Slip("bad_answer", why_unusable(error)) from error
        return Submission([answer.proposal] if isinstance(answer, Proposing) else [], self.bound.name, answer)

    def record_answer(self, submission: Submission) -> None:
        self.turn.answer = submission.answer and submission.answer.model_dump(mode="json", exclude={"proposal"})
        self.turn.proposals = [proposal.model_dump(mode="json") for proposal in submission.proposals]

    def record_fault(self, fault: Fault) -> str:
        """Records a fault, and returns the message that tells the model of it."""
        self.turn.faults.append(fault)
        self.calls.meter.truncations += fault.kind == "truncated"
        if self.calls.meter.truncations >= MAX_TRUNCATIONS:
            raise EpisodeEnded("LLM_FAILURE", f"{MAX_TRUNCATIONS} replies were cut off at the output limit")
        return self.notice(fault.kind, fault.detail) or fault.detail  # a user's notices may lack the block

    def notice(self, name: str, detail: str) -> str:
        answer_tool = self.bound.role.answer_tool if self.bound.answer_type else None
        return self.prompts.notice(name, detail=detail, answer_tool=answer_tool, tools=self.turn.tools_held)

    def _unquoted(self, tool: str, arguments: dict[str, Any]) -> Any:
        schema = self.bound.model.tool_schemas.get(tool, {}).get("function", {})
        return unquoted(arguments, schema.get("parameters", {}))


def calls_of(reply: AIMessage) -> list[Call]:
    """A reply's tool calls as the model wrote them, with the ids that their results must carry."""
    return [call | {"id": sent["id"]} for call, sent in zip(calls_as_written(reply), reply.tool_calls, strict=True)]


def broken_off(reply: AIMessage) -> Slip | None:
    """The slip in a reply that is not whole. None of its calls may run."""
    if (stop := stop_of(reply)) == "malformed":
        return Slip("malformed_call", f"the provider could not read the tool call ({finish_reason(reply)})")
    if stop == "truncated":
        return Slip("truncated", f"the reply was cut off at the output limit ({finish_reason(reply)})")
    return None


def call_attributes(call: Call) -> dict[str, Any]:
    return {keys.TOOL_NAME: call["name"], keys.TOOL_CALL_ID: call["id"], keys.TOOL_ARGUMENTS: to_json(call["args"])}


def why_unusable(error: Exception) -> str:
    """The text for any error from parsing a reply. The reply caused it, so the episode is still scored."""
    if isinstance(error, ValidationError):
        return describe(error)
    return str(error) if isinstance(error, ValueError) else f"{type(error).__name__}: {error}"
