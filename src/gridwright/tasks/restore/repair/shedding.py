"""Finds a small cut in load, or in generation, after which a network solves.

This is Kelley's cutting-plane method. A linear program picks the cheapest cut that respects every limit
met so far. If that does not solve, the edge of what does is found on the way to it, and the sensitivities
there give one more limit.
"""

from typing import Any

import numpy as np

from gridwright.grid.controls import SECURE_BAND_PU
from gridwright.grid.screen import Factors, Solution
from gridwright.grid.sensitivity import Linearised
from gridwright.tasks.restore.repair.bench import FAR_SCALES, NEAR_SCALES, Bench, Moves, Point, Solve
from gridwright.tasks.restore.repair.stress import burdens

CURTAILING_COST = 0.2  # of a MW of generation, beside one of load
DECIMALS = 4
_AT_LIMIT_PU = 0.01


def shed_to_solve(bench: Bench, moves: Moves, nose: Point) -> Point:
    return _smallest_cut(bench, moves, bench.solver(moves), nose, 0)


def shed_to_secure(bench: Bench, moves: Moves, point: Point) -> Point | None:
    """A cut that brings the worse side of the voltages, low or high, inside the band."""
    side, solve = int(np.sign(bench.beyond_band_pu(point.solution).sum())), bench.solver(moves)

    def holds(factors: Factors) -> Solution | None:
        solution = solve(factors)
        return solution if solution and not (side * bench.beyond_band_pu(solution, 1e-4) > 0).any() else None

    inside = bench.first_solved(holds, (*NEAR_SCALES[2::2], *FAR_SCALES[1:5]), point.factors)
    inside = inside or bench.first_solved(holds, NEAR_SCALES[2::2], np.full_like(bench.full, point.factors.mean()))
    return _smallest_cut(bench, moves, holds, inside, side) if inside else None


def _cost(bench: Bench, factors: Factors) -> float:
    return float(_costs(bench) @ (1 - factors))


def _costs(bench: Bench) -> Any:
    demand_pu = bench.injectors.demand_pu
    return (np.abs(demand_pu.real) + 0.05 * np.abs(demand_pu.imag)) * np.where(
        bench.injectors.is_load, 1, CURTAILING_COST
    )


def _smallest_cut(bench: Bench, moves: Moves, holds: Solve, known: Point, side: int) -> Point:
    from scipy.optimize import linprog

    costs = _costs(bench)
    known = _rounded(bench, holds, known) or known
    inside = bench.first_solved(holds, (0.9, 0.98), known.factors) or known
    limits, bounds, target = [], [], bench.full
    for attempt in range(10 if bench.is_slow else 20):
        edge = bench.edge(holds, inside, target, 1 / 32 if bench.is_slow else 1 / 256).point
        known = min(known, edge, key=lambda point: _cost(bench, point.factors))
        limits.append(limit := _limit(bench, moves, edge, target - inside.factors, side))
        # Each limit is drawn a little inside the edge, and further each time, so that the search ends.
        room = limit @ (edge.factors - inside.factors)
        bounds.append(limit @ edge.factors - room * min(0.02 * (1.6 if bench.is_slow else 1.3) ** attempt, 0.9))
        program = linprog(-costs / costs.max(), limits, bounds, bounds=np.c_[costs == 0, bench.full])
        if not program.success or _cost(bench, program.x) >= _cost(bench, known.factors):
            break
        if solution := holds(target := _floored(program.x)):
            known = Point(target, solution)
            break
    # The limits are only tangents, so some of what was cut in part may be given back.
    edge = bench.edge(holds, known, np.ceil(known.factors), 1 / 16 if bench.is_slow else 1 / 128).point
    return _rounded(bench, holds, edge) or known


def _limit(bench: Bench, moves: Moves, edge: Point, direction: Any, side: int) -> Any:
    """What each injector adds to the limit that was met at the edge, going in a direction."""
    vm_pu = np.abs(edge.solution.v_pu)
    slack_pu = np.where(bench.is_bus, vm_pu - SECURE_BAND_PU[0] if side > 0 else SECURE_BAND_PU[1] - vm_pu, np.inf)
    linear = Linearised(bench.moved(moves), edge.solution)
    slack_pu[linear.holds_voltage] = np.inf
    if not side or slack_pu.min() > _AT_LIMIT_PU:
        return burdens(bench, moves, edge, direction)
    prices = linear.voltage_prices(side * (slack_pu == slack_pu.min()).astype(float))
    limit = (prices[bench.injectors.nodes].conj() * bench.injectors.demand_pu).real
    return limit / (abs(limit @ direction) or 1.0)


def _rounded(bench: Bench, holds: Solve, point: Point) -> Point | None:
    """The point with slightly more cut, off the very edge and in figures that a person can read."""
    factors = _floored((1 - (1 - point.factors) * 1.002 - 1e-3 * (point.factors < 1)).clip(point.factors * 0.99, 1))
    factors[_costs(bench) == 0] = 1
    solution = holds(factors)
    return Point(factors, solution) if solution else None


def _floored(factors: Any) -> Any:
    return np.floor(factors * 10**DECIMALS + 1e-6) / 10**DECIMALS
