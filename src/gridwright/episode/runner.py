"""Runs one episode and says how it went."""

import logging
import random
import traceback
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import dataclass, field

from langgraph.errors import GraphRecursionError
from langsmith import tracing_context

from gridwright.episode import conventions as keys
from gridwright.episode.board import Board
from gridwright.episode.budget import EpisodeEnded, EpisodeSuspended, Meter, TimedCompute, judging
from gridwright.episode.context import Episode, submit
from gridwright.episode.dispatch import Dispatcher
from gridwright.episode.journal import Journal, Replay
from gridwright.episode.lineup import Lineup
from gridwright.episode.models import Caller
from gridwright.episode.parts import Submission
from gridwright.episode.records import Outcome, Span, Status, Step, Turn
from gridwright.episode.redaction import redacted
from gridwright.episode.referee import Referee
from gridwright.episode.review import review
from gridwright.episode.tool_thread import from_any_thread
from gridwright.episode.toolbox import Toolbox
from gridwright.episode.tracing import Tracing

_NODE_VISITS_PER_SLOT = 8  # only a backstop: the slots and the clock are what end an episode
_FAULTS_TOLD = 5


@dataclass(frozen=True)
class Services:
    """What all the episodes of a run share."""

    timed_compute: TimedCompute
    traces: Tracing
    dispatcher: Dispatcher
    on_step: Callable[[Step], None] = lambda _: None
    told_faults: set[str] = field(default_factory=set)


async def run_episode(
    lineup: Lineup, case_id: str, repeat: int, journal: Journal, services: Services
) -> tuple[Outcome, list[Span]]:
    """Raises EpisodeSuspended if it has to stay pending. Any other trouble becomes the episode's status."""
    meter, turns, spans = Meter(lineup.limits), list[Turn](), list[Span]()
    timed_compute, traces = from_any_thread(services.timed_compute), services.traces
    referee, result = None, {}
    with traces.episode(lineup.graph_name, {keys.CASE: case_id}, spans) as root:
        try:
            with judging():
                attempt = await lineup.task.begin(case_id, meter.charging(timed_compute))
            referee = Referee(lineup.task, attempt, services.on_step)
            meter.clock_s = 0.0  # loading the case is not the agent's time
            caller = Caller(meter, Replay(journal), traces, services.dispatcher)
            rng = random.Random(f"{lineup.seed} {case_id} {repeat}")
            async with aclosing(Toolbox(lineup.tool_sets, Board(referee), meter, caller.replay)) as toolbox:
                episode = Episode(referee, rng, lineup, case_id, caller, turns, toolbox)
                status, ending = await _play(lineup, case_id, episode)
            if referee.success:
                status, ending = "SUCCESS", ""
            with judging():
                clock_s, result = meter.clock_s, dict(await referee.attempt.conclude())
        except EpisodeSuspended:
            raise
        except Exception as error:
            status, clock_s = "HARNESS_ERROR", meter.clock_s
            ending = redacted("".join(traceback.format_exception(error)))
            root.set_attribute(keys.ERROR_TYPE, type(error).__name__)
        root.set_attributes({keys.STATUS: status, keys.SOLVER_CALLS: meter.solver_calls})
    if status == "TOOL_FAILURE" and ending not in services.told_faults and len(services.told_faults) < _FAULTS_TOLD:
        services.told_faults.add(ending)
        logging.getLogger("gridwright").warning("%r", ending)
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
    if referee:
        outcome = await review(outcome, lineup.task, case_id, referee.attempt, timed_compute)
    return outcome, spans


async def _play(lineup: Lineup, case_id: str, episode: Episode) -> tuple[Status, str]:
    """The status that the episode has unless the task's record shows a success."""
    try:
        if lineup.graph is None:
            await submit(episode, Submission(lineup.task.reference(case_id), "oracle"))
        else:
            limit = lineup.task.slots * len(lineup.graph.nodes) * _NODE_VISITS_PER_SLOT
            with tracing_context(enabled=False):  # a LangSmith variable must not send grids off the machine
                await lineup.graph.ainvoke({}, {"recursion_limit": limit}, context=episode)
    except EpisodeEnded as ended:
        return ended.status, str(ended)
    except GraphRecursionError:
        if not episode.done:
            return "LIMIT_REACHED", "the graph kept looping without spending its slots"
    return "BUDGET_EXHAUSTED", ""
