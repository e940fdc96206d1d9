"""What a start leaves out: the solvers, and a provider's SDK. Each command is a new process, as it is for a user."""

import json
import os
import re
import subprocess
import sys

import pytest

import gridwright
from gridwright.errors import InputError
from support import toy

SOLVERS = {"pandapower", "lightsim2grid", "numba", "pandas", "scipy", "matplotlib", "casadi"}
SDKS = {"openai", "anthropic", "mcp"}
ONE_EPISODE = ("run", "quickstart", "--graph", "single_agent", "--limit", "1")

# Its workers cannot import pandapower until the model has been asked.
HELD_UP = """
import pathlib, sys, time

class Gate:
    def find_spec(self, name, *_):
        if name == "pandapower" and "loky" in " ".join(sys.orig_argv):
            pathlib.Path("held").touch()
            deadline = time.monotonic() + 60
            while not pathlib.Path("asked").exists():
                assert time.monotonic() < deadline, "the model was never asked"
                time.sleep(0.05)

sys.meta_path.insert(0, Gate())
"""
ASKING = """
import pathlib, sys, gridwright
from support.scripted import Scripted, calls

class Model(Scripted):
    async def _agenerate(self, *args, **options):
        pathlib.Path("asked").touch()
        return await super()._agenerate(*args, **options)

model = {"models": ["test:a"], "chat_models": {"test:a": Model(replies=[calls()])}}
result = gridwright.run("quickstart", graphs=["single_agent"], limit=1, options={"slots": 1}, out="again", **model)
assert result.arms[0].scored == 1 and "pandapower" not in sys.modules
"""


def imported_by(folder, *arguments, cache="cache"):
    """The packages that the command imports, in its own process or in any worker, and its JSON."""
    environment = os.environ | {"GRIDWRIGHT_CACHE_DIR": str(folder / cache), "PYTHONPROFILEIMPORTTIME": "1"}
    command = [sys.executable, "-m", "gridwright", *arguments, "--json"]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    return set(re.findall(r"import time:.*\| +(\w+)", done.stderr)), json.loads(done.stdout)


@pytest.fixture(scope="module")
def used(tmp_path_factory):
    """A folder in which one episode has run, and the cache that this left."""
    folder = tmp_path_factory.mktemp("used")
    assert "pandapower" in imported_by(folder, *ONE_EPISODE)[0]  # so a worker's imports are seen
    return folder


def test_a_dry_run_needs_no_solver_even_with_an_empty_cache(tmp_path):
    imported, queue = imported_by(tmp_path, "run", "quickstart", "--dry-run")
    assert queue["pending"] == 50
    assert "langgraph" in imported and not imported & (SOLVERS | SDKS)


@pytest.mark.slow
def test_nor_does_a_run_that_is_finished(used):
    imported, result = imported_by(used, *ONE_EPISODE, cache="empty")
    assert result["arms"][0]["scored"] == 1
    assert not imported & (SOLVERS | SDKS)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["anthropic:claude-haiku-4-5", "openai:gpt-5.6-sol"])
def test_a_second_estimate_is_the_same_and_needs_neither_solver_nor_sdk(used, model):
    (first, queue), (second, again) = (imported_by(used, *ONE_EPISODE, "--dry-run", "--model", model) for _ in "12")
    assert first & SDKS and not second & (SOLVERS | SDKS)
    assert again == queue and queue["cost_usd"][0] > 0


@pytest.mark.slow
def test_the_first_model_call_goes_out_before_any_worker_has_pandapower(used, request):
    (used / "site").mkdir()
    (used / "site/sitecustomize.py").write_text(HELD_UP)
    path = os.pathsep.join([str(used / "site"), str(request.config.rootpath / "tests"), os.getenv("PYTHONPATH", "")])
    environment = os.environ | {"GRIDWRIGHT_CACHE_DIR": str(used / "cache"), "PYTHONPATH": path}
    subprocess.run([sys.executable, "-c", ASKING], cwd=used, env=environment, check=True)
    assert (used / "held").exists()


def test_settings_that_were_found_good_still_need_their_key_and_other_settings_are_checked(workspace, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY", raising=False)
    model = {"name": "anthropic:claude-haiku-4-5"}
    gridwright.dry_run("three-bus", models=[model])
    with pytest.raises(InputError, match="Set ANTHROPIC_API_KEY"):
        toy.sweep(model)
    for _ in range(2):
        with pytest.raises(InputError, match="writes at most"):
            gridwright.dry_run("three-bus", models=[model | {"max_tokens": 10**7}])
