"""On random problems: how often the 95% intervals of a fit's parameters and forecasts hold the
truth, and how often `check` rejects the true model and two wrong ones.

    python benchmarks/fit_coverage.py [--series 200] [--first 0] [CASE ...]

The intervals should hold 93% to 97%. The checks should reject about 5% of true models, and most of
those with a missing season or heavy tails.
"""

import argparse
import sys
import time

import numpy as np

import signalbench as sb
from comparing import verdict

AHEAD = 12

# Each case draws a true model and a length, and gives the start of the parameters to fit.


def kalman(random):
    scale = 10 ** random.uniform(-3, 3)
    truth = sb.NoisyAR1(random.uniform(0.5, 0.98), scale, scale * random.uniform(0.3, 3), 0, scale)
    return truth, random.integers(100, 600), {"phi": 0, "process_variance": 1, "noise_variance": 1}


def vector(random):
    matrix, root = random.uniform(-0.45, 0.45, (2, 2)), random.normal(size=(2, 2))
    truth = sb.LinearGaussian(matrix, None, root @ root.T + 0.2 * np.eye(2), np.zeros((2, 2)))
    start = {"transition_matrix": np.zeros((2, 2)), "process_covariance": np.eye(2)}
    return truth, random.integers(100, 600), start


def regimes(random):
    truth = sb.RegimeSwitching(0, random.uniform(2, 4), 1, *random.uniform(0.8, 0.97, 2))
    return truth, random.integers(200, 600), sb.RegimeSwitching(0, 1, 1, 0.5, 0.5).settings()


def volatility(random):
    truth = sb.StochasticVolatility(random.uniform(0.85, 0.97), random.uniform(0.3, 0.5))
    return truth, random.integers(600, 900), {"phi": 0, "sigma": 1, "beta": 1}


def epidemic(random):
    beta = random.uniform(1.5, 2.2)
    truth = sb.SIR(beta, 0.5, 1, 760 / 763, 10, 763, 3, substeps=4, reports="infected")
    return truth, 20, {"beta": 1, "mu": 1}


CASES = {case.__name__: case for case in (kalman, vector, regimes, volatility, epidemic)}


def outcomes(case, seed):
    random = np.random.default_rng(seed)
    truth, steps, start = case(random)
    y, later = np.split(sb.simulate(truth, int(steps) + AHEAD, seed).observations, [steps])

    def fitted(rows):
        return sb.fit(truth.replace(**start), rows, list(start), seed)

    fit = fitted(y)
    table, ahead = fit.parameters, fit.forecast(AHEAD)
    values = np.concatenate([np.ravel(getattr(truth, name)) for name in start])
    lower, upper = (ahead[end].to_numpy().reshape(later.shape) for end in ("lower", "upper"))
    found = {
        "parameters": np.mean((table.lower <= values) & (values <= table.upper)),
        "forecasts": np.mean((lower <= later) & (later <= upper)),
        "rejected": fit.check().rejected.any(),
        "flagged": bool(fit.unreliable),
    }
    if case is kalman:
        spread = (truth.process_variance + truth.noise_variance) ** 0.5
        season = np.resize(random.normal(0, 0.7 * spread, random.choice([4, 7, 12, 24])), y.shape)
        for name, fault in ("season", season), ("tails", spread * random.standard_t(3, y.shape)):
            found[f"rejected with {name}"] = fitted(y + fault).check().rejected.any()
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--series", type=int, default=200)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    options, checks = parser.parse_args(), {}
    for name in options.cases:
        began, seeds = time.process_time(), range(options.first, options.first + options.series)
        rows = [outcomes(CASES[name], seed) for seed in seeds]
        print(f"{name}, {(time.process_time() - began) / len(rows):.2f} s of CPU a series")
        for key in rows[0]:
            values = np.array([row[key] for row in rows], float)
            share, error = values.mean(), values.std(ddof=1) / np.sqrt(len(values))
            print(f"  {key}: {share:.1%} ± {error:.1%}", flush=True)
            low, high = {"rejected": (0.02, 0.07), "flagged": (0, 0.02)}.get(key, (0.93, 0.97))
            checks[f"{name}: {key}"] = share > 0.5 if "with" in key else low <= share <= high
    return verdict(checks)


if __name__ == "__main__":
    sys.exit(main())
