"""The filters of a corrected model, against exact answers and a plain NumPy filter."""

from dataclasses import replace

import numpy as np
import pytest

import signalbench as sb
from learning import Compass, sample
from signalbench.backends import batch
from signalbench.hybrid.gaussian import CorrectedRun
from signalbench.hybrid.model import (
    DRAWS,
    PARTS,
    Corrections,
    Gaussian,
    basis,
    random_units,
)
from signalbench.hybrid.noise import spreads
from signalbench.hybrid.particles import particle_run
from signalbench.hybrid.regression import Examples, regress
from signalbench.models.problem import prepare

LORENZ = sb.Lorenz(order=2)


def case(model, steps=60):
    series, states = sample(model, steps, missing=0.2)
    problem = prepare(model, series.observations, series.inputs)
    return problem, Corrections.none([problem], states), states


def scrambled(problem, corrections, states, units=24):
    """With small random values for everything that can be learned."""
    random, features = np.random.default_rng(0), corrections.features(states, problem.inputs)
    for part in PARTS:
        size, width = len(corrections[part].scale), 1 + features.shape[1] + units
        corrections = corrections.changed(
            part,
            hidden=random_units(features, units, 1, random),
            weights=random.normal(0, 0.01, (size, width)),
            draws=random.normal(0, 0.01, (size, DRAWS, width)),
            scale=random.uniform(0.5, 2, size),
            noise=0.01 * (np.eye(size) + 0.5),
            noise_slopes=random.normal(0, 0.1, (size, features.shape[1])),
        )
    return corrections


def moments(problem, corrections, part, x, t):
    given, own = getattr(batch.functions(problem.symbolic), part), corrections[part]
    features, row = corrections.features(x[None], problem.inputs[[t]]), batch.row(problem, t)
    terms, spread = basis(features, own.hidden)[0], spreads(features, own.noise_slopes)[0]
    noise = given.covariance(x[None], row)[0] * np.outer(own.scale, own.scale)
    noise += own.noise * np.outer(spread, spread) + np.diag(((own.draws @ terms) ** 2).mean(axis=1))
    return given.mean(x[None], row)[0] + own.weights @ terms, noise


def numpy_filter(problem, corrections, x, covariance, wrap):
    def tangent(part, x, t):
        def mean(x):
            return moments(problem, corrections, part, x, t)[0]

        slope = np.array([mean(x + h) - mean(x - h) for h in 1e-5 * np.eye(len(x))]).T / 2e-5
        return *moments(problem, corrections, part, x, t), slope

    for t, y in enumerate(problem.y):
        x, noise, slope = tangent("transition", x, t)
        covariance, seen = slope @ covariance @ slope.T + noise, np.isfinite(y)
        expected, noise, slope = tangent("observation", x, t)
        total = (slope @ covariance @ slope.T + noise)[np.ix_(seen, seen)]
        gain = covariance @ slope[seen].T @ np.linalg.inv(total)
        x, covariance = x + gain @ wrap(y - expected)[seen], covariance - gain @ total @ gain.T
        yield x, covariance.diagonal()


def test_without_corrections_it_is_the_extended_filter():
    problem, none, _ = case(LORENZ)
    run, exact = CorrectedRun(problem, none), sb.extended_kalman_filter(LORENZ, problem.y)
    assert run.log_likelihood == pytest.approx(exact.log_likelihood, rel=1e-10)
    np.testing.assert_allclose(run.smooth().mean, exact.smooth().mean, atol=1e-8)
    np.testing.assert_allclose(run.predict(3).state.variance, exact.predict(3).state.variance)


@pytest.mark.parametrize(
    ("model", "start", "wrap"),
    [
        (LORENZ, (np.ones(3), np.zeros((3, 3))), lambda x: x),
        (Compass(), (np.zeros(1), np.array([[0.1]])), lambda x: (x + np.pi) % (2 * np.pi) - np.pi),
    ],
    ids=["lorenz", "angles and inputs"],
)
def test_the_compiled_filter_agrees_with_numpy(model, start, wrap):
    problem, none, states = case(model)
    corrections = scrambled(problem, none, states)
    run = CorrectedRun(problem, corrections)
    means, variances = map(
        np.array, zip(*numpy_filter(problem, corrections, *start, wrap), strict=True)
    )
    np.testing.assert_allclose(wrap(run.mean - means), 0, atol=1e-6)
    np.testing.assert_allclose(run.variance, variances, rtol=1e-6)


def test_the_particles_model_has_the_same_moments():
    problem, none, states = case(Compass())
    corrections = scrambled(problem, none, states)
    for part in PARTS:
        corrections = corrections.changed(part, draws=0 * corrections[part].draws)
    traced = particle_run(problem, corrections, 10, 0).problem
    for part in PARTS:
        own, row = getattr(batch.functions(traced.symbolic), part), batch.row(traced, 7)
        mean, noise = moments(problem, corrections, part, states[6], 7)
        np.testing.assert_allclose(own.mean(states[[6]], row)[0], mean)
        np.testing.assert_allclose(own.covariance(states[[6]], row)[0], noise)


def test_both_filters_are_exact_for_an_affine_correction_and_a_learned_start():
    problem, none, _ = case(sb.NoisyAR1(phi=0.5, process_variance=1, noise_variance=1), 20)
    (_, _, centre, gain), start = none.features, Gaussian(np.zeros(1), np.array([[2.0]]))
    weights = 0.4 * np.array([[centre[0], 1 / gain[0]]])  # adds 0.4 x
    corrections = replace(none.changed("transition", weights=weights), first=start)
    same = sb.NoisyAR1(phi=0.9, process_variance=1, noise_variance=1, initial_variance=1 / 0.81)
    exact = sb.kalman_filter(same, problem.y)
    np.testing.assert_allclose(CorrectedRun(problem, corrections).mean, exact.mean, atol=1e-10)
    particles = particle_run(problem, corrections, 100_000, 0)
    assert (
        np.abs(particles.mean - exact.mean)
        < 5 * np.sqrt(exact.variance / particles.ess[:, None]) + 0.01
    ).all()


@pytest.mark.parametrize("part", PARTS)
def test_the_normal_equations_give_the_likelihood_of_an_offset(part):
    """An offset leaves a linear model's gain alone, so holding the gain fixed is exact."""
    problem, none, _ = case(sb.NoisyAR1(phi=0.5), 200)
    gram = CorrectedRun(problem, none).normal_equations(part)
    shifted = none.changed(part, weights=np.array([[0.3, 0.0]]))
    gain = (
        CorrectedRun(problem, shifted).log_likelihood - CorrectedRun(problem, none).log_likelihood
    )
    assert gain == pytest.approx(0.3 * gram[0, -1] - 0.3**2 * gram[0, 0] / 2)


def test_noise_alone_seldom_earns_a_correction():
    random, corrected = np.random.default_rng(0), 0
    for _ in range(20):
        features = random.normal(size=(500, 2))
        targets = random.standard_t(3, (500, 5)) * np.exp(features[:, :1] / 2)
        found = regress(Examples(features, targets, np.full(5, 1e-9)), random)
        corrected += found.weights.any(axis=1).sum()
    assert corrected <= 3  # of 100


def test_only_the_target_that_needs_one_is_corrected():
    random = np.random.default_rng(0)
    features, targets = random.normal(size=(2000, 2)), random.normal(0, 0.1, (2000, 2))
    targets[:, 0] += (truth := np.sin(features[:, 0]) * features[:, 1])
    targets[::3, 0] = np.nan
    found = regress(Examples(features, targets, np.full(2, 1e-9)), random)
    assert np.median((basis(features, found.hidden) @ found.weights[0] - truth) ** 2) < 0.03**2
    assert not found.weights[1].any()
