"""Orders control changes by the loadability that each gives."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from gridwright.grid.loadability import RESOLUTION, find_nose, loadability_at, solve_at
from gridwright.grid.screen import Screen, Solution
from gridwright.grid.sensitivity import loadability_gains
from gridwright.grid.state import Change

CHALLENGERS = 24


class Ranked(NamedTuple):
    change: Change
    loadability: float
    exact: bool  # found by a search; otherwise a first-order estimate


def rank_by_loadability(
    screen: Screen,
    nose: Solution | None,
    changes: Sequence[Change],
    n_exact: int = 1,
    nose_after: Callable[[Change], Solution | None] | None = None,
) -> list[Ranked]:
    """Every change, best first.

    The `n_exact` most promising by sensitivity are searched. Each of the next CHALLENGERS costs one
    solve, just above the best loadability so far, and is searched only if it solves there. A caller that
    remembers noses gives `nose_after`.
    """
    if nose:
        estimates = [nose.load_scale + gain for gain in loadability_gains(screen, nose, changes)]
    else:
        estimates, n_exact = [0.0] * len(changes), len(changes)
    by_estimate = sorted(zip(changes, estimates, strict=True), key=lambda pair: -pair[1])
    searched: dict[Change, float] = {}
    best = 0.0
    for place, (change, _) in enumerate(by_estimate[: n_exact + CHALLENGERS]):
        moved = screen.changed([change])
        if place < n_exact or solve_at(moved, best + RESOLUTION):
            searched[change] = loadability_at(nose_after(change) if nose_after else find_nose(moved))
            best = max(best, searched[change])
    ranked = [
        Ranked(change, searched.get(change, min(estimate, best)), change in searched)
        for change, estimate in by_estimate
    ]
    return sorted(ranked, key=lambda each: (-each.loadability, not each.exact))
