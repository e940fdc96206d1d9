"""`restore` on bad data: it makes the one plausible correction, or lists several and claims nothing."""

import copy

import numpy as np
import pandapower as pp
import pandapower.networks as pn
import pandas as pd
import pytest

import gridwright
from gridwright.opf.cases.reading import find_case
from support.networks import bundled, saved, scale, solves
from support.repairs import edits, line_to_a_load, repaired

pytestmark = pytest.mark.slow


def voltages(net):
    net = copy.deepcopy(net)
    assert solves(net)
    return net.res_bus.vm_pu.to_numpy()


def matpower_file(name, folder, edit):
    (path := folder / f"{name}.m").write_text(edit(find_case(name).read_text()))
    return path


def test_a_scaling_in_percent_is_blamed_and_the_loads_are_not(tmp_path):
    net = pn.create_cigre_network_mv()
    net.load.scaling *= 100
    report, mended = repaired(net, tmp_path)
    assert (report.cause, edits(report)) == ("bad_data", {("load", "scaling")})
    assert (mended.res_load.p_mw.sum(), report.min_vm_pu) == pytest.approx((44.7, 0.923), rel=1e-3)
    assert "scaling is 100, where 0.4 to 2 is typical" in report.candidates[0].evidence[0]


def test_a_transformer_rating_is_blamed_and_the_loads_are_not(tmp_path):
    net = bundled("cigre_lv")
    net.trafo.sn_mva *= 1e-3
    report, _ = repaired(net, tmp_path)
    assert edits(report) == {("trafo", "sn_mva")}
    assert report.min_vm_pu == pytest.approx(0.912, abs=5e-4)


def test_a_plant_far_too_large_for_its_voltage_level_is_in_kilowatts(tmp_path):
    net = bundled("cigre_lv")
    pp.create_sgen(net, net.load.bus.iloc[-1], p_mw=30)
    report, mended = repaired(net, tmp_path, pick=1)
    assert (report.cause, report.curtailed_mw, mended.sgen.p_mw[0]) == ("bad_data", 0, pytest.approx(0.03))


def test_an_impossible_value_with_several_readings_is_never_offered_as_right(tmp_path):
    net = bundled("example_multivoltage")
    net.trafo.loc[0, "vkr_percent"] = 16.0  # its vk_percent is 8
    report = gridwright.restore(saved(net, tmp_path))
    assert (report.restored, [each.steps[0].new for each in report.candidates]) == (False, [0.16, 0.016, 1.6])


@pytest.mark.parametrize(
    ("table", "column", "value"),
    [
        ("load", "p_mw", np.nan),
        pytest.param("line", "x_ohm_per_km", 0.0, marks=pytest.mark.slow),
        pytest.param("line", "length_km", np.nan, marks=pytest.mark.slow),
        pytest.param("trafo", "vk_percent", 0.0, marks=pytest.mark.slow),
        pytest.param("ext_grid", "vm_pu", np.nan, marks=pytest.mark.slow),
    ],
)
def test_a_stand_in_value_is_used_only_when_picked(table, column, value, cli, tmp_path):
    net = bundled("cigre_mv")
    net[table].loc[0, column] = value
    printed = cli("restore", saved(net, tmp_path), "--out", tmp_path / "out.json").out
    assert ("Candidate 1:" in printed, "Restored" in printed, (tmp_path / "out.json").exists()) == (True, False, False)
    report, _ = repaired(net, tmp_path, pick=1)
    assert [(step.table, step.column, step.is_guess) for step in report.plan] == [(table, column, True)]


def test_a_source_is_added_only_when_picked(tmp_path):
    net = line_to_a_load(100)
    net.ext_grid = net.ext_grid.iloc[:0]
    report = gridwright.restore(saved(net, tmp_path))
    assert (report.cause, report.restored, report.needs_pick) == ("no_slack", False, True)
    assert [step.action for step in repaired(net, tmp_path, pick=1)[0].plan] == ["add_slack"]


def village():
    net = pp.create_empty_network()
    source, buses = pp.create_bus(net, 20), pp.create_buses(net, 5, 0.4)
    pp.create_ext_grid(net, source)
    pp.create_transformer(net, source, buses[0], "0.25 MVA 20/0.4 kV")
    pp.create_lines(net, buses[:-1], buses[1:], [0.08, 0.06, 0.1, 0.05], "NAYY 4x150 SE")
    pp.create_loads(net, buses[1:], [0.02, 0.03, 0.015, 0.025], [0.005, 0.008, 0.004, 0.006])
    return net


@pytest.mark.parametrize(
    ("table", "columns", "factor"),
    [
        ("load", ["p_mw", "q_mvar"], 100),
        pytest.param("line", ["length_km"], 100, marks=pytest.mark.slow),
        pytest.param("line", ["r_ohm_per_km"], 100, marks=pytest.mark.slow),
        pytest.param("trafo", ["sn_mva"], 0.01, marks=pytest.mark.slow),
    ],
)
def test_a_factor_that_is_no_unit_is_listed_beside_the_unit(table, columns, factor, tmp_path):
    original = voltages(net := village())
    net[table][columns] *= factor
    report = gridwright.restore(saved(net, tmp_path))
    assert (report.restored, report.needs_pick) == (False, True)
    assert pytest.approx(original.min(), abs=1e-6) in [each.min_vm_pu for each in report.candidates]


@pytest.mark.parametrize(
    "name",
    ["case14", *(pytest.param(each, marks=pytest.mark.slow) for each in ("case39", "case57", "mv_oberrhein"))],
)
def test_a_capacitance_a_hundred_times_too_large_is_not_divided_by_a_thousand(name, tmp_path):
    original = (net := bundled(name)).line.c_nf_per_km.to_numpy().copy()
    net.line.c_nf_per_km *= 100
    report = gridwright.restore(saved(net, tmp_path))
    assert (report.restored, report.needs_pick) == (False, True)
    factors = [[(step.factor, len(step.ids)) for step in each.steps] for each in report.candidates]
    _, mended = repaired(net, tmp_path, pick=1 + factors.index([(0.01, len(original))]))
    assert mended.line.c_nf_per_km.to_numpy() == pytest.approx(original)


@pytest.mark.parametrize(
    ("name", "table", "columns"),
    [
        ("case57", "line", ["x_ohm_per_km"]),  # its true voltages are poor, and a tenth of the reactance mends them
        ("case300", "load", ["q_mvar"]),  # it does not solve with Q limits even when it is right
        ("case89pegase", "gen", ["p_mw"]),  # a tenth of its true values is the more typical
        ("case118", "line", ["r_ohm_per_km", "x_ohm_per_km"]),  # its base impedance is near 100 ohms
        ("case14", "load", ["p_mw", "q_mvar"]),  # a hundred times its loads is still typical
    ],
)
def test_a_slip_of_a_hundred_is_listed_though_another_factor_looks_better(name, table, columns, tmp_path):
    (net := bundled(name))[table][columns] *= 100
    report = gridwright.restore(saved(net, tmp_path))
    assert (report.restored, report.needs_pick) == (False, True)
    right = [(table, column, 0.01, len(net[table])) for column in columns]
    assert right in [[(s.table, s.column, s.factor, len(s.ids)) for s in each.steps] for each in report.candidates]


def test_a_percentage_ten_times_too_large_is_not_divided_by_a_hundred(tmp_path):
    (net := bundled("case39")).trafo.vk_percent *= 10
    report = gridwright.restore(saved(net, tmp_path))
    assert (report.restored, report.needs_pick) == (False, True)


def test_a_branch_without_impedance_stays_a_tie(tmp_path):
    path = matpower_file("case30", tmp_path, lambda text: text + "\nmpc.branch(5, 3:4) = 0; mpc.branch(9, 3:4) = 0;\n")
    report, mended = repaired(path, tmp_path)
    assert (report.cause, edits(report)) == ("bad_data", {("line", "x_ohm_per_km")})
    assert mended.res_line.p_from_mw[5] == pytest.approx(23.79, abs=0.01)  # MATPOWER's, with a tiny reactance


@pytest.mark.parametrize("left_out", [["/ (Vbase^2 / Sbase)"], ["/ 1e3"], ["/ (Vbase^2 / Sbase)", "/ 1e3"]])
def test_a_feeder_whose_ohms_or_kilowatts_were_never_converted(left_out, tmp_path):
    def unconverted(text):
        for conversion in left_out:
            assert conversion in text
            text = text.replace(conversion, "")
        return text

    report, _ = repaired(matpower_file("case33bw", tmp_path, unconverted), tmp_path)
    assert (report.cause, report.shed_mw) == ("bad_data", 0)
    assert report.min_vm_pu == pytest.approx(0.9131, abs=1e-4)  # Baran and Wu's figure


def meshed_feeders(*shifts):
    net = pn.create_cigre_network_mv()
    net.switch.closed, net.trafo.shift_degree = True, shifts
    return net


def test_a_rare_vector_group_in_a_loop_is_blamed(tmp_path):
    report, mended = repaired(meshed_feeders(30.0, 210.0), tmp_path)
    assert (report.solves, report.cause, mended.trafo.shift_degree.tolist()) == (False, "bad_data", [30, 30])
    assert report.min_vm_pu == pytest.approx(0.958, abs=5e-4)


def test_two_plausible_corrections_are_listed_and_nothing_is_written_until_one_is_picked(cli, tmp_path):
    path, out = saved(meshed_feeders(330.0, 150.0), tmp_path), tmp_path / "out.json"
    report = cli("restore", path, "--out", out, "--json").json
    assert (report["restored"], report["secure"], report["plan"], out.exists()) == (False, False, [], False)
    assert [[(s["ids"], s["new"]) for s in each["steps"]] for each in report["candidates"]] == [
        [([0], 150)],
        [([1], 330)],
    ]
    printed = cli("restore", path).out
    assert "Candidate 2:" in printed
    assert "180 degrees apart" in printed
    assert "Restored" not in printed

    assert "Restored" in cli("restore", path, "--out", out, "--pick", 2).out
    assert pp.from_json(out).trafo.shift_degree.tolist() == [330, 330]
    refused = cli("restore", path, "--pick", 3)
    assert (refused.code, "has 2 candidates" in refused.err) == (2, True)


def test_a_load_that_may_be_right_is_neither_corrected_nor_shed_unasked(tmp_path):
    net = pn.create_cigre_network_mv()
    net.load["sn_mva"] = np.nan
    net.load.loc[net.load.p_mw.idxmin(), ["p_mw", "q_mvar"]] *= 1000  # 34 MW on a feeder of 5 MVA
    report = gridwright.restore(saved(net, tmp_path))
    assert (report.restored, report.candidates[-1].steps) == (False, [])
    assert repaired(net, tmp_path, pick=1)[0].min_vm_pu == pytest.approx(0.923, abs=5e-4)
    taken_as_right, _ = repaired(net, tmp_path, pick=len(report.candidates))
    assert (taken_as_right.cause, taken_as_right.shed_mw > 0) == ("too_much_load", True)


@pytest.mark.parametrize("stored_pu", [0.1, 0.6])
def test_the_lower_of_two_solutions_is_a_bad_start(stored_pu, tmp_path):
    """The line's two solutions are sqrt((1 +- sqrt(1 - (P/500)^2)) / 2)."""
    p_mw = 1000 * stored_pu * np.sqrt(1 - stored_pu**2)
    net = line_to_a_load(p_mw)
    assert solves(net)
    net.res_bus.loc[1, ["vm_pu", "va_degree"]] = stored_pu, -np.degrees(np.arccos(stored_pu))
    net.user_pf_options = {"init": "results"}
    lower = copy.deepcopy(net)
    assert solves(lower)
    assert lower.res_bus.vm_pu[1] == pytest.approx(stored_pu)
    report, _ = repaired(net, tmp_path)
    assert (report.solves, report.cause, report.shed_mw) == (False, "bad_start", 0)
    assert report.min_vm_pu == pytest.approx(np.sqrt(1 - stored_pu**2))


def test_a_column_of_dates_does_no_harm(tmp_path):
    net = bundled("case9")
    net.line["built"] = pd.Timestamp(1987, 6, 5)
    assert repaired(net, tmp_path)[0].solves


def test_a_value_far_out_of_range_is_pointed_out_even_if_the_network_solves(tmp_path):
    net = bundled("cigre_mv")
    net.trafo.loc[1, "sn_mva"] = 25_000.0
    report, _ = repaired(net, tmp_path)
    assert (report.solves, report.plan) == (True, [])
    assert any("trafo 1" in note and "sn_mva is 2.5e+04" in note for note in report.notes)


@pytest.mark.parametrize("name", ["case14", "case57", "case89pegase", "cigre_mv", "example_multivoltage"])
def test_stress_is_not_taken_for_a_wrong_unit(name, tmp_path):
    loadability = gridwright.restore(saved(bundled(name), tmp_path)).loadability
    report = gridwright.restore(saved(scale(bundled(name), 2 * loadability), tmp_path))
    assert (report.solves, report.candidates) == (False, [])


def planted_errors(net, rng):
    """For each numeric column, a copy of the network with one wrong unit in it, in one row or in all."""
    for table in ("bus", "line", "trafo", "trafo3w", "load", "sgen", "gen", "storage", "shunt", "ext_grid"):
        for column, values in net[table].select_dtypes("float").items():
            if len(rows := values.index[values.abs() > 0]):
                factors = (100, 0.01) if column.endswith(("_percent", "_pu", "scaling")) else (1000, 0.001)
                rows = [rng.choice(rows)] if rng.random() < 0.4 else rows
                # Most errors in one direction do no harm, so the other is tried too.
                for factor in rng.permutation(factors):
                    wrong = copy.deepcopy(net)
                    wrong[table].loc[rows, column] *= factor
                    if not (
                        solves(tried := copy.deepcopy(wrong)) and tried.res_bus.vm_pu.dropna().between(0.5, 1.5).all()
                    ):
                        yield table, column, wrong
                        break


@pytest.mark.parametrize("name", ["cigre_mv", "cigre_lv", "case14", "case39"])
def test_a_wrong_unit_in_any_column_is_undone_or_listed(name, tmp_path):
    original, n_undone = voltages(net := bundled(name)), 0
    for table, column, wrong in planted_errors(net, np.random.default_rng(14)):
        (out := tmp_path / "out.json").unlink(missing_ok=True)
        report = gridwright.restore(saved(wrong, tmp_path), out=out)
        if report.restored:
            assert voltages(pp.from_json(out)) == pytest.approx(original, abs=1e-6), (table, column)
            n_undone += 1
        else:
            assert (table, column) in {(s.table, s.column) for each in report.candidates for s in each.steps}
            assert (report.plan, out.exists()) == ([], False)
    assert n_undone >= 8
