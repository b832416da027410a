"""What each result of `sb.particle_filter` costs, as a multiple of the likelihood's CPU time.

Targets, with the default 1,024 particles: 1.6 for the mean, 4 for a prediction, 12 for smoothing.
"""

import sys
import time

import numpy as np

import signalbench as sb

MODELS = (
    sb.NoisyAR1(noise_variance=4),
    sb.StochasticVolatility(),
    sb.NonlinearGrowth(),
    sb.Ricker(),
)
STEPS, TURNS = 2000, 15
RESULTS = {
    ".mean": (lambda model, y: sb.particle_filter(model, y).mean, 1.6),
    ".predict()": (lambda model, y: sb.particle_filter(model, y).predict(), 4),
    ".smooth()": (lambda model, y: sb.particle_filter(model, y).smooth(), 12),
}


def seconds(call, model, y):
    start = time.process_time()
    call(model, y)
    return time.process_time() - start


def meets_targets(model):
    """The calls take turns, so that all meet the same load."""
    y = sb.simulate(model, STEPS).observations
    calls = [sb.log_likelihood, *(call for call, _ in RESULTS.values())]
    times = np.array([[seconds(call, model, y) for call in calls] for _ in range(TURNS)])
    ratios = np.median(times[:, 1:] / times[:, :1], axis=0)
    targets = [target for _, target in RESULTS.values()]
    cells = map("{} {:.2f} (target {})".format, RESULTS, ratios, targets)
    print(f"{type(model).__name__}: {1e3 * np.median(times[:, 0]):.1f} ms;", ", ".join(cells))
    return (ratios <= targets).all()


if __name__ == "__main__":
    if not all(list(map(meets_targets, MODELS))):
        sys.exit("missed a target")
