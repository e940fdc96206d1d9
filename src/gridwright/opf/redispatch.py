"""The least redispatch, and then the least shedding, that brings a pandapower network within its own limits."""

import copy
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gridwright.opf.cases.columns import Bus, Gen
from gridwright.opf.cases.equipment import Floats, Names
from gridwright.opf.cases.pandapower_nets import case_from_net
from gridwright.opf.cases.pandapower_tables import NetTable
from gridwright.opf.cases.supply import energised
from gridwright.opf.cases.tables import MatpowerCase
from gridwright.opf.notes import Notes
from gridwright.opf.solving import solve
from gridwright.opf.specification_files import as_specification

Element = tuple[str, int]

# For each MW. The slack moves for nothing.
_MOVE, _CURTAIL, _SHED = 1.0, 10.0, 1000.0
_LEAST_CHANGE = {"p_mw": 1e-5, "q_mvar": 1e-5, "vm_pu": 1e-6}


@dataclass
class Redispatch:
    solved: bool
    message: str = ""
    setpoints: dict[Element, dict[str, float]] = field(default_factory=dict)  # what changes, as cells of its table
    shed_mw: dict[Element, float] = field(default_factory=dict)


def redispatch(
    net: Any,
    *,
    locked: Collection[Element] = (),
    shed: bool = False,
    free_voltages: bool = True,
    time_limit_s: float = 60.0,
    hasty: bool = False,
) -> Redispatch:
    """An AC OPF that moves as few MW as it can. It leaves `net` as it is, and takes every load for constant power.

    Locked elements, and load that no slack reaches, stay as they are. Raises InputError for what we do not model.
    """
    flexible, curtailed = _flexible(net, set(locked))
    case = _with_sheddable_loads(case_from_net(flexible, "The network"), set(locked))
    equipment = case.equipment
    assert equipment is not None
    units, gen = equipment.units, case.gen
    held, at = _among(units, set(locked)), case.bus_rows(gen[:, Gen.GEN_BUS])
    holds_voltage = equipment.holds_voltage | units.among("gen", "dcline", "ext_grid") & (held | (not free_voltages))
    case = replace(case, equipment=replace(equipment, holds_voltage=holds_voltage, holds_angle=equipment.is_slack))

    prices = np.where(equipment.is_slack | (units.part == "to"), 0, np.where(_among(units, curtailed), _CURTAIL, _MOVE))
    regulating = units.among("gen", "ext_grid", "dcline") & (gen[:, Gen.GEN_STATUS] > 0)
    # Small prices keep the setpoints that need not move where they are.
    size_mw = max(abs(case.bus[:, Bus.PD]).sum(), 1e-3)
    drift = np.isin(np.arange(len(case.bus)), at[regulating]) * size_mw * 1e-2
    reactive = units.among("sgen", "load", "storage") * 1e-1 / size_mw
    slopes = (-2 * reactive * gen[:, Gen.QG]).tolist()  # so that the least cost is at the present Q
    objective = [
        {"name": "redispatch_cost", "op": "replace", "up_cost": prices.tolist(), "down_cost": prices.tolist()},
        {"name": "voltage_deviation_penalty", "beta": drift.tolist(), "Vref": case.bus[:, Bus.VM].tolist()},
        {"name": "reactive_power_generation_cost", "q_unit": "MVAr", "c_Q": reactive.tolist(), "linear": slopes},
    ]
    problem = {"name": "load_shedding", "value_of_lost_load": _SHED} if shed else {"name": "ACOPF"}
    specification = {
        "base_system": case.name,
        "structural_modification": {"problem": problem, "objective_modification": objective},
        "solving_requirements": {"time_limit_s": time_limit_s},
    }
    result = solve(as_specification(specification), case, tables=True, hasty=hasty)
    if not result.solved:
        return Redispatch(False, f"The OPF ended as {result.status.replace('_', ' ')}. {result.message}".strip())
    return _changes(net, result.periods[0].tables)


def _among(names: Names, elements: set[Element]) -> Any:
    return np.array([each in elements for each in zip(names.table.tolist(), names.index.tolist(), strict=True)], bool)


def _flexible(net: Any, locked: set[Element]) -> tuple[Any, set[Element]]:
    """A copy in which whatever may move is controllable, and the elements that may only be curtailed."""
    net, curtailed = copy.copy(net), set()
    net.user_pf_options = {**net.user_pf_options, "voltage_depend_loads": False}
    net.poly_cost, net.pwl_cost = net.poly_cost.iloc[:0], net.pwl_cost.iloc[:0]
    for key in ("gen", "sgen", "load", "storage"):
        table = NetTable(net, key)
        held, scaling = _among(table.names(), locked), table.numbers("scaling", 1.0)
        held |= scaling == 0
        p, q = table.numbers("p_mw", 0.0) * scaling, table.numbers("q_mvar", 0.0) * scaling
        controllable, is_slack = table.flags("controllable", key == "gen"), table.flags("slack", False)
        low, high = table.limits("min_p_mw"), table.limits("max_p_mw")
        free = (controllable | (key == "storage")) & ~held
        low = np.where(free & ~np.isnan(low), low, np.fmin(np.minimum(p, 0), np.where(free, high, np.nan)))
        high = np.where(free & ~np.isnan(high), high, np.maximum(np.maximum(p, 0), low))
        columns: dict[str, Any] = {
            "min_p_mw": np.where(is_slack, table.limits("min_p_mw"), np.where(held, p, low)),
            "max_p_mw": np.where(is_slack, table.limits("max_p_mw"), np.where(held, p, high)),
            "controllable": free if key == "load" else np.ones(len(table), dtype=bool),
        }
        if key != "gen":
            for column in ("min_q_mvar", "max_q_mvar"):
                columns[column] = np.where(controllable & ~held, table.numbers(column), q)
        columns["reactive_capability_curve"] = table.flags("reactive_capability_curve", False) & controllable & ~held
        net[key] = table.frame.assign(**columns)
        curtailed |= {(key, index) for index in table.frame.index[~free | (key == "load")]}
    lines = NetTable(net, "dcline")
    net.dcline = lines.frame.assign(max_p_mw=np.where(_among(lines.names(), locked), np.nan, lines.limits("max_p_mw")))
    return net, curtailed


def _with_sheddable_loads(case: MatpowerCase, locked: set[Element]) -> MatpowerCase:
    """Only what net.load draws can be shed. Elements that no slack reaches are taken out."""
    equipment, live = case.equipment, energised(case, Notes()).equipment
    assert equipment is not None and live is not None
    fixed, bus, gen = equipment.fixed, case.bus.copy(), case.gen.copy()
    is_load = fixed.names.among("load") & ~_among(fixed.names, locked) & (fixed.power()[:, 0] > 0)
    fixed = replace(fixed, is_load=is_load, in_service=fixed.in_service & live.supplied[fixed.bus])
    for column, power in zip((Bus.PD, Bus.QD), fixed.power().T, strict=True):
        bus[:, column] = np.bincount(fixed.bus, power * is_load, len(bus))
    gen[:, Gen.GEN_STATUS] *= live.supplied[case.bus_rows(gen[:, Gen.GEN_BUS])]
    return replace(case, bus=bus, gen=gen, equipment=replace(equipment, fixed=fixed))


def _changes(net: Any, tables: dict[str, dict[str, list[Any]]]) -> Redispatch:
    found = Redispatch(True)
    settable = {"ext_grid": "vm_pu", "gen": "p_mw vm_pu", "dcline": "p_mw vm_from_pu vm_to_pu"}
    for key in ("ext_grid", "gen", "sgen", "load", "storage", "dcline"):
        if key not in tables:
            continue
        solved, table = tables[key], NetTable(net, key)
        rows, on = table.frame.index.get_indexer(solved["index"]), np.array(solved["on"])
        for column in settable.get(key, "p_mw q_mvar").split():
            is_voltage = column.startswith("vm")
            scaling: Floats = np.ones(len(rows)) if is_voltage else table.numbers("scaling", 1.0)[rows]
            new = np.array(solved[column])
            moved = abs(new - table.numbers(column)[rows] * scaling) > _LEAST_CHANGE["vm_pu" if is_voltage else column]
            for place in np.flatnonzero(moved & on & (is_voltage | ~table.flags("slack", False)[rows])):
                cells = found.setpoints.setdefault((key, solved["index"][place]), {})
                cells[column] = float(new[place] / scaling[place])
    for index, mw in zip(*(tables.get("load", {}).get(column, ()) for column in ("index", "shed_mw")), strict=True):
        if mw > _LEAST_CHANGE["p_mw"]:
            found.shed_mw["load", index] = mw
    return found
