"""The report's tables that serve every task."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean

from gridwright.analysis.comparison import Comparison
from gridwright.analysis.statistics import Tally, pass_at_k, pass_hat_k
from gridwright.analysis.success import ArmSummary, summary_of
from gridwright.sweep.store import StoredEpisode
from gridwright.tasks.protocol import FLAGGED
from gridwright.tasks.records import Finding
from gridwright.tasks.tables import Bars, HeatMap, Lines, Row, Scatter, Scored, Table, grouped
from gridwright.tasks.task_analysis import Mode

_SUCCESS, _INTERVAL = "success (%)", ("95% low", "95% high")
_MOST_K = 10


def success(summaries: Sequence[ArmSummary]) -> Table:
    caption = "{success (%):.0f}%; {scored} of {planned} scored"
    return Table(
        "success",
        "Success",
        [{"arm": each.label, **_rates(each, summaries)} for each in summaries],
        Bars("arm", _SUCCESS, interval=_INTERVAL, caption=caption) if any(each.cases for each in summaries) else None,
        note="The 95% intervals treat the repeats of a case as one cluster. Pending episodes are in no rate.",
        why_empty="no episode is planned",
    )


def cost(summaries: Sequence[ArmSummary], episodes: Sequence[Scored]) -> Table:
    column, arms = "mean cost of an episode (USD)", grouped(episodes, lambda episode: episode.arm)
    costs_usd = {arm: [each.cost_usd for each in its] for arm, its in arms.items()}
    unpriced = [arm for arm, its in costs_usd.items() if None in its]
    rows = [
        {"arm": each.label, **_counts(each), column: fmean(usd or 0.0 for usd in costs_usd[each.label])}
        | {_SUCCESS: 100 * each.success_rate}
        for each in summaries
        if each.success_rate is not None and each.label not in unpriced
    ]
    return Table(
        "cost",
        "Cost against success",
        rows,
        Scatter(column, _SUCCESS, "arm"),
        note=f"Left out, as a price is unknown: {'; '.join(unpriced)}." if unpriced else "",
        why_empty="no scored episode has a known cost",
    )


def breakdowns(summaries: Sequence[ArmSummary], arms: Mapping[str, Sequence[StoredEpisode]]) -> Iterator[Table]:
    tags = dict.fromkeys(tag for its in arms.values() for episode in its for tag in episode.tags if tag != FLAGGED)
    for tag in tags:
        rows = [
            {"arm": each.label, tag: value, **_rates(summary_of(its, each.label), summaries)}
            for each in summaries
            for value, its in sorted(_by_tag(arms[each.key], tag).items())
        ]
        varies = len(rows) > len({row["arm"] for row in rows})  # within some arm
        chart = HeatMap("arm", tag, _SUCCESS) if varies and any(each.cases for each in summaries) else None
        yield Table(f"success_by_{tag}", f"Success by {tag}", rows, chart, printed=varies)
    flagged = {(each.case, each.tags[FLAGGED]) for its in arms.values() for each in its if FLAGGED in each.tags}
    if flagged:
        rows = [{"case": case, "reason": reason} for case, reason in sorted(flagged)]
        yield Table("flagged_cases", "Flagged cases", rows, note="These are left out of the success rate.")


def reliability(summaries: Sequence[ArmSummary], tallies: Mapping[str, Mapping[str, Tally]]) -> Table:
    rows = []
    for each in summaries:
        most = max((case.n for case in tallies[each.key].values()), default=0)
        for k in sorted({*range(1, min(most, _MOST_K)), most}) if most > 1 else ():
            cases = [case for case in tallies[each.key].values() if case.n >= k]
            at_k, hat_k = (100 * fmean(chance(case, k) for case in cases) for chance in (pass_at_k, pass_hat_k))
            counts = {**_counts(each), "cases": len(cases)}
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
    rows = [
        {
            "first": each.first,
            "second": each.second,
            "differs in": each.differs_in,
            "cases": each.cases,
            "difference (points)": 100 * each.difference,
            **_bounds(each.interval),
            "p": each.p_value,
            "adjusted p": each.adjusted_p_value,
            "shown": each.significant,
        }
        for each in found
    ]
    note = "An exact test paired by case, adjusted by Holm's method. Each interval is for its own pair, unadjusted."
    return Table("comparisons", "Paired comparisons", rows, note=note, why_empty="no two arms differ in just one thing")


def primary_causes(summaries: Sequence[ArmSummary]) -> Table:
    rows = [
        {
            "arm": each.label,
            "primary cause": cause,
            "failed episodes": count,
            "share of failures (%)": 100 * count / sum(each.primary_causes.values()),
        }
        for each in summaries
        for cause, count in each.primary_causes.items()
    ]
    chart = Bars("arm", "failed episodes", "primary cause", stacked=True)
    return Table("primary_causes", "Why episodes failed", rows, chart, why_empty="no episode failed", printed=True)


def modes_by_role(episodes: Sequence[Scored], modes: Mapping[str, Mode]) -> Table:
    def role(episode: Scored, finding: Finding) -> str:
        return f"{finding.role or episode.graph}{' (no LLM)' * episode.no_llm}"

    findings = Counter((finding.mode, role(each, finding)) for each in episodes for finding in each.failure_modes)
    affected = Counter(
        key for each in episodes for key in {(finding.mode, role(each, finding)) for finding in each.failure_modes}
    )
    primary = Counter((f.mode, role(each, f)) for each in episodes for f in each.failure_modes if f.primary)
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
        note="Over all arms. A success can have findings too.",
        why_empty="no rule found a fault",
    )


def regret_by_step(episodes: Sequence[Scored]) -> Table:
    measures = Counter(regret.measure for each in episodes for regret in each.regret)
    measure = max(measures, key=measures.__getitem__, default="")
    column = f"mean regret ({measure})"
    steps = ((each.arm, regret) for each in episodes for regret in each.regret if regret.measure == measure)
    order = {arm: place for place, arm in enumerate(dict.fromkeys(each.arm for each in episodes))}
    groups = grouped(steps, lambda step: (step[0], step[1].slot))
    rows = [
        {
            "arm": arm,
            "slot": slot,
            "steps": len(its),
            "mean gain": fmean(regret.chosen.gain for _, regret in its),
            "mean best gain": fmean(regret.best.gain for _, regret in its),
            column: fmean(regret.regret for _, regret in its),
        }
        for (arm, slot), its in sorted(groups.items(), key=lambda item: (order[item[0][0]], item[0][1]))
    ]
    note = "What the best legal move would have gained, less what the chosen one did. A step that succeeds has none."
    if others := measures.total() - measures[measure]:
        note += f" {others} steps that were weighed by another measure are left out."
    return Table("regret", "Regret by step", rows, Lines("slot", column, "arm"), note, "no step has been weighed")


def _by_tag(episodes: Sequence[StoredEpisode], tag: str) -> dict[str, list[StoredEpisode]]:
    return grouped((each for each in episodes if tag in each.tags), lambda episode: episode.tags[tag])


def _counts(summary: ArmSummary) -> Row:
    return {"planned": summary.planned, "scored": summary.scored, "pending": summary.pending}


def _rates(summary: ArmSummary, peers: Sequence[ArmSummary]) -> Row:
    """With the columns that any of its peers needs."""
    others = dict.fromkeys(name for each in peers for name in each.other_rates)
    return {
        **_counts(summary),
        **({"flagged": summary.flagged} if any(each.flagged for each in peers) else {}),
        "cases": summary.cases,
        _SUCCESS: _percent(summary.success_rate),
        **_bounds(summary.interval),
        **{f"{name} (%)": _percent(summary.other_rates.get(name)) for name in others},
    }


def _bounds(interval: tuple[float, float] | None) -> Row:
    return dict(zip(_INTERVAL, map(_percent, interval or (None, None)), strict=True))


def _percent(rate: float | None) -> float | None:
    return None if rate is None else 100 * rate
