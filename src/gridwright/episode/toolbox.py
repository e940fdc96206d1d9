"""One episode's tools. A model's slip becomes an error result; a tool's crash ends the episode unscored."""

from collections.abc import Sequence
from typing import Any

from langchain_core.tools import BaseTool, ToolException
from pydantic import BaseModel, RootModel

from gridwright.episode.board import Board
from gridwright.episode.budget import EpisodeEnded, EpisodeSuspended, Meter
from gridwright.episode.journal import Entry, Replay
from gridwright.episode.lineup import HeldToolSet
from gridwright.episode.redaction import redacted
from gridwright.episode.shown import note_shown, noting_into
from gridwright.episode.tool_clock import charging_cpu, timed
from gridwright.files import digest, to_json
from gridwright.tasks.records import Shown, Status


class Toolbox:
    def __init__(self, tool_sets: Sequence[HeldToolSet], board: Board[Any], meter: Meter, replay: Replay) -> None:
        self._meter, self._replay = meter, replay
        self._tools: dict[str, tuple[BaseTool, HeldToolSet]] = {}
        for held in tool_sets:
            try:
                self._tools |= {tool.name: (timed(tool), held) for tool in held.tool_set.make(board)}
            except Exception as error:
                raise _crash(held, "setting up", error) from error

    @property
    def names(self) -> list[str]:
        return list(self._tools)

    def validate(self, name: str, arguments: dict[str, Any]) -> None:
        """Raises ValidationError. Checked apart, as the same error from inside a tool is the tool's bug."""
        schema = self._tools[name][0].args_schema or self._tools[name][0].tool_call_schema
        if isinstance(schema, type) and issubclass(schema, BaseModel):
            schema.model_validate(arguments)

    async def run(self, name: str, arguments: dict[str, Any]) -> str:
        """Raises ToolException if the tool refuses its arguments."""
        if self._tools[name][1].tool_set.journalled:
            return await self._run_once(name, arguments)
        return await self._run(name, arguments)

    async def _run(self, name: str, arguments: dict[str, Any]) -> str:
        tool, held = self._tools[name]
        try:
            with charging_cpu(self._meter):
                result = await tool.ainvoke(arguments)
        except (ToolException, EpisodeEnded, EpisodeSuspended):
            raise
        except Exception as error:
            raise _crash(held, f"in {name}", error) from error
        return result if isinstance(result, str) else to_json(result)

    async def _run_once(self, name: str, arguments: dict[str, Any]) -> str:
        meter, ran = self._meter, False

        async def obtain() -> Entry:
            nonlocal ran
            ran, clock_s, solver_calls, shown = True, meter.clock_s, meter.solver_calls, list[Shown]()
            try:
                with noting_into(shown):
                    entry: Entry = {"text": await self._run(name, arguments), "refused": False}
            except ToolException as error:
                entry = {"text": str(error), "refused": True}
            used = {"clock_s": meter.clock_s - clock_s, "solver_calls": meter.solver_calls - solver_calls}
            return entry | used | {"shown": [note.model_dump() for note in shown]}

        entry = await self._replay.once(f"tool {name} {digest(arguments)}", obtain)
        if not ran:
            meter.clock_s += entry["clock_s"]
            meter.solver_calls += entry["solver_calls"]
        for note in (Shown(**each) for each in entry["shown"]):
            note_shown(RootModel[Any](note.proposal), gain=note.gain, solves=note.solves, refuted=note.refuted)
        if entry["refused"]:
            raise ToolException(entry["text"])
        return str(entry["text"])


def _crash(held: HeldToolSet, where: str, error: Exception) -> EpisodeEnded:
    status: Status = "HARNESS_ERROR" if held.built_in else "TOOL_FAILURE"
    return EpisodeEnded(status, redacted(f"tool set {held.name} failed {where}: {error!r}"))
