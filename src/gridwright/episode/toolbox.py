"""One episode's tools. A model's slip becomes an error result; a tool's crash ends the episode unscored."""

from collections.abc import Sequence
from typing import Any

from langchain_core.tools import BaseTool, ToolException
from pydantic import BaseModel

from gridwright.episode.board import Board
from gridwright.episode.budget import EpisodeEnded
from gridwright.episode.lineup import HeldToolSet
from gridwright.episode.records import Status
from gridwright.files import to_json


class Toolbox:
    def __init__(self, tool_sets: Sequence[HeldToolSet], board: Board[Any]) -> None:
        self._tools: dict[str, tuple[BaseTool, HeldToolSet]] = {}
        for held in tool_sets:
            try:
                self._tools |= {tool.name: (tool, held) for tool in held.tool_set.make(board)}
            except Exception as error:
                raise _crash(held, "setting up", error) from error

    @property
    def names(self) -> list[str]:
        return list(self._tools)

    def validate(self, name: str, arguments: dict[str, Any]) -> None:
        """Raises ValidationError. Checked apart, as the same error from inside a tool is the tool's bug."""
        schema = self._tools[name][0].tool_call_schema
        if isinstance(schema, type) and issubclass(schema, BaseModel):
            schema.model_validate(arguments)

    async def run(self, name: str, arguments: dict[str, Any]) -> str:
        """Raises ToolException if the tool refuses its arguments."""
        tool, held = self._tools[name]
        try:
            result = await tool.ainvoke(arguments)
        except (ToolException, EpisodeEnded):
            raise
        except Exception as error:
            raise _crash(held, f"in {name}", error) from error
        return result if isinstance(result, str) else to_json(result)


def _crash(held: HeldToolSet, where: str, error: Exception) -> EpisodeEnded:
    status: Status = "HARNESS_ERROR" if held.built_in else "TOOL_FAILURE"
    return EpisodeEnded(status, f"tool set {held.name} failed {where}: {error!r}")
