"""Angles that pass half a turn, in every filter of this folder."""

import numpy as np
import pytest
import sympy

import signalbench as sb
from signalbench.filters.angles import wrapped

TURN = 2 * np.pi


def ensemble(model, y):
    return sb.ensemble_kalman_filter(model, y, members=400, inflation=1)


GAUSSIAN = [sb.extended_kalman_filter, sb.unscented_kalman_filter, ensemble]


class Radar(sb.Model):
    """A target that drifts along x = `side`, through y = 0."""

    side: float = -100.0

    def initial(self):
        return sb.Normal([self.side, 30], 4)

    def transition(self, x, step):
        return sb.Normal([x[0], x[1] - 1], 0.1)

    def observation(self, x, step):
        return sb.Normal([sympy.sqrt(x[0] ** 2 + x[1] ** 2), sympy.atan2(x[1], x[0])], [1, 4e-4])


class Bearing(sb.Model):
    """The same, with only its drift unknown."""

    side: float = -100.0

    def initial(self):
        return sb.Normal(30, 4)

    def transition(self, x, step):
        return sb.Normal(x - 1, 0.1)

    def observation(self, x, step):
        return sb.Normal(sympy.atan2(x, self.side), 4e-4)


@pytest.mark.parametrize(
    ("run_filter", "cls"), [*((one, Radar) for one in GAUSSIAN), (sb.grid_filter, Bearing)]
)
def test_a_track_across_the_cut_mirrors_one_that_avoids_it(run_filter, cls):
    y = sb.simulate(cls(100), 60).observations
    mirrored = y.copy()
    mirrored[:, -1] = wrapped(np.pi - y[:, -1], TURN)
    assert np.ptp(mirrored[:, -1]) > 6
    plain, crossing = run_filter(cls(100), y), run_filter(cls(-100), mirrored)
    near = 0.4 if run_filter is ensemble else 1e-6  # members are not mirrored, and err by 0.1
    assert not crossing.unreliable
    assert crossing.log_likelihood == pytest.approx(plain.log_likelihood, abs=5 * near)
    assert crossing.mean[:, -1] == pytest.approx(plain.mean[:, -1], abs=near)
    assert crossing.smooth().mean[:, -1] == pytest.approx(plain.smooth().mean[:, -1], abs=near)
    ours, theirs = (run.predict(3).observation for run in (crossing, plain))
    gap = wrapped(ours.mean[:, -1] + theirs.mean[:, -1] - np.pi, TURN)
    assert gap == pytest.approx(0, abs=near / 50)
    assert ours.variance == pytest.approx(theirs.variance, rel=near)


def test_tracks_across_the_cut_have_the_errors_of_an_independent_filter():
    """Over 1,000 such flights, a wrapped filter in NumPy has an RMSE of 7.34 and a NEES of 3.96."""
    model = sb.CoordinatedTurn(0.01, 0, 100, 4e-4, (-1000, 0, 100, -5, 0), (100, 0.1, 100, 0.1, 0))
    scores = []
    for seed in range(200):
        series = sb.simulate(model, 40, seed)
        run = sb.extended_kalman_filter(model, series.observations)
        error = (run.mean - series.states)[:, :4, None]
        normalised = error * np.linalg.solve(run.covariance[:, :4, :4], error)
        scores.append([np.sum(error[:, ::2] ** 2) / 40, normalised.sum() / 40])
    gap = np.abs(np.mean(scores, axis=0) - [7.34**2, 3.96])
    assert (gap < 4 * np.std(scores, axis=0) * np.sqrt(1 / 200 + 1 / 1000)).all()


class Phase(sb.Model):
    """An angle that turns steadily, and is read with noise."""

    initial_variance: float = 0.01

    def initial(self):
        return sb.WrappedNormal(3, self.initial_variance)

    def transition(self, x, step):
        return sb.WrappedNormal(x + 0.4, 0.01)

    def observation(self, x, step):
        return sb.WrappedNormal(x, 0.04)


@pytest.mark.parametrize("run_filter", [*GAUSSIAN, sb.grid_filter])
def test_a_state_that_is_an_angle_matches_the_unwrapped_problem(run_filter):
    y = sb.simulate(Phase(), 40).observations
    drift = 3 + 0.4 * np.arange(1, 41)[:, None]
    exact = sb.kalman_filter(sb.NoisyAR1(1, 0.01, 0.04, 0, 0.01), wrapped(y - drift, TURN))
    run, near = run_filter(Phase(), y), 0.05 if run_filter is ensemble else 1e-6
    for ours, theirs in (
        (run.filtered(), exact.filtered()),
        (run.smooth(), exact.smooth()),
        (run.predict(2).state, exact.predict(2).state),
    ):
        assert np.abs(ours.mean).max() <= np.pi
        assert wrapped(ours.mean - theirs.mean - drift, TURN) == pytest.approx(0, abs=near)
        assert ours.variance == pytest.approx(theirs.variance, rel=6 * near)


def test_a_grid_takes_a_phase_about_which_nothing_is_known():
    run = sb.grid_filter(Phase(initial_variance=100), [np.nan, 3.1])
    assert run.log_likelihood == pytest.approx(-np.log(TURN), abs=1e-6)
    assert [run.mean[1, 0], run.variance[1, 0]] == pytest.approx([3.1, 0.04], abs=1e-6)
