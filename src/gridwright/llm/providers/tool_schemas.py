"""Finds, before anything is spent, the tool schemas that a provider would refuse or that its client would drop."""

import re
from collections.abc import Iterator
from typing import Any

from langchain_core.utils.json_schema import dereference_refs

from gridwright.errors import InputError
from gridwright.llm.tool_calls import TOOL_NAME

_ANTHROPIC_FIELD = re.compile(r"[A-Za-z0-9_.-]{1,64}")
_COMBINERS = ("anyOf", "oneOf", "allOf")
_GEMINI = ("gcp.gemini", "google_vertexai")


def check_schema(schema: dict[str, Any], provider: str, defined_at: str) -> None:
    name, parameters = schema["function"]["name"], schema["function"].get("parameters") or {}
    if not TOOL_NAME.fullmatch(name):
        raise InputError(f"{defined_at}: providers refuse the name {name!r}. Use 1 to 64 of A-Z a-z 0-9 _ -.")
    if "anthropic" in provider:
        if combiner := next((key for key in _COMBINERS if key in parameters), None):
            cure = "Make its arguments one plain object, or one tool for each form."
            raise InputError(f"{defined_at}: Anthropic refuses {name}, whose schema has a top-level {combiner}. {cure}")
        for field in parameters.get("properties", ()):
            if not _ANTHROPIC_FIELD.fullmatch(field):
                cure = "Use 1 to 64 of A-Z a-z 0-9 _ . -."
                raise InputError(f"{defined_at}: Anthropic refuses the argument name {field!r} in {name}. {cure}")
    if provider in _GEMINI:
        if name[0] in "-0123456789":
            raise InputError(f"{defined_at}: Gemini refuses the name {name!r}. Start it with a letter or _.")
        try:
            whole = dereference_refs(parameters)
        except (KeyError, ValueError) as error:
            raise InputError(f"{defined_at}: the schema of {name} has a $ref that leads nowhere: {error}") from None
        if field := next(_unions(whole, name), None):
            cure = "Make one flat tool for each type."
            raise InputError(f"{defined_at}: Gemini refuses {field}, whose type is a union. {cure}")


def _unions(schema: Any, path: str) -> Iterator[str]:
    """The paths of fields that combine more than one type or schema, null aside."""
    if not isinstance(schema, dict):
        return
    choices = [each for key in _COMBINERS for each in schema.get(key, ()) if isinstance(each, dict)]
    types = schema["type"] if isinstance(schema.get("type"), list) else [each.get("type") for each in choices]
    if sum(each != "null" for each in types) > 1:
        yield path
    for inner in (*choices, *schema.get("prefixItems", ()), schema.get("items"), schema.get("additionalProperties")):
        yield from _unions(inner, path)
    for name, inner in schema.get("properties", {}).items():
        yield from _unions(inner, f"{path}.{name}")
