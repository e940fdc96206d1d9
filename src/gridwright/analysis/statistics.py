"""Estimates and tests that count cases, not episodes, as the repeats of a case are not independent.

Nor are cases that pose one problem. Where a function takes `clusters`, that names each case's cluster, in the order of
the cases. Without it, each case is a cluster of its own.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cache
from statistics import NormalDist, fmean
from typing import NamedTuple

Interval = tuple[float, float]
Clusters = Sequence[Hashable] | None

_Z_95 = NormalDist().inv_cdf(0.975)
_FINEST_LATTICE = 360  # bounds the work of the exact test; finer differences are rounded to it
_FEWEST_CLUSTERS = 5  # with fewer, an interval of spending can span six powers of ten
_ROUNDING = 1e-12  # a smaller relative difference is only floating-point error


class Tally(NamedTuple):
    """One case's scored episodes."""

    hits: int
    n: int

    @property
    def rate(self) -> float:
        return self.hits / self.n


@dataclass(frozen=True)
class Estimate:
    value: float
    interval: Interval | None  # 95%; None if the data cannot give one


def wilson_interval(rate: float, n: float) -> Interval:
    spread = _Z_95**2 / n
    centre = (rate + spread / 2) / (1 + spread)
    half = math.sqrt(rate * (1 - rate) * spread + spread**2 / 4) / (1 + spread)
    return min(max(centre - half, 0.0), rate), max(min(centre + half, 1.0), rate)


def mean_rate(cases: Sequence[Tally]) -> float:
    """The rate in which each case weighs the same, however many repeats it has."""
    return fmean(case.rate for case in cases)


def clustered_interval(cases: Sequence[Tally], clusters: Clusters = None) -> Interval:
    """Wilson's 95% interval for `mean_rate`, at the effective sample size.

    With one episode a case and one case a cluster, that size is the number of cases.
    """
    rate, sizes = mean_rate(cases), _by_cluster([1] * len(cases), clusters)
    if_clusters_agree = len(cases) ** 2 / sum(size**2 for size in sizes)
    if_independent = len(cases) ** 2 / sum(1 / case.n for case in cases)
    if if_independent == if_clusters_agree or len(sizes) == 1 or rate in (0, 1):
        return wilson_interval(rate, if_clusters_agree)
    variance = sum(each**2 for each in _by_cluster([case.rate - rate for case in cases], clusters)) / len(cases) ** 2
    effective = min(rate * (1 - rate) / variance, if_independent) if variance else if_independent
    # The variance is itself estimated from the clusters, which Student's t allows for.
    return wilson_interval(rate, max(effective * (_Z_95 / _t_95(len(sizes) - 1)) ** 2, if_clusters_agree))


def per_success(spent: Sequence[float], cases: Sequence[Tally], clusters: Clusters = None) -> Estimate | None:
    """What is spent on all episodes, failures too, for each success. `spent` is each case's mean. None with no success.

    The interval joins Student's for the spending and Wilson's for the rate, on a log scale, by the method of variance
    estimates recovery. So it allows for failures even where none has been seen yet.
    """
    mean, rate = fmean(spent), mean_rate(cases)
    if not rate:
        return None
    value, spending = mean / rate, _by_cluster([each - mean for each in spent], clusters)
    if mean <= 0 or len(spending) < _FEWEST_CLUSTERS:
        return Estimate(value, None if mean else (0.0, 0.0))
    correlation = _correlation(spending, _by_cluster([case.rate - rate for case in cases], clusters))
    half = _t_95(len(spending) - 1) * _standard_error(spending, len(cases)) / mean
    above, below = (
        math.sqrt(max(half**2 + gap**2 - 2 * correlation * half * gap, 0.0))
        for gap in (abs(math.log(bound / rate)) for bound in clustered_interval(cases, clusters))
    )
    return Estimate(value, (value * math.exp(-below), value * math.exp(above)))


def paired_per_success(
    spent: Sequence[tuple[float, float]], pairs: Sequence[tuple[Tally, Tally]], clusters: Clusters = None
) -> tuple[Estimate, float] | None:
    """The first arm's `per_success` less the second's, and its two-sided p-value. None unless both have a success.

    The test is Student's, paired by case, and the interval Fieller's: the differences that the test would accept.
    If every episode succeeds, they are the plain paired t-test and its interval.
    """
    from scipy.special import stdtr

    (mean_a, mean_b), (rate_a, rate_b) = map(fmean, zip(*spent, strict=True)), map(mean_rate, zip(*pairs, strict=True))
    if not rate_a or not rate_b:
        return None
    # The difference, mean_a / rate_a - mean_b / rate_b, is top / bottom. Each case pulls on both.
    top, bottom, top_pulls, bottom_pulls = mean_a * rate_b - mean_b * rate_a, rate_a * rate_b, [], []
    for (spent_a, spent_b), (a, b) in zip(spent, pairs, strict=True):
        top_pulls.append(spent_a * rate_b + mean_a * b.rate - spent_b * rate_a - mean_b * a.rate - 2 * top)
        bottom_pulls.append(a.rate * rate_b + rate_a * b.rate - 2 * bottom)
    tops, bottoms = _by_cluster(top_pulls, clusters), _by_cluster(bottom_pulls, clusters)
    error, rounding = _standard_error(tops, len(pairs)), _ROUNDING * max(mean_a, mean_b)
    least_p = 0.5 ** (len(tops) - 1)  # no exact test could give less, however well a few clusters happen to agree
    if error <= rounding:
        return (Estimate(top / bottom, None), least_p) if abs(top) > rounding else (Estimate(0.0, None), 1.0)
    p_value = max(2 * float(stdtr(len(tops) - 1, -abs(top) / error)), least_p)

    # The interval's ends solve square * d^2 - 2 * linear * d + constant = 0. With few successes it has no ends.
    t_95 = _t_95(len(tops) - 1)
    bottom_error = _standard_error(bottoms, len(pairs))
    square, constant = bottom**2 - (t_95 * bottom_error) ** 2, top**2 - (t_95 * error) ** 2
    linear = top * bottom - t_95**2 * error * bottom_error * _correlation(tops, bottoms)
    root = math.sqrt(max(linear**2 - square * constant, 0.0))
    return Estimate(top / bottom, ((linear - root) / square, (linear + root) / square) if square > 0 else None), p_value


def pass_at_k(case: Tally, k: int) -> float:
    """The chance that at least one of k of its episodes, drawn without replacement, is a success."""
    return 1 - math.comb(case.n - case.hits, k) / math.comb(case.n, k)


def pass_hat_k(case: Tally, k: int) -> float:
    """The chance that k of a case's episodes, drawn without replacement, are all successes."""
    return math.comb(case.hits, k) / math.comb(case.n, k)


def mean_interval(differences: Sequence[float], clusters: Clusters = None) -> Interval | None:
    """Student's 95% interval for a mean difference of rates. None if the differences show no spread."""
    mean = fmean(differences)
    residuals = _by_cluster([each - mean for each in differences], clusters)
    if (error := _standard_error(residuals, len(differences))) <= _ROUNDING:
        return None
    half = _t_95(len(residuals) - 1) * error
    return max(mean - half, -1.0), min(mean + half, 1.0)


def paired_p_value(pairs: Sequence[tuple[Tally, Tally]], clusters: Clusters = None) -> float:
    """The exact two-sided test that flips the sign of each cluster's difference. Without repeats, it is McNemar's."""
    import numpy as np

    lattice = min(math.lcm(*(case.n for pair in pairs for case in pair)), _FINEST_LATTICE)
    differences = [round(lattice * each) for each in _by_cluster([a.rate - b.rate for a, b in pairs], clusters)]
    chances = np.ones(1)  # of each possible sum of the differences that come out positive
    for size, count in Counter(abs(each) for each in differences if each).items():
        heads = np.arange(1, count + 1)
        binomial = np.exp(np.r_[0, np.log((count + 1 - heads) / heads).cumsum()] - count * math.log(2))
        spread = np.zeros(len(chances) + size * count)
        for positives, chance in enumerate(binomial):
            spread[size * positives : size * positives + len(chances)] += chance * chances
        chances = spread
    smaller_side = min(sum(each for each in differences if each > 0), -sum(each for each in differences if each < 0))
    return min(2 * float(chances[: smaller_side + 1].sum()), 1.0)


def holm(p_values: Sequence[float]) -> list[float]:
    """P-values adjusted by Holm's method, which bounds the chance of any false claim among them all."""
    adjusted, highest = list(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        adjusted[index] = highest = max(highest, min((len(p_values) - rank) * p_values[index], 1.0))
    return adjusted


def _by_cluster(values: Sequence[float], clusters: Clusters) -> Sequence[float]:
    """The sum of the values in each cluster."""
    if clusters is None:
        return values
    sums: dict[Hashable, float] = defaultdict(float)
    for cluster, value in zip(clusters, values, strict=True):
        sums[cluster] += value
    return list(sums.values())


def _standard_error(residuals: Sequence[float], n_cases: int) -> float:
    """Of a mean over cases, from each cluster's summed residual. One cluster shows no spread."""
    n = len(residuals)
    return math.hypot(*residuals) * math.sqrt(n / (n - 1)) / n_cases if n > 1 else 0.0


def _correlation(residuals: Sequence[float], others: Sequence[float]) -> float:
    """Zero if either shows no spread."""
    norms = math.hypot(*residuals) * math.hypot(*others)
    return sum(a * b for a, b in zip(residuals, others, strict=True)) / norms if norms else 0.0


@cache
def _t_95(degrees_of_freedom: int) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(degrees_of_freedom, 0.975))
