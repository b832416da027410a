"""What every filter's result offers, and when it calls itself unreliable."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import signalbench as sb
from signalbench.filters.divergence import lost_signal
from signalbench.filters.gaussian import kalman
from signalbench.models.problem import prepare

EVERY = [sb.kalman_filter, sb.grid_filter, sb.ensemble_kalman_filter, sb.particle_filter]
NONLINEAR = [sb.extended_kalman_filter, sb.unscented_kalman_filter]


@pytest.mark.parametrize("run_filter", EVERY)
def test_every_result_has_the_same_members(run_filter):
    y = pd.Series([0.5, np.nan, 1.5, 1.0], pd.date_range("2020", periods=4))
    run = run_filter(sb.NoisyAR1(), y)
    assert run.unreliable == ""
    assert f"log-likelihood {run.log_likelihood:.4f}" in repr(run)
    frame = run.to_frame()
    assert frame.index.equals(y.index)
    assert list(frame) == ["mean", "variance", "lower", "upper"]
    assert frame.to_numpy() == pytest.approx(
        np.hstack([run.mean, run.variance, run.lower, run.upper])
    )
    assert run.to_frame(smoothed=True)["mean"].to_numpy() == pytest.approx(run.smooth().mean[:, 0])
    assert run.covariance[:, 0] == pytest.approx(run.variance)
    assert (run.regimes, run.probabilities) == (None, None)
    far, near, again = run.predictions([3, 1, 3])
    assert far.state.mean == pytest.approx(again.state.mean)
    assert near.state.mean == pytest.approx(run.predict(1).state.mean, abs=0.2)
    assert pickle.loads(pickle.dumps(run)).smooth().mean == pytest.approx(run.smooth().mean)


@pytest.mark.parametrize("run_filter", [*EVERY, *NONLINEAR])
def test_every_filter_takes_times_in_any_unit_and_from_any_origin(run_filter):
    y = pd.DataFrame({"level": [0.5, np.nan, 1.5, 1.0]}, list("abcd"))
    plain = run_filter(sb.NoisyAR1(), y)
    fast, seconds = sb.NoisyAR1(process_variance=100), 0.01 * np.arange(1, 5)
    for run in (run_filter(fast, y, times=seconds), run_filter(fast, y, times=1.7e9 + seconds)):
        assert run.to_frame().index.tolist() == list("abcd")
        assert run.to_frame().to_numpy() == pytest.approx(plain.to_frame().to_numpy(), abs=0.1)
    later = run_filter(fast, y * np.nan, times=pd.Series(seconds, y.index), start_time=-1)
    assert later.variance[0, 0] == pytest.approx(102, rel=0.5)  # 100 members err by a seventh


@pytest.mark.parametrize("run_filter", [*EVERY[:3], *NONLINEAR])
def test_epoch_times_are_even_for_a_model_that_ignores_time(run_filter):
    model, y = sb.LinearGaussian(), np.sin(np.arange(50))
    timed = run_filter(model, y, times=1.7e9 + np.arange(50) / 1000)
    assert timed.log_likelihood == run_filter(model, y).log_likelihood


@pytest.mark.parametrize("run_filter", EVERY[:3])
def test_a_filter_that_cannot_keep_up_is_flagged_in_all_its_answers(run_filter):
    y = np.linspace(0, 3, 150) ** 2
    run = run_filter(sb.NoisyAR1(phi=0.1, process_variance=0.01, noise_variance=1), y)
    for result in (run, run.filtered(), run.smooth(), run.predict(2).observation):
        assert "lost the signal" in result.unreliable


def test_the_extended_filter_loses_lorenz_96_unless_it_is_inflated():
    series = sb.simulate(sb.Lorenz96(), 800)
    plain, inflated = (
        sb.extended_kalman_filter(sb.Lorenz96(), series.observations, inflation=inflation)
        for inflation in (1, 1.06)
    )
    assert "lost the signal" in plain.unreliable
    assert not inflated.unreliable
    errors = [np.mean((one.mean - series.states) ** 2) for one in (inflated.smooth(), inflated)]
    assert errors[0] < errors[1] < 0.3**2


@pytest.mark.parametrize(
    ("model", "steps"), [(sb.LorenzFlow(), 6000), (sb.Ricker(), 100), (sb.NonlinearGrowth(), 3000)]
)
def test_the_extended_filter_never_looks_sound_where_its_tangent_fails(model, steps):
    for seed in range(5):
        y = sb.simulate(model, steps, seed).observations
        try:
            reason = sb.extended_kalman_filter(model, y, inflation=1).unreliable
        except sb.InputError as error:
            reason = str(error)
        assert "lost the signal" in reason or "diverged" in reason


def test_a_filter_that_is_sure_of_a_wrong_constant_is_lost():
    counts = np.random.default_rng(0).poisson(np.tile([2, 120], 30))[:, None].astype(float)
    assert "row 2" in lost_signal(counts, np.full_like(counts, 2), np.full_like(counts, 2))


@pytest.mark.parametrize(
    "spoil",
    [
        lambda y: y + 1e6 * (np.arange(len(y)) == 100),
        lambda y: y + 40 * (np.arange(len(y)) > 100),
        lambda y: 1000 * y,
        lambda y: y + np.random.default_rng(0).standard_t(1.5, len(y)),
    ],
    ids=["outlier", "step", "other units", "heavy tails"],
)
def test_an_imperfect_model_has_not_lost_the_signal(spoil):
    model = sb.NoisyAR1(process_variance=0.1)
    for seed in range(10):
        y = sb.simulate(model, 300, seed).observations[:, 0]
        assert not sb.kalman_filter(model, spoil(y)).unreliable


def test_nor_has_a_somewhat_wrong_nonlinear_one():
    truth = sb.Lorenz(noise_variance=0.01, process_variance=1e-4, rotation=1)
    y = sb.simulate(truth, 1000).observations
    assert not sb.extended_kalman_filter(truth.replace(rotation=0), y).unreliable


@pytest.mark.parametrize("times", [pd.date_range, pd.period_range])
def test_rows_that_are_dated_newest_first_are_refused(times):
    y = pd.Series([1.0, 2.0, 3.0], times("2024-01-01", periods=3))
    assert sb.kalman_filter(sb.NoisyAR1(), y).to_frame().index.equals(y.index)
    with pytest.raises(sb.InputError, match="not oldest first"):
        sb.kalman_filter(sb.NoisyAR1(), y[::-1])


class Beside(sb.Lorenz96):
    """A chaotic ring, an unknown constant that a sensor reads, and a slow state that none does."""

    def initial(self):
        return [super().initial(), sb.Normal([0, 0], 1)]

    def transition(self, x, step):
        slow = sb.Exactly([x[-2], 0.995 * x[-1] + 0.01 * x[0]])
        return [super().transition(x[:-2], step), slow]

    def observation(self, x, step):
        return sb.Normal(x[:-1], 1)


def test_the_default_inflation_holds_chaos_and_leaves_the_rest_alone():
    model = Beside(sites=10)
    series = sb.simulate(model, 3000)
    run, plain = (
        sb.extended_kalman_filter(model, series.observations, inflation=one) for one in (None, 1)
    )
    errors = [
        np.mean((one.mean - series.states)[:, :10] ** 2) for one in (run.smooth(), run, plain)
    ]
    assert errors[0] < errors[1] < 0.05 < 1 < errors[2]
    assert not run.unreliable
    assert run.variance[-1, -2] == pytest.approx(1 / 3001)
    assert run.variance[:, -1].max() < 1


@pytest.mark.parametrize("model", [sb.Lorenz(), sb.CoordinatedTurn()], ids=type)
def test_there_is_no_inflation_where_none_is_needed(model):
    y = sb.simulate(model, 1000).observations
    run, plain = (sb.extended_kalman_filter(model, y, inflation=one) for one in (None, 1))
    assert (run.mean == plain.mean).all()


@pytest.mark.parametrize("name", ["extended_kalman", "unscented_kalman"])
def test_a_filter_that_fails_on_the_model_s_own_simulations_is_lost(name):
    model, run_filter = sb.NonlinearGrowth(process_variance=7), getattr(sb, f"{name}_filter")
    for seed in range(100, 110):
        assert "lost" in run_filter(model, sb.simulate(model, 100, seed).observations).unreliable
    live = sb.live(model, name)
    live.update(1.0)
    assert "own simulations" in live.unreliable


def test_a_loss_within_the_unscored_rows_does_not_count():
    model = sb.NoisyAR1(phi=0.1, process_variance=0.01)
    y = sb.simulate(model, 200).observations
    y[:40] += 30
    problem = prepare(model, y)
    flags = [
        bool(kalman.run_filter(replace(problem, first_scored=k)).unreliable) for k in (0, 30, 60)
    ]
    assert flags == [True, True, False]


def test_paths_have_the_joint_distribution_of_the_states():
    model = sb.LinearGaussian([[1, 1], [0, 0.8]], [[1, 0]], [[0, 0], [0, 1]], 2)
    y, count = np.array([0.5, np.nan, 2, 1, 4]), 20_000
    a, sources = np.array(model.transition_matrix), np.eye(7)  # x_0, and each row's noise
    loadings = [sources[:2]]
    for t in range(5):
        loadings.append(a @ loadings[-1] + [np.zeros(7), sources[2 + t]])
    prior = np.vstack(loadings[1:]) @ np.vstack(loadings[1:]).T
    seen = [0, 4, 6, 8]
    gain = prior[:, seen] @ np.linalg.inv(prior[np.ix_(seen, seen)] + 2 * np.eye(4))
    covariance = prior - gain @ prior[seen]
    paths, sd = (
        sb.kalman_filter(model, y).paths(count).reshape(count, 10),
        np.diag(covariance) ** 0.5,
    )
    assert np.abs((paths.mean(axis=0) - gain @ y[~np.isnan(y)]) / sd).max() < 4 / count**0.5
    assert np.abs((np.cov(paths.T) - covariance) / np.outer(sd, sd)).max() < 6 / count**0.5


def test_a_frame_takes_the_names_of_the_states():
    class Named(sb.NoisyAR1):
        state_names = ("level",)

    columns = sb.kalman_filter(Named(), [1.0]).to_frame().columns.tolist()
    assert columns == ["mean_level", "variance_level", "lower_level", "upper_level"]
