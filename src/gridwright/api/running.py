"""`run`."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from langchain_core.language_models import BaseChatModel

from gridwright.analysis.success import ArmSummary, summarise
from gridwright.api.blocking import wait_for
from gridwright.errors import InputError
from gridwright.files import to_json
from gridwright.sweep.campaign import Campaign, find_campaign
from gridwright.sweep.plan import make_plan
from gridwright.sweep.queue import enqueue
from gridwright.sweep.scheduler import Progress, run_plan
from gridwright.sweep.store import Store
from gridwright.sweep.workers import Workers
from gridwright.workspace.finder import Workspace

_LOG = logging.getLogger("gridwright")


@dataclass(frozen=True)
class RunResult:
    folder: Path
    arms: Sequence[ArmSummary]
    stopped: str | None  # why it stopped early; running it again resumes


def run(
    campaign: str | Path | Campaign,
    *,
    out: str | Path | None = None,
    chat_models: Mapping[str, BaseChatModel] | None = None,
    on_progress: Callable[[Progress], None] = lambda _: None,
    **overrides: Any,
) -> RunResult:
    """Runs or resumes a campaign, given by name, by path or as an object.

    `overrides` replace the campaign's values: `data`, `models`, `graphs`, `tools`, `goal`, `repeats`,
    `limit` or any other of its keys. `chat_models` supplies LangChain models by the names used in `models`.
    """
    source: object
    if isinstance(campaign, Campaign):
        workspace, source = Workspace(Path.cwd()), f"campaign {campaign.name}"
    else:
        campaign, workspace, source = find_campaign(campaign)
    chosen = campaign.overridden(**overrides)
    folder = Path(out) if out else Path("runs/results") / chosen.name

    async def work() -> RunResult:
        workers = Workers()
        try:
            plan = await make_plan(chosen, workspace, workers, chat_models or {})
        except InputError as error:
            raise InputError(f"{source}: {error}") from error
        for notice in plan.task.notices:
            _LOG.warning(notice)
        with Store(folder, write=True) as store:
            enqueue(store, to_json(chosen), [arm for arm, _ in plan.arms], plan.cases, chosen.repeats)
            stopped = await run_plan(plan, store, workers, on_progress)
            return RunResult(folder, summarise(store.episodes(latest_plan=True)), stopped)

    return wait_for(work())
