"""Finds a campaign's tool sets, in Python or behind MCP, and tries each before anything is spent."""

import logging
import os
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from gridwright.episode.board import Board
from gridwright.episode.parts import ToolSet
from gridwright.errors import InputError
from gridwright.files import digest, read_bytes
from gridwright.llm.meter import Meter
from gridwright.sweep.campaign import Campaign
from gridwright.toolsets.mcp_settings import McpServer
from gridwright.toolsets.python_tools import PythonToolSet
from gridwright.toolsets.toolbox import HeldToolSet, ToolFault
from gridwright.workspace.finder import NO_TOOLS, Workspace
from gridwright.workspace.loading import Loaded
from gridwright.workspace.objects import find_part
from gridwright.workspace.reads import READS
from gridwright.workspace.sources import Sources, sources_of, sources_of_module

_SCRIPT_SUFFIXES = {".py", ".js", ".mjs", ".ts", ".sh", ".jl", ".m", ".r"}


class ServedToolSet(NamedTuple):
    """The hashes and files that identify a tool set from an MCP server."""

    name: str
    stamp: str  # of its settings, its scripts' bytes and its schemas
    settings: str  # a hash of its settings alone
    home: Path
    sources: Sources

    @property
    def digests(self) -> dict[str, str]:
        return {f"mcp.{self.name}": self.stamp, **self.sources.digests()}


class ToolSets:
    def __init__(self, campaign: Campaign, workspace: Workspace) -> None:
        self._campaign, self._workspace = campaign, workspace
        # One for each entry of `tools`: the names of the sets that an arm holds.
        self.names_by_entry = [sorted({name.strip() for name in arm.split("+")} - {NO_TOOLS}) for arm in campaign.tools]
        self.held: dict[str, HeldToolSet] = {}
        self.schemas: dict[str, list[dict[str, Any]]] = {}
        self.parts: dict[str, Loaded[ToolSet] | ServedToolSet] = {}
        self.places: dict[str, str] = {}  # where each is defined
        self._servers: dict[str, McpServer] = {}
        for name in dict.fromkeys(name for names in self.names_by_entry for name in names):
            self._add_server(name) if name in campaign.mcp else self._add_python(name)
        for name in campaign.mcp.keys() - self._servers.keys():
            logging.getLogger("gridwright").warning("MCP server %s is not used, as `tools` does not name it.", name)

    @property
    def are_built_in(self) -> bool:
        return not self._servers and all(isinstance(each, Loaded) and each.built_in for each in self.parts.values())

    async def try_on(self, board: Board[Any]) -> None:
        for name, server in self._servers.items():
            from gridwright.toolsets.mcp_tools import McpToolSet  # the SDK is slow to import

            self.held[name] = await McpToolSet.started(name, server)
        for name, held in self.held.items():
            try:
                self.schemas[name] = (await held.open(board, Meter(self._campaign.limits))).schemas()
            except ToolFault as fault:
                raise fault.__cause__ if isinstance(fault.__cause__, InputError) else InputError(fault) from None
        for name, server in self._servers.items():
            self.parts[name] = _served(name, server, self.schemas[name])

    def _add_python(self, name: str) -> None:
        loaded = find_part(self._workspace, self._campaign.objects, "tool set", name, ToolSet, self._campaign.mcp)
        part = loaded.part
        if part.tasks is not None and self._campaign.task not in part.tasks:
            raise InputError(f"tools: {name} does not serve task {self._campaign.task}. Remove it.")
        self.held[name] = PythonToolSet(
            name, part.make, part.journalled, part.timeout_s, loaded.origin, loaded.built_in
        )
        self.parts[name], self.places[name] = loaded, loaded.origin.definition

    def _add_server(self, name: str) -> None:
        server = self._campaign.mcp[name]
        if name in (*self._workspace.names("tool set"), *self._campaign.objects.get("tool set", ())):
            raise InputError(f"mcp.{name}: there is already a tool set of that name. Rename the server.")
        if not (server.command or server.url):
            raise InputError(f"mcp.{name}: give it a command to start, or the url of a running server.")
        if unset := [variable for variable in server.pass_env if variable not in os.environ]:
            raise InputError(f"mcp.{name}.pass_env: {unset[0]} is not set. Set it, or remove it from the list.")
        self._servers[name] = server.model_copy(update={"folder": server.folder or str(self._workspace.root)})
        self.places[name] = f"mcp.{name}"


def _served(name: str, server: McpServer, schemas: list[dict[str, Any]]) -> ServedToolSet:
    """Hashes what can change a server's results: its settings and the files that they name, but not `pass_env`."""
    folder, words = Path(server.folder or "").absolute(), [server.command, *server.args]
    paths = [folder / word for word in (*words, *(word.partition("=")[2] for word in words), *server.env.values())]
    named = [path for path in paths if os.path.isfile(path)]  # noqa: PTH113  a word may be too long
    scripts = [folder / word for word in words if folder / word in named]
    scripts = [path for path in scripts if path.suffix.lower() in _SCRIPT_SUFFIXES]
    sources = Sources(data=[path for path in named if path not in scripts])
    modules = [sources_of_module(module, folder) for flag, module in pairwise(words) if flag == "-m"]
    for found in [*(sources_of(path, [path.parent, folder]) for path in scripts), *modules]:
        sources.files |= found.files
        sources.data += found.data
    READS.watch(home := folder / f"mcp.{name}", sources)
    settings = [server.url or server.command, server.args, server.env, server.start, server.on_error]
    texts = [read_bytes(path).replace(b"\r\n", b"\n").hex() for path in scripts]
    return ServedToolSet(name, digest([[*settings, *texts], schemas]), digest(settings), home, sources)
