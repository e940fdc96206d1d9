"""A standard form as CasADi functions, with its derivatives assembled from those of its kernels.

Differentiating a whole network costs more than solving it. Here only sparse products are set up, and every number
is a parameter, so forms of the same shape share one set of functions.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import casadi
import numpy as np

from gridwright.opf.cases.tables import Floats
from gridwright.opf.solvers.kernels import Kernel
from gridwright.opf.solvers.standard_form import StandardForm


class Functions(NamedTuple):
    problem: Any
    derivatives: dict[str, Any]  # under the names of nlpsol's options


class _Pattern(NamedTuple):
    shape: tuple[int, int]
    column_starts: bytes
    rows: bytes

    @staticmethod
    def of(matrix: Any) -> "_Pattern":
        return _Pattern(matrix.shape, *(part.astype(np.int32).tobytes() for part in (matrix.indptr, matrix.indices)))

    def sparsity(self) -> Any:
        return casadi.Sparsity(*self.shape, *(np.frombuffer(part, np.int32).tolist() for part in self[1:]))


def functions(form: StandardForm) -> Functions:
    counts = tuple((kernel, len(constants)) for kernel, constants in form.kernels.items())
    costs = np.split(form.cost, np.cumsum([form.size, *(kernel.outputs * count for kernel, count in counts)]))[1:-1]
    priced = tuple(bool(cost.any()) for cost in costs)
    return _functions(_Pattern.of(form.matrix), _Pattern.of(form.inputs), counts, priced)


def parameters(form: StandardForm) -> Floats:
    constants = [table.ravel() for table in form.kernels.values()]
    return np.concatenate([form.matrix.data, form.inputs.data, form.input_constants, form.cost, *constants])


@lru_cache(maxsize=16)
def _functions(
    matrix_pattern: _Pattern, input_pattern: _Pattern, counts: tuple[tuple[Kernel, int], ...], priced: tuple[bool, ...]
) -> Functions:
    (height, width), (input_count, size) = matrix_pattern.shape, input_pattern.shape
    sparsities = matrix_pattern.sparsity(), input_pattern.sparsity()
    lengths = [*(each.nnz() for each in sparsities), input_count, width, *(k.constants * n for k, n in counts)]
    x, p = casadi.MX.sym("x", size), casadi.MX.sym("p", sum(lengths))
    matrix_data, input_data, input_constants, cost, *constants = _split(p, lengths)
    matrix, inputs = casadi.MX(sparsities[0], matrix_data), casadi.MX(sparsities[1], input_data)
    cost_weight, multipliers = casadi.MX.sym("lam_f"), casadi.MX.sym("lam_g", height)

    arguments = _split(inputs @ x + input_constants, [kernel.inputs * count for kernel, count in counts])
    column_weights = cost_weight * cost + (multipliers.T @ matrix).T
    widths = [size, *(kernel.outputs * count for kernel, count in counts)]
    weights = _split(column_weights, widths)[1:]
    values, jacobians, hessians = [x], [casadi.MX(0, 0)], [casadi.MX(0, 0)]
    for (kernel, count), *vectors in zip(counts, arguments, constants, weights, strict=True):
        own_inputs, own_constants, own_weights = (_by_element(vector, count) for vector in vectors)
        value, jacobian, hessian = kernel.functions(count)
        values.append(casadi.vec(value(*own_inputs, *own_constants)))
        jacobians.append(_block_diagonal(jacobian(*own_inputs, *own_constants), kernel.inputs))
        hessians.append(_block_diagonal(hessian(*own_inputs, *own_constants, *own_weights), kernel.inputs))

    # The objective leaves out the kernels that it does not use, or each gradient would cost a whole Jacobian.
    costs = _split(cost, widths)
    objective, slopes = casadi.dot(costs[0], x), [casadi.MX(1, 0)]
    for used, own_cost, value, jacobian in zip(priced, costs[1:], values[1:], jacobians[1:], strict=True):
        objective += casadi.dot(own_cost, value) if used else 0
        slopes.append(own_cost.T @ jacobian if used else casadi.MX(1, jacobian.size2()))
    gradient = costs[0] + (casadi.horzcat(*slopes) @ inputs).T
    rows = casadi.densify(matrix @ casadi.vertcat(*values))
    chain = casadi.vertcat(casadi.MX.eye(size), casadi.diagcat(*jacobians) @ inputs)
    curvature = casadi.triu(inputs.T @ (casadi.diagcat(*hessians) @ inputs))
    return Functions(
        casadi.Function("nlp", [x, p], [objective, rows], ["x", "p"], ["f", "g"]),
        {  # Ipopt never reads the value that comes with a derivative, so it is not computed
            "grad_f": casadi.Function("grad_f", [x, p], [casadi.MX(1, 1), gradient]),
            "jac_g": casadi.Function("jac_g", [x, p], [casadi.MX(height, 1), matrix @ chain]),
            "hess_lag": casadi.Function("hess_lag", [x, p, cost_weight, multipliers], [curvature]),
        },
    )


def _split(vector: Any, lengths: list[int]) -> list[Any]:
    return list(casadi.vertsplit(vector, np.cumsum([0, *lengths]).tolist())) if lengths else []


def _by_element(vector: Any, count: int) -> list[Any]:
    """Rows with a column for each element, from a vector that goes element by element."""
    return list(casadi.vertsplit(casadi.reshape(vector, -1, count))) if vector.numel() else []


def _block_diagonal(blocks: Any, width: int) -> Any:
    """Each column holds one block, so the numbers are already in the order of a block diagonal's."""
    block = casadi.Sparsity.dense(blocks.size1() // width, width)
    return casadi.sparsity_cast(blocks, casadi.kron(casadi.Sparsity.diag(blocks.size2()), block))
