"""From a specification and a case to a checked result."""

from pathlib import Path
from time import monotonic

import numpy as np

from gridwright.opf import absent_limits, infeasibility, readout
from gridwright.opf.cases.reading import load_case
from gridwright.opf.cases.supply import energised
from gridwright.opf.cases.tables import MatpowerCase
from gridwright.opf.fields import plain
from gridwright.opf.model.grid import Grid
from gridwright.opf.model.period import Period
from gridwright.opf.model.scope import Label
from gridwright.opf.model.storage import limit_storage
from gridwright.opf.notes import Notes
from gridwright.opf.patches import apply_patches
from gridwright.opf.recheck import physical_violation
from gridwright.opf.results import OpfResult
from gridwright.opf.solvers.expressions import Expr
from gridwright.opf.solvers.fallback import solve_program
from gridwright.opf.solvers.program import OutOfTimeError, Program, SolveLimits
from gridwright.opf.solvers.standard_form import SolverOutcome, StandardForm, Status
from gridwright.opf.specification import Specification, Structure


def patched_case(
    specification: Specification, case: MatpowerCase | Path | None = None, notes: Notes | None = None
) -> MatpowerCase:
    """The tables after the patches. `case` is the base system itself, or a folder to look in before MATPOWER's."""
    base = case if isinstance(case, MatpowerCase) else load_case(specification.base_system, case)
    return apply_patches(base, specification.parameter_modifications, notes or Notes())


def solve(
    specification: Specification,
    case: MatpowerCase | Path | None = None,
    *,
    lenient: bool = False,
    warm_start: OpfResult | None = None,
    explain: bool = False,
    tables: bool = False,
    hasty: bool = False,
) -> OpfResult:
    """Raises InputError for a specification that does not fit the case. Every other ending is a status.

    With `explain`, an infeasible result says which limits to relax. With `tables`, each period has the user's tables,
    and absent limits are listed for a MATPOWER case too. With `hasty`, a nonconvex problem gets only one attempt.
    """
    notes, structure, wanted = Notes(lenient), specification.structural_modification, specification.solving_requirements
    case = energised(patched_case(specification, case, notes), notes)
    started, grid = monotonic(), Grid(case, notes)
    program: Program[Label] = Program(SolveLimits(started + wanted.time_limit_s, wanted.opf_violation, wanted.mip_gap))
    result = OpfResult(
        status=Status.TIME_LIMIT, case=case.name, problem=structure.problem.name, requested_solver=wanted.solver
    )
    try:
        periods = build(structure, program, grid)
    except OutOfTimeError:
        result.message = "The time ran out while the model was being built."
    else:
        if contradiction := _contradiction(program, case):
            result.status, result.message = Status.INFEASIBLE, contradiction
        else:
            start = warm_start._point if warm_start else None
            form, outcome = solve_program(program, plain(wanted.solver) == "ipopt", start, hasty=hasty)
            _record(result, periods, form, outcome, tables)
        if explain and result.status == Status.INFEASIBLE:
            _explain(result, program, grid)
    over_time = structure.problem.is_over_time(grid)
    result.objective_unit = "$" if over_time else "$/h"
    if tables or case.equipment:
        result.absent_limits = absent_limits.absent_limits(grid, structure.problem.physics, over_time)
    if case.equipment:  # a MATPOWER case says "no limit" on purpose
        notes.warnings += absent_limits.in_words(result)
    result.warnings, result.seconds = notes.warnings, monotonic() - started
    return result


def build(structure: Structure, program: Program[Label], grid: Grid) -> list[Period]:
    periods = structure.problem.periods(program, grid)
    terms = sorted(structure.objective, key=lambda term: not term.relaxes_limits)
    constraints = sorted(structure.constraint_modification, key=lambda constraint: constraint.number or 99)
    for period in periods:
        for term in terms:
            period.pay(term.name, term.cost(period) * term.weight)
        for constraint in constraints:
            constraint.constrain(period)
        period.close()
    limit_storage(periods, structure.problem.is_over_time(grid))
    return periods


def _explain(result: OpfResult, program: Program[Label], grid: Grid) -> None:
    found = infeasibility.relaxations(program, grid)
    if found is None:
        words = "We found no limits whose relaxation solves it."
    elif found:
        result.relaxations, words = found, infeasibility.explanation(found)
    else:
        words = "It is at the very edge: a search for limits to relax found a point that needs none relaxed."
    result.message = f"{result.message} {words}".strip()


def _contradiction(program: Program[Label], case: MatpowerCase) -> str | None:
    """A constraint that no point can meet, taken alone. A solver would not say which."""
    for block in (*program.variables, *program.constraints):
        impossible = (block.lower > block.upper) | (block.lower == np.inf) | (block.upper == -np.inf)
        if impossible.any():
            element = block.label.element(case, int(impossible.argmax()))
            return f"The limits on {block.label.name} leave no room at {element}."
        constant = np.bincount(block.expr.rows, block.expr.weights != 0, len(block.expr)) == 0
        excess = np.maximum(block.lower - block.expr.constant, block.expr.constant - block.upper)
        if (impossible := constant & (excess > program.limits.violation)).any():
            element = block.label.element(case, int(impossible.argmax()))
            return f"No decision can meet the {block.label.name} at {element}."
    return None


def _record(result: OpfResult, periods: list[Period], form: StandardForm, outcome: SolverOutcome, tables: bool) -> None:
    program, case, point = periods[0].program, periods[0].grid.case, outcome.point
    result.status, result.solver, result.message = outcome.status, outcome.solver, outcome.message
    if point is None:
        return
    values = form.z(point.x)[form.places]
    solved = [readout.period_result(period, values, point) for period in periods]
    result.max_violation_pu = max(form.violation(point.x), *(physical_violation(case, each) for each in solved))
    if not result.max_violation_pu <= 1.01 * program.limits.violation:
        result.status, result.message = Status.SOLVER_FAILURE, "The solver's point failed our check of the physics."
        return
    for period, each in zip(periods, solved, strict=True):
        each.tables = readout.element_tables(period, each, values) if tables else {}
    result.objective_terms = {name: float(Expr.stack(parts).at(values).sum()) for name, parts in program.costs.items()}
    result.objective = sum(result.objective_terms.values())
    result.periods, result.binding, result._point = solved, readout.binding(program, case, values, point), point
    if outcome.lower_bound is not None and np.isfinite(outcome.lower_bound):
        result.gap = max(result.objective - outcome.lower_bound, 0) / max(abs(result.objective), 1)
