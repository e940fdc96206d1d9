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
    """Make a corpus of restoration scenarios, each with a plan that solves it. The same call resumes it.

    Args:
        grid: A network file, or the name of one of pandapower's networks.
        out: A new folder for the corpus.
        count: The number of scenarios.
        seed: The same seed gives the same corpus.
        scenario_class: `load_pocket` grows some loads. `mis_set` also sets controls the wrong way.
        goal: What every scenario's plan reaches: `stable` or `secure`.
        scheduler: The address of a Dask scheduler, to do the solver work.
        on_progress: Called with the number done, and the total.

    Returns:
        A record with the corpus's `folder` and `name`, and the counts `by_difficulty`.

    Raises:
        InputError: An option is wrong, the network does not suit, or `out` holds another corpus.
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
