"""What generates, draws and stores power in a pandapower network, and what that costs."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from gridwright.opf.cases.columns import PIECEWISE_LINEAR, POLYNOMIAL, Gen
from gridwright.opf.cases.equipment import (
    CONSUMERS,
    DISPATCHED,
    LOADS,
    Assumed,
    DcLines,
    Fixed,
    Flags,
    Floats,
    Ints,
    Names,
    Storage,
)
from gridwright.opf.cases.pandapower_tables import NetTable

_FIXED = ("load", "motor", "asymmetric_load", "sgen", "asymmetric_sgen", "storage", "ward", "xward")
_POLYNOMIALS = {
    "p": ("cp2_eur_per_mw2", "cp1_eur_per_mw", "cp0_eur"),
    "q": ("cq2_eur_per_mvar2", "cq1_eur_per_mvar", "cq0_eur"),
}


class Units(NamedTuple):
    """Rows of the case's generator table, whose GEN_BUS is still a row of its bus table."""

    names: Names
    gen: Floats
    is_slack: Flags
    is_dispatched: Flags
    holds_voltage: Flags
    holds_angle: Flags
    unscaled_mw: Floats
    scaling: Floats


def units(net: Any, bus_rows: Ints, xward_rows: Ints) -> tuple[Units, list[Assumed], DcLines]:
    """The case's generators, the limits assumed for them, and the DC lines.

    The order is external grids, gens, controllable sgens, loads and storage, then the sources inside extended wards and
    the ends of DC lines.
    """
    parts: list[Units] = []
    assumed: list[Assumed] = []
    for key in DISPATCHED:
        rows = None if key in ("ext_grid", "gen") else NetTable(net, key).flags("controllable", False)
        parts.append(_dispatched(NetTable(net, key, rows), bus_rows, sum(len(part.gen) for part in parts), assumed))
    wards = NetTable(net, "xward")
    parts.append(_inner(wards, "source", xward_rows, wards.required("vm_pu")))
    parts[-1].holds_voltage[:] = True
    first, lines = sum(len(part.gen) for part in parts), NetTable(net, "dcline")
    parts += _dc_line_ends(lines, bus_rows, first, assumed)
    from_rows = first + np.arange(len(lines))
    losses = lines.numbers("loss_percent", 0.0) / 100, lines.numbers("loss_mw", 0.0)
    lines.refuse((losses[0] < 0) | (losses[0] >= 1), "needs a loss_percent from 0 to below 100")
    names, *columns = zip(*parts, strict=True)
    joined = Units(Names.joined(list(names)), *map(np.concatenate, columns))
    return joined, assumed, DcLines(from_rows, from_rows + len(lines), *losses)


def _dispatched(table: NetTable, bus_rows: Ints, first: int, assumed: list[Assumed]) -> Units:
    key, count, gen = table.key, len(table), np.zeros((len(table), len(Gen)))
    sign, regulates = -1 if key in CONSUMERS else 1, key in ("ext_grid", "gen")
    scaling, controllable = table.numbers("scaling", 1.0), table.flags("controllable", key == "gen")
    is_slack = table.flags("slack", False) if key == "gen" else np.full(count, key == "ext_grid")
    is_dispatched = controllable | is_slack
    unscaled_mw = np.zeros(count) if key == "ext_grid" else table.required("p_mw")
    p, q = scaling * unscaled_mw, scaling * table.numbers("q_mvar", 0.0)
    gen[:, Gen.GEN_BUS], gen[:, Gen.GEN_STATUS] = bus_rows[table.buses()], table.in_service
    gen[:, Gen.PG], gen[:, Gen.QG], gen[:, Gen.MBASE] = sign * p, sign * q, table.numbers("sn_mva", 0.0)
    gen[:, Gen.VG] = table.required("vm_pu") if regulates else 1.0

    # Where a limit is absent, an element gains no ability that its kind would not have.
    one_way = ~is_slack & (key != "storage")
    free = table.flags("reactive_capability_curve", False) | regulates
    rating = table.numbers("sn_mva", np.inf) if key == "storage" else np.full(count, np.inf)
    defaults = {
        "min_p_mw": (np.where(one_way, np.minimum(p, 0), -rating), "its sn_mva" if key == "storage" else "0"),
        "max_p_mw": (np.maximum(p, 0), "its p_mw") if key in ("sgen", "load") else (rating, "its sn_mva"),
        "min_q_mvar": (np.where(free, -np.inf, q), "its q_mvar"),
        "max_q_mvar": (np.where(free, np.inf, q), "its q_mvar"),
    }
    columns = (Gen.PMIN, Gen.PMAX, Gen.QMIN, Gen.QMAX) if sign > 0 else (Gen.PMAX, Gen.PMIN, Gen.QMAX, Gen.QMIN)
    for column, (name, (default, taken_as)) in zip(columns, defaults.items(), strict=True):
        is_active, given = name.endswith("p_mw"), table.limits(name)
        other = table.limits(name.replace("min", "max") if name.startswith("min") else name.replace("max", "min"))
        default = np.fmin(default, other) if name.startswith("min") else np.fmax(default, other)
        unlimited = abs(table.numbers(name)) > 0  # it is there, and too large to be a limit
        default = np.where(unlimited, -np.inf if name.startswith("min") else np.inf, default)
        gen[:, column] = sign * np.where(is_active & ~is_dispatched, p, np.where(np.isnan(given), default, given))
        lacking = np.isnan(given) & (is_dispatched if is_active else ~table.flags("reactive_capability_curve", False))
        for words, some in (("no limit", np.isinf(default)), (taken_as, np.isfinite(default))):
            rows = np.flatnonzero(lacking & some)
            assumed.append(Assumed(name, words, first + rows, column, gen[rows, column]))
    holds_angle = is_slack & (~controllable | (key == "gen"))
    return Units(table.names(), gen, is_slack, is_dispatched, ~controllable, holds_angle, unscaled_mw, scaling)


def _inner(table: NetTable, part: str, bus_rows: Ints, vm_pu: Floats) -> Units:
    """Generators that stand for a part of an element, such as one end of a DC line."""
    gen = np.zeros((len(table), len(Gen)))
    gen[:, Gen.GEN_BUS], gen[:, Gen.GEN_STATUS], gen[:, Gen.VG] = bus_rows, table.in_service, vm_pu
    gen[:, [Gen.QMIN, Gen.QMAX]] = -np.inf, np.inf
    return Units(table.names(part), gen, *np.zeros((4, len(table)), dtype=bool), *np.ones((2, len(table))))


def _dc_line_ends(lines: NetTable, bus_rows: Ints, first: int, assumed: list[Assumed]) -> Iterator[Units]:
    """As in runopp, power goes the way of p_mw, unless min_p_mw says otherwise. Without max_p_mw it stays at p_mw."""
    p, most = lines.required("p_mw"), lines.limits("max_p_mw")
    low = np.where(np.isnan(most), p, lines.numbers("min_p_mw", np.where(p < 0, -most, 0)))
    high = np.where(np.isnan(most), p, np.where((p < 0) & np.isnan(lines.numbers("min_p_mw")), 0, most))
    held = np.flatnonzero(np.isnan(most))
    assumed.append(Assumed("max_p_mw", "held at its p_mw", first + held, Gen.PMIN, -high[held]))
    for end in ("from", "to"):
        ends = _inner(lines, end, bus_rows[lines.buses(f"{end}_bus")], lines.numbers(f"vm_{end}_pu", 1.0))
        ends.gen[:, Gen.PG] = -p if end == "from" else p
        ends.gen[:, Gen.PMIN], ends.gen[:, Gen.PMAX] = (-high, -low) if end == "from" else (low, high)
        for name, column in ((f"min_q_{end}_mvar", Gen.QMIN), (f"max_q_{end}_mvar", Gen.QMAX)):
            given = lines.limits(name)
            lacking = np.flatnonzero(np.isnan(given))
            ends.gen[:, column] = np.where(np.isnan(given), ends.gen[:, column], given)
            assumed.append(Assumed(name, "no limit", first + lacking, column, ends.gen[lacking, column]))
        first += len(lines)
        yield ends


def fixed(net: Any, bus_rows: Ints) -> Fixed:
    parts = []
    for key in _FIXED:
        table = NetTable(net, key, ~NetTable(net, key).flags("controllable", False) if key in DISPATCHED else None)
        if key == "motor":
            shaft_mw = table.required("pn_mech_mw") * table.numbers("loading_percent", 100.0) / 100
            efficiency, cos_phi = table.numbers("efficiency_percent", 100.0) / 100, table.numbers("cos_phi")
            possible = (efficiency > 0) & (cos_phi > 0) & (cos_phi <= 1)
            table.refuse(~possible, "needs an efficiency_percent above 0, and a cos_phi above 0 and up to 1")
            p, q = shaft_mw / efficiency, shaft_mw / efficiency * np.tan(np.arccos(cos_phi))
        else:
            kinds = ("_a", "_b", "_c") if key.startswith("asymmetric") else ("s",) if key.endswith("ward") else ("",)
            p = np.sum([table.required(f"p{kind}_mw") for kind in kinds], axis=0)
            q = np.sum([table.required(f"q{kind}_mvar") for kind in kinds], axis=0)
        drawn = np.column_stack([p, q]) * (1 if key in CONSUMERS else -1)
        scaling = np.ones(len(table)) if key.endswith("ward") else table.numbers("scaling", 1.0)
        is_load = np.full(len(table), key in LOADS)
        parts.append((table.names(), bus_rows[table.buses()], table.in_service, is_load, drawn, scaling))
    names, *columns = zip(*parts, strict=True)
    return Fixed(Names.joined(list(names)), *map(np.concatenate, columns))


def storage(net: Any) -> Storage:
    table = NetTable(net, "storage")
    least, most = table.numbers("min_e_mwh", 0.0), table.numbers("max_e_mwh", np.inf)
    table.refuse(least > most, "has a min_e_mwh above its max_e_mwh")

    def energy(column: str) -> Floats:
        share = table.numbers(column) / 100
        table.refuse((share < 0) | (share > 1), f"needs a {column} from 0 to 100")
        return np.asarray(share * np.where(np.isfinite(most), most, np.nan))

    def efficiency(way: str) -> Floats:
        given = table.numbers(f"{way}_efficiency_percent", table.numbers("efficiency_percent", 100.0))
        table.refuse((given <= 0) | (given > 100), f"needs a {way} efficiency above 0 and up to 100 percent")
        return np.where(given <= 1, given, given / 100)  # SimBench writes 0.95 in this column

    leak = table.numbers("self-discharge_percent_per_day", 0.0) / 100
    table.refuse((leak < 0) | (leak >= 1), "needs a self-discharge_percent_per_day from 0 to below 100")
    states = energy("soc_percent"), energy("end_soc_percent")
    return Storage(table.names(), least, most, *states, efficiency("charge"), efficiency("discharge"), leak)


def capability(net: Any, names: Names) -> tuple[Floats, list[str]]:
    """The sides of each reactive capability curve, as Equipment holds them, and the curves that we must refuse."""
    sides, refusals = [np.empty((0, 4))], []
    for key in ("gen", "sgen"):
        table = NetTable(net, key)
        curves = dict(zip(table.frame.index, table.numbers("id_q_capability_characteristic"), strict=True))
        styles = table.frame.get("curve_style", {})
        with_curve = table.frame.index[table.flags("reactive_capability_curve", False) & table.in_service]
        for row in np.flatnonzero(names.among(key) & np.isin(names.index, with_curve)).tolist():
            index = names.index[row]
            try:
                lines = _curve_sides(net, curves[index], str(styles.get(index)) == "constantYValue")
            except ValueError as error:
                refusals.append(f"the reactive capability curve of {names.describe(row)} {error}")
            else:
                sides.append(np.column_stack([np.full(len(lines), row), lines]))
    return np.vstack(sides), refusals


def _curve_sides(net: Any, curve: float, in_steps: bool) -> Floats:
    points = net.get("q_capability_curve_table")
    if points is None or not len(points := points[points["id_q_capability_curve"] == curve].sort_values("p_mw")):
        raise ValueError("is not in net.q_capability_curve_table")
    p, low, high = points[["p_mw", "q_min_mvar", "q_max_mvar"]].to_numpy(dtype=float).T
    if len(p) < 2 or not (np.diff(p) > 0).all() or not np.isfinite(low + high).all():
        raise ValueError("needs two or more whole points, each at a p_mw of its own")
    sides = [(-1.0, 0.0, -p[0]), (1.0, 0.0, p[-1])]
    for q, sign in ((high, 1.0), (low, -1.0)):
        slopes = np.diff(q) / np.diff(p)
        if (sign * np.diff(slopes) > 1e-9).any() or (in_steps and slopes.any()):
            raise ValueError("has steps or is not convex, which we do not model")
        sides += [(-sign * slope, sign, sign * (y - slope * x)) for slope, x, y in zip(slopes, p, q, strict=False)]
    return np.array(sides)


def costs(net: Any, names: Names) -> Floats | None:
    """MATPOWER's gencost, for active and then reactive power. An element that is not dispatched costs nothing."""
    places = enumerate(zip(names.table.tolist(), names.index.tolist(), names.part.tolist(), strict=True))
    unit_of = {(key, index): row for row, (key, index, part) in places if part in ("", "from")}
    rows: dict[tuple[str, int], list[float]] = {}

    def priced(table: NetTable) -> Iterator[tuple[int, int, int]]:
        """The row of each cost, its unit, and -1 for a unit that counts the power that it draws."""
        for number, element in enumerate(zip(table.frame["et"], table.numbers("element"), strict=True)):
            if element in unit_of:
                yield number, unit_of[element], -1 if element[0] in (*CONSUMERS, "dcline") else 1

    def put(power: str, unit: int, row: list[float]) -> None:
        if (power, unit) in rows:
            raise ValueError(f"{names.describe(unit)} has two costs in net.poly_cost and net.pwl_cost. Remove one")
        rows[power, unit] = row

    polynomials, curves = NetTable(net, "poly_cost"), NetTable(net, "pwl_cost")
    for power, columns in _POLYNOMIALS.items():
        terms = np.column_stack([polynomials.numbers(column, 0.0) for column in columns])
        for number, unit, sign in priced(polynomials):
            if terms[number].any():
                put(power, unit, [POLYNOMIAL, 0, 0, 3, *(terms[number] * [1, sign, 1])])
    constants = curves.numbers("cp0_eur", 0.0)
    for number, unit, sign in priced(curves):
        curve = curves.frame.iloc[number]
        segments = np.array(curve.points, dtype=float)
        if segments.ndim != 2 or segments.shape[1] != 3 or not np.allclose(segments[1:, 0], segments[:-1, 1]):
            raise ValueError(f"the pwl_cost of {names.describe(unit)} needs points [from, to, price] that join up")
        starts, ends, slopes = segments.T
        heights = constants[number] + np.cumsum([starts[0] * slopes[0], *((ends - starts) * slopes)])
        points = np.column_stack([sign * np.append(starts[0], ends), heights])[::sign]
        put("q" if curve.power_type == "q" else "p", unit, [PIECEWISE_LINEAR, 0, 0, len(points), *points.ravel()])
    for _, unit, _ in priced(polynomials):  # a cost of 0 is stated, unlike one that is missing
        rows.setdefault(("p", unit), [POLYNOMIAL, 0, 0, 1, 0])
    if not len(polynomials) + len(curves):
        return None
    width = max([7, *map(len, rows.values())])
    table = [rows.get((power, unit), [POLYNOMIAL]) for power in "pq" for unit in range(len(names))]
    return np.array([row + [0] * (width - len(row)) for row in table], dtype=float)
