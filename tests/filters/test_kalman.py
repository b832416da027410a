"""The Kalman family against statsmodels, exact answers and filters written out in NumPy."""

import numpy as np
import pytest
import sympy
from statsmodels.tsa.statespace.kalman_smoother import KalmanSmoother

import signalbench as sb
from signalbench.filters.gaussian import run as passes

NAN = np.nan
FAMILY = [sb.kalman_filter, sb.extended_kalman_filter, sb.unscented_kalman_filter]
EVERY = [*FAMILY, sb.grid_filter]
LEVEL = sb.NoisyAR1(initial_variance=0)


def random_model(seed):
    """Three states, two sensors and one input. Odd seeds have singular process noise."""
    draw = np.random.default_rng(seed).standard_normal
    a, q, r, p = draw((3, 3)), draw((3, 1 if seed % 2 else 3)), draw((2, 2)), draw((3, 3))
    a *= 0.95 / np.abs(np.linalg.eigvals(a)).max()
    noise = r @ r.T + 0.1 * np.eye(2)
    return sb.LinearGaussian(
        a, draw((2, 3)), q @ q.T, noise, draw(3), p @ p.T, draw((3, 1)), draw((2, 1))
    )


def statsmodels_smoother(model, y, u):
    a, h, q, r, mean, p, b, d = map(np.array, model.settings().values())
    peer = KalmanSmoother(len(h), len(a), tolerance=0)
    peer.bind(y.copy())
    peer.transition, peer.design, peer.state_cov, peer.obs_cov = a, h, q, r
    peer.selection = np.eye(len(a))
    # It starts from x_1, and its intercept t leads to row t + 1.
    peer.state_intercept, peer.obs_intercept = b @ np.roll(u, -1, axis=0).T, d @ u.T
    peer.initialize_known(a @ mean + b @ u[0], a @ p @ a.T + q)
    return peer.smooth()


def close(value, tolerance=1e-8):
    return pytest.approx(np.array(value), abs=tolerance, rel=0)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("run_filter", FAMILY)
def test_every_filter_and_smoother_agrees_with_statsmodels(run_filter, seed):
    model = random_model(seed)
    series = sb.simulate(model, 60, seed)
    y = np.where(np.random.default_rng(seed).random((60, 2)) < 0.3, NAN, series.observations)
    run = run_filter(model, y, inputs=series.inputs)
    peer = statsmodels_smoother(model, y, series.inputs)
    assert run.log_densities == close(peer.llf_obs)
    assert run.log_likelihood == close(peer.llf)
    assert run.covariance == close(peer.filtered_state_cov.T)
    for ours, mean, covariance in (
        (run, peer.filtered_state, peer.filtered_state_cov),
        (run.smooth(), peer.smoothed_state, peer.smoothed_state_cov),
        (run.predict().state, peer.predicted_state[:, :-1], peer.predicted_state_cov[..., :-1]),
        (run.predict().observation, peer.forecasts, peer.forecasts_error_cov),
    ):
        assert ours.mean == close(mean.T)
        assert ours.variance == close(covariance.diagonal())


@pytest.mark.parametrize("horizon", [1, 3, 50])
@pytest.mark.parametrize("run_filter", EVERY[1:])
def test_a_prediction_is_the_filter_with_the_last_rows_hidden(run_filter, horizon):
    model = sb.NonlinearGrowth()
    y = sb.simulate(model, 8).observations
    size = {"points": 256} if run_filter is sb.grid_filter else {}
    ahead = run_filter(model, y, **size).predict(horizon).state
    for t in (0, 2, 7):
        hidden = y.copy()
        hidden[max(t - horizon + 1, 0) :] = NAN
        run = run_filter(model, hidden, **size)
        assert [ahead.mean[t], ahead.variance[t]] == close([run.mean[t], run.variance[t]])


def pairs(run):
    return np.hstack([run.mean, run.variance])


@pytest.mark.parametrize("run_filter", EVERY)
class TestKnownAnswers:
    def test_the_likelihood_has_every_row_and_constant(self, run_filter):
        run = run_filter(LEVEL, [1])
        assert run.log_likelihood == close(-1.5155, 1e-4)
        assert pairs(run) == close([[0.5, 0.5]])

    def test_a_gap_does_not_spoil_what_follows(self, run_filter):
        run = run_filter(LEVEL, [1, NAN, NAN, 2])
        assert pairs(run) == close([[0.5, 0.5], [0.5, 1.5], [0.5, 2.5], [5 / 3, 7 / 9]])
        assert run.log_likelihood == close(-3.4365, 1e-4)

    def test_one_sensor_of_two_is_missing(self, run_filter):
        model = sb.LinearGaussian(observation_matrix=[[1], [1]], initial_covariance=0)
        run = run_filter(model, [[1, NAN], [NAN, 2], [3, 3]])
        assert pairs(run) == close([[0.5, 0.5], [1.4, 0.6], [2.6190, 0.3810]], 1e-4)
        assert run.log_likelihood == close(-6.5075, 1e-4)

    def test_uneven_times(self, run_filter):
        run = run_filter(LEVEL, [1, 2, 3], times=[0, 1, 11])
        assert pairs(run)[-1] == close([2.8621, 0.9138], 1e-4)
        assert run.log_likelihood == close(-5.5974, 1e-4)

    def test_a_model_that_ignores_time_refuses_uneven_times(self, run_filter):
        with pytest.raises(sb.InputError, match="between rows 2 and 3 is 10"):
            run_filter(sb.LinearGaussian(), [1, 2, 3], times=[0, 1, 11])


def test_an_outlier_has_its_exact_likelihood():
    assert sb.kalman_filter(LEVEL, [0, 0, 1000, 0, 0]).log_likelihood == close(-275287.74, 0.01)


@pytest.mark.parametrize("run_filter", FAMILY)
def test_a_very_wide_start_loses_no_digits(run_filter):
    run = run_filter(sb.NoisyAR1(initial_variance=1e20, noise_variance=0.3), [5.0])
    assert pairs(run) == close([[5, 0.3]])


@pytest.mark.parametrize("run_filter", FAMILY)
def test_noiseless_models_are_followed_exactly(run_filter):
    exact_sensor = run_filter(sb.NoisyAR1(noise_variance=0), [1, NAN, 3]).smooth()
    assert pairs(exact_sensor) == close([[1, 0], [2, 0.5], [3, 0]])
    certain = sb.NoisyAR1(1, 0, 0, 4, 0)
    assert run_filter(certain, [4, 4]).log_likelihood == 0
    assert run_filter(certain, [4, 5]).log_likelihood == -np.inf


class Swing(sb.Model):
    def initial(self):
        return sb.Normal([1, 0], covariance=[[0.3, 0.1], [0.1, 0.2]])

    def transition(self, x, step):
        return sb.Normal([x[0] + x[1] / 5, x[1] - sympy.sin(x[0])], [0.01, 0.05])

    def observation(self, x, step):
        return sb.Normal(sympy.sin(x[0]) + x[0] * x[1], 0.2)


def swing(x):
    return np.array([x[0] + x[1] / 5, x[1] - np.sin(x[0])])


def sensor(x):
    return np.array([np.sin(x[0]) + x[0] * x[1]])


def tangent(f, mean, p):
    slope = np.array([f(mean + 1e-20j * e).imag * 1e20 for e in np.eye(2)]).T
    return f(mean), slope @ p @ slope.T, p @ slope.T


def sigma_points(f, mean, p):
    root = np.linalg.cholesky(3 * p)
    offsets, weights = np.hstack([root, -root, [[0], [0]]]), np.array([1, 1, 1, 1, 2]) / 6
    images = f(mean[:, None] + offsets)
    centred = images - (images @ weights)[:, None]
    return images @ weights, centred * weights @ centred.T, offsets * weights @ centred.T


@pytest.mark.parametrize(
    ("run_filter", "transform"),
    [(sb.extended_kalman_filter, tangent), (sb.unscented_kalman_filter, sigma_points)],
)
def test_nonlinear_filters_and_smoothers_follow_the_textbook(run_filter, transform):
    y = sb.simulate(Swing(), 15).observations
    mean, p, q = np.array([1.0, 0]), np.array([[0.3, 0.1], [0.1, 0.2]]), np.diag([0.01, 0.05])
    filtered = []
    for value in y:
        mean, p, _ = transform(swing, mean, p)
        expected, s, cross = transform(sensor, mean, p + q)
        gain = cross / (s + 0.2)
        mean, p = mean + gain @ (value - expected), p + q - gain @ cross.T
        filtered.append((mean, p))
    smoothed = filtered[-1:]
    for mean, p in filtered[-2::-1]:
        ahead, s, cross = transform(swing, mean, p)
        gain, (later, spread) = cross @ np.linalg.inv(s + q), smoothed[0]
        smoothed.insert(0, (mean + gain @ (later - ahead), p + gain @ (spread - s - q) @ gain.T))
    run = run_filter(Swing(), y)
    for ours, expected in ((run, filtered), (run.smooth(), smoothed)):
        assert pairs(ours) == close([[*mean, *p.diagonal()] for mean, p in expected])


class Flickering(sb.NoisyAR1):
    def observation(self, x, step):
        return sb.Normal(x, 0.2 + x**2)


@pytest.mark.parametrize(
    ("run_filter", "square"), [(sb.extended_kalman_filter, 9), (sb.unscented_kalman_filter, 9 + 2)]
)
def test_noise_that_grows_with_the_state_is_taken_at_the_mean_or_averaged(run_filter, square):
    run = run_filter(Flickering(initial_mean=3, initial_variance=1), [4.0])  # x_1 ~ N(3, 2)
    gain = 2 / (2 + 0.2 + square)
    assert pairs(run) == close([[3 + gain, 2 * (1 - gain)]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sb.kalman_filter(sb.NonlinearGrowth(), [1]), "not linear"),
        (lambda: sb.kalman_filter(sb.NoisyAR1, [1]), "must be an instance"),
        (lambda: sb.kalman_filter(LEVEL, []), "from 1 to"),
        (lambda: sb.kalman_filter(LEVEL, [[1, 2]]), "y has 2 columns"),
        (lambda: sb.kalman_filter(LEVEL, [1, np.inf]), "infinite at row 2"),
        (lambda: sb.kalman_filter(LEVEL, ["high"]), "real numbers"),
        (lambda: sb.kalman_filter(LEVEL, [1, 2], times=[2, 1]), "do not increase at row 2"),
        (lambda: sb.kalman_filter(LEVEL, [1]).predict(0), "horizon"),
        (lambda: sb.kalman_filter(random_model(0), [[1, 2]]), "needs inputs of shape"),
        (lambda: sb.kalman_filter(sb.NoisyAR1(phi=1e100), [NAN] * 3), "no finite value at row 2"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(sb.InputError, match=message):
        call()


def ring(states):
    neighbours = np.roll(np.eye(states), 1, axis=0)
    return sb.LinearGaussian(0.5 * np.eye(states) + 0.2 * (neighbours + neighbours.T))


def test_a_ring_of_a_hundred_states_has_its_reference_likelihood():
    y = np.sin(0.1 * np.arange(1, 101)[:, None] + 0.3 * np.arange(100))
    assert sb.kalman_filter(ring(100), y).log_likelihood == close(-13163.545406, 1e-5)


@pytest.mark.parametrize(("states", "sensors"), [(11, 5), (2, 9)])
def test_covariances_that_settle_between_gaps_agree_with_statsmodels(monkeypatch, states, sensors):
    monkeypatch.setattr(passes, "WORK", 1)  # so that each pass is resumed several times
    draw = np.random.default_rng(0).standard_normal
    a, r = draw((states, states)), draw((sensors, sensors))
    a *= 0.8 / np.abs(np.linalg.eigvals(a)).max()
    h, b, d = draw((sensors, states)), draw((states, 1)), draw((sensors, 1))
    model = sb.LinearGaussian(a, h, None, r @ r.T + np.eye(sensors), None, None, b, d)
    y, u = draw((300, sensors)), draw((300, 1))
    y[100:103], y[200:, 1] = NAN, NAN
    run, peer = sb.kalman_filter(model, y, inputs=u), statsmodels_smoother(model, y, u)
    assert run.log_densities == close(peer.llf_obs)
    smoothed, ahead = run.smooth(), run.predict().state
    assert smoothed.mean == close(peer.smoothed_state.T)
    assert smoothed.covariance == close(peer.smoothed_state_cov.T)
    assert ahead.covariance == close(peer.predicted_state_cov[..., :-1].T)


class Moving(sb.Model):
    def initial(self):
        return sb.Normal([0, 0], [0, 1e6])

    def transition(self, x, step):
        return sb.Exactly([x[0] + step.dt * x[1], x[1]])

    def observation(self, x, step):
        return sb.Normal(x[0], 1e-6)


@pytest.mark.parametrize(("first", "start_time"), [(0.01, None), (0.5, 0.0)])
@pytest.mark.parametrize("run_filter", FAMILY[1:])
def test_the_first_step_begins_at_the_start_time(run_filter, first, start_time):
    times = first + 0.01 * np.arange(20)
    run = run_filter(Moving(), 10 * times, times=times, start_time=start_time)
    assert run.mean[-1, 1] == close(10, 1e-6)


def test_inflation_widens_what_each_update_leaves():
    run = sb.extended_kalman_filter(LEVEL, [1, NAN, NAN], inflation=2)
    assert run.variance[:, 0] == close([0.5, 4 * 0.5 + 1, 4])
    assert run.predict(2).state.variance[:, 0] == close([1, 2, 4])
