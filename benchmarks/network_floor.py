"""How far networks with no settings are from Kalman's MSE for the state, on 10,000 rows.

    python benchmarks/network_floor.py [--phi PHI] [METHOD ...]

The scenarios are the six default ones and phi = 0.9. Each figure is the excess in per cent, over
replicates. The row "preparation" is their data path with no network: it shows how much of
the work is left for the others to do.
"""

import argparse
import sys
import time

import numpy as np

import signalbench as sb
from signalbench.methods.preparation import Preparation
from signalbench.study.catalog import Catalog

STEPS, WARM_UP, FIRST_SEED = 10_000, 100, 9000
MODELS = [
    sb.NoisyAR1(phi=phi, noise_variance=noise)
    for phi, noise in [(0.1, 1), (0.1, 2), (0.1, 5), (1, 1), (1, 2), (1, 5), (0.9, 1)]
]
PREDICT = sb.Task("predict", 1)


def mse(method, model, task, replicate):
    seed = FIRST_SEED + 100 * MODELS.index(model) + 2 * replicate
    first, second = (sb.simulate(model, STEPS, seed=seed + part) for part in (0, 1))
    training, test = (sb.Series(run.observations, run.inputs) for run in (first, second))
    states = first.states if method.knows == "states" else None
    context = sb.Context(seed, method.given_model(model, {}))
    estimate = method.fit(sb.Training(training, (task,), context, states)).estimate(test, task)
    return np.mean(((estimate.state or estimate.observation).mean - second.states)[WARM_UP:] ** 2)


def report(models, label, method, task, replicates, target=None):
    """Print one row of the table, and say whether it meets its target."""
    kalman, excesses = Catalog().method("kalman")(), []
    start = time.process_time()
    for model in models:
        ours, floor = (
            np.mean([mse(one, model, task, replicate) for replicate in range(replicates)])
            for one in (method, kalman)
        )
        excesses.append(100 * (ours / floor - 1))
    met = target is None or max(excesses) <= target
    verdict = "" if target is None else f"  target {target}%" + ("" if met else " MISSED")
    seconds = (time.process_time() - start) / (replicates * len(models))
    row = "".join(f"{excess:8.2f}" for excess in excesses)
    print(f"{label:24}{row}{seconds:8.1f} s a fit{verdict}", flush=True)
    return met


def main(names, phi):
    models = [model for model in MODELS if phi in (None, model.phi)]
    networks = {name: c for name, c in Catalog().methods.items() if issubclass(c, sb.Network)}
    heads = (f"{model.phi:g}, {model.noise_variance:g}" for model in models)
    print(f"{'phi, noise variance':24}" + "".join(f"{head:>8}" for head in heads))
    met = [report(models, "preparation", Preparation(), PREDICT, 5)]
    for name in names or networks:
        if name == "lstm":
            met.append(report(models, name, networks[name](), PREDICT, 5, target=2))
            for kind in ("filter", "smooth"):
                label, supervised = f"lstm, states, {kind}", networks[name](learns_from="states")
                met.append(report(models, label, supervised, sb.Task(kind), 5, target=5))
        elif name == "transformer":
            met.append(report(models, name, networks[name](), PREDICT, 5, target=3))
        else:
            met.append(report(models, name, networks[name](), PREDICT, 3, target=10))
    return all(met)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="METHOD")
    parser.add_argument("--phi", type=float, choices=sorted({model.phi for model in MODELS}))
    sys.exit(not main(**vars(parser.parse_args())))
