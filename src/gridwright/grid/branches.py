"""A network's connections between buses, and the switches and outages that keep them open."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

SWITCHED_TABLES = {"l": "line", "t": "trafo", "t3": "trafo3w"}  # by a switch's `et`


class Connection(NamedTuple):
    """A connection between two buses, with its series impedance on a 100 MVA base."""

    kind: str  # its pandapower table; a three-winding transformer has one branch from hv to mv and one to lv
    id: int
    from_bus: int
    to_bus: int
    r_pu: float
    x_pu: float


class OpenPoints:
    """Called with a branch, lists the cells (table, id, column) that must become True for it to conduct."""

    def __init__(self, net: Any) -> None:
        tables = ("bus", "line", "trafo", "trafo3w", "impedance", "tcsc")
        self._off = {(table, i) for table in tables for i in net[table].index[~net[table].in_service].tolist()}
        self._switches: dict[tuple[str, int, int], list[int]] = {}
        for switch in net.switch[~net.switch.closed].itertuples():
            table = SWITCHED_TABLES.get(switch.et)
            place = (table, switch.element) if table else ("switch", switch.Index)
            self._switches.setdefault((*place, switch.bus), []).append(switch.Index)

    def __call__(self, branch: Connection) -> list[tuple[str, int, str]]:
        ends = branch.from_bus, branch.to_bus
        parts = [(branch.kind, branch.id), *(("bus", bus) for bus in ends)]
        switches = [index for bus in ends for index in self._switches.get((branch.kind, branch.id, bus), ())]
        return [(*part, "in_service") for part in parts if part in self._off] + [
            ("switch", index, "closed") for index in switches
        ]


def all_branches(net: Any) -> Iterator[Connection]:
    """Every connection, whether or not it is in service and switched in."""
    base_ohm = (net.bus.vn_kv**2 / 100).to_dict()
    line, trafo, trafo3w, impedance, tcsc = (net[name] for name in ("line", "trafo", "trafo3w", "impedance", "tcsc"))
    per_km = line.length_km / line.parallel * 100 / line.from_bus.map(net.bus.vn_kv) ** 2
    yield from _rows("line", line.from_bus, line.to_bus, line.r_ohm_per_km * per_km, line.x_ohm_per_km * per_km)
    z_pu, r_pu = (percent / trafo.sn_mva / trafo.parallel for percent in (trafo.vk_percent, trafo.vkr_percent))
    yield from _rows("trafo", trafo.hv_bus, trafo.lv_bus, r_pu, _reactance(z_pu, r_pu))
    # pandapower's "hv" figures are for the hv-mv pair, and its "lv" ones for hv-lv, on the smaller rating.
    for side, pair in (("mv", "hv"), ("lv", "lv")):
        sn_mva = np.minimum(trafo3w.sn_hv_mva, trafo3w[f"sn_{side}_mva"])
        z_pu, r_pu = trafo3w[f"vk_{pair}_percent"] / sn_mva, trafo3w[f"vkr_{pair}_percent"] / sn_mva
        yield from _rows("trafo3w", trafo3w.hv_bus, trafo3w[f"{side}_bus"], r_pu, _reactance(z_pu, r_pu))
    r_pu, x_pu = (impedance[column] * 100 / impedance.sn_mva for column in ("rft_pu", "xft_pu"))
    yield from _rows("impedance", impedance.from_bus, impedance.to_bus, r_pu, x_pu)
    x_pu = tcsc.x_cvar_ohm / tcsc.from_bus.map(base_ohm)  # with its thyristors blocked
    yield from _rows("tcsc", tcsc.from_bus, tcsc.to_bus, 0 * x_pu, x_pu)
    couplers = net.switch[net.switch.et == "b"]
    x_pu = couplers.z_ohm.fillna(0) / couplers.bus.map(base_ohm) / math.sqrt(5)  # pandapower's R/X is 2
    yield from _rows("switch", couplers.bus, couplers.element, 2 * x_pu, x_pu)


def closed_branches(net: Any) -> list[Connection]:
    """The connections that are in service and switched in."""
    open_points = OpenPoints(net)
    return [branch for branch in all_branches(net) if not open_points(branch)]


def islands(n_nodes: int, starts: Any, ends: Any) -> NDArray[np.int32]:
    """A label for each node from 0 to `n_nodes` - 1, shared by the nodes that the edges join."""
    from scipy.sparse import coo_matrix
    from scipy.sparse.csgraph import connected_components

    graph = coo_matrix((np.ones(len(starts)), (starts, ends)), shape=(n_nodes, n_nodes))
    return np.asarray(connected_components(graph, directed=False)[1])


def bus_islands(net: Any, from_buses: Any, to_buses: Any) -> dict[int, int]:
    """A label for each bus id, shared by the buses that the given connections join."""
    ids = net.bus.index
    labels = islands(len(ids), ids.get_indexer(from_buses), ids.get_indexer(to_buses))
    return dict(zip(ids.tolist(), labels.tolist(), strict=True))


def _reactance(z_pu: Any, r_pu: Any) -> Any:
    return np.copysign((z_pu**2 - r_pu**2).clip(lower=0) ** 0.5, z_pu)


def _rows(kind: str, *columns: Any) -> Iterator[Connection]:
    return (
        Connection(kind, *row) for row in zip(columns[0].index.tolist(), *(c.tolist() for c in columns), strict=True)
    )
