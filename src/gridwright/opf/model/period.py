"""One period of operation: the quantities that catalogue entries price, limit and add to."""

from functools import cached_property
from typing import Literal

import numpy as np

from gridwright.opf.cases.columns import Bus, Gen
from gridwright.opf.cases.tables import Flags, Floats, Ints
from gridwright.opf.model.flows import AcFlows, DcFlows, Flows, squared_l_index
from gridwright.opf.model.generators import limit_capability, link_dc_lines, output_variables
from gridwright.opf.model.grid import Elements, Grid
from gridwright.opf.model.scope import Label, Scope
from gridwright.opf.solvers.expressions import Expr, Numbers
from gridwright.opf.solvers.program import Program

Network = Literal["ac", "dc", "none"]


class Period(Scope):
    """One period's model. A problem creates it, terms and constraints add to it, and `close` balances it."""

    def __init__(
        self,
        program: Program[Label],
        grid: Grid,
        network: Network,
        number: int = 0,
        *,
        hours: float | None = None,
        load_factor: float = 1.0,
        availability: Numbers = 1.0,
        on: Expr | None = None,
        switches: Expr | None = None,
    ) -> None:
        super().__init__(program, grid, number)
        series = grid.case.series
        self.network, self.hours, self.switches = network, hours or (series.hours if series else 1.0), switches
        self.on = Expr.fixed(np.ones(len(grid.generators))) if on is None else on
        p_min, p_max = self._output_limits()
        self.p_max = np.where(availability == 0, 0.0, p_max) * availability
        self.p_min = np.where(availability == 1, p_min, np.minimum(p_min, self.p_max))
        self.drawn, loads, self.others = self._fixed_power(load_factor)
        self.load_p: Floats = loads[:, 0]
        self.load_q: Floats = loads[:, 1]
        # Net of the other fixed elements, such as static generators, and of what entries change
        self.demand_p, self.demand_q = (Expr.fixed(power) for power in (loads + self.others).T)
        self.stored_energy: tuple[Elements, Expr] | None = None  # at the period's end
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
        link_dc_lines(self, self.pg)

    def _output_limits(self) -> tuple[Floats, Floats]:
        grid, series = self.grid, self.grid.case.series
        if series is None:
            return grid.p_min, grid.p_max
        low, high = (mw[self.number, grid.generators.rows] / grid.base_mva for mw in (series.p_min_mw, series.p_max_mw))
        # A limit from a series carries the case's opposite limit with it, as when the wind drops below PMIN.
        return (
            np.where(np.isnan(low), np.fmin(grid.p_min, high), low),
            np.where(np.isnan(high), np.fmax(grid.p_max, low), high),
        )

    def _fixed_power(self, load_factor: float) -> tuple[Floats, Floats, Floats]:
        """P and Q that each fixed element draws, in MW and MVAr; then each bus's loads and its others, in p.u."""
        grid, case, fixed = self.grid, self.grid.case, self.grid.case.fixed
        usual = drawn = fixed.power() * np.where(fixed.is_load, load_factor, 1.0)[:, None]
        if case.series:
            given = case.series.drawn[self.number]
            drawn = np.where(np.isnan(given), usual, given)
        loads, others = case.bus[:, [Bus.PD, Bus.QD]] * load_factor, np.zeros((len(case.bus), 2))
        if case.series:
            np.add.at(loads, fixed.bus[fixed.is_load], (drawn - usual)[fixed.is_load])
        np.add.at(others, fixed.bus[~fixed.is_load], drawn[~fixed.is_load])
        rows = grid.buses.rows
        loads[rows[~grid.supplied], 1] = 0  # a dead bus has no voltage, so only its active load is left to account for
        return drawn, loads[rows] / grid.base_mva, others[rows] * grid.supplied[:, None] / grid.base_mva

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
        """Each generator's upward reserve of one product. It is zero until a catalogue entry offers some."""
        if product not in self.reserves:
            self.reserves[product] = self.variables(product, self.grid.generators, lower=0)
            self._reserve_caps[product] = np.full(len(self.pg), np.nan)
            self.report(f"{product}_reserve_mw", self.grid.generators, self.reserves[product], "MW")
        if offering is not None:
            offered = np.where(offering & ~self.grid.is_link, cap, np.nan)
            self._reserve_caps[product] = np.fmin(self._reserve_caps[product], offered)
        return self.reserves[product]

    def at_buses(self, per_generator: Expr) -> Expr:
        return per_generator.sum_by(self.grid.gen_bus, len(self.grid.buses))

    def balance(self, flows: Flows, pg: Expr, qg: Expr | None = None) -> list[slice]:
        """Balances each bus in one state of the network. The multipliers are the prices."""
        buses, require = self.grid.buses, flows.scope.require
        rows = [require("active balance", buses, self.demand_p + flows.p_out - self.at_buses(pg), 0, 0)]
        if isinstance(flows, AcFlows) and qg is not None:
            room = np.where(self.grid.supplied, 0, np.inf)  # an empty equation would make the equations singular
            shortage = self.demand_q + flows.q_out - self.at_buses(qg)
            rows.append(require("reactive balance", buses, shortage, -room, room))
            limit_capability(flows.scope, pg, qg, self.on)
        return rows

    def close(self) -> None:
        generators = self.grid.generators
        for product, held in self.reserves.items():
            cap = np.where(np.isnan(self._reserve_caps[product]), 0, self._reserve_caps[product])
            self.limit(f"{product} reserve", generators, held, -np.inf, cap, self.on, "MW")
        if self.reserves or self.margin_up.any():
            committed = sum(self.reserves.values(), self.pg + self.margin_up)
            most = np.where(self.grid.is_link, np.inf, self.p_max)
            self.limit("headroom", generators, committed, -np.inf, most, self.on, "MW")
        if self.network == "none":
            self.balances = [self.require("active balance", None, self.demand_p.sum() - self.pg.sum(), 0, 0)]
            if (dead := ~self.grid.supplied).any():
                shortage = self.demand_p - self.at_buses(self.pg)
                self.require("active balance", self.grid.buses[dead], shortage[dead], 0, 0)
            return
        self.balances = self.balance(self.flows, self.pg, self.qg if self.network == "ac" else None)
        self.flows.limit_flows(self.grid.rating, self.overload)
        self.flows.limit_angles()
