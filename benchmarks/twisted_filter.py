"""The twisted against the bootstrap filter: stochastic volatility, 10,000 steps, 128 particles.

Target: the variance of the log-likelihood times the CPU time is at least 40 times smaller.
The twisted filter's time includes finding its approximation, at every call.
"""

import sys
import time

import numpy as np

import signalbench as sb

STEPS, PARTICLES, RUNS, TARGET = 10_000, 128, 300, 40


def main():
    model = sb.StochasticVolatility()
    y = sb.simulate(model, STEPS).observations
    runs = {"bootstrap": [], "twisted": []}
    for seed in range(RUNS):
        for proposal, kept in runs.items():
            start = time.process_time()
            value = sb.log_likelihood(model, y, PARTICLES, seed, proposal=proposal)
            kept.append((value, time.process_time() - start))
    print(f"grid filter: {sb.grid_filter(model, y).log_likelihood:.2f}")
    costs = []
    for proposal, kept in runs.items():
        values, seconds = np.transpose(kept)
        costs.append(values.var(ddof=1) * np.median(seconds))
        print(
            f"{proposal}: {values.mean():.2f}, sd {values.std(ddof=1):.2f}, "
            f"{1e3 * np.median(seconds):.1f} ms"
        )
    print(f"variance x time is {costs[0] / costs[1]:.0f} times smaller (target {TARGET})")
    if costs[0] / costs[1] < TARGET:
        sys.exit("missed the target")


if __name__ == "__main__":
    main()
