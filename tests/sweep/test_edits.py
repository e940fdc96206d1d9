"""An edit between starts replaces the arm, says what changed, and pays only for requests that differ."""

import json
import sys
from itertools import count
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import gridwright
from gridwright.store.store import Store
from gridwright.tasks.protocol import Case
from gridwright.tasks.three_bus.corpus import corpus_file
from support import toy
from support.scripted import Scripted, calls, propose

pytestmark = pytest.mark.usefixtures("toy_workspace")

TOOL = '''\
    {head}
    from pathlib import Path
    from gridwright import ToolSet, tool

    def make(board):
        "Builds the tools."
        @tool
        def work() -> str:
            """Gives the limit."""
            {body}
        return [work]

    tools = ToolSet(make, journalled={journalled})
    '''
PAIR = """\
    from langgraph.graph import END, START, StateGraph
    from gridwright import Episode, Graph, GraphState, is_done, verdict

    async def act(state, runtime):
        hint = await runtime.context.ask("scout")
        return {"submission": await runtime.context.ask("solver", hint=hint.answer)}

    builder = StateGraph(GraphState, context_schema=Episode)
    builder.add_sequence([act, verdict])
    builder.add_edge(START, "act")
    builder.add_conditional_edges("verdict", is_done, {True: END, False: "act"})
    pair = Graph(builder, ["scout", "solver"])
    """
ROLE = 'from gridwright import Proposing, Role\nrole = Role(Proposing, "propose")\n'
_draws = count(10)


@pytest.fixture
def toy_workspace(workspace, tmp_path, monkeypatch):
    toy.write_workspace(tmp_path)
    monkeypatch.syspath_prepend(tmp_path / "lib")
    yield
    for name, module in list(sys.modules.items()):
        if str(tmp_path / "lib") in str(vars(module).get("__file__")):
            del sys.modules[name]


def draw(messages, tools):
    """Uses its tool if it has one, then guesses wrong, with a number that no other reply has."""
    if messages[-1].type != "tool" and "work" in [each["function"]["name"] for each in tools]:
        return calls(("work", {}))
    return propose({"number": next(_draws)})


def sweep(model="t:a", **settings):
    """One start. Gives the requests that it paid for."""
    chat = Scripted(replies=[draw])
    result = toy.sweep(model, chat_models={"t:a": chat, "t:b": chat}, **{"tools": ["none"]} | settings)
    assert result.stopped is None
    return [messages for messages, _ in chat.requests]


def current():
    return [each for each in gridwright.episodes("run", replaced=True) if not each.replaced]


def guesses(episodes):
    return [step.proposal["number"] for each in episodes for step in each.outcome.steps]


def changes():
    with Store(Path("run")) as store:
        return list(store.replacements().values())


def results(requests):
    return {messages[-1].text for messages in requests if messages[-1].type == "tool"}


def write_tool(workspace, body, head="", journalled=False):
    return workspace("tools/mine.py", TOOL.format(head=head, body=body, journalled=journalled))


def edit(path, before, after):
    assert before in Path(path).read_text()
    Path(path).write_text(Path(path).read_text().replace(before, after))


@pytest.fixture
def pair(workspace):
    workspace("graphs/pair.py", PAIR)
    for role in ("scout", "solver"):
        workspace(f"agents/{role}.py", ROLE)
    workspace("prompts/toy/scout.j2", "{% block user %}Scout {{ brief }} {{ steps | json }}{% endblock %}")
    workspace("prompts/toy/solver.j2", "{% block user %}Solve {{ hint | json }}{% endblock %}")
    return {"graphs": ["pair"], "limit": 2, "repeats": 2}


def test_an_edit_to_one_roles_prompt_pays_from_that_roles_first_changed_request(pair, caplog):
    assert len(sweep(**pair)) == 16
    edit("prompts/toy/solver.j2", "Solve", "Now solve")
    paid = sweep(**pair)
    assert sorted(messages[-1].text[:5] for messages in paid) == ["Now s"] * 8 + ["Scout"] * 4
    assert "Changed: prompts/toy/solver.j2. This replaces pair · t:a." in caplog.text
    with Store(Path("run")) as store:
        assert [[call.replayed for call in store.calls(each.id)] for each in current()] == [[1, 0, 0, 0]] * 4
        assert store.calls(current()[0].id)[0].key.startswith("scout ")

    before = guesses(current())
    edit("prompts/toy/solver.j2", "{% endblock", "{% if steps %} Think.{% endif %}{% endblock")
    assert [messages[-1].text[-6:] for messages in sweep(**pair)] == ["Think."] * 4
    assert guesses(current())[::2] == before[::2]


@pytest.mark.parametrize(
    ("path", "before", "after", "n_replaced"),
    [
        ("prompts/toy/solver.j2", "Solve", "Sol{# why #}ve", 0),
        ("prompts/toy/solver.j2", "{% block", "{# A note. #}\r\n{% block", 0),
        ("prompts/toy/solver.j2", "Solve", "{% if false %}Never.{% endif %}Solve", 1),
        ("graphs/pair.py", "async def", "# A comment.\nasync def", 0),
        ("graphs/pair.py", "    hint = ", '    "Asks both."\n    hint = ', 1),
        ("agents/scout.py", "from grid", '"The scout."\nfrom grid', 1),
    ],
)
def test_an_edit_that_no_model_can_see_pays_nothing(pair, path, before, after, n_replaced):
    sweep(**pair)
    first = guesses(current())
    edit(path, before, after)
    assert sweep(**pair) == []
    assert (guesses(current()), changes()) == (first, [[path]] * n_replaced)


def test_a_solvers_new_release_pays_nothing():
    task = toy.Toy()
    for version, n_paid in (("1.0", 2), ("1.0.post1", 0)):
        task.stamps = {"data": "toy 1", "solver": version}
        assert len(sweep(task=task)) == n_paid
    assert changes() == [["the solver stamp"]]
    assert [each.arm.stamps["solver"] for each in current()] == ["1.0.post1"]


def corpus(*digests, name="toy"):
    task = toy.Toy()
    task.cases = [Case(str(number), each, {}) for number, each in enumerate(digests)]
    task.data_name, task.stamps = name, {"data": f"{name} {digests}"}
    return {"task": task, "limit": None}


def test_each_case_is_stamped_by_itself(caplog):
    assert len(sweep(**corpus("a", "b"))) == 4
    assert len(sweep(**corpus("a", "b", "c"))) == 2
    assert sweep(**corpus("a", "edited", "c")) == []  # in a way that its brief does not show
    assert "Changed or removed in the data: 1." in caplog.text
    assert [(each.case, each.case_digest) for each in current()] == [("0", "a"), ("2", "c"), ("1", "edited")]
    assert changes() == []
    assert len(sweep(**corpus("a", "edited", "c", "d", name="toy-4"))) == 2
    assert (changes(), len(current())) == ([["data"]], 4)


def test_cases_that_only_left_the_plan_still_count():
    sweep(limit=3)
    sweep(cases=["1"], repeats=2)
    assert len(current()) == 4


def test_repeats_and_rivals_are_independent_draws(workspace):
    workspace("prompts/toy/same/unused.j2", "")
    sweep(repeats=2)
    for rival in ({"prompts": ["same"]}, {"seed": 1}, {"model": "t:b"}, {"model": {"name": "t:a", "max_tokens": 9}}):
        assert len(sweep(repeats=2, **rival)) == 4
    assert (len(set(guesses(current()))), changes()) == (20, [])


def test_one_arm_passes_its_replies_to_one_successor_only(workspace):
    def start(*max_tokens):
        entries = ", ".join(f'{{name = "t:a", max_tokens = {each}}}' for each in max_tokens)
        workspace("a.toml", f'graphs = "single_agent"\nlimit = 1\nmodels = [{entries}]')
        with mock.patch("gridwright.sweep.plan.load_task", return_value=toy.Toy()):
            gridwright.run("a.toml", out="run", chat_models={"t:a": (chat := Scripted(replies=[draw]))})
        return len(chat.requests)

    assert (start(1), start(2, 3)) == (2, 4)
    assert changes() == [["models.solo.max_tokens"]]
    assert start(1, 2, 3) == 0
    with Store(Path("run")) as store:
        assert len({lineage for (lineage,) in store.db.execute("SELECT lineage FROM arms")}) == 3
    assert len(set(guesses(current()))) == 6


def test_a_changed_limit_replays():
    sweep()
    assert sweep(limits={"time_s": 5}) == []
    assert changes() == [["limits.time_s"]]


def test_a_tools_description_is_part_of_the_request(workspace):
    write_tool(workspace, "return '1'")
    sweep(tools=["mine"])
    edit("tools/mine.py", "Gives the limit", "Gives the rating")
    assert len(sweep(tools=["mine"])) == 4


IN_A_POOL = "import concurrent.futures; POOL = concurrent.futures.ThreadPoolExecutor(1)"


@pytest.mark.parametrize(
    ("path", "text", "head", "body"),
    [
        ("lib/limits.py", "MW = '{}'", "import limits", "return limits.MW"),
        ("lib/limits.py", "MW = '{}'", "", "from limits import MW; return MW"),
        ("lib/limits.py", "MW = '{}'", "import importlib", "return importlib.import_module('lim' + 'its').MW"),
        ("lib/deep/inner.py", "MW = '{}'", "import deep", "return deep.MW"),
        ("limit.txt", "{}", "MW = open('limit.txt').read()", "return MW"),
        ("limit.txt", "{}", "", "return Path('lim' + 'it.txt').read_text()"),
        ("limit.txt", "{}", "", "return open('lim' + 'it.txt', 'r+').read()"),
        ("limit.txt", "{}", IN_A_POOL, "return POOL.submit(Path('lim' + 'it.txt').read_text).result()"),
        ("limit.txt", "{}", "import reader", "return reader.MW"),
        ("limit.txt", "{}", "import numpy", "return str(int(numpy.loadtxt('limit.txt')))"),
        ("limit.txt", "{}", "import subprocess", "return subprocess.check_output(['cat', 'limit.txt'], text=True)"),
    ],
)
@pytest.mark.parametrize("journalled", [pytest.param(False, marks=pytest.mark.slow), True])
def test_what_a_tool_loads_is_stamped(workspace, path, text, head, body, journalled):
    workspace("lib/deep/__init__.py", "from .inner import MW")
    workspace("lib/reader.py", "MW = open('limit.txt').read()")
    write_tool(workspace, body, head, journalled)
    for version in "123":
        workspace(path, text.format(version))
        paid = sweep(tools=["mine"])
        assert results(paid) == {version}
        assert len(paid) == (4 if version == "1" else 3)  # the first request is the same
        assert sweep(tools=["mine"]) == []
    assert len({each.arm_key for each in gridwright.episodes("run", replaced=True)}) == 3
    assert [[Path(name).name for name in each] for each in changes()] == [[Path(path).name]] * 2

    workspace(path, text.format(1))
    assert sweep(tools=["mine"]) == []
    assert [each.id for each in current()] == [next(gridwright.episodes("run", replaced=True)).id]


def test_a_file_that_appears_is_an_edit(workspace):
    write_tool(workspace, "try: return open('limit.txt').read()\n            except OSError: return 'none'")
    assert results(sweep(tools=["mine"])) == {"none"}
    workspace("limit.txt", "5")
    assert results(sweep(tools=["mine"])) == {"5"}


@pytest.mark.parametrize(
    "body",
    [
        "Path('log').write_text(Path('log').read_text() + 'x'); return '1'",
        "log = open('log', 'r+'); log.write(log.read() + 'x'); log.close(); return '1'",
        "subprocess.run('echo $$ > log', shell=True); return Path('log').read_text()[:0]",
    ],
)
def test_a_file_that_a_tool_writes_is_no_input(workspace, body):
    workspace("log", "")
    write_tool(workspace, body, "import subprocess")
    for repeats in (1, 2, 3):
        assert len(sweep(tools=["mine"], repeats=repeats)) == 4
    assert changes() == []


def test_a_file_edited_during_a_run_stops_it_before_two_versions_mix(workspace):
    limit = workspace("limit.txt", "1")
    write_tool(workspace, "return Path('limit.txt').read_text()")

    def editing(messages, tools):
        if "Case 1." in messages[0].text:
            limit.write_text("22")
        return draw(messages, tools)

    settings = {"tools": ["mine"], "limit": 2, "concurrency": 1}
    result = toy.sweep("t:a", chat_models={"t:a": Scripted(replies=[editing])}, **settings)
    assert "limit.txt was changed during the run" in result.stopped
    assert [each.scored for each in current()] == [True, False]
    assert results(sweep(**settings)) == {"22"}
    assert [each.scored for each in current()] == [True, True]


def test_a_journalled_tools_results_outlast_a_docstring(workspace):
    write_tool(workspace, "return str(time.time_ns())", "import time", journalled=True)
    sweep(tools=["mine"])
    edit("tools/mine.py", "Builds the tools", "Makes the tools")
    assert (sweep(tools=["mine"]), changes()) == ([], [["tools/mine.py"]])


def test_a_journalled_result_does_not_pass_to_another_state(workspace):
    write_tool(workspace, "return str([step.proposal['number'] for step in board.steps])", journalled=True)
    sweep(tools=["mine"])
    edit("prompts/toy/rules.j2", "Guess", "Find")
    assert results(sweep(tools=["mine"])) == {"[]", str(guesses(current())[:1])}


def test_a_template_included_by_a_computed_name_is_stamped(workspace):
    workspace("prompts/toy/brief.j2", "{% include 'hints/' ~ state.case ~ '.txt' %}")
    workspace("prompts/toy/hints/1.txt", "Odd.")
    for hint, n_paid in (("Small.", 4), ("Tiny.", 2)):
        workspace("prompts/toy/hints/0.txt", hint)
        assert len(sweep(limit=2)) == n_paid
    assert changes() == [["prompts/toy/hints/0.txt"]]


def test_a_workspace_can_move(workspace, tmp_path, monkeypatch):
    workspace("limit.txt", "1")
    write_tool(workspace, "return Path('limit.txt').read_text()")
    sweep(tools=["mine"])
    held = list(tmp_path.iterdir())
    Path("moved").mkdir()
    for path in held:
        path.rename(tmp_path / "moved" / path.name)
    monkeypatch.chdir("moved")
    assert (sweep(tools=["mine"]), changes()) == ([], [])


_runs = count()


@settings(max_examples=10, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.sampled_from("ABC"), st.booleans(), st.integers(1, 2)), min_size=2, max_size=5))
def test_no_request_is_bought_twice_and_one_arm_is_current(workspace, starts):
    out, bought = f"run{next(_runs)}", set()
    for wording, unseen, repeats in starts:
        workspace("prompts/toy/rules.j2", wording + "{% if false %}x{% endif %}" * unseen)
        wanted = {(wording, repeat) for repeat in range(repeats)}
        assert len(sweep(out=out, repeats=repeats)) == 2 * len(wanted - bought)
        bought |= wanted
        episodes = [each for each in gridwright.episodes(out, replaced=True) if not each.replaced]
        assert len({each.arm_key for each in episodes}) == 1
        assert len(set(guesses(episodes))) == 2 * len(episodes) >= 2 * repeats


SERVER = """\
    import sys
    from mcp.server.fastmcp import FastMCP
    import margins

    server = FastMCP("limits")

    @server.tool()
    def work() -> str:
        "Gives the limit."
        open("calls.log", "a").write("x")
        return margins.MW + open("named.txt").read() + open(sys.argv[1]).read()

    server.run()
    """


@pytest.mark.slow
def test_what_a_server_loads_is_stamped_and_its_log_is_not(workspace):
    workspace("server.py", SERVER)
    for name, text in {"margins.py": "MW = '1'", "named.txt": "1", "given": "1", "calls.log": ""}.items():
        workspace(name, text)
    server = {"command": sys.executable, "args": ["server.py", "given"], "start": "shared"}
    settings = {"tools": ["mine"], "mcp": {"mine": server}}
    assert results(sweep(**settings)) == {"111"}
    for name, result in {"margins.py": "211", "named.txt": "221", "given": "222"}.items():
        edit(name, "1", "2")
        assert results(sweep(**settings)) == {result}
    assert sweep(**settings) == []
    assert changes() == [["margins.py"], ["named.txt"], ["given"]]


def test_a_module_keeps_what_the_session_set_until_it_is_edited_itself(workspace):
    module = workspace("lib/limits.py", "MW = '1'")
    write_tool(workspace, "return limits.MW", "import limits")
    sweep(tools=["mine"])
    sys.modules["limits"].MW = "2"
    module.touch()
    edit("tools/mine.py", "Gives the limit", "Gives the rating")
    assert results(sweep(tools=["mine"])) == {"2"}


def test_a_corpus_that_grows_pays_only_for_its_new_case(workspace):
    shipped = json.loads(corpus_file("three-bus-50").read_text())
    campaign = gridwright.Campaign(task="three_bus", data="mine", graphs=["chatbot"], models=["t:a"])
    for n_cases, n_paid in ((2, 2), (3, 1)):
        workspace("mine/cases.json", json.dumps(shipped | {"cases": shipped["cases"][:n_cases]}))
        gridwright.run(campaign, out="run", chat_models={"t:a": (chat := Scripted(replies=["P = 1 MW"]))})
        assert (len(chat.requests), len(current()), changes()) == (n_paid, n_cases, [])
    assert gridwright.verify("run").checked == 3
