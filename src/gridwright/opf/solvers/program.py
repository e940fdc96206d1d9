"""A program under construction. A column is a variable, or one output of a kernel applied to variables."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from time import monotonic
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from gridwright.errors import InputError
from gridwright.opf.cases.tables import Floats, Ints
from gridwright.opf.solvers.expressions import Expr, Numbers
from gridwright.opf.solvers.kernels import SQUARE, Kernel

MAX_COLUMNS = 3_000_000

Label = TypeVar("Label")


class OutOfTimeError(Exception):
    pass


class SolveLimits(NamedTuple):
    """The deadline and the tolerances of a solve."""

    deadline: float  # on the monotonic clock
    violation: float
    mip_gap: float

    def seconds_left(self) -> float:
        if (left := self.deadline - monotonic()) <= 0:
            raise OutOfTimeError
        return left


@dataclass(frozen=True)
class Bounded(Generic[Label]):
    """lower <= expr <= upper."""

    expr: Expr
    lower: Floats
    upper: Floats
    label: Label


@dataclass(frozen=True)
class Variables(Bounded[Label]):
    starts: tuple[Floats, Floats]  # where a local solver begins, and where it tries next
    integer: bool


class KernelCall(NamedTuple):
    inputs: Expr  # element by element
    constants: Floats
    columns: Ints


class Program(Generic[Label]):
    def __init__(self, limits: SolveLimits) -> None:
        self.limits = limits
        self.width = self.height = 0
        self.variables: list[Variables[Label]] = []
        self.constraints: list[Bounded[Label]] = []
        self.calls: dict[Kernel, list[KernelCall]] = defaultdict(list)
        self.costs: dict[str, list[Expr]] = defaultdict(list)
        # Each sees a solution's column values, and adds those of its constraints that the solution breaks.
        self.separators: list[Callable[[Floats], None]] = []

    def add_variables(
        self,
        label: Label,
        count: int,
        lower: Numbers,
        upper: Numbers,
        starts: tuple[Numbers, Numbers] | None = None,
        integer: bool = False,
    ) -> Expr:
        expr = Expr.of_columns(self._new_columns(count))
        low, high = np.full(count, lower, dtype=float), np.full(count, upper, dtype=float)
        if starts is None:
            finite = np.isfinite(low) & np.isfinite(high)
            middle = (np.where(finite, low, 0) + np.where(finite, high, 0)) / 2
            starts = middle, middle
        first, second = (np.minimum(np.maximum(start, low), high) for start in starts)
        self.variables.append(Variables(expr, low, high, label, (first, second), integer))
        return expr

    def add_constraints(self, label: Label, expr: Expr, lower: Numbers, upper: Numbers) -> slice:
        """Adds lower <= expr <= upper, and returns the slice of these rows among the multipliers."""
        low, high = np.full(len(expr), lower, float), np.full(len(expr), upper, float)
        self.constraints.append(Bounded(expr, low, high, label))
        self.height += len(expr)
        return slice(self.height - len(expr), self.height)

    def apply(self, kernel: Kernel, inputs: Sequence[Expr], constants: Sequence[Floats] = ()) -> list[Expr]:
        """The kernel's outputs for each element. The inputs must be linear in the variables."""
        count = len(inputs[0])
        columns = self._new_columns(count * kernel.outputs).reshape(count, kernel.outputs)
        if count:
            order = np.arange(count * kernel.inputs).reshape(count, kernel.inputs).T.ravel()
            table = np.column_stack(constants) if constants else np.empty((count, 0))
            self.calls[kernel].append(KernelCall(Expr.stack(inputs).sum_by(order, len(order)), table, columns.ravel()))
        return [Expr.of_columns(output) for output in columns.T]

    def sum_of_squares(self, expr: Expr, weights: Numbers) -> Expr:
        each: Floats = np.full(len(expr), weights, float)
        used = np.flatnonzero(each)
        return (self.apply(SQUARE, [expr[used]])[0] * each[used]).sum()

    def _new_columns(self, count: int) -> Ints:
        self.limits.seconds_left()
        self.width += count
        if self.width > MAX_COLUMNS:
            raise InputError(f"The model needs over {MAX_COLUMNS:,} quantities. Use fewer periods or contingencies.")
        return np.arange(self.width - count, self.width)
