"""The reference solver."""

import cmath
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from gridwright.tasks.three_bus.network import BASE_MVA, ThreeBusNetwork

TOLERANCE = 1e-4  # on each change of magnitude, in pu, and of angle, in radians
MAX_ITERATIONS = 50
EXACT_TOLERANCE = 1e-12
_EXACT_ITERATIONS = 2000


class Voltages(NamedTuple):
    v2_pu: complex
    v3_pu: complex


FLAT_START = Voltages(1 + 0j, 1 + 0j)


@dataclass(frozen=True)
class Equations:
    """A network in per unit. `y12` is the line's admittance, so the bus admittance matrix holds its negative."""

    v1: complex
    y12: complex
    y13: complex
    y23: complex
    s2: complex  # injected, so a load is negative
    s3: complex

    @classmethod
    def of(cls, network: ThreeBusNetwork) -> "Equations":
        def admittance(*ends: int) -> complex:
            return sum((1 / line.z_pu for line in network.lines if {line.from_bus, line.to_bus} == {*ends}), 0j)

        s2, s3 = (-network.load_mva(bus) / BASE_MVA for bus in (2, 3))
        return cls(network.slack_vm_pu, admittance(1, 2), admittance(1, 3), admittance(2, 3), s2, s3)

    def next_v2(self, v2: complex, v3: complex) -> complex:
        return ((self.s2 / v2).conjugate() + self.y12 * self.v1 + self.y23 * v3) / (self.y12 + self.y23)

    def next_v3(self, v2: complex, v3: complex) -> complex:
        return ((self.s3 / v3).conjugate() + self.y13 * self.v1 + self.y23 * v2) / (self.y13 + self.y23)

    def sweep(self, old: Voltages) -> Voltages:
        v2 = self.next_v2(*old)
        return Voltages(v2, self.next_v3(v2, old.v3_pu))

    def iterates(self, voltages: Voltages = FLAT_START) -> Iterator[Voltages]:
        while True:
            yield (voltages := self.sweep(voltages))

    def slack_mva(self, voltages: Voltages) -> complex:
        current = self.y12 * (self.v1 - voltages.v2_pu) + self.y13 * (self.v1 - voltages.v3_pu)
        return self.v1 * current.conjugate() * BASE_MVA


@dataclass(frozen=True)
class GaussSeidelSolution:
    trace: tuple[Voltages, ...]  # from the first iteration to the one that meets the stopping rule
    slack_at_stop_mva: complex
    voltages: Voltages  # at the point to which the iteration tends
    slack_mva: complex  # likewise: the stopping rule leaves an error in the first decimal, too much for a label


def solve(network: ThreeBusNetwork) -> GaussSeidelSolution | None:
    """None if the iteration does not converge."""
    equations = Equations.of(network)
    trace = _iterate(equations, FLAT_START, TOLERANCE, MAX_ITERATIONS)
    if not trace or not (further := _iterate(equations, trace[-1], EXACT_TOLERANCE, _EXACT_ITERATIONS)):
        return None
    return GaussSeidelSolution(trace, equations.slack_mva(trace[-1]), further[-1], equations.slack_mva(further[-1]))


def _iterate(equations: Equations, start: Voltages, tolerance: float, limit: int) -> tuple[Voltages, ...] | None:
    trace = [start]
    try:
        for voltages in islice(equations.iterates(start), limit):
            settled = all(
                abs(abs(new) - abs(old)) < tolerance and abs(cmath.phase(new / old)) < tolerance
                for old, new in zip(trace[-1], voltages, strict=True)
            )
            trace.append(voltages)
            if settled:
                return tuple(trace[1:])
    except ArithmeticError:
        pass
    return None
