"""Nonlinear programs by Ipopt, with branch and bound for those that have integers."""

from dataclasses import replace
from typing import Any, NamedTuple

import casadi
import numpy as np

from gridwright.opf.cases.tables import Floats
from gridwright.opf.solvers.derivatives import functions, parameters
from gridwright.opf.solvers.program import OutOfTimeError, SolveLimits
from gridwright.opf.solvers.standard_form import Point, SolverOutcome, StandardForm, Status

_STATUSES = {
    "Solve_Succeeded": Status.LOCALLY_OPTIMAL,
    "Solved_To_Acceptable_Level": Status.LOCALLY_OPTIMAL,
    "Search_Direction_Becomes_Too_Small": Status.LOCALLY_OPTIMAL,  # as exact as tiny impedances allow; we check it
    "Infeasible_Problem_Detected": Status.INFEASIBLE,
    "Maximum_WallTime_Exceeded": Status.TIME_LIMIT,
}
_CASADI: dict[str, Any] = {"print_time": False, "no_nlp_grad": True, "calc_lam_p": False, "show_eval_warnings": False}
_CASADI["inputs_check"] = False  # it only prints warnings about what we have checked
_QUIET = {"print_level": 0, "sb": "yes", "option_file_name": ""}  # an ipopt.opt in the working folder is not ours

# MUMPS's own scaling and analysis take most of a well-scaled network's solve, so only the later tries pay for them.
FAST: dict[str, Any] = {"mumps_pivot_order": 0, "mumps_permuting_scaling": 0, "mumps_scaling": 0, "max_iter": 200}
FAST |= {"mumps_mem_percent": 100, "fast_step_computation": "yes"}
# Keeping the fixed variables stops Ipopt from taking a feeder with one source for a plain system of equations.
CAREFUL = {"max_iter": 500, "fixed_variable_treatment": "relax_bounds"}
ADAPTIVE = CAREFUL | {"mu_strategy": "adaptive"}
WARM = FAST | {"warm_start_init_point": "yes", "mu_init": 1e-6, "max_iter": 30}
WARM |= {f"warm_start_{push}": 1e-6 for push in ("bound_push", "slack_bound_push", "mult_bound_push")}
_WHOLE_WITHIN = 1e-5


def solve_ipopt(
    form: StandardForm, limits: SolveLimits, start: Floats | Point, tuning: dict[str, Any]
) -> SolverOutcome:
    problem, derivatives = functions(form)
    options = _QUIET | {
        "max_wall_time": limits.seconds_left(),
        "bound_relax_factor": 1e-9,  # at the default, a steep cost shows the relaxation in its seventh digit
        "constr_viol_tol": limits.violation / 4,  # this also caps the relaxation
        "acceptable_constr_viol_tol": limits.violation / 4,
    }
    settings: dict[str, Any] = _CASADI | derivatives | {"ipopt": options | tuning}
    solver = casadi.nlpsol("solver", "ipopt", problem, settings)
    vectors = dict(zip(("x0", "lam_x0", "lam_g0"), start, strict=True)) if isinstance(start, Point) else {"x0": start}
    vectors |= {"lbx": form.lower, "ubx": form.upper, "lbg": form.row_lower, "ubg": form.row_upper}
    vectors["p"] = parameters(form)
    found = solver(**{name: casadi.DM(vector.tolist()) for name, vector in vectors.items()})
    ending = solver.stats()["return_status"]
    status = _STATUSES.get(ending, Status.SOLVER_FAILURE)
    if status != Status.LOCALLY_OPTIMAL:
        return SolverOutcome(status, "Ipopt", ending if status == Status.SOLVER_FAILURE else "")
    point = Point(*(found[name].full().ravel() for name in ("x", "lam_x", "lam_g")))
    return SolverOutcome(status, "Ipopt", point=point)


class _Node(NamedTuple):
    bound: float  # its parent's objective
    lower: Floats
    upper: Floats
    start: Floats


def branch_and_bound(form: StandardForm, limits: SolveLimits) -> SolverOutcome:
    """Dives to a first solution, and from then on takes the most promising node.

    Each relaxation is solved only locally, so the answer is a local optimum and the bound is not a proof. Bonmin
    does the same, but CasADi's build of it crashes the process on AC unit commitments.
    """
    nodes = [_Node(-np.inf, form.lower, form.upper, form.starts[0])]
    best: Point | None = None
    cutoff, unsolved = np.inf, 0
    while nodes := [node for node in nodes if node.bound < cutoff]:
        index = -1 if best is None else int(np.argmin([node.bound for node in nodes]))
        relaxed = _relaxation(form, nodes[index], limits)
        if relaxed.status == Status.TIME_LIMIT:
            return SolverOutcome(Status.TIME_LIMIT, "Ipopt", "", best, min(node.bound for node in nodes))
        node = nodes.pop(index)
        unsolved += relaxed.status == Status.SOLVER_FAILURE
        if relaxed.point is None or (objective := form.objective(x := relaxed.point.x)) >= cutoff:
            continue
        fractions = abs(x - np.round(x)) * form.integer
        if fractions.max() <= _WHOLE_WITHIN:
            best, cutoff = relaxed.point, objective - limits.mip_gap * abs(objective)
            continue
        chosen = np.arange(len(x)) == fractions.argmax()
        nodes.append(_Node(objective, node.lower, np.where(chosen, np.floor(x), node.upper), x))
        nodes.append(_Node(objective, np.where(chosen, np.ceil(x), node.lower), node.upper, x))  # on first: it is safer
    status = Status.LOCALLY_OPTIMAL if best else Status.SOLVER_FAILURE if unsolved else Status.INFEASIBLE
    message = f"Ipopt failed on {unsolved} branches of the search." if unsolved else ""
    return SolverOutcome(status, "Ipopt", message, best)


def _relaxation(form: StandardForm, node: _Node, limits: SolveLimits) -> SolverOutcome:
    held = replace(form, lower=node.lower, upper=node.upper)
    try:
        outcome = solve_ipopt(held, limits, node.start, FAST)
        is_root = node.bound == -np.inf  # where "infeasible" would end the search, so it needs a second opinion
        if outcome.status == Status.SOLVER_FAILURE or (is_root and outcome.status == Status.INFEASIBLE):
            outcome = solve_ipopt(held, limits, form.starts[1], CAREFUL)
    except OutOfTimeError:
        return SolverOutcome(Status.TIME_LIMIT, "Ipopt")
    return outcome
