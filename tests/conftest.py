import json
import os
import sys
import textwrap
from typing import NamedTuple

import pytest
from hypothesis import settings

from gridwright.cli.app import main

# Tests already run two at a time, and each solver process takes seconds to warm.
os.environ.setdefault("LOKY_MAX_CPU_COUNT", "1")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests that are heavy by nature")


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not item.config.getoption("--slow"):
        pytest.skip("slow: add --slow")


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
