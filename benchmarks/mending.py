"""`sb.mend` and `sb.identify`, as `learned_filter`, against the filter that knows the true model.

    python benchmarks/mending.py [wrong] [everything] [right] [sensors] [identify] [outside]
                                 [forms] [--signals NAME ...] [--rows 300 5000] [--replicates 5]

An error is the MSE above that of the true model's best filter on the same test rows, as the mean
over the training series. Seconds are the most that a fit took, of CPU, with its compiler's.
"""

import argparse
import os
import sys
from pathlib import Path

import numpy as np
import sympy

import signalbench as sb
from learned_cases import FILTER, QUIET, Targets, fit, sample, score

sys.path.append(str(Path(__file__).parents[1] / "config"))
from atlas_models import Diffusing, HalfSeen, HeavyTailed, Jumping, Saturating

AR1 = sb.NoisyAR1(phi=0.9, noise_variance=2)
# The atlas's nine: the truth, what is wrong with the given model, and the best filter.
SIGNALS = {
    "linear": (AR1, {"phi": 0.5}, "kalman"),
    "drifting": (AR1.replace(phi=1), {"phi": 0.95}, "kalman"),
    "heavy_tailed": (HeavyTailed(phi=0.9, noise_variance=6), None, "grid_filter"),
    "switching": (
        sb.RegimeSwitching(noise_variance=16),
        {"stay_low": 0.7, "stay_high": 0.7},
        "grid_filter",
    ),
    "counting": (sb.Ricker(), {"log_r": 3}, "grid_filter"),
    "two_moded": (sb.NonlinearGrowth(), {"process_variance": 1}, "grid_filter"),
    "tracking": (sb.CoordinatedTurn(), {"turn_variance": 1.75e-8}, "iterated_kalman"),
    "chaotic": (sb.Lorenz(**QUIET), {"order": 2}, "extended_kalman"),
    "large": (sb.Lorenz96(process_variance=0.01), {"forcing": 6}, "extended_kalman"),
}
ALL_WRONG = {
    "linear": {"phi": 0.6, "process_variance": 3, "noise_variance": 0.7},
    "drifting": {"phi": 0.9, "process_variance": 3, "noise_variance": 0.7},
    "heavy_tailed": {"phi": 0.6, "process_variance": 3, "noise_variance": 2},
    "switching": {
        "stay_low": 0.7,
        "stay_high": 0.7,
        "low_mean": 2,
        "high_mean": 7,
        "noise_variance": 6,
    },
    "counting": {"log_r": 3.3, "sigma": 0.5, "phi": 7},
    "two_moded": {"process_variance": 3, "noise_variance": 3},
    "chaotic": {"noise_variance": 0.03, "process_variance": 1e-3, "interval": 0.021, "rotation": 1},
    "tracking": {
        "turn_variance": 1.75e-8,
        "acceleration_variance": 1,
        "range_variance": 30,
        "bearing_variance": 3e-5,
    },
    "large": {"forcing": 6, "interval": 0.045, "process_variance": 0.1, "noise_variance": 0.3},
}
TEST_ROWS = {"large": 500, "half_seen": 1000}  # the others have 5,000
WARM_UP = 100  # rows that are not scored, as in a study
FLOORS = {}  # each signal's test rows, and the best filter's error on them
ALONE = {"learns_from": "observations"}


class Bounce(sb.Model):
    """A ball that is thrown back, with some loss, by a shaking floor."""

    def initial(self):
        return sb.Normal([1, 0], 0.01)

    def transition(self, x, step):
        height, speed = x[0] + 0.1 * x[1], x[1] - 0.2
        hit = (height < 0) & (speed < 0)
        height = sympy.Piecewise((-height, hit), (height, True))
        return sb.Normal([height, sympy.Piecewise((0.4 - 0.7 * speed, hit), (speed, True))], 1e-3)

    def observation(self, x, step):
        return sb.Normal(x[0], 0.04)


class Friction(sb.Model):
    """A shaken block that sticks until the force on it is large enough."""

    def initial(self):
        return sb.Normal([0, 0], 0.1)

    def transition(self, x, step):
        pushed = x[1] - 0.2 * x[0]
        speed = sympy.sign(pushed) * sympy.Max(abs(pushed) - 0.15, 0)
        return sb.Normal([x[0] + 0.3 * speed, speed], [1e-3, 0.09])

    def observation(self, x, step):
        return sb.Normal(x[0], 0.02)


class Sawtooth(sb.Model):
    """A level that fills, and is emptied at a threshold."""

    def initial(self):
        return sb.Normal(0.5, 0.05)

    def transition(self, x, step):
        return sb.Normal(sympy.Piecewise((0, x > 1), (x + 0.08, True)), 1e-3)

    def observation(self, x, step):
        return sb.Normal(x, 0.05)


class Pendulum(sb.Model):
    """Of which only the sideways position is read."""

    gravity: float = 9.81
    damping: float = 0.6

    def initial(self):
        return sb.Normal([1, 0], 0.1)

    def rates(self, x):
        return [x[1], -self.gravity * sympy.sin(x[0]) - self.damping * x[1]]

    def transition(self, x, step):
        return sb.Normal(step.integrate(lambda x: 0.05 * np.array(self.rates(x)), x), [1e-5, 0.08])

    def observation(self, x, step):
        return sb.Normal(sympy.sin(x[0]), 0.01)


class SmallAngles(Pendulum):
    def rates(self, x):
        return [x[1], -self.gravity * x[0] - self.damping * x[1]]


class VanDerPol(sb.Model):
    """Of which only the position is read."""

    def initial(self):
        return sb.Normal([2, 0], 0.1)

    def rates(self, x):
        return [x[1], 1.5 * (1 - x[0] ** 2) * x[1] - x[0]]

    def transition(self, x, step):
        return sb.Normal(step.integrate(lambda x: 0.1 * np.array(self.rates(x)), x), [1e-4, 0.01])

    def observation(self, x, step):
        return sb.Normal(x[0], 0.04)


class Harmonic(VanDerPol):
    def rates(self, x):
        return [x[1], -x[0]]


RING = {"sites": 20, "process_variance": 0.01}
# Flaws of form beyond the nine: the truth, the given model, and the best filter.
FORMS = {
    "pendulum": (Pendulum(), SmallAngles(), "iterated_kalman"),
    "van_der_pol": (VanDerPol(), Harmonic(), "iterated_kalman"),
    "half_seen": (HalfSeen(**RING), Diffusing(**RING), "extended_kalman"),
    "jumping": (Jumping(phi=0.9, noise_variance=16), AR1.replace(noise_variance=16), "grid_filter"),
    "saturating": (
        Saturating(phi=0.9, noise_variance=0.25),
        AR1.replace(noise_variance=0.25),
        "grid_filter",
    ),
}


def series(name, model, rows, seed):
    tracks = rows // 100 if name == "tracking" else 1
    return sample(model, rows // tracks, range(1000 * seed, 1000 * seed + tracks))


def measure(name, truth, given, best, rows, method="learned_filter", make=None, **settings):
    """For each replicate: the error in per cent, the coverage, the seconds, changed, flagged."""
    make = make or (lambda rows, seed: series(name, truth, rows, seed))
    scored = [0, 2] if name == "tracking" else slice(0, make(100, 0)[1].shape[1])
    scoring = FILTER, scored, WARM_UP // 5 if name == "tracking" else WARM_UP
    if name not in FLOORS:
        test = make(TEST_ROWS.get(name, 5000), 500)
        own = best(test) if callable(best) else score(fit(best, truth, test), test, *scoring).mse
        FLOORS[name] = test, own
    test, floor = FLOORS[name]
    found = []
    for seed in range(OPTIONS.seed, OPTIONS.seed + OPTIONS.replicates):
        training, start = make(rows, seed), sum(os.times()[:4])
        fitted = fit(method, given, training, **settings)
        seconds, own = sum(os.times()[:4]) - start, score(fitted, test, *scoring)
        changed = bool(fitted.estimate(test[0][:2], FILTER).diagnostics.get("changes"))
        found.append(
            [100 * (own.mse / floor - 1), own.coverage, seconds, changed, bool(own.unreliable)]
        )
    error, coverage, seconds, changed, flagged = np.transpose(found)
    print(
        f"{name if method == 'learned_filter' else method:13} {rows:5} rows: "
        f"{error.mean():6.1f}% ({error.min():.1f} to {error.max():.1f}), "
        f"bands {coverage.mean():.1%}, {seconds.max():.1f} s, {changed.sum():.0f} changed, "
        f"{flagged.sum():.0f} flagged",
        flush=True,
    )
    return error, coverage, seconds, changed, flagged


def chosen(names):
    return [name for name in names if name in OPTIONS.signals or not OPTIONS.signals]


def over_the_atlas(targets, limits, fewest, most_seconds, **settings):
    for rows in OPTIONS.rows:
        errors = []
        for name in chosen(SIGNALS):
            truth, flaw, best = SIGNALS[name]
            given = truth.replace(**flaw) if flaw else AR1
            error, coverage, seconds, *_ = measure(name, truth, given, best, rows, **settings)
            targets.at_most(f"{name}, seconds", seconds, most_seconds, quiet=True)
            if name != "switching":  # a band of two values holds more
                targets.at_most(
                    f"{name}, coverage off 95%", abs(coverage.mean() - 0.95), 0.03, True
                )
            errors.append(error.mean())
        misses = sum(error > limits[rows >= 5000] for error in errors)
        targets.at_most(f"{rows} rows, signals missed", misses, 0 if rows >= 5000 else 9 - fewest)


def wrong(targets):
    over_the_atlas(targets, (3, 2), 6, 30, **ALONE)


def identify(targets):
    over_the_atlas(targets, (15, 5), 7, 10, physics=False)


def everything(targets):
    for name in chosen(ALL_WRONG):
        truth, _, best = SIGNALS[name]
        error, *_ = measure(name, truth, truth.replace(**ALL_WRONG[name]), best, 5000, **ALONE)
        targets.at_most(f"{name}, every parameter wrong", error.mean(), 5, quiet=True)


def right(targets):
    found = [
        measure(name, SIGNALS[name][0], SIGNALS[name][0], SIGNALS[name][2], rows, **ALONE)
        for rows in OPTIONS.rows
        for name in chosen(SIGNALS)
    ]
    targets.at_most("share of right models changed", np.mean([one[3] for one in found]), 0.05)
    targets.at_most("their error", np.mean([one[0] for one in found]), 1)


def sensors(targets):
    turned, given = sb.Lorenz(rotation=1, **QUIET), SIGNALS["chaotic"][0]

    class Unturnable(sb.Lorenz):
        def observation(self, x, step):
            return sb.Normal(x, self.noise_variance)

    error, *_ = measure(
        "turned", turned, Unturnable(**given.settings()), "extended_kalman", 5000, **ALONE
    )
    targets.at_most("a sensor turned by 1 degree", error.mean(), 5)

    lasting = sb.LinearGaussian([[0.9, 0], [0, 0.6]], [[1, 1]], np.diag([1, 1.28]), [[0]])

    def first_state(rows, seed):
        observations, states = series("", lasting, rows, seed)
        return observations, states[:, :1]

    def floor(test):
        errors = sb.kalman_filter(lasting, test[0].observations).mean[:, :1] - test[1]
        return np.mean(errors[WARM_UP:] ** 2)

    error, *_ = measure("lasting", None, AR1, floor, 5000, make=first_state, **ALONE)
    targets.at_most("sensor noise with an autocorrelation of 0.6", error.mean(), 5)

    scaled = sb.LinearGaussian([[0.9]], [[1.5]], [[1]], [[2]])
    _, coverage, _, _, flagged = measure("gain", scaled, AR1, "kalman", 5000, **ALONE)
    targets.at_most(
        "a wrong gain, unflagged with narrow bands", (coverage < 0.92) * (1 - flagged), 0
    )


def outside(targets):
    """Above a particle filter on the true model."""
    for model in (Bounce(), Friction(), Sawtooth()):
        name = type(model).__name__.lower()
        if chosen([name]):
            own, *_ = measure(name, model, None, "bootstrap", 5000, physics=False)
            lstm, *_ = measure(name, model, None, "bootstrap", 5000, "lstm", learns_from="states")
            targets.at_most(f"{name}, against the lstm", own.mean(), lstm.mean(), quiet=True)


def forms(targets):
    for name in chosen(FORMS):
        error, _, _, _, flagged = measure(name, *FORMS[name], 5000, **ALONE)
        targets.at_most(f"{name}, unflagged", error * (1 - flagged), 10, quiet=True)


if __name__ == "__main__":
    every = wrong, everything, right, sensors, identify, outside, forms
    cases = {case.__name__: case for case in every}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(cases)}; by default every one")
    parser.add_argument("--signals", nargs="+", default=[])
    parser.add_argument("--rows", nargs="+", type=int, default=[300, 5000])
    parser.add_argument("--replicates", type=int, default=5)
    parser.add_argument("--seed", type=int, default=201, help="of the first training series")
    OPTIONS, targets = parser.parse_args(), Targets()
    for name in OPTIONS.cases or cases:
        print(f"\n{name}")
        cases[name](targets)
    sys.exit(not targets.met)
