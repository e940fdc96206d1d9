"""Builds a plan in an operator's order: controls, ties, redispatch, and last and least, shedding."""

from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

from gridwright.errors import InputError
from gridwright.repair.control_search import as_steps, plan_controls
from gridwright.repair.diagnosis import Diagnosis
from gridwright.repair.dispatch import (
    SAFER_SOLUTIONS,
    SECURE,
    SOLUTION,
    VOLTAGES,
    Aim,
    dispatch,
    dropped_mw,
    even_cut,
)
from gridwright.repair.report import RepairOptions, is_in_band, is_secure
from gridwright.repair.scaled_network import Moves, OperatingPoint, ScaledNetwork, compile_network, fast_flow_solves
from gridwright.repair.starts import find_start, pandapower_solves
from gridwright.repair.steps import RepairStep, trying
from gridwright.repair.switching import close_ties

_ORDER = ("move_control", "close_tie", "redispatch", "curtail_generation", "shed_load", "set_start")


@dataclass(frozen=True)
class CheckedPlan:
    """Steps with which pandapower solves the network."""

    steps: list[RepairStep]
    results: dict[str, Any]  # pandapower's result tables
    is_secure: bool
    is_in_band: bool
    shed_mw: float
    curtailed_mw: float

    @property
    def dropped_mw(self) -> float:
        return self.shed_mw + self.curtailed_mw


@dataclass
class Planner:
    """Searches for the plan, without changing the diagnosed network's tables."""

    found: Diagnosis
    options: RepairOptions
    notes: list[str] = field(default_factory=list)
    secure_shed_mw: float | None = None

    def plan(self, by_agents: Moves) -> CheckedPlan | None:
        """Goes through the stages until one is enough. None if no plan lets pandapower solve the network."""
        found, net, locks = self.found, self.found.net, self.found.network.locks
        steps, solves = _controls(found.network, by_agents, found.nose)
        best = self._checked(steps) if solves else None
        if any(each.cause == "unknown" for each in found.findings):
            return best  # the data is likely at fault, and a new dispatch would only hide that
        is_asked = self.options.plan or self.options.shed_to_secure
        is_enough = best is not None and not is_asked and (found.is_mended or found.network.is_large)
        # Load that is picked up through one tie may overload its new feeder, so more ties are tried to share it.
        is_reconnected = any(each.cause == "island" for each in found.findings)
        if best and (best.is_secure or (is_enough and not is_reconnected)):
            return best
        with trying(net, steps):
            ties = close_ties(net, locks)
        if ties:
            with trying(net, ties):
                network = ScaledNetwork(net, locks)
            moves, solves = _controls(network, by_agents, network.find_nose({}))
            if (closed := self._checked(moves + ties) if solves else None) or not best:
                best, steps = closed, moves + ties
        return best if is_enough or (best and best.is_secure) else self._with_dispatch(steps, best)

    def _with_dispatch(self, steps: list[RepairStep], best: CheckedPlan | None) -> CheckedPlan | None:
        """Power is dropped only if nothing else gives a solution, or if the user asks for a secure network."""
        solve = cache(partial(self._dispatched, steps))
        try:
            # Each aim costs a large network seconds, and what must shed to solve must shed to be secure.
            is_hurried = self.found.network.is_large and not (best or self.options.shed_to_secure)
            solutions = filter(None, map(solve, (SOLUTION, *SAFER_SOLUTIONS)))
            if is_hurried and (least := next(solutions, None)) and least.dropped_mw:
                return least
            # Taps and shunts that were set for a heavy load can leave no secure point at a lighter one.
            fewer = [step for step in steps if step.column not in ("tap_pos", "step")]
            secure = self._dispatched(steps, SECURE, hasty=True) if fewer != steps else None
            secure = secure or self._dispatched(fewer, SECURE)
            if secure and secure.is_secure:
                self.secure_shed_mw = secure.dropped_mw or None
                if self.options.shed_to_secure or not secure.dropped_mw:
                    return secure
            in_band = None if best and best.is_in_band else solve(VOLTAGES)
            if in_band and (self.options.shed_to_secure or not in_band.dropped_mw):
                return in_band
            least = best or solve(SOLUTION)
            solving = [least] if least else map(solve, SAFER_SOLUTIONS)
            if plans := [each for each in (*solving, in_band, secure) if each]:
                return min(plans, key=lambda each: each.dropped_mw)
            why = "The OPF engine found no dispatch that pandapower solves"
        except InputError as error:
            why = f"The OPF engine does not take this network ({error})"
        if best:
            self.notes.append(f"{why}, so the plan has no redispatch.")
        elif best := self._evenly_cut(steps):
            self.notes.append(f"{why}, so all load and generation are cut evenly. A smaller cut may exist.")
        return best

    def _dispatched(self, steps: list[RepairStep], aim: Aim, hasty: bool = False) -> CheckedPlan | None:
        net = self.found.net
        with trying(net, steps):
            more = dispatch(net, self.found.network.locks, aim, hasty)
        return None if more is None else self._checked(_merged(net, steps, more))

    def _evenly_cut(self, steps: list[RepairStep]) -> CheckedPlan | None:
        net, locks = self.found.net, self.found.network.locks
        with trying(net, steps):
            nose = ScaledNetwork(net).find_nose({})
        shares = (0.995, 0.9, 0.7) if nose else ()
        factors = (share * min(float(nose.factors.max(initial=0)), 1) for share in shares if nose)
        return next(filter(None, (self._checked(steps + even_cut(net, locks, each)) for each in factors)), None)

    def _checked(self, steps: list[RepairStep]) -> CheckedPlan | None:
        net, network = self.found.net, self.found.network
        dropped, start = dropped_mw(net, steps), list[RepairStep]()
        stored = {name: table.copy() for name, table in net.items() if name.startswith("res_")}
        try:
            with trying(net, steps):
                # pandapower is slow to fail, so the fast power flow is asked first.
                if network.is_large and not network.start and not fast_flow_solves(compile_network(net)):
                    return None
                if not pandapower_solves(net):
                    if (options := find_start(net)) is None:
                        return None
                    start = options
                ordered = sorted(steps + start, key=lambda step: _ORDER.index(step.action))
                return CheckedPlan(
                    ordered, {name: net[name] for name in stored}, is_secure(net), is_in_band(net), *dropped
                )
        finally:
            net.update(stored)


def _controls(network: ScaledNetwork, by_agents: Moves, nose: OperatingPoint | None) -> tuple[list[RepairStep], bool]:
    """The moves, and whether the fast power flow solves with them."""
    if (plan := plan_controls(network, by_agents, nose)) is None:
        return [], False
    return as_steps(network, plan.moves, by_agents), network.sound_solver(plan.moves)(network.full) is not None


def _merged(net: Any, earlier: list[RepairStep], later: list[RepairStep]) -> list[RepairStep]:
    """One step for each setpoint, from its value in the file."""
    moved = {index for step in later if step.column == "vm_pu" for index in step.ids}
    by_agents = {index for step in earlier if step.column == "vm_pu" and step.by != "search" for index in step.ids}
    steps = [step for step in earlier if not (step.column == "vm_pu" and moved.issuperset(step.ids))]
    for step in later:
        if step.column == "vm_pu":
            old = RepairStep.on(net, step.action, step.table, step.ids, step.column).old
            step = replace(step, old=old, by="both" if by_agents.intersection(step.ids) else "search")
        if step.old != step.new or step.new is None:
            steps.append(step)
    return steps
