"""The built wheel, in a clean environment and an empty folder."""

import json
import os
import subprocess
import sys
import zipfile
from urllib.request import ProxyHandler, build_opener

import pandapower
import pandapower.networks
import pytest

from support import study
from support.hosted import hosting
from support.manual import assert_shows, blocks, follow
from support.needs import ROOT, program
from support.wire import Vllm

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]
OURS = "PYTHONPATH", "VIRTUAL_ENV", "LOKY_MAX_CPU_COUNT"
CLEAN = {name: value for name, value in os.environ.items() if name not in OURS}


def call(*command, cwd=None):
    finished = subprocess.run([*map(str, command)], cwd=cwd, env=CLEAN, capture_output=True, text=True)
    assert finished.returncode == 0, f"{command}: {finished.stderr}"
    return finished.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    # By way of the source archive, so that a file missing from either is noticed.
    call(program("uv"), "build", "--out-dir", folder := tmp_path_factory.mktemp("dist"), cwd=ROOT)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def programs(wheel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("environment")
    call("uv", "venv", "--python", sys.executable, folder)
    # From the checkout, where uv finds the tested versions.
    call("uv", "pip", "install", "--no-compile-bytecode", "--python", folder, wheel, cwd=ROOT)
    return folder / "bin"


@pytest.fixture
def gridwright(programs, workspace):
    return lambda *arguments: call(programs / "gridwright", *arguments)


def test_the_wheel_has_one_import_name_and_no_results(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    assert {name.split("/")[0] for name in names if ".dist-info/" not in name} == {"gridwright"}
    assert "gridwright/py.typed" in names
    assert [name for name in names if "runs/results" in name or "__pycache__" in name] == []


def test_the_wheel_has_the_built_in_and_the_starter_workspace(wheel):
    def files(folder):
        return {path.relative_to(ROOT).as_posix() for path in (ROOT / folder).rglob("*.*") if path.suffix != ".pyc"}

    names = set(zipfile.ZipFile(wheel).namelist())
    for folder in ("agents", "graphs", "tools", "prompts", "runs/campaigns"):
        assert {f"gridwright/builtin/{name}" for name in files(folder)} <= names
    assert files("src/gridwright/workspace/starter") <= {f"src/{name}" for name in names}


def test_the_tutorial(gridwright, programs, monkeypatch, tmp_path):
    last_table = follow(ROOT / "docs/tutorial.md", monkeypatch, gridwright, python=None)
    (sample,) = (block.text for block in blocks(ROOT / "README.md") if block.is_output)
    assert_shows(sample, last_table)
    assert "Why episodes failed" in (tmp_path / "runs/results/tutorial/report.html").read_text(encoding="utf-8")
    with subprocess.Popen([programs / "gridwright", "view", "tutorial"], env=CLEAN, stdout=subprocess.PIPE) as viewer:
        try:
            url, get = viewer.stdout.readline().decode().strip(), build_opener(ProxyHandler({})).open
            assert b"sensitivity" in get(url).read()
            assert get(url + "static/viewer.js").read() == (ROOT / "src/gridwright/analysis/web/viewer.js").read_bytes()
        finally:
            viewer.terminate()


def test_restore(gridwright):
    net = pandapower.networks.case14()
    net.load[["p_mw", "q_mvar"]] *= 1.9
    pandapower.to_json(net, "grid.json")
    found = json.loads(gridwright("restore", "grid.json", "--out", "fixed.json", "--json"))
    assert found["restored"] and found["plan"]
    pandapower.runpp(pandapower.from_json("fixed.json"), enforce_q_lims=True)


def test_opf(gridwright, workspace):
    workspace("spec.yaml", "base_system: case9")
    assert json.loads(gridwright("opf", "spec.yaml", "--json"))["objective"] == pytest.approx(5296.69, abs=0.01)


def test_a_researchers_day(gridwright, programs, workspace):
    def episodes(run):
        code = f"import gridwright; print(gridwright.frame({run!r}).to_json(orient='records'))"
        return json.loads(call(programs / "python", "-c", code))

    def solved(rows):
        """The cases that each arm solved, by its graph and its number of voters."""
        found = {(row["graph"], row["params.n"]): set() for row in rows}
        for row in rows:
            found[row["graph"], row["params.n"]] |= {row["case"]} if row["success"] else set()
        return found

    workspace("tasks/losses.py", study.TASK)
    workspace("tools/meters.py", study.TOOLS)
    workspace("graphs/stock.py", study.STOCK)
    every, light = set(study.AMPS), set(study.AMPS) - study.HEAVY
    with hosting(Vllm(), model := study.Engineer(), max_tokens=study.REPLY_TOKENS) as host:
        workspace("runs/campaigns/day.toml", study.campaign(host.entry))
        gridwright("run", "day")
        rows = episodes("day")
        # Nine voters spend the budget on reading the ammeter.
        assert solved(rows) == {("stock", None): light, ("vote", 1): light, ("vote", 3): light, ("vote", 9): set()}
        assert {row["status"] for row in rows if row["params.n"] == 9} == {"LIMIT_REACHED"}
        assert sum(row["tokens_output"] for row in rows) == study.REPLY_TOKENS * len(host.requests)

        comparisons = json.loads(gridwright("report", "day", "--json"))["comparisons"]
        against_stock = [each for each in comparisons if "stock" in each["first"] + each["second"]]
        assert [(each["cases"], each["difference"]) for each in against_stock] == [(8, 6 / 8), (8, 0), (8, 0)]
        assert against_stock[0]["p_value"] == pytest.approx(2 / 2**6)  # six cases differ, all in the same way

        failure = next(row for row in rows if row["graph"] == "stock" and not row["success"])
        model.careful, n_paid = True, len(host.requests)
        gridwright("fork", "day", failure["id"][:8], "--at", "2", "--out", "forked")
        (forked,) = map(json.loads, gridwright("export", "forked").splitlines())
        assert [step["outcome"] for step in forked["steps"]] == ["WRONG", "RIGHT"]
        assert len(host.requests) == n_paid + 1

        workspace("tasks/losses.py", study.TASK.replace("<= 0.01", "<= 0.05"))
        gridwright("rescore", "day", "--out", "lenient")
        kinder = {("stock", None): every, ("vote", 1): every, ("vote", 3): every, ("vote", 9): set()}
        assert solved(episodes("lenient")) == kinder
        gridwright("verify", "lenient")
        assert episodes("day") == rows
        assert (len(host.requests), host.refused) == (n_paid + 1, [])
