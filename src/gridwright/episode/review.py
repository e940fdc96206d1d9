"""Looks back on a finished episode: each step's regret, and the failure modes that follow from it."""

import logging
import traceback
from collections.abc import Callable
from typing import Any, TypeVar

from gridwright.episode.budget import TimedCompute
from gridwright.episode.records import Outcome
from gridwright.tasks.blame import explain
from gridwright.tasks.protocol import INVALID_ACTION, Attempt, Compute, LooksBack, Task
from gridwright.tasks.records import UNSCORED, Hindsight, Move, Offer, Regret
from gridwright.tasks.task_analysis import Play, analysis_of

T = TypeVar("T")


async def review(outcome: Outcome, task: Task, case_id: str, attempt: Attempt, timed_compute: TimedCompute) -> Outcome:
    """The outcome with its regret and findings. A fault in here is recorded, and never loses the episode."""
    if outcome.status in UNSCORED:
        return outcome

    async def off_the_clock(function: Callable[..., T], /, *args: Any, cache: bool = True) -> T:
        result, _ = await timed_compute(function, *args, cache=cache)
        return result

    update: dict[str, Any] = {"slots": task.slots, "review_error": ""}
    try:
        if isinstance(attempt, LooksBack):
            hindsight = await attempt.look_back(outcome.steps, outcome.turns, off_the_clock)
        else:
            hindsight = await _by_verdicts(outcome, task, case_id, off_the_clock)
        update |= {"regret": list(hindsight.regret), "pictures": hindsight.pictures}
    except Exception as error:
        update["review_error"] = _reported(error)
    return with_findings(outcome.model_copy(update=update), task.name)


def with_findings(outcome: Outcome, task_name: str) -> Outcome:
    """Applies the failure rules to what is stored. This needs no solver."""
    try:
        analysis = analysis_of(task_name)
        play = Play(
            status=outcome.status,
            success=outcome.success,
            ending=outcome.ending,
            slots=outcome.slots,
            steps=outcome.steps,
            turns=outcome.turns,
            regret=outcome.regret,
            result=outcome.result,
            describe=analysis.describe,
        )
        findings, cause = explain(play, analysis)
    except Exception as error:
        return outcome.model_copy(update={"review_error": _reported(error)})
    return outcome.model_copy(update={"failure_modes": findings, "primary_cause": cause})


async def _by_verdicts(outcome: Outcome, task: Task, case_id: str, compute: Compute) -> Hindsight:
    """In a one-slot task a proposal gains 1 if it would have succeeded, and some answer always would."""
    if task.slots != 1 or not outcome.steps:
        return Hindsight()
    (step,) = outcome.steps
    legal = step.proposal is not None and step.outcome != INVALID_ACTION
    weighed = [Move(proposal=step.proposal, gain=float(outcome.success), solves=outcome.success, legal=legal)]

    async def weigh(proposal: dict[str, Any]) -> Move:
        if known := next((move for move in weighed if move.proposal == proposal), None):
            return known
        verdict = await (await task.begin(case_id, compute)).submit(task.proposal_type.model_validate(proposal))
        legal = verdict.outcome != INVALID_ACTION
        weighed.append(Move(proposal=proposal, gain=float(verdict.success), solves=verdict.success, legal=legal))
        return weighed[-1]

    offers = [
        Offer(role=turn.role, turn=index, **dict(await weigh(turn.proposals[0])))
        for index, turn in enumerate(outcome.turns)
        if turn.proposals
    ]
    best = Move(proposal=None, gain=1.0, solves=True)
    return Hindsight([Regret(slot=1, measure="success", chosen=weighed[0], best=best, offers=offers)])


def _reported(error: Exception) -> str:
    logging.getLogger("gridwright").warning(
        "An episode's review failed (%r). The episode is kept; `report --recompute` tries again.", error
    )
    return "".join(traceback.format_exception(error))
