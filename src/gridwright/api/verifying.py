"""`verify`."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from gridwright.api.blocking import wait_for
from gridwright.sweep.workers import Workers
from gridwright.tasks.restore.claims import broken_claims
from gridwright.tasks.restore.corpus import Scenario
from gridwright.tasks.restore.corpus_files import open_corpus


@dataclass(frozen=True)
class Verification:
    ok: bool
    name: str
    checked: int
    problems: dict[str, list[str]]  # by scenario


def verify(
    target: str | Path,
    *,
    quick: bool = False,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> Verification:
    """Re-derives a corpus's claims. `quick` skips the search that shows that no two moves suffice."""
    corpus = open_corpus(str(target))
    problems: dict[str, list[str]] = {}

    async def check(scenario: Scenario, workers: Workers) -> None:
        problems[scenario.id] = await broken_claims(corpus, scenario, workers, exhaustive=not quick)
        on_progress(len(problems), len(corpus.scenarios))

    async def work() -> None:
        workers = Workers()
        await asyncio.gather(*(check(scenario, workers) for scenario in corpus.scenarios.values()))

    wait_for(work())
    broken = {name: found for name, found in sorted(problems.items()) if found}
    return Verification(not broken, corpus.name, len(problems), broken)
