"""What a graph's nodes work with: the Episode, and the verdict node that the engine owns."""

import asyncio
import random
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage, SystemMessage
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.runtime import Runtime
from langgraph.store.base import BaseStore
from pydantic import BaseModel

from gridwright.episode.agent_turns import AgentModel, AgentTool, AgentTurns
from gridwright.episode.board import Board
from gridwright.episode.conversation import Conversation
from gridwright.episode.parts import AGENT, AGENT_NODE, AGENT_ROLE, BRIEFING, PROPOSE, GraphState, Submission
from gridwright.episode.turn import BoundRole, OpenTurn, Prompts
from gridwright.errors import InputError, suggest
from gridwright.files import to_json
from gridwright.llm.meter import Limits, judging
from gridwright.llm.model import EpisodeCalls, MeteredModel
from gridwright.llm.wire import refusing
from gridwright.store import conventions as keys
from gridwright.tasks.beam import plan_ahead
from gridwright.tasks.endings import EpisodeEnded
from gridwright.tasks.protocol import Compute, Task
from gridwright.tasks.records import Step, Turn
from gridwright.toolsets.origin import Origin
from gridwright.toolsets.toolbox import HeldToolSet, Toolbox


@dataclass(frozen=True)
class ArmConfig:
    """Everything that one arm's episodes share. It is resolved and checked before the first model call."""

    task: Task
    graph_name: str
    graph: Any  # compiled; None for the oracle
    roles: Mapping[str, BoundRole]
    tool_sets: Sequence[HeldToolSet]
    prompts: Prompts | None
    limits: Limits
    seed: int
    origin: Origin  # of its graph, to name the line of a crash
    params: BaseModel | None = None  # an instance of the graph's `params`
    opening: Callable[["Episode"], Awaitable[None]] | None = None  # runs before the graph, in a fork

    @property
    def is_agent(self) -> bool:
        """Whether `Graph.of` made its graph."""
        return self.graph is not None and AGENT_NODE in self.graph.nodes

    @cached_property
    def proposers(self) -> dict[str, BoundRole]:
        """Each role as an agent's own loop plays it: with the arm's tools, and with `propose` for its answer."""
        answer_type = AGENT_ROLE.answer_type(self.task)
        assert answer_type
        propose = convert_to_openai_tool(answer_type)
        propose["function"]["name"] = PROPOSE
        held = {
            name: schema
            for each in self.roles.values()
            for name, schema in each.model.tool_schemas.items()
            if not (each.answer_type and name == each.role.answer_tool)
        }
        return {
            name: BoundRole(
                name,
                replace(AGENT_ROLE, reprompts=each.role.reprompts),
                answer_type,
                each.model.rebound([*held.values(), propose], {}),
            )
            for name, each in self.roles.items()
        }


@dataclass(eq=False, repr=False)
class Episode(Board[Any]):
    """One running episode, as a graph sees it. It has all that a `Board` has, and can also ask models and submit.

    A function given to `Graph.of` gets it as its argument, and a graph's node as `runtime.context`.

    Attributes:
        case: The case's id.
        repeat: The repeat's number, from 1.
        store: The arm's memory across cases, which is also `runtime.store`.
    """

    case: str
    repeat: int
    store: BaseStore
    _config: ArmConfig
    _calls: EpisodeCalls
    _turns: list[Turn]
    _toolbox: Toolbox
    _compute: Compute

    def __post_init__(self) -> None:
        self._first_state = self.state
        self._kept: dict[str, list[BaseMessage]] = {}  # conversations, by role
        self._speaking: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._judging = asyncio.Lock()  # parallel nodes may submit at once
        self._agent = AgentTurns(
            self._referee, self._calls, self._toolbox, self._config.roles, self._begin_turn, self.submit, self._feedback
        )

    @cached_property
    def rng(self) -> random.Random:
        """Random numbers, seeded by the campaign, the case and the repeat, so a resumed episode draws the same ones."""
        return random.Random(f"{self._config.seed} {self.case} {self.repeat}")

    @property
    def params(self) -> Any:
        """This arm's values for the graph's `params`, or None if it declares none."""
        return self._config.params

    @property
    def briefing(self) -> str:
        """The rules, the brief and the present state, as text."""
        return "\n\n".join(filter(None, self._briefing()))

    @property
    def done(self) -> bool:
        """Whether the task is solved or all the slots are spent."""
        return self._referee.done

    async def search(self) -> list[Any]:
        """A plan for the slots left, by beam search over the task's candidates. It is empty if none is found."""
        referee = self._referee
        return list(await plan_ahead(referee.task, self.case, self.state, referee.steps, self._compute))

    def model(self, role: str = AGENT, *, closing: bool = False) -> MeteredModel:
        """Give the campaign's model for a role, as a LangChain chat model whose calls are stored, capped and traced.

        Args:
            role: One of the graph's roles.
            closing: Allow calls after the last verdict. Otherwise an agent that holds `tools` is stopped at its next
                call.
        """
        model = self._metered(role)
        send = partial(self._agent.send, model, closing or self._config.roles[role].role.closing)
        return AgentModel(role=role, calls=self._calls, bound=model.bound, send=send)

    @cached_property
    def tools(self) -> list[BaseTool]:
        """The arm's tools as LangChain tools, and `propose`, which submits to the verdict node and returns feedback."""
        if not self._config.roles:
            raise InputError("it takes the episode's tools, which a Graph with no roles does not have. List a role.")
        self._agent.proposers, self._calls.endings_are_final = self._config.proposers, True
        return [
            AgentTool(
                name=name,
                description=each["function"].get("description", ""),
                args_schema=each["function"].get("parameters", {"type": "object", "properties": {}}),
                definition=each,
                calls=self._calls,
                answer=self._agent.answer,
            )
            for name, each in next(iter(self._config.proposers.values())).model.tool_schemas.items()
        ]

    async def ask(self, role: str, **variables: Any) -> Submission:
        """Let a role take a turn: send its prompt, run its tool calls and read its answer. This spends no slot.

        Args:
            role: One of the graph's roles.
            **variables: More values for the role's template.

        Returns:
            The answer and its proposals. If the model gave no usable answer, `problem` says why.
        """
        with self._calls.noting():
            model, bound = self._metered(role), self._config.roles[role]
            async with self._speaking[role] if bound.role.keeps_conversation else nullcontext():
                return await self._take_turn(model, bound, variables)

    async def submit(self, submission: Submission) -> Sequence[Step]:
        """Have the solver judge a submission's proposals in order, until one succeeds or the slots run out.

        Args:
            submission: The result of `ask`, or one of your own.

        Returns:
            A step for each slot that was spent.
        """
        async with self._judging:
            await self._calls.raise_if_ended()
            n_before = len(self._referee.steps)
            try:
                for proposal in submission.proposals or [None]:
                    if not self.done:
                        await self._judge(proposal, submission)
            except Exception as error:  # the task's fault, which the graph must not pass off as the model's
                self._calls.unscored_error = self._calls.unscored_error or error
                raise
            return [step.model_copy(deep=True) for step in self._referee.steps[n_before:]]

    async def _judge(self, proposal: Any, submission: Submission) -> None:
        """Spends one slot, on a proposal or on the lack of one."""
        referee = self._referee
        attributes = {keys.SLOT: len(referee.steps) + 1}
        with judging(), refusing(None), self._calls.traces.span("verdict", referee.task.name, attributes) as span:
            if proposal is None:
                step = referee.forfeit(submission.problem or "no proposal was made", submission.role)
            else:
                step = await referee.submit(proposal, submission.role)
            span.set_attribute(keys.PROPOSAL, to_json(step.proposal))
            evaluation: dict[str, Any] = {
                keys.EVALUATION_NAME: referee.task.name,
                keys.EVALUATION_VALUE: float(referee.success),
                keys.EVALUATION_LABEL: step.outcome,
                keys.EVALUATION_EXPLANATION: step.detail,
            }
            span.add_event(keys.EVALUATION_EVENT, evaluation)

    def _prompt(self, template: str, variables: Mapping[str, Any]) -> tuple[str, str]:
        """A template's system and user text, for the episode as it stands."""
        config = self._config
        if not config.prompts:
            raise InputError("it reads the briefing, which a Graph with no roles does not have. List a role.")
        public = {
            "brief": config.prompts.brief(self.case, self._first_state),
            "state": self.state,
            "steps": self._referee.steps,
            "ruled_out": list(self._referee.ruled_out.values()),
            "slots": config.task.slots,
            "slots_left": self.slots_left,
            "tool_calls": config.limits.tool_calls,
        }
        return config.prompts.messages(template, {**public, **variables})

    def _feedback(self) -> str:
        """What `propose` returns."""
        step = self._referee.steps[-1]
        if self.done:
            return f"{step.outcome} {step.detail}".strip() + "\nThe episode is over."
        return f"{step.outcome}. Slots left: {self.slots_left}.\n\n{self._briefing()[1]}"

    def _briefing(self) -> tuple[str, str]:
        return self._prompt(BRIEFING, {"tools": bool(self._config.tool_sets)})

    def _metered(self, role: str) -> MeteredModel:
        if role not in self._config.roles:
            problem = f"it asks role {role!r}, which is not among the Graph's roles"
            raise InputError(f"{problem}. {suggest(role, self._config.roles)}")
        return MeteredModel(role=role, calls=self._calls, bound=self._config.roles[role].model)

    def _begin_turn(self, bound: BoundRole) -> OpenTurn:
        assert self._config.prompts
        self._turns.append(turn := Turn(role=bound.name, slot=len(self._referee.steps) + 1))
        return OpenTurn(bound, self._calls, self._config.prompts, turn)

    async def _take_turn(self, model: MeteredModel, bound: BoundRole, variables: dict[str, Any]) -> Submission:
        role, task = bound.name, self._config.task
        await self._calls.raise_if_ended()
        if self.done and not bound.role.closing:
            await self._calls.raise_ending(EpisodeEnded("BUDGET_EXHAUSTED", ""))
        current = self._begin_turn(bound)
        own = {
            "answer_tool": bound.role.answer_tool if bound.answer_type else None,
            "instructions": bound.role.instructions,
            "given": variables,
        }
        with current.span():
            if bound.role.holds_tools and self._config.tool_sets and not self.done:
                await current.hold(self._toolbox)
            system, user = self._prompt(role, {**own, "tools": current.turn.tools_held, **variables})
            messages = [*self._kept.get(role, [SystemMessage(system)] if system else []), HumanMessage(user)]
            parse = getattr(self.state, "parse", task.parse)  # a state's own parser knows what this case asked for
            parse = partial(bound.schema.read, parse) if bound.schema else parse
            conversation = Conversation(current, model, parse, messages, is_only_slot=task.slots == 1)
            submission = await conversation.run()
        if bound.role.keeps_conversation:
            self._kept[role] = conversation.closed()
        current.record_answer(submission)
        return submission


async def verdict(state: GraphState, runtime: Runtime[Episode]) -> GraphState:
    """The node that has the solver judge the state's `submission`. Add it to your graph as it is.

    Its result is kept outside the graph's state, so no graph can alter it.

    Args:
        state: The graph's state, which LangGraph passes.
        runtime: Holds the episode. LangGraph passes it too.

    Returns:
        An update that clears `submission`.
    """
    await runtime.context.submit(state.get("submission") or Submission())
    return {"submission": None}


async def is_done(state: GraphState, runtime: Runtime[Episode]) -> bool:
    """Say whether the episode is over. Use it as the condition on the edges that leave the node `verdict`.

    Args:
        state: The graph's state, which LangGraph passes.
        runtime: Holds the episode. LangGraph passes it too.
    """
    return runtime.context.done
