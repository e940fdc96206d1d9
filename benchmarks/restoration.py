"""Choosing a move and diagnosing a state: the fast power flow beside pandapower, in one process.

    uv run python benchmarks/restoration.py [--quick]

It reads RestoreBench's `ieee118` and `pegase89` from the shared folder. Without them, ours are used.
"""

import argparse
import os
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import fmean, median

from gridwright.grid import reference_power_flow, solvers
from gridwright.grid.loadability import find_nose, loadability_at
from gridwright.grid.network_file import load_net
from gridwright.grid.state import Change, GridState
from gridwright.tasks.restore.assessment import assess_fast
from gridwright.tasks.restore.corpus import SHIPPED, open_corpus
from gridwright.tasks.restore.generation.found import highest_stress
from gridwright.tasks.restore.generation.recipes import all_pockets, stressed
from gridwright.tasks.restore.maneuvers import legal_changes
from gridwright.tasks.restore.own_network import prepared_network
from gridwright.tasks.restore.search import legal_now, rank

PUBLISHED = Path(os.environ.get("GRIDWRIGHT_SHARED", "../shared")) / "data/restorebench"
BISECTION_STEPS = 22
REPEATS = 5
PAST_COLLAPSE = 1.02
FAST = "fast power flow"
BACK_ENDS = {"locked pandapower": False, "pandapower on lightsim2grid": True}


def spread(items: list, count: int) -> list:
    """That many of the items, evenly spaced."""
    return items[:: max(len(items) // count, 1)][:count]


def large_states(count: int) -> list[GridState]:
    """PEGASE 1354, each time with another pocket of loads grown just past collapse."""
    base = GridState(prepared_network("case1354pegase"))
    pockets = spread([each for each in all_pockets(solvers.inventory_of(base)) if len(each.weights) > 10], count)
    return [stressed(base, each, (1 + highest_stress(base, each, "stable")) * PAST_COLLAPSE - 1) for each in pockets]


def choose(state: GridState) -> Change:
    """All that greedy does for one move: the diagnosis that settles what is legal, then the ranking."""
    now = assess_fast(state)
    changes = list(legal_changes(solvers.inventory_of(state), now.saturated_gens))
    return rank(state, changes, "stable", now.diagnosis.loadability)[0].change


def bisect(net, lightsim2grid: bool) -> None:
    solves, fails = 0.0, 1.0
    for _ in range(BISECTION_STEPS):
        net.load["scaling"] = middle = (solves + fails) / 2
        if reference_power_flow.probe(net, lightsim2grid=lightsim2grid):
            solves = middle
        else:
            fails = middle
    net.load["scaling"] = 1.0


def seconds(work: Callable[[], object]) -> float:
    started_s = time.perf_counter()
    work()
    return time.perf_counter() - started_s


def compare_speed(name: str, states: list[GridState], n_sampled: int, *, diagnose: bool) -> None:
    ours = {"choose a move": choose} | ({"diagnose": assess_fast} if diagnose else {})
    times_s, n_moves = defaultdict(list), []
    for state in states:
        choose(state)  # compiles the network
        for job, work in ours.items():
            times_s[job, FAST].append(median(seconds(partial(work, state)) for _ in range(REPEATS)))
        net, changes = load_net(state.network), legal_now(state)
        n_moves.append(len(changes))
        with reference_power_flow.applied(net, state.changes):
            for back_end, lightsim2grid in BACK_ENDS.items():
                probe = partial(reference_power_flow.probe, net, lightsim2grid=lightsim2grid)
                if state is states[0]:
                    probe()  # loads pandapower's compiled code
                each_s = fmean(seconds(partial(probe, [change])) for change in spread(changes, n_sampled))
                times_s["choose a move", back_end].append(each_s * len(changes))
                if diagnose:
                    times_s["diagnose", back_end].append(seconds(partial(bisect, net, lightsim2grid)))
    print(f"{name}: mean of {len(states)} states that diverge, with {fmean(n_moves):.0f} legal moves each")
    print(f"  To choose, pandapower solves every legal move: timed on {n_sampled} evenly spaced ones, and scaled.")
    if diagnose:
        print(f"  To diagnose, it bisects the load in {BISECTION_STEPS} steps.")
    for (job, solver), measured_s in sorted(times_s.items()):
        ratio = sum(measured_s) / sum(times_s[job, FAST])
        print(f"  {job:14}{solver:29}{fmean(measured_s):9.4f} s {ratio:6.0f}x", flush=True)


def compare_choice(states: list[GridState]) -> None:
    hits = 0
    for state in states:
        power_flow = solvers.fast_power_flow_of(state)
        exact = {change: loadability_at(find_nose(power_flow.changed([change]))) for change in legal_now(state)}
        hits += exact[choose(state)] == max(exact.values())
    print(f"The choice is the best of all legal moves, each searched in full, on {hits} of {len(states)} scenarios")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a smoke run on two small scenarios")
    quick = parser.parse_args().quick
    folder = PUBLISHED if PUBLISHED.is_dir() else SHIPPED
    print(f"Scenarios from {folder}")
    ieee, pegase = (
        [each.grid for each in open_corpus(str(folder / name)).scenarios.values()] for name in ("ieee118", "pegase89")
    )
    compare_speed("IEEE 118", spread(ieee, 1 if quick else 3), 2 if quick else 16, diagnose=True)
    if not quick:
        compare_speed("PEGASE 1354", large_states(2), 3, diagnose=False)
    compare_choice([ieee[0], pegase[0]] if quick else ieee + pegase)


if __name__ == "__main__":
    main()
