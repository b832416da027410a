"""The extended Kalman filter and the grid filter against reference figures.

    python benchmarks/published_filters.py [pound_dollar.csv]

Targets: on the Lorenz attractor, within 0.3 dB of the filtering MSE in Revach et al. (2022). On
the daily pound/dollar returns of Kim, Shephard and Chib (1998), in a column `return_pct`, a
log-likelihood of -918.73 at their posterior means.
"""

import argparse
import sys

import numpy as np

import signalbench as sb

LORENZ_DECIBELS = {1.0: -10.45, 0.01: -30.40}  # by the variance of the observation noise
POUND_DOLLAR = -918.73


class AuthorsLorenz(sb.Lorenz):
    """With the A(x) of the paper's code. The attractor is the same, but not its discrete steps."""

    def rates(self, x):
        return np.array([[-10, 10, 0], [28 - x[2], -1, 0], [x[1], 0, -8 / 3]])


def lorenz(cls, noise_variance, published):
    model = cls(noise_variance=noise_variance, process_variance=noise_variance / 100)
    errors = []
    for seed in range(50):
        series = sb.simulate(model, 2000, seed)
        run = sb.extended_kalman_filter(model, series.observations)
        errors.append(np.mean((run.mean - series.states) ** 2))
    decibels = 10 * np.log10(np.mean(errors))
    error = 10 / np.log(10) * np.std(errors, ddof=1) / np.mean(errors) / np.sqrt(len(errors))
    print(
        f"{cls.__name__}, noise variance {noise_variance}: {decibels:.2f} dB (standard error "
        f"{error:.2f}), published {published:.2f}"
    )
    return abs(decibels - published) <= 0.3


def pound_dollar(path):
    returns = np.genfromtxt(path, delimiter=",", names=True)["return_pct"]
    model = sb.StochasticVolatility(phi=0.97779, sigma=0.15850, beta=0.64733)
    value = sb.grid_filter(model, returns - returns.mean()).log_likelihood
    print(f"pound/dollar: log-likelihood {value:.3f}, expected {POUND_DOLLAR}")
    return abs(value - POUND_DOLLAR) <= 0.005


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pound_dollar", nargs="?", help="a CSV file with the column return_pct")
    path = parser.parse_args().pound_dollar
    met = [
        lorenz(cls, *case) for cls in (sb.Lorenz, AuthorsLorenz) for case in LORENZ_DECIBELS.items()
    ]
    if path:
        met.append(pound_dollar(path))
    else:
        print("pound/dollar: not checked, since no file was given")
    if not all(met):
        sys.exit("missed a reference figure")


if __name__ == "__main__":
    main()
