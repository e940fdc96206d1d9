"""The model setting `json_schema`."""

import json
from typing import Any, Literal

import jsonschema
import pytest
from pydantic import BaseModel, Field, create_model

import gridwright
from gridwright.episode.answer_schema import answer_schema
from gridwright.errors import InputError
from gridwright.llm.spec import ModelSpec
from gridwright.tasks.opf.answers import CodeAnswer
from gridwright.tasks.opf.corpus import as_answer, open_corpus
from gridwright.tasks.opf.reply_schema import shortest_answer
from gridwright.workspace.models import load_model
from gridwright.workspace.task_loading import load_task
from support import strict_schemas, toy, wire
from support.hosted import hosting
from support.llama import llama_server
from support.scripted import Scripted
from support.wire import Call, Reply

pytestmark = pytest.mark.usefixtures("workspace", "no_backoff")
VLLM, PLAN = wire.Vllm(), Reply(text='{"proposals": [{"number": 2}, {"number": 0}]}')
AXIS = {"model.json_schema": [False, True]}
SET = {"operation": "Set", "value": 5}
RULES = {
    "openai:gpt-5.6-sol": lambda options: strict_schemas.openai(options["response_format"]["json_schema"]),
    "anthropic:claude-haiku-4-5": lambda options: strict_schemas.claude(options["output_config"]["format"]["schema"]),
    "openai:local": lambda options: strict_schemas.grammar(options["response_format"]["json_schema"]),
    "google_genai:gemini-2.5-flash": lambda options: strict_schemas.gemini(
        {"responseMimeType": options["response_mime_type"], "responseJsonSchema": options["response_json_schema"]}
    ),
}


def options_for(task, name="openai:local"):
    if name.startswith("google"):
        pytest.importorskip("langchain_google_genai")
    with hosting(VLLM, []) as host:
        spec = ModelSpec(name=name, base_url=host.entry["base_url"])
        return answer_schema(task, load_model(spec, {}, offline=True)).options


def schema_for(task, name="openai:local"):
    return options_for(task, name)["response_format"]["json_schema"]["schema"]


def toy_with(proposal_type):
    task = toy.Toy(1)
    task.proposal_type, task.slots = proposal_type, 1
    return task


def fits_in_order(value, schema):
    """As llama.cpp reads a schema, with required keys first, and as vLLM does, with keys as they are listed."""
    if "anyOf" in schema:
        return any(fits_in_order(value, each) for each in schema["anyOf"])
    if isinstance(value, dict) and (listed := schema.get("properties")):
        in_order = [key for key in listed if key in value]
        is_whole = set(schema["required"]) <= set(value)
        is_ordered = list(value) == in_order == sorted(in_order, key=lambda key: key not in schema["required"])
        return is_whole and is_ordered and all(fits_in_order(value[key], listed[key]) for key in value)
    if isinstance(value, list) and "items" in schema:
        return all(fits_in_order(each, schema["items"]) for each in value)
    return jsonschema.Draft202012Validator(schema).is_valid(value)


@pytest.fixture(scope="module")
def opf():
    return load_task("opf", None, {})


@pytest.mark.parametrize(
    "protocol", [each for each in wire.PROTOCOLS if not isinstance(each, wire.DeepSeek | wire.BedrockLlama)], ids=repr
)
def test_each_provider_accepts_the_schema_and_its_bare_json_is_the_plan(protocol):
    with hosting(protocol, [PLAN], json_schema=True) as host:
        toy.sweep(host.entry, graphs=["chatbot"])
    (request,), (episode,) = host.requests, gridwright.export("run")
    assert host.refused == [] and b"proposals" in request.content
    assert [step["outcome"] for step in episode["steps"]] == ["WRONG", "RIGHT"]


def test_the_axis_changes_only_the_schema_of_plain_text_answers_and_is_a_column():
    def script(request):
        if "tools" in request.body:
            return Reply(Call("propose", {"proposal": {"number": 0}}))
        return PLAN if "response_format" in request.body else Reply(text='{"number": 1}')

    with hosting(VLLM, script) as host:
        toy.sweep(host.entry, graphs=["chatbot", "single_agent"])
        before = {episode["id"] for episode in gridwright.export("run")}
        for _ in range(2):
            toy.sweep(host.entry, graphs=["chatbot", "single_agent"], sweep=AXIS)
    *earlier, held = (request.body for request in host.requests)
    assert len(earlier) == 2 and not any("response_format" in each for each in earlier)
    assert {key: value for key, value in held.items() if key != "response_format"} in earlier
    episodes = list(gridwright.export("run"))
    assert before < {episode["id"] for episode in episodes}
    found = {(each["graph"], each["model.json_schema"], each["success"]) for each in episodes}
    assert found == {("chatbot", False, False), ("chatbot", True, True), ("single_agent", None, True)}
    assert "model.json_schema" in {each.differs_in for each in gridwright.report("run").comparisons}


def test_a_reply_in_the_schema_is_replayed_after_an_edit():
    with hosting(VLLM, [PLAN], json_schema=True) as host:
        toy.sweep(host.entry, graphs=["chatbot"])
        result = toy.sweep(host.entry, graphs=["chatbot"], limits={"time_s": 500})
    assert len(host.requests) == 1 and result.arms[-1].statuses == {"SUCCESS": 1}


def test_a_server_that_ignores_the_schema_is_scored_on_what_it_wrote():
    with hosting(VLLM, [Reply(text="No."), Reply(text='{"number": 0}')], json_schema=True) as host:
        assert toy.sweep(host.entry, graphs=["chatbot"]).arms[0].statuses == {"SUCCESS": 1}


def test_a_server_that_refuses_schemas_costs_nothing_and_scores_nothing():
    with hosting(wire.DeepSeek(), [PLAN], json_schema=True) as host:
        result = toy.sweep(host.entry, graphs=["chatbot"])
    assert "response_format" in result.stopped and host.bill_usd == 0
    assert list(gridwright.export("run")) == []


def test_a_task_that_reads_prose_gets_the_proposal_from_bare_json():
    (right,) = (task := load_task("three_bus", None, {})).reference(task.cases[0].id)
    with hosting(VLLM, [Reply(text=right.model_dump_json())], json_schema=True) as host:
        campaign = gridwright.Campaign(task="three_bus", graphs=["chatbot"], models=[host.entry])
        result = gridwright.run(campaign, out="run", cases=[task.cases[0].id], prompts=["structured_json"])
    assert result.arms[0].statuses == {"SUCCESS": 1}


@pytest.mark.parametrize(
    ("entry", "settings", "cause"),
    [
        ({}, {"graphs": ["single_agent"]}, "every role here answers with a tool call"),
        ({"extra_body": {"grammar": "root ::= x"}}, {}, "extra_body.grammar would take the schema's place"),
        ({"name": "anthropic:local"}, {}, "Name the model as openai:"),
        ({"name": "openai:gpt-5.4-pro"}, {}, "has no structured outputs"),
        ({"name": "test:m"}, {"chat_models": {"test:m": Scripted(replies=["No."])}}, "comes from chat_models"),
        ({}, {"graphs": ["talk"]}, "role talker holds tools"),
    ],
)
def test_it_is_refused_before_any_call_where_it_cannot_work(workspace, entry, settings, cause):
    workspace("agents/talker.py", "import gridwright\ntalker = gridwright.Role(holds_tools=True, instructions='Go.')")
    play = "async def play(episode):\n    await episode.submit(await episode.ask('talker'))"
    workspace("graphs/talk.py", f"import gridwright\n{play}\ntalk = gridwright.Graph.of(play, roles=['talker'])")
    with hosting(VLLM, [PLAN], json_schema=True) as host, pytest.raises(InputError, match=cause):
        toy.sweep(host.entry | entry, **{"graphs": ["chatbot"]} | settings)
    assert host.requests == host.refused == []


class Unit(BaseModel):
    kind: Literal["unit"]
    name: str = Field(pattern=r"\d+", max_length=5000)


class Line(BaseModel):
    kind: Literal["line"]
    ends: tuple[int, int]


class Awkward(BaseModel):
    note: str = ""
    target: Unit | Line = Field(discriminator="kind")
    spare: Unit = Field(description="Another unit.")
    mw: float = Field(gt=0, multiple_of=0.5)
    taps: set[int] = Field(min_length=2, max_length=5000)
    mode: Literal["auto", 1] | None = None


class Tree(BaseModel):
    children: list["Tree"]


@pytest.mark.parametrize("name", RULES)
@pytest.mark.parametrize("task", ["three_bus", "opf", "opf code", "restore", "awkward"])
def test_every_tasks_schema_keeps_every_providers_rules(opf, task, name):
    if task in ("three_bus", "restore"):
        loaded = load_task(task, None, {})
    else:
        loaded = {"opf": opf, "opf code": toy_with(CodeAnswer), "awkward": toy_with(Awkward)}[task]
    RULES[name](options_for(loaded, name))


@pytest.mark.parametrize("name", ["openai:local", "openai:gpt-5.6-sol"])
def test_a_rewritten_schema_still_tells_a_proposal_from_other_json(name):
    unit, line = {"kind": "unit", "name": "7"}, {"kind": "line", "ends": [1, 2]}
    right = {"note": "", "target": line, "spare": unit, "mw": 1.5, "taps": [1, 2], "mode": 1}
    validator = jsonschema.Draft202012Validator(schema_for(toy_with(Awkward), name))
    assert Awkward(**right) and validator.is_valid(right)
    for wrong in ({"target": line | {"kind": "unit"}}, {"spare": line}, {"taps": [1]}, {"mode": 2}, {"other": 1}):
        assert not validator.is_valid(right | wrong), wrong


@pytest.mark.parametrize(
    ("name", "proposal_type", "cause"),
    [
        ("openai:gpt-5.6-sol", create_model("P", by_bus=(dict[str, float], ...)), "by_bus, which has no fixed keys"),
        ("openai:gpt-5.6-sol", create_model("P", value=(Any, ...)), "value, which has no type"),
        ("openai:gpt-5.6-sol", create_model("P", bus=(Literal[*range(1001)], ...)), "1000 listed choices"),
        ("anthropic:claude-haiku-4-5", Tree, "Tree, which holds itself"),
        ("anthropic:claude-haiku-4-5", create_model("P", **{f"x{n}": (int, 0) for n in range(25)}), "24 optional"),
    ],
)
def test_a_proposal_beyond_a_providers_limits_is_refused_there_alone(name, proposal_type, cause):
    with pytest.raises(InputError, match=cause):
        options_for(toy_with(proposal_type), name)
    RULES["openai:local"](options_for(toy_with(proposal_type)))


def test_every_shipped_opf_answer_as_exported_fits_the_schema_in_its_order(opf):
    schema = schema_for(opf)
    for sample in open_corpus("opf120").samples:
        text, wanted = shortest_answer(sample.specification), as_answer(sample.specification)
        assert fits_in_order(json.loads(text), schema), text
        assert fits_in_order(wanted, schema), wanted  # as worked examples show it
        assert "e-0" not in text  # llama.cpp's numbers cannot spell that
        assert as_answer(opf.parse(text)[0].specification) == wanted
    assert not fits_in_order(dict(reversed(wanted.items())), schema)


@pytest.mark.parametrize(
    "wrong",
    [
        {"base_system": "case31"},
        {"parameter_modifications": [{"component": "bus", "bus_id": 1, "target_parameter": "PMAX", **SET}]},
        {"parameter_modifications": [{"component": "branch", "bus_id": 1, "target_parameter": "TAP", **SET}]},
        {"parameter_modifications": [{"component": "bus", "bus_id": 1, "target_parameter": "PD", "operation": "Set"}]},
        {"structural_modification": {"problem": "multi_period"}},
        {"structural_modification": {"objective_modification": [{"name": "angle_difference_penalty"}]}},
        {"structural_modification": {"constraint_modification": [{"name": "angle_difference_penalty", "beta": 1}]}},
    ],
)
def test_the_opf_schema_forbids_what_is_no_specification(opf, wrong):
    validator = jsonschema.Draft202012Validator(schema_for(opf))
    assert validator.is_valid({"base_system": "case30"})
    assert not validator.is_valid({"base_system": "case30"} | wrong)


def test_an_opf_answer_with_openais_nulls_is_read(opf):
    change = dict.fromkeys(("fbus", "tbus", "row", "all", "direction"))
    change |= {"component": "bus", "bus_id": 2, "target_parameter": "PD", **SET}
    reply = {"base_system": "case9", "parameter_modifications": [change], "solving_requirements": None}
    reply["structural_modification"] = '{"problem": "DCOPF"}'
    jsonschema.validate(reply, schema_for(opf, "openai:gpt-5.6-sol"))
    (answer,) = opf.parse(json.dumps(reply))
    assert (answer.structural_modification.problem.name, answer.parameter_modifications[0].value) == ("DCOPF", 5)


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_llama_cpp_cannot_name_a_system_that_does_not_exist(workspace):
    asked = 'Repeat this JSON exactly: {"base_system": "case14x"}'
    workspace("prompts/opf/short/chatbot.j2", f"{{% block user %}}{asked}{{% endblock %}}")
    with llama_server(context_tokens=1024) as url:
        model = {"name": "openai:local", "base_url": f"{url}/v1", "temperature": 0, "max_tokens": 60}
        campaign = gridwright.Campaign(task="opf", graphs=["chatbot"], prompts=["short"], models=[model], sweep=AXIS)
        gridwright.run(campaign, out="run", limit=1, concurrency=1)
    steps = {each["model.json_schema"]: each["steps"] for each in gridwright.export("run")}
    assert steps[False][0]["proposal"] == {"base_system": "case14x"}
    assert steps[True][0]["proposal"]["base_system"] in ("case14", "case141", "case145")
