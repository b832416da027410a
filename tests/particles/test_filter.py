"""The bootstrap filter and its smoother, against exact answers and a NumPy twin."""

import pickle
import subprocess
import sys
import threading
import tracemalloc

import numpy as np
import pytest
from scipy import stats

import signalbench as sb
from particle_models import Counts, Outliers, Shocks, tracker
from signalbench.filters.particles import kernel
from signalbench.filters.particles.filter import ParticleFilter
from signalbench.filters.particles.paths import PathSummary
from signalbench.filters.pooling import Mixture
from signalbench.models.problem import prepare

LOCAL_LEVEL = sb.NoisyAR1(initial_variance=0)
NAN = np.nan


def twin(model, y, particles, seed, resample_below):
    """What step.h computes, for a NoisyAR1: the means, the ESS and the log-likelihood."""
    random, uniform = np.random.default_rng(seed), np.full(particles, 1 / particles)
    x = random.normal(model.initial_mean, model.initial_variance**0.5, particles)
    weight, means, ess, log_likelihood = uniform, [], [], 0
    for value in y:
        if 1 / (weight @ weight) < resample_below * particles:
            levels = (np.arange(particles) + random.random()) / particles
            x, weight = x[weight.cumsum().searchsorted(levels)], uniform
        x = random.normal(model.phi * x, model.process_variance**0.5)
        if not np.isnan(value):
            variance = model.noise_variance
            log_weight = (
                np.log(weight) - (np.log(2 * np.pi * variance) + (value - x) ** 2 / variance) / 2
            )
            increment = np.logaddexp.reduce(log_weight)
            weight, log_likelihood = np.exp(log_weight - increment), log_likelihood + increment
        means.append(weight @ x)
        ess.append(1 / (weight @ weight))
    return means, ess, log_likelihood


def assert_close(got, exact, ess):
    """To five standard errors of a Gaussian sample of that effective size."""
    error = 5 / ess**0.5
    assert (np.abs(got.mean - exact.mean) <= error * exact.variance**0.5).all()
    np.testing.assert_allclose(got.variance, exact.variance, rtol=error * 2**0.5)
    for limit, sign in ((got.lower, -1), (got.upper, 1)):
        reach = (limit - exact.mean) / exact.variance**0.5
        np.testing.assert_allclose(reach, sign * 1.96, atol=2.7 * error)


@pytest.mark.parametrize("resample_below", [0, 0.5, 1])
def test_the_filter_behaves_as_its_twin(resample_below):
    model, y = sb.NoisyAR1(phi=0.8, noise_variance=2), [1, 3, NAN, -1, 0, 2]
    ours = (sb.particle_filter(model, y, 50, s, resample_below=resample_below) for s in range(500))
    ours = np.array([[*run.mean[:, 0], *run.ess, run.log_likelihood] for run in ours])
    theirs = np.array([np.hstack(twin(model, y, 50, s, resample_below)) for s in range(500)])
    error = np.sqrt((ours.var(axis=0) + theirs.var(axis=0)) / 500)
    assert (np.abs(ours.mean(axis=0) - theirs.mean(axis=0)) < 4 * error + 1e-6).all()
    assert ours[:, -1].std() == pytest.approx(theirs[:, -1].std(), rel=0.2)


@pytest.mark.parametrize(("particles", "resample_below"), [(13, 1), (64, 0.5), (300, 0)])
def test_the_likelihood_is_unbiased(particles, resample_below):
    model = sb.NoisyAR1(phi=0.7, noise_variance=4)
    problem = prepare(model, sb.simulate(model, 12).observations)
    run = kernel.Filter(problem, particles, resample_below)
    estimates = np.array([run.log_likelihood(problem.parameters, seed) for seed in range(10_000)])
    ratios = np.exp(estimates - sb.kalman_filter(model, problem.y).log_likelihood)
    assert abs(ratios.mean() - 1) < 4 * stats.sem(ratios) < 0.04


@pytest.mark.parametrize("phi", [0.1, 1])
@pytest.mark.parametrize("noise_variance", [1, 5])
def test_a_thousand_particles_come_within_one_per_cent_of_kalman(phi, noise_variance):
    model = sb.NoisyAR1(phi=phi, noise_variance=noise_variance)
    series = sb.simulate(model, 10_000)
    run = sb.particle_filter(model, series.observations, 1000)
    exact = sb.kalman_filter(model, series.observations)
    ours, best = (np.mean((r.mean - series.states) ** 2) for r in (run, exact))
    assert ours / best == pytest.approx(1, abs=0.01)
    covered = (run.lower < series.states) & (series.states < run.upper)
    assert covered.mean() == pytest.approx(0.95, abs=0.012)
    assert not run.unreliable


@pytest.mark.parametrize("covariance", [[[0.25, 0.5], [0.5, 1]], [[1, 0.3], [0.3, 1]]])
def test_every_task_matches_kalman_with_inputs_and_partly_missing_rows(covariance):
    model = tracker(process_covariance=covariance)
    series = sb.simulate(model, 12, seed=2)
    y = series.observations
    y[2, 0] = y[5] = y[6, 1] = NAN
    run = sb.particle_filter(model, y, 100_000, inputs=series.inputs)
    exact = sb.kalman_filter(model, y, inputs=series.inputs)
    ess = run.ess.min() / 2
    assert_close(run, exact, ess)
    np.testing.assert_allclose(run.covariance, exact.covariance, atol=8 / ess**0.5)
    np.testing.assert_allclose(run.log_densities, exact.log_densities, atol=5 / ess**0.5)
    assert run.log_likelihood == pytest.approx(
        exact.log_likelihood, abs=5 * (1 / run.ess).sum() ** 0.5
    )
    for horizon in (1, 3, 50):
        assert_close(run.predict(horizon).state, exact.predict(horizon).state, ess)
        assert_close(run.predict(horizon).observation, exact.predict(horizon).observation, ess)
    assert_close(run.smooth(20_000), exact.smooth(), ess / 4)


def test_the_smoother_keeps_its_accuracy_on_a_long_series():
    model = sb.NoisyAR1()
    series = sb.simulate(model, 3000)
    smoothed = sb.particle_filter(model, series.observations, 1000).smooth()
    exact = sb.kalman_filter(model, series.observations).smooth()
    assert np.mean((smoothed.mean - exact.mean) ** 2) < 0.01 * exact.variance.mean()
    assert smoothed.variance[:100].mean() == pytest.approx(exact.variance[:100].mean(), rel=0.04)
    assert not smoothed.unreliable


def test_paths_that_can_only_follow_ancestors_are_kept_from_merging():
    model = tracker()  # its process noise is singular
    series = sb.simulate(model, 2000)
    smoothed = sb.particle_filter(model, series.observations, inputs=series.inputs).smooth()
    exact = sb.kalman_filter(model, series.observations, inputs=series.inputs).smooth()
    assert np.mean((smoothed.mean - exact.mean) ** 2 / exact.variance) < 0.05
    assert np.mean(smoothed.variance / exact.variance) == pytest.approx(1, abs=0.05)
    covered = (smoothed.lower < series.states) & (series.states < smoothed.upper)
    assert covered.mean() > 0.91 and not smoothed.unreliable


@pytest.mark.parametrize(
    "model",
    [sb.NonlinearGrowth(), sb.StochasticVolatility(), Counts(), Outliers()],
    ids=repr,
)
def test_the_filter_agrees_with_the_grid_filter(model):
    y = sb.simulate(model, 60, seed=1).observations
    y[20] = NAN
    run, exact = sb.particle_filter(model, y, 50_000), sb.grid_filter(model, y)
    error = 2 * np.mean(1 / run.ess)  # the squared error of a mean, as a share of the variance
    assert run.log_likelihood == pytest.approx(
        exact.log_likelihood, abs=4 * (len(y) * error) ** 0.5
    )
    ahead, exact_ahead = run.predict(2), exact.predict(2)
    for got, right, allowed in (
        (run, exact, 3 * error),
        (ahead.state, exact_ahead.state, 3 * error),
        (ahead.observation, exact_ahead.observation, 3 * error),
        (run.smooth(10_000), exact.smooth(), 10 * error + 3e-4),
    ):
        assert np.mean((got.mean - right.mean) ** 2) < allowed * right.variance.mean()
        assert np.median(got.variance / right.variance) == pytest.approx(1, abs=0.02)


def test_heavy_tailed_states_and_log_normal_observations_match_quadrature():
    y = sb.simulate(Shocks(), 10).observations
    run, x = sb.particle_filter(Shocks(), y, 100_000), np.linspace(-8, 8, 801)
    move = stats.t.pdf(x[:, None], 8, 0.7 * x, 0.3) * 0.02
    mass, log_likelihood = stats.t.pdf(x, 8, 0, 0.5) * 0.02, 0
    for t, value in enumerate(y):
        mass = move @ mass * stats.lognorm.pdf(value, 0.2**0.5, 0, np.exp(np.sin(x) + x))
        log_likelihood, mass = log_likelihood + np.log(mass.sum()), mass / mass.sum()
        error = 5 * (run.variance[t, 0] / run.ess[: t + 1].min()) ** 0.5
        assert run.mean[t, 0] == pytest.approx(mass @ x, abs=error)
    assert run.log_likelihood == pytest.approx(log_likelihood, abs=5 * (1 / run.ess).sum() ** 0.5)


def test_the_band_of_predicted_counts_is_their_quantiles():
    ahead = sb.particle_filter(Counts(), [NAN], 200_000).predict().observation
    rates = 5 * np.exp(stats.norm.ppf(np.linspace(0, 1, 2001)[1:-1], scale=0.42**0.5))
    cumulative = stats.poisson.cdf(np.arange(60)[:, None], rates).mean(axis=1)
    assert [ahead.lower.item(), ahead.upper.item()] == cumulative.searchsorted(
        [0.025, 0.975]
    ).tolist()


@pytest.mark.parametrize("rate", [0.01, 0.9, 7, 23.9, 24.1, 45, 160, 3000])
def test_the_band_of_counts_at_a_known_rate_is_poissons(rate):
    model = Level(initial_mean=rate, initial_variance=0, process_variance=0)
    ahead = sb.particle_filter(model, [NAN], 400_001).predict().observation
    for end, share in ((ahead.lower.item(), 0.025), (ahead.upper.item(), 0.975)):
        below, through = stats.poisson.cdf([end - 1, end], rate)
        assert below - 1e-3 < share < through + 1e-3  # four standard errors


@pytest.mark.parametrize("seed", range(20))
def test_when_every_weight_underflows_the_row_is_named(seed):
    run = sb.particle_filter(LOCAL_LEVEL, [0, 0, 1000, 0, 0], 1000, seed)
    assert np.isfinite([run.mean, run.variance, run.lower, run.upper]).all()
    assert -6e5 < run.log_likelihood < -275287.74
    assert run.ess[2] == pytest.approx(1, abs=0.1)
    assert "collapsed at row 3 " in run.unreliable
    assert run.predict().state.unreliable == run.smooth().unreliable == run.unreliable


def test_a_row_that_nothing_explains_has_likelihood_zero():
    run = sb.particle_filter(LOCAL_LEVEL, [0, 1e200, 0])
    assert run.log_likelihood == -np.inf and np.isfinite(run.mean).all()
    assert "no particle could explain row 2" in run.unreliable


class Level(sb.NoisyAR1):
    """A rate that can turn negative."""

    def observation(self, x, step):
        return sb.Poisson(x)


def test_a_negative_rate_does_not_explain_a_count_of_zero():
    model = Level(initial_variance=0)
    exact = 0.5 + stats.norm.logsf(1)  # the integral of exp(-x) N(x; 0, 1) over x > 0
    assert sb.log_likelihood(model, [0], 100_000) == pytest.approx(exact, abs=0.02)
    assert sb.grid_filter(model, [0], points=2048).log_likelihood == pytest.approx(exact, abs=0.01)


class Root(sb.NoisyAR1):
    """A variance that can turn negative."""

    def transition(self, x, step):
        return sb.Normal(x, x)


def test_particles_that_leave_the_models_range_are_dropped_or_named():
    run = sb.particle_filter(Root(initial_mean=1, initial_variance=0), [NAN, NAN], 100_000)
    assert run.mean[1, 0] == pytest.approx(stats.truncnorm.mean(-1, np.inf, 1), abs=0.02)
    assert "no value for some particles at row 2" in run.predict().state.unreliable


@pytest.mark.parametrize("run_filter", [sb.kalman_filter, sb.particle_filter])
def test_a_run_stands_apart_from_the_callers_arrays_and_process(run_filter):
    y = np.array([1.0, 2, 3])
    run = run_filter(LOCAL_LEVEL, y)
    before = run.smooth().mean.copy()
    y += 5
    run.mean[:] = 0
    np.testing.assert_array_equal(run.smooth().mean, before)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(run)).smooth().mean, before)


def test_a_posterior_can_be_sent_to_another_process():
    posterior = sb.pmmh(LOCAL_LEVEL, [1, 2, 3])
    sent = pickle.loads(pickle.dumps(posterior))
    np.testing.assert_array_equal(sent.state_mean, posterior.state_mean)


TWO_SENSORS = sb.LinearGaussian(observation_matrix=[[1], [1]], initial_covariance=0)


@pytest.mark.parametrize(
    ("model", "y", "times", "last", "log_likelihood"),
    [
        (LOCAL_LEVEL, [1], None, (0.5, 0.5), -1.5155),
        (LOCAL_LEVEL, [1, NAN, NAN], None, (0.5, 2.5), -1.5155),
        (LOCAL_LEVEL, [1, NAN, NAN, 2], None, (1.6667, 0.7778), -3.4365),
        (LOCAL_LEVEL, [1, 2, 3], [0, 1, 11], (2.8621, 0.9138), -5.5974),
        (TWO_SENSORS, [[1, NAN], [NAN, 2], [3, 3]], None, (2.6190, 0.3810), -6.5075),
    ],
)
def test_gaps_uneven_times_and_missing_sensors(model, y, times, last, log_likelihood):
    run = sb.particle_filter(model, y, 400_000, times=times)
    assert (run.mean[-1, 0], run.variance[-1, 0]) == pytest.approx(last, rel=0.015)
    assert run.log_likelihood == pytest.approx(log_likelihood, abs=0.015)


def test_a_series_far_from_zero_loses_nothing():
    y = sb.simulate(LOCAL_LEVEL, 30).observations
    near = sb.particle_filter(LOCAL_LEVEL, y, resample_below=0)
    far = sb.particle_filter(LOCAL_LEVEL.replace(initial_mean=1e9), y + 1e9, resample_below=0)
    np.testing.assert_allclose(far.mean - 1e9, near.mean, atol=1e-4)
    np.testing.assert_allclose(far.variance, near.variance, atol=1e-4)


def test_results_follow_from_the_seed_and_the_past_alone(monkeypatch):
    y = sb.simulate(LOCAL_LEVEL, 40).observations
    run = sb.particle_filter(LOCAL_LEVEL, y, 100, seed=5)
    ahead, smoothed = run.predict(3).observation, run.smooth()
    assert run.log_likelihood == sb.log_likelihood(LOCAL_LEVEL, y, 100, seed=5)
    assert run.log_likelihood != sb.log_likelihood(LOCAL_LEVEL, y, 100, seed=6)
    monkeypatch.setattr(kernel, "BRIEF", 1)
    monkeypatch.setattr(kernel, "HISTORY_BYTES", 1)
    np.testing.assert_array_equal(run.smooth().mean, smoothed.mean)
    changed = sb.particle_filter(LOCAL_LEVEL, np.vstack([y[:20], y[20:30] + 9]), 100, seed=5)
    np.testing.assert_array_equal(changed.upper[:20], run.upper[:20])
    np.testing.assert_array_equal(changed.predict(3).observation.upper[:23], ahead.upper[:23])
    assert changed.predict(3).observation.mean[23] != ahead.mean[23]


def test_every_kind_of_pass_sees_the_same_particles():
    y = sb.simulate(LOCAL_LEVEL, 40).observations
    first, second = (sb.particle_filter(LOCAL_LEVEL, y, 100) for _ in range(2))
    np.testing.assert_array_equal(first.mean, second.filtered().mean)
    for horizon, together in zip((7, 1, 3), first.predictions([7, 1, 3]), strict=True):
        alone = second.predict(horizon)
        np.testing.assert_equal(together.observation.arrays(), alone.observation.arrays())
    third = sb.particle_filter(LOCAL_LEVEL, y, 100)
    third.smooth()
    np.testing.assert_array_equal(third.ess, first.ess)
    assert third.log_likelihood == first.log_likelihood == pytest.approx(first.log_densities.sum())


@pytest.mark.parametrize("model", [LOCAL_LEVEL, sb.NonlinearGrowth(), Counts()], ids=repr)
@pytest.mark.parametrize("particles", [7, 1001])
def test_the_band_is_the_weighted_quantiles_of_the_particles(model, particles):
    run = sb.particle_filter(model, sb.simulate(model, 100).observations, particles)
    stepped = kernel.Filter(run.problem, particles)
    stepped.keep_weights()
    stepped.start(run.problem.parameters, 0)
    for t in range(100):
        stepped.advance(t + 1)
        x, weights = stepped.cloud()[0], stepped.weights()
        ends = np.quantile(x, [0.025, 0.975], weights=weights, method="inverted_cdf")
        np.testing.assert_allclose([run.lower[t, 0], run.upper[t, 0]], ends, atol=1e-12)


def test_the_first_step_runs_from_the_start_time():
    known = {"times": [0.5, 1.0, 2.0], "start_time": -7.0}
    exact = sb.kalman_filter(LOCAL_LEVEL, [4, 2, 3], **known)
    run = sb.particle_filter(LOCAL_LEVEL, [4, 2, 3], 100_000, **known)
    assert_close(run, exact, run.ess.min() / 2)
    posterior = sb.pmmh(LOCAL_LEVEL, [4, 2, 3], **known)
    estimate = sb.log_likelihood(LOCAL_LEVEL, [4, 2, 3], proposal="twisted", **known)
    assert [posterior.log_evidence, estimate] == pytest.approx([exact.log_likelihood] * 2)


def test_memory_does_not_grow_with_steps_times_particles():
    y = sb.simulate(LOCAL_LEVEL, 4000).observations
    sb.log_likelihood(LOCAL_LEVEL, y[:1])
    tracemalloc.start()
    try:
        run = sb.particle_filter(LOCAL_LEVEL, y, 4000)
        run.filtered()
        filtering = tracemalloc.get_traced_memory()[1]
        run.smooth(100)
        smoothing = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert filtering < 2e6 and smoothing < 2e7  # all the particles would take 1.3e8


def test_other_threads_run_during_a_call_to_c(monkeypatch):
    monkeypatch.setattr(kernel, "BRIEF", 10**12)
    problem = prepare(LOCAL_LEVEL, np.zeros(5000))
    run, rows_seen = kernel.Filter(problem, 10_000), set()
    worker = threading.Thread(target=run.log_likelihood, args=(problem.parameters, 0))
    worker.start()
    while worker.is_alive():
        rows_seen.add(run._now.row)
        worker.join(0.001)
    assert rows_seen - {0, 5000}


INTERRUPTED = """
import os, signal, threading, numpy as np, signalbench as sb
signal.signal(signal.SIGINT, signal.default_int_handler)
model, y = sb.NoisyAR1(), np.zeros(1_000_000)  # each call would take many minutes
sb.log_likelihood(model, y[:1])
for call in (
    lambda: sb.log_likelihood(model, y, 1_000_000),
    lambda: sb.pmmh(model, y, {"phi": sb.Beta(1, 1)}, particles=500_000, proposal="bootstrap"),
):
    try:
        threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
        call()
    except KeyboardInterrupt:
        print("stopped")
"""


def test_ctrl_c_stops_a_long_call():
    printed = subprocess.check_output([sys.executable, "-c", INTERRUPTED], text=True, timeout=90)
    assert printed.split() == ["stopped", "stopped"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"particles": 0}, "particles must be a whole number from 1 to 10,000,000"),
        ({"particles": 10**12}, "particles must be"),
        ({"particles": 2.5}, "particles must be"),
        ({"seed": -1}, "seed must be"),
        ({"resample_below": 500}, "a share of the particles"),
        ({"resample_below": NAN}, "a share of the particles"),
        ({"proposal": "twist"}, "did you mean 'twisted'"),
        ({"model": sb.NoisyAR1(noise_variance=0)}, "observes without noise"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(sb.InputError, match=message):
        sb.log_likelihood(**{"model": LOCAL_LEVEL, "y": [1.0]} | settings)


def test_a_smoother_too_large_for_memory_is_refused():
    with pytest.raises(sb.InputError, match="GB of memory"):
        ParticleFilter(prepare(LOCAL_LEVEL, np.zeros(100_000)), 1_000_000, 0).smooth()


@pytest.mark.parametrize(("groups", "each"), [(1, 1), (1, 999), (3, 1), (16, 63), (250, 4)])
def test_pooled_paths_equal_all_paths_at_once(groups, each):
    paths = 1e6 + np.random.default_rng(0).standard_normal((7, 2, groups * each))
    summary = PathSummary(7, 2, groups * each)
    for group in np.split(paths, groups, axis=-1):
        summary.add((rows, group[rows].copy()) for rows in (slice(4, 7), slice(0, 4)))
    got = summary.belief()
    np.testing.assert_allclose(got.mean, paths.mean(axis=-1), rtol=1e-14)
    np.testing.assert_allclose(got.variance, paths.var(axis=-1, ddof=groups * each > 1), rtol=1e-7)
    np.testing.assert_array_equal(got.lower, np.quantile(paths, 0.025, -1, method="inverted_cdf"))
    np.testing.assert_array_equal(got.upper, -np.quantile(-paths, 0.025, -1, method="inverted_cdf"))


def test_a_mixture_adds_the_spread_of_its_means():
    mixture = Mixture()
    for mean in 1e9 + np.array([-3, 3]):
        mixture.add(sb.Belief(*np.reshape([mean, 16, mean - 4, mean + 8], (4, 1, 1))))
    got = mixture.moments()
    assert [got.mean, got.variance, got.lower, got.upper] == [1e9, 25, 1e9 - 5, 1e9 + 10]
