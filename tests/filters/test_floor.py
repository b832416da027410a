"""The floor, and which filters a study applies to which models."""

from pathlib import Path

import numpy as np
import pytest
import sympy

import signalbench as sb
from signalbench.filters import choice
from signalbench.methods import floor
from signalbench.methods.bootstrap import Bootstrap
from signalbench.methods.extended_kalman import ExtendedKalman
from signalbench.methods.grid_filter import GridFilter
from signalbench.methods.kalman import Kalman
from signalbench.methods.unscented_kalman import UnscentedKalman
from signalbench.study.file import read_study
from signalbench.study.plan import make_plan
from studies import planned

TASKS = [sb.Task("predict", 1), sb.Task("predict", 4), sb.Task("filter"), sb.Task("smooth")]
FILTER = sb.Task("filter")


def estimate(method, model, task, steps=60, truth=None):
    drawn = sb.simulate(truth or model, steps)
    series = sb.Series(drawn.observations, drawn.inputs)
    fitted = method.fit(sb.Training(series, (task,), sb.Context(1, method.given_model(model, {}))))
    return fitted.estimate(series, task)


def excess(ours, exact):
    return np.mean((ours.state.mean - exact.state.mean) ** 2) / exact.state.variance.mean()


@pytest.mark.parametrize("task", TASKS, ids=str)
@pytest.mark.parametrize("cls", [ExtendedKalman, UnscentedKalman, GridFilter])
def test_each_method_is_at_the_floor_of_a_linear_model_that_it_assumes(cls, task):
    truth, assumed = sb.NoisyAR1(), sb.NoisyAR1(phi=0.5)
    exact = estimate(floor.Floor(), assumed, task, truth=truth)
    ours = estimate(cls(assume={"phi": 0.5}), truth, task)
    assert exact.diagnostics == {"floor": True, "how": "Kalman filter", "error": 0}
    for target in cls().targets(task):
        for part in ("mean", "variance"):
            expected = getattr(getattr(exact, target), part)
            assert getattr(getattr(ours, target), part) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("task", TASKS, ids=str)
@pytest.mark.parametrize("model", [sb.NonlinearGrowth(), sb.StochasticVolatility()], ids=type)
def test_a_grid_floor_is_within_its_tolerance_of_a_far_finer_grid(model, task):
    ours = estimate(floor.Floor(), model, task, 30)
    assert ours.diagnostics["floor"] is True
    assert "grid" in ours.diagnostics["how"]
    assert excess(ours, estimate(GridFilter(points=1024), model, task, 30)) < floor.GRID_TOLERANCE


class Disguised(sb.LinearGaussian):
    """Linear wherever the state goes, but not by its formula."""

    def observation(self, x, step):
        return sb.Normal([sympy.Min(x[0], 1e9), x[1]], covariance=self.noise_covariance)


@pytest.mark.parametrize("task", TASKS, ids=str)
def test_a_particle_floor_is_near_the_exact_answer(task):
    a = [[0.9, 0.2], [0, 0.7]]
    ours = estimate(floor.Floor(), Disguised(a), task)
    exact = estimate(Kalman(), sb.LinearGaussian(a), task)
    assert ours.diagnostics["floor"] is True
    assert excess(ours, exact) < ours.diagnostics["error"] <= floor.PARTICLE_TOLERANCE


class Folded(sb.Model):
    """Two independent states, each with two modes, so that only particles follow them."""

    size: int = 2

    def initial(self):
        return sb.Normal([0] * self.size, 1)

    def transition(self, x, step):
        return sb.Normal(0.6 * x + 0.3, 1)

    def observation(self, x, step):
        return sb.Normal(x**2, 1)


def test_the_floors_error_is_its_distance_from_the_exact_answer():
    ours, y = (
        estimate(floor.Floor(), Folded(), FILTER, 300),
        sb.simulate(Folded(), 300).observations,
    )
    exact = [sb.grid_filter(Folded(size=1), column) for column in y.T]
    shares = [
        np.mean((ours.state.mean[:, [i]] - one.mean) ** 2) / one.variance.mean()
        for i, one in enumerate(exact)
    ]
    assert ours.diagnostics["floor"] is True
    assert 0.5 < max(shares) / ours.diagnostics["error"] < 2


def test_a_precise_sensor_has_a_floor_by_guided_particles():
    ours = estimate(
        floor.Floor(), Disguised(np.eye(2), noise_covariance=1e-6 * np.eye(2)), FILTER, 20
    )
    assert ours.diagnostics["floor"] is True
    assert "iterated" in ours.diagnostics["how"] or "guided" in ours.diagnostics["how"]


def test_where_particles_cannot_run_a_gaussian_filter_is_only_a_reference():
    ours = estimate(
        floor.Floor(), Disguised(np.eye(2), noise_covariance=np.zeros((2, 2))), FILTER, 20
    )
    assert ours.diagnostics == {"floor": False, "how": "iterated Kalman filter"}


def test_a_track_that_particles_lose_does_not_spoil_the_floor(monkeypatch):
    monkeypatch.setattr(choice, "PARTICLES", (128, 512))
    model = sb.CoordinatedTurn()
    drawn = [sb.simulate(model, 100, seed) for seed in range(12)]
    series = sb.Series.of([sb.Series(one.observations, one.inputs) for one in drawn])
    fitted = floor.Floor().fit(sb.Training(series, (FILTER,), sb.Context(1, model)))
    iterated = np.vstack([sb.iterated_kalman_filter(model, one.observations).mean for one in drawn])
    states = np.vstack([one.states for one in drawn])
    ours = fitted.estimate(series, FILTER).state.mean
    assert np.mean((ours - states) ** 2) < 1.05 * np.mean((iterated - states) ** 2)


def test_regimes_have_an_exact_floor():
    ours = estimate(floor.Floor(), sb.RegimeSwitching(), FILTER)
    assert ours.diagnostics == {"floor": True, "how": "finite-state filter", "error": 0}
    assert excess(ours, estimate(Bootstrap(particles=10_000), sb.RegimeSwitching(), FILTER)) < 0.01


def test_a_chaotic_flow_without_process_noise_has_a_reference_that_follows_it():
    model = sb.Lorenz96(sites=8)
    ours = estimate(floor.Floor(), model, FILTER, 400)
    assert ours.diagnostics["floor"] is False and not ours.unreliable
    assert np.mean((ours.state.mean - sb.simulate(model, 400).states) ** 2) < 0.1


class Wild(sb.NoisyAR1):
    def transition(self, x, step):
        return sb.StudentT(x, 1, 1.5)


def test_unconverged_particles_are_only_a_reference(monkeypatch):
    monkeypatch.setattr(choice, "PARTICLES", (16,))
    ours = estimate(floor.Floor(), Folded(), FILTER)
    assert ours.diagnostics["floor"] is False


@pytest.mark.parametrize(
    ("method", "model", "reason"),
    [
        (Kalman(), sb.Lorenz(), "not linear"),
        (Kalman(), None, "assume: {model: noisy_ar1}"),
        (ExtendedKalman(), sb.StochasticVolatility(), "does not depend on the state"),
        (UnscentedKalman(), Wild(), "infinite variance"),
        (UnscentedKalman(start="diffuse"), sb.Lorenz(), "needs a linear-Gaussian model"),
        (GridFilter(), sb.Lorenz(), "a grid takes one state"),
    ],
)
def test_a_method_says_why_it_does_not_apply(method, model, reason):
    assert reason in method.objection(model)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"fit": ["noise"]}, "did you mean 'noise_variance'"),
        ({"fit": ["phi", "phi"]}, "twice"),
        ({"fit": ["phi"], "assume": {"phi": 1}}, "both assumed and learned"),
        ({"assume": {"model": "lorenz"}}, "the assumed model has 3 state"),
    ],
)
def test_a_slip_in_the_settings_is_refused_when_planning(tmp_path, settings, message):
    with pytest.raises(sb.InputError, match=message):
        planned(tmp_path, methods=[{"method": "kalman", **settings}])


def test_the_nonlinear_study_hands_the_mistaken_filters_their_mistakes():
    plan = make_plan(read_study(Path(__file__).parents[2] / "config" / "nonlinear.yaml"))
    cells = {cell.contender.label: cell for cell in plan.cells}
    short, straight = cells["ekf_order_2"], cells["ekf_unrotated"]
    assert (short.scenario.model.order, short.pairing.model.order) == (5, 2)
    assert (straight.scenario.model.rotation, straight.pairing.model.rotation) == (1, 0)
