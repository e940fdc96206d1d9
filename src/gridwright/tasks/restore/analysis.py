"""The restoration task's failure modes and rates, and the tables behind RestoreBench's figures 3 to 7."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise
from statistics import fmean, quantiles
from typing import Any

from gridwright.tasks.common_rules import at, beside_best, is_good, may_have_lost, negligible_gain
from gridwright.tasks.records import Finding, Scene, Step
from gridwright.tasks.tables import Bars, Boxes, HeatMap, Row, RowOf, Scored, Table, case_shares, grouped
from gridwright.tasks.task_analysis import Mode, Play, Rate, TaskAnalysis, figure

SLOT_KINDS = ("STILL_DIVERGED", "SOLVED_INFEASIBLE", "INVALID_ACTION", "MALFORMED_OUTPUT")
CALLS_BIN_EDGES = (10, 20, 40, 60)
_CALLS_BINS = (
    f"under {CALLS_BIN_EDGES[0]}",
    *(f"{low} to under {high}" for low, high in pairwise(CALLS_BIN_EDGES)),
    f"{CALLS_BIN_EDGES[-1]} or more",
    "none applied",
)
_SAME_OVERSTRESS = 1e-9
_NO_TIMEOUT = "no episode timed out"

FAR_HOPS = 4
_VAGUE = ("no_effect", "weak_move")
_DEVICES = {"GEN_V_SETPOINT": ("generator", " pu"), "SHUNT_STEP": ("shunt", ""), "TAP_ADJUSTMENT": ("tap", "")}

MODES = (
    Mode("undid_move", "The move reversed an earlier one, to no good end.", None, 50, ("harmful_move", *_VAGUE), True),
    Mode("far_from_weak_area", "The move did little, on a device far from the weak buses.", None, 51, _VAGUE, True),
    Mode("numerical_accident", "The success rests on a Newton pass that failed, and is not stable.", None, 66),
)


def tables(episodes: Sequence[Scored]) -> Iterator[Table]:
    arms = grouped(episodes, lambda episode: episode.arm)

    def ended(status: str) -> dict[str, list[Scored]]:
        return {arm: some for arm, its in arms.items() if (some := [each for each in its if each.status == status])}

    successes, exhausted, timeouts = ended("SUCCESS"), ended("BUDGET_EXHAUSTED"), ended("TIMEOUT")
    yield Table(
        "voltage_quality",
        "Voltage quality of the restored grids",
        [_buses_in_band(arm, its) for arm, its in successes.items()],
        Boxes("arm", "buses within 0.95-1.05 pu (%)"),
        note="Successes only, each case as the mean of its own. The whiskers reach the least and the most.",
        why_empty="no episode succeeded",
    )
    yield Table(
        "slot_use",
        "Where the slots went in episodes that ran out",
        [
            row
            for arm, its in exhausted.items()
            for row in _shares(
                {"arm": arm}, "slot", SLOT_KINDS, its, lambda each: [step.outcome for step in each.steps]
            )
        ],
        Bars("arm", "share (%)", "slot", stacked=True),
        why_empty="no episode ended in BUDGET_EXHAUSTED",
    )
    yield Table(
        "progress",
        "What each applied maneuver did to overstress",
        [
            row
            for arm in arms
            for name, group in (("successes", successes), ("out of budget", exhausted))
            for row in _shares(
                {"episodes": f"{arm}: {name}"},
                "overstress",
                ("improved", "unchanged", "worsened"),
                group.get(arm, ()),
                lambda each: [_progress(step) for step in each.steps if _is_measured(step)],
            )
        ],
        Bars("episodes", "share (%)", "overstress", stacked=True),
        note="A state that converges has no overstress. A step whose overstress was not measured is left out.",
        why_empty="no maneuver was applied",
    )
    most_slots = max((each.slots for each in episodes), default=0)  # a sweep gives arms different numbers
    yield Table(
        "timeout_slots_left",
        "Slots left when time ran out",
        [_with_slots_left(arm, its, left) for arm, its in timeouts.items() for left in range(1, most_slots + 1)],
        HeatMap("arm", "slots left", "episodes"),
        why_empty=_NO_TIMEOUT,
    )
    yield Table(
        "timeout_calls",
        "Model calls for each applied maneuver when time ran out",
        [
            row
            for arm, its in timeouts.items()
            for row in _shares({"arm": arm}, "calls a maneuver", _CALLS_BINS, its, lambda each: [_calls_bin(each)])
        ],
        Bars("arm", "share (%)", "calls a maneuver", stacked=True),
        why_empty=_NO_TIMEOUT,
    )


def _with_slots_left(arm: str, timeouts: Sequence[Scored], left: int) -> Row:
    found = [each for each in timeouts if each.slots - len(each.steps) == left]
    return RowOf(found, {"arm": arm, "slots left": left, "episodes": len(found)})


def _buses_in_band(arm: str, successes: Sequence[Scored]) -> Row:
    def in_band(episode: Scored) -> float:
        quality = episode.result["quality"]
        return float(100 * (1 - quality["n_buses_out_of_band"] / quality["n_buses"]))

    shares = [fmean(map(in_band, repeats)) for repeats in grouped(successes, lambda each: each.case).values()]
    q1, median, q3 = quantiles(shares, method="inclusive") if len(shares) > 1 else shares * 3
    box = {"min": min(shares), "q1": q1, "median": median, "q3": q3, "max": max(shares)}
    return RowOf(successes, {"arm": arm, "successes": len(successes), **box})


def _shares(
    head: Row, column: str, kinds: Sequence[str], episodes: Sequence[Scored], kinds_in: Callable[[Scored], list[str]]
) -> list[Row]:
    held = {id(each): kinds_in(each) for each in episodes}
    counts = Counter(kind for its in held.values() for kind in its)
    shares = case_shares(episodes, lambda each: held[id(each)])
    return [
        RowOf(
            (each for each in episodes if kind in held[id(each)]),
            {**head, column: kind, "count": counts[kind], "share (%)": 100 * shares.get(kind, 0.0)},
        )
        for kind in kinds
        if counts
    ]


def _is_measured(step: Step) -> bool:
    return None not in (step.measures.get("overstress_before"), step.measures.get("overstress"))


def _progress(step: Step) -> str:
    before, after = step.measures["overstress_before"], step.measures["overstress"]
    return "unchanged" if abs(after - before) <= _SAME_OVERSTRESS else "improved" if after < before else "worsened"


def _calls_bin(episode: Scored) -> str:
    applied = sum(step.applied for step in episode.steps)
    return _CALLS_BINS[bisect_right(CALLS_BIN_EDGES, episode.n_model_calls / applied) if applied else -1]


def describe(proposal: Mapping[str, Any]) -> str:
    device, unit = _DEVICES[proposal["type"]]
    return f"{device} {proposal['device_id']} to {proposal['new_value']:.12g}{unit}"


def undoing(play: Play) -> Iterator[Finding]:
    last_moved: dict[tuple[str, int], tuple[int, bool]] = {}
    for step, regret in zip(play.steps, play.regret, strict=False):
        if step.applied and step.proposal:
            device = step.proposal["type"], step.proposal["device_id"]
            upwards = step.proposal["new_value"] > regret.chosen.facts["old_value"]
            slot, was_upwards = last_moved.get(device, (0, upwards))
            if was_upwards != upwards and not is_good(regret.chosen, regret):
                yield at(step, "undid_move", f"it reversed the move of slot {slot}: {beside_best(play, regret)}")
            last_moved[device] = step.slot, upwards


def straying(play: Play) -> Iterator[Finding]:
    for step, regret in zip(play.steps, play.regret, strict=False):
        hops, best_hops = (move.facts.get("hops_from_weak_area") for move in (regret.chosen, regret.best))
        if hops is None or best_hops is None or hops < FAR_HOPS or hops <= best_hops or regret.measure != "loadability":
            continue
        negligible, gain = negligible_gain(regret), regret.chosen.gain
        did_little = gain >= -negligible and (gain <= negligible or may_have_lost(play, step))
        if did_little and not is_good(regret.chosen, regret):
            where = f"the device is {hops} branches from the weakest buses, and the best one {best_hops}"
            yield at(step, "far_from_weak_area", f"{where}: {beside_best(play, regret)}")


def final_state(play: Play) -> Iterator[Finding]:
    for last in [step for step in play.steps if step.applied][-1:]:
        if play.success and not play.result["stable"]:
            evidence = "pandapower converges only by going on after a failed Newton pass"
            yield at(last, "numerical_accident", f"{evidence}; loadability is {last.measures['loadability']:.4f}")


def divergence_caption(loadability: float) -> str:
    if loadability >= 1:
        load = f"{figure(100 * loadability, 4)}% of load"
        return f"pandapower's power flow diverges from its start, though a solution exists. Voltages at {load}."
    return f"The power flow diverges. Voltages at {figure(100 * loadability, 3)}% of load, the most that solves."


def caption(scene: Scene) -> str:
    """Store version 1 holds captions that round a load just short of full to 100.0%."""
    return divergence_caption(scene.loadability) if "the most that solves" in scene.caption else scene.caption


RATES = (Rate("stable"), Rate("secure"))
ANALYSIS = TaskAnalysis(MODES, (undoing, straying, final_state), RATES, tables, describe, caption=caption)
