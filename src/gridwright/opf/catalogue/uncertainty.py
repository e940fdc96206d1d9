"""Limits that hold although net demand is uncertain. Generators share each error in fixed proportions."""

from abc import abstractmethod
from statistics import NormalDist
from typing import Self

import numpy as np
from pydantic import model_validator

from gridwright.errors import InputError
from gridwright.opf.cases.tables import Floats
from gridwright.opf.catalogue.entry import Constraint, register
from gridwright.opf.fields import Amount, Each, Positive, about
from gridwright.opf.model.period import Period
from gridwright.opf.model.sensitivity import Sensitivity
from gridwright.opf.solvers.expressions import sums


class _Uncertain(Constraint):
    networks, needs = ("dc", "none"), "flows that are linear in the errors, for its guarantee to hold"
    conflicts = {"transmission_switching": "how an error spreads depends on which branches are open"}

    participation: Each[Amount] | None = about(
        "shares", "Per generator. By default as PMAX - PMIN. One with a share must run", default=None
    )

    @abstractmethod
    def margins(self, effects: Floats) -> Floats:
        """The room that each row needs, given the effect on it of each bus's error (a column)."""

    def tighten(self, period: Period, name: str, size: str) -> None:
        grid = period.grid
        errors = self.per(grid, grid.buses, f"{size}_fraction") * abs(period.load_p)
        errors += self.per(grid, grid.buses, f"{size}_MW") / grid.base_mva
        buses = np.flatnonzero(errors)
        island = grid.island * (period.network == "dc")
        room = np.where(grid.p_max > 0, grid.p_max - grid.p_min, 0) if self.participation is None else 0.0
        shares = self.per_generator(grid, "participation", room)
        totals = sums(island[grid.gen_bus], shares, len(island))
        if not np.isfinite(totals).all() or not totals[island[buses]].all():
            raise InputError(f"{self.key}.participation: each island with errors needs a finite share above 0.")
        shares /= np.where(totals > 0, totals, 1)[island[grid.gen_bus]]

        whole = self.margins((np.arange(island.max() + 1)[:, None] == island[buses]) * errors[buses])
        margin = shares * whole[island[grid.gen_bus]]
        some = margin > 0
        period.margin_up = np.maximum(period.margin_up, margin)
        low = period.pg[some] - period.on[some] * period.p_min[some]
        period.require(f"{name} lower output", grid.generators[some], low, lower=margin[some], unit="MW")
        if period.network == "dc":
            sensitivity, rating = Sensitivity(grid), grid.rating.copy()
            for branches in sensitivity.blocks(grid.rated):
                factors = sensitivity.transfer_factors(branches)
                response = factors[:, grid.gen_bus] @ shares
                in_same_island = island[grid.from_bus[branches], None] == island[buses]
                effects = (response[:, None] - factors[:, buses]) * in_same_island
                rating[branches] -= self.margins(effects * errors[buses])
            period.dc.limit_flows(rating, period.overload, f"{name} flow")


@register("chance_constraint", 1, "chance")
class Chance(_Uncertain):
    """Each bus's net demand has an independent normal error. Each side of each branch limit and generator limit holds
    on its own with probability 1 - epsilon."""

    formula = "|F| + z · std(F) ≤ RATE_A, and PMIN + z · std(Pg) ≤ Pg ≤ PMAX - z · std(Pg), where Φ(z) = 1 - epsilon"

    epsilon: float = about("probability", "Of breaking any one limit", default=0.05, ge=1e-12, le=0.5)
    sigma_fraction: Each[Amount] | None = about("share of |PD|", "Per bus: the standard deviation", default=None)
    sigma_MW: Each[Amount] | None = about("MW", "Per bus: added to it, as for wind", default=None)

    @model_validator(mode="after")
    def _is_uncertain(self) -> Self:
        if self.sigma_fraction is None and self.sigma_MW is None:
            raise ValueError("give sigma_fraction or sigma_MW")
        return self

    def margins(self, effects: Floats) -> Floats:
        return np.asarray(NormalDist().inv_cdf(1 - self.epsilon) * np.linalg.norm(effects, axis=1))

    def constrain(self, period: Period) -> None:
        self.tighten(period, "chance", "sigma")


@register("robust_constraint", 2, "robust")
class Robust(_Uncertain):
    """Each bus's net demand may be off by up to its deviation, either way. Every branch limit and generator limit holds
    for all such errors, or with a budget, for all whose shares of their deviations sum to no more than it."""

    formula = "|F| + Σ |∂F/∂PD| · deviation ≤ RATE_A, and likewise for Pg"

    deviation_fraction: Each[Amount] | None = about("share of |PD|", "Per bus: the largest error", default=None)
    deviation_MW: Each[Amount] | None = about("MW", "Per bus: added to it, as for wind", default=None)
    budget: Positive | None = about("buses", "How many may be at their worst at once. By default all", default=None)

    @model_validator(mode="after")
    def _is_uncertain(self) -> Self:
        if self.deviation_fraction is None and self.deviation_MW is None:
            raise ValueError("give deviation_fraction or deviation_MW")
        return self

    def margins(self, effects: Floats) -> Floats:
        worst_first = -np.sort(-abs(effects), axis=1)
        return np.asarray(worst_first @ np.clip((self.budget or np.inf) - np.arange(effects.shape[1]), 0, 1))

    def constrain(self, period: Period) -> None:
        self.tighten(period, "robust", "deviation")
