"""`verify`: checks a run or a corpus again, on any task."""

from dataclasses import dataclass
from pathlib import Path

from gridwright.api.blocking import wait_for
from gridwright.api.show import open_run, run_folder
from gridwright.errors import InputError, suggest
from gridwright.files import user_path
from gridwright.store.store import FILE_NAME
from gridwright.sweep.verifying import replay_run
from gridwright.sweep.workers import Workers, open_workers
from gridwright.tasks.corpus import Checked, OnProgress, check_each
from gridwright.tasks.declaration import DEFAULT_TASK, part_of, task_of_corpus
from gridwright.tasks.protocol import Task
from gridwright.tasks.referee import Referee
from gridwright.workspace.finder import corpus_names, task_file
from gridwright.workspace.task_loading import load_task


@dataclass(frozen=True)
class Verification:
    ok: bool
    name: str
    checked: int
    problems: dict[str, list[str]]  # by case, or by episode


def verify(
    target: str | Path,
    *,
    quick: bool = False,
    data: str | Path | None = None,
    task: str | None = None,
    scheduler: str | None = None,
    on_progress: OnProgress = lambda done, total: None,
) -> Verification:
    """Check that a run's verdicts can be reproduced, or that what a corpus claims is true.

    Args:
        target: A run, a corpus folder, or a shipped corpus's name.
        quick: Skip the slow checks of a corpus.
        data: Where a run's data is now, if it has moved.
        task: The corpus's task, if its files do not show it.
        scheduler: The address of a Dask scheduler, to do the solver work.
        on_progress: Called with the number checked, and the total.

    Returns:
        A record with `ok`, the target's `name`, the number `checked`, and a list of `problems` for each case or episode
        that has any. A failed check raises no error.

    Raises:
        InputError: The target does not exist, or cannot be read.
    """
    is_run = task != str(target) and _is_run(target)
    if data and not is_run:
        raise InputError(f"--data: is for verifying a run, and {target} holds no {FILE_NAME}.")

    async def work() -> Verification:
        async with open_workers(scheduler) as workers:
            if is_run:
                with open_run(target) as store:
                    name = str(store.folder)
                    checked, problems = await replay_run(store, str(data) if data else None, workers, on_progress)
            else:
                name, checked, problems = await _check_corpus(str(target), task, quick, workers, on_progress)
        broken = {case: found for case, found in sorted(problems.items()) if found}
        return Verification(not broken, name, checked, broken)

    return wait_for(work())


def _is_run(target: str | Path) -> bool:
    path = user_path(target)
    if path.exists():
        return path.name == FILE_NAME or (path / FILE_NAME).is_file()
    return str(target) not in corpus_names() and (run_folder(path) / FILE_NAME).is_file()


async def _check_corpus(
    target: str, task: str | None, quick: bool, workers: Workers, on_progress: OnProgress
) -> Checked:
    task = task or (target if task_file(Path.cwd(), target) else task_of_corpus(target))
    verifier = part_of(task or DEFAULT_TASK, "verify")
    checked: Checked | None = await verifier(target, quick, workers, on_progress) if verifier else None
    if checked:
        return checked
    if not task and not user_path(target).is_dir():
        raise InputError(f"{target}: no such run, corpus folder or shipped corpus. {suggest(target, corpus_names())}")
    loaded = load_task(task or DEFAULT_TASK, target, {})  # which says what is wrong, if this is none of its corpora
    checks = {case.id: _check_reference(loaded, case.id, workers) for case in loaded.cases}
    return await check_each(loaded.data_name, checks, on_progress)


async def _check_reference(task: Task, case_id: str, workers: Workers) -> list[str]:
    """The check for a task with no verifier of its own: the case's reference answer must succeed."""
    referee = Referee(task, await task.begin(case_id, workers))
    steps = await referee.replay(task.reference(case_id))
    return [] if referee.success else [f"its reference ends in {steps[-1].outcome}" if steps else "it has no reference"]
