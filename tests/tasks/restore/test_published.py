"""Against RestoreBench's scenarios, whose expected outcomes were worked out apart from this code."""

import asyncio
import json
import shutil
from collections import Counter

import pytest

import gridwright
from gridwright.grid import solvers
from gridwright.grid.state import Change, GridState
from gridwright.sweep.workers import Workers
from gridwright.tasks.restore.generation import recipes
from gridwright.tasks.restore.task import load
from gridwright.workspace.prompts import Templates
from support import published
from support.needs import ROOT


@pytest.mark.slow
@pytest.mark.parametrize("grid", published.GRIDS)
def test_score_agrees_with_every_expected_line(grid):
    witnesses = json.loads((published.folder(grid) / "private/witnesses.json").read_text())
    reports = {
        each["scenario_id"]: each for each in gridwright.score(witnesses, data=published.folder(grid))["attempts"]
    }
    lines = published.expected(grid)
    assert len(lines) == len(reports)
    for line in lines:
        report = reports[line["scenario_id"]]
        assert report["stable"] == line["stable"], line
        if line["stable"]:  # otherwise success hangs on rounding
            assert [report[name] for name in ("success", "n_maneuvers", "secure")] == [
                line[name] for name in ("success", "n_maneuvers", "secure")
            ]
            assert report["min_vm_pu"] == pytest.approx(line["min_vm_pu"], abs=1e-6)


@pytest.mark.slow
def test_greedy_restores_at_least_58_stably_and_starts_from_the_expected_loadability(tmp_path):
    successes = Counter()
    for grid in published.GRIDS:
        gridwright.run("quickstart", data=published.folder(grid), graphs=["greedy"], goal="stable", out=tmp_path / grid)
        episodes = {each["case"]: each for each in gridwright.export(tmp_path / grid)}
        for line in published.expected(grid):
            episode = episodes[line["scenario_id"]]
            assert episode["steps"][0]["measures"]["loadability_before"] == pytest.approx(line["loadability"], abs=1e-3)
            successes[episode["success"] and episode["stable"]] += 1
    assert successes.total() == 62
    assert successes[True] >= 58


@pytest.mark.slow
@pytest.mark.parametrize(("grid", "case"), [("ieee118", "case118"), ("pegase89", "case89pegase")])
def test_our_recipes_rebuild_the_published_snapshots(grid, case):
    base = GridState(recipes.augmented_network(case))
    inventory = solvers.inventory_of(base)
    pockets = {pocket[:2]: pocket for pocket in recipes.all_pockets(inventory)}
    for line in published.expected(grid)[::6]:
        recipe = line["recipe"]
        profile = [Change("shunt.step" if c == "step" else "trafo.tap_pos", i, v) for c, i, v in recipe["profile"]]
        stress = recipes.stress_changes(inventory, pockets[recipe["anchor"], recipe["scale"]], recipe["stress"])
        ours = inventory.changed(*profile, *stress)
        theirs = solvers.inventory_of(published.corpus(grid).scenarios[line["scenario_id"]].grid)
        for table in ("gens", "loads", "shunts", "taps", "slacks", "sgens"):
            assert getattr(ours, table) == {
                index: pytest.approx(row, abs=1e-6, nan_ok=True) for index, row in getattr(theirs, table).items()
            }


def card(grid, case):
    state = asyncio.run(load(str(published.folder(grid)), {}).begin(case, Workers())).state
    templates = Templates(ROOT, "restore", "default")
    return templates.brief(case, state) + "\n\n" + templates.render("state.j2", state=state)


def test_the_card_is_short_and_carries_what_the_published_one_lacks():
    ieee = card("ieee118", "S0008")
    assert len(ieee) <= 14_000
    assert "\n4 9 -147 200 514.2\n" in ieee  # a generator's Q limits
    assert "\n0 1 0.0303 0.0999\n" in ieee  # a line's impedance, as in MATPOWER's case118
    pegase = card("pegase89", "S0001")
    assert " 0=1.03888 " in pegase
    assert "\n1 23.4 -57.4\n" in pegase  # a static generator


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(published.folder("ieee118"), tmp_path / "corpus", copy_function=shutil.copyfile)


def test_an_edited_snapshot_is_refused_before_anything_runs(cli, copy, tmp_path):
    path = copy / "full/S0012.json"
    path.write_text(path.read_text().replace("1.035", "1.045"))
    done = cli("run", "quickstart", "--data", copy, "--out", tmp_path / "run")
    assert (done.code, done.out) == (2, "")
    assert "S0012.json: its SHA-256" in done.err
    assert not (tmp_path / "run").exists()


def test_windows_line_ends_change_nothing(copy):
    for path in copy.rglob("*.json"):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert load(str(copy), {}).stamps == load(str(published.folder("ieee118")), {}).stamps


def test_the_folder_above_the_corpora_is_told_apart(cli):
    done = cli("run", "quickstart", "--data", published.folder("ieee118").parent)
    assert done.code == 2
    assert "pegase89" in done.err
