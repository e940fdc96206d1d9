"""Things outside the repository that some tests need. Without one they skip, except in CI, where they fail."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SHARED = Path(os.environ.get("GRIDWRIGHT_SHARED", ROOT.parent / "shared"))


def need(available, what):
    if not available:
        (pytest.fail if os.environ.get("GRIDWRIGHT_NO_SKIPS") else pytest.skip)(f"needs {what}")
    return available


def shared(relative):
    need((SHARED / relative).exists(), f"the shared file {relative}")
    return SHARED / relative


def program(name):
    return need(shutil.which(name), f"the program {name}")
