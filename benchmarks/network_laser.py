"""The Santa Fe laser series: train on rows 1-1000, and predict rows 1001-1100.

    python benchmarks/network_laser.py PATH/santafe_laser.csv

The file has a header, and the intensity in its last column. NMSE is the MSE over the variance of
the predicted rows. One step ahead, the networks have no settings. For the competition's task, 100
steps from their own predictions, tlfn's lags are those that do that best within the training rows.
"""

import sys

import numpy as np

import signalbench as sb
from signalbench.study.catalog import Catalog

TARGET = 0.02
TRAINED, AHEAD = 1000, 100
SEEDS = range(9000, 9009)
LAGS = (8, 16, 25)
ORIGINS = (550, 800, 900)  # the first spans a collapse, and the others are validation rows
TASK = sb.Task("predict", 1)


def series(values):
    return sb.Series(values[:, None], np.zeros((len(values), 0)))


def fit(name, values, seed, **settings):
    training = sb.Training(series(values[:TRAINED]), (TASK,), sb.Context(seed))
    return Catalog().method(name)(**settings).fit(training)


def nmse(predictions, truth):
    return np.mean((predictions - truth) ** 2) / truth.var()


def one_step(fitted, values):
    found = fitted.estimate(series(values), TASK).observation.mean[TRAINED:, 0]
    return nmse(found, values[TRAINED:])


def iterated(fitted, values, origin):
    found = fitted.forecast(series(values[origin - AHEAD : origin]), series(np.full(AHEAD, np.nan)))
    return nmse(found.mean[:, 0], values[origin : origin + AHEAD])


def summary(scores):
    return f"median {np.median(scores):.4f}, from {min(scores):.4f} to {max(scores):.4f}"


def main(path):
    values = np.loadtxt(path, delimiter=",", skiprows=1)[: TRAINED + AHEAD, -1]
    linear, met = fit("autoregression", values, 0, order=25), True
    print(f"AR(25): one step {one_step(linear, values):.4f}", end="")
    print(f", iterated {iterated(linear, values, TRAINED):.4f}")
    for name in ("tlfn", "distributed_tlfn", "lstm"):
        scores = [one_step(fit(name, values, seed), values) for seed in SEEDS]
        print(f"{name}, one step: {summary(scores)}")
        met &= name == "lstm" or np.median(scores) <= TARGET
        if name != "tlfn":
            continue
        fits = {lags: [fit(name, values, seed, lags=lags) for seed in SEEDS] for lags in LAGS}
        within = {
            lags: [np.mean([iterated(one, values[:TRAINED], o) for o in ORIGINS]) for one in group]
            for lags, group in fits.items()
        }
        lags = min(LAGS, key=lambda lags: np.median(within[lags]))
        scores = [iterated(one, values, TRAINED) for one in fits[lags]]
        chosen = scores[np.argmin(within[lags])]
        print(f"{name}, iterated with {lags} lags: {summary(scores)}", end="")
        print(f"; {chosen:.4f} for the seed that did best on the training rows", flush=True)
    print(f"Target for tlfn and distributed_tlfn, one step: {TARGET}")
    return met


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    sys.exit(not main(sys.argv[1]))
