"""What a start settles before it spends: the folder, the cap, the labels and the estimate."""

import math
from pathlib import Path
from unittest import mock

import pytest
from langchain_core.messages import AIMessage

import gridwright
from gridwright.store.store import Store
from gridwright.tasks.protocol import Case
from gridwright.workspace.finder import BUILT_IN
from support import toy
from support.scripted import Scripted, propose

# Each call is set aside and billed at $1, and an episode makes two.
CAMPAIGN = """\
    graphs = "single_agent"
    limit = 10
    concurrency = 1
    models = [{{ name = "t:a", max_tokens = 1, price_usd_per_mtok = {{ input = 0, output = 1_000_000 }} }}]
    {cap}
    """
WRONG = propose({"number": 9}).model_copy(
    update={"usage_metadata": {"input_tokens": 500, "output_tokens": 1, "total_tokens": 501}}
)


@pytest.fixture
def start(workspace, tmp_path):
    """Runs with a cap in the file and one as an option, and gives all that has been billed."""
    toy.write_workspace(tmp_path)
    chat = Scripted(replies=[WRONG])

    def run(in_file=None, given=None):
        workspace("a.toml", CAMPAIGN.format(cap=f"max_cost_usd = {in_file}" if in_file else ""))
        with mock.patch("gridwright.sweep.plan.load_task", return_value=toy.Toy()):
            gridwright.run("a.toml", out="run", max_cost_usd=given, chat_models={"t:a": chat})
        return len(chat.requests)

    return run


@pytest.mark.parametrize(
    ("starts", "billed_usd"),
    [
        ([(None, 3), (None, None), (None, 5), (None, None), (None, math.inf)], [3, 3, 5, 5, 20]),
        ([(9, 3), (9, None), (5, None), (None, None), (7, None)], [3, 3, 5, 5, 7]),
        ([(2, 4), (2, 6), (2, None)], [4, 6, 6]),
        ([(None, 0), (None, None)], [0, 0]),
    ],
)
def test_the_cap_holds_until_the_user_changes_it(start, starts, billed_usd):
    assert [start(*each) for each in starts] == billed_usd


def test_the_store_says_why_a_run_and_its_cells_are_waiting(start):
    start(given=3)
    with Store(Path("run")) as store:
        state, (done, waiting, *rest) = store.state(), store.listing()
        assert (state.spent_usd, state.cap_usd, "--max-cost" in state.stopped) == (3, 3, True)
        assert (done.pending_because, waiting.started, waiting.pending_because) == (None, True, state.stopped)
        assert not any(each.started for each in rest)
        assert [AIMessage(**call.entry["reply"]).tool_calls for call in store.calls(waiting.id)] == [WRONG.tool_calls]
    start(given=20)
    with Store(Path("run")) as store:
        assert (store.state().stopped, {each.pending_because for each in store.listing()}) == (None, {None})


def test_a_stored_cap_refuses_a_model_that_it_cannot_hold(start):
    start(given=3)
    with pytest.raises(gridwright.InputError, match="no known price"):
        toy.sweep("t:b", chat_models={"t:b": Scripted(replies=[WRONG])})


@pytest.mark.parametrize("name", ["report.html", "figures/success.csv", "notes.txt"])
@pytest.mark.parametrize("more", [[], ["--dry-run"]])
def test_a_folder_of_the_users_own_files_is_refused(cli, workspace, name, more):
    workspace(f"thesis/{name}", "mine")
    done = cli("run", "three-bus", "--out", "thesis", *more)
    assert (done.code, "holds other files" in done.err) == (2, True)
    assert [path.name for path in Path("thesis").iterdir()] == [name.partition("/")[0]]


@pytest.mark.parametrize("name", [".gitkeep", "run.lock", "run.sqlite"])
def test_what_a_killed_start_or_a_tool_leaves_is_no_obstacle(start, workspace, name):
    workspace(f"run/{name}", "")
    assert start(given=1) == 1


def test_a_tasks_names_never_replace_the_exports_own(workspace):
    task = toy.Toy()
    task.cases = [Case("0", "", {"id": "tag", "model": "tag", "grid": "small", "margin": "wide"})]
    result = {"case": 1, "model": 2, "status": 3, "result_case": 4, "tokens_input": 5, "margin": 6}
    with mock.patch.object(toy.Attempt, "conclude", mock.AsyncMock(return_value=result)):
        toy.sweep("t:a", task=task, chat_models={"t:a": Scripted(replies=[propose({"number": 0})])})
    (episode,), (stored,) = gridwright.export("run"), gridwright.episodes("run")
    own = {"id": stored.id, "case": "0", "model": "t:a", "status": "SUCCESS", "grid": "small", "margin": 6}
    apart = {"tag_id": "tag", "tag_model": "tag", "result_result_case": 1, "result_model": 2, "result_status": 3}
    assert episode.items() >= (own | apart | {"result_case": 4, "result_tokens_input": 5, "tag_margin": "wide"}).items()


@pytest.mark.parametrize(
    ("plain", "called"), [([], "t:a"), ([{"name": "t:a"}], "t:a"), ([{"name": "t:a", "label": "base"}], "base")]
)
@pytest.mark.parametrize("order", [1, -1])
def test_a_mix_lends_its_label_only_where_it_is_a_mix(workspace, plain, called, order):
    models = [*plain, {"name": "t:a", "label": "mixed", "roles": {"analyst": "t:b"}}][::order]
    chats = dict.fromkeys(("t:a", "t:b"), Scripted(replies=[]))
    settings = {"graphs": ["single_agent", "analyst_executor"], "models": models, "prompts": ["narrative_final"]}
    arms = gridwright.dry_run("three-bus", chat_models=chats, **settings).arms
    expected = {("single_agent", called), ("analyst_executor", "mixed")}
    assert {(each.arm.graph, each.arm.model) for each in arms} == expected | {
        ("analyst_executor", called) for _ in plain
    }


LOOP = 'builder.add_conditional_edges("verdict", is_done, {True: END, False: "act"})'


@pytest.mark.parametrize(
    ("edits", "n_turns"),
    [
        ({}, 2),
        ({"[act, verdict]": '[act, ("judge", verdict)]', '"verdict"': '"judge"'}, 2),
        ({'is_done, {True: END, False: "act"}': 'lambda state: END if state else "act"'}, 2),
        ({LOOP: 'from langgraph.types import Command\nbuilder.add_node("on", lambda _: Command(goto="act"))'}, 2),
        ({"    return {": '    await runtime.context.ask("solo")\n    return {'}, 4),
        ({LOOP: "", "    return {": "    while not runtime.context.done:\n        return {"}, 2),
    ],
)
def test_the_upper_estimate_allows_for_every_turn_however_the_graph_is_written(workspace, tmp_path, edits, n_turns):
    toy.write_workspace(tmp_path)
    source = (BUILT_IN / "graphs/single_agent.py").read_text()
    for before, after in edits.items():
        assert before in source
        source = source.replace(before, after)
    workspace("graphs/mine.py", source)
    with mock.patch("gridwright.sweep.plan.load_task", return_value=toy.Toy()):
        campaign = workspace("a.toml", CAMPAIGN.format(cap=""))
        queue = gridwright.dry_run(campaign, graphs=["mine"], chat_models={"t:a": Scripted(replies=[])})
    assert queue.cost_usd == (10, 10 * n_turns)


def test_the_estimate_knows_of_stored_replies(start, workspace):
    start(given=8)
    workspace("prompts/toy/rules.j2", "Find the number.")
    with mock.patch("gridwright.sweep.plan.load_task", return_value=toy.Toy()):
        queue = gridwright.dry_run("a.toml", out="run", chat_models={"t:a": Scripted(replies=[])})
    assert (queue.pending, queue.arms[0].replayable, queue.cost_usd, queue.cap_usd) == (10, 4, (6, 20), 8)
