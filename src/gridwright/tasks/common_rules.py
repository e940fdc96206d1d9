"""The failure rules that hold for every task. Each is a function of the stored record alone."""

from collections.abc import Iterator

from gridwright.tasks.protocol import INVALID_ACTION, MALFORMED_OUTPUT
from gridwright.tasks.records import Finding, Move, Offer, Regret, Step, Turn
from gridwright.tasks.task_analysis import Mode, Play, Rule

ENDING = 0  # the precedence of what cuts an episode short
CHOICE = 20  # below this, a mode says how a worse proposal came to be chosen over a better one
HARMLESS = 90  # from here on, a mode is never the cause of a failure

# Shares of the best legal move's gain.
NEGLIGIBLE_SHARE = 0.01
CLEARLY_BETTER_SHARE = 0.25
GOOD_SHARE = 0.5

MODES = (
    Mode("timeout", "The episode's time ran out.", None, ENDING),
    Mode("context_overflow", "The conversation outgrew the model's context.", "FM-1.4", ENDING),
    Mode("output_overflow", "Replies were cut off at the output limit.", None, ENDING),
    Mode("model_failure", "The model ended the episode in another way, such as a refusal.", None, ENDING),
    Mode("limit_reached", "A limit other than time or slots ended the episode.", "FM-1.5", ENDING),
    Mode("rejected_good_move", "A reviewer sent back a good proposal, and a worse one was submitted.", "FM-3.3", 10),
    Mode("overrode_better_proposal", "A role replaced another's proposal with a clearly worse one.", "FM-2.5", 11),
    Mode("committed_refuted_move", "A role submitted what its own preview had refuted.", "FM-2.6", 12),
    Mode("ignored_better_move", "A tool had shown the role a clearly better move.", "FM-2.6", 13),
    Mode("tool_loop_exhausted", "A role went on calling tools after its calls were used up.", "FM-1.5", 25),
    Mode("malformed_output", "A slot was spent on a reply that held no usable proposal.", "FM-1.1", 40),
    Mode("repeated_failed_action", "A proposal that had already failed was submitted again.", "FM-1.3", 41),
    Mode("illegal_action", "The proposal broke the task's rules.", "FM-1.1", 42),
    Mode("harmful_move", "The move made things worse.", None, 60),
    Mode("no_effect", "The move changed next to nothing.", None, 61),
    Mode("weak_move", "In a failed episode, the move gained under half the best gain, or missed a solution.", None, 62),
    Mode("passed_bad_move", "A reviewer committed a proposal that was illegal or did no good.", "FM-3.3", 70),
    Mode("never_checked", "A role that held tools never called one, and lost a slot.", "FM-3.2", 71),
    Mode("stopped_early", "The episode failed with slots unspent.", "FM-3.1", 80),
    Mode("protocol_slip", "A reply or a tool call was unusable, but cost no slot.", "FM-1.1", HARMLESS),
)


def negligible_gain(regret: Regret) -> float:
    return max(regret.noise, NEGLIGIBLE_SHARE * regret.best.gain)


def is_good(move: Move, regret: Regret) -> bool:
    return move.solves or (move.legal and move.gain >= GOOD_SHARE * regret.best.gain - regret.noise)


def is_wasted(move: Move, regret: Regret) -> bool:
    """Illegal, or of no use where something else would have been."""
    return not move.legal or (not is_good(move, regret) and move.gain <= negligible_gain(regret))


def effect(move: Move, regret: Regret, *, made: bool = False) -> str:
    """What a move did, or would have done, as the end of a sentence."""
    if not move.legal:
        return "was illegal" if move.proposal else "was not usable"
    would = "" if made else "would have "
    if move.solves or regret.measure == "success":
        return would + ("succeeded" if move.solves else "failed")
    return f"{would}changed {regret.measure} by {move.gain:+.4f}"


def beside_best(play: Play, regret: Regret) -> str:
    """The evidence against a chosen move."""
    chosen = f"{_name(play, regret.chosen)} {effect(regret.chosen, regret, made=True)}"
    return f"{chosen}; {_name(play, regret.best)} {effect(regret.best, regret)}"


def cut_short(play: Play) -> Iterator[Finding]:
    last = play.turns[-1] if play.turns else None
    role = last.role if last else play.steps[-1].role if play.steps else None
    slot = len(play.steps) + 1
    if play.status == "BUDGET_EXHAUSTED":
        if slot <= play.slots:
            evidence = f"it stopped with {play.slots - len(play.steps)} of {play.slots} slots unspent"
            yield Finding(mode="stopped_early", role=role, slot=slot, evidence=evidence)
        return
    if play.status == "LLM_FAILURE":
        truncated = last and last.faults and last.faults[-1].kind == "truncated"
        overflowed = "context" in play.ending.partition(":")[0]  # the provider's own words follow the colon
        mode = "context_overflow" if overflowed else "output_overflow" if truncated else "model_failure"
        yield Finding(mode=mode, role=role, slot=slot, evidence=play.ending)
    elif play.status == "TIMEOUT":
        # The clock is read before a call, so it ran out on the last role that got to make one.
        role, slot = next(((turn.role, turn.slot) for turn in play.turns[::-1] if turn.n_model_calls), (role, slot))
        yield Finding(mode="timeout", role=role, slot=slot, evidence=play.ending)
    elif play.status == "LIMIT_REACHED":
        yield Finding(mode="limit_reached", role=role, slot=slot, evidence=play.ending)


def refused_steps(play: Play) -> Iterator[Finding]:
    failed_at: dict[str, int] = {}
    for step in play.steps:
        if step.outcome == MALFORMED_OUTPUT:
            yield at(step, "malformed_output", step.detail)
        elif step.outcome == INVALID_ACTION and step.proposal is not None:
            name = play.describe(step.proposal)
            if (first := failed_at.setdefault(repr(step.proposal), step.slot)) < step.slot:
                yield at(step, "repeated_failed_action", f"{name} had already been refused at slot {first}")
            elif not _refuting_tool(play, step):
                # What a review ruled out may be legal in itself: then submitting it is the repeat.
                mode = "repeated_failed_action" if step.ruled_out and _offered_twice(play, step) else "illegal_action"
                yield at(step, mode, f"{name}: {step.detail}")


def slips(play: Play) -> Iterator[Finding]:
    forfeited = {(step.slot, step.role) for step in play.steps if step.outcome == MALFORMED_OUTPUT}
    for turn in play.turns[: len(play.turns) - (play.status == "LLM_FAILURE")]:
        faults = [fault for fault in turn.faults if fault.kind != "tool_limit"]
        if faults and (turn.slot, turn.role) not in forfeited:
            evidence = "; ".join(dict.fromkeys(fault.detail for fault in faults))
            yield Finding(mode="protocol_slip", role=turn.role, slot=turn.slot, evidence=evidence)


def poor_moves(play: Play) -> Iterator[Finding]:
    for step, regret in zip(play.steps, play.regret, strict=False):
        if not step.applied or regret.measure == "success":
            continue
        if is_wasted(regret.chosen, regret):
            mode = "harmful_move" if regret.chosen.gain < -negligible_gain(regret) else "no_effect"
            yield at(step, mode, beside_best(play, regret))
        elif not play.success and (regret.best.solves or not is_good(regret.chosen, regret)):
            yield at(step, "weak_move", beside_best(play, regret))


def unheeded_tools(play: Play) -> Iterator[Finding]:
    for step in play.steps[: len(play.steps) - play.success]:
        if step.proposal is not None and (tool := _refuting_tool(play, step)):
            evidence = f"{tool} had refuted {play.describe(step.proposal)}, and it was submitted all the same"
            yield at(step, "committed_refuted_move", evidence)
    for step, regret in zip(play.steps, play.regret, strict=False):
        if step.proposal is not None and regret.best_shown and _clearly_better(regret.best_shown, regret):
            shown = f"a tool had shown {_name(play, regret.best_shown)}, which {effect(regret.best_shown, regret)}"
            yield at(step, "ignored_better_move", f"{shown}; {_instead(play, step, regret)}")


def tool_habits(play: Play) -> Iterator[Finding]:
    for turn in play.turns:
        if refused := [fault for fault in turn.faults if fault.kind == "tool_limit"]:
            evidence = f"{refused[0].detail}, and it asked for {len(refused)} more"
            yield Finding(mode="tool_loop_exhausted", role=turn.role, slot=turn.slot, evidence=evidence)
    idle = {turn.role: turn.tools_held for turn in play.turns if turn.tools_held}
    for turn in play.turns:
        if turn.tool_uses:
            idle.pop(turn.role, None)
    for step, regret in zip(play.steps, play.regret, strict=False):
        lost = is_wasted(regret.chosen, regret) or not (play.success or is_good(regret.chosen, regret))
        if step.role in idle and step.proposal is not None and lost:
            held = f"it held {', '.join(idle.pop(step.role))} and never called one"
            yield at(step, "never_checked", f"{held}; {_instead(play, step, regret)}")


def handovers(play: Play) -> Iterator[Finding]:
    """Between roles. A review is a turn whose answer has a `decision` of COMMIT or REVISE."""
    turns_at: dict[int, list[tuple[int, Turn]]] = {}
    for index, turn in enumerate(play.turns):
        turns_at.setdefault(turn.slot, []).append((index, turn))
    for step, regret in zip(play.steps, play.regret, strict=False):
        sent_back: list[Offer] = []
        for index, turn in turns_at.get(step.slot, ()):
            decision = (turn.answer or {}).get("decision")
            if not (earlier := [offer for offer in regret.offers if offer.turn < index]):
                continue
            offer = earlier[-1]
            result = effect(offer, regret, made=decision == "COMMIT")
            said = f"the {offer.role}'s proposal ({_name(play, offer)}), which {result}"
            if decision == "REVISE" and is_good(offer, regret) and _clearly_better(offer, regret):
                sent_back.append(offer)
                evidence = f"it sent back {said}; {_instead(play, step, regret)}"
                yield Finding(mode="rejected_good_move", role=turn.role, slot=step.slot, evidence=evidence)
            elif decision == "COMMIT" and is_wasted(offer, regret) and (regret.measure != "success" or not offer.legal):
                # Whether a one-slot answer is right depends on a label, which a reviewer never sees.
                yield Finding(mode="passed_bad_move", role=turn.role, slot=step.slot, evidence=f"it committed {said}")
        dropped = [
            offer
            for offer in regret.offers
            if offer.role != step.role and all(offer.proposal != each.proposal for each in sent_back)
        ]
        better = max(dropped, key=lambda offer: (offer.solves, offer.gain), default=None)
        if better and step.proposal is not None and _clearly_better(better, regret):
            evidence = f"the {better.role}'s proposal ({_name(play, better)}) {effect(better, regret)}"
            yield at(step, "overrode_better_proposal", f"{evidence}; {_instead(play, step, regret)}")


RULES: tuple[Rule, ...] = (cut_short, refused_steps, slips, poor_moves, unheeded_tools, tool_habits, handovers)


def at(step: Step, mode: str, evidence: str) -> Finding:
    return Finding(mode=mode, role=step.role, slot=step.slot, evidence=evidence)


def _clearly_better(move: Move, regret: Regret) -> bool:
    """Than the chosen move."""
    if regret.chosen.solves or not move.legal:
        return False
    margin = max(regret.noise, CLEARLY_BETTER_SHARE * regret.best.gain)
    return move.solves or (move.gain > regret.noise and move.gain > regret.chosen.gain + margin)


def _refuting_tool(play: Play, step: Step) -> str | None:
    uses = (use for turn in play.turns if (turn.slot, turn.role) == (step.slot, step.role) for use in turn.tool_uses)
    return next(
        (use.name for use in uses for each in use.shown if each.refuted and each.proposal == step.proposal), None
    )


def _offered_twice(play: Play, step: Step) -> bool:
    return sum(turn.role == step.role and turn.proposals[:1] == [step.proposal] for turn in play.turns) > 1


def _name(play: Play, move: Move) -> str:
    return play.describe(move.proposal) if move.proposal is not None else "the reply"


def _instead(play: Play, step: Step, regret: Regret) -> str:
    return f"the {step.role} submitted {_name(play, regret.chosen)}, which {effect(regret.chosen, regret, made=True)}"
