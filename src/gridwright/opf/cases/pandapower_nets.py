"""A pandapower network as a case, with the limits and the controllable elements that `runopp` would use."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
from pandapower.converter.pypower import to_ppc

from gridwright.errors import InputError
from gridwright.opf.cases.columns import PIECEWISE_LINEAR, POLYNOMIAL, Branch, Bus, Gen
from gridwright.opf.cases.tables import Case, Floats, case_from_fields

_UNSUPPORTED = ("dcline", "svc", "tcsc", "ssc", "vsc", "line_dc")
_ASYMMETRIES = {f"branch_{part}_asym" for part in "rxgb"}
_UNLIMITED_MW = 1e9  # what pandapower puts where a limit is missing


def case_from_net(net: Any, name: str) -> Case:
    """Bus numbers are the indices of net.bus. Buses that closed switches join take the lowest."""
    net = copy.deepcopy(net)
    _refuse_what_we_cannot_model(net, name)
    curves = net.pwl_cost
    if len(net.poly_cost):  # pandapower refuses to mix the two models, but we read the costs ourselves
        net.pwl_cost = curves.iloc[:0]
    try:
        tables = to_ppc(net, mode="opf", init="flat", voltage_depend_loads=False)
    except Exception as error:  # pandapower raises many kinds, some with the cause in its log alone
        raise InputError(
            f"{name}: pandapower cannot prepare it for an OPF ({error!r}). "
            "Each controllable element needs min_p_mw, max_p_mw, min_q_mvar and max_q_mvar."
        ) from error
    if _ASYMMETRIES & set(tables):
        raise InputError(f"{name}: has a branch whose two ends differ in impedance, which we do not model.")
    bus, gen, branch = (tables[key].real.copy() for key in ("bus", "gen", "branch"))
    ends = branch[:, :2].astype(np.int64).T

    # MATPOWER's branches have no shunt conductance, so iron losses move to the buses.
    half_mw = np.real(tables.get("branch_g", np.zeros(len(branch)))) / 2 * net.sn_mva
    np.add.at(bus[:, Bus.GS], ends[0], half_mw / np.where(branch[:, Branch.TAP] == 0, 1, branch[:, Branch.TAP]) ** 2)
    np.add.at(bus[:, Bus.GS], ends[1], half_mw)
    branch[np.isnan(branch[:, Branch.RATE_A]), Branch.RATE_A] = 0
    limits = gen[:, [Gen.PMAX, Gen.PMIN, Gen.QMAX, Gen.QMIN]]
    gen[:, [Gen.PMAX, Gen.PMIN, Gen.QMAX, Gen.QMIN]] = np.where(
        abs(limits) < _UNLIMITED_MW, limits, [np.inf, -np.inf] * 2
    )

    numbers = np.arange(len(bus)) + net.bus.index.max() + 1  # for the buses that pandapower adds, such as star points
    for index in sorted(net.bus.index[net.bus.in_service], reverse=True):
        if 0 <= (row := net._pd2ppc_lookups["bus"][index]) < len(bus):
            numbers[row] = index
    bus[:, Bus.BUS_I], branch[:, :2] = numbers, numbers[ends.T]
    gen[:, Gen.GEN_BUS] = numbers[gen[:, Gen.GEN_BUS].astype(np.int64)]
    fields = {"version": "2", "baseMVA": net.sn_mva, "bus": bus, "gen": gen, "branch": branch}
    fields["gencost"] = _costs(net, curves, tables["internal"]["gen_is"])
    return replace(case_from_fields(fields, name, name), loads_keep_power_factor=False)


def _refuse_what_we_cannot_model(net: Any, name: str) -> None:
    for table in _UNSUPPORTED:
        if table in net and net[table].in_service.any():
            raise InputError(f"{name}: has a {table} in service, which we do not model.")
    if net.load[net.load.in_service].filter(regex="^const_[zi]_").fillna(0).to_numpy().any():
        raise InputError(f"{name}: has loads that depend on voltage, which we do not model.")


def _costs(net: Any, curves: Any, in_service: Any) -> Floats | None:
    """pandapower's own table flips the sign of a load's quadratic and constant cost."""
    rows: dict[tuple[str, int], list[float]] = {}

    def put(cost: Any, power: str, row: list[float]) -> None:
        table = cost.et if cost.et in ("gen", "ext_grid") else f"{cost.et}_controllable"
        lookup = net._pd2ppc_lookups.get(table)
        if lookup is not None and int(cost.element) < len(lookup) and (unit := lookup[int(cost.element)]) >= 0:
            rows[power, unit] = row

    for cost in net.poly_cost.itertuples():
        sign = _sign(cost)
        put(cost, "p", [POLYNOMIAL, 0, 0, 3, cost.cp2_eur_per_mw2, sign * cost.cp1_eur_per_mw, cost.cp0_eur])
        put(cost, "q", [POLYNOMIAL, 0, 0, 3, cost.cq2_eur_per_mvar2, sign * cost.cq1_eur_per_mvar, cost.cq0_eur])
    for cost in curves.itertuples():
        starts, ends, slopes = np.array(cost.points, dtype=float).T
        heights = np.cumsum([starts[0] * slopes[0], *((ends - starts) * slopes)])
        points = np.column_stack([_sign(cost) * np.append(starts[0], ends), heights])[:: _sign(cost)]
        put(cost, cost.power_type, [PIECEWISE_LINEAR, 0, 0, len(points), *points.ravel()])
    if not rows:
        return None
    width = max(map(len, rows.values()))
    table = [rows.get((power, unit), [POLYNOMIAL]) for power in "pq" for unit in np.flatnonzero(in_service).tolist()]
    return np.array([row + [0] * (width - len(row)) for row in table], dtype=float)


def _sign(cost: Any) -> int:
    """Loads and storage count what they consume."""
    return -1 if cost.et in ("load", "storage") else 1
