"""`sb.kalman_filter` against statsmodels' filter, in CPU time on one thread.

Targets: at least 10 times as fast on the noisy random walk, and twice as fast at 10, 36 and 100
states, with the same answer to 1e-8. The first call at 36 states, which compiles, may take 15 times
statsmodels' time. Both give filtered means, variances and the log-likelihood. statsmodels is timed
at its lowest public level, on a model built beforehand and with its steady-state shortcut left on.
With gaps, neither has a steady state.
"""

import os
import resource
import sys
import tempfile
import time

import numpy as np
from statsmodels.tsa.statespace.kalman_filter import KalmanFilter
from threadpoolctl import threadpool_limits

import signalbench as sb

TOLERANCE = 1e-8
FIRST_CALL = 15


def peer_filter(y, a, h):
    """With unit covariances throughout. statsmodels starts from x_1."""
    peer = KalmanFilter(len(h), len(a))
    peer.bind(y.copy())
    peer.transition, peer.design = a, h
    peer.selection, peer.state_cov, peer.obs_cov = np.eye(len(a)), np.eye(len(a)), np.eye(len(h))
    peer.initialize_known(np.zeros(len(a)), a @ a.T + np.eye(len(a)))
    return peer


def clock():
    """With the compiler's time."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def seconds(call, repeats=5):
    times = []
    for _ in range(repeats):
        start = clock()
        call()
        times.append(clock() - start)
    return min(times)


def compare(name, model, a, h, y):
    """How many times as fast we are, how many times as slow at first, and whether we agree."""

    def ours():
        run = sb.kalman_filter(model, y)
        return run.mean, run.variance, run.log_likelihood

    peer = peer_filter(y, a, h)
    first, later, theirs = seconds(ours, 1), seconds(ours), seconds(peer.filter)
    peer.tolerance = 0  # the shortcut is an approximation
    run, exact = sb.kalman_filter(model, y), peer.filter()
    gap = max(
        np.abs(run.mean - exact.filtered_state.T).max(),
        np.abs(run.covariance - exact.filtered_state_cov.T).max(),
        np.abs(run.log_densities - exact.llf_obs).max(),
    )
    print(
        f"{name}: {1e3 * later:.2f} ms against {1e3 * theirs:.2f} ms, {theirs / later:.1f} times "
        f"as fast; first call {first:.2f} s, {first / theirs:.1f} times theirs; largest difference "
        f"{gap:.0e}"
    )
    return theirs / later, first / theirs, gap <= TOLERANCE


def main():
    walk, one = sb.NoisyAR1(), np.eye(1)
    y = sb.simulate(walk, 10_000).observations
    ratio, _, agrees = compare("noisy random walk", walk, one, one, y)
    met = [ratio >= 10, agrees]
    random = np.random.default_rng(0)
    for states in (4, 10, 36, 100):
        a, h = random.normal(size=(states, states)), random.normal(size=(states // 2, states))
        a *= 0.9 / np.abs(np.linalg.eigvals(a)).max()
        model = sb.LinearGaussian(a, h)
        y = sb.simulate(model, 2000).observations
        ratio, first, agrees = compare(f"{states} states", model, a, h, y)
        met += [ratio >= 2, agrees, first <= FIRST_CALL or states != 36]
        y = np.where(random.random(y.shape) < 0.05, np.nan, y)[:500]
        met.append(compare("  500 rows with gaps", model, a, h, y)[2])
    if not all(met):
        sys.exit("missed a target")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["SIGNALBENCH_CACHE"], threadpool_limits(1):
        main()
