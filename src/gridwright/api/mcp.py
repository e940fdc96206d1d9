"""Serves a task to an outside agent over MCP."""

from __future__ import annotations

import asyncio
import json
import os
import re
import sys
import threading
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator, Sequence
from concurrent.futures import Future
from contextlib import aclosing, closing, contextmanager, redirect_stdout, suppress
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import anyio
from mcp import stdio_server, types
from mcp.server import Server

from gridwright.api.blocking import wait_for
from gridwright.api.outside_agents import campaign_to_serve
from gridwright.files import user_path
from gridwright.sweep.campaign import Campaign, errors_naming
from gridwright.tasks.declaration import package_task
from gridwright.workspace.finder import Workspace
from gridwright.workspace.loading import origin_of
from gridwright.workspace.prompts import DEFAULT_VARIANT, Templates

if TYPE_CHECKING:  # the engine is slow to import
    from gridwright.api.run import RunResult
    from gridwright.episode.case_server import Notice, Reply

_UNNAMED = "agent"

Answer = Callable[[str, dict[str, Any]], Coroutine[Any, Any, "Reply"]]  # from a tool's name and arguments


def serve_mcp(
    target: str | Path = "quickstart", *, agent: str | None = None, out: str | Path | None = None, **overrides: Any
) -> RunResult:
    """Serve a task to an outside agent, over MCP on standard input and output, and store its run.

    Args:
        target: A task, or a campaign whose cases, tools and limits to use.
        agent: The run calls the agent `mcp:<agent>`. By default this is the name that its client gives.
        out: The run's folder. By default it is `runs/results/<target>-mcp`.
        **overrides: Keys of a campaign, as for `run`.

    Returns:
        The results so far, once the client leaves.

    Raises:
        InputError: The target or a key is wrong.
    """
    campaign, workspace, source = campaign_to_serve(target, f"mcp:{agent or _UNNAMED}", overrides)
    with errors_naming(source):
        notice = _notices(campaign, workspace)
    folder = user_path(out) if out else workspace.run_folder(f"{campaign.name}-mcp")
    server = StdioServer(notice("instructions"))

    async def work() -> RunResult:
        # Imported only once the server is listening, as a client waits just a few seconds for its first answer.
        from gridwright.analysis.success import summarise
        from gridwright.api.run import RunResult
        from gridwright.episode.case_server import CaseServer
        from gridwright.episode.interactive import InteractiveEpisode, OutsideModel
        from gridwright.store.queue import pending_cells
        from gridwright.store.tracing import Tracing
        from gridwright.sweep.plan import Plan, make_plan, open_cases
        from gridwright.sweep.scheduler import open_for_running
        from gridwright.sweep.workers import Workers

        workers = Workers()

        async def plan_for(name: str) -> Plan:
            with errors_naming(source):
                named = campaign.overridden(models=[f"mcp:{name}"])
                return await make_plan(named, workspace, workers, {f"mcp:{name}": OutsideModel()})

        if not (agent or server.client_name.done()):
            await plan_for(_UNNAMED)  # so that bad input is reported without waiting for a client
        plan = await plan_for(agent or await asyncio.wrap_future(server.client_name))
        (arm,) = plan.arms
        with closing(Tracing()) as traces, open_for_running(plan, folder) as store:
            async with aclosing(InteractiveEpisode(arm.config, store, workers.timed, traces)) as episode:
                cases = CaseServer(episode, pending_cells(store), notice)
                server.offer(cases.tools())
                await open_cases(plan.task, [case.id for case in plan.cases], workers)
                await server.serve(cases.answer)
            return RunResult(folder, summarise(store.episodes(latest_plan=True)), cases.stopped)

    with server.listening():
        return wait_for(work())


def _notices(campaign: Campaign, workspace: Workspace) -> Notice:
    """The messages to the agent, from the served prompt variant or else the built-in one. This loads no case."""
    homes = [origin_of(entry).home] if (entry := package_task(campaign.task)) else []
    chosen = Templates(workspace.root, campaign.task, campaign.prompts[0], [each for each in homes if each.is_dir()])
    built_in = Templates(workspace.root, "default", DEFAULT_VARIANT)

    def notice(name: str, **variables: Any) -> str:
        variables["answer_tool"] = "propose"
        return chosen.notice(f"mcp_{name}", **variables) or built_in.notice(f"mcp_{name}", **variables)

    return notice


class StdioServer:
    """An MCP server on standard input and output, which passes each tool call to the engine.

    It has its own thread, so that it answers `initialize` and `ping` however long the cases take to load.
    A request for the tools waits for `offer`, and a call to one waits for `serve`.
    """

    def __init__(self, instructions: str) -> None:
        self._server = Server[Any, Any]("gridwright", version("gridwright"), instructions)
        self._server.list_tools()(self._list_tools)  # type: ignore[no-untyped-call]
        # Not validated here, so that a malformed call costs what it costs a model.
        self._server.call_tool(validate_input=False)(self._call_tool)
        self._tools: Future[list[types.Tool]] = Future()
        self._engine: Future[tuple[Answer, asyncio.AbstractEventLoop]] = Future()
        self._left: Future[None] = Future()
        self._closing: Future[None] = Future()
        self.client_name: Future[str] = Future()
        for shared in (self.client_name, self._tools, self._engine, self._left, self._closing):
            shared.set_running_or_notify_cancel()  # so that one waiter who gives up cancels it for no other

    @contextmanager
    def listening(self) -> Iterator[None]:
        with _reserved_stdout() as wire:
            thread = threading.Thread(target=lambda: asyncio.run(self._listen(wire)), daemon=True)
            thread.start()
            try:
                yield
            finally:
                self._closing.set_result(None)
                thread.join()

    def offer(self, tools: Sequence[dict[str, Any]]) -> None:
        """Publishes the tools, each given by its name, description and parameters."""
        self._tools.set_result(
            [
                types.Tool(name=it["name"], description=it.get("description"), inputSchema=it["parameters"])
                for it in tools
            ]
        )

    async def serve(self, answer: Answer) -> None:
        """Has `answer` run on the caller's event loop for each call, until the client closes standard input."""
        self._engine.set_result((answer, asyncio.get_running_loop()))
        await asyncio.wrap_future(self._left)

    async def _listen(self, wire: TextIO) -> None:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._speak, wire)
            await asyncio.wrap_future(self._closing)
            tasks.cancel_scope.cancel()

    async def _speak(self, wire: TextIO) -> None:
        lines: Any = self._input_lines()
        try:
            async with stdio_server(lines, anyio.wrap_file(wire)) as (incoming, outgoing):
                await self._server.run(incoming, outgoing, self._server.create_initialization_options())
        except Exception as error:
            self._left.set_exception(error)
        else:
            self._left.set_result(None)

    async def _input_lines(self) -> AsyncIterator[str]:
        """Unlike the SDK's reader, this can be given up while it waits, so that bad input ends the server at once."""
        stdin = open(0, encoding="utf-8", errors="replace", closefd=False)  # noqa: SIM115
        while line := await anyio.to_thread.run_sync(stdin.readline, abandon_on_cancel=True):
            self._note_client(line)
            yield line
        self._note_client("")
        await asyncio.wrap_future(self._engine)  # a piped request for the tools may still be waiting

    def _note_client(self, line: str) -> None:
        """Takes the client's name from its first message, which is `initialize`."""
        if not self.client_name.done():
            name = ""
            with suppress(ValueError, RecursionError, LookupError, TypeError):
                name = "-".join(re.findall(r"[\w.]+", json.loads(line)["params"]["clientInfo"]["name"]))
            self.client_name.set_result(_UNNAMED if name in ("", "mcp") else name[:64])  # "mcp" is the SDK's default

    async def _list_tools(self) -> list[types.Tool]:
        return await asyncio.wrap_future(self._tools)

    async def _call_tool(self, name: str, arguments: dict[str, Any]) -> types.CallToolResult:
        answer, loop = await asyncio.wrap_future(self._engine)
        reply = await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(answer(name, arguments), loop))
        content: list[types.ContentBlock] = [types.TextContent(type="text", text=text) for text in reply.texts]
        return types.CallToolResult(content=content, isError=reply.is_error)


@contextmanager
def _reserved_stdout() -> Iterator[TextIO]:
    """Keeps standard output for the protocol. What a plug-in or a library prints goes to standard error."""
    sys.stdout.flush()
    with open(os.dup(1), "w", encoding="utf-8") as wire, redirect_stdout(sys.stderr):  # noqa: PTH123
        os.dup2(2, 1)
        try:
            yield wire
        finally:
            os.dup2(wire.fileno(), 1)
