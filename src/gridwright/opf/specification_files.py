"""Reads a specification from JSON or YAML."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from gridwright.errors import InputError
from gridwright.files import read_text, validated
from gridwright.opf.specification import Specification

MAX_CHARACTERS = 5_000_000


def read_specification(path: Path) -> Specification:
    text = read_text(path)
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"{path}: a specification may have at most {MAX_CHARACTERS:,} characters.")
    is_json = path.suffix.lower() == ".json"
    try:
        data = json.loads(text, object_pairs_hook=_table) if is_json else yaml.load(text, _Loader)
    except RecursionError as error:
        raise InputError(f"{path}: nested too deeply.") from error
    except (ValueError, TypeError, yaml.YAMLError) as error:
        raise InputError(
            f"{path}: not valid {'JSON' if is_json else 'YAML'}: {' '.join(str(error).split())}."
        ) from error
    return as_specification(data, path)


def as_specification(data: object, source: object = "The specification") -> Specification:
    """Takes a specification's plain data, or a whole ProOPF record."""
    if isinstance(data, dict) and "model_specification" in data:
        data = data["model_specification"]
    if not isinstance(data, dict | Specification):
        raise InputError(f"{source}: must be a table with base_system and the changes to it.")
    return validated(data, Specification, source)


def _table(pairs: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
    """Both parsers would let a repeated key silently replace the first."""
    table: dict[Any, Any] = {}
    for key, value in pairs:
        if key in table:
            raise ValueError(f"the key {key!r} is given twice")
        table[key] = value
    return table


class _Loader(yaml.SafeLoader):  # type: ignore[misc]
    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        _table((key.value, None) for key, _ in node.value if isinstance(key, yaml.ScalarNode))
        return super().construct_mapping(node, deep)


# YAML 1.1 reads 010 as eight and 1:30 as ninety. Left as text, numbers are read by the field that takes them.
_Loader.add_constructor("tag:yaml.org,2002:int", yaml.SafeLoader.construct_yaml_str)
