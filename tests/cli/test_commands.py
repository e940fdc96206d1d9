import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import httpx
import psutil
import pytest

from gridwright.cli.printing.terminal import print_table
from support.scripted import play
from support.stored import arm, write_run

EXPORTED = {"case", "graph", "model", "repeat", "status", "success", "steps", "cost_usd", "failure_modes"}


def test_quickstart_runs_and_reads_back(cli, workspace):
    done = cli("run", "quickstart", "--limit", 2)
    assert done.code == 0
    rows = [line for line in done.out.splitlines() if " 2/2 " in line]
    assert [row.split()[0] for row in rows] == ["chatbot", "single_agent", "analyst_executor", "greedy", "random"]
    assert all("no LLM" in row for row in rows)
    assert "10/10" in done.err

    episodes = [json.loads(line) for line in cli("export", "quickstart", "--format", "jsonl").out.splitlines()]
    assert [each["case"] for each in episodes] == ["G0001"] * 5 + ["G0002"] * 5
    assert all(each.keys() >= EXPORTED | {"stable", "secure", "min_vm_pu"} for each in episodes)
    assert all(each["id"] in cli("show", "quickstart").out for each in episodes)
    trace = cli("show", "quickstart", episodes[2]["id"][:8], "--full").out
    for expected in ("invoke_agent orchestrator", "execute_tool rank_maneuvers", "# Scenario Card", "outcome: "):
        assert expected in trace
    assert cli("run", "quickstart", "--limit", 2, "--json").json["arms"][3]["successes"] == sum(
        each["success"] for each in episodes if each["graph"] == "greedy"
    )


def test_a_models_text_cannot_act_on_the_terminal(cli, tmp_path):
    episode, _ = play(tmp_path, "chatbot", ["\x1b[2J[bold]wiped[/bold]\x07"])
    assert r"\x1b[2J[bold]wiped[/bold]\x07" in cli("show", tmp_path, episode["id"]).out


def test_a_missing_run_or_episode_is_bad_input(cli, tmp_path):
    assert cli("show", tmp_path).code == cli("export", tmp_path / "nowhere").code == 2
    play(tmp_path, "oracle", [])
    assert "no episode has an id that starts with 'zz'" in cli("show", tmp_path, "zz").err


def test_list_names_a_users_files_without_running_them(cli, workspace):
    workspace("tools/mine.py", "raise SystemExit(9)")
    assert {"mine", "ranker"} <= set(cli("list", "--json").json["tools"])


def test_reading_a_run_imports_no_solver_or_provider(tmp_path):
    episode, _ = play(tmp_path, "oracle", [])
    for command in (["show", tmp_path, episode["id"]], ["export", tmp_path], ["list"]):
        done = subprocess.run(
            [sys.executable, "-X", "importtime", "-m", "gridwright", *command],
            capture_output=True,
            text=True,
            check=True,
        )
        imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
        assert "typer" in imported
        assert not imported & {"pandapower", "langchain_core", "openai", "anthropic"}


def test_text_that_the_terminal_cannot_encode_is_spelt_out(tmp_path):
    command = [sys.executable, "-m", "gridwright", "init", tmp_path / "réseau"]
    done = subprocess.run(command, env=os.environ | {"PYTHONIOENCODING": "ascii"}, capture_output=True, check=True)
    assert rb"r\xe9seau" in done.stdout


def test_the_version_is_the_projects(cli):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert cli("--version").out == f"gridwright {project['version']}\n"


@pytest.mark.slow
def test_a_killed_viewer_leaves_no_process_behind(tmp_path):
    write_run(tmp_path, [arm()], lambda *_: "SUCCESS", cases=401)  # so many that a second process makes the tables
    command = [sys.executable, "-m", "gridwright", "view", tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as viewer:
        try:
            httpx.get(viewer.stdout.readline().strip(), trust_env=False, timeout=60).raise_for_status()
            children = psutil.Process(viewer.pid).children(recursive=True)
        finally:
            viewer.kill()
        assert children
        viewer.communicate(timeout=30)  # each of them holds this pipe open while it lives


def test_one_very_long_cell_is_printed_whole_and_pads_no_other_row(capsys):
    print_table(["case", "n"], [["x" * 5000, 1], ["short", 2]])
    assert capsys.readouterr().out.splitlines() == ["case   n", "-----  -", "x" * 5000 + "  1", "short  2"]
