"""Priors against SciPy, and their spelling in a study."""

import numpy as np
import pytest
from scipy import stats

import signalbench as sb
from signalbench.models.prior import as_prior

# In Python, in a study, and as SciPy's distribution of the parameter.
CASES = [
    (
        sb.InverseGamma(2, 10),
        {"inverse_gamma": {"shape": 2, "scale": 10}},
        stats.invgamma(2, 0, 10),
    ),
    (sb.Gamma(3, 0.5), {"gamma": {"shape": 3, "scale": 0.5}}, stats.gamma(3, 0, 0.5)),
    (sb.Uniform(-1, 3), {"uniform": {"low": -1, "high": 3}}, stats.uniform(-1, 4)),
    (sb.HalfNormal(2), {"half_normal": {"scale": 2}}, stats.halfnorm(0, 2)),
    (sb.HalfCauchy(2), {"half_cauchy": {"scale": 2}}, stats.halfcauchy(0, 2)),
    (sb.Normal(1, 4), {"normal": {"mean": 1, "variance": 4}}, stats.norm(1, 2)),
    (
        sb.LogNormal(1, 4),
        {"log_normal": {"mean_of_log": 1, "variance_of_log": 4}},
        stats.lognorm(2, 0, np.e),
    ),
    (
        sb.Scaled(sb.Beta(20, 1.5), shift=-1, scale=2),
        {"beta": {"a": 20, "b": 1.5}, "shift": -1, "scale": 2},
        stats.beta(20, 1.5, -1, 2),
    ),
    (
        sb.OnSquare(sb.Gamma(1.5, 2)),
        {"gamma": {"shape": 1.5, "scale": 2}, "squared": True},
        stats.chi(3),
    ),
    (
        sb.Truncated(sb.Normal(0, 1), high=-0.5),
        {"normal": {"mean": 0, "variance": 1}, "high": -0.5},
        stats.truncnorm(-np.inf, -0.5),
    ),
]


@pytest.mark.parametrize(("prior", "written", "exact"), CASES)
def test_a_prior_has_scipys_density_and_support(prior, written, exact):
    for given in map(as_prior, (prior, written)):
        assert (given.low[0], given.high[0]) == pytest.approx(exact.support())
        assert given.low[0] < given.centre[0] < given.high[0] and given.spread[0] > 0
        for value in (*exact.ppf([1e-6, 0.2, 0.5, 0.999]), -7.0, 9.0):
            assert given.log_density(value) == pytest.approx(exact.logpdf(value), abs=1e-8)


@pytest.mark.parametrize(
    ("prior", "exact", "low", "high"),
    [
        (sb.Normal(0, 1), stats.norm(), 10, np.inf),
        (sb.Normal(1e6, 1e-4), stats.norm(1e6, 0.01), 0, np.inf),
        (sb.Normal(0.5, 1e12), stats.norm(0.5, 1e6), -1, 1),
        (sb.Gamma(0.1, 1), stats.gamma(0.1), 0, 1),
        (sb.InverseGamma(0.5, 1e-9), stats.invgamma(0.5, 0, 1e-9), 1e-3, np.inf),
        (sb.HalfCauchy(3), stats.halfcauchy(0, 3), 0, 1),
    ],
)
def test_a_cut_prior_is_normalised_on_any_scale(prior, exact, low, high):
    cut = as_prior(prior).within(low, high)
    point = cut.centre[0]
    expected = exact.logpdf(point) - np.log(exact.sf(low) - exact.sf(high))
    assert cut.log_density(point) == pytest.approx(expected, abs=1e-6)


def test_a_prior_on_a_vector_may_be_correlated_or_mixed():
    covariance, point = [[2, 1], [1, 3]], [0.3, 0.9]
    joint = as_prior({"normal": {"mean": [0, 1], "covariance": covariance}})
    exact = stats.multivariate_normal([0, 1], covariance)
    assert joint.log_density(point) == pytest.approx(exact.logpdf(point))
    mixed = as_prior([sb.Normal(0, 4), {"gamma": {"shape": 2, "scale": 1}}])
    parts = [one.log_density(x) for one, x in zip(mixed.components(), point, strict=True)]
    assert parts == pytest.approx([stats.norm(0, 2).logpdf(0.3), stats.gamma(2).logpdf(0.9)])


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ({"inverse_gama": {"shape": 1, "scale": 1}}, "did you mean 'inverse_gamma'"),
        ({"gamma": {"shape": 1, "rate": 1}}, "unknown argument of gamma 'rate'"),
        ({"gamma": {"shape": 1}}, "gamma is written {shape: ..., scale: ...}"),
        ({"gamma": [1, 2]}, "gamma is written"),
        ({"gamma": {"shape": 0, "scale": 1}}, "shape must be above zero"),
        ({"gamma": {"shape": "1 + 1", "scale": 1}}, "must be a finite number"),
        ({"uniform": {"low": 0, "high": np.inf}}, "must be a finite number"),
        ({"uniform": {"low": 1, "high": 1}}, "allows no value"),
        ({"half_normal": {"scale": 1}, "high": -1}, "allows no value"),
        ({"normal": {"mean": 0, "variance": 1}, "squared": True}, "no negative value"),
        ({"half_normal": {"scale": 1}, "squared": "yes"}, "true or false"),
        ({}, "names one family"),
        (3.0, "is not a prior"),
        (sb.Poisson(2), "parameters are real numbers"),
        (sb.Normal(0, 0), "spread above zero"),
    ],
)
def test_mistakes_are_named(written, message):
    with pytest.raises(sb.InputError, match=message):
        as_prior(written)
