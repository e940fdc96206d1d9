"""Reads a case's fields from a MAT-file."""

import pickle
import subprocess
import sys
from typing import Any

from gridwright.errors import InputError

# SciPy's reader can crash the interpreter on a damaged file, so it gets a process of its own.
_READER = """
import io, pickle, sys
from scipy.io import loadmat
pickle.dump(loadmat(io.BytesIO(sys.stdin.buffer.read()), simplify_cells=True), sys.stdout.buffer)
"""


def read_mat_fields(content: bytes, source: object) -> dict[str, Any]:
    done = subprocess.run([sys.executable, "-P", "-c", _READER], input=content, capture_output=True)
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2] or "it is damaged"
        raise InputError(f"{source}: not a MAT-file that we can read ({cause}). Save it with save -v7.")
    variables: dict[str, Any] = pickle.loads(done.stdout)
    cases = {name: value for name, value in variables.items() if isinstance(value, dict) and "bus" in value}
    if len(cases) > 1 and "mpc" not in cases:
        raise InputError(f"{source}: holds several cases ({', '.join(cases)}). Save one, or name one mpc.")
    return cases.get("mpc") or next(iter(cases.values()), variables)
