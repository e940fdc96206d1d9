"""Kessel and Glavitsch's L-index of voltage stability.

L = |1 - E/V| at each load bus, where E is the voltage that the bus would have with no load anywhere. E is usually
written with the dense matrix F. Here it is a variable that obeys Y_LL E + Y_LG V_G = 0, which is sparse.
"""

from typing import Any

import numpy as np

from gridwright.errors import InputError
from gridwright.opf.cases.columns import Bus
from gridwright.opf.model.ac import AcFlows
from gridwright.opf.model.grid import Elements
from gridwright.opf.solvers.expressions import Expr
from gridwright.opf.solvers.kernels import kernel, library


@kernel(inputs=2)
def _rectangular(vm: Any, va: Any) -> list[Any]:
    return [vm * library(va).cos(va), vm * library(va).sin(va)]


@kernel(inputs=4)
def _squared_index(vm: Any, va: Any, unloaded_real: Any, unloaded_imag: Any) -> list[Any]:
    real, imag = _rectangular.formula(vm, va)
    return [((real - unloaded_real) ** 2 + (imag - unloaded_imag) ** 2) / vm**2]


def squared_l_index(flows: AcFlows) -> tuple[Elements, Expr]:
    scope, grid, size = flows.scope, flows.scope.grid, len(flows.vm)
    sources = np.unique(grid.gen_bus[(grid.p_max > 0) | (grid.p_min >= 0)])  # a dispatchable load is no source
    loads = np.setdiff1d(np.flatnonzero(np.isin(grid.island, grid.island[sources])), sources)
    if not len(loads):
        raise InputError(f"Every bus of {grid.case.name} has a generator, so it has no L-index.")
    at, (flat, stored) = grid.buses[loads], grid.starting_angles
    unloaded = [
        scope.variables("no-load voltage", at, starts=(f(flat[loads]), f(stored[loads]))) for f in (np.cos, np.sin)
    ]
    held = scope.program.apply(_rectangular, [flows.vm[sources], flows.va[sources]])
    real, imag = (e.sum_by(loads, size) + v.sum_by(sources, size) for e, v in zip(unloaded, held, strict=True))

    own_from, mutual, own_to = grid.admittances
    turn, start, end, every = np.exp(1j * grid.shift), grid.from_bus, grid.to_bus, np.arange(size)
    shunt = (grid.bus[:, Bus.GS] + 1j * grid.bus[:, Bus.BS]) / grid.base_mva
    y = np.concatenate([own_from, mutual * turn, mutual / turn, own_to, shunt])
    rows, columns = np.concatenate([start, start, end, end, every]), np.concatenate([start, end, start, end, every])
    for current in (real[columns] * y.real - imag[columns] * y.imag, real[columns] * y.imag + imag[columns] * y.real):
        scope.require("no-load current", at, current.sum_by(rows, size)[loads], 0, 0)
    return at, scope.program.apply(_squared_index, [flows.vm[loads], flows.va[loads], *unloaded])[0]
