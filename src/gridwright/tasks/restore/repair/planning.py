"""Puts moves and cuts together into a plan, and words it as steps."""

from itertools import islice
from typing import NamedTuple

import numpy as np

from gridwright.tasks.restore.repair.bench import Bench, Moves, Point
from gridwright.tasks.restore.repair.moves import mend_voltages, raise_loadability, shorten
from gridwright.tasks.restore.repair.shedding import shed_to_secure, shed_to_solve
from gridwright.tasks.restore.repair.steps import Action, Step

MOVES_BESIDE_A_CUT = 8
MOVES_SHORT_OF_SECURE = 10


class Plan(NamedTuple):
    moves: Moves
    point: Point


def plan_to_solve(bench: Bench, moves: Moves, nose: Point) -> Plan:
    """Controls alone if they can do it, and otherwise the most useful of them and a cut."""
    if solution := bench.solver(moves)(bench.full):
        return _polished(bench, moves, Point(bench.full, solution))
    is_uniform = np.ptp(nose.factors) == 0
    few, few_nose = (
        raise_loadability(bench, moves, nose, len(moves) + MOVES_BESIDE_A_CUT) if is_uniform else (moves, nose)
    )
    # More moves are tried only where the first few went a good part of the way.
    is_promising = is_uniform and few_nose.factors.max() - nose.factors.max() > (1 - nose.factors.max()) / 4
    many = raise_loadability(bench, few, few_nose)[0] if is_promising else few
    if solution := bench.solver(many)(bench.full):
        return _polished(bench, many, Point(bench.full, solution))
    few_nose = Point(few_nose.factors.clip(max=1), few_nose.solution)
    return _polished(bench, few, shed_to_solve(bench, few, few_nose))


def plan_to_secure(bench: Bench, plan: Plan) -> Plan | None:
    """The plan with as much more cut as secure voltages need, if any cut was found that gives them."""
    moves, point = plan
    for _ in range(3):
        if not (cut := shed_to_secure(bench, moves, point)):
            return None
        moves, point = mend_voltages(bench, moves, cut)
        if not bench.excursion_pu(point.solution):
            return Plan(*shorten(bench, moves, point))
    return None


def neutral_moves(bench: Bench) -> Moves:
    """Shunts off and every other control in the middle of its range."""
    return {
        key: control.positions[0 if key[0] == "shunt.step" else len(control.positions) // 2]
        for key, control in bench.controls.items()
    }


def cut_mw(bench: Bench, plan: Plan) -> tuple[float, float]:
    """The load that is shed, and the generation that is curtailed."""
    dropped_mw = np.abs(bench.injectors.demand_pu.real) * (1 - plan.point.factors) * bench.grid.base_mva
    return float(dropped_mw[bench.injectors.is_load].sum()), float(dropped_mw[~bench.injectors.is_load].sum())


def as_steps(bench: Bench, plan: Plan, by_agents: Moves) -> list[Step]:
    net, injectors, steps = bench.grid.net, bench.injectors, []
    for key, to in plan.moves.items():
        control, (table, column) = bench.controls[key], key[0].split(".")
        by = "search" if key not in by_agents else "agents" if by_agents[key] == to else "both"
        reason = f"its range is {control.positions[0]:g} to {control.positions[-1]:g}"
        new = to if column == "vm_pu" or not to.is_integer() else int(to)
        if to != control.setting:
            steps.append(
                Step.on(net, "move_control", table, control.element_ids, column, new=new, reason=reason, by=by)
            )
    groups: dict[tuple[bool, str, float], list[int]] = {}
    for row in np.flatnonzero(plan.point.factors < 1).tolist():
        key_of_row = bool(injectors.is_load[row]), str(injectors.tables[row]), float(plan.point.factors[row])
        groups.setdefault(key_of_row, []).append(row)
    for (is_load, table, factor), rows in sorted(groups.items(), key=lambda group: (not group[0][0], group[0][1:])):
        action: Action = "shed_load" if is_load else "curtail_generation"
        dropped_mw = np.abs(injectors.demand_pu.real[rows]).sum() * (1 - factor) * bench.grid.base_mva
        reason = f"{'sheds' if is_load else 'curtails'} {dropped_mw:.4g} MW"
        steps.append(Step.on(net, action, table, injectors.ids[rows].tolist(), "scaling", factor=factor, reason=reason))
    return steps


def _polished(bench: Bench, moves: Moves, point: Point) -> Plan:
    mended, end = mend_voltages(bench, moves, point)
    # A long tail of small moves is worth its length only if it ends in secure voltages.
    first = dict(islice(mended.items(), max(MOVES_SHORT_OF_SECURE, len(moves))))
    if len(first) < len(mended) and bench.excursion_pu(end.solution):
        solution = bench.solver(first)(point.factors)
        if solution and bench.excursion_pu(solution) <= bench.excursion_pu(point.solution):
            mended, end = first, Point(point.factors, solution)
    return Plan(*shorten(bench, mended, end))
