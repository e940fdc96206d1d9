"""Writes the catalogue's page of the manual from the definitions themselves."""

import json
import sys
from collections.abc import Iterable, Sequence
from itertools import groupby
from pathlib import Path

from gridwright.files import write_whole
from gridwright.opf.catalogue.entry import Entry, Kind, Objective, Parameter, entries, parameters_of
from gridwright.opf.patches import PARAMETERS, Patch
from gridwright.opf.specification import Requirements, Specification, Structure

_INTRODUCTION = """# OPF catalogue

This page lists all that an [OPF specification](opf.md#specifications) can say: its fields, the numbers that a patch can
change, and every problem, cost term and constraint. It is generated from the code. The entries follow tables 6 to 8 of
ProOPF (Shen et al., arXiv 2602.03070), which they call "the paper".
The [glossary](glossary.md#power-systems) explains the basic terms.

A parameter that is "per generator" or "per bus" takes one of three forms: one number for all, a list in the order of
the case's table, or values by bus number, as in `{1: 80, 13: 20}`. An element that you leave out gets the default that
the table describes, or else 0."""
_HEADINGS: dict[Kind, str] = {"problem": "Problems", "objective": "Objective terms", "constraint": "Constraints"}


def catalogue_page() -> str:
    targets = [
        (component, ", ".join(f"`{name}`" for name, _ in group), unit)
        for component, units in PARAMETERS.items()
        for unit, group in groupby(units.items(), key=lambda item: item[1])
    ]
    parts = [_INTRODUCTION, "## Specification", _fields(parameters_of(Specification))]
    parts += ["### structural_modification", _fields(parameters_of(Structure))]
    parts += ["### solving_requirements", _fields(parameters_of(Requirements))]
    parts += ["### Patches", _fields(parameters_of(Patch)), _table(["Component", "target_parameter", "Unit"], targets)]
    for kind, heading in _HEADINGS.items():
        parts.append(f"## {heading}")
        if kind == "objective":
            parts += ["Every term also takes:", _fields(parameters_of(Objective))]
        parts += map(entry_text, entries(kind))
    return "\n\n".join(parts) + "\n"


def entry_text(entry: type[Entry]) -> str:
    facts = [f"Networks: {', '.join(entry.networks)}."]
    facts += [f"Not with {other}: {reason}." for other, reason in entry.conflicts.items()]
    if entry.requires_one_of:
        facts.append(f"Needs one of: {', '.join(entry.requires_one_of)}.")
    if entry.aliases:
        facts.append(f"Also named {', '.join(entry.aliases)}.")
    parts = [f"### {entry.key}", entry.summary(), f"`{entry.formula}`", " ".join(facts)]
    return "\n\n".join([*parts, _fields(entry.parameters())] if entry.parameters() else parts)


def _fields(parameters: Iterable[Parameter]) -> str:
    rows = [(f"`{each.name}`", each.unit, _default(each), each.meaning) for each in parameters]
    return _table(["Field", "Unit", "Default", "Meaning"], rows)


def _default(parameter: Parameter) -> str:
    if parameter.required:
        return "required"
    is_shown = isinstance(parameter.default, float | int | str | tuple) and parameter.default not in ("", ())
    return f"`{json.dumps(parameter.default)}`" if is_shown else ""


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


if __name__ == "__main__":
    write_whole(Path(sys.argv[1]), catalogue_page())
