"""A run in the terminal: its closing table, its episodes and its report."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from gridwright.analysis.text import cell_text, counted, dollars
from gridwright.cli.terminal import print_table, say

if TYPE_CHECKING:
    from gridwright.analysis.report import Report
    from gridwright.analysis.success import ArmSummary
    from gridwright.sweep.store import Listed

_MOST_SENTENCES = 20


def print_summary(summaries: Sequence[ArmSummary]) -> None:
    from gridwright.tasks.records import UNSCORED

    say("; ".join(dict.fromkeys(each.experiment for each in summaries)))
    rates = list(dict.fromkeys(name for each in summaries for name in each.other_rates))
    rows = [
        [
            each.label,
            f"{each.scored}/{each.planned}",
            each.pending,
            "-"
            if each.interval is None or each.success_rate is None
            else "{:.0%} ({:.0%}-{:.0%})".format(each.success_rate, *each.interval),
            *(f"{each.other_rates[name]:.0%}" if name in each.other_rates else "-" for name in rates),
            dollars(each.cost_usd),
            next(iter(each.primary_causes), "-"),
        ]
        for each in summaries
    ]
    print_table(["arm", "scored", "pending", "success (95%)", *rates, "cost", "main failure"], rows)
    if flagged := sum(each.flagged for each in summaries):
        say(f"Success leaves out {counted(flagged, 'scored episode')} on flagged cases.")
    for status in UNSCORED:
        if count := sum(each.statuses.get(status, 0) for each in summaries):
            say(f"{count} ended in {status}. They are not scored, and running the campaign again retries them.")


def print_episodes(episodes: Iterable[Listed], labels: Mapping[str, str]) -> None:
    rows = [
        [each.id, each.case, labels[each.arm_key], each.repeat, each.status]
        + [cell_text(value) for value in (each.n_steps, each.primary_cause)]
        + [", ".join(mode for mode in each.modes if mode != each.primary_cause)]
        for each in episodes
    ]
    print_table(["episode", "case", "arm", "repeat", "status", "steps", "primary cause", "other findings"], rows)


def print_report(report: Report) -> None:
    print_summary(report.arms)
    if report.comparisons:
        say("\nPaired comparisons")
        for each in report.comparisons[:_MOST_SENTENCES]:
            say(" ".join(each.sentence.split()))
        if len(report.comparisons) > _MOST_SENTENCES:
            say(f"{len(report.comparisons) - _MOST_SENTENCES} more, none clearer than these, are in the report.")
    for table in report.tables:
        if table.rows and table.printed:
            say(f"\n{table.title}")
            print_table(list(table.rows[0]), [[cell_text(value) for value in row.values()] for row in table.rows])
    say()
    for table in report.tables:
        if not table.rows:
            say(f"Skipped {table.name} ({table.title}): {table.why_empty}.")
    for notice in report.notices:
        say(notice)
    say(f"Wrote {report.page} and {report.figures}")
