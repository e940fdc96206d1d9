"""Searches on the screen for maneuvers that reach a goal. These functions run in workers."""

from collections.abc import Iterator

from gridwright.grid import solvers
from gridwright.grid.flow import LIMIT_SLACK
from gridwright.grid.state import Change, GridState
from gridwright.tasks.restore.assessment import SLOTS, Goal, judged, screened
from gridwright.tasks.restore.maneuvers import legal_changes
from gridwright.tasks.restore.options import try_out, weigh

Plan = tuple[Change, ...]
BEAM_WIDTH = 3


def short_solutions(state: GridState, goal: Goal, max_moves: int) -> Iterator[Plan]:
    """Every distinct state within `max_moves` legal moves that meets the goal on the screen, nearest first."""
    screen, inventory = solvers.screen_of(state), solvers.inventory_of(state)
    frontier: list[Plan] = [()]
    seen = {state.changes}
    for _ in range(max_moves):
        plans, frontier = frontier, []
        for plan in plans:
            parent_state, parent = state.changed(plan), screen.changed(plan)
            for change in _legal(parent_state):
                if (changes := parent_state.changed([change]).changes) not in seen:
                    seen.add(changes)
                    frontier.append((*plan, change))
                    if try_out(parent.changed([change]), inventory, goal).reaches_goal:
                        yield frontier[-1]


def find_witness(state: GridState, goal: Goal) -> Plan | None:
    """A plan that the judge accepts, by beam search on the goal's score."""
    beam: list[Plan] = [()]
    for _ in range(SLOTS):
        children: dict[GridState, tuple[float, Plan]] = {}
        for plan in beam:
            here = state.changed(plan)
            for option in weigh(here, _witness_moves(here), goal, BEAM_WIDTH)[:BEAM_WIDTH]:
                longer = (*plan, option.change)
                if option.reaches_goal and judged(state.changed(longer), goal).meets(goal):
                    return longer
                children.setdefault(state.changed(longer), (option.score, longer))
        beam = [plan for _, plan in sorted(children.values(), reverse=True)[:BEAM_WIDTH]]
    return None


def _legal(state: GridState) -> list[Change]:
    return list(legal_changes(solvers.inventory_of(state), screened(state).saturated_gens))


def _witness_moves(state: GridState) -> list[Change]:
    """The legal moves, less those that lower a generator already at its lower Q limit."""
    screen, inventory = solvers.screen_of(state), solvers.inventory_of(state)
    unlimited = screen.solve(q_limits=False)
    outputs_mva = screen.flow(unlimited, inventory).gen_mva if unlimited else {}
    floored = {i for i, power in outputs_mva.items() if power.imag < inventory.gens[i].min_q_mvar - LIMIT_SLACK}
    return [
        change
        for change in _legal(state)
        if not (
            change.quantity == "gen.vm_pu"
            and change.element_id in floored
            and change.value < inventory.gens[change.element_id].vm_pu
        )
    ]
