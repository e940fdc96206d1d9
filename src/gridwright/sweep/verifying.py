"""Confirms a stored run's verdicts by submitting each episode's proposals again. No model is called."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from gridwright.errors import InputError
from gridwright.store.queue import cell_id
from gridwright.store.records import Arm
from gridwright.store.store import Store, StoredEpisode
from gridwright.sweep import version_1
from gridwright.sweep.workers import Workers, retire_workers, run_each
from gridwright.tasks.protocol import Case, Compute, Task
from gridwright.tasks.records import Outcome
from gridwright.tasks.referee import Referee
from gridwright.workspace.finder import is_shipped, workspace_of_run
from gridwright.workspace.reads import READS
from gridwright.workspace.task_loading import load_task

_TOLERANCE = 1e-5  # for figures such as voltages, whose last digits differ between machines


async def replay_run(
    store: Store, data: str | None, workers: Workers, on_progress: Callable[[int, int], None]
) -> tuple[int, dict[str, list[str]]]:
    """Returns the number of scored episodes, and by episode id, how each one's replay differs from its record.

    Replaced episodes are left out, as their case or their verdict's code may no longer exist.
    """
    total, checked = sum(each.scored for each in store.episodes(turns=False, replaced=False)), 0
    if not total:
        raise InputError(f"{store.folder}: has no scored episode to verify.")
    if READS.begin():
        retire_workers()
    problems: dict[str, list[str]] = {}
    tasks: dict[str, tuple[Task, dict[str, str]]] = {}

    async def check(episode: StoredEpisode) -> None:
        nonlocal checked
        arm = episode.arm
        if (source := f"{arm.task} {arm.stamps['data']} {arm.options}") not in tasks:
            task = stored_task(arm, data or store.campaign_of(episode.arm_key)["data"], store.folder)
            tasks[source] = task, {case.id: case.digest for case in task.cases}
        task, digests = tasks[source]
        if episode.id != cell_id(episode.arm_key, episode.case, digests.get(episode.case), episode.repeat):
            problem = f"is not the data that the run used, as case {episode.case} differs"
            raise InputError(f"{data or task.data_name}: {problem}. {_cure(arm)}")
        assert episode.outcome
        if found := await differences(task, episode.case, episode.outcome, workers):
            changed = [name for name in ("actions", "solver") if task.stamps.get(name) != arm.stamps.get(name)]
            problems[episode.id] = found + [f"the task's {name} stamp has changed since it ran" for name in changed]
        on_progress(checked := checked + 1, total)

    scored = (each for each in store.episodes(turns=False, replaced=False) if each.scored)
    await run_each(check, scored, 4 * workers.count)
    return total, problems


async def differences(task: Task, case_id: str, stored: Outcome, compute: Compute) -> list[str]:
    """Replays one episode, and describes each verdict or figure that is not as stored."""
    referee = Referee(task, await task.begin(case_id, compute))
    replayed = await referee.replay(stored.steps)
    found = [
        f"slot {step.slot} is stored as {step.outcome}, and replays as {again.outcome}"
        for step, again in zip(stored.steps, replayed, strict=False)
        if (again.outcome, again.applied) != (step.outcome, step.applied)
    ]
    if len(replayed) < len(stored.steps):
        return [*found, f"slot {stored.steps[len(replayed)].slot} comes after the episode's end"]
    if {stored.success, stored.status == "SUCCESS"} != {referee.success}:
        replay = "succeeds" if referee.success else "fails"
        found.append(f"it is stored as {stored.status} with success {stored.success}, and the replay {replay}")
    for name, value in to_jsonable_python(dict(await referee.attempt.conclude()), inf_nan_mode="null").items():
        is_compared = name in stored.result and not isinstance(value, dict | list | str)  # a task may gain fields
        if is_compared and not _agree(value, stored.result[name]):
            found.append(f"{name} is stored as {stored.result.get(name)}, and replays as {value}")
    return found


def _agree(replayed: Any, stored: Any) -> bool:
    if isinstance(replayed, float) and isinstance(stored, int | float):
        return math.isclose(replayed, stored, rel_tol=_TOLERANCE, abs_tol=_TOLERANCE)
    return bool(replayed == stored)


def case_is_unchanged(episode: StoredEpisode, case: Case, data: str | None) -> bool:
    """Whether today's case is the one that an episode played. Only an upgrade rehashes a shipped corpus."""
    is_upgraded = version_1.is_version_1(episode.arm) and is_shipped(data)
    return is_upgraded or episode.id == cell_id(episode.arm_key, case.id, case.digest, episode.repeat)


def stored_task(arm: Arm, data: str | None, run: Path) -> Task:
    """Today's version of the task that a stored arm played."""
    try:
        return load_task(arm.task, data, arm.options, workspace_of_run(run, arm.task))
    except InputError as error:
        raise InputError(f"{error} {_cure(arm)}") from error


def _cure(arm: Arm) -> str:
    return f"Name the data that the run used ({arm.data}) with --data."
