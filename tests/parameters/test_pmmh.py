"""PMMH against posteriors computed exactly on a grid."""

import itertools
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sympy
from scipy import special, stats

import signalbench as sb
from particle_models import Counts, LogRicker, tracker
from signalbench.core import progress
from signalbench.models.problem import prepare
from signalbench.models.space import ParameterSpace
from signalbench.parameters.pmmh import run_pmmh
from signalbench.parameters.sampler import sample

VARIANCES = ("process_variance", "noise_variance")
THESIS_PRIORS = dict.fromkeys(VARIANCES, sb.InverseGamma(shape=1, scale=10))


def exact_posterior(model, y, scale, low, high, points=40):
    """Both variances on a logarithmic grid, under inverse gamma priors of shape 1."""
    grid = np.array(list(itertools.product(np.geomspace(low, high, points), repeat=2)))
    (q, r), mean, variance = grid.T, model.initial_mean, model.initial_variance
    log_weight = (stats.invgamma.logpdf(grid, 1, scale=scale) + np.log(grid)).sum(axis=1)
    for value in np.ravel(y):
        mean, variance = model.phi * mean, model.phi**2 * variance + q
        log_weight -= (np.log(variance + r) + (value - mean) ** 2 / (variance + r)) / 2
        gain = variance / (variance + r)
        mean, variance = mean + gain * (value - mean), gain * r
    return grid, special.softmax(log_weight)


def assert_matches(draws, values, weight):
    mean = weight @ values
    sd = np.sqrt(weight @ (values - mean) ** 2)
    assert draws.mean() == pytest.approx(mean, abs=0.25 * sd)
    assert draws.std() == pytest.approx(sd, rel=0.2)


def assert_states_match(posterior, model, y, grid, weight):
    """Against Kalman smoothers averaged over the exact posterior."""
    likely = weight > 1e-3 * weight.max()
    models = (
        model.replace(**dict(zip(VARIANCES, pair, strict=True))) for pair in grid[likely].tolist()
    )
    smoothed = [sb.kalman_filter(one, y).smooth() for one in models]
    mean = np.average([s.mean for s in smoothed], axis=0, weights=weight[likely])
    spread = [s.variance + (s.mean - mean) ** 2 for s in smoothed]
    variance = np.average(spread, axis=0, weights=weight[likely])
    assert np.mean((posterior.state_mean - mean) ** 2 / variance) < 0.01
    assert np.mean(posterior.states.variance / variance) == pytest.approx(1, abs=0.05)
    lower, upper = posterior.state_band
    assert np.mean((upper - lower) / variance**0.5) == pytest.approx(3.92, rel=0.05)


@pytest.mark.parametrize("proposal", [None, "bootstrap"])
@pytest.mark.parametrize("case", ["simulated", "nile"])
def test_the_posterior_is_the_exact_one(case, proposal):
    if case == "nile":
        model, scale, span = sb.NoisyAR1(initial_mean=1100, initial_variance=1e6), 1000, (30, 1e5)
        y = np.loadtxt(Path(__file__).parents[2] / "examples/nile.csv", delimiter=",", skiprows=1)[
            :, 1
        ]
    else:
        model, scale, span = sb.NoisyAR1(noise_variance=2), 10, (0.2, 20)
        y = sb.simulate(model, 100).observations
    priors = dict.fromkeys(VARIANCES, sb.InverseGamma(shape=1, scale=scale))
    posterior = sb.pmmh(model, y, priors, proposal=proposal, threads=1)
    assert posterior.proposal == (proposal or "twisted") and not posterior.unreliable
    grid, weight = exact_posterior(model, y, scale, *span)
    for name, values in zip(VARIANCES, grid.T, strict=True):
        assert posterior.draws[name].shape[0] == 4 and posterior.ess[name] >= 400
        assert_matches(posterior.draws[name], values, weight)
    assert_states_match(posterior, model, y, grid, weight)


def test_it_mixes_along_the_ridge_of_barely_identified_variances():
    model = sb.NoisyAR1(phi=0.1, noise_variance=4)
    y = sb.simulate(model, 2000).observations
    posterior = sb.pmmh(model, y, THESIS_PRIORS, threads=1)
    grid, weight = exact_posterior(model, y, 10, 0.5, 6, points=80)
    for name, values in zip(VARIANCES, grid.T, strict=True):
        assert posterior.ess[name] >= 400 and posterior.r_hat[name] < 1.05
        assert_matches(posterior.draws[name], values, weight)
    assert_states_match(posterior, model, y, grid, weight)


@pytest.mark.parametrize("seed", range(4))
def test_vague_priors_find_variances_on_any_scale(seed):
    model = sb.NoisyAR1(0.9, 1e12, 1e12, initial_variance=1e12)
    priors = {"phi": sb.Normal(0, 100), **dict.fromkeys(VARIANCES, sb.InverseGamma(0.001, 0.001))}
    posterior = sb.pmmh(model, sb.simulate(model, 500).observations, priors, seed, threads=1)
    assert not posterior.unreliable
    for name, draws in posterior.draws.items():
        assert draws.mean() == pytest.approx(getattr(model, name), abs=4 * draws.std())


def test_the_laplace_guide_gives_the_grid_filters_posterior():
    y = sb.simulate(Counts(), 60).observations
    posterior = sb.pmmh(Counts(), y, {"level": sb.Gamma(2, 3)}, threads=1)
    assert posterior.proposal == "twisted" and posterior.particles <= 64
    levels = np.linspace(1.5, 14, 26)
    runs = [sb.grid_filter(Counts(level), y) for level in levels.tolist()]
    weight = special.softmax([r.log_likelihood for r in runs] + stats.gamma.logpdf(levels, 2, 0, 3))
    assert_matches(posterior.draws["level"], levels, weight)
    mean = np.average([run.smooth().mean for run in runs], axis=0, weights=weight)
    assert np.mean((posterior.state_mean - mean) ** 2 / posterior.states.variance) < 0.015


def test_without_data_it_returns_the_priors_cut_to_what_the_model_allows():
    priors = {
        "phi": sb.Normal(0.5, 1),
        "sigma": sb.OnSquare(sb.Gamma(1.5, 2)),
        "beta": sb.Scaled(sb.Beta(5, 2), shift=1, scale=2),
    }
    distributions = {
        "phi": stats.truncnorm(-1.5, 0.5, 0.5),
        "sigma": stats.chi(3),
        "beta": stats.beta(5, 2, 1, 2),
    }
    posterior = sb.pmmh(sb.StochasticVolatility(), [np.nan], priors, draws=2000, threads=1)
    for name, distribution in distributions.items():
        error = 4 * distribution.std() / posterior.ess[name] ** 0.5
        assert posterior.draws[name].mean() == pytest.approx(distribution.mean(), abs=error)
        assert posterior.draws[name].std() == pytest.approx(distribution.std(), abs=error)


@pytest.mark.parametrize("proposal", ["twisted", "bootstrap"])
def test_with_no_priors_it_samples_the_states(proposal):
    model = sb.NoisyAR1(phi=0.9)
    y = sb.simulate(model, 100).observations
    posterior, exact = sb.pmmh(model, y, proposal=proposal), sb.kalman_filter(model, y).smooth()
    assert posterior.draws == {} and not posterior.unreliable
    assert np.mean((posterior.state_mean - exact.mean) ** 2 / exact.variance) < 0.01
    assert np.mean(posterior.states.variance / exact.variance) == pytest.approx(1, abs=0.04)


def test_neither_threads_nor_the_true_values_change_the_draws():
    y = sb.simulate(sb.NoisyAR1(), 30).observations
    settings = {"proposal": "bootstrap", "draws": 30, "warm_up": 30}
    one = sb.pmmh(sb.NoisyAR1(), y, THESIS_PRIORS, threads=1, **settings)
    other = sb.NoisyAR1(process_variance=77, noise_variance=0)
    three = sb.pmmh(other, y, dict(reversed(THESIS_PRIORS.items())), threads=3, **settings)
    np.testing.assert_equal(one.draws, three.draws)
    np.testing.assert_array_equal(one.state_mean, three.state_mean)
    reseeded = sb.pmmh(other, y, THESIS_PRIORS, seed=1, **settings)
    assert (reseeded.draws["noise_variance"] != one.draws["noise_variance"]).all()


def test_the_pilot_brings_the_noise_near_one():
    model = sb.NonlinearGrowth()
    y = sb.simulate(model, 60).observations
    posterior = sb.pmmh(model, y, proposal="bootstrap", draws=4, warm_up=10)
    assert (
        0.4 < np.std([sb.log_likelihood(model, y, posterior.particles, s) for s in range(100)]) < 2
    )


class TwoModes(sb.Model):
    """Laplace's approximation settles on a slight bump, and misses the wide mode beside it."""

    def initial(self):
        return sb.Normal(0, 1)

    def transition(self, x, step):
        return sb.Normal(0, 1)

    def observation(self, x, step):
        return sb.Normal(sympy.sin(5 * x + 0.1), 0.1)


def test_a_guide_that_misses_modes_is_passed_over():
    y = sb.simulate(TwoModes(), 30).observations
    assert sb.pmmh(TwoModes(), y, draws=4, warm_up=10).proposal == "bootstrap"


@pytest.mark.parametrize("priors", [THESIS_PRIORS, {}])
def test_stuck_chains_are_reported(priors):
    y = sb.simulate(sb.NoisyAR1(), 300).observations
    posterior = sb.pmmh(
        sb.NoisyAR1(), y, priors, particles=2, proposal="bootstrap", draws=200, warm_up=50
    )
    assert "have not mixed" in posterior.unreliable


def test_a_hopeless_filter_is_refused_before_sampling():
    with pytest.raises(sb.InputError, match="too noisy to learn from"):
        sb.pmmh(sb.NoisyAR1(), [0, 0, 1000, 0, 0], proposal="bootstrap")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"priors": {"noise": sb.Gamma(1, 1)}}, "did you mean 'noise_variance'"),
        ({"priors": {"noise_variance": sb.Uniform(-2, -1)}}, "allows no value from 0"),
        ({"priors": [sb.Gamma(1, 1)]}, "priors must map"),
        ({"chains": 1}, "chains must be"),
        ({"draws": 10**9}, "draws must be"),
        ({"particles": 0}, "particles must be"),
        ({"proposal": "laplace"}, "unknown proposal"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(sb.InputError, match=message):
        sb.pmmh(**{"model": sb.NoisyAR1(), "y": [1.0]} | settings)


def log_marginal(log_joint, *axes):
    """By the rectangle rule, on even grids."""
    return special.logsumexp(log_joint) + sum(np.log(axis[1] - axis[0]) for axis in axes)


@pytest.mark.parametrize("proposal", [None, "bootstrap"])
def test_the_evidence_matches_quadrature_under_a_prior_that_is_cut(proposal):
    model = sb.NoisyAR1(phi=0.5)
    y = sb.simulate(model, 40).observations
    posterior = sb.pmmh(model, y, {"noise_variance": sb.Normal(0.5, 4)}, proposal=proposal)
    grid = np.linspace(0.01, 7.99, 400)
    log_joint = stats.truncnorm.logpdf(grid, -0.25, np.inf, 0.5, 2) + [
        sb.kalman_filter(model.replace(noise_variance=r), y).log_likelihood for r in grid.tolist()
    ]
    error = posterior.log_evidence_error
    assert abs(posterior.log_evidence - log_marginal(log_joint, grid)) < 4 * error <= 0.12


@pytest.mark.parametrize(
    ("model", "name", "scale", "values"),
    [
        (LogRicker(), "sigma", 1, np.linspace(0.1, 0.7, 16)),
        (sb.NonlinearGrowth(), "process_variance", 15, np.linspace(2, 32, 21)),
    ],
    ids=["ricker", "growth"],
)
def test_controlled_smc_gives_the_grid_filters_posterior_and_evidence(model, name, scale, values):
    y = sb.simulate(model, 50).observations
    posterior = sb.pmmh(model, y, {name: sb.HalfNormal(scale)}, proposal="twisted", threads=1)
    assert not posterior.unreliable
    runs = [sb.grid_filter(model.replace(**{name: v}), y, points=1024) for v in values.tolist()]
    log_joint = [run.log_likelihood for run in runs] + stats.halfnorm.logpdf(values, 0, scale)
    assert_matches(posterior.draws[name], values, weight := special.softmax(log_joint))
    assert posterior.log_evidence == pytest.approx(
        log_marginal(log_joint, values), abs=4 * posterior.log_evidence_error
    )
    mean = np.average([run.smooth().mean for run in runs], axis=0, weights=weight)
    assert np.mean((posterior.state_mean - mean) ** 2 / posterior.states.variance) < 0.015


@pytest.fixture(scope="module")
def regression():
    """The observations are linear in the starting mean and the input matrix, so that under normal
    priors the posterior and the evidence are those of a Bayesian linear regression."""
    series = sb.simulate(tracker(), 30)

    def log_likelihood(values):
        model = tracker(initial_mean=values[:2].tolist(), input_matrix=values[2:, None].tolist())
        return sb.kalman_filter(model, series.observations, inputs=series.inputs).log_likelihood

    level, axes = log_likelihood(np.zeros(4)), np.eye(4)
    along = np.array([log_likelihood(axis) for axis in axes])
    both = np.array([[log_likelihood(a + b) for a in axes] for b in axes])
    curvature = along + along[:, None] - both - level
    slope = along - level + curvature.diagonal() / 2
    covariance = np.linalg.inv(curvature + np.eye(4) / 4)
    evidence = level + (slope @ covariance @ slope + np.linalg.slogdet(covariance / 4)[1]) / 2
    priors = {"initial_mean": sb.Normal([0, 0], 4), "input_matrix": sb.Normal(0, 4)}
    posterior = sb.pmmh(tracker(), series.observations, priors, inputs=series.inputs, threads=1)
    return posterior, covariance @ slope, covariance.diagonal() ** 0.5, evidence


def test_vectors_and_matrices_take_priors(regression):
    posterior, mean, sd, evidence = regression
    table = posterior.summary()
    assert (np.abs(table["mean"] - mean) < 4 * sd / table.ess**0.5).all()
    np.testing.assert_allclose(table.sd, sd, rtol=0.12)
    assert posterior.log_evidence == pytest.approx(evidence, abs=4 * posterior.log_evidence_error)
    matrices = posterior.draws["input_matrix"]
    np.testing.assert_array_equal(matrices[..., 1, 0], posterior.draws["input_matrix[1,0]"])


def test_a_posterior_prints_and_converts(regression):
    posterior = regression[0]
    assert "4 chains" in repr(posterior) and "initial_mean[1]" in repr(posterior)
    frame, tree = posterior.to_frame(), posterior.to_arviz()
    assert list(frame) == list(posterior.summary().index)
    assert frame.loc[(2, 7), "initial_mean[1]"] == posterior.draws["initial_mean"][2, 7, 1]
    np.testing.assert_array_equal(tree.posterior["input_matrix"], posterior.draws["input_matrix"])
    assert tree.posterior["input_matrix"].dims[:2] == ("chain", "draw")


def test_pandas_input_gives_the_same_draws_and_labels_the_states():
    y = sb.simulate(sb.NoisyAR1(), 20).observations[:, 0]
    labelled = pd.Series(y, pd.date_range("2020", periods=20), dtype="Float64")
    labelled.iloc[3], y[3] = pd.NA, np.nan
    plain, posterior = (
        sb.pmmh(sb.NoisyAR1(), one, THESIS_PRIORS, draws=20) for one in (y, labelled)
    )
    pd.testing.assert_frame_equal(posterior.to_frame(), plain.to_frame())
    states = posterior.state_frame()
    assert states.index.equals(labelled.index)
    np.testing.assert_array_equal(states["mean"], plain.state_mean[:, 0])


def test_long_sampling_shows_its_progress(monkeypatch, capsys):
    monkeypatch.setenv(progress.BARS_VARIABLE, "1")
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    sb.pmmh(sb.NoisyAR1(), [1, 2, 3], THESIS_PRIORS, draws=20, warm_up=20)
    printed = capsys.readouterr()
    assert "Finding the mode" in printed.err and "Sampling" in printed.err and not printed.out


def test_sequences_add_their_likelihoods_and_any_likelihood_can_be_sampled():
    model = sb.NoisyAR1(phi=0.6)
    sequences = [sb.simulate(model, steps, steps).observations for steps in (10, 25, 1)]
    space = ParameterSpace.with_priors(model, {"phi": sb.Uniform(-1, 1)})
    phis = np.linspace(-0.99, 0.99, 100)
    exact = [
        sum(sb.kalman_filter(model.replace(phi=phi), y).log_likelihood for y in sequences)
        for phi in phis.tolist()
    ]
    problems = [prepare(model, y) for y in sequences]
    particle = run_pmmh(problems, space, proposal="bootstrap", threads=1)
    handed = sample(lambda vector, _: np.interp(vector[space.indices[0]], phis, exact), space)
    for posterior in (particle, handed):
        assert_matches(posterior.draws["phi"], phis, special.softmax(exact))
    assert particle.state_mean.shape == (36, 1)


def test_an_interrupted_sampler_leaves_no_thread_behind():
    def interrupted(vector, seed, calls=itertools.count()):  # noqa: B008
        if next(calls) == 3000:
            raise KeyboardInterrupt
        return 0.0

    before = threading.active_count()
    space = ParameterSpace.with_priors(sb.NoisyAR1(), {"phi": sb.Uniform(-1, 1)})
    with pytest.raises(KeyboardInterrupt):
        sample(interrupted, space, draws=10**6, threads=4)
    assert threading.active_count() == before
