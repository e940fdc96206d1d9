"""Finds every correction of the data that is plausible: it fits the typical ranges, and the network then solves."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import combinations
from typing import Any

import numpy as np

from gridwright.repair.impossible_values import corrections, loop_corrections
from gridwright.repair.report import CandidateFix
from gridwright.repair.scaled_network import FAR_SCALES, NEAR_SCALES, compile_network
from gridwright.repair.starts import pandapower_solves
from gridwright.repair.steps import Locks, RepairStep, fewest, trying
from gridwright.repair.wrong_units import ScaledColumn, WrongUnit, evident_errors, possible_errors

# Shares of its power at which a network is tried. No column in a wrong unit lets it solve at the last.
_SHARES = (1.0, 0.94, 0.8, 0.5, 0.25, 0.1)
_NEARLY = 0.5  # a network may be stressed as well, so a correction need only make it solve at this share
_CLEARLY_WORSE = 0.5  # powers of ten out of range, summed over all values
_MOST_TRIED = 16
_AS_GIVEN = "The data may be right, and the network overloaded"


def plausible_corrections(net: Any, locks: Locks) -> list[CandidateFix]:
    """The candidates, best first. Empty if no data is to blame.

    A candidate with no steps means that the data may be right as it is.
    """
    share = _share_solved(net, [])
    if share == 1:
        return _despite_a_solution(net, locks)
    needed = [step for step in corrections(net) if locks.allow([step])]
    found = _changes_of_unit(net, share, locks)
    if needed:
        needed = _fewest_of(net, needed)
        is_swap = all("swapped" in step.reason or "wrong way" in step.reason for step in needed)
        # A change of unit keeps the user's own figures, so it comes before a value that we would have to supply.
        if needed and (is_swap or not found):
            evidence = list(dict.fromkeys(f"{step.table} {step.column}: {step.reason}" for step in needed))
            with trying(net, needed):
                share = _share_solved(net, [])
                more = _other_corrections(net, share, locks, _changes_of_unit(net, share, locks)) if share < 1 else []
            mended = [
                CandidateFix(needed + each.steps, evidence + each.evidence) for each in more or [CandidateFix([], [])]
            ]
            return [_with_voltages(net, each) for each in mended + [each for each in found if each.steps]]
        found = [each for each in found if each.steps or not needed]  # the data cannot be right
    return [_with_voltages(net, each) for each in _other_corrections(net, share, locks, found)]


def _despite_a_solution(net: Any, locks: Locks) -> list[CandidateFix]:
    """Candidates for a network that has a solution, which pandapower's defaults may miss because of a wrong value."""
    firm = [each for each in evident_errors(net) if any(sign.is_firm for sign in each.signs)]
    if not firm or pandapower_solves(copy.deepcopy(net)):
        return []
    working = _that_help(net, [each for each in firm if locks.allow(each.steps())][:_MOST_TRIED], 0.99)
    found = [_with_voltages(net, _as_candidate(each)) for each in _with_rivals(net, working)]
    return [*found, CandidateFix([], ["The data may be right: it has a solution, from another start"])] if found else []


def _as_candidate(error: WrongUnit) -> CandidateFix:
    return CandidateFix(error.steps(), list(dict.fromkeys(sign.text for sign in error.signs)))


def _other_corrections(net: Any, share: float, locks: Locks, found: list[CandidateFix]) -> list[CandidateFix]:
    """Adds corrections of phase shifts to `found`. If there are none of either, tries other units on every column."""
    loops = [each for each in loop_corrections(net) if locks.allow(each.steps) and _helps(net, each.steps, share)]
    found = [each for each in found if each.steps] + loops + [each for each in found if not each.steps]
    if found or share or _share_solved(net, [], flat_start=True):
        return found
    evidence = ["Its values are as typical in one unit as in the other, but the network solves only with this change"]
    possible = (each for each in possible_errors(net)[: 2 * _MOST_TRIED] if locks.allow(each.steps()))
    working = [each for each in possible if _helps(net, each.steps(), share)]
    found = [CandidateFix(each.steps(), evidence) for each in _with_rivals(net, working)]
    return [*found, CandidateFix([], [f"{_AS_GIVEN} more than tenfold"])] if found else []


def _changes_of_unit(net: Any, share: float, locks: Locks) -> list[CandidateFix]:
    errors = [each for each in evident_errors(net) if locks.allow(each.steps())]
    errors = [each for each in errors if not (share and each.is_whole and _shows_only_size(each))][:_MOST_TRIED]
    if errors and _share_solved(net, [], above=0.99, flat_start=True):
        return _despite_a_solution(net, locks)
    working = _that_help(net, errors + ([] if share else _pairs(errors)), share)
    # What solves at half its size is too large for the network, and not a thousand times too large.
    working = [each for each in working if not (_shows_only_size(each) and _solves(net, each.steps(0.1)))]
    found = [_as_candidate(each) for each in _with_rivals(net, working)]
    is_firm = any(sign.is_firm for each in working for sign in each.signs)
    if working and not is_firm and (share >= _NEARLY or _solves(net, working[0].steps(1 / 3))):
        found.append(
            CandidateFix([], [f"{_AS_GIVEN}: no value is impossible, and a much smaller change solves it too"])
        )
    return found


def _with_rivals(net: Any, errors: list[WrongUnit]) -> list[WrongUnit]:
    """Adds each smaller factor that the values and the power flow do not rule out.

    Voltages cannot tell two factors apart: too little load or impedance always gives better ones than the truth.
    """
    found = {each.parts: each for each in errors}
    for error in errors:
        error_share = cache(partial(_share_solved, net, error.steps()))
        for rival in error.lesser():
            if rival.parts in found or rival.n_suspects > error.n_suspects or (error.signs and not rival.signs):
                continue
            share = _share_solved(net, rival.steps(), above=_NEARLY - 0.01)
            if share >= error_share() or (share > _NEARLY and rival.gain > error.gain + _CLEARLY_WORSE):
                found[rival.parts] = rival
    return list(found.values())


def _pairs(errors: list[WrongUnit]) -> list[WrongUnit]:
    """The pairs of errors, in different tables, that explain the most odd values."""
    usual = [each for each in errors if not each.is_rare]
    pairs = (pair for pair in combinations(usual, 2) if not pair[0].tables & pair[1].tables)
    best = sorted(pairs, key=lambda pair: -pair[0].gain - pair[1].gain)[: _MOST_TRIED // 2]
    return [replace(one, parts=one.parts + other.parts, halves=(one, other)) for one, other in best]


def _that_help(net: Any, errors: list[WrongUnit], share: float) -> list[WrongUnit]:
    """The errors whose correction helps the network solve, best fit first.

    Drops an error if another fits clearly better, and a pair of errors if one of the two is enough.
    """
    known: dict[tuple[ScaledColumn, ...], bool] = {}

    def helps(error: WrongUnit) -> bool:
        if error.parts not in known:
            known[error.parts] = _helps(net, error.steps(), share)
        return known[error.parts]

    kept: list[WrongUnit] = []
    for error in sorted(errors, key=lambda each: -each.gain + _CLEARLY_WORSE * each.is_rare):
        is_beaten = any(error.is_rare or _fits_better(other, error) for other in kept)
        if not is_beaten and not any(map(helps, error.halves)) and helps(error):
            kept.append(error)
    return kept


def _fits_better(one: WrongUnit, other: WrongUnit) -> bool:
    """Whether it explains values that the other leaves odd, and the other explains next to none that it leaves."""
    lead = other.oddness - one.oddness
    ahead, behind = lead.clip(min=0).sum(), -lead.clip(max=0).sum()
    return bool(ahead >= _CLEARLY_WORSE and behind <= ahead / 10)


def _shows_only_size(error: WrongUnit) -> bool:
    return all(sign.is_size for sign in error.signs)


def _fewest_of(net: Any, needed: list[RepairStep]) -> list[RepairStep]:
    """The corrections that the network cannot solve without."""
    for enough in (_solves, _computes):
        if enough(net, needed):
            return fewest(needed, lambda steps, test=enough: test(net, steps))  # type: ignore[misc]
    return needed


def _share_solved(net: Any, steps: Sequence[RepairStep], above: float = 0.0, **start: Any) -> float:
    """The highest of `_SHARES` at which the network solves with the steps made, or 0."""
    with trying(net, steps):
        network = compile_network(net)
    shares = tuple(each for each in _SHARES if each > above)
    point = network and network.first_solved(network.sound_solver({}, **start), shares)
    return float(point.factors.max(initial=0) or 1) if point else 0.0


def _solves(net: Any, steps: Sequence[RepairStep]) -> bool:
    return _share_solved(net, steps, above=0.99) == 1


def _helps(net: Any, steps: Sequence[RepairStep], share: float) -> bool:
    return _share_solved(net, steps, above=max(share, _NEARLY - 0.01)) > 0


def _computes(net: Any, steps: Sequence[RepairStep]) -> bool:
    """Whether the network solves at some load level with the steps made."""
    with trying(net, steps):
        if (network := compile_network(net)) is None:
            return False
    solve = network.sound_solver({})
    return bool(network.first_solved(solve, (*NEAR_SCALES, *FAR_SCALES)[::2]) or network.rebalanced(solve))


def _with_voltages(net: Any, candidate: CandidateFix) -> CandidateFix:
    with trying(net, candidate.steps):
        network = compile_network(net) if candidate.steps else None
    if not (network and (solution := network.solve_as_given())):
        return candidate
    vm_pu = np.abs(solution.v_pu[network.is_bus])
    return replace(candidate, min_vm_pu=float(vm_pu.min()), max_vm_pu=float(vm_pu.max()))
