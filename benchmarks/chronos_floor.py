"""How far Chronos is from the best possible prediction of simulated observations, one step ahead.

    python benchmarks/chronos_floor.py [WEIGHTS ...]

A simulation cannot be among its training data. Each figure is the excess MSE in per cent over the
exact filter's, with its standard error. `ensemble`, fitted on 1,000 other rows, is there for scale.
"""

import sys

import numpy as np

import signalbench as sb
from signalbench.methods.chronos import Chronos
from signalbench.methods.ensemble import Ensemble
from signalbench.study.catalog import Catalog

STEPS, WARM_UP, BLOCK = 2_100, 100, 50
PREDICT = sb.Task("predict", 1)
SCENARIOS = {
    "AR(1), phi 0.1": (sb.NoisyAR1(phi=0.1), "kalman"),
    "AR(1), phi 0.9": (sb.NoisyAR1(phi=0.9), "kalman"),
    "random walk": (sb.NoisyAR1(phi=1), "kalman"),
    "nonlinear growth": (sb.NonlinearGrowth(), "grid_filter"),
    "stochastic volatility": (sb.StochasticVolatility(), "grid_filter"),
}


def squared_errors(method, model):
    """Their means over blocks of rows, which are close to independent."""
    runs = sb.simulate(model, 1_000, seed=0), sb.simulate(model, STEPS, seed=1)
    training, test = (sb.Series(run.observations, run.inputs) for run in runs)
    context = sb.Context(0, method.given_model(model, {}))
    belief = method.fit(sb.Training(training, (PREDICT,), context)).estimate(test, PREDICT)
    squares = (belief.observation.mean - test.observations)[WARM_UP:] ** 2
    return squares.reshape(-1, BLOCK).mean(axis=1)


def main(names):
    methods = {name: Chronos(weights=name) for name in names} | {"ensemble": Ensemble()}
    floors = {
        name: squared_errors(Catalog().method(exact)(), model)
        for name, (model, exact) in SCENARIOS.items()
    }
    print(f"{'':28}" + "".join(f"{name:>24}" for name in SCENARIOS))
    for label, method in methods.items():
        print(f"{label:28}", end="")
        for name, (model, _) in SCENARIOS.items():
            excess = 100 * (squared_errors(method, model) - floors[name]) / floors[name].mean()
            error = excess.std(ddof=1) / np.sqrt(len(excess))
            print(f"{f'{excess.mean():.1f} ± {error:.1f}':>24}", end="", flush=True)
        print()


if __name__ == "__main__":
    main(sys.argv[1:] or [Chronos().weights])
