"""The three-bus task's failure modes, and the paper's tables and figures."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from statistics import median
from typing import Any

from gridwright.tasks.common_rules import at
from gridwright.tasks.records import Finding
from gridwright.tasks.tables import Bars, HeatMap, Row, RowOf, Scored, Table, case_mean, case_shares, grouped
from gridwright.tasks.task_analysis import Exhibit, Mode, Play, TaskAnalysis, figure
from gridwright.tasks.three_bus.network import BASE_MVA, BIN_EDGES, BINS
from gridwright.tasks.three_bus.traces import phasor, read_trace

MODES = (
    Mode("units", "Per unit was confused with MW or Mvar, or radians with degrees."),
    Mode("sign", "A load, an admittance, an angle or the answer had the wrong sign."),
    Mode("conjugate", "A complex conjugate was left out."),
    Mode("stale_voltage", "Bus 3 was updated from the previous iteration's V2."),
    Mode("stopping_early", "The trace was right, but ended before the stopping rule was met.", "FM-3.1"),
    Mode("arithmetic", "The trace left the reference in a way that no known slip explains."),
    Mode("slack_power", "The last voltages were good enough, and the slack's power was miscalculated from them."),
    Mode("wrong_quantity", "Real power was given for reactive, or the reverse.", "FM-1.1"),
    Mode("losses_left_out", "The answer was the total load."),
    Mode("wrong_value", "The answer was wrong, and the reply does not show why.", precedence=75),
)
MAE, WITHIN_5 = "MAE (MW or Mvar)", "within 5% (%)"


def slips(play: Play) -> Iterator[Finding]:
    if play.result.get("slip"):
        yield at(play.steps[-1], play.result["slip"], play.result["slip_evidence"])


def describe(answer: Mapping[str, Any]) -> str:
    fields = {"p_mw": "MW", "q_mvar": "Mvar"}
    stated = [f"{answer[name]:.6g} {unit}" for name, unit in fields.items() if answer.get(name) is not None]
    return " and ".join(stated) or "no value"


def exhibits(play: Play) -> Iterator[Exhibit]:
    if (reference := play.result.get("reference")) is None:
        return
    answer, unit, error = (play.result[name] for name in ("answer", "unit", "relative_error"))
    row = [
        "none" if answer is None else f"{figure(answer, 7)} {unit}",
        f"{figure(reference, 7)} {unit}",
        "" if error is None else f"{figure(100 * error, 4)}%",
        f"under {100 * BIN_EDGES[0]:g}%",
    ]
    headings = "answer", "reference", "error", "to pass"
    yield Exhibit("The slack's generation", headings, [row], [] if play.success else [0])
    if play.steps and (trace := (play.steps[-1].proposal or {}).get("trace")):
        yield _iterations(trace, play.result)


def _iterations(trace: str, result: Mapping[str, Any]) -> Exhibit:
    stated = {k: [*map(phasor, voltages)] for k, voltages in read_trace(trace).items()}
    right, first_wrong = dict(enumerate(result.get("reference_trace", ()), 1)), result["first_wrong_iteration"]
    numbers = sorted({*stated, *right, *filter(None, [first_wrong])})
    rows = []
    for k in numbers:
        (v2, v3), (right_v2, right_v3) = stated.get(k, ("", "")), right.get(k, ("", ""))
        rows.append([str(k), v2, right_v2, v3, right_v3] if right else [str(k), v2, v3])
    return Exhibit(
        "Iterations, in per unit",
        ("k", "V2", "reference V2", "V3", "reference V3") if right else ("k", "V2", "V3"),
        rows,
        [numbers.index(first_wrong)] if first_wrong else [],
        "first wrong row" if first_wrong in stated else "first missing row",
        note="" if right else "This run does not hold the reference's rows. `gridwright rescore` adds them.",
        is_code=True,
    )


def tables(episodes: Sequence[Scored]) -> Iterator[Table]:
    arms = grouped(episodes, lambda episode: episode.arm)
    yield Table(
        "three_bus_errors",
        "Errors",
        [RowOf(group, {"arm": arm, **_errors(group)}, unreadable=_unreadable(group)) for arm, group in arms.items()],
        note="Means leave out the unreadable replies. Per unit is on 100 MVA; the paper's figures look like per unit.",
        printed=True,
    )
    shares = {arm: _bin_shares(group) for arm, group in arms.items()}
    yield Table(
        "three_bus_bins",
        "Relative error, in % of cases",
        [
            RowOf(arms[arm], {"arm": arm, **share}, **{name: _in_bin(arms[arm], name) for name in BINS})
            for arm, share in shares.items()
        ],
        note="An unreadable reply is in the worst bin.",
        printed=True,
    )
    yield Table(
        "three_bus_bin_chart",
        "Distribution of relative error",
        [
            RowOf(_in_bin(arms[arm], name), {"arm": arm, "error": name, "episodes (%)": share[name]})
            for arm, share in shares.items()
            for name in BINS
        ],
        Bars("arm", "episodes (%)", "error", stacked=True),
    )
    places = _heat_map_places(arms)
    maes = [RowOf(group, places[arm] | {MAE: mae}) for arm, group in arms.items() if (mae := _mean(group)) is not None]
    yield Table("three_bus_mae", "Mean absolute error by prompt format", maes, HeatMap("agent", "format", MAE))
    close = [
        RowOf(arms[arm], places[arm] | {WITHIN_5: share[BINS[0]] + share[BINS[1]]}) for arm, share in shares.items()
    ]
    yield Table("three_bus_within_5", "Answers within 5% by prompt format", close, HeatMap("agent", "format", WITHIN_5))
    yield Table(
        "three_bus_traces",
        "Where traces leave the reference",
        list(_departures(episodes)),
        note="Right answers are counted too, as some slips only slow the iteration down.",
        why_empty="no reply holds a table of iterations",
        printed=True,
    )


def _mean(episodes: Sequence[Scored], field: str = "absolute_error", scale: float = 1) -> float | None:
    mean = case_mean(episodes, lambda episode: episode.result[field])
    return None if mean is None else mean * scale


def _unreadable(episodes: Sequence[Scored]) -> list[Scored]:
    return [episode for episode in episodes if episode.result["answer"] is None]


def _errors(episodes: Sequence[Scored]) -> Row:
    p, q = ([episode for episode in episodes if episode.result["unit"] == unit] for unit in ("MW", "Mvar"))
    return {
        "episodes": len(episodes),
        "unreadable": len(_unreadable(episodes)),
        MAE: _mean(episodes),
        "P MAE (MW)": _mean(p),
        "Q MAE (Mvar)": _mean(q),
        "MAE (pu)": _mean(episodes, scale=1 / BASE_MVA),
        "P MAE (pu)": _mean(p, scale=1 / BASE_MVA),
        "Q MAE (pu)": _mean(q, scale=1 / BASE_MVA),
        "mean relative error (%)": _mean(episodes, "relative_error", 100),
    }


def _in_bin(episodes: Sequence[Scored], name: str) -> list[Scored]:
    return [episode for episode in episodes if episode.result["error_bin"] == name]


def _bin_shares(episodes: Sequence[Scored]) -> dict[str, float]:
    shares = case_shares(episodes, lambda episode: [episode.result["error_bin"]])
    return {name: 100 * shares.get(name, 0.0) for name in BINS}


def _heat_map_places(arms: Mapping[str, Sequence[Scored]]) -> dict[str, dict[str, Any]]:
    """Each arm's row and column. Arms that would share a cell get rows of their own."""
    places = {}
    for arm, (first, *_) in arms.items():
        agent = " ".join(filter(None, (first.graph, first.model, first.tools))) + " (no LLM)" * first.no_llm
        places[arm] = agent, first.prompt or "none"
    counts = Counter(places.values())
    return {
        arm: {"agent": row if counts[row, column] == 1 else arm, "format": column}
        for arm, (row, column) in places.items()
    }


def _departures(episodes: Sequence[Scored]) -> Iterator[Row]:
    traced = (episode for episode in episodes if episode.result["stated_iterations"])
    for (arm, slip), group in grouped(traced, lambda episode: (episode.arm, episode.result["trace_slip"])).items():
        first = median(episode.result["first_wrong_iteration"] for episode in group) if slip else None
        row = {"arm": arm, "slip": slip or "none", "episodes": len(group), "first wrong iteration (median)": first}
        yield RowOf(group, row)


ANALYSIS = TaskAnalysis(modes=MODES, rules=[slips], tables=tables, describe=describe, exhibits=exhibits)
