"""The switching Kalman filter against sums over every path, the grid and statsmodels."""

import numpy as np
import pytest
import sympy
from scipy import stats
from statsmodels.tsa.regime_switching.markov_autoregression import MarkovAutoregression

import signalbench as sb
from filters.test_regimes import STAY, AsMixture, Jumps, Switching, over_paths

NAN = np.nan


@pytest.mark.parametrize(
    ("model", "stay"),
    [(Switching(), STAY), (AsMixture(), STAY), (Jumps(), np.array([[0.75, 0.25]] * 2))],
    ids=["drawn", "mixture", "no memory"],
)
def test_a_series_no_longer_than_its_history_is_exact(model, stay):
    y = np.array([0.5, -3.0, 2.5])
    log_likelihood, regime, level = over_paths(y, stay)
    run = sb.switching_kalman_filter(model, y, gaussians=200)
    assert run.log_likelihood == pytest.approx(log_likelihood, abs=1e-10)
    assert run.smooth().mean[:, -1] == pytest.approx(level, abs=1e-10)
    if run.regimes is not None:
        assert run.smoothed_probabilities[:, 1] == pytest.approx(regime, abs=1e-10)


@pytest.fixture(scope="module")
def runs():
    y = sb.simulate(Switching(), 400).observations
    y[50:53] = NAN
    return sb.switching_kalman_filter(Switching(), y), sb.grid_filter(Switching(), y, points=128)


def test_a_long_series_agrees_with_the_grid(runs):
    run, grid = runs
    assert not run.unreliable
    assert run.log_likelihood == pytest.approx(grid.log_likelihood, abs=1e-2)
    assert run.probabilities == pytest.approx(grid.probabilities, abs=1e-3)
    assert run.smooth().mean == pytest.approx(grid.smooth().mean, abs=0.05)
    for ours, theirs in zip(run.predictions([1, 3]), grid.predictions([1, 3]), strict=True):
        assert ours.state.mean == pytest.approx(theirs.state.mean, abs=5e-3)
        assert ours.observation.variance == pytest.approx(theirs.observation.variance, rel=5e-3)
        assert ours.observation.band()[1] == pytest.approx(theirs.observation.band()[1], abs=0.1)


def test_its_paths_have_the_smoothed_moments(runs):
    paths, smoothed = runs[0].paths(2000), runs[0].smooth()
    assert set(paths[..., 0].flat) == {0, 1}
    errors = (paths.mean(axis=0) - smoothed.mean)[:, 1] / np.sqrt(smoothed.variance[:, 1] / 2000)
    assert np.abs(errors).max() < 4.5


def test_its_residuals_are_normal_where_its_innovations_are_not():
    run = sb.switching_kalman_filter(Jumps(), sb.simulate(Jumps(), 8000).observations)
    assert stats.kstest(run.residuals[:, 0], "norm").pvalue > 0.01
    assert stats.kstest(run.innovations[:, 0], "norm").pvalue < 1e-3


class Trend(sb.Model):
    start: sb.Variance = 1.0

    def initial(self):
        return sb.Normal([0, 0], self.start)

    def transition(self, x, step):
        return sb.Normal([x[0] + x[1], x[1]], [0.1, 0.01])

    def observation(self, x, step):
        return sb.Normal(x[0] + 0.3 * x[1], 0.5)


class Twins(Trend):
    def observation(self, x, step):
        return sb.Mixture([0.4, 0.6], [super().observation(x, step)] * 2)


@pytest.mark.parametrize("start", [1, 1e12, 1e20])
def test_merging_equal_branches_gives_the_kalman_filter_however_wide_the_start(start):
    y = sb.simulate(Trend(), 30).observations
    exact = sb.kalman_filter(Trend(start=start), y)
    run = sb.switching_kalman_filter(Twins(start=start), y, gaussians=2)
    assert run.log_likelihood == pytest.approx(exact.log_likelihood, abs=1e-8)
    for ours, theirs in ((run, exact), (run.smooth(), exact.smooth())):
        np.testing.assert_allclose([ours.mean, ours.variance], [theirs.mean, theirs.variance], 1e-7)


class Hamilton(sb.Model):
    """An autoregression about a mean that switches. Its inputs are the last two readings."""

    input_count = 2

    def initial(self):
        return sb.Bernoulli([0.25] * 3)

    def transition(self, x, step):
        return [sb.Bernoulli(sb.choose(x[0], STAY[:, 1])), sb.Exactly(x[:2])]

    def observation(self, x, step):
        return sb.Normal(2 * x[0] + np.dot([0.5, -0.2], step.inputs - 2 * x[1:]), 0.7)


def test_copies_of_a_regime_are_regimes():
    y = np.random.default_rng(0).normal(1, 1.5, 80)
    run = sb.switching_kalman_filter(Hamilton(), y[2:], inputs=np.c_[y[1:-1], y[:-2]])
    peer = MarkovAutoregression(y, 2, order=2, switching_ar=False)
    peer = peer.filter([*STAY[:, 0], 0, 2, 0.7, 0.5, -0.2])
    assert len(run.regimes) == 8
    # The two starts differ, and are forgotten.
    assert run.log_densities[30:] == pytest.approx(peer.llf_obs[30:])
    assert run.mean[30:, 0] == pytest.approx(peer.filtered_marginal_probabilities[30:, 1])


class Curved(Switching):
    """Its sensor is not linear, and at times far noisier."""

    def observation(self, x, step):
        mean = x[1] + sympy.sin(x[1]) / 4
        return sb.Mixture([0.9, 0.1], [sb.Normal(mean, 0.5), sb.Normal(mean, 50)])


def test_a_curved_sensor_with_outliers_is_near_the_grid():
    y = sb.simulate(Curved(), 300).observations
    run, grid = sb.switching_kalman_filter(Curved(), y), sb.grid_filter(Curved(), y, points=128)
    assert np.mean((run.mean - grid.mean) ** 2 / grid.variance) < 0.01


def test_what_it_cannot_take_is_refused():
    with pytest.raises(sb.InputError, match="gaussians must be a whole number"):
        sb.switching_kalman_filter(Jumps(), [1.0], gaussians=0)
    with pytest.raises(sb.InputError, match="use particles"):
        sb.switching_kalman_filter(sb.SIR(), [1.0])
