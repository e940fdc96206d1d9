"""`episode.model()` and `episode.tools`, for an agent that runs its own loop. It is held to the rules of a turn.

The agent makes the calls, so its conversations have to be recognised. A request continues the conversation that its
last reply came from, and a tool call belongs to the reply that made it. A turn is one conversation in one slot.
"""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from contextvars import copy_context
from dataclasses import dataclass, field
from typing import Any

from langchain_core.language_models import LanguageModelInput
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool
from opentelemetry.trace import Span, use_span
from pydantic import InstanceOf, SkipValidation

from gridwright.episode.parts import PROPOSE, Submission
from gridwright.episode.turn import BoundRole, OpenTurn, Slip, broken_off, call_attributes, calls_of
from gridwright.llm.binding import BoundModel
from gridwright.llm.model import EpisodeCalls, MeteredModel
from gridwright.llm.tool_calls import Call
from gridwright.store import conventions as keys
from gridwright.tasks.endings import EpisodeEnded
from gridwright.tasks.records import Fault
from gridwright.tasks.referee import Referee
from gridwright.toolsets.toolbox import Toolbox

_CONVERSATION = "gridwright_conversation"  # in a reply's metadata, which no server is sent
_WAIT_FOR_EARLIER_CALL_S = 0.5  # after which the agent is taken to have skipped it


class AgentTool(BaseTool):
    """One of the arm's tools, or `propose`. The episode checks its arguments, so that a slip is recorded."""

    definition: SkipValidation[dict[str, Any]]  # in OpenAI's format
    calls: InstanceOf[EpisodeCalls]
    answer: Callable[[Call], Coroutine[Any, Any, ToolMessage]]

    def _to_args_and_kwargs(self, tool_input: Any, tool_call_id: str | None) -> tuple[tuple[Any, ...], dict[str, Any]]:
        return ({"name": self.name, "args": tool_input, "id": tool_call_id or ""},), {}

    def _run(self, call: Call) -> ToolMessage | str:
        return self.calls.wait_for(lambda: self._arun(call))

    async def _arun(self, call: Call) -> ToolMessage | str:
        result = await self.calls.on_own_loop(self.answer(call))
        return result if call["id"] else result.text


class AgentModel(MeteredModel):
    """A role's model, whose calls the episode records as turns."""

    send: Callable[[Sequence[BaseMessage], BoundModel], Awaitable[AIMessage]]

    def bind_tools(self, tools: Sequence[Any], **options: Any) -> Runnable[LanguageModelInput, AIMessage]:
        return super().bind_tools(
            [each.definition if isinstance(each, AgentTool) else each for each in tools], **options
        )

    async def reply_to(self, messages: Sequence[BaseMessage], bound: BoundModel) -> AIMessage:
        return await self.send(messages, bound)


@dataclass(eq=False)
class _Conversation:
    number: int
    role: str
    current: OpenTurn | None = None
    span: Span | None = None
    end_span: Callable[[], None] = lambda: None  # a second call does nothing
    reprompts_left: int = 0


@dataclass(eq=False)
class _ExpectedCall:
    """A tool call that a model has made, and that the agent is expected to pass on."""

    conversation: _Conversation
    written: Call
    sent: Mapping[str, Any]  # as the agent was given it
    earlier: "_ExpectedCall | None"  # the call before it in the same reply
    refusal: str = ""  # why it may not run, if its whole reply was at fault
    arrived: asyncio.Event = field(default_factory=asyncio.Event)
    finished: asyncio.Event = field(default_factory=asyncio.Event)


@dataclass(eq=False, repr=False)
class AgentTurns:
    """Records an agent's calls as turns, as a built-in role's are. Make it inside the episode's root span."""

    referee: Referee
    calls: EpisodeCalls
    toolbox: Toolbox
    roles: Mapping[str, BoundRole]
    begin_turn: Callable[[BoundRole], OpenTurn]
    submit: Callable[[Submission], Coroutine[Any, Any, object]]
    feedback: Callable[[], str]
    proposers: Mapping[str, BoundRole] | None = None  # the roles with `episode.tools`, once the agent has taken them

    def __post_init__(self) -> None:
        self._conversations: list[_Conversation] = []
        self._latest: _Conversation | None = None
        self._awaited: dict[tuple[str, str], list[_ExpectedCall]] = {}  # by id and name; parallel replies may share ids
        self._root, self._proposing = copy_context(), asyncio.Lock()

    def close(self) -> None:
        for conversation in reversed(self._conversations):
            conversation.end_span()

    async def send(
        self, model: MeteredModel, is_closing: bool, messages: Sequence[BaseMessage], bound: BoundModel
    ) -> AIMessage:
        """Makes one of the agent's model calls."""
        await self._raise_if_ended(may_be_done=is_closing or not self.proposers)
        conversation = self._conversation_of(model.role, messages)
        current = self._turn_of(conversation)
        with self._inside(conversation):
            if self.proposers and (bound.tool_schemas.keys() - {PROPOSE}) & current.bound.model.tool_schemas.keys():
                await current.hold(self.toolbox)
            reply = await model.reply_to(messages, bound)
            current.turn.n_model_calls += 1
            self._latest = conversation
            await self._expect_calls(conversation, current, reply, bound)
        reply.response_metadata[_CONVERSATION] = conversation.number
        return reply

    async def answer(self, call: Call) -> ToolMessage:
        """Runs one of the agent's tool calls. Those of one reply run in the order in which they were written."""
        waiting = self._awaited.get((call["id"], call["name"]), [])
        awaited = next((each for each in waiting if each.sent["args"] == call["args"]), next(iter(waiting), None))
        if awaited is None:  # the agent's code made this call
            await self._raise_if_ended(may_be_done=False)
            return await self._run(self._latest or self._new_conversation(next(iter(self.roles))), call)
        waiting.remove(awaited)
        awaited.arrived.set()
        try:
            await _wait_for_earlier_calls(awaited)
            await self._raise_if_ended(may_be_done=True)
            if awaited.refusal:
                return _result(call, awaited.refusal, is_error=True)
            is_edited = awaited.sent["args"] != call["args"]
            return await self._run(awaited.conversation, call if is_edited else awaited.written)
        finally:
            awaited.finished.set()

    async def _raise_if_ended(self, *, may_be_done: bool) -> None:
        await self.calls.raise_if_ended()
        if self.referee.done and not may_be_done:
            await self.calls.raise_ending(EpisodeEnded("BUDGET_EXHAUSTED", ""))

    async def _expect_calls(
        self, conversation: _Conversation, current: OpenTurn, reply: AIMessage, bound: BoundModel
    ) -> None:
        """Records a reply's slips, and notes its calls to the episode's tools. Other tools are left to the agent."""
        if not (self.proposers and bound.tool_schemas):
            return
        ours, calls, refusal = current.bound.model.tool_schemas, calls_of(reply), ""
        must_answer = PROPOSE in bound.tool_schemas and current.calls_left <= 0
        if slip := broken_off(reply):
            refusal = await self._answer_slip(conversation, current, slip.fault)
        earlier = None
        for written, sent in zip(calls, reply.tool_calls, strict=True):
            if sent["name"] in ours and sent["name"] in bound.tool_schemas:
                earlier = _ExpectedCall(conversation, written, sent, earlier, refusal)
                self._awaited.setdefault((written["id"], sent["name"]), []).append(earlier)
            elif sent["name"] not in bound.tool_schemas and not refusal:
                try:
                    await current.use_tool(written, is_offered=False)
                except Slip as unknown:
                    slip = unknown
                    current.record_fault(unknown.fault)
        if refusal or not must_answer or any(call["name"] == PROPOSE for call in calls) or not (earlier or slip):
            return
        detail = slip.fault.detail if slip else f"all {self.calls.meter.limits.tool_calls} tool calls are used"
        if (feedback := await self._use_reprompt(conversation, current, detail)) and earlier:
            refusal = f"{current.record_fault(Fault(kind='tool_limit', detail=detail))}\n\n{feedback}"
            while earlier:
                earlier.refusal, earlier = refusal, earlier.earlier

    async def _run(self, conversation: _Conversation, call: Call) -> ToolMessage:
        is_proposal = call["name"] == PROPOSE
        async with self._proposing if is_proposal else nullcontext():
            if self.referee.done:
                return _result(call, "Not run: the episode is over.", is_error=True)
            current = self._turn_of(conversation)
            with self._inside(conversation):
                if is_proposal:
                    return await self._propose(conversation, current, call)
                return await self._use_tool(current, call)

    async def _use_tool(self, current: OpenTurn, call: Call) -> ToolMessage:
        await current.hold(self.toolbox)
        try:
            text, is_error = await current.use_tool(call), False
        except Slip as slip:
            text, is_error = current.record_fault(slip.fault), True
        if current.calls_left == 0 and call["id"]:  # code that calls a tool may parse its result
            text += f"\n\n{current.notice('last_tool_call', '')}"
        return _result(call, text, is_error=is_error)

    async def _propose(self, conversation: _Conversation, current: OpenTurn, call: Call) -> ToolMessage:
        assert current.bound.answer_type
        try:
            submission = current.answer_from_call(current.bound.answer_type, call["args"])
        except Slip as slip:
            with self.calls.traces.span("execute_tool", PROPOSE, call_attributes(call)) as span:
                span.set_attributes({keys.ERROR_TYPE: slip.fault.kind, keys.TOOL_RESULT: slip.fault.detail})
            return _result(call, await self._answer_slip(conversation, current, slip.fault), is_error=True)
        current.record_answer(submission)
        return _result(call, await self._spend_slot(conversation, submission))

    async def _answer_slip(self, conversation: _Conversation, current: OpenTurn, fault: Fault) -> str:
        notice = current.record_fault(fault)
        return f"{notice}\n\n{await self._use_reprompt(conversation, current, fault.detail)}".strip()

    async def _use_reprompt(self, conversation: _Conversation, current: OpenTurn, problem: str) -> str:
        """Counts an unusable answer. If no reprompt was left, it spends the slot and returns the feedback."""
        conversation.reprompts_left -= 1
        if conversation.reprompts_left >= 0 or current.turn.slot <= len(self.referee.steps) or self.referee.done:
            return ""
        return await self._spend_slot(conversation, Submission(role=conversation.role, problem=problem))

    async def _spend_slot(self, conversation: _Conversation, submission: Submission) -> str:
        conversation.end_span()
        await asyncio.create_task(self.submit(submission), context=self._root.copy())  # so its span is under no turn
        return self.feedback()

    def _conversation_of(self, role: str, messages: Sequence[BaseMessage]) -> _Conversation:
        last = next((each for each in reversed(messages) if isinstance(each, AIMessage)), None)
        number: int = last.response_metadata.get(_CONVERSATION, -1) if last else -1
        if number in range(len(self._conversations)) and self._conversations[number].role == role:
            return self._conversations[number]
        return self._new_conversation(role)

    def _new_conversation(self, role: str) -> _Conversation:
        self._latest = _Conversation(len(self._conversations), role)
        self._conversations.append(self._latest)
        return self._latest

    def _turn_of(self, conversation: _Conversation) -> OpenTurn:
        """The conversation's turn in this slot. Its span stays open between calls, in a context of its own."""
        current, bound = conversation.current, (self.proposers or self.roles)[conversation.role]
        if current and current.turn.slot > len(self.referee.steps):
            current.bound = bound
            return current
        current = conversation.current = self.begin_turn(bound)
        conversation.reprompts_left = current.bound.role.reprompts
        conversation.end_span()
        context, stack = self._root.copy(), ExitStack()
        conversation.span = context.run(stack.enter_context, current.span())
        conversation.end_span = lambda: context.run(stack.close)
        return current

    @contextmanager
    def _inside(self, conversation: _Conversation) -> Iterator[None]:
        """Puts new spans under the conversation's turn, and keeps any ending from being swallowed."""
        assert conversation.span
        with use_span(conversation.span, record_exception=False, set_status_on_exception=False), self.calls.noting():
            yield


async def _wait_for_earlier_calls(awaited: _ExpectedCall) -> None:
    earlier = awaited.earlier
    while earlier:
        with suppress(TimeoutError):
            async with asyncio.timeout(_WAIT_FOR_EARLIER_CALL_S):
                await earlier.arrived.wait()
        if earlier.arrived.is_set():
            await earlier.finished.wait()
            return
        earlier = earlier.earlier


def _result(call: Call, text: str, *, is_error: bool = False) -> ToolMessage:
    return ToolMessage(text, tool_call_id=call["id"], name=call["name"], status="error" if is_error else "success")
