"""What a plan has left to run, and roughly what that would cost. No model is called."""

import ast
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from statistics import fmean
from typing import Literal

from gridwright.episode.parts import Graph
from gridwright.store.queue import planned_cells
from gridwright.store.records import Arm
from gridwright.store.store import Store
from gridwright.sweep.plan import Plan, PlannedArm
from gridwright.sweep.replacing import match_stored_arms
from gridwright.tasks.protocol import Compute
from gridwright.tasks.records import Tokens
from gridwright.workspace.loading import Loaded

_CHARACTERS_A_TOKEN = 2.5  # briefs are mostly tables of numbers
_TOKENS_BESIDE_THE_BRIEF = 1000  # rules, state and feedback
_TOKENS_A_TOOL_RESULT = 600
_OUTPUT_TOKENS = 1000
_ENOUGH_EPISODES = 5
_CASES_SAMPLED = 5


@dataclass(frozen=True)
class QueuedArm:
    key: str
    arm: Arm
    planned: int
    pending: int
    cost_usd: tuple[float, float] | None  # of what is pending, low and high; None if a price is unknown
    basis: Literal["prompts", "episodes"]
    replayable: int = 0  # pending episodes with stored replies, which the low figure takes to be free


async def estimate(plan: Plan, store: Store | None, compute: Compute) -> list[QueuedArm]:
    finished, costs_usd = set(), defaultdict[str, list[float]](list)
    query = "SELECT id, arm, cost_usd FROM cells JOIN summaries ON cell = id WHERE scored"
    for cell_id, key, cost in store.db.execute(query) if store else ():
        finished.add(cell_id)
        if cost is not None:
            costs_usd[key].append(cost)
    with_replies = set(store.db.execute("SELECT DISTINCT lineage, case_id, repeat FROM replies") if store else ())
    sampled = [case.id for case in plan.cases[:: -(-len(plan.cases) // _CASES_SAMPLED)]]
    queued = []
    n_planned = len(plan.cases) * plan.campaign.repeats
    for planned in plan.arms:
        key, seen_usd = planned.arm.key, costs_usd[planned.arm.key]
        cells = planned_cells([planned.arm], plan.cases, plan.campaign.repeats, {key: planned.old_cells})
        has_replies = Counter(
            (planned.lineage, cell.case, cell.repeat) in with_replies for cell, _ in cells if cell.id not in finished
        )
        pending, replayable = has_replies.total(), has_replies[True]
        measured = len(seen_usd) >= _ENOUGH_EPISODES
        each_usd = (fmean(seen_usd),) * 2 if measured else await _from_prompts(planned, sampled, compute)
        cost_usd = each_usd and (each_usd[0] * (pending - replayable), each_usd[1] * pending)
        basis: Literal["prompts", "episodes"] = "episodes" if measured else "prompts"
        queued.append(QueuedArm(key, planned.arm, n_planned, pending, cost_usd, basis, replayable))
    return queued


def count_pending(plan: Plan, store: Store | None, *, rerun_old: bool, up_to: int) -> int:
    """How many of the plan's episodes have no score in the store. It stops counting at `up_to`, and changes neither."""
    arms = [replace(each, replaces={}, old_cells={}) for each in plan.arms]
    if store:
        match_stored_arms(replace(plan, arms=arms), store, rerun_old=rerun_old)
    finished = {cell for (cell,) in store.db.execute("SELECT id FROM cells WHERE scored")} if store else set()
    stand_ins = {each.arm.key: each.old_cells for each in arms}
    cells = planned_cells([each.arm for each in arms], plan.cases, plan.campaign.repeats, stand_ins)
    return len(list(islice((cell for cell, _ in cells if cell.id not in finished), up_to)))


def total_usd(queued: Sequence[QueuedArm]) -> tuple[float, float] | None:
    ranges = [each.cost_usd for each in queued if each.cost_usd]
    if any(each.pending and not each.cost_usd for each in queued):
        return None
    return sum(low for low, _ in ranges), sum(high for _, high in ranges)


async def _from_prompts(planned: PlannedArm, case_ids: Sequence[str], compute: Compute) -> tuple[float, float] | None:
    """One episode's cost with nothing cached: low if each role answers at once, high if it uses every slot and call."""
    config = planned.config
    asked = _asks(planned.parts[0].tree, config.params) if planned.parts else Counter[str]()
    n_rounds = 1 if config.roles and _runs_once(planned.parts[0]) else config.task.slots
    turns = {role: (asked[role] or 1) * n_rounds for role in config.roles}
    low_usd = high_usd = 0.0
    for bound in config.roles.values():
        model = bound.model.model
        if model.price is None:
            return None
        if model.is_free or config.prompts is None:
            continue
        briefs = [config.prompts.brief(each, (await config.task.begin(each, compute)).state) for each in case_ids]
        characters = fmean(map(len, briefs))
        opening = int((characters + bound.model.size) / _CHARACTERS_A_TOKEN) + _TOKENS_BESIDE_THE_BRIEF
        output = min(_OUTPUT_TOKENS, model.max_tokens or _OUTPUT_TOKENS)
        tool_calls = config.limits.tool_calls if bound.role.holds_tools and config.tool_sets else 0
        retries = bound.role.reprompts + (bound.role.reminder and config.task.slots == 1)
        # One conversation may run through all of a role's turns, and each call then sends all that came before.
        is_joined = bound.role.keeps_conversation or (config.is_agent and not asked[bound.name])
        n_joined = turns[bound.name] if is_joined else 1
        calls_usd = [
            model.price(Tokens(input=opening + earlier * (output + _TOKENS_A_TOOL_RESULT), output=output))
            for earlier in range((1 + tool_calls + retries) * n_joined)
        ]
        low_usd += calls_usd[0]
        high_usd += sum(calls_usd) * turns[bound.name] / n_joined
    cap_usd = config.limits.cost_usd or high_usd
    return min(low_usd, cap_usd), min(high_usd, cap_usd)


def _asks(node: ast.AST, params: object) -> Counter[str]:
    """How often the source asks each role. An `ask` in a loop over `range(params.n)` counts n times."""
    asked = sum((_asks(child, params) for child in ast.iter_child_nodes(node)), Counter[str]())
    match node:
        case ast.Call(ast.Attribute(_, "ask"), [ast.Constant(str(role)), *_]):
            asked[role] += 1
    for loop in getattr(node, "generators", [node]):
        match getattr(loop, "iter", None):
            case ast.Call(ast.Name("range"), [ast.Constant(n) | ast.Attribute(_, n)]):
                times = getattr(params, n, 1) if isinstance(n, str) else n
                asked = (
                    Counter({role: count * times for role, count in asked.items()}) if isinstance(times, int) else asked
                )
    return asked


def _runs_once(graph: Loaded[Graph]) -> bool:
    """Whether the graph is known to have no loop. A user's graph may loop in its code, so it never counts."""
    return graph.built_in and not (graph.part.agent or graph.part.builder.branches)
