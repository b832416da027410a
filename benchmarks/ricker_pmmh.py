"""`sb.pmmh` with its defaults, on Ricker's map with all three parameters unknown.

Targets, for each of three series: on 1,000 rows, an ESS of 400 in no more CPU time than 600
bootstrap passes of 8,192 particles, and in at most 15 times the time that 100 rows take. The time
includes the search for the mode, the pilot runs and the warm-up, but not compilation.
"""

import sys
import time

import numpy as np

import signalbench as sb

MODEL = sb.Ricker()
PRIORS = {"log_r": sb.Uniform(2, 5), "sigma": sb.Uniform(0, 1), "phi": sb.Uniform(1, 30)}
LEAST_ESS, MOST_PASSES, MOST_GROWTH = 400, 600, 15


def timed(call, *arguments, **settings):
    start = time.process_time()
    result = call(*arguments, **settings)
    return time.process_time() - start, result


def sample(y, seed):
    """The CPU time, and whether the chains mixed."""
    seconds, posterior = timed(sb.pmmh, MODEL, y, PRIORS, seed)
    ess = min(posterior.ess.values())
    print(
        f"  {len(y):,} rows: {seconds:.1f} s, ESS {ess:.0f} from {len(posterior.points):,} draws, "
        f"{posterior.proposal} filter of {posterior.particles:,} particles"
    )
    return seconds, ess >= LEAST_ESS and not posterior.unreliable


def meets_targets(seed):
    print(f"series {seed}")
    y = sb.simulate(MODEL, 1000, seed).observations
    (short, short_mixed), (long, long_mixed) = sample(y[:100], seed), sample(y, seed)
    one_pass = np.median([timed(sb.log_likelihood, MODEL, y, 8192, s)[0] for s in range(15)])
    print(
        f"  the cost of {long / one_pass:.0f} bootstrap passes (target {MOST_PASSES}), and "
        f"{long / short:.1f} times that of 100 rows (target {MOST_GROWTH})"
    )
    quick = long <= MOST_PASSES * one_pass and long <= MOST_GROWTH * short
    return quick and short_mixed and long_mixed


if __name__ == "__main__":
    sb.pmmh(MODEL, [5, 0, 40], PRIORS, draws=4, warm_up=10).summary()  # compiles and imports
    if not all(list(map(meets_targets, range(3)))):
        sys.exit("missed a target")
