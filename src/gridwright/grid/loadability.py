"""Loadability, and the ranking of control changes by it.

Loadability is the largest factor on all loads' P and Q at which the fast power flow solves a state. The solution at
that factor is the nose, after the tip of the curve of voltage against load.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from gridwright.grid.fast_power_flow import FastPowerFlow, Solution
from gridwright.grid.flow import LIMIT_TOLERANCE_MVA, TOLERANCES_MVA
from gridwright.grid.sensitivity import loadability_gains
from gridwright.grid.state import Change

# Every search ends on one lattice, so that two states with the same nose get exactly the same value.
RESOLUTION = 2.0**-16
MAX_LOADABILITY = 16.0
WEAK_BUSES = 5
_FIRST_STRIDE, _LONGEST_STRIDE_DOWN = 2.0**-7, 2.0**-3
LEADERS = 6
CHALLENGERS = 24


@dataclass(frozen=True)
class CollapsePoint:
    """How far a state is from voltage collapse, and where. Loadability is 0 if no load level solves."""

    loadability: float
    weak_buses: dict[int, float]  # the lowest voltages at the nose, in pu
    gens_at_q_limit: tuple[int, ...]

    @property
    def overstress(self) -> float | None:
        return 1 / self.loadability - 1 if self.loadability else None


def loadability_at(nose: Solution | None) -> float:
    return nose.load_scale if nose else 0.0


def solve_at(power_flow: FastPowerFlow, load_scale: float) -> Solution | None:
    """Solves the state with all its loads multiplied by `load_scale`."""
    # What fails at the loose tolerance fails at the tight one too, so one try settles it.
    return power_flow.attempt(load_scale, TOLERANCES_MVA[-1])


def find_nose(power_flow: FastPowerFlow) -> Solution | None:
    """The solution at the highest load that solves, searched outwards from the state's own load."""
    *_, last = bracket_nose(power_flow)
    return last.solved


class Bracket(NamedTuple):
    """What a search for the nose knows so far."""

    solved: Solution | None  # at the highest load that has solved
    ceiling: float  # the search will end no higher than this

    @property
    def width(self) -> float:
        return self.ceiling - loadability_at(self.solved)


def bracket_nose(power_flow: FastPowerFlow, start: float = 1.0, stride: float = _FIRST_STRIDE) -> Iterator[Bracket]:
    return bracket_collapse(partial(solve_at, power_flow), start, stride)


def bracket_collapse(
    solve: Callable[[float], Solution | None],
    start: float = 1.0,
    stride: float = _FIRST_STRIDE,
    resolution: float = RESOLUTION,
    limit: float = MAX_LOADABILITY,
) -> Iterator[Bracket]:
    """Narrows down the highest scale that solves, step by step, so that a caller can stop early.

    The last bracket has no width.
    """
    if solved := solve(start):
        while higher := solve(fails := solved.load_scale + stride):
            solved, stride = higher, stride * 2
            if fails >= limit:
                break
    else:
        fails = start
        # Strides stay short: with generation fixed, too little load diverges as well.
        while not (solved := solve(fails - stride)):
            fails, stride = fails - stride, min(stride * 2, _LONGEST_STRIDE_DOWN)
            if fails <= stride:
                yield Bracket(None, 0.0)
                return
            yield Bracket(None, fails - resolution)
    while fails - solved.load_scale > resolution:
        yield Bracket(solved, fails - resolution)
        middle = (solved.load_scale + fails) / 2
        if higher := solve(middle):
            solved = higher
        else:
            fails = middle
    yield Bracket(solved, solved.load_scale)


def collapse_point(power_flow: FastPowerFlow, nose: Solution | None) -> CollapsePoint:
    """The loadability, the weakest buses and the generators at their limits, given the state's nose."""
    weak_buses = {}
    if nose:
        vm_pu = np.abs(nose.v_pu).tolist()
        lowest = sorted((vm_pu[node], bus) for bus, node in power_flow.grid.node_of_bus.items())[:WEAK_BUSES]
        weak_buses = {bus: vm for vm, bus in lowest}
    return CollapsePoint(loadability_at(nose), weak_buses, gens_at_q_limit(power_flow, lambda: nose))


def gens_at_q_limit(power_flow: FastPowerFlow, get_nose: Callable[[], Solution | None]) -> tuple[int, ...]:
    """The generators that run out of reactive power.

    These are the ones above their upper Q limit when the state is solved without limits. If that diverges, they are the
    ones at the limit at the nose.
    """
    if unlimited := power_flow.solve(q_limits=False):
        return gens_above(power_flow, unlimited, LIMIT_TOLERANCE_MVA)
    return gens_above(power_flow, nose, -LIMIT_TOLERANCE_MVA) if (nose := get_nose()) else ()


def gens_above(power_flow: FastPowerFlow, solution: Solution, margin_mvar: float) -> tuple[int, ...]:
    """The generators that give more than their upper Q limit plus a margin. A slack has no such limit."""
    grid = power_flow.grid
    above = grid.is_pv & (solution.generation_pu.imag > grid.max_q_pu + margin_mvar / grid.base_mva)
    return tuple(index for index, gen in grid.gens.items() if above[gen.node])


class RankedChange(NamedTuple):
    change: Change
    loadability: float
    exact: bool  # found by a whole search; otherwise a first-order estimate, kept within what is known
    searched: bool  # at least in part


def rank_by_loadability(
    power_flow: FastPowerFlow,
    nose: Solution | None,
    changes: Sequence[Change],
    n_exact: int | None = None,
    nose_after: Callable[[Change], Solution | None] | None = None,
) -> list[RankedChange]:
    """Every change, best first.

    The LEADERS most promising by sensitivity are searched, each only for as long as it could still be the best.
    With `n_exact`, that many lead, and each is searched to the end. Each of the next CHALLENGERS costs one solve,
    just above the best loadability so far, and is searched only if it solves there. A caller that remembers noses
    gives `nose_after`.
    """
    if nose:
        estimates = [nose.load_scale + gain for gain in loadability_gains(power_flow, nose, changes)]
    else:
        estimates, n_exact = [0.0] * len(changes), len(changes)
    by_estimate = dict(sorted(zip(changes, estimates, strict=True), key=lambda pair: -pair[1]))
    order, n_leaders = list(by_estimate), LEADERS if n_exact is None else n_exact

    def whole_search(change: Change) -> Bracket:
        found = nose_after(change) if nose_after else find_nose(power_flow.changed([change]))
        return Bracket(found, loadability_at(found))

    leaders = order[:n_leaders]
    known = _race(power_flow, leaders) if n_exact is None else {change: whole_search(change) for change in leaders}
    best = max((bracket.ceiling for bracket in known.values()), default=0.0)
    for change in order[n_leaders : n_leaders + CHALLENGERS]:
        if solve_at(power_flow.changed([change]), best + RESOLUTION):
            known[change] = whole_search(change)
            best = max(best, known[change].ceiling)
    ranked = []
    for change, estimate in by_estimate.items():
        low, high = (loadability_at(known[change].solved), known[change].ceiling) if change in known else (0.0, best)
        exact = change in known and low == high
        ranked.append(RankedChange(change, min(max(estimate, low), high), exact, change in known))
    return sorted(ranked, key=lambda each: (-each.loadability, not each.exact))


def _race(power_flow: FastPowerFlow, changes: Sequence[Change]) -> dict[Change, Bracket]:
    """Finds the best change by always narrowing the search with the highest ceiling, until that one ends."""
    searches = {change: bracket_nose(power_flow.changed([change])) for change in changes}
    known = {change: next(search) for change, search in searches.items()}
    while known and known[first := max(known, key=lambda change: known[change].ceiling)].width:
        known[first] = next(searches[first])
    return known
