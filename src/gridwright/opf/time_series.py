"""Gives a case a time series. A column headed table.element.quantity replaces that cell in each period."""

import unicodedata
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from gridwright.errors import InputError, suggest
from gridwright.opf.cases.columns import PIECEWISE_LINEAR, POLYNOMIAL, Cost
from gridwright.opf.cases.equipment import CONSUMERS, Flags, Floats, Ints, Names, Series
from gridwright.opf.cases.tables import MatpowerCase
from gridwright.opf.fields import spelled
from gridwright.opf.series_files import read_sheet

_TABLES = ("load", "sgen", "gen", "ext_grid", "storage", "motor", "asymmetric_load", "asymmetric_sgen")
_OF_FIXED, _OF_DISPATCHED = ("p_mw", "q_mvar", "scaling"), ("min_p_mw", "max_p_mw", "price")
_ALIASES = {"cp1_eur_per_mw": "price", "PD": "p_mw", "QD": "q_mvar", "PMIN": "min_p_mw", "PMAX": "max_p_mw"}


def read_series(path: Path, case: MatpowerCase, hours: float | None = None, decimal: str | None = None) -> MatpowerCase:
    sheet, elements = read_sheet(path, hours, decimal), _Elements(case)
    given = {
        quantity: np.full((len(sheet.times), len(elements.names)), np.nan) for quantity in _OF_FIXED + _OF_DISPATCHED
    }
    targets = []
    for heading, values in zip(sheet.headings, sheet.values.T, strict=True):
        try:
            targets.append((*elements.target(heading), heading, values))
        except ValueError as error:
            cause = str(error) if str(error).endswith(("?", ".")) else f"{error}."
            raise InputError(f"{path}: column {heading[:80]!r}: {cause}") from error
    taken: dict[tuple[str, str | int], str] = {}
    for is_one, rows, quantity, heading, values in sorted(targets, key=lambda target: target[0]):  # * goes first
        key = quantity, int(rows[0]) if is_one else str(elements.names.table[rows[0]])
        if taken.setdefault(key, heading) != heading:
            raise InputError(f"{path}: the columns {taken[key]!r} and {heading!r} set the same thing. Remove one.")
        given[quantity][:, rows] = values[:, None]
    if (crossed := given["min_p_mw"] > given["max_p_mw"]).any():
        period, row = np.argwhere(crossed)[0]
        element = elements.names.describe(row)
        raise InputError(f"{path}: line {sheet.lines[period]}: {element} has min_p_mw above max_p_mw.")
    series = _series(case, elements.names, given, sheet.hours, sheet.times)
    if case.gencost is None and not np.isnan(series.price).all():
        case = replace(case, gencost=np.tile([POLYNOMIAL, 0.0, 0.0, 0.0, 0.0], (len(case.gen), 1)))
    return replace(case, series=series)


class _Elements:
    """The case's generators, and then its fixed elements."""

    def __init__(self, case: MatpowerCase) -> None:
        self.case, self.names = case, Names.joined([case.names("gen"), case.fixed.names])
        self.is_dispatched: Flags = np.arange(len(self.names)) < len(case.gen)
        if case.equipment:
            self.is_dispatched[: len(case.gen)] = case.equipment.is_dispatched
        self._tables = [table for table in _TABLES if self.names.among(table).any()]
        self._by_index: dict[tuple[str, str], int] = {}
        self._by_name: dict[tuple[str, str], list[int]] = defaultdict(list)
        for row, (table, index) in enumerate(zip(self.names.table.tolist(), self.names.index.tolist(), strict=True)):
            self._by_index[table, str(index)] = row
            if name := self.names.name[row]:
                self._by_name[table, _folded(name)].append(row)

    def target(self, heading: str) -> tuple[bool, Ints, str]:
        """Whether the heading names one element, the rows that it sets, and its quantity."""
        first, _, rest = heading.partition(".")
        element, _, last = (part.strip() for part in rest.rpartition("."))
        table = spelled(first.strip(), self._tables, "table")
        quantity = spelled(last, _OF_FIXED + _OF_DISPATCHED, "quantity", _ALIASES)
        rows = np.flatnonzero(self.names.among(table)) if element == "*" else np.array([self._row(table, element)])
        fitting = rows[self.is_dispatched[rows] == (quantity in _OF_DISPATCHED)]
        if not len(fitting):
            is_dispatched = self.is_dispatched[rows[0]]
            kind, choices = ("dispatched", _OF_DISPATCHED) if is_dispatched else ("not controllable", _OF_FIXED)
            raise ValueError(f"{self.names.describe(rows[0])} is {kind}, so it takes {', '.join(choices)}")
        if quantity == "q_mvar" and table == "gen":
            raise ValueError("a gen holds its voltage, so it takes no q_mvar")
        costs = self.case.gencost
        priced = fitting if quantity == "price" else fitting[:0]
        if costs is not None and len(curved := priced[costs[priced, Cost.MODEL] == PIECEWISE_LINEAR]):
            raise ValueError(f"{self.names.describe(curved[0])} has a piecewise-linear cost, which has no one price")
        return element != "*", fitting, quantity

    def _row(self, table: str, element: str) -> int:
        """3 is an index or a name, #3 an index, and '3' a name."""
        is_quoted = len(element) > 1 and element[0] == element[-1] == "'"
        named = self._by_name.get((table, _folded(element[1:-1] if is_quoted else element)), [])
        named = [row for row in named if self.names.name[row] == element.strip("'")] or named
        indexed = self._by_index.get((table, element.removeprefix("#")))
        if indexed is not None and (element.startswith("#") or named in ([], [indexed])):
            return indexed
        if len(named) == 1 and indexed is None:
            return named[0]
        if named:
            rivals = self.names[np.unique([*named, *([] if indexed is None else [indexed])])]
            raise ValueError(f"it could mean {rivals.listed()}. Choose by index, as in {table}.#{rivals.index[0]}")
        own = self.names[self.names.among(table)]
        known = [name or str(index) for name, index in zip(own.name, own.index, strict=True)]
        raise ValueError(f"{self.case.name} has no such {table}. {suggest(element, known)}")


def _folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def _series(case: MatpowerCase, names: Names, given: dict[str, Floats], hours: float, times: tuple[str, ...]) -> Series:
    """From each element's own signs to the case's."""
    count, fixed = len(case.gen), case.fixed
    of_units = {quantity: values[:, :count] for quantity, values in given.items()}
    draws = names.among(*CONSUMERS)

    def scaled(power: Floats, scaling: Floats, usual: Floats, usual_scaling: Floats) -> Floats:
        product = np.where(np.isnan(power), usual, power) * np.where(np.isnan(scaling), usual_scaling, scaling)
        return np.where(np.isnan(power) & np.isnan(scaling), np.nan, product)

    sign, scaling = np.where(draws[count:], 1, -1), given["scaling"][:, count:]
    drawn = [
        scaled(given[quantity][:, count:] * sign, scaling, usual, fixed.scaling)
        for quantity, usual in zip(("p_mw", "q_mvar"), fixed.drawn.T, strict=True)
    ]
    low = np.where(draws[:count], -of_units["max_p_mw"], of_units["min_p_mw"])
    high = np.where(draws[:count], -of_units["min_p_mw"], of_units["max_p_mw"])
    if equipment := case.equipment:  # a gen that is not controllable has both limits at its output
        output = scaled(of_units["p_mw"], of_units["scaling"], equipment.unscaled_mw, equipment.scaling)
        low, high = np.fmin(low, output), np.fmax(high, output)
    price = of_units["price"] * np.where(draws[:count], -1, 1)
    return Series(hours, times, np.stack(drawn, axis=-1) * fixed.in_service[:, None], low, high, price)
