"""The CPU time of the review of a ten-slot failure on IEEE 118, with nothing shared between episodes.

uv run python benchmarks/review.py [--quick]
"""

import argparse
import asyncio
import random
import time
from statistics import median

from gridwright.episode.review import review
from gridwright.tasks.records import Outcome, Tokens
from gridwright.tasks.referee import Referee
from gridwright.tasks.restore.task import load

EPISODES = 16


async def review_s(task, case_id: str) -> float | None:
    """Plays ten random moves, and times their review. None if they happen to succeed."""
    results = {}

    async def timed(function, *args, cache=True):
        if (key := (function, *args)) not in results:
            results[key] = function(*args)
        return results[key], 0.0

    async def compute(function, *args, cache=True):
        return (await timed(function, *args))[0]

    referee, rng = Referee(task, await task.begin(case_id, compute)), random.Random(case_id)
    while not referee.done:
        await referee.submit(rng.choice(await referee.attempt.state.candidates(scored=False)).proposal, "random")
    if referee.success:
        return None
    unused = {"n_model_calls": 0, "n_tool_calls": 0, "n_faults": 0, "tokens": Tokens(), "cost_usd": 0, "clock_s": 0}
    result = dict(await referee.attempt.conclude())
    outcome = Outcome(status="BUDGET_EXHAUSTED", success=False, steps=referee.steps, turns=[], result=result, **unused)
    started_s = time.process_time()
    reviewed = await review(outcome, task, case_id, referee.attempt, timed)
    spent_s = time.process_time() - started_s
    if reviewed.review_error or not reviewed.search.plan:
        raise SystemExit(f"{case_id}: the review named no plan. {reviewed.review_error}")
    return spent_s


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="A smoke run.")
    task = load("ieee118", {})
    # The longer a case's solution, the earlier it is lost and the deeper the search.
    cases = sorted((case.id for case in task.cases), key=lambda case_id: -len(task.reference(case_id)))
    await review_s(task, cases[-1 - len(cases) // 2])  # loads the network and pandapower's compiled code
    cases = cases[: 1 if parser.parse_args().quick else EPISODES]
    times_s = [spent_s for case_id in cases if (spent_s := await review_s(task, case_id))]
    print(f"Review of {len(times_s)} ten-slot failures on the deepest IEEE 118 scenarios, in CPU seconds")
    print(f"  median {median(times_s):.2f}, most {max(times_s):.2f}")


if __name__ == "__main__":
    asyncio.run(main())
