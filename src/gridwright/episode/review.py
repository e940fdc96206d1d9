"""Reviews a finished episode: how good each step was, the last slot from which it could be won, and why it failed."""

import logging
import traceback
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from gridwright.llm.meter import TimedCompute
from gridwright.tasks.beam import Replayed
from gridwright.tasks.blame import explain
from gridwright.tasks.counterfactual import last_winning_plan, weigh_step
from gridwright.tasks.protocol import Attempt, Compute, LooksBack, Task
from gridwright.tasks.records import UNSCORED, Hindsight, Outcome, Step, Turn
from gridwright.tasks.referee import Referee
from gridwright.tasks.task_analysis import Play, analysis_of

T = TypeVar("T")


async def review(outcome: Outcome, task: Task, case_id: str, attempt: Attempt, timed_compute: TimedCompute) -> Outcome:
    """The outcome with its regret and findings added. An error here is recorded, and the episode is kept."""
    if outcome.status in UNSCORED:
        return outcome

    async def off_the_clock(function: Callable[..., T], /, *args: Any, cache: bool = True) -> T:
        result, _ = await timed_compute(function, *args, cache=cache)
        return result

    update: dict[str, Any] = {"slots": task.slots, "review_error": ""}
    start = Replayed(task, case_id, off_the_clock)
    try:
        hindsight = await _weigh_steps(start, attempt, outcome.steps, outcome.turns, outcome.success)
        update |= {"regret": list(hindsight.regret), "pictures": hindsight.pictures}
        if task.offers_candidates and not outcome.success:
            update["search"] = await last_winning_plan(start, outcome.steps, hindsight.regret)
    except Exception as error:
        update["review_error"] = _logged_traceback(error)
    return with_findings(outcome.model_copy(update=update), task.name)


def with_findings(outcome: Outcome, task_name: str) -> Outcome:
    """Applies the failure rules to what is stored. This needs no solver."""
    try:
        analysis = analysis_of(task_name)
        findings, cause = explain(Play.model_construct(**vars(outcome), describe=analysis.describe), analysis)
    except Exception as error:
        return outcome.model_copy(update={"review_error": _logged_traceback(error)})
    return outcome.model_copy(update={"failure_modes": findings, "primary_cause": cause})


async def gain_of_last(steps: Sequence[Step], task: Task, case_id: str, compute: Compute) -> float:
    """What the last step gained, by the measure that regret uses. It is 0 for a task with no such measure."""
    referee = Referee(task, await task.begin(case_id, compute))
    await referee.replay(steps)
    hindsight = await _weigh_steps(Replayed(task, case_id, compute), referee.attempt, steps, [], referee.success)
    return hindsight.regret[-1].chosen.gain if hindsight.regret else 0.0


async def _weigh_steps(
    start: Replayed, attempt: Attempt, steps: Sequence[Step], turns: Sequence[Turn], success: bool
) -> Hindsight:
    """Compares each step with the task's candidates. A one-slot task needs none, as some answer always succeeds."""
    if isinstance(attempt, LooksBack):
        return await attempt.look_back(steps, turns, start.compute)
    task = start.task
    if task.slots > 1 and not task.offers_candidates:
        return Hindsight()
    regret = []
    for before, step in zip(await start.along(steps[:-1]), steps, strict=False):
        regret.append(await weigh_step(before, step, turns, succeeded=success and step is steps[-1]))
    return Hindsight(regret)


def _logged_traceback(error: Exception) -> str:
    logging.getLogger("gridwright").warning(
        "An episode's review failed (%r). The episode is kept; `report --recompute` tries again.", error
    )
    return "".join(traceback.format_exception(error))
