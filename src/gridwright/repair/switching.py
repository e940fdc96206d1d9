"""Closes switches: to supply load that reaches no slack, and to relieve a stressed network."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gridwright.errors import InputError
from gridwright.grid import reference_power_flow
from gridwright.grid.branches import OpenPoints, all_branches, islands
from gridwright.grid.injectors import power_mva
from gridwright.repair.impossible_values import has_open_loop
from gridwright.repair.report import NetworkFault, shortfall
from gridwright.repair.scaled_network import ScaledNetwork, compile_network, fast_flow_solves
from gridwright.repair.steps import Action, Locks, RepairStep, apply_steps, fewest, trying

LOADS = ("load", "motor", "asymmetric_load")
# A path costs this for each edit and its impedance besides, so the shorter of two equal repairs wins.
_EDIT = 1e7
# Equipment may be out of service for work on it, so any number of switches comes first.
_OUT_OF_SERVICE = 100
# A generator becomes the slack before that, if its island's generators can cover the load, and otherwise after.
_ABLE_SLACK, _WEAK_SLACK = 50 * _EDIT, 1000 * _EDIT
_REASONS = {"slack": "it is the largest generator there", "in_service": "nothing else can supply the load"}

Cell = tuple[str, int, str]  # table, id and column
_Tie = tuple[int, int, RepairStep]  # its two buses, and the step that closes it

MOST_CLOSED = 4
_WORTHWHILE = 0.1  # a tie must remove this share of what is wrong

Shortfall = tuple[bool, float]  # whether it fails to solve, and by how much it falls short; less is better


def reconnect(net: Any, locks: Locks) -> tuple[NetworkFault | None, list[RepairStep]]:
    """Edits `net` until every load in service is supplied. Loads that nothing can reach are taken out."""
    graph = _SupplyGraph(net, locks)
    distance, _ = graph.paths()
    has_slack, dark = bool((distance < _EDIT).any()), graph.load_mw[graph.has_load & (distance >= _EDIT)]
    if has_slack and not len(dark):
        return None, []
    if has_slack:
        detail = f"{len(dark)} of the buses with load, {dark.sum():.6g} MW in all, reach no slack."
        finding = NetworkFault("island", detail)
    else:
        finding = NetworkFault("no_slack", "No external grid or slack generator is in service.")
    added = []
    if np.isinf(distance).all():
        if any(_sources(net, set())):
            raise InputError("--lock holds every source out of use, so no load can be supplied. Free one.")
        added = apply_steps(net, [_new_slack(net)])
        graph = _SupplyGraph(net, locks)
    steps = []
    for table, index, column in graph.cells_to_set(everywhere=not graph.has_load.any()):
        action: Action = "set_slack" if table == "ext_grid" or column == "slack" else "reconnect"
        steps.append(RepairStep.on(net, action, table, [index], column, new=True, reason=_REASONS.get(column, "")))
    lost = net.bus.index[np.isinf(graph.paths()[0])]
    for table in LOADS:
        if len(rows := net[table][net[table].in_service & net[table].bus.isin(lost)]):
            if locks.hold(table, rows.index):
                raise InputError(f"--lock holds a {table} that no free branch or generator can supply. Free either.")
            reason = "no branch or generator can supply it"
            steps.append(RepairStep.on(net, "shed_load", table, rows.index, "in_service", new=False, reason=reason))
    steps = added + apply_steps(net, steps)
    if has_slack:
        steps += _more_ties(net, locks, set(net.bus.index[distance >= _EDIT].tolist()))
    return finding, steps


def _more_ties(net: Any, locks: Locks, were_dark: set[int]) -> list[RepairStep]:
    """Closes more branches into a reconnected area, if it solves only with them."""

    def enough(steps: Sequence[RepairStep]) -> bool:
        with trying(net, steps):
            return fast_flow_solves(compile_network(net))

    open_points = OpenPoints(net)
    near = (each for each in all_branches(net) if {each.from_bus, each.to_bus} & were_dark)
    cells = dict.fromkeys(cell for branch in near for cell in open_points(branch) if cell[:2] not in locks.elements)
    reason = "one connection is too weak"
    ties = [RepairStep.on(net, "reconnect", table, [i], column, new=True, reason=reason) for table, i, column in cells]
    if not ties or enough([]):
        return []
    switches = [step for step in ties if step.table == "switch"]
    return apply_steps(net, next((fewest(steps, enough) for steps in (switches, ties) if steps and enough(steps)), []))


def _new_slack(net: Any) -> RepairStep:
    bus, index = int(net.bus.vn_kv.fillna(0).idxmax()), int(max(net.ext_grid.index, default=-1)) + 1
    reason = "the network has no source at all, so this one at the highest voltage is a guess; check its place"
    return RepairStep("add_slack", "ext_grid", (index,), (None,), "bus", new=bus, reason=reason, is_guess=True)


class _SupplyGraph:
    """The buses, and a root that stands for every slack. An edge costs the edits that would make it conduct."""

    def __init__(self, net: Any, locks: Locks) -> None:
        place = {bus: number for number, bus in enumerate(net.bus.index.tolist())}
        self.root, self.load_mw, self.has_load = len(place), np.zeros(len(place)), np.zeros(len(place), bool)
        for table in LOADS:
            rows = net[table][net[table].in_service]
            power, places = power_mva(table, rows).to_numpy(complex), net.bus.index.get_indexer(rows.bus)
            np.add.at(self.load_mw, places, np.nan_to_num(power.real))
            self.has_load[places[power != 0]] = True
        open_points = OpenPoints(net)
        edges = [
            (place[each.from_bus], place[each.to_bus], abs(complex(each.r_pu, each.x_pu)), open_points(each))
            for each in all_branches(net)
        ]
        edges += [
            (self.root, place[bus], cost, cells) for bus, cost, cells in _sources(net, self._can_run_alone(net, edges))
        ]
        edges = [edge for edge in edges if not any(cell[:2] in locks.elements for cell in edge[3])]
        self.cells = [cells for *_, cells in edges]
        self.ends = np.sort(np.array([edge[:2] for edge in edges], int).reshape(-1, 2))
        self.length = (
            np.array([cost if cost >= _EDIT and start == self.root else min(1.0, cost) for start, _, cost, _ in edges])
            + 1e-9
        )
        self.n_edits = np.array([sum(map(_edits, cells)) for cells in self.cells], float)

    def _can_run_alone(self, net: Any, edges: list[tuple[int, int, float, list[Cell]]]) -> set[int]:
        """The buses of each island whose generators have a `max_p_mw` that covers its load."""
        ends = np.array([edge[:2] for edge in edges if not edge[3]], int).reshape(-1, 2)
        island = islands(self.root, *ends.T)
        gens = net.gen[net.gen.in_service].reindex(columns=["bus", "max_p_mw"])
        spare_mw = -np.bincount(island, self.load_mw)
        np.add.at(spare_mw, island[net.bus.index.get_indexer(gens.bus)], gens.max_p_mw.astype(float).fillna(0))
        return set(net.bus.index[spare_mw[island] > 0].tolist())

    def paths(self) -> tuple[Any, Any]:
        """The cost of supplying each bus, and the edge by which it is reached."""
        from scipy.sparse import csr_matrix
        from scipy.sparse.csgraph import dijkstra

        size, cost = self.root + 1, self.length + _EDIT * self.n_edits
        by_cost = np.argsort(cost, kind="stable")
        pairs, first = np.unique(self.ends[by_cost] @ [size, 1], return_index=True)  # the cheapest of parallel edges
        edges = by_cost[first]
        graph = csr_matrix((cost[edges], tuple(self.ends[edges].T)), shape=(size, size))
        distance, parent = dijkstra(graph, directed=False, indices=self.root, return_predecessors=True)
        reached = np.flatnonzero(parent >= 0)
        via = np.full(size, -1)
        via[reached] = edges[np.searchsorted(pairs, np.sort(np.c_[reached, parent[reached]]) @ [size, 1])]
        return distance[:-1], via

    def cells_to_set(self, *, everywhere: bool) -> list[Cell]:
        """Supplies the nearest dark load, and again until none can be reached."""
        edges_of: dict[Cell, list[int]] = {}
        for edge, cells in enumerate(self.cells):
            for cell in cells:
                edges_of.setdefault(cell, []).append(edge)
        chosen: list[Cell] = []
        while True:
            distance, via = self.paths()
            dark = np.flatnonzero((self.has_load | everywhere) & (distance >= _EDIT) & np.isfinite(distance))
            if not len(dark):
                return chosen
            node, path = int(dark[distance[dark].argmin()]), list[int]()
            while node != self.root:
                path.insert(0, edge := int(via[node]))
                node = int(self.ends[edge].sum()) - node
            self.length[path[0]] = 1e-9  # a generator that is made the slack is paid for once
            for cell in (cell for edge in path for cell in self.cells[edge] if cell in edges_of):
                self.n_edits[edges_of.pop(cell)] -= _edits(cell)
                chosen.append(cell)


def _edits(cell: Cell) -> int:
    return _OUT_OF_SERVICE if cell[2] == "in_service" else 1


def _sources(net: Any, can_run_alone: set[int]) -> Iterator[tuple[int, float, list[Cell]]]:
    """Each slack, and each element that could be one: its bus, its cost, and the cells that must be set."""
    dead = set(net.bus.index[~net.bus.in_service].tolist())

    def switched_off(table: str, row: Any) -> list[Cell]:
        parts = [(table, row.Index)] * (not row.in_service) + [("bus", row.bus)] * (row.bus in dead)
        return [(name, index, "in_service") for name, index in parts]

    for table, rows in (("ext_grid", net.ext_grid), ("vsc", net.vsc[net.vsc.control_mode_ac == "slack"])):
        yield from ((row.bus, 0.0, switched_off(table, row)) for row in rows.itertuples())
    size_mw = net.gen.reindex(columns=["p_mw", "max_p_mw"]).astype(float).max(axis=1).fillna(0)
    for row, rank in zip(net.gen.itertuples(), size_mw.rank(ascending=False, pct=True), strict=True):
        if row.slack:
            yield row.bus, 0.0, switched_off("gen", row)
        elif row.in_service:
            cost = _ABLE_SLACK if row.bus in can_run_alone else _WEAK_SLACK
            yield row.bus, cost + rank * _EDIT / 2, [*switched_off("gen", row), ("gen", row.Index, "slack")]


def close_ties(net: Any, locks: Locks) -> list[RepairStep]:
    """The ties that help most, one after another. `net` is left as it is, and what is out of service stays out."""
    chosen: list[RepairStep] = []
    if not (open_ties := _open_ties(net, locks)) or (network := compile_network(net)) is None:
        return []
    ties, standing = _most_promising(network, open_ties), _shortfall_of(net)
    for _ in range(MOST_CLOSED):
        tried = []
        for tie in ties if standing[1] else ():
            with trying(net, [*chosen, tie]):
                if not has_open_loop(net):
                    tried.append((_shortfall_of(net), tie))
        tried.sort(key=lambda pair: pair[0])
        if not (tried and tried[0][0] < (standing[0], standing[1] * (1 - _WORTHWHILE))):
            break
        standing, best = tried[0]
        chosen.append(best)
        ties = [tie for _, tie in tried[1:4]]  # only the runners-up are tried again
    return chosen


def _open_ties(net: Any, locks: Locks) -> list[_Tie]:
    """The branches that only switches keep open."""
    if net.switch.closed.all():
        return []
    open_points, ties = OpenPoints(net), []
    for branch in all_branches(net):
        if (cells := open_points(branch)) and all(table == "switch" for table, *_ in cells):
            reason = f"it joins bus {branch.from_bus} to bus {branch.to_bus}; check protection and fault levels"
            step = RepairStep.on(net, "close_tie", "switch", [c[1] for c in cells], "closed", new=True, reason=reason)
            if locks.allow([step]):
                ties.append((branch.from_bus, branch.to_bus, step))
    return ties


def _most_promising(network: ScaledNetwork, ties: list[_Tie]) -> list[RepairStep]:
    """The ties between live buses that have the largest voltage across them."""
    at, solution = network.grid.node_of_bus, network.solver({})(network.full)
    if solution is None:
        if (nose := network.find_nose({})) is None:
            return []
        solution = nose.solution
    v_pu = solution.v_pu
    across = [(abs(v_pu[at[start]] - v_pu[at[end]]), step) for start, end, step in ties if start in at and end in at]
    ranked = sorted((pair for pair in across if pair[0] > 1e-6), key=lambda pair: -pair[0])
    return [step for _, step in ranked[: 3 if network.is_slow else 8]]


def _shortfall_of(net: Any) -> Shortfall:
    if (network := compile_network(net)) is None:
        return True, np.inf
    own = network.grid.net
    if network.solve_as_given() and reference_power_flow.converges(
        own, **reference_power_flow.locked_options(own) | {"numba": False}
    ):
        return False, shortfall(own)
    nose = network.find_nose({})
    return True, max(1 - float(nose.factors.max(initial=0)), 1e-3) if nose else np.inf
