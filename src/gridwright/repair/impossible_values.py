"""Values that cannot be right, such as a missing number or phase shifts that do not add up, and their corrections."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gridwright.grid.branches import bus_islands, closed_branches
from gridwright.grid.controls import coupled_buses
from gridwright.repair.ranges import WINDINGS
from gridwright.repair.report import CandidateFix
from gridwright.repair.steps import RepairStep, trying

# Below this, on the network's own base, rounding alone can exceed pandapower's tolerance of 1e-8.
NEAR_ZERO_PU = 1e-7
TIE_PU = 1e-6  # too little to move a flow
KV_MISMATCH, HIGHEST_KV = 1.5, 1500
SETPOINT_RANGE_PU = (0.7, 1.3)
TYPICAL_VK_PERCENT, TYPICAL_X_TO_R = 10.0, 3.0

_A_TIE = "with no impedance it is a tie, which the solver can take only with a tiny one"
_NO_REACTANCE = "the reactance is zero or nearly so"
_SHORT_CIRCUIT = [("trafo", "")] + [("trafo3w", f"_{side}") for side in WINDINGS["trafo3w"]]
# What a missing number becomes. None takes the median of the column.
_REQUIRED: dict[str, dict[str, float | None]] = {
    **{table: {"p_mw": 0.0, "q_mvar": 0.0, "scaling": 1.0} for table in ("load", "sgen", "storage")},
    "gen": {"p_mw": 0.0, "scaling": 1.0},
    "ext_grid": {"va_degree": 0.0},
    "shunt": {"p_mw": 0.0, "q_mvar": 0.0, "step": 0.0},
    "line": {"r_ohm_per_km": None, "x_ohm_per_km": None, "c_nf_per_km": 0.0, "g_us_per_km": 0.0, "length_km": None},
    "trafo": {"vkr_percent": 0.0, "vk_percent": 0.0, "pfe_kw": 0.0, "i0_percent": 0.0, "shift_degree": 0.0},
    "impedance": dict.fromkeys(("rft_pu", "xft_pu", "rtf_pu", "xtf_pu"), 0.0),
}
_POSITIVE = {
    "line": ("parallel",),
    "trafo": ("parallel", "sn_mva"),
    "trafo3w": ("sn_hv_mva", "sn_mv_mva", "sn_lv_mva"),
    "impedance": ("sn_mva",),
}

MISMATCH_DEGREE = 25.0  # vector groups differ by 30 or more, and phase shifters seldom by this much
USUAL_DEGREES = (0, 30, 150, 330)  # clock numbers 0, 1, 5 and 11
_MOST_SUSPECTS = 12


def corrections(net: Any) -> list[RepairStep]:
    """Each check sees the network with the earlier corrections made. `net` itself is left as it is."""
    steps: list[RepairStep] = []
    with ExitStack() as made:
        for check in (_missing, _bus_voltages, _rated_voltages, _short_circuit_voltages, _impedances, _settings):
            steps += (found := list(check(net)))
            made.enter_context(trying(net, found))
    return steps


def _fix(net: Any, table: str, ids: Any, column: str, new: float, reason: str) -> RepairStep:
    """A correction whose value follows from the file. `_guess` makes one whose value is a stand-in."""
    value = new if isinstance(new, int) else float(f"{new:.6g}")
    return RepairStep.on(net, "correct_data", table, ids, column, new=value, reason=reason)


def _guess(net: Any, table: str, ids: Any, column: str, new: float, reason: str) -> RepairStep:
    return replace(_fix(net, table, ids, column, new, reason), is_guess=True)


def _median(values: Any, otherwise: float) -> float:
    usable = values[np.isfinite(values) & (values > 0)]
    return float(usable.median()) if len(usable) else otherwise


def _missing(net: Any) -> Iterator[RepairStep]:
    for table, columns in _REQUIRED.items():
        for column, default in columns.items():
            values = net[table][column].astype(float)
            if len(ids := values.index[~np.isfinite(values)]):
                new = _median(values, 1.0) if default is None else default
                yield _guess(net, table, ids, column, new, "the number is missing")
    for table, positive in _POSITIVE.items():
        for column in positive:
            if len(ids := net[table].index[~(net[table][column] > 0)]):
                new = 1 if column == "parallel" else _median(net[table][column], float(net.sn_mva))
                yield _guess(net, table, ids, column, new, "it must be above 0")


def _bus_voltages(net: Any) -> Iterator[RepairStep]:
    """Finds base voltages that differ from those of joined buses, or from the ratings of transformers there."""
    couplers, kv = net.switch[net.switch.et == "b"], net.bus.vn_kv
    level = bus_islands(net, np.r_[net.line.from_bus, couplers.bus], np.r_[net.line.to_bus, couplers.element])
    votes: dict[int, Counter[float]] = defaultdict(Counter)
    ratings = [
        zip(net[table][f"{side}_bus"], net[table][f"vn_{side}_kv"], strict=True)
        for table, sides in WINDINGS.items()
        for side in sides
    ]
    # A bus's own voltage has a thousand votes and a rating one, so ratings only break ties.
    for weight, witnesses in [(1000, kv.fillna(0).items()), *((1, each) for each in ratings)]:
        for bus, value in witnesses:
            votes[level[bus]][value] += weight if 0 < value <= HIGHEST_KV else 0
    wrong = defaultdict(list)
    for bus, value in kv.items():
        likely, support = votes[level[bus]].most_common(1)[0]
        if support and not 1 / KV_MISMATCH < value / likely < KV_MISMATCH and support > votes[level[bus]][value]:
            wrong[likely].append(bus)
        elif not support and value > HIGHEST_KV:
            wrong[value / 1000].append(bus)
    for likely, buses in wrong.items():
        yield _fix(net, "bus", buses, "vn_kv", likely, "the base voltage does not fit what the bus is joined to")


def _rated_voltages(net: Any) -> Iterator[RepairStep]:
    for table, sides in WINDINGS.items():
        rows = net[table]
        bus_kv = {side: rows[f"{side}_bus"].map(net.bus.vn_kv) for side in sides}

        def fits(rated: str, at: str, rows: Any = rows, bus_kv: Any = bus_kv) -> Any:
            return (rows[f"vn_{rated}_kv"] / bus_kv[at]).between(1 / KV_MISMATCH, KV_MISMATCH)

        swapped = ~fits("hv", "hv") & fits("hv", "lv") & fits("lv", "hv") & (rows.vn_hv_kv > rows.vn_lv_kv)
        for index in rows.index[swapped]:
            for side, other in (("hv", "lv"), ("lv", "hv")):
                bus = int(rows.at[index, f"{other}_bus"])
                yield _fix(net, table, [index], f"{side}_bus", bus, "the transformer is connected the wrong way round")
        for side in sides:
            for index in rows.index[~fits(side, side) & ~swapped & (bus_kv[side] > 0)]:
                reason = "the rating does not fit its bus"
                yield _guess(net, table, [index], f"vn_{side}_kv", bus_kv[side][index], reason)
    for index in net.shunt.index[net.shunt.vn_kv <= 0]:
        yield _guess(net, "shunt", [index], "vn_kv", net.bus.vn_kv[net.shunt.bus[index]], "it must be above 0")


def _short_circuit_voltages(net: Any) -> Iterator[RepairStep]:
    for table, side in _SHORT_CIRCUIT:
        vk_column, vkr_column = f"vk{side}_percent", f"vkr{side}_percent"
        vk, vkr = net[table][vk_column], net[table][vkr_column]
        z_pu = vk.abs() / 100 * net.sn_mva / net[table][f"sn{side}_mva"]
        for index in vk.index[(vkr.abs() >= vk.abs()) | ~(z_pu >= NEAR_ZERO_PU)]:
            if not z_pu[index] >= NEAR_ZERO_PU:
                typical = max(_median(vk[z_pu >= NEAR_ZERO_PU], TYPICAL_VK_PERCENT), 2 * abs(vkr[index]))
                yield _guess(net, table, [index], vk_column, typical, "the impedance is zero or nearly so")
            elif vk[index] < 3 <= vkr[index] <= 25:
                yield _fix(net, table, [index], vk_column, vkr[index], "vk and vkr are swapped")
                yield _fix(net, table, [index], vkr_column, vk[index], "vk and vkr are swapped")
            else:
                share = _median((vkr / vk)[vkr < vk], 0.0)
                yield _guess(net, table, [index], vkr_column, share * abs(vk[index]), "vkr must be below vk")


def _impedances(net: Any) -> Iterator[RepairStep]:
    line = net.line
    pu_per_ohm = net.sn_mva / line.from_bus.map(net.bus.vn_kv) ** 2 / line.parallel
    r_pu, x_pu = (line[column].abs() * line.length_km.abs() * pu_per_ohm for column in ("r_ohm_per_km", "x_ohm_per_km"))
    x_to_r = _median((x_pu / r_pu)[x_pu >= NEAR_ZERO_PU], TYPICAL_X_TO_R)
    for index in line.index[(x_pu < NEAR_ZERO_PU) & line.in_service & np.isfinite(pu_per_ohm)]:
        small_ohm, length_km = TIE_PU / pu_per_ohm[index], line.length_km[index]
        x_ohm_per_km = abs(line.x_ohm_per_km[index])
        if length_km < 1e-3 and (x_ohm_per_km > 1e-3 or not length_km):
            new_km = small_ohm / x_ohm_per_km if x_ohm_per_km else 1.0
            yield _fix(net, "line", [index], "length_km", new_km, _A_TIE)
            if x_ohm_per_km:
                continue
        new = max(small_ohm / (length_km or 1.0), x_to_r * line.r_ohm_per_km[index])
        make, reason = (_guess, _NO_REACTANCE) if r_pu[index] >= NEAR_ZERO_PU else (_fix, _A_TIE)
        yield make(net, "line", [index], "x_ohm_per_km", new, reason)
    rows = net.impedance
    for column in ("xft_pu", "xtf_pu"):
        for index in rows.index[rows[column].abs() * net.sn_mva / rows.sn_mva < NEAR_ZERO_PU]:
            new = TIE_PU * rows.sn_mva[index] / net.sn_mva
            r_pu = abs(rows.at[index, f"r{column[1:]}"]) * net.sn_mva / rows.sn_mva[index]
            make, reason = (_guess, _NO_REACTANCE) if r_pu >= NEAR_ZERO_PU else (_fix, _A_TIE)
            yield make(net, "impedance", [index], column, new, reason)
    z_pu = net.switch.z_ohm * net.sn_mva / net.switch.bus.map(net.bus.vn_kv) ** 2
    if len(ids := z_pu.index[(z_pu > 0) & (z_pu < NEAR_ZERO_PU)]):
        yield _fix(net, "switch", ids, "z_ohm", 0.0, "the impedance is nearly zero; at 0 the buses are fused")


def _settings(net: Any) -> Iterator[RepairStep]:
    (low, high), label = SETPOINT_RANGE_PU, coupled_buses(net)
    held: dict[int, float] = {}
    for table in ("ext_grid", "gen"):
        for row in net[table][net[table].in_service].itertuples():
            readings = (row.vm_pu, row.vm_pu / 100, row.vm_pu / (net.bus.vn_kv[row.bus] or 1), 1.0)  # pu, %, kV
            likely = held.setdefault(label[row.bus], next(each for each in readings if low <= each <= high))
            if not abs(likely - row.vm_pu) < 1e-6:
                reason = "setpoints on one bus differ" if low <= row.vm_pu <= high else "it is not a voltage in pu"
                edit = {"new": likely, "reason": reason, "is_guess": likely not in readings[:-1]}
                yield RepairStep.on(net, "correct_data", table, [row.Index], "vm_pu", **edit)
    for row in net.gen[net.gen.min_q_mvar > net.gen.max_q_mvar].itertuples():
        for column, new in (("min_q_mvar", row.max_q_mvar), ("max_q_mvar", row.min_q_mvar)):
            yield _fix(net, "gen", [row.Index], column, new, "the Q limits are swapped")
    for table in WINDINGS:
        rows = net[table]
        for row in rows[(rows.tap_pos < rows.tap_min) | (rows.tap_pos > rows.tap_max)].itertuples():
            inside = row.tap_neutral if row.tap_min <= row.tap_neutral <= row.tap_max else row.tap_min
            yield _guess(net, table, [row.Index], "tap_pos", float(inside), "the tap is outside its range")


class _Winding(NamedTuple):
    table: str
    id: int
    column: str
    start: int  # the zones that it joins
    end: int
    shift_degree: float


def loop_corrections(net: Any) -> list[CandidateFix]:
    """One for each transformer that can close every loop alone. Rare vector groups are blamed before usual ones."""
    windings = _windings(net)
    found: list[tuple[bool, CandidateFix]] = []
    for suspect in _open_loop(windings)[0][:_MOST_SUSPECTS]:
        loop, angles = _open_loop([each for each in windings if each is not suspect], suspect.start)
        if loop or suspect.end not in angles:
            continue
        new = round(angles[suspect.end][0], 6) % 360
        gap = abs(_wrapped(suspect.shift_degree - new))
        reason = "the phase shifts around its loop must add up"
        step = RepairStep.on(net, "correct_data", suspect.table, [suspect.id], suspect.column, new=new, reason=reason)
        evidence = f"{suspect.table} {suspect.id} is in a loop whose phase shifts are {gap:.4g} degrees apart"
        found.append((_is_usual(new) and not _is_usual(suspect.shift_degree), CandidateFix([step], [evidence])))
    return [each for is_likely, each in found if is_likely] or [each for _, each in found]


def has_open_loop(net: Any) -> bool:
    """Whether the phase shifts around some loop do not add up."""
    return bool(_open_loop(_windings(net))[0])


def _is_usual(shift_degree: float) -> bool:
    return any(abs(_wrapped(shift_degree - each)) < 1 for each in USUAL_DEGREES)


def _wrapped(degrees: float) -> float:
    return (degrees + 180) % 360 - 180


def _windings(net: Any) -> list[_Winding]:
    """The transformers in service, between the zones that lines and couplers join."""
    if not any(net[table].filter(regex="^shift_").abs().gt(1).any(axis=None) for table in ("trafo", "trafo3w")):
        return []
    closed = closed_branches(net)
    links = [each for each in closed if each.kind not in WINDINGS]
    zones = bus_islands(net, [each.from_bus for each in links], [each.to_bus for each in links])
    windings = []
    for kind, index, start, end, *_ in (each for each in closed if each.kind in WINDINGS):
        side = "" if kind == "trafo" else "_mv" if end == net.trafo3w.mv_bus[index] else "_lv"
        column = f"shift{side}_degree"
        windings.append(_Winding(kind, index, column, zones[start], zones[end], float(net[kind].at[index, column])))
    return windings


def _open_loop(
    windings: list[_Winding], root: int | None = None
) -> tuple[list[_Winding], dict[int, tuple[float, tuple[_Winding, ...]]]]:
    """The windings of one loop that does not add up, if any; and each zone's lag behind the root, with its path."""
    neighbours = defaultdict(list)
    for each in windings:
        neighbours[each.start].append((each.end, each.shift_degree, each))
        neighbours[each.end].append((each.start, -each.shift_degree, each))
    angles: dict[int, tuple[float, tuple[_Winding, ...]]] = {}
    for first in list(neighbours) if root is None else [root]:
        queue = deque([] if first in angles else [first])
        angles.setdefault(first, (0.0, ()))
        while queue:
            lag, path = angles[zone := queue.popleft()]
            for other, shift, winding in neighbours[zone]:
                if other not in angles:
                    angles[other] = lag + shift, (*path, winding)
                    queue.append(other)
                elif abs(_wrapped(lag + shift - angles[other][0])) > MISMATCH_DEGREE:
                    return sorted({winding} | (set(path) ^ set(angles[other][1]))), angles
    return [], angles
