"""`sb.fit` from poor starts, against the known maxima of four real or published series.

    python benchmarks/fit_references.py [--measles FILE] [--school FILE] [--ricker FILE]
        [--funds FILE] [--seeds N]

The files are CSV: the Consett measles of 1948 (`cases`), the boarding school's influenza of 1978
(`in_bed`), pomp's Ricker counts (`y`, from t = 0) and the quarterly federal funds rate
(`rate`). Each fit is judged by a likelihood that is computed afresh at its estimates.
"""

import argparse
import sys
import time
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logsumexp

import signalbench as sb
from signalbench.models.space import ParameterSpace


class Case(NamedTuple):
    column: str
    rows: slice
    start: sb.Model
    parameters: list[str]
    least: float  # the log-likelihood to reach


SCHOOL = sb.SIR(
    beta=1.9, mu=0.5, rho=1, eta=762 / 763, population=763, substeps=12, reports="infected"
)
SCHOOL_LOG_LIKELIHOOD = -61.38  # at those values, which are not the maximum
CASES = {
    "measles": Case(
        "cases",
        slice(42),
        sb.SIR(beta=15, rho=0.5, eta=0.06),
        ["beta", "rho", "eta"],
        -104.39 - 0.5,
    ),
    "school": Case(
        "in_bed", slice(None), SCHOOL.replace(beta=0.5, mu=2), ["beta", "mu"], SCHOOL_LOG_LIKELIHOOD
    ),
    # An independent grid of 3,000 points gives this at log r 3.799, sigma 0.192 and phi 10.23.
    "ricker": Case("y", slice(1, None), sb.Ricker(2, 1, 3), ["log_r", "sigma", "phi"], -134.0615),
    "funds": Case(
        "rate",
        slice(None),
        sb.RegimeSwitching(0, 1, 1, 0.5, 0.5),
        ["low_mean", "high_mean", "noise_variance", "stay_low", "stay_high"],
        -508.63592 - 1e-3,
    ),
}


def log_likelihood(model, y):
    if isinstance(model, sb.SIR):
        runs = [sb.log_likelihood(model, y, 10_000, seed) for seed in range(1000, 1010)]
        return logsumexp(runs) - np.log(len(runs))
    return sb.grid_filter(model, y).log_likelihood


def poor_start(case, seed):
    """The case's own, and for further seeds others that are scattered widely about it."""
    space = ParameterSpace.of(case.start, case.parameters)
    point = space.locate(space.symbolic.values(case.start))
    point += bool(seed) * np.log(5) * np.random.default_rng(seed).uniform(-1, 1, space.size)
    return case.start.replace(**space.values(space.parameters(point)))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in CASES:
        parser.add_argument(f"--{name}", metavar="FILE")
    parser.add_argument("--seeds", type=int, default=1)
    options, met = vars(parser.parse_args()), []
    for name, case in CASES.items():
        if not options[name]:
            continue
        y = pd.read_csv(options[name])[case.column].to_numpy(float)[case.rows]
        if name == "school":
            value = log_likelihood(SCHOOL, y)
            print(f"school, before fitting: {value:.2f}; the reference is {SCHOOL_LOG_LIKELIHOOD}")
            met.append(abs(value - SCHOOL_LOG_LIKELIHOOD) < 0.06)
        for seed in range(options["seeds"]):
            start = time.process_time()
            fit = sb.fit(poor_start(case, seed), y, case.parameters, seed)
            seconds, value = time.process_time() - start, log_likelihood(fit.model, y)
            print(f"{fit}\n{name}: {value:.5f}, of {case.least:.5f} needed, in {seconds:.1f} s\n")
            met.append(value >= case.least and not fit.unreliable)
    if not met:
        parser.error("give at least one file")
    return not all(met)


if __name__ == "__main__":
    sys.exit(main())
