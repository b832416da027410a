"""Fitting unknown parameters with the `kalman` method."""

import numpy as np
import pytest
from statsmodels.datasets import nile
from statsmodels.tsa.statespace.sarimax import SARIMAX

import signalbench as sb
from signalbench.methods.extended_kalman import ExtendedKalman
from signalbench.methods.kalman import Kalman
from signalbench.study.catalog import Catalog

VARIANCES = ["process_variance", "noise_variance"]
LOCAL_LEVEL = Kalman(assume={"model": "noisy_ar1"}, fit=VARIANCES)
NILE = nile.load().data["volume"].to_numpy(float)
MODELS = Catalog().models


def estimate(method, y, truth=None, kind="filter"):
    y = np.reshape(y, (len(y), -1))
    series = sb.Series(y, y[:, :0])
    training = sb.Training(series, (), sb.Context(0, method.given_model(truth, MODELS)))
    return method.fit(training).estimate(series, sb.Task(kind))


def fitted(*arguments):
    result = estimate(*arguments)
    assert not result.unreliable
    return list(result.diagnostics["fitted"].values())


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-9, 0), (1e9, 0), (1, -1e9), (1e-6, 3)])
def test_the_niles_published_variances_on_any_scale(scale, offset):
    variances = np.divide(fitted(LOCAL_LEVEL, NILE * scale + offset), scale**2)
    assert variances == pytest.approx([1469.1, 15099], rel=2e-3)


def test_the_nile_with_gaps():
    y = NILE.copy()
    y[20:40] = y[60:80] = np.nan
    assert fitted(LOCAL_LEVEL, y) == pytest.approx([685.8, 17899.8], rel=2e-3)


def test_the_niles_smoothed_level_from_a_diffuse_start():
    values = {"model": "noisy_ar1", "process_variance": 1469.1, "noise_variance": 15099}
    level = estimate(Kalman(assume=values), NILE, kind="smooth").state
    assert [level.mean[29, 0], level.variance[29, 0]] == pytest.approx([919.49, 2326.8], abs=0.05)


def test_an_initial_state_that_is_given_is_used():
    method = Kalman(assume={"model": "noisy_ar1", "initial_variance": 0})
    assert estimate(method, [1.0]).state.mean.item() == 0.5


@pytest.mark.parametrize(("phi", "scale"), [(0.9, 1), (-0.7, 1e4)])
def test_a_coefficient_and_two_variances_match_statsmodels(phi, scale):
    y = sb.simulate(sb.NoisyAR1(phi, 1, 2), 1500).observations
    peer = SARIMAX(y, order=(1, 0, 0), measurement_error=True).fit(disp=False)
    method = Kalman(assume={"model": "noisy_ar1"}, fit=["phi", *VARIANCES[::-1]])
    ours = np.divide(fitted(method, y * scale), [1, scale**2, scale**2])
    # They differ in how they treat the first row, which is worth a small part of an error bar.
    assert (np.abs(ours - peer.params) < 0.2 * peer.bse).all()


def test_the_true_values_play_no_part():
    y = sb.simulate(sb.NoisyAR1(), 200).observations
    truths = sb.NoisyAR1(), sb.NoisyAR1(process_variance=50, noise_variance=0.01)
    first, second = (fitted(Kalman(fit=VARIANCES), y, truth) for truth in truths)
    assert first == second


def test_a_covariance_matrix_has_its_closed_form():
    covariance = [[4, -1.5], [-1.5, 1]]
    truth = sb.LinearGaussian(np.zeros((2, 2)), None, covariance, np.zeros((2, 2)))
    y = sb.simulate(truth, 300).observations
    (ours,) = fitted(Kalman(fit=["process_covariance"]), y, truth)
    assert ours == pytest.approx(y.T @ y / 300, rel=1e-3)


def test_the_extended_filter_fits_a_nonlinear_model():
    truth = sb.Lorenz(noise_variance=0.5)
    y = sb.simulate(truth, 400).observations
    (ours,) = fitted(ExtendedKalman(fit=["noise_variance"]), y, truth)
    assert ours == pytest.approx(0.5, rel=4 * np.sqrt(2 / y.size))


@pytest.mark.parametrize("y", [[7.0] * 20, [0.0] * 20, [1.0, 2.0], np.arange(20.0)])
def test_degenerate_series_are_still_followed(y):
    assert estimate(LOCAL_LEVEL, y).state.mean[:, 0] == pytest.approx(y, abs=0.5)


def test_too_little_data_is_refused():
    with pytest.raises(sb.InputError, match="at least 2 observed training rows"):
        estimate(LOCAL_LEVEL, [np.nan, 1.0])
