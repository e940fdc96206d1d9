"""The kinds of value in a specification. Letter case never matters in a key or a name."""

import re
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator, ConfigDict, Discriminator, Field, Tag, WrapValidator, model_validator

from gridwright.errors import suggest
from gridwright.files import Settings

T = TypeVar("T")


def plain(name: object) -> str:
    """A name without its letter case, spaces, dots, hyphens and underscores."""
    return re.sub(r"[\s_.-]", "", str(name)).lower()


def look_up(table: Any, key: str) -> tuple[str, Any]:
    """The key as a user's table spells it, and its value. That is None if the key is absent, or this is no table."""
    items = table.items() if isinstance(table, dict) else ()
    return next(((given, value) for given, value in items if plain(given) == plain(key)), (key, None))


def spelled(name: object, names: Iterable[str], what: str, aliases: Mapping[str, str] | None = None) -> str:
    """The one of `names` that `name` means, whatever its case and punctuation. Raises ValueError if none."""
    known = {each: each for each in names} | dict(aliases or {})
    if isinstance(name, str) and name in known:
        return known[name]
    wanted = plain(name)
    for spelling, proper in known.items():
        if plain(spelling) == wanted:
            return proper
    shown = str(name)[:80]
    is_near = get_close_matches(shown.lower(), map(str.lower, known))  # a list of choices leaves out the aliases
    raise ValueError(f"unknown {what} {shown!r}. {suggest(shown, known if is_near else set(known.values()))}")


def one_of(*names: str, **aliases: str) -> BeforeValidator:
    return BeforeValidator(lambda name: spelled(name, names, "choice", aliases))


def about(unit: str, meaning: str, **constraints: Any) -> Any:
    """A pydantic field with a description and a unit. The unit is "" if there is none."""
    return Field(description=meaning, json_schema_extra={"unit": unit}, **constraints)


class Record(Settings):
    """A table in a specification. Keys may be spelled loosely, and a null counts as an absent key."""

    model_config = ConfigDict(defer_build=True)  # a specification uses few of the catalogue's entries

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        keys = [key if key in cls.model_fields else spelled(key, cls.model_fields, "key") for key in data]
        if len(set(keys)) < len(keys):
            raise ValueError(f"the key {max(keys, key=keys.count)!r} is given twice")
        return {key: value for key, value in zip(keys, data.values(), strict=True) if value is not None}


def _not_a_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("a number is needed, not true or false")
    return value


def _shape(value: Any) -> str:
    if isinstance(value, Mapping):
        return "by bus"
    return "list" if isinstance(value, Iterable) and not isinstance(value, str) else "number"


def _each_bus_once(given: Any, validate: Any) -> Any:
    """Keys such as 1 and "01" would merge."""
    table = validate(given)
    if len(table) < len(given):
        raise ValueError("a bus is given twice")
    return table


MAX_MAGNITUDE = 1e12

Real = Annotated[float, BeforeValidator(_not_a_flag)]  # for a field with limits of its own, which the others override
Number = Annotated[float, Field(ge=-MAX_MAGNITUDE, le=MAX_MAGNITUDE), BeforeValidator(_not_a_flag)]
Amount = Annotated[float, Field(ge=0, le=MAX_MAGNITUDE), BeforeValidator(_not_a_flag)]
Positive = Annotated[float, Field(ge=1 / MAX_MAGNITUDE, le=MAX_MAGNITUDE), BeforeValidator(_not_a_flag)]
Share = Annotated[float, Field(ge=0, le=1), BeforeValidator(_not_a_flag)]
Whole = Annotated[int, Field(ge=0, le=2**53), BeforeValidator(_not_a_flag)]

ByBus = Annotated[dict[Whole, T], WrapValidator(_each_bus_once)]

# One value for all, a list in the order of the case's table, or values by bus number.
Each = Annotated[
    Annotated[T, Tag("number")] | Annotated[tuple[T, ...], Tag("list")] | Annotated[ByBus[T], Tag("by bus")],
    Discriminator(_shape),
]
Spread = float | tuple[float, ...] | Mapping[int, float]
Branches = Annotated[tuple[tuple[Whole, Whole], ...], Field(min_length=1)]
