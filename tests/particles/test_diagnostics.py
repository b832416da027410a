"""A particle filter says when it is lost or has collapsed, and only then."""

import numpy as np
import pytest

import signalbench as sb
from particle_models import LogRicker


def test_a_constant_that_resampling_has_fixed_is_flagged():
    model = sb.NoisyAR1(process_variance=0, initial_variance=100)
    run = sb.particle_filter(model, sb.simulate(model, 5000).observations, 30)
    assert "collapsed" in run.unreliable


@pytest.mark.parametrize("seed", range(5))
def test_chaos_without_process_noise_is_flagged(seed):
    model = sb.Lorenz(process_variance=0, initial_variance=1)
    series = sb.simulate(model, 2000, seed)
    run = sb.particle_filter(model, series.observations, 200)
    assert ((run.lower < series.states) & (series.states < run.upper)).mean() < 0.7
    assert run.unreliable == run.predict().observation.unreliable != ""


@pytest.mark.parametrize("seed", range(8))
def test_a_few_lucky_survivors_are_no_band(seed):
    model = sb.NoisyAR1(phi=1.02, process_variance=0, initial_variance=1)
    run = sb.particle_filter(model, sb.simulate(model, 250, seed).observations, seed=seed)
    assert run.unreliable


def test_the_forty_states_of_lorenz_96_are_flagged():
    series = sb.simulate(sb.Lorenz96(), 300)
    run = sb.particle_filter(sb.Lorenz96(), series.observations)
    assert ((run.lower < series.states) & (series.states < run.upper)).mean() < 0.7
    assert run.unreliable


def test_too_little_noise_to_part_the_copies_is_flagged():
    model = sb.NoisyAR1(process_variance=1e-10, initial_variance=100)
    series = (sb.simulate(model, 3000, seed).observations for seed in range(20))
    reasons = [sb.particle_filter(model, y, 100).unreliable for y in series]
    assert sum(map(bool, reasons)) >= 15 and any("another seed" in reason for reason in reasons)


def test_a_filter_whose_particles_all_agree_on_the_wrong_track_is_lost():
    model = sb.NoisyAR1(process_variance=0, initial_variance=0)
    run = sb.particle_filter(model, np.linspace(0, 30, 100))
    assert run.ess.min() > 1000 and "lost the signal" in run.unreliable


@pytest.mark.parametrize("phi", [0.5, 1])
def test_a_state_without_any_noise_is_certain_and_sound(phi):
    model = sb.NoisyAR1(phi=phi, process_variance=0, initial_mean=1.3, initial_variance=0)
    series = sb.simulate(model, 200)
    smoothed = sb.particle_filter(model, series.observations).smooth()
    np.testing.assert_allclose(smoothed.mean, series.states)
    assert not smoothed.variance.any() and not smoothed.unreliable


def test_the_weights_of_a_filter_that_never_resamples_collapse():
    y = sb.simulate(sb.NoisyAR1(), 200).observations
    assert "without resampling" in sb.particle_filter(sb.NoisyAR1(), y, resample_below=0).unreliable


@pytest.mark.parametrize("model", [sb.NonlinearGrowth(), LogRicker()], ids=repr)
def test_the_odd_row_with_one_survivor_is_no_alarm(model):
    series = (sb.simulate(model, 300, seed).observations for seed in range(200))
    runs = [sb.particle_filter(model, y) for y in series]
    assert sum(run.ess.min() < 1.5 for run in runs) > 5
    assert sum(bool(run.unreliable) for run in runs) <= 3  # a rate of 1% gives 2


def test_a_start_too_wide_for_the_particles_is_flagged():
    """They recover, but the first rows' errors outweigh all the rest."""
    model = sb.LinearGaussian(0.9 * np.eye(3), initial_covariance=1e4 * np.eye(3))
    series = (sb.simulate(model, 40, seed).observations for seed in range(20))
    assert sum(bool(sb.particle_filter(model, y).unreliable) for y in series) >= 18


def test_chance_errors_after_a_wide_start_are_flagged():
    """The second run is noisy too, so it finds most of them, and blames few good runs."""
    model = sb.LinearGaussian(
        transition_matrix=0.5 * np.eye(2),
        process_covariance=np.eye(2),
        observation_matrix=[[1, 1]],
        noise_covariance=[[1]],
        initial_mean=[0, 0],
        initial_covariance=1e4 * np.eye(2),
    )
    y = sb.simulate(model, 100).observations
    exact = sb.kalman_filter(model, y)
    runs = [sb.particle_filter(model, y, seed=seed) for seed in range(300)]
    errors = np.array([np.mean((run.mean - exact.mean) ** 2 + exact.variance) for run in runs])
    ratios = errors / [run.variance.mean() for run in runs]
    flagged = np.array([bool(run.unreliable) for run in runs])
    assert flagged[ratios > 1.5].mean() > 0.7
    assert flagged[ratios < 1.05].mean() < 0.15
