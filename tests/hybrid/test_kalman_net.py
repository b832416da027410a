"""`kalman_net`, against the Kalman filter whose gain it has to learn."""

import numpy as np
import pytest

import signalbench as sb
from learning import FILTER, SMOOTH, Compass, coverage, fit, mse, sample
from signalbench.hybrid.gain import GainNetwork
from signalbench.hybrid.sizes import head_weights
from signalbench.methods.kalman_net import KalmanNet

MODEL = sb.NoisyAR1(phi=0.9, noise_variance=25)  # Kalman's gain is 0.12, and it starts at 0.5
AHEAD = sb.Task("predict", 5)


@pytest.fixture(scope="module")
def fitted():
    training = sample(MODEL, 200, range(25))
    wrong = {"noise_variance": 1e-3}  # it never reads the model's noise
    return fit("kalman_net", MODEL, training, (FILTER, AHEAD), rounds=4, assume=wrong)


@pytest.mark.parametrize("task", [FILTER, AHEAD], ids=str)
def test_it_learns_kalmans_gain(fitted, task):
    test = sample(MODEL, 500, [100, 101], missing=0.1)
    assert mse(fitted, test, task) < 1.1 * mse(fit("kalman", MODEL, test), test, task)
    assert 0.88 < coverage(fitted, test, task) < 0.99


def test_through_a_gap_it_follows_the_model_and_widens(fitted):
    series, _ = sample(MODEL, 40, [100])
    series.observations[20:] = np.nan
    belief = fitted.estimate(series, FILTER).state
    np.testing.assert_allclose(belief.mean[19:, 0], belief.mean[19] * 0.9 ** np.arange(21))
    assert belief.variance[-1] > 1.3 * belief.variance[19]
    ahead = fitted.estimate(series, AHEAD).state
    np.testing.assert_allclose(ahead.mean[24], belief.mean[24])
    np.testing.assert_allclose(ahead.variance[24], belief.variance[24])


def test_a_wild_row_is_flagged_and_got_over(fitted):
    series, _ = sample(MODEL, 40, [100])
    series.observations[10] = 1e12
    estimate = fitted.estimate(series, FILTER)
    assert "diverged at row 11" in estimate.unreliable
    assert np.abs(estimate.state.mean).max() < 20


def test_live_it_is_flagged_as_over_the_whole_series(fitted):
    series, live = sample(MODEL, 60, [100])[0], fitted.live(FILTER)
    series.observations[20:] += 300
    for y, inputs in zip(series.observations, series.inputs, strict=True):
        live.update(y, inputs, 1.0)
    assert "lost the signal" in live.unreliable == fitted.estimate(series, FILTER).unreliable


def test_angles_and_inputs():
    model = Compass()
    training, test = sample(model, 2000), sample(model, 500, [1])
    own, exact = fit("kalman_net", model, training, rounds=3), fit("extended_kalman", model, test)
    assert mse(own, test, period=2 * np.pi) < 1.3 * mse(exact, test, period=2 * np.pi)


def test_the_network_has_the_published_size():
    network = GainNetwork(3, 3)
    assert network.head[0].weight.numel() + network.gain.weight.numel() == head_weights(3, 3)
    assert network.head[0].out_features == 720


def test_what_it_cannot_do_is_named():
    method = KalmanNet()
    assert not method.supports(SMOOTH)
    assert "weights" in method.objection(sb.Lorenz96())
    assert "does not depend on the state" in method.objection(sb.StochasticVolatility())
    assert "has no model" in method.objection(None)
