"""The record of a generated scenario, and the checks that all classes of scenario share."""

from collections.abc import Iterable
from typing import Self

from pydantic import BaseModel

from gridwright.grid import solvers
from gridwright.grid.state import Change, GridState
from gridwright.tasks.restore.assessment import Goal, assess_with_reference
from gridwright.tasks.restore.corpus import DEEP, UNPROVEN
from gridwright.tasks.restore.generation.recipes import Pocket, Profile, stressed
from gridwright.tasks.restore.search import Plan, legal_now, meets, short_solutions

MAX_STRESS = 4096.0
STRESS_RESOLUTION = 5e-4  # of the grown load
# Plans to try, times nodes: about a minute's work. A solve by pandapower costs as much as 5,000 nodes more.
_MAX_SEARCH, _HANDOVER_NODES = 6e6, 5000


class Found(BaseModel):
    """A scenario made from one pocket, as its checkpoint stores it."""

    profile: Profile
    anchor_bus: int
    scale_pu: float
    stress: float
    changes: tuple[Change, ...]
    witness: Plan
    difficulty: str

    @classmethod
    def at(cls, profile: Profile, pocket: Pocket, stress: float, state: GridState, witness: Plan, label: str) -> Self:
        place = {"profile": profile, "anchor_bus": pocket.anchor_bus, "scale_pu": pocket.scale_pu, "stress": stress}
        return cls.model_validate(place | {"changes": state.changes, "witness": witness, "difficulty": label})


def shortest_known(state: GridState, goal: Goal, witness: Plan, *, must_be_deep: bool) -> tuple[Plan, str] | None:
    """The witness, or a plan of one or two moves if that is shorter, with its difficulty."""
    grid, max_moves = solvers.fast_power_flow_of(state).grid, min(2, len(witness) - 1)
    n_plans = len(legal_now(state)) ** max_moves / max(max_moves, 1)
    if n_plans * (grid.n_nodes + _HANDOVER_NODES * bool(grid.unmodelled)) > _MAX_SEARCH:
        return witness, UNPROVEN
    shorter = next(short_solutions(state, goal, max_moves), None)
    if shorter and (must_be_deep or not assess_with_reference(state.changed(shorter), goal).meets(goal)):
        return None
    witness = shorter or witness
    return witness, {1: "DIRECT", 2: "SEQUENTIAL"}.get(len(witness), DEEP)


def as_witness(state: GridState, goal: Goal, moves: Iterable[Change]) -> Plan | None:
    """Puts the moves in a legal order, and stops at the goal. None unless the reference power flow confirms it."""
    waiting, plan = list(moves), []
    while not meets(state, goal):
        legal = legal_now(state)
        if (move := next((each for each in waiting if each in legal), None)) is None:
            return None
        waiting.remove(move)
        plan.append(move)
        state = state.changed([move])
    return tuple(plan) if plan and assess_with_reference(state, goal).meets(goal) else None


def highest_stress(healthy: GridState, pocket: Pocket, goal: Goal, known: float = 0.0) -> float:
    """The highest stress at which the goal is still met, searching up from `known`, at which it is."""
    stride = (1 + known) / (32 if known else 1)
    while known + stride < MAX_STRESS and meets(stressed(healthy, pocket, round(known + stride, 6)), goal):
        known, stride = round(known + stride, 6), stride * 2
    while (stride := stride / 2) > (1 + known) * STRESS_RESOLUTION / 2:
        if meets(stressed(healthy, pocket, round(known + stride, 6)), goal):
            known = round(known + stride, 6)
    return known
