"""How many failures that nobody planted go unexplained: random moves, and the follower as chatbot, on RestoreBench."""

import argparse
import os
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import gridwright

PUBLISHED = Path(os.environ.get("GRIDWRIGHT_SHARED", "../shared"), "data/restorebench")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="A smoke run.")
    settings = {"graphs": ["random", "chatbot"], "limit": 2 if parser.parse_args().quick else 1000}
    causes: dict[str, Counter[str]] = defaultdict(Counter)
    for grid in ("ieee118", "pegase89"):
        with tempfile.TemporaryDirectory() as out:
            for each in gridwright.run("quickstart", out=out, data=PUBLISHED / grid, **settings).arms:
                causes[each.label].update(each.primary_causes)
    for label, counts in causes.items():
        print(f"{label}: {counts['unexplained']} of {counts.total()} failures are unexplained (target: under 10%)")
        for cause, count in counts.most_common():
            print(f"  {count:4} {cause}")


if __name__ == "__main__":
    main()
