"""Standard jobs of statistics, fitted from zeros with default settings, against known answers.

    python benchmarks/fit_standard.py [--seatbelts FILE] [--gnp FILE] [--seeds 5] [CASE ...]

The files are R's `Seatbelts` (Harvey and Durbin 1986), and Hamilton's (1989) GNP `growth`. The
other cases are simulated, and are compared with statsmodels or with quadrature.
"""

import argparse
import sys
import time
import warnings

import numpy as np
import pandas as pd
import statsmodels.api as sm
import sympy
from scipy import optimize, stats
from scipy.special import logsumexp

import signalbench as sb
from comparing import verdict
from fit_speed import autoregression, factor


class Seasonal(sb.Model):
    """A drifting level, a fixed season of `months`, and the effects of inputs."""

    effects: sb.Vector = (0.0, 0.0)
    drift: sb.Variance = 1.0
    noise: sb.Variance = 1.0
    months: int = 12

    @property
    def input_count(self):
        return len(self.effects)

    def initial(self):
        return sb.Normal([2] + [0] * (self.months - 1), 1)

    def transition(self, x, step):
        level, *season = np.atleast_1d(x)
        moved = [-sum(season), *season[:-1]] if season else []
        return sb.Normal([level, *moved], [self.drift] + [0] * len(season))

    def observation(self, x, step):
        return sb.Normal(self.signal(x, step), self.noise)

    def signal(self, x, step):
        return sum(np.atleast_1d(x)[:2]) + self.effects @ step.inputs


class Vans(Seasonal):
    effects: sb.Vector = (0.0,)

    def observation(self, x, step):
        return sb.Poisson(sympy.exp(self.signal(x, step)))


class Hamilton(sb.Model):
    """An AR(4) about a mean that switches. The state is five regimes; the inputs are y's lags."""

    means: sb.Vector = (0.0, 0.0)
    phi: sb.Vector = (0.0, 0.0, 0.0, 0.0)
    variance: sb.Variance = 1.0
    rise: float = 0.5
    stay: float = 0.5

    @property
    def input_count(self):
        return 4

    def initial(self):
        return sb.Bernoulli([self.rise / (self.rise + 1 - self.stay)] * 5)

    def transition(self, x, step):
        return [sb.Bernoulli(sb.choose(x[0], [self.rise, self.stay])), sb.Exactly(x[:4])]

    def observation(self, x, step):
        means = np.array([sb.choose(regime, self.means) for regime in x])
        return sb.Normal(means[0] + self.phi @ (step.inputs - means[1:]), self.variance)


class Censored(sb.Model):
    mean: float = 0.0
    phi: float = 0.0
    variance: sb.Variance = 1.0

    def initial(self):
        return sb.Normal(0, 1)

    def transition(self, x, step):
        return sb.Normal(self.phi * x, self.variance)

    def observation(self, x, step):
        return sb.Censored(sb.Normal(self.mean + x, 0.25), low=0)


class Mixed(sb.Model):
    """A logistic regression with a random intercept for each series."""

    weights: sb.Vector = (0.0, 0.0)
    variance: sb.Variance = 1.0

    @property
    def input_count(self):
        return 1

    def initial(self):
        return sb.Normal(self.weights[0], self.variance)

    def transition(self, x, step):
        return sb.Exactly(x)

    def observation(self, x, step):
        return sb.Bernoulli(1 / (1 + sympy.exp(-x - self.weights[1] * step.inputs[0])))


# Each case gives its fit, and by name: what it found, the reference, and the tolerance.


def seatbelts(frame, seed):
    y, inputs = np.log(frame.drivers), np.column_stack([frame.law, np.log(frame.PetrolPrice)])
    names, settings = ["effects", "drift", "noise"], {"inputs": inputs, "start": "diffuse"}
    fit, plain = (sb.fit(Seasonal(months=n), y, names, seed, **settings) for n in (12, 1))
    print(f"  the season lowers the AIC by {plain.aic - fit.aic:.1f}")
    law, petrol = fit.model.effects
    return fit, {
        "law": (law, -0.236, 0.003),
        "petrol": (petrol, -0.282, 0.005),
        "the season wins": (plain.aic > fit.aic, True, 0),
    }


def vans(frame, seed):
    fit = sb.fit(Vans(), frame.VanKilled, ["effects", "drift"], seed, inputs=frame.law)
    found = {"law": (fit.model.effects[0], -0.282, 0.03)}
    return fit, found | {"log-likelihood": (fit.log_likelihood, -499.11, 0.1)}


def gnp(frame, seed):
    """The reference is for a start from five independent regimes, each at its stationary law."""
    lags = np.column_stack([frame.growth.shift(lag) for lag in range(1, 5)])
    fit = sb.fit(Hamilton(), frame.growth[4:], [*Hamilton().settings()], seed, inputs=lags[4:])
    found = {"recession": (min(fit.model.means), -0.367, 0.003)}
    return fit, found | {"log-likelihood": (fit.log_likelihood, -181.19, 0.01)}


def against_statsmodels(case, seed):
    """Both start from the same x_0, so that their likelihoods are the same function."""
    y = sb.simulate(case.truth, 200, seed).observations
    fit, peer = sb.fit(case.start, y, case.parameters, seed), case.peer(y)
    moves, noise = np.array(fit.model.transition_matrix), np.array(fit.model.process_covariance)
    peer.initialize_known(np.zeros(len(moves)), moves @ moves.T + noise)
    top = peer.fit(disp=False, maxiter=500).llf
    return fit, {"log-likelihood": (fit.log_likelihood, top, 0.05)}


def censored(_, seed):
    y = sb.simulate(Censored(0.5, 0.7, 0.8), 200, seed).observations[:, 0]
    x, width = np.linspace(-8, 8, 200, retstep=True)

    def cost(point):
        mean, phi, variance = *point[:2], np.exp(point[2])
        moves = width * stats.norm.pdf(x, phi * x[:, None], variance**0.5)
        seen = stats.norm.pdf(y[:, None], mean + x, 0.5)
        belief, total = width * stats.norm.pdf(x), 0
        for likelihood in np.where(y[:, None] > 0, seen, stats.norm.cdf(0, mean + x, 0.5)):
            belief = belief @ moves * likelihood
            total, belief = total - np.log(belief.sum()), belief / belief.sum()
        return total

    fit = sb.fit(Censored(), y, [*Censored().settings()], seed)
    return fit, _reached(fit, cost, [fit.model.mean, fit.model.phi, np.log(fit.model.variance)])


def mixed(_, seed):
    samples = [sb.simulate(Mixed((-0.5, 1), 1.5), 10, 100 * seed + k) for k in range(40)]
    y, u = np.array([(one.observations, one.inputs) for one in samples]).swapaxes(0, 1)
    z = np.linspace(-7, 7, 141)

    def cost(point):
        logits = point[0] + np.exp(point[2] / 2) * z + point[1] * u
        logs = (y * logits - np.logaddexp(0, logits)).sum(axis=1)
        return -logsumexp(logs, axis=1, b=0.1 * stats.norm.pdf(z)).sum()

    fit = sb.fit(Mixed(), list(y), ["weights", "variance"], seed, inputs=list(u))
    return fit, _reached(fit, cost, [*fit.model.weights, np.log(fit.model.variance)])


def _reached(fit, cost, point):
    top = -optimize.minimize(cost, point).fun
    claimed = fit.log_likelihood, -cost(point), 0.01 + 4 * fit.log_likelihood_error
    return {"log-likelihood": claimed, "at the estimates": (-cost(point), top, 0.1)}


CASES = {
    "seatbelts": seatbelts,
    "vans": vans,
    "gnp": gnp,
    "factor": lambda _, seed: against_statsmodels(factor(6), seed),
    "var": lambda _, seed: against_statsmodels(autoregression(5), seed),
    "censored": censored,
    "mixed": mixed,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--seatbelts", type=pd.read_csv, metavar="FILE")
    parser.add_argument("--gnp", type=pd.read_csv, metavar="FILE")
    parser.add_argument("--seeds", type=int, default=5)
    options, checks = parser.parse_args(), {}
    warnings.simplefilter("ignore", sm.tools.sm_exceptions.ModelWarning)
    frames = {"seatbelts": options.seatbelts, "vans": options.seatbelts, "gnp": options.gnp}
    for name in (one for one in options.cases if frames.get(one, ()) is not None):
        checks[name] = True
        for seed in range(options.seeds):
            began = time.process_time()
            fit, found = CASES[name](frames.get(name), seed)
            shown = ", ".join(
                f"{k} {ours:.3f} ({known:.3f})" for k, (ours, known, _) in found.items()
            )
            seconds = time.process_time() - began
            print(f"{name}, seed {seed}: {shown}; {seconds:.1f} s {fit.unreliable}")
            near = all(abs(ours - known) <= slack for ours, known, slack in found.values())
            checks[name] &= near and not fit.unreliable
    return verdict(checks)


if __name__ == "__main__":
    sys.exit(main())
