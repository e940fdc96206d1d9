"""Checks a result's physics against the case's tables. It shares no equation with the model that was solved."""

import numpy as np

from gridwright.opf.cases.columns import ISOLATED, Branch, Bus, Gen
from gridwright.opf.cases.tables import MatpowerCase
from gridwright.opf.results import PeriodResult


def physical_violation(case: MatpowerCase, result: PeriodResult) -> float:
    """The worst breach, in p.u., of a bus's balance, a reported flow, a rating or a voltage band."""
    generators, buses, branches, base = result.generators, result.buses, result.branches, case.base_mva
    surplus = -(np.array(buses.demand_mw) + 1j * np.array(buses.demand_mvar or 0.0)) / base
    made = (np.array(generators.p_mw) + 1j * np.array(generators.q_mvar or 0.0)) / base
    np.add.at(surplus, case.bus_rows(case.gen[:, Gen.GEN_BUS]), made)
    if branches is None:
        return float(abs(surplus.sum()))

    closed, live = np.array(branches.closed, dtype=bool), case.bus[:, Bus.BUS_TYPE] != ISOLATED
    branch, va = case.branch[closed], np.radians(buses.va_degrees or 0.0)
    start, end = case.bus_rows(branch[:, :2]).T
    ratio, shift = np.where(branch[:, Branch.TAP] == 0, 1, branch[:, Branch.TAP]), np.radians(branch[:, Branch.SHIFT])
    breaches, shares = [], np.ones((2, len(branch)))  # of the rating, at each end
    if buses.vm_pu is None:
        sent = (va[start] - va[end] - shift) / (branch[:, Branch.BR_X] * ratio)
        powers = [sent, -sent]
        surplus -= case.bus[:, Bus.GS] / base * live
    else:
        vm = np.array(buses.vm_pu)
        voltage = vm * np.exp(1j * va)
        near, far = voltage[start] / (ratio * np.exp(1j * shift)), voltage[end]
        series = (near - far) / (branch[:, Branch.BR_R] + 1j * branch[:, Branch.BR_X])
        charging = 0.5j * branch[:, Branch.BR_B]
        shunts = case.equipment.shunts_pu[closed].T + charging if case.equipment else (charging, charging)
        powers = [near * np.conj(series + shunts[0] * near), far * np.conj(shunts[1] * far - series)]
        if case.equipment:
            at_voltage = np.where(case.equipment.limits_current[closed], vm[[start, end]], 1)
            shares = case.equipment.end_ratings[closed].T * at_voltage
        surplus -= vm**2 * (case.bus[:, Bus.GS] - 1j * case.bus[:, Bus.BS]) / base
        breaches += [(vm - case.bus[:, Bus.VMAX])[live], (case.bus[:, Bus.VMIN] - vm)[live]]

    rated = branch[:, Branch.RATE_A] > 0
    allowed = (case.branch[:, Branch.RATE_A] + np.array(result.details.get("overload_mva", 0.0)))[closed] / base
    reported = (branches.p_from_mw, branches.q_from_mvar), (branches.p_to_mw, branches.q_to_mvar)
    for ends, power, share, (p_mw, q_mvar) in zip((start, end), powers, shares, reported, strict=True):
        np.subtract.at(surplus, ends, power)
        breaches.append(abs(power - (np.array(p_mw) + 1j * np.array(q_mvar or 0.0))[closed] / base))
        breaches.append((abs(power) / share - allowed)[rated])
    return float(np.concatenate([*breaches, abs(surplus.real), abs(surplus.imag)]).max())
