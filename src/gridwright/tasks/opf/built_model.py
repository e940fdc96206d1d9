"""Tells whether two inputs give the same optimisation model, by building both and comparing what was built.

So no list says which columns a problem ignores. A ramp rate matters to a horizon and not to one period, and a
resistance to an AC network and not to a DC one, because that is what the engine builds.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from time import monotonic

import numpy as np

from gridwright.errors import InputError
from gridwright.opf.cases.tables import Floats, Ints, MatpowerCase
from gridwright.opf.model.grid import Grid
from gridwright.opf.model.scope import Label
from gridwright.opf.notes import Notes
from gridwright.opf.solvers.expressions import Expr
from gridwright.opf.solvers.program import OutOfTimeError, Program, SolveLimits
from gridwright.opf.solving import build
from gridwright.opf.specification import Structure

EXACT, SEVEN_DIGITS = 1e-11, 1e-6  # relative tolerances
LIMIT_S = 60.0
_MOST_ROWS = 20  # of one column that matters, tried one at a time
_TABLES = ("bus", "gen", "branch", "gencost")


class BuiltModel:
    """The limits of a model's variables and constraints, and the value of each constraint and cost at a fixed point.

    Where a solver starts is no part of it. Raises InputError if the structure does not fit the case.
    """

    def __init__(self, structure: Structure, case: MatpowerCase, notes: Notes | None = None) -> None:
        self.structure, self.case = structure, case
        grid = Grid(case, notes or Notes(lenient=True))
        program: Program[Label] = Program(SolveLimits(monotonic() + LIMIT_S, violation=1e-6, mip_gap=0))
        try:
            build(structure, program, grid)
            point = _point(program)
            # Some limits are added only once a solution breaks them. Far from any solution, they all are.
            for add_broken_limits in program.separators:
                add_broken_limits(point * 1e9 * np.random.default_rng(1).normal(size=len(point)))
        except OutOfTimeError:
            raise InputError(f"The model takes over {LIMIT_S:g} s to build. Make it smaller.") from None
        outages = (entry.outages(grid) for entry in structure.entries if hasattr(entry, "outages"))
        self._numbers = [*_numbers(program, point), *outages]

    def equals(self, structure: Structure, case: MatpowerCase, tolerance: float = EXACT) -> bool:
        """Whether this structure and case build the same model. False if they build none."""
        try:
            theirs = BuiltModel(structure, case)._numbers
        except InputError:
            return False
        return len(theirs) == len(self._numbers) and all(
            first.shape == second.shape and np.allclose(first, second, tolerance, 1e-12, equal_nan=True)
            for first, second in zip(self._numbers, theirs, strict=True)
        )

    def is_same_on(self, case: MatpowerCase) -> bool:
        return self.equals(self.structure, case)


def without_idle_differences(structure: Structure, got: MatpowerCase, wanted: MatpowerCase) -> MatpowerCase:
    """Copies `wanted`'s numbers into `got` wherever that leaves its model unchanged. Both have the same elements."""
    differences = list(_differences(got, wanted))
    if not differences:
        return got
    try:
        model = BuiltModel(structure, got)
    except InputError:
        return got
    if model.is_same_on(wanted):
        return wanted
    for table, rows, columns in differences:
        one_by_one = [rows[[each]] for each in range(len(rows))] if 1 < len(rows) <= _MOST_ROWS else []
        for some in (rows, *one_by_one):
            numbers = getattr(got, table).copy()
            numbers[some, columns] = getattr(wanted, table)[some, columns]
            if model.is_same_on(nearer := replace(got, **{table: numbers})):
                got = nearer
                if some is rows:
                    break
    return got


def _differences(got: MatpowerCase, wanted: MatpowerCase) -> Iterator[tuple[str, Ints, int]]:
    """The rows that differ, in each column of each table."""
    for table in _TABLES:
        first, second = getattr(got, table), getattr(wanted, table)
        if first is None or second is None:
            continue
        height, width = map(min, first.shape, second.shape)
        differs = ~np.isclose(first[:height, :width], second[:height, :width], EXACT, 0, equal_nan=True)
        for column in np.flatnonzero(differs.any(axis=0)):
            yield table, np.flatnonzero(differs[:, column]), int(column)


def _point(program: Program[Label]) -> Floats:
    """A value for every column: the variables at random near 1, and the nonlinear terms that follow from them."""
    values, rng = np.zeros(program.width), np.random.default_rng(0)
    for block in program.variables:
        values[block.expr.columns] = rng.uniform(0.9, 1.1, len(block.expr))
    for kernel, calls in program.calls.items():
        for call in calls:
            inputs = call.inputs.at(values).reshape(-1, kernel.inputs)
            values[call.columns] = kernel.evaluate(inputs, call.constants).ravel()
    return values


def _numbers(program: Program[Label], point: Floats) -> Iterator[Floats]:
    for block in program.variables:
        yield np.concatenate([block.lower, block.upper, [block.integer]])
    for limit in program.constraints:
        yield np.concatenate([limit.lower, limit.expr.at(point), limit.upper])
    for _, parts in sorted(program.costs.items()):
        # Apart, so that a large constant hides no price.
        cost = Expr.stack(parts)
        yield np.array([math.fsum(cost.weights * point[cost.columns]), cost.constant.sum()])
