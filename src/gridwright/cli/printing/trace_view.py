"""One episode in the terminal: its trace so far, its answer beside the reference, and why it failed."""

from __future__ import annotations

import textwrap
from typing import TYPE_CHECKING

from gridwright.analysis.text import counted, dollars, flagged_because, status_text
from gridwright.cli.printing.terminal import print_table, say

if TYPE_CHECKING:
    from collections.abc import Iterable

    from gridwright.analysis.trace import Node, Said
    from gridwright.api.show import Trace
    from gridwright.tasks.records import Finding, Outcome
    from gridwright.tasks.task_analysis import Exhibit

_BRIEF_CHARS = 400


def print_trace(trace: Trace, *, full: bool) -> None:
    from gridwright.analysis.labels import marked_case
    from gridwright.analysis.trace import arrange, usage
    from gridwright.analysis.unfinished import progress
    from gridwright.tasks.protocol import FLAGGED

    episode, outcome, nodes = trace.episode, trace.episode.outcome, arrange(trace.spans)
    say(f"Episode {episode.id}: {marked_case(episode)}, repeat {episode.repeat}, {trace.label}")
    if FLAGGED in episode.tags:
        say(flagged_because(episode.case, episode.tags[FLAGGED]))
    if outcome:
        _print_summary(outcome)
    elif trace.unfinished:
        say(trace.unfinished.why)
        _print_said(trace.unfinished.replies, "", full=full)
        if nodes:
            say(f"So far: {progress(nodes)}; cost {dollars(usage(nodes)[2])}")
    say()
    for node in nodes:
        print_span(node, full=full)
    if outcome:
        if outcome.ending:
            say(f"Ended: {outcome.ending}")
        _print_review(outcome, episode.arm.task)


def _print_summary(outcome: Outcome) -> None:
    say(
        f"{status_text(outcome.status, outcome.slots)} after {counted(len(outcome.steps), 'step')},"
        f" {counted(outcome.n_model_calls, 'model call')} and {counted(outcome.n_tool_calls, 'tool call')};"
        f" cost {dollars(outcome.cost_usd)}"
    )
    say(", ".join(f"{name} {value}" for name, value in outcome.result.items() if not isinstance(value, dict | list)))
    if outcome.review_error:
        say(outcome.review_error)


def print_span(node: Node, *, full: bool) -> None:
    indent = "  " * node.depth
    remarks = ", ".join([f"turn {node.turn}"] * bool(node.turn) + node.remarks)
    say(f"{indent}{'' if node.depth else f'[{node.slot}] '}{node.span.name} ({remarks})")
    is_named = node.operation == "execute_tool"
    _print_said([said._replace(tool="") if is_named else said for said in node.said], indent, full=full)


def _print_said(said: Iterable[Said], indent: str, *, full: bool) -> None:
    for kind, text, tool in said:
        if full or kind not in ("system", "tools", "prompt"):
            shown = text if full or len(text) <= _BRIEF_CHARS else f"{text[:_BRIEF_CHARS]}... (--full shows all)"
            label = f"result of {tool}:" if kind == "result" and tool else f"{kind}: {tool}".strip()
            say(textwrap.indent(f"{label} {shown}", f"{indent}  | ", lambda _: True))


def _print_review(outcome: Outcome, task: str) -> None:
    from gridwright.analysis.trace import exhibits, weighed
    from gridwright.tasks.task_analysis import gain_text

    rows = [
        [
            regret.slot,
            who,
            proposal,
            f"{gain_text(move.gain)} {regret.measure}{', solves' * move.solves}" if move.legal else "-",
            gain_text(regret.regret).lstrip("+") if submitted else "",
        ]
        for regret in outcome.regret
        for who, proposal, move, submitted in weighed(regret, task)
    ]
    if rows:
        say()
        print_table(["slot", "whose", "move", "gain", "regret"], rows)
    if outcome.failure_modes:
        say("\nFindings")
        for finding in outcome.failure_modes:
            say(f"  {_worded(finding)}")
    if outcome.primary_cause:
        primary = next((each for each in outcome.failure_modes if each.primary), None)
        say(f"\nPrimary cause: {_worded(primary) if primary else outcome.primary_cause}")
    for exhibit in exhibits(outcome, task):
        _print_exhibit(exhibit)


def _print_exhibit(exhibit: Exhibit) -> None:
    say(f"\n{exhibit.title}")
    if any("\n" in cell for row in exhibit.rows for cell in row):
        for row in exhibit.rows:
            for heading, cell in zip(exhibit.headings, row, strict=True):
                say(f"{heading}:\n{textwrap.indent(cell, '  | ', lambda _: True)}")
    else:
        marks = [f"<- {exhibit.mark}" * (n in exhibit.marked) for n in range(len(exhibit.rows))]
        print_table([*exhibit.headings, ""], [[*row, mark] for row, mark in zip(exhibit.rows, marks, strict=True)])
    if exhibit.note:
        say(exhibit.note)


def _worded(finding: Finding) -> str:
    from gridwright.analysis.trace import turn_numbers

    by = f", by {finding.role}" if finding.role else ""
    turns = f" (turn{'s' * (len(finding.turns) > 1)} {turn_numbers(finding)})" if finding.turns else ""
    return " ".join(f"{finding.mode} at slot {finding.slot}{by}{turns}: {finding.evidence}".split())
