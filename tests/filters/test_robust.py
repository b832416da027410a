"""The robust update, against quadrature and the grid, and on readings that are meant to fool it."""

import numpy as np
import pytest
from scipy import integrate, stats

import signalbench as sb

WALK = sb.NoisyAR1(process_variance=0.01)


class Tailed(sb.NoisyAR1):
    degrees: float = 3

    def observation(self, x, step):
        return sb.StudentT(x, self.noise_variance**0.5, self.degrees)


def error(run, states):
    return np.mean((run.mean - states) ** 2)


@pytest.mark.parametrize("degrees", [1, 3, 200])
@pytest.mark.parametrize(("variance", "y"), [(0.01, 0.3), (1, 5), (9, -12), (400, 30), (1, 1e3)])
def test_one_update_has_the_exact_posterior_moments(degrees, variance, y):
    model = Tailed(process_variance=0, initial_variance=variance, degrees=degrees)
    run, sd = sb.kalman_filter(model, [y]), variance**0.5
    x = np.linspace(-12 * sd, 12 * sd, 20001)
    logs = stats.norm.logpdf(x, 0, sd) + stats.t.logpdf(y - x, degrees)
    weights = np.exp(logs - logs.max())
    mean = np.average(x, weights=weights)
    assert run.log_likelihood == pytest.approx(
        logs.max() + np.log(integrate.trapezoid(weights, x)), abs=3e-3
    )
    assert run.mean[0, 0] == pytest.approx(mean, abs=3e-3 * sd)
    assert run.variance[0, 0] == pytest.approx(np.average((x - mean) ** 2, weights=weights), 1e-2)


def test_student_t_noise_gets_it_by_default_and_nears_the_floor():
    model = Tailed(phi=0.9, noise_variance=2)
    series = sb.simulate(model, 3000)
    y, states = series.observations, series.states
    run, floor = sb.kalman_filter(model, y), error(sb.grid_filter(model, y, points=128), states)
    assert error(run, states) < 1.01 * floor
    assert error(sb.extended_kalman_filter(model, y, robust=False), states) > 1.1 * floor
    assert stats.kstest(run.residuals[:, 0], "norm").pvalue > 0.01
    lower, upper = run.predict().observation.band(0.5)
    assert np.mean((lower < y) & (y < upper)) == pytest.approx(0.5, abs=0.04)
    live = sb.live(model, "kalman")
    live.update(y[0])
    assert live.predict().observation.band(0.5)[1] == pytest.approx(upper[1])


def test_the_learned_density_integrates_to_one():
    past, values = [0, 9, 8, 0, 7, 9] * 5, np.sinh(np.linspace(-8, 8, 801))
    densities = [sb.kalman_filter(WALK, [*past, y], robust=True).log_densities[-1] for y in values]
    assert integrate.trapezoid(np.exp(densities), values) == pytest.approx(1, abs=2e-3)


def test_clean_readings_lose_nothing_and_one_sided_outliers_little():
    series, random = sb.simulate(WALK, 5000), np.random.default_rng(0)
    y, states = series.observations, series.states
    best = error(sb.kalman_filter(WALK, y), states)
    assert error(sb.kalman_filter(WALK, y, robust=True), states) < 1.01 * best
    echoes = y + (random.random(y.shape) < 0.3) * random.exponential(15, y.shape)
    assert error(sb.kalman_filter(WALK, echoes, robust=True), states) < 2 * best
    assert error(sb.kalman_filter(WALK, echoes), states) > 100 * best


def test_one_sensor_s_outlier_leaves_the_other_s_reading_its_weight():
    model = sb.LinearGaussian(1, [[1], [1]], 1, np.eye(2))
    both, one = (sb.kalman_filter(model, [[y, 1.0]], robust=True) for y in (1e300, np.nan))
    assert both.mean == pytest.approx(one.mean)
    assert both.variance == pytest.approx(one.variance)


@pytest.mark.parametrize(
    "model", [WALK, Tailed(process_variance=0.01), WALK.replace(process_variance=0)]
)
@pytest.mark.parametrize("jump", [8, -100, 1e6])
def test_it_passes_over_a_burst_but_follows_a_lasting_jump(model, jump):
    y = np.random.default_rng(1).standard_normal(400)
    y[100:112] += 1000
    y[200:] += jump
    run = sb.kalman_filter(model, y, robust=True)
    assert np.abs(run.mean[50:200]).max() < 1
    assert np.abs(run.mean[280:] - jump).max() < 2.5
    assert not sb.kalman_filter(model, y[:200], robust=True).unreliable


def test_robust_is_true_or_false():
    with pytest.raises(sb.InputError, match="robust must be True or False"):
        sb.kalman_filter(WALK, [1.0], robust="yes")
