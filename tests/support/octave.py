"""MATPOWER under Octave, as an independent judge."""

import subprocess

from scipy.io import loadmat

from gridwright.opf.cases.reading import matpower_folder
from support.needs import program

_FOLDERS = ("lib", "data", "mips/lib", "mp-opt-model/lib", "mptest/lib", "most/lib")


def run_matpower(code, folder):
    """Runs code in `folder`, and gives the struct `out` that it fills."""
    paths = ", ".join(f"'{matpower_folder() / part}'" for part in _FOLDERS)
    (folder / "judge.m").write_text(f"addpath({paths});\ndefine_constants;\n{code}\nsave('-v6', 'out.mat', 'out');\n")
    done = subprocess.run(
        [program("octave-cli"), "--norc", "--quiet", "judge.m"], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return loadmat(folder / "out.mat", simplify_cells=True)["out"]
