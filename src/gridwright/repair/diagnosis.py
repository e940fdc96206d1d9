"""Looks for the cause in order: connections, data, the start, and last the physics."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gridwright.errors import InputError
from gridwright.grid.controls import SECURE_BAND_PU
from gridwright.grid.fast_power_flow import Solution
from gridwright.repair import stress
from gridwright.repair.bad_data import plausible_corrections
from gridwright.repair.checks import check_tables
from gridwright.repair.report import CandidateFix, NetworkFault, Repair
from gridwright.repair.scaled_network import (
    LARGE_NODES,
    OperatingPoint,
    ScaledNetwork,
    compile_network,
    fast_flow_solves,
)
from gridwright.repair.starts import SOUND_VM_PU, find_start, model_only, pandapower_solves
from gridwright.repair.steps import OPTIONS, Locks, RepairStep, apply_steps, trying
from gridwright.repair.switching import reconnect
from gridwright.repair.wrong_units import odd_values

# A start that ends this far below the default start's lowest voltage has found the lower of two solutions.
_LOWER_SOLUTION_PU = 0.05


@dataclass
class Diagnosis:
    """What is wrong with a network. `steps` are the corrections that have already been made to `net`."""

    net: Any
    network: ScaledNetwork
    nose: OperatingPoint | None
    findings: list[NetworkFault]
    steps: list[RepairStep]
    is_mended: bool  # plain pandapower solves `net`, and its results are there
    notes: list[str]
    candidates: list[CandidateFix]


def diagnose(net: Any, source: str, lock: Iterable[str] = (), pick: int | None = None) -> Diagnosis | Repair:
    """Edits `net` as it goes. `pick` is the number of a candidate, from 1.

    If the user has yet to pick one, there is nothing to plan, and the result is the finished report.
    """
    check_tables(net, source)
    net[OPTIONS] = dict(net[OPTIONS]) if isinstance(net.get(OPTIONS), dict) else {}
    notes, locks = _notes(net), Locks.parse(net, lock)
    finding, steps = reconnect(net, locks)
    findings = [finding] if finding else []
    network = compile_network(net, locks)
    solution = network.solve_as_given() if network else None
    # A failing power flow of a large network takes pandapower many times as long as all the rest.
    is_worth_asking = len(net.bus) <= LARGE_NODES or bool(model_only(net)) or solution is not None
    lowest_pu, candidates = _lowest_believed_pu(network, solution), []
    if not (is_mended := is_worth_asking and pandapower_solves(net, lowest_pu)):
        with trying(net, model_only(net)):
            candidates = plausible_corrections(net, locks)
    if added := [step for step in steps if step.is_guess]:  # a source that the file does not have
        evidence = [step.reason for step in added]
        candidates = [
            replace(each, steps=added + each.steps, evidence=evidence + each.evidence)
            for each in candidates or [CandidateFix([], [])]
        ]
    if pick is not None and not 1 <= pick <= len(candidates):
        raise InputError(f"--pick {pick}: {source} has {len(candidates)} candidates. Run without --pick to see them.")
    if pick is None and (doubt := _doubt(candidates)):
        findings.append(NetworkFault("bad_data", doubt))
        return Repair(cause=findings[0].cause, findings=findings, notes=notes, candidates=candidates, needs_pick=True)
    if corrections := apply_steps(net, candidates[(pick or 1) - 1].steps[len(added) :] if candidates else []):
        steps, network = steps + corrections, compile_network(net, locks)
        is_mended = (len(net.bus) <= LARGE_NODES or fast_flow_solves(network)) and pandapower_solves(net)
    if network is None:
        raise InputError(f"{source}: pandapower cannot build a power flow from it: {_why_uncompiled(net)}")
    if corrections:
        effect = (
            "It solves once this is corrected" if is_mended or fast_flow_solves(network) else "This must be corrected"
        )
        findings.append(NetworkFault("bad_data", f"{effect}: {_listed(corrections)}."))
    if is_mended and not fast_flow_solves(network):
        _start_from_results(network, net)
    nose = network.find_nose({})
    if not is_mended:
        is_solvable = nose is not None and (fast_flow_solves(network) or stress.is_reached_by_stages(network, nose))
        if is_solvable and (options := find_start(net, lowest_pu)) is not None:
            detail = "A solution exists, and pandapower misses it from where it starts."
            findings.append(NetworkFault("bad_start", detail))
            steps, is_mended = steps + apply_steps(net, options), True
            if not fast_flow_solves(network):
                nose = _start_from_results(network, net).find_nose({})
        elif nose or network.solve_as_given(q_limits=False) or network.rebalanced(network.sound_solver({})):
            findings.append(stress.explain(network, nose))
        else:
            findings.append(NetworkFault("unknown", "It solves at no load level, and no value was found to blame."))
    notes += [f"Check this value, which was left as it is. {each}." for each in odd_values(net)]
    return Diagnosis(net, network, nose, findings, steps, is_mended, notes, candidates)


def _doubt(candidates: list[CandidateFix]) -> str | None:
    """Why the user must pick a candidate, or None if there is nothing to decide."""
    if len(candidates) > 1:
        return f"{len(candidates)} explanations are plausible, and the file does not say which is right."
    if guesses := [step for each in candidates for step in each.steps if step.is_guess]:
        return f"The file does not give the right value for {_listed(guesses)}, so the candidate uses a stand-in."
    return None


def _lowest_believed_pu(network: ScaledNetwork | None, from_default_start: Solution | None) -> float:
    if network is None or from_default_start is None:
        return SOUND_VM_PU[0]
    lowest_pu = np.abs(from_default_start.v_pu[network.is_bus]).min(initial=SECURE_BAND_PU[0])
    return max(float(lowest_pu) - _LOWER_SOLUTION_PU, SOUND_VM_PU[0])


def _listed(steps: list[RepairStep]) -> str:
    return "; ".join(dict.fromkeys(f"{step.table} {step.column} ({step.reason})" for step in steps))


def _notes(net: Any) -> list[str]:
    notes = []
    if "in_service" in net.controller and net.controller.in_service.any():
        notes.append("Its controllers are kept and were not run. Running them may undo the plan's moves.")
    stored_pu = net.res_bus.vm_pu.dropna()
    if not stored_pu.between(0.5, 1.5).all() and net[OPTIONS].get("init") != "results":
        notes.append('Its stored results hold voltages far from 1 pu, so init="results" would be a bad start.')
    return notes


def _why_uncompiled(net: Any) -> str:
    try:
        ScaledNetwork(net)
    except Exception as error:
        return repr(error)
    return "no reason was given"


def _start_from_results(network: ScaledNetwork, net: Any) -> ScaledNetwork:
    """Makes the fast power flow start from pandapower's solution, for a network on which the DC start fails."""
    v_pu = np.array(net._ppc["internal"]["V"])
    if len(v_pu) == network.grid.n_nodes:
        network.start = {"near": Solution(v_pu, np.zeros_like(v_pu), network.grid.is_pv, 1.0, 0, 0.0)}
    return network
