"""Ranks single maneuvers and searches for plans, using the fast power flow. These functions run in workers."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

from gridwright.grid import solvers
from gridwright.grid.controls import SECURE_BAND_PU
from gridwright.grid.fast_power_flow import FastPowerFlow, Solution
from gridwright.grid.flow import LIMIT_TOLERANCE_MVA, violations
from gridwright.grid.inventory import Inventory
from gridwright.grid.loadability import find_nose, gens_at_q_limit, loadability_at, rank_by_loadability, solve_at
from gridwright.grid.sensitivity import loadability_gains
from gridwright.grid.state import Change, GridState
from gridwright.tasks.restore.assessment import SLOTS, Goal, assess_with_reference
from gridwright.tasks.restore.maneuvers import Maneuver, legal_changes

Noses = Callable[[GridState], Solution | None]  # `nose_of`, with a memory for the length of one search

Plan = tuple[Change, ...]
BEAM_WIDTH = 3


class RankedMove(NamedTuple):
    """A move and its effect according to the fast power flow. None means that it was not measured."""

    change: Change
    score: float  # loadability or, when only voltages are left to mend, minus their excursion
    loadability: float
    exact: bool
    converges: bool | None = None
    reaches_goal: bool | None = None
    breaks_limits: bool | None = None
    excursion_pu: float | None = None
    limit_excess_mva: float | None = None

    def report(self) -> dict[str, Any]:
        """What was measured, as JSON rounded for reading."""
        measured = {name: value for name, value in self._asdict().items() if value is not None}
        del measured["change"], measured["score"]
        rounded = {name: round(value, 5) if isinstance(value, float) else value for name, value in measured.items()}
        return {"maneuver": Maneuver.of(self.change), **rounded}


class MoveTrial(NamedTuple):
    """What the fast power flow says of a state at full load."""

    converges: bool
    reaches_goal: bool
    breaks_limits: bool | None = None
    excursion_pu: float | None = None  # the buses' summed distance from the secure band
    limit_excess_mva: float | None = None  # the summed MW and Mvar by which generators and slacks pass their limits


def try_out(power_flow: FastPowerFlow, inventory: Inventory, goal: Goal, *, likely_solves: bool = False) -> MoveTrial:
    # One loose attempt shows in half the time that a state diverges.
    solution = power_flow.solve() if likely_solves or solve_at(power_flow, 1.0) else None
    if not solution:
        return MoveTrial(False, False)
    flow = power_flow.flow(solution, inventory)
    broken, excursion_pu = violations(flow, inventory), flow.excursion_pu(SECURE_BAND_PU)
    reaches_goal = not broken and not (goal == "secure" and excursion_pu)
    return MoveTrial(True, reaches_goal, bool(broken), excursion_pu, sum((each.excess_mva for each in broken), 0.0))


def meets(state: GridState | None, goal: Goal) -> bool:
    """Whether the state meets the goal in the fast power flow."""
    return (
        state is not None and try_out(solvers.fast_power_flow_of(state), solvers.inventory_of(state), goal).reaches_goal
    )


def nose_of(state: GridState) -> Solution | None:
    return find_nose(solvers.fast_power_flow_of(state))


def weigh(
    state: GridState, changes: Sequence[Change], goal: Goal, n_exact: int | None = None, noses: Noses | None = None
) -> list[RankedMove]:
    """The changes by score, the highest first: loadability or, for the secure goal once the state solves, voltages."""
    return _weigh(state, (noses or nose_of)(state), changes, goal, n_exact, noses)


def rank(state: GridState, changes: Sequence[Change], goal: Goal, loadability: float) -> list[RankedMove]:
    """The one ranking that `greedy`, the ranker and regret share: what reaches the goal, and then by score.

    `loadability` is the state's own, which spares the search for its nose.
    """
    nose = solve_at(solvers.fast_power_flow_of(state), loadability) if loadability else None
    return sorted(_weigh(state, nose, changes, goal, None, None), key=lambda option: not option.reaches_goal)


def _weigh(
    state: GridState,
    nose: Solution | None,
    changes: Sequence[Change],
    goal: Goal,
    n_exact: int | None,
    noses: Noses | None,
) -> list[RankedMove]:
    power_flow, inventory = solvers.fast_power_flow_of(state), solvers.inventory_of(state)
    nose_after = (lambda change: noses(state.changed([change]))) if noses else None
    mending_voltages = goal == "secure" and bool(try_out(power_flow, inventory, goal).excursion_pu)
    options = []
    for change, loadability, exact, searched in rank_by_loadability(power_flow, nose, changes, n_exact, nose_after):
        option = RankedMove(change, loadability, loadability, exact)
        if mending_voltages or (searched and loadability >= 1):
            trial = try_out(power_flow.changed([change]), inventory, goal, likely_solves=True)
            option = option._replace(**trial._asdict())
        elif searched:  # a search starts at full load, and this one failed there
            option = option._replace(converges=False, reaches_goal=False)
        if mending_voltages:
            # No solved state is a whole per unit out at every bus, so diverging ranks last.
            excursion_pu = len(inventory.bus_kv) if option.excursion_pu is None else option.excursion_pu
            option = option._replace(score=-excursion_pu)
        options.append(option)
    return sorted(options, key=lambda option: -option.score)


def estimate(state: GridState, changes: Sequence[Change]) -> list[float]:
    """The first-order gain in loadability from each change; zeros if no load level solves."""
    power_flow = solvers.fast_power_flow_of(state)
    nose = find_nose(power_flow)
    return loadability_gains(power_flow, nose, changes) if nose else [0.0] * len(changes)


def short_solutions(state: GridState, goal: Goal, max_moves: int) -> Iterator[Plan]:
    """Every plan of up to `max_moves` legal moves that meets the goal in the fast power flow, shortest first."""
    power_flow, inventory = solvers.fast_power_flow_of(state), solvers.inventory_of(state)
    frontier: list[Plan] = [()]
    seen: set[frozenset[Change]] = set()
    for _ in range(max_moves):
        plans, frontier = frontier, []
        for plan in plans:
            parent = power_flow.changed(plan)
            for change in legal_now(state.changed(plan)):
                if (moves := frozenset({each[:2]: each for each in (*plan, change)}.values())) not in seen:
                    seen.add(moves)
                    frontier.append((*plan, change))
                    if try_out(parent.changed([change]), inventory, goal).reaches_goal:
                        yield frontier[-1]


def find_witness(state: GridState, goal: Goal) -> Plan | None:
    """A plan that the reference power flow confirms, found by beam search on the goal's score."""
    beam: list[Plan] = [()]
    noses = cache(nose_of)  # a child's nose is needed again as a parent, and moves commute
    for _ in range(SLOTS):
        children: dict[GridState, tuple[float, Plan]] = {}
        for plan in beam:
            here = state.changed(plan)
            for option in weigh(here, _witness_moves(here, noses), goal, BEAM_WIDTH, noses)[:BEAM_WIDTH]:
                longer = (*plan, option.change)
                if option.reaches_goal and assess_with_reference(state.changed(longer), goal).meets(goal):
                    return longer
                children.setdefault(state.changed(longer), (option.score, longer))
        beam = [plan for _, plan in sorted(children.values(), reverse=True)[:BEAM_WIDTH]]
    return None


def greedy_plan(state: GridState, goal: Goal) -> Plan | None:
    """The plan that the `greedy` graph would follow, if the fast power flow says that it reaches the goal in time."""
    plan = list[Change]()
    for _ in range(SLOTS):
        here = state.changed(plan)
        if not (options := rank(here, legal_now(here), goal, loadability_at(nose_of(here)))):
            break
        plan.append(options[0].change)
        if options[0].reaches_goal:
            return tuple(plan)
    return None


def legal_now(state: GridState, noses: Noses = nose_of) -> list[Change]:
    return list(legal_changes(solvers.inventory_of(state), saturated_gens(state, noses)))


def saturated_gens(state: GridState, noses: Noses = nose_of) -> tuple[int, ...]:
    """The generators that may not be raised. The costly search for the nose runs only when needed."""
    power_flow = solvers.fast_power_flow_of(state)
    return () if solve_at(power_flow, 1.0) else gens_at_q_limit(power_flow, lambda: noses(state))


def _witness_moves(state: GridState, noses: Noses) -> list[Change]:
    """The legal moves, less those that lower a generator already at its lower Q limit."""
    power_flow, inventory = solvers.fast_power_flow_of(state), solvers.inventory_of(state)
    unlimited = power_flow.solve(q_limits=False)
    outputs_mva = power_flow.flow(unlimited, inventory).gen_mva if unlimited else {}
    floored = {i for i, power in outputs_mva.items() if power.imag < inventory.gens[i].min_q_mvar - LIMIT_TOLERANCE_MVA}
    return [
        change
        for change in legal_now(state, noses)
        if not (
            change.quantity == "gen.vm_pu"
            and change.element_id in floored
            and change.value < inventory.gens[change.element_id].vm_pu
        )
    ]
