"""Compares two structures by what they mean: order, aliases, defaults, weights and the form of a list do not count."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gridwright.opf.cases.columns import Gen
from gridwright.opf.cases.lookup import Component
from gridwright.opf.cases.tables import Case
from gridwright.opf.catalogue import Entry, Parameter
from gridwright.opf.model.grid import Grid
from gridwright.opf.notes import Notes
from gridwright.opf.specification import Structure
from gridwright.tasks.opf.judgement import Difference, is_unit_slip

PLAIN_PROBLEMS = ("ACOPF", "DCOPF", "economic_dispatch")

_SETS_OF_BRANCHES = ("contingencies", "switchable")
_SETS_OF_BUSES = ("buses", "must_run")


def extensions(structure: Structure) -> list[Entry]:
    """What a structure adds to a plain problem."""
    return [
        entry
        for entry in structure.entries
        if entry.name not in PLAIN_PROBLEMS and (entry.name != "generation_cost" or getattr(entry, "weight", 1) != 1)
    ]


def structure_differences(wanted: Structure, got: Structure, case: Case) -> list[Difference]:
    grid, found = Grid(case, Notes(lenient=True)), []
    if got.problem.name != wanted.problem.name:
        evidence = f"the problem should be {wanted.problem.name}, and is {got.problem.name}"
        simpler = got.problem.name in PLAIN_PROBLEMS and wanted.problem.name not in PLAIN_PROBLEMS
        found.append(Difference("missing_structure" if simpler else "wrong_structure", evidence))
    else:
        found += _entry_differences(wanted.problem, got.problem, grid)
    unmatched: list[Entry] = [*got.objective, *got.constraint_modification]
    for entry in (*wanted.objective, *wanted.constraint_modification):
        rivals = [(list(_entry_differences(entry, each, grid)), each) for each in unmatched if each.name == entry.name]
        if not rivals:
            found.append(Difference("missing_structure", f"{entry.name} is left out"))
            continue
        differences, nearest = min(rivals, key=lambda rival: len(rival[0]))
        found += differences
        unmatched.remove(nearest)
    return found + [Difference("wrong_structure", f"{entry.name} was not asked for") for entry in unmatched]


def _entry_differences(wanted: Entry, got: Entry, grid: Grid) -> Iterator[Difference]:
    asked, made = _meaning(wanted, grid), _meaning(got, grid)
    for name, value in asked.items():
        if _same(value, made[name]):
            continue
        evidence = f"{wanted.name}.{name} should be {_shown(wanted, name)}, and is {_shown(got, name)}"
        in_other_unit = (
            isinstance(value, np.ndarray)
            and np.shape(made[name]) == value.shape
            and all(a == b == 0 or is_unit_slip(a, b, grid.base_mva) for a, b in zip(made[name], value, strict=True))
        )
        yield Difference("wrong_unit" if in_other_unit else "wrong_structure", evidence)


def _meaning(entry: Entry, grid: Grid) -> dict[str, Any]:
    """Each parameter in one form. A term's weight and its unit of reactive power are folded into its prices."""
    parameters = {each.name: each for each in entry.parameters() if each.name != "q_unit"}
    meaning = {name: _value(entry, parameter, grid) for name, parameter in parameters.items()}
    weight = getattr(entry, "weight", 1.0)
    prices = [name for name, parameter in parameters.items() if parameter.unit.startswith("$")]
    for name in prices:
        meaning[name] = meaning[name] * weight
    if getattr(entry, "q_unit", "pu") != "pu":
        meaning |= {"c_Q": meaning["c_Q"] * grid.base_mva**2, "linear": meaning["linear"] * grid.base_mva}
    if "ramp_down_MW" in meaning:
        down = meaning["ramp_down_MW"]
        meaning["ramp_down_MW"] = np.where(np.isnan(down), meaning["ramp_up_MW"], down)
    return meaning if prices else meaning | {"weight": np.array([weight])}


def _value(entry: Entry, parameter: Parameter, grid: Grid) -> Any:
    """Numbers as an array, with NaN where the engine would choose."""
    given = getattr(entry, parameter.name)
    if parameter.name in _SETS_OF_BRANCHES:
        return set(grid.branches.rows[grid.chosen(grid.branches, given, parameter.name)])
    if parameter.name in _SETS_OF_BUSES:
        every = grid.gen[:, Gen.GEN_BUS] if parameter.name == "buses" else ()
        return set(every if given is None else given)
    if component := spread_over(parameter):
        default = 0.0 if parameter.required else np.nan if parameter.default is None else parameter.default
        values = entry.per(grid, grid.generators if component == "gen" else grid.buses, parameter.name, default)
        is_shared_out = parameter.unit == "shares" and np.nansum(values) > 0
        return np.nan_to_num(values) / np.nansum(values) if is_shared_out else values
    if isinstance(given, str | bool | dict):
        return given
    return np.atleast_1d(np.array(given, dtype=float))


def spread_over(parameter: Parameter) -> Component | None:
    """The catalogue opens the description of such a parameter with these words."""
    if parameter.meaning.startswith("Per generator"):
        return "gen"
    return "bus" if parameter.meaning.startswith("Per bus") or parameter.meaning == "By bus" else None


def _same(first: Any, second: Any) -> bool:
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        return first.shape == second.shape and np.allclose(first, second, 1e-6, 0, equal_nan=True)
    return type(first) is type(second) and first == second


def _shown(entry: Entry, name: str) -> str:
    qualifiers = entry.model_dump(include={"weight", "q_unit"} - {name}, exclude_defaults=True)
    return f"{getattr(entry, name)}"[:80] + "".join(f" with {key} {value}" for key, value in qualifiers.items())
