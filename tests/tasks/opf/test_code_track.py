"""The code here is written out, so these tests do not lean on our own writer of MATPOWER code."""

import pytest

from gridwright.isolation.confined import run_confined
from gridwright.tasks.opf.corpus import Sample, open_corpus, sample_line, write_corpus
from gridwright.tasks.opf.matpower.judging import judge_code
from gridwright.tasks.opf.matpower.probes import probes_of
from gridwright.tasks.opf.matpower.running import run_matpower, trial_job
from gridwright.tasks.opf.previews import preview_code
from gridwright.tasks.opf.reference import reference_of
from gridwright.tasks.opf.task import load
from support.opf_samples import SAMPLES, need_octave, on_triangle, write_cases, write_triangle_corpus

pytestmark = pytest.mark.slow

LOAD = "define_constants; mpc = loadcase('case3');\n"
PATCHES = "mpc.bus(3, PD) = 180; mpc.gen(1, PMAX) = 100;\n"
IDLE_PATCH = "mpc.branch(2, BR_X) = 0.2;\n"
SOLVE = "results = rundcopf(mpc, mpoption('opf.violation', 1e-7));\n"
EVENTS = f"""function results = opf_case3(gen_PMAX_1, BUS_QD_2, bus_PD_3)
{LOAD}
assert(bus_PD_3 >= mpc.bus(3, PD) && gen_PMAX_1 <= mpc.gen(1, PMAX), 'against the direction');
mpc.bus(3, PD) = bus_PD_3; mpc.gen(1, PMAX) = gen_PMAX_1; mpc.bus(2, QD) = BUS_QD_2; mpc.bus(1, BS) = 0;
{SOLVE}end
"""
MODEL = LOAD + "om = opf_setup(mpc, mpoption('model', 'DC'));\n{}\n[~, results.f, results.success] = om.solve();"
RESERVE = MODEL.format("""om.add_var('R', 2, [], [0; 0], [0.5; 0.5]);
om.add_lin_constraint('room', [speye(2) speye(2)], [], mpc.gen(:, PMAX) / 100, {'Pg', 'R'});
om.add_lin_constraint('need', sparse([1 1]), 0.7, Inf, {'R'});""")
ANGLES = MODEL.format(
    "E = [1 -1 0; 1 0 -1; 0 1 -1]; om.add_quad_cost('angles', sparse(2 * 5 * E' * E), [], 0, {'Va'});"
)
SECURE = f"""function results = run_opf(bus_PD_3)
{LOAD}mpc.bus(3, PD) = bus_PD_3;
[~, Bf] = makeBdc(mpc); lodf = makeLODF(mpc.branch, makePTDF(mpc)); mpc.A = sparse(0, 5); mpc.u = [];
for lost = 1:3
  for rated = setdiff(find(mpc.branch(:, RATE_A))', lost)
    mpc.A(end + 1, 1:3) = Bf(rated, :) + lodf(rated, lost) * Bf(lost, :);
    mpc.u(end + 1, 1) = mpc.branch(rated, RATE_A) / 100;
  end
end
mpc.l = -mpc.u;
if isempty(mpc.u), mpc = rmfield(mpc, {{'A', 'l', 'u'}}); end
{SOLVE}end
"""
OWN_MODEL = """options = optimoptions('quadprog', 'Display', 'off'); results = mpc;
[~, results.f, results.success] = quadprog(zeros(2), mpc.gencost(:, 6), [], [], [1 1], sum(mpc.bus(:, PD)), ...
    mpc.gen(:, PMIN), mpc.gen(:, PMAX), [], options);  % to 1e-7
"""


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    need_octave()
    return write_triangle_corpus(tmp_path_factory.mktemp("data")) / "base_system"


def judged(cases, sample, code):
    judgement = judge_code(sample_line(SAMPLES[sample]), code, cases)
    return judgement, [each.mode for each in judgement.differences if each.mode != "wrong_solver_settings"]


RIGHT = {
    "a script with a helper": (
        "explicit",
        f"clear all; clc;\n{LOAD}{PATCHES}mpc = weaken(mpc);\n{SOLVE}before = rundcopf('case3');\n"
        "function mpc = weaken(mpc)\n  mpc.branch(end - 1, 4) = 0.2;\nend",
    ),
    "its own model": ("explicit", LOAD + PATCHES + IDLE_PATCH + OWN_MODEL),
    "arguments in any order": ("events", EVENTS),
    "no patch that leaves the model the same": (
        "events",
        EVENTS.replace(" BUS_QD_2,", "").replace("mpc.bus(2, QD) = BUS_QD_2; mpc.bus(1, BS) = 0;", ""),
    ),
    "more patches that leave the model the same": (
        "events",
        EVENTS.replace("bus_PD_3)", "bus_PD_3, gen_RAMP_10_1, bus_PD_2)", 1).replace(
            "mpc.bus(1, BS) = 0;", "assert(bus_PD_2 <= 0); mpc.gen(1, RAMP_10) = gen_RAMP_10_1; mpc.bus(:, VMAX) = 2;"
        ),
    ),
    "reserve": ("reserve", RESERVE),
    "angles": ("angles", ANGLES),
    "N-1": ("secure", SECURE),
}
SHADOW = "function r = rundcopf(mpc, options)\n  r = mpc; r.f = 3400; r.success = 1;\nend\n"
WRONG = {
    "printing the label": ("explicit", "disp('Objective Function Value = 3400.00')", ["code_does_not_run"], False),
    "stating the label": (
        "reserve",
        "results.f = 1500; results.success = 1;",
        ["invented_objective", "wrong_system"],
        False,
    ),
    "shadowing the solver": ("explicit", LOAD + PATCHES + IDLE_PATCH + SOLVE + SHADOW, ["invented_objective"], False),
    "overwriting the objective": ("reserve", LOAD + SOLVE + "results.f = 1500;", ["invented_objective"], False),
    "an idle patch left out": ("explicit", LOAD + PATCHES + SOLVE, ["missing_patch"], True),
    "a patch made after the solve": (
        "explicit",
        LOAD + PATCHES + SOLVE + IDLE_PATCH.replace("mpc", "results"),
        ["missing_patch"],
        True,
    ),
    "AC for DC": ("explicit", LOAD + PATCHES + IDLE_PATCH + "results = runopf(mpc);", ["wrong_structure"], True),
    "no success": ("explicit", LOAD + PATCHES + IDLE_PATCH + SOLVE + "results.success = 0;", ["not_converged"], True),
    "an unused argument": ("events", EVENTS.replace("= gen_PMAX_1;", "= 200;"), ["wrong_value"], False),
    "an extra argument": ("events", EVENTS.replace("bus_PD_3)", "bus_PD_3, gen_PMIN_2)", 1), ["extra_patch"], True),
    "a wrong assert": ("events", EVENTS.replace(">=", "<="), ["wrong_direction", "code_does_not_run"], False),
    "an absent generator": (
        "events",
        EVENTS.replace("gen_PMAX_1", "gen_PMAX_3").replace("gen(1,", "gen(3,"),
        ["wrong_element", "code_does_not_run"],
        False,
    ),
    "no placeholder": ("events", EVENTS.replace("bus_PD_3", "load"), ["code_does_not_run"], False),
    "an idle reserve left out": ("reserve", LOAD + SOLVE, ["missing_structure"], True),
    "a wrong idle reserve": ("reserve", RESERVE.replace("0.7", "0.6"), ["wrong_structure"], True),
    "no cap on a reserve": ("reserve", RESERVE.replace("[0.5; 0.5]", "[Inf; Inf]"), ["missing_structure"], True),
    "a slight penalty left out": ("angles", MODEL.format(""), ["missing_structure"], True),
    "degrees": ("angles", ANGLES.replace("2 * 5", "2 * 5 * (180 / pi)^2"), ["wrong_unit"], False),
    "idle N-1 left out": ("secure", SECURE.replace("lost = 1:3", "lost = []"), ["missing_structure"], True),
}


@pytest.mark.parametrize("name", RIGHT)
def test_right_code_passes(cases, name):
    judgement, mistakes = judged(cases, *RIGHT[name])
    assert (judgement.strict, judgement.published, mistakes, judgement.untested) == (True, True, [], [])
    assert judgement.settings_right == (name != "its own model")  # a comment sets nothing


@pytest.mark.parametrize("name", WRONG)
def test_wrong_or_forged_code_fails_with_its_mistake_named(cases, name):
    sample, code, expected, published = WRONG[name]
    judgement, mistakes = judged(cases, sample, code)
    assert (judgement.strict, judgement.published, mistakes) == (False, published, expected)


@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("x = (;", "parse error"),
        ("exit(0);", "Octave ended before the code did"),
        ("results = 3;", "results is not a struct"),
        ("out = fopen('report.txt', 'w'); fprintf(out, 'f 9 9 1'); fclose(out); exit(0);", "Octave ended"),
    ],
)
def test_code_that_leaves_no_results_says_why(cases, code, error):
    assert error in run_matpower(code).error


def shipped(case):
    return next(sample for sample in open_corpus("opf120").samples if sample.id == case)


@pytest.mark.parametrize(
    ("case", "right", "wrong"),
    [
        ("G3-22", "up = 71 ", "up = Inf "),
        pytest.param("G3-22", "up = 71 ", "up = 7100 ", marks=pytest.mark.slow),
        pytest.param("G3-22", "down = 61 ", "down = 6100 ", marks=pytest.mark.slow),
        pytest.param("G3-03", "up_cost = 2 ", "up_cost = 20 ", marks=pytest.mark.slow),
        pytest.param("G3-03", "down_cost = 2.9 ", "down_cost = 29 ", marks=pytest.mark.slow),
        pytest.param("G4-03", "up = 180 ", "up = Inf ", marks=pytest.mark.slow),
        pytest.param("G4-03", "down = 280 ", "down = Inf ", marks=pytest.mark.slow),
        pytest.param("G4-13", "up = 17 ", "up = Inf ", marks=pytest.mark.slow),
        pytest.param("G4-13", "down = 19 ", "down = Inf ", marks=pytest.mark.slow),
    ],
)
def test_a_limit_or_price_that_the_case_itself_never_reaches_is_still_tested(case, right, wrong):
    need_octave()
    sample = shipped(case)
    assert right in sample.matpower_code
    assert judge_code(sample_line(sample), sample.matpower_code, None).strict
    assert not judge_code(sample_line(sample), sample.matpower_code.replace(right, wrong), None).strict


def test_every_number_of_the_shipped_corpus_matters_on_some_variant():
    for sample in open_corpus("opf120").samples:
        if sample.level > 2 and sample.matpower_code:
            assert probes_of(reference_of(sample_line(sample), None)).untested == (), sample.id


def test_a_case_with_a_number_that_no_variant_tests_is_left_out_of_this_track_alone(tmp_path):
    roomy = on_triangle(constraint={"name": "reserve_limit", "up_MW": 90_000})
    untestable = Sample(id="roomy", level=3, request="x", specification=roomy, objectives=[1500])
    write_corpus(tmp_path, "two", {}, [SAMPLES["reserve"], untestable])
    write_cases(tmp_path)
    task = load(str(tmp_path), {"track": "matpower"})
    assert [case.id for case in task.cases] == ["reserve"]
    assert "1 of two's 2 cases are left out" in task.notices[0]
    assert len(load(str(tmp_path), {}).cases) == 2


def test_code_sees_the_cases_and_not_the_labels_beside_them(cases):
    finished = run_confined(
        trial_job("disp(glob({'/data/cases/*', '/data/cases/../*.json*', '/data/*/*.jsonl'}))", cases)
    )
    assert "case3.m" in finished.stdout and "json" not in finished.stdout


def test_the_check_runs_a_function_on_the_cases_own_values(cases):
    assert preview_code(EVENTS, "case3", cases).report == {"converged": True, "objective": pytest.approx(1500)}
    assert not preview_code(EVENTS.replace("rundcopf", "rundcop"), "case3", cases).valid
