"""The parts that a workspace file defines: a Role, a ToolSet or a Graph."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypedDict

from pydantic import BaseModel

if TYPE_CHECKING:
    from langchain_core.tools import BaseTool
    from langgraph.graph import StateGraph

    from gridwright.episode.board import Board


class Proposing(BaseModel):
    """The base of an answer that holds a proposal. The engine gives the field the task's own type."""

    proposal: Any


@dataclass(frozen=True)
class Role:
    """A prompt (`prompts/<task or default>/<name>.j2`), the tools it may hold and a typed answer.

    The role answers by calling a tool named `answer_tool`, described by the docstring of `answer`.
    With no `answer` it replies in plain text, which the task parses.
    """

    answer: type[BaseModel] | None = None
    answer_tool: str = "answer"
    holds_tools: bool = False
    reprompts: int = 1  # how often an unusable answer is sent back before it is given up


@dataclass(frozen=True)
class ToolSet:
    """`make` is called for each episode, so its tools may keep state.

    A resumed episode calls its tools again. Set `journalled` for tools that cost money or may answer differently:
    their results are then stored, and replayed without a call.
    """

    make: Callable[[Board[Any]], Sequence[BaseTool]]
    tasks: Collection[str] | None = None  # None serves every task
    journalled: bool = False


@dataclass(frozen=True)
class Graph:
    """An uncompiled LangGraph graph whose context is the Episode, and the roles that it asks."""

    builder: StateGraph[Any, Any, Any, Any]
    roles: Sequence[str] = ()
    needs_candidates: bool = False


@dataclass(frozen=True)
class Submission:
    """Proposals for the verdict node, applied in order. With none, it spends one slot as malformed."""

    proposals: Sequence[Any] = ()
    role: str | None = None
    answer: Any = None  # the role's typed answer
    problem: str = ""  # why there is no answer


class GraphState(TypedDict, total=False):
    """The one key that the verdict node reads. A graph adds its own."""

    submission: Submission | None
