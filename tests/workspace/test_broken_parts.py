"""A broken plug-in stops the run before any spend, and its file and line are named."""

import pytest

import gridwright
from support.scripted import Scripted, calls, propose

TOOLS = """\
from gridwright import ToolSet, tool; from langchain_core.tools import ToolException
def make(board):
    @tool
    def mine(n: int) -> int:
        "Doubles."
        return 2 * n
    return [mine]
tools = ToolSet(make)
"""
GRAPH = """\
from langgraph.graph import END, START, StateGraph
from gridwright import Episode, Graph, GraphState, verdict
async def act(state, runtime):
    return {"submission": await runtime.context.ask("mine", hint="Größe")}
builder = StateGraph(GraphState, context_schema=Episode)
builder.add_sequence([act, verdict])
builder.add_edge(START, "act")
graph = Graph(builder, roles=["mine"])
"""
ROLE = """\
from gridwright import Proposing, Role
class Answer(Proposing):
    "Submit it."
role = Role(Answer, "propose", holds_tools=True, instructions="Be {{ brief }}.")
"""
FILES = {"tools": TOOLS, "graphs": GRAPH, "agents": ROLE}


@pytest.fixture
def run(workspace):
    for folder, text in FILES.items():
        workspace(f"{folder}/mine.py", text)
    model = Scripted(replies=[calls(("mine", {"n": 21})), propose({"p_mw": 1, "q_mvar": 1})])

    def start():
        settings = {"graphs": ["mine"], "tools": ["mine"], "models": ["test:a"], "prompts": ["default"], "limit": 1}
        return gridwright.run("three-bus", chat_models={"test:a": model}, **settings)

    start.model = model
    return start


def test_a_tool_set_a_role_and_a_graph_are_one_file_each(run):
    assert run().arms[0].scored == 1
    system, user, _, result = run.model.requests[-1][0]
    assert "# Your part\nBe {{ brief }}." in system.text
    assert "# hint\nGröße" in user.text
    assert result.text == "42"


def test_files_as_windows_saves_them_make_the_same_arm(run, tmp_path):
    key = run().arms[0].key
    for folder, text in FILES.items():
        (tmp_path / folder / "mine.py").write_bytes(f"# Größe\n{text}".replace("\n", "\r\n").encode("utf-8-sig"))
    assert run().arms[0].key == key


@pytest.mark.parametrize(
    ("folder", "good", "bad", "told"),
    [
        ("tools", "2 * n", "2 *", ", line 6: SyntaxError"),
        ("tools", "2 * n", "np.abs(n)", ", line 6: NameError: name 'np' is not defined"),
        ("tools", "def make", "import absent\ndef make", ", line 2: ModuleNotFoundError"),
        ("tools", "def make", "raise SystemExit(0)\ndef make", ", line 2: SystemExit"),
        ("tools", "def make", "async def make", ", line 8: TypeError: a ToolSet takes a plain function"),
        ("tools", "[mine]", "[1 / 0]", ", line 7: ZeroDivisionError"),
        ("tools", "return [mine]", "raise ToolException('no')", ", line 7: ToolException: no"),
        ("tools", "[mine]", "mine", ", line 8: TypeError: make must return a list"),
        ("tools", "[mine]", "[mine, mine.model_copy()]", ", line 8: ValueError: it has two tools named mine"),
        ("tools", "@tool", "", ", line 8: TypeError: mine is not a LangChain tool"),
        ("tools", "@tool", "@tool('name')", ", line 3: TypeError: gridwright.tool takes a function"),
        ("tools", '"Doubles."', "", ", line 3: ValueError: Function must have a docstring"),
        ("tools", "n: int", "n: type(board)", ", line 8: "),
        ("tools", "mine", "größe", ", line 8: providers refuse the name"),
        ("tools", "mine", "propose", ", line 8 and "),
        ("tools", "(make)", "(make, 'three_bus')", ", line 8: TypeError: a ToolSet's tasks are a list"),
        ("tools", "tools = ", "", ": defines 0 of gridwright.ToolSet"),
        ("graphs", 'ask("mine"', 'ask("mien"', ", line 4: it asks role 'mien'"),
        ("graphs", '["mine"]', '["mine", "sollo"]', ", line 8: unknown role 'sollo'. Did you mean 'solo'?"),
        ("graphs", "[act, verdict]", "[act]", ", line 8: nothing would be submitted"),
        ("graphs", 'START, "act"', 'START, "akt"', ", line 8: ValueError: Found edge ending at unknown node"),
        ("graphs", "Graph(builder", "Graph(builder.compile()", ", line 8: TypeError: a Graph takes a StateGraph"),
        ("agents", "Role(Answer", "Role(dict", ", line 4: TypeError: a Role's answer must be a pydantic model"),
        ("agents", "Be {{ brief }}.", "", ", line 4: role mine has no prompt"),
    ],
)
def test_a_broken_file(run, workspace, tmp_path, folder, good, bad, told):
    path = workspace(f"{folder}/mine.py", FILES[folder].replace(good, bad))
    with pytest.raises(gridwright.InputError) as refusal:
        run()
    assert f"{path}{told}" in str(refusal.value)
    assert (run.model.requests, (tmp_path / "runs").exists()) == ([], False)


@pytest.mark.parametrize(
    ("line", "told"),
    [
        ("{{ hnit }}", ", line 2: role mine is given no variable 'hnit'. Did you mean 'hint'?"),
        ("{% if %}", ", line 2: Expected an expression"),
        ("{{ hint | jsno }}", ", line 2: No filter named 'jsno'"),
    ],
)
def test_a_broken_template(run, workspace, line, told):
    path = workspace("prompts/default/mine.j2", f"{{% block user %}}\n{line}\n{{% endblock %}}")
    with pytest.raises(gridwright.InputError) as refusal:
        run()
    assert f"{path}{told}" in str(refusal.value)
    assert run.model.requests == []


def test_a_file_of_a_variant_that_changes_nothing_is_named(workspace, caplog):
    # In this task, chatbot is given no rules.
    for name in ("brief.j2.txt", "rules.j2", "reply_format.j2", "reply_format.j2~"):
        folder = workspace(f"prompts/three_bus/strict/{name}", "Work in per unit.").parent
    gridwright.run("three-bus", prompts=["strict"], limit=1)
    named = [each.partition(": no role")[0] for each in caplog.messages if "changes nothing" in each]
    assert named == [str(folder / "brief.j2.txt"), str(folder / "rules.j2")]


def test_a_template_may_use_what_it_sets_or_tests_for(run, workspace):
    text = "{% block user %}{% set a = 1 %}{% for b in range(2) %}{{ a + b }}{% endfor %}{{ c | default(3) }}"
    workspace("prompts/default/mine.j2", text + "{% if d is defined %}{{ d }}{% endif %}{% endblock %}")
    run()
    assert run.model.requests[0][0][0].text == "123"


def test_the_trial_episode_calls_no_tool_or_model_and_leaves_no_record(run, workspace, tmp_path):
    counting = TOOLS.replace("return 2 * n", "return open('calls.txt', 'a', 1).write('call\\n')")
    workspace("tools/mine.py", counting.replace("(make)", "(make, journalled=True)"))
    (arm,) = run().arms
    assert ((tmp_path / "calls.txt").read_text(), len(run.model.requests), arm.scored) == ("call\n", 2, 1)


def test_a_graph_that_fails_only_on_the_trials_made_up_answer_still_runs(run, workspace):
    picky = "    assert (await runtime.context.ask('mine')).answer.proposal.p_mw == 400\n    return {"
    workspace("graphs/mine.py", GRAPH.replace("    return {", picky))
    run.model.replies[:] = [propose({"p_mw": 400, "q_mvar": 1})] * 2
    assert run().arms[0].scored == 1


def test_a_tool_set_for_another_task_is_refused(run, workspace):
    workspace("tools/mine.py", TOOLS.replace("(make)", "(make, ['restore'])"))
    with pytest.raises(gridwright.InputError, match="mine does not serve task three_bus"):
        run()


def test_a_crash_in_a_graph_is_told_once_with_its_line(workspace, caplog):
    text = "from gridwright import Graph\nasync def play(episode):\n    episode.brief\nmine = Graph.of(play)"
    path = workspace("graphs/mine.py", text)
    (arm,) = gridwright.run("three-bus", graphs=["mine"], prompts=["default"], tools=["none"], limit=3).arms
    assert arm.crashed == 3
    assert caplog.text.count(f"{path}, line 3: AttributeError: 'Episode' object has no attribute 'brief'") == 1


def test_an_error_that_cannot_be_printed_ends_only_its_episode(workspace):
    class UnprintableError(Exception):
        def __str__(self):
            return self.missing

    async def play(episode):
        raise UnprintableError

    graphs = {"mine": gridwright.Graph.of(play)}
    assert gridwright.run("three-bus", graphs=graphs, prompts=["default"], limit=2).arms[0].crashed == 2
