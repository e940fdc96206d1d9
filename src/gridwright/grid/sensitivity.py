"""The first-order effect of each control on loadability.

At the nose the power-flow Jacobian is singular. With w its left null vector and F the mismatch, a
control p moves the nose by -w.dF/dp / w.dF/dλ (Greene, Dobson and Alvarado, IEEE Trans. Power
Systems 12(1), 1997). One factorisation serves every control.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from gridwright.grid.screen import Phasors, Screen, Solution
from gridwright.grid.state import Change


def loadability_gains(screen: Screen, nose: Solution, changes: Iterable[Change]) -> list[float]:
    """The estimated gain in loadability from each control change, made alone."""
    grid, v_pu = screen.grid, nose.v_pu
    ds_dva, ds_dvm = _power_derivatives(screen, v_pu)
    # Real part: the loadability lost to 1 pu more P drawn at a node. Imaginary part: the same for Q.
    price = _left_null_vector(screen, nose, ds_dva, ds_dvm)
    price /= np.vdot(price, screen.load_pu).real
    entry_rows = np.r_[grid.rows, grid.nodes]
    loss_per_vm = np.bincount(np.r_[grid.columns, grid.nodes], (price[entry_rows].conj() * ds_dvm).real)

    def loss(node: int, current_pu: complex) -> float:
        return float((price[node].conjugate() * v_pu[node] * current_pu.conjugate()).real)

    gains = []
    for quantity, index, value in changes:
        lost = 0.0
        if quantity == "gen.vm_pu" and (gen := grid.gens.get(index)) and nose.is_pv[gen.node]:
            lost = loss_per_vm[gen.node] * (value - screen.vm_pu[gen.node])
        elif quantity == "shunt.step" and (shunt := grid.shunts.get(index)):
            lost = loss(shunt.node, shunt.weight * (value - screen.values[quantity, index]) * v_pu[shunt.node])
        elif quantity == "trafo.tap_pos" and (branch := grid.branch_of_trafo.get(index)) is not None:
            y_ff, y_tf, y_ft, y_tt = (grid.trafo_terms(index, value) - screen.branch_terms[:, branch])[:4]
            start, end = grid.from_node[branch], grid.to_node[branch]
            lost = loss(start, y_ff * v_pu[start] + y_ft * v_pu[end]) + loss(end, y_tf * v_pu[start] + y_tt * v_pu[end])
        gains.append(0.0 - float(lost))
    return gains


def _power_derivatives(screen: Screen, v_pu: Phasors) -> tuple[Phasors, Phasors]:
    """dS/dVa and dS/dVm: one term for each entry of Ybus, then one more for each diagonal."""
    grid = screen.grid
    flows = v_pu[grid.rows] * (screen.ybus.data * v_pu[grid.columns]).conj()
    injected = v_pu * (screen.ybus @ v_pu).conj()
    vm_pu = np.abs(v_pu)
    return np.r_[-1j * flows, 1j * injected], np.r_[flows / vm_pu[grid.columns], injected / vm_pu]


def _left_null_vector(screen: Screen, nose: Solution, ds_dva: Phasors, ds_dvm: Phasors) -> Phasors:
    from scipy.sparse import csc_matrix
    from scipy.sparse.linalg import splu

    grid, n = screen.grid, screen.grid.n_nodes
    rows, columns = np.r_[grid.rows, grid.nodes], np.r_[grid.columns, grid.nodes]
    is_free = np.r_[~grid.is_slack, ~(grid.is_slack | nose.is_pv)]  # angles, then magnitudes
    entries = np.r_[ds_dva.real, ds_dvm.real, ds_dva.imag, ds_dvm.imag]
    cells = np.r_[rows, rows, rows + n, rows + n], np.r_[columns, columns + n, columns, columns + n]
    jacobian = splu(csc_matrix((entries, cells), shape=(2 * n, 2 * n))[is_free][:, is_free])
    # Inverse iteration, started from the way the state moves as load grows.
    motion: Any = jacobian.solve(np.r_[screen.load_pu.real, screen.load_pu.imag][is_free])
    vector = np.zeros(2 * n)
    vector[is_free] = jacobian.solve(motion, "T")
    return vector[:n] + 1j * vector[n:]
