"""How often the particle filter, with its defaults, calls a run unreliable on a model's own series.

A run is healthy if its 95% bands cover at least 85% of the states, and lost if they cover under
half. A flagged run whose log-likelihood is over 5 below that of 16 times the particles is not
healthy. Targets: at most 1% of healthy runs are flagged, and at least 90% of lost ones.
"""

import sys

import numpy as np

import signalbench as sb

# Each model, with the rows of a series and the number of series.
CASES = (
    (sb.NoisyAR1(), 500, 100),
    (sb.LinearGaussian(), 500, 100),
    (sb.StochasticVolatility(), 500, 100),
    (sb.NonlinearGrowth(), 100, 200),
    (sb.NonlinearGrowth(), 2000, 50),
    (sb.Ricker(), 100, 200),
    (sb.Ricker(), 2000, 50),
    (sb.RegimeSwitching(), 500, 100),
    (sb.SIR(), 42, 200),
    (sb.CoordinatedTurn(), 100, 100),
    (sb.Lorenz(), 500, 50),
    (sb.LorenzFlow(), 300, 30),
    (sb.Lorenz96(), 200, 5),
)
HEALTHY, LOST = 0.85, 0.5


def outcome(model, steps, seed):
    series = sb.simulate(model, steps, seed)
    run = sb.particle_filter(model, series.observations, seed=seed)
    # A state that has no noise is known exactly, up to rounding.
    inside = (run.lower - 1e-9 <= series.states) & (series.states <= run.upper + 1e-9)
    short = run.unreliable and (
        run.log_likelihood < sb.log_likelihood(model, series.observations, 16_384) - 5
    )
    return inside.mean(), bool(run.unreliable), bool(short)


def main():
    healthy, lost = [], []
    for model, steps, count in CASES:
        outcomes = [outcome(model, steps, seed) for seed in range(count)]
        coverage, flagged, short = np.transpose(outcomes)
        good, bad = flagged[(coverage >= HEALTHY) & (short == 0)], flagged[coverage < LOST]
        print(
            f"{type(model).__name__}, {steps:,} rows: flagged {good.sum():.0f} of {len(good)} "
            f"healthy runs, and {bad.sum():.0f} of {len(bad)} lost ones"
        )
        healthy.extend(good)
        lost.extend(bad)
    print(
        f"in all, {np.mean(healthy):.2%} of {len(healthy)}, and {np.mean(lost):.0%} of {len(lost)}"
    )
    if np.mean(healthy) > 0.01 or np.mean(lost) < 0.9:
        sys.exit("missed a target")


if __name__ == "__main__":
    main()
