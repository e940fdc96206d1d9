"""Converts a pandapower network to a case. docs/opf-pandapower.md says how each column is read."""

from dataclasses import replace
from typing import Any

import numpy as np

from gridwright.errors import InputError
from gridwright.opf.cases import pandapower_tables, pandapower_units
from gridwright.opf.cases.columns import Bus, Gen
from gridwright.opf.cases.equipment import Equipment
from gridwright.opf.cases.pandapower_branches import buses_and_branches
from gridwright.opf.cases.pandapower_tables import NetTable
from gridwright.opf.cases.tables import MatpowerCase, case_from_fields


def case_from_net(net: Any, name: str) -> MatpowerCase:
    """Bus numbers are the indices of net.bus. Buses that closed switches join take the lowest."""
    try:
        return _case(net, name)
    except ValueError as error:
        raise InputError(f"{name}: {error}.") from error


def _case(net: Any, name: str) -> MatpowerCase:
    if not len(net.bus):
        raise ValueError("net.bus is empty")
    pandapower_tables.refuse_what_we_cannot_model(net)
    bus, branch, wiring, xward_rows = buses_and_branches(net)
    units, assumed, dc_lines = pandapower_units.units(net, wiring.bus_rows, xward_rows)
    fixed = pandapower_units.fixed(net, wiring.bus_rows)
    capability, refusals = pandapower_units.capability(net, units.names)
    gen, at = units.gen, units.gen[:, Gen.GEN_BUS].astype(np.int64)
    gen[:, Gen.GEN_BUS] = bus[at, Bus.BUS_I]
    for column, power in zip((Bus.PD, Bus.QD), fixed.power().T, strict=True):
        bus[:, column] = np.bincount(fixed.bus, power * fixed.is_load, len(bus))

    gens, grids = NetTable(net, "gen"), NetTable(net, "ext_grid")
    gen_buses = at[units.names.among("gen")][gens.in_service]
    np.fmax.at(bus[:, Bus.VMIN], gen_buses, gens.numbers("min_vm_pu")[gens.in_service])
    np.fmin.at(bus[:, Bus.VMAX], gen_buses, gens.numbers("max_vm_pu")[gens.in_service])
    band_pu, held_pu = bus[:, [Bus.VMIN, Bus.VMAX]], np.full(len(bus), np.nan)
    running = gen[:, Gen.GEN_STATUS] > 0
    bus[at[running], Bus.VM] = gen[running, Gen.VG]
    holding = running & units.holds_voltage
    held_pu[at[holding]] = bus[at[holding], Bus.VMIN] = bus[at[holding], Bus.VMAX] = gen[holding, Gen.VG]
    if net.user_pf_options.get("calculate_voltage_angles", True):
        for some in (~grids.in_service, grids.in_service):  # at a shared bus, the one in service decides
            bus[at[: len(grids)][some], Bus.VA] = grids.numbers("va_degree", 0.0)[some]

    equipment = Equipment(
        **vars(wiring),
        band_pu=band_pu,
        held_pu=held_pu,
        supplied=np.ones(len(bus), dtype=bool),
        units=units.names,
        is_slack=units.is_slack,
        is_dispatched=units.is_dispatched,
        holds_voltage=units.holds_voltage,
        holds_angle=units.holds_angle,
        unscaled_mw=units.unscaled_mw,
        scaling=units.scaling,
        capability=capability,
        assumed=tuple(each for each in assumed if len(each.rows)),
        fixed=fixed,
        storage=pandapower_units.storage(net),
        dc_lines=dc_lines,
        warnings=tuple(pandapower_tables.left_out(net)),
        ac_refusals=(*pandapower_tables.voltage_dependent_loads(net), *refusals),
    )
    fields = {"version": "2", "baseMVA": net.sn_mva, "bus": bus, "gen": gen, "branch": branch}
    fields["gencost"] = pandapower_units.costs(net, units.names)
    return replace(case_from_fields(fields, name, name), equipment=equipment)
