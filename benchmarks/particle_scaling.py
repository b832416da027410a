"""How the particle methods' CPU time and memory grow.

Targets: ten times the steps, or the particles, takes at most twelve times as long; and the
likelihood's memory does not grow with steps x particles. A million particles take 28 MB. Where the
CPU's cache does not hold that, the fastest builds wait for memory, and that step can miss.
"""

import statistics
import sys
import time
import tracemalloc

import signalbench as sb

MODEL = sb.NoisyAR1(noise_variance=4)
Y = sb.simulate(MODEL, 100_000).observations
PRIORS = {"noise_variance": sb.InverseGamma(shape=1, scale=10)}
TARGET = 12


def likelihood(steps, particles):
    sb.log_likelihood(MODEL, Y[:steps], particles, resample_below=1.0)


def summaries(steps, particles):
    sb.particle_filter(MODEL, Y[:steps], particles).predict()


def smoother(steps, particles):
    sb.particle_filter(MODEL, Y[:steps], particles).smooth()


def pmmh(steps, particles):
    return sb.pmmh(MODEL, Y[:steps], PRIORS, particles=particles, draws=250, warm_up=100).state_mean


def seconds(call, size, times):
    start = time.process_time()
    for _ in range(times):
        call(*size)
    return (time.process_time() - start) / times


def growth(call, small, large):
    """The median ratio of times. The sizes take turns, so that both meet the same load."""
    ratio = statistics.median(seconds(call, large, 1) / seconds(call, small, 10) for _ in range(7))
    verdict = f", which MISSES the target of {TARGET} x" if ratio > TARGET else ""
    print(f"{call.__name__}, (steps, particles) {small} to {large}: {ratio:.1f} x{verdict}")
    return ratio


def peak_bytes(steps, particles):
    tracemalloc.start()
    likelihood(steps, particles)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print(f"likelihood, {steps:,} steps and {particles:,} particles: {peak / 1e6:.2f} MB")
    return peak


def main():
    ratios = [
        *(growth(f, (1000, 1024), (10_000, 1024)) for f in (likelihood, summaries, smoother)),
        *(growth(f, (1000, 1024), (1000, 10_240)) for f in (likelihood, summaries, smoother)),
        growth(likelihood, (10_000, 1024), (100_000, 1024)),
        growth(likelihood, (200, 10_000), (200, 100_000)),
        growth(likelihood, (50, 100_000), (50, 1_000_000)),
        growth(pmmh, (1000, 1), (10_000, 1)),
    ]
    apart = peak_bytes(10_000, 16) + peak_bytes(10, 16_384)
    if peak_bytes(10_000, 16_384) > 1.1 * apart or max(ratios) > TARGET:
        sys.exit("missed a target")


if __name__ == "__main__":
    main()
