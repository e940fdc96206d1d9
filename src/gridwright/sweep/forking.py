"""Plans a fork: one stored episode, the same up to a slot, and then played on with whatever the user changes."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from typing import Any, Self

from pydantic import ValidationError

from gridwright.episode.forking import NoStoredReply, Prefix, ReplayGraph, ReplaySteps
from gridwright.episode.runner import Services, run_episode
from gridwright.errors import InputError, suggest
from gridwright.files import describe, digest, validated
from gridwright.llm.dispatch import Dispatcher
from gridwright.llm.limits import SpendCap
from gridwright.llm.spec import ModelSpec
from gridwright.store import conventions as keys
from gridwright.store.memory import EpisodeStore, inherit_memory, memory_before
from gridwright.store.queue import Cell
from gridwright.store.records import Arm, Entry
from gridwright.store.store import Store, StoredEpisode
from gridwright.store.tracing import Tracing
from gridwright.sweep.campaign import Campaign
from gridwright.sweep.plan import Plan, PlannedArm
from gridwright.sweep.verifying import case_is_unchanged
from gridwright.sweep.workers import Workers
from gridwright.tasks.endings import EpisodeSuspended
from gridwright.tasks.protocol import Task
from gridwright.tasks.records import Step
from gridwright.tasks.referee import Referee


@dataclass(frozen=True)
class ForkPoint:
    """A slot of a stored episode."""

    source: Store
    episode: StoredEpisode
    slot: int
    prefix: Prefix

    @classmethod
    def find(cls, source: Store, id_prefix: str, slot: int) -> Self:
        episode = _episode(source, id_prefix)
        if not (outcome := episode.outcome):
            raise InputError(f"episode {episode.id} has not finished. Resume its run first.")
        is_over = outcome.success or 0 < outcome.slots <= len(outcome.steps)
        last = len(outcome.steps) + (not is_over)
        if isinstance(slot, bool) or not isinstance(slot, int) or not 1 <= slot <= last:
            nearest = last if isinstance(slot, int | float) and slot > last else 1
            reached = f"slots 1 to {last}" if last > 1 else "only slot 1"
            raise InputError(f"--at: episode {episode.id} reached {reached}, not {slot!r}. Did you mean {nearest}?")
        return cls(source, episode, slot, Prefix.of(outcome, source.spans(episode.id), slot - 1))

    def campaign(self, file: Campaign | None, supplied: Collection[str], changes: Mapping[str, Any]) -> Campaign:
        """A campaign of just this episode's arm and case, with `changes` in place of its values.

        A run stores no server's address, so those come from the campaign's `file`.
        """
        arm, stored = self.episode.arm, self.source.campaign_of(self.episode.arm_key)
        whole = validated(stored, Campaign, self.source.folder)
        own = {
            "graphs": [arm.graph],
            "tools": [arm.tools or whole.tools[0]],
            "prompts": [arm.prompt or whole.prompts[0]],
            "models": [*(file.models if file else ()), *whole.models],  # for --model to pick from
            "options": arm.options,
            "params": {name: value for name, value in whole.params.items() if name in arm.settings.get("params", ())},
            "sweep": {key: [value] for key, value in arm.axes.items()},
            "objects": file.objects if file else {},
            "limit": None,
        }
        models = changes.get("models") or [_model_entry(whole, arm)]
        chosen = validated(dict(whole) | own, Campaign, self.source.folder).overridden(
            **{**changes, "models": models, "cases": [self.episode.case]}
        )
        if not (is_same_graph := chosen.graphs == (arm.graph,)):  # parameters belong to their graph
            axes = {key: values for key, values in chosen.sweep.items() if not key.startswith("params.")}
            chosen = chosen.model_copy(update={"params": {}, "sweep": axes})
        # Store version 1 does not say whether a model had a server of its own.
        is_unsaid = changes.get("models") is None and not all("has_base_url" in each for each in stored["models"])
        is_used = bool(arm.model) or not is_same_graph
        addressed = [_with_address(each, file, supplied, is_unsaid) if is_used else each for each in chosen.models]
        servers = {name: server for name, server in whole.mcp.items() if name in chosen.tools[0].split("+")}
        if missing := sorted(servers.keys() - (file.mcp if file else {}).keys()):
            problem = f"the run does not store how to reach the MCP server {missing[0]}"
            raise InputError(f"{problem}. Name the file that says so with --campaign.")
        return chosen.model_copy(update={"models": tuple(addressed), "mcp": file.mcp if file else {}})

    async def open(self, plan: Plan, proposal: Any, workers: Workers) -> None:
        """Makes the plan's one arm a fork from here. Raises InputError if the episode cannot be the same up to here."""
        (planned,) = plan.arms
        task, n_steps = planned.config.task, self.slot - 1
        case = next(each for each in task.cases if each.id == self.episode.case)
        if not case_is_unchanged(self.episode, case, plan.campaign.data):
            problem = f"case {case.id} is not as it was when the episode ran"
            raise InputError(f"{task.data_name}: {problem}. Name the data that the run used with --data.")
        await self._check_verdicts(task, workers)
        if proposal is not None:
            proposal = _checked_proposal(task, proposal)
        opening: ReplayGraph | ReplaySteps = ReplaySteps(self.prefix, proposal)
        if proposal is None and (entries := self._entries(planned.arm)):
            replay = ReplayGraph(entries, n_steps, self.episode.repeat)
            opening = replay if await self._leads_here(planned, replay, workers) else opening
        origin = {"run": str(self.source.folder.resolve()), "episode": self.episode.id, "slot": self.slot}
        origin |= {"proposal": proposal, "graph_restarted": n_steps > 0 and isinstance(opening, ReplaySteps)}
        # Two runs of one campaign have the same ids, so the stamp also covers what was said.
        said = [span.attributes.get(keys.OUTPUT_MESSAGES) for span in self.prefix.model_calls]
        stamp = digest([self.episode.id, _moves(self.prefix.steps), said, proposal])
        arm = planned.arm
        planned.arm = arm.model_copy(
            update={"settings": arm.settings | {"fork": origin}, "stamps": arm.stamps | {"fork": stamp}}
        )
        planned.lineage, planned.config = planned.arm.key, replace(planned.config, opening=opening)

    def pass_on_memory(self, target: Store, plan: Plan) -> None:
        """Gives each of the fork's repeats the `runtime.store` that the episode began with."""
        inherit_memory(self.source, self.episode.id, target, plan.arms[0].arm.key, plan.campaign.repeats)

    async def _check_verdicts(self, task: Task, workers: Workers) -> None:
        referee = Referee(task, await task.begin(self.episode.case, workers))
        stored, today = _moves(self.prefix.steps), _moves(await referee.replay(self.prefix.steps))
        if today != stored or referee.done:
            slot = next((n for n, (old, new) in enumerate(zip(stored, today, strict=False), 1) if old != new), None)
            problem = f"today's verdict on slot {slot or len(today)} is not the stored one"
            raise InputError(f"--at: {problem}. Fork at {slot or len(today)}, or `rescore` the run and fork that.")

    def _entries(self, arm: Arm) -> dict[str, Entry]:
        """The replies and tool results from before the slot, by journal key."""
        is_same_model = arm.settings["models"] == self.episode.arm.settings.get("models")
        spans, entries = iter(sorted(self.prefix.model_calls, key=lambda span: span.end_ns)), {}
        for call in self.source.calls(self.episode.id) if self.prefix.model_calls else ():
            entry = call.entry
            if "text" not in entry:  # so it is no tool's result
                if not (span := next(spans, None)):
                    break
                given_by = {name: span.attributes.get(name, "") for name in (keys.PROVIDER, keys.REQUEST_MODEL)}
                entry = entry if is_same_model else {"given_by": given_by} | entry
            entries[call.key] = entry
        return entries

    async def _leads_here(self, planned: PlannedArm, replay: ReplayGraph, workers: Workers) -> bool:
        """Rehearses for free: whether the stored replies take the graph to the slot, and it asks something there."""
        steps: list[Step] = []
        config = replace(planned.config, opening=replace(replay, may_pay=False))
        cell = Cell("rehearsal", "rehearsal", self.episode.case, self.episode.repeat)
        with closing(Tracing(export=False)) as traces, suppress(EpisodeSuspended):
            services = Services(None, workers.timed, traces, Dispatcher(SpendCap(None)), on_step=steps.append)
            try:
                await run_episode(config, cell, services, EpisodeStore(memory_before(self.source, self.episode.id)))
            except NoStoredReply:
                return _moves(steps) == _moves(self.prefix.steps)
        return False


def _moves(steps: Sequence[Step]) -> list[tuple[object, ...]]:
    return [(step.proposal, step.outcome, step.applied) for step in steps]


def _episode(source: Store, id_prefix: str) -> StoredEpisode:
    if id_prefix and next(source.episodes(id_prefix=id_prefix.lower(), turns=False), None):
        return source.episode(id_prefix)
    listing = source.listing(replaced=False)
    if of_case := [each.id for each in listing if each.case == id_prefix]:
        raise InputError(f"{id_prefix!r} is a case, not an episode. {suggest('', of_case)}")
    nearest = suggest(id_prefix, (each.id[: max(len(id_prefix), 8)] for each in listing))
    raise InputError(f"{source.folder}: no episode has an id that starts with {id_prefix!r}. {nearest}")


def _checked_proposal(task: Task, proposal: Any) -> dict[str, Any]:
    """The proposal as JSON data. One that does not fit would only waste the slot."""
    fields = task.proposal_type.model_fields
    try:
        checked = task.proposal_type.model_validate(proposal)
    except ValidationError as error:
        raise InputError(f"--propose: {describe(error)} A proposal has the fields {', '.join(fields)}.") from error
    names = {*fields, *(field.alias for field in fields.values() if field.alias)}
    if isinstance(proposal, dict) and not checked.model_extra and (unknown := sorted(proposal.keys() - names)):
        raise InputError(f"--propose: a proposal has no field {unknown[0]!r}. {suggest(unknown[0], names)}")
    return checked.model_dump(mode="json")


def _model_entry(campaign: Campaign, arm: Arm) -> ModelSpec:
    """The entry that the arm was made from. An arm also holds defaults and swept values, so the nearest is taken."""

    def distance(entry: ModelSpec) -> tuple[int, int, bool]:
        pairs = [(entry.for_role(role).identity(), used) for role, used in arm.settings.get("models", {}).items()]
        differing = [name for own, used in pairs for name in {*own, *used} if own.get(name) != used.get(name)]
        n_unswept = sum(f"model.{name}" not in arm.axes for name in differing)
        return differing.count("name"), n_unswept, entry.label != arm.model

    return min(campaign.models, key=distance)


def _with_address(spec: ModelSpec, file: Campaign | None, supplied: Collection[str], is_unsaid: bool) -> ModelSpec:
    """The model with its `base_url` restored. Without it, the episode would go to the provider's public server."""
    update: dict[str, Any] = {
        "roles": {role: _with_address(each, file, supplied, is_unsaid) for role, each in spec.roles.items()}
    }
    if spec.is_llm and spec.name not in supplied and not spec.base_url and (spec.has_base_url or is_unsaid):
        listed = [each for entry in (file.models if file else ()) for each in (entry, *entry.roles.values())]
        listed = [each for each in listed if each.name == spec.name and (each.base_url or not spec.has_base_url)]
        if not listed:
            cure = "Name the campaign file that lists it with --campaign, or choose a model with --model."
            raise InputError(f"models: the run does not store the address of the server for {spec.name}. {cure}")
        nearest = min(listed, key=lambda each: (each.identity() != spec.identity(), each.label != spec.label))
        update |= nearest.model_dump(include={"api_key_env", "has_base_url"}) | {"base_url": nearest.base_url}
    return spec.model_copy(update=update)
