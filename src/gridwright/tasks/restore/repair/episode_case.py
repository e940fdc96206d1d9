"""Hands a diagnosed network to the episode engine as a corpus of one, and takes the agents' moves back."""

import copy
from collections.abc import Iterable
from itertools import accumulate
from pathlib import Path
from typing import Any

from gridwright.grid.state import GridState
from gridwright.tasks.restore.corpus import Corpus, Scenario
from gridwright.tasks.restore.corpus_files import write_corpus
from gridwright.tasks.restore.maneuvers import OWN_RANGES, Maneuver
from gridwright.tasks.restore.network_sources import for_episodes
from gridwright.tasks.restore.repair.bench import NEAR_SCALES, Bench, Moves
from gridwright.tasks.restore.repair.diagnosis import Diagnosis


def has_work_for_agents(found: Diagnosis) -> bool:
    """They move generators, shunts and two-winding taps, and stop at secure voltages."""
    bench = found.bench
    is_theirs = (
        each.is_lone_gen or each.quantity in ("shunt.step", "trafo.tap_pos") for each in bench.controls.values()
    )
    return any(is_theirs) and bool(bench.excursion_pu(bench.solver({})(bench.full)))


def write_case(found: Diagnosis, name: str, run_folder: Path) -> Path:
    """Stores the network, with its connections and data mended, in a folder named for its content."""
    network = for_episodes(copy.deepcopy(found.net), OWN_RANGES, name)
    folder = run_folder / "cases" / network.sha256[:16]
    write_corpus(Corpus(name, name, folder, "secure", {"grid": Scenario("grid", GridState(network))}), {}, [{}])
    return folder


def best_moves(bench: Bench, applied: Iterable[dict[str, Any]]) -> Moves:
    """The controls at the best point of the episode: agents may go on past it, and make things worse."""
    changes = [Maneuver.model_validate(each).change for each in applied]
    start: Moves = {}
    states = accumulate(changes, lambda moves, change: {**moves, change[:2]: change.value}, initial=start)

    def shortfall(moves: Moves) -> tuple[float, float]:
        solve = bench.solver(moves)
        if solution := solve(bench.full):
            return -1.0, bench.excursion_pu(solution)
        inside = bench.first_solved(solve, NEAR_SCALES)
        return -float(bench.edge(solve, inside, bench.full, 1 / 64).point.factors.max()) if inside else 0.0, 0.0

    return min(states, key=shortfall)
