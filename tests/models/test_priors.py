"""Priors against SciPy, their Jacobians, and their spelling in a study."""

import numpy as np
import pytest
from scipy import integrate, stats

import signalbench as sb
from signalbench.models.priors.derived import as_prior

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


@pytest.mark.parametrize(("prior", "written", "law"), CASES)
def test_the_unconstrained_density_carries_the_prior(prior, written, distribution):
    free = np.linspace(-25, 25, 5001)
    for given in (prior, written):
        values, log_densities = np.array([as_prior(given).constrain(z) for z in free.tolist()]).T
        mass = integrate.cumulative_simpson(np.exp(log_densities), x=free, initial=0)
        total = stats.norm.cdf(-0.5) if isinstance(prior, sb.Truncated) else 1
        assert mass[-1] == pytest.approx(total, abs=1e-6)
        below = mass / total if values[2501] > values[2500] else 1 - mass / total
        inside = np.isfinite(log_densities)
        np.testing.assert_allclose(below[inside], distribution.cdf(values[inside]), atol=1e-6)


@pytest.mark.parametrize(("prior", "written", "law"), CASES)
def test_extreme_proposals_stay_inside_the_support(prior, written, distribution):
    for free in (-1e300, -800, -40, 40, 800, 1e300):
        value, log_density = as_prior(written).constrain(free)
        assert distribution.support()[0] < value < distribution.support()[1] and log_density < 0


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
    ],
)
def test_mistakes_are_named(written, message):
    with pytest.raises(sb.InputError, match=message):
        as_prior(written)
