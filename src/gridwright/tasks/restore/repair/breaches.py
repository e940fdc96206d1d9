"""The limits that a solved network breaks."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gridwright.grid import judge
from gridwright.grid.controls import SECURE_BAND_PU
from gridwright.grid.flow import violations
from gridwright.grid.inventory import take_inventory
from gridwright.tasks.restore.repair.report import Breach
from gridwright.tasks.restore.repair.steps import label, name_of

_ROUNDING = 1e-6


def find_breaches(net: Any) -> list[Breach]:
    """From the results in `net`: the worst voltages first, then the worst overloads, then the sources."""
    others = violations(judge.last_flow(net), take_inventory(net))
    return [*_voltages(net), *_overloads(net), *(Breach(*each) for each in others)]


def _named(net: Any, table: str, index: int) -> str:
    return f"{table} {label(index, name_of(net[table].at[index, 'name']))}"


def _voltages(net: Any) -> Iterator[Breach]:
    """Against the secure band, or the bus's own limits where those are tighter."""
    own = net.bus.reindex(columns=["min_vm_pu", "max_vm_pu"]).astype(float)
    low, high = np.fmax(own.min_vm_pu, SECURE_BAND_PU[0]), np.fmin(own.max_vm_pu, SECURE_BAND_PU[1])
    vm_pu = net.res_bus.vm_pu
    beyond_pu = np.maximum(low - vm_pu, vm_pu - high).sort_values(ascending=False, kind="stable")
    for bus in beyond_pu.index[beyond_pu > _ROUNDING]:
        detail = f"{_named(net, 'bus', bus)} is at {vm_pu[bus]:.4f} pu, outside {low[bus]:g}..{high[bus]:g}"
        yield Breach("V_LOW" if vm_pu[bus] < low[bus] else "V_HIGH", detail)


def _overloads(net: Any) -> Iterator[Breach]:
    for table in ("line", "trafo", "trafo3w"):
        loading = net[f"res_{table}"].loading_percent.sort_values(ascending=False, kind="stable")
        limit = net[table].reindex(loading.index, columns=["max_loading_percent"]).iloc[:, 0].astype(float).fillna(100)
        for index in loading.index[(limit > 0) & (loading > limit + _ROUNDING) & np.isfinite(loading)]:
            detail = f"{_named(net, table, index)} is loaded to {loading[index]:.1f}%, above {limit[index]:g}%"
            yield Breach("OVERLOAD", detail)
