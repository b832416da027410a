"""An LSTM trained on 100,000 true states against the grid filter, on the growth model.

    python benchmarks/network_growth.py

The model's clock term, cos(1.2 t), reaches the network as a known input.
"""

import sys
import time

import numpy as np

import signalbench as sb
from signalbench.methods.lstm import LSTM

TARGET = 0.10
FILTER = sb.Task("filter")


def main():
    model, excesses = sb.NonlinearGrowth(), []
    for seed in (9000, 9002, 9004):
        first, test = sb.simulate(model, 100_000, seed), sb.simulate(model, 10_000, seed + 1)
        series = sb.Series(first.observations, first.inputs)
        start = time.process_time()
        training = sb.Training(series, (FILTER,), sb.Context(seed), first.states)
        fitted = LSTM(learns_from="states").fit(training)
        seconds = time.process_time() - start
        network = fitted.estimate(sb.Series(test.observations, test.inputs), FILTER).state
        ours, floor = (
            np.mean((run.mean - test.states)[100:] ** 2)
            for run in (network, sb.grid_filter(model, test.observations))
        )
        excesses.append(ours / floor - 1)
        print(f"MSE: lstm {ours:.2f}, grid filter {floor:.2f}; fitted in {seconds:.0f} s")
    print(f"Mean excess {np.mean(excesses):.1%} (target {TARGET:.0%})")
    return np.mean(excesses) <= TARGET


if __name__ == "__main__":
    sys.exit(not main())
