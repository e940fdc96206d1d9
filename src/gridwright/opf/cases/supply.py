"""Which part of a pandapower network is energised, once its patches have been applied."""

from dataclasses import replace

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from gridwright.errors import InputError
from gridwright.opf.cases.columns import ISOLATED, PQ, REF, Branch, Bus, Gen
from gridwright.opf.cases.equipment import Equipment, Flags, Floats, Ints, Names
from gridwright.opf.cases.tables import MatpowerCase
from gridwright.opf.notes import Notes


def energised(case: MatpowerCase, notes: Notes) -> MatpowerCase:
    """The case with all that no slack reaches switched off, as pandapower does.

    Load that is cut off stays in the case, so that it is either shed or makes the problem infeasible.
    """
    if (equipment := case.equipment) is None:
        return case
    bus, gen, branch, fixed = case.bus.copy(), case.gen.copy(), case.branch.copy(), equipment.fixed
    at, ends = case.bus_rows(gen[:, Gen.GEN_BUS]), case.bus_rows(branch[:, :2])
    in_service, running = bus[:, Bus.BUS_TYPE] != ISOLATED, gen[:, Gen.GEN_STATUS] > 0
    closed = (branch[:, Branch.BR_STATUS] != 0) & in_service[ends].all(axis=1)
    if not (slacks := running & equipment.is_slack & in_service[at]).any():
        raise InputError(f"{case.name} has no slack in service. Add an ext_grid, or set slack=True on a gen.")
    island = connected_components(coo_matrix((np.ones(closed.sum()), ends[closed].T), (len(bus),) * 2), False)[1]
    supplied = np.isin(island, island[at[slacks]])

    whole = running & (equipment.units.among("dcline") | ~equipment.is_internal("gen"))
    cut_off = [fixed.names[fixed.in_service & ~supplied[fixed.bus]], equipment.units[whole & ~supplied[at]]]
    if names := Names.joined(cut_off).listed():
        load_mw = bus[~supplied, Bus.PD].sum()
        notes.warn(f"No ext_grid or slack gen reaches {names}, with {load_mw:g} MW of load in all.")
    for message in equipment.warnings:
        notes.warn(message)

    # A controllable load that is cut off stays too, as it may have a least power.
    waiting = running & equipment.units.among("load") & ~supplied[at]
    running = (running & supplied[at]) | waiting
    lines = equipment.dc_lines
    running[lines.from_rows] = running[lines.to_rows] = running[lines.from_rows] & running[lines.to_rows]
    gen[:, Gen.GEN_STATUS] = running
    gen[waiting, Gen.QMIN] = gen[waiting, Gen.QMAX] = 0
    branch[:, Branch.BR_STATUS] = closed & supplied[ends[:, 0]]

    has_load = (bus[:, [Bus.PD, Bus.QD]] != 0).any(axis=1)
    has_load[fixed.bus[fixed.is_load & fixed.in_service]] = has_load[at[waiting]] = True
    bus[:, Bus.BUS_TYPE] = np.where(supplied | (in_service & has_load), PQ, ISOLATED)
    bus[at[slacks & equipment.holds_angle], Bus.BUS_TYPE] = REF
    _hold_voltages(case.name, equipment, bus, at, gen[:, Gen.VG], running)
    bus[:, [Bus.GS, Bus.BS, Bus.VM, Bus.VA, Bus.VMIN, Bus.VMAX]] *= supplied[:, None]
    return replace(case, bus=bus, gen=gen, branch=branch, equipment=replace(equipment, supplied=supplied))


def _hold_voltages(name: str, equipment: Equipment, bus: Floats, at: Ints, vm_pu: Floats, running: Flags) -> None:
    """A unit holds its bus at its setpoint for as long as it runs, unless a patch has changed that bus's limits."""
    untouched = (bus[:, [Bus.VMIN, Bus.VMAX]] == equipment.held_pu[:, None]).all(axis=1)
    bus[untouched, Bus.VMIN], bus[untouched, Bus.VMAX] = equipment.band_pu[untouched].T
    holding = running & equipment.holds_voltage & (untouched | np.isnan(equipment.held_pu))[at]
    bus[at[holding], Bus.VMIN] = bus[at[holding], Bus.VMAX] = vm_pu[holding]
    if (differing := holding & ~np.isclose(bus[at, Bus.VMAX], vm_pu)).any():
        rivals = equipment.units[holding & (at == at[differing][0])]
        raise InputError(f"{name}: {rivals.listed()} hold one bus at different voltages. Give them the same vm_pu.")
