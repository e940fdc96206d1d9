"""The first-order effect of each control on loadability, or on voltages.

At the nose the power-flow Jacobian is singular. With w its left null vector and F the mismatch, a
control p moves the nose by -w.dF/dp / w.dF/dλ (Greene, Dobson and Alvarado, IEEE Trans. Power
Systems 12(1), 1997). Away from the nose, the adjoint of a sum of voltages takes the place of w. One
factorisation serves every control.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridwright.grid.fast_power_flow import FastPowerFlow, Phasors, Solution
from gridwright.grid.state import Change


def loadability_gains(power_flow: FastPowerFlow, nose: Solution, changes: Iterable[Change]) -> list[float]:
    """The estimated gain in loadability from each control change, made alone."""
    linear = Linearised(power_flow, nose)
    return linear.gains(linear.nose_prices(power_flow.load_pu), changes)


class Linearised:
    """The power flow, linearised around one solution.

    The `*_prices` methods give each node's price: how much a chosen measure falls when 1 pu more is drawn there. The
    real part is for P, and the imaginary part for Q. `gains` turns prices into the effect of each control change.
    """

    def __init__(self, power_flow: FastPowerFlow, solution: Solution) -> None:
        from scipy.sparse import csc_matrix
        from scipy.sparse.linalg import splu

        self.power_flow, self.solution = power_flow, solution
        grid, n = power_flow.grid, power_flow.grid.n_nodes
        ds_dva, ds_dvm = _power_derivatives(power_flow, solution.v_pu)
        self._ds_dvm, self._rows, self._columns = ds_dvm, np.r_[grid.rows, grid.nodes], np.r_[grid.columns, grid.nodes]
        rows, columns = self._rows, self._columns
        self.holds_voltage = grid.is_slack | solution.is_pv
        is_moving = ~grid.is_slack & grid.is_joined
        self._is_free = is_free = np.r_[is_moving, is_moving & ~solution.is_pv]  # angles, then magnitudes
        entries = np.r_[ds_dva.real, ds_dvm.real, ds_dva.imag, ds_dvm.imag]
        cells = np.r_[rows, rows, rows + n, rows + n], np.r_[columns, columns + n, columns, columns + n]
        self._derivatives = csc_matrix((entries, cells), shape=(2 * n, 2 * n))
        self._jacobian = splu(self._derivatives[is_free][:, is_free])

    def motion(self, growth_pu: Phasors) -> NDArray[np.float64]:
        """How far each angle, and then each magnitude, falls as demand grows in a direction."""
        fall = np.zeros(len(self._is_free))
        fall[self._is_free] = self._jacobian.solve(np.r_[growth_pu.real, growth_pu.imag][self._is_free])
        return fall

    def nose_prices(self, growth_pu: Phasors) -> Phasors:
        """The prices in loadability, where that is the factor on a direction in which demand grows."""
        prices = self._adjoint(self.motion(growth_pu))  # inverse iteration
        prices /= np.vdot(prices, growth_pu).real or 1.0
        return prices

    def voltage_prices(self, weights: NDArray[np.float64]) -> Phasors:
        """The prices in a weighted sum of the nodes' voltages."""
        return self._adjoint(np.r_[np.zeros_like(weights), weights])

    def output_prices(self, weights: Phasors) -> Phasors:
        """The prices in minus a weighted sum of the slack nodes' output: P by the real parts, Q by the imaginary."""
        return weights - self._adjoint(self._derivatives.T @ np.r_[weights.real, weights.imag])

    def gains(self, prices: Phasors, changes: Iterable[Change]) -> list[float]:
        """What the priced measure gains from each control change, made alone."""
        power_flow, grid = self.power_flow, self.power_flow.grid
        loss_per_vm = np.bincount(self._columns, (prices[self._rows].conj() * self._ds_dvm).real)
        # Plain numbers, as NumPy's scalars are several times slower one by one.
        v_pu, loss_per_current = self.solution.v_pu.tolist(), (prices * self.solution.v_pu.conj()).tolist()

        def loss(node: int, current_pu: complex) -> float:
            return float((loss_per_current[node] * current_pu).real)

        gains = []
        for quantity, index, value in changes:
            lost = 0.0
            if quantity == "gen.vm_pu" and (gen := grid.gens.get(index)) and self.holds_voltage[gen.node]:
                lost = loss_per_vm[gen.node] * (value - power_flow.vm_pu[gen.node])
            elif quantity == "shunt.step" and (shunt := grid.shunts.get(index)):
                added_pu = grid.shunt_change_pu(index, power_flow.values[quantity, index], value)
                lost = loss(shunt.node, added_pu * v_pu[shunt.node])
            elif branches := grid.tapped_branches.get((quantity, index)):
                added = grid.tap_terms(quantity, index, value) - power_flow.branch_terms[:, branches]
                for branch, (y_ff, y_tf, y_ft, y_tt) in zip(branches, added[:4].T.tolist(), strict=True):
                    start, end = grid.from_node[branch], grid.to_node[branch]
                    lost += loss(start, y_ff * v_pu[start] + y_ft * v_pu[end])
                    lost += loss(end, y_tf * v_pu[start] + y_tt * v_pu[end])
            gains.append(0.0 - float(lost))
        return gains

    def _adjoint(self, weights: NDArray[np.float64]) -> Phasors:
        vector: Any = np.zeros(len(self._is_free))
        vector[self._is_free] = self._jacobian.solve(weights[self._is_free], "T")
        active, reactive = np.split(vector, 2)
        return np.asarray(active + 1j * reactive)


def _power_derivatives(power_flow: FastPowerFlow, v_pu: Phasors) -> tuple[Phasors, Phasors]:
    """dS/dVa and dS/dVm: one term for each entry of Ybus, then one more for each diagonal."""
    grid = power_flow.grid
    flows = v_pu[grid.rows] * (power_flow.admittances * v_pu[grid.columns]).conj()
    injected = np.zeros_like(v_pu)
    np.add.at(injected, grid.rows, flows)
    vm_pu = np.abs(v_pu)
    return np.r_[-1j * flows, 1j * injected], np.r_[flows / vm_pu[grid.columns], injected / vm_pu]
