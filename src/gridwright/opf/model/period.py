"""One period of operation: the quantities that catalogue entries price, limit and add to."""

from functools import cached_property
from typing import Literal

import numpy as np

from gridwright.opf.cases.columns import Bus, Gen
from gridwright.opf.cases.tables import Flags, Floats, Ints
from gridwright.opf.model.ac import AcFlows
from gridwright.opf.model.dc import DcFlows
from gridwright.opf.model.flows import Flows
from gridwright.opf.model.generators import limit_capability, output_variables
from gridwright.opf.model.grid import Elements, Grid
from gridwright.opf.model.l_index import squared_l_index
from gridwright.opf.model.scope import Label, Scope
from gridwright.opf.solvers.expressions import Expr, Numbers
from gridwright.opf.solvers.program import Program

Network = Literal["ac", "dc", "none"]


class Period(Scope):
    """A problem makes it, objective terms and then constraints add to it, and `close` balances it."""

    def __init__(
        self,
        program: Program[Label],
        grid: Grid,
        network: Network,
        number: int = 0,
        *,
        hours: float = 1.0,
        load_factor: float = 1.0,
        availability: Numbers = 1.0,
        on: Expr | None = None,
        switches: Expr | None = None,
    ) -> None:
        super().__init__(program, grid, number)
        self.network, self.hours, self.switches = network, hours, switches
        self.on = Expr.fixed(np.ones(len(grid.generators))) if on is None else on
        self.p_max = np.where(availability == 0, 0.0, grid.p_max) * availability
        self.p_min = np.where(availability == 1, grid.p_min, np.minimum(grid.p_min, self.p_max))
        self.load_p: Floats = grid.bus[:, Bus.PD] * load_factor / grid.base_mva
        self.load_q: Floats = grid.bus[:, Bus.QD] * load_factor / grid.base_mva
        self.demand_p, self.demand_q = Expr.fixed(self.load_p), Expr.fixed(self.load_q)  # net of what entries change
        self.overload: Expr | None = None  # by how much each branch may pass its rating
        self.margin_up = np.zeros(len(grid.generators))  # headroom kept for forecast errors, beside the reserves
        self.reserves: dict[str, Expr] = {}
        self.regulation_needs: list[tuple[Flags, float]] = []  # each zone's generators, and what they must hold
        self.reported: dict[str, tuple[Label, Expr]] = {}
        self.balances: list[slice] = []
        self._reserve_caps: dict[str, Floats] = {}
        self.pg = output_variables(self, "active output", self.p_min, self.p_max, self.on, Gen.PG)
        if network == "ac":
            self.qg = output_variables(self, "reactive output", grid.q_min, grid.q_max, self.on, Gen.QG)

    @cached_property
    def ac(self) -> AcFlows:
        assert self.network == "ac"
        return AcFlows(self)

    @cached_property
    def dc(self) -> DcFlows:
        assert self.network == "dc"
        return DcFlows(self, self.switches, None if self.overload is None else np.full(len(self.overload), np.inf))

    @property
    def flows(self) -> Flows:
        return self.ac if self.network == "ac" else self.dc

    @cached_property
    def l_index(self) -> tuple[Elements, Expr]:
        """The buses without a generator, and the square of the L-index of each."""
        return squared_l_index(self.ac)

    def rated_branches(self, user: str) -> Ints:
        if not len(self.grid.rated):
            self.grid.notes.warn(f"No branch of {self.grid.case.name} has a RATE_A, so {user} changes nothing.")
        return self.grid.rated

    def pay(self, term: str, dollars_per_hour: Expr) -> None:
        self.program.costs[term].append(dollars_per_hour.sum() * self.hours)

    def report(self, name: str, at: Elements | None, expr: Expr, unit: str) -> None:
        self.reported[name] = self.label(name, at, unit, len(expr)), expr

    def draw(self, buses: Ints, p: Expr, constant_power_factor: bool) -> None:
        """Adds to the demand at these buses. Reactive demand may follow, in the ratio of the bus's own load."""
        added = p.sum_by(buses, len(self.load_p))
        self.demand_p += added
        if constant_power_factor:
            self.demand_q += added * np.divide(self.load_q, self.load_p, np.zeros(len(added)), where=self.load_p > 0)

    def reserve(self, product: str, offering: Flags | None = None, cap: Numbers = np.inf) -> Expr:
        """Each generator's upward reserve of one product. A generator holds none until some entry has it offer."""
        if product not in self.reserves:
            self.reserves[product] = self.variables(product, self.grid.generators, lower=0)
            self._reserve_caps[product] = np.full(len(self.pg), np.nan)
            self.report(f"{product}_reserve_mw", self.grid.generators, self.reserves[product], "MW")
        if offering is not None:
            self._reserve_caps[product] = np.fmin(self._reserve_caps[product], np.where(offering, cap, np.nan))
        return self.reserves[product]

    def at_buses(self, per_generator: Expr) -> Expr:
        return per_generator.sum_by(self.grid.gen_bus, len(self.grid.buses))

    def balance(self, flows: Flows, pg: Expr, qg: Expr | None = None) -> list[slice]:
        """Balances each bus in one state of the network. The multipliers are the prices."""
        buses, require = self.grid.buses, flows.scope.require
        rows = [require("active balance", buses, self.demand_p + flows.p_out - self.at_buses(pg), 0, 0)]
        if isinstance(flows, AcFlows) and qg is not None:
            rows.append(require("reactive balance", buses, self.demand_q + flows.q_out - self.at_buses(qg), 0, 0))
            limit_capability(flows.scope, pg, qg, self.on)
        return rows

    def close(self) -> None:
        generators = self.grid.generators
        for product, held in self.reserves.items():
            cap = np.where(np.isnan(self._reserve_caps[product]), 0, self._reserve_caps[product])
            self.limit(f"{product} reserve", generators, held, -np.inf, cap, self.on, "MW")
        if self.reserves or self.margin_up.any():
            committed = sum(self.reserves.values(), self.pg + self.margin_up)
            self.limit("headroom", generators, committed, -np.inf, self.p_max, self.on, "MW")
        if self.network == "none":
            self.balances = [self.require("active balance", None, self.demand_p.sum() - self.pg.sum(), 0, 0)]
            return
        self.balances = self.balance(self.flows, self.pg, self.qg if self.network == "ac" else None)
        self.flows.limit_flows(self.grid.rating, self.overload)
        self.flows.limit_angles()
