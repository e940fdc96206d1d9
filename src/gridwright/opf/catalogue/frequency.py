"""Frequency after the loss of a generator."""

from typing import Self

import numpy as np
from pydantic import model_validator

from gridwright.opf.cases.tables import Floats, Ints
from gridwright.opf.catalogue.entry import Constraint, register
from gridwright.opf.fields import Amount, Each, Positive, about
from gridwright.opf.model.grid import Elements
from gridwright.opf.model.period import Period
from gridwright.opf.solvers.expressions import Expr


@register("frequency_stability_constraint", 3, "frequency_stability")
class FrequencyStability(Constraint):
    """The system rides through the loss of any one generator, which takes its own inertia and response with it, or
    through a loss of loss_MW. The paper gives no model, so this is the swing equation without load damping, with
    primary response R that rises linearly over delivery_s. E is the sum of inertia_s · PMAX over the running
    generators in the island. R shares headroom with the other reserves."""

    formula = (
        "f0 · loss / (2 E) ≤ max_rocof_Hz_per_s, and f0 · loss² · delivery_s / (4 E R) ≤ max_deviation_Hz with R ≥ loss"
    )

    max_rocof_Hz_per_s: Positive | None = about("Hz/s", "The fastest fall in frequency", default=None)
    max_deviation_Hz: Positive | None = about("Hz", "The deepest fall, at the nadir", default=None)
    inertia_s: Each[Amount] = about("s", "Per generator: H on a rating of PMAX. 5 if left out", default=5.0)
    max_response_MW: Each[Amount] | None = about("MW", "Per generator. By default its headroom", default=None)
    delivery_s: Positive = about("s", "The time to deliver the whole response", default=10.0)
    nominal_Hz: Positive = about("Hz", "f0", default=60.0)
    loss_MW: Positive | None = about("MW", "A fixed loss in place of each generator's, as of an import", default=None)

    @model_validator(mode="after")
    def _limits_something(self) -> Self:
        if self.max_rocof_Hz_per_s is None and self.max_deviation_Hz is None:
            raise ValueError("give max_rocof_Hz_per_s, max_deviation_Hz or both")
        return self

    def constrain(self, period: Period) -> None:
        grid, units = period.grid, np.flatnonzero(period.grid.p_max > 0)
        grid.refuse(grid.generators[np.isinf(grid.p_max)], "needs a finite PMAX, as the rating for its inertia")
        stored = self.per_generator(grid, "inertia_s", 5.0) * np.maximum(grid.p_max, 0)
        at = None if self.loss_MW else grid.generators[units]
        loss = Expr.fixed(np.array([self.loss_MW / grid.base_mva])) if self.loss_MW else period.pg[units]
        energy = self._remaining(period, period.on * stored, units)
        if self.max_rocof_Hz_per_s:
            most = energy * (2 * self.max_rocof_Hz_per_s / self.nominal_Hz)
            period.require("rate of change of frequency", at, loss - most, upper=0, unit="MW")
        if self.max_deviation_Hz:
            cap = self.per_generator(grid, "max_response_MW", np.inf) / grid.base_mva
            response = self._remaining(period, period.reserve("primary", grid.p_max > 0, cap), units)
            period.require("primary response", at, loss - response, upper=0, unit="MW")
            slack = 4 * self.max_deviation_Hz / (self.nominal_Hz * self.delivery_s)
            _limit_nadir(period, at, loss, energy * slack, response)

    def _remaining(self, period: Period, per_generator: Expr, units: Ints) -> Expr:
        """What is left after each loss. A variable holds each island's total, which keeps the rows short."""
        grid = period.grid
        if self.loss_MW:
            return per_generator.sum()
        _, first, island = np.unique(grid.island[grid.gen_bus], return_index=True, return_inverse=True)
        totals = per_generator.sum_by(island, len(first))
        if not totals.is_fixed:
            held = period.variables("island total", grid.generators[first])
            period.require("island total", grid.generators[first], held - totals, 0, 0)
            totals = held
        return totals[island[units]] - per_generator[units]


def _limit_nadir(period: Period, at: Elements | None, loss: Expr, energy: Expr, response: Expr) -> None:
    """loss² ≤ energy · response is a convex cone. Its tangent planes are added as needed, so any solver can take it."""

    def touch(which: Ints, slope: Floats) -> None:
        plane = loss[which] - energy[which] * (slope / 2) - response[which] * (0.5 / slope)
        period.require("frequency nadir", None if at is None else at[which], plane, upper=0, unit="MW")

    def separate(values: Floats) -> None:
        lost, left, held = loss.at(values), np.maximum(energy.at(values), 1e-12), np.maximum(response.at(values), 1e-12)
        broken = np.flatnonzero(lost - np.sqrt(left * held) > 2 * period.program.limits.violation)
        if len(broken):
            touch(broken, np.clip(np.sqrt(held / left)[broken], 1e-6, 1e6))

    for slope in (1.0, 1.5, 2.5, 4.0):  # the response is at least the loss, so the cone binds at slopes of 1 and more
        touch(np.arange(len(loss)), np.full(len(loss), slope))
    period.program.separators.append(separate)
