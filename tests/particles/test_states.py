"""Particles on states that are counts, regimes or angles, and with parameters of their own."""

import numpy as np
import pytest
import sympy
from scipy import stats

import signalbench as sb
from particle_models import Epidemic
from signalbench.filters.particles.filter import ParticleFilter
from signalbench.filters.particles.swarm import Swarm
from signalbench.models.problem import prepare

ILL = np.arange(13)


def forward_backward(y, beta=1.0):
    """The epidemic's predicted, filtered and smoothed probabilities, and its log-likelihood."""
    move = np.zeros((13, 13))
    for x in ILL:
        caught = stats.binom.pmf(range(13 - x), 12 - x, 1 - np.exp(-beta * (x + 0.5) / 12))
        move[x] = np.convolve(caught, stats.binom.pmf(range(x + 1), x, 0.6))
    predicted, filtered, log_likelihood = [], [np.eye(13)[4]], 0
    for value in y.ravel():
        predicted.append(filtered[-1] @ move)
        joint = predicted[-1] * stats.poisson.pmf(value, ILL + 0.1)
        filtered.append(joint / joint.sum())
        log_likelihood += np.log(joint.sum())
    smoothed = [filtered[-1]]
    for before, ahead in zip(filtered[-2:0:-1], predicted[:0:-1], strict=True):
        smoothed.append(before * (move @ (smoothed[-1] / ahead)))
    return np.array(predicted), np.array(filtered[1:]), np.array(smoothed[::-1]), log_likelihood


def test_counts_drawn_along_the_way_are_filtered_predicted_and_smoothed():
    y = sb.simulate(Epidemic(), 400).observations
    *exact, log_likelihood = forward_backward(y)
    run = sb.particle_filter(Epidemic(), y, 4096)
    assert run.log_likelihood == pytest.approx(log_likelihood, abs=5 * (1 / run.ess).sum() ** 0.5)
    beliefs = run.predict().state, run.filtered(), run.smooth()
    for belief, probabilities, allowed in zip(beliefs, exact, (0.002, 0.002, 0.02), strict=True):
        mean = probabilities @ ILL
        variance = probabilities @ ILL**2 - mean**2
        assert np.mean((belief.mean[:, 0] - mean) ** 2 / variance) < allowed
        assert np.mean(belief.variance[:, 0] / variance) == pytest.approx(1, abs=0.03)
        assert not belief.unreliable


def test_regime_probabilities_are_the_exact_ones():
    model = sb.RegimeSwitching(noise_variance=9)
    y = sb.simulate(model, 150, seed=1).observations
    run, exact = sb.particle_filter(model, y, 20_000), sb.grid_filter(model, y)
    np.testing.assert_array_equal(run.regimes, exact.regimes)
    np.testing.assert_allclose(run.probabilities, exact.probabilities, atol=0.04)
    assert np.abs(run.smoothed_probabilities - exact.smoothed_probabilities).mean() < 0.01
    assert not run.smooth().unreliable
    assert sb.particle_filter(sb.NoisyAR1(), y).probabilities is None


class Heading(sb.Model):
    """An angle that wanders about `start`, seen as the bearing of a point on the unit circle."""

    start: float = 0.0

    def initial(self):
        return sb.WrappedNormal(self.start, 0.05)

    def transition(self, x, step):
        return sb.WrappedNormal(x, 0.01)

    def observation(self, x, step):
        return sb.Normal(sympy.atan2(sympy.sin(x), sympy.cos(x)), 0.04)


def turned(angles):
    return (angles + np.pi) % (2 * np.pi) - np.pi


@pytest.mark.parametrize("draws", [None, np.full((3, 1), np.pi)])
def test_angles_about_the_cut_are_as_angles_about_zero(draws):
    line = sb.NoisyAR1(process_variance=0.01, noise_variance=0.04, initial_variance=0.05)
    y = 0.3 * np.sin(np.arange(40) / 4)
    exact = sb.kalman_filter(line, y)
    run = ParticleFilter(prepare(Heading(np.pi), turned(y + np.pi)), 20_000, 0, draws=draws)
    for got, right in (
        (run.filtered(), exact.filtered()),
        (run.predict(2).state, exact.predict(2).state),
        (run.predict(2).observation, exact.predict(2).observation),
        (run.smooth(10_000), exact.smooth()),
    ):
        sd = right.variance**0.5
        assert np.abs(turned(got.mean - np.pi - right.mean) / sd).max() < 0.1
        np.testing.assert_allclose(got.variance, right.variance, rtol=0.1)
        np.testing.assert_allclose((got.upper - got.mean) / sd, 1.96, atol=0.2)
        np.testing.assert_allclose((got.mean - got.lower) / sd, 1.96, atol=0.2)
        assert not got.unreliable


class Radar(sb.Model):
    """Position and speed on two axes, seen as a range and a bearing in a plain Normal."""

    east: float = -100.0

    def initial(self):
        return sb.Normal([self.east, 0, 30, -1], [4, 0.01, 4, 0.01])

    def transition(self, x, step):
        return sb.Normal([x[0] + x[1], x[1], x[2] + x[3], x[3]], [0.01, 0.001, 0.01, 0.001])

    def observation(self, x, step):
        return sb.Normal([sympy.sqrt(x[0] ** 2 + x[2] ** 2), sympy.atan2(x[2], x[0])], [1, 4e-4])


def test_a_track_whose_bearing_passes_the_cut_is_as_its_mirror_image():
    track = np.column_stack([np.full(60, -100), 29 - np.arange(60)])
    noise = np.random.default_rng(0).normal(0, [1, 0.02], (60, 2))
    ranges, bearings = np.hypot(*track.T) + noise[:, 0], np.arctan2(*track.T[::-1]) + noise[:, 1]
    y = np.column_stack([ranges, turned(bearings)])
    run = sb.particle_filter(Radar(), y, 20_000)
    mirror = sb.extended_kalman_filter(
        Radar(100), np.column_stack([ranges, np.pi - bearings % (2 * np.pi)])
    )
    for got, right in ((run.filtered(), mirror.filtered()), (run.smooth(), mirror.smooth())):
        assert np.abs(got.mean[:, ::2] - track).max() < 3 and not got.unreliable
        assert np.mean((got.mean * [-1, -1, 1, 1] - right.mean) ** 2 / right.variance) < 0.05
    assert np.abs(turned(run.predict().observation.mean[:, 1] - bearings)).max() < 0.1
    assert run.log_likelihood == pytest.approx(mirror.log_likelihood, abs=0.5)


class Overdrawn(Epidemic):
    def transition(self, x, step):
        return sb.Exactly(x - 3 + step.draw(sb.Binomial(x, 0.01)))

    def observation(self, x, step):
        return sb.Normal(x, 1)


class Oversure(sb.NoisyAR1):
    def observation(self, x, step):
        return sb.Binomial(10, x + 50)


@pytest.mark.parametrize(("model", "cause"), [(Overdrawn(), "trials"), (Oversure(), "probability")])
def test_an_impossible_argument_is_named(model, cause):
    with pytest.raises(sb.InputError, match=cause):
        sb.log_likelihood(model, np.zeros(10))
    with pytest.raises(sb.InputError, match=cause):
        sb.particle_filter(model, np.zeros(10)).filtered()


def test_a_swarm_carries_each_particles_parameters():
    """Held fixed, the parameters are sampled from their posterior, here on two values."""
    y, count, betas = sb.simulate(Epidemic(), 8).observations, 50_000, (0.9, 1.3)
    swarm, log_likelihood = Swarm(prepare(Epidemic(beta=5), y), count, [0], seed=0), 0
    values = np.resize(betas, (1, count))
    swarm.begin(values)
    for _ in y:
        ancestors, log_density = swarm.step(values)
        values, log_likelihood = values[:, ancestors], log_likelihood + log_density
    exact = np.exp([forward_backward(y, beta)[-1] for beta in betas])
    assert log_likelihood == pytest.approx(np.log(exact.mean()), abs=0.05)
    assert np.mean(values == betas[0]) == pytest.approx(exact[0] / exact.sum(), abs=0.03)
    with pytest.raises(IndexError):
        swarm.step(values)
