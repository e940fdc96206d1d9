from itertools import combinations
from statistics import fmean

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest, permutation_test, t, ttest_1samp
from statsmodels.api import OLS
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.multitest import multipletests

from gridwright.analysis.statistics import (
    Tally,
    clustered_interval,
    holm,
    mean_interval,
    paired_p_value,
    pass_at_k,
    pass_hat_k,
    wilson_interval,
)

TALLIES = st.integers(1, 5).flatmap(lambda n: st.builds(Tally, st.integers(0, n), st.just(n)))


@given(st.integers(1, 500), st.floats(0, 1))
def test_without_repeats_the_interval_is_scipys_wilson(n, share):
    successes = round(n * share)
    cases = [Tally(int(place < successes), 1) for place in range(n)]
    assert clustered_interval(cases) == pytest.approx(tuple(binomtest(successes, n).proportion_ci(method="wilson")))


def test_repeats_that_always_agree_add_nothing():
    once = [Tally(1, 1)] * 30 + [Tally(0, 1)] * 16
    assert clustered_interval([Tally(5 * hits, 5) for hits, _ in once]) == pytest.approx(clustered_interval(once))


def test_the_effective_size_follows_statsmodels_cluster_robust_variance():
    rng = np.random.default_rng(1)
    cases = [Tally(int(rng.binomial(n, rng.beta(2, 2))), int(n)) for n in rng.integers(3, 7, 60)]
    successes = np.concatenate([np.arange(n) < hits for hits, n in cases]).astype(float)
    clusters = {"groups": np.repeat(np.arange(60), [n for _, n in cases]), "use_correction": False}
    fit = OLS(successes, np.ones_like(successes)).fit(cov_type="cluster", cov_kwds=clusters)
    rate = fit.params[0]
    effective = rate * (1 - rate) / fit.bse[0] ** 2 * (1.959964 / t.ppf(0.975, 59)) ** 2
    assert 60 < effective < len(successes)
    assert clustered_interval(cases) == pytest.approx(wilson_interval(rate, effective), abs=1e-6)


@given(st.lists(TALLIES, min_size=1, max_size=30))
def test_an_interval_holds_its_rate_and_is_never_narrower_than_if_episodes_were_independent(cases):
    hits, n = map(sum, zip(*cases, strict=True))
    (low, high), independent = clustered_interval(cases), binomtest(hits, n).proportion_ci(method="wilson")
    assert 0 <= low <= hits / n <= high <= 1
    assert low <= independent.low + 1e-9 and high >= independent.high - 1e-9


@pytest.mark.parametrize(
    ("n_cases", "repeats", "rate", "correlation"),
    [(46, 3, 0.5, 0.5), (46, 5, 0.8, 0.7), (46, 10, 0.3, 0.2), (20, 5, 0.6, 0.4), (124, 3, 0.9, 0.5)],
)
def test_intervals_cover_about_95_percent_of_the_time_with_clustered_repeats(n_cases, repeats, rate, correlation):
    rng, size = np.random.default_rng(7), 1 / correlation - 1
    trials = rng.binomial(repeats, rng.beta(rate * size, (1 - rate) * size, (2000, n_cases))).tolist()

    def coverage(interval):
        return fmean(low <= rate <= high for low, high in map(interval, trials))

    clustered = coverage(lambda trial: clustered_interval([Tally(hits, repeats) for hits in trial]))
    naive = coverage(lambda trial: wilson_interval(sum(trial) / (n_cases * repeats), n_cases * repeats))
    print(f"clustered {clustered:.1%}, as if independent {naive:.1%}")
    assert 0.935 <= clustered <= 0.97
    assert naive < 0.9


@given(TALLIES, st.integers(1, 5))
def test_pass_at_k_and_pass_hat_k_count_the_draws(case, k):
    k = min(k, case.n)
    draws = list(combinations([place < case.hits for place in range(case.n)], k))
    assert (pass_at_k(case, k), pass_hat_k(case, k)) == pytest.approx((fmean(map(any, draws)), fmean(map(all, draws))))


@given(st.integers(0, 1500), st.integers(0, 1500), st.integers(1, 9))
def test_without_repeats_the_paired_test_is_mcnemars(only_first, only_second, both):
    won, lost = Tally(1, 1), Tally(0, 1)
    pairs = [(won, lost)] * only_first + [(lost, won)] * only_second + [(won, won)] * both
    expected = mcnemar([[both, only_first], [only_second, 0]], exact=True).pvalue
    assert paired_p_value(pairs) == pytest.approx(expected, rel=1e-6, abs=1e-250)


@given(st.lists(st.tuples(TALLIES, TALLIES), min_size=2, max_size=9))
def test_with_repeats_it_is_scipys_exact_permutation_test(pairs):
    sixtieths = np.array([60 * a.hits // a.n - 60 * b.hits // b.n for a, b in pairs])
    expected = permutation_test((sixtieths,), np.sum, permutation_type="samples", n_resamples=np.inf)
    assert paired_p_value(pairs) == pytest.approx(expected.pvalue)


def test_the_interval_of_a_difference_is_students():
    differences = [0, 0, 1 / 3, -1 / 3, 1, 2 / 3, 0, 1 / 3]
    assert mean_interval(differences) == pytest.approx(tuple(ttest_1samp(differences, 0).confidence_interval()))
    assert mean_interval([0.0] * 46) is None


@pytest.mark.parametrize("seed", range(4))
def test_the_correction_is_statsmodels_holm(seed):
    p_values = (np.random.default_rng(seed).random(12) ** 4).round(3).tolist()
    assert holm(p_values) == pytest.approx(multipletests(p_values, method="holm")[1].tolist())
