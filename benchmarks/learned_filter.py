"""`learned_filter` against the filter that knows the true model, on five training series.

    python benchmarks/learned_filter.py [lorenz] [growth] [turn] [time]

Each fit has 10,000 training rows and default settings. Every row of the test series is scored, the
first ones too. A figure is the worst of the five fits.
"""

import sys

import numpy as np

import signalbench as sb
from learned_cases import FILTER, LORENZ, ROWS, SEEDS, SMOOTH, Targets, fit, sample, score

GROWTH = sb.NonlinearGrowth()
POSITIONS = [0, 2]


class StraightLine(sb.CoordinatedTurn):
    """The aircraft is taken to fly straight, whatever its turn rate."""

    def transition(self, x, step):
        east, to_east, north, to_north, rate = x
        mean = [east + to_east * step.dt, to_east, north + to_north * step.dt, to_north, rate]
        return sb.Normal(mean, covariance=np.array(super().transition(x, step).covariance))


def lorenz(targets):
    for name, (model, assume, _) in LORENZ.items():
        test = sample(model, 2000, range(100, 120))
        trainings = [sample(model, ROWS, [seed]) for seed in SEEDS]
        # The limits in dB on filtering and smoothing from states, and then from observations.
        limits = (-17.5, -25.5), (-17.0, None)
        if name != "flow":
            exact = fit("extended_kalman", model, trainings[0])
            own = [score(exact, test, task).decibels for task in (FILTER, SMOOTH)]
            print(f"{name}: the true model's filter {own[0]:.2f} dB, smoother {own[1]:.2f} dB")
            limits = [[one + margin for one in own] for margin in (0.2, 0.5)]
        alone = {"assume": assume, "learns_from": "observations"}
        for label, settings, own_limits in (
            ("from states", {"assume": assume}, limits[0]),
            ("no physics", {"physics": False}, (limits[0][0], None)),
            ("from observations", alone, limits[1]),
        ):
            fits = [
                fit("learned_filter", model, training, seed, **settings)
                for seed, training in zip(SEEDS, trainings, strict=True)
            ]
            for task, limit in zip((FILTER, SMOOTH), own_limits, strict=True):
                scores, title = [score(one, test, task) for one in fits], f"{name}, {label}"
                targets.at_most(f"{title}, {task.kind}, dB", [s.decibels for s in scores], limit)
                bounds = 0.92, 0.98
                targets.within("  coverage", [one.coverage for one in scores], *bounds)
                targets.at_most(
                    "  flagged", [bool(one.unreliable) for one in scores], 0, quiet=True
                )


def growth(targets):
    test = sample(GROWTH, 5000, [100])
    floor = score(fit("grid_filter", GROWTH, test), test).mse
    print(f"growth: the grid filter's MSE is {floor:.2f}")
    for label, physics, limit in (("no physics", False, 1.1), ("right model", True, 1.01)):
        fits = [
            fit("learned_filter", GROWTH, sample(GROWTH, ROWS, [seed]), seed, physics=physics)
            for seed in SEEDS
        ]
        ratios = [score(one, test).mse / floor for one in fits]
        targets.at_most(f"growth, {label}, MSE over the grid's", ratios, limit)


def turn(targets):
    model, straight = sb.CoordinatedTurn(), StraightLine()
    test = sample(model, 100, range(9500, 9600))

    def error(method, given, training=test, seed=0, **settings):
        return score(fit(method, given, training, seed, **settings), test, FILTER, POSITIONS).mse

    own = error("extended_kalman", straight)
    print(f"turn: position MSE {error('extended_kalman', model):.0f} on the true model, ", end="")
    print(f"{error('unscented_kalman', model):.0f} unscented, {own:.3g} on straight lines")
    for tracks in (100, 500):
        trainings = [sample(model, 100, range(1000 * seed, 1000 * seed + tracks)) for seed in SEEDS]
        errors = [error("learned_filter", straight, trainings[seed], seed) for seed in SEEDS]
        targets.at_most(f"turn, {tracks} tracks, position MSE", errors, own)


def time(targets):
    """CPU seconds, with everything imported and compiled by an earlier fit."""
    from time import process_time

    def seconds(method, model, training, **settings):
        start = process_time()
        fit(method, model, training, **settings)
        return process_time() - start

    for name, (model, assume, _) in LORENZ.items():
        training = sample(model, ROWS, [0])
        seconds("lstm", model, training, learns_from="states", rounds=1)
        limit = seconds("lstm", model, training, learns_from="states")
        own = [seconds("learned_filter", model, training, assume=assume) for _ in range(2)]
        targets.at_most(f"{name}, seconds to fit, against lstm's", own[1:], limit)


if __name__ == "__main__":
    cases, targets = {case.__name__: case for case in (lorenz, growth, turn, time)}, Targets()
    for name in sys.argv[1:] or cases:
        cases[name](targets)
    sys.exit(not targets.met)
