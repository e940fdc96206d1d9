"""A fast power flow, for previews and searches. It never gives a verdict.

It follows the method of the reference power flow: a DC start, then Newton passes that pin generators at their
reactive limits. There is one difference. It gives up at the first pass that fails, where pandapower goes on from the
diverged iterate and sometimes converges by accident.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from gridwright.grid import reference_power_flow
from gridwright.grid.flow import MAX_ITERATIONS, TOLERANCES_MVA, Flow
from gridwright.grid.inventory import Inventory
from gridwright.grid.state import Change

if TYPE_CHECKING:
    from gridwright.grid.arrays import CompiledGrid

Phasors = NDArray[np.complex128]
Factors = NDArray[np.float64]  # one for each of the grid's injectors
_NO_LIMIT_MVAR = 1e9  # pandapower's stand-in for a missing limit


class Solution(NamedTuple):
    """A converged power flow, as arrays by node."""

    v_pu: Phasors
    generation_pu: Phasors  # by node
    is_pv: NDArray[np.bool_]  # the nodes that still hold their voltage
    load_scale: float
    iterations: int
    tolerance: float
    flow: Flow | None = None  # only from a network that was handed to pandapower


class FastPowerFlow:
    """One state of a compiled network. `changed` gives another, and leaves this one as it is."""

    def __init__(self, grid: CompiledGrid) -> None:
        self.grid = grid
        self.values = grid.values
        self.vm_pu, self.gen_p_pu, self.load_pu = grid.vm_pu, grid.gen_p_pu, grid.load_pu
        self.shunt_pu, self.branch_terms = grid.shunt_pu, grid.branch_terms
        self.other_demand_pu = grid.other_demand_pu
        self.factors: Factors | None = None

    def changed(self, changes: Iterable[Change]) -> Self:
        grid, new = self.grid, copy.copy(self)
        for name in ("values", "vm_pu", "gen_p_pu", "load_pu", "shunt_pu", "branch_terms"):
            setattr(new, name, getattr(self, name).copy())
        stale: set[str] = set()
        for quantity, index, value in changes:
            old = new.values.get((quantity, index), 0.0)
            step, new.values[quantity, index] = value - old, value
            if branches := grid.tapped_branches.get((quantity, index)):
                new.branch_terms[:, branches] = grid.tap_terms(quantity, index, value)
                stale |= {"admittances", "_dc_model", "_dc_angles_rad"}
            elif quantity == "shunt.step" and (shunt := grid.shunts.get(index)):
                new.shunt_pu[shunt.node] += grid.shunt_change_pu(index, old, value)
                stale |= {"admittances", "_dc_angles_rad"}
            elif quantity == "gen.vm_pu" and (gen := grid.gens.get(index)):
                new.vm_pu[gen.node] = value
            elif quantity == "gen.p_mw" and (gen := grid.gens.get(index)):
                new.gen_p_pu[gen.node] += gen.weight.real * step
                stale.add("_dc_angles_rad")
            elif quantity.startswith("load.") and (load := grid.loads.get(index)):
                new.load_pu[load.node] += load.weight * (step if quantity == "load.p_mw" else 1j * step)
                stale.add("_dc_angles_rad")
        for name in ("admittances", "_dc_model", "_dc_angles_rad"):
            if name in stale:
                new.__dict__.pop(name, None)
            else:  # made here once, for all the states that share it
                setattr(new, name, getattr(self, name))
        return new

    def scaled(self, factors: Factors) -> Self:
        """This state with each load and generator multiplied by its factor. The factors replace any earlier ones."""
        new = copy.copy(self)
        new.factors = factors
        new.other_demand_pu = self.grid.other_demand_pu + self.grid.injectors.by_node(factors - 1, self.grid.n_nodes)
        if "_dc_angles_rad" in new.__dict__:
            del new._dc_angles_rad
        return new

    def solve(self, *, q_limits: bool = True, flat_start: bool = False) -> Solution | None:
        """Solves the state. Like the reference power flow, it tries again at a looser tolerance if it fails."""
        for tolerance in TOLERANCES_MVA:
            if solution := self.attempt(1.0, tolerance, q_limits=q_limits, flat_start=flat_start):
                return solution
        return None

    def attempt(
        self,
        load_scale: float,
        tolerance: float,
        max_iterations: int = MAX_ITERATIONS,
        *,
        q_limits: bool = True,
        flat_start: bool = False,
        near: Solution | None = None,
    ) -> Solution | None:
        """One try, from the DC start unless it is told to start flat or from the solution of a state nearby."""
        from gridwright.grid import newton

        grid = self.grid
        if near:
            v_pu = np.where(grid.is_pv | grid.is_slack, self.vm_pu * near.v_pu / np.abs(near.v_pu), near.v_pu)
        elif flat_start:
            v_pu = self.vm_pu + 0j
            v_pu[grid.slack_nodes] *= np.exp(1j * (grid.slack_va_rad - grid.slack_va_rad[0]))
        elif (angles_rad := self._dc_angles_rad) is None:
            return None
        else:
            v_pu = self.vm_pu * np.exp(1j * (angles_rad[0] + load_scale * angles_rad[1]))
        demand_pu = self.other_demand_pu + load_scale * self.load_pu
        min_q_pu, max_q_pu = grid.min_q_pu - demand_pu.imag, grid.max_q_pu - demand_pu.imag
        if not q_limits:
            min_q_pu[:], max_q_pu[:] = -np.inf, np.inf
        is_pv = grid.is_pv.copy()
        nodes = v_pu, self.gen_p_pu - demand_pu, grid.is_slack, is_pv, min_q_pu, max_q_pu
        iterations, power_pu = newton.solve(grid.jacobian_pattern, self.admittances, *nodes, max_iterations, tolerance)
        return (
            None if iterations < 0 else Solution(v_pu, power_pu + demand_pu, is_pv, load_scale, iterations, tolerance)
        )

    def flow(self, solution: Solution, inventory: Inventory) -> Flow:
        """A solution by element id, in the form that the reference power flow gives."""
        grid = self.grid
        vm_pu = np.abs(solution.v_pu).tolist()
        generation_mva = (solution.generation_pu * grid.base_mva).tolist()
        range_pu = grid.max_q_pu - grid.min_q_pu
        share = (solution.generation_pu.imag - grid.min_q_pu) / np.where(range_pu > 0, range_pu, np.nan)
        gen_mva = {}
        for index, (node, weight) in grid.gens.items():
            gen = inventory.gens[index]
            low = -_NO_LIMIT_MVAR if math.isnan(gen.min_q_mvar) else gen.min_q_mvar
            high = _NO_LIMIT_MVAR if math.isnan(gen.max_q_mvar) else gen.max_q_mvar
            q_mvar = low + share[node] * (high - low) if range_pu[node] > 0 else generation_mva[node].imag
            gen_mva[index] = complex(self.values["gen.p_mw", index] * weight.real * grid.base_mva, q_mvar)
            if index in grid.slack_gens:
                gen_mva[index] = generation_mva[node]
        return Flow(
            vm_pu=dict.fromkeys(inventory.bus_kv, math.nan) | {bus: vm_pu[at] for bus, at in grid.node_of_bus.items()},
            gen_mva=gen_mva,
            slack_mva={index: generation_mva[slack.node] for index, slack in grid.slacks.items()},
            iterations=solution.iterations,
            tolerance_mva=solution.tolerance,
        )

    @cached_property
    def admittances(self) -> Phasors:
        """The entries of the admittance matrix, at the grid's `rows` and `columns`."""
        return self._assemble(np.concatenate([self.branch_terms[:4].ravel(), self.shunt_pu]))

    @cached_property
    def _dc_model(self) -> Any:
        """The factorised DC power flow, with each slack's row holding its angle fixed. None if singular."""
        from scipy.sparse import csc_matrix
        from scipy.sparse.linalg import splu

        grid, b_pu = self.grid, self.branch_terms[4].real
        entries = self._assemble(np.concatenate([b_pu, -b_pu, -b_pu, b_pu, np.zeros(grid.n_nodes)]))
        in_slack_row = grid.is_slack[grid.rows]
        entries[in_slack_row] = (grid.rows == grid.columns)[in_slack_row]
        try:
            return splu(csc_matrix((entries, grid.rows, grid.column_starts)))
        except RuntimeError:
            return None

    @cached_property
    def _dc_angles_rad(self) -> NDArray[np.float64] | None:
        """The DC start as two rows: a fixed part, and a part that grows with the load."""
        if self._dc_model is None:
            return None
        grid = self.grid
        shifted_pu = (self.branch_terms[4] * self.branch_terms[5]).real
        fixed_pu = self.gen_p_pu - self.other_demand_pu.real - self.shunt_pu.real
        fixed_pu += np.bincount(grid.from_node, shifted_pu, grid.n_nodes)
        fixed_pu -= np.bincount(grid.to_node, shifted_pu, grid.n_nodes)
        sides = np.array([fixed_pu, -self.load_pu.real])
        sides[0, grid.slack_nodes], sides[1, grid.slack_nodes] = grid.slack_va_rad, 0
        return np.asarray(self._dc_model.solve(sides.T).T)

    def _assemble(self, terms: NDArray[Any]) -> NDArray[Any]:
        entries = np.zeros(len(self.grid.rows), terms.dtype)
        np.add.at(entries, self.grid.entry_of_term, terms)
        return entries


class PandapowerFallback(FastPowerFlow):
    """Solves with pandapower, for a network with elements that the fast method does not model.

    Sensitivities still come from the compiled arrays. They leave those elements out, so they only order the moves.
    """

    _changes: tuple[Change, ...] = ()

    def changed(self, changes: Iterable[Change]) -> Self:
        changes = tuple(changes)
        new = super().changed(changes)
        new._changes = self._changes + changes
        return new

    def attempt(
        self,
        load_scale: float,
        tolerance: float,
        max_iterations: int = MAX_ITERATIONS,
        *,
        q_limits: bool = True,
        flat_start: bool = False,
        near: Solution | None = None,
    ) -> Solution | None:
        """One try by pandapower. `near` is ignored: pandapower cannot start a device's state from it."""
        net = self.grid.net
        options = reference_power_flow.locked_options(net) | {
            "max_iteration": max_iterations,
            "enforce_q_lims": q_limits,
        }
        options |= {"init": "flat"} if flat_start else {}
        scalings = {table: net[table].scaling.copy() for table in {"load", *self.grid.injectors.tables.tolist()}}
        try:
            self._scale(net, load_scale)
            with reference_power_flow.applied(net, self._changes):
                # Compiling takes longer than the few hundred solves of a diagnosis would gain.
                if not reference_power_flow.converges(net, tolerance_mva=tolerance, **(options | {"numba": False})):
                    return None
                return self._solution(net, load_scale)
        finally:
            for table, scaling in scalings.items():
                net[table]["scaling"] = scaling

    def flow(self, solution: Solution, inventory: Inventory) -> Flow:
        assert solution.flow is not None
        return solution.flow

    def _scale(self, net: Any, load_scale: float) -> None:
        net.load["scaling"] *= load_scale
        injectors = self.grid.injectors
        for table in set(injectors.tables.tolist()) if self.factors is not None else ():
            mine = injectors.tables == table
            net[table].loc[injectors.ids[mine], "scaling"] *= np.asarray(self.factors)[mine]

    def _solution(self, net: Any, load_scale: float) -> Solution:
        from pandapower.pypower import idx_gen

        grid, solved, flow = self.grid, net._ppc["internal"], reference_power_flow.last_flow(net)
        generation_pu = np.zeros(grid.n_nodes, complex)
        units = solved["gen"]
        output_pu = (units[:, idx_gen.PG] + 1j * units[:, idx_gen.QG]) / grid.base_mva
        np.add.at(generation_pu, units[:, idx_gen.GEN_BUS].astype(int), output_pu)
        is_pv = np.isin(grid.nodes, solved["pv"])
        for table in ("svc", "ssc"):  # these hold their bus's voltage, as a generator does
            holding = net[table].bus[net[table].in_service & net[table].controllable]
            is_pv[[grid.node_of_bus[bus] for bus in holding if bus in grid.node_of_bus]] = True
        return Solution(solved["V"].copy(), generation_pu, is_pv, load_scale, flow.iterations, flow.tolerance_mva, flow)
