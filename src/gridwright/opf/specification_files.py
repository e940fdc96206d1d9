"""Reads a specification from JSON or YAML."""

import json
from collections.abc import Iterable
from math import inf
from pathlib import Path
from typing import Any

import yaml

from gridwright.errors import InputError
from gridwright.files import read_text, validated
from gridwright.opf.specification import Specification

MAX_CHARACTERS = 5_000_000
MAX_VALUES = 300_000  # an alias counts as all that it stands for
MAX_DEPTH = 20

_TOO_MANY = f"holds more than {MAX_VALUES:,} values"
_TOO_DEEP = f"is nested too deeply: the limit is {MAX_DEPTH} levels"


def read_data(path: Path) -> Any:
    text = read_text(path)
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"{path}: a specification may have at most {MAX_CHARACTERS:,} characters.")
    is_json = path.suffix.lower() == ".json"
    try:
        return json.loads(text, object_pairs_hook=_table) if is_json else _parse_yaml(text, path)
    except RecursionError as error:
        raise InputError(f"{path}: {_TOO_DEEP}.") from error
    except (ValueError, TypeError, LookupError, AttributeError, yaml.YAMLError) as error:  # !!tags raise many kinds
        raise InputError(f"{path}: not valid {'JSON' if is_json else 'YAML'}: {_cause(error, text)}.") from error


def as_specification(data: object, source: object = "The specification") -> Specification:
    """Takes a specification's plain data, or a whole ProOPF record."""
    return validated(checked_data(data, source), Specification, source)


def checked_data(data: object, source: object) -> dict[Any, Any] | Specification:
    if isinstance(data, dict) and "model_specification" in data:
        data = data["model_specification"]
    if not isinstance(data, dict | Specification):
        raise InputError(f"{source}: must be a table with base_system and the changes to it.")
    _check_size(data, source)
    return data


def _check_size(data: object, source: object) -> None:
    level, count = [data], 0
    for _ in range(MAX_DEPTH + 1):
        holders = [each for each in level if isinstance(each, dict | list | tuple)]
        count += sum(map(len, holders))
        if count > MAX_VALUES:
            raise InputError(f"{source}: {_TOO_MANY}.")
        level = [value for each in holders for value in (each.values() if isinstance(each, dict) else each)]
    if holders:
        raise InputError(f"{source}: {_TOO_DEEP}.")


def _parse_yaml(text: str, source: object) -> Any:
    """Measures first, because building follows nesting and merged aliases without bound."""
    count: float = 0
    sizes: dict[str | None, float] = {}
    opened: list[tuple[str | None, float]] = []
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = count - before
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, count))
            sizes[event.anchor] = inf  # an alias inside its own anchor never ends
            count += 1
        elif isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = 1 + len(event.value) // 20  # long text counts as several values
            count += sizes[event.anchor]
        elif isinstance(event, yaml.AliasEvent):
            count += sizes.get(event.anchor, 1)
        if len(opened) > MAX_DEPTH:
            raise InputError(f"{source}: {_TOO_DEEP}.")
        if count > 2 * MAX_VALUES:  # keys count here too
            raise InputError(f"{source}: {_TOO_MANY}, with its aliases written out.")
    return yaml.load(text, _Loader)


def _cause(error: Exception, text: str) -> str:
    if isinstance(error, json.JSONDecodeError):
        comment = text.startswith(("//", "/*", "#"), error.pos)
        cause = "it has a comment. Remove it, or write the file as YAML" if comment else error.msg
        return f"line {error.lineno}, at {text[error.pos : error.pos + 20]!r}: {cause}"
    if isinstance(error, yaml.MarkedYAMLError) and (mark := error.problem_mark):
        cause = ", ".join(filter(None, [error.context, error.problem]))
        if text.startswith("\t", mark.index):
            cause = "it has a tab. Indent with spaces"
        elif "\xa0" in text[: mark.index]:
            cause += ". The file has no-break spaces, which YAML does not take for spaces"
        return f"line {mark.line + 1}, at {text[mark.index : mark.index + 20]!r}: {cause}"
    return " ".join(str(error).split())[:200]


def _table(pairs: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
    """Both parsers would let a repeated key silently replace the first."""
    table: dict[Any, Any] = {}
    for key, value in pairs:
        if key in table:
            raise ValueError(f"the key {key!r} is given twice")
        table[key] = value
    return table


class _Loader(yaml.CSafeLoader):  # type: ignore[misc]
    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        _table((key.value, None) for key, _ in node.value if isinstance(key, yaml.ScalarNode))
        return super().construct_mapping(node, deep)


# YAML 1.1 reads 010 as eight and 1:30 as ninety. Left as text, numbers are read by the field that takes them.
for _kind in ("int", "float", "timestamp"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_kind}", yaml.SafeLoader.construct_yaml_str)
