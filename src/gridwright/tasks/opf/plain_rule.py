"""The follower's way with this task. It reads the prompt's text and nothing else.

It takes a patch from each clause that names a parameter and an element, and knows a few structures by their keywords.
It infers nothing: an event that names no parameter is lost on it.
"""

import re
from collections.abc import Collection, Iterator
from typing import Any

SOLVER, INTERPRETER = "solve_specification", "run_octave"

_REQUEST = re.compile(r"^# The request\n(.*?)(?:\n\n|\Z)", re.MULTILINE | re.DOTALL)
_CODE_TRACK = "\n# The code\n"
_CASE = re.compile(r"\bcase(?:_\w+|\d\w*)")
_N = r"(-?\d+(?:\.\d+)?(?:e-?\d+)?)"
_CLAUSE_END = re.compile(r"[.;:] |, | and (?=(?:set|scale|change|modify|update|multiply) )", re.IGNORECASE)
_BRANCH = re.compile(r"(?:bus(?:es)?|branch|line) (\d+)(?: and | to |-)(?:bus )?(\d+)")
_BUS = re.compile(r"\bbus (\d+)", re.IGNORECASE)
_PARAMETERS = (  # the first that fits
    ("bus", "QD", r"reactive (power )?(demand|load)"),
    ("bus", "PD", r"demand|\bload"),
    ("bus", "VMAX", r"(maximum|upper) voltage|voltage (maximum|upper)"),
    ("bus", "VMIN", r"(minimum|lower) voltage|voltage (minimum|lower)"),
    ("bus", "BS", r"shunt"),
    ("gen", "QMAX", r"maximum reactive"),
    ("gen", "QMIN", r"minimum reactive"),
    ("gen", "PMAX", r"maximum (\w+ ){0,2}output|capacity"),
    ("gen", "PMIN", r"minimum (\w+ ){0,2}output"),
    ("gen", "GENCOST_C1", r"linear cost"),
    ("branch", "BR_X", r"reactance"),
    ("branch", "BR_R", r"resistance"),
    ("branch", "BR_B", r"susceptance"),
    ("branch", "RATE_A", r"rating|thermal"),
)
_FALLS = re.compile(r"decreas|reduc|lower|declin|drop|fall|derat|less", re.IGNORECASE)
_TERMS = (
    ("objective", "angle_difference_penalty", r"angle", {"beta": rf"beta ?= ?{_N}"}),
    ("objective", "voltage_deviation_penalty", r"deviation", {"beta": rf"beta ?= ?{_N}"}),
    ("constraint", "regulation_up_requirement", r"regulation", {"R_RU_MW": rf"R_RU ?= ?{_N}"}),
    ("constraint", "spinning_reserve_requirement", r"spinning", {"R_SP_MW": rf"R_SP ?= ?{_N}"}),
    ("constraint", "N1_contingency_constraints", r"N-1", {}),
)
_OPTIONAL = {
    "voltage_deviation_penalty": {"Vref": rf"(?:Vref ?= ?|reference value of ){_N}"},
    "regulation_up_requirement": {"RUmax_MW": rf"RUmax ?= ?{_N}"},
    "spinning_reserve_requirement": {"SPmax_MW": rf"SPmax ?= ?{_N}"},
}


def propose(prompt: str) -> list[dict[str, Any]]:
    if not (request := _REQUEST.search(prompt)) or not (specification := read_request(request[1])):
        return []
    if _CODE_TRACK not in prompt:
        return [specification]
    # Imported here, so that other tasks do not wait for the OPF solvers to load.
    from gridwright.errors import InputError
    from gridwright.opf.specification_files import as_specification
    from gridwright.tasks.opf.generation.matpower_code import matpower_code

    try:
        code = matpower_code(as_specification(specification))
    except InputError:
        return []
    return [{"code": code}] if code else []


def consult(prompt: str, tools: Collection[str]) -> tuple[str, dict[str, Any]] | None:
    """It tries its answer once, and submits it whatever it sees."""
    if not {SOLVER, INTERPRETER} & {*tools} or not (proposals := propose(prompt)):
        return None
    if "code" in proposals[0]:
        return INTERPRETER, proposals[0]
    return SOLVER, {"specification": proposals[0]}


def read_request(request: str) -> dict[str, Any] | None:
    if not (case := _CASE.search(request)):
        return None
    structure: dict[str, Any] = {"problem": "DCOPF" if re.search(r"\bDC", request) else "ACOPF"}
    for kind, name, keyword, needed in _TERMS:
        numbers = {key: re.search(pattern, request) for key, pattern in (needed | _OPTIONAL.get(name, {})).items()}
        if re.search(keyword, request) and all(numbers[key] for key in needed):
            values = {key: float(found[1]) for key, found in numbers.items() if found}
            structure[f"{kind}_modification"] = [{"name": name} | values]
    settings: dict[str, Any] = {"solver": "MIPS"} if "MIPS" in request else {}
    if tolerance := re.search(r"\b1e-\d+", request):
        settings["opf_violation"] = float(tolerance[0])
    return {
        "base_system": case[0],
        "parameter_modifications": [patch for clause in _CLAUSE_END.split(request) for patch in _patch_in(clause)],
        "structural_modification": structure,
        "solving_requirements": settings,
    }


def _patch_in(clause: str) -> Iterator[dict[str, Any]]:
    named = (each for each in _PARAMETERS if re.search(rf"\b{each[1]}\b", clause))
    described = (each for each in _PARAMETERS if re.search(each[2], clause, re.IGNORECASE))
    if not (found := next(named, None) or next(described, None)):
        return
    component, parameter, _ = found
    if not (place := (_BRANCH if component == "branch" else _BUS).search(clause)):
        return
    keys = ("fbus", "tbus") if component == "branch" else ("bus_id",)
    patch = {"component": component, **dict(zip(keys, map(int, place.groups()), strict=True))}
    if value := re.search(rf"\b(to|by|factor|factor of) {_N}", clause[place.end() :]):
        change = {"operation": "Set" if value[1] == "to" else "Scale", "value": float(value[2])}
    else:
        change = {"direction": "Decrease" if _FALLS.search(clause) else "Increase"}
    yield patch | {"target_parameter": parameter} | change
