"""Each arm's success rate, with its counts, an interval and the usual causes of its failures."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from gridwright.analysis.labels import label_arms
from gridwright.analysis.statistics import Tally, clustered_interval
from gridwright.episode.records import Arm, Outcome
from gridwright.sweep.store import StoredEpisode
from gridwright.tasks.protocol import FLAGGED
from gridwright.tasks.tables import grouped
from gridwright.tasks.task_analysis import analysis_of


@dataclass(frozen=True)
class ArmSummary:
    key: str
    label: str
    arm: Arm
    planned: int
    scored: int
    pending: int
    flagged: int  # scored, but on faulty cases, and so left out of the success rate
    cases: int  # behind the success rate
    successes: int
    success_rate: float | None
    interval: tuple[float, float] | None  # 95%
    other_rates: dict[str, float]
    statuses: dict[str, int]
    primary_causes: dict[str, int]  # the commonest first
    cost_usd: float | None  # of all that was run, scored or not

    @property
    def experiment(self) -> str:
        options = (f"{name} {value}" for name, value in self.arm.options.items())
        return ", ".join([f"{self.arm.task} on {self.arm.data}", *options])


def summarise(episodes: Iterable[StoredEpisode]) -> list[ArmSummary]:
    # Without their bulk, so that memory stays small however long the episodes were.
    arms = grouped((episode.in_brief() for episode in episodes), lambda episode: episode.arm_key)
    labels = label_arms({key: its[0].arm for key, its in arms.items()})
    return [summary_of(its, labels[key]) for key, its in arms.items()]


def summary_of(episodes: Sequence[StoredEpisode], label: str) -> ArmSummary:
    """Of some episodes of one arm."""
    arm, run = episodes[0].arm, [each.outcome for each in episodes if each.outcome]
    scored, sound = _outcomes(episodes, with_flagged=True), _outcomes(episodes, with_flagged=False)
    cases = list(tallies(episodes).values())
    successes = sum(case.hits for case in cases)
    costs_usd = [outcome.cost_usd for outcome in run]
    return ArmSummary(
        key=episodes[0].arm_key,
        label=label,
        arm=arm,
        planned=len(episodes),
        scored=len(scored),
        pending=len(episodes) - len(scored),
        flagged=len(scored) - len(sound),
        cases=len(cases),
        successes=successes,
        success_rate=successes / len(sound) if sound else None,
        interval=clustered_interval(cases) if cases else None,
        other_rates={
            rate.name: sum(bool(outcome.result.get(rate.name)) for outcome in counted) / len(counted)
            for rate in analysis_of(arm.task).rates
            if (counted := scored if rate.counts_flagged else sound)
        },
        statuses=dict(Counter(outcome.status for outcome in run)),
        primary_causes=dict(Counter(each.primary_cause for each in sound if each.primary_cause).most_common()),
        cost_usd=None if None in costs_usd else sum(filter(None, costs_usd), 0.0),
    )


def tallies(episodes: Iterable[StoredEpisode]) -> dict[str, Tally]:
    """By case, for one arm."""
    cases = grouped(episodes, lambda episode: episode.case)
    return {
        case: Tally(sum(outcome.success for outcome in sound), len(sound))
        for case, its in cases.items()
        if (sound := _outcomes(its, with_flagged=False))
    }


def _outcomes(episodes: Iterable[StoredEpisode], *, with_flagged: bool) -> list[Outcome]:
    return [
        each.outcome for each in episodes if each.outcome and each.scored and (with_flagged or FLAGGED not in each.tags)
    ]
