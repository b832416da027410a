"""Each metric against its definition."""

import numpy as np
import pytest
from scipy import integrate, stats

from signalbench.core.beliefs import LEVELS, Belief
from signalbench.evaluation import metrics

TRUTH = np.array([[-3.0], [0.4], [1.0], [2.5], [9.0]])


def integrated(distribution):
    """The CRPS of each true value: the squared distance between two distribution functions."""
    return [
        integrate.quad(lambda x: distribution.cdf(x) ** 2, -60, y)[0]
        + integrate.quad(lambda x: distribution.sf(x) ** 2, y, 60)[0]
        for y in TRUTH.ravel()
    ]


def test_crps_of_a_gaussian_however_it_is_stated():
    distribution, mean = stats.norm(1, 2), np.ones_like(TRUTH)
    lower, upper = (mean * end for end in distribution.interval(0.95))
    beliefs = {
        1e-7: Belief(mean, 4 * mean),
        2e-3: Belief(mean, quantiles=mean[..., None] * distribution.ppf(LEVELS)),
        3e-3: Belief(mean, lower=lower, upper=upper),
    }
    exact = integrated(distribution)
    for tolerance, belief in beliefs.items():
        assert metrics.crps(TRUTH, belief).ravel() == pytest.approx(exact, rel=tolerance)


def test_crps_follows_skewed_quantiles_rather_than_the_variance():
    distribution, ones = stats.gamma(2), np.ones_like(TRUTH)
    belief = Belief(2 * ones, 2 * ones, quantiles=ones[..., None] * distribution.ppf(LEVELS))
    assert metrics.crps(TRUTH, belief).ravel() == pytest.approx(integrated(distribution), rel=0.03)


@pytest.mark.parametrize("variance", [None, np.zeros_like(TRUTH)])
@np.errstate(all="ignore")
def test_crps_of_a_point_is_its_absolute_error(variance):
    found = metrics.crps(TRUTH, Belief(np.ones_like(TRUTH), variance))
    assert found == pytest.approx(np.abs(TRUTH - 1))


def test_nees_uses_the_covariance_where_there_is_one():
    covariance, errors = np.array([[2, 1.9], [1.9, 2]]), np.array([[1.0, -1], [1, 1], [np.nan, 3]])
    belief = Belief(np.zeros((3, 2)), np.full((3, 2), 2.0))
    assert metrics.nees(errors, belief)[:, 0] == pytest.approx([1, 1, 9])
    full = Belief(belief.mean, belief.variance, covariance=np.tile(covariance, (3, 1, 1)))
    assert metrics.nees(errors, full)[:, 0] == pytest.approx([2 / 0.1, 2 / 3.9, 9])


def test_nees_passes_over_a_component_that_is_known_exactly():
    belief = Belief(np.zeros((1, 2)), covariance=np.diag([4.0, 0])[None])
    assert metrics.nees(np.array([[2.0, 0]]), belief)[0, 0] == pytest.approx(1)
