"""Finds, before anything is spent, the tool schemas that a provider would refuse."""

import re
from collections.abc import Iterator
from typing import Any

from gridwright.errors import InputError

_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_REFUSES_UNIONS = "gcp.gemini"


def check_schema(schema: dict[str, Any], provider: str) -> None:
    name = schema["function"]["name"]
    if not _NAME.fullmatch(name):
        raise InputError(f"tools: providers refuse the name {name!r}. Use up to 64 letters, digits, _ and -.")
    if provider == _REFUSES_UNIONS and (field := next(_unions(schema["function"].get("parameters"), name), None)):
        raise InputError(f"tools: Gemini refuses {field}, whose type is a union. Make one flat tool for each type.")


def _unions(schema: Any, path: str) -> Iterator[str]:
    """The paths of fields with more than one type besides null."""
    if not isinstance(schema, dict):
        return
    choices = schema.get("anyOf") or schema.get("oneOf") or []
    types = schema["type"] if isinstance(schema.get("type"), list) else [each.get("type") for each in choices]
    if sum(each != "null" for each in types) > 1:
        yield path
    for inner in (*choices, schema.get("items"), schema.get("additionalProperties")):
        yield from _unions(inner, path)
    for name, inner in schema.get("properties", {}).items():
        yield from _unions(inner, f"{path}.{name}")
