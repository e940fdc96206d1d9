"""`gridwright mcp`, driven by the real SDK's client over stdio."""

import asyncio
import json
import os
import signal
import subprocess
import sys
from contextlib import asynccontextmanager

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcp import ClientSession, StdioServerParameters, stdio_client
from mcp.types import Implementation

import gridwright
from gridwright.episode.case_server import Abridger
from support.scripted import ILLEGAL, Scripted, calls, shipped

NOISY_TOOLS = """
    import os
    from gridwright import ToolSet, tool
    print("loading")

    def make(board):
        @tool
        def noisy(crash: bool = False) -> str:
            "Prints."
            os.write(1, b"noise")
            return str(1 / (not crash))
        return [noisy]

    tools = ToolSet(make)
"""


@asynccontextmanager
async def connected(*arguments, client=None):
    """Gives a function that calls a tool, and returns whether it was an error and its texts."""
    launch = StdioServerParameters(command=sys.executable, args=["-m", "gridwright", "mcp", *arguments], env=os.environ)
    async with stdio_client(launch, sys.__stderr__) as streams, ClientSession(*streams, client_info=client) as session:

        async def call(name, **arguments):
            result = await session.call_tool(name, arguments)
            return result.isError, [block.text for block in result.content]

        call.instructions = (await session.initialize()).instructions
        call.tools = {tool.name: tool for tool in (await session.list_tools()).tools}
        yield call


@pytest.mark.slow
def test_each_agent_is_an_arm_under_the_name_that_its_client_gives(workspace):
    async def give_up(client):
        async with connected("three_bus", "--limit", "1", "--out", "run", client=client) as call:
            await call("next_case"), await call("give_up")

    for client in (Implementation(name="Grid Pilot", version="2"), None):
        asyncio.run(give_up(client))
    assert [each["model"] for each in gridwright.export("run")] == ["mcp:Grid-Pilot", "mcp:agent"]


def standing(reply):
    return json.loads(reply[1][0])


@pytest.mark.slow
def test_a_prompt_variant_rewords_the_servers_messages_and_may_leave_some_out(workspace):
    blocks = {"instructions": "Rufe {{ answer_tool }} auf.", "give_up": "Aufgeben.", "no_open_case": "Kein Fall."}
    notices = "".join(f"{{% block mcp_{name} %}}{text}{{% endblock %}}" for name, text in blocks.items())
    workspace("prompts/three_bus/german/notices.j2", notices)

    async def play():
        async with connected("three_bus", "--limit", "1", "--prompt", "german") as call:
            assert (call.instructions, call.tools["give_up"].description) == ("Rufe propose auf.", "Aufgeben.")
            assert await call("give_up") == (True, ["Kein Fall."])
            assert call.tools["next_case"].description.startswith("Open the next case")

    asyncio.run(play())


@pytest.mark.slow
def test_an_outside_agent_is_told_and_scored_as_a_model_is_though_it_leaves_and_comes_back(workspace):
    case, (solves,) = shipped("DIRECT")
    workspace("a.toml", f'graphs = "single_agent"\ncases = "{case}"\ntools = "ranker"\n[limits]\ntool_calls = 1')
    ranking = ("rank_maneuvers", {"top": 1})
    moves = [ranking, ranking, ("propose", {"proposal": ILLEGAL}), ("propose", {}), ("propose", {"proposal": solves})]

    async def agent():
        async with connected("a.toml", "--agent", "mine") as call:
            assert set(call.tools) == {"next_case", "give_up", "rank_maneuvers", "propose"}
            opening = await call("next_case")
            replies = [await call(name, **arguments) for name, arguments in moves[:3]]
        assert list(gridwright.export("a-mcp")) == []
        async with connected("a.toml", "--agent", "mine") as call:
            assert standing(await call("next_case"))["slots_left"] == 8
            replies += [await call(name, **arguments) for name, arguments in moves[3:]]
            return opening, replies, await call("next_case")

    opening, replies, closing = asyncio.run(agent())
    model = Scripted(replies=[calls(move) for move in moves])
    gridwright.run("a.toml", models=["test:a"], chat_models={"test:a": model})
    assert opening[1][1:] == [message.text for message in model.requests[0][0]]
    told = [message.text for message in model.requests[1][0][3:]]
    assert replies[0] == (False, [*told, '{"tool_calls_left":0}'])
    assert [standing(each)["slots_left"] for each in replies[1:]] == [9, 8, 7, 6]
    assert standing(replies[-1]).items() >= {"case_open": False, "success": True, "status": "SUCCESS"}.items()
    assert standing(closing) == {"case_open": False, "cases_left": 0}
    assert case not in json.dumps([opening, replies])

    (served,), (modelled,) = gridwright.export("a-mcp"), gridwright.export("a")
    same = ["status", "steps", "turns", "stable", "failure_modes", "stamps"]
    assert [served[key] for key in same] == [modelled[key] for key in same]
    assert (served["model"], served["cost_usd"]) == ("mcp:mine", None)
    assert gridwright.verify("a-mcp").ok
    assert [each.differs_in for each in gridwright.report("a-mcp", "a").comparisons] == ["model"]


def test_a_one_slot_task_is_served_without_its_answers(workspace):
    workspace("tools/noisy.py", NOISY_TOOLS)

    async def agent():
        async with connected("three_bus", "--limit", "3", "--tools", "noisy") as call:
            assert "next_case" in call.instructions
            assert all(tool.description for tool in call.tools.values())
            moves = [("noisy", {}), ("next_case", {}), ("noisy", {}), ("noisy", {"crash": "maybe"})]
            moves += [("propose", {"proposal": {"p_mw": 1, "q_mvar": 1}}), ("next_case", {}), ("give_up", {})]
            moves += [("next_case", {}), ("noisy", {"crash": True})]
            return await asyncio.gather(*(call(name, **arguments) for name, arguments in moves))  # answered in order

    replies = asyncio.run(agent())
    assert [at for at, (is_error, _) in enumerate(replies) if is_error] == [0, 3, 8]
    assert replies[2] == (False, ["1.0", '{"tool_calls_left":7}'])
    assert (standing(replies[1])["tool_calls_left"], replies[3][1][-1]) == (8, '{"tool_calls_left":6}')
    assert standing(replies[4]) == {
        "case_open": False,
        "slots_left": 0,
        "cases_left": 2,
        "verdict": {"slot": 1, "outcome": "WRONG", "applied": True, "detail": "", "measures": {}},
        "status": "BUDGET_EXHAUSTED",
        "success": False,
    }
    wrong, given_up, crashed = gridwright.export("three_bus-mcp")
    assert f"{wrong['reference']:.6f}"[:-2] not in json.dumps(replies)
    assert (given_up["scored"], given_up["primary_cause"]) == (True, "stopped_early")
    assert (crashed["status"], standing(replies[8])["status"]) == ("TOOL_FAILURE", "TOOL_FAILURE")


@pytest.mark.slow
def test_the_rules_are_sent_once_and_again_only_if_asked_for(workspace):
    async def agent():
        async with connected("opf", "--limit", "3") as call:
            moves = ["next_case", "give_up", "next_case", "next_case", "give_up", "next_case"]
            return [(await call(name))[1] for name in moves]

    first, _, second, again, _, third = asyncio.run(agent())
    assert len(first[1]) > 5000 and len(second[1]) < 100 and third[1] == second[1]
    assert again[1:] == [first[1], second[2]]
    assert len({first[2], second[2], third[2]}) == 3


@given(st.lists(st.dictionaries(st.sampled_from(["# A", "## B", "## C"]), st.sampled_from("xy"), min_size=1)))
def test_each_brief_can_be_rebuilt_from_what_was_sent(cases):
    abridger = Abridger(lambda name, headings=(): "\n".join(f"same {each}" for each in headings) or "all")
    memory, rebuilt = {}, []
    for case in cases:
        sections = [f"{heading}\n{letter * 80}" for heading, letter in case.items()]
        sent = abridger.abridged("\n\n".join(sections))
        lines, rebuilt = ([], rebuilt) if sent == "all" else (sent.split("\n"), [])
        for at, line in enumerate(lines):
            if line.startswith("#"):
                assert memory.get(line[-1]) != f"{line}\n{lines[at + 1]}"
                memory[line[-1]] = f"{line}\n{lines[at + 1]}"
            rebuilt += [memory[line[-1]]] if line.startswith(("#", "same")) else []
        assert rebuilt == sections


CLIENT = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "a", "version": "1"}}
SLOW_TOOLS = """
    import pathlib, time
    from gridwright import ToolSet, tool

    while not pathlib.Path("go").exists():
        time.sleep(0.05)

    def make(board):
        @tool
        def idle() -> str:
            "Does nothing."
            return ""
        return [idle]

    tools = ToolSet(make)
"""


def launched(*arguments):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([sys.executable, "-m", "gridwright", "mcp", *arguments], text=True, bufsize=1, **pipes)


def ask(server, method, **params):
    print(json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}), file=server.stdin)
    return json.loads(server.stdout.readline())["result"]


@pytest.mark.parametrize("ending", [None, signal.SIGTERM])
def test_it_answers_before_it_has_loaded_and_leaves_without_a_warning(workspace, ending):
    workspace("tools/slow.py", SLOW_TOOLS)
    with launched("restore" if ending else "three_bus", "--limit", "1", "--tools", "slow") as server:
        try:
            assert "next_case" in ask(server, "initialize", **CLIENT)["instructions"]
        finally:
            workspace("go", "")
        assert not ask(server, "tools/call", name="next_case")["isError"]
        if ending:
            server.send_signal(ending)
        _, errors = server.communicate()
    assert server.returncode == -(ending or 0)
    assert "leaked" not in errors and "Warning" not in errors


def test_a_piped_request_for_the_tools_is_answered(workspace):
    with launched("three_bus", "--limit", "1") as server:
        ask(server, "initialize", **CLIENT)
        listed, _ = server.communicate(json.dumps({"jsonrpc": "2.0", "id": 2, "method": "tools/list"}) + "\n")
    assert [tool["name"] for tool in json.loads(listed)["result"]["tools"]] == ["next_case", "give_up", "propose"]


def test_bad_input_ends_the_server_though_the_client_stays(workspace):
    with launched("restor") as server:
        assert server.wait(60) == 2
        assert server.stderr.read().startswith("unknown task or campaign 'restor'")


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ('tools = ["none", "code"]', "Pass --tools (in Python, `tools`) with one of: none, code."),
        ("[limits]\ntokens = 10", "tokens and cost cannot be counted"),
        ('tools = "thre_bus_solver"', "Did you mean 'three_bus_solver'?"),
    ],
)
def test_what_cannot_be_served_is_refused(cli, workspace, text, told):
    done = cli("mcp", workspace("a.toml", f'task = "three_bus"\n{text}'))
    assert (done.code, done.out, told in done.err) == (2, "", True)
    assert "Did you mean 'restore'?" in cli("mcp", "restor").err
