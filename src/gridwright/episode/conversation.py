"""The tool loop: one role's turn, from its prompt to a typed answer. The model is told of each slip that it makes."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage

from gridwright.episode.parts import Proposing, Submission
from gridwright.episode.turn import OpenTurn, Slip, broken_off, calls_of, why_unusable
from gridwright.llm.model import MeteredModel
from gridwright.tasks.records import Fault
from gridwright.tasks.replies import json_values


@dataclass
class Conversation:
    """Calls the model and runs the tools it asks for, until it answers or runs out of retries."""

    current: OpenTurn
    model: MeteredModel
    parse: Callable[[str], Sequence[Any]]  # reads proposals out of plain text
    messages: list[BaseMessage]
    is_only_slot: bool

    async def run(self) -> Submission:
        bound = self.current.bound
        reprompts_left, may_remind = bound.role.reprompts, bound.role.reminder and self.is_only_slot
        while True:
            reply = await self.model.reply_to(self.messages, bound.model)
            self.current.turn.n_model_calls += 1
            if reply.text or reply.tool_calls:
                self.messages.append(reply)
            result = await self._respond(reply)
            if isinstance(result, Submission):
                return result
            if result is not None and result.kind == "text_only" and may_remind:
                may_remind = False
            elif result is not None:
                if reprompts_left == 0:
                    return Submission(role=bound.name, problem=result.detail)
                reprompts_left -= 1

    def closed(self) -> list[BaseMessage]:
        """The messages, with a result for the answer's call, so that another turn can follow."""
        answered = {each.tool_call_id for each in self.messages if isinstance(each, ToolMessage)}
        calls = (call for each in self.messages if isinstance(each, AIMessage) for call in each.tool_calls)
        waiting = [call["id"] for call in calls if call["id"] not in answered]
        return self.messages + [ToolMessage("Received.", tool_call_id=each) for each in waiting[:1]]

    async def _respond(self, reply: AIMessage) -> Submission | Fault | None:
        """Handles one reply. Returns the answer, or a fault that costs a reprompt, or None after tool calls."""
        calls = calls_of(reply)
        try:
            if cut_off := broken_off(reply):
                raise cut_off
            if not calls:
                return self._answer_from_text(reply.text)
        except Slip as slip:
            notice = self.current.record_fault(slip.fault)
            refusals = [ToolMessage(notice, tool_call_id=call["id"], status="error") for call in calls]
            self.messages.extend(refusals or [HumanMessage(notice)])
            return slip.fault

        # In order and one at a time, with one result for each id, or the next request would be refused.
        must_answer, unusable = self.current.calls_left <= 0, None
        for call in calls:
            try:
                if call["name"] == self.current.bound.role.answer_tool and self.current.bound.answer_type:
                    return self.current.answer_from_call(self.current.bound.answer_type, call["args"])
                result = ToolMessage(await self.current.use_tool(call), tool_call_id=call["id"])
            except Slip as slip:
                result = ToolMessage(self.current.record_fault(slip.fault), tool_call_id=call["id"], status="error")
                if slip.fault.kind == "bad_answer" or must_answer:
                    unusable = slip.fault
            self.messages.append(result)
        if self.current.toolbox and self.current.calls_left <= 0 and not must_answer:
            self.messages.append(HumanMessage(self.current.notice("last_tool_call", "")))
        return unusable

    def _answer_from_text(self, text: str) -> Submission:
        answer_type = self.current.bound.answer_type
        if answer_type is None:
            try:
                return Submission(self.parse(text), self.current.bound.name)
            except Exception as error:
                raise Slip("bad_answer", why_unusable(error)) from error
        # No provider can be made to call a tool in every mode, so a clear answer in prose counts.
        for value in json_values(text)[:1]:
            with suppress(Slip):
                return self.current.answer_from_call(answer_type, value)
        if issubclass(answer_type, Proposing):
            with suppress(Exception):
                (proposal,) = self.parse(text)
                return Submission([proposal], self.current.bound.name, answer_type(proposal=proposal))
        raise Slip("text_only", f"the reply had no call to {self.current.bound.role.answer_tool}")
