"""Each metric against its definition."""

import numpy as np
import pytest
from scipy import integrate, stats

from signalbench.core.beliefs import FINE_LEVELS, LEVELS, Belief
from signalbench.measures import metrics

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


def test_a_covariance_alone_gets_every_score():
    covariance = np.tile([[2.0, 1], [1, 3]], (5, 1, 1))
    truth, alone = np.hstack([TRUTH, -TRUTH]), Belief(np.zeros((5, 2)), covariance=covariance)
    both = Belief(alone.mean, np.tile([2.0, 3], (5, 1)), covariance=covariance)
    for metric in metrics.METRICS.values():
        np.testing.assert_array_equal(metric.values(truth, alone), metric.values(truth, both))


def described(distribution, count):
    ones = np.ones((count, 1))
    quantiles = ones[..., None] * distribution.ppf(FINE_LEVELS)
    return Belief(distribution.mean() * ones, distribution.var() * ones, quantiles=quantiles)


@pytest.mark.parametrize(
    "distribution",
    [stats.norm(3, 2), stats.t(2.5), stats.gamma(1.5), stats.poisson(0.3), stats.poisson(400)],
    ids=lambda one: one.dist.name,
)
def test_the_log_score_is_that_of_the_methods_own_distribution(distribution):
    truth = distribution.rvs((20_000, 1), random_state=0).astype(float)
    exact = getattr(distribution, "logpmf", None) or distribution.logpdf
    found = metrics.log_density(truth, described(distribution, len(truth)))
    assert found.mean() == pytest.approx(exact(truth).mean(), abs=0.01)


def test_a_value_far_beyond_the_quantiles_has_a_finite_log_score():
    for distribution in (stats.norm(), stats.bernoulli(1e-5)):
        found = metrics.log_density(np.array([[1.0], [300]]), described(distribution, 2))
        assert -60 < found[1, 0] < found[0, 0] < 0


def test_crps_of_a_count_and_of_a_bounded_gaussian():
    counts, values = stats.poisson(1.5), np.arange(40)
    truth = np.array([[0.0], [2], [7]])
    exact = ((counts.cdf(values) - (values >= truth)) ** 2).sum(axis=1)
    found = metrics.crps(truth, described(counts, 3)).ravel()
    assert found == pytest.approx(exact, abs=0.05)  # the spacing of the levels
    bounded = Belief(np.zeros((1, 1)), np.ones((1, 1))).within(low=0)
    exact = integrate.quad(lambda x: stats.norm.sf(x) ** 2, 0, 10)[0]
    assert metrics.crps(np.zeros((1, 1)), bounded)[0, 0] == pytest.approx(exact, rel=0.01)
