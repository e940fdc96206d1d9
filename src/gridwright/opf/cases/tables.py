"""A case, and the checks that make its tables safe to build on."""

from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np

from gridwright.errors import InputError
from gridwright.opf.cases.columns import ISOLATED, PIECEWISE_LINEAR, POLYNOMIAL, Branch, Bus, Cost, Gen
from gridwright.opf.cases.equipment import Equipment, Fixed, Names, Series
from gridwright.opf.cases.equipment import Flags as Flags
from gridwright.opf.cases.equipment import Floats as Floats
from gridwright.opf.cases.equipment import Ints as Ints

_FIELDS = {key.lower(): key for key in ("version", "baseMVA", "bus", "gen", "branch", "gencost", "dcline")}
# Fields that change MATPOWER's answer, and that we do not model.
_EXTENSIONS = ("A", "N", "userfcn", "user_constraints")
_MAY_BE_INFINITE = ("MAX", "MIN", "RATE", "RAMP")


@dataclass(frozen=True, eq=False)
class MatpowerCase:
    """MATPOWER's tables, in its units and row order, with its bus numbers and the elements out of service.

    The tables are read-only and hold the input columns only: 13 for buses, 21 for generators, 13 for branches.
    """

    name: str
    base_mva: float
    bus: Floats
    gen: Floats
    branch: Floats
    gencost: Floats | None  # a row for each generator, then perhaps as many for reactive power
    dcline: Floats | None = None  # MATPOWER leaves these out unless told otherwise, and so do we
    equipment: Equipment | None = None  # if it is a pandapower network
    series: Series | None = None

    def __post_init__(self) -> None:
        for table in (self.bus, self.gen, self.branch, self.gencost, self.dcline):
            if table is not None:
                table.setflags(write=False)

    @property
    def is_energised(self) -> Flags:
        """For each bus."""
        return self.equipment.supplied if self.equipment else self.bus[:, Bus.BUS_TYPE] != ISOLATED

    def bus_rows(self, numbers: Floats | Ints) -> Ints:
        """The rows of the buses with these numbers, all of which exist."""
        order = np.argsort(self.bus[:, Bus.BUS_I])
        return order[np.searchsorted(self.bus[:, Bus.BUS_I], numbers, sorter=order)]

    def names(self, component: str) -> Names:
        """The user's names for a table's rows. MATPOWER's are bus numbers, and row numbers counted from 1."""
        return self.equipment.names(component) if self.equipment else self._own_names[component]

    @cached_property
    def _own_names(self) -> dict[str, Names]:
        numbered = {key: Names.of(key, np.arange(len(getattr(self, key))) + 1) for key in ("gen", "branch")}
        return numbered | {"bus": Names.of("bus", self.bus[:, Bus.BUS_I])}

    @cached_property
    def fixed(self) -> Fixed:
        """The elements whose power is given. A MATPOWER case has one load at each bus, named by the bus number."""
        if self.equipment:
            return self.equipment.fixed
        count, every = len(self.bus), np.ones(len(self.bus), dtype=bool)
        names = Names.of("load", self.bus[:, Bus.BUS_I])
        return Fixed(names, np.arange(count), every, every, self.bus[:, [Bus.PD, Bus.QD]], np.ones(count))


def case_from_fields(fields: Mapping[str, Any], name: str, source: object) -> MatpowerCase:
    """The case held by the fields of a MATPOWER struct."""
    try:
        return _checked(fields, name)
    except ValueError as error:
        raise InputError(f"{source}: {error}.") from error


def _checked(fields: Mapping[str, Any], name: str) -> MatpowerCase:
    for key in fields:  # MATPOWER would pass over it, and so over a change that was meant
        if (proper := _FIELDS.get(key.lower(), key)) != key:
            raise ValueError(f"mpc.{key} must be written mpc.{proper}, as letter case matters in MATLAB")
    if missing := [key for key in ("baseMVA", "bus", "gen", "branch") if fields.get(key) is None]:
        near = get_close_matches(missing[0], [key for key in fields if key not in _FIELDS.values()], 1, 0.7)
        hint = f". Perhaps mpc.{near[0]} is a slip for mpc.{missing[0]}" if near else ""
        raise ValueError(f"not a MATPOWER case: it has no {', '.join('mpc.' + key for key in missing)}{hint}")
    if extended := [key for key in _EXTENSIONS if key in fields and np.size(fields[key])]:
        raise ValueError(f"mpc.{extended[0]} extends the OPF in a way that we do not model. Remove it")
    base_mva = _numbers(fields, "baseMVA")
    if base_mva.size != 1 or not 0 < base_mva.item() < np.inf:
        raise ValueError("mpc.baseMVA must be one positive number")
    old = _is_version_1(fields)
    bus = _table(fields, "bus", Bus, len(Bus), old)
    gen = _table(fields, "gen", Gen, Gen.PC1, old)
    branch = _table(fields, "branch", Branch, Branch.ANGMIN, old)
    if not len(bus):
        raise ValueError("mpc.bus is empty")
    numbers = bus[:, Bus.BUS_I]
    _refuse("bus", (numbers < 0) | (numbers != np.round(numbers)) | (numbers > 2**53), "BUS_I must be a whole number")
    first_uses = np.unique(numbers, return_index=True)[1]
    _refuse("bus", ~np.isin(np.arange(len(bus)), first_uses), "its bus number is used twice")
    _refuse("bus", ~np.isin(bus[:, Bus.BUS_TYPE], (1, 2, 3, 4)), "BUS_TYPE must be 1, 2, 3 or 4")
    _refuse("branch", ~np.isin(branch[:, Branch.BR_STATUS], (0, 1)), "BR_STATUS must be 0 or 1")
    _refuse("gen", ~np.isin(gen[:, Gen.GEN_BUS], numbers), "its bus is not in mpc.bus")
    _refuse("branch", ~np.isin(branch[:, :2], numbers).all(axis=1), "one of its buses is not in mpc.bus")
    costs, dcline = _costs(fields, len(gen)), _numbers(fields, "dcline")
    return MatpowerCase(name, base_mva.item(), bus, gen, branch, costs, dcline if dcline.size else None)


def _is_version_1(fields: Mapping[str, Any]) -> bool:
    """Version 1 has results where version 2 has angle limits and capability curves. MATPOWER tells an unmarked case by
    the width of mpc.gen, which would drop the angle limits of a short version 2."""
    version = str(np.squeeze(fields.get("version", ""))).removesuffix(".0")
    if version not in ("", "1", "2"):
        raise ValueError("mpc.version must be '1' or '2'")
    branch = _numbers(fields, "branch")
    if version == "2" or (not version and _numbers(fields, "gen").shape[1] >= len(Gen)):
        return False
    if branch.shape[1] == len(Branch) and (abs(branch[:, Branch.ANGMIN :]) % 360).any():
        raise ValueError("mpc.branch has angle limits, which need version 2 of the format. Add mpc.version = '2'")
    return True


def _numbers(fields: Mapping[str, Any], key: str) -> Floats:
    table = np.atleast_2d([] if fields.get(key) is None else fields[key])
    if table.dtype.kind not in "biuf" or table.ndim != 2:
        raise ValueError(f"mpc.{key} must hold real numbers")
    return table.astype(float)


def _table(fields: Mapping[str, Any], key: str, columns: type[IntEnum], required: int, old: bool) -> Floats:
    given = _numbers(fields, key)
    table = np.zeros((len(given) if given.size else 0, len(columns)))
    if columns is Branch:
        table[:, Branch.ANGMIN :] = -360, 360
    if given.size:
        if given.shape[1] < required:
            raise ValueError(f"mpc.{key} has {given.shape[1]} columns, and needs at least {required}")
        width = required if old else min(given.shape[1], len(columns))  # in version 1, results follow at once
        table[:, :width] = given[:, :width]
    if columns is Gen:
        table[np.isnan(table[:, Gen.MBASE]), Gen.MBASE] = 0  # converters write NaN for a rating that they lack
    for column in columns:
        values = table[:, column]
        is_limit = any(word in column.name for word in _MAY_BE_INFINITE)
        _refuse(key, np.isnan(values) if is_limit else ~np.isfinite(values), f"{column.name} is not a finite number")
    return table


def _costs(fields: Mapping[str, Any], generators: int) -> Floats | None:
    costs = _numbers(fields, "gencost")
    if not costs.size:
        return None
    if len(costs) not in (generators, 2 * generators) or costs.shape[1] < Cost.COST:
        raise ValueError(f"mpc.gencost needs {generators} or {2 * generators} rows, of at least 4 columns")
    model, count = costs[:, Cost.MODEL], costs[:, Cost.NCOST]
    _refuse("gencost", ~np.isfinite(costs).all(axis=1), "a value is not a finite number")
    _refuse("gencost", ~np.isin(model, (PIECEWISE_LINEAR, POLYNOMIAL)), "MODEL must be 1 or 2")
    needed = Cost.COST + count * np.where(model == PIECEWISE_LINEAR, 2, 1)
    _refuse("gencost", (count < 0) | (count % 1 != 0) | (needed > costs.shape[1]), "NCOST does not fit the row")
    return costs


def _refuse(key: str, faulty: Flags | np.bool_, fault: str) -> None:
    if faulty.any():
        raise ValueError(f"mpc.{key}, row {np.argmax(faulty) + 1}: {fault}")
