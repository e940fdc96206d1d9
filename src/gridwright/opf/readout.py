"""Turns a solver's point into results: in the case's rows and units, and by the user's own tables.

Those tables have the columns and the signs of pandapower's result tables.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gridwright.opf.cases.columns import ISOLATED, Branch, Bus, Gen
from gridwright.opf.cases.equipment import CONSUMERS, LOADS, Names
from gridwright.opf.cases.lookup import buses_of
from gridwright.opf.cases.tables import Floats, MatpowerCase
from gridwright.opf.model.grid import Elements
from gridwright.opf.model.period import Period
from gridwright.opf.model.scope import Label
from gridwright.opf.results import Binding, Branches, Buses, Generators, PeriodResult
from gridwright.opf.solvers.expressions import Expr
from gridwright.opf.solvers.program import Bounded, Program
from gridwright.opf.solvers.standard_form import Point

_AT_LIMIT_PU = 1e-5
_LEAST_PRICE = 1e-4  # below this a multiplier is what an interior-point method leaves on a slack limit
Columns = dict[str, Any]  # each an array, or None if this kind of network has none
_SHOWN = ("ext_grid", "gen", "sgen", "load", "storage", "motor", "asymmetric_load", "asymmetric_sgen")
_ENDS = {"branch": ("from", "to"), "line": ("from", "to"), "trafo": ("hv", "lv"), "impedance": ("from", "to")}


def period_result(period: Period, values: Floats, point: Point) -> PeriodResult:
    grid, case = period.grid, period.grid.case

    def listed(at: Elements, numbers: Expr | Floats, scale: float = grid.base_mva) -> list[Any]:
        table = np.zeros(len(getattr(case, at.component)))
        table[at.rows] = (numbers.at(values) if isinstance(numbers, Expr) else numbers) * scale
        return list(table.tolist())

    def flags(at: Elements, states: Expr) -> list[bool]:
        return [state > 0.5 for state in listed(at, states, 1)]

    prices = [
        listed(grid.buses, point.row_multipliers[rows], 1 / grid.base_mva / period.hours) for rows in period.balances
    ]
    generators = Generators(
        bus=buses_of(case, "gen").ravel().tolist(),
        on=flags(grid.generators, period.on),
        p_mw=listed(grid.generators, period.pg),
    )
    buses = Buses(
        bus=buses_of(case, "bus").ravel().tolist(),
        demand_mw=listed(grid.buses, period.demand_p),
        price_usd_per_mwh=prices[0],
    )
    branches = None
    if period.network != "none":
        flows, (from_bus, to_bus) = period.flows, buses_of(case, "branch").T.tolist()
        buses.va_degrees = listed(grid.buses, flows.va, np.degrees(1))
        branches = Branches(
            from_bus=from_bus,
            to_bus=to_bus,
            closed=flags(grid.branches, flows.closed),
            p_from_mw=listed(grid.branches, flows.p_from),
            p_to_mw=listed(grid.branches, flows.p_to),
        )
    if branches and period.network == "ac":
        generators.q_mvar = listed(grid.generators, period.qg)
        buses.vm_pu, buses.price_usd_per_mvarh = listed(grid.buses, period.ac.vm, 1), prices[1]
        buses.demand_mvar = listed(grid.buses, period.demand_q)
        branches.q_from_mvar = listed(grid.branches, period.ac.q_from)
        branches.q_to_mvar = listed(grid.branches, period.ac.q_to)
    details = {
        name: expr.at(values).item() * label.scale(case)
        if label.at is None
        else listed(label.at, expr, label.scale(case))
        for name, (label, expr) in period.reported.items()
    }
    time = case.series.times[period.number] if case.series else None
    return PeriodResult(generators=generators, buses=buses, branches=branches, details=details, time=time)


def binding(program: Program[Label], case: MatpowerCase, values: Floats, point: Point) -> list[Binding]:
    """The limits that the solution reaches and that have a shadow price."""
    return [
        *_binding(program.variables, point.bound_multipliers, case, values),
        *_binding(program.constraints, point.row_multipliers, case, values),
    ]


def _binding(
    blocks: Sequence[Bounded[Label]], multipliers: Floats, case: MatpowerCase, values: Floats
) -> Iterator[Binding]:
    for block in blocks:
        label, own, multipliers = block.label, multipliers[: len(block.lower)], multipliers[len(block.lower) :]
        if not label.unit:
            continue
        prices = abs(own) / label.scale(case)
        room = np.where(own > 0, block.upper, block.lower) - block.expr.at(values)
        for index in np.flatnonzero((abs(room) < _AT_LIMIT_PU) & (prices > _LEAST_PRICE)).tolist():
            yield Binding(
                constraint=label.name,
                element=label.element(case, index),
                **(label.at.identity(case, index) if label.at else {}),
                period=label.period + 1,
                side="upper" if own[index] > 0 else "lower",
                shadow_price=prices[index],
                unit=label.unit,
            )


def element_tables(period: Period, result: PeriodResult, values: Floats) -> dict[str, dict[str, list[Any]]]:
    case = period.grid.case
    parts = [_buses(case, result), *_injections(period, result, values), *_dc_lines(case, result)]
    tables = {}
    for names, columns in (*parts, *_branches(case, result)):
        if len(names):
            whole = {"index": names.index, "name": names.name} | columns
            order = np.argsort(names.index, kind="stable") if case.equipment else np.arange(len(names))
            tables[str(names.table[0])] = {key: _listed(each[order]) for key, each in whole.items() if each is not None}
    return tables


def _listed(column: Any) -> list[Any]:
    """Plain values for JSON: NaN becomes None, and -0.0 becomes 0.0."""
    if column.dtype.kind == "f":
        column, unknown = column + 0.0, np.isnan(column)
        column = np.where(unknown, np.array(None), column) if unknown.any() else column
    return list(column.tolist())


def _at(values: list[Any] | None, rows: Any) -> Any:
    return None if values is None else np.array(values)[rows]


def _buses(case: MatpowerCase, result: PeriodResult) -> tuple[Names, Columns]:
    equipment, buses = case.equipment, result.buses
    names, rows = (equipment.buses, equipment.bus_rows) if equipment else (case.names("bus"), slice(None))
    return names, {
        "energised": case.is_energised[rows],
        "vm_pu": _at(buses.vm_pu, rows),
        "va_degree": _at(buses.va_degrees, rows),
        "price_usd_per_mwh": _at(buses.price_usd_per_mwh, rows),
    }


def _fixed_power(period: Period, result: PeriodResult) -> tuple[Floats, Floats]:
    """P and Q that each fixed element draws, and the MW that it loses. The loads of a bus share any change pro rata."""
    grid, case, fixed = period.grid, period.grid.case, period.grid.case.fixed
    wanted, others = np.zeros((2, len(case.bus), 2))
    wanted[grid.buses.rows] = np.column_stack([period.load_p, period.load_q]) * grid.base_mva
    others[grid.buses.rows] = period.others * grid.base_mva
    served = np.column_stack([result.buses.demand_mw, result.buses.demand_mvar or wanted[:, 1]]) - others
    served[:, 0] += np.array(result.details.get("purchase_mw", 0.0))
    drawn, lost = period.drawn * case.is_energised[fixed.bus, None], np.zeros(len(fixed.bus))
    loads = fixed.is_load & fixed.in_service
    at, own, totals = fixed.bus[loads], period.drawn[loads], np.zeros((len(case.bus), 2))
    np.add.at(totals, at, own)

    def shared(amounts: Floats) -> Floats:
        evenly = own + (amounts - totals)[at] / np.bincount(at, minlength=1)[at, None]
        return np.asarray(np.divide(own * amounts[at], totals[at], out=evenly, where=abs(totals[at]) > 1e-12))

    drawn[loads] = shared(served) * case.is_energised[at, None]
    shed = np.zeros(len(case.bus)) + np.array(result.details.get("shed_mw", 0.0))
    share = np.divide(shed, wanted[:, 0], out=np.zeros(len(shed)), where=wanted[:, 0] > 0)
    lost[loads] = np.where(case.bus[at, Bus.BUS_TYPE] == ISOLATED, own[:, 0], shared(wanted)[:, 0] * share[at])
    return drawn, lost


def _injections(period: Period, result: PeriodResult, values: Floats) -> Iterator[tuple[Names, Columns]]:
    case, made, is_ac = period.grid.case, result.generators, period.network == "ac"
    fixed, (drawn, lost) = case.fixed, _fixed_power(period, result)
    names = Names.joined([case.names("gen"), fixed.names])
    at = np.concatenate([case.bus_rows(case.gen[:, Gen.GEN_BUS]), fixed.bus])
    power = np.vstack([np.column_stack([made.p_mw, made.q_mvar or np.zeros(len(made.on))]), -drawn])
    on = np.concatenate([made.on, fixed.in_service]) & case.is_energised[at]
    lost = np.concatenate([np.zeros(len(made.on)), lost])
    for table in _SHOWN:
        rows, sign = np.flatnonzero(names.table == table), -1 if table in CONSUMERS else 1
        columns: Columns = {"on": on[rows], "p_mw": sign * power[rows, 0]}
        columns["q_mvar"] = sign * power[rows, 1] if is_ac else None
        if table in ("ext_grid", "gen") and is_ac:
            columns["vm_pu"] = _at(result.buses.vm_pu, at[rows]) * on[rows]
        if table == "ext_grid":
            columns["va_degree"] = _at(result.buses.va_degrees, at[rows])
        if table in LOADS:
            columns["shed_mw"] = lost[rows]
        if table == "storage" and period.stored_energy and case.equipment:
            (units, stored), storage = period.stored_energy, case.equipment.storage
            energy = storage.start_mwh.copy()  # an idle unit keeps what it has
            energy[units.rows] = stored.at(values) * case.base_mva
            percent = np.divide(100 * energy, storage.max_mwh, out=energy * np.nan, where=storage.max_mwh > 0)
            percent[np.isinf(storage.max_mwh)] = np.nan
            order = storage.names.rows_of(names.index[rows])
            columns |= {"energy_mwh": energy[order], "soc_percent": percent[order]}
        yield names[rows], columns


def _dc_lines(case: MatpowerCase, result: PeriodResult) -> Iterator[tuple[Names, Columns]]:
    if case.equipment is None:
        return
    lines, made = case.equipment.dc_lines, result.generators
    columns: Columns = {"on": _at(made.on, lines.from_rows)}
    for end, rows in (("from", lines.from_rows), ("to", lines.to_rows)):
        columns[f"p_{end}_mw"] = -_at(made.p_mw, rows)
        columns[f"q_{end}_mvar"] = None if made.q_mvar is None else -_at(made.q_mvar, rows)
        columns[f"vm_{end}_pu"] = _at(result.buses.vm_pu, case.bus_rows(case.gen[rows, Gen.GEN_BUS]))
    # The setpoint is what the sending end takes in. pandapower reads 0 as a transfer from the to end.
    forward_gap = abs(columns["p_to_mw"] + columns["p_from_mw"] * (1 - lines.loss_share) - lines.loss_mw)
    back_gap = abs(columns["p_from_mw"] + columns["p_to_mw"] * (1 - lines.loss_share) - lines.loss_mw)
    is_forward = forward_gap + np.maximum(-columns["p_from_mw"], 0) <= back_gap + np.maximum(-columns["p_to_mw"], 0)
    forward, back = np.maximum(columns["p_from_mw"], 1e-12), np.minimum(-columns["p_to_mw"], 0)
    columns["p_mw"] = np.where(is_forward, forward, back) * columns["on"]
    yield case.equipment.units[lines.from_rows], columns


def _branches(case: MatpowerCase, result: PeriodResult) -> Iterator[tuple[Names, Columns]]:
    if (flows := result.branches) is None:
        return
    names, equipment, closed = case.names("branch"), case.equipment, np.array(flows.closed, dtype=bool)
    p = np.array([flows.p_from_mw, flows.p_to_mw])
    q = None if result.buses.vm_pu is None else np.array([flows.q_from_mvar, flows.q_to_mvar])
    rating = equipment.nominal_mva if equipment else case.branch[:, Branch.RATE_A]
    loading = abs(p) if q is None else np.hypot(p, q)
    if equipment and q is not None:
        vm = _at(result.buses.vm_pu, case.bus_rows(case.branch[:, :2]).T)
        loading /= equipment.end_ratings.T * np.where(equipment.limits_current & closed, vm, 1)
    percent = 100 * loading.max(axis=0, initial=0) / np.where((rating > 0) & (rating < np.inf), rating, np.nan)

    def at_end(side: str, end: int, rows: Any) -> Columns:
        return {f"p_{side}_mw": p[end, rows], f"q_{side}_mvar": None if q is None else q[end, rows]}

    for table, (first, second) in _ENDS.items():
        rows = np.flatnonzero(names.table == table)
        powers = at_end(first, 0, rows) | at_end(second, 1, rows)
        yield names[rows], {"closed": closed[rows], **powers, "loading_percent": percent[rows]}
    hv, mv, lv = windings = np.flatnonzero(names.table == "trafo3w").reshape(3, -1)
    powers = at_end("hv", 0, hv) | at_end("mv", 1, mv) | at_end("lv", 1, lv)
    is_closed, worst = closed[windings].any(axis=0), percent[windings].max(axis=0)
    yield names[hv], {"closed": is_closed, **powers, "loading_percent": worst}
