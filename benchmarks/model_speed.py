"""Simulating a model, and the first call that compiles it, in CPU time on one thread.

Targets: `sb.simulate` takes at most 4 times as long as the Kalman filter of the same series. The
first extended filter of Lorenz-96 takes at most 5.3 s. A differential equation or an epidemic with
100 sub-steps is ready as soon as with one, to within the timer's noise of a quarter.
"""

import os
import sys
import tempfile

import numpy as np
from threadpoolctl import threadpool_limits

import signalbench as sb
from kalman_speed import seconds

STEPS, TIMES_KALMAN = 100_000, 4
LORENZ_96_SECONDS = 5.3
NOISE = 1.25


def simulates_quickly(name, model, steps):
    y = sb.simulate(model, steps).observations
    ours = seconds(lambda: sb.simulate(model, steps), 9)
    kalman = seconds(lambda: sb.kalman_filter(model, y).mean, 9)
    print(f"{name}: {1e9 * ours / steps:,.0f} ns a step, {ours / kalman:.2f} x the Kalman filter")
    return ours <= TIMES_KALMAN * kalman


def first_call(run, cls, y, **settings):
    """From making the model to the filtered means."""
    return seconds(lambda: run(cls(**settings), y).mean, 1)


def main():
    random = np.random.default_rng(0)
    a, h = random.normal(size=(10, 10)), random.normal(size=(5, 10))
    a *= 0.9 / np.abs(np.linalg.eigvals(a)).max()
    met = [
        simulates_quickly("noisy random walk", sb.NoisyAR1(), STEPS),
        simulates_quickly("the same as matrices", sb.LinearGaussian(), STEPS),
        simulates_quickly("10 states", sb.LinearGaussian(a, h), STEPS // 10),
    ]
    took = first_call(sb.extended_kalman_filter, sb.Lorenz96, random.normal(size=(100, 40)))
    print(f"Lorenz-96, first extended filter: {took:.2f} s")
    met.append(took <= LORENZ_96_SECONDS)
    for run, cls, y in (
        (sb.extended_kalman_filter, sb.LorenzFlow, np.ones((2, 3))),
        (sb.particle_filter, sb.SIR, np.zeros(2)),
    ):
        # Each number of sub-steps is a new build, so its neighbours serve as repeats.
        times = [first_call(run, cls, y, substeps=count) for count in (3, 102, 2, 101, 1, 100)]
        one, many = min(times[::2]), min(times[1::2])
        print(f"{cls.__name__}, first call: {one:.2f} s with few sub-steps, {many:.2f} s with 100")
        met.append(many <= NOISE * one)
    if not all(met):
        sys.exit("missed a target")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["SIGNALBENCH_CACHE"], threadpool_limits(1):
        main()
