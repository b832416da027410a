"""The extended, unscented and grid filters against reference figures.

    python benchmarks/published_filters.py [pound_dollar.csv] [--pendulum pendulum.csv]

Targets: on the Lorenz attractor, within 0.3 dB of the filtering MSE in Revach et al. (2022). On
the daily pound/dollar returns of Kim, Shephard and Chib (1998), in a column `return_pct`, a
log-likelihood of -918.73 at their posterior means. On the simulated pendulum of the notebooks to
Särkkä and Svensson (2023), in columns `y` and `angle`, their errors.
"""

import argparse
import sys

import numpy as np
import sympy

import signalbench as sb

LORENZ_DECIBELS = {1.0: -10.45, 0.01: -30.40}  # by the variance of the observation noise
POUND_DOLLAR = -918.73
# The angle's RMSE, filtered and smoothed.
PENDULUM = {
    sb.extended_kalman_filter: (0.168308590612, 0.057446202495),
    sb.unscented_kalman_filter: (0.095243921259, 0.036617555415),
}


class AuthorsLorenz(sb.Lorenz):
    """With the A(x) of the paper's code. The attractor is the same, but not its discrete steps."""

    def rates(self, x):
        return np.array([[-10, 10, 0], [28 - x[2], -1, 0], [x[1], 0, -8 / 3]])


class Pendulum(sb.Model):
    def initial(self):
        return sb.Normal([0, 0], 1)

    def transition(self, x, step):
        (angle, speed), h = x, 0.01
        noise = 0.01 * np.array([[h**3 / 3, h**2 / 2], [h**2 / 2, h]])
        return sb.Normal([angle + h * speed, speed - 9.81 * h * sympy.sin(angle)], covariance=noise)

    def observation(self, x, step):
        return sb.Normal(sympy.sin(x[0]), 0.1)


def pendulum(path, run_filter, published):
    table = np.genfromtxt(path, delimiter=",", names=True)
    run = run_filter(Pendulum(), table["y"])
    errors = [np.sqrt(np.mean((b.mean[:, 0] - table["angle"]) ** 2)) for b in (run, run.smooth())]
    print(f"pendulum, {run.name}: RMSE {np.round(errors, 9)}, published {np.round(published, 9)}")
    return np.allclose(errors, published, rtol=0, atol=1e-9)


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
    parser.add_argument("--pendulum", help="a CSV file with the columns y and angle")
    given = parser.parse_args()
    met = [
        lorenz(cls, *case) for cls in (sb.Lorenz, AuthorsLorenz) for case in LORENZ_DECIBELS.items()
    ]
    if given.pound_dollar:
        met.append(pound_dollar(given.pound_dollar))
    else:
        print("pound/dollar: not checked, since no file was given")
    if given.pendulum:
        met += [pendulum(given.pendulum, *case) for case in PENDULUM.items()]
    else:
        print("pendulum: not checked, since no file was given")
    if not all(met):
        sys.exit("missed a reference figure")


if __name__ == "__main__":
    main()
