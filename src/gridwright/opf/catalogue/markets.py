"""Objective terms that let power be bought, or let demand move."""

from typing import Self

import numpy as np
from pydantic import model_validator

from gridwright.errors import InputError
from gridwright.opf.catalogue.entry import Objective, register
from gridwright.opf.fields import Amount, ByBus, Each, Number, about
from gridwright.opf.model.period import Period
from gridwright.opf.solvers.expressions import Expr


@register("real_power_procurement_cost", 3, "RPC")
class RealProcurementCost(Objective):
    """Active power may be bought from outside, at the buses that have a price."""

    formula = "Σ price · purchase, with 0 ≤ purchase ≤ max_MW"

    price: ByBus[Number] = about("$/MWh", "By bus", min_length=1)
    max_MW: Each[Amount] | None = about("MW", "Per bus. By default no limit", default=None)

    def cost(self, period: Period) -> Expr:
        grid = period.grid
        price = self.per(grid, grid.buses, "price", np.nan)
        buses = np.flatnonzero(~np.isnan(price))
        at = grid.buses[buses]
        bought = period.variables("purchase", at, 0, self.per(grid, at, "max_MW", np.inf) / grid.base_mva, "MW")
        period.draw(buses, -bought, constant_power_factor=False)
        period.report("purchase_mw", at, bought, "MW")
        return bought * (price[buses] * grid.base_mva)


@register("negative_transfer_capability_cost", 11, "NTC", "transfer_capability")
class TransferCapability(Objective):
    """Rewards extra load at the sink buses, at each bus's own power factor. With op: replace, the objective is minus
    the available transfer capability in MW."""

    formula = "-price · transfer, where each sink's load grows by its share of transfer ≥ 0"

    sinks: Each[Amount] | None = about("shares", "Per bus. By default in proportion to PD", default=None)
    price: Amount = about("$/MWh", "The reward for the transfer", default=1.0)

    def cost(self, period: Period) -> Expr:
        grid = period.grid
        shares = self.per(grid, grid.buses, "sinks", np.maximum(period.load_p, 0) * (self.sinks is None))
        if not len(buses := np.flatnonzero(shares)):
            raise InputError(f"{self.key}.sinks: no bus has a share.")
        transfer = period.variables("transfer", None, lower=0)
        period.draw(buses, transfer.repeat(len(buses)) * (shares[buses] / shares.sum()), constant_power_factor=True)
        period.report("transfer_mw", None, transfer, "MW")
        return transfer * (-self.price * grid.base_mva)


@register("negative_social_welfare_cost", 12, "NSW", "social_welfare")
class SocialWelfare(Objective):
    """Demand becomes a decision, at constant power factor, at each bus that has load and a benefit. Added to the
    generation cost, this term makes the objective minus the social welfare."""

    formula = "-Σ (benefit · D - saturation · D²), with min_fraction · PD ≤ D ≤ max_fraction · PD"
    conflicts = {"load_shedding": "both decide how much of a load is served"}

    benefit: Each[Amount] = about("$/MWh", "Per bus: what the first MW is worth")
    saturation: Each[Amount] = about("$/MW²h", "Per bus", default=0.0)
    min_fraction: Amount = about("share of PD", "The least demand", default=0.0)
    max_fraction: Amount = about("share of PD", "The most demand", default=1.0)

    @model_validator(mode="after")
    def _has_room(self) -> Self:
        if self.min_fraction > self.max_fraction:
            raise ValueError("min_fraction is above max_fraction")
        return self

    def cost(self, period: Period) -> Expr:
        grid = period.grid
        benefit = self.per(grid, grid.buses, "benefit", np.nan)
        buses = np.flatnonzero(~np.isnan(benefit) & (period.load_p > 0))
        at, load = grid.buses[buses], period.load_p[buses]
        demand = period.variables("demand", at, load * self.min_fraction, load * self.max_fraction, "MW")
        period.draw(buses, demand - load, constant_power_factor=True)
        mw = demand * grid.base_mva
        return period.program.sum_of_squares(mw, self.per(grid, at, "saturation")) - (mw * benefit[buses]).sum()
