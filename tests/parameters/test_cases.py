"""Kinds of fit that go wrong in other libraries, each against an independent answer."""

from typing import Annotated

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import sympy
from pydantic import Field
from scipy import optimize, stats
from scipy.integrate import solve_ivp
from scipy.special import logsumexp

import signalbench as sb
from fitting import nile

Positive = Annotated[float, Field(gt=0)]
VARIANCES = ["process_variance", "noise_variance"]


class Mixed(sb.Model):
    """Counts on inputs, with a random intercept for each series."""

    weights: sb.Vector = (0.0, 0.0, 0.0)
    variance: sb.Variance = 1.0

    @property
    def input_count(self):
        return 3

    def initial(self):
        return sb.Normal(0, self.variance)

    def transition(self, x, step):
        return sb.Exactly(x)

    def observation(self, x, step):
        return sb.Poisson(sympy.exp(x + self.weights @ step.inputs))


def test_coefficients_that_start_at_zero_reach_the_maximum_of_quadrature():
    random = np.random.default_rng(0)
    inputs = random.normal(size=(25, 8, 3)) * [0, 1, 1e-3] + [1, 0, 0]
    y = random.poisson(np.exp(random.normal(0, 0.6, (25, 1)) + inputs @ [1, -0.5, 400]))
    nodes = np.linspace(-6, 6, 300)
    weights = stats.norm.pdf(nodes)

    def cost(x):
        rates = np.exp(np.exp(x[3] / 2) * nodes[:, None, None] + inputs @ (x[:3] * [1, 1, 1e3]))
        logs = stats.poisson.logpmf(y, rates).sum(axis=2)
        return -logsumexp(logs, 0, weights[:, None] / weights.sum()).sum()

    best = optimize.minimize(cost, [1, -0.5, 0.4, -1])
    fit = sb.fit(Mixed(), list(y), ["weights", "variance"], inputs=list(inputs))
    table, errors = fit.parameters[:3], np.sqrt(best.hess_inv.diagonal()[:3]) * [1, 1, 1e3]
    assert (abs(table.estimate - best.x[:3] * [1, 1, 1e3]) < 0.2 * errors).all()
    assert table.standard_error.tolist() == pytest.approx(errors, rel=0.25)
    assert fit.log_likelihood == pytest.approx(-best.fun, abs=0.1) and not fit.unreliable


class Predation(sb.Model):
    rates: tuple[Positive, ...] = (1.0, 1.0, 1.0, 1.0)
    variance: sb.Variance = 1.0

    def initial(self):
        return sb.Exactly([3, 1])

    def transition(self, x, step):
        return sb.Exactly(step.integrate(lambda x: predation(x, *self.rates), x, 0.5, substeps=8))

    def observation(self, x, step):
        return sb.Normal(x, self.variance)


def predation(x, a, b, c, d):
    return [a * x[0] - b * x[0] * x[1], d * x[0] * x[1] - c * x[1]]


def test_a_differential_equation_is_not_trapped_at_a_wrong_period():
    rates, times = (2.4, 1.1, 1.7, 0.4), 0.5 * np.arange(1, 91)
    path = solve_ivp(lambda _, x: predation(x, *rates), (0, 45), [3, 1], t_eval=times, rtol=1e-9).y
    y = path.T + np.random.default_rng(0).normal(0, 0.4, (90, 2))
    fit = sb.fit(Predation(), y, ["rates", "variance"])
    assert fit.log_likelihood > stats.norm.logpdf(y, path.T, 0.4).sum() and not fit.unreliable
    assert (
        abs(fit.parameters.estimate[:4] - [*rates]) < 4 * fit.parameters.standard_error[:4]
    ).all()


class SquareRoot(sb.Model):
    volatility: Positive = 0.4

    def initial(self):
        return sb.Exactly(0.1)

    def transition(self, x, step):
        return sb.Normal(x + 0.3 * (0.1 - x), self.volatility**2 * x)

    def observation(self, x, step):
        return sb.Normal(x, 0.03**2)


def test_a_fit_carries_the_flag_of_particles_that_have_no_value():
    random, x = np.random.default_rng(0), [0.1]
    for _ in range(60):
        x.append(abs(random.normal(x[-1] + 0.3 * (0.1 - x[-1]), 0.3 * x[-1] ** 0.5)))
    fit = sb.fit(SquareRoot(), random.normal(x[1:], 0.03), "volatility", likelihood="particles")
    assert "no value for some particles" in fit.unreliable


def test_trials_are_not_joined_end_to_end():
    model = sb.NoisyAR1(1, 0.3, 1, initial_variance=400)
    trials = [sb.simulate(model, 25, seed).observations[:, 0] for seed in range(12)]
    y = pd.concat(map(pd.Series, trials), keys=list("abcdefghijkl"), names=["trial", "t"])
    fit = sb.fit(model.replace(process_variance=9), y, "process_variance")
    apart = sum(sb.kalman_filter(fit.model, trial).log_likelihood for trial in trials)
    assert fit.log_likelihood == pytest.approx(apart)
    assert fit.model.process_variance == pytest.approx(0.3, abs=0.25)


def test_parameters_of_each_series_are_its_own_fits_when_none_is_shared():
    ys = {k: sb.simulate(sb.NoisyAR1(phi), 80).observations for k, phi in (("a", -0.6), ("b", 0.9))}
    fit = sb.fit(sb.NoisyAR1(0), ys, ["phi"], per_series=["phi"])
    for name, y in ys.items():
        alone = sb.fit(sb.NoisyAR1(0), y, ["phi"])
        own = fit.parameters.loc[f"phi[{name}]"].tolist()
        assert own == pytest.approx(alone.parameters.loc["phi"].tolist(), abs=2e-3)
        assert fit.models[name].phi == pytest.approx(alone.model.phi, abs=2e-3)


def test_a_diffuse_start_gives_the_niles_published_fit():
    fit = sb.fit(sb.NoisyAR1(), nile(), VARIANCES, start="diffuse")
    assert fit.parameters.estimate.tolist() == pytest.approx([1469.1, 15099], rel=2e-3)
    assert fit.log_likelihood == pytest.approx(-632.5456, abs=1e-3) and not fit.unreliable
    with pytest.raises(sb.InputError, match="only set x_0"):
        sb.fit(sb.NoisyAR1(), nile(), ["initial_mean"], start="diffuse")


@pytest.mark.parametrize(("start", "width"), [("diffuse", 1), ("model", 1e6), ("model", 1e10)])
@pytest.mark.parametrize("unit", [1e-3, 1e3])
def test_the_aic_of_a_wide_start_is_that_of_the_regression_that_it_stands_for(start, width, unit):
    months = np.arange(96) % 6
    y = unit * (0.5 * np.sin(months) + np.random.default_rng(0).normal(size=96))
    for states in (1, 6):
        moves, first = np.roll(np.eye(states), 1, axis=1), width * unit**2 * np.eye(states)
        model = sb.LinearGaussian(moves, np.eye(1, states), 0 * moves, initial_covariance=first)
        fit = sb.fit(model, y, "noise_covariance", start=start)
        peer = sm.OLS(y, np.eye(states)[months % states]).fit()
        exact = -2 * stats.norm.logpdf(peer.resid, 0, peer.scale**0.5).sum() + 2 * (states + 1)
        assert fit.aic == pytest.approx(exact, abs=1e-2)


def test_single_entries_are_fitted_and_the_others_kept():
    truth = sb.LinearGaussian([[0.5, 0.3], [0, 0.2]], None, [[1, 0.4], [0.4, 2]], np.zeros((2, 2)))
    y = sb.simulate(truth, 400).observations
    start = truth.replace(transition_matrix=np.diag([0.5, 0.2]), process_covariance=np.diag([1, 2]))
    fit = sb.fit(start, y, ["transition_matrix[0,1]", "process_covariance[0,1]"])
    table = fit.parameters
    assert fit.degrees_of_freedom == 2 and fit.model.transition_matrix[1] == (0, 0.2)
    assert (abs(table.estimate - [0.3, 0.4, 0.4]) < 3 * table.standard_error).all()


def test_a_correlations_interval_is_that_of_its_own_profile():
    truth = sb.LinearGaussian(np.zeros((2, 2)), None, [[1, 0.7], [0.7, 2]], np.zeros((2, 2)))
    y = sb.simulate(truth, 40).observations
    fit = sb.fit(truth, y, "process_covariance")

    def cost(x, c):
        return -stats.multivariate_normal(cov=[[x[0], c], [c, c**2 / x[0] + x[1]]]).logpdf(y).sum()

    for end in fit.parameters.loc["process_covariance[1,0]", ["lower", "upper"]]:
        held = optimize.minimize(cost, [1, 1], (end,), bounds=[(0.01, None)] * 2)
        assert fit.log_likelihood + held.fun == pytest.approx(1.92, abs=0.02)


class Gain(sb.Model):
    gain: float = 2.0
    variance: sb.Variance = 1.0

    def initial(self):
        return sb.Exactly(0)

    def transition(self, x, step):
        return sb.Normal(0.7 * x, self.variance)

    def observation(self, x, step):
        return sb.Normal(self.gain * x, 1)


def test_a_flat_ridge_has_no_ends():
    table = sb.fit(Gain(), sb.simulate(Gain(), 200).observations, ["gain", "variance"]).parameters
    assert table.loc["variance", ["lower", "upper"]].tolist() == [0, np.inf]
    assert table.lower.gain <= 0 and table.upper.gain == np.inf


@pytest.mark.parametrize("seed", range(4))
def test_variances_that_cannot_be_told_apart_each_reach_from_zero_to_their_sum(seed):
    y = np.random.default_rng(seed).normal(0, 2, 300)
    table = sb.fit(sb.NoisyAR1(0.01), y, VARIANCES).parameters
    assert (table.lower == 0).all() and table.upper.tolist() == pytest.approx(
        [y.var()] * 2, rel=0.25
    )


class Tails(sb.Model):
    degrees: Positive = 5.0

    def initial(self):
        return sb.Normal(0, 1)

    def transition(self, x, step):
        return sb.Normal(0.5 * x, 0.2)

    def observation(self, x, step):
        return sb.StudentT(x, 1, self.degrees)


@pytest.mark.parametrize("likelihood", ["auto", "particles"])
def test_degrees_of_freedom_have_no_upper_limit_on_gaussian_data(likelihood):
    y = sb.simulate(sb.NoisyAR1(0.5, 0.2, 0.9), 100, seed=1).observations
    found = sb.fit(Tails(), y, "degrees", likelihood=likelihood).parameters.loc["degrees"]
    assert 2 < found.lower < 40 and found.upper == np.inf


def test_a_fit_that_believes_a_drifting_sensor_is_flagged():
    random = np.random.default_rng(0)
    level = sb.simulate(sb.NoisyAR1(1, 1e-4), 1500).states[:, 0]
    shocks = random.standard_t(3, 1501)
    y = level + np.cumsum(0.1 * (shocks[1:] + 0.15 * shocks[:-1]))
    assert "sensor's noise to zero" in sb.fit(sb.NoisyAR1(), y, VARIANCES).unreliable
