"""The twisted filter: exact where the model is linear-Gaussian, and unbiased elsewhere."""

import numpy as np
import pytest
import sympy
from scipy import stats

import signalbench as sb
from particle_models import (
    Counts,
    Drifting,
    Epidemic,
    LogRicker,
    Outliers,
    Pendulum,
    tracker,
)
from signalbench.filters.particles.guides import LaplaceGuide, guide_for
from signalbench.filters.particles.kernel import Filter
from signalbench.filters.particles.likelihood import ParticleLikelihood
from signalbench.models.problem import prepare


def with_gaps(model, steps, seed=0):
    series = sb.simulate(model, steps, seed)
    series.observations[3], series.observations[5, 0] = np.nan, np.nan
    return series.observations, {"inputs": series.inputs}


@pytest.mark.parametrize(
    "model",
    [
        sb.NoisyAR1(),
        sb.NoisyAR1(phi=0.1, noise_variance=25, initial_variance=0),
        sb.NoisyAR1(process_variance=0),
        sb.NoisyAR1(noise_variance=1e-10),
        sb.NoisyAR1(initial_mean=1e8, initial_variance=1e12),
        tracker(),
        tracker(initial_covariance=[[0, 0], [0, 1e6]], process_covariance=[[0, 0], [0, 1]]),
    ],
    ids=repr,
)
def test_it_is_exact_on_a_linear_gaussian_model(model):
    y, known = with_gaps(model, 300)
    exact = sb.kalman_filter(model, y, **known)
    got = sb.log_likelihood(model, y, 1, proposal="twisted", **known)
    assert got == pytest.approx(exact.log_likelihood, abs=1e-6)

    problem, count = prepare(model, y, **known), 2000
    kernel = Filter(problem, count, guide=LaplaceGuide())
    records = kernel.watch()
    kernel.start(problem.parameters, 0)
    paths = np.concatenate([stretch.copy() for _, stretch in kernel.paths(count)][::-1])
    np.testing.assert_allclose(records["ess"], count, rtol=1e-5)
    assert kernel.log_likelihood_so_far() == pytest.approx(exact.log_likelihood, abs=1e-4)
    smoothed = exact.smooth()
    assert (np.abs(paths.mean(-1) - smoothed.mean) < 4.5 * (smoothed.variance / count) ** 0.5).all()
    np.testing.assert_allclose(paths.var(-1), smoothed.variance, rtol=4.5 * (2 / count) ** 0.5)


def test_it_follows_uneven_times():
    model = sb.NoisyAR1(initial_variance=0)
    got = sb.log_likelihood(model, [1, 2, 3], proposal="twisted", times=[0, 1, 11])
    assert got == pytest.approx(-5.5974, abs=1e-4)


@pytest.mark.parametrize(
    "model", [sb.StochasticVolatility(sigma=0.3), Counts(), Outliers()], ids=repr
)
@pytest.mark.parametrize("resample_below", [0.5, 1])
def test_it_is_unbiased_and_far_steadier_than_the_bootstrap_filter(model, resample_below):
    problem = prepare(model, with_gaps(model, 100)[0])
    twisted, bootstrap = (
        np.array([kernel.log_likelihood(problem.parameters, seed) for seed in range(2000)])
        for kernel in (Filter(problem, 30, resample_below, g) for g in (LaplaceGuide(), None))
    )
    ratios = np.exp(twisted - sb.grid_filter(model, problem.y).log_likelihood)
    assert abs(ratios.mean() - 1) < 4 * stats.sem(ratios) < 0.1
    assert twisted.var() < bootstrap.var() / 4


def test_it_guides_two_states_under_a_density_that_is_not_concave():
    y, known = with_gaps(Drifting(), 300)
    twisted, bootstrap = (
        np.array(
            [sb.log_likelihood(Drifting(), y, 500, s, proposal=p, **known) for s in range(100)]
        )
        for p in ("twisted", "bootstrap")
    )
    ratios = np.exp(bootstrap - twisted.mean()), np.exp(twisted - twisted.mean())
    assert ratios[1].mean() == pytest.approx(
        ratios[0].mean(), abs=4 * np.hypot(*stats.sem(ratios, 1))
    )
    assert twisted.var() < bootstrap.var() / 4


def test_sixteen_particles_are_plenty_for_years_of_volatility():
    """Without averaging over the posterior, Laplace's approximation is nearly twice as noisy."""
    model = sb.StochasticVolatility()
    y = sb.simulate(model, 1000).observations
    assert (
        np.std([sb.log_likelihood(model, y, 16, s, proposal="twisted") for s in range(300)]) < 0.25
    )


def test_the_mode_is_found_far_from_the_prior():
    """A full Newton step from the prior mean overshoots until the rate overflows."""
    model, y = Counts(level=5.0), np.full(20, 20_000)
    estimates = [sb.log_likelihood(model, y, 16, seed, proposal="twisted") for seed in range(10)]
    x = np.log(y / 5)  # so many counts pin the state, which makes the integral a product
    prior = stats.norm.logpdf(x, np.append(0, 0.8 * x[:-1]), np.sqrt([0.42] + [0.1] * 19))
    np.testing.assert_allclose(estimates, (prior - np.log(y)).sum(), atol=0.1)


def controlled(model, y, particles, runs):
    problem = prepare(model, y)
    kernel = Filter(problem, particles, guide=guide_for(problem, problem.parameters, runs))
    return np.array([kernel.log_likelihood(problem.parameters, seed) for seed in range(runs)])


class DrawnRicker(LogRicker):
    """With the population itself as its state, as it is written for pomp."""

    def initial(self):
        return sb.Exactly(7)

    def transition(self, x, step):
        shock = step.draw(sb.Normal(0, self.sigma**2))
        return sb.Exactly(sympy.exp(self.log_r) * x * sympy.exp(-x + shock))

    def observation(self, x, step):
        return sb.Poisson(self.phi * x)


@pytest.mark.parametrize("model", [LogRicker(), DrawnRicker()], ids=repr)
def test_controlled_smc_is_unbiased_on_rickers_map_however_it_is_written(model):
    y = with_gaps(LogRicker(), 60)[0]
    estimates = controlled(model, y, 16, 1000)
    ratios = np.exp(estimates - sb.grid_filter(LogRicker(), y, points=2048).log_likelihood)
    assert abs(ratios.mean() - 1) < 4 * stats.sem(ratios) < 0.1
    assert estimates.var() < np.var([sb.log_likelihood(model, y, 512, s) for s in range(50)]) / 2


@pytest.mark.parametrize("seed", range(4))
def test_controlled_smc_keeps_both_modes_of_the_growth_model_whatever_its_anchor(seed):
    model = sb.NonlinearGrowth()
    y = sb.simulate(model, 30, seed).observations
    estimates = [sb.log_likelihood(model, y, 1024, s, proposal="twisted") for s in range(150)]
    ratios = np.exp(np.subtract(estimates, sb.grid_filter(model, y).log_likelihood))
    assert abs(ratios.mean() - 1) < 4 * stats.sem(ratios) < 0.3
    assert np.quantile(ratios, 0.05) > 0.01  # a twist that has lost a mode falls far lower


def test_controlled_smc_takes_singular_changing_noise_and_any_start():
    y = with_gaps(Pendulum(), 40)[0]
    twisted = controlled(Pendulum(), y, 128, 300)
    bootstrap = np.array([sb.log_likelihood(Pendulum(), y, 4096, s) for s in range(300)])
    ratios = np.exp(np.array([twisted, bootstrap]) - twisted.mean())
    assert abs(np.diff(ratios.mean(axis=1))) < 4 * np.hypot(*stats.sem(ratios, 1)) < 0.15
    assert 128 * twisted.var() < 4096 * bootstrap.var() / 10


def test_a_twist_that_diverges_far_from_its_anchor_never_gives_a_high_likelihood():
    problem = prepare(LogRicker(), sb.simulate(LogRicker(), 100).observations)
    kernel = Filter(problem, 16, guide=guide_for(problem, problem.parameters, 0))
    far = problem.parameters * np.exp(np.random.default_rng(0).normal(0, [0.3, 2, 0.6], (1000, 3)))
    highest = max(kernel.log_likelihood(vector, 1) for vector in far)
    assert highest < kernel.log_likelihood(problem.parameters, 1) + 10


def test_every_anchor_finds_the_main_mode_of_a_series_that_loses_the_bootstrap_filter():
    y = sb.simulate(LogRicker(), 1000).observations
    model = LogRicker(log_r=3.84, sigma=0.245, phi=9.9)
    exact = sb.grid_filter(model, y, points=2048).log_likelihood
    assert min(sb.log_likelihood(model, y, 1024, seed) for seed in range(20)) < exact - 30
    estimates = [sb.log_likelihood(model, y, 128, seed, proposal="twisted") for seed in range(2)]
    np.testing.assert_allclose(estimates, exact, atol=2)


def test_a_thousand_rows_of_rickers_map_need_tens_of_particles():
    problem = prepare(LogRicker(), sb.simulate(LogRicker(), 1000).observations)
    tuned = ParticleLikelihood([problem]).tuned(problem.parameters, np.random.default_rng(0))
    assert tuned.proposal == "twisted" and tuned.particles <= 64
    moved = problem.parameters * [1.01, 0.9, 1.02]
    assert np.var([tuned(moved, seed) for seed in range(50)]) < 1.5


def test_a_transition_without_gaussian_noise_is_refused():
    with pytest.raises(sb.InputError, match="needs Gaussian process noise"):
        sb.log_likelihood(Epidemic(), [3], proposal="twisted")
