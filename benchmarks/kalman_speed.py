"""`sb.kalman_filter` against statsmodels' filter on 10,000 steps, in CPU time on one thread.

Target: at least 10 times as fast on the noisy random walk, with the same answer to 1e-8.
Both give filtered means, covariances and the log-likelihood. statsmodels is timed at its lowest
public level, on a model built beforehand and with its steady-state shortcut left on.
"""

import sys
import time
import timeit

import numpy as np
from statsmodels.tsa.statespace.kalman_filter import KalmanFilter

import signalbench as sb

STEPS = 10_000
TARGET = 10
TOLERANCE = 1e-8


def peer_filter(y, a, h):
    """With unit covariances throughout. statsmodels starts from x_1."""
    peer = KalmanFilter(len(h), len(a))
    peer.bind(y.copy())
    peer.transition, peer.design = a, h
    peer.selection, peer.state_cov, peer.obs_cov = np.eye(len(a)), np.eye(len(a)), np.eye(len(h))
    peer.initialize_known(np.zeros(len(a)), a @ a.T + np.eye(len(a)))
    return peer


def seconds(call):
    return min(timeit.repeat(call, timer=time.process_time, number=5, repeat=7)) / 5


def compare(name, model, a, h):
    y = sb.simulate(model, STEPS).observations
    peer = peer_filter(y, a, h)
    ours, theirs = seconds(lambda: sb.kalman_filter(model, y)), seconds(peer.filter)
    peer.tolerance = 0  # the shortcut is an approximation
    run, exact = sb.kalman_filter(model, y), peer.filter()
    gap = max(
        np.abs(run.mean - exact.filtered_state.T).max(),
        np.abs(run.covariance - exact.filtered_state_cov.T).max(),
        abs(run.log_likelihood - exact.llf),
    )
    print(
        f"{name}: {1e3 * ours:.2f} ms against {1e3 * theirs:.2f} ms, {theirs / ours:.1f} times "
        f"as fast; largest difference {gap:.0e}"
    )
    return theirs / ours, gap


def main():
    ratio, gap = compare("noisy random walk", sb.NoisyAR1(), np.eye(1), np.eye(1))
    a, h = 0.9 * np.eye(4) + 0.1 * np.eye(4, k=2), np.eye(2, 4)
    _, other_gap = compare("four states, two sensors", sb.LinearGaussian(a, h), a, h)
    if ratio < TARGET or max(gap, other_gap) > TOLERANCE:
        sys.exit(f"missed: the targets are {TARGET} times as fast, and {TOLERANCE:.0e}")


if __name__ == "__main__":
    main()
