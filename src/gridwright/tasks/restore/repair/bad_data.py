"""Blames data only where correcting it makes the network solve."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from gridwright.grid.flow import MAX_ITERATIONS
from gridwright.grid.injectors import PRODUCERS
from gridwright.tasks.restore.repair.bench import FAR_SCALES, NEAR_SCALES, bench_for, screen_solves
from gridwright.tasks.restore.repair.impossible_values import corrections
from gridwright.tasks.restore.repair.starts import plainly_solves
from gridwright.tasks.restore.repair.steps import Step, fewest, trying
from gridwright.tasks.restore.repair.stress import burdens

Test = Callable[[Any], bool]

OUTLIER_TO_MEDIAN, OUTLIER_TO_NEXT = 100, 5
SOUND_VM_PU = 1.2
LONG_LINE_OHM_PER_KV = 2.0  # real lines stay well under this, at every voltage
_STRESSED_SCALES = (0.94, 0.8, 0.6, 0.4, 0.2, 0.1)
_POWER = {"load": ("p_mw", "q_mvar"), "sgen": ("p_mw", "q_mvar"), "storage": ("p_mw", "q_mvar"), "gen": ("p_mw",)}
_IN_KW, _IN_KVAR = "it looks like kW and not MW", "it looks like kvar and not Mvar"
# Columns that share a unit, and what it means if they are a thousand times too large.
Unit = tuple[dict[str, tuple[str, ...]], str]
_CHARGING: Unit = {"line": ("c_nf_per_km",)}, "the line capacitance is excessive"
_LINE_UNITS: list[Unit] = [
    ({"line": ("length_km",)}, "it looks like metres and not kilometres"),
    ({"line": ("r_ohm_per_km", "x_ohm_per_km")}, "it looks like milliohms and not ohms"),
]
_POWER_UNITS: list[Unit] = [
    ({"load": ("q_mvar",)}, _IN_KVAR),
    ({"load": ("p_mw",)}, _IN_KW),
    *(({table: columns}, _IN_KW) for table, columns in _POWER.items()),
    ({"shunt": ("p_mw", "q_mvar")}, _IN_KVAR),
    ({table: _POWER[table] for table in ("load", "sgen")}, _IN_KW),
    (_POWER, _IN_KW),
]


class Guess(NamedTuple):
    """A change of unit. If the network solves `halfway` there, it is merely stressed, and the guess is wrong."""

    steps: list[Step]
    halfway: list[Step]


def blame(net: Any) -> tuple[list[Step], bool]:
    """The corrections that are needed, and whether the network solves with them."""

    def passes(test: Test) -> Callable[[Sequence[Step]], bool]:
        def with_steps(steps: Sequence[Step]) -> bool:
            with trying(net, steps):
                return test(net)

        return with_steps

    if needed := corrections(net):
        if passes(_solves)(needed):
            return fewest(needed, passes(_solves)), True
        needed = fewest(needed, passes(_computes)) if passes(_computes)(needed) else needed
    with trying(net, needed):
        is_stressed = _is_merely_stressed(net)
        for guess in _unit_guesses(net, whole_columns=not is_stressed):
            # A network may be stressed as well. A wilder guess would then "solve" it by wiping out its load.
            if passes(_solves if is_stressed else _nearly_solves)(guess.steps) and not passes(_is_sound)(guess.halfway):
                return needed + guess.steps, is_stressed or passes(_solves)(guess.steps)
    return needed, False


def _solves(net: Any) -> bool:
    return screen_solves(bench_for(net)) and plainly_solves(net, keep_results=False, max_iteration=MAX_ITERATIONS)


def _is_sound(net: Any) -> bool:
    solution = (bench := bench_for(net)) and bench.solver({})(bench.full)
    return bool(solution and np.abs(solution.v_pu).max() < SOUND_VM_PU)


def _is_merely_stressed(net: Any) -> bool:
    """It solves at a tenth of its power, or without one of many elements. No column in the wrong unit allows that."""
    if (bench := bench_for(net)) is None:
        return False
    solve, tables = bench.solver({}), bench.injectors.tables
    if bench.first_solved(solve, _STRESSED_SCALES):
        return True
    if not (light := bench.first_solved(solve, FAR_SCALES[4:])):
        return False
    worst = burdens(bench, {}, bench.nose_above(solve, light, 1), bench.full).argmax()
    return bool((tables == tables[worst]).sum() > 2 and solve(bench.full * (np.arange(len(tables)) != worst)))


def _nearly_solves(net: Any) -> bool:
    return (bench := bench_for(net)) is not None and bool(bench.first_solved(bench.solver({}), (1.0, 0.8)))


def _computes(net: Any) -> bool:
    """It solves at some load level."""
    if (bench := bench_for(net)) is None:
        return False
    solve = bench.solver({})
    return bool(bench.first_solved(solve, (*NEAR_SCALES, *FAR_SCALES)[::2]) or bench.rebalanced(solve))


def _unit_guesses(net: Any, *, whole_columns: bool) -> Iterator[Guess]:
    def guess(tables: dict[str, tuple[str, ...]], ids: Any, reason: str, factor: float, halfway: float) -> Guess:
        return Guess(
            *(
                [
                    Step.on(net, "correct_data", table, rows, column, factor=1 / each, reason=reason)
                    for table, columns in tables.items()
                    for column in columns
                    if net[table][column][rows := net[table].index if ids is None else ids].any()
                ]
                for each in (factor, halfway)
            )
        )

    ohm_per_kv = np.hypot(net.line.r_ohm_per_km, net.line.x_ohm_per_km) * net.line.length_km
    is_long = ohm_per_kv / net.line.from_bus.map(net.bus.vn_kv) > LONG_LINE_OHM_PER_KV
    # Less impedance would mend almost any network, so that needs evidence of its own.
    is_in_metres = net.line.length_km[is_long].median() > 50
    for tables, reason in [_LINE_UNITS[not is_in_metres]] if is_long.any() else ():
        if is_long.mean() < 0.5:
            yield guess(tables, is_long.index[is_long], reason, 1e3, 3)
        yield guess(tables, None, reason, 1e3, 1 if is_long.mean() >= 0.5 else 30)
    for tables, reason in (*_POWER_UNITS[2:], *_POWER_UNITS[:2], _CHARGING):  # where P and Q are both far out, both
        (table, columns), *others = tables.items()
        if not others and len(ids := _outliers(net[table][list(columns)].abs())):
            yield guess(tables, ids, reason, 1e3, 30 if table in PRODUCERS else 10)
    if not whole_columns:
        return
    yield from (guess(_CHARGING[0], None, _CHARGING[1], *each) for each in ((1e3, 30), (100, 10), (10, 2)))
    for factor, unit in ((1e3, "like k"), (1e6, "like ")):
        for tables, reason in _POWER_UNITS:
            if any(len(net[table]) for table in tables):
                yield guess(tables, None, reason.replace("like k", unit), factor, factor / 30)


def _outliers(columns: Any) -> Any:
    """The rows that, in every column in which they have a value, stand far above all the others."""
    sizes = columns.max(axis=1)
    sizes = sizes[sizes > 0].sort_values(ascending=False)
    values = sizes.to_numpy()
    if len(values) < 3:
        return []
    is_edge = (values[:-1] >= OUTLIER_TO_MEDIAN * np.median(values)) & (values[:-1] >= OUTLIER_TO_NEXT * values[1:])
    ids = sizes.index[: np.flatnonzero(is_edge).max(initial=-1) + 1]
    found = columns.loc[ids]
    return ids if ((found == 0) | (found > OUTLIER_TO_NEXT * columns[columns > 0].median())).to_numpy().all() else []
