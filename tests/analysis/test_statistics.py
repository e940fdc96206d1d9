import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from gridwright.analysis.statistics import wilson_interval


@given(st.integers(1, 500), st.floats(0, 1))
def test_the_interval_is_scipys_wilson(n, share):
    successes = round(n * share)
    expected = binomtest(successes, n).proportion_ci(method="wilson")
    assert wilson_interval(successes / n, n) == pytest.approx(tuple(expected), abs=1e-12)
