"""The failure rules that hold for every task. Each is a function of the stored record alone."""

from collections.abc import Iterator

from gridwright.tasks.protocol import INVALID_ACTION, MALFORMED_OUTPUT
from gridwright.tasks.records import Finding, Move, Offer, Regret, Step, Turn, turns_behind, turns_for
from gridwright.tasks.task_analysis import Mode, Play, Rule, gain_text

ENDING = 0  # the precedence of what cuts an episode short
CHOICE = 20  # below this, a mode says how a worse proposal came to be chosen over a better one
HARMLESS = 90  # from here on, a mode is never the cause of a failure

# Shares of the best legal move's gain.
NEGLIGIBLE_SHARE = 0.01
CLEARLY_BETTER_SHARE = 0.25
GOOD_SHARE = 0.5

NO_PLAN_FOUND, NEVER_PROPOSED = "no_plan_found", "never_proposed"
RETURNED_WITHOUT_PROPOSING = "the agent returned without a usable call to `propose`"  # an outcome's `ending`


def _of_move(name: str, meaning: str, mast: str | None, precedence: int) -> Mode:
    return Mode(name, meaning, mast, precedence, judges_move=True)


MODES = (
    Mode(NO_PLAN_FOUND, "No plan that reaches the goal was found, even from the start. Nobody is blamed.", None, -1),
    Mode("timeout", "The episode's time ran out.", None, ENDING),
    Mode("context_overflow", "The conversation outgrew the model's context.", None, ENDING),
    Mode("output_overflow", "Replies were cut off at the output limit.", None, ENDING),
    Mode("model_failure", "The model ended the episode in another way, such as a refusal.", None, ENDING),
    Mode("limit_reached", "A limit other than time or slots ended the episode.", None, ENDING),
    Mode(NEVER_PROPOSED, "The agent returned without calling `propose`.", "FM-3.1", ENDING),
    _of_move("rejected_good_move", "A reviewer sent back a good proposal, and a worse one followed.", "FM-3.3", 10),
    _of_move("outvoted_better_proposal", "Several turns backed a proposal over a clearly better one.", "FM-2.5", 11),
    _of_move("overrode_better_proposal", "A turn replaced another's proposal with a clearly worse one.", "FM-2.5", 11),
    _of_move("committed_refuted_move", "A role submitted what its own preview had refuted.", None, 12),
    _of_move("ignored_better_move", "A tool had shown the role a clearly better move.", None, 13),
    Mode("tool_loop_exhausted", "A role went on calling tools after its calls were used up.", "FM-1.5", 25),
    Mode("malformed_output", "A slot was spent on a reply that held no usable proposal.", "FM-1.1", 40),
    Mode("repeated_failed_action", "A proposal that had already failed was submitted again.", "FM-1.3", 41),
    Mode("illegal_action", "The proposal broke the task's rules.", "FM-1.1", 42),
    _of_move("harmful_move", "The move made things worse.", None, 60),
    _of_move("no_effect", "The move changed next to nothing.", None, 61),
    _of_move("weak_move", "The move that lost the episode gained under half the best, or missed a solution.", None, 62),
    _of_move("lost_solution", "The move looked sound, but no winning plan was found after it.", None, 63),
    _of_move("passed_bad_move", "A reviewer committed a proposal that was illegal or did no good.", "FM-3.3", 70),
    _of_move("never_checked", "A role that held tools never called one, and lost a slot.", "FM-3.2", 71),
    Mode("stopped_early", "The episode failed with slots unspent.", "FM-3.1", 80),
    Mode("protocol_slip", "A reply or a tool call was unusable, but cost no slot.", "FM-1.1", HARMLESS),
)


def negligible_gain(regret: Regret) -> float:
    return max(regret.noise, NEGLIGIBLE_SHARE * regret.best.gain)


def is_good(move: Move, regret: Regret) -> bool:
    return move.solves or (move.legal and move.gain >= GOOD_SHARE * regret.best.gain - regret.noise)


def is_wasted(move: Move, regret: Regret) -> bool:
    """Whether a move was illegal, or gained next to nothing when another would have. Scores show only the first."""
    idle = regret.measure != "score" and not is_good(move, regret) and move.gain <= negligible_gain(regret)
    return not move.legal or idle


def effect(move: Move, regret: Regret, *, made: bool = False) -> str:
    """What a move did, or would have done, as the end of a sentence."""
    if not move.legal:
        return "was illegal" if move.proposal else "was not usable"
    would = "" if made else "would have "
    if move.solves or regret.measure == "success":
        return would + ("succeeded" if move.solves else "failed")
    if regret.measure == "score":
        return f"{would}scored {move.gain:.4g} above the worst candidate"
    return f"{would}changed {regret.measure} by {gain_text(move.gain)}"


def beside_best(play: Play, regret: Regret) -> str:
    """Evidence that sets the chosen move's effect beside the best move's."""
    chosen = f"{_name(play, regret.chosen)} {effect(regret.chosen, regret, made=True)}"
    return f"{chosen}; {_name(play, regret.best)} {effect(regret.best, regret)}"


def cut_short(play: Play) -> Iterator[Finding]:
    """Finds an episode that stopped early, or that a timeout, a limit or the model's failure ended."""
    last = play.turns[-1] if play.turns else None
    role = last.role if last else play.steps[-1].role if play.steps else None
    slot = len(play.steps) + 1
    if play.status == "BUDGET_EXHAUSTED":
        if play.ending == RETURNED_WITHOUT_PROPOSING:
            yield Finding(mode=NEVER_PROPOSED, role=role, slot=slot, evidence=play.ending)
        elif slot <= play.slots:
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
    """Finds slots spent on malformed, illegal or repeated proposals."""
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
    """Finds unusable replies and tool calls that cost no slot."""
    malformed = [step for step in play.steps if step.outcome == MALFORMED_OUTPUT]
    forfeited = {index for step in malformed for index in turns_behind(step, play.turns)}
    for index, turn in enumerate(play.turns[: len(play.turns) - (play.status == "LLM_FAILURE")]):
        faults = [fault for fault in turn.faults if fault.kind != "tool_limit"]
        is_closing = turn.slot > len(play.steps) and (play.success or len(play.steps) == play.slots)
        if faults and index not in forfeited and not is_closing:
            evidence = "; ".join(dict.fromkeys(fault.detail for fault in faults))
            yield _in_turn(play, index, "protocol_slip", evidence)


def poor_moves(play: Play) -> Iterator[Finding]:
    """Finds moves that were applied but were harmful, useless or weak."""
    for step, regret in zip(play.steps, play.regret, strict=False):
        if not step.applied or regret.measure == "success":
            continue
        if is_wasted(regret.chosen, regret):
            mode = "harmful_move" if regret.chosen.gain < -negligible_gain(regret) else "no_effect"
            yield at(step, mode, beside_best(play, regret))
        elif may_have_lost(play, step) and (regret.best.solves or not is_good(regret.chosen, regret)):
            yield at(step, "weak_move", beside_best(play, regret))


def may_have_lost(play: Play, step: Step) -> bool:
    """Whether a step lost the last known solution or, where there was no search, belongs to a failure."""
    return step.slot == play.search.slot if play.search else not play.success


def unheeded_tools(play: Play) -> Iterator[Finding]:
    """Finds proposals that went against what a tool had shown."""
    for step in play.steps[: len(play.steps) - play.success]:
        if step.proposal is not None and (tool := _refuting_tool(play, step)):
            evidence = f"{tool} had refuted {play.describe(step.proposal)}, and it was submitted all the same"
            yield at(step, "committed_refuted_move", evidence)
    for step, regret in zip(play.steps, play.regret, strict=False):
        if step.proposal is not None and regret.best_shown and _clearly_better(play, regret.best_shown, regret):
            shown = f"a tool had shown {_name(play, regret.best_shown)}, which {effect(regret.best_shown, regret)}"
            yield at(step, "ignored_better_move", f"{shown}; {_instead(play, step, regret)}")


def tool_habits(play: Play) -> Iterator[Finding]:
    """Finds roles that called tools past their limit, or never called them and lost a slot."""
    for index, turn in enumerate(play.turns):
        if refused := [fault for fault in turn.faults if fault.kind == "tool_limit"]:
            evidence = f"{refused[0].detail}, and it asked for {len(refused)} more"
            yield _in_turn(play, index, "tool_loop_exhausted", evidence)
    idle = {turn.role: turn.tools_held for turn in play.turns if turn.tools_held}
    for turn in play.turns:
        if turn.tool_uses:
            idle.pop(turn.role, None)
    for step, regret in zip(play.steps, play.regret, strict=False):
        lost = is_wasted(regret.chosen, regret) or (may_have_lost(play, step) and not is_good(regret.chosen, regret))
        if step.role in idle and step.proposal is not None and lost:
            held = f"it held {', '.join(idle.pop(step.role))} and never called one"
            yield at(step, "never_checked", f"{held}; {_instead(play, step, regret)}")


def handovers(play: Play) -> Iterator[Finding]:
    """Finds good proposals lost, and bad ones passed, between turns.

    A review is a turn whose answer has a `decision` of COMMIT or REVISE.
    """
    turns_at: dict[int, list[tuple[int, Turn]]] = {}
    for index, turn in enumerate(play.turns):
        turns_at.setdefault(turn.slot, []).append((index, turn))
    for step, regret in zip(play.steps, play.regret, strict=False):
        sent_back: list[Offer] = []
        revised_at = -1
        for index, turn in turns_at.get(step.slot, ()):
            decision = (turn.answer or {}).get("decision")
            if not (earlier := [offer for offer in regret.offers if offer.turn < index]):
                continue
            offer = earlier[-1]
            revised_at = index if decision == "REVISE" else revised_at
            result = effect(offer, regret, made=decision == "COMMIT")
            said = f"the {offer.role}'s proposal ({_name(play, offer)}), which {result}"
            if decision == "REVISE" and _deserved_a_slot(play, offer, regret):
                sent_back.append(offer)
                evidence = f"it sent back {said}; {_instead(play, step, regret)}"
                yield _in_turn(play, index, "rejected_good_move", evidence)
            elif decision == "COMMIT" and is_wasted(offer, regret) and (regret.measure != "success" or not offer.legal):
                # Whether a one-slot answer is right depends on a label, which a reviewer never sees.
                yield _in_turn(play, index, "passed_bad_move", f"it committed {said}")
        dropped = [
            offer
            for offer in regret.offers
            if all(offer.proposal != each.proposal for each in sent_back)
            and not (offer.role == step.role and offer.turn < revised_at)  # it was told to propose something else
            and _clearly_better(play, offer, regret)
        ]
        if dropped and step.proposal is not None:
            yield _passed_over(play, step, regret, max(dropped, key=lambda offer: (offer.solves, offer.gain)))


def _passed_over(play: Play, step: Step, regret: Regret, better: Offer) -> Finding:
    """The finding for a better proposal that was dropped. After a vote it blames all who backed the worse."""
    evidence = f"the {better.role}'s proposal ({_name(play, better)}) {effect(better, regret)}"
    if len(backers := turns_for(step, play.turns)) < 2:
        return at(step, "overrode_better_proposal", f"{evidence}; {_instead(play, step, regret)}")
    roles = {play.turns[index].role for index in backers}
    return Finding(
        mode="outvoted_better_proposal",
        role=roles.pop() if len(roles) == 1 else None,
        slot=step.slot,
        turns=backers,
        evidence=f"{evidence}; {len(backers)} of {len(regret.offers)} turns backed {_chosen(play, regret)}",
    )


RULES: tuple[Rule, ...] = (cut_short, refused_steps, slips, poor_moves, unheeded_tools, tool_habits, handovers)


def at(step: Step, mode: str, evidence: str) -> Finding:
    """A finding against a step. It blames the turns that produced the step's proposal."""
    return Finding(mode=mode, role=step.role, slot=step.slot, evidence=evidence)


def _in_turn(play: Play, index: int, mode: str, evidence: str) -> Finding:
    turn = play.turns[index]
    return Finding(mode=mode, role=turn.role, slot=turn.slot, turns=[index], evidence=evidence)


def _starts_winning_plan(play: Play, move: Move, regret: Regret) -> bool:
    return bool(play.search and play.search.slot == regret.slot and play.search.plan[0] == move.proposal)


def _deserved_a_slot(play: Play, move: Move, regret: Regret) -> bool:
    return (is_good(move, regret) or _starts_winning_plan(play, move, regret)) and _clearly_better(play, move, regret)


def _clearly_better(play: Play, move: Move, regret: Regret) -> bool:
    """Whether a move clearly beats the submitted one."""
    if regret.chosen.solves or not move.legal or move.proposal == regret.chosen.proposal:
        return False
    if move.solves or _starts_winning_plan(play, move, regret):
        return True
    margin = max(regret.noise, CLEARLY_BETTER_SHARE * regret.best.gain)
    return move.gain > regret.noise and move.gain > regret.chosen.gain + margin


def _refuting_tool(play: Play, step: Step) -> str | None:
    behind = (play.turns[index] for index in turns_behind(step, play.turns))
    uses = (use for turn in behind if turn.slot == step.slot for use in turn.tool_uses)
    return next(
        (use.name for use in uses for each in use.shown if each.refuted and each.proposal == step.proposal), None
    )


def _offered_twice(play: Play, step: Step) -> bool:
    return sum(turn.role == step.role and turn.proposals[:1] == [step.proposal] for turn in play.turns) > 1


def _name(play: Play, move: Move) -> str:
    return play.describe(move.proposal) if move.proposal is not None else "the reply"


def _instead(play: Play, step: Step, regret: Regret) -> str:
    return f"the {step.role or 'graph'} submitted {_chosen(play, regret)}"


def _chosen(play: Play, regret: Regret) -> str:
    return f"{_name(play, regret.chosen)}, which {effect(regret.chosen, regret, made=True)}"
