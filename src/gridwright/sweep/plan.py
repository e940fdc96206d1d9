"""Resolves a campaign into arms and cases. Whatever is wrong is found here, before anything is spent."""

import logging
from collections.abc import Collection, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from math import prod
from pathlib import Path
from typing import cast

from langchain_core.language_models import BaseChatModel
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic_core import to_jsonable_python

from gridwright.episode.board import Board
from gridwright.errors import InputError, suggest
from gridwright.files import digest, to_json
from gridwright.llm.binding import Model
from gridwright.store.records import Arm
from gridwright.sweep.arms import PlannedArm as PlannedArm
from gridwright.sweep.arms import Resolver
from gridwright.sweep.axes import Point, in_group, points
from gridwright.sweep.campaign import Campaign, errors_naming
from gridwright.sweep.trial import example_of, try_episode
from gridwright.sweep.workers import Workers, retire_workers, run_each
from gridwright.tasks.protocol import Attempt, Case, Compute, Task
from gridwright.tasks.referee import Referee
from gridwright.workspace.file_task import FileTask
from gridwright.workspace.finder import Workspace, is_shipped
from gridwright.workspace.models import load_model
from gridwright.workspace.reads import READS
from gridwright.workspace.task_loading import load_task

MAX_ARMS = 10_000
MAX_EPISODES = 10_000_000
_CASES_OPENED_AT_ONCE = 512
_CASES_THAT_WARM_WORKERS = 16  # with one case, one worker would do its imports while the others idled


@dataclass(frozen=True)
class Plan:
    campaign: Campaign
    task: Task  # under an `options.*` axis, the first of several: each arm's own is in its config
    cases: Sequence[Case]
    arms: Sequence[PlannedArm]
    models: Sequence[Model]
    root: Path  # of the workspace
    resolver: Resolver
    started_as: str | None = None  # a hash of the campaign file's name and of the options that chose its settings

    @cached_property
    def cases_by_arm(self) -> dict[str, dict[str, Case]]:
        """By arm key: all the cases of the arm's own task, by id."""
        tasks = {id(each.config.task): each.config.task for each in self.arms}
        cases = {key: {case.id: case for case in task.cases} for key, task in tasks.items()}
        return {each.arm.key: cases[id(each.config.task)] for each in self.arms}


async def make_plan(
    campaign: Campaign,
    workspace: Workspace,
    workers: Workers,
    chat_models: Mapping[str, BaseChatModel],
    *,
    offline: bool = False,
    graphs_left_out: Collection[str] = (),
    prepare: bool = True,
) -> Plan:
    """Loads and checks every part that the campaign names. An `offline` plan needs no API key, and cannot be run.

    `graphs_left_out` are in the campaign's file but not in this start. A parameter may be theirs.
    Without `prepare`, the caller must call `prepare_plan` if any episode is to run.
    """
    if campaign.needs_data and not campaign.data:
        raise InputError(f"data: pass --data, naming {campaign.needs_data}.")
    if READS.begin():
        retire_workers()
    _check_size(campaign, 1)  # before a task is loaded for each of too many options
    tasks = _tasks(campaign, workspace)
    task = tasks[0][1]
    cases = _chosen_cases(campaign, [each for _, each in tasks])
    n_episodes = _check_size(campaign, len(cases))
    workers.expect(0 if offline else n_episodes)
    # Tools are tried on a real case, which may need a worker. Names are quicker to check, so they go first.
    load = partial(load_model, supplied=chat_models, offline=offline, may_wait=True, task=task.name)
    resolver = Resolver(campaign, workspace, tasks, cases, load)
    resolver.check_params(graphs_left_out)
    await _try_tools(resolver, workers)
    arms: dict[str, PlannedArm] = {}
    for graph in campaign.graphs:
        for planned in resolver.arms_of(graph):
            arms.setdefault(planned.arm.key, planned)
    notices = [notice for _, each in tasks for notice in each.notices]
    for templates in resolver.templates.values() if resolver.all_roles else ():
        templates.check_used()
        notices += templates.unused_files()
    for notice in dict.fromkeys(notices):
        logging.getLogger("gridwright").warning(notice)
    plan = Plan(campaign, task, cases, list(arms.values()), list(resolver.models.values()), workspace.root, resolver)
    if prepare:
        await prepare_plan(plan, workers, offline=offline)
    return plan


async def prepare_plan(plan: Plan, workers: Workers, *, offline: bool = False) -> None:
    """The slow checks, which a finished run can do without: builds the clients, and tries the user's own parts."""
    await _try_task(plan.resolver, workers)
    if not offline:
        for planned in plan.arms:
            for role in planned.config.roles.values():
                role.model.connect()
        workers.warm_up()  # only now, as on few cores it would hold up the clients and so the first call
    for planned in {_trial_key(each.arm): each for each in plan.arms}.values():
        if planned.needs_trial:
            tools = [schema for each in planned.tool_sets for schema in plan.resolver.tool_sets.schemas[each.name]]
            await try_episode(planned.config, planned.parts[0].origin, tools, plan.cases[0].id, workers)


def require_use_for_json_schema(plan: Plan) -> None:
    """Refuses a campaign that asks for `json_schema`, and has no role whose replies it could apply to."""
    specs = [spec for entry in plan.campaign.models for spec in (entry, *entry.roles.values())]
    is_asked = any(plan.campaign.sweep.get("model.json_schema") or [spec.json_schema for spec in specs])
    roles = [role for planned in plan.arms for role in planned.config.roles.values()]
    if is_asked and roles and all(role.answer_type for role in roles):
        raise InputError(
            "json_schema: it holds plain-text answers to a schema, and every role here answers with a tool call. "
            "Add the graph chatbot, or remove the setting."
        )


def _trial_key(arm: Arm) -> str:
    """The model and the limits cannot change a trial, so arms that differ only in them share one."""
    return digest([arm.graph, arm.prompt, arm.tools, in_group(arm.axes, "options"), in_group(arm.axes, "params")])


def _tasks(campaign: Campaign, workspace: Workspace) -> list[tuple[Point, Task]]:
    """The task under each combination of the swept options."""
    tasks = []
    for point in points(campaign.sweep, [name for name in campaign.sweep if name.startswith("options.")]):
        swept = in_group(point, "options")
        with errors_naming(f"with {to_json(point)} from the sweep") if point else nullcontext():
            task = load_task(campaign.task, campaign.data, campaign.options | swept, workspace.root)
        held = {f"options.{key}": to_jsonable_python(task.options.get(key, value)) for key, value in swept.items()}
        tasks.append((held, task))
    return tasks


async def _try_tools(resolver: Resolver, compute: Compute) -> None:
    """Sets up each tool set, which also gives its schemas."""
    task, tool_sets = resolver.task, resolver.tool_sets
    if not (any(tool_sets.names_by_entry) and any(role.part.holds_tools for role in resolver.all_roles)):
        return
    if not resolver.task_origin and is_shipped(resolver.campaign.data) and tool_sets.are_built_in:
        # None of this can be broken, so only the schemas are wanted. Most tools give those with no case open.
        with suppress(InputError):
            await tool_sets.try_on(Board(Referee(task, cast(Attempt, None))))
            return
    with resolver.blaming_task():
        await open_cases(task, [case.id for case in resolver.cases[:_CASES_THAT_WARM_WORKERS]], compute)
        attempt = await task.begin(resolver.cases[0].id, compute)
    await tool_sets.try_on(Board(Referee(task, attempt)))


async def _try_task(resolver: Resolver, compute: Compute) -> None:
    """Opens every case of a user's task and tries its functions, and opens one case under each swept option."""
    task, first = resolver.task, resolver.cases[0].id
    with resolver.blaming_task():
        if resolver.task_origin:
            await open_cases(task, [case.id for case in resolver.cases], compute)
            state = (await task.begin(first, compute)).state
            if isinstance(task, FileTask):
                sample = example_of(convert_to_openai_tool(task.proposal_type)["function"]["parameters"])
                await task.try_functions(first, sample, compute)
            for templates in resolver.templates.values() if resolver.all_roles else ():
                templates.brief(first, state)
        for _, other in resolver.tasks[1:]:
            await other.begin(first, compute)


async def open_cases(task: Task, case_ids: Sequence[str], compute: Compute) -> None:
    """Raises InputError if any case cannot be loaded."""

    async def open_case(case_id: str) -> None:
        await task.begin(case_id, compute)

    await run_each(open_case, case_ids, _CASES_OPENED_AT_ONCE)


def _chosen_cases(campaign: Campaign, tasks: Sequence[Task]) -> list[Case]:
    """Arms are compared case by case, so swept options leave only the cases that all of their values have."""
    task, held = tasks[0], [{case[:2] for case in each.cases} for each in tasks]
    shared = set.intersection(*held)
    if not shared:
        raise InputError("sweep: these options have no case in common. Run each as a campaign of its own.")
    if n_left_out := len(set.union(*held) - shared):
        logging.getLogger("gridwright").warning(
            "%d cases are left out, as only some swept options have them.", n_left_out
        )
    by_id = {case.id: case for case in task.cases if case[:2] in shared}
    for name in campaign.cases or ():
        if name not in by_id:
            raise InputError(f"cases: {task.data_name} has no case {name!r}. {suggest(name, by_id)}")
    return [by_id[name] for name in dict.fromkeys(campaign.cases or by_id)][: campaign.limit]


def _check_size(campaign: Campaign, n_cases: int) -> int:
    """The most episodes that the campaign can have. Refuses one that is too large."""
    axes = campaign.graphs, campaign.models, campaign.tools, campaign.prompts, *campaign.sweep.values()
    n_arms, named = prod(map(len, axes)), "graphs x models x tools x prompts" + " x sweep" * bool(campaign.sweep)
    if n_arms > MAX_ARMS:
        raise InputError(f"{named} is {n_arms:,}, over the limit of {MAX_ARMS:,} arms.")
    if (n_episodes := n_arms * n_cases * campaign.repeats) > MAX_EPISODES:
        raise InputError(f"arms x cases x repeats is {n_episodes:,}, over the limit of {MAX_EPISODES:,} episodes.")
    return int(n_episodes)
