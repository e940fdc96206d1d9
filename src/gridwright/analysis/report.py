"""Gathers what a report says of one or more runs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from math import fsum
from pathlib import Path
from typing import Any

from gridwright.analysis import common_tables
from gridwright.analysis.comparison import Comparison, SpendingGap, check_poolable, compare
from gridwright.analysis.labels import label_arms, labels_in
from gridwright.analysis.success import ArmSummary, EpisodeFigures, case_results, count_replaced, summary_of
from gridwright.analysis.text import counted, left_out
from gridwright.store.store import EpisodeSummary, Store, StoredEpisode
from gridwright.tasks.blame import modes_of
from gridwright.tasks.records import Outcome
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
    page: Path
    figures: Path
    listings: Mapping[Path, Sequence[EpisodeSummary]] = field(repr=False)  # by run, for the page's links

    @property
    def cost_usd(self) -> float | None:
        """Of all its episodes, scored or not. None if a price is unknown."""
        costs = [each.cost_usd for each in self.arms]
        return None if None in costs else fsum(filter(None, costs))

    @property
    def clear_savings(self) -> list[SpendingGap]:
        """The differences in spending per success that can be shown, clearest first."""
        gaps = (gap for each in self.comparisons for gap in each.per_success.values() if gap.significant)
        return sorted(gaps, key=lambda gap: gap.p_value)

    def as_json(self) -> dict[str, Any]:
        return {
            "page": self.page,
            "figures": self.figures,
            "cost_usd": self.cost_usd,
            "arms": self.arms,
            "comparisons": self.comparisons,
            "tables": {table.name: table.rows for table in self.tables if table.rows},
            "skipped": {table.name: table.why_empty for table in self.tables if not table.rows},
            "notices": self.notices,
        }


def gather(stores: Sequence[Store], *, replaced: bool = False) -> Report:
    """Episodes of one arm in several runs count as further repeats. `replaced` adds those that an edit replaced."""
    for pair in combinations(stores, 2):
        check_poolable(*pair)
    arms = grouped((each for store in stores for each in _episodes(store, replaced)), lambda each: each.arm_key)
    labels = label_arms({key: its[0].arm for key, its in arms.items()}, [key for key in arms if arms[key][0].replaced])
    counts = {key: [EpisodeFigures.of(each) for each in its] for key, its in arms.items()}
    summaries = [summary_of(its, labels[key]) for key, its in counts.items()]
    cases = {key: case_results(its) for key, its in counts.items()}
    comparisons = compare(summaries, cases)

    done = [(each, each.outcome) for its in arms.values() for each in its if each.outcome and each.scored]
    by_task = {
        task: [_scored(episode, outcome, labels[episode.arm_key]) for episode, outcome in its]
        for task, its in grouped(done, lambda pair: pair[0].arm.task).items()
    }
    sound = [each for its in by_task.values() for each in its if not each.flagged]
    modes = {name: mode for task in by_task for name, mode in modes_of(analysis_of(task)).items()}
    tables = [
        common_tables.success(summaries),
        common_tables.comparisons(comparisons),
        common_tables.efficiency_comparisons(comparisons),
        common_tables.primary_causes(summaries),
        common_tables.modes_by_role(sound, modes),
        common_tables.regret_by_step(sound),
        common_tables.cost(summaries, cases),
        common_tables.reliability(summaries, cases),
        *common_tables.breakdowns(summaries, counts),
        common_tables.failed_episodes([episode for episode, _ in done], labels),
    ]
    for task, its in by_task.items():
        for table in analysis_of(task).tables(its):
            name = f"{task}_{table.name}" if len(by_task) > 1 else table.name
            tables.append(common_tables.with_unscored(replace(table, name=name), summaries))
    found = {finding.mode for each in sound for finding in each.failure_modes}
    notices = []
    if crashed := sum(each.crashed for each in summaries):
        notices.append(f"{counted(crashed, 'episode')} crashed, in a tool or the harness. Resume the run to try again.")
    if removed := [each for each in summaries if each.removed]:
        notices.append(
            f"{counted(sum(each.removed for each in removed), 'episode')} with no score left the plan, "
            f"and will not be run: {'; '.join(each.label for each in removed)}."
        )
    if unscored := sum(each.unscored for each in summaries):
        notices.append(
            f"No figure is final, with {counted(unscored, 'started episode')} not yet scored. "
            "The tables of success give the range that each rate could take."
        )
    if not replaced and (hidden := sum(count_replaced(store.listing()) for store in stores)):
        notices.append(left_out(hidden))
    for store in stores if replaced else ():
        names = labels_in(store)
        notices += [f"{names[key]}: {'; '.join(changes)}" for key, changes in store.replacements().items() if changes]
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
        page=stores[0].folder / "report.html",
        figures=stores[0].folder / "figures",
        listings={store.folder: store.listing(replaced=replaced) for store in stores},
    )


def _episodes(store: Store, replaced: bool) -> Iterator[StoredEpisode]:
    """Replaced episodes get rows of their own, even where the arm lives on and only their cases were edited."""
    for each in store.episodes(turns=False, replaced=replaced):
        if not each.replaced:
            yield each
        elif each.outcome:  # one that was never run never will be, so it is not pending
            yield replace(each, arm_key=f"{each.arm_key}-replaced")


def _scored(episode: StoredEpisode, outcome: Outcome, label: str) -> Scored:
    parts = {name: getattr(episode.arm, name) for name in ("graph", "model", "tools", "prompt", "no_llm")}
    return Scored.model_construct(
        **vars(outcome), **parts, id=episode.id, arm=label, case=episode.case, tags=episode.tags
    )
