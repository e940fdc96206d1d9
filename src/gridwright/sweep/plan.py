"""Resolves a campaign into arms and cases. Whatever is wrong is found here, before anything is spent."""

import asyncio
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.utils.function_calling import convert_to_openai_tool

from gridwright.episode.board import Board
from gridwright.episode.chat import BoundModel, Model
from gridwright.episode.lineup import HeldToolSet, Lineup, Seat, answer_type
from gridwright.episode.parts import Graph, Role, ToolSet
from gridwright.episode.records import SCHEMA_VERSION, Arm
from gridwright.episode.referee import Referee
from gridwright.errors import InputError, suggest
from gridwright.files import digest
from gridwright.sweep.campaign import NO_TOOLS, Campaign
from gridwright.sweep.tool_schemas import check_schema
from gridwright.tasks.protocol import Case, Compute, Task
from gridwright.workspace.finder import ORACLE, Loaded, Workspace, broken, load_task
from gridwright.workspace.model_spec import ModelSpec
from gridwright.workspace.models import load_model
from gridwright.workspace.prompts import Templates

Schemas = list[dict[str, Any]]
_CASES_OPENED_AT_ONCE = 512


@dataclass(frozen=True)
class Plan:
    campaign: Campaign
    task: Task
    cases: Sequence[Case]
    arms: Sequence[tuple[Arm, Lineup]]
    models: Sequence[Model]


async def make_plan(
    campaign: Campaign,
    workspace: Workspace,
    compute: Compute,
    chat_models: Mapping[str, BaseChatModel],
    *,
    offline: bool = False,
) -> Plan:
    """An `offline` plan needs no key, and cannot be run."""
    if campaign.needs_data and not campaign.data:
        raise InputError(f"data: pass --data, naming {campaign.needs_data}.")
    task = load_task(campaign.task, campaign.data, campaign.options)
    cases = _chosen_cases(campaign, task)
    # Tool sets are tried on a real case, which needs a worker. Names are quicker to check, so they go first.
    resolver = _Resolver(campaign, workspace, task, cases, partial(load_model, supplied=chat_models, offline=offline))
    await resolver.try_tool_sets(compute)
    arms = {arm.key: (arm, lineup) for graph in campaign.graphs for arm, lineup in resolver.arms_of(graph)}
    return Plan(campaign, task, cases, list(arms.values()), list(resolver.models.values()))


async def open_cases(task: Task, case_ids: Sequence[str], compute: Compute) -> None:
    """Raises InputError if any case cannot be loaded."""
    for start in range(0, len(case_ids), _CASES_OPENED_AT_ONCE):
        await asyncio.gather(*(task.begin(each, compute) for each in case_ids[start : start + _CASES_OPENED_AT_ONCE]))


def _chosen_cases(campaign: Campaign, task: Task) -> list[Case]:
    by_id = {case.id: case for case in task.cases}
    for name in campaign.cases or ():
        if name not in by_id:
            raise InputError(f"cases: {task.data_name} has no case {name!r}. {suggest(name, by_id)}")
    return [by_id[name] for name in dict.fromkeys(campaign.cases or by_id)][: campaign.limit]


def _model_key(spec: ModelSpec) -> str:
    return f"{spec.model_dump_json()} {spec.base_url}"


def _check_priced(campaign: Campaign, spec: ModelSpec, model: Model) -> None:
    """A cap on money is refused unless it can hold."""
    cap = "--max-cost" if campaign.max_cost_usd is not None else "limits.cost_usd" if campaign.limits.cost_usd else ""
    if cap and model.price is None:
        cure = "Give it one in the campaign: price_usd_per_mtok = { input = 1, output = 5 }."
        raise InputError(f"{cap}: {spec.name} has no known price. {cure}")
    if campaign.max_cost_usd is not None and not (model.max_tokens or model.is_free):
        raise InputError(f"{cap}: {spec.name} has no output limit, so a call could cost anything. Give it max_tokens.")


def _check_distinct(entries: Sequence[ModelSpec]) -> None:
    """An arm's key leaves out where its model is served, so such entries would silently become one."""
    urls: dict[str, str | None] = {}
    for entry in entries:
        identity = digest([entry.identity(), {role: spec.identity() for role, spec in entry.roles.items()}])
        if urls.setdefault(identity, entry.base_url) != entry.base_url:
            raise InputError(f"models: {entry.name} is listed with two base URLs. Serve each under a name of its own.")


class _Resolver:
    def __init__(
        self,
        campaign: Campaign,
        workspace: Workspace,
        task: Task,
        cases: Sequence[Case],
        load: Callable[[ModelSpec], Model],
    ) -> None:
        self.campaign, self.workspace, self.task, self.cases = campaign, workspace, task, cases
        self.graphs = {name: self._graph(name) for name in campaign.graphs if name != ORACLE}
        self.roles = {
            name: workspace.load("role", name, Role) for graph in self.graphs.values() for name in graph.part.roles
        }
        self.kits = [self._kit(entry) for entry in campaign.tools]
        self.templates = {name: Templates(workspace.root, task.name, name) for name in campaign.prompts}
        self.schemas: dict[str, Schemas] = {}
        self.models: dict[str, Model] = {}
        for entry in campaign.models:
            for role in entry.roles:
                workspace.path("role", role)
            for spec in map(entry.for_role, self.roles):
                if _model_key(spec) not in self.models:
                    self.models[_model_key(spec)] = model = load(spec)
                    _check_priced(campaign, spec, model)
        if self.roles:
            _check_distinct(campaign.models)
        if ORACLE in campaign.graphs:
            for case in cases:
                task.reference(case.id)

    async def try_tool_sets(self, compute: Compute) -> None:
        tool_sets = {loaded.name: loaded for kit in self.kits for loaded in kit}
        if not (tool_sets and any(role.part.holds_tools for role in self.roles.values())):
            return
        board = Board[Any](Referee(self.task, await self.task.begin(self.cases[0].id, compute)))
        for name, loaded in tool_sets.items():
            try:
                self.schemas[name] = [convert_to_openai_tool(tool) for tool in loaded.part.make(board)]
            except InputError:
                raise
            except Exception as error:
                raise broken(loaded.path, error) from error

    def arms_of(self, name: str) -> Iterator[tuple[Arm, Lineup]]:
        """An axis that cannot affect a graph does not multiply it."""
        graph = self.graphs.get(name)
        try:
            compiled = graph.part.builder.compile() if graph else None
        except Exception as error:
            raise broken(self.graphs[name].path, error) from error
        roles = [self.roles[role] for role in graph.part.roles] if graph else []
        campaign, task = self.campaign, self.task
        holds_tools = any(role.part.holds_tools for role in roles)
        models: Sequence[ModelSpec | None] = campaign.models if roles else [None]
        variants: Sequence[str | None] = campaign.prompts if roles else [None]
        for model, kit, variant in product(models, self.kits if holds_tools else [[]], variants):
            specs = {role.name: model.for_role(role.name) for role in roles if model}
            templates = self.templates[variant] if variant else None
            stamps = {
                **task.stamps,
                "graph": digest([part.digest for part in (graph, *roles) if part]),
                "tools": digest([loaded.digest for loaded in kit]) if kit else NO_TOOLS,
                "prompts": templates.stamp(specs) if templates else "none",
                "schema": SCHEMA_VERSION,
            }
            arm = Arm(
                task=task.name,
                data=task.data_name,
                options=dict(task.options),
                graph=name,
                model=(model.label or "+".join(dict.fromkeys(each.name for each in specs.values()))) if model else None,
                tools=("+".join(loaded.name for loaded in kit) or NO_TOOLS) if holds_tools else None,
                prompt=variant,
                no_llm=not any(spec.is_llm for spec in specs.values()),
                settings={
                    "seed": campaign.seed,
                    "limits": campaign.limits.model_dump(exclude_defaults=True),
                    "models": {role: self._identity(spec) for role, spec in specs.items()},
                },
                stamps=stamps,
            )
            seats = {role.name: self._seat(role, specs[role.name], kit) for role in roles}
            held = [HeldToolSet(loaded.name, loaded.part, loaded.built_in) for loaded in kit]
            yield arm, Lineup(task, name, compiled, seats, held, templates, campaign.limits, campaign.seed)

    def _identity(self, spec: ModelSpec) -> dict[str, Any]:
        model = self.models[_model_key(spec)]
        identity = spec.model_copy(update={"max_tokens": model.max_tokens}).identity()
        if self.campaign.limits.cost_usd and spec.price_usd_per_mtok:  # only then can a price change a result
            identity["price_usd_per_mtok"] = spec.price_usd_per_mtok.model_dump()
        return identity

    def _graph(self, name: str) -> Loaded[Graph]:
        graph = self.workspace.load("graph", name, Graph)
        if graph.part.needs_candidates and not self.task.offers_candidates:
            raise InputError(f"graphs: {name} picks among candidates, and task {self.task.name} has none. Remove it.")
        return graph

    def _kit(self, entry: str) -> list[Loaded[ToolSet]]:
        names = sorted({name.strip() for name in entry.split("+")} - {NO_TOOLS})
        kit = [self.workspace.load("tool set", name, ToolSet) for name in names]
        for loaded in kit:
            if loaded.part.tasks is not None and self.task.name not in loaded.part.tasks:
                raise InputError(f"tools: {loaded.name} does not serve task {self.task.name}. Remove it.")
        return kit

    def _seat(self, role: Loaded[Role], spec: ModelSpec, kit: Sequence[Loaded[ToolSet]]) -> Seat:
        schemas = [schema for loaded in kit for schema in self.schemas[loaded.name]] if role.part.holds_tools else []
        if answer := answer_type(role.part, self.task):
            schemas.append(convert_to_openai_tool(answer))
            schemas[-1]["function"]["name"] = role.part.answer_tool
        names = [schema["function"]["name"] for schema in schemas]
        if twice := [name for name in names if names.count(name) > 1]:
            sets = "+".join(loaded.name for loaded in kit)
            raise InputError(f"tools: with {sets}, role {role.name} has two tools named {twice[0]}. Keep one.")
        model = self.models[_model_key(spec)]
        for schema in schemas:
            check_schema(schema, model.provider)
        return Seat(role.name, role.part, answer, BoundModel(model, schemas))
