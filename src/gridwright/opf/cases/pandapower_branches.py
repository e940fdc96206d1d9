"""The buses and branches of a pandapower network. pandapower's own code works out their impedances."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pandapower import build_branch, build_bus
from pandapower.auxiliary import _add_ppc_options
from pandapower.pd2ppc import _init_ppc
from pandapower.pypower import idx_brch

from gridwright.opf.cases.columns import ISOLATED, PQ, Branch, Bus
from gridwright.opf.cases.equipment import Floats, Ints, Names, Wiring
from gridwright.opf.cases.pandapower_tables import NetTable

NO_VMIN, NO_VMAX = 0.0, 2.0  # what pandapower writes for a bus without voltage limits

_ENDS = {
    "line": ("from_bus", "to_bus"),
    "trafo": ("hv_bus", "lv_bus"),
    "trafo3w": ("hv_bus", "mv_bus", "lv_bus"),
    "impedance": ("from_bus", "to_bus"),
}
_AT_ONE_BUS = ("ext_grid", "gen", "load", "motor", "sgen", "shunt", "ward", "xward")
# The options of runpp that change a network's equations, with their defaults.
_OPTIONS = {
    "calculate_voltage_angles": True,
    "trafo_model": "t",
    "switch_rx_ratio": 2,
    "trafo3w_losses": "hv",
    "neglect_open_switch_branches": False,
    "consider_line_temperature": False,
}


def buses_and_branches(net: Any) -> tuple[Floats, Floats, Wiring, Ints]:
    """The case's bus and branch tables, what their rows stand for, and the row of the bus inside each extended ward.

    Every branch is there, in service or not. Buses that closed switches join become one.
    """
    built = _built(net)
    ppc, lookups, buses = built._ppc, built._pd2ppc_lookups, NetTable(net, "bus")
    index = buses.frame.index.to_numpy(dtype=np.int64)
    places = lookups["bus"][index]
    by_index = np.argsort(index)
    lowest = np.sort(by_index[np.unique(places[by_index], return_index=True)[1]])
    kept = np.concatenate([places[lowest], np.arange(len(index), len(ppc["bus"]))])
    row_of = np.zeros(len(ppc["bus"]), dtype=np.int64)
    row_of[kept] = np.arange(len(kept))

    bus, bus_rows = ppc["bus"][kept, : len(Bus)], row_of[places]
    bus[:, Bus.BUS_I] = np.concatenate([index[lowest], index.max() + 1 + kept[len(lowest) :]])
    bus[:, Bus.BUS_TYPE] = np.where(bus[:, Bus.BUS_TYPE] == ISOLATED, ISOLATED, PQ)
    bus[:, [Bus.VM, Bus.VA, Bus.VMIN, Bus.VMAX]] = 1, 0, NO_VMIN, NO_VMAX
    np.fmax.at(bus[:, Bus.VMIN], bus_rows, buses.numbers("min_vm_pu"))
    np.fmin.at(bus[:, Bus.VMAX], bus_rows, buses.numbers("max_vm_pu"))

    whole = ppc["branch"].real
    ends = row_of[whole[:, :2].astype(np.int64)]
    branch = whole[:, : len(Branch)].copy()
    branch[:, :2] = bus[ends, Bus.BUS_I]
    names, circuits, nominal_mva, end_ratings = _rate(built, branch, bus[ends, Bus.BASE_KV])
    conductance = whole[:, idx_brch.BR_G]
    at_to = conductance + whole[:, idx_brch.BR_G_ASYM] + 1j * whole[:, idx_brch.BR_B_ASYM]
    shunts = np.column_stack([conductance, at_to]) / 2
    _check(names, branch, shunts, whole[:, [idx_brch.BR_R_ASYM, idx_brch.BR_X_ASYM]])

    limits_current = names.among("line") & (net.get("flow_limit") != "apparent_power")
    if net.get("flow_limit") != "apparent_power" and net.user_pf_options.get("trafo_loading") != "power":
        limits_current |= names.among("trafo", "trafo3w")
    end_ratings[~limits_current[:, None] & np.isfinite(end_ratings)] = 1

    # Each bus that pandapower adds is named after a branch that ends there.
    owner = np.zeros(len(bus), dtype=np.int64)
    owner[ends.ravel()] = np.repeat(np.arange(len(branch)), 2)
    inner = names[owner[len(lowest) :]]
    nodes = Names.joined([buses.names()[lowest], replace(inner, part=np.full(len(inner), "inside"))])
    xward_rows = row_of[lookups["bus"][lookups["aux"].get("xward", np.empty(0, dtype=np.int64))]]
    ratings = circuits, nominal_mva, end_ratings, limits_current
    wiring = Wiring(buses.names(), bus_rows, nodes, names, *ratings, np.nan_to_num(shunts))
    return bus, np.nan_to_num(branch), wiring, xward_rows


def _built(net: Any) -> Any:
    """A copy with the first half of pandapower's conversion done. The second would drop what is out or cut off."""
    net, buses = copy.copy(net), NetTable(net, "bus")
    buses.refuse(~(buses.numbers("vn_kv") > 0), "needs a vn_kv above 0")
    live, active = buses.in_service, {}
    for key in ("bus", *_ENDS, *_AT_ONE_BUS):
        table = NetTable(net, key)
        net[key] = table.frame.assign(in_service=table.in_service).drop(columns="max_loading_percent", errors="ignore")
        at_sn_mva = key == "impedance" and "max_loading_percent" not in table.frame  # as runopp limits an impedance
        net[key]["loading_limit"] = table.numbers("max_loading_percent", 100.0 if at_sn_mva else np.nan)
        for column in _ENDS.get(key, ()):
            table.buses(column)
        if key in _AT_ONE_BUS:
            active[key] = table.in_service & live[table.buses()]
    for key, columns in (("shunt", "p_mw q_mvar step"), ("ward", "pz_mw qz_mvar"), ("xward", "pz_mw qz_mvar")):
        net[key] = net[key].assign(**{column: NetTable(net, key).required(column) for column in columns.split()})
    switches = NetTable(net, "switch")
    net.switch = net.switch.assign(closed=switches.flags("closed", True), z_ohm=switches.numbers("z_ohm", 0.0))
    net.gen["slack"] = NetTable(net, "gen").flags("slack", False)
    for key in ("ssc", "vsc"):  # none is in service
        net[key] = net[key].iloc[:0]
    net._options, net._pd2ppc_lookups = {}, {}
    net._is_elements = active | {"bus_is_idx": net.bus.index[live], "line_is_idx": net.line.index[net.line.in_service]}
    options = {key: net.user_pf_options.get(key, default) for key, default in _OPTIONS.items()}
    unused = dict.fromkeys(("check_connectivity", "enforce_p_lims", "enforce_q_lims"), False)
    _add_ppc_options(net, mode="pf", recycle=None, init_vm_pu="flat", init_va_degree="flat", **unused, **options)
    try:
        with np.errstate(all="ignore"):
            ppc = _init_ppc(net)
            build_bus._build_bus_ppc(net, ppc)
            build_branch._build_branch_ppc(net, ppc)
            build_bus._calc_shunts_and_add_on_ppc(net, ppc)
            build_branch._switch_branches(net, ppc)
            build_branch._branches_with_oos_buses(net, ppc)
    except Exception as error:  # pandapower raises many kinds
        raise ValueError(f"pandapower cannot work out its branches and shunts ({error!r})") from error
    return net


def _rate(net: Any, branch: Floats, end_kv: Floats) -> tuple[Names, Ints, Floats, Floats]:
    """Fills in RATE_A and the angle limits. Returns the names, the circuits, and the nominal and the ends' ratings."""
    names = [Names.of("line", [])]
    circuits, nominal, ends = np.ones(len(branch)), np.full(len(branch), np.nan), np.ones((len(branch), 2))
    percent = np.full(len(branch), np.nan)
    for key, (first, last) in net._pd2ppc_lookups["branch"].items():
        table, rows = NetTable(net, key, net._impedance_bb_switches if key == "switch" else None), slice(first, last)
        sides = ("hv", "mv", "lv") if key == "trafo3w" else ("",)
        names += [table.names(side) for side in sides]
        percent[rows] = np.tile(table.numbers("loading_limit"), len(sides))
        if key in ("line", "trafo"):
            circuits[rows] = table.numbers("parallel", 1.0)
            table.refuse((circuits[rows] < 1) | (circuits[rows] % 1 != 0), "needs a whole number in parallel")
            nominal[rows] = circuits[rows] * table.numbers("df", 1.0)
            branch[rows, Branch.ANGMIN] = table.numbers("min_angle_degree", -360.0)
            branch[rows, Branch.ANGMAX] = table.numbers("max_angle_degree", 360.0)
        if key == "line":
            nominal[rows] *= np.sqrt(3) * table.numbers("max_i_ka") * end_kv[rows, 0]
            ends[rows, 1] = end_kv[rows, 1] / end_kv[rows, 0]
        elif key == "trafo":
            nominal[rows] *= table.numbers("sn_mva")
            ends[rows] = end_kv[rows] / np.column_stack([table.numbers("vn_hv_kv"), table.numbers("vn_lv_kv")])
        elif key == "trafo3w":
            nominal[rows] = np.concatenate([table.numbers(f"sn_{side}_mva") for side in sides])
            ends[rows] = end_kv[rows] / np.concatenate([table.numbers(f"vn_{side}_kv") for side in sides])[:, None]
            ends[np.arange(first, last), np.repeat([1, 0, 0], len(table))] = np.inf  # the star point
        elif key == "impedance":
            nominal[rows] = table.numbers("sn_mva")
    branch[:, Branch.RATE_A] = np.nan_to_num(nominal * percent / 100, posinf=0)
    return Names.joined(names), circuits.astype(np.int64), np.where(nominal > 0, nominal, np.inf), ends


def _check(names: Names, branch: Floats, shunts: NDArray[np.complex128], asymmetry: Floats) -> None:
    in_service = branch[:, Branch.BR_STATUS] != 0
    unknown = ~np.isfinite(branch).all(axis=1) | ~np.isfinite(shunts).all(axis=1)
    for faulty, fault in (
        (unknown, "has an empty or impossible value among those that give its impedance"),
        ((asymmetry != 0).any(axis=1), "has two ends that differ in impedance, which we do not model"),
    ):
        if (faulty & in_service).any():
            raise ValueError(f"{names.describe(int((faulty & in_service).argmax()))} {fault}")
