"""Linear and convex quadratic programs, by Clarabel."""

import clarabel
import numpy as np
from scipy.sparse import csc_matrix

from gridwright.opf.solvers.expressions import sums
from gridwright.opf.solvers.program import SolveLimits
from gridwright.opf.solvers.standard_form import Point, SolverOutcome, StandardForm, Status

_STATUSES = {"Solved": Status.OPTIMAL, "AlmostSolved": Status.OPTIMAL, "MaxTime": Status.TIME_LIMIT}


def solve_clarabel(form: StandardForm, limits: SolveLimits) -> SolverOutcome:
    size, squares = form.size, form.cost[form.size :]
    weighted = form.inputs.copy()
    weighted.data *= 2 * squares[weighted.indices]
    hessian = (weighted.T @ form.inputs).tocsc()
    gradient = form.cost[:size] + weighted.T @ form.input_constants
    scale = max(np.abs(gradient).max(initial=0), np.abs(hessian.data).max(initial=0), 1e-9)
    hessian.data /= scale

    # Clarabel wants A x + s = b: first the equalities, then each finite upper limit, then each lower one negated.
    lower, upper = np.concatenate([form.lower, form.row_lower]), np.concatenate([form.upper, form.row_upper])
    equal = lower == upper
    sides = [np.flatnonzero(side) for side in (equal, ~equal & (upper < np.inf), ~equal & (lower > -np.inf))]
    sources, signs = np.concatenate(sides), np.repeat([1.0, 1.0, -1.0], [len(side) for side in sides])
    picking = csc_matrix((signs, (np.arange(len(sources)), sources)), shape=(len(sources), len(lower)))
    matrix = picking[:, :size] + picking[:, size:] @ form.matrix[:, :size]
    matrix.sort_indices()
    bounds = np.where(signs > 0, upper[sources], -lower[sources])
    cones = [clarabel.ZeroConeT(len(sides[0])), clarabel.NonnegativeConeT(len(sources) - len(sides[0]))]

    settings = clarabel.DefaultSettings()
    settings.verbose, settings.time_limit, settings.direct_solve_method = False, limits.seconds_left(), "qdldl"
    # Refining each step doubles the time and saves none. The default regularisation breaks down on large networks.
    settings.iterative_refinement_enable, settings.static_regularization_constant = False, 1e-7
    settings.tol_gap_abs = settings.tol_gap_rel = 1e-9
    settings.reduced_tol_gap_abs = settings.reduced_tol_gap_rel = settings.reduced_tol_feas = 1e-7  # "almost"
    settings.tol_feas = min(1e-9, limits.violation / 100)
    found = clarabel.DefaultSolver(hessian, gradient / scale, matrix, bounds, cones, settings).solve()
    status = _STATUSES.get(str(found.status), Status.SOLVER_FAILURE)
    if status != Status.OPTIMAL:
        return SolverOutcome(status, "Clarabel", str(found.status))
    multipliers = sums(sources, signs * np.array(found.z) * scale, len(lower))
    return SolverOutcome(status, "Clarabel", point=Point(np.array(found.x), multipliers[:size], multipliers[size:]))
