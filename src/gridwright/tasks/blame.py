"""Runs the failure rules on an episode, and picks the one primary cause of a failure."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from gridwright.tasks import common_rules
from gridwright.tasks.records import Finding
from gridwright.tasks.tables import grouped
from gridwright.tasks.task_analysis import Mode, Play, TaskAnalysis

UNEXPLAINED = "unexplained"
_UNSPENT_SLOTS_LOSS = 0.5  # less than one wasted slot: a plan's bad moves say more than its shortness


def modes_of(analysis: TaskAnalysis) -> dict[str, Mode]:
    return {mode.name: mode for mode in (*common_rules.MODES, *analysis.modes)}


def explain(play: Play, analysis: TaskAnalysis) -> tuple[list[Finding], str | None]:
    """The findings by slot, each slot's root cause first, and the primary cause if the episode failed."""
    modes = modes_of(analysis)
    findings = [finding for rule in (*common_rules.RULES, *analysis.rules) for finding in rule(play)]
    replaced = {(finding.slot, name) for finding in findings for name in modes[finding.mode].replaces}
    findings = [finding for finding in findings if (finding.slot, finding.mode) not in replaced]
    findings.sort(key=lambda finding: (finding.slot, modes[finding.mode].precedence))
    if play.success:
        return findings, None
    if not (causes := [finding for finding in findings if modes[finding.mode].precedence < common_rules.HARMLESS]):
        return findings, UNEXPLAINED
    primary = _primary(play, causes, modes)
    primary.primary = True
    return findings, primary.mode


def _primary(play: Play, findings: Sequence[Finding], modes: Mapping[str, Mode]) -> Finding:
    """What cut the episode short; else the first dropping of a solution in hand; else the costliest habit."""
    for finding in findings:
        if modes[finding.mode].precedence == common_rules.ENDING:
            return finding
    roots = [at_slot[0] for at_slot in grouped(findings, lambda finding: finding.slot).values()]
    for finding in roots:
        if modes[finding.mode].precedence < common_rules.CHOICE and _had_solution_in_hand(play, finding.slot):
            return finding
    loss: dict[tuple[str, str | None], float] = defaultdict(float)
    for finding in roots:
        loss[finding.mode, finding.role] += _slots_lost(play, finding.slot)
    return max(roots, key=lambda finding: loss[finding.mode, finding.role])


def _had_solution_in_hand(play: Play, slot: int) -> bool:
    return any(
        move and move.solves for regret in play.regret[slot - 1 : slot] for move in (*regret.offers, regret.best_shown)
    )


def _slots_lost(play: Play, slot: int) -> float:
    """A step's regret in units of the best move's gain. Going backwards costs at most one more slot."""
    if slot > len(play.steps):
        return _UNSPENT_SLOTS_LOSS
    if not play.regret or (regret := play.regret[slot - 1]).best.gain <= regret.noise:
        return 1.0
    return min(regret.regret / regret.best.gain, 2.0)
