"""Estimates and tests that count cases, not episodes, as the repeats of a case are not independent."""

import math
from collections import Counter
from collections.abc import Sequence
from statistics import NormalDist, fmean, stdev
from typing import NamedTuple

_Z_95 = NormalDist().inv_cdf(0.975)
_FINEST_LATTICE = 360  # bounds the work of the exact test; finer differences are rounded to it


class Tally(NamedTuple):
    """One case's scored episodes."""

    hits: int
    n: int


def wilson_interval(rate: float, n: float) -> tuple[float, float]:
    spread = _Z_95**2 / n
    centre = (rate + spread / 2) / (1 + spread)
    half = math.sqrt(rate * (1 - rate) * spread + spread**2 / 4) / (1 + spread)
    return min(max(centre - half, 0.0), rate), max(min(centre + half, 1.0), rate)


def clustered_interval(cases: Sequence[Tally]) -> tuple[float, float]:
    """Wilson's 95% interval at the effective sample size. With one episode a case, that is the number of cases."""
    n = sum(case.n for case in cases)
    rate = sum(case.hits for case in cases) / n
    if_repeats_agree = n**2 / sum(case.n**2 for case in cases)
    if n == len(cases) or len(cases) == 1 or rate in (0, 1):
        return wilson_interval(rate, if_repeats_agree)
    variance = sum((case.hits - rate * case.n) ** 2 for case in cases) / n**2
    effective = min(rate * (1 - rate) / variance, n) if variance else n
    # The variance is itself estimated from the cases, which Student's t allows for.
    return wilson_interval(rate, max(effective * (_Z_95 / _t_95(len(cases) - 1)) ** 2, if_repeats_agree))


def pass_at_k(case: Tally, k: int) -> float:
    """The chance that at least one of k of its episodes, drawn without replacement, is a success."""
    return 1 - math.comb(case.n - case.hits, k) / math.comb(case.n, k)


def pass_hat_k(case: Tally, k: int) -> float:
    """The chance that all k are."""
    return math.comb(case.hits, k) / math.comb(case.n, k)


def mean_interval(differences: Sequence[float]) -> tuple[float, float] | None:
    """Student's 95% interval for a mean difference of rates. None if the differences show no spread."""
    if len(set(differences)) < 2:
        return None
    mean, half = fmean(differences), _t_95(len(differences) - 1) * stdev(differences) / math.sqrt(len(differences))
    return max(mean - half, -1.0), min(mean + half, 1.0)


def paired_p_value(pairs: Sequence[tuple[Tally, Tally]]) -> float:
    """The exact two-sided test that flips the sign of each case's difference. Without repeats, it is McNemar's."""
    import numpy as np

    lattice = min(math.lcm(*(case.n for pair in pairs for case in pair)), _FINEST_LATTICE)
    differences = [round(lattice * (a.hits / a.n - b.hits / b.n)) for a, b in pairs]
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
    """P-values adjusted so that the chance of any false claim among them all is held."""
    adjusted, highest = list(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        adjusted[index] = highest = max(highest, min((len(p_values) - rank) * p_values[index], 1.0))
    return adjusted


def _t_95(degrees_of_freedom: int) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(degrees_of_freedom, 0.975))
