"""A request's messages in two forms: as JSON for the trace and the journal, and repaired for a strict server."""

import hashlib
import re
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage

from gridwright.files import to_json
from gridwright.llm.replies import has_content, tokens_of
from gridwright.llm.tool_calls import calls_as_written
from gridwright.store.conventions import json_list

# By a message's id and whether it is part of the system prompt: the message (which stops that id being reused), its
# content when cached, and its JSON.
JsonCache = dict[tuple[int, bool], tuple[BaseMessage, object, str]]

_REASONING_BLOCKS = ("thinking", "redacted_thinking", "reasoning", "reasoning_content")
_WORD = re.compile(r"[^\W\d_]+|\d+")  # no tokenizer puts two of these in one token
_SMALLEST_CONTEXT_TOKENS = 2000
_MOST_CHARACTERS_A_TOKEN, _USUAL_CHARACTERS_A_TOKEN = 6.0, 4.5


class History:
    """The messages of one request. Pass the same `cache` with each request, to serialise each message once."""

    def __init__(self, messages: Sequence[BaseMessage], cache: JsonCache | None = None) -> None:
        self.messages, cache = messages, {} if cache is None else cache
        n_system = next((at for at, each in enumerate(messages) if not isinstance(each, SystemMessage)), len(messages))
        texts = []
        for at, message in enumerate(messages):
            if (known := cache.get(key := (id(message), at < n_system))) is None or known[1] is not message.content:
                text = to_json({"type": "text", "content": message.text}) if at < n_system else message_json(message)
                known = cache[key] = message, message.content, text
            texts.append(known[2])
        self.system_json, self.input_json = json_list(texts[:n_system]), json_list(texts[n_system:])
        self.digest = hashlib.sha256("".join([self.system_json, *texts[n_system:]]).encode()).hexdigest()
        self.replies = [message for message in messages if isinstance(message, AIMessage)]
        self.call_ids = {call["id"] or "" for reply in self.replies for call in reply.tool_calls}

    @property
    def size(self) -> int:
        """The length of the messages as ASCII JSON, which is at least their size in UTF-8 bytes."""
        return len(self.system_json) + len(self.input_json)

    def was_truncated_to(self, stated_tokens: int) -> bool:
        """Whether the server's count of input tokens is too low for it to have read the whole prompt."""
        is_context_size = is_usual_context_size(stated_tokens)  # a server cuts to its context size, or to half of it
        if is_context_size and self.replies and tokens_of(self.replies[-1]).all_input == stated_tokens:
            return True  # the conversation grew, and the count did not
        characters = stated_tokens * (_USUAL_CHARACTERS_A_TOKEN if is_context_size else _MOST_CHARACTERS_A_TOKEN)
        if not (is_context_size or stated_tokens > _SMALLEST_CONTEXT_TOKENS) or self.size <= characters:
            return False
        text = " ".join(message.text for message in self.messages)
        return len(text) > characters and len(_WORD.findall(text)) > stated_tokens

    def repaired(self, *, has_tools: bool, allows_text_with_calls: bool = True) -> list[BaseMessage]:
        """The messages as strict servers want them: none empty, sides alternating, a result after each call."""
        sent: list[BaseMessage] = []
        unanswered: list[str] = []
        for message in self.messages:
            if isinstance(message, ToolMessage) and message.tool_call_id in unanswered:
                unanswered.remove(message.tool_call_id)
                is_empty = not (message.text.strip() or _media(message))
                sent.append(_with_content(message, "(no output)") if is_empty else message)
                continue
            sent += _not_run_results(unanswered)
            unanswered = []
            if isinstance(message, AIMessage):
                if has_content(message):
                    sent.append(reply := _repaired_reply(message, has_tools, allows_text_with_calls))
                    unanswered = [call["id"] or "" for call in reply.tool_calls]
            elif isinstance(message, HumanMessage | ToolMessage):
                if sent and isinstance(sent[-1], HumanMessage | ToolMessage) and not _media(sent[-1], message):
                    sent[-1] = _with_content(sent[-1], f"{sent[-1].text}\n\n{message.text}")
                else:
                    sent.append(message if isinstance(message, HumanMessage) else HumanMessage(message.content))
            else:
                sent.append(message)
        return sent + _not_run_results(unanswered)


def is_usual_context_size(n_tokens: int) -> bool:
    """Whether this is a power of two from 1,024 up, give or take a few tokens."""
    is_round = n_tokens > 1000 and min(n_tokens % 1024, -n_tokens % 1024) <= 4
    return is_round and round(n_tokens / 1024).bit_count() == 1


def _repaired_reply(reply: AIMessage, has_tools: bool, allows_text_with_calls: bool) -> AIMessage:
    """Remove what a server would refuse from a reply. Change no more, as providers check reasoning signatures."""
    if reply.invalid_tool_calls or (reply.tool_calls and not has_tools):  # calls that cannot go back as calls
        calls = (f"{call['name']}({to_json(call['args'])})" for call in calls_as_written(reply))
        return AIMessage("\n".join([reply.text, *calls]).strip())
    keeps_text = allows_text_with_calls or not reply.tool_calls
    if isinstance(reply.content, str):
        return reply if not reply.content or (keeps_text and reply.content.strip()) else _with_content(reply, "")
    blocks = [each for each in reply.content if _block_type(each) != "text" or (keeps_text and not _is_blank(each))]
    if not all(_block_type(each) in _REASONING_BLOCKS for each in blocks):
        while _block_type(blocks[-1]) in _REASONING_BLOCKS:  # reasoning that led to nothing
            blocks.pop()
    return reply if len(blocks) == len(reply.content) else _with_content(reply, blocks)


def _block_type(block: str | dict[str, Any]) -> Any:
    return "text" if isinstance(block, str) else block.get("type")


def _is_blank(block: str | dict[str, Any]) -> bool:
    """Whether a text block is empty. One with `extras` is not, as Gemini puts signatures there."""
    if isinstance(block, str):
        return not block.strip()
    return not (str(block.get("text") or "").strip() or block.get("extras"))


def _media(*messages: BaseMessage) -> list[Any]:
    lists = (message.content for message in messages if isinstance(message.content, list))
    return [block for blocks in lists for block in blocks if _block_type(block) != "text"]


def _with_content(message: Any, content: str | list[Any]) -> Any:
    return message.model_copy(update={"content": content})


def _not_run_results(call_ids: Sequence[str]) -> list[BaseMessage]:
    return [ToolMessage("Not run.", tool_call_id=call_id, status="error") for call_id in call_ids]


def message_json(message: BaseMessage, **extra: Any) -> str:
    """A message as JSON, in the form of the OpenTelemetry GenAI conventions."""
    if isinstance(message, AIMessage):
        role, parts = "assistant", _assistant_parts(message)
    elif isinstance(message, ToolMessage):
        response = {"type": "tool_call_response", "id": message.tool_call_id, "response": message.text}
        role, parts = "tool", [response, *_media(message)]
    else:
        role = "system" if isinstance(message, SystemMessage) else getattr(message, "role", "user")
        parts = [{"type": "text", "content": message.text}, *_media(message)]
    return to_json({"role": role, "parts": parts, **extra})


def _assistant_parts(message: AIMessage) -> list[dict[str, Any]]:
    parts: list[dict[str, Any]] = [
        {"type": "reasoning", "content": block.get("reasoning", "")}
        for block in (message.content_blocks if isinstance(message.content, list) else ())
        if block["type"] == "reasoning"
    ]
    if not parts and (reasoning := message.additional_kwargs.get("reasoning_content")):
        parts.append({"type": "reasoning", "content": reasoning})
    if message.text:
        parts.append({"type": "text", "content": message.text})
    blocks = message.content if isinstance(message.content, list) else ()
    refusals = (each.get("refusal") for each in (message.additional_kwargs, *blocks) if isinstance(each, dict))
    parts += [{"type": "refusal", "content": text} for text in dict.fromkeys(map(str, filter(None, refusals)))]
    return parts + [
        {"type": "tool_call", "id": call["id"], "name": call["name"], "arguments": call["args"]}
        for call in calls_as_written(message)
    ]
