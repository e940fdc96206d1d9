"""What the viewer draws of a grid state, and how far each bus is from its weak area. These run in workers."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from gridwright.grid import solvers
from gridwright.grid.loadability import solve_at
from gridwright.grid.state import GridState

_MAX_BUSES_REFINED = 400  # Kamada-Kawai is quadratic
_PIVOTS = 30


class Survey(NamedTuple):
    nose_vm_pu: dict[int, float]  # empty if no load level solves
    hops_from_weak_area: dict[int, int]


def survey(state: GridState, loadability: float, weak_buses: Sequence[int]) -> Survey:
    """The voltages at the nose, and each bus's distance in branches from the weak buses."""
    import networkx

    power_flow, inventory = solvers.fast_power_flow_of(state), solvers.inventory_of(state)
    nose = solve_at(power_flow, loadability) if loadability else None
    graph = networkx.Graph((branch.from_bus, branch.to_bus) for branch in inventory.branches)
    graph.add_nodes_from(weak_buses)
    hops = {bus: depth for depth, layer in enumerate(networkx.bfs_layers(graph, list(weak_buses))) for bus in layer}
    return Survey(power_flow.flow(nose, inventory).energised_vm_pu if nose else {}, hops)


@lru_cache(maxsize=16)  # a worker outlives a run
def lay_out(buses: tuple[int, ...], branches: tuple[tuple[int, int], ...]) -> tuple[list[float], list[float]]:
    """Places the buses so that distance on the page follows distance in branches, with the long side across."""
    import networkx

    graph = networkx.Graph()
    graph.add_nodes_from(buses)
    graph.add_edges_from(branch for branch in branches if branch[0] in graph and branch[1] in graph)
    # Parts joined only by switches or other elements would otherwise be infinitely far apart.
    networkx.add_path(graph, [min(part) for part in networkx.connected_components(graph)])
    pivots = buses[:: max(len(buses) // _PIVOTS, 1)]
    hops = [networkx.single_source_shortest_path_length(graph, pivot) for pivot in pivots]
    squared = np.array([[from_pivot[bus] for from_pivot in hops] for bus in buses], float) ** 2
    places = _principal_plane(squared - squared.mean(axis=1, keepdims=True))
    if len(buses) <= _MAX_BUSES_REFINED:
        # Twin buses start at one point, from which no gradient would part them.
        start = places + np.random.default_rng(0).normal(0, 0.01, places.shape)
        refined = networkx.kamada_kawai_layout(graph, pos=dict(zip(buses, start, strict=True)))
        places = _principal_plane(np.array([refined[bus] for bus in buses]))
    x, y = places.round(3).T.tolist()
    return x, y


def _principal_plane(points: Any) -> Any:
    centred = np.pad(points - points.mean(axis=0), ((0, 1), (0, 1)))  # so that even one bus has two axes
    plane = (centred @ np.linalg.svd(centred, full_matrices=False).Vh[:2].T)[:-1]
    return plane / (np.abs(plane).max() or 1.0)
