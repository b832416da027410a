"""Series that real files hold, for every baseline that should cope with them."""

import numpy as np
import pytest
from scipy.signal import lfilter

from fitting import coverage, fitted, forecast, later_mse, predicted, series
from signalbench.core.series import Series
from signalbench.core.tasks import Task
from signalbench.methods.arima import ARIMA
from signalbench.methods.autoregression import Autoregression
from signalbench.methods.ensemble import Ensemble
from signalbench.methods.ets import ETS
from signalbench.methods.hmm import HMM
from signalbench.methods.mean import Mean
from signalbench.methods.previous_value import PreviousValue
from signalbench.methods.seasonal_naive import SeasonalNaive
from signalbench.methods.structural import Structural
from signalbench.methods.theta import Theta

QUICK = [Autoregression(), ETS(), ARIMA(), Theta(), Ensemble()]
SEASONAL = [*QUICK, Structural()]
EVERY = [*SEASONAL, SeasonalNaive(), PreviousValue(), Mean(), HMM(hidden_states=2)]
T = np.arange(300)
NOISE = np.random.default_rng(0).normal(size=300)
WEEK = np.resize([4, 6, 5, 7, 3, -12, -13.0], 300)


def each(methods):
    return pytest.mark.parametrize("method", methods, ids=lambda method: type(method).__name__)


@each(EVERY)
def test_outliers_in_training_change_neither_error_nor_band(method):
    clean = 50 + WEEK + NOISE
    spoiled = clean.copy()
    spoiled[[60, 190]] = 1e6, -4e4
    good, bad = (predicted(method, y, trained=200) for y in (clean, spoiled))
    assert later_mse(bad, clean, 200) == pytest.approx(later_mse(good, clean, 200), rel=0.06)
    widths = [np.diff(one.observation.band(), axis=0)[0, 200:].mean() for one in (good, bad)]
    assert widths[1] == pytest.approx(widths[0], rel=0.08)


@each([*SEASONAL, HMM(hidden_states=2)])
@pytest.mark.parametrize(("size", "horizon"), [(80, 1), (-200, 5)])
def test_a_level_shift_in_new_rows_is_followed_and_named(method, size, horizon):
    clean = 300 + WEEK + NOISE
    shifted = clean + size * (T >= 230)
    good, found = (predicted(method, y, trained=200, horizon=horizon) for y in (clean, shifted))
    assert later_mse(found, shifted, 245) < 1.6 * later_mse(good, clean, 245)
    (shift,) = found.diagnostics["level_shifts"]
    assert (shift["row"], shift["size"]) == (230, pytest.approx(size, rel=0.15))


def test_a_shift_is_taken_back_when_the_series_drifts_home():
    clean = lfilter([1], [1, -0.8], np.random.default_rng(6).normal(size=1500))
    moved = clean + lfilter([9], [1, -0.97], np.arange(1500) == 1000)
    method = Autoregression(differenced=False)
    assert predicted(method, moved[:1010], trained=900).diagnostics["level_shifts"]
    good, found = (predicted(method, y, trained=900) for y in (clean, moved))
    assert later_mse(found, moved, 1150) < 1.02 * later_mse(good, clean, 1150)
    assert not found.diagnostics["level_shifts"]


@each(QUICK)
def test_a_spike_in_new_rows_leaves_no_echo(method):
    clean = 50 + WEEK + NOISE
    spiked = clean + 1e4 * (T == 230)
    good, found = (predicted(method, y, trained=200) for y in (clean, spiked))
    assert later_mse(found, clean, 240) < 1.2 * later_mse(good, clean, 240)


@each(SEASONAL)
def test_a_season_that_grows_keeps_its_band(method):
    values = 100 * np.exp(T / 80 + WEEK / 30 + NOISE / 30)
    found = predicted(method, values, trained=200)
    assert coverage(found, values, 200) > 0.85
    assert (
        np.mean(np.log(found.observation.mean[200:, 0] / values[200:]) ** 2) < 2.5 / 30**2
    )  # the floor is 1


@each(EVERY)
def test_counts_are_never_given_a_negative_mean_or_band(method):
    counts = np.random.default_rng(1).poisson(np.where(T % 7 < 5, 30, 0)).astype(float)
    for belief in (predicted(method, counts, trained=200).observation, forecast(method, counts, 9)):
        assert min(belief.mean.min(), belief.band()[0].min()) >= 0


@each([Autoregression(), ETS(), ARIMA(), Theta(), SeasonalNaive()])
def test_a_day_within_a_week_is_forecast_from_any_phase(method):
    rng, hours = np.random.default_rng(2), np.arange(1400)
    signal = 100 + np.resize(10 * rng.normal(size=24), 1400) * np.where(hours % 168 < 120, 1, 0.3)
    values = signal + rng.normal(size=1400)
    values[rng.integers(1100, size=5)] = np.nan
    estimator = fitted(method, series(values[:1100]))
    ahead = estimator.forecast(series(values[301:1200]), series(np.full(200, np.nan)))
    assert np.mean((ahead.mean[:, 0] - signal[1200:]) ** 2) < 1.5  # the weekend alone is worth 10


@each([Autoregression(), ETS(), ARIMA(), Structural(), PreviousValue()])
def test_the_jumps_between_sequences_are_not_learned(method):
    rng = np.random.default_rng(3)
    walks = [series(1000 * rng.normal() + rng.normal(size=40).cumsum()) for _ in range(30)]
    estimator = fitted(method, Series.of(walks[:20]))
    test = Series.of(walks[20:])
    belief, late = estimator.estimate(test, Task("predict", 1)).observation, test.positions() > 10
    assert np.mean((belief.mean - test.observations)[late] ** 2) < 1.3
    assert belief.variance[late].mean() < 1.5


def test_the_hmm_learns_no_move_from_one_sequence_to_the_next():
    rng = np.random.default_rng(4)
    training = Series.of([series(10 * (k % 2) + rng.normal(size=5)) for k in range(60)])
    learned = fitted(HMM(hidden_states=2), training).learned
    assert np.diag(learned["transition"]).min() > 0.99  # joined, it would be 0.8


@each(QUICK)
def test_a_third_of_the_rows_may_be_missing(method):
    rng = np.random.default_rng(5)
    values = np.resize(WEEK[:7], 900) + lfilter([1], [1, -0.95], rng.normal(size=900))
    holed = np.where(rng.random(900) < 1 / 3, np.nan, values)
    found = predicted(method, holed, trained=600)
    assert later_mse(found, values, 600) < 2.7  # the floor is 1.45
    assert coverage(found, values, 600) > 0.9
