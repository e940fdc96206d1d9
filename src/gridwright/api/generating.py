"""`generate`."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from gridwright.api.blocking import wait_for
from gridwright.errors import InputError
from gridwright.sweep.workers import open_workers
from gridwright.tasks.restore.corpus import Corpus
from gridwright.tasks.restore.generation.corpus import generate_corpus


@dataclass(frozen=True)
class Generated:
    folder: Path
    name: str
    by_difficulty: dict[str, int]


def generate_restore(
    grid: str,
    out: str | Path,
    *,
    count: int = 46,
    seed: int = 0,
    scheduler: str | None = None,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> Generated:
    """Makes a restoration corpus for `case118` or `case89pegase`. The same call resumes it."""
    if count < 1:
        raise InputError("--count: must be at least 1.")

    async def work() -> Corpus:
        async with open_workers(scheduler) as workers:
            return await generate_corpus(
                grid, count, seed, Path(out), workers, workers.count, lambda done: on_progress(done, count)
            )

    corpus = wait_for(work())
    difficulties = Counter(scenario.difficulty for scenario in corpus.scenarios.values())
    return Generated(corpus.folder, corpus.name, dict(difficulties))
