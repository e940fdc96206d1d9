"""Programs with integers, linear rows and a convex objective, by SCIP."""

from typing import Any

import numpy as np
import pyscipopt

from gridwright.opf.solvers.kernels import SQUARE
from gridwright.opf.solvers.program import SolveLimits
from gridwright.opf.solvers.standard_form import Point, SolverOutcome, StandardForm, Status

_STATUSES = {
    "optimal": Status.OPTIMAL,
    "gaplimit": Status.OPTIMAL,
    "infeasible": Status.INFEASIBLE,
    "unbounded": Status.UNBOUNDED,
    "timelimit": Status.TIME_LIMIT,
}


def solve_scip(form: StandardForm, limits: SolveLimits) -> SolverOutcome:
    model = pyscipopt.Model()
    model.hideOutput()
    x = [
        model.addVar(lb=_finite(lower), ub=_finite(upper), vtype="I" if integer else "C", obj=cost)
        for lower, upper, integer, cost in zip(form.lower, form.upper, form.integer, form.cost, strict=False)
    ]

    def linear(matrix: Any) -> list[Any]:
        rows = matrix.tolil()
        return [
            pyscipopt.quicksum(weight * x[column] for column, weight in zip(columns, weights, strict=True))
            for columns, weights in zip(rows.rows, rows.data, strict=True)
        ]

    for row, lower, upper in zip(linear(form.matrix), form.row_lower, form.row_upper, strict=True):
        if lower > -np.inf or upper < np.inf:
            model.addCons(pyscipopt.ExprCons(row, lhs=_finite(lower), rhs=_finite(upper)))
    kernels = [kernel for kernel, constants in form.kernels.items() for _ in constants]
    terms = zip(kernels, linear(form.inputs), form.input_constants, form.cost[form.size :], strict=True)
    for kernel, row, constant, cost in terms:  # SCIP's objective is linear, so each term gets a variable above it
        inner = model.addVar(lb=None)
        model.addCons(inner == row + constant)
        model.addCons(cost * (inner * inner if kernel is SQUARE else pyscipopt.exp(inner)) <= model.addVar(obj=1))
    model.addObjoffset(form.cost_constant)
    model.setParams({"limits/time": limits.seconds_left(), "limits/gap": limits.mip_gap, "misc/catchctrlc": False})
    model.setParam("nlp/disable", True)  # cuts suffice for a convex objective, and the answer is polished anyway
    try:
        model.optimize()
    except Exception as error:  # PySCIPOpt has no narrower kind for SCIP's numerical failures
        return SolverOutcome(Status.SOLVER_FAILURE, "SCIP", str(error))
    status = _STATUSES.get(model.getStatus(), Status.SOLVER_FAILURE)
    point = None
    if model.getNSols() and status != Status.UNBOUNDED:
        point = Point(np.array([model.getVal(each) for each in x]), np.zeros(len(x)), np.zeros(len(form.row_lower)))
    message = model.getStatus() if status == Status.SOLVER_FAILURE else ""
    return SolverOutcome(status, "SCIP", message, point, model.getDualbound())


def _finite(limit: float) -> float | None:
    return float(limit) if np.isfinite(limit) else None
