"""Nonlinear functions of one element. Each is differentiated once, then mapped over all the elements that use it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from inspect import signature
from typing import Any

import casadi
import numpy as np

from gridwright.opf.cases.tables import Floats


@dataclass(frozen=True, eq=False)
class Kernel:
    """`formula` takes `inputs` unknowns and then its constants, and returns a list. It must suit NumPy and CasADi."""

    formula: Callable[..., Sequence[Any]]
    inputs: int

    @cached_property
    def constants(self) -> int:
        return len(signature(self.formula).parameters) - self.inputs

    @cached_property
    def outputs(self) -> int:
        return len(self.formula(*np.ones(self.inputs + self.constants)))

    def evaluate(self, inputs: Floats, constants: Floats) -> Floats:
        """Takes and gives a row for each element. It uses NumPy alone, so it can check a solver."""
        with np.errstate(all="ignore"):
            return np.column_stack(self.formula(*inputs.T, *constants.T))

    @cached_property
    def functions(self) -> tuple[Any, Any, Any]:
        """CasADi's value, Jacobian, and Hessian of a weighted sum of the outputs."""
        inputs, constants = casadi.SX.sym("u", self.inputs), casadi.SX.sym("k", self.constants)
        value = casadi.vertcat(*self.formula(*casadi.vertsplit(inputs), *casadi.vertsplit(constants)))
        weights = casadi.SX.sym("w", self.outputs)
        hessian = casadi.hessian(casadi.dot(weights, value), inputs)[0]
        return (
            casadi.Function("value", [inputs, constants], [value], {"cse": True}),
            casadi.Function("jacobian", [inputs, constants], [casadi.jacobian(value, inputs)], {"cse": True}),
            casadi.Function("hessian", [inputs, constants, weights], [hessian], {"cse": True}),
        )


def kernel(inputs: int) -> Callable[[Callable[..., Sequence[Any]]], Kernel]:
    return lambda formula: Kernel(formula, inputs)


def library(value: Any) -> Any:
    """The module whose `sin`, `cos` and `exp` suit the value."""
    return casadi if isinstance(value, casadi.SX) else np


SQUARE = Kernel(lambda x: [x * x], 1)
EXPONENTIAL = Kernel(lambda x: [library(x).exp(x)], 1)
POWER = Kernel(lambda x, degree: [x**degree], 1)
CONVEX = (SQUARE, EXPONENTIAL)
