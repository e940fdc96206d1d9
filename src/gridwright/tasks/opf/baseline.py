"""The rule that the follower plays on this task. It reads only the prompt's text.

It takes a patch from each clause that names a parameter and an element, and knows a few structures by their keywords.
It infers nothing: an event that names no parameter is lost on it.
"""

import re
from collections.abc import Collection, Iterator
from typing import Any

from gridwright.errors import InputError
from gridwright.tasks.declaration import Baseline

SOLVER, INTERPRETER = "solve_specification", "run_octave"

_REQUEST = re.compile(r"^# The request\n(.*?)(?:\n\n|\Z)", re.MULTILINE | re.DOTALL)
_CODE_TRACK = "\n# The code\n"
_CASE, _SIZE = re.compile(r"\bcase(_\w+|\d\w*)"), re.compile(r"(\d+)-bus")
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
    ("gen", "GENCOST_C2", r"quadratic cost"),
    ("branch", "TAP", r"\btap\b|turns ratio"),
    ("branch", "BR_X", r"reactance"),
    ("branch", "BR_R", r"resistance"),
    ("branch", "BR_B", r"susceptance"),
    ("branch", "RATE_A", r"rating|thermal"),
)
_FALLS = re.compile(r"decreas|reduc|lower the|declin|drop|fall|derat|less|\bcut|down", re.IGNORECASE)
_TERMS: dict[str, tuple[str, str, dict[str, str]]] = {  # its kind, its keyword, and what precedes each number
    "angle_difference_penalty": ("objective", "angle", {"beta": "beta"}),
    "voltage_deviation_penalty": ("objective", "deviation", {"beta": "beta", "Vref": "Vref|reference value"}),
    "regulation_up_requirement": ("constraint", "regulation", {"R_RU_MW": "R_RU|total", "RUmax_MW": "RUmax|up to"}),
    "spinning_reserve_requirement": ("constraint", "spinning", {"R_SP_MW": "R_SP|total", "SPmax_MW": "SPmax|up to"}),
    "N1_contingency_constraints": ("constraint", "N-1", {}),
}


def propose(prompt: str) -> list[dict[str, Any]]:
    if not (request := _REQUEST.search(prompt)) or not (specification := read_request(request[1])):
        return []
    if _CODE_TRACK not in prompt:
        return [specification]
    # Imported here, so that other tasks do not wait for the OPF solvers to load.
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
    if not (case := _CASE.search(request) or _SIZE.search(request)):
        return None
    structure: dict[str, Any] = {"problem": "DCOPF" if re.search(r"\bDC", request) else "ACOPF"}
    for name, (kind, keyword, cues) in _TERMS.items():
        numbers = {key: re.search(rf"(?:{cue}) ?(?:=|of)? ?{_N}", request) for key, cue in cues.items()}
        if keyword in request and next(iter(numbers.values()), True):  # only its first number is required
            values = {key: float(found[1]) for key, found in numbers.items() if found}
            structure[f"{kind}_modification"] = [{"name": name} | values]
    settings: dict[str, Any] = {"solver": "MIPS"} if "MIPS" in request else {}
    if tolerance := re.search(r"\b1e-\d+", request):
        settings["opf_violation"] = float(tolerance[0])
    return {
        "base_system": f"case{case[1]}",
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
    yield patch | {"target_parameter": parameter} | _change(clause[place.end() :], falls=bool(_FALLS.search(clause)))


def _change(ending: str, *, falls: bool) -> dict[str, Any]:
    if not (found := re.search(rf"\b(by|factor of|factor|to|at|of|be|now) {_N}(%?)", ending)):
        return {"direction": "Decrease" if falls else "Increase"}
    word, number, is_percentage = found[1], float(found[2]), bool(found[3])
    if not is_percentage:
        return {"operation": "Scale" if word.startswith(("by", "factor")) else "Set", "value": number}
    percent = number if word != "by" else 100 - number if falls else 100 + number
    return {"operation": "Scale", "value": percent / 100}


BASELINE = Baseline(propose, consult)
