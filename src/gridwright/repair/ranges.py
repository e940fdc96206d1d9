"""Typical ranges for each kind of element at each voltage level, and how far a network's values lie outside them.

The ranges are wide on purpose. They are to tell a wrong unit, which is a factor of 100 or more, from unusual equipment.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]

# Each range has one entry for low, medium, high and extra high voltage.
LEVELS_KV = (1.0, 60.0, 150.0)
POWER_MVA = (1e-4, 3e-3, 0.3, 1), (2, 60, 1000, 10_000)
USUAL_LOAD_MVA = (0, 0, 0, 0), (0.3, 20, 300, 3000)  # what most of a network's loads stay under
PLANT_MW = (1e-4, 3e-3, 0.1, 1), (5, 10_000, 10_000, 20_000)  # a large unit's terminals are at medium voltage
RATING_MVA = (1e-3, 0.01, 2, 20), (5, 100, 1000, 3000)  # by the high-voltage side
VKR_PERCENT = (0.3, 0.05, 0.02, 0.02), (4, 2, 1.5, 1.5)  # by the low-voltage side
LENGTH_KM = (1e-3, 5e-3, 0.05, 0.05), (2, 50, 300, 1000)
FAULT_KA = (0.5, 0.5, 0.3, 0.3), (50, 20, 80, 80)

WINDINGS = {"trafo": ("hv", "lv"), "trafo3w": ("hv", "mv", "lv")}
POWERS = {
    **dict.fromkeys(("load", "sgen", "storage", "shunt"), ("p_mw", "q_mvar")),
    **dict.fromkeys(("ward", "xward"), ("ps_mw", "qs_mvar", "pz_mw", "qz_mvar")),
    **dict.fromkeys(("gen", "dcline"), ("p_mw",)),
    "motor": ("pn_mech_mw",),
}
_TABLES = (*POWERS, *WINDINGS, "bus", "line", "impedance", "switch", "ext_grid")
_SERIES = "r_ohm_per_km x_ohm_per_km r_ohm_per_km+x_ohm_per_km length_km"
_STAND_IN_RATINGS_MVA = (100, 9900)
_PEER_GAP, _FEW = 5.0, 3
_FIRM = 0.5  # powers of ten beyond a measure's margin


class NetworkColumns:
    """The numeric columns of a network as plain arrays, so that a correction can be weighed without making it."""

    def __init__(self, columns: dict[tuple[str, str], Array], ids: dict[str, Any]) -> None:
        self.columns, self.ids = columns, ids

    @classmethod
    def of(cls, net: Any) -> "NetworkColumns":
        columns = {}
        for table in _TABLES:
            for name, column in net[table].select_dtypes(["number", "bool"]).items():
                is_bus = name == "bus" or str(name).endswith("_bus")
                columns[table, name] = np.array(net.bus.index.get_indexer(column) if is_bus else column, float)
        joined = net.bus.index.get_indexer(net.switch.element)
        columns["switch", "other_bus"] = np.where(net.switch.et == "b", joined, np.nan)
        return cls(columns, {table: net[table].index for table in _TABLES})

    def __call__(self, table: str, column: str) -> Array:
        found = self.columns.get((table, column))
        return np.full(len(self.ids[table]), np.nan) if found is None else found

    def bus(self, table: str, column: str = "bus") -> NDArray[np.int64]:
        """Each row's place in the bus table."""
        return self(table, column).astype(int)

    def kv(self, table: str, column: str = "bus") -> Array:
        return self("bus", "vn_kv")[self.bus(table, column)]

    @cached_property
    def is_per_unit(self) -> bool:
        """Converted from a per-unit case, whose lengths, ratings and some base voltages are stand-ins."""
        lengths = self("line", "length_km")
        return any(np.isclose(lengths, each).sum() > 0.8 * len(lengths) for each in (1, 1e3, 1e-3))

    def for_level(self, kv: Array, ranges: tuple[tuple[float, ...], ...]) -> tuple[Array, Array]:
        low, high = (np.array(each)[np.searchsorted(LEVELS_KV, np.nan_to_num(kv))] for each in ranges)
        is_stand_in = self.is_per_unit & (kv <= 1)
        return np.where(is_stand_in, 0, low), np.where(is_stand_in, max(ranges[1]), high)


@dataclass(frozen=True)
class Measure:
    """One figure for each row of a table, with its typical range. A figure of 0 or NaN is not judged."""

    table: str
    what: str
    blames: str  # the columns that could put it out of range: `a b`, `a+b` for both at once, or `table.a`
    figures: Array
    low: Any
    high: Any
    # The side on which one row is a sign by itself. Otherwise real networks hold such rows, and most must be out.
    # "few" is the high side, for a handful of rows: a reduced network has many branches of huge impedance.
    alone: Literal["high", "both", "few", "neither"] = "high"
    margin: float = 0.3  # powers of ten beyond the range, from which a figure is suspect
    is_size: bool = False  # too much power on a sound network shows this too

    @cached_property
    def beyond(self) -> Array:
        """Powers of ten above the range (positive) or below it (negative)."""
        size = np.abs(self.figures)
        with np.errstate(all="ignore"):
            powers: Array = np.log10(size / np.clip(size, self.low, self.high))
        return np.where(np.isfinite(powers), powers, 0.0)

    @cached_property
    def suspects(self) -> Mask:
        high, low = self.beyond >= self.margin, self.beyond <= -self.margin
        half = (np.abs(self.figures) > 0).sum() / 2
        counts_high, counts_low = self.alone != "neither" or high.sum() > half, self.alone == "both" or low.sum() > half
        counts_high &= self.alone != "few" or not _FEW < high.sum() <= half
        return np.asarray((high & counts_high) | (low & counts_low))

    @cached_property
    def impossible(self) -> Mask:
        """The suspect rows that are too far out of range for heavy or light load to explain."""
        beyond = np.abs(self.beyond) if self.alone == "both" else self.beyond
        return np.asarray(self.suspects & (beyond >= self.margin + _FIRM) & (not self.is_size))

    def range_at(self, row: int) -> str:
        low, high = (float(np.broadcast_to(each, self.figures.shape)[row]) for each in (self.low, self.high))
        if np.isinf(high):
            return f"{low:.3g} or more"
        return f"{low:.3g} to {high:.3g}" if low else f"up to {high:.3g}"


def measure_all(values: NetworkColumns) -> list[Measure]:
    """Every measure of the network. The order is fixed, so the lists from before and after a correction line up."""
    with np.errstate(all="ignore"):
        parts = (_buses, _lines, _transformers, _powers, _settings, _fault_levels)
        return [measure for part in parts for measure in part(values) if len(measure.figures)]


def _buses(v: NetworkColumns) -> Iterator[Measure]:
    kv, is_coupler = v("bus", "vn_kv"), np.isfinite(v("switch", "other_bus"))
    yield Measure("bus", "vn_kv", "vn_kv", kv, 0.1, 1200, "both")
    start = np.r_[v.bus("line", "from_bus"), v.bus("switch")[is_coupler]]
    end = np.r_[v.bus("line", "to_bus"), v("switch", "other_bus")[is_coupler].astype(int)]
    witnesses = [(start, kv[end]), (end, kv[start])]
    witnesses += [(v.bus(t, f"{s}_bus"), v(t, f"vn_{s}_kv")) for t, sides in WINDINGS.items() for s in sides]
    buses, seen_kv = (np.concatenate(each) for each in zip(*witnesses, strict=True))
    ratios, nearest = kv[buses] / seen_kv, np.full(len(kv), np.nan)
    order = np.argsort(-np.abs(np.log(ratios)))
    nearest[buses[order]] = ratios[order]  # the last write, which is the best match, stays
    yield Measure("bus", "vn_kv over that of what it is joined to", "vn_kv", nearest, 0.7, 1.5, "both", 1)
    yield Measure("switch", "z_ohm", "z_ohm", v("switch", "z_ohm"), 0, 1)


def _lines(v: NetworkColumns) -> Iterator[Measure]:
    r, x, c, km = (v("line", each) for each in ("r_ohm_per_km", "x_ohm_per_km", "c_nf_per_km", "length_km"))
    kv, real = v.kv("line", "from_bus"), np.where(v.is_per_unit & (km == 1), np.nan, 1)
    yield Measure("line", "length_km", "length_km", km * real, *v.for_level(kv, LENGTH_KM))
    # Short jumpers are real, so one short line is only a hint.
    shortest_km = v.for_level(kv, LENGTH_KM)[0]
    yield Measure("line", "length_km", "length_km", km * real, shortest_km, np.inf, "both", is_size=True)
    yield Measure("line", "r_ohm_per_km", _SERIES, r * real, 0.005, 10)
    yield Measure("line", "x_ohm_per_km", _SERIES, x * real, 0.03, 1.5)
    most_nf = np.select([kv > LEVELS_KV[1], kv > LEVELS_KV[0]], [400, 1000], 1500)
    yield Measure("line", "c_nf_per_km", "c_nf_per_km", c * real, 3, most_nf)
    yield Measure("line", "x over r", "r_ohm_per_km x_ohm_per_km", x / np.where(r, r, np.nan), 0.05, 50, "neither")
    ohm_per_kv = np.hypot(r, x) * km / kv
    most = 10 if v.is_per_unit else 1
    yield Measure("line", "its impedance in ohms for each kV", _SERIES, ohm_per_kv, 0, most, "few")
    yield Measure("line", "r in ohms for each kV", _SERIES, r * km / kv, 0, 3, "few")
    # The square of the line's electrical length in radians, which no base voltage changes.
    charging = x * c * km**2 * 1e-9 * 100 * np.pi
    yield Measure("line", "reactance times charging", "c_nf_per_km length_km", charging, 0, 0.5)
    usual = np.where(v.is_per_unit, charging, np.nan)
    yield Measure("line", "reactance times charging", "c_nf_per_km length_km", usual, 1e-5, 0.05, "neither", 0.6)
    charging_mvar = c * km * kv**2 * 1e-9 * 100 * np.pi
    yield Measure("line", "its charging in Mvar", "c_nf_per_km length_km", charging_mvar, 0, 1200)
    yield Measure("line", "g_us_per_km", "g_us_per_km", v("line", "g_us_per_km") * real, 0, 10)
    yield Measure("line", "parallel", "parallel", v("line", "parallel"), 1, 20, "both")
    for column in ("rft_pu", "xft_pu", "rtf_pu", "xtf_pu"):
        blames = f"{column} rft_pu+xft_pu+rtf_pu+xtf_pu sn_mva"
        yield Measure("impedance", column, blames, v("impedance", column), 0, 2)
    yield Measure("impedance", "sn_mva", "sn_mva", v("impedance", "sn_mva"), 0.1, 10_000, "both")


def _transformers(v: NetworkColumns) -> Iterator[Measure]:
    real = np.nan if v.is_per_unit else 1.0
    for table, sides in WINDINGS.items():
        suffixes = [""] if table == "trafo" else [f"_{side}" for side in sides]
        ratings = "+".join(f"sn{each}_mva" for each in suffixes)
        for suffix in suffixes:
            sn, vk, vkr = f"sn{suffix}_mva", f"vk{suffix}_percent", f"vkr{suffix}_percent"
            limits = v.for_level(v(table, "vn_hv_kv"), RATING_MVA)
            yield Measure(table, sn, f"{sn} {ratings}", v(table, sn) * real, *limits, "both")
            yield Measure(table, vk, f"{vk} {vk}+{vkr}", v(table, vk) * real, 1, 25, "both")
            yield Measure(
                table, f"{vkr} over {vk}", f"{vk} {vkr}", v(table, vkr) / v(table, vk), 0.003, 0.7, margin=0.15
            )
            limits = v.for_level(v(table, "vn_lv_kv"), VKR_PERCENT)
            yield Measure(table, vkr, vkr, v(table, vkr) * real, *limits)
            if v.is_per_unit:
                what, blames = "its impedance in pu on 100 MVA", f"{sn} {vk} {vk}+{vkr}"
                z_pu = v(table, vk) / v(table, sn)
                yield Measure(table, what, blames, z_pu, 0, 15, "few")
                least_mva = v.for_level(v(table, "vn_hv_kv"), RATING_MVA)[0]
                yield Measure(table, sn, sn, v(table, sn), least_mva, np.inf, "both", 0.7, is_size=True)
                is_rated = ~np.isin(v(table, sn), _STAND_IN_RATINGS_MVA)
                yield Measure(table, vk, f"{vk} {vk}+{vkr}", np.where(is_rated, v(table, vk), np.nan), 0, 150, "few")
                yield Measure(table, what, blames, z_pu, 0.002, 1, "neither")
        for side in sides:
            rated, all_rated = f"vn_{side}_kv", "+".join(f"vn_{each}_kv" for each in sides)
            ratio = v(table, rated) / v.kv(table, f"{side}_bus")
            yield Measure(
                table, f"{rated} over its bus's", f"{rated} {all_rated} bus.vn_kv", ratio, 0.7, 1.5, "both", 1
            )
            yield Measure(table, rated, rated, v(table, rated), 0.1, 1200, "both")
        yield Measure(table, "vn_hv_kv over vn_lv_kv", "", real * v(table, "vn_hv_kv") / v(table, "vn_lv_kv"), 1, 100)
        yield Measure(table, "i0_percent", "i0_percent", v(table, "i0_percent"), 0, 5)
        loss = v(table, "pfe_kw") / v(table, f"sn{suffixes[0]}_mva")
        yield Measure(table, "pfe_kw for each MVA", f"pfe_kw {ratings}", loss, 0, 10)
        step = v(table, "tap_step_percent")
        yield Measure(table, "tap_step_percent", "tap_step_percent", step, 0.3, 20 if v.is_per_unit else 5)
        notches = v(table, "tap_pos") - v(table, "tap_neutral")
        yield Measure(table, "its tap's distance from neutral", "tap_pos tap_neutral", notches, 0, 35)
        for column in ["shift_degree"] if table == "trafo" else ["shift_mv_degree", "shift_lv_degree"]:
            yield Measure(table, column, column, v(table, column), 0, 360, margin=0.01)
    yield Measure("trafo", "parallel", "parallel", v("trafo", "parallel"), 1, 20, "both")


def _powers(v: NetworkColumns) -> Iterator[Measure]:
    carried_mva = _branch_ratings_mva(v)
    for table, columns in POWERS.items():
        if not len(v.ids[table]):
            continue
        at, blames = "from_bus" if table == "dcline" else "bus", " ".join([*columns, "+".join(columns)])
        size_mva, kv = np.sqrt(sum(v(table, each) ** 2 for each in columns)), v.kv(table, at)
        limits = v.for_level(kv, PLANT_MW if table == "gen" else POWER_MVA)
        alone: Any = "neither" if v.is_per_unit else "high"
        yield Measure(table, "its power in MVA", blames, size_mva, *limits, alone, is_size=True)
        if table == "load":
            usual = v.for_level(kv, USUAL_LOAD_MVA)
            yield Measure(table, "its power in MVA", blames, size_mva, *usual, "neither", is_size=True)
        if v.is_per_unit:
            yield Measure(table, "its power in MVA", blames, size_mva, 0, 30_000, is_size=True)
        else:
            share = size_mva / carried_mva[v.bus(table, at)]
            what = "its power over the rating of its branches"
            yield Measure(table, what, blames, share, 0, 1.5, is_size=True)
            if table == "gen":
                yield Measure(table, what, blames, share, 0.02, np.inf, margin=0.7)
        levels = np.zeros(len(kv)) if v.is_per_unit else np.searchsorted(LEVELS_KV, np.nan_to_num(kv))
        for column in columns:
            yield _among_peers(table, column, blames, np.abs(v(table, column)), levels)
        for rating in ("sn_mva", "max_p_mw", "max_e_mwh"):
            own = np.where(v(table, rating) > 0, v(table, rating), np.nan)
            share = (size_mva if rating == "sn_mva" else v(table, columns[0])) / own
            yield Measure(table, f"its power over its {rating}", blames, share, 0.05, 2, margin=1)
        if table != "dcline":
            yield Measure(table, "scaling", "scaling", v(table, "scaling"), 0.4, 2, margin=0.9)
    p_mw = np.where(v("load", "p_mw"), v("load", "p_mw"), np.nan)
    yield Measure("load", "q_mvar over p_mw", "p_mw q_mvar", v("load", "q_mvar") / p_mw, 0.02, 1.5, "neither", 0.7)


def _among_peers(table: str, column: str, blames: str, sizes: Array, levels: Any) -> Measure:
    """The range is that of the rows at one voltage level which no wide gap parts from the median."""
    low, high, is_clear = np.zeros(len(sizes)), np.full(len(sizes), np.inf), True
    for level in np.unique(levels):
        peers = np.sort(sizes[(levels == level) & (sizes > 0)])
        if len(peers) >= 4:
            gaps, middle = np.flatnonzero(peers[1:] > _PEER_GAP * peers[:-1]), (len(peers) - 1) // 2
            first, last = gaps[gaps < middle].max(initial=-1) + 1, gaps[gaps >= middle].min(initial=len(peers) - 1)
            low[levels == level], high[levels == level] = peers[first] / 2, peers[last] * 2
            # A few large customers among many small ones are usual.
            is_clear &= last >= len(peers) - 2 or peers[-1] > 100 * peers[last]
    what = f"{column} beside the other rows"
    return Measure(table, what, blames, sizes, low, high, "high" if is_clear else "neither", is_size=table != "load")


def _branch_ratings_mva(v: NetworkColumns) -> Array:
    """The sum at each bus. NaN where a source, a coupler or a rarer branch can carry more."""
    total = np.zeros(len(v.ids["bus"]))
    line_mva = np.sqrt(3) * v("line", "max_i_ka") * v.kv("line", "from_bus") * v("line", "parallel")
    for end in ("from_bus", "to_bus"):
        np.add.at(total, v.bus("line", end), line_mva)
        total[v.bus("impedance", end)] = np.nan
    for side in WINDINGS["trafo"]:
        np.add.at(total, v.bus("trafo", f"{side}_bus"), v("trafo", "sn_mva") * v("trafo", "parallel"))
    for side in WINDINGS["trafo3w"]:
        np.add.at(total, v.bus("trafo3w", f"{side}_bus"), v("trafo3w", f"sn_{side}_mva"))
    other = v("switch", "other_bus")
    total[np.r_[v.bus("ext_grid"), v.bus("switch")[other >= 0], other[other >= 0].astype(int)]] = np.nan
    return np.where(total > 0, total, np.nan)


def _settings(v: NetworkColumns) -> Iterator[Measure]:
    for table, column in (("ext_grid", "vm_pu"), ("gen", "vm_pu"), ("xward", "vm_pu")):
        yield Measure(table, column, column, v(table, column), 0.85, 1.15, "both", 1)
    yield Measure("ext_grid", "va_degree", "va_degree", v("ext_grid", "va_degree"), 0, 360, margin=0.01)
    size_mw = np.fmax(np.abs(v("gen", "p_mw")), v("gen", "max_p_mw"))
    for column in ("min_q_mvar", "max_q_mvar"):
        share = v("gen", column) / np.where(size_mw > 0, size_mw, np.nan)
        blames = f"{column} min_q_mvar+max_q_mvar"
        yield Measure("gen", f"{column} over its size in MW", blames, share, 0.05, 20, "neither", 0.7)
    floor = (v("gen", "min_q_mvar") / v("gen", "max_q_mvar")).clip(min=0) * (v("gen", "max_q_mvar") > 0)
    yield Measure("gen", "min_q_mvar over max_q_mvar", "min_q_mvar max_q_mvar", floor, 0, 1, margin=1)
    # One plant can run this low, so it is only a hint.
    output = v("gen", "p_mw") * v("gen", "scaling") / np.where(size_mw > 0, size_mw, np.nan)
    yield Measure("gen", "its output over its size", "p_mw scaling", output, 0.03, np.inf, "both", is_size=True)
    yield Measure("shunt", "vn_kv over its bus's", "vn_kv", v("shunt", "vn_kv") / v.kv("shunt"), 0.5, 2, "both", 1)
    yield Measure("shunt", "step over max_step", "step", v("shunt", "step") / v("shunt", "max_step"), 0, 1, margin=1)


def _fault_levels(v: NetworkColumns) -> Iterator[Measure]:
    """A rough fault current at each bus, from the path of least impedance to a source."""
    from scipy.sparse import csr_matrix
    from scipy.sparse.csgraph import dijkstra

    ohm = (
        np.hypot(v("line", "r_ohm_per_km"), v("line", "x_ohm_per_km")) * v("line", "length_km") / v("line", "parallel")
    )
    trafo_z = np.abs(v("trafo", "vk_percent")) / 100 / v("trafo", "sn_mva") / v("trafo", "parallel")
    z_pu = np.nan_to_num(np.abs(np.r_[ohm / v.kv("line", "from_bus") ** 2, trafo_z]), nan=1e9, posinf=1e9)  # on 1 MVA
    start = np.r_[v.bus("line", "from_bus"), v.bus("trafo", "hv_bus")]
    end, kv = np.r_[v.bus("line", "to_bus"), v.bus("trafo", "lv_bus")], v("bus", "vn_kv")
    admittance = csr_matrix((1 / (z_pu + 1e-15), (start, end)), shape=(len(kv),) * 2)  # sums parallel branches
    sources, fault_ka = np.r_[v.bus("ext_grid"), v.bus("gen")], np.full(len(kv), np.nan)
    if len(sources):
        path_pu = dijkstra(admittance.power(-1), directed=False, indices=np.unique(sources), min_only=True)
        fault_ka = np.where((path_pu > 0) & ~(v.is_per_unit & (kv <= 1)), 1 / (np.sqrt(3) * kv * path_pu), np.nan)
    blames = " ".join(f"line.{each}" for each in _SERIES.split()) + " vn_kv"
    yield Measure("bus", "its fault current in kA", blames, fault_ka, *v.for_level(kv, FAULT_KA), "neither")
