"""`sb.fit` against statsmodels, as ratios of CPU time in one run, and how its cost grows.

    python benchmarks/fit_speed.py [--rows 200 10000] [CASE ...]

Each fit starts from zeros and ones, after one that compiles the model. The estimates should come at
least twice as fast as statsmodels', and with intervals no slower. Ten times the parameters, rows or
series should cost at most about ten times as much.
"""

import argparse
import sys
import time
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import statsmodels.api as sm
import sympy

import signalbench as sb
from comparing import verdict

LEVEL = ["process_variance", "noise_variance"]
ABOUT_TEN = 13


class Case(NamedTuple):
    truth: sb.Model
    start: sb.Model
    parameters: list[str]
    peer: Callable  # from y, a model of statsmodels
    diffuse: bool = False


def autoregression(size):
    zeros, random = np.zeros((size, size)), np.random.default_rng(0)
    matrix = 0.5 * np.eye(size) + random.normal(0, 0.2 / size**0.5, (size, size))
    return Case(
        sb.LinearGaussian(matrix, None, np.eye(size) + 0.3, zeros),
        sb.LinearGaussian(zeros, None, None, zeros),
        ["transition_matrix", "process_covariance"],
        lambda y: sm.tsa.VARMAX(y, order=(1, 0), trend="n"),
    )


def factor(size):
    loadings, noise = np.linspace(0.5, 1.5, size)[:, None], np.diag(np.linspace(1, 0.3, size))
    variances = [f"noise_covariance[{i},{i}]" for i in range(size)]
    return Case(
        sb.LinearGaussian(0.8, loadings, 1, noise),
        sb.LinearGaussian(0, 0 * loadings),
        ["transition_matrix", "observation_matrix", *variances],
        lambda y: sm.tsa.DynamicFactor(y, k_factors=1, factor_order=1),
    )


def seasonal(level, season, noise):
    """A level and a monthly season."""
    moves = np.eye(12, k=-1)
    moves[0, 0], moves[1] = 1, [0] + [-1] * 11
    return sb.LinearGaussian(moves, [[1, 1] + [0] * 10], np.diag([level, season] + [0] * 10), noise)


CASES = {
    "level": Case(
        sb.NoisyAR1(1, 1, 4),
        sb.NoisyAR1(),
        LEVEL,
        lambda y: sm.tsa.UnobservedComponents(y, "llevel"),
        diffuse=True,
    ),
    "season": Case(
        seasonal(0.5, 0.1, 2),
        seasonal(1, 1, 1),
        ["process_covariance[0,0]", "process_covariance[1,1]", "noise_covariance"],
        lambda y: sm.tsa.UnobservedComponents(y, "llevel", seasonal=12),
        diffuse=True,
    ),
    "regimes": Case(
        sb.RegimeSwitching(stay_low=0.95, stay_high=0.9),
        sb.RegimeSwitching(0, 1, 1, 0.5, 0.5),
        list(sb.RegimeSwitching().settings()),
        lambda y: sm.tsa.MarkovRegression(y, 2),
    ),
    "factor": factor(6),
    "var": autoregression(5),
}


def timed(work, least=0.3):
    """The CPU time of the quickest call, and its result."""
    times = []
    while sum(times) < least:
        began, result = time.process_time(), work()
        times.append(time.process_time() - began)
    return min(times), result


def fitter(case, y, **settings):
    start = "diffuse" if case.diffuse else "model"
    sb.fit(case.start, y[:30] if isinstance(y, np.ndarray) else y[:2], case.parameters, start=start)
    return lambda: sb.fit(case.start, y, case.parameters, start=start, **settings)


def against_statsmodels(name, rows):
    case = CASES[name]
    y = sb.simulate(case.truth, rows).observations
    ours = fitter(case, y)
    (estimates, fit), (whole, _) = timed(ours), timed(lambda: ours().parameters)
    peer, theirs = timed(lambda: case.peer(y).fit(disp=False))
    errors, _ = timed(theirs.conf_int, least=1e-9)
    ratios = peer / estimates, (peer + errors) / whole
    print(
        f"{name}, {fit.degrees_of_freedom} parameters, {rows:,} rows: {1e3 * estimates:.1f} ms, "
        f"{ratios[0]:.1f} times as fast; with intervals "
        f"{1e3 * whole:.1f} ms, {ratios[1]:.1f} times; "
        f"log-likelihoods {fit.log_likelihood:.2f} and {theirs.llf:.2f}",
        flush=True,
    )
    return {f"{name}, {rows:,} rows": ratios[0] >= 2 and ratios[1] >= 1}


def growth():
    def seconds(case, rows=500, series=1, **settings):
        ys = [sb.simulate(case.truth, rows, seed).observations for seed in range(series)]
        return timed(fitter(case, ys if series > 1 else ys[0], **settings))[0]

    level, apart = CASES["level"], {"per_series": ["noise_variance"]}
    pairs = {
        "rows": [seconds(level, rows) for rows in (10_000, 100_000)],
        "series": [seconds(level, 50, count) for count in (30, 300)],
        "series with a parameter each": [seconds(level, 50, count, **apart) for count in (20, 200)],
        "parameters": [seconds(regression(size)) for size in (3, 39)],
    }
    for name, (small, large) in pairs.items():
        print(f"ten times the {name}: {1e3 * small:.0f} ms to {1e3 * large:.0f} ms")
    return {f"growth with {name}": b / a <= ABOUT_TEN for name, (a, b) in pairs.items()}


class Regression(sb.Model):
    """Waves of known periods, on a random walk."""

    weights: sb.Vector
    variance: sb.Variance = 1.0

    def known_inputs(self, step):
        return [sympy.sin(0.07 * k * step.index) for k in range(1, 1 + len(self.weights))]

    def initial(self):
        return sb.Normal(0, 1)

    def transition(self, x, step):
        return sb.Normal(x, 0.01)

    def observation(self, x, step):
        return sb.Normal(x + self.weights @ step.inputs, self.variance)


def regression(size):
    return Case(
        Regression(np.ones(size)), Regression(np.zeros(size)), ["weights", "variance"], None
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", default=[*CASES, "growth"], help=", ".join(CASES))
    parser.add_argument("--rows", type=int, nargs="+", default=[200, 10_000])
    options, checks = parser.parse_args(), {}
    warnings.simplefilter("ignore")  # statsmodels' own, about convergence
    for name in options.cases:
        for rows in options.rows if name in CASES else ():
            checks |= against_statsmodels(name, rows)
    return verdict(checks | (growth() if "growth" in options.cases else {}))


if __name__ == "__main__":
    sys.exit(main())
