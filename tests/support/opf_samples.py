"""OPF samples on a triangle, whose labels are worked out by hand: $10 power at bus 1, $30 at bus 2, load at bus 3."""

import re

from gridwright.isolation.confined import require_confinement
from gridwright.tasks.opf.corpus import Sample, write_corpus
from support.needs import program
from support.opf_cases import patch

TRIANGLE = """function mpc = case3
mpc.version = '2';
mpc.baseMVA = 100;
mpc.bus = [1 3 0 0 0 0 1 1 0 230 1 1.1 0.9; 2 2 0 0 0 0 1 1 0 230 1 1.1 0.9; 3 1 150 20 0 0 1 1 0 230 1 1.1 0.9];
mpc.gen = [1 0 0 500 -500 1 100 1 200 0 0 0 0 0 0 0 0 0 0 0 0; 2 0 0 500 -500 1 100 1 200 0 0 0 0 0 0 0 0 0 0 0 0];
mpc.branch = [1 2 0 0.1 0 0 0 0 0 0 1 -360 360; 1 3 0 0.1 0 0 0 0 0 0 1 -360 360; 2 3 0 0.1 0 0 0 0 0 0 1 -360 360];
mpc.gencost = [2 0 0 3 0 10 0; 2 0 0 3 0 30 0];
"""


def moves(component, element, parameter, direction, first=None, second=None):
    values = {"parameter_value_strategy1": first, "parameter_value_strategy2": second}
    return patch(component, element, parameter, None, None) | {"direction": direction} | values


def on_triangle(*patches, objective=(), constraint=(), problem="DCOPF", **settings):
    structure = {"problem": problem, "objective_modification": objective, "constraint_modification": constraint}
    return {
        "base_system": "case3",
        "parameter_modifications": list(patches),
        "structural_modification": structure,
        "solving_requirements": settings,
    }


MORE_LOAD, SMALLER_UNIT = patch("bus", 3, "PD", 1.2, "Scale"), patch("gen", 1, "PMAX", 100)
IDLE_PATCH = patch("branch", (1, 3), "BR_X", 0.2)  # no branch is rated, so it moves no cost
LOAD_UP, UNIT_DOWN = moves("bus", 3, "PD", "Increase", 160, 170), moves("gen", 1, "PMAX", "Decrease", 120, 110)
FROM_ZERO, SHUNT_OFF = moves("bus", 2, "QD", "Increase", 0, 0), moves("bus", 1, "BS", "Set zero", 0, 0)
RESERVE = {"name": "spinning_reserve_requirement", "R_SP_MW": 70, "SPmax_MW": 50}  # 50 + 50 MW are free anyway
ANGLES = {"name": "angle_difference_penalty", "beta": 5}

_SAMPLES = {
    "explicit": (1, on_triangle(MORE_LOAD, SMALLER_UNIT, IDLE_PATCH, opf_violation=1e-7), [100 * 10 + 80 * 30]),
    "events": (2, on_triangle(LOAD_UP, UNIT_DOWN, FROM_ZERO, SHUNT_OFF), [120 * 10 + 40 * 30, 110 * 10 + 60 * 30]),
    "reserve": (3, on_triangle(constraint=RESERVE), [150 * 10]),
    "angles": (3, on_triangle(objective=ANGLES), [150 * 10 + 5 * (0.1**2 + 2 * 0.05**2)]),
    "secure": (4, on_triangle(LOAD_UP, constraint="N-1"), [160 * 10, 170 * 10]),
}
_REQUESTS = {
    "explicit": "On case3, DC. Scale PD at bus 3 by 1.2, set PMAX at bus 1 to 100 MW, and set BR_X between buses 1 "
    "and 3 to 0.2. Tolerance 1e-7.",
    "events": "On case3, DC. The load at bus 3 grows, and things happen at the other buses.",
    "reserve": "On case3, DC, keep a total of 70 MW of spinning reserve, up to 50 MW a unit.",
    "angles": "On case3, DC, penalise angle differences with beta = 5.",
    "secure": "On case3, DC, the load at bus 3 grows. Be N-1 secure.",
}
SAMPLES = {
    name: Sample(id=name, level=level, request=_REQUESTS[name], specification=specification, objectives=labels)
    for name, (level, specification, labels) in _SAMPLES.items()
}


def write_cases(folder):
    (folder / "base_system").mkdir(parents=True)
    (folder / "base_system/case3.m").write_text(TRIANGLE)
    return folder / "base_system"


def write_triangle_corpus(folder):
    write_corpus(folder, "triangle", {}, SAMPLES.values())
    write_cases(folder)
    return folder


def need_octave():
    program("bwrap"), program("octave-cli")
    require_confinement("octave")


def numbers_of(data):
    if isinstance(data, dict) and data.get("target_parameter", "").endswith("STATUS"):
        data = data | {"value": None}  # said as "out of service"
    if isinstance(data, dict):
        return [number for key, value in data.items() for number in (*numbers_of(key), *numbers_of(value))]
    if isinstance(data, list):
        return [number for each in data for number in numbers_of(each)]
    return [float(data)] if re.fullmatch(r"-?\d[\d.e+-]*", str(data)) else []
