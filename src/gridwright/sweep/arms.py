"""Loads the parts that a campaign names, and combines them into arms."""

import ast
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any

from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import BaseModel, ValidationError

from gridwright.episode.answer_schema import answer_schema
from gridwright.episode.episode import ArmConfig
from gridwright.episode.parts import AGENT_ROLE, BRIEFING, Graph, Role
from gridwright.episode.turn import BoundRole
from gridwright.errors import InputError, suggest
from gridwright.files import describe, digest, to_json
from gridwright.llm.binding import BoundModel, Model
from gridwright.llm.meter import Limits
from gridwright.llm.providers.tool_schemas import check_schema
from gridwright.llm.spec import ModelSpec
from gridwright.store.records import SCHEMA_VERSION, Arm
from gridwright.sweep.axes import Point, in_group, model_at, points
from gridwright.sweep.campaign import Campaign, errors_naming
from gridwright.sweep.tool_sets import ServedToolSet, ToolSets
from gridwright.tasks.protocol import Case, Task
from gridwright.toolsets.origin import Origin
from gridwright.workspace.finder import FOLLOWER, NO_TOOLS, ORACLE, PACKAGE, Workspace
from gridwright.workspace.follower import require_baseline
from gridwright.workspace.loading import Loaded, blaming
from gridwright.workspace.objects import find_part
from gridwright.workspace.prompts import Templates
from gridwright.workspace.sources import BUILT_IN_PREFIX
from gridwright.workspace.task_loading import code_of, origin_of_task, stamps_of


@dataclass
class PlannedArm:
    """One arm of a plan: its stored form, how to run it, and the files that it was made from."""

    arm: Arm
    config: ArmConfig
    parts: Sequence[Loaded[Any]]  # its graph, then its roles
    tool_sets: Sequence[Loaded[Any] | ServedToolSet]
    templates: Templates | None
    sources: Mapping[str, str]  # the hash of each file and library, by name
    homes: Sequence[Path]  # the folders of its plug-ins, whose file reads are watched

    # `replacing.match_stored_arms` fills in the rest.
    lineage: str  # arms share stored replies only within a lineage
    replaces: dict[str, list[str]] = field(default_factory=dict)  # what has changed, by the replaced arm's key
    replays: bool = True  # False if what it replaces has no replies to pass on
    # A version-1 arm has no replies to run again from, so its scored cells stand in for this arm's.
    old_arm: str | None = None
    old_cells: dict[tuple[str, int], str] = field(default_factory=dict)  # by case and repeat

    @property
    def needs_trial(self) -> bool:
        """Whether its graph, a role or a template is the user's own."""
        own_templates = [name for name in self.sources if name.endswith(".j2") and not name.startswith(BUILT_IN_PREFIX)]
        return bool(own_templates) or not all(part.built_in for part in self.parts)

    def stored_inputs(self, started_as: str | None) -> dict[str, Any]:
        """What a later start compares with, to say which file was edited."""
        tool_code = {
            each.name: digest([each.sources.behaviour(), each.settings if isinstance(each, ServedToolSet) else None])
            for each in self.tool_sets
        }
        return {"sources": self.sources, "tool_code": tool_code, "origin": started_as}


def _model_key(spec: ModelSpec) -> str:
    return f"{spec.model_dump_json()} {spec.base_url}"


def _check_priced(campaign: Campaign, spec: ModelSpec, model: Model) -> None:
    """Refuses a spending cap that could not be enforced."""
    is_limited = campaign.limits.cost_usd or "limits.cost_usd" in campaign.sweep
    cap = "--max-cost" if campaign.max_cost_usd is not None else "limits.cost_usd" if is_limited else ""
    if cap and model.price is None:
        cure = "Give it one in the campaign: price_usd_per_mtok = { input = 1, output = 5 }."
        raise InputError(f"{cap}: {spec.name} has no known price. {cure}")
    if campaign.max_cost_usd is not None and not (model.max_tokens or model.is_free):
        raise InputError(f"{cap}: {spec.name} has no output limit, so a call could cost anything. Give it max_tokens.")


def _check_distinct(entries: Sequence[ModelSpec]) -> None:
    """Refuses models that differ only by base URL. An arm's key omits the URL, so they would become one arm."""
    urls: dict[str, str | None] = {}
    for entry in entries:
        identity = digest([entry.identity(), {role: spec.identity() for role, spec in entry.roles.items()}])
        if urls.setdefault(identity, entry.base_url) != entry.base_url:
            raise InputError(f"models: {entry.name} is listed with two base URLs. Serve each under a name of its own.")


def _spec_for(entry: ModelSpec, role: Loaded[Role]) -> ModelSpec:
    """A role's model. `json_schema` is only for an LLM that answers in plain text: an answer tool has its own."""
    spec = entry.for_role(role.name)
    return spec if spec.is_llm and role.part.answer is None else spec.model_copy(update={"json_schema": False})


def _param_keys(graph: Loaded[Graph]) -> list[str]:
    return [f"params.{key}" for key in graph.part.params.model_fields] if graph.part.params else []


def _can_affect(axis: str, graph: Loaded[Graph] | None, roles: Sequence[Loaded[Role]]) -> bool:
    """Whether a `model.*`, `limits.*` or `params.*` axis can change what a graph does. The oracle has no graph."""
    if graph is None or axis.startswith("options."):  # those come with the task
        return False
    if axis.startswith("params."):
        return axis in _param_keys(graph)
    if axis == "limits.tool_calls":
        return any(role.part.holds_tools for role in roles)
    if axis == "model.json_schema":
        return any(role.part.answer is None for role in roles)
    return bool(roles) or axis == "limits.solver_calls"


class Resolver:
    """Loads the graphs, roles, tools, templates and models that a campaign names, and combines them into arms."""

    def __init__(
        self,
        campaign: Campaign,
        workspace: Workspace,
        tasks: Sequence[tuple[Point, Task]],
        cases: Sequence[Case],
        load: Callable[..., Model],
    ) -> None:
        self.campaign, self.workspace, self.tasks, self.cases = campaign, workspace, tasks, cases
        self.task = task = tasks[0][1]
        self.graphs = {name: self._graph(name) for name in campaign.graphs if name != ORACLE}
        self._defined_roles: dict[str, Loaded[Role]] = {}
        self.roles = {
            name: [self._role(role, graph) for role in graph.part.roles] for name, graph in self.graphs.items()
        }
        self.all_roles = [role for roles in self.roles.values() for role in roles]
        self.tool_sets = ToolSets(campaign, workspace)
        self.task_origin, self.task_code = origin_of_task(task), code_of(task)
        parts: list[Loaded[Any]] = [*self.graphs.values(), *self.all_roles]
        origins = [self.task_origin, *(part.origin for part in parts)]
        packages = list(dict.fromkeys(origin.home for origin in origins if origin and origin.home.is_dir()))
        self.templates = {
            name: Templates(workspace.root, task.name, name, packages, campaign.prompt_texts.get(name))
            for name in campaign.prompts
        }
        self.models: dict[str, Model] = {}
        self._load_models(load)
        if ORACLE in campaign.graphs:
            with self.blaming_task():
                for (_, each), case in product(tasks, cases):
                    each.reference(case.id)

    def _load_models(self, load: Callable[..., Model]) -> None:
        campaign, role_names = self.campaign, dict.fromkeys(role.name for role in self.all_roles)
        for point in points(campaign.sweep, [name for name in campaign.sweep if name.startswith("model.")]):
            try:
                entries = [model_at(entry, point) for entry in campaign.models]
            except ValidationError as error:
                raise InputError(f"sweep: {describe(error)}") from error
            for entry in entries:
                for role in entry.roles.keys() - role_names.keys():
                    self.workspace.source("role", role)
                for spec in (_spec_for(entry, role) for role in self.all_roles):
                    if _model_key(spec) not in self.models:
                        self.models[_model_key(spec)] = model = load(spec, swept=in_group(point, "model"))
                        _check_priced(campaign, spec, model)
                    if spec.name == FOLLOWER and not all(self.tool_sets.names_by_entry):  # a tool set may hold a ranker
                        require_baseline(self.task)
            if role_names:
                _check_distinct(entries)

    def check_params(self, graphs_left_out: Collection[str]) -> None:
        """Refuses a parameter that no graph of the campaign declares."""
        named = {f"params.{key}": "" for key in self.campaign.params}
        named |= {name: "sweep: " for name in self.campaign.sweep if name.startswith("params.")}
        declared = {name for graph in self.graphs.values() for name in _param_keys(graph)}
        if named.keys() - declared:
            others = [self._graph(name) for name in graphs_left_out if name != ORACLE]
            declared |= {name for graph in others for name in _param_keys(graph)}
        for name in named:
            if name not in declared:
                key, known = name.removeprefix("params."), [each.removeprefix("params.") for each in declared]
                cure = suggest(key, known) if known else "None of them declares any."
                if key in Campaign.model_fields and not named[name]:
                    cure = "If it is the campaign's own key, move it above [params]."
                raise InputError(f"{named[name]}{name}: no graph of the campaign has a parameter {key!r}. {cure}")

    def arms_of(self, name: str) -> Iterator[PlannedArm]:
        """A graph's arms: one for each model, tool entry, prompt and swept value, less the axes that it cannot use."""
        campaign, graph, roles = self.campaign, self.graphs.get(name), self.roles.get(name, [])
        compiled = None
        if graph:
            with blaming(graph.origin):
                compiled = graph.part.builder.compile()
        holds_tools = any(role.part.holds_tools for role in roles)
        models: Sequence[ModelSpec | None] = campaign.models if roles else [None]
        variants: Sequence[str | None] = campaign.prompts if roles else [None]
        prompts = {variant: self._prompt_digests(name, variant) if variant else {} for variant in variants}
        parts: list[Loaded[Any]] = [graph, *roles] if graph else []
        tool_choices = self.tool_sets.names_by_entry if holds_tools else [[]]
        swept = points(campaign.sweep, [axis for axis in campaign.sweep if _can_affect(axis, graph, roles)])
        for model, tool_set_names, variant, (options, task), point in product(
            models, tool_choices, variants, self.tasks, swept
        ):
            specs = {role.name: _spec_for(model_at(model, point), role) for role in roles if model}
            limits = campaign.limits.model_copy(update=in_group(point, "limits"))
            params = self._params(graph, point) if graph else None
            held_params = params.model_dump(mode="json", fallback=str) if params else {}
            values = options | point | {f"params.{key}": value for key, value in held_params.items()}
            if not any(spec.is_llm for spec in specs.values()):
                values.pop("model.json_schema", None)
            templates = self.templates[variant] if variant else None
            tool_sets = [self.tool_sets.parts[each] for each in tool_set_names]
            bound = {role.name: self._bind_role(role, task, specs[role.name], tool_set_names) for role in roles}
            schemas = {role: each.schema.options for role, each in bound.items() if each.schema}
            stamps = {
                **stamps_of(task, self.task_code),
                "graph": digest([part.digests for part in parts]),
                "tools": digest([each.digests for each in tool_sets]) if tool_set_names else NO_TOOLS,
                "prompts": digest(prompts[variant] | schemas) if variant else "none",
                "schema": SCHEMA_VERSION,
            }
            arm = Arm(
                task=task.name,
                data=task.data_name,
                options=dict(task.options),
                graph=name,
                model=self._label(model, list(specs)) if model else None,
                tools=("+".join(tool_set_names) or NO_TOOLS) if holds_tools else None,
                prompt=templates.name if templates else None,
                no_llm=not any(spec.is_llm for spec in specs.values()),
                settings={
                    "seed": campaign.seed,
                    "limits": limits.model_dump(exclude_defaults=True),
                    "models": {role: self._identity(spec, limits) for role, spec in specs.items()},
                    **({"params": held_params} if params else {}),
                },
                stamps=stamps,
                axes={axis: values[axis] for axis in campaign.sweep if axis in values},
            )
            held = [self.tool_sets.held[each] for each in tool_set_names]
            its_prompts = templates and templates.for_options(options)
            origin = Origin(graph.origin.home if graph else PACKAGE, f"in an episode of {name}")
            config = ArmConfig(task, name, compiled, bound, held, its_prompts, limits, campaign.seed, origin, params)
            sources = self.task_code | prompts[variant]
            homes = [self.task_origin.home] if self.task_origin else []
            for each in (*parts, *tool_sets):
                sources |= each.digests
                if isinstance(each, ServedToolSet) or not each.built_in:
                    homes.append(each.home if isinstance(each, ServedToolSet) else each.origin.home)
            yield PlannedArm(arm, config, parts, tool_sets, templates, sources, homes, lineage=arm.key)

    def _params(self, graph: Loaded[Graph], point: Point) -> BaseModel | None:
        if not (declared := graph.part.params):
            return None
        given = self.campaign.params | in_group(point, "params")
        own = {key: value for key, value in given.items() if key in declared.model_fields}
        with blaming(graph.origin):
            try:
                return declared.model_validate(own, by_name=True)
            except ValidationError as error:
                values = f" cannot take {to_json(own)}" if own else " needs [params]"
                raise InputError(f"params: graph {graph.name}{values}: {describe(error)}") from error

    def _label(self, entry: ModelSpec, roles: Sequence[str]) -> str:
        """The model's name in tables. A mix of models keeps its label only if this graph's roles really get a mix."""
        label, specs = entry.label, {role: entry.for_role(role) for role in roles}
        if entry.roles and all(spec.identity() == entry.identity() for spec in specs.values()):
            plain = (each for each in self.campaign.models if not each.roles and each.identity() == entry.identity())
            label = next((each.label for each in plain), None)
        return label or "+".join(dict.fromkeys(each.name for each in specs.values()))

    def _identity(self, spec: ModelSpec, limits: Limits) -> dict[str, Any]:
        model = self.models[_model_key(spec)]
        identity = spec.model_copy(update={"max_tokens": model.max_tokens}).identity()
        if limits.cost_usd and spec.price_usd_per_mtok:  # only then can a price change a result
            identity["price_usd_per_mtok"] = spec.price_usd_per_mtok.model_dump()
        return identity

    def _graph(self, name: str) -> Loaded[Graph]:
        graph = find_part(self.workspace, self.campaign.objects, "graph", name, Graph)
        if graph.part.needs_candidates and not self.task.offers_candidates:
            raise InputError(f"graphs: {name} picks among candidates, and task {self.task.name} has none. Remove it.")
        return graph

    def _role(self, name: str, graph: Loaded[Graph]) -> Loaded[Role]:
        if name not in (known := [*self.workspace.names("role"), *self.campaign.objects.get("role", ())]):
            if graph.part.agent:
                return replace(graph, name=name, part=AGENT_ROLE)  # type: ignore[arg-type, return-value]
            raise InputError(f"{graph.origin.definition}: unknown role {name!r}. {suggest(str(name), known)}")
        if name not in self._defined_roles:
            self._defined_roles[name] = find_part(self.workspace, self.campaign.objects, "role", name, Role)
        return self._defined_roles[name]

    def _prompt_digests(self, graph_name: str, variant: str) -> dict[str, str]:
        graph, templates = self.graphs[graph_name], self.templates[variant]
        used = {getattr(node, "attr", None) for node in ast.walk(graph.tree)}
        is_briefed = graph.part.agent or used & {"briefing", "tools"}  # `propose` answers with part of the briefing
        digests = templates.digests([*graph.part.roles, BRIEFING] if is_briefed else graph.part.roles)
        for role in self.roles[graph_name]:
            if not (role.part.instructions or templates.path(f"{role.name}.j2")):
                cure = f"Give the Role `instructions`, or write {templates.folders[-1] / role.name}.j2."
                raise InputError(f"{role.origin.definition}: role {role.name} has no prompt. {cure}")
        return digests

    def blaming_task(self) -> AbstractContextManager[None]:
        return blaming(self.task_origin) if self.task_origin else nullcontext()

    def _bind_role(self, role: Loaded[Role], task: Task, spec: ModelSpec, tool_set_names: Sequence[str]) -> BoundRole:
        sets, held = self.tool_sets, tool_set_names if role.part.holds_tools else ()
        offered = [(each, sets.places[name]) for name in held for each in sets.schemas[name]]
        with blaming(role.origin):
            if answer := role.part.answer_type(task):
                schema = convert_to_openai_tool(answer)
                schema["function"]["name"] = role.part.answer_tool
                offered.append((schema, role.origin.definition))
        model, places = self.models[_model_key(spec)], dict[str, str]()
        for schema, place in offered:
            check_schema(schema, model.provider, place)
            if (name := schema["function"]["name"]) in places:
                both = f"from {places[name]} and {place}"
                raise InputError(f"tools: role {role.name} has two tools named {name}, {both}. Keep one.")
            places[name] = place
        if not spec.json_schema:
            return BoundRole(role.name, role.part, answer, BoundModel(model, [schema for schema, _ in offered]))
        with errors_naming(f"models: {spec.name}: json_schema"):
            if offered:
                cure = "Give the Role an `answer`, or run it with no tools."
                raise InputError(f"role {role.name} holds tools, which a reply in a schema could not call. {cure}")
            held_to = answer_schema(task, model)
        return BoundRole(role.name, role.part, answer, BoundModel(model, (), held_to.options), held_to)
