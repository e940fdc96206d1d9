import csv
import json
import re

import pytest

import gridwright
from gridwright.opf.catalogue import CATALOGUE
from gridwright.tasks.opf.corpus import Sample, open_corpus
from gridwright.tasks.opf.previews import list_changes, look_up_entry
from gridwright.tasks.opf.state import examples_apart_from
from support.opf_cases import patch
from support.opf_samples import MORE_LOAD, SAMPLES, moves, need_octave, on_triangle, write_cases, write_triangle_corpus
from support.scripted import Scripted, calls

TOPOLOGIES = {"chatbot", "single_agent", "analyst_executor"}


@pytest.fixture
def run(tmp_path):
    def play(campaign="opf-spec", replies=None, **overrides):
        settings = {"data": tmp_path / "data", "prompts": ["zero_shot"], "concurrency": 1} | overrides
        if replies:
            play.model = Scripted(replies=replies)
            settings |= {"models": ["test:m"], "chat_models": {"test:m": play.model}}
        gridwright.run(campaign, out=tmp_path / "run", **settings)
        return list(gridwright.export(tmp_path / "run"))

    write_triangle_corpus(tmp_path / "data")
    return play


def table(folder, name):
    (path,) = folder.rglob(f"{name}.csv")
    return list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))


@pytest.mark.slow
@pytest.mark.parametrize("campaign", ["opf-spec", "opf-matpower"])
def test_the_follower_runs_every_topology(run, campaign):
    if campaign == "opf-matpower":
        need_octave()
    episodes = run(campaign, cases=["explicit", "events"], prompts=["few_shot"])
    found = {(each["graph"], each["case"], each["primary_cause"], each["n_tool_calls"]) for each in episodes}
    outcomes = {"explicit": None, "events": "missing_patch"}
    assert found == {(graph, *each, int(graph != "chatbot")) for graph in TOPOLOGIES for each in outcomes.items()}
    assert all(each["scored"] and each["success"] == (each["case"] == "explicit") for each in episodes)


def test_the_report_has_the_papers_table_and_dimensions(run, tmp_path):
    right = SAMPLES["explicit"].specification.model_dump_json()
    idle, wrong = json.dumps(on_triangle()), json.dumps(on_triangle(objective={"name": "ADP", "beta": 9000}))
    run(replies=[right, idle, idle, wrong, "No.", "No."], graphs=["chatbot"])
    gridwright.report(tmp_path / "run")
    levels = [[row[f"level {n}"] for n in (1, 2, 3, 4)] + [row["all"]] for row in table(tmp_path, "opf_by_level")]
    assert [list(map(float, row)) for row in levels] == [
        [100, 0, 50, 0, 40],  # published: the reserve does not bind
        [100, 0, 0, 0, 20],
        [0, 0, 100, 0, 40],  # changing nothing: nor does the slight penalty matter
        [0, 0, 0, 0, 0],
    ]
    assert [name for name in table(tmp_path, "opf_by_level")[0] if "level" in name] == [f"level {n}" for n in "1234"]
    (dimensions,) = table(tmp_path, "opf_dimensions")
    assert list(map(float, list(dimensions.values())[1:])) == [75, 50, 0, 25, 75, 25]
    assert list(tmp_path.rglob("opf_radar.png"))
    assert gridwright.verify(tmp_path / "run").ok


def test_the_tools_answer_and_nothing_reveals_a_label_or_a_test_value(run):
    draft = on_triangle({"component": "bus", "bus_id": 3, "target_parameter": "PD", "direction": "Increase"})
    faulty = on_triangle(patch("gen", 3, "PMAX", 1), MORE_LOAD)
    uses = calls(
        ("look_up_case", {"base_system": "case3", "buses": [2, 9]}),
        ("look_up_case", {"base_system": "../samples.jsonl"}),
        ("look_up_catalogue", {"name": "spinning reserve"}),
        ("validate_specification", {"specification": faulty}),
        ("solve_specification", {"specification": draft, "values": [{"name": "bus_PD_3", "value": 155}]}),
        ("solve_specification", {"specification": draft}),
    )
    replies = [calls(("assess", {"proposal": draft})), uses, calls(("propose", {"proposal": draft}))]
    replies.append(calls(("decide", {"decision": "COMMIT"})))
    (episode,) = run(replies=replies, graphs=["analyst_executor"], cases=["events"], prompts=["few_shot"])
    case, refusal, entry, validation, *solves = [each.text for each in run.model.requests[2][0] if each.type == "tool"]
    assert json.loads(case)["gen"][0]["GENCOST_C1"] == 30 and "no bus 9" in case
    assert "is not a case's name" in refusal and "R_SP_MW" in entry
    assert json.loads(validation)["changes"][1] == {"patch": "bus_PD_3", "from": [150], "to": [180]}
    assert "has no generator at bus 3" in validation
    assert [json.loads(each)["objective"] for each in solves] == pytest.approx([1550, 1500])
    assert all(SAMPLES["events"].request in messages[0].text + messages[1].text for messages, _ in run.model.requests)
    seen = " ".join(message.text for messages, _ in run.model.requests for message in messages)
    assert not any(secret in seen + json.dumps(episode["steps"]) for secret in ("2400", "2900", "160", "170"))


def test_validation_names_each_patch_that_has_no_effect(tmp_path):
    idle = [patch("bus", 3, "QD", 5), moves("gen", 1, "RAMP_AGC", "Increase"), patch("gen", 2, "PMAX", 200)]
    answer = on_triangle(MORE_LOAD, *idle, moves("gen", 2, "PMIN", "Increase"), moves("bus", 2, "PD", "Decrease"))
    warnings = list_changes(json.dumps(answer), write_cases(tmp_path))["warnings"]
    assert [each.split(" has no effect")[0] for each in warnings] == [
        "bus_QD_3",
        "gen_RAMP_AGC_1",
        "gen_PMAX_2",
        "bus_PD_2",
    ]


def test_the_solver_tool_says_why_a_specification_is_infeasible(run):
    ratings = [patch("branch", (1, 3), "RATE_A", 60), patch("branch", (2, 3), "RATE_A", 500)]
    too_tight = on_triangle(*ratings, patch("gen", 2, "PMAX", 0), patch("gen", 2, "PMIN", 0))
    replies = [calls(("solve_specification", {"specification": too_tight})), "No."]
    run(replies=replies, graphs=["single_agent"], cases=["explicit"])
    report = json.loads(run.model.requests[1][0][-1].text)
    (relaxation,) = report["relaxations"]
    # Branch 1-3 carries (P1 + 150) / 3. It needs 40 MW more, or else bus 2 must make 120 MW.
    assert (relaxation["column"], relaxation["by"]) == ("RATE_A", pytest.approx(40, rel=0.01))
    assert report["status"] == "infeasible" and "RATE_A" in report["message"]


def test_nothing_that_an_agent_can_call_mentions_labels(run):
    run(replies=[calls(("look_up_catalogue", {"name": "ACOPF"})), "No."], graphs=["single_agent"], cases=["reserve"])
    messages, tools = run.model.requests[-1]
    seen = " ".join([json.dumps(tools), *(each.text for each in messages), *map(look_up_entry, CATALOGUE)])
    assert "validate_specification" in seen and not re.search("label|proopf|benchmark", seen, re.IGNORECASE)


def test_only_the_few_shot_prompt_has_examples_and_none_is_a_scored_case(run):
    run(replies=["No."], graphs=["single_agent"], cases=["reserve"], prompts=["zero_shot", "few_shot"])
    prompts = [messages[0].text for messages, _ in run.model.requests if len(messages) == 2]  # first requests
    assert [prompt.count("## Example") for prompt in prompts] == [0, 3]
    assert all("radians" in prompt and "RATE_A (MVA" in prompt for prompt in prompts)
    first, *others = examples_apart_from([])
    reworded = Sample(id="x", level=1, request="In other words.", specification=first.specification, objectives=[1])
    assert examples_apart_from([reworded]) == others


def test_each_example_fits_its_case_and_solves():
    for example in examples_apart_from([]):
        patches = example.specification.parameter_modifications
        concrete = example.specification.model_copy(
            update={"parameter_modifications": [p for p in patches if p.operation]}
        )
        assert gridwright.solve_opf(concrete).solved, example.request


@pytest.mark.slow
def test_the_oracle_passes_the_shipped_corpus_and_changing_nothing_passes_none(tmp_path):
    gridwright.run("opf-spec", out=tmp_path, graphs=["oracle"])
    scores = [
        (each["success"], each["unchanged_published"], each["unchanged_strict"]) for each in gridwright.export(tmp_path)
    ]
    assert scores == [(True, False, False)] * 120


@pytest.mark.slow
def test_the_oracle_passes_a_spread_of_the_shipped_corpus_in_octave(tmp_path):
    need_octave()
    cases = [sample.id for sample in open_corpus("opf120").samples if sample.matpower_code][::8]
    gridwright.run("opf-matpower", out=tmp_path, graphs=["oracle"], cases=cases)
    assert [each["success"] for each in gridwright.export(tmp_path)] == [True] * len(cases)


def test_ask_shows_what_was_understood_and_then_the_result(cli, tmp_path):
    ask = ["opf", "--model", "builtin:follower", "--data", write_triangle_corpus(tmp_path), "--ask"]
    shown = cli(*ask, SAMPLES["explicit"].request)
    assert shown.code == 0 and shown.out.index('"target_parameter": "PMAX"') < shown.out.index("Objective: 3400.0000")
    unbound = cli(*ask, SAMPLES["events"].request)
    assert unbound.code == 2 and '"direction": "Increase"' in unbound.out and "bus_PD_3" in unbound.err
    found = cli(*ask, SAMPLES["events"].request, "--set", "bus_PD_3=190", "--json").json
    assert (found["specification"]["base_system"], found["objective"]) == ("case3", pytest.approx(1900))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Give either"),
        (["--ask", "case9"], "--ask and --model go together"),
        (["--ask", " ", "--model", "builtin:follower"], "--ask"),
        (["--ask", "Make it cheap.", "--model", "builtin:follower"], "made no usable specification"),
        (["--ask", "Solve case8.", "--model", "builtin:follower"], "There is no case named 'case8'"),
    ],
)
def test_ask_refuses_bad_input(cli, arguments, message):
    finished = cli("opf", *arguments)
    assert finished.code == 2 and message in finished.err
