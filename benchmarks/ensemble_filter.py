"""`sb.ensemble_kalman_filter` on Lorenz-96, against published errors and a filter in NumPy.

Targets: an RMSE of at most 0.19 with 24 members and 0.23 with 7 and localisation, as in Sakov and
Oke's (2008) set-up; twice the speed of the faster of two NumPy filters, in CPU time on one thread;
and a first call of the extended filter, which compiles, within 5.3 s.
"""

import os
import sys
import tempfile
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

import signalbench as sb
from kalman_speed import seconds

MODEL = sb.Lorenz96()
STEPS, UNSCORED, SERIES = 3000, 400, 4
TARGETS = [({"members": 24}, 0.19), ({"members": 7, "localisation": 4}, 0.23)]
AHEAD, BEHIND, TWO_BEHIND = (np.roll(np.arange(40), shift) for shift in (-1, 1, 2))


def rates(x):
    return (x[:, AHEAD] - x[:, TWO_BEHIND]) * x[:, BEHIND] - x + 8


def runge_kutta(x, h=0.05):
    k1 = rates(x)
    k2 = rates(x + h / 2 * k1)
    k3 = rates(x + h / 2 * k2)
    return x + h / 6 * (k1 + 2 * (k2 + k3) + rates(x + h * k3))


def transform(anomalies, error):
    """The symmetric square-root update, without rotation: the shift and the new anomalies."""
    count = len(anomalies) - 1
    values, vectors = np.linalg.eigh(anomalies @ anomalies.T + count * np.eye(count + 1))
    weights = vectors @ (vectors.T @ (anomalies @ error) / values)
    return weights @ anomalies, (vectors * np.sqrt(count / values)) @ vectors.T @ anomalies


def half_gain(anomalies, error):
    """Sakov and Oke's deterministic update, which only approximates a square root."""
    gram = anomalies @ anomalies.T
    weights = np.linalg.solve(gram + (len(gram) - 1) * np.eye(len(gram)), anomalies)
    return weights @ error @ anomalies, anomalies - gram @ weights / 2


def in_numpy(update, y, members=24, inflation=1.02):
    x = np.eye(40)[0] + 0.001**0.5 * np.random.default_rng(0).standard_normal((members, 40))
    means, variances = np.empty((2, *y.shape))
    for t, row in enumerate(y):
        x = runge_kutta(x)
        mean = x.mean(axis=0)
        shift, anomalies = update(x - mean, row - mean)
        means[t], variances[t] = mean + shift, (anomalies**2).sum(axis=0) / (members - 1)
        x = means[t] + inflation * anomalies
    return means


def rmse(mean, series):
    return np.sqrt(np.mean((mean - series.states) ** 2, axis=1))[UNSCORED:].mean()


def main():
    everything, met = [sb.simulate(MODEL, STEPS, seed) for seed in range(SERIES)], []
    for settings, target in TARGETS:
        runs = [sb.ensemble_kalman_filter(MODEL, s.observations, **settings) for s in everything]
        errors = [rmse(run.mean, series) for run, series in zip(runs, everything, strict=True)]
        smoothed = rmse(runs[0].smooth().mean, everything[0])
        print(settings, f"RMSE {np.mean(errors):.3f}, worst {max(errors):.3f}", end="; ")
        print(f"smoothed {smoothed:.3f}")
        met.append(np.mean(errors) <= target)
    y = everything[0].observations
    for update in (transform, half_gain):
        calls = partial(sb.ensemble_kalman_filter, MODEL, y, 24, 1.02), partial(in_numpy, update, y)
        ours, theirs = np.min([[seconds(call, 1) for call in calls] for _ in range(5)], axis=0)
        print(
            f"NumPy, {update.__name__}: {theirs:.2f} s against our {ours:.2f} s, "
            f"{theirs / ours:.1f} times; its RMSE {rmse(in_numpy(update, y), everything[0]):.3f}"
        )
        met.append(theirs >= 2 * ours)
    first = seconds(lambda: sb.extended_kalman_filter(MODEL, y[:1000], inflation=1.06), 1)
    extended = sb.extended_kalman_filter(MODEL, y, inflation=1.06)
    print(
        f"extended filter: first call {first:.1f} s; RMSE {rmse(extended.mean, everything[0]):.3f}"
    )
    if not all(met) or first > 5.3:
        sys.exit("missed a target")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["SIGNALBENCH_CACHE"], threadpool_limits(1):
        main()
