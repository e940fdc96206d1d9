"""The steps of a plan, each one edit to a pandapower network, and the user's locks that forbid some edits."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Literal

import numpy as np

from gridwright.errors import InputError
from gridwright.grid.branches import SWITCHED_TABLES

Action = Literal[
    "reconnect",
    "set_slack",
    "add_slack",
    "correct_data",
    "set_start",
    "move_control",
    "close_tie",
    "redispatch",
    "shed_load",
    "curtail_generation",
]
OPTIONS = "user_pf_options"
_NAMES_SHOWN = 3


@dataclass(frozen=True)
class RepairStep:
    """Sets `column` of the rows `ids` of `table` to `new`, or multiplies it by `factor`."""

    action: Action
    table: str
    ids: tuple[int, ...]
    names: tuple[str | None, ...]
    column: str
    old: Any = None  # None if the rows differ, or the value was missing
    new: Any = None
    factor: float | None = None
    reason: str = ""
    by: Literal["search", "agents", "both"] = "search"  # both: the search changed a move of the agents
    is_guess: bool = False  # the new value is a stand-in, which does not follow from the file

    @classmethod
    def on(cls, net: Any, action: Action, table: str, ids: Iterable[int], column: str, **fields: Any) -> "RepairStep":
        """A step on some rows of `net`, with their names and present value filled in."""
        frame = net[table]
        rows = [frame.index.get_loc(index) for index in ids]
        values = list(dict.fromkeys(frame[column].iloc[rows].dropna().tolist()))
        names = tuple(map(name_of, frame["name"].to_numpy()[rows] if "name" in frame else [None] * len(rows)))
        old = values[0] if len(values) == 1 else None
        if old is not None and "factor" in fields:
            fields["new"] = float(f"{old * fields['factor']:.12g}")
        return cls(action, table, tuple(frame.index[rows].tolist()), names, column, old, **fields)

    def apply(self, net: Any) -> None:
        if self.table == OPTIONS:
            kept = {name: value for name, value in net[OPTIONS].items() if name != self.column}
            net[OPTIONS] = kept if self.new is None else kept | {self.column: self.new}
        elif self.action == "add_slack":
            import pandapower

            pandapower.create_ext_grid(net, self.new, index=self.ids[0])
        else:
            values, ids = net[self.table][self.column].copy(), list(self.ids)
            values = values.astype(float) if values.dtype.kind in "iu" and not isinstance(self.new, int) else values
            values = values.astype(object) if isinstance(self.new, str) else values
            values.loc[ids] = values.loc[ids] * self.factor if self.new is None else self.new
            net[self.table][self.column] = values

    def __str__(self) -> str:
        edit = f"multiplied by {self.factor:g}" if self.new is None and self.factor is not None else self._from_to
        return f"{self._target} {edit}" + (f": {self.reason}" if self.reason else "")

    @property
    def elements(self) -> str:
        shown = [label(index, name) for index, name in zip(self.ids[:_NAMES_SHOWN], self.names, strict=False)]
        more = f" and {len(self.ids) - _NAMES_SHOWN} more" if len(self.ids) > _NAMES_SHOWN else ""
        return f"{self.table} {', '.join(shown)}{more}"

    @property
    def _target(self) -> str:
        return f"solver option {self.column}" if self.table == OPTIONS else f"{self.elements}: {self.column}"

    @property
    def _from_to(self) -> str:
        old, new = (f"{v:.6g}" if isinstance(v, float) else "unset" if v is None else v for v in (self.old, self.new))
        return f"{old} -> {new}" if self.old is not None or len(self.ids) < 2 else f"-> {new}"


def apply_steps(net: Any, steps: list[RepairStep]) -> list[RepairStep]:
    """Makes the steps for good, and returns them."""
    for step in steps:
        step.apply(net)
    return steps


@contextmanager
def trying(net: Any, steps: Iterable[RepairStep]) -> Iterator[None]:
    """Makes the steps for the length of a block."""
    steps = list(steps)
    originals = {step.table: net[step.table] for step in steps}
    try:
        net.update({name: table.copy() for name, table in originals.items()})
        apply_steps(net, steps)
        yield
    finally:
        net.update(originals)


def fewest(steps: list[RepairStep], enough: Callable[[Sequence[RepairStep]], bool]) -> list[RepairStep]:
    """Drops every step that is not needed for `enough` to hold. Tries large groups first, to save solves."""
    units = [list(group) for _, group in groupby(steps, lambda step: (step.table, step.ids, step.reason))]
    size = len(units)
    while size >= max(1, len(units) // 8):
        start = 0
        while start < len(units):
            rest = units[:start] + units[start + size :]
            units, start = (rest, start) if enough([s for unit in rest for s in unit]) else (units, start + size)
        size //= 2
    return [step for unit in units for step in unit]


def name_of(value: Any) -> str | None:
    return None if value is None or (isinstance(value, float) and np.isnan(value)) or str(value) == "" else str(value)


def label(index: int, name: str | None) -> str:
    return f"{index} {name!r}" if name else str(index)


@dataclass(frozen=True)
class Locks:
    """The elements, by table and id, that no step may edit."""

    elements: frozenset[tuple[str, int]] = frozenset()

    @classmethod
    def parse(cls, net: Any, names: Iterable[str]) -> "Locks":
        """Each name is `table`, `table:id` or `table:name`. A branch's switches are held with it."""
        held = {element for name in names for element in _named(net, name)}
        switches = zip(net.switch.index.tolist(), net.switch.et, net.switch.element, strict=True)
        held |= {("switch", index) for index, et, at in switches if (SWITCHED_TABLES.get(et), at) in held}
        return cls(frozenset(held))

    def hold(self, table: str, ids: Iterable[int]) -> bool:
        return any((table, index) in self.elements for index in ids)

    def allow(self, steps: Iterable[RepairStep]) -> bool:
        return not any(self.hold(step.table, step.ids) for step in steps)


NO_LOCKS = Locks()


def _named(net: Any, name: str) -> list[tuple[str, int]]:
    table, colon, wanted = (part.strip() for part in name.partition(":"))
    tables = [key for key, rows in net.items() if {"in_service", "closed"} & set(getattr(rows, "columns", ()))]
    if (table := table.lower()) not in tables:
        filled = ", ".join(each for each in tables if len(net[each]))
        raise InputError(f"--lock {name}: write TABLE, TABLE:ID or TABLE:NAME. The network's tables are {filled}.")
    ids = net[table].index
    if colon and wanted.isdecimal() and int(wanted) in ids:
        return [(table, int(wanted))]
    if colon and not len(ids := ids[net[table].reindex(columns=["name"]).name.astype(str).str.strip() == wanted]):
        raise InputError(f"--lock {name}: no {table} has the id or name {wanted!r}.")
    return [(table, index) for index in ids.tolist()]
