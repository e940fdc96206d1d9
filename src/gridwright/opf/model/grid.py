"""The part of a case that is in service, numbered from 0, in per unit and radians."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_matrix, csr_matrix, diags
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import spsolve

from gridwright.errors import InputError
from gridwright.opf.cases.columns import ISOLATED, REF, Branch, Bus, Gen
from gridwright.opf.cases.lookup import Component, absence, describe, rows_at
from gridwright.opf.cases.tables import Flags, Floats, Ints, MatpowerCase
from gridwright.opf.fields import Spread
from gridwright.opf.notes import Notes
from gridwright.opf.solvers.expressions import Numbers

Complexes = NDArray[np.complex128]


@dataclass(frozen=True, eq=False)
class Elements:
    """Rows of one of the case's tables."""

    component: Component | Literal["storage"]
    rows: Ints

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Ints | Flags) -> "Elements":
        return Elements(self.component, self.rows[index])

    def describe(self, case: MatpowerCase, index: int) -> str:
        return describe(case, self.component, self.rows[index])

    def identity(self, case: MatpowerCase, index: int) -> dict[str, Any]:
        """The element's table, index and name, in the user's terms."""
        names, row = case.names(self.component), self.rows[index]
        return {"table": str(names.table[row]), "index": int(names.index[row]), "name": names.name[row]}


class Grid:
    def __init__(self, case: MatpowerCase, notes: Notes) -> None:
        self.case, self.notes, self.base_mva = case, notes, case.base_mva
        live = case.bus[:, Bus.BUS_TYPE] != ISOLATED
        index = np.cumsum(live) - 1
        gen_bus, ends = case.bus_rows(case.gen[:, Gen.GEN_BUS]), case.bus_rows(case.branch[:, :2])
        running = (case.gen[:, Gen.GEN_STATUS] > 0) & live[gen_bus]
        closed = (case.branch[:, Branch.BR_STATUS] != 0) & live[ends].all(axis=1)
        if not running.any():
            raise InputError(f"{case.name} has no generator in service.")
        self.buses = Elements("bus", np.flatnonzero(live))
        self.generators = Elements("gen", np.flatnonzero(running))
        self.branches = Elements("branch", np.flatnonzero(closed))
        self.bus, self.gen, self.branch = case.bus[live], case.gen[running], case.branch[closed]  # in the case's units
        self.gen_bus: Ints = index[gen_bus[running]]
        self.from_bus: Ints = index[ends[closed, 0]]
        self.to_bus: Ints = index[ends[closed, 1]]
        self.p_min, self.p_max = self.gen[:, Gen.PMIN] / self.base_mva, self.gen[:, Gen.PMAX] / self.base_mva
        self.q_min, self.q_max = self.gen[:, Gen.QMIN] / self.base_mva, self.gen[:, Gen.QMAX] / self.base_mva
        self.tap: Floats = np.where(self.branch[:, Branch.TAP] == 0, 1.0, self.branch[:, Branch.TAP])
        self.shift: Floats = np.radians(self.branch[:, Branch.SHIFT])
        self.rating = self.ratings(Branch.RATE_A)
        self.rated = np.flatnonzero(self.rating < np.inf)
        self.supplied: Flags = np.ones(len(self.buses), dtype=bool)
        self.circuits: Ints = np.ones(len(self.branches), dtype=np.int64)
        self.is_link: Flags = np.zeros(len(self.generators), dtype=bool)  # the end of a DC line
        self.stays_on: Flags = np.zeros(len(self.generators), dtype=bool)  # whatever a commitment would choose
        if equipment := case.equipment:
            self.supplied, self.circuits = equipment.supplied[live], equipment.circuits[closed]
            self.is_link = equipment.units.among("dcline")[running]
            may_stop = equipment.units.among("gen", "sgen") & equipment.is_dispatched & ~equipment.is_slack
            self.stays_on = ~may_stop[running]
        if case.dcline is not None:
            notes.warn(f"{case.name} has DC lines. They are left out, as MATPOWER leaves them out by default.")

    def ratings(self, column: Branch) -> Floats:
        given = self.branch[:, column]
        self.refuse(self.branches[given < 0], f"has a negative {column.name}")
        return np.where((given == 0) | (given >= 1e10), np.inf, given / self.base_mva)

    @cached_property
    def angle_limits(self) -> tuple[Floats, Floats]:
        """As in MATPOWER, there is no limit at 360 degrees and beyond, or where both limits are 0."""
        low, high = self.branch[:, Branch.ANGMIN], self.branch[:, Branch.ANGMAX]
        free = (low == 0) & (high == 0)
        return (
            np.where(free | (low <= -360), -np.inf, np.radians(low)),
            np.where(free | (high >= 360), np.inf, np.radians(high)),
        )

    @cached_property
    def susceptance(self) -> Floats:
        """Of each branch, in the DC model."""
        self.refuse(self.branches[self.branch[:, Branch.BR_X] == 0], "has no reactance, which a DC model needs")
        return np.asarray(1 / (self.branch[:, Branch.BR_X] * self.tap))

    @cached_property
    def admittances(self) -> tuple[Complexes, Complexes, Complexes]:
        """Each branch's admittance at its from end, between its ends and at its to end, leaving out its phase shift."""
        impedance = self.branch[:, Branch.BR_R] + 1j * self.branch[:, Branch.BR_X]
        self.refuse(self.branches[impedance == 0], "has no impedance")
        own = 1 / impedance + 0.5j * self.branch[:, Branch.BR_B]
        mutual = -1 / impedance / self.tap
        extra = self.case.equipment.shunts_pu[self.branches.rows].T if self.case.equipment else (0, 0)
        return (own + extra[0]) / self.tap**2, mutual, own + extra[1]

    def lost_with(self, outage: int) -> Floats:
        """The share of each branch that this outage takes: one circuit of several, or a three-winding transformer."""
        shares = np.zeros(len(self.branches))
        shares[self.partners.get(outage, outage)] = 1
        shares[outage] = 1 / self.circuits[outage]
        return shares

    @cached_property
    def partners(self) -> dict[int, int]:
        """Maps the first winding of each three-winding transformer to a second. Opening both takes it out.

        Where that would cut off a bus, such as an idle tertiary, the windings are lost one by one instead.
        """
        if self.case.equipment is None:
            return {}
        names, partners = self.case.equipment.branches[self.branches.rows], {}
        for index in np.unique(names.index[names.among("trafo3w")]):
            windings = np.flatnonzero(names.among("trafo3w") & (names.index == index))
            still_closed = ~np.isin(np.arange(len(names)), windings[:2])
            if len(windings) == 3 and self._islands(still_closed).max() == self.island.max():
                partners[int(windings[0])] = int(windings[1])
        return partners

    @cached_property
    def can_fail(self) -> Flags:
        """The branches that count as contingencies. Switches and the inner branches of wards do not."""
        if self.case.equipment is None:
            return np.ones(len(self.branches), dtype=bool)
        names, firsts = self.case.equipment.branches[self.branches.rows], list(self.partners)
        flags = ~names.among("switch", "xward") & ~(names.among("trafo3w") & np.isin(names.index, names.index[firsts]))
        flags[firsts] = True
        return flags

    @cached_property
    def island(self) -> Ints:
        """The number of each bus's island."""
        return self._islands(np.ones(len(self.branches), dtype=bool))

    def _islands(self, closed: Flags) -> Ints:
        ends = self.from_bus[closed], self.to_bus[closed]
        links = coo_matrix((np.ones(closed.sum()), ends), (len(self.buses),) * 2)
        return np.asarray(connected_components(links, directed=False)[1], dtype=np.int64)

    @cached_property
    def is_reference(self) -> Flags:
        """The case's reference buses. An island without one takes its first generator's bus, or its first bus."""
        flags: Flags = self.bus[:, Bus.BUS_TYPE] == REF
        candidates = np.concatenate([np.flatnonzero(flags), self.gen_bus, np.arange(len(flags))])
        flags[candidates[np.unique(self.island[candidates], return_index=True)[1]]] = True
        return flags

    @cached_property
    def starting_angles(self) -> tuple[Floats, Floats]:
        """Two starting points: flat angles plus the phase shifts (up to 150 degrees), and the case's own."""
        stored, held, size = np.radians(self.bus[:, Bus.VA]), self.is_reference, len(self.buses)
        of_island = np.zeros(size)
        of_island[self.island[held]] = stored[held]
        flat = of_island[self.island]
        if self.shift.any() and not held.all():
            strength = 1 / (np.hypot(self.branch[:, Branch.BR_R], self.branch[:, Branch.BR_X]) + 1e-6)
            free = self.incidence[:, ~held]
            flat[~held] += spsolve((free.T @ diags(strength) @ free).tocsc(), free.T @ (strength * self.shift))
        return flat, stored if stored[~held].any() else flat

    @cached_property
    def incidence(self) -> Any:
        """A row for each branch, with 1 at its from bus and -1 at its to bus."""
        count = len(self.branches)
        ends = np.tile(np.arange(count), 2), np.concatenate([self.from_bus, self.to_bus])
        return csr_matrix((np.repeat([1.0, -1.0], count), ends), (count, len(self.buses)))

    def refuse(self, faulty: Elements, fault: str) -> None:
        if len(faulty):
            raise InputError(f"{self.case.name}: {faulty.describe(self.case, 0)} {fault}.")

    def spread(self, elements: Elements, given: Spread | None, field: str, default: Numbers = 0.0) -> Floats:
        """A parameter's value for each of the elements. Those that it does not mention get the default."""
        table = np.full(len(getattr(self.case, elements.component)), np.nan)
        if isinstance(given, Mapping):
            for bus, value in given.items():
                table[self._rows(elements.component, (bus,), field)] = value
        elif isinstance(given, tuple):
            if len(given) != len(table):
                self.notes.fault(
                    f"{field} has {len(given)} values, but {self.case.name} has {len(table)} rows. "
                    "Give one for each, or give them by bus number, as in {1: 80, 13: 20}.",
                    "They were given to the first rows.",
                )
            table[: len(given)] = given[: len(table)]
        elif given is not None:
            table[:] = given
        return np.where(np.isnan(table[elements.rows]), default, table[elements.rows])

    def chosen(self, elements: Elements, places: Sequence[tuple[int, ...]] | None, field: str) -> Flags:
        """Which of the elements are at these buses, or pairs of buses. None chooses all."""
        if places is None:
            return np.ones(len(elements), dtype=bool)
        return np.isin(elements.rows, [row for at in places for row in self._rows(elements.component, at, field)])

    def _rows(self, component: Component | Literal["storage"], buses: tuple[int, ...], field: str) -> Ints:
        assert component != "storage"
        rows = rows_at(self.case, component, buses)
        if not len(rows):
            self.notes.fault(f"{field}: {absence(self.case, component, buses)}", "It was skipped.")
        return rows
