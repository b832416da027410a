"""The built-in models against their published equations, written out again in NumPy."""

import math

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.transform import Rotation

import signalbench as sb

STEPS = 4000


def assert_white(noise, variance):
    z = np.ravel(noise) / np.sqrt(variance)
    assert stats.kstest(z, "norm").pvalue > 1e-3
    assert abs(z.var() - 1) < 4 * np.sqrt(2 / len(z))
    assert abs(np.mean(z[1:] * z[:-1])) < 4 / np.sqrt(len(z))


def test_noisy_ar1():
    run = sb.simulate(sb.NoisyAR1(phi=0.7, process_variance=2, noise_variance=5), STEPS)
    assert_white(run.states[1:] - 0.7 * run.states[:-1], 2)
    assert_white(run.observations - run.states, 5)


def test_a_gap_counts_as_that_many_steps():
    gaps = np.random.default_rng(1).integers(1, 6, (STEPS, 1))
    x = sb.simulate(sb.NoisyAR1(phi=0.7), STEPS, times=gaps.cumsum()).states
    variance = (1 - 0.49 ** gaps[1:]) / (1 - 0.49)
    assert_white((x[1:] - 0.7 ** gaps[1:] * x[:-1]) / np.sqrt(variance), 1)


def test_nonlinear_growth():
    run = sb.simulate(sb.NonlinearGrowth(), STEPS)
    x, clock = run.states[:-1], np.cos(1.2 * np.arange(1, STEPS + 1))[:, None]
    assert run.inputs == pytest.approx(clock)
    assert_white(run.states[1:] - x / 2 - 25 * x / (1 + x**2) - 8 * clock[1:], 10)
    assert_white(run.observations - run.states**2 / 20, 1)


def test_stochastic_volatility():
    run = sb.simulate(sb.StochasticVolatility(0.9, 0.3, 2.0), STEPS)
    assert_white(run.states[1:] - 0.9 * run.states[:-1], 0.09)
    assert_white(run.observations / np.exp(run.states / 2), 4)


@pytest.mark.parametrize("order", [2, 5])
def test_lorenz(order):
    run = sb.simulate(sb.Lorenz(0, 0, order=order, rotation=20), 50)
    x = np.ones(3)
    for state in run.states:
        a = 0.02 * np.array([[-10, 10, 0], [28, -1, -x[0]], [0, x[0], -8 / 3]])
        x = sum(np.linalg.matrix_power(a, k) / math.factorial(k) for k in range(order + 1)) @ x
        assert state == pytest.approx(x, rel=1e-10)
    turn = Rotation.from_euler("xyz", [20, 20, 20], degrees=True)
    assert run.observations == pytest.approx(turn.apply(run.states))


def test_linear_gaussian_with_inputs_and_singular_noise():
    a, b = np.array([[0.5, 0.2], [1, 0]]), np.array([[1.0], [2.0]])
    model = sb.LinearGaussian(
        a, [[1, -1]], [[3, 0], [0, 0]], 0.5, input_matrix=b, feedthrough_matrix=4
    )
    run = sb.simulate(model, STEPS)
    noise = run.states[1:] - run.states[:-1] @ a.T - run.inputs[1:] @ b.T
    assert_white(noise[:, 0], 3)
    assert noise[:, 1] == pytest.approx(0, abs=1e-12)
    assert_white(run.observations - run.states @ [[1], [-1]] - 4 * run.inputs, 0.5)


def test_a_longer_series_extends_a_shorter_one_of_the_same_seed():
    short, long, other = (
        sb.simulate(sb.NoisyAR1(), steps, seed).observations
        for steps, seed in ((5000, 1), (9000, 1), (5000, 2))
    )
    assert np.array_equal(short, long[:5000])
    assert (short != other).all()


def test_a_state_that_explodes_is_reported_with_its_row():
    with pytest.raises(sb.InputError, match=r"no finite value at row 10\d\d"):
        sb.simulate(sb.NoisyAR1(phi=2), 2000)


@pytest.mark.parametrize("steps", [0, -1, 2.5, 10**12])
def test_an_impossible_length_is_refused(steps):
    for model in (sb.NoisyAR1(), sb.LinearGaussian(input_matrix=1)):
        with pytest.raises(sb.InputError, match="a series must have from 1 to"):
            sb.simulate(model, steps)


class Heater(sb.Model):
    weights: sb.Vector = (2.0, -1.0)
    input_count = 2

    def initial(self):
        return sb.Normal(0, 0)

    def transition(self, x, step):
        return sb.Normal(x + step.dt * self.weights @ step.inputs, 0)

    def observation(self, x, step):
        return sb.Normal(x, 1)


def test_outside_inputs_and_times_reach_the_simulator_and_the_filter():
    known = {"inputs": [[1, 0], [0, 1], [1, 1]], "times": [5, 7, 7.5]}
    series = sb.simulate(Heater(), 3, **known)
    assert series.states[:, 0] == pytest.approx([4, 2, 2.5])
    assert sb.simulate(Heater(), 3, **known, start_time=4).states[:, 0] == pytest.approx(
        [2, 0, 0.5]
    )
    assert sb.kalman_filter(Heater(), series.observations, **known).mean == pytest.approx(
        series.states
    )


def test_ricker():
    run = sb.simulate(sb.Ricker(), STEPS)
    population = np.exp(np.vstack([[np.log(7)], run.states]))
    assert_white(np.log(population[1:] / population[:-1]) + population[:-1] - 3.8, 0.09)
    counts, exact = run.observations, stats.poisson(10 * population[1:])
    levels = exact.cdf(counts) - np.random.default_rng(1).random(counts.shape) * exact.pmf(counts)
    assert_white(stats.norm.ppf(levels), 1)


def test_regime_switching():
    run = sb.simulate(sb.RegimeSwitching(0, 5, 2, stay_low=0.9, stay_high=0.7), STEPS)
    before, after = run.states[:-1, 0], run.states[1:, 0]
    for regime, stay in enumerate((0.9, 0.7)):
        stayed = after[before == regime] == regime
        assert stats.binomtest(stayed.sum(), len(stayed), stay).pvalue > 1e-3
    assert_white(run.observations - 5 * run.states, 2)


def test_coordinated_turn():
    run = sb.simulate(sb.CoordinatedTurn(), STEPS)
    place, speed = (run.states[:, i] + 1j * run.states[:, i + 2] for i in (0, 1))
    rate = run.states[:-1, 4]
    turned = speed[:-1] * np.exp(1j * rate)
    errors = [np.diff(place) - (turned - speed[:-1]) / (1j * rate), speed[1:] - turned]
    white = np.linalg.solve(np.linalg.cholesky([[1 / 3, 1 / 2], [1 / 2, 1]]), errors)
    assert_white([white.real, white.imag], 0.1)
    assert_white(np.diff(run.states[:, 4]), 1.75e-4)
    assert_white(run.observations[:, 0] - np.abs(place), 100)
    assert_white(np.angle(np.exp(1j * run.observations[:, 1]) / place), 1e-5)
    assert np.abs(run.observations[:, 1]).max() <= np.pi
