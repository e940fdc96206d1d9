"""`restore` on pandapower's networks with a fault planted. Plain pandapower judges every file."""

import pandapower as pp
import pytest

from support import damage
from support.networks import bundled, scale, solves
from support.repairs import line_to_a_load, repaired

QUICK = [("case14", damage.short_of_reactive_power), ("case14", damage.zero_reactance)]
SLOW = [
    ("case14", damage.collapsed_start),
    ("case14", damage.slack_deleted),
    ("cigre_mv", damage.loads_in_kw),
    ("cigre_mv", damage.remote_plant),
    ("case14", damage.zero_base_voltage),
    ("case30", damage.missing_load),
    ("case39", damage.short_of_reactive_power),
    ("case57", damage.too_few_iterations),
    ("case89pegase", damage.near_zero_impedance),
    ("case118", damage.overloaded),
    ("case118", damage.one_load_in_kw),
    ("case1354pegase", damage.zero_reactance),
    ("mv_oberrhein", damage.lengths_in_metres),
    ("mv_oberrhein", damage.remote_plant),
    ("cigre_hv", damage.capacitance_in_pf),
    ("cigre_lv", damage.overloaded),
]


@pytest.mark.parametrize(("name", "plant"), [*QUICK, *(pytest.param(*each, marks=pytest.mark.slow) for each in SLOW)])
def test_a_planted_cause_is_named_and_mended(name, plant, tmp_path):
    plant(net := bundled(name))
    report, _ = repaired(net, tmp_path, pick=1 if plant in (damage.zero_reactance, damage.missing_load) else None)
    assert (report.solves, report.cause) == (False, damage.PLANTED[plant])


@pytest.mark.slow
def test_the_largest_network_is_mended(tmp_path):
    report, _ = repaired(net := scale(bundled("case9241pegase"), 1.1), tmp_path)
    assert report.cause == "reactive_deficit"
    assert 0.9 < report.loadability < 1
    assert report.shed_mw < (1 - report.loadability) * net.load.p_mw.sum() / 5  # far less than an even cut


@pytest.mark.slow
def test_odd_data_that_does_no_harm_is_not_blamed(tmp_path):
    damage.short_of_reactive_power(net := bundled("case14"))
    net.trafo.loc[0, ["tap_min", "tap_max"]] = 0.0, 0.0  # its position is -1
    report, _ = repaired(net, tmp_path)
    assert [finding.cause for finding in report.findings] == ["reactive_deficit"]
    assert "correct_data" not in {step.action for step in report.plan}


@pytest.mark.slow
def test_a_wrong_unit_in_a_network_that_is_also_stressed_is_undone_exactly(tmp_path):
    damage.loads_in_kw(net := bundled("case300"))  # which fails with Q limits on as it is
    report, mended = repaired(net, tmp_path)
    assert (report.cause, [each.cause for each in report.findings]) == ("bad_data", ["bad_data", "reactive_deficit"])
    assert mended.load.p_mw.to_numpy() == pytest.approx(bundled("case300").load.p_mw.to_numpy())


@pytest.mark.slow
def test_an_island_gets_as_many_ties_as_it_needs_before_any_load_is_shed(tmp_path):
    damage.load_cut_off(net := bundled("cigre_hv"))
    report, _ = repaired(net, tmp_path)
    assert report.cause == "island"
    assert [step.action for step in report.plan].count("reconnect") == 2
    assert report.shed_mw == 0


@pytest.mark.parametrize(("shed_to_secure", "carried_mw"), [(False, 500), (True, 392.3)])
def test_loadability_and_the_shed_are_those_of_the_textbook_line(shed_to_secure, carried_mw, tmp_path):
    report, mended = repaired(line_to_a_load(600), tmp_path, shed_to_secure=shed_to_secure)
    assert (report.cause, report.secure) == ("too_much_load", shed_to_secure)
    assert report.loadability == pytest.approx(500 / 600, abs=1e-3)
    assert report.weak_buses[0].name == "Town"
    assert report.shed_mw == pytest.approx(600 - mended.res_load.p_mw.sum())
    assert 0.99 * carried_mw < 600 - report.shed_mw <= carried_mw


def test_a_control_that_suffices_is_moved_across_its_range_and_nothing_is_shed(tmp_path):
    net = line_to_a_load(520)
    pp.create_shunt(net, 1, q_mvar=-20, step=0, max_step=12, name="Bank")
    report, mended = repaired(net, tmp_path)
    (step,) = report.plan
    assert (step.table, step.names, step.old, report.secure, report.shed_mw) == ("shunt", ("Bank",), 0, True, 0)
    assert 1 < step.new == mended.shunt.step[0] <= 12
    mended.shunt["step"] -= 1
    assert not solves(mended) or mended.res_bus.vm_pu.min() < 0.9


@pytest.mark.slow
def test_a_network_that_is_handed_to_pandapower_is_mended_too(tmp_path):
    net = line_to_a_load(700)
    net.load["const_i_p_percent"] = 20.0
    report, _ = repaired(net, tmp_path)
    assert report.cause == "too_much_load"
    assert "voltage-dependent loads" in report.notes[0]


def test_corrected_data_is_the_cause_even_if_it_is_not_the_only_one(tmp_path):
    damage.short_of_reactive_power(net := bundled("case14"))
    damage.loads_in_kw(net)
    report, _ = repaired(net, tmp_path, pick=1)
    assert (report.cause, [each.cause for each in report.findings]) == ("bad_data", ["bad_data", "reactive_deficit"])
