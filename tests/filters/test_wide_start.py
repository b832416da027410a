"""The Kalman family on badly scaled models, against the textbook recursions with 300 digits."""

import mpmath
import numpy as np
import pytest

import signalbench as sb

NAN = np.nan


def exact(model, y):
    """The log-likelihood, and the filtered and the smoothed (mean, variance) of each row."""
    with mpmath.workdps(300):
        a, h, q, r, mean, p = (mpmath.matrix(part) for part in list(model.settings().values())[:6])
        filtered, total = [], 0
        for row in y:
            mean, p = a * mean, a * p * a.T + q
            if seen := np.flatnonzero(~np.isnan(row)).tolist():
                pick = mpmath.matrix(np.eye(len(row))[seen].tolist())
                s = pick * (h * p * h.T + r) * pick.T
                error, cross = mpmath.matrix(row[seen].tolist()) - pick * h * mean, p * h.T * pick.T
                total -= (
                    mpmath.log(mpmath.det(2 * mpmath.pi * s)) + (error.T * s**-1 * error)[0]
                ) / 2
                mean, p = mean + cross * s**-1 * error, p - cross * s**-1 * cross.T
            filtered.append((mean, p))
        smoothed = filtered[-1:]
        for mean, p in filtered[-2::-1]:
            ahead, (later, spread) = a * p * a.T + q, smoothed[0]
            gain = p * a.T * ahead**-1
            smoothed.insert(
                0, (mean + gain * (later - a * mean), p + gain * (spread - ahead) * gain.T)
            )
        return float(total), *(
            np.array([[list(m), [p[i, i] for i in range(p.rows)]] for m, p in part], float)
            for part in (filtered, smoothed)
        )


def assert_exact(run, model, y, tolerance=1e-8):
    log_likelihood, *beliefs = exact(model, y)
    assert run.log_likelihood == pytest.approx(log_likelihood, abs=100 * tolerance)
    for ours, theirs in zip((run, run.smooth()), beliefs, strict=True):
        mean, variance = theirs.swapaxes(0, 1)
        assert (np.abs(ours.mean - mean) <= 1e-6 * np.sqrt(variance)).all()
        np.testing.assert_allclose(ours.variance, variance, rtol=tolerance, atol=1e-14)


def seasonal(period):
    """A level, a slope and a season."""
    a = np.zeros((period + 1, period + 1))
    a[:2, :2], a[2, 2:], a[3:, 2:-1] = [[1, 1], [0, 1]], -1, np.eye(period - 2)
    return a, [[1, 0, 1] + [0] * (period - 2)], np.diag([1, 0.1, 0.3] + [0] * (period - 2))


draw = np.random.default_rng(0).standard_normal
# The transition, the sensors and the shape of the process noise.
SYSTEMS = {
    "two sensors": ([[1]], [[1], [1]], [[1]]),
    "position and speed": ([[1, 1], [0, 1]], [[1, 0]], [[1 / 3, 1 / 2], [1 / 2, 1]]),
    "one sum seen twice": ([[0.9, 0.2], [0.1, 0.7]], [[0.3, 0.7], [0.3, 0.7]], np.eye(2)),
    "season": seasonal(6),
    "dense": (0.4 * draw((7, 7)), draw((2, 7)), np.eye(7)),
}


@pytest.mark.parametrize("width", [1, 1e4, 1e9, 1e15, 1e60])
@pytest.mark.parametrize("name", SYSTEMS)
def test_a_wide_start_costs_no_digits(name, width):
    a, h, q = map(np.array, SYSTEMS[name])
    noise = 1e-6 * (0.8 * np.eye(len(h)) + 0.2)
    model = sb.LinearGaussian(a, h, 1e-6 * q, noise, np.zeros(len(a)), width * np.eye(len(a)))
    y = 1e-3 * np.random.default_rng(1).standard_normal((10, len(h))) + 0.1
    y[2, 0] = NAN
    assert_exact(sb.kalman_filter(model, y), model, y)


@pytest.mark.parametrize("run_filter", [sb.kalman_filter, sb.ensemble_kalman_filter])
def test_two_sensors_count_alike_after_a_wide_start(run_filter):
    model = sb.LinearGaussian(1, [[1], [1]], 1e-6, 1e-6 * np.eye(2), 0, 1e15)
    run = run_filter(model, [[10.000, 10.002], [10.001, 10.003]])
    assert run.mean[0, 0] == pytest.approx(10.001, abs=1e-6)
    assert run.variance[0, 0] == pytest.approx(5e-7, rel=1e-3)
    assert run.log_likelihood == pytest.approx(
        -3.5116, abs=1e-4 if run_filter is sb.kalman_filter else 1
    )


@pytest.mark.parametrize("width", [1e2, 1e6, 1e8, 1e15])
def test_a_grid_is_exact_after_a_wide_start_or_refuses_it(width):
    model, y = sb.NoisyAR1(initial_variance=width), [10, 11]
    if width <= 1e6:
        exact_run = sb.kalman_filter(model, y)
        assert sb.grid_filter(model, y).log_likelihood == pytest.approx(exact_run.log_likelihood)
    else:
        with pytest.raises(sb.InputError, match=r"at row 1.* needs no grid"):
            sb.grid_filter(model, y)


class Track(sb.Model):
    width: float = 1.0

    def initial(self):
        return sb.Normal([0, 0], self.width)

    def transition(self, x, step):
        return sb.Normal([x[0] + x[1], x[1]], 1e-6)

    def observation(self, x, step):
        return sb.Normal([x[0], x[0]], 1e-6)


@pytest.mark.parametrize("width", [1e9, 1e15])
@pytest.mark.parametrize("run_filter", [sb.extended_kalman_filter, sb.unscented_kalman_filter])
def test_nor_does_it_in_the_nonlinear_filters(run_filter, width):
    y = np.array([[10, 10.002], [10.001, 10.003], [NAN, 10.002], [10.004, 10.003]])
    small, wide = 1e-6 * np.eye(2), width * np.eye(2)
    twin = sb.LinearGaussian([[1, 1], [0, 1]], [[1, 0], [1, 0]], small, small, [0, 0], wide)
    assert_exact(run_filter(Track(width), y), twin, y, 1e-6)


def test_a_moving_average_seen_without_noise_is_smoothed_stably():
    """Its state is pinned down ever more exactly, which a backward pass must not invert."""
    shock = np.array([1, 0.5])
    model = sb.LinearGaussian([[0.3, 1], [0, 0]], [[1, 0]], np.outer(shock, shock), 0)
    y = sb.simulate(model, 150).observations
    mean, variance = exact(model, y)[2].swapaxes(0, 1)
    smoothed = sb.kalman_filter(model, y).smooth()
    assert smoothed.mean == pytest.approx(mean, abs=1e-6)
    assert smoothed.variance == pytest.approx(variance, abs=1e-6)
