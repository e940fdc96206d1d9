"""Solves a grid state and checks it against the three goals. These functions run in workers."""

from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import Any, Literal

from gridwright.grid import solvers
from gridwright.grid.controls import SECURE_BAND_PU
from gridwright.grid.flow import LIMIT_TOLERANCE_MVA, TOLERANCES_MVA, Flow, Violation, violations
from gridwright.grid.inventory import Inventory
from gridwright.grid.loadability import CollapsePoint, collapse_point, find_nose
from gridwright.grid.reference_power_flow import LOCKED_OPTIONS
from gridwright.grid.state import GridState

Goal = Literal["restorebench", "stable", "secure"]

SLOTS = 10
QUALITY_BAND_PU = (0.95, 1.05)
SAME_VOLTAGE_PU = 1e-6
_BUSES_NAMED = 5


@dataclass(frozen=True)
class Assessment:
    """A state's power flow, the limits that it breaks, and its distance from collapse."""

    flow: Flow | None  # None if the state diverges
    violations: tuple[Violation, ...]
    fast_flow_agrees: bool
    diagnosis: CollapsePoint
    # In the state's own flow or, if it diverges, at the nose.
    gens_at_max_q: tuple[int, ...] = ()
    gens_at_min_q: tuple[int, ...] = ()

    @property
    def stable(self) -> bool:
        return self.meets("stable")

    @property
    def secure(self) -> bool:
        return self.meets("secure")

    @property
    def min_vm_pu(self) -> float | None:
        return min(self.flow.energised_vm_pu.values()) if self.flow else None

    @property
    def overstress(self) -> float | None:
        return 0.0 if self.flow else self.diagnosis.overstress

    @property
    def saturated_gens(self) -> tuple[int, ...]:
        """The generators that may not be raised: none, once the state converges."""
        return () if self.flow else self.diagnosis.gens_at_q_limit

    def meets(self, goal: Goal) -> bool:
        return self.flow is not None and not self.shortfalls(goal)

    def shortfalls(self, goal: Goal) -> list[Violation]:
        """Why a converged state misses the goal."""
        found = list(self.violations)
        if self.flow and goal != "restorebench" and not self.fast_flow_agrees:
            found.append(Violation("NOT_STABLE", "the solution is reached only after a failed Newton pass"))
        if self.flow and goal == "secure" and (outside := self.flow.outside_vm_pu(SECURE_BAND_PU)):
            vm_pu, (low, high) = self.flow.energised_vm_pu.values(), SECURE_BAND_PU
            span = f"voltages span {min(vm_pu):.4f}..{max(vm_pu):.4f} pu, outside {low:.2f}..{high:.2f}"
            named = ", ".join(f"{bus} ({vm:.4f})" for bus, vm in list(outside.items())[:_BUSES_NAMED])
            more = f" and {len(outside) - _BUSES_NAMED} more" if len(outside) > _BUSES_NAMED else ""
            found.append(Violation("BUS_VOLTAGE", f"{span} at bus {named}{more}"))
        return found

    def quality(self) -> dict[str, Any] | None:
        """Voltage quality in RestoreBench's form. It is reported, and is no part of any goal."""
        if not self.flow:
            return None
        vm_pu, (low, high) = self.flow.energised_vm_pu, QUALITY_BAND_PU
        symptoms = [
            {"type": kind, "element_id": bus, "value": vm, "threshold": threshold}
            for bus, vm in vm_pu.items()
            for kind, threshold, beyond_pu in (("V_LOW", low, low - vm), ("V_HIGH", high, vm - high))
            if beyond_pu > 1e-9  # a generator held at the band's edge is inside it
        ]
        worst_bus = max(vm_pu, key=lambda bus: abs(vm_pu[bus] - 1))
        return {
            "clean": not symptoms,
            "n_buses": len(vm_pu),
            "n_buses_out_of_band": len(symptoms),
            "worst_vm_pu": vm_pu[worst_bus],
            "worst_vm_bus": worst_bus,
            "symptoms": symptoms,
        }


def assess_fast(state: GridState) -> Assessment:
    """Assesses a state with the fast power flow. This serves previews and diagnostics, and never decides a success."""
    power_flow, inventory = solvers.fast_power_flow_of(state), solvers.inventory_of(state)
    solution = power_flow.solve()
    flow = power_flow.flow(solution, inventory) if solution else None
    found = tuple(violations(flow, inventory)) if flow else ()
    nose = find_nose(power_flow)
    at_limits = _gens_at_limits(flow or (power_flow.flow(nose, inventory) if nose else None), inventory)
    return Assessment(flow, found, True, collapse_point(power_flow, nose), *at_limits)


def assess_with_reference(state: GridState, goal: Goal) -> Assessment:
    """Assesses a state for the verdict. If it converges, the flow is always pandapower's."""
    advice = assess_fast(state)
    if advice.flow is None and goal != "restorebench":
        return advice
    flow = solvers.probe(state)
    if flow is None:
        return replace(advice, flow=None, violations=(), fast_flow_agrees=False)
    agrees = advice.flow is not None and all(
        abs(vm - advice.flow.vm_pu[bus]) <= SAME_VOLTAGE_PU for bus, vm in flow.energised_vm_pu.items()
    )
    inventory = solvers.inventory_of(state)
    found = tuple(violations(flow, inventory))
    return Assessment(flow, found, agrees, advice.diagnosis, *_gens_at_limits(flow, inventory))


def _gens_at_limits(flow: Flow | None, inventory: Inventory) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The generators at their upper Q limit, and those at their lower."""
    q_mvar = {index: power.imag for index, power in flow.gen_mva.items()} if flow else {}
    return (
        tuple(index for index, q in q_mvar.items() if q >= inventory.gens[index].max_q_mvar - LIMIT_TOLERANCE_MVA),
        tuple(index for index, q in q_mvar.items() if q <= inventory.gens[index].min_q_mvar + LIMIT_TOLERANCE_MVA),
    )


def solver_settings() -> dict[str, Any]:
    return LOCKED_OPTIONS | {"tolerance_mva": TOLERANCES_MVA[0], "retry_tolerance_mva": TOLERANCES_MVA[1]}


def solver_stamp() -> str:
    packages = ", ".join(f"{name} {version(name)}" for name in ("pandapower", "lightsim2grid"))
    return f"{packages}; " + " ".join(f"{name}={value}" for name, value in solver_settings().items())
