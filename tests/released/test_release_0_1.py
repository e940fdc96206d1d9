"""Runs, corpora, a workspace and a package as release 0.1.0 made them. Never regenerate or edit the files in data/."""

import gzip
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import gridwright

DATA = Path(__file__).with_name("data")
RUNS = ("restore", "opf", "three_bus", "unfinished")


@pytest.fixture
def copy(tmp_path, monkeypatch):
    """Gives a copy of a stored folder, so that no test can change the original."""
    monkeypatch.chdir(tmp_path)
    return lambda name: shutil.copytree(DATA / name, tmp_path / name)


def holds(new, old):
    """Whether all that the release exported is still there. Later releases may add fields."""
    if isinstance(old, dict):
        return isinstance(new, dict) and all(key in new and holds(new[key], old[key]) for key in old)
    if isinstance(old, list):
        return isinstance(new, list) and len(new) == len(old) and all(map(holds, new, old))
    return new == old


@pytest.mark.parametrize("name", RUNS)
def test_a_run_exports_what_it_did(copy, name):
    run = copy(f"runs/{name}")
    before = [json.loads(line) for line in gzip.decompress((run / "export.jsonl.gz").read_bytes()).splitlines()]
    now = {episode["id"]: json.loads(json.dumps(episode)) for episode in gridwright.export(run)}
    for episode in before:
        assert [key for key in episode if not holds(now[episode["id"]].get(key), episode[key])] == []


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name != "three_bus")) for name in RUNS]
)
def test_a_run_is_shown_reported_and_verified(copy, cli, name):
    run = copy(f"runs/{name}")
    first = next(iter(gridwright.export(run)))
    shown = cli("show", run, first["id"])
    assert shown.code == 0 and first["case"] in shown.out
    assert cli("report", run).code == 0 and (run / "report.html").exists()
    verified = cli("verify", run)
    assert verified.code == 0, verified.out + verified.err


@pytest.mark.parametrize(
    ("name", "task", "n_cases"), [("restore", "restore", 2), ("opf", "opf", 4), ("three_bus", "three_bus", 3)]
)
def test_a_corpus_verifies_and_its_references_succeed(copy, cli, name, task, n_cases):
    corpus = copy(f"corpora/{name}")
    verified = cli("verify", corpus, "--quick")
    assert verified.code == 0, verified.out + verified.err
    gridwright.run(gridwright.Campaign(task=task, data=str(corpus), graphs=["oracle"]), out="run")
    assert [episode["success"] for episode in gridwright.export("run")] == [True] * n_cases


def test_exported_chats_keep_their_held_out_corpus(copy, cli):
    assert cli("verify", copy("chats") / "held_out", "--quick").code == 0


@pytest.mark.slow
@pytest.mark.parametrize("campaign", ["first", "does-it-help"])
def test_the_manuals_workspace_runs(copy, campaign):
    gridwright.run(copy("workspace") / f"runs/campaigns/{campaign}.toml", out="run", limit=1)
    episodes = list(gridwright.export("run"))
    assert len(episodes) > 1 and all(episode["scored"] and episode["steps"] for episode in episodes)


def test_the_manuals_package_runs(copy):
    code = """
import sys
sys.path.insert(0, "package")
import gridwright
from support.scripted import Scripted, calls, propose
model = Scripted(replies=[calls(("loads", {})), propose({"mw": 7})])
campaign = gridwright.Campaign(task="totals", graphs=["once", "oracle"], tools="meters", models=["test:a"])
gridwright.run(campaign, out="run", concurrency=1, chat_models={"test:a": model})
"""
    copy("package")
    tests = f"import sys; sys.path.append({str(DATA.parents[1])!r})"
    subprocess.run([sys.executable, "-c", tests + code], check=True)
    found = {(each["graph"], each["case"]): each["primary_cause"] for each in gridwright.export("run")}
    assert found == {("once", "a"): None, ("once", "b"): "miscounted", ("oracle", "a"): None, ("oracle", "b"): None}
