"""The network equations: AC in polar form with MATPOWER's branch model, and DC with branches that may be switched."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import dijkstra

from gridwright.errors import InputError
from gridwright.opf.cases.columns import Bus
from gridwright.opf.cases.tables import Flags, Floats, Ints
from gridwright.opf.model.grid import Elements, Grid
from gridwright.opf.model.scope import Scope
from gridwright.opf.solvers.expressions import Expr
from gridwright.opf.solvers.kernels import SQUARE, Kernel, kernel, library


class Flows(ABC):
    """The network's variables and flows in one period, with or without an outage."""

    va: Expr
    angle: Expr  # from end minus to end; 0 across a branch that was switched open
    p_from: Expr
    p_to: Expr
    p_out: Expr  # what each bus sends into its branches and its shunt

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        lost = 0 if scope.outage is None else scope.grid.lost_with(scope.outage)
        self.left = np.ones(len(scope.grid.branches)) - lost  # the share of each branch's circuits still in service
        self.closed = Expr.fixed((self.left > 0).astype(float))

    @abstractmethod
    def magnitudes(self, branches: Ints) -> list[Expr]:
        """Expressions whose largest is the loading of each branch, in p.u."""

    @abstractmethod
    def limit_flows(self, rating: Floats, overload: Expr | None = None) -> None: ...

    def limit_angles(self) -> None:
        grid = self.scope.grid
        self.scope.limit("angle difference", grid.branches, self.angle, *grid.angle_limits, self.closed, "degrees")

    def into_branches(self, at_from: Expr, at_to: Expr) -> Expr:
        grid = self.scope.grid
        return at_from.sum_by(grid.from_bus, len(grid.buses)) + at_to.sum_by(grid.to_bus, len(grid.buses))


def bus_angles(scope: Scope) -> Expr:
    """Adds the voltage angles as variables. Each reference bus keeps the angle that it has in the case."""
    grid = scope.grid
    stored, held = np.radians(grid.bus[:, Bus.VA]), grid.is_reference
    lower, upper = np.where(held, stored, -np.inf), np.where(held, stored, np.inf)
    return scope.variables("angle", grid.buses, lower, upper, starts=grid.starting_angles)


@kernel(inputs=3)
def _branch_power(vf: Any, vt: Any, angle: Any, gff: Any, bff: Any, g: Any, b: Any, gtt: Any, btt: Any) -> list[Any]:
    """P and Q into the from end, then into the to end."""
    cos, sin = vf * vt * library(angle).cos(angle), vf * vt * library(angle).sin(angle)
    return [
        gff * vf**2 + g * cos + b * sin,
        -bff * vf**2 - b * cos + g * sin,
        gtt * vt**2 + g * cos - b * sin,
        -btt * vt**2 - b * cos - g * sin,
    ]


@kernel(inputs=3)
def _squared_mva(vf: Any, vt: Any, angle: Any, gff: Any, bff: Any, g: Any, b: Any, gtt: Any, btt: Any) -> list[Any]:
    pf, qf, pt, qt = _branch_power.formula(vf, vt, angle, gff, bff, g, b, gtt, btt)
    return [pf**2 + qf**2, pt**2 + qt**2]


@kernel(inputs=3)
def _mva(vf: Any, vt: Any, angle: Any, gff: Any, bff: Any, g: Any, b: Any, gtt: Any, btt: Any) -> list[Any]:
    """Rounded off within 1e-4 p.u. of zero, where the magnitude has no derivative."""
    return [(squared + 1e-8) ** 0.5 for squared in _squared_mva.formula(vf, vt, angle, gff, bff, g, b, gtt, btt)]


@kernel(inputs=3)
def _squared_loading(
    vf: Any, vt: Any, angle: Any, gff: Any, bff: Any, g: Any, b: Any, gtt: Any, btt: Any, by_current: Any
) -> list[Any]:
    """The squared current at each end where `by_current` is 1, and the squared apparent power where it is 0."""
    ends = zip(_squared_mva.formula(vf, vt, angle, gff, bff, g, b, gtt, btt), (vf, vt), strict=True)
    return [squared / (1 + by_current * (vm**2 - 1)) for squared, vm in ends]


class AcFlows(Flows):
    def __init__(self, scope: Scope, extra_voltage_pu: float = 0.0) -> None:
        super().__init__(scope)
        grid, bus = scope.grid, scope.grid.bus
        if grid.case.equipment and grid.case.equipment.ac_refusals:
            raise InputError(f"{grid.case.name}: {grid.case.equipment.ac_refusals[0]}. A DC problem does not need it.")
        self.va = bus_angles(scope)
        lower, upper = np.maximum(bus[:, Bus.VMIN] - extra_voltage_pu, 0), bus[:, Bus.VMAX] + extra_voltage_pu
        self.vm = scope.variables("voltage", grid.buses, lower, upper, "p.u.", starts=(1.0, bus[:, Bus.VM]))
        self.angle = self.va[grid.from_bus] - self.va[grid.to_bus]
        powers = self._at_branches(_branch_power, np.arange(len(grid.branches)))
        self.p_from, self.q_from, self.p_to, self.q_to = (power * self.left for power in powers)
        shunted = np.flatnonzero((bus[:, Bus.GS] != 0) | (bus[:, Bus.BS] != 0))
        squared = scope.program.apply(SQUARE, [self.vm[shunted]])[0].sum_by(shunted, len(bus)) * (1 / grid.base_mva)
        self.p_out = self.into_branches(self.p_from, self.p_to) + squared * bus[:, Bus.GS]
        self.q_out = self.into_branches(self.q_from, self.q_to) - squared * bus[:, Bus.BS]

    def magnitudes(self, branches: Ints) -> list[Expr]:
        return self._at_branches(_mva, branches)

    def limit_flows(self, rating: Floats, overload: Expr | None = None) -> None:
        rated = np.flatnonzero((rating < np.inf) & (self.closed.constant > 0))
        allowed = Expr.fixed(rating[rated] ** 2)
        if overload is not None:
            [allowed] = self.scope.program.apply(SQUARE, [overload[rated] + rating[rated]])
        at = self.scope.grid.branches[rated]
        if equipment := self.scope.grid.case.equipment:
            ends = self._at_branches(_squared_loading, rated, equipment.limits_current[at.rows].astype(float))
            ends = [squared * share**-2 for squared, share in zip(ends, equipment.end_ratings[at.rows].T, strict=True)]
        else:
            ends = self._at_branches(_squared_mva, rated)
        for end, squared in zip(("from", "to"), ends, strict=True):
            excess = (squared - allowed) * (0.5 / rating[rated])  # near the limit, this is the excess in p.u.
            self.scope.require(f"flow at {end} end", at, excess, upper=0, unit="MVA", squared=rating[rated])

    def _at_branches(self, function: Kernel, branches: Ints, *more: Floats) -> list[Expr]:
        grid = self.scope.grid
        inputs = self.vm[grid.from_bus[branches]], self.vm[grid.to_bus[branches]], (self.angle - grid.shift)[branches]
        constants = [part[branches] for y in grid.admittances for part in (y.real, y.imag)]
        return self.scope.program.apply(function, inputs, [*constants, *more])


class DcFlows(Flows):
    def __init__(self, scope: Scope, switches: Expr | None = None, rating: Floats | None = None) -> None:
        """`switches` is 1 for each closed branch. With it, `rating` is the most that a branch can ever carry."""
        super().__init__(scope)
        grid = scope.grid
        self.va = bus_angles(scope)
        self.angle = self.va[grid.from_bus] - self.va[grid.to_bus]
        self.p_from = (self.angle - grid.shift) * (grid.susceptance * self.left)
        if switches is not None:
            self._switch(switches * self.closed.constant, grid.rating if rating is None else rating)
        self.p_to = -self.p_from
        self.p_out = self.into_branches(self.p_from, self.p_to) + grid.bus[:, Bus.GS] / grid.base_mva

    def magnitudes(self, branches: Ints) -> list[Expr]:
        return [self.p_from[branches], self.p_to[branches]]

    def limit_flows(self, rating: Floats, overload: Expr | None = None, name: str = "flow") -> None:
        rated = np.flatnonzero(rating < np.inf)
        at, flow = self.scope.grid.branches[rated], self.p_from[rated] * (1 / np.where(self.left, self.left, 1))[rated]
        if overload is None:
            self.scope.require(name, at, flow, -rating[rated], rating[rated], "MW")
        else:
            self.scope.require(name, at, flow - overload[rated], upper=rating[rated], unit="MW")
            self.scope.require(name, at, flow + overload[rated], lower=-rating[rated], unit="MW")

    def _switch(self, closed: Expr, rating: Floats) -> None:
        scope, grid = self.scope, self.scope.grid
        present, always = self.closed.constant > 0, closed.constant > 0
        most = np.minimum(rating, _most_flow(grid) / np.where(present, self.left, 1))
        grid.refuse(grid.branches[np.isinf(most)], "needs a RATE_A for switching, as nothing else bounds its flow")
        flow = scope.variables("switched flow", grid.branches, -most * present, most * present)
        free = present & ~always
        scope.limit("switch", grid.branches[free], flow[free], -most[free], most[free], closed[free], "")
        mismatch = self.angle - grid.shift - flow * (1 / grid.susceptance)
        scope.require("closed branch", grid.branches[always], mismatch[always], 0, 0)
        spans = most / abs(grid.susceptance) + abs(grid.shift)
        across = _widest_angles(grid, spans, always, free) + abs(grid.shift[free])
        scope.limit("open branch", grid.branches[free], mismatch[free], -across, across, 1 - closed[free], "")
        self.closed, self.p_from = closed, flow * np.where(present, self.left, 1)
        self.angle = flow * (1 / grid.susceptance) + closed * grid.shift


def _most_flow(grid: Grid) -> float:
    """With positive reactances no flow exceeds all the sources together, phase shifters among them."""
    if (grid.susceptance < 0).any():
        return np.inf
    # Loads may follow a profile and be bought in, so count what can be drawn as well as what can be made.
    sources = abs(grid.p_max).sum() + abs(grid.bus[:, [Bus.PD, Bus.GS]]).sum() / grid.base_mva
    if grid.case.equipment:
        sources += abs(grid.case.fixed.power()[:, 0]).sum() / grid.base_mva
    if series := grid.case.series:
        peaks_mw = (np.nansum(abs(mw), axis=1).max() for mw in (series.drawn[..., 0], series.p_max_mw))
        sources += sum(peaks_mw) / grid.base_mva
    return float(sources + 2 * abs(grid.susceptance * grid.shift).sum())


def _widest_angles(grid: Grid, spans: Floats, always: Flags, free: Flags) -> Floats:
    """A bound on the angle across each free branch: the shortest path that stays closed, or else the longest path."""
    size = len(grid.buses)
    longest = np.sort(spans)[::-1][: size - 1].sum() + np.ptp(np.radians(grid.bus[grid.is_reference, Bus.VA]))
    links = csr_matrix((spans[always], (grid.from_bus[always], grid.to_bus[always])), (size, size))
    ends = zip(grid.from_bus[free], grid.to_bus[free], strict=True)
    return np.array([min(dijkstra(links, directed=False, indices=start)[end], longest) for start, end in ends])


@kernel(inputs=2)
def _rectangular(vm: Any, va: Any) -> list[Any]:
    return [vm * library(va).cos(va), vm * library(va).sin(va)]


@kernel(inputs=4)
def _squared_index(vm: Any, va: Any, unloaded_real: Any, unloaded_imag: Any) -> list[Any]:
    real, imag = _rectangular.formula(vm, va)
    return [((real - unloaded_real) ** 2 + (imag - unloaded_imag) ** 2) / vm**2]


def squared_l_index(flows: AcFlows) -> tuple[Elements, Expr]:
    """The load buses, and the square of Kessel and Glavitsch's L-index of voltage stability at each.

    L = |1 - E/V|, where E is the voltage that the bus would have with no load anywhere. E is usually written with
    the dense matrix F. Here it is a variable that obeys Y_LL E + Y_LG V_G = 0, which is sparse.
    """
    scope, grid, size = flows.scope, flows.scope.grid, len(flows.vm)
    sources = np.unique(grid.gen_bus[(grid.p_max > 0) | (grid.p_min >= 0)])  # a dispatchable load is no source
    loads = np.setdiff1d(np.flatnonzero(np.isin(grid.island, grid.island[sources])), sources)
    if not len(loads):
        raise InputError(f"Every bus of {grid.case.name} has a generator, so it has no L-index.")
    at, (flat, stored) = grid.buses[loads], grid.starting_angles
    unloaded = [
        scope.variables("no-load voltage", at, starts=(f(flat[loads]), f(stored[loads]))) for f in (np.cos, np.sin)
    ]
    held = scope.program.apply(_rectangular, [flows.vm[sources], flows.va[sources]])
    real, imag = (e.sum_by(loads, size) + v.sum_by(sources, size) for e, v in zip(unloaded, held, strict=True))

    own_from, mutual, own_to = grid.admittances
    turn, start, end, every = np.exp(1j * grid.shift), grid.from_bus, grid.to_bus, np.arange(size)
    shunt = (grid.bus[:, Bus.GS] + 1j * grid.bus[:, Bus.BS]) / grid.base_mva
    y = np.concatenate([own_from, mutual * turn, mutual / turn, own_to, shunt])
    rows, columns = np.concatenate([start, start, end, end, every]), np.concatenate([start, end, start, end, every])
    for current in (real[columns] * y.real - imag[columns] * y.imag, real[columns] * y.imag + imag[columns] * y.real):
        scope.require("no-load current", at, current.sum_by(rows, size)[loads], 0, 0)
    return at, scope.program.apply(_squared_index, [flows.vm[loads], flows.va[loads], *unloaded])[0]
