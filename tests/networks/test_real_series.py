"""Networks on what real series do: seasons, wild values, level shifts and zeros."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import signalbench as sb
from fitting import later_mse, predicted, series
from signalbench.study.catalog import Catalog

TASK = sb.Task("predict", 1)
TIME = np.arange(2000)
NOISE = np.random.default_rng(0).normal(size=len(TIME))


def network(name="lstm", **settings):
    return Catalog().method(name)(**settings)


def fit(method, training):
    return method.fit(sb.Training(training, (TASK,), sb.Context(0)))


def coverage(belief, values, start=0):
    lower, upper = belief[start:].band()
    return np.mean((lower[:, 0] <= values[start:]) & (values[start:] <= upper[:, 0]))


@pytest.mark.parametrize("name", ["lstm", "elman"])
@pytest.mark.parametrize("horizon", [1, 30])
def test_a_season_far_longer_than_the_window_is_followed(name, horizon):
    week = np.random.default_rng(1).normal(size=168)
    values = 10 * week[TIME % 168] + 20 * np.sin(TIME * np.pi / 12) + NOISE
    found = predicted(network(name, rounds=5), values, trained=1600, horizon=horizon)
    assert later_mse(found, values, 1600) < 1.4  # the floor is 1; without the week, 100


def test_a_season_that_grows_gets_bands_that_grow():
    time = TIME[:240]
    exact = np.exp(3 + time / 80 + 0.3 * np.sin(time * np.pi / 6))
    values = exact * np.exp(0.03 * NOISE[:240])
    belief = predicted(network(), values, trained=160).observation
    assert np.mean((belief.mean[160:, 0] / exact[160:] - 1) ** 2) < 0.03**2
    assert coverage(belief, values, 160) > 0.87


def test_the_phase_comes_from_the_rows_given():
    values = 5.0 * (TIME[:500] % 7) + NOISE[:500]
    fitted, later = fit(network(), series(values[:300])), [values[300 + k :] for k in range(7)]
    errors = [later_mse(fitted.estimate(series(one), TASK), one, 70) for one in later]
    assert np.mean(errors) < 1.4 and max(errors) < 2  # at a wrong phase, over 100


@pytest.mark.parametrize("signal", [0 * TIME, 8 * np.sin(TIME * np.pi / 12), NOISE[::-1].cumsum()])
@pytest.mark.parametrize("rows", [[0], [200, 201], [100, 450]])
def test_a_few_wild_training_values_change_little(signal, rows):
    clean, method = (signal + NOISE)[:600], network("tlfn" if len(rows) == 1 else "lstm")
    spiked = clean.copy()
    spiked[rows] = [1e6, -3e4][: len(rows)]
    before, after = (predicted(method, one, trained=480) for one in (clean, spiked))
    assert later_mse(after, clean, 480) < 1.1 * later_mse(before, clean, 480)
    np.testing.assert_allclose(
        *(np.mean(one.observation.variance[480:]) for one in (before, after)), 0.2
    )


def test_a_wild_training_state_changes_little():
    run, task = sb.simulate(sb.NoisyAR1(phi=0.9), 1500, seed=0), sb.Task("filter")
    states, observations = run.states.copy(), series(run.observations)
    states[300] = 1e6
    training = sb.Training(observations, (task,), sb.Context(0), states)
    belief = network(learns_from="states").fit(training).estimate(observations, task).state
    assert np.mean((belief.mean - run.states) ** 2) < 0.7  # the floor is 0.6
    assert belief.variance.max() < 1


@pytest.mark.parametrize("signal", [0 * TIME, 3.0 * (TIME % 7), 0.2 * TIME])
@pytest.mark.parametrize("step", [-8, 1000])
def test_a_level_shift_after_training_is_followed(signal, step):
    values = (signal + NOISE + step * (TIME >= 400))[:600]
    found = predicted(network(), values, trained=350)
    assert later_mse(found, values, 430) < 2
    assert coverage(found.observation, values, 430) > 0.9


def test_counts_get_no_negative_estimate_until_one_is_negative():
    values = np.random.default_rng(0).poisson(30 * (TIME[:400] % 7 < 5)).astype(float)
    fitted = fit(network(), series(values[:300]))
    belief = fitted.estimate(series(values), TASK).observation
    assert belief.mean.min() >= 0 and belief.band()[0].min() == 0
    assert coverage(belief, values, 300) > 0.9
    assert fitted.estimate(series(values - 100), TASK).observation.mean[-1] < -50


@pytest.mark.parametrize("settings", [{}, {"name": "gru"}, {"keep_learning": True}])
def test_a_forecast_continues_the_season_with_bands_that_hold(settings):
    values = (100 + 0.1 * TIME + 10 * np.sin(TIME * np.pi / 6) + NOISE)[:360]
    known, future = series(values[:300]), series(np.full(60, np.nan))
    fitted = fit(network(rounds=5, **settings), known)
    belief = fitted.forecast(known, future)
    assert np.mean((belief.mean[:, 0] - values[300:]) ** 2) < 2
    assert coverage(belief, values[300:]) > 0.9 and belief.variance.max() < 20
    first = fitted.estimate(series(values), TASK).observation[300:301]
    np.testing.assert_allclose(belief[:1].band(), first.band(), rtol=1e-5)


def test_a_forecast_follows_a_nonlinear_map():
    values = [0.3]
    for _ in range(1503):
        values.append(3.9 * values[-1] * (1 - values[-1]))
    known = series(values[:1500])
    belief = fit(network("tlfn", lags=2, rounds=60), known).forecast(
        known, series(np.full(3, np.nan))
    )
    np.testing.assert_allclose(belief.mean[:, 0], values[1500:1503], atol=0.03)


def test_a_forecasts_band_grows_as_an_autoregressions():
    known = series(lfilter([1], [1, -0.8], NOISE[:1900]))
    belief = fit(network(), known).forecast(known, series(np.full(20, np.nan)))
    exact = np.cumsum(0.64 ** np.arange(20))
    np.testing.assert_allclose(belief.variance[:, 0] / belief.variance[0], exact, rtol=0.15)


def test_a_pooled_network_learns_from_series_of_any_level_and_scale():
    random = np.random.default_rng(0)
    noise = random.normal(size=(60, 80))
    walks = lfilter([1], [1, 0.7], noise).cumsum(axis=1) + 4 * (np.arange(80) % 4)
    scales = 10 ** random.uniform(-3, 6, 60)
    many = [
        series(scale * (random.normal(0, 1e3) + y)) for scale, y in zip(scales, walks, strict=True)
    ]
    many = [replace(one, calendar=(4,)) for one in many]
    fitted = fit(network(pooled=True), sb.Series.of([one[:60] for one in many[:50]]))
    errors, covered = [], []
    for one, scale in zip(many, scales, strict=True):  # the last ten are new to it
        belief = fitted.estimate(one, TASK).observation
        errors.append((belief.mean - one.observations)[60:] / scale)
        covered.append(coverage(belief, one.observations[:, 0], 60))
    assert np.mean(np.square(errors)) < 1.3  # the floor is 1; a running level gives 1.6
    assert np.mean(covered) == pytest.approx(0.95, abs=0.03)


def test_a_pooled_network_is_ranked_stored_and_forecasts_each_series_of_a_long_frame(tmp_path):
    scales, pattern = 10.0 ** np.arange(-2, 4), 50 + 10 * (TIME[:68] % 4)
    values = scales[:, None] * (pattern[:64] + NOISE[: 6 * 64].reshape(6, 64))
    quarters = pd.date_range("2000-01-01", periods=64, freq="QS")
    frame = pd.DataFrame(values, pd.Index(list("abcdef"), name="shop"), quarters.rename("time"))
    frame = frame.stack().rename("y").reset_index()
    methods = ["previous_value", {"method": "lstm", "pooled": True}]
    results = sb.compare(frame, column="y", time="time", id="shop", methods=methods, out=tmp_path)
    ahead = results.forecast(steps=4).predicted.to_numpy().reshape(6, 4)
    np.testing.assert_allclose(ahead / scales[:, None], np.tile(pattern[64:], (6, 1)), atol=3)


def test_forecasts_from_short_walks_with_a_drift_keep_their_coverage_to_the_end():
    covered = []
    for values in np.random.default_rng(0).normal(0.3, 1, (60, 52)).cumsum(axis=1):
        known = series(values[:40])
        belief = fit(network(rounds=1), known).forecast(known, series(np.full(12, np.nan)))
        covered.append(coverage(belief, values[40:], 8))
    assert np.mean(covered) > 0.87  # three standard errors below 0.95


@pytest.mark.parametrize(("rate", "trained"), [(1 / 40, 210), (-1 / 40, 300)])
def test_growth_by_a_steady_factor_is_forecast_within_its_band(rate, trained):
    values = np.exp(rate * TIME[:324] + 0.02 * NOISE[:324])
    fitted = fit(network(), series(values[:trained]))
    belief = fitted.forecast(series(values[:300]), series(np.full(24, np.nan)))
    np.testing.assert_allclose(belief.mean[:, 0], values[300:], rtol=0.1)
    assert coverage(belief, values[300:]) > 0.8
