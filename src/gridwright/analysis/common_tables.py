"""The report's tables that serve every task. In all of them each case weighs the same."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from gridwright.analysis.comparison import Comparison
from gridwright.analysis.labels import NO_LLM
from gridwright.analysis.statistics import Interval, pass_at_k, pass_hat_k
from gridwright.analysis.success import MEASURES, ArmSummary, EpisodeFigures, Results, summary_of
from gridwright.analysis.text import BOUNDS
from gridwright.analysis.trace import described, turn_numbers
from gridwright.store.records import Arm
from gridwright.tasks.common_rules import NO_PLAN_FOUND
from gridwright.tasks.protocol import FLAGGED
from gridwright.tasks.records import Finding
from gridwright.tasks.tables import CLUSTER, Bars, HeatMap, Lines, Row, RowOf, Scatter, Scored, Table, grouped
from gridwright.tasks.task_analysis import Mode

_SUCCESS, _RANGE = "success (%)", ("lowest possible (%)", "highest possible (%)")
_UNBEATEN = "unbeaten on cost and success"
_MOST_K = 10
_MOST_VALUES = 50  # of a tag. One with more, such as a seed, would be a smear in a chart and flood the terminal
_SAME_DIGITS = 12  # figures that agree this far differ only by rounding


def success(summaries: Sequence[ArmSummary]) -> Table:
    caption = "{success (%)}%; {scored} of {planned} scored"
    note = (
        "Each case weighs the same, and the 95% intervals treat its repeats as one cluster. "
        "A figure per success counts what was spent on the failures too."
    )
    if any(each.unscored for each in summaries):
        caption += "\ncould be {lowest possible (%)}% to {highest possible (%)}%"
        note += " The lowest and highest possible rates take every unscored episode as a failure, then as a success."
    return Table(
        "success",
        "Success",
        [{"arm": each.label, **_rates(each, summaries)} for each in summaries],
        Bars("arm", _SUCCESS, interval=BOUNDS, caption=caption) if any(each.cases for each in summaries) else None,
        note=note,
        why_empty="no episode is planned",
    )


def cost(summaries: Sequence[ArmSummary], results: Results) -> Table:
    column, points, unpriced = "mean cost of an episode (USD)", [], []
    for each in summaries:
        cases = results[each.key].values()
        if not all("cost_usd" in case.spent for case in cases):
            unpriced.append(each.label)
        elif each.success_rate is not None:
            points.append((each, fmean(case.spent["cost_usd"] for case in cases), each.success_rate))

    def is_beaten(arm: ArmSummary, cost_usd: float) -> bool:
        """Whether another arm beats this one, however the unscored episodes of either end."""
        margins = (
            (round(cost_usd - its_cost_usd, _SAME_DIGITS), round(its_range[0] - arm.success_range[1], _SAME_DIGITS))
            for rival, its_cost_usd, _ in points
            if rival.experiment == arm.experiment and (its_range := rival.success_range) and arm.success_range
        )
        return any(min(margin) >= 0 and max(margin) > 0 for margin in margins)

    rows = [
        {"arm": each.label, **_counts(each, summaries), column: cost_usd, _SUCCESS: 100 * rate}
        | {**_possible(each, summaries), _UNBEATEN: not is_beaten(each, cost_usd), **_per_success(each)}
        for each, cost_usd, rate in points
    ]
    note = "An arm is beaten if another on the same corpus and goal is better in cost or success, and worse in neither."
    if unpriced:
        note += f" Left out, as a price is unknown: {'; '.join(unpriced)}."
    chart = Scatter(column, _SUCCESS, "arm", ringed=_UNBEATEN)
    return Table("cost", "Cost against success", rows, chart, note, "no scored episode has a known cost")


def breakdowns(summaries: Sequence[ArmSummary], arms: Mapping[str, Sequence[EpisodeFigures]]) -> Iterator[Table]:
    tags = dict.fromkeys(tag for its in arms.values() for episode in its for tag in episode.tags)
    for tag in (tag for tag in tags if tag not in (FLAGGED, CLUSTER)):
        column = f"{tag} (tag)" if tag == "arm" or tag in _rates(summaries[0], summaries) else tag
        rows = [
            {"arm": each.label, column: value, **_rates(summary_of(its, each.label), summaries)}
            for each in summaries
            for value, its in _by_tag(arms[each.key], tag)
        ]
        varies = len(rows) > len({row["arm"] for row in rows})  # within some arm
        n_values = len({row[column] for row in rows})
        shown = varies and n_values <= _MOST_VALUES
        chart = HeatMap("arm", column, _SUCCESS) if shown and any(each.cases for each in summaries) else None
        note = f"This tag has {n_values:,} values, which are too many to draw." * (n_values > _MOST_VALUES)
        yield Table(f"success_by_{tag}", f"Success by {tag}", rows, chart, note, printed=shown)
    flagged = {(each.case[0], each.tags[FLAGGED]) for its in arms.values() for each in its if FLAGGED in each.tags}
    if flagged:
        rows = [{"case": case, "reason": reason} for case, reason in sorted(flagged, key=lambda it: _in_order(it[0]))]
        note = "These cases are faulty. They are left out of success, spending, causes, failure modes and regret."
        yield Table("flagged_cases", "Flagged cases", rows, note=note)


def reliability(summaries: Sequence[ArmSummary], results: Results) -> Table:
    rows = []
    for each in summaries:
        tallies = [case.tally for case in results[each.key].values()]
        most = max((case.n for case in tallies), default=0)
        for k in sorted({*range(1, min(most, _MOST_K)), most}) if most > 1 else ():
            cases = [case for case in tallies if case.n >= k]
            at_k, hat_k = (100 * fmean(chance(case, k) for case in cases) for chance in (pass_at_k, pass_hat_k))
            counts = {**_counts(each, summaries), "cases": len(cases)}
            rows.append({"arm": each.label, "k": k, **counts, "pass@k (%)": at_k, "pass^k (%)": hat_k})
    return Table(
        "reliability",
        "Reliability over repeats",
        rows,
        Lines("k", "pass^k (%)", "arm"),
        note="pass@k: at least one of k tries succeeds. pass^k: all k do. A case counts if it has k scored repeats.",
        why_empty="no case has two scored repeats",
        printed=True,
    )


def comparisons(found: Sequence[Comparison]) -> Table:
    unsettled = any(each.unscored for each in found)
    rows = [
        {
            **_pair(each),
            "difference (points)": 100 * each.difference,
            **_bounds(each.interval),
            "p": each.p_value,
            "adjusted p": each.adjusted_p_value,
            "shown": each.significant,
            **({"unscored": each.unscored} if unsettled else {}),
        }
        for each in found
    ]
    note = "An exact test paired by case, adjusted by Holm's method. Each interval is for its own pair, unadjusted."
    return Table("comparisons", "Paired comparisons", rows, note=note, why_empty="no two arms differ in just one thing")


def efficiency_comparisons(found: Sequence[Comparison]) -> Table:
    unsettled = any(each.unscored for each in found)
    rows = [
        {
            **_pair(each),
            "measure": f"{MEASURES[name]} per success",
            "difference": gap.difference,
            **dict(zip(BOUNDS, gap.interval or (None, None), strict=True)),
            "p": gap.p_value,
            "adjusted p": gap.adjusted_p_value,
            "shown": gap.significant,
            **({"unscored": each.unscored} if unsettled else {}),
        }
        for each in found
        for name, gap in each.per_success.items()
    ]
    return Table(
        "efficiency_comparisons",
        "Paired comparisons of efficiency",
        rows,
        note="The first arm's figure less the second's. Student's test paired by case, adjusted by Holm's method.",
        why_empty="no two compared arms both have a success",
    )


def primary_causes(summaries: Sequence[ArmSummary]) -> Table:
    rows = [
        {
            "arm": each.label,
            "primary cause": cause,
            "failed episodes": count,
            "share of failures (%)": 100 * each.cause_shares[cause],
        }
        for each in summaries
        for cause, count in each.primary_causes.items()
    ]
    chart = Bars("arm", "failed episodes", "primary cause", stacked=True)
    return Table("primary_causes", "Why episodes failed", rows, chart, why_empty="no episode failed", printed=True)


def failed_episodes(by_task: Mapping[str, Sequence[Scored]]) -> Table:
    rows = []
    for task, episodes in by_task.items():
        for each in (each for each in episodes if each.primary_cause):
            cause = next((finding for finding in each.failure_modes if finding.primary), None)
            rows.append(
                {"episode": each.id, "arm": each.arm, "case": each.case, "repeat": each.repeat}
                | {"flagged": each.tags.get(FLAGGED), "primary cause": each.primary_cause}
                | {name: getattr(cause, name, None) for name in ("slot", "role")}
                | {"turns": cause and turn_numbers(cause), "evidence": cause and cause.evidence}
                | {"winning plan": cause and _winning_plan(cause, task)}
            )
    note = "A winning plan succeeds when it is played in place of the episode's own moves, from the slot named."
    return Table("failed_episodes", "Each failure and its cause", rows, note=note, why_empty="no episode failed")


def _winning_plan(cause: Finding, task: str) -> str:
    return "; ".join(f"slot {slot}: {described(move, task)}" for slot, move in enumerate(cause.plan, cause.slot))


def blamed(mode: str, role: str | None, arm: Arm | Scored) -> str:
    """Who a finding is put down to: its role, or else the whole graph."""
    return "nobody" if mode == NO_PLAN_FOUND else f"{role or arm.graph}{f' {NO_LLM}' * arm.no_llm}"


def modes_by_role(episodes: Sequence[Scored], modes: Mapping[str, Mode]) -> Table:
    findings, affected, primary = (Counter[tuple[str, str]]() for _ in range(3))
    for each in episodes:
        if found := [((it.mode, blamed(it.mode, it.role, each)), it.primary) for it in each.failure_modes]:
            findings.update(key for key, _ in found)
            affected.update({key for key, _ in found})
            primary.update(key for key, is_primary in found if is_primary)
    rows = [
        {
            "mode": mode,
            "role": name,
            "episodes": count,
            "findings": findings[mode, name],
            "primary cause of": primary[mode, name],
            "MAST": modes[mode].mast if mode in modes else None,
        }
        for (mode, name), count in sorted(affected.items(), key=lambda item: (-item[1], item[0]))
    ]
    return Table(
        "failure_modes",
        "Failure modes by role",
        rows,
        HeatMap("mode", "role", "episodes"),
        note="Over all arms, without the flagged cases. A success can have findings too.",
        why_empty="no rule found a fault",
    )


def regret_by_step(episodes: Sequence[Scored]) -> Table:
    """Mean regret by arm and slot. Measures cannot be averaged together, so each has its own column."""
    gains, measures = _gains_by_step(episodes), Counter[str]()
    for steps in gains.values():
        for (_, measure), cases in steps.items():
            measures[measure] += sum(case.n for case in cases.values())
    columns = {measure: f"mean regret ({measure})" for measure, _ in measures.most_common()}
    rows = []
    for arm, steps in gains.items():
        for slot, measure in sorted(steps):
            sums = steps[slot, measure].values()
            gain, best_gain, regret = map(fmean, zip(*(case.means() for case in sums), strict=True))
            rows.append(
                {"arm": arm, "slot": slot, "steps": sum(case.n for case in sums)}
                | {"mean gain": gain, "mean best gain": best_gain}
                | {column: regret if name == measure else None for name, column in columns.items()}
                | {"measure": measure}
            )
    note = "What the best legal move would have gained, less what the chosen one did. A step that succeeds has none."
    first, *others = columns.values() or [""]
    return Table(
        "regret", "Regret by step", rows, Lines("slot", first, "arm", others), note, "no step has been weighed"
    )


def with_unscored(table: Table, summaries: Sequence[ArmSummary]) -> Table:
    """Adds a column with each arm's unscored episodes, if any, since a task's table leaves them out."""
    unscored = {each.label: each.unscored for each in summaries}
    if not any(unscored.get(row.get("arm", "")) for row in table.rows):
        return table
    rows = [{**row, "unscored": unscored.get(row.get("arm", ""))} for row in table.rows]
    kept = [
        RowOf(old.episodes, new, **old.columns) if isinstance(old, RowOf) else new
        for old, new in zip(table.rows, rows, strict=True)
    ]
    return replace(table, rows=kept)


def _pair(comparison: Comparison) -> Row:
    names = {"first": comparison.first, "second": comparison.second}
    return {**names, "differs in": comparison.differs_in, "cases": comparison.cases}


@dataclass(slots=True)
class _Gains:
    """Sums over one case's repeats of a step."""

    n: int = 0
    chosen: float = 0.0
    best: float = 0.0
    regret: float = 0.0

    def means(self) -> tuple[float, float, float]:
        return self.chosen / self.n, self.best / self.n, self.regret / self.n


def _gains_by_step(episodes: Sequence[Scored]) -> Mapping[str, Mapping[tuple[int, str], Mapping[str, _Gains]]]:
    """By arm, then by slot and measure, then by case."""
    gains: dict[str, dict[tuple[int, str], dict[str, _Gains]]] = {}
    for each in episodes:
        steps = gains.setdefault(each.arm, defaultdict(lambda: defaultdict(_Gains)))
        for step in each.regret:
            sums = steps[step.slot, step.measure][each.case]
            sums.n += 1
            sums.chosen += step.chosen.gain
            sums.best += step.best.gain
            sums.regret += step.regret
    return gains


def _by_tag(episodes: Sequence[EpisodeFigures], tag: str) -> list[tuple[str, list[EpisodeFigures]]]:
    groups = grouped((each for each in episodes if tag in each.tags), lambda episode: episode.tags[tag])
    return sorted(groups.items(), key=lambda group: _in_order(group[0]))


def _in_order(name: object) -> str:
    """A sort key that puts 2 before 10."""
    return re.sub(r"(?<![.\d])\d+", lambda digits: digits[0].zfill(12), str(name))


def _rates(summary: ArmSummary, peers: Sequence[ArmSummary]) -> Row:
    """An arm's counts and rates as a row. It has every column that any of `peers` needs, so that rows match."""
    row = {**_counts(summary, peers), "cases": summary.cases, _SUCCESS: _percent(summary.success_rate)}
    row |= {**_bounds(summary.interval), **_possible(summary, peers)}
    for name in dict.fromkeys(name for each in peers for name in each.other_ranges):
        row[f"{name} (%)"] = _percent(summary.other_rates.get(name))
        if any(each.unscored for each in peers):
            row |= _bounds(summary.other_ranges.get(name), [f"{name}, {end}" for end in _RANGE])
    return {**row, **_per_success(summary)}


def _counts(summary: ArmSummary, peers: Sequence[ArmSummary]) -> Row:
    rare = [name for name in ("crashed", "removed", "unscored", "flagged") if any(getattr(it, name) for it in peers)]
    usual = {"planned": summary.planned, "scored": summary.scored, "pending": summary.to_run}
    return usual | {name: getattr(summary, name) for name in rare}


def _possible(summary: ArmSummary, peers: Sequence[ArmSummary]) -> Row:
    return _bounds(summary.success_range, _RANGE) if any(each.unscored for each in peers) else {}


def _per_success(summary: ArmSummary) -> Row:
    row: dict[str, float | None] = {}
    for name, unit in MEASURES.items():
        column, estimate = f"{unit} per success", summary.per_success.get(name)
        row[column] = estimate.value if estimate else None
        ends = (estimate and estimate.interval) or (None, None)
        row |= {f"{column}, {bound}": end for bound, end in zip(BOUNDS, ends, strict=True)}
    return row


def _bounds(interval: Interval | None, columns: Sequence[str] = BOUNDS) -> Row:
    return dict(zip(columns, map(_percent, interval or (None, None)), strict=True))


def _percent(rate: float | None) -> float | None:
    return None if rate is None else 100 * rate
