"""Vectors of expressions, each a weighted sum of a program's columns plus a constant."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gridwright.opf.cases.tables import Flags, Floats, Ints

Numbers = Floats | float

_NONE = np.empty(0, dtype=np.int64)


@dataclass(slots=True, eq=False)
class Expr:
    """Works like a NumPy vector: add, scale, index and sum. Never changed in place."""

    rows: Ints
    columns: Ints
    weights: Floats
    constant: Floats

    __array_ufunc__ = None  # so that `array * expr` comes to us

    @staticmethod
    def fixed(values: Floats) -> "Expr":
        return Expr(_NONE, _NONE, np.empty(0), values)

    @staticmethod
    def of_columns(columns: Ints) -> "Expr":
        return Expr(np.arange(len(columns)), columns, np.ones(len(columns)), np.zeros(len(columns)))

    @staticmethod
    def stack(parts: Sequence["Expr"]) -> "Expr":
        if not parts:
            return Expr.fixed(np.empty(0))
        offsets = np.cumsum([0, *map(len, parts)])
        return Expr(
            np.concatenate([part.rows + offset for part, offset in zip(parts, offsets, strict=False)]),
            np.concatenate([part.columns for part in parts]),
            np.concatenate([part.weights for part in parts]),
            np.concatenate([part.constant for part in parts]),
        )

    @property
    def is_fixed(self) -> bool:
        return not len(self.rows)

    def __len__(self) -> int:
        return len(self.constant)

    def __add__(self, other: "Expr | Numbers") -> "Expr":
        if not isinstance(other, Expr):
            return Expr(self.rows, self.columns, self.weights, self.constant + other)
        assert len(self) == len(other)
        return Expr(
            np.concatenate((self.rows, other.rows)),
            np.concatenate((self.columns, other.columns)),
            np.concatenate((self.weights, other.weights)),
            self.constant + other.constant,
        )

    def __mul__(self, factor: Numbers) -> "Expr":
        each = factor[self.rows] if isinstance(factor, np.ndarray) else factor
        return Expr(self.rows, self.columns, self.weights * each, self.constant * factor)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> "Expr":
        return self * -1.0

    def __sub__(self, other: "Expr | Numbers") -> "Expr":
        return self + -other

    def __rsub__(self, other: Numbers) -> "Expr":
        return -self + other

    def __getitem__(self, index: Ints | Flags) -> "Expr":
        picked = np.arange(len(self))[index]
        counts = np.bincount(self.rows, minlength=len(self))
        rows = np.repeat(np.arange(len(picked)), counts[picked])
        shifts = np.cumsum(counts)[picked] - np.cumsum(counts[picked])
        terms = np.argsort(self.rows, kind="stable")[np.arange(len(rows)) + shifts[rows]]
        return Expr(rows, self.columns[terms], self.weights[terms], self.constant[picked])

    def sum_by(self, groups: Ints, size: int) -> "Expr":
        """A vector of `size` sums: element i is added to sum `groups[i]`."""
        return Expr(groups[self.rows], self.columns, self.weights, sums(groups, self.constant, size))

    def sum(self) -> "Expr":
        return self.sum_by(np.zeros(len(self), dtype=np.int64), 1)

    def repeat(self, times: int) -> "Expr":
        """A single expression, `times` over."""
        return self[np.zeros(times, dtype=np.int64)]

    def at(self, column_values: Floats) -> Floats:
        return self.constant + sums(self.rows, self.weights * column_values[self.columns], len(self))


def sums(groups: Ints, values: Floats, size: int) -> Floats:
    return np.asarray(np.bincount(groups, values, size), dtype=float)
