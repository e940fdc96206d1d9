"""`opf120`, and the code that is written for a specification."""

from collections import Counter

import pytest
from pytest import approx

from gridwright.opf.catalogue import CATALOGUE
from gridwright.opf.solving import solve
from gridwright.tasks.opf.corpus import arguments_of, as_answer, open_corpus
from gridwright.tasks.opf.generation.matpower_code import WRITTEN, matpower_code
from gridwright.tasks.opf.generation.rewriting import numbers_in
from support.octave import run_matpower
from support.opf_cases import named, patch, specify
from support.opf_samples import numbers_of

SAMPLES = open_corpus("opf120").samples


def names_in(sample):
    return {entry.name for entry in sample.specification.structural_modification.entries}


def test_it_has_thirty_a_level_and_the_whole_catalogue():
    assert Counter(sample.level for sample in SAMPLES) == {1: 30, 2: 30, 3: 30, 4: 30}
    assert set().union(*map(names_in, SAMPLES)) == set(CATALOGUE) - {"generation_cost"}
    for sample in SAMPLES:
        assert (names_in(sample) != {"ACOPF"}) == (sample.level >= 3)
        patches = sample.specification.parameter_modifications
        assert {bool(each.direction) for each in patches} == {sample.is_directional}
        assert sample.matpower_code == matpower_code(sample.specification)
        assert bool(sample.matpower_code) == (names_in(sample) <= set(WRITTEN))


def test_each_request_states_every_number_of_its_answer_and_no_test_value():
    for sample in SAMPLES:
        stated = {round(number, 10) for number in numbers_in(sample.request)}
        for number in numbers_of(as_answer(sample.specification)):
            as_said = {number, -number, 100 * number, abs(100 * number - 100)}  # the last two are percentages
            assert stated & {round(each, 10) for each in as_said}, (sample.id, number)
        if sample.level == 2:
            patches, settings = sample.specification.parameter_modifications, sample.specification.solving_requirements
            assert stated == {settings.opf_violation, *(bus for each in patches for bus in each.buses)}


@pytest.mark.slow
def test_its_labels_hold_and_no_change_can_be_left_out(cli):
    assert cli("verify", "opf120", "--quick", "--json").json["problems"] == {}


def in_octave(programs, folder):
    """The optimum of each piece of code under its arguments, from one Octave process."""
    calls = []
    for number, (code, arguments) in enumerate(programs, 1):
        header = "" if arguments else "function results = run_opf()\n"
        (folder / f"case_{number}.m").write_text((header + code).replace("run_opf", f"case_{number}"))
        calls.append(f"r = case_{number}({', '.join(map(repr, arguments.values()))});")
        calls.append(f"out.f({number}) = r.f; out.success({number}) = r.success;")
    out = run_matpower("\n".join(calls), folder)
    return [f if success else None for f, success in zip(out["f"], out["success"], strict=True)]


@pytest.mark.slow
def test_matpower_agrees_on_every_case_that_has_code(tmp_path):
    runs = {
        (sample.id, strategy): (sample.matpower_code, arguments_of(instance), label)
        for sample in SAMPLES
        for strategy, (instance, label) in enumerate(zip(sample.instances, sample.objectives, strict=True))
        if sample.matpower_code
    }
    assert len(runs) >= 130
    found = dict(zip(runs, in_octave([run[:2] for run in runs.values()], tmp_path), strict=True))
    assert found == approx({key: label for key, (*_, label) in runs.items()}, rel=1e-5)


def test_matpower_agrees_on_what_the_sampler_never_draws(tmp_path):
    weak = [patch("gen", "all", "PMAX", 140)]
    reserves = [
        named("regulation_up_reserve", R_RU_MW=30, buses=[2], RUmax_MW=50),
        named("spinning_reserve", R_SP_MW=60, SPmax_MW={1: 10, 3: 45}),
    ]
    one_circuit = {"component": "branch", "fbus": 21, "tbus": 15, "row": 26, "target_parameter": "BR_STATUS"}
    secure = named("N-1", rating="RATE_B", rating_factor=0.8, contingencies=[(21, 15), (7, 8), (14, 16)])
    specifications = [
        specify("case9", "DCOPF", named("RRC", regulation_up_price=[3, 1, 2], spinning_price=2), reserves, weak),
        specify("case9", "ACOPF", named("RGC", c_Q=[0.2, 0, 0.05], linear=1, q_unit="MVAr", weight=2)),
        specify("case9", "ACOPF", named("PLC", op="replace", price=50)),
        specify("case9", "ACOPF", [named("generation_cost", weight=0.5), named("VDP", beta={5: 9e3}, Vref={5: 0.97})]),
        specify("case9", "ED", named("RPR", up_cost=[5, 7, 9], down_cost=4, reference_MW={2: 90})),
        specify("case9", "DCOPF", named("EEC", linear=0.5, quadratic={2: 0.1}), named("reserve_limit", up_MW={3: 5})),
        specify("case14", "ACOPF", named("RRI", price=2), patches=[patch("gen", 3, "GEN_STATUS", 0)]),
        specify(
            "case24_ieee_rts",
            "DCOPF",
            constraints=secure,
            patches=[one_circuit | {"operation": "Set", "value": 0}, patch("branch", (9, 11), "SHIFT", 3)],
        ),
    ]
    found = in_octave([(matpower_code(each), {}) for each in specifications], tmp_path)
    assert found == approx([solve(each).objective for each in specifications], rel=1e-5)


def test_a_name_never_becomes_code():
    assert "loadcase('a''); exit(''')" in matpower_code(specify("a'); exit('"))
    assert matpower_code(specify("case9\nexit")) is None
    hostile = {"component": "bus", "bus_id": 5, "target_parameter": "PD", "direction": "Increase", "name": "x); exit(1"}
    assert matpower_code(specify("case9", patches=[hostile])) is None


def test_a_parameter_that_the_code_cannot_follow_gives_no_code():
    assert matpower_code(specify("case9", objective=named("EEC", linear=1, exp_scale=2))) is None
