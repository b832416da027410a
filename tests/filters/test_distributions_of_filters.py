"""What the particle, ensemble, grid and finite filters say beyond a mean: bands, scores, residuals
and paths; and that they say the same a row at a time."""

import numpy as np
import pytest
import sympy
from scipy import stats

import signalbench as sb
from particle_models import Counts, Epidemic
from signalbench.measures import metrics

FILTERS = {
    "bootstrap": lambda model, y: sb.particle_filter(model, y, 4000),
    "ensemble_kalman": sb.ensemble_kalman_filter,
    "grid_filter": sb.grid_filter,
}
EXACT = ["bootstrap", "grid_filter"]
LINEAR = sb.NoisyAR1(phi=0.8)


class Contaminated(sb.NoisyAR1):
    def observation(self, x, step):
        return sb.Mixture([0.93, 0.07], [sb.Normal(x, 0.5), sb.Normal(x, 400)])


class Saturating(sb.NoisyAR1):
    def observation(self, x, step):
        return sb.Censored(sb.Normal(x, 0.5), low=-0.5, high=2)


class Seasonal(sb.RegimeSwitching):
    def observation(self, x, step):
        return sb.Poisson(2 + 6 * x + sympy.cos(step.index))


@pytest.mark.parametrize("name", FILTERS)
def test_paths_residuals_and_bands_are_those_of_the_kalman_filter(name):
    y = sb.simulate(LINEAR, 40).observations
    y[6] = np.nan
    run, exact = FILTERS[name](LINEAR, y), sb.kalman_filter(LINEAR, y)
    assert np.nanmean((run.residuals - exact.residuals) ** 2) < 0.01
    assert np.isnan(run.residuals[6])
    for level in (0.5, 0.683, 0.98):
        ours, theirs = (np.array(one.filtered().band(level)) for one in (run, exact))
        assert np.mean((ours - theirs) ** 2) < 0.01
    ours, theirs = run.paths(2000, seed=1)[..., 0], exact.paths(20_000)[..., 0]
    assert np.mean((ours.mean(axis=0) - theirs.mean(axis=0)) ** 2) < 0.003
    # The changes from row to row show whether the draws are joint ones.
    assert np.diff(ours).var(axis=0).mean() == pytest.approx(
        np.diff(theirs).var(axis=0).mean(), 0.04
    )
    assert (run.paths(5, seed=1) == run.paths(5, seed=1)).all()
    assert run.last(4000, 0).var() == pytest.approx(exact.variance[-1, 0], rel=0.15)


def test_paths_of_a_transition_without_a_density_are_possible_and_many():
    y = sb.simulate(sb.SIR(), 14).observations
    paths = sb.particle_filter(sb.SIR(), y).paths(200)
    assert (np.diff(paths[..., 0]) <= 0).all()
    assert len(np.unique(paths[:, 2], axis=0)) > 10


@pytest.mark.parametrize("name", EXACT)
def test_an_exact_filter_gets_the_scores_of_its_own_distribution(name):
    model = Contaminated(phi=0.9)
    y = sb.simulate(model, 1500).observations
    run = FILTERS[name](model, y)
    ahead = run.predict().observation
    assert metrics.log_density(y, ahead).mean() == pytest.approx(run.log_densities.mean(), abs=0.06)
    assert metrics.crps(y, ahead).mean() < 0.8 * np.abs(y - np.median(y)).mean()


@pytest.mark.parametrize("name", EXACT)
@pytest.mark.parametrize("model", [Counts(level=0.7), Seasonal(), Saturating(phi=0.8)], ids=type)
def test_bands_keep_to_the_support_and_residuals_are_normal(model, name):
    y = sb.simulate(model, 1000).observations
    run = FILTERS[name](model, y)
    assert not run.unreliable
    ahead = run.predict().observation
    for level in (0.8, 0.95, 0.99999):
        lower, upper = ahead.band(level)
        assert lower.min() == y.min()
        assert np.mean((lower <= y) & (y <= upper)) > level - 0.04
    assert stats.kstest(run.residuals[:, 0], "norm").pvalue > 0.001


def test_guided_particles_take_a_censored_sensor():
    model = Saturating(phi=0.8)
    series = sb.simulate(model, 300)
    exact = sb.grid_filter(model, series.observations)
    guided = sb.particle_filter(model, series.observations, proposal="guided")
    assert guided.log_likelihood == pytest.approx(exact.log_likelihood, abs=1.5)
    assert np.mean((guided.mean - exact.mean) ** 2) < 0.01 * exact.variance.mean()


@pytest.mark.parametrize(
    ("model", "name", "whole"),
    [
        (Counts(), "bootstrap", lambda m, y: sb.particle_filter(m, y, 1000)),
        (Epidemic(), "bootstrap", lambda m, y: sb.particle_filter(m, y, 1000)),
        (
            Counts(),
            "guided_particles",
            lambda m, y: sb.particle_filter(m, y, 1000, proposal="guided"),
        ),
        (Counts(), "grid_filter", lambda m, y: sb.grid_filter(m, y, points=256)),
        (sb.NonlinearGrowth(), "grid_filter", lambda m, y: sb.grid_filter(m, y, points=256)),
        (Seasonal(), "grid_filter", sb.grid_filter),
    ],
)
def test_live_they_give_the_same_across_a_save(model, name, whole, tmp_path):
    y = sb.simulate(model, 25).observations
    y[4] = np.nan
    run, live = whole(model, y), sb.live(model, name)
    ahead = run.predict().observation
    for t, row in enumerate(y):
        if t == 11:
            live.save(tmp_path / "state.npz")
            (live := sb.live(model, name)).restore(tmp_path / "state.npz")
        pairs = (live.predict().observation, ahead[t]), (live.update(row), run.filtered()[t])
        for ours, theirs in pairs:
            for part in ("mean", "variance", "lower", "upper"):
                np.testing.assert_allclose(getattr(ours, part), getattr(theirs, part), atol=1e-9)
    assert live.log_likelihood == pytest.approx(run.log_likelihood)
    assert not live.unreliable


@pytest.mark.parametrize("name", EXACT)
def test_live_they_flag_a_reading_that_they_cannot_follow(name):
    live = sb.live(LINEAR, name)
    for value in (0.1, 0.5, -0.2, 25):
        assert not live.unreliable
        live.update(value)
    assert "row 4" in live.unreliable
