"""What a network holds beyond MATPOWER's tables: its elements' own names, distinct loads, storage and DC lines."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from gridwright.errors import first_few

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]

CONSUMERS = ("load", "motor", "asymmetric_load", "storage", "ward", "xward")  # they count the power that they draw
LOADS = ("load", "motor", "asymmetric_load")
DISPATCHED = ("ext_grid", "gen", "sgen", "load", "storage")  # in the order of the case's generators


@dataclass(frozen=True, eq=False)
class Names:
    """For each row of one of our tables, the element in the user's own terms."""

    table: NDArray[np.str_]
    index: Ints
    name: NDArray[np.object_]  # text, or None
    part: NDArray[np.str_]  # such as a transformer's winding; "" for a whole element

    @classmethod
    def of(cls, table: str, index: Any, name: Any = None, part: str = "") -> Self:
        count = len(index)
        names = np.full(count, None) if name is None else np.array(name, dtype=object)
        return cls(np.full(count, table), np.asarray(index, dtype=np.int64), names, np.full(count, part))

    @classmethod
    def joined(cls, parts: list["Names"]) -> Self:
        return cls(*(np.concatenate([getattr(part, key) for part in parts]) for key in cls.__annotations__))

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, rows: Ints | Flags) -> "Names":
        return Names(self.table[rows], self.index[rows], self.name[rows], self.part[rows])

    def among(self, *tables: str) -> Flags:
        return np.isin(self.table, tables)

    def rows_of(self, indices: Ints) -> Ints:
        """The row of each of these indices. Each must occur exactly once."""
        order = np.argsort(self.index)
        return order[np.searchsorted(self.index, indices, sorter=order)]

    def describe(self, row: int) -> str:
        name, part = self.name[row], self.part[row]
        return f"{self.table[row]} {self.index[row]}" + (f" {name!r}" if name else "") + (f" ({part})" if part else "")

    def listed(self) -> str:
        return first_few(map(self.describe, range(len(self))))


@dataclass(frozen=True, eq=False)
class Fixed:
    """The elements whose power is not a decision. Only the loads among them are also in the case's PD and QD."""

    names: Names
    bus: Ints  # rows of the case's table
    in_service: Flags
    is_load: Flags
    drawn: Floats  # MW and MVAr, before scaling; negative for generation
    scaling: Floats

    def power(self) -> Floats:
        return np.asarray(self.drawn * (self.scaling * self.in_service)[:, None])


@dataclass(frozen=True, eq=False)
class Storage:
    """Every storage unit, dispatched or not."""

    names: Names
    min_mwh: Floats
    max_mwh: Floats  # inf if not given
    start_mwh: Floats  # NaN if not given
    end_mwh: Floats  # the least at the end; NaN for as much as at the start
    charge_efficiency: Floats
    discharge_efficiency: Floats
    daily_loss: Floats  # the share of the stored energy that leaks away in a day


@dataclass(frozen=True, eq=False)
class DcLines:
    """Each end is a generator of the case. The from end's limits bound the transfer."""

    from_rows: Ints
    to_rows: Ints
    loss_share: Floats
    loss_mw: Floats


class Assumed(NamedTuple):
    """A limit that the network lacks, and the value put in the case's generator table in its place."""

    column: str
    taken_as: str
    rows: Ints
    case_column: int
    values: Floats


@dataclass(frozen=True, eq=False)
class Wiring:
    """How a pandapower network's buses and branches map to the rows of the case."""

    # For each of the user's buses. Several that closed switches join share one row of the case.
    buses: Names
    bus_rows: Ints

    nodes: Names  # for each bus of the case

    # For each branch of the case
    branches: Names
    circuits: Ints
    nominal_mva: Floats  # what 100% loading is; inf if unknown
    end_ratings: Floats  # that of each end at 1 p.u., as a share of the nominal; inf where an end has none
    limits_current: Flags
    shunts_pu: NDArray[np.complex128]  # at each end, beside BR_B


@dataclass(frozen=True, eq=False)
class Equipment(Wiring):
    """All that a pandapower network holds and MATPOWER's tables cannot."""

    # For each bus of the case
    band_pu: Floats  # its least and most voltage, whatever holds it
    held_pu: Floats  # the setpoint that holds it, or NaN
    supplied: Flags  # whether a slack reaches it

    # For each generator of the case
    units: Names
    is_slack: Flags
    is_dispatched: Flags  # whether its active power is a decision
    holds_voltage: Flags
    holds_angle: Flags
    unscaled_mw: Floats  # its p_mw
    scaling: Floats
    capability: Floats  # rows of: generator, a, b, c, for a · P + b · Q ≤ c in MW and MVAr
    assumed: tuple[Assumed, ...]

    fixed: Fixed
    storage: Storage
    dc_lines: DcLines
    warnings: tuple[str, ...]
    ac_refusals: tuple[str, ...]  # why an AC model cannot be built. A DC model ignores these parts

    def names(self, component: str) -> Names:
        return {"bus": self.nodes, "gen": self.units, "branch": self.branches, "storage": self.storage.names}[component]

    def is_internal(self, component: str) -> Flags:
        """The rows that stand for the inside of an element, such as a star point or the end of a DC line."""
        names = self.names(component)
        return names.among("xward") if component == "branch" else names.part != ""


@dataclass(frozen=True, eq=False)
class Series:
    """Values for each period, along the first axis. NaN leaves the case's own."""

    hours: float
    times: tuple[str, ...]
    drawn: Floats  # by fixed element: MW and MVAr, after scaling
    p_min_mw: Floats  # by generator
    p_max_mw: Floats
    price: Floats  # the linear term of the generator's cost

    def __len__(self) -> int:
        return len(self.times)
