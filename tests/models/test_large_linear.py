"""A linear model's matrices stay numbers, however many there are."""

import numpy as np
import pytest
from scipy import stats

import signalbench as sb
from signalbench.backends import batch
from signalbench.models.problem import prepare


def ring(states, steps):
    neighbours = np.roll(np.eye(states), 1, axis=0) + np.roll(np.eye(states), -1, axis=0)
    y = np.sin(0.1 * np.arange(1, steps + 1)[:, None] + 0.3 * np.arange(states))
    return sb.LinearGaussian(0.5 * np.eye(states) + 0.2 * neighbours), y


def by_modes(model, y):
    """The ring's matrix is symmetric, so its eigenvectors are independent autoregressions."""
    phi, modes = np.linalg.eigh(model.transition_matrix)
    mean, variance, total = 0 * phi, 1 + 0 * phi, 0
    for row in y @ modes:
        mean, variance = phi * mean, phi**2 * variance + 1
        total += stats.norm.logpdf(row, mean, np.sqrt(variance + 1)).sum()
        variance /= variance + 1
        mean += variance * (row - mean)
    return total


def test_a_ring_of_100_states_has_its_reference_likelihood():
    run = sb.kalman_filter(*ring(100, 100))
    assert run.log_likelihood == pytest.approx(-13163.545406, abs=1e-5)


def test_500_states_are_simulated_and_filtered():
    model, _ = ring(500, 1)
    series = sb.simulate(model, 4)
    noise = series.states[1:] - series.states[:-1] @ np.transpose(model.transition_matrix)
    assert stats.kstest(noise.ravel(), "norm").pvalue > 1e-4
    exact = by_modes(model, series.observations)
    assert sb.kalman_filter(model, series.observations).log_likelihood == pytest.approx(exact)
    with pytest.raises(sb.InputError, match="Kalman and ensemble filters"):
        sb.particle_filter(model, series.observations).mean  # noqa: B018


def test_matrices_and_formulas_give_the_same_functions():
    class Formulas(sb.LinearGaussian):
        def initial(self):
            return super().initial()

    random = np.random.default_rng(0)
    root, x = random.normal(size=(2, 2)), random.normal(size=(5, 3))
    matrices = {
        "transition_matrix": random.normal(size=(3, 3)),
        "observation_matrix": random.normal(size=(2, 3)),
        "noise_covariance": root @ root.T,
        "feedthrough_matrix": random.normal(size=(2, 1)),
    }
    y = np.where(np.eye(5, 2), np.nan, random.normal(size=(5, 2)))

    def results(cls):
        problem = prepare(cls(**matrices), y, inputs=np.arange(5))
        assert problem.symbolic.has_matrices is (cls is sb.LinearGaussian)
        sensor = batch.functions(problem.symbolic).observation
        row = batch.row(problem, np.arange(5))
        draw = sensor.draw(x, row, np.random.default_rng(1))
        return sensor.mean(x, row), sensor.covariance(x, row), sensor.log_density(y, x, row), draw

    for numeric, symbolic in zip(results(sb.LinearGaussian), results(Formulas), strict=True):
        np.testing.assert_allclose(numeric, symbolic, rtol=1e-10)
