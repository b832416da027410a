"""The iterated, robust and switching Kalman filters, against the floor, the bootstrap and filterpy.

    python benchmarks/gaussian_filters.py

Errors are mean squared, on simulated states. The floor is the grid filter, or on the tracks a
bootstrap filter of 131,072 particles. The bootstrap's time is at the least power of two particles
that comes as near to the floor as the target allows, and the switching filter's count of Gaussians
is found likewise. All times are of the CPU, after compiling.
"""

import sys
import time
from functools import partial

import numpy as np
from filterpy import kalman as filterpy

import signalbench as sb

STAY = np.array([[0.97, 0.03], [0.1, 0.9]])
SLOPES, NOISES, SENSOR = [0.98, 0.7], [0.05, 2.0], 1.0


class Switching(sb.Model):
    def initial(self):
        return [sb.Bernoulli(0.25), sb.Normal(0, 1)]

    def transition(self, x, step):
        regime = step.draw(sb.Categorical(sb.choose(x[0], STAY)))
        moved = sb.Normal(sb.choose(regime, SLOPES) * x[1], sb.choose(regime, NOISES))
        return [sb.Exactly(regime), moved]

    def observation(self, x, step):
        return sb.Normal(x[1], SENSOR)


class HeavyTailed(sb.NoisyAR1):
    def observation(self, x, step):
        return sb.StudentT(x, (self.noise_variance / 3) ** 0.5, 3)


class Case:
    def __init__(self, model, steps, count, scored=(0,)):
        self.model, self.scored = model, list(scored)
        self.series = [sb.simulate(model, steps, 1000 + seed) for seed in range(count)]

    def score(self, run_filter):
        """The error, and the seconds for one row."""
        run_filter(self.model, self.series[0].observations[:2]).mean  # noqa: B018
        start = time.process_time()
        means = np.array([run_filter(self.model, one.observations).mean for one in self.series])
        seconds = time.process_time() - start
        errors = (means - [one.states for one in self.series])[..., self.scored]
        return np.mean(errors**2), seconds / means[..., 0].size

    def cheapest(self, run_filter, setting, powers, allowed):
        """The least of these powers of two that has no more error, and its seconds."""
        for count in (2**power for power in powers):
            error, seconds = self.score(partial(run_filter, **{setting: count}))
            if error <= allowed:
                break
        return count, seconds


def near_floor(name, case, run_filter, best, target):
    """Whether it is; its seconds; and the error that the target allows."""
    (error, seconds), floor = case.score(run_filter), case.score(best)[0]
    print(f"{name}: {error / floor - 1:+.2%} (target {target:.1%}), {1e6 * seconds:.1f} µs a row")
    return error <= (1 + target) * floor, seconds, (1 + target) * floor


def against_bootstrap(case, ours, allowed, target):
    particles, theirs = case.cheapest(sb.particle_filter, "particles", range(8, 18), allowed)
    print(f"  {theirs / ours:.0f} times as fast as {particles:,} particles ({target})")
    return theirs >= target * ours


def against_peer(name, peer, y, ours):
    start = time.process_time()
    for reading in y:
        peer.predict()
        peer.update(reading)
    ratio = (time.process_time() - start) / len(y) / ours
    print(f"  {ratio:.0f} times as fast as filterpy's {name} (2)")
    return ratio >= 2


def unscented_peer(model):
    def moved(x, dt):
        sine, cosine = np.sin(x[4]), np.cos(x[4])
        ahead, aside = sine / x[4], (1 - cosine) / x[4]
        east, north = x[0] + ahead * x[1] - aside * x[3], x[2] + aside * x[1] + ahead * x[3]
        return east, cosine * x[1] - sine * x[3], north, sine * x[1] + cosine * x[3], x[4]

    def sensed(x):
        return np.hypot(x[0], x[2]), np.arctan2(x[2], x[0])

    peer = filterpy.UnscentedKalmanFilter(5, 2, 1, sensed, moved, filterpy.JulierSigmaPoints(5))
    peer.x, peer.P = np.array(model.initial_mean), np.diag(model.initial_variance)
    peer.R = np.diag([model.range_variance, model.bearing_variance])
    peer.Q = np.diag([0, 0, 0, 0, model.turn_variance])
    axis = model.acceleration_variance * np.array([[1 / 3, 1 / 2], [1 / 2, 1]])
    peer.Q[:4, :4] = np.kron(np.eye(2), axis)
    return peer


def interacting_peer():
    each = [filterpy.KalmanFilter(1, 1) for _ in SLOPES]
    for one, slope, noise in zip(each, SLOPES, NOISES, strict=True):
        one.F[:], one.Q[:], one.H[:], one.R[:] = slope, noise, 1, SENSOR
    return filterpy.IMMEstimator(each, np.array([0.75, 0.25]), STAY)


def main():
    iterated, grid = sb.iterated_kalman_filter, partial(sb.grid_filter, points=256)
    tracks = Case(sb.CoordinatedTurn(), 100, 40, (0, 2))
    many = partial(sb.particle_filter, particles=2**17)
    met, seconds, allowed = near_floor("Iterated, on tracks", tracks, iterated, many, 0.01)
    met &= against_bootstrap(tracks, seconds, allowed, 20)
    y = tracks.series[0].observations
    met &= against_peer("unscented filter", unscented_peer(tracks.model), y, seconds)
    met &= near_floor("Iterated, on ricker", Case(sb.Ricker(), 1000, 10), iterated, grid, 0.01)[0]
    tails = Case(HeavyTailed(phi=0.9, noise_variance=6), 2000, 5)
    met &= near_floor("Robust, on heavy tails", tails, sb.kalman_filter, grid, 0.1)[0]
    regimes = Case(Switching(), 2000, 5, (1,))
    switching = sb.switching_kalman_filter
    near, seconds, allowed = near_floor("Switching", regimes, switching, grid, 0.005)
    y = regimes.series[0].observations
    met &= near & against_peer("interacting models", interacting_peer(), y, seconds)
    gaussians, seconds = regimes.cheapest(switching, "gaussians", range(1, 8), allowed)
    print(f"{gaussians} Gaussians meet that target too, in {1e6 * seconds:.2f} µs a row")
    met &= against_bootstrap(regimes, seconds, allowed, 10)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
