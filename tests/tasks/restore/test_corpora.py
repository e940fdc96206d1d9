import json
import shutil
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest

import gridwright
from gridwright.grid import solvers
from gridwright.grid.state import GridState
from gridwright.tasks.restore.corpus import SHIPPED, open_corpus
from gridwright.tasks.restore.maneuvers import Maneuver
from gridwright.tasks.restore.search import short_solutions
from gridwright.tasks.restore.task import load
from support import published
from support.plain_pandapower import is_feasible, scenario_net, solve, solved_by_pandapower


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ieee118", "pegase89"])
def test_a_shipped_corpus_keeps_its_promises(name):
    scenarios = open_corpus(name).scenarios.values()
    assert len(scenarios) == 46
    assert sum(each.difficulty == "DEEP" for each in scenarios) >= 23
    assert sum(path.stat().st_size for path in (SHIPPED / name).rglob("*.json")) < 1_000_000
    assert gridwright.verify(name, quick=True).problems == {}

    # Leakage, from the stored loads and not from the labels: no two scenarios grow loads alike.
    base = solvers.inventory_of(GridState(next(iter(scenarios)).grid.network)).loads
    growth = [
        np.array([abs(complex(*load[1:])) / abs(complex(*base[i][1:])) - 1 for i, load in loads.items()])
        for loads in (solvers.inventory_of(each.grid).loads for each in scenarios)
    ]
    assert max(a @ b / np.linalg.norm(a) / np.linalg.norm(b) for a, b in combinations(growth, 2)) < 0.995


@pytest.mark.slow
def test_the_exhaustive_search_finds_a_two_move_solution_that_pandapower_accepts():
    scenario = next(each for each in open_corpus("ieee118").scenarios.values() if each.difficulty == "SEQUENTIAL")
    moves = [Maneuver.of(change).model_dump() for change in next(short_solutions(scenario.grid, "stable", 2))]
    assert len(moves) == 2
    assert is_feasible(solved_by_pandapower("ieee118", scenario.id, moves))


@pytest.mark.slow
def test_no_single_move_solves_a_sequential_scenario_in_plain_pandapower():
    scenario = next(each for each in open_corpus("pegase89").scenarios.values() if each.difficulty == "SEQUENTIAL")
    net = scenario_net("pegase89", scenario.id)
    moves = [("shunt", "step", index, 1 - step) for index, step in net.shunt.step.items()]
    for sign in (-1, 1):
        moves += [("gen", "vm_pu", i, np.clip(vm + sign * 0.01, 0.95, 1.05)) for i, vm in net.gen.vm_pu.items()]
        moves += [("trafo", "tap_pos", i, tap + sign) for i, tap in net.trafo.tap_pos.items() if abs(tap + sign) <= 2]
    assert len(moves) > 100
    for table, column, index, value in moves:
        old, net[table].at[index, column] = net[table].at[index, column], value
        # The same voltages from a flat start tell a solution from an accident of pandapower's Q-limit loop.
        assert not is_feasible(solve(net)) or not is_feasible(solve(net, init="flat")), (table, index, value)
        net[table].at[index, column] = old


def test_a_difficulty_says_when_it_was_proven_under_another_goal():
    def difficulties(goal):
        return {case.tags["difficulty"] for case in load(str(published.folder("pegase89")), {"goal": goal}).cases}

    assert difficulties(None) == {"DIRECT", "SEQUENTIAL"}
    assert difficulties("stable") == {"DIRECT under restorebench", "SEQUENTIAL under restorebench"}


@pytest.mark.slow
def test_one_fixed_plan_solves_as_much_of_the_secure_corpus_as_the_manual_says():
    scenarios = open_corpus("pegase89-secure").scenarios
    plan = [move.model_dump() for move in scenarios["G0001"].witness]
    scored = gridwright.score([{"scenario_id": id_, "maneuvers": plan} for id_ in scenarios], data="pegase89-secure")
    solved = sum(each["success"] for each in scored["attempts"])
    manual = " ".join((Path(__file__).parents[3] / "docs/restoration.md").read_text().split())
    assert f"played blind on every scenario, solves {solved} of the 32" in manual


def edit(path, change):
    document = json.loads(path.read_text())
    change(document)
    path.write_text(json.dumps(document))


@pytest.mark.slow
def test_verify_names_each_false_claim(cli, tmp_path):
    folder = shutil.copytree(SHIPPED / "ieee118", tmp_path / "corpus")
    first, second, third = [s.id for s in open_corpus("ieee118").scenarios.values() if s.difficulty == "DIRECT"][:3]

    def spoil(corpus):
        corpus["scenarios"] = [each for each in corpus["scenarios"] if each["scenario_id"] in (first, second, third)]
        corpus["scenarios"][0]["changes"] = {}

    def row(rows, name):
        return next(each for each in rows if each["scenario_id"] == name)

    edit(folder / "corpus.json", spoil)
    edit(folder / "private/witnesses.json", lambda rows: row(rows, second).update(maneuvers=[]))
    edit(folder / "private/labels.json", lambda rows: row(rows, third).update(resolution_regime="DEEP"))
    done = cli("verify", folder, "--json")
    assert done.code == 2
    problems = done.json["problems"]
    assert "converges before any maneuver" in problems[first][0]
    assert problems[second] == ["it has no witness"]
    assert "labelled DEEP, but is solved by" in problems[third][0]


def test_a_newer_corpus_format_is_refused(tmp_path):
    folder = shutil.copytree(SHIPPED / "ieee118", tmp_path / "corpus")
    edit(folder / "corpus.json", lambda corpus: corpus.update(format_version=2))
    with pytest.raises(gridwright.InputError, match=r"format_version: .* Upgrade"):
        open_corpus(str(folder))


@pytest.mark.slow
def test_generation_resumes_and_repeats_the_shipped_corpus_from_its_seed(cli, tmp_path):
    class Killed(Exception):
        pass

    def die(done, total):
        raise Killed

    out = tmp_path / "new"
    with pytest.raises(Killed):
        gridwright.generate_restore("case118", out, count=2, on_progress=die)
    (checkpoint,) = [path for path in out.rglob("*.json") if "scale_pu" in path.read_text()]
    edit(checkpoint, lambda trial: trial.update(scale_pu=123.0))  # shows that the trial is not made again

    done = cli("generate", "restore", "--grid", "case118", "--count", 2, "--out", out, "--json")
    assert done.json["by_difficulty"]["DEEP"] == 1
    (deep,) = [each for each in open_corpus(str(out)).scenarios.values() if each.difficulty == "DEEP"]
    assert deep.leakage_group.endswith("scale123.0")
    shipped = {each.grid.changes: each.witness for each in open_corpus("ieee118").scenarios.values()}
    assert shipped[deep.grid.changes] == deep.witness
    assert gridwright.verify(out, quick=True).ok

    other = cli("generate", "restore", "--count", 2, "--seed", 1, "--out", out)
    assert other.code == 2
    assert "nothing there is overwritten" in other.err
