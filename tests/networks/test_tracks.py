"""Networks trained on the states of many short sequences."""

import numpy as np
import pytest

import signalbench as sb
from signalbench.methods.lstm import LSTM

FILTER = sb.Task("filter")
MODEL = sb.LinearGaussian(
    transition_matrix=[[1, 1], [0, 1]],
    observation_matrix=[[1, 0]],
    process_covariance=[[0.1 / 3, 0.05], [0.05, 0.1]],
    noise_covariance=[[100]],
    initial_mean=[1000, 300],
    initial_covariance=[[100, 0], [0, 10]],
)


def tracks(seeds, steps):
    runs = [sb.simulate(MODEL, steps, seed=seed) for seed in seeds]
    series = sb.Series.of([sb.Series(run.observations, run.inputs) for run in runs])
    return series, np.concatenate([run.states for run in runs])


def test_an_lstm_tracks_nearly_as_well_as_kalman_from_the_first_row():
    (training, states), (test, truth) = tracks(range(200), 60), tracks(range(200, 300), 60)
    lstm = LSTM(learns_from="states", hidden_units=8, rounds=10)
    belief = (
        lstm.fit(sb.Training(training, (FILTER,), sb.Context(0), states))
        .estimate(test, FILTER)
        .state
    )
    best = np.vstack([sb.kalman_filter(MODEL, one.observations).mean for one in test.sequences()])
    lower, upper = belief.band()
    for rows in (test.positions() < 10, test.positions() >= 10):
        ours, floor = (np.mean((one - truth)[rows] ** 2, axis=0) for one in (belief.mean, best))
        assert (ours < 1.1 * floor).all()
        assert np.mean(((lower < truth) & (truth < upper))[rows]) == pytest.approx(0.95, abs=0.03)
