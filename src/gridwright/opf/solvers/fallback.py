"""Chooses the solvers for a program, tries them in a fixed order, and accepts only a point that we have checked."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from gridwright.opf.solvers.kernels import SQUARE
from gridwright.opf.solvers.nonlinear import ADAPTIVE, CAREFUL, FAST, WARM, branch_and_bound, solve_ipopt
from gridwright.opf.solvers.program import OutOfTimeError, Program, SolveLimits
from gridwright.opf.solvers.quadratic import solve_clarabel
from gridwright.opf.solvers.standard_form import Point, SolverOutcome, StandardForm, Status, standard_form

_SEARCH_SHARE = 0.9  # of the time left. The rest is for polishing the best point that the search found.
_LOCAL_EVIDENCE = "The search ended at a locally least violation. For a nonconvex model that is evidence, not proof."


def solve_program(
    program: Program[Any],
    prefer_ipopt: bool = False,
    warm_start: Point | None = None,
    reshape: Callable[[StandardForm], StandardForm] = lambda form: form,
    hasty: bool = False,
) -> tuple[StandardForm, SolverOutcome]:
    """Solves, adds the lazy constraints that the solution breaks, and solves again until it breaks none.

    A `hasty` solve gives a nonconvex program one try, for callers that lose little if it fails.
    """
    while True:
        height, form, outcome = program.height, reshape(standard_form(program)), SolverOutcome(Status.TIME_LIMIT, "")
        try:
            if form.has_choices:
                outcome = _with_integers(form, program.limits)
            else:
                outcome = _continuous(form, program.limits, prefer_ipopt, warm_start, hasty and not form.is_convex)
            if outcome.point:
                values = form.z(outcome.point.x)[form.places]
                for separate in program.separators:
                    separate(values)
        except OutOfTimeError:
            return form, SolverOutcome(Status.TIME_LIMIT, outcome.solver)
        if program.height == height:
            return form, outcome


def _continuous(
    form: StandardForm, limits: SolveLimits, prefer_ipopt: bool = False, warm: Point | None = None, hasty: bool = False
) -> SolverOutcome:
    failures: list[SolverOutcome] = []
    for outcome in islice(_attempts(form, limits, prefer_ipopt, warm), 1 if hasty else None):
        if outcome.point and (violation := form.violation(outcome.point.x)) > limits.violation:
            message = f"its point breaks a limit by {violation:.1e}"
            outcome = SolverOutcome(Status.SOLVER_FAILURE, outcome.solver, message)
        if outcome.point:
            return replace(outcome, status=Status.OPTIMAL) if form.is_convex else outcome
        if outcome.status == Status.TIME_LIMIT or (form.is_convex and outcome.status != Status.SOLVER_FAILURE):
            return outcome
        failures.append(outcome)
        if sum(each.status == Status.INFEASIBLE for each in failures) == 2:
            return replace(outcome, message=_LOCAL_EVIDENCE)
    reasons = "; ".join(f"{each.solver}: {each.message or each.status}" for each in failures)
    return SolverOutcome(Status.SOLVER_FAILURE, failures[-1].solver, f"Every try failed ({reasons}).")


def _attempts(
    form: StandardForm, limits: SolveLimits, prefer_ipopt: bool, warm: Point | None
) -> Iterator[SolverOutcome]:
    if form.is_convex and set(form.kernels) <= {SQUARE} and not prefer_ipopt:
        yield solve_clarabel(form, limits)
        from gridwright.opf.solvers.linear import solve_highs

        simplex = solve_highs(form, limits)
        if not (form.kernels and simplex.point):
            yield simplex
    if warm and (len(warm.x), len(warm.row_multipliers)) == (form.size, len(form.row_lower)):
        outcome = solve_ipopt(form, limits, warm, WARM)
        if outcome.point:
            yield outcome
    yield solve_ipopt(form, limits, form.starts[0], FAST)
    yield solve_ipopt(form, limits, form.starts[1], CAREFUL)
    yield solve_ipopt(form, limits, form.starts[0], ADAPTIVE)


def _with_integers(form: StandardForm, limits: SolveLimits) -> SolverOutcome:
    """Searches, then solves again with the integers held, which gives full precision and prices."""
    from gridwright.opf.solvers.convex_integer import solve_scip
    from gridwright.opf.solvers.linear import solve_highs

    search = branch_and_bound if not form.is_convex else solve_scip if form.kernels else solve_highs
    share = limits._replace(deadline=limits.deadline - (1 - _SEARCH_SHARE) * limits.seconds_left())
    found = search(form, share)
    if found.status == Status.SOLVER_FAILURE and search is not branch_and_bound:
        found = branch_and_bound(form, share)
    if not found.point:
        local = found.status == Status.INFEASIBLE and not form.is_convex
        return replace(found, message=_LOCAL_EVIDENCE) if local else found
    chosen = np.round(found.point.x)
    held = replace(
        form,
        lower=np.where(form.integer, chosen, form.lower),
        upper=np.where(form.integer, chosen, form.upper),
        starts=(found.point.x, form.starts[0]),
    )
    polished = _continuous(held, limits)
    if not polished.point:
        status = Status.TIME_LIMIT if polished.status == Status.TIME_LIMIT else Status.SOLVER_FAILURE
        return SolverOutcome(status, found.solver, f"Its choice of integers did not solve again: {polished.status}.")
    if found.status == Status.OPTIMAL and found.lower_bound is not None:
        objective = form.objective(polished.point.x)
        if objective - found.lower_bound > (2 * limits.mip_gap + 1e-5) * max(abs(objective), 1):
            found = replace(found, status=Status.LOCALLY_OPTIMAL, message="Rounding the integers raised the cost.")
    return replace(found, point=polished.point)
