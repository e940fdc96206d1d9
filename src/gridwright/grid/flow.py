"""The result of a power flow, from either solver, and the limits that it must respect."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from gridwright.grid.inventory import GenRecord, Inventory, Slack

MAX_ITERATIONS = 30
TOLERANCES_MVA = (1e-8, 1e-6)  # the second is tried only if the first fails
LIMIT_TOLERANCE_MVA = 1e-3  # the MW or Mvar by which a limit may be passed


@dataclass(frozen=True)
class Flow:
    """A converged power flow, by element id."""

    vm_pu: Mapping[int, float]  # by bus; NaN where no slack is reached
    gen_mva: Mapping[int, complex]
    slack_mva: Mapping[int, complex]
    iterations: int
    tolerance_mva: float

    @property
    def energised_vm_pu(self) -> dict[int, float]:
        return {bus: vm for bus, vm in self.vm_pu.items() if not math.isnan(vm)}

    def outside_vm_pu(self, band_pu: tuple[float, float]) -> dict[int, float]:
        """The voltages outside a band, by bus, the furthest first."""
        low, high = band_pu
        outside = [(bus, vm) for bus, vm in self.vm_pu.items() if vm < low or vm > high]
        return dict(sorted(outside, key=lambda pair: min(pair[1] - low, high - pair[1])))

    def excursion_pu(self, band_pu: tuple[float, float]) -> float:
        """The summed distance of the bus voltages from a band."""
        low, high = band_pu
        return sum((max(low - vm, vm - high) for vm in self.vm_pu.values() if vm < low or vm > high), 0.0)


class Violation(NamedTuple):
    code: str
    detail: str
    excess_mva: float = 0.0  # how far a P or Q limit is passed, in MW or Mvar

    def __str__(self) -> str:
        return f"{self.code}: {self.detail}"


def violations(flow: Flow, inventory: Inventory) -> list[Violation]:
    """Why a converged state is not feasible. Bus voltages are not judged here."""
    found = [
        *_outside_limits("GEN", inventory.gens, flow.gen_mva),
        *_outside_limits("EXT_GRID", inventory.slacks, flow.slack_mva),
    ]
    energised = flow.energised_vm_pu
    if dark := sorted(inventory.bus_kv.keys() - energised.keys()):
        found.append(Violation("DISCONNECTED", f"buses {dark} reach no slack"))
    if unserved := [index for index, load in inventory.loads.items() if load.bus not in energised]:
        found.append(Violation("LOAD_UNENERGIZED", f"loads {unserved} reach no slack"))
    return found


def _outside_limits(
    kind: str, units: Mapping[int, GenRecord | Slack], output_mva: Mapping[int, complex]
) -> Iterator[Violation]:
    for index, unit in units.items():
        if (power := output_mva.get(index)) is None:
            continue
        for axis, value, low, high, unit_name in (
            ("P", power.real, unit.min_p_mw, unit.max_p_mw, "MW"),
            ("Q", power.imag, unit.min_q_mvar, unit.max_q_mvar, "Mvar"),
        ):
            # A NaN bound compares false, and so is ignored.
            if value < low - LIMIT_TOLERANCE_MVA or value > high + LIMIT_TOLERANCE_MVA:
                excess, side = (value - high, "above") if value > high else (low - value, "below")
                gives = f"{kind.lower()} {index} gives {value:.3f} {unit_name}, outside {low:g}..{high:g}"
                yield Violation(f"{kind}_{axis}_LIMIT", f"{gives}: {excess:.3f} {unit_name} {side} its limit", excess)
