"""Writes a specification as MATPOWER code, which runs in MATLAB and in Octave.

What a structure adds is written as MATPOWER's own user costs and constraints, in `matpower.m.j2`.
"""

import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template

from gridwright.opf.catalogue import Entry
from gridwright.opf.fields import Spread, plain
from gridwright.opf.patches import Patch
from gridwright.opf.specification import Specification

# The entries that have code, each with the parameters that the code cannot follow.
WRITTEN: dict[str, tuple[str, ...]] = {
    "ACOPF": (),
    "DCOPF": (),
    "economic_dispatch": (),
    "generation_cost": (),
    "real_power_redispatch_cost": (),
    "reactive_power_generation_cost": ("constant",),
    "reactive_power_procurement_cost": (),
    "real_power_reserve_cost": ("primary_price",),
    "reactive_reserve_insufficiency_cost": (),
    "active_power_loss_cost": (),
    "environmental_emission_cost": ("constant", "exp_scale"),
    "voltage_deviation_penalty": (),
    "angle_difference_penalty": (),
    "reserve_limit_constraint": ("up_MVAr", "down_MVAr"),
    "regulation_up_requirement": (),
    "spinning_reserve_requirement": (),
    "N1_contingency_constraints": (),
}
# The entries that bring a variable for each generator, and its name.
_VARIABLES = {
    "real_power_redispatch_cost": "Up",
    "regulation_up_requirement": "RU",
    "spinning_reserve_requirement": "SP",
}
_BUS_NUMBERS = {"bus": "mpc.bus(:, BUS_I)", "gen": "mpc.gen(:, GEN_BUS)"}


def matpower_code(specification: Specification) -> str | None:
    """A script, or a function `run_opf` of the directional patches' values. None if some part has no code."""
    structure, patches = specification.structural_modification, specification.parameter_modifications
    names = [entry.name for entry in structure.entries]
    arguments = list(dict.fromkeys(patch.placeholder for patch in patches if patch.direction))
    is_writable = (
        all(map(_has_code, structure.entries))
        and len(set(names)) == len(names)
        and specification.base_system.isprintable()
        and all(re.fullmatch(r"[A-Za-z]\w{0,62}", argument, re.ASCII) for argument in arguments)
    )
    if not is_writable:
        return None
    body = _template().render(
        case=specification.base_system.replace("'", "''"),
        patches=patches,
        structure=structure,
        named=dict(zip(names, structure.entries, strict=True)),
        variables=[variable for name, variable in _VARIABLES.items() if name in names],
        cost_weight=sum(term.weight for term in structure.objective if term.name == "generation_cost"),
        violation=specification.solving_requirements.opf_violation,
        wants_mips=plain(specification.solving_requirements.solver) == "mips",
    )
    if not arguments:
        return body
    indented = "".join(f"    {line}" if line.strip() else line for line in body.splitlines(keepends=True))
    return f"function results = run_opf({', '.join(arguments)})\n{indented}end\n"


def _has_code(entry: Entry) -> bool:
    defaults = type(entry).model_fields
    return entry.name in WRITTEN and all(getattr(entry, key) == defaults[key].default for key in WRITTEN[entry.name])


@cache
def _template() -> Template:
    jinja = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        finalize=_literal,
    )
    return jinja.get_template("matpower.m.j2", globals={"rows_of": _rows_of, "joins": _joins, "each": _each})


def _literal(value: Any) -> Any:
    if isinstance(value, tuple):
        return f"[{'; '.join(str(_literal(each)) for each in value)}]"
    return repr(value).removesuffix(".0") if isinstance(value, float) else value


def _joins(pairs: tuple[tuple[int, ...], ...]) -> str:
    """Flags the branches between these pairs of buses, whichever way round they are stored."""
    ends = "; ".join(f"{min(pair)} {max(pair)}" for pair in pairs)
    return f"ismember(sort(mpc.branch(:, [F_BUS T_BUS]), 2), [{ends}], 'rows')"


def _rows_of(patch: Patch) -> str:
    rows = f"(1:size(mpc.{patch.component}, 1))'"
    if patch.component == "branch":
        tests = [_joins((patch.buses,))] if patch.buses else []
    else:
        tests = [f"{_BUS_NUMBERS[patch.component]} == {bus}" for bus in patch.buses]
    tests += [f"{rows} == {patch.row}"] if patch.row is not None else []
    return f"find({' & '.join(tests)})" if tests else rows


def _each(name: str, given: Spread | None, default: str = "0", table: str = "gen") -> str:
    """Statements that give `name` a parameter's value for each row of the table."""
    size = {"gen": "ng", "bus": "nb"}[table]
    start = f"{name} = {_literal(given) if isinstance(given, float) else default} + zeros({size}, 1);"
    if isinstance(given, Mapping):
        lines = (f"{name}({_BUS_NUMBERS[table]} == {bus}) = {_literal(value)};" for bus, value in given.items())
        return "\n".join([start, *lines])
    return f"{start}\n{name}(1:{len(given)}) = {_literal(given)};" if isinstance(given, tuple) else start
