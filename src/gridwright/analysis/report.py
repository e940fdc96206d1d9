"""Gathers what a report says of one or more runs."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from math import fsum
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import Field, TypeAdapter

from gridwright.analysis import common_tables
from gridwright.analysis.comparison import Comparison, SpendingGap, check_poolable, compare
from gridwright.analysis.labels import label_arms, labels_in
from gridwright.analysis.success import ArmSummary, EpisodeFigures, case_results, count_replaced, summary_of
from gridwright.analysis.text import counted, left_out
from gridwright.store.records import Arm
from gridwright.store.store import EpisodeSummary, Store, StoredEpisode
from gridwright.tasks.blame import modes_of
from gridwright.tasks.records import Finding, Regret, Step
from gridwright.tasks.tables import Scored, Table
from gridwright.tasks.task_analysis import Mode, analysis_of

_REPLACED = "-replaced"  # after an arm's key
_LISTS: dict[str, TypeAdapter[Any]] = {
    "steps": TypeAdapter(list[Step]),
    "regret": TypeAdapter(list[Regret]),
    "failure_modes": TypeAdapter(list[Finding]),
}
_OUTCOMES = """
SELECT case_digest, json_remove(outcome, '$.steps', '$.regret', '$.failure_modes'),
    json_extract(outcome, '$.steps'), json_extract(outcome, '$.regret'), json_extract(outcome, '$.failure_modes')
FROM cells LEFT JOIN outcomes ON cell = id ORDER BY cells.rowid
"""


@dataclass(frozen=True)
class Report:
    """What `report` returns.

    Attributes:
        folder: The first run's folder.
        runs: The runs' names.
        arms: Each arm's counts, success rate and spending.
        comparisons: One for every two arms that differ in just one thing, the clearest difference first.
        tables: The tables behind the figures.
        modes: The failure modes that were found.
        notices: Anything that the reader should be told.
        page: The path of `report.html`.
        figures: The folder of charts and CSV files.
        listings: Each run's episodes, for the page's links.
    """

    folder: Path
    runs: Sequence[str]
    arms: Sequence[ArmSummary]
    comparisons: Sequence[Comparison]
    tables: Sequence[Table]
    modes: Sequence[Mode]
    notices: Sequence[str]
    page: Path
    figures: Path
    listings: Mapping[Path, Sequence[EpisodeSummary]] = field(repr=False)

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
    played: dict[str, _Played] = {}
    listings = {store.folder: _read(store, replaced, played) for store in stores}
    labels = label_arms({key: its.arm for key, its in played.items()}, [key for key in played if _REPLACED in key])
    counts = {key: its.planned for key, its in played.items()}
    summaries = [summary_of(its, labels[key]) for key, its in counts.items()]
    cases = {key: case_results(its) for key, its in counts.items()}
    comparisons = compare(summaries, cases)

    by_task: dict[str, list[Scored]] = {}
    for key, (arm, _, scored) in played.items():
        for each in scored:
            each.arm = labels[key]
            by_task.setdefault(arm.task, []).append(each)
    sound = [each for its in by_task.values() for each in its if not each.flagged]
    modes = {name: mode for task in by_task for name, mode in modes_of(analysis_of(task)).items()}
    by_role = common_tables.modes_by_role(sound, modes)
    tables = [
        common_tables.success(summaries),
        common_tables.comparisons(comparisons),
        common_tables.efficiency_comparisons(comparisons),
        common_tables.primary_causes(summaries),
        by_role,
        common_tables.regret_by_step(sound),
        common_tables.cost(summaries, cases),
        common_tables.reliability(summaries, cases),
        *common_tables.breakdowns(summaries, counts),
        common_tables.failed_episodes(by_task),
    ]
    for task, its in by_task.items():
        for table in analysis_of(task).tables(its):
            name = f"{task}_{table.name}" if len(by_task) > 1 else table.name
            tables.append(common_tables.with_unscored(replace(table, name=name), summaries))
    found = {row["mode"] for row in by_role.rows}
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
    if not replaced and (hidden := sum(map(count_replaced, listings.values()))):
        notices.append(left_out(hidden))
    for store in stores if replaced else ():
        names = labels_in(store)
        notices += [f"{names[key]}: {'; '.join(changes)}" for key, changes in store.replacements().items() if changes]
    if unreviewed := sum(bool(each.review_error) for its in by_task.values() for each in its):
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
        listings=listings,
    )


class _Packed(Scored):
    """Keeps an outcome's long lists as JSON, and parses one whenever it is read. That takes a fifth of the memory."""

    lists_json: dict[str, str] = Field(repr=False, exclude=True)

    def __getattr__(self, name: str) -> Any:
        if name not in _LISTS:
            raise AttributeError(f"an episode has no {name!r}")
        text = self.lists_json[name]
        # Pydantic's parser is the quicker, but refuses half a surrogate pair, which a model can write.
        return _LISTS[name].validate_python(json.loads(text)) if "\\ud" in text else _LISTS[name].validate_json(text)

    def model_dump(self, **options: Any) -> dict[str, Any]:
        return Scored(**vars(self), **{name: getattr(self, name) for name in _LISTS}).model_dump(**options)


class _Played(NamedTuple):
    """One arm's episodes, from all the runs."""

    arm: Arm
    planned: list[EpisodeFigures]
    scored: list[Scored]


def _read(store: Store, replaced: bool, played: dict[str, _Played]) -> list[EpisodeSummary]:
    """Adds a run's episodes to `played`, by arm key, and gives the run's listing."""
    with store.db:
        store.db.execute("BEGIN")  # so that every query sees the same moment of a running sweep
        arms, listing = store.arms(), store.listing()
        for each, (case_digest, rest_json, *lists_json) in zip(listing, store.db.execute(_OUTCOMES), strict=True):
            if each.replaced and not (replaced and rest_json):  # one that was never run never will be
                continue
            # Replaced episodes get rows of their own, even where the arm lives on and only their cases were edited.
            key, arm = each.arm_key + _REPLACED * each.replaced, arms[each.arm_key]
            outcome = _packed(each, arm, rest_json, lists_json) if rest_json else None
            episode = StoredEpisode(
                each.id,
                key,
                arm,
                each.case,
                each.repeat,
                each.tags,
                outcome,
                started=each.started,
                case_digest=case_digest,
                removed=each.removed,
            )
            its = played.setdefault(key, _Played(arm, [], []))
            its.planned.append(EpisodeFigures.of(episode, each.n_steps))
            if outcome and episode.scored:
                its.scored.append(outcome)
    return listing


def _packed(episode: EpisodeSummary, arm: Arm, rest_json: str, lists_json: Sequence[str]) -> _Packed:
    """Its `arm` is left empty, since labels are chosen once all the arms are known."""
    fields = json.loads(rest_json) | {
        "steps": [],
        "turns": [],
        "lists_json": dict(zip(_LISTS, lists_json, strict=True)),
    }
    fields |= {name: getattr(arm, name) for name in ("graph", "model", "tools", "prompt", "no_llm")}
    packed = _Packed(**fields, id=episode.id, arm="", case=episode.case, repeat=episode.repeat, tags=episode.tags)
    for name in _LISTS:
        del vars(packed)[name]  # so that reading it comes to `__getattr__`
    return packed
