"""Compares each step of a finished episode with the other legal moves, and draws the grid after it."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

from gridwright.grid.controls import SECURE_BAND_PU
from gridwright.grid.inventory import Inventory
from gridwright.grid.loadability import RESOLUTION
from gridwright.tasks.counterfactual import weigh_offers
from gridwright.tasks.protocol import Compute
from gridwright.tasks.records import Diagram, Hindsight, Move, Pictures, Regret, Scene, Step, Turn
from gridwright.tasks.restore.analysis import divergence_caption
from gridwright.tasks.restore.diagram import Survey, lay_out, survey
from gridwright.tasks.restore.maneuvers import Maneuver, setting
from gridwright.tasks.restore.state import RestoreState

_NOISE = 2 * RESOLUTION  # a smaller difference between two moves means nothing
_ALL_NOISE = 1.0


async def look_back(
    states: Sequence[RestoreState], steps: Sequence[Step], turns: Sequence[Turn], compute: Compute
) -> Hindsight:
    """`states` are the first state and the one after each applied step."""
    surveys = await asyncio.gather(*(_survey(state, compute) for state in states))
    at = list(accumulate((step.applied for step in steps), initial=0))  # the state after so many steps
    scorers = [_MoveScorer(state, seen, compute) for state, seen in zip(states, surveys, strict=True)]
    regret = await asyncio.gather(
        *(scorers[at[n]].regret(step, states[at[n + 1]], turns) for n, step in enumerate(steps))
    )
    diagram = await _diagram(states[0].inventory, compute)
    scenes = [
        _scene(states[index], surveys[index], diagram, step) for index, step in zip(at, [None, *steps], strict=True)
    ]
    return Hindsight(regret, Pictures(diagram=diagram, scenes=scenes))


class _MoveScorer:
    """Weighs moves on one state, by the measure that the ranker uses there."""

    def __init__(self, state: RestoreState, seen: Survey, compute: Compute) -> None:
        self.state, self.hops = replace(state, compute=compute), seen.hops_from_weak_area
        flow = state.assessment.flow
        self.mending_voltages = bool(state.goal == "secure" and flow and flow.excursion_pu(SECURE_BAND_PU))
        self.score = self._score(state)
        # Where the grid solves and only a limit is broken, more loadability is neither good nor bad.
        self.noise = _ALL_NOISE if flow and not self.mending_voltages else _NOISE

    async def regret(self, step: Step, after: RestoreState, turns: Sequence[Turn]) -> Regret:
        ranking = await self.state.ranking()
        known = {
            (maneuver := Maneuver.of(option.change)): self._move(maneuver, option.score, bool(option.reaches_goal))
            for place, option in enumerate(ranking)
            if option.exact or option.reaches_goal or place == 0
        }
        chosen = Move(proposal=step.proposal, legal=False)
        if step.applied:
            maneuver = Maneuver.model_validate(step.proposal)
            chosen = known[maneuver] = self._move(maneuver, self._score(after), after.assessment.meets(after.goal))

        async def weigh(proposal: dict[str, Any]) -> Move:
            maneuver = Maneuver.model_validate(proposal)
            if maneuver not in known:
                if self.state.why_illegal(maneuver):
                    return Move(proposal=proposal, legal=False)
                moved = await self.state.after(maneuver)
                known[maneuver] = self._move(maneuver, self._score(moved), moved.assessment.meets(moved.goal))
            return known[maneuver]

        offers, best_shown = await weigh_offers(step, turns, weigh)
        return Regret(
            slot=step.slot,
            measure="voltage margin" if self.mending_voltages else "loadability",
            noise=self.noise,
            chosen=chosen,
            best=max(known.values(), key=lambda move: (move.solves, move.gain), default=Move(proposal=None)),
            offers=offers,
            best_shown=best_shown,
        )

    def _score(self, state: RestoreState) -> float:
        if not self.mending_voltages:
            return state.loadability
        flow = state.assessment.flow
        return -(flow.excursion_pu(SECURE_BAND_PU) if flow else len(state.inventory.bus_kv))

    def _move(self, maneuver: Maneuver, score: float, solves: bool) -> Move:
        inventory = self.state.inventory
        hops = min((self.hops[bus] for bus in _buses_of(inventory, maneuver) if bus in self.hops), default=None)
        facts = {"old_value": setting(inventory, *maneuver.change[:2]), "hops_from_weak_area": hops}
        return Move(proposal=maneuver.model_dump(), gain=round(score - self.score, 8), solves=solves, facts=facts)


def _buses_of(inventory: Inventory, maneuver: Maneuver) -> list[int]:
    if maneuver.type == "TAP_ADJUSTMENT":
        return [inventory.taps[maneuver.device_id].hv_bus, inventory.taps[maneuver.device_id].lv_bus]
    return [(inventory.gens if maneuver.type == "GEN_V_SETPOINT" else inventory.shunts)[maneuver.device_id].bus]


async def _survey(state: RestoreState, compute: Compute) -> Survey:
    return await compute(survey, state.grid, state.loadability, tuple(state.assessment.diagnosis.weak_buses))


async def _diagram(inventory: Inventory, compute: Compute) -> Diagram:
    buses = tuple(inventory.bus_kv)
    branches = tuple(sorted({(branch.from_bus, branch.to_bus) for branch in inventory.branches}))
    x, y = await compute(lay_out, buses, branches)  # by topology, which a corpus's scenarios share
    gen_buses = sorted(
        {unit.bus for unit in inventory.gens.values()} | {unit.bus for unit in inventory.slacks.values()}
    )
    return Diagram(buses=list(buses), x=x, y=y, branches=list(branches), gen_buses=gen_buses)


def _scene(state: RestoreState, seen: Survey, diagram: Diagram, step: Step | None) -> Scene:
    if flow := state.assessment.flow:
        vm_pu, caption = flow.energised_vm_pu, "The power flow solves. Voltages at full load."
    elif vm_pu := seen.nose_vm_pu:
        caption = divergence_caption(state.loadability)
    else:
        caption = "The power flow diverges at every load level."
    moved = _buses_of(state.inventory, Maneuver.model_validate(step.proposal)) if step and step.applied else []
    return Scene(
        vm_pu=[round(vm_pu[bus], 4) if bus in vm_pu else None for bus in diagram.buses],
        caption=caption,
        loadability=state.loadability,
        weak_buses=list(state.assessment.diagnosis.weak_buses),
        moved_buses=moved,
    )
