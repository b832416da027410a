"""Networks on angles, counts and many columns."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import lfilter

import signalbench as sb
from fitting import coverage, later_mse, predicted, series
from learning import Compass, fit, mse, sample
from signalbench.methods.lstm import LSTM
from signalbench.methods.preparation import Preparation
from signalbench.networks.states import StateTargets

PREDICT, FILTER = sb.Task("predict", 1), sb.Task("filter")


def wrapped(angles):
    return np.angle(np.exp(1j * angles))


def filtered(observations, states, trained):
    training = sb.Training(
        series(observations[:trained]), (FILTER,), sb.Context(0), states[:trained]
    )
    fitted = LSTM(learns_from="states", rounds=5).fit(training)
    return fitted.estimate(series(observations), FILTER).state


@pytest.mark.parametrize("speed", [0, 0.1], ids=["about the cut", "turning"])
def test_an_angle_is_predicted_as_well_across_the_cut_as_anywhere(speed):
    angles = wrapped(np.pi + speed * np.arange(900) + np.random.default_rng(0).normal(0, 0.05, 900))
    fitted = LSTM(rounds=5).fit(sb.Training(series(angles[:500]), (PREDICT,), sb.Context(0)))
    for later in (angles[500:], angles[501:], angles[502:]):  # from either side of the cut
        belief = fitted.estimate(series(later), PREDICT).observation[50:]
        errors, (lower, upper) = wrapped(belief.mean[:, 0] - later[50:]), belief.band()
        assert np.mean(errors**2) < 1.4 * 0.05**2
        assert np.abs(belief.mean).max() <= np.pi and (upper - lower).max() < 0.35
        assert ((lower < belief.mean) & (belief.mean < upper)).all()
    ahead = fitted.forecast(series(angles[:500]), series(np.full(80, np.nan))).mean[:, 0]
    assert np.abs(wrapped(ahead - angles[500:580])).max() < 0.3 and np.abs(ahead).max() <= np.pi


@pytest.mark.parametrize(
    ("learns_from", "turn", "first"),
    [("simulator", 2 * np.pi, -np.pi), ("states", 2 * np.pi, -np.pi), ("states", 360, 0)],
)
def test_a_state_that_is_an_angle_is_filtered_across_its_cut(learns_from, turn, first):
    def in_units(rows, states):
        y, x = (
            (a * turn / (2 * np.pi) - first) % turn + first for a in (rows.observations, states)
        )
        return replace(rows, observations=y), x

    model = Compass()
    training, test = sample(model, 2000), sample(model, 1000, [1])
    exact = mse(fit("extended_kalman", model, test), test, period=2 * np.pi)
    settings = {"learns_from": learns_from, "hidden_units": 16, "updates": 750}
    fitted, (rows, truth) = fit("lstm", model, in_units(*training), **settings), in_units(*test)
    found = fitted.estimate(rows, FILTER)
    errors = wrapped((found.state.mean - truth) * 2 * np.pi / turn)
    assert np.mean(errors**2) < 1.5 * exact and not found.unreliable
    assert first <= found.state.mean.min() and found.state.mean.max() <= first + turn
    widths = (found.state.band()[1] - found.state.mean) * 2 * np.pi / turn
    assert np.mean(np.abs(errors) < widths) == pytest.approx(0.95, abs=0.04)


def test_a_heading_that_is_recorded_unwrapped_is_an_angle_if_it_is_declared():
    (rows, states), test = sample(Compass(), 1000), sample(Compass(), 300, [1])
    training = sb.Training(rows, (FILTER,), sb.Context(0), np.unwrap(states, axis=0))
    fitted = Preparation(learns_from="states").fit(replace(training, periods=(2 * np.pi,)))
    assert mse(fitted, test, period=2 * np.pi) < 0.05  # the reading's own


def test_a_regime_that_jumps_by_nearly_a_turn_is_no_angle():
    regimes = np.random.default_rng(0).choice([0.0, 3, 6], (100, 1)).repeat(5, axis=0)
    assert not StateTargets.fit(series(regimes), regimes, ()).radians.any()


def test_a_decay_is_followed_far_below_the_training_rows():
    exact = 1e3 * np.exp(-0.01 * np.arange(700))
    y = exact * np.random.default_rng(0).lognormal(0, 0.02, 700)
    fitted = Preparation().fit(sb.Training(series(y[:400]), (PREDICT,), sb.Context(0)))
    errors = np.log(fitted.estimate(series(y), PREDICT).observation.mean[:, 0] / y)
    assert np.sqrt(np.mean(errors[-100:] ** 2)) < 1.3 * 0.02
    ahead = fitted.forecast(series(y[:400]), series(np.full(300, np.nan))).mean[:, 0]
    np.testing.assert_allclose(ahead, exact[400:], rtol=0.2)


def test_a_prediction_allows_for_the_time_since_the_last_row():
    random = np.random.default_rng(0)
    steps, y = random.choice([0.1, 3], 1500), np.zeros((1500, 1))
    for t in range(1, 1500):  # an Ornstein-Uhlenbeck process, with a variance of 1
        y[t] = np.exp(-steps[t]) * y[t - 1] + np.sqrt(1 - np.exp(-2 * steps[t])) * random.normal()
    rows = sb.Series(y, y[:, :0], steps.cumsum())
    fitted = LSTM(lags=2, rounds=15).fit(sb.Training(rows[:1000], (PREDICT,), sb.Context(0)))
    errors = fitted.estimate(rows, PREDICT).observation.mean - y
    exact = np.exp(-steps[1000:, None]) * y[999:-1] - y[1000:]
    assert np.mean(errors[1000:] ** 2) < 1.1 * np.mean(exact**2)  # it is 1.3 without the times
    future = replace(rows[1000:1003], observations=np.full((3, 1), np.nan))
    assert fitted.forecast(rows[:1000], future).mean[0] == pytest.approx(y[1000] + errors[1000])


def test_a_regime_is_never_estimated_below_zero_but_a_positive_level_may_get_there():
    run = sb.simulate(sb.RegimeSwitching(), 1500, seed=0)
    level = 100.5 - 0.1 * np.arange(1500)[:, None]
    observations = np.hstack([run.observations, level + np.sin(level**2)])
    belief = filtered(observations, np.hstack([run.states, level]), 900)
    assert belief.mean[:, 0].min() >= 0 and belief.band()[0][:, 0].min() == 0
    assert np.mean((belief.mean[900:, :1] - run.states[900:]) ** 2) < 0.3 * run.states.var()
    assert belief.mean[-1, 1] == pytest.approx(level[-1, 0], abs=2)


def test_more_columns_than_units_are_estimated_better_than_by_their_readings():
    moves, noise = np.random.default_rng(0).normal(size=(2, 900, 40))
    states = lfilter([1], [1, -0.9], moves, axis=0)
    belief = filtered(states + noise, states, 600)
    assert np.mean((belief.mean - states)[600:] ** 2) < 0.9  # the floor is 0.6; the readings, 1
    found = predicted(LSTM(rounds=5), states + noise, trained=600)
    assert later_mse(found, (states + noise)[:, 0], 600) < 3.2  # the floor is 2.5; the mean, 6.3
    assert coverage(found, (states + noise)[:, 0], 600) > 0.9
