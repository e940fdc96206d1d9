"""The reactive controls of a network, with the positions that its own data allow each."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from gridwright.grid.branches import bus_islands
from gridwright.grid.state import Change, Quantity

SETPOINT_BAND_PU = (0.95, 1.05)  # for a generator that has no limits, and whose bus has none
SETPOINT_STEP_PU = 0.01
SECURE_BAND_PU = (0.90, 1.10)
MAX_POSITIONS = 201  # a range with more is thinned

ControlKey = tuple[Quantity, int]


class Control(NamedTuple):
    """A generator's setpoint, a shunt's step or a tap, with the positions that it may take."""

    quantity: Quantity
    element_ids: tuple[int, ...]  # generators on one bus, or on coupled ones, share a setpoint
    setting: float  # in the file
    positions: tuple[float, ...]  # ascending, and holding the setting

    @property
    def is_lone_gen(self) -> bool:
        return self.quantity == "gen.vm_pu" and len(self.element_ids) == 1

    def moved_to(self, position: float) -> list[Change]:
        return [Change(self.quantity, index, position) for index in self.element_ids]


def find_controls(net: Any) -> dict[ControlKey, Control]:
    """The controls, keyed by quantity and first element. One that cannot move has one position, or is absent."""
    found = [*_setpoints(net), *_shunts(net), *_taps(net, "trafo.tap_pos"), *_taps(net, "trafo3w.tap_pos")]
    return {(each.quantity, each.element_ids[0]): each for each in found}


def coupled_buses(net: Any) -> dict[int, int]:
    """A label for each bus, shared by the buses that closed switches fuse."""
    couplers = net.switch[(net.switch.et == "b") & net.switch.closed & ~(net.switch.z_ohm > 0)]
    return bus_islands(net, couplers.bus, couplers.element)


def _setpoints(net: Any) -> Iterator[Control]:
    gens, label = net.gen[net.gen.in_service].sort_index(), coupled_buses(net)
    holders = [("ext_grid", "bus"), ("dcline", "from_bus"), ("dcline", "to_bus"), ("ssc", "bus"), ("vsc", "bus")]
    held = {label[bus] for table, end in holders for bus in net[table][end][net[table].in_service]}
    limits = []
    for column, default_pu in zip(("min_vm_pu", "max_vm_pu"), SETPOINT_BAND_PU, strict=True):
        own, of_bus = (rows.reindex(columns=[column])[column].astype(float) for rows in (gens, net.bus.loc[gens.bus]))
        # pandapower fills a missing limit with 0 or 2.
        given = [np.where((each > 0) & (each < 2), each, np.nan) for each in (own, of_bus)]
        limits.append(np.nan_to_num(np.where(np.isnan(given[0]), given[1], given[0]), nan=default_pu))
    low_pu, high_pu = np.clip(limits, *SECURE_BAND_PU)
    for node, rows in gens.groupby(gens.bus.map(label), sort=False).indices.items():
        if node not in held and math.isfinite(now := float(gens.vm_pu.iat[rows[0]])):
            low, high = float(low_pu[rows].max()), float(high_pu[rows].min())
            notches = range(math.ceil((low - now) / SETPOINT_STEP_PU), math.floor((high - now) / SETPOINT_STEP_PU) + 1)
            inside = {round(each, 10) for each in (low, high, *(now + n * SETPOINT_STEP_PU for n in notches))}
            others = {each for each in inside if low <= high and abs(each - now) > 1e-9}
            yield Control("gen.vm_pu", tuple(gens.index[rows].tolist()), now, tuple(sorted({now, *others})))


def _shunts(net: Any) -> Iterator[Control]:
    for shunt in net.shunt[net.shunt.in_service].sort_index().itertuples():
        steps = _whole_numbers(0, shunt.max_step)
        if getattr(shunt, "step_dependency_table", False) is True:
            table = net.shunt_characteristic_table
            steps &= set(table.step[table.id_characteristic == shunt.id_characteristic_table])
        yield Control("shunt.step", (shunt.Index,), float(shunt.step), tuple(sorted({float(shunt.step), *steps})))


def _taps(net: Any, quantity: Quantity) -> Iterator[Control]:
    trafos = net[quantity.split(".")[0]]
    columns = ["tap_pos", "tap_min", "tap_max", "tap_changer_type", "tap_dependency_table"]
    rows = trafos[trafos.in_service & trafos.tap_pos.notna()].sort_index().reindex(columns=columns)
    # pandapower ignores a tap of no type, and an ideal phase shifter moves no voltage.
    rows = rows[rows.tap_changer_type.isin(["Ratio", "Symmetrical"]) | rows.tap_dependency_table.isin([True])]
    for index, now, low, high in rows[columns[:3]].astype(float).itertuples(name=None):
        yield Control(quantity, (index,), now, tuple(sorted({now, *_whole_numbers(low, high)})))


def _whole_numbers(low: float, high: float) -> set[float]:
    if not (math.isfinite(low) and math.isfinite(high)):
        return set()
    first, last = math.ceil(low), math.floor(high)
    return set(map(float, range(first, last + 1, max(1, math.ceil((last - first + 1) / MAX_POSITIONS)))))
