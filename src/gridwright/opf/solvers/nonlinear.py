"""Nonlinear programs by Ipopt, and those with integers by Bonmin."""

import io
from contextlib import redirect_stdout
from typing import Any

import casadi

from gridwright.opf.cases.tables import Floats
from gridwright.opf.solvers.derivatives import functions, parameters
from gridwright.opf.solvers.program import Limits
from gridwright.opf.solvers.standard_form import Outcome, Point, StandardForm, Status

_STATUSES = {
    "Solve_Succeeded": Status.LOCALLY_OPTIMAL,
    "Solved_To_Acceptable_Level": Status.LOCALLY_OPTIMAL,
    "Infeasible_Problem_Detected": Status.INFEASIBLE,
    "Maximum_WallTime_Exceeded": Status.TIME_LIMIT,
    "SUCCESS": Status.LOCALLY_OPTIMAL,
    "INFEASIBLE": Status.INFEASIBLE,
    "LIMIT_EXCEEDED": Status.TIME_LIMIT,
}
_CASADI = {"print_time": False, "no_nlp_grad": True, "calc_lam_p": False, "show_eval_warnings": False}
_QUIET = {"print_level": 0, "sb": "yes", "option_file_name": ""}  # an ipopt.opt in the working folder is not ours

# MUMPS's own scaling and analysis take most of a well-scaled network's solve, so only the later tries pay for them.
FAST = {"mumps_pivot_order": 0, "mumps_permuting_scaling": 0, "mumps_scaling": 0, "max_iter": 200}
CAREFUL = {"max_iter": 500}
ADAPTIVE = CAREFUL | {"mu_strategy": "adaptive"}
WARM = FAST | {"warm_start_init_point": "yes", "mu_init": 1e-6, "max_iter": 30}
WARM |= {f"warm_start_{push}": 1e-6 for push in ("bound_push", "slack_bound_push", "mult_bound_push")}


def solve_ipopt(form: StandardForm, limits: Limits, start: Floats | Point, tuning: dict[str, Any]) -> Outcome:
    options = _QUIET | {
        "max_wall_time": limits.seconds_left(),
        "constr_viol_tol": limits.violation / 4,  # Ipopt may also relax each limit by this much
        "acceptable_constr_viol_tol": limits.violation / 4,
    }
    names = ("x0", "lam_x0", "lam_g0")
    starts = dict(zip(names, start, strict=True)) if isinstance(start, Point) else {"x0": start}
    status, message, point, _ = _run("ipopt", form, {"ipopt": options | tuning}, starts)
    return Outcome(status, "Ipopt", message, point if status == Status.LOCALLY_OPTIMAL else None)


def solve_bonmin(form: StandardForm, limits: Limits) -> Outcome:
    options = _QUIET | {
        "algorithm": "B-BB",  # the one that does not assume convexity
        "time_limit": limits.seconds_left(),
        "max_wall_time": limits.seconds_left(),
        "allowable_fraction_gap": limits.mip_gap,
        "variable_selection": "most-fractional",
        "nlp_failure_behavior": "fathom",
        "bb_log_level": 0,
    }
    settings = {"bonmin": options, "discrete": form.integer.tolist(), "calc_multipliers": False}
    with redirect_stdout(io.StringIO()):  # it prints through CasADi whatever its log levels say
        status, message, point, objective = _run("bonmin", form, settings, {"x0": form.starts[0]})
    found = status in (Status.LOCALLY_OPTIMAL, Status.TIME_LIMIT) and abs(objective) < 1e49
    return Outcome(status, "Bonmin", message, point if found else None)


def _run(
    plugin: str, form: StandardForm, settings: dict[str, Any], starts: dict[str, Floats]
) -> tuple[Status, str, Point | None, float]:
    problem, derivatives = functions(form)
    solver = casadi.nlpsol("solver", plugin, problem, _CASADI | derivatives | settings)
    vectors = {
        "p": parameters(form),
        "lbx": form.lower,
        "ubx": form.upper,
        "lbg": form.row_lower,
        "ubg": form.row_upper,
    }
    try:
        found = solver(**{name: casadi.DM(vector.tolist()) for name, vector in (vectors | starts).items()})
    except RuntimeError as error:
        return Status.SOLVER_FAILURE, str(error).splitlines()[-1], None, 0.0
    message = solver.stats()["return_status"]
    status = _STATUSES.get(message, Status.SOLVER_FAILURE)
    point = Point(*(found[name].full().ravel() for name in ("x", "lam_x", "lam_g")))
    return status, message * (status == Status.SOLVER_FAILURE), point, float(found["f"])
