"""Cases small enough to solve by hand, and short ways to write specifications."""

import numpy as np

from gridwright.opf.cases.tables import case_from_fields
from gridwright.opf.solving import solve
from gridwright.opf.specification_files import as_specification


def small_case(loads_mw, generators, branches, vm_pu=(0.9, 1.1)):
    """Buses count from 1. A generator is (bus, PMIN, PMAX, c2, c1, c0), and a lossless branch (from, to, x, rating)."""
    low, high = vm_pu
    fields = {
        "baseMVA": 100,
        "bus": [[n, 3 if n == 1 else 1, mw, 0, 0, 0, 1, 1, 0, 230, 1, high, low] for n, mw in enumerate(loads_mw, 1)],
        "gen": [[bus, 0, 0, 500, -500, 1, 100, 1, most, least] for bus, least, most, *_ in generators],
        "gencost": [[2, 0, 0, 3, *cost] for _, _, _, *cost in generators],
        "branch": [[start, end, 0, x, 0, rating, 0, 0, 0, 0, 1] for start, end, x, rating in branches],
    }
    return case_from_fields({key: np.array(table) for key, table in fields.items()}, "small", "small")


def triangle(rating_13=0, others=0):
    """$10 power at bus 1, $30 power at bus 2, and 150 MW of load at bus 3. Branch 1-3 carries (P1 + 150) / 3."""
    generators = [(1, 0, 200, 0, 10, 0), (2, 0, 200, 0, 30, 0)]
    return small_case([0, 0, 150], generators, [(1, 2, 0.1, others), (1, 3, 0.1, rating_13), (2, 3, 0.1, others)])


def patch(component, element, parameter, value, operation="Set"):
    where = dict(zip(("fbus", "tbus"), element, strict=True)) if isinstance(element, tuple) else {"bus_id": element}
    where = {"all": True} if element == "all" else where
    return {"component": component, **where, "target_parameter": parameter, "operation": operation, "value": value}


def named(name, **parameters):
    return {"name": name, **parameters}


def specify(case, problem="ACOPF", objective=(), constraints=(), patches=(), **requirements):
    structure = {"problem": problem, "objective_modification": objective, "constraint_modification": constraints}
    return as_specification(
        {
            "base_system": getattr(case, "name", case),
            "parameter_modifications": patches,
            "structural_modification": structure,
            "solving_requirements": requirements,
        }
    )


def run(case, *arguments, **options):
    """Solves a case, or a case's name."""
    return solve(specify(case, *arguments, **options), None if isinstance(case, str) else case)


def dispatch(result, period=0):
    return result.periods[period].generators.p_mw
