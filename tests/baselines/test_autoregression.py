import numpy as np
import pytest
from scipy.signal import lfilter
from statsmodels.tsa.api import VAR, AutoReg

from fitting import NILE, forecast, later_mse, predicted, series
from signalbench.core.tasks import Task
from signalbench.methods.autoregression import Autoregression
from signalbench.methods.bases.method import Context, Training


def sunspots():
    return np.loadtxt(NILE.with_name("sunspots.csv"), delimiter=",", skiprows=1)[:, 1]


@pytest.mark.parametrize("horizon", [1, 3])
def test_a_stated_order_is_ordinary_least_squares(horizon):
    values = sunspots()
    ours = predicted(Autoregression(order=9), values, trained=221, horizon=horizon)
    theirs = AutoReg(values[:221], 9).fit().forecast(horizon)[-1]
    assert ours.observation.mean[220 + horizon, 0] == pytest.approx(theirs, rel=1e-8)


def test_several_columns_are_a_vector_autoregression():
    noise = np.random.default_rng(0).normal(size=(300, 2))
    values = noise + np.roll(noise, 1, axis=0) @ [[0.5, 0.8], [-0.3, 0.1]]
    method = Autoregression(order=2, calibrated=False)
    ours = predicted(method, values, trained=250, horizon=2).observation
    theirs = VAR(values[:250]).fit(2)
    np.testing.assert_allclose(ours.mean[251], theirs.forecast(values[248:250], 2)[-1], rtol=1e-7)
    np.testing.assert_allclose(ours.variance[251], np.diag(theirs.mse(2)[-1]), rtol=0.03)


def test_a_trend_is_followed_beyond_the_training_range():
    values = 2 * np.arange(600) + np.random.default_rng(1).normal(size=600).cumsum()
    assert later_mse(predicted(Autoregression(), values, trained=200), values, 200) < 1.25


@pytest.mark.parametrize("gap", [slice(0, 1), slice(0, 70), slice(150, 250)], ids=str)
@pytest.mark.parametrize("column", [0, 1])
def test_a_late_start_or_a_long_gap_does_not_spoil_the_fit(column, gap):
    moves = lfilter([1], [1, -0.9], np.random.default_rng(0).normal(size=(900, 2)), axis=0)
    values = (3 + moves).cumsum(axis=0)
    values[gap, column] = np.nan
    found = predicted(Autoregression(), values, trained=500)
    assert later_mse(found, values[:, 0], 500) < 1.2  # the floor is 1


def test_random_walks_in_noise_are_not_taken_to_revert():
    rng = np.random.default_rng(5)
    for _ in range(60):
        values = rng.normal(size=2000).cumsum() + 1.4 * rng.normal(size=2000)
        values[1000:] += 1000
        assert later_mse(predicted(Autoregression(), values, trained=1000), values, 1100) < 6


def test_an_order_too_high_for_the_rows_is_refused():
    with pytest.raises(ValueError, match="order 20 needs 42 training rows; there are 30"):
        predicted(Autoregression(order=20), sunspots()[:30])


@pytest.mark.parametrize(("kind", "exact"), [("filter", 1.01), ("smooth", 0.01)])
def test_states_are_regressed_on_the_rows_that_the_task_allows(kind, exact):
    source, noise = np.random.default_rng(2).normal(size=(2, 4000))
    states = (2 * np.roll(source, 2) + np.roll(source, -1) + 0.1 * noise)[:, None]
    whole, task = series(source), Task(kind)
    training = Training(whole[:2000], (task,), Context(0), states[:2000])
    belief = Autoregression(learns_from="states").fit(training).estimate(whole, task).state
    assert np.mean((belief.mean - states)[2000:-1] ** 2) == pytest.approx(exact, rel=0.1)


def test_a_short_series_that_speeds_up_is_not_forecast_to_explode():
    for seed in range(10):
        values = 100 + np.random.default_rng(seed).normal(size=14).cumsum()
        values[-3:] += [4, 12, 30]
        assert np.abs(forecast(Autoregression(), values, 8).mean - 100).max() < 1000
