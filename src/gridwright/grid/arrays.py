"""Compiles a pandapower network into the arrays that the fast power flow works on.

Everything comes from pandapower's own internal case, so elements are modelled as the reference power flow models
them. A node is a bus of that case: closed switches fuse buses, and some elements add nodes.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pandapower.auxiliary import _add_auxiliary_elements, _init_runpp_options
from pandapower.pd2ppc import _pd2ppc
from pandapower.pypower import idx_brch, idx_bus, idx_gen
from pandapower.pypower.makeBdc import calc_b_from_branch
from pandapower.pypower.makeYbus import branch_vectors

from gridwright.grid import newton
from gridwright.grid.branches import islands
from gridwright.grid.injectors import Injectors, find_injectors
from gridwright.grid.reference_power_flow import FACTS_TABLES, LOCKED_OPTIONS, applied, restored_tables
from gridwright.grid.state import Change, Quantity

_WINDINGS: dict[Quantity, int] = {"trafo.tap_pos": 1, "trafo3w.tap_pos": 3}


class Attached(NamedTuple):
    """The node that an element is at, and the per-unit effect there of adding 1 to its table value."""

    node: int
    weight: complex


class CompiledGrid:
    """A network as per-unit arrays by node and by branch, shared by all its states."""

    def __init__(self, net: Any) -> None:
        self.net = net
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
        self.slack_nodes = self.nodes[self.is_slack]
        self.slack_va_rad = np.deg2rad(bus[self.slack_nodes, idx_bus.VA])
        self.is_pv = bus[:, idx_bus.BUS_TYPE] == idx_bus.PV
        gen_nodes = gen[:, idx_gen.GEN_BUS].astype(int)
        self.unmodelled = _unmodelled(net, np.bincount(gen_nodes, minlength=self.n_nodes)[self.is_slack])
        self.vm_pu = np.ones(self.n_nodes)
        self.vm_pu[gen_nodes] = gen[:, idx_gen.VG]
        # Generators at one node share reactive power by range, so they reach their limits together.
        self.min_q_pu, self.max_q_pu, self.gen_p_pu = (
            np.bincount(gen_nodes, gen[:, column], self.n_nodes) / self.base_mva
            for column in (idx_gen.QMIN, idx_gen.QMAX, idx_gen.PG)
        )

        self.gens = self._attached(net.gen, net.gen.scaling)
        self.slack_gens = frozenset(net.gen.index[net.gen.slack.astype(bool)].tolist())
        self.slacks = self._attached(net.ext_grid, 1.0)
        self.loads = self._attached(net.load, net.load.scaling)
        shunt_kv = net.bus.vn_kv[net.shunt.bus].to_numpy() / net.shunt.vn_kv
        self.shunts = self._attached(net.shunt, (net.shunt.p_mw - 1j * net.shunt.q_mvar) * shunt_kv**2)
        self._step_tables_pu = _step_tables_pu(net, shunt_kv**2 / self.base_mva)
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
        rows = np.cumsum(in_case) - 1
        self.tapped_branches: dict[tuple[Quantity, int], list[int]] = {}
        for quantity, windings in _WINDINGS.items():
            table = quantity.split(".")[0]
            first, _ = net._pd2ppc_lookups["branch"].get(table, (0, 0))
            # pandapower lists every transformer's first winding, then every second one, and so on.
            for offset, index in enumerate(net[table].index.tolist() * windings):
                if in_case[first + offset]:
                    self.tapped_branches.setdefault((quantity, index), []).append(int(rows[first + offset]))
        self._terms_at_tap: dict[tuple[Quantity, float], NDArray[np.complex128]] = {}

        # One fixed sparsity pattern, in column order, serves every state of this network.
        start, end, nodes = self.from_node, self.to_node, self.nodes
        cells = np.r_[start, start, end, end, nodes] * self.n_nodes + np.r_[start, end, start, end, nodes]
        unique, self.entry_of_term = np.unique(cells, return_inverse=True)
        self.columns, self.rows = (part.astype(np.int32) for part in np.divmod(unique, self.n_nodes))
        self.column_starts = np.searchsorted(self.columns, np.arange(self.n_nodes + 1)).astype(np.int32)
        self.jacobian_pattern = newton.analyse(self.rows, self.columns, self.n_nodes)

    @cached_property
    def is_joined(self) -> NDArray[np.bool_]:
        """The nodes that branches join to a slack. The rest hang on a device that the arrays leave out."""
        island = islands(self.n_nodes, self.from_node, self.to_node)
        return np.isin(island, island[self.slack_nodes])

    @cached_property
    def injectors(self) -> Injectors:
        return find_injectors(self.net, self.node_of_bus, self.base_mva)

    def tap_terms(self, quantity: Quantity, index: int, tap_pos: float) -> NDArray[np.complex128]:
        """A transformer's columns of `branch_terms` at a tap position, as pandapower computes them."""
        if (quantity, tap_pos) not in self._terms_at_tap:
            trafos = self.net[quantity.split(".")[0]]
            with applied(self.net, [Change(quantity, each, tap_pos) for each in trafos.index[trafos.tap_pos.notna()]]):
                self._terms_at_tap[quantity, tap_pos] = _branch_terms(_internal_case(self.net)["branch"])
        return self._terms_at_tap[quantity, tap_pos][:, self.tapped_branches[quantity, index]]

    def shunt_change_pu(self, index: int, old_step: float, new_step: float) -> complex:
        if table := self._step_tables_pu.get(index):
            return table[new_step] - table[old_step]
        return self.shunts[index].weight * (new_step - old_step)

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
        passed_parameters=LOCKED_OPTIONS,
        # The case is the same without numba, and the fast power flow then never waits for its compiler.
        **(LOCKED_OPTIONS | {"numba": False}),
    )
    with restored_tables(net):
        _add_auxiliary_elements(net)  # a DC line is solved as two generators
        return _pd2ppc(net)[1]


def _branch_terms(branch: NDArray[np.float64]) -> NDArray[np.complex128]:
    """Rows: Yff, Ytf, Yft, Ytt, then the DC model's susceptance and phase shift in radians."""
    y_tt, y_ff, y_ft, y_tf = branch_vectors(branch, len(branch))
    dc_terms = calc_b_from_branch(branch, len(branch)), np.deg2rad(branch[:, idx_brch.SHIFT].real)
    return np.array([y_ff, y_tf, y_ft, y_tt, *dc_terms], complex)


def _step_tables_pu(net: Any, pu_per_mva: Any) -> dict[int, dict[float, complex]]:
    """The admittance at each step, for the shunts whose steps are listed and not equal."""
    tables = {}
    for index in _flagged(net.shunt, "step_dependency_table"):
        steps = net.shunt_characteristic_table
        steps = steps[steps.id_characteristic == net.shunt.id_characteristic_table[index]]
        tables[index] = dict(zip(steps.step, (steps.p_mw - 1j * steps.q_mvar) * pu_per_mva[index], strict=True))
    return tables


def _unmodelled(net: Any, units_at_slack_nodes: NDArray[np.int64]) -> str | None:
    """What the network has that the fast method does not model, if anything. pandapower then solves it."""
    options = net._options
    found = {
        **{f"elements in its {table} table": net[table].in_service.any() for table in (*FACTS_TABLES, "line_dc")},
        "voltage-dependent loads": options["voltage_depend_loads"]
        and net.load.filter(regex="^const_[zi]_[pq]_").to_numpy().any(),
        "reactive capability curves": any(_flagged(net[t], "reactive_capability_curve") for t in ("gen", "sgen")),
        "several units on one slack bus": (units_at_slack_nodes > 1).any(),
        "nothing but slack buses": len(units_at_slack_nodes) == net.bus.in_service.sum(),
        **{f"the option {name}": options[name] for name in ("distributed_slack", "tdpf", "enforce_p_lims")},
    }
    return next((what for what, present in found.items() if present), None)


def _flagged(table: Any, column: str) -> list[int]:
    return table.index[table[column].isin([True]) & table.in_service].tolist() if column in table else []
