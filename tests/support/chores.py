"""Functions for solver workers to run in tests."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from gridwright.cpu_clock import off_the_clock

BURN = "import time\nuntil_s = time.process_time() + 0.5\nwhile time.process_time() < until_s: pass"


def die(unless_exists=None):
    if unless_exists is None or not Path(unless_exists).exists():
        if unless_exists:
            Path(unless_exists).touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return "survived"


def nap(seconds):
    time.sleep(seconds)
    return seconds


def burn():
    exec(BURN, {})


def burn_in_a_child():
    subprocess.run([sys.executable, "-c", BURN], check=True)


def burn_in_set_up():
    with off_the_clock():
        burn()


def burn_in_an_import(folder):
    Path(folder, "slow_module.py").write_text(BURN)
    sys.path.append(folder)
    import slow_module  # noqa: F401


def compile_with_numba():
    import numba
    import numpy as np

    return numba.njit(lambda values: np.sort(values).sum())(np.ones(3))
