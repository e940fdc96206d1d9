"""Looks for the cause in order: connections, data, the start, and last the physics."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gridwright.errors import InputError
from gridwright.grid.screen import Solution
from gridwright.tasks.restore.repair import stress
from gridwright.tasks.restore.repair.bad_data import blame
from gridwright.tasks.restore.repair.bench import LARGE_NODES, Bench, Point, bench_for, screen_solves
from gridwright.tasks.restore.repair.checks import check_tables
from gridwright.tasks.restore.repair.connections import reconnect
from gridwright.tasks.restore.repair.report import Finding
from gridwright.tasks.restore.repair.starts import find_start, model_only, plainly_solves
from gridwright.tasks.restore.repair.steps import OPTIONS, Step, trying


@dataclass
class Diagnosis:
    """`net` has `steps` made."""

    net: Any
    bench: Bench
    nose: Point | None
    findings: list[Finding]
    steps: list[Step]
    is_mended: bool  # plain pandapower solves `net`, and its results are there
    notes: list[str] = field(default_factory=list)


def diagnose(net: Any, source: str) -> Diagnosis:
    """Edits `net` as it goes."""
    check_tables(net, source)
    net[OPTIONS] = dict(net[OPTIONS]) if isinstance(net.get(OPTIONS), dict) else {}
    notes = _notes(net)
    finding, steps = reconnect(net)
    findings = [finding] if finding else []
    bench = bench_for(net)
    # A failing power flow of a large network takes pandapower many times as long as all the rest.
    is_worth_asking = len(net.bus) <= LARGE_NODES or bool(model_only(net)) or screen_solves(bench)
    if not (is_mended := is_worth_asking and plainly_solves(net)):
        with trying(net, model_only(net)):
            corrections, suffice = blame(net)
        steps += _made(net, corrections)
        bench = bench_for(net) if corrections else bench
        if corrections and suffice:
            findings.append(Finding("bad_data", f"It solves once this is corrected: {_listed(corrections)}."))
            is_mended = plainly_solves(net)
    if bench is None:
        raise InputError(f"{source}: pandapower cannot build a power flow from it: {_fault(net)}")
    if is_mended and not screen_solves(bench):
        _start_from_results(bench, net)
    nose = stress.find_nose(bench, {})
    if not is_mended:
        is_solvable = nose is not None and (
            nose.factors.min(initial=1) >= 1 or stress.is_reached_by_stages(bench, nose)
        )
        if is_solvable and (options := find_start(net)) is not None:
            findings.append(Finding("bad_start", "A solution exists, and pandapower misses it from where it starts."))
            steps, is_mended = steps + _made(net, options), True
            if not screen_solves(bench):
                nose = stress.find_nose(_start_from_results(bench, net), {})
        elif nose or bench.solver({}, q_limits=False)(bench.full) or bench.rebalanced(bench.solver({})):
            findings.append(stress.explain(bench, nose))
        else:
            findings.append(Finding("unknown", "It solves at no load level, and no value was found to blame."))
        if not is_mended and corrections and not suffice:
            findings.append(Finding("bad_data", f"This must be corrected too: {_listed(corrections)}."))
    return Diagnosis(net, bench, nose, findings, steps, is_mended, notes)


def _made(net: Any, steps: list[Step]) -> list[Step]:
    for step in steps:
        step.apply(net)
    return steps


def _listed(steps: list[Step]) -> str:
    return "; ".join(dict.fromkeys(f"{step.table} {step.column} ({step.reason})" for step in steps))


def _notes(net: Any) -> list[str]:
    notes = []
    if "in_service" in net.controller and net.controller.in_service.any():
        notes.append("Its controllers are kept and were not run. Running them may undo the plan's moves.")
    stored_pu = net.res_bus.vm_pu.dropna()
    if not stored_pu.between(0.5, 1.5).all() and net[OPTIONS].get("init") != "results":
        notes.append('Its stored results hold voltages far from 1 pu, so init="results" would be a bad start.')
    return notes


def _fault(net: Any) -> str:
    try:
        Bench(net)
    except Exception as error:
        return repr(error)
    return "no reason was given"


def _start_from_results(bench: Bench, net: Any) -> Bench:
    """For a network that the DC start does not suit."""
    v_pu = np.array(net._ppc["internal"]["V"])
    if len(v_pu) == bench.grid.n_nodes:
        bench.start = {"near": Solution(v_pu, np.zeros_like(v_pu), bench.grid.is_pv, 1.0, 0, 0.0)}
    return bench
