"""`sb.fit`, against closed forms and likelihoods that are computed here."""

from dataclasses import replace
from typing import Annotated

import numpy as np
import pandas as pd
import pytest
import sympy
from pydantic import Field
from scipy import optimize, stats
from scipy.special import logsumexp
from statsmodels.tsa.regime_switching.markov_regression import MarkovRegression

import signalbench as sb
from fitting import nile
from signalbench.filters.grid.filter import GridLikelihood
from signalbench.parameters import best_likelihood, maximum_likelihood

VARIANCES = ["process_variance", "noise_variance"]


def simulated(model, steps, seed=0):
    return sb.simulate(model, steps, seed).observations[:, 0]


def test_a_variance_has_its_closed_form_and_its_profile_interval():
    y = pd.Series(np.random.default_rng(0).normal(0, 3, 40))
    fit = sb.fit(sb.NoisyAR1(0, 0, initial_variance=0), y, "noise_variance")
    variance = np.mean(y**2)

    def log_likelihood(v):
        return stats.norm.logpdf(y, 0, np.sqrt(v)).sum()

    def shortfall(v):
        return 2 * (log_likelihood(variance) - log_likelihood(v)) - stats.chi2.ppf(0.95, 1)

    ends = [optimize.brentq(shortfall, variance, far) for far in (0.1, 1000)]
    exact = [variance, *ends, variance * np.sqrt(2 / len(y))]
    assert fit.parameters.loc["noise_variance"].tolist() == pytest.approx(exact, 2e-3)
    assert fit.aic == pytest.approx(2 - 2 * log_likelihood(variance))
    assert (fit.log_likelihood_error, fit.unreliable) == (0, "")
    assert "Kalman filter" in repr(fit) and "noise_variance" in repr(fit)


def test_the_intervals_cover():
    truth, held = sb.NoisyAR1(0.8, 1, 2), []
    for seed in range(60):
        table = sb.fit(truth, simulated(truth, 200, seed), VARIANCES).parameters
        held += [*((table.lower <= [1, 2]) & (table.upper >= [1, 2]))]
    assert np.mean(held) > 0.95 - 3 * np.sqrt(0.95 * 0.05 / len(held))


def test_a_start_that_is_far_from_the_data_is_flagged():
    assert "far from the model's x_0" in sb.fit(sb.NoisyAR1(), nile(), VARIANCES).unreliable
    wide = sb.fit(sb.NoisyAR1(initial_variance=1e10), nile(), VARIANCES)
    assert wide.parameters.estimate.tolist() == pytest.approx([1469.1, 15099], rel=2e-3)
    assert not wide.unreliable


def test_regimes_reach_the_maximum_of_statsmodels():
    y = simulated(sb.RegimeSwitching(stay_low=0.9, stay_high=0.8), 150)
    names = ["stay_low", "stay_high", "low_mean", "high_mean", "noise_variance"]
    fit = sb.fit(sb.RegimeSwitching(0, 1, 1, 0.5, 0.5), y, names)
    peer = MarkovRegression(y, 2).fit()
    assert (fit.log_likelihood, fit.aic) == pytest.approx((peer.llf, peer.aic), abs=1e-3)


def ricker_log_likelihood(y, log_r, sigma):
    x = np.linspace(-25, 4.8, 1000)
    width = x[1] - x[0]
    moves = width * stats.norm.pdf(x, (log_r + x - np.exp(x))[:, None], sigma)
    belief, total = width * stats.norm.pdf(x, log_r + np.log(7) - 7, sigma), 0
    for likelihood in stats.poisson.pmf(y[:, None], 10 * np.exp(x)):
        belief = belief * likelihood
        total, belief = total + np.log(belief.sum()), belief / belief.sum() @ moves
    return total


@pytest.mark.parametrize(("likelihood", "name"), [("auto", "grid"), ("particles", "particle")])
def test_ricker_counts_reach_the_maximum_of_an_independent_grid(likelihood, name):
    y = simulated(sb.Ricker(), 30)
    fit = sb.fit(sb.Ricker(2, 1), y, ["log_r", "sigma"], likelihood=likelihood)
    reached = ricker_log_likelihood(y, *fit.parameters.estimate)
    start, options = fit.parameters.estimate, {"xatol": 1e-2, "fatol": 1e-4}
    best = optimize.minimize(
        lambda x: -ricker_log_likelihood(y, *x), start, method="Nelder-Mead", options=options
    )
    assert name in fit.likelihood and not fit.unreliable
    assert fit.log_likelihood == pytest.approx(reached, abs=1e-3 + 4 * fit.log_likelihood_error)
    assert reached > -best.fun - (1e-3 if name == "grid" else 0.1)


def test_a_long_nonlinear_series_is_fitted_by_controlled_smc():
    y = simulated(sb.Ricker(), 600)
    fit = sb.fit(sb.Ricker(3), y, ["log_r"], likelihood="particles")
    assert "twisted" in fit.likelihood
    exact = sb.grid_filter(fit.model, y).log_likelihood
    assert fit.log_likelihood == pytest.approx(exact, abs=0.01 + 4 * fit.log_likelihood_error)
    assert exact > sb.grid_filter(sb.Ricker(), y).log_likelihood - 0.2


def test_an_epidemic_is_fitted_by_iterated_filtering_from_a_poor_start():
    truth = sb.SIR(1.9, 0.5, 1, 760 / 763, 10, 763, 3, reports="infected")
    y = simulated(truth, 14)
    fit = sb.fit(truth.replace(beta=0.3, mu=3), y, ["beta", "mu"])
    reached, true = (
        logsumexp([sb.log_likelihood(model, y, 10_000, seed) for seed in range(4)], b=1 / 4)
        for model in (fit.model, truth)
    )
    assert "iterated filtering" in fit.likelihood and 0 < fit.log_likelihood_error < 0.05
    assert fit.log_likelihood == pytest.approx(reached, abs=0.15)
    assert reached > true - 0.15


class Logistic(sb.Model):
    rate: Annotated[float, Field(gt=0)] = 0.5

    def initial(self):
        return sb.Exactly([2.0])

    def transition(self, x, step):
        return sb.Exactly([x * sympy.exp(self.rate * (1 - x / 100))])

    def observation(self, x, step):
        return sb.Poisson(x)


def test_dynamics_without_noise_have_an_exact_likelihood():
    y = simulated(Logistic(), 20)

    def cost(rate):
        path = [2.0]
        for _ in y:
            path.append(path[-1] * np.exp(rate * (1 - path[-1] / 100)))
        return -stats.poisson.logpmf(y, path[1:]).sum()

    best = optimize.minimize_scalar(cost, bounds=(0.1, 1))
    fit = sb.fit(Logistic(rate=3), y, ["rate"])
    assert (fit.model.rate, fit.log_likelihood) == pytest.approx((best.x, -best.fun), abs=1e-3)
    assert fit.log_likelihood_error == 0


def test_where_particles_cannot_be_weighted_an_approximation_says_that_it_is_one():
    truth = sb.Lorenz(noise_variance=0, process_variance=0.5)
    y = sb.simulate(truth, 100).observations
    fit = sb.fit(truth.replace(process_variance=5), y, ["process_variance"])
    assert fit.likelihood.endswith("Kalman filter, an approximation")
    assert fit.model.process_variance == pytest.approx(0.5, rel=4 * np.sqrt(2 / y.size))


def test_a_flow_without_process_noise_goes_straight_to_a_kalman_filter(monkeypatch):
    monkeypatch.delattr(best_likelihood, "ParticleLearner")
    y = sb.simulate(sb.Lorenz96(sites=8), 100).observations
    fit = sb.fit(sb.Lorenz96(sites=8, forcing=7), y, ["forcing"])
    assert "Kalman" in fit.likelihood and fit.model.forcing == pytest.approx(8, abs=0.2)


def test_a_likelihood_that_is_too_noisy_is_flagged(monkeypatch):
    monkeypatch.setattr(maximum_likelihood, "MOST_NOISE", 1e-3)
    model = sb.SIR(1.9, 0.5, 1, 760 / 763, 10, 763, 3, reports="infected")
    fit = sb.fit(model, simulated(model, 4), ["beta"])
    assert "standard deviation" in fit.unreliable


def test_uneven_times_reach_the_likelihood():
    model, times = sb.NoisyAR1(0.9), np.cumsum(np.resize([1, 0.2, 3], 90))
    y = sb.simulate(model, 90, times=times).observations
    fit = sb.fit(model, y, VARIANCES, times=times)
    timed, even = (sb.kalman_filter(fit.model, y, times=t).log_likelihood for t in (times, None))
    assert fit.log_likelihood == pytest.approx(timed) != even


@pytest.mark.parametrize(
    ("model", "y", "settings", "message"),
    [
        (sb.NoisyAR1(), [1, 2], {"parameters": []}, "name the parameters"),
        (sb.NoisyAR1(), [1, 2], {"parameters": ["noise"]}, "did you mean 'noise_variance'"),
        (sb.NoisyAR1(), [np.nan], {"parameters": ["phi"]}, "at least 1 observed"),
        (sb.NoisyAR1(), [1, 2], {"parameters": ["phi"], "likelihood": "kalmann"}, "'kalman'"),
        (sb.Ricker(), [1, 2], {"parameters": ["phi"], "likelihood": "kalman"}, "not linear"),
        (sb.SIR(), [1, 2], {"parameters": ["population"]}, "population"),
        (sb.SIR(initial_infected=0), [1, 2], {"parameters": ["beta"]}, "no starting value"),
    ],
)
def test_a_request_that_cannot_be_met_names_the_cause(model, y, settings, message):
    with pytest.raises(sb.InputError, match=message):
        sb.fit(model, y, **settings)


class Parabola(sb.Model):
    """A constant that is seen through a parabola, and more faintly as it is."""

    level: float = 1.0

    def initial(self):
        return sb.Normal(0, 0)

    def transition(self, x, step):
        return sb.Normal(x, 0)

    def observation(self, x, step):
        return sb.Normal([x + self.level**2, x + self.level], [0.01, 4])


def test_an_interval_covers_a_second_top_that_is_nearly_as_high():
    fit = sb.fit(Parabola(), [[1.0, 1.0]], ["level"])
    levels = np.linspace(-2, 2, 4001)
    inside = levels[(levels**2 - 1) ** 2 / 0.01 + (levels - 1) ** 2 / 4 < stats.chi2(1).ppf(0.95)]
    ends = fit.parameters.loc["level", ["lower", "upper"]].tolist()
    assert inside[0] < -1 and ends == pytest.approx(inside[[0, -1]], abs=0.02)


@pytest.mark.parametrize(
    "model", [sb.NonlinearGrowth(), sb.StochasticVolatility(), sb.NoisyAR1(0.99, 0.002, 4)]
)
def test_a_grid_that_is_sized_row_by_row_has_the_likelihood_of_a_fine_one(model):
    y = simulated(model, 150)
    y[40:50] = np.nan
    fine = sb.grid_filter(model, y, points=1024)
    sized = GridLikelihood(fine.problem, 512)
    assert np.abs(sized.log_densities - fine.log_densities).sum() < 0.05
    with pytest.raises(sb.InputError, match="16 points are too few"):
        GridLikelihood(fine.problem, 16)


class Spring(sb.Model):
    stiffness: sb.Variance = 7.0
    damping: sb.Variance = 0.1
    noise_variance: sb.Variance = 0.3

    def initial(self):
        return sb.Normal([5, 0], 0.05)

    def transition(self, x, step):
        moved = step.integrate(lambda z: [z[1], -self.stiffness * z[0] - self.damping * z[1]], x)
        return sb.Normal(moved, 0.05)

    def observation(self, x, step):
        return sb.Normal(x[0], self.noise_variance)


@pytest.mark.parametrize("seed", range(4))
def test_a_quick_oscillation_is_not_taken_for_a_slow_and_damped_one(seed):
    times = np.random.default_rng(seed).exponential(1, 40).cumsum()
    y = sb.simulate(Spring(), 40, seed, times=times).observations
    fit = sb.fit(Spring(0, 0, 0), y, list(Spring().settings()), times=times)
    assert fit.log_likelihood > sb.kalman_filter(Spring(), y, times=times).log_likelihood


def test_a_fit_is_flagged_when_a_higher_point_turns_up_later():
    y = simulated(sb.NoisyAR1(0.8), 100)
    fit = sb.fit(sb.NoisyAR1(), y, ["phi"])
    surface, top = fit.maximum.surface, fit.maximum.top
    below = top._replace(point=top.point - 0.2, value=surface(top.point - 0.2))
    stopped = replace(fit, maximum=replace(fit.maximum, top=below))
    assert not fit.unreliable and "local maximum" in stopped.unreliable


def test_the_opening_rows_lead_to_the_maximum_of_all_rows(monkeypatch):
    series, fits = [simulated(sb.NonlinearGrowth(), steps, steps) for steps in (25, 100)], []
    for rows in (40, 1000):
        monkeypatch.setattr(maximum_likelihood, "OPENING_ROWS", rows)
        fits.append(sb.fit(sb.NonlinearGrowth(1), series, ["process_variance"]))
    assert fits[0].log_likelihood == pytest.approx(fits[1].log_likelihood, abs=0.01)
    assert fits[0].likelihood == "grid filter" and not fits[0].unreliable
