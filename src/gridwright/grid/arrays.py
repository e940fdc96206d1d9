"""Compiles a pandapower network into the arrays that the screen works on.

Everything comes from pandapower's own internal case, so elements are modelled as the judge models
them. A node is a bus of that case: closed switches fuse buses, and some elements add nodes.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pandapower.auxiliary import _init_runpp_options
from pandapower.pd2ppc import _pd2ppc
from pandapower.pypower import idx_brch, idx_bus, idx_gen
from pandapower.pypower.makeBdc import calc_b_from_branch
from pandapower.pypower.makeYbus import branch_vectors

from gridwright.grid.judge import LOCKED_OPTIONS, applied
from gridwright.grid.state import Change

_UNMODELLED_TABLES = ("dcline", "svc", "ssc", "tcsc", "vsc", "vsc_stacked", "vsc_bipolar", "line_dc")


class UnmodelledError(Exception):
    """The network holds something that the screen would get wrong."""


class Attached(NamedTuple):
    """An element's node, and the per-unit effect there of one unit of its table value."""

    node: int
    weight: complex


class CompiledGrid:
    def __init__(self, net: Any) -> None:
        _refuse_unmodelled(net)
        self._net = net
        case = _internal_case(net)
        bus, gen, branch = case["bus"], case["gen"], case["branch"]
        self.base_mva = float(case["baseMVA"])
        self.n_nodes = len(bus)
        lookup = net._pd2ppc_lookups["bus"]
        # Buses that reach no slack are numbered after the case's last node.
        self.node_of_bus: dict[int, int] = {
            index: int(lookup[index])
            for index in net.bus.index[net.bus.in_service].tolist()
            if lookup[index] < self.n_nodes
        }

        self.nodes = np.arange(self.n_nodes, dtype=np.int32)
        self.is_slack = bus[:, idx_bus.BUS_TYPE] == idx_bus.REF
        self.slack_nodes, self.slack_weights = self.nodes[self.is_slack], self.is_slack.astype(float)
        self.slack_va_rad = np.deg2rad(bus[self.slack_nodes, idx_bus.VA])
        self.is_pv = bus[:, idx_bus.BUS_TYPE] == idx_bus.PV
        gen_nodes = gen[:, idx_gen.GEN_BUS].astype(int)
        if self.is_slack[gen_nodes].sum() > 1:
            raise UnmodelledError("several slacks, or a generator on the slack bus")
        self.vm_pu = np.ones(self.n_nodes)
        self.vm_pu[gen_nodes] = gen[:, idx_gen.VG]
        # Generators at one node share reactive power by range, so they reach their limits together.
        self.min_q_pu, self.max_q_pu, self.gen_p_pu = (
            np.bincount(gen_nodes, gen[:, column], self.n_nodes) / self.base_mva
            for column in (idx_gen.QMIN, idx_gen.QMAX, idx_gen.PG)
        )

        self.gens = self._attached(net.gen, net.gen.scaling)
        self.slacks = self._attached(net.ext_grid, 1.0)
        self.loads = self._attached(net.load, net.load.scaling)
        shunt_kv = net.bus.vn_kv[net.shunt.bus].to_numpy() / net.shunt.vn_kv
        self.shunts = self._attached(net.shunt, (net.shunt.p_mw - 1j * net.shunt.q_mvar) * shunt_kv**2)
        self.values: dict[tuple[str, int], float] = {
            (f"{table}.{column}", index): value
            for table, column in (("gen", "p_mw"), ("load", "p_mw"), ("load", "q_mvar"), ("shunt", "step"))
            for index, value in net[table][column].astype(float).items()
        }
        self.load_pu = np.zeros(self.n_nodes, complex)
        for index, (node, weight) in self.loads.items():
            self.load_pu[node] += weight * complex(self.values["load.p_mw", index], self.values["load.q_mvar", index])
        # Static generators, wards, storage and the like: demand that loadability does not scale.
        self.other_demand_pu = (bus[:, idx_bus.PD] + 1j * bus[:, idx_bus.QD]) / self.base_mva - self.load_pu
        self.shunt_pu = (bus[:, idx_bus.GS] + 1j * bus[:, idx_bus.BS]) / self.base_mva

        self.from_node = branch[:, idx_brch.F_BUS].real.astype(int)
        self.to_node = branch[:, idx_brch.T_BUS].real.astype(int)
        self.branch_terms = _branch_terms(branch)
        in_case = case["internal"]["branch_is"]
        first, _ = net._pd2ppc_lookups["branch"].get("trafo", (0, 0))
        rows = np.cumsum(in_case) - 1
        self.branch_of_trafo: dict[int, int] = {
            index: int(rows[first + offset])
            for offset, index in enumerate(net.trafo.index.tolist())
            if in_case[first + offset]
        }
        self._terms_at_tap: dict[float, NDArray[np.complex128]] = {}

        # One fixed sparsity pattern, in column order, serves every state of this network.
        start, end, nodes = self.from_node, self.to_node, self.nodes
        cells = np.r_[start, end, start, end, nodes] * self.n_nodes + np.r_[start, start, end, end, nodes]
        unique, self.entry_of_term = np.unique(cells, return_inverse=True)
        self.columns, self.rows = (part.astype(np.int32) for part in np.divmod(unique, self.n_nodes))
        self.column_starts = np.searchsorted(self.columns, np.arange(self.n_nodes + 1)).astype(np.int32)

    def trafo_terms(self, trafo: int, tap_pos: float) -> NDArray[np.complex128]:
        """A transformer's column of `branch_terms` at a tap position, as pandapower computes it."""
        if tap_pos not in self._terms_at_tap:
            trafos = self._net.trafo
            tapped = trafos.index[trafos.tap_pos.notna() & ~(trafos.tap_min > tap_pos) & ~(trafos.tap_max < tap_pos)]
            with applied(self._net, [Change("trafo.tap_pos", index, tap_pos) for index in tapped]):
                self._terms_at_tap[tap_pos] = _branch_terms(_internal_case(self._net)["branch"])
        return self._terms_at_tap[tap_pos][:, self.branch_of_trafo[trafo]]

    def _attached(self, table: Any, weights: Any) -> dict[int, Attached]:
        rows = table[["bus"]].assign(weight=weights / self.base_mva)[table.in_service]
        return {
            index: Attached(self.node_of_bus[bus], weight)
            for index, bus, weight in rows.itertuples(name=None)
            if bus in self.node_of_bus
        }


def _internal_case(net: Any) -> Any:
    _init_runpp_options(
        net,
        calculate_voltage_angles=True,
        tolerance_mva=1e-8,
        trafo_model="t",
        trafo_loading="current",
        enforce_p_lims=False,
        voltage_depend_loads=True,
        # The case is the same without numba, and the screen then never waits for its compiler.
        **(LOCKED_OPTIONS | {"numba": False}),
    )
    return _pd2ppc(net)[1]


def _branch_terms(branch: NDArray[np.float64]) -> NDArray[np.complex128]:
    """Rows: Yff, Ytf, Yft, Ytt, then the DC model's susceptance and phase shift in radians."""
    y_tt, y_ff, y_ft, y_tf = branch_vectors(branch, len(branch))
    dc_terms = calc_b_from_branch(branch, len(branch)), np.deg2rad(branch[:, idx_brch.SHIFT].real)
    return np.array([y_ff, y_tf, y_ft, y_tt, *dc_terms], complex)


def _refuse_unmodelled(net: Any) -> None:
    for table in _UNMODELLED_TABLES:
        if net[table].in_service.any():
            raise UnmodelledError(f"elements in its {table} table")
    if net.load.filter(regex="^const_[zi]").fillna(0).to_numpy().any():
        raise UnmodelledError("voltage-dependent loads")
    if "step_dependency_table" in net.shunt and net.shunt.step_dependency_table.any():
        raise UnmodelledError("shunts with a step table")
    if net.gen.slack[net.gen.in_service].any():
        raise UnmodelledError("a generator as slack")
