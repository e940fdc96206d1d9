"""What the search index and live traces add to a sweep's CPU time, on the job of sweeps.py.

uv run python benchmarks/indexing.py [--quick]
"""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from unittest import mock

import sweeps

from support.loopback import serving

LEFT_OUT = ("gridwright.store.search.index", "gridwright.store.live._LiveTrace.changed")


def cpu_s(url: str, episodes: int, *, indexed: bool) -> float:
    with ExitStack() as patches:
        for name in () if indexed else LEFT_OUT:
            patches.enter_context(mock.patch(name, lambda *_: None))
        started_s = time.process_time()
        sweeps.in_gridwright(url, episodes, 32)
        return time.process_time() - started_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="A smoke run.")
    parser.add_argument("--url", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not options.url:  # the sweep gets a process of its own, so that the server's time is not counted
        with serving(sweeps.Provider(sweeps.TOOL_CALLS, 0.0)) as url, tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, Path(__file__).resolve(), *sys.argv[1:], "--url", f"{url}/v1"]
            subprocess.run(command, cwd=folder, check=True)
        return
    episodes, n_pairs = (8, 1) if options.quick else (64, 5)
    cpu_s(options.url, 1, indexed=True)
    pairs = [[cpu_s(options.url, episodes, indexed=each) for each in (True, False)] for _ in range(n_pairs)]
    added = median(indexed / plain - 1 for indexed, plain in pairs)
    print(f"Indexing and live traces add {added:.1%} to a sweep's CPU time")
    print(f"(the median of {n_pairs} pairs of runs of {episodes} episodes, with and without them)")


if __name__ == "__main__":
    main()
