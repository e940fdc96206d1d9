"""From a diagnosis to a plan that pandapower has checked, and the repaired file."""

from typing import Any

import numpy as np

from gridwright.grid.controls import SECURE_BAND_PU
from gridwright.grid.injectors import power_mva
from gridwright.grid.network_file import load_whole_net
from gridwright.grid.state import Network
from gridwright.tasks.restore.repair import planning, stress
from gridwright.tasks.restore.repair.bench import MAX_LOADABILITY, Bench, Moves, Point
from gridwright.tasks.restore.repair.breaches import find_breaches
from gridwright.tasks.restore.repair.diagnosis import Diagnosis
from gridwright.tasks.restore.repair.planning import Plan
from gridwright.tasks.restore.repair.report import Repair, Wishes
from gridwright.tasks.restore.repair.starts import find_start, plainly_solves
from gridwright.tasks.restore.repair.steps import Step


def wants_plan(found: Diagnosis, wishes: Wishes) -> bool:
    return bool(found.findings) or wishes.plan or wishes.shed_to_secure


def repair(found: Diagnosis, wishes: Wishes, by_agents: Moves) -> tuple[Repair, Any]:
    """The report, and the repaired net with its results, or None if nothing made it solve.

    The search starts from the agents' moves, if there are any, adds what they left undone and trims what is not needed.
    """
    bench, nose, net, notes = found.bench, found.nose, found.net, list(found.notes)
    plan = _first_plan(bench, by_agents, nose) if wants_plan(found, wishes) else None
    secure_plan = None
    if plan and bench.excursion_pu(plan.point.solution) and (wishes.shed_to_secure or not bench.is_slow):
        secure_plan = planning.plan_to_secure(bench, plan)
    if wishes.shed_to_secure:
        plan = secure_plan or plan
    steps = planning.as_steps(bench, plan, by_agents) if plan else []
    for step in steps:
        step.apply(net)
    restored = (found.is_mended and not steps) or (plan is not None and plainly_solves(net))
    if plan and not restored and (options := find_start(net)) is not None:
        for step in options:
            step.apply(net)
        steps, restored = steps + options, True
    if bench.grid.unmodelled:
        notes.append(f"It has {bench.grid.unmodelled}, so pandapower made every solve, and the search was narrower.")
    loadability = float(nose.factors.max()) if nose and len(nose.factors) else None
    if loadability and loadability >= MAX_LOADABILITY:
        notes.append(f"Loadability is not searched beyond {MAX_LOADABILITY:g}.")
    vm_pu = net.res_bus.vm_pu.dropna() if restored else None
    shed_mw, curtailed_mw = planning.cut_mw(bench, plan) if plan and restored else (0.0, 0.0)
    at_nose = nose if loadability and loadability < MAX_LOADABILITY else None
    report = Repair(
        solves=not found.findings,
        cause=found.findings[0].cause if found.findings else None,
        findings=found.findings,
        loadability=float(f"{loadability:.4g}") if loadability else None,
        weak_buses=stress.weak_buses(bench, at_nose) if at_nose else [],
        saturated_gens=stress.saturated_gens(bench, at_nose) if at_nose else [],
        plan=found.steps + steps if restored else [],
        restored=restored,
        secure=vm_pu is not None and bool(np.all(np.abs(vm_pu - vm_pu.clip(*SECURE_BAND_PU)) <= 1e-9)),
        min_vm_pu=None if vm_pu is None else float(vm_pu.min()),
        max_vm_pu=None if vm_pu is None else float(vm_pu.max()),
        shed_mw=shed_mw + _stranded_mw(net, found.steps) * restored,
        curtailed_mw=curtailed_mw,
        secure_shed_mw=sum(planning.cut_mw(bench, secure_plan)) if secure_plan else None,
        violations=find_breaches(net) if restored else [],
        notes=notes,
    )
    return report, net if restored else None


def as_checked_json(net: Any, source: str) -> str | None:
    """The file's text, or None if what pandapower reads back from it does not solve."""
    import pandapower

    text: str = pandapower.to_json(net)
    return text if plainly_solves(load_whole_net(Network.from_text(text, source))) else None


def _first_plan(bench: Bench, moves: Moves, nose: Point | None) -> Plan | None:
    if moves and (moved_nose := stress.find_nose(bench, moves)):
        return planning.plan_to_solve(bench, moves, moved_nose)
    if start := nose or bench.rebalanced(bench.solver({})):
        return planning.plan_to_solve(bench, {}, start)
    neutral = planning.neutral_moves(bench)
    start = stress.find_nose(bench, neutral) if neutral and not bench.is_large else None
    return planning.plan_to_solve(bench, neutral, start) if start else None


def _stranded_mw(net: Any, steps: list[Step]) -> float:
    stranded = (step for step in steps if step.action == "shed_load")
    return sum(float(np.real(power_mva(s.table, net[s.table].loc[list(s.ids)]).sum())) for s in stranded)
