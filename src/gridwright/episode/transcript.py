"""A conversation, kept both as LangChain messages and in the GenAI conventions' JSON."""

import hashlib
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage

from gridwright.episode.conventions import json_list
from gridwright.files import to_json


class Transcript:
    """Each message is serialised and hashed once, however many calls it is then sent with."""

    def __init__(self, system: str, user: str) -> None:
        self.messages: list[BaseMessage] = [SystemMessage(system)] if system else []
        self.system_json = json_list([to_json({"type": "text", "content": system})] if system else [])
        self._messages_json: list[str] = []
        self._hash = hashlib.sha256(self.system_json.encode())
        self.add(HumanMessage(user))

    def add(self, message: BaseMessage) -> None:
        """Keeps the message untouched: providers check the signatures of their reasoning blocks."""
        self.messages.append(message)
        self._messages_json.append(message_json(message))
        self._hash.update(self._messages_json[-1].encode())

    @property
    def input_json(self) -> str:
        return json_list(self._messages_json)

    @property
    def is_opening(self) -> bool:
        return len(self._messages_json) == 1

    @property
    def digest(self) -> str:
        return self._hash.hexdigest()


def message_json(message: BaseMessage, **extra: Any) -> str:
    if isinstance(message, AIMessage):
        role, parts = "assistant", _assistant_parts(message)
    elif isinstance(message, ToolMessage):
        role, parts = (
            "tool",
            [{"type": "tool_call_response", "id": message.tool_call_id, "response": message.text}],
        )
    else:
        role, parts = "user", [{"type": "text", "content": message.text}]
    return to_json({"role": role, "parts": parts, **extra})


def _assistant_parts(message: AIMessage) -> list[dict[str, Any]]:
    parts: list[dict[str, Any]] = [
        {"type": "reasoning", "content": block.get("reasoning", "")}
        for block in message.content_blocks
        if block["type"] == "reasoning"
    ]
    if not parts and (reasoning := message.additional_kwargs.get("reasoning_content")):
        parts.append({"type": "reasoning", "content": reasoning})
    if message.text:
        parts.append({"type": "text", "content": message.text})
    return parts + [
        {"type": "tool_call", "id": call["id"], "name": call["name"], "arguments": call["args"]}
        for call in (*message.tool_calls, *message.invalid_tool_calls)
    ]
