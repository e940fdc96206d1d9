"""The Gymnasium environment's own time for a step, on a task and a tool that do no work.

uv run python benchmarks/environment.py [--quick]
"""

import argparse
import os
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import fmean
from unittest import mock

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import gridwright
from support import toy

ACTIONS = {
    "a tool call": {"name": "peek", "arguments": {}},
    "a proposal": {"name": "propose", "arguments": {"proposal": {"number": 9}}},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="A smoke run.")
    n_episodes, task, times_s = 5 if parser.parse_args().quick else 200, toy.Toy(), defaultdict(list)
    task.slots = 10
    print(f"The mean of {n_episodes} episodes of {task.slots} slots, on a task and a tool that do no work.")
    with tempfile.TemporaryDirectory() as folder, mock.patch("gridwright.sweep.plan.load_task", return_value=task):
        os.chdir(folder)
        toy.write_workspace(".")
        env = gridwright.make_env("three_bus", tools="peek")  # the task that is loaded is the toy
        for _ in range(n_episodes):
            started_s = time.perf_counter()
            env.reset()
            times_s["reset"].append(time.perf_counter() - started_s)
            for name, action in [*ACTIONS.items()] * task.slots:
                started_s = time.perf_counter()
                env.step(action)
                times_s[name].append(time.perf_counter() - started_s)
        env.close()
    for name, each in times_s.items():
        print(f"{name}: {1000 * fmean(each[1:]):.2f} ms of wall time")


if __name__ == "__main__":
    main()
