"""The restoration task: some slots, ten by default, in which to bring a diverging grid back to a goal."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from gridwright.errors import InputError
from gridwright.files import Settings, describe, digest, validated
from gridwright.grid.network_file import solver_options_in
from gridwright.tasks.protocol import INVALID_ACTION, Case, Compute, Verdict
from gridwright.tasks.records import Hindsight, Step, Turn
from gridwright.tasks.replies import json_values
from gridwright.tasks.restore import hindsight
from gridwright.tasks.restore.assessment import SLOTS, Goal, solver_stamp
from gridwright.tasks.restore.corpus import RestoreCorpus, open_corpus
from gridwright.tasks.restore.maneuvers import ACTIONS_VERSION, Maneuver, unwrapped
from gridwright.tasks.restore.state import RestoreState

Cause = Literal["REACTIVE_DEFICIT", "CORRIDOR_OVERSTRESS", "BAD_SETPOINTS", "QLIM_INSTABILITY", "WEAK_SLACK"]
MAX_SLOTS = 100
_PLAN = TypeAdapter(list[Maneuver])


class RestoreOptions(Settings):
    goal: Goal | None = None
    slots: int = Field(SLOTS, gt=0, le=MAX_SLOTS, strict=True)


class RestoreAttempt:
    def __init__(self, state: RestoreState) -> None:
        self._states = [state]  # the first, then one after each maneuver

    @property
    def state(self) -> RestoreState:
        return self._states[-1]

    async def submit(self, proposal: Maneuver) -> Verdict:
        if reason := self.state.why_illegal(proposal):
            return Verdict(INVALID_ACTION, detail=reason)
        before = self.state.assessment
        self._states.append(await self.state.after(proposal, by_judge=True))
        now, goal = self.state.assessment, self.state.goal
        success = now.meets(goal)
        return Verdict(
            outcome="APPLIED_CONVERGED" if success else "SOLVED_INFEASIBLE" if now.flow else "STILL_DIVERGED",
            success=success,
            applied=True,
            detail="; ".join(str(shortfall) for shortfall in now.shortfalls(goal)),
            measures={
                "loadability_before": before.diagnosis.loadability,
                "loadability": now.diagnosis.loadability,
                "overstress_before": before.overstress,
                "overstress": now.overstress,
                "min_vm_pu": now.min_vm_pu,
                "iterations": now.flow.iterations if now.flow else None,
                "tolerance_used": now.flow.tolerance_mva if now.flow else None,
            },
        )

    async def conclude(self) -> dict[str, Any]:
        final, has_moved = self.state.assessment, len(self._states) > 1
        return {
            "goal": self.state.goal,
            "converged": final.flow is not None,
            "stable": has_moved and final.stable,
            "secure": has_moved and final.secure,
            "min_vm_pu": final.min_vm_pu,
            "n_maneuvers": len(self._states) - 1,
            "quality": final.quality(),
        }

    async def look_back(self, steps: Sequence[Step], turns: Sequence[Turn], compute: Compute) -> Hindsight:
        return await hindsight.look_back(self._states, steps, turns, compute)


class RestoreTask:
    name = "restore"
    proposal_type: type[BaseModel] = Maneuver
    answer_fields: Mapping[str, Any] = {"diagnosed_cause": (Cause | None, Field(None))}
    offers_candidates = True

    def __init__(self, corpus: RestoreCorpus, goal: Goal | None = None, slots: int = SLOTS) -> None:
        self.corpus, self.slots = corpus, slots
        self.goal = goal or corpus.goal
        self.data_name = corpus.name
        self.options: Mapping[str, Any] = {"goal": self.goal} | ({} if slots == SLOTS else {"slots": slots})
        # A label rests on a witness and on searches under the corpus's own goal. Under another it may be false.
        proven_under = "" if self.goal == corpus.goal else f" under {corpus.goal}"
        self.cases: Sequence[Case] = [
            Case(
                id=scenario.id,
                digest=digest([scenario.grid.network.sha256, scenario.grid.changes]),
                tags={"grid": corpus.grid_name, "difficulty": scenario.difficulty + proven_under},
            )
            for scenario in corpus.scenarios.values()
        ]
        self.stamps: Mapping[str, str] = {
            "data": f"{corpus.name} {digest([case[:2] for case in self.cases])}",
            "solver": solver_stamp(),
            "actions": ACTIONS_VERSION,
        }
        networks = {scenario.grid.network for scenario in corpus.scenarios.values()}
        self.notices: Sequence[str] = sorted(
            f"{network.source}: its user_pf_options ({', '.join(names)}) are cleared, as the solver is locked."
            for network in networks
            if (names := solver_options_in(network))
        )

    def parse(self, text: str) -> list[Maneuver]:
        for value in json_values(text):
            plan = value.get("maneuvers", [value]) if isinstance(value, dict) else value
            if isinstance(plan, list) and any(_looks_like_maneuver(entry) for entry in plan):
                try:
                    return _PLAN.validate_python([unwrapped(entry) for entry in plan[: self.slots]])
                except ValidationError as error:
                    raise ValueError(f"maneuvers.{describe(error)}") from error
        raise ValueError("no JSON object with a list of maneuvers was found")

    def reply_schema(self, *, exact: bool) -> dict[str, Any]:
        """The object that the prompt asks for."""
        plan = {"type": "array", "items": Maneuver.model_json_schema(), "minItems": 1, "maxItems": self.slots}
        properties = {"reconstruction_summary": {"type": "string"}, "maneuvers": plan}
        return {"type": "object", "properties": properties, "required": list(properties)}

    async def begin(self, case_id: str, compute: Compute) -> RestoreAttempt:
        return RestoreAttempt(await RestoreState.start(self.corpus.scenarios[case_id].grid, self.goal, compute))

    def reference(self, case_id: str) -> Sequence[Maneuver]:
        if not (witness := self.corpus.scenarios[case_id].witness):
            raise InputError(f"{self.corpus.folder}: private/witnesses.json has no witness for {case_id}.")
        return witness


def load(data: str | None, options: Mapping[str, Any]) -> RestoreTask:
    chosen = validated(options, RestoreOptions, "options")
    return RestoreTask(open_corpus(data or "ieee118"), chosen.goal, chosen.slots)


def _looks_like_maneuver(entry: Any) -> bool:
    return isinstance(entry := unwrapped(entry), dict) and "type" in entry
