"""`fork`: a stored episode, the same up to a slot, and played on from there."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from langchain_core.language_models import BaseChatModel

from gridwright.analysis.success import ArmSummary, summarise
from gridwright.api.blocking import wait_for
from gridwright.api.run import earlier_run, play_plan
from gridwright.api.show import open_run
from gridwright.episode.parts import Graph, ToolSet
from gridwright.errors import InputError
from gridwright.files import parse_json, user_path
from gridwright.store.store import Store
from gridwright.store.tracing import Tracing
from gridwright.sweep.campaign import Campaign, find_campaign
from gridwright.sweep.forking import ForkPoint
from gridwright.sweep.plan import make_plan
from gridwright.sweep.scheduler import Progress, cap_in_force, open_for_running
from gridwright.sweep.workers import open_workers
from gridwright.workspace.finder import BUILT_IN, Workspace, workspace_around


@dataclass(frozen=True)
class Forked:
    """What `fork` returns.

    Attributes:
        folder: The fork's folder.
        arms: The fork's results.
        stopped: Why it stopped early, or None. The same call resumes it.
        episodes: The new episodes' ids, one for each repeat.
        origin: Where it came from: `run`, `episode`, `slot`, `proposal` and `graph_restarted`.
        spent_usd: What the fork's folder has cost. That leaves out the slots before the fork.
    """

    folder: Path
    arms: Sequence[ArmSummary]
    stopped: str | None
    episodes: Sequence[str]
    origin: Mapping[str, Any]
    spent_usd: float


def fork(
    run: str | Path,
    episode: str,
    *,
    at: int,
    out: str | Path,
    model: str | Mapping[str, Any] | None = None,
    prompt: str | Mapping[str, Any] | None = None,
    graph: str | Graph | Mapping[str, Graph] | None = None,
    tools: str | ToolSet | Mapping[str, ToolSet] | None = None,
    propose: Any = None,
    repeats: int = 1,
    max_cost_usd: float | None = None,
    campaign: str | Path | Campaign | None = None,
    data: str | Path | None = None,
    scheduler: str | None = None,
    chat_models: Mapping[str, BaseChatModel] | None = None,
    on_progress: Callable[[Progress], None] = lambda _: None,
) -> Forked:
    """Play a stored episode again from one slot, as a new run. The earlier slots stay the same, and cost nothing.

    If you change nothing, the fork is a fresh sample from the same model.

    Args:
        run: The stored run's folder, or its campaign's name. It is not changed.
        episode: The episode's id, or any start of it that is unique.
        at: The first slot to play again, counted from 1.
        out: The fork's folder. It may already hold other forks.
        model: Another model to go on with: a name, or a dict of settings.
        prompt: Another prompt variant, in any form that `run` takes.
        graph: Another graph.
        tools: Another tool set.
        propose: A proposal, or its JSON, to submit at that slot. The graph plays the slots after it.
        repeats: How many independent episodes to play from that slot.
        max_cost_usd: A cap on what the fork's folder may spend.
        campaign: Supplies what a run never stores: servers' addresses, and parts that were passed as objects. By
            default it is the campaign with the run's name.
        data: Where the run's data is now, if it has moved.
        scheduler: As for `run`.
        chat_models: As for `run`.
        on_progress: As for `run`.

    Raises:
        InputError: The episode or the slot does not exist, `out` holds another kind of run, or the earlier steps no
            longer get the same verdicts.
    """
    folder = user_path(out)
    proposal = parse_json(propose, "--propose") if isinstance(propose, str) else propose
    if propose is not None and proposal is None:
        raise InputError("--propose: null is no proposal. Give a JSON object.")
    named = {"models": model, "prompts": prompt, "graphs": graph, "tools": tools}
    changes: dict[str, Any] = {key: None if value is None else [value] for key, value in named.items()}
    changes |= {"repeats": repeats, "data": data, "max_cost_usd": None if max_cost_usd == math.inf else max_cost_usd}

    async def work() -> Forked:
        with open_run(run) as source:
            source.db.execute("BEGIN")  # one snapshot, even of a run that is under way
            point = ForkPoint.find(source, episode, at)
            file, workspace = _campaign_file(campaign, source, source.campaign_of(point.episode.arm_key)["name"])
            chosen = point.campaign(file, chat_models or {}, changes)
            with earlier_run(folder) as earlier:
                _check_target(source, earlier)
                cap = cap_in_force(earlier, chosen, max_cost_usd)
            async with open_workers(scheduler) as workers:
                capped = chosen.model_copy(update={"max_cost_usd": cap.usd})
                plan = await make_plan(capped, workspace, workers, chat_models or {})
                await point.open(plan, proposal, workers)
                with closing(Tracing()) as traces, open_for_running(plan, folder, cap) as store:
                    point.pass_on_memory(store, plan)
                    stopped = await play_plan(plan, store, workers, traces, on_progress)
                    played = list(store.episodes(latest_plan=True, turns=False))
                    ids, origin = [each.id for each in played], plan.arms[0].arm.settings["fork"]
                    return Forked(folder, summarise(played), stopped, ids, origin, store.state().spent_usd)

    return wait_for(work())


def _campaign_file(given: str | Path | Campaign | None, source: Store, name: str) -> tuple[Campaign | None, Workspace]:
    """The given campaign, or else the one of the run's name, if there is one; and the workspace to play in."""
    workspace = Workspace(workspace_around(source.folder))
    if isinstance(given, Campaign):
        return given, workspace
    if given is not None:
        return find_campaign(given)[:2]
    homes = BUILT_IN / "runs/campaigns", workspace.root / "runs/campaigns", Path.cwd()
    found = next((path for home in homes if (path := home / f"{name}.toml").is_file()), None)
    return find_campaign(found)[0] if found else None, workspace


def _check_target(source: Store, target: Store | None) -> None:
    if target and target.folder.samefile(source.folder):
        raise InputError(f"{target.folder}: is the run to be forked. Choose another --out.")
    if target and not all("fork" in arm.stamps for arm in target.arms().values()):
        raise InputError(f"{target.folder}: holds a run that is no fork. Choose another --out.")
