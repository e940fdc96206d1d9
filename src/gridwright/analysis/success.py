"""Each arm's success rate and what it spends per success, with counts, intervals and the usual causes of failure.

Each case weighs the same, however often it was run. Flagged cases are counted, and left out of all else.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple, Self

from gridwright.analysis.labels import label_arms
from gridwright.analysis.statistics import Estimate, Interval, Tally, clustered_interval, mean_rate, per_success
from gridwright.store.records import Arm
from gridwright.store.store import PENDING, EpisodeSummary, StoredEpisode
from gridwright.tasks.protocol import FLAGGED
from gridwright.tasks.records import Outcome
from gridwright.tasks.tables import CLUSTER, grouped
from gridwright.tasks.task_analysis import analysis_of

# What an episode spends, and the unit by which tables name it.
MEASURES = {"moves": "moves", "tokens": "tokens", "cost_usd": "USD", "time_s": "seconds"}
CRASHES = ("TOOL_FAILURE", "HARNESS_ERROR")

CaseKey = tuple[str, str]  # a case's id and its version, so that an edited case is never taken for the old one


@dataclass(frozen=True)
class ArmSummary:
    """One arm's results. In every rate, each case has the same weight.

    Attributes:
        key: The arm's id.
        label: What tables call it.
        arm: Its graph, model, tools, prompt and settings.
        planned: The number of its episodes.
        scored: How many have a score.
        pending: How many have none, for any reason.
        crashed: Of those pending, how many ended in an error of a tool or the harness.
        removed: Of those pending, how many are no longer in the campaign.
        unscored: Of those pending, how many were started.
        flagged: Of those scored, how many were on faulty cases. They are left out of the success rate.
        cases: The number of cases behind the success rate.
        successes: The number of successes on those cases.
        success_rate: From 0 to 1, or None if nothing is scored.
        interval: Its 95% interval.
        success_range: The rate if every unscored episode fails, and if every one succeeds.
        other_rates: The task's own rates, by name.
        other_ranges: Their ranges, as in `success_range`.
        per_success: What one success takes in `moves`, `tokens`, `cost_usd` and `time_s`. Each has a `value` and an
            `interval`. One that is unknown is absent.
        statuses: The number of episodes with each status.
        primary_causes: The number of failures with each cause, the largest share first.
        cause_shares: Each cause's share of the failure rate.
        cost_usd: The cost of all its finished episodes, scored or not. None if a price is unknown.
    """

    key: str
    label: str
    arm: Arm
    planned: int
    scored: int
    pending: int
    crashed: int
    removed: int
    unscored: int
    flagged: int
    cases: int
    successes: int
    success_rate: float | None
    interval: Interval | None
    success_range: Interval | None
    other_rates: dict[str, float]
    other_ranges: dict[str, Interval]
    per_success: dict[str, Estimate]
    statuses: dict[str, int]
    primary_causes: dict[str, int]
    cause_shares: dict[str, float]
    cost_usd: float | None

    @property
    def to_run(self) -> int:
        """The episodes that tables call pending: those not scored, less the crashed and the removed."""
        return self.pending - self.crashed - self.removed

    @property
    def experiment(self) -> str:
        options = (f"{name} {value}" for name, value in self.arm.options.items())
        return ", ".join([f"{self.arm.task} on {self.arm.data}", *options])


class EpisodeFigures(NamedTuple):
    """What the statistics need of a planned episode. It stays small however long the episode was."""

    arm_key: str
    arm: Arm
    case: CaseKey
    tags: Mapping[str, str]
    started: bool
    scored: bool
    removed: bool
    status: str | None = None
    success: bool = False
    passes: Sequence[str] = ()  # the task's other rates in which it counts as a pass
    primary_cause: str | None = None
    spent: Mapping[str, float] = {}  # by the names in MEASURES; one that is unknown is absent

    @classmethod
    def of(cls, episode: StoredEpisode, n_steps: int | None = None) -> Self:
        """`n_steps`, if it is known, saves reading the steps."""
        arm, outcome = episode.arm, episode.outcome
        case = episode.case, episode.case_digest or arm.stamps.get("data", "")
        planned = episode.arm_key, arm, case, episode.tags, episode.started, episode.scored, episode.removed
        if outcome is None:
            return cls(*planned)
        passes = [rate.name for rate in analysis_of(arm.task).rates if outcome.result.get(rate.name)]
        spent = {"moves": len(outcome.steps) if n_steps is None else n_steps, **_spent(outcome, arm)}
        return cls(*planned, outcome.status, outcome.success, passes, outcome.primary_cause, spent)


class CaseResult(NamedTuple):
    """One arm's scored episodes of one case."""

    cluster: Hashable
    tally: Tally
    spent: Mapping[str, float]  # the mean of an episode, for each measure that all of them have


Results = Mapping[str, Mapping[CaseKey, CaseResult]]  # by arm key


def summarise(episodes: Iterable[StoredEpisode]) -> list[ArmSummary]:
    arms = grouped(map(EpisodeFigures.of, episodes), lambda episode: episode.arm_key)
    labels = label_arms({key: its[0].arm for key, its in arms.items()})
    return [summary_of(its, labels[key]) for key, its in arms.items()]


def summary_of(episodes: Sequence[EpisodeFigures], label: str) -> ArmSummary:
    """Summarises some or all of one arm's episodes."""
    arm, run = episodes[0].arm, [each for each in episodes if each.status]
    sound = [each for each in episodes if FLAGGED not in each.tags]
    results = case_results(episodes)
    cases, clusters = [case.tally for case in results.values()], [case.cluster for case in results.values()]
    scored, efficiency = sum(each.scored for each in episodes), {}
    for name in MEASURES:
        spent = [case.spent[name] for case in results.values() if name in case.spent]
        if 0 < len(spent) == len(cases) and (estimate := per_success(spent, cases, clusters)):
            if name == "moves" and estimate.interval:  # no success takes less than one
                estimate = Estimate(estimate.value, (max(estimate.interval[0], 1.0), estimate.interval[1]))
            efficiency[name] = estimate
    others = {
        rate.name: _rate_and_range(episodes if rate.counts_flagged else sound, rate.name)
        for rate in analysis_of(arm.task).rates
    }
    failures = [each for each in sound if each.scored and each.primary_cause]
    counts, shares = Counter(each.primary_cause for each in failures), _cause_shares(failures, results)
    return ArmSummary(
        key=episodes[0].arm_key,
        label=label,
        arm=arm,
        planned=len(episodes),
        scored=scored,
        pending=len(episodes) - scored,
        crashed=sum(each.status in CRASHES and not each.removed for each in episodes),
        removed=sum(each.removed for each in episodes),
        unscored=sum(each.started and not each.scored for each in episodes),
        flagged=scored - sum(case.n for case in cases),
        cases=len(cases),
        successes=sum(case.hits for case in cases),
        success_rate=mean_rate(cases) if cases else None,
        interval=clustered_interval(cases, clusters) if cases else None,
        success_range=_rate_and_range(sound)[1],
        other_rates={name: rate for name, (rate, _) in others.items() if rate is not None},
        other_ranges={name: possible for name, (_, possible) in others.items() if possible},
        per_success=efficiency,
        statuses=dict(Counter(each.status for each in episodes if each.status)),
        primary_causes={cause: counts[cause] for cause in shares},
        cause_shares=shares,
        cost_usd=sum((each.spent["cost_usd"] for each in run), 0.0) if _all_have(run, "cost_usd") else None,
    )


def case_results(episodes: Iterable[EpisodeFigures]) -> dict[CaseKey, CaseResult]:
    """One arm's results by case, without the flagged cases."""
    cases = grouped((each for each in episodes if each.scored and FLAGGED not in each.tags), lambda each: each.case)
    return {
        case: CaseResult(
            its[0].tags.get(CLUSTER, case),
            Tally(sum(each.success for each in its), len(its)),
            {name: fmean([each.spent[name] for each in its]) for name in MEASURES if _all_have(its, name)},
        )
        for case, its in cases.items()
    }


def count_replaced(episodes: Iterable[EpisodeSummary]) -> int:
    """How many episodes that were run have since been replaced by an edit."""
    return sum(each.replaced and each.status != PENDING for each in episodes)


def _spent(outcome: Outcome, arm: Arm) -> dict[str, float]:
    spent = {"time_s": outcome.clock_s}
    # A language model that replied used tokens. If none were counted, as for an outside agent, they are unknown.
    if outcome.tokens.total or arm.no_llm or not outcome.n_model_calls:
        spent["tokens"] = outcome.tokens.total
    if outcome.cost_usd is not None:
        spent["cost_usd"] = outcome.cost_usd
    return spent


def _all_have(episodes: Iterable[EpisodeFigures], measure: str) -> bool:
    return all(measure in each.spent for each in episodes)


def _rate_and_range(episodes: Iterable[EpisodeFigures], name: str = "") -> tuple[float | None, Interval | None]:
    """A task's rate, or else success, over scored episodes; and its range once every started episode is scored."""
    rates, lowest, highest = [], [], []
    for its in grouped((each for each in episodes if each.started), lambda episode: episode.case).values():
        verdicts = [name in each.passes if name else each.success for each in its if each.scored]
        hits, unscored = sum(verdicts), len(its) - len(verdicts)
        rates += [hits / len(verdicts)] if verdicts else []
        lowest.append(hits / len(its))
        highest.append((hits + unscored) / len(its))
    return fmean(rates) if rates else None, (fmean(lowest), fmean(highest)) if lowest else None


def _cause_shares(failures: Iterable[EpisodeFigures], results: Mapping[CaseKey, CaseResult]) -> dict[str, float]:
    """Each cause's share of the failure rate, largest first."""
    weights: dict[str, float] = defaultdict(float)
    for each in failures:
        weights[str(each.primary_cause)] += 1 / results[each.case].tally.n
    total = sum(weights.values())
    return {cause: weight / total for cause, weight in sorted(weights.items(), key=lambda item: -item[1])}
