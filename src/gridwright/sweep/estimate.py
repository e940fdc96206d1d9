"""What a plan has left to run, and roughly what that would cost. No model is called."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from langgraph.graph import END

from gridwright.episode.lineup import Lineup
from gridwright.episode.records import Arm
from gridwright.episode.tokens import Tokens
from gridwright.sweep.plan import Plan
from gridwright.sweep.queue import planned_cells
from gridwright.sweep.store import StoredEpisode
from gridwright.tasks.protocol import Compute

_CHARACTERS_A_TOKEN = 2.5  # briefs are mostly tables of numbers
_TOKENS_BESIDE_THE_BRIEF = 1000  # rules, state and feedback
_TOKENS_A_TOOL_RESULT = 600
_OUTPUT_TOKENS = 1000
_ENOUGH_EPISODES = 5


@dataclass(frozen=True)
class QueuedArm:
    key: str
    arm: Arm
    planned: int
    pending: int
    cost_usd: tuple[float, float] | None  # of what is pending, low and high; None if a price is unknown
    basis: Literal["prompts", "episodes"]


async def estimate(plan: Plan, stored: Iterable[StoredEpisode], compute: Compute) -> list[QueuedArm]:
    finished, costs_usd = set(), defaultdict[str, list[float]](list)
    for episode in stored:
        if episode.outcome and episode.scored:
            finished.add(episode.id)
            if episode.outcome.cost_usd is not None:
                costs_usd[episode.arm_key].append(episode.outcome.cost_usd)
    cells = planned_cells([arm for arm, _ in plan.arms], plan.cases, plan.campaign.repeats)
    pending = Counter(cell.arm for cell, _ in cells if cell.id not in finished)
    queued = []
    for arm, lineup in plan.arms:
        seen_usd, left = costs_usd[arm.key], pending[arm.key]
        measured = len(seen_usd) >= _ENOUGH_EPISODES
        each_usd = (fmean(seen_usd),) * 2 if measured else await _from_prompts(lineup, plan.cases[0].id, compute)
        cost_usd = each_usd and (each_usd[0] * left, each_usd[1] * left)
        planned = len(plan.cases) * plan.campaign.repeats
        queued.append(QueuedArm(arm.key, arm, planned, left, cost_usd, "episodes" if measured else "prompts"))
    return queued


def total_usd(queued: Sequence[QueuedArm]) -> tuple[float, float] | None:
    ranges = [each.cost_usd for each in queued if each.cost_usd]
    if any(each.pending and not each.cost_usd for each in queued):
        return None
    return sum(low for low, _ in ranges), sum(high for _, high in ranges)


async def _from_prompts(lineup: Lineup, case_id: str, compute: Compute) -> tuple[float, float] | None:
    """One episode's cost with nothing cached: if each role answers at once, and if it uses every slot and call."""
    low_usd = high_usd = 0.0
    for seat in lineup.seats.values():
        model = seat.model.model
        if model.price is None:
            return None
        if model.is_free or lineup.prompts is None:
            continue
        brief = lineup.prompts.brief(case_id, (await lineup.task.begin(case_id, compute)).state)
        opening = int((len(brief) + len(seat.model.definitions_json)) / _CHARACTERS_A_TOKEN) + _TOKENS_BESIDE_THE_BRIEF
        output = min(_OUTPUT_TOKENS, model.max_tokens or _OUTPUT_TOKENS)
        tool_calls = lineup.limits.tool_calls if seat.role.holds_tools and lineup.tool_sets else 0
        calls_usd = [
            model.price(Tokens(input=opening + earlier * (output + _TOKENS_A_TOOL_RESULT), output=output))
            for earlier in range(1 + tool_calls + seat.role.reprompts)
        ]
        low_usd += calls_usd[0]
        high_usd += sum(calls_usd) * (lineup.task.slots if _loops(lineup) else 1)
    cap_usd = lineup.limits.cost_usd or high_usd
    return min(low_usd, cap_usd), min(high_usd, cap_usd)


def _loops(lineup: Lineup) -> bool:
    return any(edge.source == "verdict" and edge.target != END for edge in lineup.graph.get_graph().edges)
