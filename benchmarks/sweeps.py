"""The cost of the harness itself, beside Inspect AI's: one job, against one loopback server.

    uv venv /some/folder && uv pip install --python /some/folder inspect-ai langchain langchain-openai
    INSPECT_PYTHON=/some/folder/bin/python uv run python benchmarks/sweeps.py [--quick]

An episode has its own 20 KB prompt, makes eight tool calls and answers. Both harnesses trace and store every call.
`agent` does the same with LangChain's `create_agent`: as a `Graph.of`, under Inspect's agent bridge, and in no harness.
Each measure runs in a new process, after its imports and one episode of warming up.
"""

import argparse
import asyncio
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import httpx

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support import wire
from support.loopback import serving

PROMPT = "bus 17 | 138 kV | 0.987 pu | 41.5 MW |\n" * 513  # 20 KB
RESULT = "0.987 pu; " * 20
TOOL_CALLS = 8
CHAT = wire.Completions()
TOOL_SET = f'''
from gridwright import ToolSet, tool

@tool
async def look_up(bus: int) -> str:
    """Gives the voltages near a bus."""
    return "{RESULT}"

tools = ToolSet(lambda board: [look_up])
'''
STOCK_AGENT = """
from langchain.agents import create_agent
from gridwright import Graph

async def play(episode):
    await create_agent(episode.model(), episode.tools).ainvoke({"messages": [("user", episode.briefing)]})

stock = Graph.of(play)
"""


class Provider:
    """Asks for the tool until an episode has made its calls, and then gives the right answer."""

    def __init__(self, tool_calls: int, latency_s: float) -> None:
        self.tool_calls, self.latency_s = tool_calls, latency_s
        self.asked_at_s: list[float] = []

    async def __call__(self, request):
        self.asked_at_s.append(time.monotonic())
        await asyncio.sleep(self.latency_s)
        turn = request.content.count(b'"tool_call_id"')
        if turn < self.tool_calls:
            reply = CHAT.reply("look_up", {"bus": turn}, turn)
        elif b'"propose"' in request.content:
            case = int(request.content.partition(b"Case ")[2].partition(b".")[0])
            reply = CHAT.reply("propose", {"proposal": {"number": case % 3}}, turn)
        else:
            reply = CHAT.reply("", {}, turn, "stop")
            reply.body["choices"][0]["message"] = {"role": "assistant", "content": "done"}
        return reply


def in_gridwright(url: str, episodes: int, in_flight: int, graph: str = "single_agent") -> int:
    """Gives the number of successes, as does `in_inspect`."""
    from support import toy

    toy.write_workspace(".")
    Path("prompts/toy/brief.j2").write_text("Case {{ state.case }}.\n" + PROMPT)
    Path("tools/look_up.py").write_text(TOOL_SET)
    Path("graphs").mkdir(exist_ok=True)
    Path("graphs/stock.py").write_text(STOCK_AGENT)
    model = {"name": "openai:gpt-5.6-sol", "base_url": url}
    settings = {"graphs": [graph], "tools": ["look_up"], "limit": episodes, "concurrency": in_flight}
    return toy.sweep(model, tempfile.mkdtemp(dir="."), toy.Toy(episodes), **settings).arms[0].successes


def stock_agent(model):
    """A function that plays a prompt with a new agent, as `STOCK_AGENT` does, and gives its last words."""
    from langchain.agents import create_agent
    from langchain_core.tools import tool

    @tool
    async def look_up(bus: int) -> str:
        """Gives the voltages near a bus."""
        return RESULT

    async def play(prompt: str) -> str:
        return (await create_agent(model, [look_up]).ainvoke({"messages": [("user", prompt)]}))["messages"][-1].text

    return play


def in_no_harness(url: str, episodes: int, in_flight: int) -> int:
    from langchain_openai import ChatOpenAI

    async def play_all() -> list[str]:
        async with httpx.AsyncClient() as client:
            play = stock_agent(ChatOpenAI(model="served", base_url=url, api_key="none", http_async_client=client))
            room = asyncio.Semaphore(in_flight)

            async def play_one(number: int) -> str:
                async with room:
                    return await play(f"Case {number}.\n{PROMPT}")

            return await asyncio.gather(*map(play_one, range(episodes)))

    return asyncio.run(play_all()).count("done")


def bridged_agent(url: str):
    from inspect_ai.agent import agent, agent_bridge
    from langchain_openai import ChatOpenAI

    play = stock_agent(ChatOpenAI(model="inspect", api_key="none", base_url=url))  # the bridge takes its calls

    @agent
    def stock():
        async def execute(state):
            async with agent_bridge(state) as bridge:
                await play(state.messages[0].text)
                return bridge.state

        return execute

    return stock()


def in_inspect(url: str, episodes: int, in_flight: int, bridged: bool = False) -> int:
    import inspect_ai
    from inspect_ai.dataset import Sample
    from inspect_ai.scorer import includes
    from inspect_ai.solver import generate, use_tools
    from inspect_ai.tool import ToolDef

    async def look_up(bus: int) -> str:
        return RESULT

    tool = ToolDef(look_up, "look_up", "Gives the voltages near a bus.", {"bus": "The bus."})
    samples = [Sample(f"Case {number}.\n{PROMPT}", target="done") for number in range(episodes)]
    task = inspect_ai.Task(
        samples, solver=bridged_agent(url) if bridged else [use_tools(tool), generate()], scorer=includes()
    )
    settings = {"model_base_url": url, "model_args": {"api_key": "none"}, "max_connections": in_flight}
    (log,) = inspect_ai.eval(task, "openai-api/loopback/served", display="none", log_dir="logs", **settings)
    return round(log.results.scores[0].metrics["accuracy"].value * log.results.completed_samples)


def measured_here(harness: str, url: str, episodes: str, in_flight: str) -> None:
    play = {
        "gridwright": in_gridwright,
        "gridwright_agent": partial(in_gridwright, graph="stock"),
        "inspect": in_inspect,
        "inspect_agent": partial(in_inspect, bridged=True),
        "bare_agent": in_no_harness,
    }[harness]
    play(url, 1, 1)
    started_s = time.process_time()
    if (successes := play(url, int(episodes), int(in_flight))) != int(episodes):
        raise SystemExit(f"{harness}: only {successes} of {episodes} episodes succeeded")
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(json.dumps({"cpu_s": time.process_time() - started_s, "peak_mb": peak_mb}))


def measure(harness: str, episodes: int, in_flight=32, tool_calls=TOOL_CALLS, latency_s=0.0) -> dict[str, float]:
    python = os.path.abspath(os.environ["INSPECT_PYTHON"]) if "inspect" in harness else sys.executable  # noqa: PTH100
    with serving(provider := Provider(tool_calls, latency_s)) as url, tempfile.TemporaryDirectory() as folder:
        command = [python, Path(__file__).resolve(), "--child", harness, f"{url}/v1", str(episodes), str(in_flight)]
        figures = json.loads(subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, check=True).stdout)
    asked_at_s = provider.asked_at_s[tool_calls + 1 :]  # less the warming up
    if len(asked_at_s) != episodes * (tool_calls + 1):
        raise SystemExit(f"{harness}: {len(asked_at_s)} calls for {episodes} episodes")
    calls_per_s = len(asked_at_s) / (asked_at_s[-1] + latency_s - asked_at_s[0])
    return figures | {"cpu_ms": 1000 * figures["cpu_s"] / len(asked_at_s), "calls_per_s": calls_per_s}


def compare_cpu(options: argparse.Namespace) -> None:
    episodes = 20 if options.quick else 200
    ours_ms = measure("gridwright", episodes)["cpu_ms"]
    print(f"CPU a model call, {episodes} episodes: Gridwright {ours_ms:.2f} ms,", end="", flush=True)
    theirs_ms = measure("inspect", episodes)["cpu_ms"]
    print(f" Inspect AI {theirs_ms:.2f} ms, ratio {ours_ms / theirs_ms:.2f}")


def compare_agent_cpu(options: argparse.Namespace) -> None:
    episodes = 20 if options.quick else 100
    ours_ms, theirs_ms, bare_ms = (
        measure(f"{harness}_agent", episodes)["cpu_ms"] for harness in ("gridwright", "inspect", "bare")
    )
    print(f"CPU a model call of a stock agent, {episodes} episodes: Gridwright {ours_ms:.2f} ms,", end="")
    print(f" Inspect AI's bridge {theirs_ms:.2f} ms, ratio {ours_ms / theirs_ms:.2f};", end="")
    print(f" with no harness {bare_ms:.2f} ms")


def compare_rate(options: argparse.Namespace) -> None:
    in_flight, waves, n_runs = (16, 1, 1) if options.quick else (256, 3, 3)
    runs = [measure("gridwright", waves * in_flight, in_flight, latency_s=1.0) for _ in range(n_runs)]
    runs.sort(key=lambda each: each["calls_per_s"])
    figures, shares = runs[len(runs) // 2], ", ".join(f"{each['calls_per_s'] / in_flight:.1%}" for each in runs)
    print(f"1 s of latency, {in_flight} in flight: {figures['calls_per_s']:.0f} calls/s", end="")
    print(f" at {figures['cpu_ms']:.2f} ms of CPU each,", end="")
    print(f" {figures['calls_per_s'] / in_flight:.0%} of the ideal (the median of {shares})")


def compare_memory(options: argparse.Namespace) -> None:
    most, tool_calls = 200 if options.quick else options.memory_episodes, options.memory_tool_calls
    sizes = most // 10, most
    small_mb, large_mb = (measure("gridwright", size, tool_calls=tool_calls)["peak_mb"] for size in sizes)
    print(f"Peak memory, {tool_calls} tool call(s) an episode: {small_mb:.0f} MB at {sizes[0]} episodes,", end="")
    print(f" {large_mb:.0f} MB at {sizes[1]}, ratio {large_mb / small_mb:.2f}")


def main() -> None:
    parts = {"cpu": compare_cpu, "agent": compare_agent_cpu, "rate": compare_rate, "memory": compare_memory}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="a small smoke run")
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--memory-tool-calls", type=int, default=1, help="8 is the whole job, and takes minutes")
    parser.add_argument("--memory-episodes", type=int, default=10_000, help="compared with a tenth as many")
    parser.add_argument("--child", nargs=4, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        measured_here(*options.child)
        return
    if options.only in (None, "cpu", "agent") and "INSPECT_PYTHON" not in os.environ:
        parser.error("set INSPECT_PYTHON to the Python of an environment with inspect-ai: see --help")
    for name in [options.only] if options.only else parts:
        parts[name](options)


if __name__ == "__main__":
    main()
