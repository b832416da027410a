"""The floor, and which filters a study applies to which models."""

from pathlib import Path

import numpy as np
import pytest
import sympy

import signalbench as sb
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
    assert exact.diagnostics == {"floor": True, "how": "Kalman filter"}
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
    assert "particle" in ours.diagnostics["how"]
    # The check is itself an estimate, from about a hundred numbers.
    assert excess(ours, exact) < 2 * floor.PARTICLE_TOLERANCE


@pytest.mark.parametrize("noise", [1e-6, 0])
def test_where_particles_fail_the_unscented_filter_is_only_a_reference(noise):
    model = Disguised(np.eye(2), noise_covariance=noise * np.eye(2))
    ours = estimate(floor.Floor(), model, FILTER, 20)
    assert ours.diagnostics == {"floor": False, "how": "unscented Kalman filter"}


def test_regimes_have_an_exact_floor():
    ours = estimate(floor.Floor(), sb.RegimeSwitching(), FILTER)
    assert ours.diagnostics == {"floor": True, "how": "finite-state filter"}
    assert excess(ours, estimate(Bootstrap(particles=10_000), sb.RegimeSwitching(), FILTER)) < 0.01


def test_a_chaotic_flow_without_process_noise_has_a_reference_that_follows_it():
    model = sb.Lorenz96(sites=8)
    ours = estimate(floor.Floor(), model, FILTER, 400)
    assert ours.diagnostics["floor"] is False and not ours.unreliable
    assert np.mean((ours.state.mean - sb.simulate(model, 400).states) ** 2) < 0.1


def test_one_filter_serves_every_sequence():
    """The first alone has a floor, but the second jumps out of the particles' reach."""
    model = Disguised(np.eye(2))
    calm = sb.simulate(model, 20).observations
    parts = [sb.Series(y, y[:, :0]) for y in (calm, calm + 50 * (np.arange(20) > 9)[:, None])]
    fitted = floor.Floor().fit(sb.Training(parts[0], (FILTER,), sb.Context(1, model)))
    assert fitted.estimate(parts[0], FILTER).diagnostics["floor"] is True
    assert fitted.estimate(sb.Series.of(parts), FILTER).diagnostics["floor"] is False


class Wild(sb.NoisyAR1):
    def transition(self, x, step):
        return sb.StudentT(x, 1, 1.5)


def test_unconverged_particles_are_only_a_reference(monkeypatch):
    monkeypatch.setattr(floor, "PARTICLES", (16,))
    ours = estimate(floor.Floor(), sb.SIR(initial_infected=50), FILTER)
    assert ours.diagnostics == {"floor": False, "how": "particle filter with 16 particles"}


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
