"""Tries to make one scenario from one pocket. This runs in workers, and its seed decides everything."""

import random
from collections.abc import Sequence

from pydantic import BaseModel

from gridwright.grid import solvers
from gridwright.grid.flow import Flow, violations
from gridwright.grid.inventory import Inventory
from gridwright.grid.state import Change, GridState
from gridwright.tasks.restore.assessment import judged
from gridwright.tasks.restore.corpus import DEEP
from gridwright.tasks.restore.generation.recipes import Pocket, Profile, stress_changes
from gridwright.tasks.restore.search import Plan, find_witness, short_solutions

SCAN = (0.5, 1, 1.5, 2, 2.5, 3, 3.5, 4, 5, 6, 7, 7.25, 7.5, 8, 9, 10)
BOUNDARY_RESOLUTION = 0.02
DEPTHS = (0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.75, 1.0)  # stress beyond the boundary
PROFILES_TRIED = 3


class Found(BaseModel):
    profile: Profile
    anchor_bus: int
    scale_pu: float
    stress: float
    changes: tuple[Change, ...]
    witness: Plan
    difficulty: str


def try_pocket(base: GridState, profiles: Sequence[Profile], pocket: Pocket, deep: bool, seed: str) -> Found | None:
    """A scenario that needs three or more moves if `deep`, and one or two otherwise."""
    rng = random.Random(seed)
    for profile in rng.sample(profiles, min(PROFILES_TRIED, len(profiles))):
        healthy = base.changed(profile)
        if (boundary := _collapse_boundary(healthy, pocket)) is None:
            continue
        rung, tried = rng.randrange(len(DEPTHS) if deep else len(DEPTHS) // 2), set()
        while 0 <= rung < len(DEPTHS) and rung not in tried:
            tried.add(rung)
            stress = round(boundary + DEPTHS[rung], 6)
            state = _stressed(healthy, pocket, stress)
            witness = find_witness(state, "stable") if state and _is_reactive_deficit(state) else None
            if state is None or witness is None or (not deep and len(witness) > 2):
                rung -= 1
            elif (deep and len(witness) <= 2) or solvers.probe(state) is not None:
                rung += 1
            else:
                shorter = next(short_solutions(state, "stable", min(2, len(witness) - 1)), None)
                if shorter and (deep or not judged(state.changed(shorter), "stable").stable):
                    rung += 1
                    continue
                witness = shorter or witness
                return Found(
                    profile=profile,
                    anchor_bus=pocket.anchor_bus,
                    scale_pu=pocket.scale_pu,
                    stress=stress,
                    changes=state.changes,
                    witness=witness,
                    difficulty=DEEP if deep else "DIRECT" if len(witness) == 1 else "SEQUENTIAL",
                )
    return None


def _stressed(healthy: GridState, pocket: Pocket, stress: float) -> GridState | None:
    changes = stress_changes(solvers.inventory_of(healthy), pocket, stress)
    return None if changes is None else healthy.changed(changes)


def _solve(state: GridState, *, q_limits: bool = True) -> Flow | None:
    screen = solvers.screen_of(state)
    solution = screen.solve(q_limits=q_limits)
    return screen.flow(solution, solvers.inventory_of(state)) if solution else None


def _collapse_boundary(healthy: GridState, pocket: Pocket) -> float | None:
    """The least stress found to diverge, if voltage collapse is what ends the feasible range."""
    start = last = _solve(healthy)
    solves, fails, scan = 0.0, None, iter(SCAN)
    while fails is None or fails - solves > BOUNDARY_RESOLUTION:
        stress = next(scan, None) if fails is None else (solves + fails) / 2
        if stress is None or (state := _stressed(healthy, pocket, stress)) is None:
            return None
        if (flow := _solve(state)) is None:
            fails = stress
        elif violations(flow, solvers.inventory_of(state)):
            return None
        else:
            solves, last = stress, flow
    return fails if start and last and _reserves_ran_out(start, last, solvers.inventory_of(healthy)) else None


def _reserves_ran_out(start: Flow, last: Flow, inventory: Inventory) -> bool:
    before_mvar, after_mvar = (
        [inventory.gens[index].max_q_mvar - power.imag for index, power in flow.gen_mva.items()]
        for flow in (start, last)
    )
    sag_pu = min(start.energised_vm_pu.values()) - min(last.energised_vm_pu.values())
    return sag_pu >= 0.02 and sum(before_mvar) - sum(after_mvar) >= 20 and min(after_mvar) <= 1


def _is_reactive_deficit(state: GridState) -> bool:
    """It diverges from both starts, and would solve if some generator had clearly more reactive power."""
    screen, inventory = solvers.screen_of(state), solvers.inventory_of(state)
    if screen.solve() or screen.solve(flat_start=True) or not (flow := _solve(state, q_limits=False)):
        return False
    if any(violation.code != "GEN_Q_LIMIT" for violation in violations(flow, inventory)):
        return False
    return any(
        flow.gen_mva[index].imag - gen.max_q_mvar >= max(5, 0.05 * (gen.max_q_mvar - gen.min_q_mvar))
        for index, gen in inventory.gens.items()
    )
