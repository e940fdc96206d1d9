"""Gathers what a report says of one or more runs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from gridwright.analysis import common_tables
from gridwright.analysis.comparison import Comparison, compare, refuse_mixed_stamps
from gridwright.analysis.labels import label_arms
from gridwright.analysis.success import ArmSummary, summary_of, tallies
from gridwright.analysis.text import counted
from gridwright.episode.records import Outcome
from gridwright.sweep.store import Store, StoredEpisode
from gridwright.tasks.blame import modes_of
from gridwright.tasks.tables import Scored, Table, grouped
from gridwright.tasks.task_analysis import Mode, analysis_of


@dataclass(frozen=True)
class Report:
    folder: Path  # the first run's
    runs: Sequence[str]
    arms: Sequence[ArmSummary]
    comparisons: Sequence[Comparison]
    tables: Sequence[Table]  # those with no rows are skipped
    modes: Sequence[Mode]  # those that were found
    notices: Sequence[str]

    @property
    def page(self) -> Path:
        return self.folder / "report.html"

    @property
    def figures(self) -> Path:
        return self.folder / "figures"

    def as_json(self) -> dict[str, Any]:
        return {
            "page": self.page,
            "figures": self.figures,
            "arms": self.arms,
            "comparisons": self.comparisons,
            "tables": {table.name: table.rows for table in self.tables if table.rows},
            "skipped": {table.name: table.why_empty for table in self.tables if not table.rows},
            "notices": self.notices,
        }


def gather(stores: Sequence[Store]) -> Report:
    """Episodes of one arm in several runs count as further repeats."""
    refuse_mixed_stamps({str(store.folder): list(store.arms().values()) for store in stores})
    arms = grouped((each for store in stores for each in store.episodes(turns=False)), lambda each: each.arm_key)
    labels = label_arms({key: its[0].arm for key, its in arms.items()})
    summaries = [summary_of(its, labels[key]) for key, its in arms.items()]
    cases = {key: tallies(its) for key, its in arms.items()}
    comparisons = compare(summaries, cases)

    done = [(each, each.outcome) for its in arms.values() for each in its if each.outcome and each.scored]
    by_task = {
        task: [_scored(episode, outcome, labels[episode.arm_key]) for episode, outcome in its]
        for task, its in grouped(done, lambda pair: pair[0].arm.task).items()
    }
    scored = [each for its in by_task.values() for each in its]
    modes = {name: mode for task in by_task for name, mode in modes_of(analysis_of(task)).items()}
    tables = [
        common_tables.success(summaries),
        common_tables.comparisons(comparisons),
        common_tables.primary_causes(summaries),
        common_tables.modes_by_role(scored, modes),
        common_tables.regret_by_step(scored),
        common_tables.cost(summaries, scored),
        common_tables.reliability(summaries, cases),
        *common_tables.breakdowns(summaries, arms),
        *(
            replace(table, name=f"{task}_{table.name}") if len(by_task) > 1 else table
            for task, its in by_task.items()
            for table in analysis_of(task).tables(its)
        ),
    ]
    found = {finding.mode for each in scored for finding in each.failure_modes}
    notices = []
    if unreviewed := sum(bool(outcome.review_error) for _, outcome in done):
        notices.append(f"The review of {counted(unreviewed, 'episode')} failed. `report --recompute` tries again.")
    return Report(
        folder=stores[0].folder,
        runs=[store.folder.resolve().name for store in stores],
        arms=summaries,
        comparisons=comparisons,
        tables=tables,
        modes=[mode for name, mode in modes.items() if name in found],
        notices=notices,
    )


def _scored(episode: StoredEpisode, outcome: Outcome, label: str) -> Scored:
    arm = episode.arm
    return Scored(
        arm=label,
        graph=arm.graph,
        model=arm.model,
        tools=arm.tools,
        prompt=arm.prompt,
        no_llm=arm.no_llm,
        case=episode.case,
        tags=episode.tags,
        status=outcome.status,
        success=outcome.success,
        slots=outcome.slots,
        steps=outcome.steps,
        regret=outcome.regret,
        failure_modes=outcome.failure_modes,
        primary_cause=outcome.primary_cause,
        n_model_calls=outcome.n_model_calls,
        cost_usd=outcome.cost_usd,
        result=outcome.result,
    )
