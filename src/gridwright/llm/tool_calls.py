"""Repairs a model's tool calls so that any server accepts them in the next request, and keeps the originals."""

import hashlib
import json
import math
import re
from collections.abc import Collection
from itertools import zip_longest
from typing import Any

from langchain_core.messages import AIMessage

Call = dict[str, Any]  # with an id, a name and args

MAX_ARGUMENT_DEPTH = 32  # Gemini's parser allows 100 levels, and spends three on each of ours
_MAX_BODY_DEPTH = 100
AS_WRITTEN = "calls_as_written"
TOOL_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
_ID = re.compile(r"[!-~]+")
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]|\\.)*+"?|[][{}]', re.DOTALL)


class CallMender:
    """Gives each tool call of one reply a new id, a legal name or empty arguments, where it needs them."""

    def __init__(self, used_ids: Collection[str]) -> None:
        self._used_ids = set(used_ids)
        self.calls: list[Call] = []
        self.as_written: list[Call | None] = []  # None for a call that needed nothing

    def mend(self, call_id: Any, name: Any, arguments: Any) -> Call:
        """Return the repaired call. Unusable arguments become {}, and stay in `as_written` as text."""
        new_id = call_id
        while not (isinstance(new_id, str) and _ID.fullmatch(new_id)) or new_id in self._used_ids:
            new_id = hashlib.sha256(f"{new_id!a} {len(self._used_ids)}".encode()).hexdigest()[:9]  # Mistral's length
        self._used_ids.add(new_id)
        name, is_usable = str(name or ""), is_plain_object(arguments)
        call = {"id": new_id, "name": name if TOOL_NAME.fullmatch(name) else "invalid_name"}
        self.calls.append(call := call | {"args": arguments if is_usable else {}})
        if not (is_usable or isinstance(arguments, str)):
            arguments = json.dumps(_limit_depth(arguments, _MAX_BODY_DEPTH), default=str)
        written = {"id": str(call_id or new_id), "name": name, "args": arguments}
        self.as_written.append(None if written == call else written)
        return call


def with_valid_calls(message: AIMessage, used_ids: Collection[str]) -> AIMessage:
    """Repair the tool calls of a parsed reply. This covers models whose HTTP responses `wire` does not see."""
    mender = CallMender(used_ids)
    for call in (*message.tool_calls, *message.invalid_tool_calls):
        mender.mend(call["id"], call["name"], call["args"])
    mended: dict[str, Any] = {
        "tool_calls": [call | {"type": "tool_call"} for call in mender.calls],
        "invalid_tool_calls": [],
    }
    if any(mender.as_written):
        mended["response_metadata"] = {AS_WRITTEN: mender.as_written} | message.response_metadata
    return message.model_copy(update=mended)


def calls_as_written(message: AIMessage) -> list[Call]:
    """A message's tool calls as the model wrote them. Arguments that could not be used are text."""
    calls = [dict(call) for call in (*message.tool_calls, *message.invalid_tool_calls)]
    written = message.response_metadata.get(AS_WRITTEN, [])[: len(calls)]
    return [first or call for first, call in zip_longest(written, calls)]


def parse_json(text: str) -> Any:
    """Parse JSON, or return None. Very deep nesting is kept as text, and a huge integer becomes inf."""
    if text.count("[") + text.count("{") > 4 * _MAX_BODY_DEPTH:
        text = _quote_deep_nesting(text)
    try:
        return json.loads(text, strict=False, parse_int=lambda digits: int(digits) if len(digits) < 300 else math.inf)
    except (ValueError, RecursionError):
        return None


def _quote_deep_nesting(text: str) -> str:
    pieces, depth, start = [], 0, 0
    for token in _STRING_OR_BRACKET.finditer(text):
        if token[0] in "[{" and (depth := depth + 1) == _MAX_BODY_DEPTH:
            pieces.append(text[start : (start := token.start())])
        elif token[0] in "]}" and (depth := depth - 1) == _MAX_BODY_DEPTH - 1:
            pieces.append(json.dumps(text[start : (start := token.end())]))
    return "".join(pieces) + text[start:]


def is_plain_object(value: Any) -> bool:
    """Whether every server would take it as a tool call's arguments: an object, not too deep, with no NaN."""
    level = [value]
    for _ in range(MAX_ARGUMENT_DEPTH + 1):
        if any(isinstance(each, float) and not math.isfinite(each) for each in level):
            return False
        nested = (each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list))
        if not (level := [each for values in nested for each in values]):
            return isinstance(value, dict)
    return False


def _limit_depth(value: Any, depth: int) -> Any:
    if isinstance(value, dict):
        return {key: _limit_depth(each, depth - 1) for key, each in value.items()} if depth else "..."
    if isinstance(value, list):
        return [_limit_depth(each, depth - 1) for each in value] if depth else "..."
    return value


def unquoted(value: Any, schema: Any, definitions: dict[str, Any] | None = None) -> Any:
    """Parse each object or list that the model sent as a JSON string, where the schema allows no string."""
    definitions = schema.get("$defs", {}) if definitions is None else definitions
    choices = _choices(schema, definitions)
    types = {kind for choice in choices for kind in _types(choice)}
    if isinstance(value, str) and types & {"object", "array"} and not types & {"string", None}:
        parsed = parse_json(value)
        if isinstance(parsed, dict | list) and is_plain_object({"": parsed}):
            value = json.loads(json.dumps(parsed, ensure_ascii=False).encode(errors="replace"))  # no half surrogates
    if isinstance(value, list):
        items = {"anyOf": [choice["items"] for choice in choices if "items" in choice]}
        return [unquoted(each, items, definitions) for each in value]
    if isinstance(value, dict):
        tables = [choice.get("properties", {}) for choice in choices]
        fields = {key: {"anyOf": [table[key] for table in tables if key in table]} for key in value}
        return {key: unquoted(each, fields[key], definitions) for key, each in value.items()}
    return value


def _choices(schema: Any, definitions: dict[str, Any], depth: int = 0) -> list[dict[str, Any]]:
    """A schema's alternatives, with references followed."""
    if not isinstance(schema, dict) or depth > MAX_ARGUMENT_DEPTH:
        return [{}]
    if isinstance(reference := schema.get("$ref"), str):
        return _choices(definitions.get(reference.rpartition("/")[2]), definitions, depth + 1)
    inner = [each for key in ("anyOf", "oneOf", "allOf") for each in schema.get(key, ())]
    own = [schema] if "type" in schema or not inner else []
    return own + [choice for each in inner for choice in _choices(each, definitions, depth + 1)]


def _types(schema: dict[str, Any]) -> list[str | None]:
    kind = schema.get("type", "object" if "properties" in schema else None)
    return kind if isinstance(kind, list) else [kind]
