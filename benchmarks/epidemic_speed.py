"""The likelihood of the `sir` model against a vectorised NumPy filter and pypomp.

Given the path of the Consett measles file (columns week and cases), it takes the first 42 weeks and
also checks the likelihood. Without one, it takes a simulated outbreak.
"""

import itertools
import sys
import time

import numpy as np
import pandas as pd
from scipy.special import gammaln, logsumexp, xlogy

import signalbench as sb
from peers import run_peer

WEEKS, PARTICLES, REPEATS = 42, 10_000, 10
TARGET = 5  # times as fast as the faster peer
MEASLES, TOLERANCE = -104.39, 0.15


def numpy_filter(model, y, seed):
    random, h, k = np.random.default_rng(seed), 1 / model.substeps, model.dispersion
    susceptible = np.full(PARTICLES, round(model.eta * model.population))
    infected, total = np.full(PARTICLES, model.initial_infected), 0.0
    for count in y:
        recoveries = 0
        for _ in range(model.substeps):
            risk = -np.expm1(-model.beta * h / model.population * infected)
            caught = random.binomial(susceptible, risk)
            healed = random.binomial(infected, -np.expm1(-model.mu * h))
            susceptible, infected = susceptible - caught, infected + caught - healed
            recoveries = recoveries + healed
        ratio = model.rho * recoveries / k
        weights = np.exp(xlogy(count, ratio) - (count + k) * np.log1p(ratio))
        total += np.log(weights.mean()) + gammaln(count + k) - gammaln(k) - gammaln(count + 1)
        levels = (np.arange(PARTICLES) + random.random()) / PARTICLES * weights.sum()
        kept = weights.cumsum().searchsorted(levels).clip(max=PARTICLES - 1)
        susceptible, infected = susceptible[kept], infected[kept]
    return total


def timed(likelihood):
    """The least CPU time, and the log of the mean likelihood."""
    seconds, values = [], []
    for seed in range(REPEATS):
        start = time.process_time()
        values.append(likelihood(seed))
        seconds.append(time.process_time() - start)
    return min(seconds), logsumexp(values) - np.log(REPEATS)


def outbreak(model):
    """The first simulated series in which the first case does not simply recover."""
    series = (sb.simulate(model, WEEKS, seed).observations[:, 0] for seed in itertools.count())
    return next(y for y in series if y.sum() > 100)


def main(path=None):
    model = sb.SIR()
    y = pd.read_csv(path)["cases"].to_numpy(float)[:WEEKS] if path else outbreak(model)
    seconds, value = timed(lambda seed: sb.log_likelihood(model, y, PARTICLES, seed))
    peers = {"NumPy, vectorised": timed(lambda seed: numpy_filter(model, y, seed))}
    settings = {"parameters": model.settings(), "particles": PARTICLES, "repeats": REPEATS}
    peers |= run_peer("pypomp", "likelihood", y, **settings)
    for name, (took, estimate) in {"signalbench": (seconds, value), **peers}.items():
        print(f"{name:20}{took:7.3f} s{took / seconds:6.1f} x   log-likelihood {estimate:.2f}")
    ratio = min(took for took, _ in peers.values()) / seconds
    print(f"{ratio:.1f} times as fast as the faster peer; the target is {TARGET}")
    return ratio < TARGET or bool(path and abs(value - MEASLES) > TOLERANCE)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
