"""The seven problems."""

from itertools import pairwise
from typing import Annotated, Self

import numpy as np
from pydantic import model_validator

from gridwright.errors import InputError
from gridwright.opf.cases.columns import Cost, Gen
from gridwright.opf.cases.tables import Floats
from gridwright.opf.catalogue.entry import Problem, register
from gridwright.opf.fields import Amount, Branches, ByBus, Each, Number, Positive, Share, Whole, about, one_of
from gridwright.opf.model.grid import Grid
from gridwright.opf.model.period import Network, Period
from gridwright.opf.model.scope import Label, Scope
from gridwright.opf.solvers.expressions import Expr
from gridwright.opf.solvers.program import Program

MAX_PERIODS = 744
MAX_AC_COMMITMENTS = 250  # generators times periods

AnyNetwork = Annotated[Network, one_of("ac", "dc", "none")]
_NETWORK = "ac, dc, or none for one balance over the whole system"


@register("ACOPF", 1, "OPF", "AC")
class AcOpf(Problem):
    """The full AC model in polar form, as in MATPOWER. The answer is a local optimum."""

    formula = "min Σ C(Pg), with P and Q balanced at each bus, and limits on Pg, Qg, Vm, angles and |S| at both ends"
    networks = ("ac",)


@register("DCOPF", 2, "DC", "DCSCOPF")
class DcOpf(Problem):
    """The lossless linear model. GS counts as load. Naming it DCSCOPF also adds N1_contingency_constraints."""

    formula = "min Σ C(Pg), with P balanced at each bus, F = (θf - θt - shift) / (x · tap), and |F| ≤ RATE_A"
    networks = ("dc",)


class _Horizon(Problem):
    objective_unit = "$"

    load_profile: tuple[Amount, ...] = about(
        "factor", "Multiplies every PD and QD; one for each period", min_length=1, max_length=MAX_PERIODS
    )
    period_hours: Positive = about("h", "The length of a period", default=1.0)
    availability: ByBus[tuple[Amount, ...]] = about(
        "factor", "By bus: multiplies its generators' PMAX in each period, as for wind", default={}
    )
    ramp_up_MW: Each[Amount] | None = about(
        "MW a period", "Per generator. By default RAMP_30 scaled to the period, where 0 is no limit", default=None
    )
    ramp_down_MW: Each[Amount] | None = about("MW a period", "Per generator. By default as ramp_up_MW", default=None)
    initial_MW: Each[Number] | None = about(
        "MW", "Per generator: the output to ramp from. Without it the first period is free", default=None
    )

    @model_validator(mode="after")
    def _covers_the_horizon(self) -> Self:
        for bus, factors in self.availability.items():
            if len(factors) != len(self.load_profile):
                raise ValueError(f"availability at bus {bus} needs a factor for each period of load_profile")
        return self

    def period(self, program: Program[Label], grid: Grid, number: int, on: Expr | None = None) -> Period:
        factors = {bus: each[number] for bus, each in self.availability.items()}
        return Period(
            program,
            grid,
            self.physics,
            number,
            hours=self.period_hours,
            load_factor=self.load_profile[number],
            availability=grid.spread(grid.generators, factors, f"{self.key}.availability", 1.0),
            on=on,
        )

    def limit_ramps(self, periods: list[Period], initially_on: Floats) -> None:
        """A unit starts at no more than the larger of its ramp and its PMIN, and stops from no more."""
        grid = periods[0].grid
        own = grid.gen[:, Gen.RAMP_30] * 2 * self.period_hours
        up_mw = self.per_generator(grid, "ramp_up_MW", np.where(own > 0, own, np.inf))
        up, down = up_mw / grid.base_mva, self.per_generator(grid, "ramp_down_MW", up_mw) / grid.base_mva
        initial = self.per_generator(grid, "initial_MW", np.nan) / grid.base_mva
        known = ~np.isnan(initial) | (initially_on == 0)
        states = [(Expr.fixed(np.nan_to_num(initial) * initially_on), Expr.fixed(initially_on))]
        states += [(period.pg, period.on) for period in periods]
        for period, (before, after) in zip(periods, pairwise(states), strict=True):
            for name, ramp, (high, _), (low, low_on) in (("up", up, after, before), ("down", down, before, after)):
                some = (ramp < np.inf) & (known | (period.number > 0))
                step = np.maximum(ramp, grid.p_min)[some]
                excess = (high - low)[some] - low_on[some] * ramp[some] - (1 - low_on[some]) * step
                period.require(f"ramp {name}", grid.generators[some], excess, upper=0, unit="MW")


@register("multi_period", 3, "multi_period_OPF", "MPOPF")
class MultiPeriod(_Horizon):
    """Periods linked by ramp limits, with every generator on. The objective is in dollars over the horizon."""

    formula = "min Σt hours · Σ C(Pg,t), with each period's network, and -ramp_down ≤ Pg,t - Pg,t-1 ≤ ramp_up"

    network: AnyNetwork = about("", _NETWORK, default="ac")

    def periods(self, program: Program[Label], grid: Grid) -> list[Period]:
        periods = [self.period(program, grid, number) for number in range(len(self.load_profile))]
        self.limit_ramps(periods, np.ones(len(grid.generators)))
        return periods


@register("unit_commitment", 4, "UC", "SCUC", "security_constrained_unit_commitment")
class UnitCommitment(_Horizon):
    """Also chooses which generators run. One that is off pays no fixed cost. Those out of service stay out, and those
    with PMAX ≤ 0 stay on. A unit starts at, and stops from, at most the larger of its ramp and its PMIN. The paper's
    minimum times and ramps would forbid every start, so these are the standard ones. On an AC network the search is
    local, and takes at most 250 generators times periods."""

    formula = (
        "multi_period + Σ (startup · v + shutdown · w), with u · PMIN ≤ Pg ≤ u · PMAX, u,t - u,t-1 = v - w, "
        "Σ v over the last min_up periods ≤ u, Σ w over the last min_down periods ≤ 1 - u, u ∈ {0, 1}"
    )
    networks = ("dc", "ac", "none")

    load_profile: tuple[Amount, ...] = about(
        "factor",
        "Multiplies every PD and QD; one for each period",
        min_length=1,
        max_length=MAX_PERIODS,
        default=(1.0,),
    )
    network: AnyNetwork = about("", _NETWORK, default="dc")
    min_up_periods: Each[Whole] = about("periods", "Per generator", default=1)
    min_down_periods: Each[Whole] = about("periods", "Per generator", default=1)
    startup_cost: Each[Amount] | None = about("$", "Per generator. By default the case's", default=None)
    shutdown_cost: Each[Amount] | None = about("$", "Per generator. By default the case's", default=None)
    initial_periods_on: Each[int] | None = about(
        "periods", "Per generator: how long it has been on, or if negative off. By default long on", default=None
    )
    must_run: tuple[Whole, ...] = about("bus numbers", "Where the generators stay on", default=())

    def periods(self, program: Program[Label], grid: Grid) -> list[Period]:
        at, costs = grid.generators, grid.case.gencost
        if self.network == "ac" and len(at) * len(self.load_profile) > MAX_AC_COMMITMENTS:
            raise InputError(f"AC unit commitment takes at most {MAX_AC_COMMITMENTS} generators times periods. Use dc.")
        min_up, min_down = (np.maximum(self.per_generator(grid, f"min_{way}_periods"), 1) for way in ("up", "down"))
        startup = self.per_generator(grid, "startup_cost", 0 if costs is None else costs[at.rows, Cost.STARTUP])
        shutdown = self.per_generator(grid, "shutdown_cost", 0 if costs is None else costs[at.rows, Cost.SHUTDOWN])
        history = self.per_generator(grid, "initial_periods_on", np.inf)
        grid.refuse(at[history == 0], "has an initial_periods_on of 0, which is neither on nor off")
        most = grid.p_max  # a series may lift a unit that is idle in the case
        if series := grid.case.series:
            most = np.fmax(most, np.fmax.reduce(series.p_max_mw[:, at.rows]))
        must_run = (most <= 0) | grid.chosen(at, [(bus,) for bus in self.must_run], f"{self.key}.must_run")
        must_run |= grid.stays_on
        history[grid.stays_on] = np.inf
        periods: list[Period] = []
        starts: list[Expr] = []
        stops: list[Expr] = []
        for number in range(len(self.load_profile)):
            scope = Scope(program, grid, number)
            held_on = must_run | ((history > 0) & (history + number < min_up))
            held_off = (history < 0) & (number - history < min_down)
            on = scope.variables("commitment", at, held_on.astype(float), (~held_off).astype(float), integer=True)
            starts.insert(0, scope.variables("start", at, 0, 1))
            stops.insert(0, scope.variables("stop", at, 0, 1))
            before = periods[-1].on if periods else Expr.fixed((history > 0).astype(float))
            scope.require("transition", at, on - before - starts[0] + stops[0], 0, 0)
            scope.require("minimum up time", at, _recent(starts, min_up) - on, upper=0)
            scope.require("minimum down time", at, _recent(stops, min_down) + on, upper=1)
            program.costs["startup_cost"].append(starts[0] * startup)
            program.costs["shutdown_cost"].append(stops[0] * shutdown)
            periods.append(self.period(program, grid, number, on))
        self.limit_ramps(periods, (history > 0).astype(float))
        return periods


def _recent(latest_first: list[Expr], lengths: Floats) -> Expr:
    window = Expr.stack(
        [each * (age < lengths).astype(float) for age, each in enumerate(latest_first[: int(lengths.max())])]
    )
    return window.sum_by(np.arange(len(window)) % len(lengths), len(lengths))


@register("economic_dispatch", 5, "ED", "Economy_Dispatch")
class EconomicDispatch(Problem):
    """No network, no losses and no shunts."""

    formula = "min Σ C(Pg), with Σ Pg = Σ PD and PMIN ≤ Pg ≤ PMAX"
    networks = ("none",)


@register("transmission_switching", 6, "OTS", "optimal_transmission_switching")
class TransmissionSwitching(Problem):
    """A DC OPF that may open branches. The paper's limits would force the angle across an open branch to zero; here it
    is free. The network may split if each part balances. Where opening a branch changes nothing, either state may be
    returned, unless switching has a cost."""

    formula = "DCOPF, with F = z · (θf - θt - shift) / (x · tap), Σ (1 - z) ≤ max_open, z ∈ {0, 1}"
    networks = ("dc",)

    switchable: Branches | None = about("pairs of buses", "The branches that may open. By default all", default=None)
    max_open: Whole | None = about("branches", "How many may open. By default any number", default=None)
    switching_cost: Amount = about("$/h", "For each open branch", default=0.0)

    def period(self, program: Program[Label], grid: Grid, number: int) -> Period:
        scope = Scope(program, grid, number)
        free = grid.chosen(grid.branches, self.switchable, f"{self.key}.switchable")
        closed = scope.variables("switch", grid.branches[free], 0, 1, integer=True)
        switches = closed.sum_by(np.flatnonzero(free), len(free)) + (~free).astype(float)
        period = Period(program, grid, "dc", number, switches=switches)
        if self.max_open is not None:
            period.require("open branches", None, (1 - closed).sum(), upper=self.max_open)
        if self.switching_cost:
            period.pay("switching_cost", (1 - closed) * self.switching_cost)
        return period


@register("load_shedding", 7, "optimal_load_shedding")
class LoadShedding(Problem):
    """Load may go unserved at a price. The paper sheds active power alone; real loads lose reactive power with it, so
    that is the default."""

    formula = "min Σ C(Pg) + Σ value_of_lost_load · shed, with 0 ≤ shed ≤ max_fraction · PD"

    network: AnyNetwork = about("", _NETWORK, default="ac")
    value_of_lost_load: Each[Amount] = about("$/MWh", "Per bus. 10,000 at a bus that is left out", default=10_000.0)
    max_fraction: Each[Share] = about("share of PD", "Per bus. 1 at a bus that is left out", default=1.0)
    constant_power_factor: bool = about("", "Whether QD is shed in proportion", default=True)

    def period(self, program: Program[Label], grid: Grid, number: int) -> Period:
        period = Period(program, grid, self.physics, number)
        loads = np.flatnonzero(period.load_p > 0)
        at = grid.buses[loads]
        shed = period.variables("load shed", at, 0, period.load_p[loads] * self.per(grid, at, "max_fraction", 1.0))
        period.draw(loads, -shed, self.constant_power_factor)
        period.pay("load_shedding_cost", shed * (self.per(grid, at, "value_of_lost_load", 10_000.0) * grid.base_mva))
        period.report("shed_mw", at, shed, "MW")
        return period
