"""What the baselines solve on every corpus, the causes of their failures, and whether each plan named there wins.

uv run python benchmarks/failure_modes.py [--quick | --all]

Without `--all`, which takes tens of minutes, it plays one scenario of each shipped corpus. With it, RestoreBench's
corpora are played too, from the shared folder if it is there.
"""

import argparse
import os
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import gridwright

PUBLISHED = Path(os.environ.get("GRIDWRIGHT_SHARED", "../shared"), "data/restorebench")
GRAPHS = ["greedy", "beam", "random", "chatbot", "single_agent"]  # the last two with the follower


def survey(data: str, goal: str | None, limit: int) -> int:
    """Prints one corpus's counts, and gives the number of failures whose cause does not hold up."""
    with tempfile.TemporaryDirectory() as out:
        gridwright.run("quickstart", out=out, data=data, graphs=GRAPHS, limit=limit, **({"goal": goal} if goal else {}))
        episodes = list(gridwright.export(out))
    causes, rescues = defaultdict(Counter), []
    for episode in episodes:
        causes[episode["graph"]][episode["primary_cause"] or ("solved" if episode["success"] else "unscored")] += 1
        for cause in (each for each in episode["failure_modes"] if each["plan"]):
            played = [step["proposal"] for step in episode["steps"][: cause["slot"] - 1]]
            rescues.append({"scenario_id": episode["case"], "maneuvers": played + cause["plan"]})
    won = sum(each["success"] for each in gridwright.score(rescues, data=data, goal=goal)["attempts"]) if rescues else 0
    print(f"{data}, goal {episodes[0]['goal']}: {won} of the {len(rescues)} plans that causes name win under `score`")
    for graph, counts in causes.items():
        solved = f"{counts['solved']} of {counts.total()}"
        print(
            f"  {graph:13}{solved:9}", ", ".join(f"{n} {name}" for name, n in counts.most_common() if name != "solved")
        )
    planless = sum(not each["success"] and each["primary_cause"] != "no_plan_found" for each in episodes) - len(rescues)
    return planless + len(rescues) - won


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="A smoke run.")
    parser.add_argument("--all", action="store_true", help="Every scenario.")
    options = parser.parse_args()
    corpora = [(name, None) for name in ("ieee118", "pegase89", "pegase89-secure")]
    if options.all and PUBLISHED.is_dir():
        corpora += [(str(PUBLISHED / grid), goal) for grid in ("ieee118", "pegase89") for goal in (None, "stable")]
    limit = 1000 if options.all else 1
    print(f"Counts, not times, on {'every scenario' if options.all else 'the first scenario'} of each corpus.")
    if unsound := sum(survey(data, goal, limit) for data, goal in corpora[: 1 if options.quick else None]):
        raise SystemExit(f"{unsound} failures have no plan that wins, and do not say that none was found.")


if __name__ == "__main__":
    main()
