"""Draws the parameters of each catalogue entry, in proportion to the system, so that the entry is likely to matter."""

from collections.abc import Callable
from random import Random
from typing import Any

import numpy as np

from gridwright.opf.cases.columns import Branch, Bus, Gen
from gridwright.opf.cases.lookup import buses_of
from gridwright.opf.cases.tables import Flags, Floats
from gridwright.opf.specification import Structure
from gridwright.tasks.opf.generation.systems import OperatingPoint, rounded

Parameters = dict[str, Any]
Draw = Callable[[OperatingPoint, Random], Parameters | None]  # None if the system gives the entry nothing to act on

_LONGEST_LIST = 10  # of values, one for each generator

DRAWS: dict[str, Draw] = {name: lambda at, rng: {} for name in ("ACOPF", "DCOPF", "economic_dispatch")}


def _draws(name: str) -> Callable[[Draw], Draw]:
    return lambda draw: DRAWS.setdefault(name, draw)


def _price(at: OperatingPoint, rng: Random, least: float, most: float) -> float:
    """A multiple of the price of energy."""
    return rounded(at.usd_per_mwh * rng.uniform(least, most))


def _weight(at: OperatingPoint, rng: Random, quantity: float) -> float:
    """The weight at which this quantity would add a few percent to the cost, or now and then far less."""
    return rounded(at.cost_usd_per_h * rng.uniform(0.02, 0.1) * rng.choice((1, 1, 0.1, 0.01, 0.001)) / quantity)


def _among_largest(sizes: Floats, count: int, rng: Random) -> list[int]:
    """Some rows from the larger half of those with a size."""
    rows = np.argsort(-sizes.round(4), kind="stable")[: int((sizes > 1e-4).sum())].tolist()
    rows = rows[: max(len(rows) // 2, count + 1)]
    return sorted(rng.sample(rows, min(count, len(rows))))


def _load_buses(at: OperatingPoint, count: int, rng: Random) -> list[int]:
    return [int(at.case.bus[row, Bus.BUS_I]) for row in _among_largest(at.case.bus[:, Bus.PD], count, rng)]


def _generator_buses(at: OperatingPoint, count: int, rng: Random) -> list[int]:
    return sorted({int(at.case.gen[row, Gen.GEN_BUS]) for row in _among_largest(at.pg_mw, count, rng)})


def _branches(at: OperatingPoint, rows: list[int]) -> list[list[int]]:
    return list(buses_of(at.case, "branch")[rows].tolist())


def _sometimes(rng: Random, **parameters: Any) -> Parameters:
    return parameters if rng.random() < 0.5 else {}


def _load_profile(rng: Random, lowest_percent: int, periods: int) -> list[float]:
    return [percent / 100 for percent in rng.sample(range(lowest_percent, 101, 5), periods)]


@_draws("multi_period")
def _multi_period(at: OperatingPoint, rng: Random) -> Parameters:
    ramp_mw = rounded(at.pg_mw.max() * rng.uniform(0.25, 0.4))
    return {"load_profile": _load_profile(rng, 75, rng.randint(2, 4))} | _sometimes(rng, ramp_up_MW=ramp_mw)


@_draws("unit_commitment")
def _unit_commitment(at: OperatingPoint, rng: Random) -> Parameters:
    return {
        "load_profile": _load_profile(rng, 50, rng.randint(2, 3)),
        "startup_cost": _weight(at, rng, 1),
        "initial_periods_on": dict.fromkeys(_generator_buses(at, 1, rng), -rng.randint(2, 4)),
    } | _sometimes(rng, min_up_periods=2)


@_draws("transmission_switching")
def _switching(at: OperatingPoint, rng: Random) -> Parameters | None:
    """Opening a branch is likely to help if it carries power towards a lower price."""
    start, end = at.bus_usd_per_mwh[at.case.bus_rows(at.case.branch[:, :2])].T
    gains_usd_per_h = at.can_open * at.flow_mw * (start - end)
    if gains_usd_per_h.max() < 0.002 * at.cost_usd_per_h:
        return None
    rows = np.flatnonzero(at.can_open).tolist()
    switchable = sorted({*_among_largest(gains_usd_per_h, 2, rng), *rng.sample(rows, min(len(rows), 2))})
    return {"switchable": _branches(at, switchable), "max_open": rng.randint(1, 2)}


@_draws("load_shedding")
def _load_shedding(at: OperatingPoint, rng: Random) -> Parameters:
    prices = {bus: _price(at, rng, 0.5, 0.9) for bus in _load_buses(at, rng.randint(1, 3), rng)}
    return {"value_of_lost_load": prices} | _sometimes(rng, max_fraction=rng.choice((0.2, 0.3, 0.4, 0.5)))


@_draws("real_power_redispatch_cost")
def _redispatch(at: OperatingPoint, rng: Random) -> Parameters:
    return {"up_cost": _price(at, rng, 0.1, 0.4), "down_cost": _price(at, rng, 0.05, 0.2)}


@_draws("reactive_power_generation_cost")
def _reactive_cost(at: OperatingPoint, rng: Random) -> Parameters | None:
    unit = rng.choice(("pu", "pu", "MVAr"))
    if (squares := float(((at.qg_mvar / (at.case.base_mva if unit == "pu" else 1)) ** 2).sum())) < 1e-6:
        return None
    typical = _weight(at, rng, squares)
    by_row = [rounded(typical * rng.uniform(0.5, 2)) for _ in at.case.gen]
    by_bus = dict(zip(_generator_buses(at, rng.randint(2, 6), rng), by_row, strict=False))
    forms = [typical, by_bus, by_bus, *[by_row] * (2 if len(by_row) <= _LONGEST_LIST else 0)]
    return {"c_Q": rng.choice(forms), "q_unit": unit}


@_draws("real_power_procurement_cost")
def _purchase(at: OperatingPoint, rng: Random) -> Parameters:
    prices = {bus: _price(at, rng, 0.6, 0.9) for bus in _load_buses(at, rng.randint(1, 2), rng)}
    return {"price": prices, "max_MW": rounded(at.system.load_mw * rng.uniform(0.01, 0.06))}


@_draws("reactive_power_procurement_cost")
def _charging_cost(at: OperatingPoint, rng: Random) -> Parameters | None:
    charging_mvar = at.case.branch[:, Branch.BR_B].sum() * at.case.base_mva
    return {"price": _weight(at, rng, charging_mvar)} if charging_mvar > 0 else None


@_draws("real_power_reserve_cost")
def _reserve_cost(at: OperatingPoint, rng: Random) -> Parameters:
    return {rng.choice(("regulation_up_price", "spinning_price")): _price(at, rng, 0.1, 0.4)}


@_draws("reactive_reserve_insufficiency_cost")
def _reactive_reserve(at: OperatingPoint, rng: Random) -> Parameters | None:
    spare_mvar = ((at.case.gen[:, Gen.QMAX] - at.qg_mvar) * at.running).sum()
    return {"price": _weight(at, rng, spare_mvar)} if 0 < spare_mvar < np.inf else None


@_draws("system_congestion_cost")
@_draws("voltage_stability_margin_cost")
def _index_cost(at: OperatingPoint, rng: Random) -> Parameters:
    return {"price": _weight(at, rng, 0.3)}


@_draws("active_power_loss_cost")
def _loss_cost(at: OperatingPoint, rng: Random) -> Parameters:
    return {"price": _price(at, rng, 0.5, 3)}


@_draws("environmental_emission_cost")
def _emissions(at: OperatingPoint, rng: Random) -> Parameters:
    rates = {bus: rng.randint(35, 105) / 100 for bus in _generator_buses(at, rng.randint(2, 4), rng)}
    return {"linear": rates, "price": _price(at, rng, 0.2, 0.9)}


@_draws("negative_transfer_capability_cost")
def _transfer(at: OperatingPoint, rng: Random) -> Parameters:
    return {"sinks": dict.fromkeys(_load_buses(at, rng.randint(1, 3), rng), 1), "price": _price(at, rng, 1.1, 1.4)}


@_draws("negative_social_welfare_cost")
def _welfare(at: OperatingPoint, rng: Random) -> Parameters:
    benefits = {bus: _price(at, rng, 0.8, 1.6) for bus in _load_buses(at, rng.randint(1, 3), rng)}
    saturation = rounded(_price(at, rng, 0.1, 0.3) / at.case.bus[:, Bus.PD].max())
    shares = {"min_fraction": rng.choice((0.5, 0.6, 0.8)), "max_fraction": rng.choice((1.0, 1.1, 1.2))}
    return {"benefit": benefits, **shares} | _sometimes(rng, saturation=saturation)


@_draws("voltage_deviation_penalty")
def _voltage_penalty(at: OperatingPoint, rng: Random) -> Parameters:
    target_pu = rng.randint(98, 105) / 100
    return {"beta": _weight(at, rng, float(((at.vm_pu - target_pu) ** 2).sum()) + 1e-3), "Vref": target_pu}


@_draws("angle_difference_penalty")
def _angle_penalty(at: OperatingPoint, rng: Random) -> Parameters:
    angles = at.system.grid.incidence @ at.va_rad[at.system.grid.buses.rows]
    return {"beta": _weight(at, rng, float((angles**2).sum()) + 1e-4)}


@_draws("line_overload_penalty")
def _overload_penalty(at: OperatingPoint, rng: Random) -> Parameters:
    return {"price": _price(at, rng, 0.02, 0.15)} | _sometimes(rng, max_fraction=rng.choice((0.1, 0.15, 0.2)))


@_draws("chance_constraint")
def _chance(at: OperatingPoint, rng: Random) -> Parameters:
    return {"epsilon": rng.choice((0.01, 0.02, 0.05, 0.1)), "sigma_fraction": rng.randint(4, 12) / 100}


@_draws("robust_constraint")
def _robust(at: OperatingPoint, rng: Random) -> Parameters:
    return {"deviation_fraction": rng.randint(3, 10) / 100} | _sometimes(rng, budget=rng.randint(2, 6))


@_draws("frequency_stability_constraint")
def _frequency(at: OperatingPoint, rng: Random) -> Parameters:
    inertia_s, nominal_hz = rng.choice((3, 4, 5, 6)), rng.choice((50, 60))
    stored_mws = inertia_s * at.case.gen[:, Gen.PMAX] * at.running
    fastest = (nominal_hz * at.pg_mw / (2 * (stored_mws.sum() - stored_mws))).max()
    limit = rounded(fastest * rng.uniform(0.75, 0.92))
    return {"max_rocof_Hz_per_s": limit, "inertia_s": inertia_s, "nominal_Hz": nominal_hz}


@_draws("reserve_limit_constraint")
def _reserve_limit(at: OperatingPoint, rng: Random) -> Parameters | None:
    moves_mw = (at.pg_mw - at.case.gen[:, Gen.PG]) * at.running
    if (largest_mw := abs(moves_mw).max()) < 0.01 * at.pg_mw.max():
        return None
    return {side: rounded(largest_mw * rng.uniform(0.4, 0.8)) for side in ("up_MW", "down_MW")}


def _reserve(at: OperatingPoint, rng: Random, need: str, cap: str) -> Parameters | None:
    """More than the generators have spare at the cheapest dispatch, and less than they could hold."""

    def requirement_mw(zone: Flags, cap_mw: float) -> float | None:
        spare = np.minimum(at.headroom_mw, cap_mw)[zone].sum()
        most = min(np.minimum(at.headroom_mw + at.footroom_mw / 2, cap_mw)[zone].sum(), 0.8 * at.headroom_mw.sum())
        return rounded(spare + (most - spare) * rng.uniform(0.4, 0.9), 3) if most > 1.1 * spare else None

    cap_mw = rounded(at.case.gen[at.running, Gen.PMAX].mean() * rng.uniform(0.1, 0.4))
    if needed_mw := requirement_mw(at.running, cap_mw):
        return {need: needed_mw, cap: cap_mw}
    if rng.random() < 0.5:  # as a rule of thumb would set it, which seldom binds
        return {need: rounded(cap_mw * rng.uniform(1.2, 2.5)), cap: cap_mw}
    buses = _generator_buses(at, 2, rng)
    needed_mw = requirement_mw(np.isin(at.case.gen[:, Gen.GEN_BUS], buses), np.inf)
    return {need: needed_mw, "buses": buses} if needed_mw else None


@_draws("regulation_up_requirement")
def _regulation(at: OperatingPoint, rng: Random) -> Parameters | None:
    return _reserve(at, rng, "R_RU_MW", "RUmax_MW")


@_draws("spinning_reserve_requirement")
def _spinning(at: OperatingPoint, rng: Random) -> Parameters | None:
    return _reserve(at, rng, "R_SP_MW", "SPmax_MW")


def _outages(at: OperatingPoint, count: int, rng: Random) -> list[list[int]]:
    return _branches(at, _among_largest(at.flow_mva * at.can_open, count, rng))


@_draws("N1_contingency_constraints")
def _dc_security(at: OperatingPoint, rng: Random) -> Parameters:
    listed = {"contingencies": _outages(at, rng.randint(2, 5), rng)}
    which = _sometimes(rng, **listed) if len(at.case.bus) <= 39 else listed
    return which | _sometimes(rng, rating_factor=rng.choice((1.1, 1.15, 1.2, 1.3)))


@_draws("N1_security_AC")
def _ac_security(at: OperatingPoint, rng: Random) -> Parameters | None:
    if not (outages := _outages(at, 1, rng)):
        return None
    return {"contingencies": outages} | _sometimes(rng, corrective_MW=rounded(at.pg_mw.max() * 0.05, 1))


@_draws("voltage_stability_constraint")
def _voltage_stability(at: OperatingPoint, rng: Random) -> Parameters | None:
    """Between the index of the cheapest dispatch and the least that any dispatch has."""
    indices = []
    for share_of_cost in (1e-3, 30):
        term = {"name": "voltage_stability_margin_cost", "price": rounded(at.cost_usd_per_h * share_of_cost)}
        result = at.system.unpatched(Structure.model_validate({"objective_modification": term}))
        if not result.solved:
            return None
        indices.append(float(np.max(result.periods[0].details["largest_l_index"])))
    cheapest, least = indices
    return (
        {"L_max": rounded(least + (cheapest - least) * rng.uniform(0.3, 0.7), 3)} if least < 0.98 * cheapest else None
    )
