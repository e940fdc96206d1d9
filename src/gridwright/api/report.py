"""`report` and `view`."""

import asyncio
from collections.abc import Iterator
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from gridwright.analysis.own_files import OwnFiles, beside_run
from gridwright.analysis.report import Report, gather
from gridwright.api.blocking import wait_for
from gridwright.api.show import open_run
from gridwright.episode.review import review, with_findings
from gridwright.errors import InputError
from gridwright.files import file_errors, user_path
from gridwright.store.store import Store, StoredEpisode
from gridwright.sweep.gc_tuning import collecting_rarely
from gridwright.tasks.protocol import Task
from gridwright.tasks.referee import Referee

if TYPE_CHECKING:
    from gridwright.analysis.viewer.server import Viewer

_REVIEWS_AT_ONCE = 16


@collecting_rarely()
def report(*runs: str | Path, recompute: bool = False, replaced: bool = False, out: str | Path | None = None) -> Report:
    """Work out the statistics of one or more runs, and write `report.html` and `figures/`.

    Args:
        *runs: Each run's folder, or its campaign's name.
        recompute: First apply today's failure rules to the stored episodes, and redo any review that crashed.
        replaced: Include the episodes that an edit has replaced.
        out: The folder to write into. By default it is the first run's, or `<run>-report` if that is read-only. No file
            of yours is overwritten.

    Raises:
        InputError: A run cannot be read, the runs were measured in different ways, or the files cannot be written.
    """
    from gridwright.analysis.report_files import write_report

    if not runs:
        raise InputError("Name at least one run to report.")
    with ExitStack() as stack:
        opened = [stack.enter_context(open_run(run)) for run in runs]
        stores = list({store.folder.resolve(): store for store in opened}.values())
        for store in stores if recompute else ():
            wait_for(_recompute(store.folder))
        found = gather(stores, replaced=replaced)
    write = partial(write_report, found)
    with file_errors(Path(out or found.folder), cure="Check the path, or name another with --out."):
        return write(OwnFiles(user_path(out))) if out else beside_run(found.folder, write)


def view(run: str | Path | None = None, *, port: int = 0) -> "Viewer":
    """Start the viewer in the background.

    Args:
        run: A run's folder, or its campaign's name. With none, it shows every run under the working folder.
        port: The port on 127.0.0.1. With 0, any free port is taken.

    Returns:
        The viewer. Open its `url` in a browser. It stops at `close()`, or at the end of a `with` block.

    Raises:
        InputError: The run cannot be read, or the port is in use.
    """
    from gridwright.analysis.viewer.server import Viewer

    if run is None:
        return Viewer(Path.cwd(), port, is_workspace=True)
    with open_run(run) as store:
        return Viewer(store.folder.resolve(), port)


async def _recompute(folder: Path) -> None:
    # Two connections, as a read that is under way cannot become a write once a running sweep has written.
    with Store(folder) as reader, Store(folder) as store:
        unweighed = []
        for episode in reader.episodes(replaced=False):
            if not (outcome := episode.outcome) or not episode.scored:
                continue
            unsearched = not outcome.success and outcome.search is None
            unfinished = outcome.review_error and (not outcome.regret or unsearched)
            cleared = outcome if unfinished else outcome.model_copy(update={"review_error": ""})
            if (revised := with_findings(cleared, episode.arm.task)) != outcome:
                store.revise(episode.id, revised)
            if unfinished:
                unweighed.append(episode.id)
        if unweighed:
            await _weigh_again(store, map(store.episode, unweighed))


async def _weigh_again(store: Store, episodes: Iterator[StoredEpisode]) -> None:
    """Replays the stored steps on the solver. No model is called."""
    from gridwright.sweep.workers import Workers
    from gridwright.workspace.finder import workspace_of_run
    from gridwright.workspace.task_loading import load_task

    workers, arms = Workers(), store.arms()

    @cache
    def task_of(arm_key: str) -> Task:
        arm = arms[arm_key]
        root = workspace_of_run(store.folder, arm.task)
        return load_task(arm.task, store.campaign_of(arm_key).get("data"), arm.options, root)

    async def work() -> None:
        for episode in episodes:
            assert episode.outcome is not None
            task = task_of(episode.arm_key)
            if changed := _changed_stamps(episode, task):
                raise InputError(
                    f"{store.folder}: its {changed[0]} stamp is not today's, so it cannot be weighed again."
                )
            referee = Referee(task, await task.begin(episode.case, workers))
            await referee.replay(episode.outcome.steps)
            store.revise(episode.id, await review(episode.outcome, task, episode.case, referee.attempt, workers.timed))

    await asyncio.gather(*(work() for _ in range(_REVIEWS_AT_ONCE)))


def _changed_stamps(episode: StoredEpisode, task: Task) -> list[str]:
    """The rest of the corpus may have changed, so long as the episode's own case has not."""
    same_case = any((case.id, case.digest) == (episode.case, episode.case_digest) for case in task.cases)
    changed = [name for name, value in task.stamps.items() if episode.arm.stamps.get(name) != value]
    return [name for name in changed if name != "data" or not same_case]
