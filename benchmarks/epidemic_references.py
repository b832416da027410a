"""The likelihoods of two real outbreaks, against those of an independent NumPy filter.

    python benchmarks/epidemic_references.py measles.csv school.csv

The first file has the weekly `cases` of measles in Consett in 1948. The second has the boys
`in_bed` each day with influenza at a boarding school in 1978.
"""

import argparse
import sys

import numpy as np
import pandas as pd
from scipy.special import logsumexp

import signalbench as sb

PARTICLES, FILTERS, TOLERANCE = 10_000, 20, 0.15


class PoissonReports(sb.SIR):
    def observation(self, x, step):
        return sb.Poisson(self.rho * x[2])


def agrees(name, model, y, reference):
    values = np.array([sb.log_likelihood(model, y, PARTICLES, seed) for seed in range(FILTERS)])
    value = logsumexp(values) - np.log(FILTERS)
    error = np.exp(values - value).std(ddof=1) / np.sqrt(FILTERS)
    print(f"{name}: {value:.2f} (standard error {error:.2f}), expected {reference}")
    return abs(value - reference) <= TOLERANCE


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("measles")
    parser.add_argument("school")
    paths = parser.parse_args()
    cases, in_bed = pd.read_csv(paths.measles).cases[:42], pd.read_csv(paths.school).in_bed
    school = sb.SIR(1.9, 0.5, 1, 762 / 763, population=763, substeps=12, reports="infected")
    met = [
        agrees("measles", sb.SIR(), cases, -104.39),
        agrees("measles with Poisson reports", PoissonReports(), cases, -120.86),
        agrees("boarding school", school, in_bed, -61.38),
    ]
    if not all(met):
        sys.exit("missed a reference figure")


if __name__ == "__main__":
    main()
