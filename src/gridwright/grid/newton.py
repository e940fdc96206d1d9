"""Newton's method with reactive limits, compiled by numba: the inner loop of the fast power flow.

A search solves thousands of states of one network, and pins other generators in each. A general sparse solver analyses
the Jacobian again whenever a node changes its type, which costs more than the iterations do. Here every node keeps both
of its unknowns, and one that is held gets the equation "no change". The pattern is then that of the admittance matrix
whatever the state, so it is analysed once.

The Jacobian is made of 2-by-2 blocks, one for each pair of joined nodes. A block is two complex numbers: the change in
P + jQ at one node for a unit change in the other's angle, and for one in its relative magnitude. A step is complex too,
with the angle as its real part and the relative magnitude as its imaginary part.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy.sparse import csc_matrix
from scipy.sparse.linalg import splu

Complexes = NDArray[np.complex128]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Indices = NDArray[np.uint32]  # unsigned, which spares compiled code the check for a negative index

# The order of elimination is fixed, so reactances that cancel can leave a pivot of zero. It is raised to this share of
# its row, and later iterations remove the error.
_LEAST_PIVOT = 1e-8

_compiled = njit(error_model="numpy")  # dividing by zero gives NaN, and so a failed pass


class Pattern(NamedTuple):
    """Where the Jacobian's blocks are, with room for those that elimination fills in. Rows are stored one by one."""

    order: Indices  # the nodes in the order of elimination, which is that of the rows and of the blocks in each
    row_starts: Indices
    block_columns: Indices
    diagonals: Indices  # each node's own block
    # For each entry of the admittance matrix:
    rows: Indices
    columns: Indices
    blocks: Indices


def analyse(rows: NDArray[np.int32], columns: NDArray[np.int32], n_nodes: int) -> Pattern:
    """The pattern for an admittance matrix with these entries, which are symmetric and include the diagonal."""
    # SuperLU finds the order and the fill on a stand-in matrix whose entries cannot cancel.
    entries = np.where(rows == columns, np.bincount(rows)[rows] - 1 + 1e-6, -1.0)
    stand_in = csc_matrix((entries, (rows, columns)), shape=(n_nodes, n_nodes))
    factors = splu(stand_in, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    rank = factors.perm_c.astype(np.int64)
    order, (filled_rows, filled_columns) = np.argsort(rank), (factors.L + factors.U).nonzero()
    cells = np.sort(filled_rows.astype(np.int64) * n_nodes + filled_columns)
    row_starts = cells.searchsorted(np.arange(n_nodes + 1) * n_nodes)
    diagonals, blocks = (
        cells.searchsorted(rank * n_nodes + rank),
        cells.searchsorted(rank[rows] * n_nodes + rank[columns]),
    )
    parts = order, row_starts, order[cells % n_nodes], diagonals, rows, columns, blocks
    return Pattern(*(part.astype(np.uint32) for part in parts))


@_compiled
def solve(
    pattern: Pattern,
    admittances: Complexes,
    v_pu: Complexes,
    injection_pu: Complexes,
    is_slack: Flags,
    is_pv: Flags,
    min_q_pu: Floats,
    max_q_pu: Floats,
    max_iterations: int,
    tolerance: float,
) -> tuple[int, Complexes]:
    """The iterations of the last pass, or -1 if a pass failed, and the power that each node injects.

    After each pass, the PV nodes that inject more or less Q than their limits are pinned there, and another pass
    follows. `v_pu`, `injection_pu` and `is_pv` are updated in place.
    """
    n_nodes = len(v_pu)
    jacobian = np.empty((len(pattern.block_columns), 2), np.complex128)
    power_pu, step = np.empty(n_nodes, np.complex128), np.empty(n_nodes, np.complex128)
    iterations = 0
    while True:
        _linearise(pattern, admittances, v_pu, is_slack, is_pv, jacobian, power_pu)
        converged = True
        for node in range(n_nodes):
            mismatch = step[node] = _free_part(injection_pu[node] - power_pu[node], is_slack[node], is_pv[node])
            converged &= abs(mismatch.real) < tolerance and abs(mismatch.imag) < tolerance
        if converged:
            is_final = True
            for node in range(n_nodes):
                allowed_pu = min(max(power_pu[node].imag, min_q_pu[node]), max_q_pu[node])
                if is_pv[node] and allowed_pu != power_pu[node].imag:
                    injection_pu[node] = complex(injection_pu[node].real, allowed_pu)
                    is_pv[node] = is_final = False
            if is_final:
                return iterations, power_pu
            iterations = 0
        elif iterations == max_iterations:
            return -1, power_pu
        else:
            iterations += 1
            _eliminate(pattern, jacobian, step)
            for node in range(n_nodes):
                v_pu[node] *= complex(np.cos(step[node].real), np.sin(step[node].real)) * (1 + step[node].imag)


@_compiled
def _linearise(
    pattern: Pattern,
    admittances: Complexes,
    v_pu: Complexes,
    is_slack: Flags,
    is_pv: Flags,
    jacobian: Complexes,
    power_pu: Complexes,
) -> None:
    """Fills in the Jacobian and the power that each node injects."""
    jacobian.fill(0)
    power_pu.fill(0)
    for entry, admittance in enumerate(admittances):
        node, block = pattern.rows[entry], pattern.blocks[entry]
        flow_pu = v_pu[node] * (admittance * v_pu[pattern.columns[entry]]).conjugate()
        power_pu[node] += flow_pu
        jacobian[block, 0] = _free_part(-1j * flow_pu, is_slack[node], is_pv[node])
        jacobian[block, 1] = _free_part(flow_pu, is_slack[node], is_pv[node])
    for node, block in enumerate(pattern.diagonals):
        # What a node holds has a 1 on the diagonal and nothing else in its row, so it does not move.
        holds_angle, holds_magnitude = is_slack[node], is_slack[node] or is_pv[node]
        jacobian[block, 0] += _free_part(1j * power_pu[node], is_slack[node], is_pv[node]) + holds_angle
        jacobian[block, 1] += _free_part(power_pu[node], is_slack[node], is_pv[node]) + 1j * holds_magnitude


@_compiled
def _eliminate(pattern: Pattern, jacobian: Complexes, step: Complexes) -> None:
    """Gaussian elimination by blocks. `step` holds the mismatch at first, and the Newton step at the end."""
    order, row_starts, block_columns, diagonals = pattern[:4]
    in_row, row_ends = np.empty_like(order), np.empty_like(order)
    for place, node in enumerate(order):
        start, diagonal, end = row_starts[place], diagonals[node], row_starts[place + 1]
        row_ends[node] = end
        for block in range(start, end):
            in_row[block_columns[block]] = block
        for block in range(start, diagonal):
            earlier, by_angle, by_magnitude = block_columns[block], jacobian[block, 0], jacobian[block, 1]
            step[node] -= _times(by_angle, by_magnitude, step[earlier])
            for source in range(diagonals[earlier] + 1, row_ends[earlier]):
                target = in_row[block_columns[source]]
                jacobian[target, 0] -= _times(by_angle, by_magnitude, jacobian[source, 0])
                jacobian[target, 1] -= _times(by_angle, by_magnitude, jacobian[source, 1])
        size = 0.0
        for block in range(diagonal + 1, end):
            size += abs(jacobian[block, 0].real)
        by_p, by_q = _inverse(jacobian[diagonal, 0], jacobian[diagonal, 1], _LEAST_PIVOT * size)
        step[node] = _times(by_p, by_q, step[node])
        for block in range(diagonal + 1, end):
            jacobian[block, 0] = _times(by_p, by_q, jacobian[block, 0])
            jacobian[block, 1] = _times(by_p, by_q, jacobian[block, 1])
    for node in order[::-1]:
        for block in range(diagonals[node] + 1, row_ends[node]):
            step[node] -= _times(jacobian[block, 0], jacobian[block, 1], step[block_columns[block]])


@_compiled
def _free_part(power: complex, is_slack: bool, is_pv: bool) -> complex:
    """The part for which a node has an equation: none at a slack, P at a PV node, and otherwise P and Q."""
    return complex(0.0 if is_slack else power.real, 0.0 if is_slack or is_pv else power.imag)


@_compiled
def _times(left: complex, right: complex, vector: complex) -> complex:
    """The block with these two columns, times a vector."""
    x, y = vector.real, vector.imag
    return complex(left.real * x + right.real * y, left.imag * x + right.imag * y)


@_compiled
def _inverse(left: complex, right: complex, least: float) -> tuple[complex, complex]:
    """The inverse of a block. A singular one is replaced by `least` times the identity."""
    determinant = left.real * right.imag - right.real * left.imag
    if abs(determinant) < least * least:
        return complex(1 / least, 0), complex(0, 1 / least)
    scale = 1 / determinant
    return complex(right.imag * scale, -left.imag * scale), complex(-right.real * scale, left.real * scale)


with suppress(RuntimeError):  # no folder can be written, so each process compiles it
    solve.enable_caching()
