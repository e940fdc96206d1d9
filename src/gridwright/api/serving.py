"""`mcp`."""

import logging
from contextlib import aclosing, closing
from pathlib import Path
from typing import Any, TextIO

from gridwright.analysis.success import summarise
from gridwright.api.blocking import wait_for
from gridwright.api.running import RunResult
from gridwright.episode.outside import OutsideModel
from gridwright.episode.tracing import Tracing
from gridwright.errors import InputError, suggest
from gridwright.files import to_json
from gridwright.sweep.campaign import Campaign, find_campaign
from gridwright.sweep.desk import Desk
from gridwright.sweep.lock import sole_writer
from gridwright.sweep.mcp_server import reserved_stdout, serve
from gridwright.sweep.plan import make_plan, open_cases
from gridwright.sweep.queue import enqueue
from gridwright.sweep.store import Store
from gridwright.sweep.workers import Workers
from gridwright.workspace.finder import Workspace

_GRAPH = "single_agent"


def serve_mcp(
    target: str | Path = "quickstart", *, agent: str = "agent", out: str | Path | None = None, **overrides: Any
) -> RunResult:
    """Serves a task, or a campaign's cases, tools and limits, over MCP on standard input and output.

    It returns when the client leaves. The run names its model `mcp:<agent>`. `overrides` are those of `run`.
    """
    model = f"mcp:{agent}"
    campaign, workspace, source = _find(target)
    campaign = campaign.model_copy(update={"max_cost_usd": None})  # the agent pays its own way
    overrides |= {"graphs": [_GRAPH], "models": [model]}
    campaign = campaign.overridden(**overrides)
    folder = Path(out).expanduser() if out else Path("runs/results") / f"{campaign.name}-mcp"

    async def work(wire: TextIO) -> RunResult:
        workers = Workers()
        try:
            _check_servable(campaign)
            plan = await make_plan(campaign, workspace, workers, {model: OutsideModel()})
        except InputError as error:
            raise InputError(f"{source}: {error}") from error
        for notice in plan.task.notices:
            logging.getLogger("gridwright").warning(notice)
        with closing(Tracing()) as traces, sole_writer(folder), Store(folder, write=True) as store:
            enqueue(store, to_json(campaign), [arm for arm, _ in plan.arms], plan.cases, campaign.repeats)
            await open_cases(plan.task, [case.id for case in plan.cases], workers)
            async with aclosing(Desk(plan, store, workers, traces)) as desk:
                await serve(desk, wire)
            return RunResult(folder, summarise(store.episodes(latest_plan=True)), desk.stopped)

    with reserved_stdout() as wire:
        return wait_for(work(wire))


def _find(target: str | Path) -> tuple[Campaign, Workspace, object]:
    workspace, name = Workspace(Path.cwd()), str(target)
    campaigns, tasks = workspace.names("campaign"), workspace.names("task")
    if name in campaigns or name.lower().endswith(".toml") or len(Path(name).parts) > 1:
        return find_campaign(target, graphs=[_GRAPH])
    if name not in tasks:
        raise InputError(f"unknown task or campaign {name!r}. {suggest(name, [*tasks, *campaigns])}")
    return Campaign(name=name, task=name, graphs=(_GRAPH,)), workspace, f"task {name}"


def _check_servable(campaign: Campaign) -> None:
    for key, option, choices in (("tools", "--tools", campaign.tools), ("prompts", "--prompt", campaign.prompts)):
        if len(choices) > 1:
            raise InputError(f"{key}: one arm is served at a time. Pass {option} with one of: {', '.join(choices)}.")
    if campaign.limits.tokens or campaign.limits.cost_usd:
        raise InputError("limits: an outside agent's tokens and cost cannot be counted. Remove those two limits.")
