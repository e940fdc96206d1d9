"""How many failures that nobody planted go unexplained: random moves, and the follower as chatbot.

    uv run python benchmarks/failure_modes.py [PUBLISHED] [--goal GOAL] [--limit N]

PUBLISHED is the folder that holds RestoreBench's `ieee118` and `pegase89`. Without it, ours are used.
"""

import argparse
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import gridwright


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("published", nargs="?", type=Path, default=Path())
    parser.add_argument("--goal", help="Default: the corpus's own.")
    parser.add_argument("--limit", type=int, help="Cases of each grid.")
    arguments = parser.parse_args()
    causes: dict[str, Counter[str]] = defaultdict(Counter)
    for grid in ("ieee118", "pegase89"):
        with tempfile.TemporaryDirectory() as out:
            settings = {"data": arguments.published / grid, "goal": arguments.goal, "limit": arguments.limit}
            for each in gridwright.run("quickstart", out=out, graphs=["random", "chatbot"], **settings).arms:
                causes[each.label].update(each.primary_causes)
    for label, counts in causes.items():
        print(f"{label}: {counts['unexplained']} of {counts.total()} failures are unexplained (target: under 10%)")
        for cause, count in counts.most_common():
            print(f"  {count:4} {cause}")


if __name__ == "__main__":
    main()
