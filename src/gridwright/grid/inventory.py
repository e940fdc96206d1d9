"""A network's elements as plain records, for cards, rules and tools. Ids are pandapower indices."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from gridwright.grid.state import Change


class Gen(NamedTuple):
    bus: int
    p_mw: float
    vm_pu: float
    min_q_mvar: float
    max_q_mvar: float
    min_p_mw: float
    max_p_mw: float


class Slack(NamedTuple):
    bus: int
    vm_pu: float
    min_q_mvar: float
    max_q_mvar: float
    min_p_mw: float
    max_p_mw: float


class Shunt(NamedTuple):
    bus: int
    q_mvar: float  # per step; negative for a capacitor
    step: float
    max_step: float


class Tap(NamedTuple):
    hv_bus: int
    lv_bus: int
    tap_side: str
    tap_pos: float
    tap_min: float
    tap_max: float
    tap_step_percent: float


class Injection(NamedTuple):
    bus: int
    p_mw: float
    q_mvar: float


class Branch(NamedTuple):
    """A line or transformer, with its series impedance on a 100 MVA base."""

    kind: Literal["line", "trafo"]
    id: int
    from_bus: int
    to_bus: int
    r_pu: float
    x_pu: float


@dataclass(frozen=True)
class Inventory:
    """The elements in service. A missing limit is NaN."""

    bus_kv: Mapping[int, float]
    branches: tuple[Branch, ...]
    slacks: Mapping[int, Slack]
    gens: Mapping[int, Gen]
    shunts: Mapping[int, Shunt]
    taps: Mapping[int, Tap]
    loads: Mapping[int, Injection]
    sgens: Mapping[int, Injection]

    def changed(self, *changes: Change) -> "Inventory":
        tables: dict[str, Any] = {}
        for quantity, index, value in changes:
            element, column = quantity.split(".")
            name = "taps" if element == "trafo" else element + "s"
            if name not in tables:
                tables[name] = dict(getattr(self, name))
            tables[name][index] = tables[name][index]._replace(**{column: value})
        return replace(self, **tables)


def take_inventory(net: Any) -> Inventory:
    taps = _records(net.trafo, Tap)
    return Inventory(
        bus_kv=net.bus.vn_kv[net.bus.in_service].to_dict(),
        branches=tuple(_branches(net)),
        slacks=_records(net.ext_grid, Slack),
        gens=_records(net.gen, Gen),
        shunts=_records(net.shunt, Shunt),
        taps={index: tap for index, tap in taps.items() if not math.isnan(tap.tap_pos)},
        loads=_records(net.load, Injection),
        sgens=_records(net.sgen, Injection),
    )


def _records(table: Any, record: Any) -> dict[int, Any]:
    rows = table[table.in_service].sort_index().reindex(columns=record._fields).astype(record.__annotations__)
    return {index: record(*values) for index, *values in rows.itertuples(name=None)}


def _branches(net: Any) -> Iterator[Branch]:
    kv = net.bus.vn_kv.to_dict()
    for line in net.line[net.line.in_service].itertuples():
        pu_per_ohm_km = line.length_km / line.parallel * 100 / kv[line.from_bus] ** 2
        r_pu, x_pu = line.r_ohm_per_km * pu_per_ohm_km, line.x_ohm_per_km * pu_per_ohm_km
        yield Branch("line", line.Index, line.from_bus, line.to_bus, r_pu, x_pu)
    for trafo in net.trafo[net.trafo.in_service].itertuples():
        z_pu, r_pu = (percent / trafo.sn_mva / trafo.parallel for percent in (trafo.vk_percent, trafo.vkr_percent))
        x_pu = math.copysign(math.sqrt(max(z_pu**2 - r_pu**2, 0)), z_pu)
        yield Branch("trafo", trafo.Index, trafo.hv_bus, trafo.lv_bus, r_pu, x_pu)
