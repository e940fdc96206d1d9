"""Linear programs, with or without integers, by HiGHS."""

import highspy
import numpy as np

from gridwright.opf.solvers.program import SolveLimits
from gridwright.opf.solvers.standard_form import Point, SolverOutcome, StandardForm, Status

_STATUSES = {
    "kOptimal": Status.OPTIMAL,
    "kInfeasible": Status.INFEASIBLE,
    "kUnbounded": Status.UNBOUNDED,
    "kTimeLimit": Status.TIME_LIMIT,
}


def solve_highs(form: StandardForm, limits: SolveLimits) -> SolverOutcome:
    """The rows must be linear. If the objective is not, this finds only whether they can be met."""
    matrix, lp = form.matrix[:, : form.size], highspy.HighsLp()
    lp.num_row_, lp.num_col_ = matrix.shape
    lp.col_cost_, lp.offset_ = np.zeros(form.size) if form.kernels else form.cost, form.cost_constant
    lp.col_lower_, lp.col_upper_, lp.row_lower_, lp.row_upper_ = form.lower, form.upper, form.row_lower, form.row_upper
    lp.a_matrix_.start_, lp.a_matrix_.index_, lp.a_matrix_.value_ = matrix.indptr, matrix.indices, matrix.data
    if has_integers := form.has_choices:
        lp.integrality_ = [highspy.HighsVarType(int(flag)) for flag in form.integer]
    highs = highspy.Highs()
    highs.setOptionValue("output_flag", False)
    highs.setOptionValue("time_limit", limits.seconds_left())
    highs.setOptionValue("primal_feasibility_tolerance", max(min(limits.violation / 10, 1e-7), 1e-10))
    highs.setOptionValue("mip_rel_gap", limits.mip_gap)
    highs.setOptionValue("mip_feasibility_tolerance", 1e-8)  # a big M multiplies whatever slips through
    highs.passModel(lp)
    highs.run()
    status, found, info = highs.getModelStatus(), highs.getSolution(), highs.getInfo()
    point = None
    if status.name == "kOptimal" or (has_integers and info.primal_solution_status == highspy.kSolutionStatusFeasible):
        point = Point(np.array(found.col_value), -np.array(found.col_dual), -np.array(found.row_dual))
    message = "" if status.name in _STATUSES else highs.modelStatusToString(status)
    bound = info.mip_dual_bound if has_integers else None
    return SolverOutcome(_STATUSES.get(status.name, Status.SOLVER_FAILURE), "HiGHS", message, point, bound)
