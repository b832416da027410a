"""Clipped values, against SciPy's tails."""

import numpy as np
import pytest
import sympy
from scipy import stats

import signalbench as sb
from signalbench.backends import batch
from signalbench.models.formulas import jacobian, symbols, to_python
from signalbench.models.problem import prepare
from signalbench.models.stored import from_data, to_data

(M,) = symbols("m", 1)


def log_density(distribution, value):
    return distribution.log_density([sympy.Float(value)])


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (sb.Normal(M, 0.25), lambda m: stats.norm(m, 0.5)),
        (sb.LogNormal(sympy.log(M), 0.25), lambda m: stats.lognorm(0.5, scale=m)),
        (sb.StudentT(M, 0.1, 1.5), lambda m: stats.t(1.5, m, 0.1)),
        (sb.Gamma(0.6, M), lambda m: stats.gamma(0.6, scale=m)),
        (sb.Gamma(80, M / 80), lambda m: stats.gamma(80, scale=m / 80)),
        (sb.Scaled(sb.Beta(M, 3), 0, 10), lambda m: stats.beta(m, 3, scale=10)),
        (sb.Uniform(M - 1, M + 4), lambda m: stats.uniform(m - 1, 5)),
        (sb.Poisson(M), stats.poisson),
        (sb.NegativeBinomial(M, 2), lambda m: stats.nbinom(2, 2 / (2 + m))),
    ],
    ids=lambda one: getattr(one, "name", ""),
)
def test_a_bound_has_the_probability_of_its_tail(ours, theirs):
    censored = sb.Censored(ours, 2, 6)
    formulas = [log_density(censored, y)[0] for y in (2, 3, 6, 7)]
    logs = to_python([M], formulas)
    for m in (0.7, 2.0, 4.5, 9.0, 30.0):
        exact = theirs(m)
        inside = exact.logpmf(3) if ours.discrete else exact.logpdf(3)
        expected = [exact.logcdf(2), inside, exact.logsf(6 - ours.discrete), -np.inf]
        np.testing.assert_allclose(logs(m), expected, rtol=1e-5, atol=1e-6)


def test_a_tail_of_counts_has_a_second_derivative():
    density = log_density(sb.Censored(sb.Poisson(M), high=6), 6)
    (curvature,) = to_python([M], jacobian(jacobian(density, [M]), [M]))(4.0)
    nearby = stats.poisson.logsf(5, [3.999, 4, 4.001])
    assert curvature == pytest.approx(np.diff(nearby, 2).item() / 1e-6, rel=1e-5)


class Clipped(sb.NoisyAR1):
    def observation(self, x, step):
        return sb.Censored(sb.Normal(x, 0.5), low=-0.5, high=[1])


def test_the_draws_of_a_clipped_gaussian_have_its_moments():
    problem, count = prepare(from_data(to_data(Clipped())), [0.0]), 100_000
    sensor, row = batch.functions(problem.symbolic).observation, batch.row(problem, 0)
    for x in (np.full((count, 1), level) for level in (-1.5, 0.6)):
        drawn, variance = sensor.draw(x, row, np.random.default_rng(1)), sensor.variance(x, row)[0]
        assert drawn.min() == -0.5
        assert drawn.mean() == pytest.approx(sensor.mean(x, row)[0], abs=4 * drawn.std() / 316)
        squares = (drawn - drawn.mean()) ** 2
        assert squares.mean() == pytest.approx(variance, abs=4 * squares.std() / 316)


def test_a_filter_learns_from_a_reading_at_the_bound():
    prior = sb.kalman_filter(sb.NoisyAR1(), [np.nan]).variance.item()
    run = sb.grid_filter(Clipped(), [1.0])
    assert run.log_likelihood == pytest.approx(stats.norm.logsf(1, 0, (prior + 0.5) ** 0.5), 1e-4)
    with pytest.raises(sb.InputError, match=r"between -0\.5 and 1"):
        sb.grid_filter(Clipped(), [1.5])


def test_bounds_in_the_wrong_order_are_refused():
    with pytest.raises(sb.InputError, match="high less low must be above zero"):
        sb.Censored(sb.Normal(0, 1), 2, 1)


def test_a_censored_value_cannot_be_transformed_again():
    with pytest.raises(sb.InputError, match="censor its result"):
        sb.Scaled(sb.Censored(sb.Normal(0, 1), low=0), scale=2)
