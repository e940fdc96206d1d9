"""Graphs, tool sets and roles that are given to `run` as objects, with no file in the workspace."""

import ast
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar

from gridwright.errors import InputError
from gridwright.toolsets.origin import Origin
from gridwright.workspace.finder import Kind, Workspace
from gridwright.workspace.fingerprint import Fingerprint
from gridwright.workspace.loading import Loaded, load_part
from gridwright.workspace.sources import Sources

T = TypeVar("T")

Objects = Mapping[Kind, Mapping[str, Any]]  # by kind, then name

# A run can change what a part holds, as when a tool appends to a list. It is still the same part afterwards.
_STAMPS_AFTER_RUNS: dict[tuple[str, tuple[FunctionType, ...]], str] = {}


@dataclass
class _ObjectSources(Sources):
    name: str = ""
    stamp: str = ""

    def digests(self) -> dict[str, str]:
        return {self.name: self.stamp}

    def behaviour(self) -> str:
        return self.stamp


class GivenPart(Loaded[T]):
    """A part that was given as an object. Its `tree` is empty, as its source is unknown."""

    @property
    def built_in(self) -> bool:
        return False


def find_part(
    workspace: Workspace, objects: Objects, kind: Kind, name: str, part_type: type[T], also_known: Collection[str] = ()
) -> Loaded[T]:
    """The object of that name if one was given, and otherwise the workspace's part."""
    if (part := objects.get(kind, {}).get(name)) is None:
        return load_part(workspace, kind, name, part_type, [*also_known, *objects.get(kind, ())])
    if name in workspace.names(kind):
        raise InputError(f"there is already a {kind} named {name!r}. Give the object another name.")
    found = Fingerprint(part)
    home, title = Path(found.functions[0].__code__.co_filename if found.functions else name), f"{kind} {name}"
    sources = _ObjectSources(name=title, stamp=_stamp(found))
    return GivenPart(name, part, home, ast.Module([], []), Origin(home, title), None, sources)


def name_for(part: object, otherwise: str) -> str:
    """A name for an object that was given none. It holds the hash, so that two different objects are rival arms."""
    found = Fingerprint(part)
    function = getattr(part, "agent", None) or getattr(part, "make", None)
    name = getattr(function, "__name__", "")
    return f"{name if name.isidentifier() else otherwise}-{_stamp(found)[:6]}"


def remember_after_run(parts: Iterable[object]) -> None:
    """Notes what each given part holds now, so that what the run itself changed is not taken for an edit."""
    for part in {id(each): each for each in parts if isinstance(each, GivenPart)}.values():
        found = Fingerprint(part.part)
        if found.value != (stamp := part.sources.behaviour()):
            _STAMPS_AFTER_RUNS[found.value, tuple(found.functions)] = stamp


def _stamp(found: Fingerprint) -> str:
    return _STAMPS_AFTER_RUNS.get((found.value, tuple(found.functions)), found.value)
