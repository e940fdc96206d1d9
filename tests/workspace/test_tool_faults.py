"""A plug-in tool that raises or hangs is named, with its line, and the model is not blamed."""

import asyncio
import gc
import json
import subprocess
import sys
import threading
import weakref

import pytest

import gridwright
from gridwright.llm.meter import Limits, Meter
from gridwright.toolsets.tool_thread import run_in_thread
from support.scripted import Scripted, calls, faults, propose

TOOL_FILE = """\
import asyncio, sys, time
from langchain_core.tools import BaseTool, ToolException, tool
from gridwright import ToolSet
LOCK = asyncio.Lock()
def make(board):
    @tool
    {kind} mine(n: int = 0) -> object:
        "Does something."
        {body}
    return [mine]
tools = ToolSet(make, timeout_s={timeout_s})
"""
ANSWER = propose({"p_mw": 1, "q_mvar": 1})


def run_with(reply, **settings):
    """Each episode makes the reply's calls and then answers."""
    model = Scripted(replies=[lambda messages, _: ANSWER if len(messages) > 2 else reply(messages)])
    defaults = {"graphs": ["single_agent"], "models": ["test:a"], "prompts": ["default"], "tools": ["mine"], "limit": 1}
    gridwright.run("three-bus", out="run", chat_models={"test:a": model}, **defaults | settings)
    return list(gridwright.export("run")), model


def call_mine(_):
    return calls(("mine", {}))


@pytest.mark.parametrize(
    ("kind", "body", "told"),
    [
        ("def", "1 / 0", "ZeroDivisionError"),
        ("async def", "{}['bus']", "KeyError: 'bus'"),
        ("def", "sys.exit(3)", "SystemExit(3)"),
        ("async def", "sys.exit(3)", "SystemExit(3)"),
        ("def", "time.sleep(1000)", "no result after 0.3 s"),
        ("def", "while True: pass", "no result after 0.3 s"),
        ("async def", "await asyncio.Event().wait()", "no result after 0.3 s"),
        ("async def", "time.sleep(1000)", "no result after 0.3 s"),
        ("async def", "while True: pass", "no result after 0.3 s"),
    ],
)
def test_the_fault_is_the_tools(workspace, caplog, kind, body, told):
    path = workspace("tools/mine.py", TOOL_FILE.format(kind=kind, body=body, timeout_s=0.3 if "0.3" in told else 60))
    (episode,), _ = run_with(call_mine)
    assert (episode["status"], episode["scored"], faults(episode)) == ("TOOL_FAILURE", False, [])
    assert episode["ending"].startswith(f"tool set mine failed in mine: {path}, line 9: ")
    assert told in episode["ending"]
    assert "tool set mine failed in mine" in caplog.text
    if "while" in body:  # it must not spin for the rest of the run
        frames = sys._current_frames()
        for thread in threading.enumerate():
            if thread.ident in frames and frames[thread.ident].f_code.co_filename == str(path):
                thread.join(10)
                assert not thread.is_alive()


@pytest.mark.parametrize(
    ("body", "told"), [("raise asyncio.CancelledError", "CancelledError"), ("return bytes([255])", "Error")]
)
def test_a_stranger_failure_is_the_tools_too(workspace, body, told):
    workspace("tools/mine.py", TOOL_FILE.format(kind="async def", body=body, timeout_s=60))
    (episode,), _ = run_with(call_mine)
    assert episode["status"] == "TOOL_FAILURE"
    assert told in episode["ending"]


def test_a_call_that_blocks_its_loop_fails_none_that_comes_after_it(workspace, monkeypatch):
    body = "sys.modules['blocked'].set(); time.sleep(1000 * n)"
    workspace("tools/mine.py", TOOL_FILE.format(kind="async def", body=body, timeout_s=1))
    monkeypatch.setitem(sys.modules, "blocked", blocked := threading.Event())
    numbers = iter([1, 0, 0, 0])

    def reply(_):
        n = next(numbers)
        assert n or blocked.wait(60)
        return calls(("mine", {"n": n}))

    episodes, _ = run_with(reply, repeats=4, concurrency=2)
    assert sorted(each["status"] for each in episodes) == ["BUDGET_EXHAUSTED"] * 3 + ["TOOL_FAILURE"]


def test_a_wait_behind_other_episodes_calls_is_no_hang(workspace):
    workspace("tools/mine.py", TOOL_FILE.format(kind="async def", body="time.sleep(0.2)", timeout_s=0.8))
    episodes, _ = run_with(call_mine, repeats=6, concurrency=6)
    assert [each["scored"] for each in episodes] == [True] * 6


def test_episodes_can_share_a_lock_and_a_tool_can_use_the_workers(workspace):
    body = "async with LOCK: await asyncio.sleep(0.05); return await board.state.compute(pow, 2, 10)"
    workspace("tools/mine.py", TOOL_FILE.format(kind="async def", body=body, timeout_s=60))
    _, model = run_with(call_mine, repeats=3)
    assert [messages[-1].text for messages, _ in model.requests if len(messages) > 2] == ["1024"] * 3


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_a_tools_cpu_time_is_charged_and_its_waiting_is_not(workspace, kind):
    body = "time.sleep(0.5); end = time.thread_time() + 0.1; all(iter(lambda: time.thread_time() < end, False))"
    workspace("tools/mine.py", TOOL_FILE.format(kind=kind, body=body, timeout_s=60))
    episode = run_with(call_mine)[0][0]
    (traced,) = gridwright.export("run", traces=True)
    latency_s = sum(span["attributes"].get("gridwright.latency_s", 0) for span in traced["spans"])
    assert 0.1 <= episode["clock_s"] - latency_s < 0.5


@pytest.mark.parametrize("arguments", [{"n": "many"}, {"n": 1}])
def test_refused_arguments_are_the_models_slip(workspace, arguments):
    workspace("tools/mine.py", TOOL_FILE.format(kind="def", body="raise ToolException('no')", timeout_s=60))
    (episode,), _ = run_with(lambda _: calls(("mine", arguments)))
    assert (episode["scored"], faults(episode)) == (True, ["bad_arguments"])


def test_a_tool_class_that_hangs_is_caught_too(workspace):
    text = """\
        import time
        from langchain_core.tools import BaseTool
        from gridwright import ToolSet
        class Mine(BaseTool):
            def _run(self):
                time.sleep(1000)
        tools = ToolSet(lambda board: [Mine(name="mine", description="Waits.")], timeout_s=0.3)
    """
    workspace("tools/mine.py", text)
    (episode,), _ = run_with(call_mine)
    assert "mine.py, line 6: no result" in episode["ending"]


@pytest.mark.slow
def test_the_command_exits_though_a_tool_never_returns_and_its_json_is_clean(workspace):
    text = TOOL_FILE.format(kind="def", body="print('noise'); time.sleep(1000)", timeout_s=0.3)
    workspace("tools/mine.py", text.replace(" mine(", " rank_maneuvers(").replace("[mine]", "[rank_maneuvers]"))
    workspace("a.toml", 'task = "three_bus"\ngraphs = "single_agent"\ntools = "mine"\nlimit = 1')
    command = [sys.executable, "-m", "gridwright", "run", "a.toml", "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=False, timeout=200)
    assert done.returncode == 1  # an episode was not scored
    assert json.loads(done.stdout)["arms"][0]["statuses"] == {"TOOL_FAILURE": 1}
    assert "mine.py, line 9: no result" in done.stderr


def test_a_finished_call_is_freed_with_no_collection():
    async def work():
        return weakref.ref(asyncio.current_task())

    async def is_freed():
        task = await run_in_thread("freed", work, Meter(Limits()), 10)
        await run_in_thread("freed", work, Meter(Limits()), 10)  # so that the tool's thread has left the first
        return task() is None

    gc.disable()
    try:
        assert asyncio.run(is_freed())
    finally:
        gc.enable()
