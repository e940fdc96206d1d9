"""Weighs the moves open in a state against a goal. These functions run in workers."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from gridwright.grid import solvers
from gridwright.grid.flow import violations
from gridwright.grid.inventory import Inventory
from gridwright.grid.loadability import find_nose, solve_at
from gridwright.grid.ranking import rank_by_loadability
from gridwright.grid.screen import Screen, Solution
from gridwright.grid.sensitivity import loadability_gains
from gridwright.grid.state import Change, GridState
from gridwright.tasks.restore.assessment import SECURE_BAND_PU, Goal
from gridwright.tasks.restore.maneuvers import Maneuver

Noses = Callable[[GridState], Solution | None]  # `nose_of`, with a memory for the length of one search


class Option(NamedTuple):
    """A move and what the screen expects of it. None means that it was not measured."""

    change: Change
    score: float  # loadability or, when only voltages are left to mend, minus their excursion
    loadability: float
    exact: bool
    converges: bool | None = None
    reaches_goal: bool | None = None
    breaks_limits: bool | None = None
    excursion_pu: float | None = None

    def report(self) -> dict[str, Any]:
        """What was measured, as JSON rounded for reading."""
        measured = {name: value for name, value in self._asdict().items() if value is not None}
        del measured["change"], measured["score"]
        rounded = {name: round(value, 5) if isinstance(value, float) else value for name, value in measured.items()}
        return {"maneuver": Maneuver.of(self.change), **rounded}


class Trial(NamedTuple):
    converges: bool
    reaches_goal: bool
    breaks_limits: bool | None = None
    excursion_pu: float | None = None


def try_out(screen: Screen, inventory: Inventory, goal: Goal) -> Trial:
    # Most states tried here diverge, and one loose attempt shows that in half the time.
    solution = solve_at(screen, 1.0) and screen.solve()
    if not solution:
        return Trial(False, False)
    flow = screen.flow(solution, inventory)
    breaks_limits, excursion_pu = bool(violations(flow, inventory)), flow.excursion_pu(SECURE_BAND_PU)
    return Trial(True, not breaks_limits and not (goal == "secure" and excursion_pu), breaks_limits, excursion_pu)


def nose_of(state: GridState) -> Solution | None:
    return find_nose(solvers.screen_of(state))


def weigh(
    state: GridState, changes: Sequence[Change], goal: Goal, n_exact: int, noses: Noses | None = None
) -> list[Option]:
    """The changes, best first: by loadability, and for the secure goal by voltages once the state solves."""
    screen, inventory = solvers.screen_of(state), solvers.inventory_of(state)
    nose = noses(state) if noses else find_nose(screen)
    nose_after = (lambda change: noses(state.changed([change]))) if noses else None
    mending_voltages = goal == "secure" and bool(try_out(screen, inventory, goal).excursion_pu)
    options = []
    for change, loadability, exact in rank_by_loadability(screen, nose, changes, n_exact, nose_after):
        option = Option(change, loadability, loadability, exact)
        if exact or mending_voltages:
            option = option._replace(**try_out(screen.changed([change]), inventory, goal)._asdict())
        if mending_voltages:
            # No solved state is a whole per unit out at every bus, so diverging ranks last.
            excursion_pu = len(inventory.bus_kv) if option.excursion_pu is None else option.excursion_pu
            option = option._replace(score=-excursion_pu)
        options.append(option)
    return sorted(options, key=lambda option: -option.score)


def estimate(state: GridState, changes: Sequence[Change]) -> list[float]:
    """The first-order gain in loadability from each change; zeros if no load level solves."""
    screen = solvers.screen_of(state)
    nose = find_nose(screen)
    return loadability_gains(screen, nose, changes) if nose else [0.0] * len(changes)
