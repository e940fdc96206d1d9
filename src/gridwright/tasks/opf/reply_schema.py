"""The JSON Schema of a reply on the specification track, and a reference answer in the shortest form that fits it."""

import json
from collections.abc import Mapping
from itertools import product
from pathlib import Path
from typing import Any

from gridwright.opf.cases.reading import case_names
from gridwright.opf.catalogue import Entry, entries
from gridwright.opf.patches import PARAMETERS
from gridwright.opf.specification import Specification
from gridwright.tasks.opf.answers import SpecificationAnswer
from gridwright.tasks.opf.corpus import as_answer

Schema = dict[str, Any]

_INTEGER, _NUMBER = {"type": "integer"}, {"type": "number"}
_CHANGES: list[Schema] = [
    {"operation": {"enum": ["Set", "Scale"]}, "value": _NUMBER},
    {"direction": {"enum": ["Increase", "Decrease", "Set zero"]}},
]
# llama.cpp's numbers have no leading zero in the exponent, so it would end 1e-07 at 1e-0. It spells these with one.
_TOLERANCE = {"anyOf": [_NUMBER, {"enum": [1e-5, 1e-6, 1e-7, 1e-8, 1e-9]}]}


def specification_schema(cases: Path | None, *, exact: bool) -> Schema:
    """The `exact` schema admits only real cases, whole patches and the catalogue's entries with their own parameters.

    Hosted providers take neither its size nor its tables by bus, so the other is the one that tools use.
    Keys are in the order in which `as_answer` writes them, as a server may allow no other.
    """
    if not exact:
        return SpecificationAnswer.model_json_schema()
    bare_problems = [each.key for each in entries("problem") if not any(it.required for it in each.parameters())]
    structure = {
        "problem": {"anyOf": [{"enum": bare_problems}, *map(_entry, entries("problem"))]},
        "objective_modification": _list_of([_entry(each) for each in entries("objective")]),
        "constraint_modification": _list_of([_entry(each) for each in entries("constraint")]),
    }
    requirements = {"solver": {"type": "string"}, "opf_violation": _TOLERANCE, "time_limit_s": _NUMBER}
    properties = {
        "base_system": {"enum": case_names(cases)},
        "parameter_modifications": _list_of(_patches()),
        "structural_modification": _table(structure, required=[]),
        "solving_requirements": _table(requirements | {"mip_gap": _NUMBER}, required=[]),
    }
    return _table(properties, required=["base_system"])


def _patches() -> list[Schema]:
    """One form for each component, way to choose its elements, and kind of change."""
    forms = []
    for component, parameters in PARAMETERS.items():
        buses: Schema = {"fbus": _INTEGER, "tbus": _INTEGER} if component == "branch" else {"bus_id": _INTEGER}
        choices: list[Schema] = [buses, buses | {"row": _INTEGER}, {"row": _INTEGER}, {"all": {"const": True}}]
        for elements, change in product(choices, _CHANGES):
            target = {"component": {"const": component}, **elements, "target_parameter": {"enum": list(parameters)}}
            forms.append(_table(target | change, required=[*target, *change]))
    return forms


def _entry(entry: type[Entry]) -> Schema:
    schema = entry.model_json_schema()
    fields: Schema = {name: _without_null(field) for name, field in schema["properties"].items() if name != "form"}
    if entry.kind == "objective" and entry.key != "generation_cost":
        fields["op"] = {"enum": ["add", "replace"]}
    return _table(fields | {"name": {"const": entry.key}}, schema["required"])


def _without_null(field: Schema) -> Schema:
    choices = [each for each in field.get("anyOf", [field]) if each.get("type") != "null"]
    return choices[0] if len(choices) == 1 else {"anyOf": choices}


def _table(properties: Mapping[str, Any], required: list[str]) -> Schema:
    return {"type": "object", "properties": dict(properties), "required": required, "additionalProperties": False}


def _list_of(forms: list[Schema]) -> Schema:
    return {"type": "array", "items": {"anyOf": forms}}


def shortest_answer(specification: Specification) -> str:
    """What a tuned model should write: one line of JSON, with no space and nothing that goes without saying."""
    answer = as_answer(specification)
    structure = answer.get("structural_modification", {})
    if list(structure.get("problem", ())) == ["name"]:
        structure["problem"] = structure["problem"]["name"]
    if structure.get("problem") == "ACOPF":
        del structure["problem"]
    return _compact({key: value for key, value in answer.items() if value})


def _compact(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{json.dumps(key)}:{_compact(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_compact, value)) + "]"
    if isinstance(value, float):
        return repr(value).removesuffix(".0").replace("e-0", "e-")
    return json.dumps(value)
