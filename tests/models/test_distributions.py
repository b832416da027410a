"""The distributions' formulas, evaluated in Python, against SciPy's."""

import numpy as np
import pytest
from scipy import stats

import signalbench as sb
from signalbench.models.formulas import symbols, to_python

COVARIANCE = np.array([[2.0, 0.6, -0.4], [0.6, 1.0, 0.3], [-0.4, 0.3, 1.5]])
MEAN = np.array([1.0, -2.0, 0.5])
PAIRS = [
    (sb.Normal(1.5, 4.0), stats.norm(1.5, 2)),
    (sb.StudentT(1.0, 2.0, 4.5), stats.t(4.5, 1, 2)),
    (sb.LogNormal(0.3, 0.25), stats.lognorm(0.5, scale=np.exp(0.3))),
    (sb.Gamma(2.5, 3), stats.gamma(2.5, 0, 3)),
    (sb.InverseGamma(3, 10), stats.invgamma(3, 0, 10)),
    (sb.Beta(2, 5), stats.beta(2, 5)),
    (sb.Uniform(-1, 3), stats.uniform(-1, 4)),
    (sb.HalfNormal(2), stats.halfnorm(0, 2)),
    (sb.Scaled(sb.Beta(2, 3), -1, 2), stats.beta(2, 3, -1, 2)),
    (sb.Poisson(3.2), stats.poisson(3.2)),
    (sb.Poisson(0), stats.poisson(0)),
    (sb.NegativeBinomial(10, 5), stats.nbinom(5, 1 / 3)),
    (sb.NegativeBinomial(0, 5), stats.poisson(0)),
    (sb.Binomial(7, 0.3), stats.binom(7, 0.3)),
    (sb.Binomial(7, 1), stats.binom(7, 1)),
    (sb.Binomial(0, 0), stats.binom(0, 0)),
    (sb.Bernoulli(0.3), stats.bernoulli(0.3)),
    (sb.Categorical([0.25, 0.5, 0.25]), stats.binom(2, 0.5)),
    (sb.Mixture([0.7, 0.3], [sb.Exactly(0), sb.Exactly(1)]), stats.bernoulli(0.3)),
]


def log_density(distribution, value, seen=None):
    places, flags = symbols("y", distribution.size), symbols("seen", distribution.size)
    function = to_python([places, flags], distribution.log_density(places, flags))
    return function(list(value), seen or [1] * distribution.size)[0]


def draws(distribution, count):
    places = symbols("noise", distribution.noise_count)
    draw = to_python([places], distribution.draw(places))
    noise = np.random.default_rng(0).standard_normal((count, distribution.noise_count))
    return np.array([draw(row) for row in noise.tolist()])


@pytest.mark.parametrize(("ours", "theirs"), PAIRS, ids=[str(ours) for ours, _ in PAIRS])
def test_density_and_moments_are_scipys(ours, theirs):
    exact = theirs.logpmf if ours.discrete else theirs.logpdf
    for value in (-2.0, 0.0, 0.5, 1.0, 7.0):
        assert log_density(ours, [value]) == pytest.approx(exact(value), abs=1e-12)
    assert (float(ours.mean[0]), float(ours.variance[0])) == pytest.approx(theirs.stats())


def test_an_amount_that_may_be_exactly_zero_has_a_probability_there_and_a_density_elsewhere():
    rain = sb.Mixture([0.6, 0.4], [sb.Exactly(0), sb.HalfNormal(2)])
    assert log_density(rain, [0.0]) == pytest.approx(np.log(0.6))
    assert log_density(rain, [1.0]) == pytest.approx(np.log(0.4 * stats.halfnorm(0, 2).pdf(1)))


@pytest.mark.parametrize("rate", [0.0, 1e-3, 0.7, 3.2, 250.0, 1e6])
def test_a_count_is_the_quantile_of_its_noise(rate):
    noise = np.random.default_rng(0).standard_normal(500)
    expected = stats.poisson.ppf(stats.norm.cdf(noise), rate)
    assert draws(sb.Poisson(rate), 500)[:, 0] == pytest.approx(expected, abs=0)


@pytest.mark.parametrize("seen", [[1, 1, 1], [0, 1, 1], [1, 0, 1], [0, 0, 1]])
def test_an_unseen_component_is_integrated_out(seen):
    value, kept = np.array([0.2, -1.0, 3.0]), np.flatnonzero(seen)
    marginal = stats.multivariate_normal(MEAN[kept], COVARIANCE[np.ix_(kept, kept)])
    ours = log_density(sb.Normal(MEAN, covariance=COVARIANCE), value, seen)
    assert ours == pytest.approx(marginal.logpdf(value[kept]))


def test_draws_have_the_full_covariance():
    sample = draws(sb.Normal(MEAN, covariance=COVARIANCE), 20_000)
    variances = COVARIANCE.diagonal()
    error = np.sqrt((np.outer(variances, variances) + COVARIANCE**2) / len(sample))
    assert (np.abs(np.cov(sample.T) - COVARIANCE) < 4 * error).all()


def test_draws_from_a_singular_covariance_stay_on_its_line():
    direction = np.array([0.1, 0.0, -0.3])
    sample = draws(sb.Normal(0, covariance=np.outer(direction, direction)), 5000)
    assert sample == pytest.approx(np.outer(sample[:, 0] / 0.1, direction), abs=1e-12)
    assert sample[:, 0].std() == pytest.approx(0.1, rel=4 / np.sqrt(2 * 5000))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"mean": 0}, "either variance= or covariance="),
        ({"mean": [0, 0], "variance": np.eye(2)}, "give a matrix as covariance="),
        ({"mean": [0, 0], "variance": [1, 1, 1]}, "mean has 2 and variance has 3"),
        ({"mean": [0, 0], "covariance": [[1, 0, 0], [0, 1, 0]]}, "square"),
        ({"mean": "1 + 1", "variance": 1}, "numbers or SymPy expressions"),
    ],
)
def test_malformed_arguments_are_named(arguments, message):
    with pytest.raises(sb.InputError, match=message):
        sb.Normal(**arguments)


@pytest.mark.parametrize("variance", [1e-8, 4e-4, 0.05])
def test_a_narrow_angle_has_the_gaussian_density_far_into_its_tails(variance):
    for distance in (0, 3, -8):
        value, exact = 3.1 + distance * variance**0.5, stats.norm(3.1, variance**0.5)
        found = log_density(sb.WrappedNormal(3.1, variance), [value - 2 * np.pi])
        assert found == pytest.approx(exact.logpdf(value))
