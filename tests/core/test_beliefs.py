"""Bands at any level, and the beliefs of several sequences as one."""

import numpy as np
import pytest
from scipy import stats

from signalbench.core.beliefs import FINE_LEVELS, LEVELS, Belief, Estimate, end_to_end
from signalbench.errors import InputError

ONES = np.ones((2, 1))


@pytest.mark.parametrize("level", [0.1, 0.683, 0.8, 0.95, 0.9999])
def test_a_gaussian_has_the_same_band_however_it_is_stated(level):
    exact = stats.norm(1, 2)
    lower, upper = (ONES * end for end in exact.interval(0.95))
    for belief in (
        Belief(ONES, 4 * ONES),
        Belief(ONES, covariance=4 * ONES[..., None]),
        Belief(ONES, lower=lower, upper=upper),
        Belief(ONES, quantiles=ONES[..., None] * exact.ppf(LEVELS)),
    ):
        assert np.ravel(belief[1].band(level)) == pytest.approx(exact.interval(level))


@pytest.mark.parametrize("level", [0.5, 0.683, 0.97, 0.9995])
def test_a_counts_band_is_whole_and_within_its_support(level):
    exact = stats.binom(12, 0.2)
    belief = Belief(ONES, quantiles=ONES[..., None] * exact.ppf(FINE_LEVELS)).within(0, 12)
    lower, upper = np.ravel(belief[0].band(level))
    assert 0 <= lower == int(lower) and 12 >= upper == int(upper)
    assert np.abs(np.subtract([lower, upper], exact.interval(level))).max() <= 1


@pytest.mark.parametrize("level", [0, 1, 80, np.nan, "0.8"])
def test_a_level_must_be_a_share(level):
    with pytest.raises(InputError, match="between 0 and 1"):
        Belief(ONES, ONES).band(level)


def test_a_few_lost_sequences_among_many_are_counted():
    estimates = [Estimate(Belief(ONES), unreliable="lost" * (k in (6, 70))) for k in range(100)]
    assert end_to_end(estimates).unreliable == "in 2 of 100 sequences, from number 7: lost"


def test_sequences_keep_their_own_distributions_when_joined():
    skewed = Belief(ONES, ONES, quantiles=ONES[..., None] * stats.expon.ppf(FINE_LEVELS))
    both = end_to_end([Estimate(skewed), Estimate(Belief(ONES, ONES))]).state
    expected = [stats.expon.ppf(0.1), stats.norm.ppf(0.1, 1)]
    assert both.band(0.8)[0][1:3, 0] == pytest.approx(expected)
