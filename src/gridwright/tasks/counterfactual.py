"""What an episode could have done instead: each step's regret, and the last point from which it could have won."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from itertools import accumulate
from typing import Any, NamedTuple

from gridwright.errors import InputError
from gridwright.tasks.beam import LooksAhead, Plan, Position, Replayed, beam_search, submitted
from gridwright.tasks.protocol import INVALID_ACTION
from gridwright.tasks.records import Move, Offer, Regret, Search, Step, Turn, turns_behind

Weigh = Callable[[dict[str, Any]], Awaitable[Move]]
_LEADERS_TRIED = 8
_SHORT_SEARCHES = 4  # from the last states, where a search costs little and may find what an earlier one misses


async def weigh_offers(step: Step, turns: Sequence[Turn], weigh: Weigh) -> tuple[list[Offer], Move | None]:
    """Weighs each turn's proposal for a step, and the best move that a tool showed to the deciding turns."""
    offers = [
        Offer(role=turn.role, turn=index, **dict(await weigh(turn.proposals[0])) | {"facts": {}})
        for index, turn in enumerate(turns)
        if turn.slot == step.slot and turn.proposals
    ]
    deciding = [turns[index] for index in turns_behind(step, turns) if turns[index].slot == step.slot]
    shown = [each for turn in deciding for use in turn.tool_uses for each in use.shown if not each.refuted]
    top = max((each for each in shown if each.gain is not None), key=lambda s: (s.solves, s.gain), default=None)
    return offers, await weigh(top.proposal) if top else None


async def weigh_step(before: Replayed, step: Step, turns: Sequence[Turn], *, succeeded: bool) -> Regret:
    """One step's regret. A move's gain is its score above the lowest candidate's or, with no scores, 1 or 0."""
    task = before.task
    candidates = await (await before.attempt()).state.candidates() if task.offers_candidates else ()
    proposals = [each.proposal.model_dump(mode="json") for each in candidates]
    scores = [each.score for each in candidates if each.score is not None]
    legal = step.proposal is not None and step.outcome != INVALID_ACTION
    by_score = task.slots > 1 and 0 < len(scores) == len(candidates) and (step.proposal in proposals or not legal)

    def move(proposal: dict[str, Any] | None, solves: bool, legal: bool) -> Move:
        if not by_score:
            return Move(proposal=proposal, gain=float(solves), solves=solves, legal=legal)
        gain = scores[proposals.index(proposal)] - min(scores) if legal and proposal in proposals else 0.0
        return Move(proposal=proposal, gain=gain, solves=solves, legal=legal)

    weighed = [move(step.proposal, succeeded, legal)]

    async def weigh(proposal: dict[str, Any]) -> Move:
        if known := next((each for each in weighed if each.proposal == proposal), None):
            return known
        verdict = await (await before.attempt()).submit(task.proposal_type.model_validate(proposal))
        weighed.append(move(proposal, verdict.success, verdict.outcome != INVALID_ACTION))
        return weighed[-1]

    offers, best_shown = await weigh_offers(step, turns, weigh)
    if task.slots == 1:
        best = Move(proposal=None, gain=1.0, solves=True)  # some answer always would, and it is not to be shown
    else:
        for proposal in proposals[:_LEADERS_TRIED]:
            await weigh(proposal)
        best = max(weighed, key=lambda each: (each.solves, each.gain, each.legal))
    measure = "score" if by_score else "success"
    return Regret(slot=step.slot, measure=measure, chosen=weighed[0], best=best, offers=offers, best_shown=best_shown)


class _Known(NamedTuple):
    n_steps: int  # played before the plan
    plan: Plan


async def last_winning_plan(start: Replayed, steps: Sequence[Step], regret: Sequence[Regret]) -> Search:
    """The last slot from which a winning plan was found, and that plan, confirmed by the task's verdict.

    If a state has such a plan, so has every earlier one, by way of the episode's own steps. So the search only moves
    that state forward, and tries the cheap ways first.
    """
    task = start.task
    replays = await start.along(steps[: task.slots - 1])
    made = list(accumulate((submitted(task, [step]) if step.applied else () for step in steps), initial=Plan()))
    positions = await _positions(replays)
    known: list[_Known] = []  # in the order found, which is from ever later states

    def later() -> range:
        """The states after the last with a plan, the latest first."""
        return range(len(replays) - 1, known[-1].n_steps if known else -1, -1)

    async def carry_forward(whole: Plan, *, by_verdict: bool = False) -> None:
        """Given a plan that wins from the start, tries its unplayed moves from each later state."""
        for n in later():
            rest = _without(whole, made[n])[: task.slots - n]
            if rest and (plan := await positions[n].winning_part(rest, by_verdict=by_verdict)):
                known.append(_Known(n, plan))
                return

    async def search_from(n: int, width: int | None = None) -> bool:
        if (line := await beam_search(positions[n], task.slots - n, width)).solves:
            known.append(_Known(n, line.plan))
            await carry_forward((*made[n], *line.plan))
        return line.solves

    await carry_forward(reference := _reference(start))
    for n in reversed(later()):
        if n < len(regret) and regret[n].best.solves and regret[n].best.proposal:
            known.append(_Known(n, (task.proposal_type.model_validate(regret[n].best.proposal),)))
    for n in later()[:_SHORT_SEARCHES]:
        if await search_from(n, width=1):
            break
    while later() and (await search_from(later()[-1], width=1) or await search_from(later()[-1])):
        pass
    while known and not await positions[known[-1].n_steps].winning_part(known[-1].plan, by_verdict=True):
        known.pop()
    if not known:
        await carry_forward(reference, by_verdict=True)  # it may win under the verdict alone
    if not known:
        return Search()
    return Search(slot=known[-1].n_steps + 1, plan=[proposal.model_dump(mode="json") for proposal in known[-1].plan])


async def _positions(replays: Sequence[Replayed]) -> Sequence[Position]:
    attempt, positions = await replays[0].attempt(), list[Position]()
    for before, replay in zip([replays[0], *replays], replays, strict=False):
        for proposal in replay.played[len(before.played) :]:
            await attempt.submit(proposal)
        state = attempt.state
        positions.append(state.position(replay.compute) if isinstance(state, LooksAhead) else replay)
    return positions


def _reference(start: Replayed) -> Plan:
    with suppress(InputError, NotImplementedError):  # a case need not come with a solution
        return tuple(map(start.task.proposal_type.model_validate, start.task.reference(start.case_id)))
    return ()


def _without(plan: Plan, made: Plan) -> Plan:
    rest = list(plan)
    for proposal in made:
        if proposal in rest:
            rest.remove(proposal)
    return tuple(rest)
