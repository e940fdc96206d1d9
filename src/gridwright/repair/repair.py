"""Turns a diagnosis into a plan, a report and the repaired file."""

from typing import Any

import numpy as np

from gridwright.grid import loadability
from gridwright.grid.injectors import power_mva
from gridwright.grid.network_file import load_whole_net
from gridwright.grid.state import Network
from gridwright.repair import stress
from gridwright.repair.control_search import as_steps, plan_controls
from gridwright.repair.diagnosis import Diagnosis
from gridwright.repair.planning import Planner
from gridwright.repair.report import Repair, RepairOptions, find_breaches, is_secure
from gridwright.repair.scaled_network import MAX_LOADABILITY, Moves, ScaledNetwork, compile_network
from gridwright.repair.starts import pandapower_solves
from gridwright.repair.steps import RepairStep, apply_steps, trying


def wants_plan(found: Diagnosis, options: RepairOptions) -> bool:
    """Whether to plan. A network that solves once its data or start is corrected is left alone unless asked."""
    is_disturbed = any(each.cause not in ("bad_data", "bad_start") for each in found.findings)
    return is_disturbed or not found.is_mended or options.plan or options.shed_to_secure


def repair(found: Diagnosis, options: RepairOptions, by_agents: Moves) -> tuple[Repair, Any]:
    """The report, and the repaired net with its results, or None if nothing made it solve.

    The search starts from the agents' moves, if there are any, adds what they left undone and trims what is not needed.
    """
    network, nose, net, planner = found.network, found.nose, found.net, Planner(found, options)
    is_wanted = wants_plan(found, options) and not (found.is_mended and is_secure(net))
    notes = found.notes + (_untyped_taps(found) if is_wanted else [])
    if plan := planner.plan(by_agents) if is_wanted else None:
        apply_steps(net, plan.steps)
        net.update(plan.results)
    restored = found.is_mended or plan is not None
    if network.grid.unmodelled:
        notes.append(f"It has {network.grid.unmodelled}, so pandapower made every solve, and the search was narrower.")
    factor = float(nose.factors.max()) if nose and len(nose.factors) else None
    if factor and factor >= MAX_LOADABILITY:
        notes.append(f"Loadability is not searched beyond {MAX_LOADABILITY:g}.")
    vm_pu = net.res_bus.vm_pu.dropna() if restored else None
    at_nose = nose if factor and factor < MAX_LOADABILITY else None
    report = Repair(
        solves=not found.findings,
        cause=found.findings[0].cause if found.findings else None,
        findings=found.findings,
        loadability=float(f"{factor:.4g}") if factor else None,
        weak_buses=stress.weak_buses(network, at_nose) if at_nose else [],
        saturated_gens=stress.saturated_gens(network, at_nose) if at_nose else [],
        plan=found.steps + (plan.steps if plan else []) if restored else [],
        restored=restored,
        secure=restored and is_secure(net),
        min_vm_pu=None if vm_pu is None else float(vm_pu.min()),
        max_vm_pu=None if vm_pu is None else float(vm_pu.max()),
        shed_mw=(plan.shed_mw if plan else 0.0) + _stranded_mw(net, found.steps) * restored,
        curtailed_mw=plan.curtailed_mw if plan else 0.0,
        secure_shed_mw=planner.secure_shed_mw,
        violations=find_breaches(net) if restored else [],
        notes=notes + planner.notes,
        candidates=found.candidates,
        load_only_loadability=_load_only_loadability(network),
    )
    return report, net if restored else None


def as_checked_json(net: Any, source: str) -> str | None:
    """The file's text, or None if what pandapower reads back from it does not solve."""
    import pandapower

    text: str = pandapower.to_json(net)
    return text if pandapower_solves(load_whole_net(Network.from_text(text, source))) else None


def _load_only_loadability(network: ScaledNetwork) -> float | None:
    found = None if network.is_slow else loadability.find_nose(network.power_flow)
    return float(f"{found.load_scale:.4g}") if found and found.load_scale < loadability.MAX_LOADABILITY else None


def _untyped_taps(found: Diagnosis) -> list[str]:
    """pandapower ignores a tap that has a range and no type. This says what such taps could do."""
    net, typed = found.net, []
    for table in ("trafo", "trafo3w"):
        rows = net[table].reindex(columns=["tap_changer_type", "tap_dependency_table"])
        is_untyped = rows.tap_changer_type.isna() & ~rows.tap_dependency_table.isin([True]) & net[table].in_service
        if len(ids := rows.index[is_untyped & (net[table].tap_min < net[table].tap_max) & net[table].tap_pos.notna()]):
            typed.append(RepairStep.on(net, "correct_data", table, ids, "tap_changer_type", new="Ratio"))
    if not typed:
        return []
    names = " and ".join(step.elements for step in typed)
    note = f"The taps of {names} have a range but no tap_changer_type, so pandapower ignores them and they stay fixed."
    with trying(net, typed):
        network = None if found.network.is_large else compile_network(net, found.network.locks)
    if not (network and (plan := plan_controls(network, {}, network.find_nose({})))):
        return [note]
    taps = "; ".join(str(step) for step in as_steps(network, plan.moves, {}) if step.column == "tap_pos")
    vm_pu = np.abs(plan.point.solution.v_pu[network.is_bus])
    span = f"the voltages would span {vm_pu.min():.3f} to {vm_pu.max():.3f} pu"
    outcome = span if plan.point.factors.min(initial=1) >= 1 else "controls alone would still not solve it"
    return [f'{note} With the type "Ratio", {outcome} ({taps or "none would move"}).']


def _stranded_mw(net: Any, steps: list[RepairStep]) -> float:
    stranded = (step for step in steps if step.action == "shed_load")
    return sum(float(np.real(power_mva(s.table, net[s.table].loc[list(s.ids)]).sum())) for s in stranded)
