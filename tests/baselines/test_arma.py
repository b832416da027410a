"""ARIMA, exponential smoothing and Theta, against statsmodels."""

import numpy as np
import pytest
from scipy.linalg import toeplitz
from scipy.signal import lfilter
from statsmodels.tsa.exponential_smoothing.ets import ETSModel
from statsmodels.tsa.forecasting.theta import ThetaModel
from statsmodels.tsa.statespace.sarimax import SARIMAX

from fitting import fitted, forecast, series
from signalbench.baselines import arma, smoothing
from signalbench.baselines.arma import Arma
from signalbench.core.memory import Memory
from signalbench.methods.arima import ARIMA
from signalbench.methods.seasonal_naive import SeasonalNaive
from signalbench.methods.theta import Theta

AR = np.convolve([1, -1], [1, 0, 0, 0, -1])  # the airline model, with a period of 4
MA = np.convolve([1, -0.4], [1, 0, 0, 0, -0.6])


def airline(rows, seed=0):
    return lfilter(MA, AR, np.random.default_rng(seed).normal(size=rows))


@pytest.mark.parametrize("gap", [[], [9, 30, 31, 32], [250, 251, 290]], ids=str)
def test_predictions_are_those_of_the_exact_kalman_filter(gap):
    values, horizons = airline(400), [1, 3, 7]
    values[gap] = np.nan
    means, variances = Arma(-AR[1:], MA[1:], 2.0).predict(
        values, np.empty((400, 0)), horizons, Memory()
    )
    for origin in (8, 33, 240, 252, 291, 390):
        peer = SARIMAX(
            values[:origin], order=(0, 1, 1), seasonal_order=(0, 1, 1, 4), use_exact_diffuse=True
        )
        theirs = peer.filter([-0.4, -0.6, 2.0]).get_forecast(7)
        steps = np.array(horizons) - 1
        at = np.arange(3), origin + steps
        np.testing.assert_allclose(means[at], theirs.predicted_mean[steps], atol=1e-4)
        np.testing.assert_allclose(variances[at], theirs.var_pred_mean[steps], rtol=1e-5)


def test_a_model_too_large_for_a_covariance_agrees_once_its_start_is_forgotten(monkeypatch):
    values, model = airline(300), Arma(-AR[1:], MA[1:], 1.0)
    values[-6:] = np.nan
    exact = np.array(model.predict(values, np.empty((300, 0)), [1], Memory()))
    monkeypatch.setattr(arma, "MOST_EXACT_STATES", 0)
    rough = np.array(model.predict(values, np.empty((300, 0)), [1], Memory()))
    np.testing.assert_allclose(rough[..., 200:], exact[..., 200:], atol=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_innovations_are_those_of_a_dense_cholesky_factor(seed):
    """Less its autoregression, a series is a moving average, which need not be invertible."""
    rng = np.random.default_rng(seed)
    lags, errors = rng.integers(0, 9, 2).tolist()
    ar, ma = rng.normal(size=lags), 0.5 * rng.normal(size=errors)
    table, constants = rng.normal(size=(60, 2)), np.array([0.0, 1.5])
    whitened, deviations = arma.whitener(table, constants, lags, errors)(ar, ma)
    moving = (lfilter([1, *-ar], [1], table, axis=0) - constants)[lags:]
    covariances = np.correlate([1, *ma], [1, *ma], "full")[errors:]
    factor = np.linalg.cholesky(toeplitz(np.append(covariances, np.zeros(60))[: len(moving)]))
    np.testing.assert_allclose(whitened[lags:], np.linalg.solve(factor, moving), atol=1e-8)
    np.testing.assert_allclose(deviations[lags:], np.diag(factor))


def test_a_stated_order_is_fitted_by_maximum_likelihood():
    noise, inputs = np.random.default_rng(1).normal(size=(2, 800))
    values = 20 + 3 * inputs + lfilter([1, 0.5], [1, -0.7], noise)
    method = ARIMA(order=(1, 0, 1), season=False)
    learned = fitted(method, series(values, inputs)).learned
    (model,) = method.predictor(learned).columns[0].models
    whole = model.input_weights[0] + learned["effects.0.weights"][0]
    theirs = SARIMAX(values, np.column_stack([0 * inputs + 1, inputs]), order=(1, 0, 1))
    _, weight, ar, ma, _ = theirs.fit(disp=False).params
    # Their standard errors are about 0.03.
    assert (model.ar[0], model.ma[0]) == pytest.approx((ar, ma), abs=0.01)
    assert whole * values.std() / inputs.std() == pytest.approx(weight, abs=0.01)


def test_the_search_finds_the_airline_model():
    method = ARIMA(season=4)
    best = method.predictor(fitted(method, series(airline(600, 2))).learned).columns[0].models[0]
    impulse = np.eye(1, 12)[0]
    found = lfilter(np.append(1, best.ma), np.append(1, -best.ar), impulse)
    np.testing.assert_allclose(found, lfilter(MA, AR, impulse), atol=0.2)


def test_the_polynomials_are_those_of_damped_holt_winters():
    values = airline(500, 3)
    alpha, gamma, beta, damping = 0.5, 0.25, 0.25, 0.89  # those of parameters that are all zero
    ar, ma = smoothing.Components(True, True, (4,), False).polynomials(np.zeros(4))
    (ours,), _ = Arma(-ar[1:], ma[1:], 1.0).predict(values, np.empty((500, 0)), [1], Memory())
    peer = ETSModel(
        values,
        trend="add",
        damped_trend=True,
        seasonal="add",
        seasonal_periods=4,
        initialization_method="heuristic",
    )
    theirs = peer.smooth([alpha, beta, gamma, damping]).fittedvalues
    np.testing.assert_allclose(ours[400:], theirs[400:], atol=1e-4)


def test_theta_is_statsmodels_theta():
    rng = np.random.default_rng(4)
    values = 100 + (0.5 + rng.normal(size=300)).cumsum() + 2 * rng.normal(size=300)
    theirs = ThetaModel(values, deseasonalize=False).fit().forecast(10)
    np.testing.assert_allclose(forecast(Theta(), values, 10).mean[:, 0], theirs, atol=0.1)


def test_seasonal_naive_repeats_the_last_value_seen_in_each_phase():
    values = np.array([1, 5, 9, 2, 6, 8, 3, np.nan, 7.0])
    belief = forecast(SeasonalNaive(season=3, calibrated=False), values, 5)
    np.testing.assert_allclose(belief.mean[:, 0], [3, 6, 7, 3, 6])
    np.testing.assert_allclose(belief.variance[:, 0], [1, 2, 1, 2, 3])
