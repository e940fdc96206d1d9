"""RestoreBench's recipe for a scenario: a base network, a profile, a pocket of loads and a stress."""

import json
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gridwright.grid import solvers
from gridwright.grid.inventory import Inventory
from gridwright.grid.state import Change, GridState, Network
from gridwright.tasks.restore.maneuvers import SETPOINT_BAND_PU, TAP_BAND, legal_changes
from gridwright.tasks.restore.options import try_out

GRID_NAMES = {"case118": "ieee118", "case89pegase": "pegase89"}
POCKET_SCALES_PU = (0.02, 0.05, 0.08, 0.10, 0.12, 0.14)
SAME_POCKET_COSINE = 0.995
MAX_PROFILES = 33
_MIN_WEIGHT, _MIN_LOADS, _MIN_P_MW, _MIN_Q_MVAR = 0.05, 4, 50, 10

Profile = tuple[Change, ...]


class Pocket(NamedTuple):
    anchor_bus: int
    scale_pu: float
    weights: tuple[tuple[int, float], ...]  # by load id


@dataclass(frozen=True)
class Ingredients:
    base: GridState
    profiles: tuple[Profile, ...]
    pockets: tuple[Pocket, ...]


def gather(case: str) -> Ingredients:
    base = GridState(augmented_network(case))
    return Ingredients(base, feasible_profiles(base), distinct_pockets(solvers.inventory_of(base)))


def augmented_network(case: str) -> Network:
    """One of pandapower's cases, with the control ranges and limits that the benchmark gives it."""
    import pandapower
    import pandapower.networks

    net: Any = getattr(pandapower.networks, case)()
    net.trafo.loc[net.trafo.tap_pos.notna(), ["tap_min", "tap_max"]] = TAP_BAND
    net.gen["vm_pu"] = net.gen.vm_pu.clip(*SETPOINT_BAND_PU)
    fixed = net.gen.p_mw <= 0
    if case == "case89pegase":
        net.gen["max_p_mw"] *= 1.5
        net.ext_grid["max_q_mvar"] = 2500.0
    net.gen.loc[fixed, "min_p_mw"] = net.gen.loc[fixed, "max_p_mw"] = net.gen.p_mw[fixed]
    pandapower.reset_results(net)
    return Network.from_text(json.dumps(json.loads(pandapower.to_json(net))), case)


def feasible_profiles(base: GridState) -> tuple[Profile, ...]:
    """The base state, and each single shunt or tap move from it, while the state stays feasible."""
    screen, inventory = solvers.screen_of(base), solvers.inventory_of(base)
    moves = [(change,) for change in legal_changes(inventory, ()) if change.quantity != "gen.vm_pu"]
    feasible = [each for each in [(), *moves] if try_out(screen.changed(each), inventory, "stable").reaches_goal]
    return tuple(feasible[:MAX_PROFILES])


def all_pockets(inventory: Inventory) -> list[Pocket]:
    """Around each load bus, loads weighted by electrical distance."""
    from scipy.sparse import csr_matrix
    from scipy.sparse.csgraph import dijkstra

    place = {bus: number for number, bus in enumerate(inventory.bus_kv)}
    lengths_pu: dict[tuple[int, int], float] = {}
    for branch in inventory.branches:
        ends = place[branch.from_bus], place[branch.to_bus]
        lengths_pu[ends] = min(max(abs(complex(branch.r_pu, branch.x_pu)), 1e-6), lengths_pu.get(ends, np.inf))
    graph = csr_matrix((list(lengths_pu.values()), tuple(zip(*lengths_pu, strict=True))), shape=(len(place),) * 2)
    load_places = [place[load.bus] for load in inventory.loads.values()]
    pockets = []
    for anchor in sorted({load.bus for load in inventory.loads.values()}):
        distances_pu = dijkstra(graph, directed=False, indices=place[anchor])[load_places]
        for scale_pu in POCKET_SCALES_PU:
            weights = zip(inventory.loads, np.exp(-distances_pu / scale_pu).round(12).tolist(), strict=True)
            pockets.append(Pocket(anchor, scale_pu, tuple(pair for pair in weights if pair[1] >= _MIN_WEIGHT)))
    return pockets


def distinct_pockets(inventory: Inventory) -> tuple[Pocket, ...]:
    """The pockets large enough to matter, no two alike: each is a leakage group."""
    kept: list[Pocket] = []
    directions = np.empty((0, len(inventory.loads)))
    for pocket in all_pockets(inventory):
        weights = dict(pocket.weights)
        loads = [inventory.loads[index] for index in weights]
        if (
            len(loads) < _MIN_LOADS
            or sum(load.p_mw for load in loads) < _MIN_P_MW
            or sum(load.q_mvar for load in loads) < _MIN_Q_MVAR
        ):
            continue
        direction = np.array([weights.get(index, 0.0) for index in inventory.loads])
        direction /= np.linalg.norm(direction)
        if not (directions @ direction >= SAME_POCKET_COSINE).any():
            kept.append(pocket)
            directions = np.vstack([directions, direction])
    return tuple(kept)


def stress_changes(inventory: Inventory, pocket: Pocket, stress: float) -> list[Change] | None:
    """The pocket's loads grown and generation to match, or None if the generators cannot cover it."""
    changes, added_mw = [], 0.0
    for index, weight in pocket.weights:
        load = inventory.loads[index]
        p_mw, q_mvar = (round(value * (1 + stress * weight), 10) for value in (load.p_mw, load.q_mvar))
        changes += [Change("load.p_mw", index, p_mw), Change("load.q_mvar", index, q_mvar)]
        added_mw += p_mw - load.p_mw
    # Generators share in proportion to their base output. One that hits a limit passes on the rest.
    free = {i: gen for i, gen in inventory.gens.items() if gen.max_p_mw > max(gen.min_p_mw, 0) and gen.p_mw > 0}
    while free:
        factor = 1 + added_mw / sum(gen.p_mw for gen in free.values())
        wanted_mw = {index: gen.p_mw * factor for index, gen in free.items()}
        allowed_mw = {i: min(max(wanted_mw[i], gen.min_p_mw), gen.max_p_mw) for i, gen in free.items()}
        clamped = [index for index in free if allowed_mw[index] != wanted_mw[index]]
        for index in clamped or list(free):
            changes.append(Change("gen.p_mw", index, round(allowed_mw[index], 10)))
            added_mw -= allowed_mw[index] - free.pop(index).p_mw
        if not clamped:
            return changes
    return None
