"""Tuning to the true states."""

import numpy as np
import pytest

import signalbench as sb
from signalbench.methods.kalman import Kalman
from signalbench.study.catalog import Catalog

FILTER = sb.Task("filter")


def trained(method, truth, y, states):
    context = sb.Context(0, method.given_model(truth, Catalog().models))
    return method.fit(sb.Training(sb.Series(y, y[:, :0]), (FILTER,), context, states))


def test_truth_for_one_state_in_some_rows_recovers_the_noise():
    truth = sb.LinearGaussian([[0.9, 0.2], [0, 0.8]], [[1, 0]], np.diag([0, 0.5]), 4)
    sample = sb.simulate(truth, 6000)
    states = sample.states * [1, np.nan]
    states[::3] = np.nan
    wrong = {"process_covariance": [[0, 0], [0, 20]], "noise_covariance": 0.1}
    method = Kalman(assume=wrong, fit_to="states")
    fitted = trained(method, truth, sample.observations, states)
    model = truth.replace(**method.parameter_space(truth).values(fitted.learned["parameters"]))
    assert method.needs.states and model.process_covariance[0] == (0, 0)
    found = model.process_covariance[1][1], model.noise_covariance[0][0]
    assert found == pytest.approx((0.5, 4), rel=0.3)


def test_it_beats_the_likelihood_where_a_sensors_errors_last():
    level = sb.simulate(sb.NoisyAR1(0.99, 0.01), 4000).states
    y = level + sb.simulate(sb.NoisyAR1(0.9, 0.2), 4000, seed=1).states

    def error(fit_to):
        method = Kalman(fit=["process_variance", "noise_variance"], fit_to=fit_to)
        fitted = trained(method, sb.NoisyAR1(0.99), y[:2000], level[:2000])
        mean = fitted.estimate(sb.Series(y, y[:, :0]), FILTER).state.mean
        return np.mean((mean - level)[2000:] ** 2)

    assert error("states") < 0.5 * error("observations")
