"""`generate restore`: makes a corpus of restoration scenarios."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from gridwright.api.blocking import wait_for
from gridwright.errors import InputError
from gridwright.files import user_path, validated
from gridwright.sweep.workers import open_workers
from gridwright.tasks.restore.corpus import RestoreCorpus
from gridwright.tasks.restore.generation.corpus import ScenarioKind, generate_corpus


@dataclass(frozen=True)
class Generated:
    folder: Path
    name: str
    by_difficulty: dict[str, int]


def generate_restore(
    grid: str | Path,
    out: str | Path,
    *,
    count: int = 46,
    seed: int = 0,
    scenario_class: str = "load_pocket",
    goal: str = "stable",
    scheduler: str | None = None,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> Generated:
    """Makes a restoration corpus from a network file, or one of pandapower's by name. The same call resumes it.

    `scenario_class` is `load_pocket` or `mis_set`, and every witness meets `goal`: `stable` or `secure`.
    """
    if count < 1:
        raise InputError("--count: must be at least 1.")
    kind = validated({"scenario_class": scenario_class.replace("-", "_"), "goal": goal}, ScenarioKind, "Options")

    async def work() -> RestoreCorpus:
        async with open_workers(scheduler) as workers:
            return await generate_corpus(
                str(grid),
                count,
                seed,
                user_path(out),
                workers,
                lambda done: on_progress(done, count),
                kind=kind,
                n_workers=workers.count,
            )

    corpus = wait_for(work())
    difficulties = Counter(scenario.difficulty for scenario in corpus.scenarios.values())
    return Generated(corpus.folder, corpus.name, dict(difficulties))
