"""Builds the pandapower network that has exactly the admittances, injections, limits and costs of a MATPOWER case.

Ids are the case's own: a bus, its load and its shunt have the bus number, and a generator, branch or
DC line has its row number, counted from 1.
"""

from pathlib import Path
from typing import Any

import numpy as np
import pandapower as pp
import pandas as pd
from numpy.typing import NDArray

from gridwright.network_files import note_on
from gridwright.opf.cases.columns import ISOLATED, POLYNOMIAL, PV, REF, Branch, Cost, Gen
from gridwright.opf.cases.reading import read_case
from gridwright.opf.cases.tables import MatpowerCase

Table = NDArray[np.float64]

STAND_IN_KV = 100.0  # where the case gives no base voltage; per-unit results do not depend on it
_BUS = "number kind pd qd gs bs area vm va kv zone vmax vmin"
_GEN = "bus pg qg qmax qmin vg mbase status pmax pmin"
_BRANCH = "start end r x b rate rate_b rate_c tap shift status"
_DCLINE = "start end status pf pt qf qt vf vt pmin pmax qminf qmaxf qmint qmaxt loss0 loss1"


def read(path: Path) -> tuple[Any, list[str]]:
    case = read_case(path)
    net = net_from_tables(case.name, case.base_mva, case.bus, case.gen, case.branch, case.dcline)
    net["flow_limit"] = "apparent_power"  # pandapower's own limits are on current
    _add_angle_limits(net, case.branch)
    gen, rows = case.gen, np.arange(1, len(case.gen) + 1)
    is_load = (gen[:, Gen.PMIN] < 0) & (gen[:, Gen.PMAX] == 0) & (gen[:, Gen.QMIN] * gen[:, Gen.QMAX] == 0)
    is_load &= gen[:, Gen.QMIN] != gen[:, Gen.QMAX]
    return net, [
        *_add_costs(net, case),
        *note_on("Dispatchable loads no longer keep their power factor: generators", rows[is_load]),
        *note_on("Capability curves were left out: generators", rows[gen[:, Gen.PC1] != gen[:, Gen.PC2]]),
    ]


def net_from_tables(
    name: str, base_mva: float, bus: Table, gen: Table, branch: Table, dcline: Table | None, lines: Any = True
) -> Any:
    """`lines` marks the branches that may become lines. Those with a ratio become transformers all the same."""
    # pandapower's writer takes any text that holds "_module" for JSON.
    net = pp.create_empty_network(name.replace("_module", " module"), sn_mva=base_mva, add_stdtypes=False)
    buses = _frame(bus, _BUS).set_index("number")
    buses["kv"] = buses.kv.where(buses.kv > 0, STAND_IN_KV)
    _add_buses(net, buses)
    _add_branches(net, _frame(branch, _BRANCH).assign(line=lines), buses.kv)
    _add_sources(net, buses, _frame(gen, _GEN), _frame(np.empty((0, 17)) if dcline is None else dcline, _DCLINE))
    if buses.vm.nunique() > 1 or buses.va.nunique() > 1 or (buses.vm != 1).any():  # MATPOWER starts from these
        net.res_bus = pd.DataFrame({"vm_pu": buses.vm, "va_degree": buses.va, "p_mw": np.nan, "q_mvar": np.nan})
        net.res_bus.index.name, net.user_pf_options = None, {"init": "results"}
    return net


def _frame(table: Table, columns: str) -> Any:
    names = columns.split()
    frame = pd.DataFrame(table[:, : len(names)], np.arange(1, len(table) + 1), names, copy=True)
    return frame.astype({name: int for name in ("number", "bus", "start", "end") if name in names})


def _create(create: Any, net: Any, rows: Any, *arguments: Any, **columns: Any) -> None:
    """Calls one of pandapower's bulk functions on plain arrays: it would align a Series by its index."""

    def plain(value: Any) -> Any:
        return value.to_numpy() if isinstance(value, pd.Series | pd.Index) else value

    if len(rows):
        create(net, *map(plain, arguments), index=plain(rows.index), **{k: plain(v) for k, v in columns.items()})


def _add_buses(net: Any, buses: Any) -> None:
    limits = {"min_vm_pu": buses.vmin, "max_vm_pu": buses.vmax}
    _create(pp.create_buses, net, buses, len(buses), buses.kv, in_service=buses.kind != ISOLATED, **limits)
    rows = buses[(buses.pd != 0) | (buses.qd != 0)]
    _create(pp.create_loads, net, rows, rows.index, rows.pd, rows.qd, in_service=rows.kind != ISOLATED)
    rows = buses[(buses.gs != 0) | (buses.bs != 0)]
    _create(pp.create_shunts, net, rows, rows.index, q_mvar=-rows.bs, p_mw=rows.gs, vn_kv=rows.kv)


def _add_branches(net: Any, branches: Any, kv: Any) -> None:
    base_mva = net.sn_mva
    branches = branches.assign(
        start_kv=branches.start.map(kv), end_kv=branches.end.map(kv), tap=branches.tap.where(branches.tap != 0, 1.0)
    )
    # pandapower keeps a line in service when one of its buses is not, and MATPOWER drops it.
    live = net.bus.in_service
    branches["on"] = (branches.status > 0) & branches.start.map(live) & branches.end.map(live)
    branches["limit_percent"] = np.where(branches.rate > 0, 100.0, 0.0)  # 0 is unlimited in both programs
    branches["rating_mva"] = branches.rate.where((branches.rate > 0) & np.isfinite(branches.rate), base_mva)
    is_line = branches.line & (branches.tap == 1) & (branches["shift"] == 0) & (branches.start_kv == branches.end_kv)

    rows = branches[is_line]
    base_ohm = rows.start_kv**2 / base_mva
    _create(
        pp.create_lines_from_parameters,
        net,
        rows,
        rows.start,
        rows.end,
        length_km=1.0,
        r_ohm_per_km=rows.r * base_ohm,
        x_ohm_per_km=rows.x * base_ohm,
        c_nf_per_km=rows.b / base_ohm / (2 * np.pi * net.f_hz) * 1e9,
        max_i_ka=rows.rating_mva / rows.start_kv / np.sqrt(3),
        in_service=rows.on,
        max_loading_percent=rows.limit_percent,
    )
    # The tapped end is "hv" whatever its voltage, as that is the end at which pandapower puts the ratio.
    rows = branches[~is_line]
    percent = 100 * rows.rating_mva / base_mva
    _create(
        pp.create_transformers_from_parameters,
        net,
        rows,
        rows.start,
        rows.end,
        sn_mva=rows.rating_mva,
        vn_hv_kv=rows.start_kv * rows.tap,
        vn_lv_kv=rows.end_kv,
        vkr_percent=rows.r * percent,
        vk_percent=np.copysign(np.hypot(rows.r, rows.x), rows.x) * percent,
        pfe_kw=0.0,
        i0_percent=0.0,
        shift_degree=rows["shift"],
        in_service=rows.on,
        max_loading_percent=rows.limit_percent,
    )
    # A pandapower transformer can only draw reactive power, so charging becomes a fixed admittance at each end.
    rows = rows[(rows.b != 0) & rows.on]
    if len(rows):
        q_mvar = -base_mva / 2 * np.r_[rows.b / rows.tap**2, rows.b]
        names = [f"charging of branch {row}" for row in rows.index] * 2
        pp.create_wards(net, np.r_[rows.start, rows.end], 0.0, 0.0, 0.0, q_mvar, name=names)


def _add_sources(net: Any, buses: Any, gens: Any, links: Any) -> None:
    gens = gens.replace([np.inf, -np.inf], np.nan).assign(kind=gens.bus.map(buses.kind), on=gens.status > 0)
    # Where setpoints on one bus differ, MATPOWER takes the last.
    holding, live = gens[gens.on & gens.kind.isin([PV, REF])], links[links.status > 0]
    setpoints = dict(zip(np.r_[holding.bus, live.start, live.end], np.r_[holding.vg, live.vf, live.vt], strict=True))
    gens["vg"] = gens.bus.map(setpoints).fillna(gens.vg)

    at_slack = gens[gens.kind == REF].sort_values("on", ascending=False, kind="stable")
    slacks = at_slack.drop_duplicates("bus")
    for row in slacks.itertuples():
        units = at_slack[(at_slack.bus == row.bus) & (at_slack.on == row.on)]
        limits = {"min_q_mvar": units.qmin.sum(skipna=False), "max_q_mvar": units.qmax.sum(skipna=False)}
        limits |= {"min_p_mw": row.pmin, "max_p_mw": row.pmax, "controllable": True}
        pp.create_ext_grid(net, row.bus, row.vg, buses.va[row.bus], in_service=row.on, index=row.Index, **limits)
    rows = gens[gens.kind == PV]
    limits = {"min_q_mvar": rows.qmin, "max_q_mvar": rows.qmax, "min_p_mw": rows.pmin, "max_p_mw": rows.pmax}
    _create(pp.create_gens, net, rows, rows.bus, rows.pg, rows.vg, in_service=rows.on, controllable=True, **limits)
    # The rest hold no voltage. On a slack bus the first unit gives the reactive power of all.
    rows = gens[gens.kind != PV].drop(slacks.index)
    rows.loc[rows.kind == REF, ["qg", "qmin", "qmax"]] = 0.0
    # pandapower holds a static generator to its Q limits in a power flow too, and MATPOWER does not.
    limits = {"min_q_mvar": np.minimum(rows.qmin, rows.qg), "max_q_mvar": np.maximum(rows.qmax, rows.qg)}
    limits |= {"min_p_mw": rows.pmin, "max_p_mw": rows.pmax}
    _create(pp.create_sgens, net, rows, rows.bus, rows.pg, rows.qg, in_service=rows.on, controllable=True, **limits)

    for row in links.itertuples():
        loss_mw = row.loss0 + row.loss1 * row.pf
        pp.create_dcline(
            net,
            row.start,
            row.end,
            p_mw=row.pf if row.pf > 0 else row.pf - loss_mw,  # pandapower's figure is at the sending end
            loss_percent=0,
            loss_mw=loss_mw,
            vm_from_pu=setpoints.get(row.start, row.vf),
            vm_to_pu=setpoints.get(row.end, row.vt),
            min_q_from_mvar=row.qminf,
            max_q_from_mvar=row.qmaxf,
            min_q_to_mvar=row.qmint,
            max_q_to_mvar=row.qmaxt,
            max_p_mw=row.pmax,
            in_service=row.status > 0,
            index=row.Index,
        )


def _add_angle_limits(net: Any, branch: Table) -> None:
    """In columns of our own, as pandapower has none. To MATPOWER, two zeros or a full turn mean no limit."""
    limits = branch[:, [Branch.ANGMIN, Branch.ANGMAX]]
    limits = np.where((abs(limits) < 360) & limits.any(axis=1, keepdims=True), limits, np.nan)
    for table in ("line", "trafo") if np.isfinite(limits).any() else ():
        net[table][["min_angle_degree", "max_angle_degree"]] = limits[net[table].index.to_numpy(dtype=int) - 1]


def _add_costs(net: Any, case: MatpowerCase) -> list[str]:
    if case.gencost is None:
        return []
    tables = {row: table for table in ("ext_grid", "gen", "sgen") for row in net[table].index}
    polynomials: dict[int, dict[str, Any]] = {}
    curves, too_high = [], []
    for place, cost in enumerate(case.gencost):
        row, power = place % len(case.gen) + 1, "pq"[place // len(case.gen)]
        unit, count = {"element": row, "et": tables[row]}, int(cost[Cost.NCOST])
        if cost[Cost.MODEL] == POLYNOMIAL:
            rising = np.r_[cost[Cost.COST : Cost.COST + count][::-1], 0, 0, 0]
            per = "mw" if power == "p" else "mvar"
            names = f"c{power}0_eur", f"c{power}1_eur_per_{per}", f"c{power}2_eur_per_{per}2"
            polynomials.setdefault(row, unit).update(zip(names, rising, strict=False))
            too_high += [row] if rising[3:].any() else []
        else:
            x, y = cost[Cost.COST : Cost.COST + 2 * count].reshape(-1, 2).T
            slopes = np.diff(y) / np.diff(x)
            points = np.column_stack([x[:-1], x[1:], slopes]).tolist()
            # pandapower's curves pass through zero, so the constant has a column of our own.
            curves.append(unit | {"power_type": power, "points": points, "cp0_eur": y[0] - x[0] * slopes[0]})
    if polynomials:
        net.poly_cost = pd.DataFrame(polynomials.values(), columns=net.poly_cost.columns).fillna(0.0)
    if curves:
        net.pwl_cost = pd.DataFrame(curves)
    return note_on("Cost terms above the square were left out: generators", too_high)
