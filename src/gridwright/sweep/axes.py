"""A campaign's `[sweep]`: dotted keys, each with a list of values. Each key is an axis of arms."""

from collections.abc import Collection, Iterator, Mapping
from itertools import product
from typing import Any

from pydantic import ValidationError
from pydantic_core import to_jsonable_python

from gridwright.errors import suggest
from gridwright.files import describe, to_json
from gridwright.llm.meter import Limits
from gridwright.llm.spec import ModelSpec

Sweep = dict[str, tuple[Any, ...]]
Point = dict[str, Any]  # one value for each of some axes

_GROUPS = ("model", "limits", "options", "params")
_MODEL_KEYS = ("temperature", "reasoning", "max_tokens", "extra_body", "api", "json_schema")  # these change a reply
_FIXED_KEYS = [*(f"model.{key}" for key in _MODEL_KEYS), *(f"limits.{key}" for key in Limits.model_fields)]


def read_sweep(table: Any) -> Any:
    """The table with its keys dotted and its values in lists. Raises ValueError for a key or a value that is wrong.

    The task checks `options.*` and the graphs check `params.*`, once they are loaded.
    """
    if not isinstance(table, Mapping):
        raise ValueError('must be a table of keys and lists, such as "params.n" = [1, 3, 5].')
    sweep: Sweep = {}
    for name, given in _dotted(table):
        _check_key(name)
        if name in sweep:
            raise ValueError(f"{name} is given twice. Put its values in one list.")
        given = given.tolist() if hasattr(given, "tolist") else given
        if not (values := given if isinstance(given, list | tuple | range) else [given]):
            raise ValueError(f"{name} has no values. List some, or remove it.")
        sweep[name] = tuple({to_json(each): each for each in (_checked(name, it) for it in values)}.values())
    for name in sweep:
        if name.startswith("model.extra_body.") and "model.extra_body" in sweep:
            raise ValueError(f"{name} is part of model.extra_body. Sweep one of the two.")
    return sweep


def points(sweep: Sweep, names: Collection[str]) -> list[Point]:
    """Every combination of the named axes' values. With no axis there is one, which is empty."""
    chosen = {name: values for name, values in sweep.items() if name in names}
    return [dict(zip(chosen, values, strict=True)) for values in product(*chosen.values())]


def in_group(axes: Mapping[str, Any], group: str) -> dict[str, Any]:
    """The entries under `model`, `limits`, `options` or `params`, by the rest of their key."""
    return {name.partition(".")[2]: value for name, value in axes.items() if name.startswith(f"{group}.")}


def model_at(entry: ModelSpec, point: Point) -> ModelSpec:
    """A campaign's model with the point's settings, for every role. Raises ValidationError if it cannot take them."""
    if not (settings := in_group(point, "model")):
        return entry
    fields = dict(entry) | {"roles": {role: model_at(spec, point) for role, spec in entry.roles.items()}}
    for key, value in settings.items():
        fields = _with(fields, key.split("."), value)
    return ModelSpec.model_validate(fields)


def _with(table: Any, keys: list[str], value: Any) -> Any:
    table = table if isinstance(table, dict) else {}
    return table | {keys[0]: _with(table.get(keys[0]), keys[1:], value)} if keys else value


def _dotted(table: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """TOML reads `params.n = ...` as nested tables, and `"params.n" = ...` as one key. Both mean the same here."""
    for key, value in table.items():
        if isinstance(value, Mapping):
            yield from _dotted(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _check_key(name: str) -> None:
    group, _, key = name.partition(".")
    if name in _FIXED_KEYS or name.startswith("model.extra_body.") or (group in ("options", "params") and key):
        return
    if name in ("model", "model.name"):
        raise ValueError(f"{name} is not swept here. List the models to compare in `models`.")
    if group == "model" and key in ModelSpec.model_fields:
        raise ValueError(f"{name} cannot change a reply, so it makes no arms. Set it in `models`.")
    if key:
        hint = suggest(name, _FIXED_KEYS + [f"{each}.{key}" for each in ("options", "params") if group not in _GROUPS])
    elif known := [each for each in _FIXED_KEYS if each.endswith(f".{name}")]:
        hint = suggest(known[0], known)
    else:
        hint = f"Write 'params.{name}' for a graph's parameter, or 'options.{name}' for an option of the task."
    raise ValueError(f"unknown key {name!r}. {hint}")


def _checked(name: str, value: Any) -> Any:
    """The value as its setting holds it, so that a temperature of 1 and one of 1.0 are one arm."""
    group, _, key = name.partition(".")
    value = value.item() if hasattr(value, "item") else value  # from NumPy
    try:
        if group == "limits":
            return getattr(Limits(**{key: value}), key)
        if group == "model" and key in _MODEL_KEYS:
            return getattr(ModelSpec(name="openai:any", **{key: value}), key)
    except ValidationError as error:
        raise ValueError(f"{name} cannot be {value!r}: {describe(error)}") from error
    return to_jsonable_python(value)
