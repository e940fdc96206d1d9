"""`rescore`: a stored run's proposals under today's verdict."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from gridwright.analysis.success import ArmSummary, summarise
from gridwright.api.blocking import wait_for
from gridwright.api.show import open_run
from gridwright.errors import InputError, StoppedEarlyError
from gridwright.files import user_path
from gridwright.store.lock import sole_writer
from gridwright.store.store import FILE_NAME, Store
from gridwright.sweep.campaign import Campaign
from gridwright.sweep.rescoring import Change, Rescoring
from gridwright.sweep.workers import open_workers
from gridwright.tasks.corpus import OnProgress
from gridwright.tasks.endings import EpisodeSuspended


@dataclass(frozen=True)
class Rescored:
    """What `rescore` returns.

    Attributes:
        folder: The new run's folder.
        arms: Each arm's results under today's verdict.
        rescored: How many episodes were judged again.
        changes: The episodes whose verdicts changed.
        unfinished: How many are not scored, because today's verdict leaves slots that were never played.
        left_out: How many had no score in the stored run, or were on a case that has since changed.
    """

    folder: Path
    arms: Sequence[ArmSummary]
    rescored: int
    changes: Sequence[Change]
    unfinished: int
    left_out: int


def rescore(
    run: str | Path,
    *,
    out: str | Path,
    data: str | Path | None = None,
    scheduler: str | None = None,
    on_progress: OnProgress = lambda done, total: None,
) -> Rescored:
    """Judge a run's stored proposals by today's verdict, and store the results as a new run. No model is called.

    Args:
        run: The stored run's folder, or its campaign's name. It is not changed.
        out: A new or empty folder. It gets the whole run or nothing.
        data: Where the run's data is now, if it has moved.
        scheduler: The address of a Dask scheduler, to do the solver work.
        on_progress: Called with the number of episodes done, and the total.

    Raises:
        InputError: The run or its data cannot be read, or `out` is in use.
        StoppedEarlyError: The solver work was interrupted. Nothing was stored.
    """
    folder, moved = user_path(out), Campaign(graphs=("any",)).overridden(data=data).data

    def refuse_a_run() -> None:
        if (folder / FILE_NAME).exists():
            raise InputError(f"{folder}: already holds a run. Choose a new or empty --out.")

    async def work() -> Rescored:
        refuse_a_run()
        with open_run(run) as source, sole_writer(folder), TemporaryDirectory(prefix=".", dir=folder) as scratch:
            refuse_a_run()
            source.db.execute("BEGIN")  # one snapshot, even of a run that is under way
            async with open_workers(scheduler) as workers:
                with Store(Path(scratch), write=True) as target:
                    n_rescored, changes = await Rescoring(source, target, moved, workers).run(on_progress)
                    arms = summarise(target.episodes(turns=False))
            (Path(scratch) / FILE_NAME).replace(folder / FILE_NAME)  # so `out` holds the whole run or none
        unfinished = sum(each.statuses.get("UNFINISHED", 0) for each in arms)
        left_out = sum(each.unscored for each in arms) - unfinished
        return Rescored(folder, arms, n_rescored, changes, unfinished, left_out)

    try:
        return wait_for(work())
    except EpisodeSuspended as error:
        raise StoppedEarlyError(f"{error} Nothing was stored. Run the same command again.") from error
