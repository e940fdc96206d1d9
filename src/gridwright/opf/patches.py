"""Changes to a case's tables."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
from pydantic import model_validator

from gridwright.errors import InputError
from gridwright.opf.cases.columns import POLYNOMIAL, Branch, Bus, Cost, Gen
from gridwright.opf.cases.lookup import Component, absence, describe, rows_at
from gridwright.opf.cases.tables import Floats, Ints, MatpowerCase
from gridwright.opf.fields import Number, Record, Whole, about, one_of
from gridwright.opf.notes import Notes


def _each(names: str, unit: str) -> dict[str, str]:
    return dict.fromkeys(names.split(), unit)


# What a patch may change, with its unit.
PARAMETERS: dict[Component, dict[str, str]] = {
    "bus": {"PD": "MW", "QD": "MVAr", "GS": "MW drawn at 1 p.u.", "BS": "MVAr injected at 1 p.u."}
    | _each("VMAX VMIN VM", "p.u.")
    | {"VA": "degrees"},
    "gen": _each("PMAX PMIN PG RAMP_10 RAMP_30", "MW")
    | _each("QMAX QMIN QG", "MVAr")
    | {"VG": "p.u.", "GEN_STATUS": "1 in service, 0 out", "RAMP_AGC": "MW/min", "RAMP_Q": "MVAr/min"}
    | {"GENCOST_C2": "$/MW²h", "GENCOST_C1": "$/MWh", "GENCOST_C0": "$/h", "STARTUP": "$", "SHUTDOWN": "$"},
    "branch": _each("BR_R BR_X BR_B", "p.u.")
    | _each("RATE_A RATE_B RATE_C", "MVA, 0 for no limit")
    | _each("SHIFT ANGMIN ANGMAX", "degrees")
    | {"TAP": "ratio, 0 for a line", "BR_STATUS": "1 in service, 0 out"},
}
_COLUMNS = {"bus": Bus, "gen": Gen, "branch": Branch}


class Target(NamedTuple):
    """The table, element and parameter that a patch changes."""

    component: Component
    element: tuple[int, ...]  # its bus, or its two buses with the lower first; empty for all, or for a row alone
    parameter: str


class Patch(Record):
    """Gives an `operation` and a `value`, or a `direction` whose value may be bound later."""

    component: Annotated[Component, one_of(*PARAMETERS, generator="gen", gencost="gen", line="branch")] = about(
        "", "bus, gen or branch"
    )
    bus_id: Whole | None = about("bus number", "The bus, or every generator at it", default=None)
    fbus: Whole | None = about("bus number", "With tbus: every branch between them, either way round", default=None)
    tbus: Whole | None = about("bus number", "The branch's other end", default=None)
    row: Whole | None = about("from 1", "Only this row of the table, such as one parallel circuit", default=None)
    all: bool = about("", "Every element of the table", default=False)
    target_parameter: Annotated[str, one_of(*(name for names in PARAMETERS.values() for name in names))] = about(
        "", "MATPOWER's name for the column"
    )
    operation: Annotated[Literal["Set", "Scale"], one_of("Set", "Scale")] | None = about(
        "", "Set to the value, or Scale by it", default=None
    )
    direction: (
        Annotated[Literal["Increase", "Decrease", "Set zero"], one_of("Increase", "Decrease", "Set zero")] | None
    ) = about("", "Increase, Decrease or Set zero. Staying equal obeys any direction", default=None)
    value: Number | None = about("the parameter's", "The new value, or for Scale a factor", default=None)
    name: str | None = about("", "The name to bind a value by, if not one like bus_PD_3", default=None)
    default_value: Number | None = about("the parameter's", "The case's own value. Only recorded", default=None)
    parameter_value_strategy1: Number | None = about("the parameter's", "The value under strategy 1", default=None)
    parameter_value_strategy2: Number | None = about("the parameter's", "The value under strategy 2", default=None)

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.target_parameter not in PARAMETERS[self.component]:
            owner = next(component for component, names in PARAMETERS.items() if self.target_parameter in names)
            raise ValueError(f"{self.target_parameter} belongs to the component {owner!r}, not {self.component!r}")
        given = {key for key in ("bus_id", "fbus", "tbus") if getattr(self, key) is not None}
        needed = {"fbus", "tbus"} if self.component == "branch" else {"bus_id"}
        if given not in (needed, set()) or self.all == (bool(given) or self.row is not None):
            raise ValueError(f"choose the {self.component} by {' and '.join(sorted(needed))}, by row, or by all: true")
        if (self.operation is None) == (self.direction is None):
            raise ValueError("give either an operation (Set or Scale) or a direction")
        if self.operation and self.value is None:
            raise ValueError(f"the operation {self.operation} needs a value")
        if self.direction == "Set zero" and self.value:
            raise ValueError(f"Set zero cannot have the value {self.value:g}")
        return self

    @property
    def buses(self) -> tuple[int, ...]:
        return tuple(bus for bus in (self.bus_id, self.fbus, self.tbus) if bus is not None)

    @property
    def target(self) -> Target:
        return Target(self.component, tuple(sorted(self.buses)), self.target_parameter)

    @property
    def placeholder(self) -> str:
        """The name that its value is bound by, such as bus_PD_3 or branch_BR_X_10_17."""
        element = [*map(str, self.buses), *([f"row{self.row}"] if self.row else [])] or ["all"]
        return self.name or "_".join([self.component, self.target_parameter, *element])

    def rows(self, case: MatpowerCase) -> Ints:
        """The rows of its component's table that it changes, counted from 0. There may be none."""
        count = len(getattr(case, self.component))
        rows = rows_at(case, self.component, self.buses) if self.buses else np.arange(count)
        if case.equipment:
            rows = rows[~case.equipment.is_internal(self.component)[rows]]
        return rows if self.row is None else rows[rows == self.row - 1]


def apply_patches(case: MatpowerCase, patches: Sequence[Patch], notes: Notes) -> MatpowerCase:
    """A new case, with the patches applied in order."""
    changed: dict[str, Floats] = {}  # each table is copied once, however many patches it takes
    for number, patch in enumerate(patches):
        where = f"parameter_modifications.{number}"
        rows = patch.rows(case)
        if len(rows):
            _apply(patch, rows, case, changed, where, notes)
        elif patch.row is None and patch.buses and len(inner := rows_at(case, patch.component, patch.buses)):
            part = case.names(patch.component).describe(inner[0])
            notes.fault(f"{where}: only {part} is there, which no patch can change.", "The patch was skipped.")
        elif patch.buses and not len(rows_at(case, patch.component, patch.buses)):
            notes.fault(f"{where}: {absence(case, patch.component, patch.buses)}", "The patch was skipped.")
        else:
            notes.fault(f"{where}: {case.name} has no such {patch.component} in row {patch.row}.", "It was skipped.")
    return replace(case, **changed)  # type: ignore[arg-type]


def parameter_values(case: MatpowerCase, component: Component, parameter: str, rows: Ints) -> Floats:
    """What the case holds for a parameter in these rows."""
    table, columns = _cells(case, {}, component, parameter, rows)
    return np.asarray(table[rows, columns])


def _apply(patch: Patch, rows: Ints, case: MatpowerCase, changed: dict[str, Floats], where: str, notes: Notes) -> None:
    parameter, value = patch.target_parameter, 0.0 if patch.direction == "Set zero" else patch.value
    if value is None:
        raise InputError(f"{where}: {patch.placeholder} has a direction but no value. Bind one, or choose a strategy.")
    table, columns = _cells(case, changed, patch.component, parameter, rows)
    old = table[rows, columns]
    if _set_by_series(case, parameter, rows):
        raise InputError(f"{where}: a time series sets the same {parameter}. Change it in one of the two.")
    if patch.direction in ("Increase", "Decrease"):
        against = (value - old) * (1 if patch.direction == "Increase" else -1) < -1e-9 * abs(value)
        if parameter.startswith("RATE"):
            against &= (old != 0) & (value != 0 or patch.direction == "Decrease")  # 0 is no limit
        if against.all():
            message = f"{patch.placeholder} should {patch.direction.lower()} from {old[0]:g}, but is {value:g}."
            notes.fault(f"{where}: {message}", "The value was used.")
    new = (old * value if value else np.zeros(len(rows))) if patch.operation == "Scale" else np.full(len(rows), value)
    if parameter.endswith("STATUS") and not np.isin(new, (0, 1)).all():
        raise InputError(f"{where}: {parameter} must be 0 or 1.")
    if parameter.startswith(("RATE", "TAP", "RAMP")) and value < 0:
        raise InputError(f"{where}: {parameter} cannot be negative.")
    if parameter.startswith("RATE") and old.any() and not new.any():
        notes.warn(f"{where}: a {parameter} of 0 means no limit. To open the branch, set BR_STATUS to 0.")
    if patch.operation == "Scale" and not old.any():
        notes.warn(f"{where}: {patch.placeholder} is 0 in the case, so scaling it changes nothing.")
    table[rows, columns] = new


def _set_by_series(case: MatpowerCase, parameter: str, rows: Ints) -> bool:
    if (series := case.series) is None:
        return False
    if parameter in ("PD", "QD"):
        loads = case.fixed.is_load & np.isin(case.fixed.bus, rows)
        return not np.isnan(series.drawn[0, loads, int(parameter == "QD")]).all()
    given = {"PMIN": series.p_min_mw, "PMAX": series.p_max_mw, "GENCOST_C1": series.price}.get(parameter)
    return given is not None and not np.isnan(given[0, rows]).all()


def _cells(
    case: MatpowerCase, changed: dict[str, Floats], component: Component, parameter: str, rows: Ints
) -> tuple[Floats, Ints | int]:
    """The copy in `changed` of the table that holds the parameter, and its column for each of the rows."""
    key = component if parameter in _COLUMNS[component].__members__ else "gencost"
    if getattr(case, key) is None:
        raise InputError(f"{case.name} has no generator costs, so {parameter} cannot be patched.")
    if key not in changed:
        changed[key] = getattr(case, key).copy()
    if key == component:
        return changed[key], _COLUMNS[component][parameter]
    costs = changed[key]
    if parameter in Cost.__members__:
        return costs, Cost[parameter]
    if len(others := rows[costs[rows, Cost.MODEL] != POLYNOMIAL]):
        raise InputError(f"{describe(case, 'gen', others[0])} has a piecewise-linear cost, which has no {parameter}.")
    degree = int(parameter[-1])
    if (lacking := Cost.COST + degree + 1 - costs.shape[1]) > 0:
        costs = changed[key] = np.pad(costs, ((0, 0), (0, lacking)))
    for row in rows:  # the highest degree comes first, so a shorter polynomial moves right
        if (count := int(costs[row, Cost.NCOST])) <= degree:
            costs[row, Cost.COST :][: degree + 1] = np.pad(costs[row, Cost.COST :][:count], (degree + 1 - count, 0))
            costs[row, Cost.NCOST] = degree + 1
    return costs, (Cost.COST + costs[rows, Cost.NCOST] - 1 - degree).astype(np.int64)
