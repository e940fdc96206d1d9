"""Asks a server to hold a reply to a JSON Schema, in the part of JSON Schema that this server can enforce.

A limit that a server does not take is moved into the field's description. The task still checks it.
"""

from collections.abc import Callable, Iterator
from itertools import product
from typing import Any, Literal

from gridwright.errors import InputError
from gridwright.files import to_json
from gridwright.llm.binding import Model

Schema = dict[str, Any]
Dialect = Literal["grammar", "openai", "claude", "bedrock", "gemini"]  # llama.cpp and vLLM compile a grammar

_SHAPE = {"type", "enum", "anyOf", "items", "properties", "required", "additionalProperties", "$ref", "$defs"}
_NOTES = {"title", "description", "discriminator", "examples", "unit"}
_LIMITS: dict[Dialect, set[str]] = {  # those that are kept, if their value is small
    "grammar": {"minItems", "maxItems", "prefixItems", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"},
    "gemini": {"minItems", "prefixItems"},  # it counts each `maxItems` against a budget that it does not state
    "openai": {"minItems", "maxItems"},
    "claude": {"minItems"},
    "bedrock": {"minItems"},
}
_LARGEST_LIMIT = 1000  # a grammar spells out each repetition, and llama.cpp refuses 2,000
_MOST_MOVABLE_KEYS = 4  # each doubles an object's forms
_OWN_FORMAT_KEYS = {"response_format", "output_config", "text", "grammar", "json_schema", "structured_outputs"}


def dialect_of(model: Model) -> Dialect:
    """Which rules the model's server has for schemas. Raises InputError if it cannot enforce one."""
    chat, name = model.clients.first.chat, model.name.lower()
    # Profiles deny it to some of Claude's models that have it. The others refuse the first request, which is free.
    if (chat.profile or {}).get("structured_output") is False and "claude" not in name:
        raise InputError("this model has no structured outputs. Choose another, or remove the setting.")
    if clash := _OWN_FORMAT_KEYS & set(model.identity.get("extra_body", ())):
        raise InputError(f"extra_body.{min(clash)} would take the schema's place. Remove one of the two.")
    match model.provider:
        case "anthropic" if "claude" not in name:
            raise InputError("a local server may ignore a schema in Anthropic's protocol. Name the model as openai:.")
        case "anthropic" | "aws.bedrock":
            return "claude" if "claude" in name else "bedrock"
        case "gcp.gemini":
            return "gemini"
        case "azure.ai.openai":
            return "openai"
        case "openai" if not getattr(chat, "openai_api_base", None):
            return "openai"
        case "openai":  # a gateway hands the schema on to the model's own provider
            families: dict[str, Dialect] = {"gpt-oss": "grammar", "gpt-": "openai", "claude-": "claude"}
            families |= {"gemini-": "gemini"}
            return next((each for word, each in families.items() if word in name), None) or (
                "openai" if chat.profile else "grammar"
            )
    raise InputError("it works only with openai, azure_openai, anthropic, bedrock and google_genai models.")


def schema_options(model: Model, schema: Schema, *, null_is_absent: bool) -> dict[str, Any]:
    """The call options that send the schema. Raises InputError if the provider would refuse it.

    OpenAI has no optional keys. With `null_is_absent` they may be null there, and without it they must be given.
    """
    dialect = dialect_of(model)
    sent = _rewritten(schema, dialect, null_is_absent, "the answer")
    if dialect in ("claude", "bedrock") and (name := _recursive_definition(sent)):
        raise InputError(f"this provider refuses {name}, which holds itself. Make the proposal flat.")
    for what, most, count in _SIZES.get(dialect, ()):
        if (found := sum(map(count, _parts(sent)))) > most:
            raise InputError(f"this provider takes {most} {what}, and the answer has {found}. Simplify the proposal.")
    if model.provider == "anthropic":
        return {"output_config": {"format": {"type": "json_schema", "schema": sent}}}
    if model.provider == "gcp.gemini":
        return {"response_mime_type": "application/json", "response_json_schema": sent}
    named = {"name": "answer", "strict": True, "schema": sent}
    return {"response_format": {"type": "json_schema", "json_schema": named}}


def _rewritten(given: Any, dialect: Dialect, null_is_absent: bool, path: str) -> Schema:
    def inner(schema: Any, name: str = "") -> Schema:
        return _rewritten(schema, dialect, null_is_absent, name or path)

    schema = _in_common_forms(given, dialect)
    is_open = schema.get("type") == "object" and not schema.get("properties")
    if dialect not in ("grammar", "gemini") and (is_open or not schema.keys() & {"type", "anyOf", "$ref"}):
        problem = "has no fixed keys" if is_open else "has no type"
        raise InputError(f"this provider refuses {path}, which {problem}. Give it a model class or a plain type.")
    kept = {key: value for key, value in schema.items() if key in _SHAPE or _is_kept(key, schema, dialect)}
    left_out = {key: value for key, value in schema.items() if key not in kept and key not in _NOTES}
    if dialect != "grammar" and "$ref" not in kept:  # a grammar shows the model nothing
        notes = [schema.get("description"), to_json(left_out) if left_out else None]
        kept |= {"description": " ".join(filter(None, notes))} if any(notes) else {}
    for key in kept.keys() & {"items", "additionalProperties"}:
        kept[key] = inner(kept[key]) if isinstance(kept[key], dict) else kept[key]
    for key in kept.keys() & {"anyOf", "prefixItems"}:
        kept[key] = [inner(each) for each in kept[key]]
    for key in kept.keys() & {"properties", "$defs"}:
        kept[key] = {name: inner(each, name) for name, each in kept[key].items()}
    if is_open:
        kept.pop("properties", None)  # llama.cpp cannot parse its own grammar for an empty table of them
    if "properties" not in kept:
        return kept
    kept |= {"required": kept.get("required", []), "additionalProperties": False}
    if dialect == "openai":
        return _all_required(kept, null_is_absent)
    return _in_order(kept) if dialect == "grammar" else kept


def _in_common_forms(given: Any, dialect: Dialect) -> Schema:
    """The same schema without `allOf`, `oneOf` and `const`, and with a type for each list of choices."""
    schema = dict(given) if isinstance(given, dict) else {}
    if len(schema.get("allOf", ())) == 1:
        return _in_common_forms(schema.pop("allOf")[0] | schema, dialect)
    if "oneOf" in schema:
        schema["anyOf"] = schema.pop("oneOf")
    if "const" in schema:
        schema["enum"] = [schema.pop("const")]
    if "enum" in schema and "type" not in schema:
        names = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}
        types = list(dict.fromkeys(names.get(type(each), "object") for each in schema["enum"]))
        if len(types) == 1:
            schema["type"] = types[0]
        else:
            choices = schema.pop("enum")
            schema["anyOf"] = [{"enum": [it for it in choices if names.get(type(it)) == each]} for each in types]
    if "prefixItems" in schema and "prefixItems" not in _LIMITS[dialect]:
        kinds = list({to_json(each): each for each in schema["prefixItems"]}.values())
        schema["items"] = kinds[0] if len(kinds) == 1 else {"anyOf": kinds}
    return schema


def _is_kept(key: str, schema: Schema, dialect: Dialect) -> bool:
    if key not in _LIMITS[dialect]:
        return False
    if key == "prefixItems":
        return True
    # llama.cpp bounds only integers, and vLLM spells a bounded float without an exponent.
    largest = 1 if dialect in ("claude", "bedrock") else _LARGEST_LIMIT
    return schema.get("type") != "number" and abs(schema[key]) <= largest


def _all_required(table: Schema, null_is_absent: bool) -> Schema:
    properties = {
        name: {"anyOf": [field, {"type": "null"}]} if null_is_absent and name not in table["required"] else field
        for name, field in table["properties"].items()
    }
    return table | {"properties": properties, "required": list(properties)}


def _in_order(table: Schema) -> Schema:
    """The same object, in a form that keeps its keys in the order in which they are listed.

    llama.cpp puts required keys first. So an optional key that comes before a required one is made required in
    one form of the object, and left out of another.
    """
    names, required = list(table["properties"]), set(table["required"])
    last = max((at for at, name in enumerate(names) if name in required), default=0)
    early = [name for name in names[:last] if name not in required]
    if not 0 < len(early) <= _MOST_MOVABLE_KEYS:
        return table
    forms = []
    for are_given in product((False, True), repeat=len(early)):
        absent = {name for name, is_given in zip(early, are_given, strict=True) if not is_given}
        properties = {name: field for name, field in table["properties"].items() if name not in absent}
        needed = [name for name in names[: last + 1] if name not in absent]
        forms.append({"type": "object", "properties": properties, "required": needed, "additionalProperties": False})
    return {"anyOf": forms} | {key: table[key] for key in table.keys() & {"$defs"}}


def _parts(schema: Schema) -> Iterator[Schema]:
    """The schema, and every schema inside it."""
    yield schema
    named = (each for key in ("properties", "$defs") for each in schema.get(key, {}).values())
    for inner in (*named, *schema.get("anyOf", ()), schema.get("items")):
        if isinstance(inner, dict):
            yield from _parts(inner)


def _recursive_definition(schema: Schema) -> str | None:
    uses = {
        name: {each["$ref"].rpartition("/")[2] for each in _parts(definition) if "$ref" in each}
        for name, definition in schema.get("$defs", {}).items()
    }
    for _ in uses:
        uses = {name: used.union(*(uses.get(each, ()) for each in used)) for name, used in uses.items()}
    return next((name for name, used in uses.items() if name in used), None)


# What each provider counts over a whole schema, the most that it takes, and the count in one part.
_SIZES: dict[Dialect, list[tuple[str, int, Callable[[Schema], int]]]] = {
    "openai": [
        ("keys", 5000, lambda part: len(part.get("properties", ()))),
        ("listed choices", 1000, lambda part: len(part.get("enum", ()))),
    ],
    "claude": [
        ("optional keys", 24, lambda part: len(part.get("properties", ())) - len(part.get("required", ()))),
        ("keys with several types", 16, lambda part: sum("anyOf" in it for it in part.get("properties", {}).values())),
    ],
}
