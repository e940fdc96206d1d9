"""A plan follows an operator's order: controls, ties, redispatch, and last and least, shedding."""

import pandapower as pp
import pandapower.networks as pn
import pytest

import gridwright
from gridwright.errors import InputError
from gridwright.grid import solvers
from gridwright.grid.loadability import find_nose
from gridwright.network_files import read_network
from gridwright.tasks.restore.corpus import open_corpus
from support import needs
from support.networks import bundled, saved, scale, solves
from support.repairs import edits, line_to_a_load, repaired

pytestmark = pytest.mark.slow


def actions(report):
    return list(dict.fromkeys(step.action for step in report.plan))


def substation():
    """Two transformers on one busbar, whose feeder sags below 0.90 pu."""
    net = pp.create_empty_network()
    grid, busbar, end = pp.create_buses(net, 3, [110, 20, 20])
    pp.create_ext_grid(net, grid)
    pp.create_transformer(net, grid, busbar, "40 MVA 110/20 kV", name="T1")
    pp.create_transformer(net, grid, busbar, "40 MVA 110/20 kV", name="T2")
    pp.create_line(net, busbar, end, 12, "NA2XS2Y 1x240 RM/25 12/20 kV")
    pp.create_loads(net, [busbar, end], [48, 9], [34, 5])
    assert solves(net)
    assert net.res_bus.vm_pu.min() < 0.9
    return net


@pytest.mark.parametrize("second_step_percent", [1.5, 0.75])
def test_parallel_transformers_keep_one_ratio(second_step_percent, tmp_path):
    net = substation()
    net.trafo.loc[1, "tap_step_percent"] = second_step_percent
    report, mended = repaired(net, tmp_path, plan=True)
    assert (report.secure, edits(report)) == (True, {("trafo", "tap_pos")})
    assert mended.res_trafo.q_hv_mvar[0] == pytest.approx(mended.res_trafo.q_hv_mvar[1])


def test_a_locked_transformer_holds_the_one_beside_it(tmp_path):
    report, _ = repaired(substation(), tmp_path, plan=True, lock=["trafo:T2"])
    assert (report.plan, report.secure) == ([], False)


def test_taps_without_a_type_are_named_with_what_they_would_do(tmp_path):
    typed, mended = repaired(net := substation(), tmp_path, plan=True)
    net.trafo.tap_changer_type = None
    report, _ = repaired(net, tmp_path, plan=True)
    (note,) = report.notes
    assert report.plan == []
    assert "no tap_changer_type" in note
    assert f"tap_pos 0 -> {mended.trafo.tap_pos[0]:g}" in note
    assert f"span {typed.min_vm_pu:.3f}" in note


def test_a_line_that_is_out_stays_out_while_ties_can_supply_its_load(tmp_path):
    net = pn.create_cigre_network_mv()
    net.line.loc[3, "in_service"] = False
    report, _ = repaired(net, tmp_path)
    # Switch 1 alone, or with switch 2, supplies all load but leaves a transformer at 101%.
    assert sorted((step.table, *step.ids) for step in report.plan) == [("switch", 1), ("switch", 4)]
    assert (report.secure, report.shed_mw, report.min_vm_pu) == (True, 0, pytest.approx(0.9517, abs=1e-4))
    assert edits(repaired(net, tmp_path, lock=["switch"])[0]) == {("line", "in_service")}
    stranded, _ = repaired(net, tmp_path, lock=["switch", "line:3"])
    assert stranded.shed_mw == pytest.approx(net.load.p_mw[net.load.bus.isin([5, 6])].sum())


@pytest.mark.parametrize(("max_p_mw", "edit"), [(120, ("gen", "slack")), (80, ("ext_grid", "in_service"))])
def test_a_source_that_is_out_stays_out_while_generators_can_cover_the_load(max_p_mw, edit, tmp_path):
    net = line_to_a_load(100)
    net.ext_grid.in_service = False
    pp.create_gen(net, 1, 50, max_p_mw=max_p_mw)
    assert edits(repaired(net, tmp_path)[0]) == {edit}


def town_with_every_means():
    """700 MW behind a line that carries 392 MW at 0.90 pu."""
    net = line_to_a_load(700)
    tie = pp.create_line_from_parameters(net, 0, 1, 1, 0, 10, 0, 9)
    pp.create_switch(net, 1, tie, "l", closed=False)
    pp.create_sgen(net, 1, 0, controllable=True, min_p_mw=0, max_p_mw=400, min_q_mvar=0, max_q_mvar=0)
    return net


@pytest.mark.parametrize(
    ("lock", "expected"),
    [([], ["close_tie"]), (["line:1"], ["redispatch"]), (["switch:0", "sgen"], ["shed_load"])],
)
def test_each_means_is_used_only_when_the_earlier_ones_fail(lock, expected, tmp_path):
    report, mended = repaired(town_with_every_means(), tmp_path, lock=lock)
    assert actions(report) == expected
    assert mended.sgen.p_mw[0] == pytest.approx((700 - 392.3) * (expected == ["redispatch"]), abs=2)
    assert report.shed_mw == pytest.approx(200 * (expected == ["shed_load"]), abs=5)


def test_a_dc_line_takes_more_before_load_is_shed(tmp_path):
    net = line_to_a_load(700)
    no_q = dict.fromkeys(("min_q_from_mvar", "max_q_from_mvar", "min_q_to_mvar", "max_q_to_mvar"), 0.0)
    pp.create_dcline(net, 0, 1, 10, 0, 0, 1.0, 1.0, max_p_mw=400, **no_q)
    report, mended = repaired(net, tmp_path)
    assert (report.shed_mw, mended.dcline.p_mw[0]) == (0, pytest.approx(700 - 392.3, abs=2))


def test_a_battery_charges_less_and_no_customer_is_cut(tmp_path):
    net = bundled("case14")
    pp.create_storage(net, net.bus.index[-1], p_mw=200, max_e_mwh=400)
    report, mended = repaired(net, tmp_path)
    assert (report.solves, report.shed_mw) == (False, 0)
    assert mended.res_load.p_mw.sum() == pytest.approx(259)
    assert 0 <= mended.res_storage.p_mw[0] < 200


def test_a_locked_load_is_served_in_full(tmp_path):
    net = line_to_a_load(300)
    pp.create_load(net, 1, 300, 10, name="Hospital")
    _, mended = repaired(net, tmp_path, lock="load:Hospital")
    assert mended.res_load.p_mw[1] == 300 > mended.res_load.p_mw[0]


@pytest.mark.parametrize(("lock", "message"), [("pump:1", "tables are bus, load"), ("load:7", "no load has the id")])
def test_a_lock_on_nothing_is_refused(lock, message, tmp_path):
    with pytest.raises(InputError, match=message):
        gridwright.restore(saved(line_to_a_load(1), tmp_path), lock=[lock])


@pytest.mark.parametrize(("table", "column", "value"), [("line", "max_i_ka", 0.5), ("ext_grid", "max_p_mw", 90.0)])
def test_an_overloaded_branch_or_slack_is_not_secure(table, column, value, tmp_path):
    net = line_to_a_load(100)
    assert repaired(net, tmp_path)[0].secure
    net[table][column] = value
    report, _ = repaired(net, tmp_path)
    assert (report.solves, report.secure, report.min_vm_pu > 0.99) == (True, False, True)
    cut, _ = repaired(net, tmp_path, shed_to_secure=True)
    assert (cut.secure, cut.shed_mw) == (True, pytest.approx(10 if table == "ext_grid" else 13.7, abs=0.3))


def test_a_reactive_deficit_is_named_on_a_network_with_an_svc(tmp_path):
    net = scale(bundled("case14"), 1.9)
    pp.create_svc(net, 13, x_l_ohm=1, x_cvar_ohm=-10, set_vm_pu=1.0, thyristor_firing_angle_degree=145)
    assert solves(net, enforce_q_lims=False, init="flat")
    assert gridwright.restore(saved(net, tmp_path)).cause == "reactive_deficit"


PGLIB = "3_lmbd 5_pjm 14_ieee 24_ieee_rts 30_ieee 57_ieee 89_pegase 118_ieee 300_ieee 500_goc 1354_pegase 2869_pegase"


@pytest.mark.parametrize("name", PGLIB.split())
def test_nothing_is_shed_on_a_case_that_has_a_feasible_opf(name, tmp_path):
    path = needs.shared(f"data/pglib/pglib_opf_case{name}.m")
    report, mended = repaired(path, tmp_path)
    assert (report.shed_mw, report.candidates) == (0, [])
    assert mended.res_load.p_mw.sum() == pytest.approx(read_network(path).net.load.p_mw.sum())


def test_idle_plant_is_dispatched_and_nothing_is_shed(tmp_path):
    net = bundled("case39")
    net.gen.p_mw = net.gen.max_p_mw / 2
    report, mended = repaired(net, tmp_path)
    assert (report.solves, report.secure, report.shed_mw) == (False, True, 0)
    assert (mended.gen.p_mw <= net.gen.max_p_mw + 1e-3).all()


def test_loadability_on_load_alone_is_the_tasks(tmp_path):
    state = open_corpus("ieee118").scenarios["G0002"].grid
    net = pp.from_json_string(state.network.text)
    for quantity, index, value in state.changes:
        table, column = quantity.split(".")
        net[table].at[index, column] = value
    report = gridwright.restore(saved(net, tmp_path))
    assert report.load_only_loadability == pytest.approx(
        find_nose(solvers.fast_power_flow_of(state)).load_scale, abs=1e-4
    )
    assert (report.load_only_loadability, report.loadability) == pytest.approx((0.9836, 0.9673), abs=5e-4)
