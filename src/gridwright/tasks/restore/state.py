"""The public state of a restoration episode: what prompts and tools may know."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Any

from gridwright.disk_cache import kept_on_disk
from gridwright.grid import solvers
from gridwright.grid.controls import SECURE_BAND_PU
from gridwright.grid.inventory import Inventory
from gridwright.grid.state import Change, GridState, Network
from gridwright.tasks.protocol import Candidate, Check, Compute
from gridwright.tasks.restore import search
from gridwright.tasks.restore.assessment import Assessment, Goal, assess_fast, assess_with_reference
from gridwright.tasks.restore.lookahead import GridPosition
from gridwright.tasks.restore.maneuvers import IllegalManeuverError, Maneuver, legal_changes, own_ranges, resolve

_BUSES_LISTED = 100


@dataclass(frozen=True)
class RestoreState:
    """One state of the grid in a restoration episode, as `board.state`. It never changes: `after` gives a copy.

    Attributes:
        grid: The network, and the values that have been changed in it.
        inventory: Its buses, branches, loads and controls.
        assessment: Its power flow, if it converges, and its diagnosis. `summary` gives this as JSON.
        goal: `restorebench`, `stable` or `secure`.
        compute: `await compute(function, *args)` runs a function in a solver process.
    """

    grid: GridState
    inventory: Inventory
    assessment: Assessment
    goal: Goal
    compute: Compute = field(repr=False, compare=False)

    @classmethod
    async def start(cls, grid: GridState, goal: Goal, compute: Compute) -> "RestoreState":
        assessment = await compute(_assess_start, grid)  # which refuses a change to an element that is not there
        inventory = await compute(_take_inventory, grid.network)
        return cls(grid, inventory.changed(*grid.changes), assessment, goal, compute)

    @property
    def loadability(self) -> float:
        """The largest factor on all loads at which the grid solves."""
        return self.assessment.diagnosis.loadability

    @cached_property
    def legal_maneuvers(self) -> list[Maneuver]:
        """Every maneuver that the rules allow now."""
        return [Maneuver.of(change) for change in self._legal_changes]

    @property
    def control_ranges(self) -> list[tuple[str, int, float, float]]:
        return list(own_ranges(self.inventory))

    def why_illegal(self, maneuver: Maneuver) -> str | None:
        """Why the rules forbid a maneuver, or None if they allow it."""
        try:
            resolve(maneuver, self.inventory, self.assessment.saturated_gens)
        except IllegalManeuverError as error:
            return str(error)
        return None

    async def after(self, maneuver: Maneuver, *, by_judge: bool = False) -> "RestoreState":
        """The state after a legal maneuver, by the fast power flow or, with `by_judge`, by the reference power flow."""
        change = resolve(maneuver, self.inventory, self.assessment.saturated_gens)
        grid = self.grid.changed([change])
        assessment = await (
            self.compute(assess_with_reference, grid, self.goal) if by_judge else self.compute(assess_fast, grid)
        )
        return replace(self, grid=grid, inventory=self.inventory.changed(change), assessment=assessment)

    def summary(self) -> dict[str, Any]:
        """The assessment as JSON, rounded for reading."""
        now = self.assessment
        outside = now.flow.outside_vm_pu(SECURE_BAND_PU) if now.flow and self.goal == "secure" else {}
        band = {
            "buses_outside_band_vm_pu": {str(bus): rounded(vm) for bus, vm in islice(outside.items(), _BUSES_LISTED)},
            "n_buses_outside_band": len(outside),
            "excursion_pu": rounded(now.flow.excursion_pu(SECURE_BAND_PU) if now.flow else None),
        }
        return {
            "converged": now.flow is not None,
            "reaches_goal": now.meets(self.goal),
            "shortfalls": [str(shortfall) for shortfall in now.shortfalls(self.goal)],
            "min_vm_pu": rounded(now.min_vm_pu),
            **(band if outside else {}),
            "loadability": rounded(now.diagnosis.loadability),
            "overstress": rounded(now.overstress),
            "weak_buses_vm_pu": {str(bus): round(vm, 3) for bus, vm in now.diagnosis.weak_buses.items()},
            "gens_at_q_limit": sorted({*now.gens_at_max_q, *now.saturated_gens}),
            "gens_at_lower_q_limit": list(now.gens_at_min_q),
            "gens_illegal_to_raise": list(now.saturated_gens),
        }

    async def check(self, proposal: Maneuver) -> Check:
        if reason := self.why_illegal(proposal):
            return Check(valid=False, reason=reason)
        moved = await self.after(proposal)
        gain = moved.loadability - self.loadability
        report = moved.summary() | {"loadability_gain": rounded(gain)}
        return Check(valid=True, fails=moved.assessment.flow is None, report=report)

    async def ranking(self) -> list[search.RankedMove]:
        """Every legal maneuver, best first. `greedy`, the ranker and regret all use this one ranking."""
        return await self.compute(search.rank, self.grid, self._legal_changes, self.goal, self.loadability)

    async def weigh(self, maneuvers: Sequence[Maneuver] | None = None, n_exact: int = 1) -> list[search.RankedMove]:
        """The given legal maneuvers, or all, by score. At least the first `n_exact` by sensitivity are solved."""
        changes = self._legal_changes if maneuvers is None else tuple(each.change for each in maneuvers)
        return await self.compute(search.weigh, self.grid, changes, self.goal, n_exact)

    async def sensitivities(self) -> dict[Maneuver, float]:
        """The first-order gain in loadability from each legal maneuver."""
        gains = await self.compute(search.estimate, self.grid, self._legal_changes)
        return dict(zip(self.legal_maneuvers, gains, strict=True))

    async def candidates(self, *, scored: bool = True) -> list[Candidate]:
        if not scored:
            return [Candidate(maneuver, None) for maneuver in self.legal_maneuvers]
        return [Candidate(Maneuver.of(option.change), option.score) for option in await self.ranking()]

    def position(self, compute: Compute) -> GridPosition:
        return GridPosition(self.grid, self.goal, self.loadability, compute)

    @cached_property
    def _legal_changes(self) -> tuple[Change, ...]:
        return tuple(legal_changes(self.inventory, self.assessment.saturated_gens))


# A prompt needs these two, so keeping them lets the first model call go out before any worker has pandapower.
@kept_on_disk("pandapower", "numba")
def _assess_start(grid: GridState) -> Assessment:
    return assess_fast(grid)


@kept_on_disk("pandapower")
def _take_inventory(network: Network) -> Inventory:
    return solvers.inventory_of(GridState(network))


def rounded(value: float | None) -> float | None:
    return None if value is None else round(value, 5)
