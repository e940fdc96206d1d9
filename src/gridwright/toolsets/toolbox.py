"""The tools of one episode. Results from journalled tool sets are stored, and replayed when it resumes."""

import asyncio
from collections.abc import Sequence
from typing import Any, Protocol

from langchain_core.tools import ToolException

from gridwright.files import digest
from gridwright.llm.meter import Meter
from gridwright.redaction import redacted
from gridwright.store.journal import Journal
from gridwright.store.records import Entry
from gridwright.tasks.endings import EpisodeEnded
from gridwright.tasks.records import Shown, Status, Step
from gridwright.toolsets.shown import noting_into


class ToolFault(EpisodeEnded):
    """A tool crashed or hung. That is not the model's failure, so the episode is not scored."""

    def __init__(self, tool_set: str, doing: str, problem: str, *, built_in: bool = False) -> None:
        status: Status = "HARNESS_ERROR" if built_in else "TOOL_FAILURE"
        super().__init__(status, redacted(f"tool set {tool_set} failed {doing}: {problem}"))


class _Board(Protocol):
    @property
    def steps(self) -> Sequence[Step]: ...


class Tools(Protocol):
    """The tools that one tool set made for one episode."""

    @property
    def names(self) -> Sequence[str]: ...

    def schemas(self) -> list[dict[str, Any]]:
        """Each tool's name, description and parameters, in OpenAI's format."""

    async def call(self, name: str, arguments: dict[str, Any]) -> str:
        """Raises ToolException if the arguments are refused, and ToolFault if the tool fails."""

    def note_replayed(self, name: str, arguments: dict[str, Any]) -> None:
        """Tells the tool set of a call that was answered from the journal, and so never reached it."""

    async def close(self) -> None: ...


class HeldToolSet(Protocol):
    """A tool set that an arm uses, in Python or behind MCP. All of the arm's episodes share it."""

    @property
    def name(self) -> str: ...

    @property
    def journalled(self) -> bool: ...

    async def open(self, board: object, meter: Meter) -> Tools:
        """Makes the tools for one episode. Raises ToolFault."""


class Toolbox:
    def __init__(self, tool_sets: Sequence[HeldToolSet], board: _Board, meter: Meter, journal: Journal) -> None:
        self._tool_sets, self._board, self._meter, self._journal = tool_sets, board, meter, journal
        self._opened: dict[str, Tools] = {}
        self._owners: dict[str, HeldToolSet] = {}
        self._histories: dict[str, str] = {}  # by tool set: a hash of the calls that it has had
        self._opening = asyncio.Lock()  # parallel nodes may both be the first to need it

    @property
    def names(self) -> list[str]:
        return list(self._owners)

    async def open(self) -> None:
        async with self._opening:
            for held in self._tool_sets:
                if held.name not in self._opened:
                    tools = self._opened[held.name] = await held.open(self._board, self._meter)
                    self._owners |= dict.fromkeys(tools.names, held)

    async def aclose(self) -> None:
        for tools in self._opened.values():
            await tools.close()

    async def run(self, name: str, arguments: dict[str, Any], shown: list[Shown]) -> str:
        """Adds to `shown` the proposals that the tool showed. Raises ToolException if it refuses its arguments."""
        held = self._owners[name]
        if held.journalled:
            return await self._run_once(held.name, name, arguments, shown)
        with noting_into(shown):
            return await self._opened[held.name].call(name, arguments)

    async def _run_once(self, tool_set: str, name: str, arguments: dict[str, Any], shown: list[Shown]) -> str:
        tools, meter, ran = self._opened[tool_set], self._meter, False

        async def obtain() -> Entry:
            nonlocal ran
            ran, clock_s, solver_calls, notes = True, meter.clock_s, meter.solver_calls, list[Shown]()
            try:
                with noting_into(notes):
                    entry: Entry = {"text": await tools.call(name, arguments), "refused": False}
            except ToolException as error:
                entry = {"text": str(error), "refused": True}
            used = {"clock_s": meter.clock_s - clock_s, "solver_calls": meter.solver_calls - solver_calls}
            return entry | used | {"shown": [note.model_dump() for note in notes]}

        # After an edit, the same call may meet another state of the task, or of the tool.
        request, moves = f"tool {name} {digest(arguments)}", [step.proposal for step in self._board.steps]
        history = self._histories[tool_set] = digest([self._histories.get(tool_set), request, moves])
        context = self._journal.tool_context(tool_set)
        entry = await self._journal.once(request, obtain, context=context, history=history)
        if not ran:
            meter.clock_s += entry["clock_s"]
            meter.solver_calls += entry["solver_calls"]
        shown += [Shown(**each) for each in entry["shown"]]
        if entry["refused"]:
            raise ToolException(entry["text"])
        if not ran:
            tools.note_replayed(name, arguments)
        return str(entry["text"])
