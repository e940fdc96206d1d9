"""A stored episode's conversations, as chats that teach a model what led to the success and nothing else.

A chat is one role's conversation as its model was sent it. A reply that should not be copied stays in the chat, as
later replies depend on it, and has a weight of 0.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage

from gridwright.finetuning.chats import Chat, Function, Message, ToolCall
from gridwright.llm.history import History
from gridwright.llm.replies import has_content, stop_of
from gridwright.llm.tool_calls import CallMender
from gridwright.redaction import redacted
from gridwright.store import conventions as keys
from gridwright.store.records import Span
from gridwright.tasks.records import Outcome, Step, Turn
from gridwright.tasks.tables import grouped

_ROLES = {"human": "user", "ai": "assistant"}
_TEXT_PARTS = {"text", "reasoning", "refusal", "tool_call", "tool_call_response"}


class _Exchange(NamedTuple):
    """One model call."""

    role: str
    tools: list[dict[str, Any]]
    messages: list[Message]  # those that were sent, and then the reply
    is_example: bool  # the reply is to be learnt


def chats_of(outcome: Outcome, spans: Sequence[Span], origin: dict[str, str]) -> Iterator[Chat]:
    """The chats of a successful episode. Each reply that is to be learnt is so in exactly one of them."""
    examples = [each for each in _exchanges(outcome, spans) if each.is_example]
    hide_secrets = cache(redacted)
    while examples:
        last = max((each for each in examples if _leads_to(examples[0], each)), key=lambda each: len(each.messages))
        earlier = [each for each in examples if _leads_to(each, last)]
        examples = [each for each in examples if not _leads_to(each, last)]
        learnt = {len(each.messages) - 1 for each in earlier}
        messages = [
            message.model_dump() | ({"weight": 0} if message.role == "assistant" and at not in learnt else {})
            for at, message in enumerate(last.messages)
        ]
        chat = _with_texts({"messages": messages, "tools": last.tools or None}, hide_secrets)
        yield Chat(**chat, origin=origin | {"role": last.role})


def _leads_to(earlier: _Exchange, later: _Exchange) -> bool:
    is_alike = earlier.role == later.role and earlier.tools == later.tools
    return is_alike and later.messages[: len(earlier.messages)] == earlier.messages


def _exchanges(outcome: Outcome, spans: Sequence[Span]) -> Iterator[_Exchange]:
    children = grouped(spans, lambda span: span.parent_id)
    turn_spans = [span for span in spans if span.attributes.get(keys.OPERATION) == "invoke_agent"]
    waiting = grouped(turn_spans, lambda span: (span.attributes[keys.AGENT], span.attributes[keys.SLOT]))
    for turn in outcome.turns:
        own = waiting[turn.role, turn.slot].pop(0)  # turns and their spans begin in the same order
        if not _led_to_success(turn, outcome.steps):
            continue
        inside = [span.attributes for span in children.get(own.span_id, ())]
        calls = [at for at, each in enumerate(inside) if keys.OUTPUT_MESSAGES in each]
        for at, end in zip(calls, [*calls[1:], len(inside)], strict=False):
            call, tool_runs = inside[at], [each for each in inside[at + 1 : end] if keys.TOOL_NAME in each]
            tools = [_tool(each) for each in json.loads(call.get(keys.TOOL_DEFINITIONS, "[]"))]
            if messages := _messages(call, has_tools=bool(tools)):
                n_ran = sum(keys.ERROR_TYPE not in each for each in tool_runs)
                # In a turn with a slip, only the answer and the replies whose tool calls all ran are known to be sound.
                all_ran = n_ran == len(messages[-1].tool_calls or ()) > 0
                is_answer = at == calls[-1] and n_ran == len(tool_runs)
                yield _Exchange(turn.role, tools, messages, not turn.faults or all_ran or is_answer)


def _led_to_success(turn: Turn, steps: Sequence[Step]) -> bool:
    """False if the turn gave no answer, or its proposal was outvoted, overruled or refused by the verdict."""
    if turn.faults and not turn.proposals and turn.answer is None:
        return False
    played = steps[turn.slot - 1 :][: len(turn.proposals) or 1]
    if turn.proposals and [step.proposal for step in played] != turn.proposals[: len(played) or 1]:
        return False
    return all(step.applied or step is steps[-1] for step in played)


def _tool(definition: dict[str, Any]) -> dict[str, Any]:
    return {"type": "function", "function": {key: value for key, value in definition.items() if key != "type"}}


def _messages(call: dict[str, Any], *, has_tools: bool) -> list[Message]:
    """A call's messages as they were sent, and its reply. Empty if the reply is not whole, or if they hold an image."""
    system = [SystemMessage(each["content"]) for each in json.loads(call.get(keys.SYSTEM_INSTRUCTIONS, "[]"))]
    stored = [*json.loads(call[keys.INPUT_MESSAGES]), *json.loads(call[keys.OUTPUT_MESSAGES])]
    if any(part["type"] not in _TEXT_PARTS for message in stored for part in message["parts"]):
        return []
    mender = CallMender(())
    *sent, reply = (_from_trace(message, mender) for message in stored)
    if not (isinstance(reply, AIMessage) and has_content(reply) and stop_of(reply) == "finished"):
        return []
    names = {each["id"]: each["name"] for each in mender.calls}
    repaired = History([*system, *sent]).repaired(has_tools=has_tools)
    messages = [_for_training(each, names) for each in (*repaired, reply) if each.text or isinstance(each, AIMessage)]
    return messages if len(messages) > 1 else []


def _from_trace(message: dict[str, Any], mender: CallMender) -> BaseMessage:
    """The trace has tool calls as they were written. The model was sent them back as `mender` repairs them."""
    parts = message["parts"]
    text = "".join(part["content"] for part in parts if part["type"] == "text")
    match message["role"]:
        case "assistant":
            calls = [mender.mend(it["id"], it["name"], it["arguments"]) for it in parts if it["type"] == "tool_call"]
            return AIMessage(text, tool_calls=calls, response_metadata={"finish_reason": message.get("finish_reason")})
        case "tool":
            return ToolMessage(parts[0]["response"], tool_call_id=parts[0]["id"])
        case "system":
            return SystemMessage(text)
    return HumanMessage(text)


def _for_training(message: BaseMessage, tool_names: dict[str, str]) -> Message:
    fields: dict[str, Any] = {"role": _ROLES.get(message.type, message.type), "content": str(message.text)}
    if isinstance(message, ToolMessage):
        fields |= {"tool_call_id": message.tool_call_id, "name": tool_names[message.tool_call_id]}
    elif isinstance(message, AIMessage) and message.tool_calls:
        fields["tool_calls"] = [
            ToolCall(id=call["id"], function=Function(name=call["name"], arguments=call["args"]))
            for call in message.tool_calls
        ]
    return Message(**fields)


def _with_texts(value: Any, change: Callable[[str], str]) -> Any:
    """JSON data with `change` applied to each text in it."""
    if isinstance(value, dict):
        return {key: _with_texts(each, change) for key, each in value.items()}
    if isinstance(value, list):
        return [_with_texts(each, change) for each in value]
    return change(value) if isinstance(value, str) else value
