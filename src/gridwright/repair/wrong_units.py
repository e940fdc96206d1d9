"""Changes of unit that would bring a network's values into their typical ranges. Nothing is solved here."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from gridwright.repair.ranges import POWERS, Array, Mask, Measure, NetworkColumns, measure_all
from gridwright.repair.steps import RepairStep, label, name_of

_OHMS = 0.0  # stands for the base impedance, as a factor
_KV = -1.0  # stands for the nominal voltage of the bus
_LESSER_SIZES = {100.0: (1e3, 1e-3), 10.0: (1e3, 1e-3, 100, 0.01)}  # each beside the factors that it is a rival to
_SERIES = ("r_ohm_per_km", "x_ohm_per_km")
_IN_ONE_UNIT = ("load", "sgen"), ("load", "sgen", "storage", "gen")
# By the end of a column's name: the unit in which a value is 1,000 times too large, and the right one.
_THOUSANDS = {
    "_mw": "kW and not MW",
    "_mvar": "kvar and not Mvar",
    "_mva": "kVA and not MVA",
    "_kv": "volts and not kV",
    "_kw": "watts and not kW",
    "length_km": "metres and not kilometres",
    "ohm_per_km": "milliohms and not ohms",
    "nf_per_km": "pF and not nF",
}


class ScaledColumn(NamedTuple):
    """A column, or some of its rows, whose values are off by a factor."""

    table: str
    column: str
    rows: tuple[int, ...] | None  # places in the table; None for the whole column
    factor: float  # by which the values are too large


class Sign(NamedTuple):
    """A value outside its typical range, which a correction brings back."""

    text: str
    is_firm: bool  # too far out for heavy or light load to explain
    is_size: bool  # too much power on a sound network would show it too


@dataclass(frozen=True)
class WrongUnit:
    """Some values in a wrong unit, with the network's measures before and after they are corrected."""

    net: Any
    values: NetworkColumns
    before: list[Measure]
    parts: tuple[ScaledColumn, ...]
    halves: tuple["WrongUnit", ...] = ()  # if it joins two errors

    @property
    def tables(self) -> set[str]:
        return {part.table for part in self.parts}

    @property
    def is_whole(self) -> bool:
        return all(part.rows is None for part in self.parts)

    @property
    def is_rare(self) -> bool:
        """Whether the factor is an unusual one, which counts only if the usual one fits worse."""
        return any(each.factor == 1e6 or (each.factor, each.column) == (100, "c_nf_per_km") for each in self.parts)

    @cached_property
    def after(self) -> list[Measure]:
        corrected = NetworkColumns(dict(self.values.columns), self.values.ids)
        corrected.is_per_unit = self.values.is_per_unit
        for part in self.parts:
            column = corrected.columns[part.table, part.column] = corrected(part.table, part.column).copy()
            rows = slice(None) if part.rows is None else list(part.rows)
            column[rows] /= np.broadcast_to(self._factors(part), column.shape)[rows]
        return measure_all(corrected)

    @cached_property
    def oddness(self) -> Array:
        return oddness(self.after)

    @property
    def n_suspects(self) -> int:
        """The figures that are still suspect once it is corrected."""
        return sum(int(each.suspects.sum()) for each in self.after)

    @cached_property
    def gain(self) -> float:
        """The powers of ten by which the correction brings the network's figures nearer to their ranges."""
        return float(oddness(self.before).sum() - self.oddness.sum())

    @cached_property
    def signs(self) -> list[Sign]:
        found = []
        for old, new in zip(self.before, self.after, strict=True):
            mended = old.suspects & (np.abs(new.beyond) < old.margin) & (np.abs(old.beyond - new.beyond) > 0.1)
            if mended.any():
                row = int((np.abs(old.beyond) * mended).argmax())
                text = f"{describe(self.net, old, mended)}; corrected, it is {new.figures[row]:.4g}"
                found.append(Sign(text, bool(old.impossible[row]), old.is_size))
        return found

    def lesser(self) -> Iterator["WrongUnit"]:
        """The same values off by a smaller power of ten, as after a slipped decimal point.

        If they are most of a column, the rest of it may be off too, and still be within its range.
        """
        widened = [
            part._replace(rows=None) if 2 * len(part.rows or ()) > len(self.values.ids[part.table]) else part
            for part in self.parts
        ]
        for size, parts in product(_LESSER_SIZES, (widened, self.parts)):
            if all(self._exceeds(part, size) for part in parts):
                smaller = (part._replace(factor=1 / size if 0 < part.factor < 1 else size) for part in parts)
                yield replace(self, parts=tuple(smaller), halves=())

    def steps(self, share: float = 1.0) -> list[RepairStep]:
        """The correction, or a share of it in powers of ten."""
        steps = []
        for part in self.parts:
            ids = self.values.ids[part.table]
            factors = np.broadcast_to(self._factors(part), len(ids))
            is_changed = np.isin(np.arange(len(ids)), part.rows) if part.rows else np.ones(len(ids), bool)
            for factor in np.unique(factors[is_changed]).tolist():
                edit = {"factor": factor**-share, "reason": _reason(part)}
                rows = ids[is_changed & (factors == factor)]
                steps.append(RepairStep.on(self.net, "correct_data", part.table, rows, part.column, **edit))
        return steps

    def _exceeds(self, part: ScaledColumn, size: float) -> bool:
        """Whether a slip of this size is a rival to the part's factor."""
        if part.factor == _OHMS:  # a tenfold slip would not put impedances so far out of range
            return size == 100 and bool(np.median(self._factors(part)) > size)
        return part.factor in _LESSER_SIZES[size]

    def _factors(self, part: ScaledColumn) -> Any:
        if part.factor == _KV:
            return self.values.kv(part.table)
        return self.values.kv("line", "from_bus") ** 2 / self.net.sn_mva if part.factor == _OHMS else part.factor


def oddness(measures: list[Measure]) -> Array:
    """For every figure of the measures, the powers of ten by which it is out of range."""
    return np.concatenate([np.abs(each.beyond) for each in measures])


def describe(net: Any, measure: Measure, rows: Mask) -> str:
    """The worst of some rows, beside the typical range."""
    row, table = int((np.abs(measure.beyond) * rows).argmax()), net[measure.table]
    element = label(int(table.index[row]), name_of(table.name.iat[row]) if "name" in table else None)
    more = f" (and {rows.sum() - 1} more)" if rows.sum() > 1 else ""
    figure = f"{measure.what} is {measure.figures[row]:.4g}"
    return f"{measure.table} {element}{more}: {figure}, where {measure.range_at(row)} is typical"


def odd_values(net: Any) -> list[str]:
    """The values that are far from any real equipment's."""
    measures = (each for each in measure_all(NetworkColumns.of(net)) if each.blames and each.impossible.any())
    return list(dict.fromkeys(describe(net, each, each.impossible) for each in measures))


def evident_errors(net: Any) -> list[WrongUnit]:
    """The errors that would explain a suspect value and leave the network more typical, best first."""
    values = NetworkColumns.of(net)
    before = measure_all(values)
    parts = dict.fromkeys(
        each for measure in before if measure.suspects.any() for each in _explanations(values, measure)
    )
    errors = (WrongUnit(net, values, before, each) for each in parts if each)
    return sorted((each for each in errors if each.signs and each.gain > 0.1), key=lambda each: -each.gain)


def possible_errors(net: Any) -> list[WrongUnit]:
    """Whole columns that are as typical in another unit as they are now."""
    values = NetworkColumns.of(net)
    before = measure_all(values)
    groups = dict.fromkeys(group for measure in before for group in _blamed(measure))
    parts = dict.fromkeys(_parts(values, *group, None, factor) for group in groups for factor in (1e3, 1e-3))
    errors = (WrongUnit(net, values, before, each) for each in parts if each)
    return [each for each in errors if each.gain > -0.3 and _could_relieve(each.parts[0])]


def _could_relieve(part: ScaledColumn) -> bool:
    """Whether the correction eases the network: less power or impedance, or a higher rating or voltage."""
    return (part.factor < 1) == part.column.endswith(("_mva", "_kv"))


def _blamed(measure: Measure) -> Iterator[tuple[str, tuple[str, ...]]]:
    for word in measure.blames.split():
        table, _, columns = word.rpartition(".")
        yield table or measure.table, tuple(columns.split("+"))


def _explanations(values: NetworkColumns, measure: Measure) -> Iterator[tuple[ScaledColumn, ...]]:
    worst = int((np.abs(measure.beyond) * measure.suspects).argmax())
    alike = np.flatnonzero(measure.suspects & (measure.beyond * measure.beyond[worst] > 0))
    for table, columns in _blamed(measure):
        subsets: list[tuple[int, ...] | None] = [None]
        if table == measure.table:
            subsets += [
                rows for rows in ((worst,), tuple(alike.tolist())) if _stand_apart(values(table, columns[0]), rows)
            ]
        for factor in _factors(columns[0]):
            yield from (_parts(values, table, columns, rows, factor) for rows in subsets)
            if table == "load" and columns == POWERS["load"]:
                for tables in _IN_ONE_UNIT:
                    yield tuple(part for each in tables for part in _parts(values, each, POWERS[each], None, factor))
        if columns == ("vm_pu",):  # on a 110 kV bus, 108 may be a percentage or kV
            kv = values.kv(table)[alike]
            if (kv != 100).any() and (np.abs(values(table, "vm_pu")[alike] - kv) <= 0.15 * kv).all():
                yield _parts(values, table, columns, tuple(alike.tolist()), _KV)
        if columns == _SERIES and values.is_per_unit and (values.kv("line", "from_bus") > 0).all():
            yield _parts(values, table, columns, None, _OHMS)


def _stand_apart(column: Array, rows: tuple[int, ...]) -> bool:
    """Whether the rows could be in a unit of their own: they are few, or a wide gap parts them from the rest."""
    inside, rest = np.abs(column[list(rows)]), np.abs(np.delete(column, rows))
    if not len(rest := rest[rest > 0]):
        return False
    return bool(len(inside) <= len(rest) or inside.min() > 10 * rest.max() or 10 * inside.max() < rest.min())


def _factors(column: str) -> tuple[float, ...]:
    if column.endswith(("_percent", "_pu", "scaling")):
        return 100, 1e3, 0.01, 1e-3
    if column.endswith(("_mw", "_mvar", "_mva")):
        return 1e3, 1e-3, 1e6
    return (1e3, 100) if column == "c_nf_per_km" else (1e3, 1e-3)


def _parts(
    values: NetworkColumns, table: str, columns: tuple[str, ...], rows: tuple[int, ...] | None, factor: float
) -> tuple[ScaledColumn, ...]:
    chosen = slice(None) if rows is None else list(rows)
    return tuple(
        ScaledColumn(table, each, rows, factor) for each in columns if (np.abs(values(table, each)[chosen]) > 0).any()
    )


def _reason(part: ScaledColumn) -> str:
    if part.factor == _OHMS:
        return "it looks like ohms that were read as per unit"
    if part.factor == _KV:
        return "it looks like kV and not per unit"
    if part.factor == 100 and part.column.endswith(("_pu", "scaling")):
        return "it looks like a percentage"
    if part.factor == 0.01 and part.column.endswith("_percent"):
        return "it looks like a fraction and not a percentage"
    units = next((text for end, text in _THOUSANDS.items() if part.column.endswith(end)), None)
    if units and part.factor == 1e3:
        return f"it looks like {units}"
    return f"it looks {max(part.factor, 1 / part.factor):,.0f} times too {'large' if part.factor > 1 else 'small'}"
