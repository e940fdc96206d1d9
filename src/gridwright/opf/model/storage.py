"""The energy in each storage unit, from one period to the next."""

from dataclasses import dataclass

import numpy as np

from gridwright.opf.cases.equipment import Flags, Floats, Ints, Storage
from gridwright.opf.model.grid import Elements
from gridwright.opf.model.period import Period
from gridwright.opf.solvers.expressions import Expr

_IDLE_PU = 1e-6


@dataclass
class _Lossy:
    """One period of the units that lose energy on the way in or out."""

    period: Period
    at: Elements
    charge: Expr
    discharge: Expr
    most: Floats  # that either could be
    one_way: Flags  # those already kept from doing both


def limit_storage(periods: list[Period], over_time: bool) -> None:
    """Links each unit's stored energy across periods.

    A single moment has no duration. There, the energy only stops an empty unit from discharging and a full one from
    charging.
    """
    grid, first = periods[0].grid, periods[0]
    if grid.case.equipment is None or not len(grid.case.equipment.storage.names):
        return
    units, base = grid.case.equipment.storage, grid.base_mva
    outputs = [_outputs(period) for period in periods]
    rows, dispatched = outputs[0][1:]
    at = Elements("storage", rows)
    least, most = units.min_mwh[rows] / base, units.max_mwh[rows] / base
    start, end = units.start_mwh[rows] / base, units.end_mwh[rows] / base
    if not over_time:
        low, high = np.where(start >= most, 0, -np.inf), np.where(start <= least, 0, np.inf)
        some = dispatched & (np.isfinite(low) | np.isfinite(high))
        first.require("output when full or empty", at[some], outputs[0][0][some], low[some], high[some], "MW")
        return

    known = ~np.isnan(start)
    initial = first.variables("starting energy", at, np.where(known, start, least), np.where(known, start, most))
    least = np.fmin(least, start)  # one that starts below its floor need not refill at once
    stored, lossy = initial, []
    for period, (output, _, _) in zip(periods, outputs, strict=True):
        gained, part = _energy_gained(period, at, output, units, most - least)
        lossy.append(part)
        before = stored * (1 - units.daily_loss[rows]) ** (period.hours / 24)
        stored = period.variables("stored energy", at, least, most, "MWh")
        period.require("energy balance", at, stored - before - gained * period.hours, 0, 0)
        period.stored_energy = at, stored
    # A unit that is not dispatched follows its schedule, so only a stated end applies to it.
    ends = dispatched | ~np.isnan(end)
    surplus = stored - initial * np.isnan(end).astype(float) - np.nan_to_num(end)
    periods[-1].require("energy at the end", at[ends], surplus[ends], lower=0, unit="MWh")
    if len(lossy[0].at):
        first.program.separators.append(lambda values: _keep_to_one_way(lossy, values))


def _outputs(period: Period) -> tuple[Expr, Ints, Flags]:
    """What the energised units give the network, their rows among all storage, and which of them are dispatched."""
    grid, equipment = period.grid, period.grid.case.equipment
    assert equipment is not None
    fixed, units = equipment.fixed, equipment.units[grid.generators.rows]
    scheduled = fixed.names.among("storage") & fixed.in_service & equipment.supplied[fixed.bus]
    dispatched = units.among("storage")
    output = Expr.stack([period.pg[dispatched], Expr.fixed(-period.drawn[scheduled, 0] / grid.base_mva)])
    wanted = np.concatenate([units.index[dispatched], fixed.names.index[scheduled]])
    return output, equipment.storage.names.rows_of(wanted), np.arange(len(wanted)) < dispatched.sum()


def _energy_gained(period: Period, at: Elements, output: Expr, units: Storage, room: Floats) -> tuple[Expr, _Lossy]:
    """For each hour of the period."""
    inward, outward = units.charge_efficiency[at.rows], units.discharge_efficiency[at.rows]
    decided = np.bincount(output.rows, minlength=len(at)) > 0
    split = np.flatnonzero(decided & (inward * outward < 1))
    period.grid.refuse(at[split[np.isinf(room[split])]], "needs a max_e_mwh, as it has an efficiency")
    given = period.variables("discharge", at[split], lower=0, starts=(0.0, 0.0))
    discharge = given.sum_by(split, len(at)) + np.maximum(output.constant, 0)
    charge = discharge - output
    period.require("charge", at[split], charge[split], lower=0)
    most = 2 * (room + units.min_mwh[at.rows] / period.grid.base_mva)[split] / inward[split] / period.hours
    lossy = _Lossy(period, at[split], charge[split], given, most, np.zeros(len(split), dtype=bool))
    return charge * inward - discharge * (1 / outward), lossy


def _keep_to_one_way(periods: list[_Lossy], values: Floats) -> None:
    """Charging and discharging at once burns energy, which pays at a negative price, but no unit can do it.

    A linear model gets a choice between the two. An AC one, whose search is local anyway, keeps the larger.
    """
    both = [np.minimum(each.charge.at(values), each.discharge.at(values)) > _IDLE_PU for each in periods]
    for each, burning in zip(periods, both, strict=True):
        period = each.period
        some = (burning if period.network == "ac" else np.any(both, axis=0)) & ~each.one_way
        if not some.any():
            continue
        each.one_way |= some
        at, charge, discharge = each.at[some], each.charge[some], each.discharge[some]
        if period.network == "ac":
            charging = Expr.fixed((charge.at(values) > discharge.at(values)).astype(float))
        else:
            charging = period.variables("charging", at, 0, 1, integer=True)
        period.require("one way", at, charge - charging * each.most[some], upper=0)
        period.require("one way", at, discharge - (1 - charging) * each.most[some], upper=0)
