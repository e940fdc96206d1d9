"""Adds variables and constraints to a program under names that an engineer can read."""

from dataclasses import dataclass, replace

import numpy as np

from gridwright.opf.cases.lookup import describe
from gridwright.opf.cases.tables import Flags, Floats, Ints, MatpowerCase
from gridwright.opf.model.grid import Elements, Grid
from gridwright.opf.solvers.expressions import Expr, Numbers
from gridwright.opf.solvers.program import Program


@dataclass(frozen=True)
class Label:
    """What a block of variables or constraints stands for, so that results and errors can name it."""

    name: str
    at: Elements | None
    unit: str  # as reported; "" for the model's own workings, which are not reported
    period: int
    outages: Ints | None  # for each element, the row of the branch that is out
    squared: Floats | None = None  # the limits L, if each row is (x² - L²) / 2L
    firm: Flags | None = None  # the rows that would lose their meaning if they were relaxed

    def element(self, case: MatpowerCase, index: int) -> str:
        text = "system" if self.at is None else self.at.describe(case, index)
        return text if self.outages is None else f"{text} without {describe_outage(case, self.outages[index])}"

    def scale(self, case: MatpowerCase) -> float:
        """The factor from the model's units (per unit, radians) to this label's unit."""
        return case.base_mva if self.unit.startswith("M") else float(np.degrees(1)) if self.unit == "degrees" else 1.0


def describe_outage(case: MatpowerCase, row: int) -> str:
    one_of_several = case.equipment is not None and case.equipment.circuits[row] > 1
    return "one circuit of " * bool(one_of_several) + describe(case, "branch", row)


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
        *,
        squared: Floats | None = None,
        firm: Flags | None = None,
    ) -> slice:
        label = replace(self.label(name, at, unit, len(expr)), squared=squared, firm=firm)
        return self.program.add_constraints(label, expr, lower, upper)

    def limit(self, name: str, at: Elements, expr: Expr, lower: Numbers, upper: Numbers, on: Expr, unit: str) -> None:
        """lower * on <= expr <= upper * on, where the limits are finite."""
        low, high = np.full(len(at), lower, float), np.full(len(at), upper, float)
        if on.is_fixed:
            some = np.isfinite(low) | np.isfinite(high)
            self.require(name, at[some], expr[some], low[some], high[some], unit)
            return
        # Relaxing a row that holds an idle unit at zero would let it run while it is off.
        some = np.isfinite(low)
        self.require(name, at[some], expr[some] - low[some] * on[some], lower=0, unit=unit, firm=low[some] <= 0)
        some = np.isfinite(high)
        self.require(name, at[some], expr[some] - high[some] * on[some], upper=0, unit=unit, firm=high[some] >= 0)

    def label(self, name: str, at: Elements | None, unit: str, count: int) -> Label:
        outages = None if self.outage is None else np.full(count, self.grid.branches.rows[self.outage])
        return Label(name, at, unit, self.number, outages)
