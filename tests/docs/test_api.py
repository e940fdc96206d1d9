"""docs/api.md is generated from docstrings, so each name that it should show must be listed and must have one."""

import inspect
import pkgutil
import re
from dataclasses import dataclass

import pytest

import gridwright
from support.manual import PAGES
from support.needs import ROOT

LISTED = re.findall(r"^::: (\S+)", (ROOT / "docs/api.md").read_text(encoding="utf-8"), re.M)
# Models are sent the docstrings of the first three, so the page describes their fields. campaigns.md has the last's.
FIELDS_ARE_ELSEWHERE = {"Maneuver", "SpecificationAnswer", "ThreeBusNetwork", "Campaign"}


def docstring(thing):
    """Its own. A dataclass or a named tuple that has none is given its signature, which does not count."""
    text = thing.__doc__ or ""
    return "" if text.startswith(f"{thing.__name__}(") else inspect.cleandoc(text)


def undescribed(thing):
    """The arguments of a function, or the public fields of a class, that its docstring does not describe."""
    names = inspect.get_annotations(thing) if inspect.isclass(thing) else inspect.signature(thing).parameters
    described = re.findall(r"^    \*{0,2}(\w+): ", docstring(thing), re.M)
    return [name for name in names if name not in described and not name.startswith("_")]


def test_every_public_name_is_listed():
    assert [name for name in gridwright.__all__ if f"gridwright.{name}" not in LISTED] == []


def test_every_name_that_the_manual_imports_is_listed():
    text = "\n".join(page.read_text(encoding="utf-8") for page in PAGES if page.name != "CHANGELOG.md")
    imports = re.findall(r"^from (gridwright[\w.]*) import (.*)", text, re.M)
    shown = {f"{module}.{name}" for module, names in imports for name in names.split(", ")}
    listed = [pkgutil.resolve_name(name) for name in LISTED]
    assert shown
    assert [name for name in shown if pkgutil.resolve_name(name) not in listed] == []


def test_every_listed_name_has_a_docstring():
    assert [name for name in LISTED if not docstring(pkgutil.resolve_name(name))] == []


def test_every_argument_and_field_of_a_public_name_is_described():
    missing = {name: undescribed(getattr(gridwright, name)) for name in set(gridwright.__all__) - FIELDS_ARE_ELSEWHERE}
    assert {name: its for name, its in missing.items() if its} == {}


@dataclass
class Bare:
    size: int


def half_described(size, *, unit):
    """Measure.

    Args:
        size: How large.
    """


@pytest.mark.parametrize(
    ("thing", "has_docstring", "left"), [(Bare, False, ["size"]), (half_described, True, ["unit"])]
)
def test_a_gap_is_noticed(thing, has_docstring, left):
    assert (bool(docstring(thing)), undescribed(thing)) == (has_docstring, left)
