"""A run in the terminal: its closing table, its episodes and its report."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from gridwright.analysis.text import (
    cell_text,
    counted,
    dollars,
    flagged_because,
    folded,
    percent,
    status_text,
    with_interval,
)
from gridwright.cli.printing.terminal import print_table, say

if TYPE_CHECKING:
    from gridwright.analysis.report import Report
    from gridwright.analysis.statistics import Estimate, Interval
    from gridwright.analysis.success import ArmSummary
    from gridwright.store.store import EpisodeSummary

_MOST_SENTENCES = 20


def print_summary(summaries: Sequence[ArmSummary]) -> None:
    from gridwright.analysis.success import MEASURES
    from gridwright.tasks.records import UNSCORED

    say("; ".join(dict.fromkeys(each.experiment for each in summaries)))
    rates = list(dict.fromkeys(name for each in summaries for name in each.other_ranges))
    rows = [
        [
            each.label,
            f"{each.scored}/{each.planned}",
            each.to_run,
            _rate(each.success_rate, each.success_range, each.interval),
            *(_rate(each.other_rates.get(name), each.other_ranges.get(name)) for name in rates),
            dollars(each.cost_usd),
            next(iter(each.primary_causes), "-"),
        ]
        for each in summaries
    ]
    print_table(["arm", "scored", "pending", "success (95%)", *rates, "cost", "main failure"], rows)
    if any(each.per_success for each in summaries):
        say()
        rows = [[each.label, *(_estimate(each.per_success.get(name)) for name in MEASURES)] for each in summaries]
        print_table(["per success (95%)", *MEASURES.values()], rows)
    if flagged := sum(each.flagged for each in summaries):
        say(f"Success leaves out {counted(flagged, 'scored episode')} on flagged cases.")
    for status in UNSCORED:
        if count := sum(each.statuses.get(status, 0) for each in summaries):
            say(f"{count} ended in {status}, and so have no score. `gridwright show` gives each one's error.")


def _rate(rate: float | None, possible: Interval | None, interval: Interval | None = None) -> str:
    text = "-" if rate is None else percent(rate)
    if interval:
        text += " ({}-{})".format(*map(percent, interval))
    if possible and possible[0] < possible[1]:
        text += ", could be {}-{}".format(*map(percent, possible))
    return text


def _estimate(estimate: Estimate | None) -> str:
    return with_interval(estimate.value, estimate.interval) if estimate else "-"


def listed_status(episode: EpisodeSummary) -> str:
    return "removed" if episode.removed else status_text(episode.status, episode.n_steps)


def print_episodes(episodes: Sequence[EpisodeSummary], labels: Mapping[str, str]) -> None:
    from gridwright.analysis.labels import marked_case
    from gridwright.tasks.protocol import FLAGGED

    rows = [
        [each.id, marked_case(each), labels[each.arm_key], each.repeat, listed_status(each)]
        + [cell_text(value) for value in (each.n_steps, each.primary_cause)]
        + [", ".join(mode for mode in each.modes if mode != each.primary_cause)]
        for each in episodes
    ]
    print_table(["episode", "case", "arm", "repeat", "status", "steps", "primary cause", "other findings"], rows)
    for case, reason in {each.case: each.tags[FLAGGED] for each in episodes if FLAGGED in each.tags}.items():
        say(flagged_because(case, reason))
    left = Counter((it.started, it.pending_because) for it in episodes if it.pending_because and not it.removed)
    for (started, reason), count in left.most_common(5):
        say(f"{counted(count, 'episode')} {'started and left pending' if started else 'not started'}: {reason}")


def print_report(report: Report) -> None:
    print_summary(report.arms)
    _print_sentences("Paired comparisons", [each.sentence for each in report.comparisons])
    if any(each.per_success for each in report.comparisons):
        savings = [gap.sentence for gap in report.clear_savings]
        _print_sentences("Efficiency", savings or ["No difference in spending per success can be shown."])
    for table in report.tables:
        if table.rows and table.printed:
            say(f"\n{table.title}")
            print_table(list(folded(table.rows[0])), [list(folded(row).values()) for row in table.rows])
    say()
    for table in report.tables:
        if not table.rows:
            say(f"Skipped {table.name} ({table.title}): {table.why_empty}.")
    for notice in report.notices:
        say(notice)
    say(f"Wrote {report.page} and {report.figures}")


def _print_sentences(title: str, sentences: Sequence[str]) -> None:
    if sentences:
        say(f"\n{title}")
    for sentence in sentences[:_MOST_SENTENCES]:
        say(" ".join(sentence.split()))
    if len(sentences) > _MOST_SENTENCES:
        say(f"{len(sentences) - _MOST_SENTENCES} more, none clearer than these, are in the report.")
