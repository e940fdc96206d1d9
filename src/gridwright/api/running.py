"""`run`, and `run --dry-run`."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from langchain_core.language_models import BaseChatModel

from gridwright.analysis.success import ArmSummary, summarise
from gridwright.api.blocking import wait_for
from gridwright.episode.tracing import Tracing
from gridwright.errors import InputError
from gridwright.files import to_json
from gridwright.sweep.campaign import Campaign, find_campaign
from gridwright.sweep.estimate import QueuedArm, estimate, total_usd
from gridwright.sweep.garbage import collecting_rarely
from gridwright.sweep.lock import sole_writer
from gridwright.sweep.plan import Plan, make_plan
from gridwright.sweep.queue import enqueue, spend_of
from gridwright.sweep.scheduler import Progress, run_plan
from gridwright.sweep.store import FILE_NAME, Store
from gridwright.sweep.workers import Workers, open_workers
from gridwright.workspace.finder import Workspace

_LOG = logging.getLogger("gridwright")


@dataclass(frozen=True)
class RunResult:
    folder: Path
    arms: Sequence[ArmSummary]
    stopped: str | None  # why it stopped early; running it again resumes


@dataclass(frozen=True)
class DryRun:
    folder: Path
    cases: Sequence[str]  # in the order of the work
    repeats: int
    arms: Sequence[QueuedArm]
    planned: int
    pending: int
    spent_usd: float
    cost_usd: tuple[float, float] | None  # of what is pending, low and high; None if a price is unknown


def run(
    campaign: str | Path | Campaign,
    *,
    out: str | Path | None = None,
    scheduler: str | None = None,
    chat_models: Mapping[str, BaseChatModel] | None = None,
    on_progress: Callable[[Progress], None] = lambda _: None,
    **overrides: Any,
) -> RunResult:
    """Runs or resumes a campaign, given by name, by path or as an object.

    `overrides` replace the campaign's values: `data`, `models`, `graphs`, `tools`, `goal`, `repeats`, `limit`,
    `max_cost_usd` or any other of its keys. `scheduler` is the address of a Dask scheduler, for the solver work.
    `chat_models` supplies LangChain models by the names used in `models`.
    """

    async def work() -> RunResult:
        async with open_workers(scheduler) as workers:
            plan, folder = await _resolve(campaign, out, overrides, workers, chat_models, offline=False)
            with closing(Tracing()) as traces, sole_writer(folder), Store(folder, write=True) as store:
                enqueue(store, to_json(plan.campaign), [arm for arm, _ in plan.arms], plan.cases, plan.campaign.repeats)
                stopped = await run_plan(plan, store, workers, traces, on_progress)
                return RunResult(folder, summarise(store.episodes(latest_plan=True, turns=False)), stopped)

    with collecting_rarely():
        return wait_for(work())


def dry_run(
    campaign: str | Path | Campaign,
    *,
    out: str | Path | None = None,
    chat_models: Mapping[str, BaseChatModel] | None = None,
    **overrides: Any,
) -> DryRun:
    """What `run` would do with the same arguments, and a rough cost. It needs no key and writes nothing."""

    async def work() -> DryRun:
        workers = Workers()
        plan, folder = await _resolve(campaign, out, overrides, workers, chat_models, offline=True)
        if (folder / FILE_NAME).is_file():
            with Store(folder) as store:
                arms, spent = await estimate(plan, store.episodes(turns=False), workers), spend_of(store).spent_usd
        else:
            arms, spent = await estimate(plan, (), workers), 0.0
        cases = [case.id for case in plan.cases]
        planned, pending = sum(each.planned for each in arms), sum(each.pending for each in arms)
        return DryRun(folder, cases, plan.campaign.repeats, arms, planned, pending, spent, total_usd(arms))

    return wait_for(work())


async def _resolve(
    campaign: str | Path | Campaign,
    out: str | Path | None,
    overrides: Mapping[str, Any],
    workers: Workers,
    chat_models: Mapping[str, BaseChatModel] | None,
    *,
    offline: bool,
) -> tuple[Plan, Path]:
    source: object
    if isinstance(campaign, Campaign):
        workspace, source = Workspace(Path.cwd()), f"campaign {campaign.name}"
    else:
        campaign, workspace, source = find_campaign(campaign)
    chosen = campaign.overridden(**overrides)
    try:
        plan = await make_plan(chosen, workspace, workers, chat_models or {}, offline=offline)
    except InputError as error:
        raise InputError(f"{source}: {error}") from error
    for notice in plan.task.notices:
        _LOG.warning(notice)
    return plan, Path(out).expanduser() if out else Path("runs/results") / chosen.name
