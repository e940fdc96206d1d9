"""Faults to plant in a network. Each function edits the net, and `PLANTED` gives the cause that it should be named."""

import pandapower as pp
from pandapower.topology import calc_distance_to_bus, unsupplied_buses

from support.networks import scale, solves


def _a_line(net):
    lines = net.line.index[net.line.in_service].difference(net.switch.element[~net.switch.closed])
    return lines[len(lines) // 2]


def _a_load(net):
    return net.load.p_mw.idxmax()


def _grow_until_it_fails(net, grow, **options):
    for _ in range(40):
        grow()
        if not any(solves(net, max_iteration=30, init=start, **options) for start in ("dc", "flat")):
            return
    raise AssertionError("the network never failed")


def slack_off(net):
    net.ext_grid["in_service"] = False


def slack_deleted(net):
    net.ext_grid = net.ext_grid.iloc[:0]


def load_cut_off(net):
    bus = net.load.bus[~net.load.bus.isin(net.ext_grid.bus)].iloc[-1]
    for table, ends in (("line", ["from_bus", "to_bus"]), ("trafo", ["hv_bus", "lv_bus"])):
        net[table].loc[(net[table][ends] == bus).any(axis=1), "in_service"] = False
    assert bus in unsupplied_buses(net)


def zero_reactance(net):
    net.line.loc[_a_line(net), "x_ohm_per_km"] = 0.0


def near_zero_impedance(net):
    net.line.loc[_a_line(net), ["r_ohm_per_km", "x_ohm_per_km"]] = 1e-13


def zero_base_voltage(net):
    net.bus.loc[net.line.from_bus[_a_line(net)], "vn_kv"] = 0.0


def vkr_above_vk(net):
    net.trafo.loc[net.trafo.index[0], "vkr_percent"] = 2 * net.trafo.vk_percent.iloc[0]


def loads_in_kw(net):
    scale(net, 1000, ["load"])


def one_load_in_kw(net):
    net.load.loc[_a_load(net), ["p_mw", "q_mvar"]] *= 1000


def lengths_in_metres(net):
    net.line["length_km"] *= 1000


def capacitance_in_pf(net):
    net.line["c_nf_per_km"] *= 1000


def missing_load(net):
    net.load.loc[_a_load(net), "p_mw"] = float("nan")


def collapsed_start(net):
    assert solves(net, enforce_q_lims=False)
    net.res_bus["vm_pu"], net.res_bus["va_degree"] = 0.05, [170.0 * (-1) ** n for n in range(len(net.bus))]
    pp.set_user_pf_options(net, init="results")


def too_few_iterations(net):
    pp.set_user_pf_options(net, max_iteration=1)


def short_of_reactive_power(net):
    _grow_until_it_fails(net, lambda: scale(net, 1.04))
    assert solves(net, enforce_q_lims=False)


def overloaded(net):
    _grow_until_it_fails(net, lambda: scale(net, 1.3, ["load", "gen"]), enforce_q_lims=False)


def remote_plant(net):
    bus = calc_distance_to_bus(net, net.ext_grid.bus.iloc[0], weight=None).drop(net.gen.bus, errors="ignore").idxmax()
    plant = pp.create_sgen(net, bus, p_mw=net.load.p_mw.sum() / 8, name="wind farm")

    def grow():
        net.sgen.loc[plant, "p_mw"] *= 1.5

    _grow_until_it_fails(net, grow, enforce_q_lims=False)


PLANTED = {
    **dict.fromkeys([slack_off, slack_deleted], "no_slack"),
    load_cut_off: "island",
    **dict.fromkeys([zero_reactance, near_zero_impedance, zero_base_voltage, vkr_above_vk, missing_load], "bad_data"),
    **dict.fromkeys([loads_in_kw, one_load_in_kw, lengths_in_metres, capacitance_in_pf], "bad_data"),
    **dict.fromkeys([collapsed_start, too_few_iterations], "bad_start"),
    short_of_reactive_power: "reactive_deficit",
    overloaded: "too_much_load",
    remote_plant: "too_much_generation",
}
