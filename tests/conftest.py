import copy
import gc
import json
import os
import sys
import textwrap
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings

from gridwright.cli.app import main
from gridwright.sweep.gc_tuning import THRESHOLDS

# Tests already run two at a time, and each solver process takes seconds to warm.
os.environ.setdefault("LOKY_MAX_CPU_COUNT", "1")
os.environ.setdefault("GRIDWRIGHT_CACHE_DIR", str(Path(__file__).parents[1] / ".pytest_cache/gridwright"))
gc.set_threshold(*THRESHOLDS)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests that are heavy by nature")


def pytest_collection_modifyitems(config, items):
    """Each process takes a file at a time. The files with slow tests go first, so that both finish together."""
    if config.getoption("--slow"):
        with_slow = {item.path for item in items if item.get_closest_marker("slow")}
        items.sort(key=lambda item: item.path not in with_slow)


def pytest_collection_finish():
    gc.freeze()  # the imported libraries hold a million objects, which each full collection would scan


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not item.config.getoption("--slow"):
        pytest.skip("slow: add --slow")


@pytest.fixture(scope="session", autouse=True)
def _empty_tables_made_once():
    """pandapower builds a hundred empty tables for each network that it makes or loads. Copies cost a tenth as much."""
    with pytest.MonkeyPatch.context() as patch:
        if pandapower := sys.modules.get("pandapower"):
            create, made = pandapower.pandapowerNet.create_dataframes, {}

            def copied(structure):
                tables = {name: columns for name, columns in structure.items() if isinstance(columns, dict)}
                if (key := repr(tables)) not in made:
                    made[key] = create(tables)
                return structure | copy.deepcopy(made[key])

            patch.setattr(pandapower.pandapowerNet, "create_dataframes", staticmethod(copied))
        yield


@pytest.fixture(scope="module", autouse=True)
def _forget_earlier_workspaces():
    """Each run looks for edits in every plug-in that its process has loaded, and the tests load thousands."""
    if reads := sys.modules.get("gridwright.workspace.reads"):
        vars(reads.READS).update(vars(reads.Reads()), _hooked=reads.READS._hooked)


class Finished(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capsys, monkeypatch):
    """Runs the command in this process, where the solver workers are already warm."""

    def invoke(*arguments):
        monkeypatch.setattr(sys, "argv", ["gridwright", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main()
        return Finished(stop.value.code or 0, *capsys.readouterr())

    return invoke


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    """Makes an empty folder the working one, and gives a function that writes a file in it."""
    monkeypatch.chdir(tmp_path)

    def write(relative, text):
        path = tmp_path / relative
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text), encoding="utf-8")
        return path

    return write
