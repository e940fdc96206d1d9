"""A network compiled for the fast power flow, to be solved with other control positions and load levels."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gridwright.grid.controls import SECURE_BAND_PU, ControlKey
from gridwright.grid.fast_power_flow import Factors, FastPowerFlow, Solution
from gridwright.grid.flow import TOLERANCES_MVA
from gridwright.grid.loadability import bracket_collapse
from gridwright.grid.solvers import compile_power_flow
from gridwright.repair.control_groups import ControlGroup, find_control_groups
from gridwright.repair.starts import is_collapsed, model_only
from gridwright.repair.steps import NO_LOCKS, Locks, apply_steps

Moves = dict[ControlKey, float]  # the new position of each control that is moved
Solve = Callable[[Factors], Solution | None]

# A little above pandapower's own ten. What needs more is too near collapse to plan on.
ITERATIONS = 12
LARGE_NODES = 1000
MAX_LOADABILITY = 64.0
NEAR_SCALES = (0.98, 0.94, 0.88, 0.8, 0.7, 0.6, 0.5)
FAR_SCALES = (0.4, 0.3, 0.2, 0.1, 0.03, 0.01, 1e-3, 1e-4, 1e-6)
_LOSS_SHARES = (0.02, 0.03, 0.01, 0.05)


class OperatingPoint(NamedTuple):
    """Factors on the loads and generators, and the solution there."""

    factors: Factors
    solution: Solution


class ScaledNetwork:
    """Solves a network with some controls moved, and with a factor on each load and generator. `full` is all ones."""

    def __init__(self, net: Any, locks: Locks = NO_LOCKS) -> None:
        """Works on a copy of `net` that has only the options that change the equations."""
        net = type(net)({name: value.copy() if hasattr(value, "columns") else value for name, value in net.items()})
        apply_steps(net, model_only(net))
        self.power_flow, self.locks = compile_power_flow(net), locks
        self.grid = self.power_flow.grid
        self.injectors = self.grid.injectors
        self.full: Factors = np.ones(len(self.injectors.ids))
        self.is_large = self.grid.n_nodes > LARGE_NODES
        self.is_slow = self.is_large or bool(self.grid.unmodelled)  # so searches are narrower
        self.resolution = 2e-3 if self.is_slow else 2.5e-4
        self.start: dict[str, Any] = {}  # how each solve starts; the default is the DC start
        self.is_bus = np.isin(self.grid.nodes, list(self.grid.node_of_bus.values()))

    @cached_property
    def controls(self) -> dict[ControlKey, ControlGroup]:
        return find_control_groups(self.grid.net, self.locks)

    def moved(self, moves: Moves) -> FastPowerFlow:
        return self.power_flow.changed(
            change for key, to in moves.items() for change in self.controls[key].moved_to(to)
        )

    def solver(self, moves: Moves, **options: Any) -> Solve:
        """The power flow with the moves made, as a function of the factors. `options` go to its `attempt`."""
        power_flow = self.moved(moves)
        return lambda factors: power_flow.scaled(factors).attempt(
            1.0, TOLERANCES_MVA[0], ITERATIONS, **self.start | options
        )

    def sound_solver(self, moves: Moves, **options: Any) -> Solve:
        """As `solver`, but a collapsed solution counts as none."""
        solve = self.solver(moves, **options)

        def soundly(factors: Factors) -> Solution | None:
            solution = solve(factors)
            return None if solution is None or is_collapsed(np.abs(solution.v_pu[self.is_bus])) else solution

        return soundly

    def solve_as_given(self, **options: Any) -> Solution | None:
        """The sound solution at full power, with no control moved."""
        return self.sound_solver({}, **options)(self.full)

    def demand_pu(self, factors: Factors) -> Any:
        """The net demand at each node, with these factors on the loads and generators."""
        return self.injectors.by_node(factors, self.grid.n_nodes)

    def beyond_band_pu(self, solution: Solution, margin_pu: float = 0.0) -> Any:
        """For each node, how far it is below the secure band (positive) or above it (negative)."""
        vm_pu, (low, high) = np.abs(solution.v_pu), SECURE_BAND_PU
        beyond_pu = (vm_pu.clip(low + margin_pu, high - margin_pu) - vm_pu) * self.is_bus
        return np.where(np.abs(beyond_pu) > 1e-9, beyond_pu, 0.0)  # a generator held at the edge is inside

    def excursion_pu(self, solution: Solution | None) -> float:
        return float(np.abs(self.beyond_band_pu(solution)).sum()) if solution else np.inf

    def find_nose(self, moves: Moves) -> OperatingPoint | None:
        """The point of collapse: the highest common factor on load and generation that solves.

        Also stores in `start` whether later solves need a flat start.
        """
        scales = (1.0, *NEAR_SCALES, *FAR_SCALES)
        for start, tried in ((self.start, scales), ({"flat_start": True}, scales[:: 5 if self.is_slow else 1])):
            solve = self.solver(moves, **start)
            if point := self.first_solved(self.sound_solver(moves, **start), tried):
                self.start, scale = start, point.factors.max(initial=1e-9)
                fails = min((each for each in tried if each > scale), default=None)
                if fails is None or not len(point.factors):
                    return self.nose_above(solve, point, 1 / 16)
                limit = MAX_LOADABILITY if solve(self.full) else 1.0
                return self.nose_above(solve, point, min(fails / scale - 1, 1), limit)
        return None

    def nose_above(
        self, solve: Solve, point: OperatingPoint, stride: float, limit: float = MAX_LOADABILITY
    ) -> OperatingPoint:
        """Raises the power of a solved point to the point of collapse (the nose of the PV curve), or to `limit`."""
        if not 0 < (start := float(point.factors.max(initial=0))) < limit:
            return point
        ray = point.factors / start

        def solve_at(scale: float) -> Solution | None:
            solution = point.solution if scale == start else solve(ray * min(scale, limit))
            return solution and solution._replace(load_scale=scale)

        *_, last = bracket_collapse(solve_at, start, stride * start, self.resolution * start, limit)
        assert last.solved is not None
        return OperatingPoint(ray * min(last.solved.load_scale, limit), last.solved._replace(load_scale=1.0))

    def first_solved(
        self, solve: Solve, scales: tuple[float, ...], ray: Factors | None = None
    ) -> OperatingPoint | None:
        """The first of the scales at which it solves. They multiply `ray`, which is by default the full power."""
        for scale in scales:
            if solution := solve(factors := scale * (self.full if ray is None else ray)):
                return OperatingPoint(factors, solution)
        return None

    def rebalanced(self, solve: Solve) -> OperatingPoint | None:
        """A point with load or generation cut to match the other, for when the slack cannot carry the gap."""
        is_load, demand_pu = self.injectors.is_load, self.injectors.demand_pu.real
        load_pu, generation_pu = demand_pu[is_load].sum(), -demand_pu[~is_load].sum()
        for losses in _LOSS_SHARES if load_pu > 0 and generation_pu > 0 else ():
            ratio = generation_pu / load_pu / (1 + losses)
            ray = np.where(is_load, min(ratio, 1), min(1 / ratio, 1))
            if point := self.first_solved(solve, (1.0, 0.8, 0.5), ray):
                return point
        return None


def compile_network(net: Any, locks: Locks = NO_LOCKS) -> ScaledNetwork | None:
    """None if pandapower cannot build a case from the network, which bad data causes in many ways."""
    try:
        return ScaledNetwork(net, locks)
    except Exception:
        return None


def fast_flow_solves(network: ScaledNetwork | None) -> bool:
    return network is not None and network.solve_as_given() is not None
