"""The parts that a workspace file defines: a Role, a ToolSet or a Graph."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypedDict

from pydantic import BaseModel, create_model

if TYPE_CHECKING:
    from langchain_core.tools import BaseTool
    from langgraph.graph import StateGraph
    from langgraph.pregel import Pregel

    from gridwright.episode.board import Board
    from gridwright.tasks.protocol import Task

AGENT, PROPOSE = "agent", "propose"
AGENT_NODE = "gridwright_agent"  # the one node of a `Graph.of`
BRIEFING = "briefing"  # the template behind `episode.briefing`


class Proposing(BaseModel):
    """The base class for a role's answer that holds a proposal.

    Subclass it, and add any other fields that you want the model to fill in.

    Attributes:
        proposal: The proposal. Gridwright gives this field the task's own type, so one role serves every task.
    """

    proposal: Any


@dataclass(frozen=True)
class Role:
    """One job for a model: its prompt, whether it holds tools, and the form of its answer.

    Its prompt is the template `prompts/<task or default>/<role>.j2`, or else its `instructions`.

    Attributes:
        answer: A pydantic class for the answer, whose docstring the model is shown. One derived from `Proposing` holds
            a proposal. With None, the role replies in plain text, which the task parses.
        answer_tool: The name of the tool that the model calls to answer.
        holds_tools: Whether it gets the arm's tools.
        reprompts: How often an unusable answer is sent back before it is given up.
        instructions: What to tell a role that has no template of its own. It is also shown the brief and the state.
        reminder: In a task with one slot, give a text reply that holds no answer one more try.
        keeps_conversation: Let each turn go on from the role's last turn in the episode.
        closing: Let it be asked after the last verdict too. It then holds no tools.
    """

    answer: type[BaseModel] | None = None
    answer_tool: str = "answer"
    holds_tools: bool = False
    reprompts: int = 1
    instructions: str = ""
    reminder: bool = False
    keeps_conversation: bool = False
    closing: bool = False

    def __post_init__(self) -> None:
        if not (self.answer is None or (isinstance(self.answer, type) and issubclass(self.answer, BaseModel))):
            raise TypeError("a Role's answer must be a pydantic model class, or None.")
        if not isinstance(self.reprompts, int) or self.reprompts < 0:
            raise ValueError("a Role's reprompts must be a whole number, 0 or more.")

    def answer_type(self, task: Task) -> type[BaseModel] | None:
        """The answer class, with the task's proposal type and extra fields filled in."""
        if self.answer is None or not issubclass(self.answer, Proposing):
            return self.answer
        fields: dict[str, Any] = {"proposal": (task.proposal_type, ...), **task.answer_fields}
        return create_model(self.answer.__name__, __base__=self.answer, __doc__=self.answer.__doc__, **fields)


class Proposal(Proposing):
    """Submit a proposal. This spends a slot."""


# What a role of `Graph.of` is, if no file defines it.
AGENT_ROLE = Role(Proposal, PROPOSE, holds_tools=True, instructions="Make one proposal in this turn.")


@dataclass(frozen=True)
class ToolSet:
    """Tools that a campaign can give to an agent.

    Attributes:
        make: A plain function that takes the `Board` and returns a list of LangChain tools. It is called for each
            episode, so the tools may keep state.
        tasks: The names of the tasks that it serves. None serves every task.
        journalled: Store the tools' results, and reuse them when an episode is resumed. Otherwise the tools are called
            again. Set it for tools that cost money or may answer differently.
        timeout_s: How long one call may take before it counts as hung.
    """

    make: Callable[[Board[Any]], Sequence[BaseTool]]
    tasks: Collection[str] | None = None
    journalled: bool = False
    timeout_s: float = 60.0

    def __post_init__(self) -> None:
        if not callable(self.make) or inspect.iscoroutinefunction(self.make):
            raise TypeError("a ToolSet takes a plain function that is given the board and returns the tools.")
        if isinstance(self.tasks, str):
            raise TypeError(f"a ToolSet's tasks are a list, such as [{self.tasks!r}].")
        if not self.timeout_s > 0:
            raise ValueError("a ToolSet's timeout_s must be above 0.")


@dataclass(frozen=True)
class Graph:
    """The program that plays an episode. To make one from an agent that you already have, use `Graph.of`.

    Attributes:
        builder: An uncompiled LangGraph `StateGraph` whose context is the `Episode`. It must include the node
            `verdict`.
        roles: The names of the roles that it asks.
        needs_candidates: Refuse a task that cannot list its legal proposals.
        params: A pydantic class that declares its parameters. A campaign sets or sweeps the fields, and the graph reads
            them as `episode.params`.
        agent: What `Graph.of` was given. Do not set it yourself.
    """

    builder: StateGraph[Any, Any, Any, Any]
    roles: Sequence[str] = ()
    needs_candidates: bool = False
    params: type[BaseModel] | None = None
    agent: Any = None

    def __post_init__(self) -> None:
        if not hasattr(self.builder, "add_node"):
            raise TypeError("a Graph takes a StateGraph that has not been compiled. Graph.of takes a compiled one.")
        if isinstance(self.roles, str):
            raise TypeError(f"a Graph's roles are a list, such as [{self.roles!r}].")
        if not (self.params is None or (isinstance(self.params, type) and issubclass(self.params, BaseModel))):
            raise TypeError("a Graph's params must be a pydantic model class, or None.")

    @classmethod
    def of(
        cls,
        agent: Callable[[Any], Awaitable[object]] | Pregel[Any, Any, Any, Any],
        *,
        roles: Sequence[str] = (AGENT,),
        needs_candidates: bool = False,
        params: type[BaseModel] | None = None,
    ) -> Graph:
        """Make a graph of any agent. The episode ends when the agent returns, succeeds or has spent its slots.

        Args:
            agent: An `async def` function that takes the `Episode`, or a compiled LangGraph graph. A compiled graph
                gets the episode as `runtime.context`, and the briefing in `messages` if its state has that key.
            roles: The names that it passes to `episode.model` or `episode.ask`. They need no files.
            needs_candidates: As for `Graph`.
            params: As for `Graph`.

        Raises:
            TypeError: The function is not `async`, or the graph is not compiled.
        """
        from langgraph.graph import START, StateGraph  # slow to import, and a Role or a ToolSet does without it
        from langgraph.pregel import Pregel
        from langgraph.runtime import get_runtime

        if isinstance(agent, StateGraph):
            raise TypeError("Graph.of takes a compiled graph. Call its compile() first.")
        is_async = inspect.iscoroutinefunction(agent) or inspect.iscoroutinefunction(type(agent).__call__)
        if not (is_async or isinstance(agent, Pregel)):
            raise TypeError("Graph.of takes an `async def` function that is given the episode, or a compiled graph.")

        async def play(state: GraphState) -> None:
            episode: Any = get_runtime().context
            if isinstance(agent, Pregel):
                given = {"messages": [("user", episode.briefing)]} if roles and "messages" in agent.channels else {}
                await agent.ainvoke(given, context=episode)
            else:
                await agent(episode)

        builder = StateGraph(GraphState).add_node(AGENT_NODE, play).add_edge(START, AGENT_NODE)
        return cls(builder, roles, needs_candidates, params, agent)


@dataclass(frozen=True)
class Submission:
    """What a graph hands to the verdict. `episode.ask` returns one, and you can make your own.

    Attributes:
        proposals: The proposals, which are judged in order and spend a slot each. With none, one slot is spent as
            malformed.
        role: The role that made them.
        answer: The role's whole answer, as an instance of its `answer` class.
        problem: Why there is no answer, if there is none.
    """

    proposals: Sequence[Any] = ()
    role: str | None = None
    answer: Any = None
    problem: str = ""


class GraphState(TypedDict, total=False):
    """The state of a graph. Subclass it to add your own keys.

    Attributes:
        submission: What the node `verdict` is to judge next.
    """

    submission: Submission | None
