"""Finds the campaign that `mcp` or `make_env` offers to an outside agent. This imports nothing slow."""

from pathlib import Path
from typing import Any

from gridwright.errors import InputError, suggest
from gridwright.sweep.campaign import Campaign, errors_naming, find_campaign
from gridwright.workspace.finder import Workspace

_GRAPH = "single_agent"  # the agent stands in for this graph's model


def campaign_to_serve(target: str | Path, model: str, overrides: dict[str, Any]) -> tuple[Campaign, Workspace, object]:
    """A task or a campaign as one arm whose model is named `model`. Also its workspace, and its name for errors."""
    campaign, workspace, source = _find(target)
    # The agent pays its own way, is one arm, and has no graph to take parameters.
    campaign = campaign.model_copy(update={"max_cost_usd": None, "sweep": {}, "params": {}})
    overrides = overrides | {"graphs": [_GRAPH], "models": [model]}
    campaign = campaign.overridden(**overrides)
    with errors_naming(source):
        _check_servable(campaign)
    return campaign, workspace, source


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
            cure = f"Pass {option} (in Python, `{key}`) with one of: {', '.join(choices)}."
            raise InputError(f"{key}: one arm is served at a time. {cure}")
    if campaign.limits.tokens or campaign.limits.cost_usd:
        raise InputError("limits: an outside agent's tokens and cost cannot be counted. Remove those two limits.")
