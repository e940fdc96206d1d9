"""Adds variables and constraints to a program under names that an engineer can read."""

from dataclasses import dataclass

import numpy as np

from gridwright.opf.cases.lookup import describe
from gridwright.opf.cases.tables import Case, Ints
from gridwright.opf.model.grid import Elements, Grid
from gridwright.opf.solvers.expressions import Expr, Numbers
from gridwright.opf.solvers.program import Program


@dataclass(frozen=True)
class Label:
    name: str
    at: Elements | None
    unit: str  # as reported; "" for the model's own workings, which are not reported
    period: int
    outages: Ints | None  # for each element, the row of the branch that is out

    def element(self, case: Case, index: int) -> str:
        text = "system" if self.at is None else describe(case, self.at.component, self.at.rows[index])
        return text if self.outages is None else f"{text} without {describe(case, 'branch', self.outages[index])}"

    def scale(self, case: Case) -> float:
        """How many of its unit make one of the model's."""
        return case.base_mva if self.unit.startswith("M") else float(np.degrees(1)) if self.unit == "degrees" else 1.0


@dataclass
class Scope:
    """One period, perhaps with a branch out. Expressions are in per unit and radians, whatever the `unit`."""

    program: Program[Label]
    grid: Grid
    number: int
    outage: int | None = None  # among the grid's branches

    def variables(
        self,
        name: str,
        at: Elements | None,
        lower: Numbers = -np.inf,
        upper: Numbers = np.inf,
        unit: str = "",
        starts: tuple[Numbers, Numbers] | None = None,
        integer: bool = False,
    ) -> Expr:
        count = 1 if at is None else len(at)
        return self.program.add_variables(self.label(name, at, unit, count), count, lower, upper, starts, integer)

    def require(
        self,
        name: str,
        at: Elements | None,
        expr: Expr,
        lower: Numbers = -np.inf,
        upper: Numbers = np.inf,
        unit: str = "",
    ) -> slice:
        return self.program.add_constraints(self.label(name, at, unit, len(expr)), expr, lower, upper)

    def limit(self, name: str, at: Elements, expr: Expr, lower: Numbers, upper: Numbers, on: Expr, unit: str) -> None:
        """lower * on <= expr <= upper * on, where the limits are finite."""
        low, high = np.full(len(at), lower, float), np.full(len(at), upper, float)
        if on.is_fixed:
            some = np.isfinite(low) | np.isfinite(high)
            self.require(name, at[some], expr[some], low[some], high[some], unit)
            return
        some = np.isfinite(low)
        self.require(name, at[some], expr[some] - low[some] * on[some], lower=0, unit=unit)
        some = np.isfinite(high)
        self.require(name, at[some], expr[some] - high[some] * on[some], upper=0, unit=unit)

    def label(self, name: str, at: Elements | None, unit: str, count: int) -> Label:
        outages = None if self.outage is None else np.full(count, self.grid.branches.rows[self.outage])
        return Label(name, at, unit, self.number, outages)
