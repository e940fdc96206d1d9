"""Confirms a stored run's verdicts by submitting each episode's proposals again. No model is called."""

import asyncio
import math
from collections.abc import Callable
from typing import Any

from pydantic_core import to_jsonable_python

from gridwright.episode.records import Arm, Outcome
from gridwright.episode.referee import Referee
from gridwright.errors import InputError
from gridwright.sweep.store import Store
from gridwright.sweep.workers import Workers
from gridwright.tasks.protocol import INVALID_ACTION, MALFORMED_OUTPUT, Compute, Task
from gridwright.workspace.finder import load_task

_TOLERANCE = 1e-5  # for figures such as voltages, whose last digits differ between machines


async def replay_run(
    store: Store, data: str | None, workers: Workers, on_progress: Callable[[int, int], None]
) -> tuple[int, dict[str, list[str]]]:
    """How many scored episodes there are, and the problems of those that do not hold, by episode id."""
    total, checked, problems = sum(each.scored for each in store.episodes()), 0, dict[str, list[str]]()
    if not total:
        raise InputError(f"{store.folder}: has no scored episode to verify.")
    queue, tasks = (each for each in store.episodes() if each.scored), dict[str, Task]()

    async def work() -> None:
        nonlocal checked
        while (episode := next(queue, None)) and episode.outcome:
            if (source := f"{episode.arm.task} {episode.arm.stamps['data']} {episode.arm.options}") not in tasks:
                tasks[source] = _task_of(episode.arm, data or store.campaign_of(episode.arm_key)["data"])
            if found := await differences(tasks[source], episode.case, episode.outcome, workers):
                problems[episode.id] = found
            checked += 1
            on_progress(checked, total)

    await asyncio.gather(*(work() for _ in range(4 * workers.count)))
    return total, problems


async def differences(task: Task, case_id: str, stored: Outcome, compute: Compute) -> list[str]:
    referee, found = Referee(task, await task.begin(case_id, compute)), list[str]()
    for step in stored.steps:
        if referee.done:
            return [*found, f"slot {step.slot} comes after the episode's end"]
        if step.ruled_out or step.proposal is None:  # the task never saw these
            referee.forfeit(step.detail)
            replayed = INVALID_ACTION if step.ruled_out else MALFORMED_OUTPUT, False
        else:
            again = await referee.submit(step.proposal)
            replayed = again.outcome, again.applied
        if replayed != (step.outcome, step.applied):
            found.append(f"slot {step.slot} is stored as {step.outcome}, and replays as {replayed[0]}")
    if {stored.success, stored.status == "SUCCESS"} != {referee.success}:
        replay = "succeeds" if referee.success else "fails"
        found.append(f"it is stored as {stored.status} with success {stored.success}, and the replay {replay}")
    for name, value in to_jsonable_python(dict(await referee.attempt.conclude()), inf_nan_mode="null").items():
        if not isinstance(value, dict | list | str) and not _agree(value, stored.result.get(name)):
            found.append(f"{name} is stored as {stored.result.get(name)}, and replays as {value}")
    return found


def _agree(replayed: Any, stored: Any) -> bool:
    if isinstance(replayed, float) and isinstance(stored, int | float):
        return math.isclose(replayed, stored, rel_tol=_TOLERANCE, abs_tol=_TOLERANCE)
    return bool(replayed == stored)


def _task_of(arm: Arm, data: str | None) -> Task:
    cure = f"Name the data that the run used ({arm.data}) with --data."
    try:
        task = load_task(arm.task, data, arm.options)
    except InputError as error:
        raise InputError(f"{error} {cure}") from error
    # The stamp is a name and then a hash, and a copy of the data may have another name.
    if task.stamps["data"].split()[-1] != arm.stamps["data"].split()[-1]:
        raise InputError(f"{data or task.data_name}: is not the data that the run used. {cure}")
    return task
