"""The rules by which each provider refuses the JSON Schema of a reply, for `strict`. Comments name the sources."""

import re

import jsonschema

_BOUNDS = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength"}
_TYPED = {"type", "anyOf", "$ref"}


class Refused(Exception):
    pass


def openai(wanted):
    """OpenAI's guide to structured outputs, with the further keywords that it lists for fine-tuned models."""
    schema = _named(wanted)
    _require(schema.get("type") == "object" and "anyOf" not in schema, "The root must be an object, and not anyOf.")
    for part in _parts(schema):
        _without(part, _BOUNDS | {"allOf", "oneOf", "not", "if", "prefixItems", "patternProperties", "uniqueItems"})
        _require(_TYPED & set(part), "schema must have a 'type' key")
        _require("$ref" not in part or len(part) == 1, "$ref cannot have keywords")
        _require(part.get("type") != "array" or "items" in part, "array schema missing items")
        if part.get("type") == "object":
            _require(part.get("additionalProperties") is False, "'additionalProperties' must be false")
            _require(set(part["required"]) == set(part["properties"]), "'required' must include every key")
    _require(sum(len(part.get("enum", ())) for part in _parts(schema)) <= 1000, "At most 1000 enum values.")
    _require(sum(len(part.get("properties", ())) for part in _parts(schema)) <= 5000, "At most 5000 properties.")


def bedrock(schema):
    """What `transform_schema` in Anthropic's SDK removes or adds. Bedrock refuses the same: vercel/ai#17268."""
    for part in _parts(schema):
        _without(part, _BOUNDS | {"maxItems", "prefixItems", "oneOf", "pattern", "uniqueItems", "default"})
        _require(_TYPED & set(part), "Schema type is missing")
        _require(part.get("minItems", 0) <= 1, "'minItems' values other than 0 or 1 are not supported")
        closed = part.get("type") != "object" or part.get("additionalProperties") is False
        _require(closed, "'additionalProperties' must be explicitly set to false")


def claude(schema):
    """The two counts: vercel/ai#17268."""
    bedrock(schema)
    fields = [(name, field, part) for part in _parts(schema) for name, field in part.get("properties", {}).items()]
    _require(sum(name not in part.get("required", ()) for name, _, part in fields) <= 24, "Too many optional.")
    _require(sum("anyOf" in field for _, field, _ in fields) <= 16, "Too many parameters with union types.")


def gemini(config):
    """The description of `response_json_schema` in google-genai's GenerateContentConfig."""
    _require(config.get("responseMimeType") == "application/json", "response_mime_type is required.")
    known = "$id $defs $ref $anchor type format title description enum items prefixItems minItems maxItems minimum"
    known += " maximum anyOf oneOf properties additionalProperties required propertyOrdering"
    parts = list(_parts(config["responseJsonSchema"]))
    for part in parts:
        _without(part, set(part) - set(known.split()))
        _require("$ref" not in part or all(key[0] == "$" for key in part), "$ref cannot have other properties.")
    # googleapis/python-genai#2170
    _require(sum(part.get("maxItems", 0) for part in parts) <= 960, "Request contains an invalid argument.")


def grammar(wanted):
    """What either of vLLM (`has_xgrammar_unsupported_json_features`) and llama.cpp (its report 25923) refuses."""
    for part in _parts(_named(wanted)):
        _without(part, {"multipleOf", "uniqueItems", "contains", "patternProperties", "propertyNames"})
        longest = max(part.get("maxLength", 0), part.get("maxItems", 0))
        _require(longest < 2000 and part.get("properties") != {}, "failed to parse grammar")


def _named(wanted):
    _require(re.fullmatch(r"[\w-]{1,64}", wanted["name"]), "Invalid name.")  # openai's JSONSchema
    _require(wanted.get("strict") is True, "Without strict, the schema would not be enforced.")
    return wanted["schema"]


def _parts(schema):
    jsonschema.Draft202012Validator.check_schema(schema)
    waiting = [schema]
    while waiting:
        yield (part := waiting.pop())
        inner = [*part.get("properties", {}).values(), *part.get("$defs", {}).values()]
        inner += [each for key in ("anyOf", "oneOf", "allOf", "prefixItems") for each in part.get(key, ())]
        inner += [part.get("items"), part.get("additionalProperties")]
        waiting += [each for each in inner if isinstance(each, dict)]


def _without(part, keywords):
    _require(not keywords & set(part), f"These keywords are not supported: {sorted(keywords & set(part))}")


def _require(holds, problem):
    if not holds:
        raise Refused(problem)
