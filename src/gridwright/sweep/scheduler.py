"""Runs a plan's pending cells, several at a time, and stores each as it ends."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from gridwright.episode.models import ProviderError
from gridwright.episode.runner import run_episode
from gridwright.episode.tracing import Tracing
from gridwright.sweep.plan import Plan, open_cases
from gridwright.sweep.queue import CellJournal, pending_cells
from gridwright.sweep.store import Store
from gridwright.sweep.workers import Workers


@dataclass
class Progress:
    planned: int
    finished: int
    spent_usd: float = 0.0  # since this start, on models whose price is known
    unpriced_calls: int = 0


async def run_plan(plan: Plan, store: Store, workers: Workers, on_progress: Callable[[Progress], None]) -> str | None:
    """Returns why it stopped early, if it did."""
    campaign, pending = plan.campaign, pending_cells(store)
    planned = len(plan.arms) * len(plan.cases) * campaign.repeats
    progress = Progress(planned, finished=planned - len(pending))
    on_progress(progress)
    await open_cases(plan.task, list(dict.fromkeys(cell.case for cell in pending)), workers)
    lineups = {arm.key: lineup for arm, lineup in plan.arms}
    queue, traces, failures = iter(pending), Tracing(), list[str]()

    def on_spend(cost_usd: float | None) -> None:
        progress.spent_usd += cost_usd or 0.0
        progress.unpriced_calls += cost_usd is None
        on_progress(progress)

    async def work() -> None:
        while not failures and (cell := next(queue, None)):
            journal = CellJournal(store, cell.id)
            try:
                outcome, spans = await run_episode(
                    lineups[cell.arm], cell.case, cell.repeat, journal, workers.timed, traces, on_spend
                )
            except ProviderError as error:
                failures.append(str(error))
            else:
                store.finish(cell.id, outcome, spans)
                progress.finished += 1
                on_progress(progress)

    async with asyncio.TaskGroup() as group:
        for _ in range(min(campaign.concurrency, len(pending))):
            group.create_task(work())
    return failures[0] if failures else None
