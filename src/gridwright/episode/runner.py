"""Runs one episode: opens its case, runs its graph, decides its status, reviews it and stores it."""

import asyncio
import logging
import re
import traceback
from collections.abc import Callable
from contextlib import aclosing, closing
from dataclasses import dataclass, field
from functools import partial

from langchain_core.exceptions import OutputParserException
from langgraph.errors import GraphRecursionError
from langsmith import tracing_context

from gridwright.episode.board import Board
from gridwright.episode.episode import ArmConfig, Episode
from gridwright.episode.parts import Submission
from gridwright.episode.review import review
from gridwright.llm.dispatch import Dispatcher
from gridwright.llm.meter import Meter, TimedCompute, judging
from gridwright.llm.model import EpisodeCalls
from gridwright.llm.wire import Refuser, refusing
from gridwright.redaction import redacted
from gridwright.store import conventions as keys
from gridwright.store.journal import Journal
from gridwright.store.live import live_trace
from gridwright.store.memory import EpisodeStore
from gridwright.store.queue import Cell
from gridwright.store.records import Span
from gridwright.store.store import Store
from gridwright.store.tracing import Tracing
from gridwright.tasks.common_rules import RETURNED_WITHOUT_PROPOSING
from gridwright.tasks.endings import EpisodeEnded, EpisodeSuspended
from gridwright.tasks.records import UNSCORED, Outcome, Status, Step, Turn
from gridwright.tasks.referee import Referee
from gridwright.toolsets.tool_thread import from_any_thread
from gridwright.toolsets.toolbox import Toolbox

MAX_GRAPH_STEPS = 10_000  # only a backstop, and never scored: the slots and the limits are what end an episode
_PARSER_MODULES = ("langchain_core.output_parsers", "langchain.agents.structured_output")
_LIMIT_MODULES = ("langchain.agents.middleware.model_call_limit", "langchain.agents.middleware.tool_call_limit")
_MAX_CRASHES_LOGGED = 5


@dataclass(frozen=True)
class Services:
    """What all the episodes of a run share."""

    store: Store | None  # None for a trial episode, which is neither reviewed nor stored
    timed_compute: TimedCompute
    traces: Tracing
    dispatcher: Dispatcher
    on_step: Callable[[Step], None] = lambda _: None
    on_error: Callable[[Exception], None] = lambda _: None  # is told of a crash, and may raise to stop the run
    logged_failures: set[str] = field(default_factory=set)


async def run_episode(config: ArmConfig, cell: Cell, services: Services, memory: EpisodeStore | None = None) -> Outcome:
    """Raises EpisodeSuspended if the episode has to stay pending. Any other trouble becomes its status.

    `memory` is what the graph sees as `runtime.store`.
    """
    journal = Journal(services.store, cell.id)
    meter, turns, spans = Meter(config.limits), list[Turn](), list[Span]()
    timed_compute, traces = from_any_thread(services.timed_compute), services.traces
    calls = EpisodeCalls(meter, journal, traces, services.dispatcher, endings_are_final=config.is_agent)
    compute, referee, result, crash = meter.charging(timed_compute, calls.note), None, {}, ""
    memory = memory or EpisodeStore()
    memory.on_refusal = calls.note
    with live_trace(services.store, cell.id) as live, traces.episode(config.graph_name, cell, spans, live) as root:
        try:
            with judging():
                attempt = await config.task.begin(cell.case, compute)
            referee = Referee(config.task, attempt, services.on_step)
            meter.clock_s = 0.0  # loading the case is not the agent's time
            async with aclosing(Toolbox(config.tool_sets, Board(referee), meter, journal)) as toolbox:
                episode = Episode(referee, cell.case, cell.repeat, memory, config, calls, turns, toolbox, compute)
                status, ending = await _play(config, episode, calls)
            if referee.success:
                status, ending = "SUCCESS", ""
            with judging():
                clock_s, result = meter.clock_s, dict(await referee.attempt.conclude())
        except EpisodeSuspended:
            raise
        except Exception as error:
            services.on_error(error)
            status, clock_s = "HARNESS_ERROR", meter.clock_s
            ending = redacted("".join(traceback.format_exception(error)))
            crash = redacted(config.origin.blame(error))
            root.set_attribute(keys.ERROR_TYPE, type(error).__name__)
        else:
            if status in UNSCORED:
                crash = ending
                root.set_attribute(keys.ERROR_TYPE, status)
        root.set_attributes({keys.STATUS: status, keys.SOLVER_CALLS: meter.solver_calls})
    logged = services.logged_failures
    if crash and services.store and crash not in logged and len(logged) < _MAX_CRASHES_LOGGED:
        logged.add(crash)
        logging.getLogger("gridwright").warning("%s: %.1000r", status, crash)
    outcome = Outcome(
        status=status,
        success=status == "SUCCESS",
        ending=ending,
        steps=referee.steps if referee else [],
        turns=turns,
        n_model_calls=meter.model_calls,
        n_tool_calls=sum(len(turn.tool_uses) for turn in turns),
        n_faults=sum(len(turn.faults) for turn in turns),
        tokens=meter.tokens,
        cost_usd=meter.cost_usd,
        clock_s=clock_s,
        result=result,
    )
    if services.store:
        if referee:
            outcome = await review(outcome, config.task, cell.case, referee.attempt, timed_compute)
        memory.keep(services.store, cell)
        services.store.finish(cell.id, outcome, spans)
    return outcome


async def _play(config: ArmConfig, episode: Episode, calls: EpisodeCalls) -> tuple[Status, str]:
    """Runs the graph to its end. Returns the status and reason that apply if no verdict was a success."""
    try:
        try:
            if config.opening:
                await config.opening(episode)
            if config.graph is None:
                await episode.submit(Submission(config.task.reference(episode.case)[len(episode.steps) :], "oracle"))
            elif not episode.done:
                await _run_graph(config, episode, calls)
        except Exception:
            if not (calls.unscored_error or calls.ending):
                raise
        if error := calls.unscored_error or calls.ending:  # even if the graph caught it, or raised something else
            raise error
    except EpisodeEnded as ended:
        if ended.status in UNSCORED or not episode.done:  # a closing turn that is cut short changes nothing
            return ended.status, str(ended)
    finally:
        calls.ending = EpisodeEnded("LIMIT_REACHED", "the episode is over")  # for any task that the graph left running
    never_proposed = calls.endings_are_final and config.roles and not episode._referee.steps
    return "BUDGET_EXHAUSTED", RETURNED_WITHOUT_PROPOSING if never_proposed else ""


async def _run_graph(config: ArmConfig, episode: Episode, calls: EpisodeCalls) -> None:
    try:
        state = await _invoke(config, episode, calls)
    except GraphRecursionError as error:
        reason = str(error).partition(".")[0]
        # LangChain's own default is one below ours. A lower limit is the agent's own, and the model ran into it.
        limit = re.search(r"\d+", reason)
        if calls.endings_are_final and calls.meter.model_calls and limit and int(limit[0]) < MAX_GRAPH_STEPS - 1:
            raise EpisodeEnded("LIMIT_REACHED", f"the agent's own limit of {limit[0]} steps was reached") from error
        problem = f"kept looping without spending its slots: {reason}."
    except Exception as error:
        if calls.meter.model_calls and _is_unreadable_reply(error):
            raise EpisodeEnded("LLM_FAILURE", f"the graph could not parse a reply: {error!a:.500}") from error
        # LangChain gives None for a structured answer that never came, and the graph then trips over that.
        if calls.ignored_tool_choice and isinstance(error, AttributeError | TypeError | LookupError):
            reason = f"a reply lacked the tool call that the graph required: {error!a:.500}"
            raise EpisodeEnded("LLM_FAILURE", reason) from error
        if calls.meter.model_calls and type(error).__module__ in _LIMIT_MODULES:
            raise EpisodeEnded("LIMIT_REACHED", f"the agent's own limit was reached: {error!s:.500}") from error
        raise
    else:
        if not (isinstance(state, dict) and state.get("__interrupt__")):
            return
        problem = "called interrupt(), and a run has nobody to answer it. Take the call out."
    if not episode.done:
        raise EpisodeEnded("HARNESS_ERROR", f"graph {config.graph_name} {problem}")


async def _invoke(config: ArmConfig, episode: Episode, calls: EpisodeCalls) -> object:
    graph = config.graph.copy({"store": episode.store})
    # A LangSmith variable must not send grids off the machine.
    with tracing_context(enabled=False), refusing(Refuser(partial(calls.refuse, config.graph_name))):
        async with asyncio.timeout(None) as deadline:
            calls.cancel_graph = lambda: None if deadline.expired() else deadline.reschedule(0)
            try:
                with closing(episode._agent):
                    return await graph.ainvoke({}, {"recursion_limit": MAX_GRAPH_STEPS}, context=episode)
            finally:
                calls.cancel_graph = lambda: None


def _is_unreadable_reply(error: Exception) -> bool:
    """Whether one of LangChain's parsers refused what a model wrote. Some let pydantic's own error through."""
    if isinstance(error, ExceptionGroup):  # from an asyncio.TaskGroup
        return all(map(_is_unreadable_reply, error.exceptions))
    modules = [frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__)]
    is_from_parser = any(name.startswith(_PARSER_MODULES) for name in (*modules, type(error).__module__))
    return is_from_parser or isinstance(error, OutputParserException)
