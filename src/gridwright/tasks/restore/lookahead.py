"""Restoration's positions for the beam search.

The search visits many states, so it solves only the most sensitive moves, and finds loadability only to about 2^-11.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gridwright.grid import solvers
from gridwright.grid.controls import SECURE_BAND_PU
from gridwright.grid.fast_power_flow import FastPowerFlow, Phasors, Solution
from gridwright.grid.inventory import Inventory
from gridwright.grid.loadability import bracket_nose, loadability_at, solve_at
from gridwright.grid.sensitivity import Linearised, loadability_gains
from gridwright.grid.state import Change, GridState
from gridwright.tasks.beam import BeamNode, Plan
from gridwright.tasks.protocol import Compute
from gridwright.tasks.restore.assessment import Goal, assess_with_reference
from gridwright.tasks.restore.maneuvers import IllegalManeuverError, Maneuver, legal_changes, resolve
from gridwright.tasks.restore.search import MoveTrial, meets, saturated_gens, try_out

_MOVES_SOLVED = 6
_MOVES_SEARCHED = 4  # while it diverges, as each then takes several power flows
_ROUGH_RESOLUTION = 2.0**-11
_NEARLY_THERE = 0.005  # a state may solve at full load though it fails just below
_MVA_PER_PU = 1000.0  # the excess over a P or Q limit that weighs as much as 1 pu of voltage excursion
_DIVERGING = -1e6  # every state that solves scores above this
_OPTIMISM = 1.3  # a line is given up if it needs more than this many times today's best gain from every slot left


class Outlook(NamedTuple):
    """A move, and what is still missing after it."""

    change: Change
    load_scale: float  # the highest that is known to solve, up to 1
    shortfall: float  # in loadability or, at full load, in voltage excursion and limit excess
    reaches_goal: bool = False


@dataclass(frozen=True)
class GridPosition:
    grid: GridState
    goal: Goal
    load_scale: float  # a load level near the nose at which it solves
    compute: Compute
    width: int = 4

    async def branches(self, slots: int) -> list[BeamNode]:
        shortfall, outlooks = await self.compute(look_ahead, self.grid, self.goal, min(self.load_scale, 1.0))
        if not any(each.reaches_goal or each.load_scale >= 1 > self.load_scale for each in outlooks):
            alike = [each.shortfall for each in outlooks if (each.load_scale < 1) == (self.load_scale < 1)]
            if shortfall > _OPTIMISM * slots * (shortfall - min(alike, default=shortfall)):
                return []
        branches = []
        for change, load_scale, left, reaches_goal in outlooks:
            after = replace(self, grid=self.grid.changed([change]), load_scale=load_scale)
            score = -left + (_DIVERGING if load_scale < 1 else 0.0)
            branches.append(BeamNode(Maneuver.of(change), score, reaches_goal, after, after.grid))
        return branches

    async def winning_part(self, plan: Plan, *, by_verdict: bool = False) -> Plan | None:
        length = await self.compute(moves_to_goal, self.grid, self.goal, plan, by_verdict)
        return plan[:length] if length else None


def look_ahead(state: GridState, goal: Goal, load_scale: float) -> tuple[float, list[Outlook]]:
    """The state's own shortfall, and its most promising moves. This runs in a worker."""
    power_flow, inventory = solvers.fast_power_flow_of(state), solvers.inventory_of(state)
    if not (load_scale and (solution := solve_at(power_flow, load_scale))):
        return 1.0, []
    changes = list(legal_changes(inventory, saturated_gens(state, lambda _: solution)))
    if load_scale < 1:
        shortfall, gains = 1 - load_scale, loadability_gains(power_flow, solution, changes)
    else:
        linear = Linearised(power_flow, solution)
        shortfall = _shortfall(try_out(power_flow, inventory, goal, likely_solves=True), goal)
        gains = linear.gains(_shortfall_prices(linear, solution, inventory, goal), changes)
    outlooks = []
    by_gain = sorted(zip(gains, changes, strict=True), key=lambda pair: -pair[0])
    for gain, change in by_gain[: _MOVES_SEARCHED if load_scale < 1 else _MOVES_SOLVED]:
        moved = power_flow.changed([change])
        if load_scale < 1 and (reached := _rough_loadability(moved, load_scale, gain)) < 1:
            outlooks.append(Outlook(change, reached, 1 - reached))
        elif (trial := try_out(moved, inventory, goal, likely_solves=True)).converges:
            outlooks.append(Outlook(change, 1.0, _shortfall(trial, goal), trial.reaches_goal))
    return shortfall, outlooks


def moves_to_goal(state: GridState, goal: Goal, plan: Sequence[Maneuver], by_verdict: bool) -> int | None:
    """How many of a plan's moves it takes to reach the goal, if all are legal. This runs in a worker.

    `by_verdict` uses the reference power flow, and only on the final state, as it is slow on states that diverge.
    """
    try:
        for length, move in enumerate(plan, 1):
            state = state.changed([resolve(move, solvers.inventory_of(state), saturated_gens(state))])
            if not by_verdict and meets(state, goal):
                return length
    except IllegalManeuverError:
        return None
    return len(plan) if by_verdict and assess_with_reference(state, goal).meets(goal) else None


def _rough_loadability(power_flow: FastPowerFlow, before: float, estimated_gain: float) -> float:
    """A quick estimate. It is 1 or more only if the state solves at full load, and may be 0 if it is below `before`."""
    estimate = before + estimated_gain
    if estimate >= 1 - _NEARLY_THERE and solve_at(power_flow, 1.0):
        return 1.0
    start = min(max(estimate // _ROUGH_RESOLUTION, 1) * _ROUGH_RESOLUTION, 1.0)
    brackets = bracket_nose(power_flow, start, _ROUGH_RESOLUTION)
    enough = (each for each in brackets if each.width < _ROUGH_RESOLUTION or each.ceiling < before)
    return loadability_at(next(enough).solved)


def _shortfall(trial: MoveTrial, goal: Goal) -> float:
    return (trial.limit_excess_mva or 0.0) / _MVA_PER_PU + ((trial.excursion_pu or 0.0) if goal == "secure" else 0.0)


def _shortfall_prices(linear: Linearised, solution: Solution, inventory: Inventory, goal: Goal) -> Phasors:
    """The sensitivities from which each move's reduction of the shortfall is estimated, in a state that solves."""
    grid = linear.power_flow.grid
    pushed = np.zeros(grid.n_nodes, complex)
    for index, power in linear.power_flow.flow(solution, inventory).slack_mva.items():
        slack = inventory.slacks[index]
        active = int(power.real > slack.max_p_mw) - int(power.real < slack.min_p_mw)
        reactive = int(power.imag > slack.max_q_mvar) - int(power.imag < slack.min_q_mvar)
        pushed[grid.slacks[index].node] = complex(active, reactive) * grid.base_mva / _MVA_PER_PU
    vm_pu, (low, high) = np.abs(solution.v_pu), SECURE_BAND_PU
    lifts = ((vm_pu < low).astype(float) - (vm_pu > high)) * (goal == "secure")
    return linear.voltage_prices(lifts) + linear.output_prices(pushed)
