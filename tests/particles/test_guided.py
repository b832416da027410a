"""The guided proposal against exact filters, and the error of a particle likelihood."""

import pickle

import numpy as np
import pytest
import sympy

import signalbench as sb


class Squared(sb.Model):
    """The sensor cannot tell the state's sign, which the drift favours only a little."""

    def initial(self):
        return sb.Normal(0, 1)

    def transition(self, x, step):
        return sb.Normal(0.5 * x + 0.2, 1)

    def observation(self, x, step):
        return sb.Normal(x**2, 0.01)


class Jumping(sb.Model):
    """A regime is drawn before the noise that is steered."""

    def initial(self):
        return [sb.Bernoulli(0.5), sb.Normal(0, 1)]

    def transition(self, x, step):
        regime = step.draw(sb.Bernoulli(0.2 + 0.6 * x[0]))
        return [sb.Exactly(regime), sb.Normal(0.5 * x[1] + 2 * regime, 1)]

    def observation(self, x, step):
        return sb.StudentT(x[1] + sympy.sin(x[1]) / 2, 0.1, 4)


def test_with_a_precise_sensor_a_few_particles_match_kalman():
    sensors = [[1, 0.5], [0, 1]]
    model = sb.LinearGaussian(
        [[0.9, 0.2], [0, 0.7]], sensors, np.eye(2), [[2e-6, 1e-6], [1e-6, 2e-6]]
    )
    y = sb.simulate(model, 100).observations
    y[5], y[9, 0] = np.nan, np.nan
    run, exact = sb.particle_filter(model, y, 256, proposal="guided"), sb.kalman_filter(model, y)
    assert np.mean((run.mean - exact.mean) ** 2 / exact.variance) < 3 / 256
    assert run.log_likelihood == pytest.approx(exact.log_likelihood, abs=0.5)
    assert not run.unreliable
    assert sb.particle_filter(model, y, 256).unreliable


@pytest.mark.parametrize("model", [Squared(), Jumping(), sb.Ricker()], ids=type)
def test_it_is_unbiased_and_keeps_both_modes(model):
    y = sb.simulate(model, 30, seed=2).observations
    exact = sb.grid_filter(model, y, points=2048)
    estimates = [sb.log_likelihood(model, y, 128, seed, proposal="guided") for seed in range(200)]
    ratios = np.exp(np.subtract(estimates, exact.log_likelihood))
    assert ratios.mean() == pytest.approx(1, abs=4 * ratios.std() / 200**0.5)
    assert np.var(estimates) < np.var([sb.log_likelihood(model, y, 128, s) for s in range(50)]) / 3
    run = sb.particle_filter(model, y, proposal="guided")
    assert np.mean((run.mean - exact.mean) ** 2) < 0.01 * exact.variance.mean()
    assert (sb.particle_filter(model, y[:9], proposal="guided").mean == run.mean[:9]).all()


@pytest.mark.parametrize(
    ("model", "proposal", "message"),
    [
        (sb.RegimeSwitching(), "guided", "needs normal process noise"),
        (sb.NoisyAR1(), "twisted", "looks at later rows"),
        (sb.NoisyAR1(), "guide", "guided"),
    ],
)
def test_a_proposal_that_cannot_serve_is_refused(model, proposal, message):
    with pytest.raises(sb.InputError, match=message):
        sb.particle_filter(model, [1.0], proposal=proposal)


def test_a_likelihood_knows_its_error():
    model = sb.NoisyAR1(noise_variance=0.01)
    y = sb.simulate(model, 300).observations
    exact = sb.kalman_filter(model, y).log_likelihood
    poor, good = (
        sb.log_likelihood(model, y, 32),
        sb.particle_filter(model, y, 20_000).log_likelihood,
    )
    assert "too low" in poor.unreliable and "too low" in repr(poor)
    assert exact - poor < 3 * poor.error
    assert not good.unreliable and repr(good) == repr(float(good))
    assert abs(good - exact) < 4 * good.error < 4
    assert pickle.loads(pickle.dumps(good)) == good


def test_a_twist_that_keeps_one_mode_of_two_is_flagged():
    y = sb.simulate(Squared(), 40).observations
    found = sb.log_likelihood(Squared(), y, 64, proposal="twisted")
    assert sb.grid_filter(Squared(), y).log_likelihood - found > 5
    assert found.unreliable
