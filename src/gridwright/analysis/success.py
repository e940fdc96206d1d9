"""Each arm's success rate, with its counts and an interval."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import NormalDist

from gridwright.episode.records import Arm
from gridwright.sweep.store import StoredEpisode

_Z_95 = NormalDist().inv_cdf(0.975)
OTHER_RATES = ("stable", "secure")


@dataclass
class ArmSummary:
    key: str
    arm: Arm
    planned: int = 0
    scored: int = 0
    pending: int = 0
    successes: int = 0
    success_rate: float | None = None
    interval: tuple[float, float] | None = None  # 95%
    other_rates: dict[str, float] = field(default_factory=dict)
    statuses: dict[str, int] = field(default_factory=dict)
    cost_usd: float | None = 0.0


def wilson_interval(rate: float, n: float) -> tuple[float, float]:
    spread = _Z_95**2 / n
    centre = (rate + spread / 2) / (1 + spread)
    half = math.sqrt(rate * (1 - rate) * spread + spread**2 / 4) / (1 + spread)
    return max(centre - half, 0.0), min(centre + half, 1.0)


def summarise(episodes: Iterable[StoredEpisode]) -> list[ArmSummary]:
    summaries: dict[str, ArmSummary] = {}
    cases: dict[str, set[str]] = defaultdict(set)
    hits: dict[str, Counter[str]] = defaultdict(Counter)
    for episode in episodes:
        key = episode.arm_key
        summary = summaries.setdefault(key, ArmSummary(key, episode.arm))
        summary.planned += 1
        if (outcome := episode.outcome) is None:
            continue
        summary.statuses[outcome.status] = summary.statuses.get(outcome.status, 0) + 1
        costs = summary.cost_usd, outcome.cost_usd
        summary.cost_usd = None if None in costs else sum(filter(None, costs))
        if episode.scored:
            summary.scored += 1
            summary.successes += outcome.success
            cases[key].add(episode.case)
            hits[key].update({name: int(outcome.result[name]) for name in OTHER_RATES if name in outcome.result})
    for key, summary in summaries.items():
        summary.pending = summary.planned - summary.scored
        if summary.scored:
            summary.success_rate = summary.successes / summary.scored
            # Repeats of a case are not independent, so the interval counts cases.
            summary.interval = wilson_interval(summary.success_rate, len(cases[key]))
            summary.other_rates = {name: count / summary.scored for name, count in hits[key].items()}
    return list(summaries.values())
