"""Gaussian filters on sensors that clip, against formulas and the grid."""

import numpy as np
import pytest
from scipy import integrate, stats

import signalbench as sb

FILTERS = [
    sb.extended_kalman_filter,
    sb.unscented_kalman_filter,
    sb.iterated_kalman_filter,
    sb.switching_kalman_filter,
    sb.ensemble_kalman_filter,
]


class Clipped(sb.NoisyAR1):
    low: float = -0.5
    high: float = 1

    def observation(self, x, step):
        return sb.Censored(sb.Normal(x, self.noise_variance), self.low, self.high)


class Paired(sb.NoisyAR1):
    def observation(self, x, step):
        return [sb.Censored(sb.Normal(3 + 0.3 * x, 0.001), low=3.03), sb.Normal(x, 4)]


class Mixed(Clipped):
    def observation(self, x, step):
        clipped = [sb.Censored(sb.Normal(x, variance), high=1) for variance in (0.01, 4)]
        return sb.Mixture([0.9, 0.1], clipped)


def assert_near(run, exact, likelihood=1.5):
    assert np.mean((run.mean - exact.mean) ** 2 / exact.variance) < 0.01
    assert run.log_likelihood == pytest.approx(exact.log_likelihood, abs=likelihood)
    assert not run.unreliable


@pytest.mark.parametrize("noise", [1, 1e-4])
@pytest.mark.parametrize("run_filter", FILTERS)
def test_each_filter_follows_the_grid(run_filter, noise):
    model = Clipped(phi=0.8, noise_variance=noise)
    y = sb.simulate(model, 300).observations
    run, exact = run_filter(model, y), sb.grid_filter(model, y)
    assert_near(run, exact)
    ours, theirs = (one.predict().observation for one in (run, exact))
    assert np.mean((ours.mean - theirs.mean) ** 2) < 0.01 * theirs.variance.mean()
    assert ours.variance.mean() == pytest.approx(theirs.variance.mean(), rel=0.05)


@pytest.mark.parametrize("limit", [-12, -3, 0.4, 7, 7.2, 100])
def test_one_reading_at_a_limit_is_exact_however_far_out(limit):
    model = Clipped(phi=0, low=-200, high=limit)
    run, latent = sb.extended_kalman_filter(model, [limit]), stats.norm(0, 2**0.5)
    beyond = stats.truncnorm(limit / 2**0.5, np.inf, 0, 2**0.5)
    assert run.log_likelihood == pytest.approx(latent.logsf(limit), rel=1e-10, abs=1e-14)
    assert run.mean.item() == pytest.approx(beyond.mean() / 2, rel=1e-9, abs=1e-12)
    assert run.variance.item() == pytest.approx(0.5 + beyond.var() / 4, rel=1e-6)


@pytest.mark.parametrize(("low", "high"), [(-0.5, 1), (3, 4), (-6, -5), (-30, 30)])
def test_the_forecast_has_the_clipped_moments(low, high):
    latent = stats.norm(0, 2**0.5)

    def expected(f):
        inside = integrate.quad(lambda y: f(y) * latent.pdf(y), low, high, epsabs=1e-14)[0]
        return inside + f(low) * latent.cdf(low) + f(high) * latent.sf(high)

    model, mean = Clipped(phi=0, low=low, high=high), expected(lambda y: y)
    forecast = sb.extended_kalman_filter(model, [low]).predict().observation
    assert forecast.mean.item() == pytest.approx(mean, abs=1e-10)
    assert forecast.variance.item() == pytest.approx(expected(lambda y: (y - mean) ** 2))


def test_the_robust_probabilities_sum_to_one():
    def density(y):
        return np.exp(sb.extended_kalman_filter(Clipped(), [y], robust=True).log_likelihood)

    assert density(-0.5) + integrate.quad(density, -0.5, 1)[0] + density(1) == pytest.approx(
        1, 1e-3
    )


def test_a_spike_that_saturates_the_sensor_is_an_outlier():
    model, y = Clipped(process_variance=0.01, noise_variance=0.1, low=-20, high=20), np.zeros(50)
    y[-1] = 20
    assert sb.extended_kalman_filter(model, y).mean[-1] > 3
    assert sb.extended_kalman_filter(model, y, robust=True).mean[-1] < 0.05


@pytest.mark.parametrize("run_filter", [sb.extended_kalman_filter, sb.ensemble_kalman_filter])
def test_a_clipped_reading_beside_a_plain_one(run_filter):
    y = sb.simulate(Paired(phi=0.8), 200).observations
    y[::7, 0] = y[::5, 1] = np.nan
    assert_near(run_filter(Paired(phi=0.8), y), sb.grid_filter(Paired(phi=0.8), y))


def test_clipping_inside_a_mixture_needs_the_switching_filter():
    model = Mixed(phi=0.8)
    y = sb.simulate(model, 200).observations
    assert_near(sb.switching_kalman_filter(model, y), sb.grid_filter(model, y))
    for refusing in (sb.extended_kalman_filter, sb.ensemble_kalman_filter):
        with pytest.raises(sb.InputError, match="censored reading inside a mixture"):
            refusing(model, y)


def test_a_fit_by_the_extended_filter_is_the_grids():
    model, names = Clipped(phi=0.8, noise_variance=0.01), ["phi", "process_variance"]
    y = sb.simulate(model, 300).observations
    ours, exact = (sb.fit(model, y, names, likelihood=one) for one in ("extended_kalman", "grid"))
    gaps = (ours.parameters.estimate - exact.parameters.estimate) / exact.parameters.standard_error
    assert gaps.abs().max() < 0.5 and not ours.unreliable
