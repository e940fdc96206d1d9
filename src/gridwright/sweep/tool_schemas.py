"""Finds, before anything is spent, the tool schemas that a provider would refuse."""

import re
from collections.abc import Iterator
from typing import Any

from gridwright.errors import InputError

_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_REFUSES_UNIONS = "gcp.gemini"


def check_schema(schema: dict[str, Any], provider: str, defined_at: str) -> None:
    name = schema["function"]["name"]
    if not _NAME.fullmatch(name):
        raise InputError(f"{defined_at}: providers refuse the name {name!r}. Use 1 to 64 of A-Z a-z 0-9 _ -.")
    if provider == _REFUSES_UNIONS and (field := next(_unions(schema["function"].get("parameters"), name), None)):
        cure = "Make one flat tool for each type."
        raise InputError(f"{defined_at}: Gemini refuses {field}, whose type is a union. {cure}")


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
