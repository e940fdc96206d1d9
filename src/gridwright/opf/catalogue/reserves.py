"""Reserves: what must be held, what it costs, and how far it lets a generator move."""

from typing import Self

import numpy as np
from pydantic import model_validator

from gridwright.opf.cases.columns import Gen
from gridwright.opf.cases.tables import Flags
from gridwright.opf.catalogue.entry import Constraint, Objective, register
from gridwright.opf.fields import Amount, Each, Number, Whole, about
from gridwright.opf.model.period import Period
from gridwright.opf.solvers.expressions import Expr


@register("real_power_reserve_cost", 5, "RRC", "reserve_cost")
class ReserveCost(Objective):
    """Prices the reserves that the constraints call for."""

    formula = "Σ (regulation_up_price · RU + spinning_price · SP + primary_price · R)"
    requires_one_of = ("regulation_up_requirement", "spinning_reserve_requirement", "frequency_stability_constraint")

    regulation_up_price: Each[Amount] = about("$/MWh", "Per generator", default=0.0)
    spinning_price: Each[Amount] = about("$/MWh", "Per generator", default=0.0)
    primary_price: Each[Amount] = about("$/MWh", "Per generator, for frequency response", default=0.0)

    def cost(self, period: Period) -> Expr:
        prices = {
            product: self.per_generator(period.grid, f"{product}_price") * period.grid.base_mva
            for product in ("regulation_up", "spinning", "primary")
        }
        return Expr.stack([period.reserve(product) * price for product, price in prices.items() if price.any()])


@register("reserve_limit_constraint", 4, "reserve_limit")
class ReserveLimit(Constraint):
    """Each running generator stays within its reserves of a schedule. A side that is not given has no limit."""

    formula = "-down_MW ≤ Pg - reference_MW ≤ up_MW, and -down_MVAr ≤ Qg - reference_MVAr ≤ up_MVAr"

    up_MW: Each[Amount] | None = about("MW", "Per generator", default=None)
    down_MW: Each[Amount] | None = about("MW", "Per generator", default=None)
    up_MVAr: Each[Amount] | None = about("MVAr", "Per generator. AC only", default=None)
    down_MVAr: Each[Amount] | None = about("MVAr", "Per generator. AC only", default=None)
    reference_MW: Each[Number] | None = about("MW", "Per generator. By default the case's PG", default=None)
    reference_MVAr: Each[Number] | None = about("MVAr", "Per generator. By default the case's QG", default=None)

    @model_validator(mode="after")
    def _limits_something(self) -> Self:
        if self.up_MW is None and self.down_MW is None and not self.uses_reactive_power:
            raise ValueError("give at least one of up_MW, down_MW, up_MVAr and down_MVAr")
        return self

    @property
    def uses_reactive_power(self) -> bool:
        return self.up_MVAr is not None or self.down_MVAr is not None

    def constrain(self, period: Period) -> None:
        grid, outputs = period.grid, [("MW", period.pg, Gen.PG)]
        if self.uses_reactive_power:
            outputs.append(("MVAr", period.qg, Gen.QG))
        for unit, output, column in outputs:
            reference = self.per_generator(grid, f"reference_{unit}", grid.gen[:, column])
            lower = (reference - self.per_generator(grid, f"down_{unit}", np.inf)) / grid.base_mva
            upper = (reference + self.per_generator(grid, f"up_{unit}", np.inf)) / grid.base_mva
            period.limit("reserve range", grid.generators, output, lower, upper, period.on, unit)


class _Requirement(Constraint):
    buses: tuple[Whole, ...] | None = about(
        "bus numbers", "The zone's generator buses. By default all. Repeat the entry for more zones", default=None
    )

    def offer(self, period: Period, product: str, cap_field: str) -> tuple[Flags, Expr]:
        """The zone's generators, and their total reserve."""
        grid, places = period.grid, None if self.buses is None else [(bus,) for bus in self.buses]
        zone = grid.chosen(grid.generators, places, f"{self.key}.buses")
        cap = self.per_generator(grid, cap_field, np.inf) / grid.base_mva
        return zone, period.reserve(product, zone, cap)[zone].sum()


@register("regulation_up_requirement", 5, "regulation_up_reserve_constraint", "regulation_up_reserve")
class RegulationUp(_Requirement):
    """Upward regulation in a zone. All of a generator's reserves share its headroom."""

    formula = "Σ RU ≥ R_RU_MW, with 0 ≤ RU ≤ RUmax_MW and Pg + RU ≤ PMAX"

    R_RU_MW: Amount = about("MW", "The requirement")
    RUmax_MW: Each[Amount] | None = about("MW", "Per generator. By default no cap", default=None)

    def constrain(self, period: Period) -> None:
        zone, held = self.offer(period, "regulation_up", "RUmax_MW")
        period.regulation_needs.append((zone, self.R_RU_MW / period.grid.base_mva))
        period.require("regulation up requirement", None, held, lower=period.regulation_needs[-1][1], unit="MW")


@register("spinning_reserve_requirement", 6, "spinning_reserve_constraint", "spinning_reserve")
class SpinningReserve(_Requirement):
    """Spinning reserve in a zone, on top of its regulation. Spare regulation counts towards it. R_RU_MW is that of the
    regulation_up_requirement on the same zone, or else the sum of those inside it."""

    formula = "Σ RU + Σ SP ≥ R_RU_MW + R_SP_MW, with 0 ≤ SP ≤ SPmax_MW and Pg + RU + SP ≤ PMAX"

    R_SP_MW: Amount = about("MW", "The requirement")
    SPmax_MW: Each[Amount] | None = about("MW", "Per generator. By default no cap", default=None)

    def constrain(self, period: Period) -> None:
        zone, held = self.offer(period, "spinning", "SPmax_MW")
        same = [need for other, need in period.regulation_needs if (other == zone).all()]
        regulation = max(same) if same else sum(need for other, need in period.regulation_needs if zone[other].all())
        if period.regulation_needs:
            held += period.reserve("regulation_up")[zone].sum()
        needed = regulation + self.R_SP_MW / period.grid.base_mva
        period.require("spinning reserve requirement", None, held, lower=needed, unit="MW")
