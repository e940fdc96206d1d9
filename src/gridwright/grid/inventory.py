"""A network's elements as plain records, for briefs, rules and tools. Ids are pandapower indices."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from gridwright.grid.branches import Connection, closed_branches
from gridwright.grid.controls import Control, ControlKey, find_controls
from gridwright.grid.state import Change

RULES_KEY = "gridwright_rules"  # an entry of the network, so that its hash covers the rules


class GenRecord(NamedTuple):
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


@dataclass(frozen=True)
class Inventory:
    """The elements in service. A missing limit is NaN."""

    bus_kv: Mapping[int, float]
    branches: tuple[Connection, ...]
    slacks: Mapping[int, Slack]
    gens: Mapping[int, GenRecord]
    shunts: Mapping[int, Shunt]
    taps: Mapping[int, Tap]
    loads: Mapping[int, Injection]
    sgens: Mapping[int, Injection]
    controls: Mapping[ControlKey, Control] = field(default_factory=dict)
    tied_gens: frozenset[int] = frozenset()  # they hold one voltage together with some other element
    rules: str = ""  # the maneuver rules that the network's file names, if any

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
    gens, controls = _records(_with_limits_in_force(net), GenRecord), find_controls(net)
    return Inventory(
        bus_kv=net.bus.vn_kv[net.bus.in_service].to_dict(),
        branches=tuple(closed_branches(net)),
        slacks=_records(net.ext_grid, Slack),
        gens=gens,
        shunts=_records(net.shunt, Shunt),
        taps={index: tap for index, tap in taps.items() if not math.isnan(tap.tap_pos)},
        loads=_records(net.load, Injection),
        sgens=_records(net.sgen, Injection),
        controls=controls,
        tied_gens=frozenset(gens.keys() - {each.element_ids[0] for each in controls.values() if each.is_lone_gen}),
        rules=str(net.get(RULES_KEY, "")),
    )


def _records(table: Any, record: Any) -> dict[int, Any]:
    rows = table[table.in_service].sort_index().reindex(columns=record._fields).astype(record.__annotations__)
    return {index: record(*values) for index, *values in rows.itertuples(name=None)}


def _with_limits_in_force(net: Any) -> Any:
    """The generators, with a capability curve's Q limits in place of the table's, as pandapower has it."""
    from pandapower.build_gen import _calculate_qmin_qmax_from_q_capability_characteristics as limits_on_curves

    if "q_capability_characteristic" not in net or not net.gen.reactive_capability_curve.any():
        return net.gen
    gens = net.gen.copy()
    gens.update(limits_on_curves(net, "gen"))
    return gens
