"""How often the 95% intervals of `sb.fit` hold the true values, for each kind of likelihood.

    python benchmarks/fit_coverage.py [--series 120] [CASE ...]

The target is 92% to 98% in each case, over all of its parameters.
"""

import argparse
import sys
import time
from typing import NamedTuple

import numpy as np

import signalbench as sb

LEAST, MOST = 0.92, 0.98


class Case(NamedTuple):
    truth: sb.Model
    steps: int
    start: dict[str, float]  # of the parameters that are fitted
    likelihood: str = "auto"


CASES = {
    "kalman": Case(
        sb.NoisyAR1(0.8, 1, 2), 300, {"phi": 0, "process_variance": 5, "noise_variance": 5}
    ),
    "regimes": Case(
        sb.RegimeSwitching(stay_low=0.95, stay_high=0.9),
        300,
        {"noise_variance": 1, "stay_low": 0.5, "stay_high": 0.5},
    ),
    "twisted": Case(
        sb.StochasticVolatility(phi=0.9, sigma=0.4),
        500,
        {"phi": 0.5, "sigma": 1, "beta": 2},
        "particles",
    ),
    "iterated": Case(
        sb.SIR(1.9, 0.5, 1, 760 / 763, 10, 763, 3, substeps=4, reports="infected"),
        14,
        {"beta": 1, "mu": 1},
    ),
}


def coverage(case, series):
    """Whether each series' interval held each parameter, and how many fits were flagged."""
    truth, held, flagged = [getattr(case.truth, name) for name in case.start], [], 0
    for seed in range(series):
        y = sb.simulate(case.truth, case.steps, seed).observations
        start = case.truth.replace(**case.start)
        fit = sb.fit(start, y, list(case.start), seed, likelihood=case.likelihood)
        table = fit.parameters.loc[list(case.start)]
        held.append((table.lower <= truth) & (truth <= table.upper))
        flagged += bool(fit.unreliable)
    return np.array(held), flagged


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--series", type=int, default=120)
    options, met = parser.parse_args(), []
    for name in options.cases:
        start = time.process_time()
        held, flagged = coverage(CASES[name], options.series)
        seconds = (time.process_time() - start) / options.series
        error = held.mean(axis=1).std(ddof=1) / np.sqrt(len(held))
        shares = zip(CASES[name].start, held.mean(axis=0), strict=True)
        each = ", ".join(f"{parameter} {share:.1%}" for parameter, share in shares)
        print(f"{name}: {held.mean():.1%} ± {error:.1%} ({each})")
        print(f"  {flagged} flagged; {seconds:.2f} s of CPU a fit", flush=True)
        met.append(LEAST <= held.mean() <= MOST)
    return not all(met)


if __name__ == "__main__":
    sys.exit(main())
