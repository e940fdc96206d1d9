"""`[sweep]` and `[params]`: which arms they make, what those share, and how results name them."""

import csv
import json
from pathlib import Path
from unittest import mock

import pyarrow.parquet
import pytest
from langchain_core.messages import AIMessage

import gridwright
from gridwright import InputError
from gridwright.sweep.campaign import read_campaign
from gridwright.tasks.restore.corpus import open_corpus
from support import climb, toy
from support.scripted import Scripted

ASKS = """
from pydantic import BaseModel, Field
from gridwright import Graph, Submission
from support.toy import Guess

class Params(BaseModel):
    n: int = Field(1, ge=1)
    greeting: str = "hello"

async def play(episode):
    for turn in range(episode.params.n):
        await episode.model().ainvoke(f"{episode.params.greeting} {turn}")
    await episode.submit(Submission([Guess(number=episode.params.n)]))

graph = Graph.of(play, params=Params)
"""
IDLE = """
from gridwright import Graph

async def play(episode):
    pass

graph = Graph.of(play, roles=())
"""
REPLY = AIMessage("?", usage_metadata={"input_tokens": 9, "output_tokens": 1, "total_tokens": 10})
HEAD = 'task = "toy"\ngraphs = ["asks"]\nmodels = ["test:m"]\nlimit = 3\n'


class Slotted(toy.Toy):
    def __init__(self, _name, _data, options, *_):
        super().__init__(6)
        self.slots, self.options = options.get("slots", 2), {"slots": options.get("slots", 2)}


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Runs a campaign's text, and gives the result and the requests that were paid for."""
    monkeypatch.chdir(tmp_path)
    toy.write_workspace(".")
    Path("graphs").mkdir()
    Path("graphs/asks.py").write_text(ASKS)
    Path("graphs/idle.py").write_text(IDLE)

    def start(text, **overrides):
        Path("c.toml").write_text(HEAD + text)
        start.model = model = Scripted(replies=[REPLY])
        with mock.patch("gridwright.sweep.plan.load_task", Slotted):
            result = gridwright.run("c.toml", out="run", chat_models={"test:m": model}, **overrides)
        return result, len(model.requests)

    return start


def test_swept_arms_share_no_reply_and_a_new_value_runs_alone(start):
    assert start("[params]\nn = 2")[1] == 3 * 2
    assert start("[sweep]\nparams.n = [1, 2]")[1] == 3 * 1
    assert start("[sweep]\nparams.n = [1, 2, 4]")[1] == 3 * 4
    result, paid = start("[sweep]\nparams.n = [1, 5]")  # 5 takes the place of 2 and 4, and inherits nothing
    assert paid == 3 * 5
    assert [each.label.rpartition(" · ")[2] for each in result.arms] == ["params.n=1", "params.n=5"]
    table = gridwright.frame(result)
    assert table.groupby("params.n").n_model_calls.mean().to_dict() == {1: 1, 2: 2, 4: 4, 5: 5}
    assert table[table.success].set_index("params.n").case.to_dict() == {1: "1", 2: "2"}


def test_an_edit_replaces_each_swept_arm_with_its_own_replies(start):
    start("[sweep]\nparams.n = [1, 2]")
    Path("graphs/asks.py").write_text(ASKS + "\nunused = 1\n")
    assert start("[sweep]\nparams.n = [2, 1]")[1] == 0
    assert len(gridwright.frame("run")) == 6
    assert len(gridwright.frame("run", replaced=True)) == 12


def test_an_axis_multiplies_only_the_graphs_that_it_can_affect(start):
    sweep = "[sweep]\nmodel.temperature = [0, 1]\nlimits.tokens = [500, 900]\nparams.n = [1, 2]\noptions.slots = [1, 3]"
    result, _ = start(sweep, graphs=["asks", "chatbot", "idle"], limit=1)
    axes = {(each.arm.graph, *each.arm.axes) for each in result.arms}
    assert axes == {
        ("asks", "model.temperature", "limits.tokens", "params.n", "options.slots"),
        ("chatbot", "model.temperature", "limits.tokens", "options.slots"),
        ("idle", "options.slots"),
    }
    assert (
        len(list(gridwright.export("run")))
        == len({each.label for each in result.arms})
        == len(result.arms)
        == 16 + 8 + 2
    )
    for record in gridwright.export("run"):
        assert record["slots"] == record["options.slots"]
        assert record["settings"]["limits"].get("tokens") == record["limits.tokens"]
        assert [each["temperature"] for each in record["settings"]["models"].values()] in (
            [],
            [record["model.temperature"]],
        )


def test_arms_one_step_apart_on_any_axis_are_compared(start):
    start("[sweep]\nmodel.temperature = [0, 1]\nlimits.tokens = [500, 900]\nparams.n = [1, 2]\noptions.slots = [1, 3]")
    differences = [each.differs_in for each in gridwright.report("run").comparisons]
    # The edges of a cube in four dimensions: eight along each.
    assert sorted(differences) == sorted(["model.temperature", "limits.tokens", "params.n", "options.slots"] * 8)


def test_a_swept_temperature_reaches_a_supplied_model(start):
    seen = []

    class ByCall(Scripted):
        def _generate(self, messages, stop=None, run_manager=None, **options):
            seen.append(options.get("temperature", getattr(self, "temperature", None)))
            return super()._generate(messages)

    class ByField(ByCall):
        temperature: float = 0.7

    models = {"test:a": ByCall(replies=[REPLY]), "test:b": ByField(replies=[REPLY])}
    keys = {"graphs": "asks", "models": list(models), "sweep": {"model.temperature": [0, 1]}, "limit": 1}
    with mock.patch("gridwright.sweep.plan.load_task", Slotted):
        gridwright.run(chat_models=models, **keys)
    assert sorted(seen) == [0, 0, 1, 1]
    assert models["test:b"].temperature == 0.7


def test_every_export_has_a_column_for_each_axis(start):
    start("[sweep]\nparams.n = [1, 2]", graphs=["asks", "idle"], limit=1)
    lines = gridwright.export_file("run", "jsonl").read_text().splitlines()
    assert [json.loads(line)["params.n"] for line in lines] == [1, 2, None]
    with gridwright.export_file("run", "csv").open() as file:
        assert [row["params.n"] for row in csv.DictReader(file)] == ["1", "2", ""]
    assert pyarrow.parquet.read_table(gridwright.export_file("run", "parquet"))["params.n"].to_pylist() == [1, 2, None]
    assert gridwright.export_file("run", "otlp").read_text().count('"gridwright.params.n"') == 2


def test_a_setting_that_is_given_picks_one_value_and_a_narrowed_run_keeps_its_parameters(start):
    text = "[params]\ngreeting = 'hi'\n[sweep]\nparams.n = [1, 2]"
    result, _ = start(text, params={"n": 2, "greeting": "hi"})
    assert [each.arm.axes for each in result.arms] == [{"params.n": 2}]
    assert start.model.requests[0][0][0].content == "hi 0"
    assert [each.arm.axes for each in start(text, graphs=["idle"])[0].arms] == [{}]


@pytest.mark.parametrize(
    "text",
    [
        '[sweep]\n"model.temperature" = [0, 0.5]\n"params.n" = [3]',
        "[sweep]\nmodel.temperature = [0, 0.0, 0.5]\nparams.n = 3",
        "[sweep.model]\ntemperature = [0, 0.5]\n[sweep.params]\nn = [3]",
        "sweep = { model = { temperature = [0, 0.5] }, 'params.n' = [3] }",
    ],
)
def test_keys_may_be_typed_in_any_way_that_toml_allows(tmp_path, text):
    (tmp_path / "c.toml").write_text(HEAD + text)
    assert read_campaign(tmp_path / "c.toml").sweep == {"model.temperature": (0.0, 0.5), "params.n": (3,)}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[sweep]\nmodel.temprature = [0]", "Did you mean 'model.temperature'"),
        ("[sweep]\ntemperature = [0]", "Did you mean 'model.temperature'"),
        ("[sweep]\nlimit.tokens = [9]", "Did you mean 'limits.tokens'"),
        ("[sweep]\nparam.n = [1]", "Did you mean 'params.n'"),
        ("[sweep]\nn = [1]", "Write 'params.n'"),
        ("[sweep]\nparams.greting = ['a']", "Did you mean 'greeting'"),
        ("[params]\ngreting = 'a'", "Did you mean 'greeting'"),
        ("[params]\nrepeats = 2", r"move it above \[params\]"),
        ("[sweep]\nparams.n = [1]\nrepeats = 2", r"repeats comes after \[sweep\]"),
        ("[sweep]\nparams.n = [1, 0]", "graph asks cannot take .*greater than or equal to 1"),
        ("[sweep]\nparams.n = []", "has no values"),
        ("[sweep]\nparams.n = [1]\n'params.n' = [2]", "given twice"),
        ("[sweep]\nmodel.reasoning = ['low', 'hihg']", "Did you mean 'high'"),
        ("[sweep]\nlimits.tokens = [100, -1]", "limits.tokens cannot be -1"),
        ("[sweep]\nlimits.cost_usd = [1]", "no known price"),
        ("[sweep]\nmodel.reasoning = ['low']", "comes from chat_models"),
        ("[sweep]\nmodel.timeout_s = [1]", "cannot change a reply"),
        (f"[sweep]\nparams.n = {list(range(1, 200))}\nlimits.tokens = {list(range(1, 200))}", "10,000 arms"),
    ],
)
def test_what_does_not_exist_is_refused_before_any_spend(start, text, message):
    with pytest.raises(InputError, match=message):
        start(text)
    assert not start.model.requests
    assert not Path("run").exists()


def test_restoration_takes_slots_and_each_goal_has_its_own_labels(tmp_path):
    sweep = {"options.slots": [1, 2], "options.goal": [open_corpus("ieee118").goal, "secure"]}
    gridwright.run(
        graphs="chatbot",
        models="test:m",
        chat_models={"test:m": Scripted(replies=["no"])},
        limit=1,
        sweep=sweep,
        out=tmp_path,
    )
    table = gridwright.frame(tmp_path)
    assert list(table.slots) == list(table["options.slots"]) == [1, 1, 2, 2]
    assert list(table.difficulty.str.contains("under")) == list(table["options.goal"] == "secure")
    with pytest.raises(InputError, match="Did you mean 'slots'"):
        gridwright.dry_run(graphs="greedy", sweep={"options.slot": [1]})
    with pytest.raises(InputError, match="Did you mean 'secure'"):
        gridwright.dry_run(graphs="greedy", sweep={"options.goal": ["secur"]})


def test_an_arm_that_comes_back_as_a_rival_shares_no_reply_with_its_successor(start):
    edits = ["[limits]\ntokens = 500", "[limits]\ntokens = 600", *['[sweep]\n"limits.tokens" = [500, 600]'] * 2]
    results = [start(text) for text in edits]
    assert [paid for _, paid in results] == [3, 0, 3, 0]
    assert [arm.scored for arm in results[-1][0].arms] == [3, 3]
    assert len(list(gridwright.export(results[-1][0].folder, replaced=False))) == 6


def test_an_arm_that_comes_back_keeps_the_replies_that_only_its_predecessor_used(workspace):
    def paid(*lengths, more=""):
        models = ", ".join(f'{{ name = "test:a", max_tokens = {each} }}' for each in lengths)
        workspace("c.toml", f'task = "climb"\ngraphs = ["single_agent"]\nmodels = [{models}]\n{more}')
        gridwright.run("c.toml", chat_models={"test:a": (model := climb.climber(3))})
        return len(model.requests)

    climb.write_task()
    assert [paid(10, more="[limits]\ntool_calls = 7"), paid(10), paid(20), paid(10, 20)] == [3, 0, 3, 0]
